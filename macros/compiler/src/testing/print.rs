//! Prints the IR on one line, much as Rust would spell it.
//!
//! A value that only the next statement uses is printed in place. Any other gets a `let`, so a value that is
//! shared or dead shows. Variables of one name are told apart by primes.

use std::collections::HashMap;

use proc_macro2::Span;

use crate::ir::{Access, Binary, Body, Compare, Condition, Label, Op, Stmt, Ty, Value, Variable, verify};

/// Panics if the body is malformed, so each test also checks that.
pub(crate) fn print(body: &Body) -> String {
    let mut printer = Printer { body, state: State { uses: vec![0; body.values.len()], ..State::default() } };
    let mut count = |stmt: &Stmt| {
        let operands = if let Stmt::Define(value) = stmt { body[*value].op.operands() } else { stmt.operands() };
        // A check's message repeats its operands.
        let shown = if let Stmt::Check { values, .. } = stmt { operands.len() - values.len() } else { operands.len() };
        operands[..shown].iter().for_each(|operand| printer.state.uses[operand.index()] += 1);
    };
    body.block.iter().for_each(|stmt| stmt.walk(&mut count));
    let text = printer.block(&body.block);
    verify(body, &[], Span::call_site()).unwrap_or_else(|error| panic!("{error}: {text}"));
    text
}

struct Printer<'a> {
    body: &'a Body,
    state: State,
}

/// Things are numbered as they appear, so that no test depends on how a pass numbers them.
#[derive(Default)]
struct State {
    uses: Vec<usize>,
    /// Values that wait to be printed in place.
    pending: Vec<(Value, String)>,
    named: HashMap<Value, String>,
    variables: Vec<Variable>,
    labels: Vec<Label>,
}

impl Printer<'_> {
    fn block(&mut self, block: &[Stmt]) -> String {
        let mut out = Vec::new();
        for stmt in block {
            if let Stmt::Define(value) = *stmt {
                let text = self.op(value);
                self.state.pending.push((value, text));
                if self.state.uses[value.index()] != 1 {
                    self.flush(&mut out);
                }
                continue;
            }
            let head = self.head(stmt);
            self.flush(&mut out);
            out.push(if stmt.blocks().next().is_some() { head } else { head + ";" });
            for (position, inner) in stmt.blocks().enumerate() {
                if position == 0 || !inner.is_empty() {
                    out.push(format!("{}{{ {} }}", if position == 0 { "" } else { "else " }, self.block(inner)));
                }
            }
        }
        self.flush(&mut out);
        out.join(" ")
    }

    fn flush(&mut self, out: &mut Vec<String>) {
        for (value, text) in std::mem::take(&mut self.state.pending) {
            out.push(format!("let {} = {text};", self.name(value)));
        }
    }

    /// A statement without its blocks.
    fn head(&mut self, stmt: &Stmt) -> String {
        match *stmt {
            Stmt::Define(_) => unreachable!("`block` prints it"),
            Stmt::Declare(variable, value) => format!("var {} = {}", self.variable(variable), self.value(value)),
            Stmt::Set(variable, value) => format!("{} = {}", self.variable(variable), self.value(value)),
            Stmt::DeclareArray(memory) => format!("array {}", self.body[memory].name),
            Stmt::Store { access, value, .. } => format!("{} = {}", self.access(access), self.value(value)),
            Stmt::LoadVector { access, ref values, .. } => {
                let from = self.access(access);
                format!("let [{}] = {from}", self.list(values))
            }
            Stmt::StoreVector { access, ref values, .. } => {
                format!("{} = [{}]", self.access(access), self.list(values))
            }
            Stmt::Native { op, ref operands, .. } => format!("{op:?}({})", self.list(operands)),
            Stmt::If { condition, .. } => format!("if {}", self.value(condition)),
            Stmt::Block { label, .. } => format!("{}:", self.label(label)),
            Stmt::Loop { label, .. } => format!("{}: loop", self.label(label)),
            Stmt::For { label, index, start, end, step, .. } => {
                let range = format!("{}..{}", self.operand(start), self.operand(end));
                let step = if self.body.constant(step) == Some(1) {
                    String::new()
                } else {
                    format!(" by {}", self.operand(step))
                };
                format!("{}: for {} in {range}{step}", self.label(label), self.name(index))
            }
            Stmt::Break(label) => format!("break {}", self.label(label)),
            Stmt::Continue(label) => format!("continue {}", self.label(label)),
            Stmt::Return => "return".to_owned(),
            Stmt::Barrier(_) => "barrier".to_owned(),
            Stmt::Check { condition: Condition::Holds(truth), .. } => format!("check {}", self.value(truth)),
            Stmt::Check { condition: Condition::Below { index, len }, .. } => {
                format!("check {} < {}", self.operand(index), self.operand(len))
            }
            Stmt::Print { ref values, .. } => format!("print({})", self.list(values)),
        }
    }

    fn op(&mut self, value: Value) -> String {
        let (body, ty) = (self.body, self.body[value].ty);
        let word = |debug: &dyn std::fmt::Debug| format!("{debug:?}").to_lowercase();
        let op = &body[value].op;
        let function = match *op {
            Op::Const(bits) if ty == Ty::F32 => return word(&f32::from_bits(bits as u32)),
            Op::Const(bits) if ty == Ty::I32 => return word(&(bits as i32)),
            Op::Const(bits) if ty == Ty::Bool => return word(&(bits != 0)),
            Op::Const(bits) => return word(&bits),
            Op::SpecConstant(spec_constant) => return body[spec_constant].name.clone(),
            Op::Input(input) => return body[input].name.clone(),
            Op::Builtin(builtin) => return format!("{builtin:?}").replace("(X)", "").replace(['(', ')'], ""),
            Op::Get(variable) => return self.variable(variable),
            Op::Load(access) => return self.access(access),
            Op::Binary(_, a, b) | Op::Compare(_, a, b) if symbol(op).is_some() => {
                return format!("{} {} {}", self.operand(a), symbol(op).unwrap(), self.operand(b));
            }
            Op::Unary(op, _) => word(&op),
            Op::Binary(op, ..) => word(&op),
            Op::Math(function, _) => word(&function),
            Op::Cast(_) => word(&ty),
            Op::Bitcast(_) => "bits".to_owned(),
            _ => word(op).split('(').next().unwrap().to_owned(),
        };
        format!("{function}({})", self.list(&op.operands()))
    }

    fn value(&mut self, value: Value) -> String {
        match self.state.pending.iter().position(|pending| pending.0 == value) {
            Some(position) => self.state.pending.remove(position).1,
            None if self.body[value].op.is_free() => self.op(value),
            None => self.name(value),
        }
    }

    fn operand(&mut self, value: Value) -> String {
        let text = self.value(value);
        if symbol(&self.body[value].op).is_some() && text.contains(' ') { format!("({text})") } else { text }
    }

    fn list(&mut self, values: &[Value]) -> String {
        Vec::from_iter(values.iter().map(|&value| self.value(value))).join(", ")
    }

    fn access(&mut self, access: Access) -> String {
        format!("{}[{}]", self.body[access.memory].name, self.value(access.index))
    }

    fn name(&mut self, value: Value) -> String {
        let next = format!("t{}", self.state.named.len());
        self.state.named.entry(value).or_insert(next).clone()
    }

    fn variable(&mut self, variable: Variable) -> String {
        let (position, name) = (number(&mut self.state.variables, variable), &self.body[variable].name);
        let namesakes = self.state.variables[..position].iter().filter(|&&other| self.body[other].name == *name);
        format!("{name}{}", "'".repeat(namesakes.count()))
    }

    fn label(&mut self, label: Label) -> String {
        format!("L{}", number(&mut self.state.labels, label))
    }
}

fn number<T: Copy + PartialEq>(seen: &mut Vec<T>, thing: T) -> usize {
    seen.iter().position(|&other| other == thing).unwrap_or_else(|| {
        seen.push(thing);
        seen.len() - 1
    })
}

fn symbol(op: &Op) -> Option<&'static str> {
    Some(match op {
        Op::Binary(Binary::Add, ..) => "+",
        Op::Binary(Binary::Sub, ..) => "-",
        Op::Binary(Binary::Mul, ..) => "*",
        Op::Binary(Binary::Div, ..) => "/",
        Op::Binary(Binary::Rem, ..) => "%",
        Op::Binary(Binary::And, ..) => "&",
        Op::Binary(Binary::Or, ..) => "|",
        Op::Binary(Binary::Xor, ..) => "^",
        Op::Binary(Binary::Shl, ..) => "<<",
        Op::Binary(Binary::Shr, ..) => ">>",
        Op::Compare(Compare::Eq, ..) => "==",
        Op::Compare(Compare::Ne, ..) => "!=",
        Op::Compare(Compare::Lt, ..) => "<",
        Op::Compare(Compare::Le, ..) => "<=",
        Op::Compare(Compare::Gt, ..) => ">",
        Op::Compare(Compare::Ge, ..) => ">=",
        _ => return None,
    })
}
