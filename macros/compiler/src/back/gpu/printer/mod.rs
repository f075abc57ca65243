//! Prints one function in any C-like language: an entry point, or a portable math function.

mod control;
mod expr;
mod fence;
mod lines;
mod literal;
mod matrix;
mod memory;
mod native;
mod op;
mod position;
mod reciprocal;
mod report;
mod values;

use std::collections::{BTreeSet, HashMap};

use self::control::Frame;
pub(super) use self::expr::Expr;
use self::lines::Lines;
pub(super) use self::op::stem;
pub(super) use self::position::letter;
use self::values::{Read, Values};
use super::helpers::Helpers;
use super::library::PREFIX;
use super::lower::{self, Variant};
use super::names::Namer;
use super::target::{Syntax, Target};
use super::template::{self, When, type_name};
use crate::intrinsics::{Implementation, Math};
use crate::ir::{BarrierOrigin, Body, Format, Function, GridKind, Memory, Op, Space, Stmt, Ty, Value};

pub(super) struct Printer<'a> {
    target: &'a dyn Target,
    syntax: &'static Syntax,
    variant: &'a Variant,
    pub body: &'a Body,
    pub helpers: &'a mut Helpers,
    /// The instances that hold this function. A helper has none: its text says what it calls.
    when: Option<When>,
    namer: Namer,
    inputs: Vec<String>,
    memories: Vec<String>,
    variables: Vec<String>,
    values: Values,
    /// How each math function is spelled.
    math: HashMap<(Math, Ty), String>,
    /// The constants at the top of the function, by what they stand for.
    presets: HashMap<String, String>,
    prologue: Lines,
    lines: Lines,
    /// The loops and blocks around the current statement, inside the function's own frame.
    frames: Vec<Frame>,
    /// The lines of the last `if` that was printed.
    last_if: std::ops::Range<usize>,
    /// A buffer may be written or read both before and after the current statement.
    is_between_buffer_accesses: bool,
}

impl<'a> Printer<'a> {
    /// The statements of an entry point.
    pub fn entry(target: &'a dyn Target, variant: &'a Variant, helpers: &'a mut Helpers, when: When) -> String {
        let names = target.names();
        let mut printer = Printer::new(target, variant, helpers, Some(when), names.namer.clone(), &[]);
        printer.inputs.clone_from(&names.inputs);
        printer.memories = (0..names.memories.len() as u32).map(|memory| target.memory(Memory(memory))).collect();
        if target.kernel().grid == GridKind::Threads {
            printer.leave_if_outside_grid();
        }
        let block = &variant.body.block;
        let touches_buffer = |stmt: &Stmt| memory::touches_writable_buffer(&variant.body, stmt);
        let accesses = block.iter().position(touches_buffer).zip(block.iter().rposition(touches_buffer));
        printer.in_function(|printer| {
            for (at, stmt) in block.iter().enumerate() {
                printer.is_between_buffer_accesses = accesses.is_some_and(|(first, last)| (first..=last).contains(&at));
                printer.stmt(stmt);
            }
        });
        let types: BTreeSet<Ty> = printer.values.used().map(|value| variant.body[value].ty).collect();
        let needs: String = types.into_iter().map(|ty| template::needs(&variant.body, ty)).collect();
        let nesting = variant.nesting.map(|depth| format!("${{nesting {depth}}}")).unwrap_or_default();
        needs + &nesting + &printer.prologue.print(false) + &printer.lines.print(printer.syntax.has_line_directives)
    }

    fn new(
        target: &'a dyn Target,
        variant: &'a Variant,
        helpers: &'a mut Helpers,
        when: Option<When>,
        namer: Namer,
        results: &[Value],
    ) -> Self {
        let body = &variant.body;
        Printer {
            target,
            syntax: target.syntax(),
            variant,
            body,
            helpers,
            when,
            namer,
            inputs: Vec::new(),
            memories: vec![String::new(); body.memories.len()],
            variables: vec![String::new(); body.variables.len()],
            values: Values::new(body, results),
            math: HashMap::new(),
            presets: HashMap::new(),
            prologue: Lines::default(),
            lines: Lines::default(),
            frames: Vec::new(),
            last_if: 0..0,
            is_between_buffer_accesses: false,
        }
    }

    /// The name of a helper for `format`, which may be a type parameter.
    pub fn helper(&mut self, stem: &str, format: Format) -> String {
        for (when, instance) in template::instances(self.body, format) {
            self.require(&format!("{PREFIX}{stem}_{}", template::format_name(instance)), when);
        }
        format!("{PREFIX}{stem}_{}", template::format_name(format))
    }

    /// Calls a helper, or the language's own function for it.
    pub fn call(&mut self, stem: &str, ty: Ty, arguments: impl IntoIterator<Item = Expr>) -> Expr {
        match (self.syntax.native)(stem, ty) {
            Some(native) => Expr::call(native, arguments),
            None => Expr::call(&self.helper(stem, ty.format()), arguments),
        }
    }

    pub fn require(&mut self, helper: &str, when: When) {
        if let Some(when) = self.when.and_then(|own| own.and(when)) {
            self.helpers.require(helper, when);
        }
    }

    pub fn line(&mut self, text: String) {
        self.lines.push(text);
    }

    /// Names an expression here.
    pub fn constant(&mut self, name: &str, ty: &str, value: &Expr) -> String {
        let name = self.namer.fresh(name);
        self.line(format!("{} = {value};", (self.syntax.constant)(&name, ty)));
        name
    }

    /// A constant at the top of the function, which is declared the first time that `key` is seen.
    pub fn preset(&mut self, key: &str, name: &str, ty: Ty, value: impl FnOnce(&mut Self) -> Expr) -> Expr {
        if let Some(name) = self.presets.get(key) {
            return Expr::tight(name);
        }
        let (value, name) = (value(self), self.namer.fresh(name));
        self.declare_preset(key, &name, ty, &value);
        Expr::tight(name)
    }

    pub fn fresh_name(&mut self, wanted: &str) -> String {
        self.namer.fresh(wanted)
    }

    fn declare_preset(&mut self, key: &str, name: &str, ty: Ty, value: &Expr) {
        self.prologue.push(format!("{} = {value};", (self.syntax.constant)(name, &type_name(ty))));
        self.presets.insert(key.to_owned(), name.to_owned());
    }

    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Define(value) => self.define(*value),
            Stmt::Declare(variable, first) => {
                let (info, first) = (&self.body[*variable], self.root(*first));
                let name = self.namer.fresh(&info.name);
                self.line(format!("{} = {first};", (self.syntax.variable)(&name, &type_name(info.ty))));
                self.variables[variable.index()] = name;
            }
            Stmt::Set(variable, value) => {
                let value = self.root(*value);
                self.settle(|read| read == Read::Variable(*variable));
                self.line(format!("{} = {value};", self.variables[variable.index()]));
            }
            Stmt::DeclareArray(memory) => self.declare_array(*memory),
            Stmt::Store { access, value, span } => self.store(*access, &[*value], *span),
            Stmt::StoreVector { access, values, span } => self.store(*access, values, *span),
            Stmt::LoadVector { access, values, span } => self.load_vector(*access, values, *span),
            Stmt::Native { op, operands, results, span } => self.native(*op, operands, results, *span),
            Stmt::If { condition, then, otherwise, span } => self.branch(stmt, *condition, then, otherwise, *span),
            Stmt::Block { label, body } => self.labelled_block(stmt, *label, body),
            Stmt::Loop { label, body } => {
                self.settle_before(stmt);
                self.repeat(*label, "while (true)".to_owned(), body);
            }
            Stmt::For { label, index, start, end, step, body, span } => {
                self.lines.span = Some(*span);
                let head = self.counted_loop(stmt, *index, [*start, *end, *step]);
                self.repeat(*label, head, body);
            }
            Stmt::Break(label) => self.leave(*label),
            Stmt::Continue(label) => self.next_turn(*label),
            Stmt::Return => self.end_thread(),
            Stmt::Barrier(BarrierOrigin { span, .. }) => {
                self.settle(|read| read == Read::Memory);
                self.lines.span = Some(*span);
                for line in self.target.barrier(self.is_between_buffer_accesses) {
                    self.line((*line).to_owned());
                }
            }
            Stmt::Check { condition, message, values, hoisted: _ } => self.check(*condition, *message, values),
            Stmt::Print { message, values } => self.print(*message, values),
        }
    }

    /// Finds how each math function is spelled, before a local name can hide one.
    fn resolve_math(&mut self) {
        for value in self.values.used().collect::<Vec<_>>() {
            let Op::Math(function, _) = self.body[value].op else { continue };
            let ty = self.body[value].ty;
            if self.math.contains_key(&(function, ty)) {
                continue;
            }
            let spelling = template::by_instance(self.body, ty.format(), |when, format| {
                let name = format!("{PREFIX}{}_{}", function.name(), template::format_name(format));
                // A language's library may have a body that is cheaper than its native function.
                if !self.helpers.is_defined(&name) && self.syntax.library.find(&name).is_empty() {
                    match function.implementation(self.syntax.dialect, format.ty()) {
                        Implementation::Native(native) => {
                            self.namer.keep(native);
                            return native.to_owned();
                        }
                        Implementation::Portable(portable) => self.define_function(&name, portable),
                        Implementation::EachLane => unreachable!("only the CPU has lanes"),
                    }
                }
                self.require(&name, when);
                name
            });
            self.math.insert((function, ty), spelling);
        }
    }

    fn define_function(&mut self, name: &str, Function { body, results, .. }: Function) {
        debug_assert!(body.memories.iter().all(|memory| matches!(memory.space, Space::Local { .. })));
        let variant = lower::lower(body);
        let mut printer = Printer::new(self.target, &variant, self.helpers, None, self.namer.unused(), &results);
        printer.in_function(|printer| {
            printer.inputs = variant.body.inputs.iter().map(|input| printer.namer.fresh(&input.name)).collect();
            printer.block(&variant.body.block);
            let result = printer.root(results[0]);
            printer.line(format!("return {result};"));
        });
        let types = variant.body.inputs.iter().map(|input| type_name(input.ty));
        let parameters: Vec<_> = printer.inputs.iter().cloned().zip(types).collect();
        let head = (self.syntax.function)(name, &parameters, Some(&type_name(variant.body[results[0]].ty)));
        let text = format!("{head} {{\n{}}}\n", printer.lines.print(false));
        self.helpers.define(name, text);
    }
}
