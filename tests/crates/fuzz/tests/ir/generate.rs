//! Builds random kernels on 32-bit integers, whose effects are printed numbers and faults.

use kernova_compiler::ir::*;
use kernova_compiler::scalar::{self, Prim};
use kernova_fuzz::Random;
use proc_macro2::Span;

/// The input against which indices are checked.
pub const LEN: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Focus {
    /// Jumps and variables, for the passes.
    Control,
    /// One check under nested guards and loops, so that no other claim hides a wrong one.
    Index,
    Barriers,
}

pub fn generate(random: &mut Random, focus: Focus) -> Kernel {
    let mut builder = Builder::new(Vec::new(), Span::call_site());
    let len = builder.input("len", Ty::U32);
    let mut values = vec![builder.input("a", Ty::U32), builder.input("b", Ty::U32)];
    let signed = builder.input("c", Ty::I32);
    values.push(builder.cast(signed, Ty::U32));
    let uniform = [Builtin::GroupId(Axis::X), Builtin::GroupSize(Axis::X), Builtin::GroupCount(Axis::X)];
    let varying = [Builtin::GlobalId(Axis::Y), Builtin::LocalId(Axis::X), Builtin::GlobalId(Axis::X)];
    values.push(builder.builtin(random.pick(&uniform)));
    values.extend(varying[if focus == Focus::Barriers { 2 } else { 0 }..].iter().map(|&id| builder.builtin(id)));

    let whole = focus == Focus::Barriers || random.one_in(3);
    let scope = Scope { values, variables: Vec::new(), arrays: Vec::new(), labels: Vec::new() };
    let mut generator = Generator { random, builder, focus, len, scope };
    match focus {
        Focus::Index => generator.guarded_check(4),
        Focus::Control | Focus::Barriers => {
            (0..2).for_each(|_| generator.declare());
            generator.stmts(3);
            generator.observe();
        }
    }
    Kernel {
        name: "random".to_owned(),
        span: Span::call_site(),
        grid: if whole { GridKind::Groups } else { GridKind::Threads },
        group_size: if whole { GroupSize::Fixed([4, 2, 1].map(Size::Literal)) } else { GroupSize::Open },
        body: generator.builder.finish(),
    }
}

/// All of type `U32`.
#[derive(Clone)]
struct Scope {
    values: Vec<Value>,
    variables: Vec<Variable>,
    arrays: Vec<Memory>,
    /// Each with whether it names a loop.
    labels: Vec<(Label, bool)>,
}

struct Generator<'a> {
    random: &'a mut Random,
    builder: Builder,
    focus: Focus,
    len: Value,
    scope: Scope,
}

impl Generator<'_> {
    fn block(&mut self, fill: impl FnOnce(&mut Self)) -> Block {
        let scope = self.scope.clone();
        self.builder.open();
        fill(self);
        self.scope = scope;
        self.builder.close()
    }

    fn leaf(&mut self) -> Value {
        let values = &self.scope.values;
        match self.random.below(12) {
            0 | 1 => self.builder.u32(self.random.pick(&[0, 1, 1, 2, 3, 4, 5, 8])),
            2 if self.random.one_in(3) => {
                self.builder.u32(self.random.pick(&[u32::MAX, u32::MAX - 1, 1 << 31, 1 << 30]))
            }
            3..6 if !self.scope.variables.is_empty() => self.builder.get(self.random.pick(&self.scope.variables)),
            6 if !self.scope.arrays.is_empty() => {
                let access = self.access();
                self.builder.load(access)
            }
            // Conditions matter only if what they compare is used again.
            7..10 => self.random.pick(&values[values.len() - 3..]),
            _ => self.random.pick(values),
        }
    }

    fn access(&mut self) -> Access {
        let (index, mask) = (self.random.pick(&self.scope.values), self.builder.u32(3));
        let index = self.builder.binary(Binary::And, index, mask);
        self.builder.at(self.random.pick(&self.scope.arrays), index)
    }

    fn operands(&mut self, depth: usize) -> (Prim, Value, Value) {
        let prim = if self.random.one_in(4) { Prim::I32 } else { Prim::U32 };
        let (a, b) = (self.number(depth), self.number(depth.saturating_sub(1)));
        let (a, b) = if self.random.one_in(3) { (b, a) } else { (a, b) };
        (prim, self.builder.cast(a, prim.ty()), self.builder.cast(b, prim.ty()))
    }

    fn number(&mut self, depth: usize) -> Value {
        use Binary::*;
        if depth == 0 || self.random.one_in(4) {
            return self.leaf();
        }
        let (prim, a, b) = self.operands(depth - 1);
        let value = match self.random.below(20) {
            0 | 1 => {
                let condition = self.condition(0);
                self.builder.select(condition, a, b)
            }
            2 if self.random.one_in(2) => self.builder.unary(self.random.pick(&[Unary::Not, Unary::LeadingZeros]), a),
            2 => self.condition(0),
            3 => {
                let quotient = scalar::binary(&mut self.builder, Div, prim, a, b);
                self.builder.mul(quotient, b)
            }
            4..12 => self.builder.binary(self.random.pick(&[Add, Add, Add, Sub, Sub, Mul]), a, b),
            _ => {
                let op = self.random.pick(&[Div, Div, Rem, Rem, Min, Min, Max, Max, And, Or, Xor, Shl, Shr]);
                scalar::binary(&mut self.builder, op, prim, a, b)
            }
        };
        let value = self.builder.cast(value, Ty::U32);
        self.scope.values.push(value);
        value
    }

    fn condition(&mut self, depth: usize) -> Value {
        use Compare::*;
        if depth > 0 && self.random.one_in(6) {
            return self.short_circuit(depth - 1);
        }
        if depth > 0 && self.random.one_in(3) {
            let (a, b) = (self.condition(depth - 1), self.condition(depth - 1));
            let both = self.builder.binary(self.random.pick(&[Binary::And, Binary::Or]), a, b);
            return if self.random.one_in(4) { self.builder.unary(Unary::Not, both) } else { both };
        }
        let (_, a, b) = self.operands(depth.min(1));
        self.builder.compare(self.random.pick(&[Eq, Ne, Lt, Lt, Le, Gt, Ge]), a, b)
    }

    fn short_circuit(&mut self, depth: usize) -> Value {
        let first = self.condition(depth);
        let result = self.builder.declare("result", first);
        let condition = if self.random.one_in(2) { first } else { self.builder.unary(Unary::Not, first) };
        let then = self.block(|generator| {
            if generator.random.one_in(2) {
                // An effect keeps the branch from becoming a select.
                let message = generator.builder.message(Text::Template(String::new()));
                generator.builder.push(Stmt::Print { message, values: vec![generator.scope.values[0]] });
            }
            let second = generator.condition(depth);
            generator.builder.set(result, second);
        });
        self.builder.push(Stmt::If { condition, then, otherwise: Vec::new(), span: Span::call_site() });
        self.builder.get(result)
    }

    fn branch(&mut self, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let condition = self.condition(2);
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        self.builder.push(Stmt::If { condition, then, otherwise, span: Span::call_site() });
    }

    fn count(&mut self, fill: impl FnOnce(&mut Self)) {
        let (start, end, step, one) = (self.leaf(), self.number(1), self.leaf(), self.builder.u32(1));
        let start = if self.random.one_in(2) { self.builder.u32(0) } else { start };
        let step = if self.random.one_in(2) { one } else { self.builder.binary(Binary::Max, step, one) };
        let (label, index) = (self.builder.label(), self.builder.value(Ty::U32, Op::Bound));
        let body = self.block(|generator| {
            generator.scope.values.push(index);
            generator.scope.labels.push((label, true));
            fill(generator);
        });
        self.builder.push(Stmt::For { label, index, start, end, step, body, span: Span::call_site() });
    }

    /// A `while` loop whose counter rises, or halves.
    fn repeat(&mut self, fill: impl FnOnce(&mut Self)) {
        let (first, limit, one, label) = (self.leaf(), self.leaf(), self.builder.u32(1), self.builder.label());
        let (counter, halves) = (self.builder.declare("counter", first), self.random.one_in(2));
        let body = self.block(|generator| {
            let builder = &mut generator.builder;
            let now = builder.get(counter);
            let done =
                if halves { builder.compare(Compare::Lt, now, one) } else { builder.compare(Compare::Ge, now, limit) };
            builder.when(done, |builder| builder.push(Stmt::Break(label)));
            let next = builder.binary(if halves { Binary::Shr } else { Binary::Add }, now, one);
            builder.set(counter, next);
            generator.scope.values.push(now);
            generator.scope.labels.push((label, true));
            fill(generator);
        });
        self.builder.push(Stmt::Loop { label, body });
    }

    fn guarded_check(&mut self, depth: usize) {
        let inner = |generator: &mut Self| generator.guarded_check(depth - 1);
        match if depth == 0 { 8 } else { self.random.below(10) } {
            0 | 1 => self.branch(inner, |_| {}),
            2 => self.branch(|_| {}, inner),
            3 => {
                self.branch(Self::jump, |_| {});
                inner(self);
            }
            4 | 5 => self.count(inner),
            6 => self.repeat(inner),
            7 => {
                let truth = self.condition(1);
                self.builder.require(truth, "assertion failed");
                inner(self);
            }
            _ => {
                let index = self.number(3);
                let len = if self.random.one_in(4) { self.number(1) } else { self.len };
                self.builder.check_bounds(index, len);
            }
        }
    }

    fn declare(&mut self) {
        let first = self.leaf();
        self.scope.variables.push(self.builder.declare("v", first));
    }

    fn jump(&mut self) {
        let jump = if self.scope.labels.is_empty() || self.random.one_in(10) {
            Stmt::Return
        } else {
            match self.random.pick(&self.scope.labels) {
                (label, true) if self.random.one_in(2) => Stmt::Continue(label),
                (label, _) => Stmt::Break(label),
            }
        };
        self.builder.push(jump);
    }

    fn observe(&mut self) {
        if self.focus == Focus::Barriers {
            return self.branch(|generator| generator.builder.barrier(), |_| {});
        }
        let mut values = vec![self.number(1)];
        values.extend(self.scope.variables.iter().take(4).map(|&variable| self.builder.get(variable)));
        let message = self.builder.message(Text::Template(String::new()));
        self.builder.push(Stmt::Print { message, values });
    }

    fn stmts(&mut self, depth: usize) {
        (0..1 + self.random.below(depth + 2)).for_each(|_| self.stmt(depth));
    }

    fn stmt(&mut self, depth: usize) {
        let inner = |generator: &mut Self| generator.stmts(depth - 1);
        let leaving = |generator: &mut Self| {
            (0..generator.random.below(2)).for_each(|_| generator.stmt(0));
            generator.jump();
        };
        match self.random.below(if depth == 0 { 8 } else { 20 }) {
            0 => self.declare(),
            1 if self.random.one_in(2) => self.observe(),
            2 if self.scope.arrays.is_empty() => {
                let space = Space::Local { len: Size::Literal(4) };
                let info = MemoryInfo { name: "array".to_owned(), space, format: Some(Format::U32), atomic: false };
                self.scope.arrays.push(self.builder.memory(info));
            }
            2 => {
                let (access, value) = (self.access(), self.number(1));
                self.builder.store(access, value);
            }
            1..8 => {
                let value = self.number(1);
                self.builder.set(self.random.pick(&self.scope.variables), value);
            }
            8 | 9 => self.branch(inner, inner),
            10 => self.branch(inner, |_| {}),
            11..14 if !self.scope.labels.is_empty() => self.branch(leaving, |_| {}),
            14 if !self.scope.labels.is_empty() => self.branch(inner, leaving),
            15 | 16 => self.count(inner),
            17 => self.repeat(inner),
            _ => {
                let label = self.builder.label();
                let body = self.block(|generator| {
                    generator.scope.labels.push((label, false));
                    inner(generator);
                    if generator.random.one_in(3) {
                        generator.jump();
                    }
                });
                self.builder.push(Stmt::Block { label, body });
            }
        }
    }
}
