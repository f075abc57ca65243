//! The kernel under construction: its scopes, registers, variables and labels.

use std::collections::HashMap;

use super::warpgroup::Sums;
use super::{Decoder, Result, special};
use crate::machine::{Kernel, Op, Register, Step};
use crate::ptx::{Function, Module, Operand, Space, Statement, Variable};

#[derive(Clone, Copy)]
pub(super) enum Symbol<'a> {
    /// With its width in bits.
    Register(Register, u32),
    Variable(Space, u64),
    Label(usize),
    Targets(&'a [Operand<'a>]),
}

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<&'a str, Symbol<'a>>,
    /// The count and width of each `%r<9>`. Such registers get a row at their first use, as most have none.
    families: HashMap<&'a str, (u32, u32)>,
}

/// A function that is being inlined.
struct Call<'a> {
    name: &'a str,
    first_scope: usize,
    end: usize,
}

pub(super) struct Builder<'a, 'g> {
    pub(super) module: &'a Module<'a>,
    pub(super) line: u32,
    /// The carry flag of `add.cc` and its kin.
    pub(super) carry: Register,
    /// Takes the results that nothing reads.
    pub(super) sink: Register,
    pub(super) sums: Sums,
    pub(super) kernel: Kernel,
    globals: &'g HashMap<String, u64>,
    /// The special registers and the module's variables that have been used so far.
    outermost: HashMap<&'a str, Symbol<'a>>,
    scopes: Vec<Scope<'a>>,
    calls: Vec<Call<'a>>,
    constants: HashMap<u64, Register>,
    /// The step that each label stands before.
    labels: Vec<usize>,
    dynamic_shared: u64,
    /// The largest alignment of the names for dynamic shared memory that have been used so far.
    pub(super) dynamic_alignment: Option<usize>,
}

impl<'a, 'g> Builder<'a, 'g> {
    pub(super) fn new(module: &'a Module<'a>, globals: &'g HashMap<String, u64>) -> Self {
        Self {
            module,
            line: 0,
            carry: 0,
            sink: 1,
            sums: Sums::default(),
            globals,
            kernel: Kernel { registers: 2, ..Kernel::default() },
            outermost: HashMap::new(),
            scopes: Vec::new(),
            calls: Vec::new(),
            constants: HashMap::new(),
            labels: Vec::new(),
            dynamic_shared: 0,
            dynamic_alignment: None,
        }
    }

    pub(super) fn entry(&mut self, function: &'a Function<'a>, dynamic_offset: usize) -> Result {
        self.kernel.shared.place("dynamic memory", 0, 1)?;
        self.dynamic_shared = self.kernel.shared.move_first(dynamic_offset);
        let mut arguments = Vec::new();
        for parameter in &function.parameters {
            let address = self.kernel.parameters.place(parameter.name, parameter.size, parameter.alignment)?;
            arguments.push(Symbol::Variable(Space::Param, address));
        }
        self.inline(function, arguments)?;
        self.push(Op::Exit, None);
        Ok(())
    }

    pub(super) fn finish(mut self) -> Kernel {
        for step in &mut self.kernel.steps {
            step.op.targets().iter_mut().for_each(|target| *target = self.labels[*target]);
        }
        self.sums.guard(&mut self.kernel.steps);
        let shared = &mut self.kernel.shared;
        // `ptxas` counts this padding as static memory.
        shared.size = shared.size.next_multiple_of(self.dynamic_alignment.map_or(1, |alignment| alignment.max(16)));
        shared.move_first(shared.size);
        self.kernel
    }

    /// `arguments` has the function's results, then its parameters.
    pub(super) fn inline(&mut self, function: &'a Function<'a>, arguments: Vec<Symbol<'a>>) -> Result {
        if self.calls.iter().any(|call| call.name == function.name) {
            return Err("recursion is not emulated".into());
        }
        if arguments.len() != function.results.len() + function.parameters.len() {
            return Err(format!("the arguments do not match `{}`", function.name));
        }
        let names = function.results.iter().chain(&function.parameters).map(|variable| variable.name);
        let end = self.label();
        self.calls.push(Call { name: function.name, first_scope: self.scopes.len(), end });
        self.block(&function.body, names.zip(arguments).collect())?;
        self.calls.pop();
        self.bind(end);
        Ok(())
    }

    /// What `ret` does here.
    pub(super) fn leave(&self) -> Op {
        match &self.calls[..] {
            [_, .., innermost] => Op::Branch(innermost.end),
            _ => Op::Exit,
        }
    }

    fn block(&mut self, body: &'a [Statement<'a>], names: HashMap<&'a str, Symbol<'a>>) -> Result {
        let mut scope = Scope { names, ..Scope::default() };
        // Labels may be used before they are declared.
        for statement in body {
            match statement {
                Statement::Label(name) => scope.names.insert(name, Symbol::Label(self.label())),
                Statement::BranchTargets(name, targets) => scope.names.insert(name, Symbol::Targets(targets)),
                _ => None,
            };
        }
        let depth = self.scopes.len();
        self.scopes.push(scope);
        for statement in body {
            match *statement {
                Statement::Block(ref inner) => self.block(inner, HashMap::new())?,
                Statement::Label(name) => {
                    let label = self.label_named(name)?;
                    self.bind(label);
                }
                Statement::BranchTargets(..) => {}
                Statement::Registers { name, count: Some(count), bits } => {
                    self.scopes[depth].families.insert(name, (count, bits));
                }
                Statement::Registers { name, count: None, bits } => {
                    let symbol = Symbol::Register(self.register(), bits);
                    self.scopes[depth].names.insert(name, symbol);
                }
                Statement::Variable(ref variable) => {
                    let symbol = self.place(variable)?;
                    self.scopes[depth].names.insert(variable.name, symbol);
                }
                Statement::Instruction(ref instruction) => {
                    self.line = instruction.line;
                    let decoded = Decoder::decode(self, instruction, super::instruction);
                    decoded.map_err(|problem| format!("`{}`: {problem}", instruction.opcode))?;
                }
            }
        }
        self.scopes.pop();
        Ok(())
    }

    fn place(&mut self, variable: &'a Variable<'a>) -> Result<Symbol<'a>> {
        let &Variable { space, name, size, alignment, .. } = variable;
        let (space, address) = match space {
            Space::Shared if size == 0 => {
                self.dynamic_alignment = self.dynamic_alignment.max(Some(alignment));
                (space, self.dynamic_shared)
            }
            // A function that is inlined twice still has one copy of its shared variables.
            Space::Shared => match self.kernel.shared.address_of(name) {
                Some(address) => (space, address),
                None => (space, self.kernel.shared.place(name, size, alignment)?),
            },
            // The arguments of a call belong to the thread.
            Space::Local | Space::Param => (Space::Local, self.kernel.local.place(name, size, alignment)?),
            Space::Global | Space::Const | Space::Generic => {
                (space, *self.globals.get(name).ok_or_else(|| format!("`{name}` must be declared in the module"))?)
            }
        };
        Ok(Symbol::Variable(space, address))
    }

    pub(super) fn look_up(&mut self, name: &'a str) -> Result<Symbol<'a>> {
        let (family, number) = name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len());
        for depth in (self.calls.last().map_or(0, |call| call.first_scope)..self.scopes.len()).rev() {
            if let Some(symbol) = self.scopes[depth].names.get(name) {
                return Ok(*symbol);
            }
            if let Some(&(count, bits)) = self.scopes[depth].families.get(family)
                && number.parse().is_ok_and(|number: u32| number < count)
            {
                let symbol = Symbol::Register(self.register(), bits);
                self.scopes[depth].names.insert(name, symbol);
                return Ok(symbol);
            }
        }
        if let Some(symbol) = self.outermost.get(name) {
            return Ok(*symbol);
        }
        let symbol = if let Some(special) = special::named(name) {
            let register = self.register();
            self.kernel.specials.push((register, special));
            Symbol::Register(register, 32)
        } else {
            let variable = self.module.variables.iter().find(|variable| variable.name == name);
            self.place(variable.ok_or_else(|| format!("unknown name `{name}`"))?)?
        };
        self.outermost.insert(name, symbol);
        Ok(symbol)
    }

    pub(super) fn register(&mut self) -> Register {
        self.kernel.registers += 1;
        self.kernel.registers - 1
    }

    pub(super) fn constant(&mut self, value: u64) -> Register {
        if let Some(register) = self.constants.get(&value) {
            return *register;
        }
        let register = self.register();
        self.kernel.constants.push((register, value));
        self.constants.insert(value, register);
        register
    }

    pub(super) fn label(&mut self) -> usize {
        self.labels.push(0);
        self.labels.len() - 1
    }

    pub(super) fn label_named(&mut self, name: &'a str) -> Result<usize> {
        let Symbol::Label(label) = self.look_up(name)? else { return Err(format!("`{name}` is no label")) };
        Ok(label)
    }

    pub(super) fn bind(&mut self, label: usize) {
        self.labels[label] = self.kernel.steps.len();
    }

    pub(super) fn push(&mut self, op: Op, guard: Option<(Register, bool)>) {
        self.kernel.steps.push(Step { op, guard, line: self.line });
    }
}
