//! Appends statements to a body, folding constants and computing each pure value once in any scope.

use std::collections::{HashMap, HashSet};

use proc_macro2::Span;

use super::*;

pub struct Builder {
    /// Its `block` is the innermost open block.
    body: Body,
    /// The blocks around the innermost one, each with the lengths of the two orders when it was left.
    outer: Vec<(Block, usize, usize)>,
    known: HashMap<(Ty, Op), Value>,
    /// The keys of `known` that a statement defined, so that closing a block can forget its own.
    known_order: Vec<(Ty, Op)>,
    checked: HashSet<Condition>,
    checked_order: Vec<Condition>,
    spec_constant_by_bits: HashMap<(Ty, String, Option<Input>), SpecConstant>,
    table_by_bits: HashMap<(Option<Format>, Size, String), Memory>,
    /// The source of whatever is built next.
    pub span: Span,
    /// The calls that lead there, outermost first.
    pub calls: Vec<CallSite>,
}

impl Builder {
    pub fn new(type_params: Vec<TypeParam>, span: Span) -> Self {
        Builder::with_tables(Body { type_params, ..Body::default() }, span)
    }

    /// Starts from a body that has everything but values and statements.
    pub(crate) fn with_tables(body: Body, span: Span) -> Self {
        Builder {
            body,
            outer: Vec::new(),
            known: HashMap::new(),
            known_order: Vec::new(),
            checked: HashSet::new(),
            checked_order: Vec::new(),
            spec_constant_by_bits: HashMap::new(),
            table_by_bits: HashMap::new(),
            span,
            calls: Vec::new(),
        }
    }

    pub fn finish(self) -> Body {
        debug_assert!(self.outer.is_empty(), "a block is still open");
        self.body
    }

    /// What has been built so far. Its `block` is only the innermost open one.
    pub fn body(&self) -> &Body {
        &self.body
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.body[value].ty
    }

    /// Names a computed value in generated code, unless it has a name.
    pub fn name(&mut self, value: Value, name: &str) {
        let info = &mut self.body[value];
        if !info.op.is_free() && info.name.is_none() {
            info.name = Some(name.to_owned());
        }
    }

    /// Appends a statement, unless control has left the block.
    pub fn push(&mut self, stmt: Stmt) {
        if !self.body.block.last().is_some_and(Stmt::is_jump) {
            self.body.block.push(stmt);
        }
    }

    /// Starts a block, to be ended by [`Builder::close`].
    pub fn open(&mut self) {
        self.outer.push((std::mem::take(&mut self.body.block), self.known_order.len(), self.checked_order.len()));
    }

    pub fn close(&mut self) -> Block {
        let (outer, known, checked) = self.outer.pop().expect("a block is open");
        for key in self.known_order.drain(known..) {
            self.known.remove(&key);
        }
        for condition in self.checked_order.drain(checked..) {
            self.checked.remove(&condition);
        }
        std::mem::replace(&mut self.body.block, outer)
    }

    /// Collects what `build` appends.
    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        self.open();
        build(self);
        self.close()
    }

    /// Computes `op` here, or finds an equal value that is simpler or computed already.
    pub fn value(&mut self, ty: Ty, op: Op) -> Value {
        if let Some(value) = self.fold(ty, &op) {
            return value;
        }
        let repeatable =
            op.is_pure() || matches!(op, Op::Load(access) if self.body[access.memory].space.is_read_only());
        let key = (ty, op);
        if repeatable && let Some(&value) = self.known.get(&key) {
            return value;
        }
        let value = self.body.add_value(ValueInfo { ty, op: key.1.clone(), name: None, span: self.span });
        if !key.1.is_free() && key.1 != Op::Bound {
            self.push(Stmt::Define(value));
        }
        if repeatable {
            if !key.1.is_free() {
                self.known_order.push(key.clone());
            }
            self.known.insert(key, value);
        }
        value
    }

    /// Computes `op` with the type, name and span of a value of another body.
    pub(crate) fn value_like(&mut self, model: &ValueInfo, op: Op) -> Value {
        if !op.is_free() {
            self.span = model.span;
        }
        let value = self.value(model.ty, op);
        if let Some(name) = &model.name {
            self.name(value, name);
        }
        value
    }

    pub fn constant(&mut self, ty: Ty, bits: u64) -> Value {
        self.value(ty, Op::Const(bits))
    }

    pub fn u32(&mut self, number: u32) -> Value {
        self.constant(Ty::U32, number.into())
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.constant(Ty::Bool, truth.into())
    }

    /// An integer literal, wrapped to its type.
    pub fn integer(&mut self, ty: Ty, number: i128) -> Value {
        let bits = if matches!(ty, Ty::I32 | Ty::U32) { (number as u32).into() } else { number as u64 };
        self.constant(ty, bits)
    }

    /// A float literal, rounded to its type.
    pub fn float(&mut self, ty: Ty, number: f64) -> Value {
        let bits = if ty == Ty::F32 { (number as f32).to_bits().into() } else { number.to_bits() };
        self.constant(ty, bits)
    }

    pub fn size(&mut self, size: Size) -> Value {
        match size {
            Size::Literal(number) => self.u32(number),
            Size::SpecConstant(spec_constant) => self.value(Ty::U32, Op::SpecConstant(spec_constant)),
        }
    }

    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        self.value(Ty::U32, Op::Builtin(builtin))
    }

    /// Adds the next scalar argument.
    pub fn input(&mut self, name: &str, ty: Ty) -> Value {
        let input = Input(self.body.inputs.len() as u32);
        self.body.inputs.push(InputInfo { name: name.to_owned(), ty, is_mostly_one: false });
        self.value(ty, Op::Input(input))
    }

    pub fn expect_one(&mut self, input: Value) {
        if let Op::Input(input) = self.body[input].op {
            self.body.inputs[input.index()].is_mostly_one = true;
        }
    }

    pub fn spec_constant(&mut self, info: SpecConstantInfo) -> SpecConstant {
        *self.spec_constant_by_bits.entry((info.ty, info.bits.to_string(), info.input)).or_insert_with(|| {
            self.body.spec_constants.push(info);
            SpecConstant(self.body.spec_constants.len() as u32 - 1)
        })
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = match op {
            Unary::Neg | Unary::Not | Unary::Abs | Unary::ReverseBits => self.ty(a),
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros => Ty::U32,
            Unary::IsNan | Unary::IsFinite => Ty::Bool,
        };
        self.value(ty, Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.value(self.ty(a), Op::Binary(op, a, b))
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Mul, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.value(Ty::Bool, Op::Compare(op, a, b))
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.value(self.ty(then), Op::Select(condition, then, otherwise))
    }

    pub fn cast(&mut self, a: Value, to: Ty) -> Value {
        if self.ty(a) == to { a } else { self.value(to, Op::Cast(a)) }
    }

    pub fn bitcast(&mut self, a: Value, to: Ty) -> Value {
        if self.ty(a) == to { a } else { self.value(to, Op::Bitcast(a)) }
    }

    pub fn round(&mut self, format: Format, a: Value) -> Value {
        if format == self.ty(a).format() { a } else { self.value(format.ty(), Op::Round(format, a)) }
    }

    pub fn math(&mut self, function: Math, arguments: &[Value]) -> Value {
        self.value(self.ty(arguments[0]), Op::Math(function, arguments.to_vec()))
    }

    pub fn collective(&mut self, collective: Collective, a: Value) -> Value {
        self.value(self.ty(a), Op::Collective(collective, a))
    }

    pub fn declare(&mut self, name: &str, first: Value) -> Variable {
        let variable = Variable(self.body.variables.len() as u32);
        self.body.variables.push(VariableInfo { name: name.to_owned(), ty: self.ty(first) });
        self.push(Stmt::Declare(variable, first));
        variable
    }

    pub fn get(&mut self, variable: Variable) -> Value {
        self.value(self.body[variable].ty, Op::Get(variable))
    }

    pub fn set(&mut self, variable: Variable, value: Value) {
        self.push(Stmt::Set(variable, value));
    }

    /// Adds a memory. A local array starts here, and equal tables are one.
    pub fn memory(&mut self, info: MemoryInfo) -> Memory {
        let memory = Memory(self.body.memories.len() as u32);
        match &info.space {
            Space::Local { .. } => self.push(Stmt::DeclareArray(memory)),
            Space::Table { len, bits } => {
                let first = *self.table_by_bits.entry((info.format, *len, bits.to_string())).or_insert(memory);
                if first != memory {
                    return first;
                }
            }
            Space::Buffer { .. } | Space::Shared { .. } => {}
        }
        self.body.memories.push(info);
        memory
    }

    /// One number of a memory that has a single format.
    pub fn at(&self, memory: Memory, index: Value) -> Access {
        Access { memory, format: self.body[memory].format.expect("the memory has one format"), index }
    }

    pub fn load(&mut self, access: Access) -> Value {
        self.value(access.format.ty(), Op::Load(access))
    }

    pub fn store(&mut self, access: Access, value: Value) {
        self.push(Stmt::Store { access, value, span: self.span });
    }

    pub fn atomic(&mut self, op: AtomicOp, access: Access) -> Value {
        self.value(access.format.ty(), Op::Atomic(op, access))
    }

    /// Gives results of these types.
    pub fn native(&mut self, op: super::Native, operands: &[Value], results: &[Ty]) -> Vec<Value> {
        let results: Vec<Value> = results.iter().map(|&ty| self.value(ty, Op::Bound)).collect();
        self.push(Stmt::Native { op, operands: operands.to_vec(), results: results.clone(), span: self.span });
        results
    }

    pub fn barrier(&mut self) {
        self.push(Stmt::Barrier(BarrierOrigin { span: self.span, zeroes: false }));
    }

    pub fn message(&mut self, text: Text) -> Message {
        self.line(text, false)
    }

    pub fn line(&mut self, text: Text, to_stderr: bool) -> Message {
        self.body.messages.push(MessageInfo { text, span: self.span, calls: Vec::new(), to_stderr });
        Message(self.body.messages.len() as u32 - 1)
    }

    /// Faults unless `condition` holds.
    pub fn check(&mut self, condition: Condition, text: Text, values: Vec<Value>) {
        if self.needs_check(condition) {
            let message = self.message(text);
            self.body[message].calls.clone_from(&self.calls);
            self.push(Stmt::Check { condition, message, values, hoisted: false });
        }
    }

    /// Whether `condition` might be false here. If so, the caller checks it, and it counts as true.
    pub(crate) fn needs_check(&mut self, condition: Condition) -> bool {
        let needed = !self.plainly_holds(condition) && self.checked.insert(condition);
        if needed {
            self.checked_order.push(condition);
        }
        needed
    }

    /// Faults with a fixed text unless `truth` holds.
    pub fn require(&mut self, truth: Value, text: &str) {
        self.check(Condition::Holds(truth), Text::Template(text.to_owned()), Vec::new());
    }

    pub fn check_bounds(&mut self, index: Value, len: Value) {
        let text = Text::Template("index out of bounds: the len is {} but the index is {}".to_owned());
        self.check(Condition::Below { index, len }, text, vec![len, index]);
    }

    pub fn label(&mut self) -> Label {
        self.body.add_label()
    }

    /// A label for a loop that is among [`Body::unrolled`].
    pub fn unrolled_label(&mut self, turns: u32) -> Label {
        let label = self.label();
        self.body.unrolled.push((label, turns));
        label
    }

    /// Puts the loops from this label on among [`Body::cold`].
    pub fn mark_cold(&mut self, first: Label) {
        self.body.cold.extend((first.0..self.body.labels).map(Label));
    }

    /// Sets [`Body::resident_groups`].
    pub fn fit_groups(&mut self, groups: u32) {
        self.body.resident_groups = Some(groups);
    }

    /// See [`Body::needs_matrices`].
    pub fn require_matrices(&mut self) {
        self.body.needs_matrices = true;
    }

    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        self.if_else(condition, then, |_| {});
    }

    pub fn if_else(&mut self, condition: Value, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        let span = self.span;
        let (then, otherwise) = (self.block(then), self.block(otherwise));
        self.push(Stmt::If { condition, then, otherwise, span });
    }

    pub fn repeat(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let label = self.label();
        let body = self.block(|builder| body(builder, label));
        self.push(Stmt::Loop { label, body });
    }

    /// A [`Stmt::For`]; `body` gets the index.
    pub fn count(&mut self, start: Value, end: Value, step: Value, body: impl FnOnce(&mut Self, Value)) {
        let (label, span) = (self.label(), self.span);
        let index = self.value(Ty::U32, Op::Bound);
        let body = self.block(|builder| body(builder, index));
        self.push(Stmt::For { label, index, start, end, step, body, span });
    }
}
