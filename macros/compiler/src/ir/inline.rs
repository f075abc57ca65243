//! Copies a function into the body that is being built.

use super::*;

impl Builder {
    /// Runs `function` here, and gives its results. Its type parameters are this body's own.
    pub fn inline(&mut self, function: &Function, arguments: &[Value]) -> Vec<Value> {
        self.inline_among(function, arguments, vec![None; function.body.memories.len()])
    }

    /// The same, where `memories` has this body's counterpart for each buffer that the function uses.
    pub(crate) fn inline_among(
        &mut self,
        function: &Function,
        arguments: &[Value],
        memories: Vec<Option<Memory>>,
    ) -> Vec<Value> {
        let from = &function.body;
        let labels = self.body().labels;
        for _ in 0..from.labels {
            self.label();
        }
        let span = self.span;
        let mut copier = Copier {
            to: self,
            from,
            arguments,
            labels,
            site: span,
            values: vec![None; from.values.len()],
            variables: vec![None; from.variables.len()],
            memories,
        };
        from.block.iter().for_each(|stmt| copier.stmt(stmt));
        let results = function.results.iter().map(|&result| copier.value(result)).collect();
        self.span = span;
        results
    }
}

struct Copier<'a> {
    to: &'a mut Builder,
    from: &'a Body,
    arguments: &'a [Value],
    /// What the function's first label becomes.
    labels: u32,
    /// Where the function is called.
    site: Span,
    values: Vec<Option<Value>>,
    variables: Vec<Option<Variable>>,
    memories: Vec<Option<Memory>>,
}

impl Copier<'_> {
    fn block(&mut self, block: &Block) -> Block {
        self.to.open();
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.to.close()
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let mut copy = stmt.without_blocks();
        copy.visit_operands(|value| *value = self.value(*value));
        match &mut copy {
            Stmt::Define(value) => {
                self.value(*value);
                return;
            }
            Stmt::DeclareArray(memory) => {
                self.memory(*memory);
                return;
            }
            Stmt::Declare(variable, first) => {
                self.variables[variable.index()] = Some(self.to.declare(&self.from[*variable].name, *first));
                return;
            }
            Stmt::Check { condition, message, values, .. } => {
                self.to.span = self.from[*message].span;
                let depth = self.to.calls.len();
                self.to.calls.extend_from_slice(&self.from[*message].calls);
                // The first is the call of the function itself, which was lowered without knowing its caller.
                if let Some(own) = self.to.calls.get_mut(depth) {
                    own.span = self.site;
                }
                self.to.check(*condition, self.from[*message].text.clone(), std::mem::take(values));
                return self.to.calls.truncate(depth);
            }
            Stmt::Print { message, .. } => {
                self.to.span = self.from[*message].span;
                *message = self.to.message(self.from[*message].text.clone());
            }
            Stmt::Set(variable, _) => *variable = self.variable(*variable),
            Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => access.memory = self.memory(access.memory),
            Stmt::LoadVector { access, values, .. } => {
                access.memory = self.memory(access.memory);
                values.iter_mut().for_each(|value| *value = self.value(*value));
            }
            Stmt::Native { .. } => unreachable!("a function has no shared memory"),
            Stmt::For { label, index, .. } => {
                label.0 += self.labels;
                *index = self.value(*index);
            }
            Stmt::Block { label, .. } | Stmt::Loop { label, .. } | Stmt::Break(label) | Stmt::Continue(label) => {
                label.0 += self.labels;
            }
            Stmt::If { .. } | Stmt::Return | Stmt::Barrier(_) => {}
        }
        for (to, from) in copy.blocks_mut().zip(stmt.blocks()) {
            *to = self.block(from);
        }
        self.to.push(copy);
    }

    /// Copies a value when it is first met, which is at its definition unless it is free.
    fn value(&mut self, value: Value) -> Value {
        if let Some(copy) = self.values[value.index()] {
            return copy;
        }
        let info = &self.from[value];
        let mut op = info.op.clone();
        op.visit_operands(|operand| *operand = self.value(*operand));
        match &mut op {
            Op::Input(input) => return self.arguments[input.index()],
            Op::SpecConstant(spec_constant) => {
                *spec_constant = self.to.spec_constant(self.from[*spec_constant].clone())
            }
            Op::Get(variable) => *variable = self.variable(*variable),
            Op::Load(access) | Op::Atomic(_, access) => access.memory = self.memory(access.memory),
            _ => {}
        }
        let copy = self.to.value_like(info, op);
        self.values[value.index()] = Some(copy);
        copy
    }

    fn variable(&self, variable: Variable) -> Variable {
        self.variables[variable.index()].expect("a variable is declared before its use")
    }

    fn memory(&mut self, memory: Memory) -> Memory {
        if let Some(copy) = self.memories[memory.index()] {
            return copy;
        }
        let mut info = self.from[memory].clone();
        if let Some(Size::SpecConstant(spec_constant)) = info.space.len_mut() {
            *spec_constant = self.to.spec_constant(self.from[*spec_constant].clone());
        }
        let copy = self.to.memory(info);
        self.memories[memory.index()] = Some(copy);
        copy
    }
}
