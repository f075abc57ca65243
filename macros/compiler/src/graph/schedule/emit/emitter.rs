//! The kernel that is being built for a stage: its buffers and scalars, and structured control flow
//! that keeps track of which values are visible.

use std::collections::HashMap;

use kernova_schedules::{Schedule, Tuning};
use quote::quote;

use super::{Argument, Expr, Job, Point, Target, Variant};
use crate::graph::plan::{Plan, Stage};
use crate::graph::tensor::{Dim, Graph, Node, Op};
use crate::ir::{self, Builder, Builtin, GridKind, GroupSize, Memory, MemoryInfo, Size, Space, Stmt};
use crate::ir::{Ty, Value, Variable};

/// A node, and its position along each of its dimensions.
pub(crate) type Key = (Node, Vec<Value>);

pub(crate) struct Emitter<'a> {
    pub graph: &'a Graph,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    pub target: Target,
    pub b: Builder,
    pub tuning: Tuning<Value>,
    /// A thread's number in its group, the size and the number of the group, and its number in the grid.
    pub lane: Value,
    pub lanes: Value,
    pub group: Value,
    pub thread: Value,
    /// The dimension along which a thread has several neighbours, and their positions.
    pub vector: Option<(Dim, Vec<Value>)>,
    /// The buffers that vectors are moved to or from.
    pub aligned: Vec<Memory>,
    /// Axes that the kernel needs whole vectors to fill, besides the one that its schedule names.
    pub whole_vectors: Vec<Vec<Dim>>,
    /// Axes that the kernel has only so much room for.
    pub bounds: Vec<(Vec<Dim>, u32)>,
    /// The stage's output is changed with atomics.
    pub is_atomic: bool,
    /// No tensor is empty, so a choice can read its side [ahead](Emitter::read_ahead).
    pub reads_ahead: bool,
    /// The kernel suits only a size of at most one for this dimension, so its addresses leave it out.
    pub unit: Option<Dim>,
    /// The axes of a matmul's epilogue, which may join dimensions that its factors tell apart.
    pub joined: Vec<Vec<Dim>>,
    /// Points that have [a simpler equivalent](Emitter::alias) along some dimensions.
    pub aliases: Vec<(Vec<Dim>, [Point; 2])>,
    buffers: Vec<(usize, Memory)>,
    /// The stage's scalars, with those that this kernel adds.
    pub arguments: Vec<Argument>,
    inputs: Vec<Value>,
    /// The values that are visible here, and the order in which they became so.
    known: HashMap<Key, Value>,
    known_order: Vec<Key>,
}

impl<'a> Emitter<'a> {
    pub fn new(job: Job<'a>, buffers: &[(usize, bool)], arguments: &[Argument], target: Target) -> Self {
        let Job { graph, plan, stage } = job;
        let mut b = Builder::new(graph.type_params.clone(), graph[stage.members[0]].span);
        let tuning = Tuning::from_names(|name| b.input(name, Ty::U32));
        let builtins = [Builtin::LocalId, Builtin::GroupSize, Builtin::GroupId, Builtin::GlobalId];
        let [lane, lanes, group, thread] = builtins.map(|builtin| b.builtin(builtin(ir::Axis::X)));
        let buffers = buffers.iter().map(|&(slot, writable)| {
            let (name, format) = (plan.slots[slot].name.clone(), Some(plan.slots[slot].element.buffer_format()));
            let space = Space::Buffer { writable, aligned: false };
            (slot, b.memory(MemoryInfo { name, space, format, atomic: false }))
        });
        let mut e = Emitter {
            graph,
            plan,
            stage,
            target,
            buffers: buffers.collect(),
            b,
            tuning,
            lane,
            lanes,
            group,
            thread,
            vector: None,
            aligned: Vec::new(),
            whole_vectors: Vec::new(),
            bounds: Vec::new(),
            is_atomic: false,
            reads_ahead: false,
            unit: None,
            joined: Vec::new(),
            aliases: Vec::new(),
            arguments: arguments.to_vec(),
            inputs: Vec::new(),
            known: HashMap::new(),
            known_order: Vec::new(),
        };
        arguments.iter().for_each(|&argument| e.declare_input(argument));
        e
    }

    /// For asking about a stage's nodes, and not for building a kernel.
    pub fn probe(job: Job<'a>, target: Target) -> Self {
        Emitter::new(job, &[], &[], target)
    }

    /// Takes the kernel out. `extents` are the dimensions whose sizes the schedule needs for its grid.
    pub fn finish(
        &mut self,
        group_size: GroupSize,
        schedule: impl Schedule + 'static,
        extents: [&[Dim]; 4],
    ) -> Variant {
        self.bounds.extend(self.unit.map(|unit| (vec![unit], 1)));
        let (whole_vectors, bounds) = (std::mem::take(&mut self.whole_vectors), std::mem::take(&mut self.bounds));
        let mut positions =
            |dims: &[Dim]| dims.iter().map(|&dim| self.position_of(Argument::Size(self.graph.original(dim)))).collect();
        let (extents, whole_vectors) =
            (extents.map(&mut positions), whole_vectors.iter().map(|axis| positions(axis)).collect());
        let bounds = bounds.iter().map(|(axis, most)| (positions(axis), *most)).collect();
        let atomic = self.is_atomic.then(|| self.buffer(self.stage.writes[0].1));
        let (name, span) = (self.graph.name.clone(), self.graph[self.stage.members[0]].span);
        let mut body = std::mem::replace(&mut self.b, Builder::new(Vec::new(), span)).finish();
        for &memory in &self.aligned {
            if let Space::Buffer { aligned, .. } = &mut body[memory].space {
                *aligned = true;
            }
        }
        if let Some(memory) = atomic {
            (body[memory].atomic, body[memory].format) = (true, Some(ir::Format::F32));
        }
        let grid = if group_size == GroupSize::Open { GridKind::Threads } else { GridKind::Groups };
        Variant {
            kernel: ir::Kernel { name, span, grid, group_size, body },
            target: self.target,
            schedule: Box::new(schedule),
            extents,
            whole_vectors,
            bounds,
            partials: Vec::new(),
            passes: 0,
            stores_elements: false,
            cost: 1,
            narrow: Vec::new(),
        }
    }

    fn declare_input(&mut self, argument: Argument) {
        let input = match argument {
            Argument::Size(dim) if self.graph[dim].name == ".." => self.b.input("leading", Ty::U32),
            Argument::Size(dim) => self.b.input(&self.graph[dim].name, Ty::U32),
            Argument::Narrowed(cast) => {
                let name = match self.graph[self.graph[cast].operands[0]].op {
                    Op::Scalar(param) => &self.graph.params[param].name,
                    _ => "constant",
                };
                self.b.input(name, self.graph[cast].prim.ty())
            }
            Argument::Scalar(param) => {
                self.b.input(&self.graph.params[param].name, self.graph.params[param].element.ty())
            }
        };
        self.inputs.push(input);
    }

    fn position_of(&mut self, argument: Argument) -> usize {
        self.arguments.iter().position(|&known| known == argument).unwrap_or_else(|| {
            self.arguments.push(argument);
            self.declare_input(argument);
            self.arguments.len() - 1
        })
    }

    pub fn argument(&mut self, argument: Argument) -> Value {
        let position = self.position_of(argument);
        self.inputs[position]
    }

    pub fn size(&mut self, dim: Dim) -> Value {
        match self.graph.fixed_size(dim) {
            Some(size) => self.b.u32(size),
            None => self.argument(Argument::Size(self.graph.original(dim))),
        }
    }

    /// Makes a specialization constant of an input that takes few values, such as `usual`. Each is compiled when first met.
    pub fn specialize_input(&mut self, input: Value, name: &str, usual: u32) -> Size {
        let ir::Op::Input(input) = self.b.body()[input].op else { unreachable!("only an input is specialized") };
        let (name, usual) = (name.to_uppercase(), u64::from(usual));
        let info = ir::SpecConstantInfo { name, ty: Ty::U32, bits: quote!(#usual), generic: false, input: Some(input) };
        Size::SpecConstant(self.b.spec_constant(info))
    }

    /// Makes a specialization constant of a size or a scalar, for all later uses.
    pub fn specialize(&mut self, argument: Argument, usual: u32) {
        let position = self.position_of(argument);
        if let ir::Op::Input(input) = self.b.body()[self.inputs[position]].op {
            let name = self.b.body()[input].name.clone();
            let constant = self.specialize_input(self.inputs[position], &name, usual);
            self.inputs[position] = self.b.size(constant);
        }
    }

    /// The product of some sizes.
    pub fn count(&mut self, dims: &[Dim]) -> Value {
        dims.iter().fold(self.b.u32(1), |count, &dim| {
            let size = self.size(dim);
            self.eval(count * size)
        })
    }

    pub fn buffer(&self, slot: usize) -> Memory {
        self.buffers.iter().find(|buffer| buffer.0 == slot).expect("a stage binds each of its slots").1
    }

    pub fn array(&mut self, name: &str, ty: Ty, space: Space) -> Memory {
        self.b.memory(MemoryInfo { name: name.to_owned(), space, format: Some(ty.format()), atomic: false })
    }

    pub fn shared(&mut self, name: &str, ty: Ty, len: u32) -> Memory {
        self.array(name, ty, Space::Shared { len: Size::Literal(len) })
    }

    /// An array in shared memory for values of a node.
    pub fn shared_for(&mut self, name: &str, node: Node, len: u32) -> (Node, Memory) {
        (node, self.shared(name, self.graph[node].prim.ty(), len))
    }

    /// Computes each node at a point, into its array.
    pub fn stash(&mut self, arrays: &[(Node, Memory)], point: &Point, index: Value) {
        for &(node, array) in arrays {
            let value = self.value(node, point);
            self.store(array, index, value);
        }
    }

    /// Makes each node known at a point, from its array.
    pub fn recall(&mut self, arrays: &[(Node, Memory)], point: &Point, index: Value) {
        arrays.iter().for_each(|&(node, array)| self.remember(node, point, array.at(index)));
    }

    pub fn load(&mut self, memory: Memory, index: impl Into<Expr>) -> Value {
        let index = self.eval(index);
        self.b.load(self.b.at(memory, index))
    }

    pub fn store(&mut self, memory: Memory, index: impl Into<Expr>, value: impl Into<Expr>) {
        let (index, value) = (self.eval(index), self.eval(value));
        self.b.store(self.b.at(memory, index), value);
    }

    /// Loads `len` neighbours, as one vector if they are several.
    pub fn load_run(&mut self, memory: Memory, index: impl Into<Expr>, len: u32) -> Vec<Value> {
        if len == 1 {
            return vec![self.load(memory, index)];
        }
        let index = self.eval(index);
        self.aligned.push(memory);
        self.load_vector(self.b.at(memory, index), len)
    }

    pub fn load_vector(&mut self, access: ir::Access, len: u32) -> Vec<Value> {
        let values: Vec<Value> = (0..len).map(|_| self.b.value(access.format.ty(), ir::Op::Bound)).collect();
        self.b.push(Stmt::LoadVector { access, values: values.clone(), span: self.b.span });
        values
    }

    pub fn store_run(&mut self, memory: Memory, index: impl Into<Expr>, values: &[Value]) {
        let index = self.eval(index);
        if let [value] = *values {
            return self.store(memory, index, value);
        }
        self.b.push(Stmt::StoreVector { access: self.b.at(memory, index), values: values.to_vec(), span: self.b.span });
        self.aligned.push(memory);
    }

    pub fn known(&self, key: &Key) -> Option<Value> {
        self.known.get(key).copied()
    }

    /// Makes a node's value at a point known until the current block ends.
    pub fn remember(&mut self, node: Node, point: &Point, value: impl Into<Expr>) {
        let (key, value) = (self.key(node, point), self.eval(value));
        if self.known.insert(key.clone(), value).is_none() {
            self.known_order.push(key);
        }
    }

    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> ir::Block {
        let (known, vector) = (self.known_order.len(), self.vector.clone());
        self.b.open();
        build(self);
        self.known_order.drain(known..).for_each(|key| _ = self.known.remove(&key));
        self.vector = vector;
        self.b.close()
    }

    pub fn when(&mut self, condition: impl Into<Expr>, then: impl FnOnce(&mut Self)) {
        self.if_else(condition, then, |_| {});
    }

    pub fn unless(&mut self, condition: impl Into<Expr>, otherwise: impl FnOnce(&mut Self)) {
        self.if_else(condition, |_| {}, otherwise);
    }

    pub fn if_else(&mut self, condition: impl Into<Expr>, then: impl FnOnce(&mut Self), other: impl FnOnce(&mut Self)) {
        let condition = self.eval(condition);
        match self.b.body().constant(condition) {
            Some(0) => other(self),
            Some(_) => then(self),
            None => {
                let (span, then, otherwise) = (self.b.span, self.block(then), self.block(other));
                self.b.push(Stmt::If { condition, then, otherwise, span });
            }
        }
    }

    /// What `then` gives where the condition holds, and `otherwise` elsewhere.
    pub fn or(
        &mut self,
        name: &str,
        condition: Value,
        otherwise: Value,
        then: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let variable = self.b.declare(name, otherwise);
        self.when(condition, |e| {
            let value = then(e);
            e.set(variable, value);
        });
        self.b.get(variable)
    }

    pub fn or_zero(&mut self, condition: Value, ty: Ty, then: impl FnOnce(&mut Self) -> Value) -> Value {
        let zero = self.b.constant(ty, 0);
        self.or("element", condition, zero, then)
    }

    /// Computes only side 0 where the condition holds, and only side 1 elsewhere.
    pub fn choose(&mut self, name: &str, ty: Ty, condition: Value, side: impl Fn(&mut Self, usize) -> Value) -> Value {
        let chosen = self.zeroed(name, ty);
        let take = |e: &mut Self, number| {
            let value = side(e, number);
            e.set(chosen, value);
        };
        self.if_else(condition, |e| take(e, 0), |e| take(e, 1));
        self.b.get(chosen)
    }

    /// Builds loops that take little of the time, so that they take little of the user's build too.
    pub fn cold(&mut self, build: impl FnOnce(&mut Self)) {
        let first = self.b.label();
        build(self);
        self.b.mark_cold(first);
    }

    /// A block that `build` can leave early, with a `Break` to its label.
    pub fn labelled(&mut self, build: impl FnOnce(&mut Self, ir::Label)) {
        let label = self.b.label();
        let body = self.block(|e| build(e, label));
        self.b.push(Stmt::Block { label, body });
    }

    /// `for index in (start..end).step_by(step)`.
    pub fn each(&mut self, start: Value, end: Value, step: impl Into<Expr>, body: impl FnOnce(&mut Self, Value)) {
        let (step, label) = (self.eval(step), self.b.label());
        self.counted(label, [start, end, step], body);
    }

    /// `for index in 0..count`, which is built once and unrolled by the GPU's compiler.
    pub fn unrolled(&mut self, count: u32, body: impl FnOnce(&mut Self, Value)) {
        self.unrolled_by(count, count, body);
    }

    /// `for index in 0..end`, of which the GPU's compiler unrolls this many iterations at a time.
    pub fn unrolled_by(&mut self, trips: u32, end: impl Into<Expr>, body: impl FnOnce(&mut Self, Value)) {
        let range = [self.b.u32(0), self.eval(end), self.b.u32(1)];
        self.unrolled_steps(trips, range, body);
    }

    /// As [`Emitter::unrolled_by`], with a start, an end and a step.
    pub fn unrolled_steps(&mut self, trips: u32, range: [Value; 3], body: impl FnOnce(&mut Self, Value)) {
        let label = self.b.unrolled_label(trips);
        self.counted(label, range, body);
    }

    /// Gives `body` each run of `len` variables, with the position of its first. The contents move up on
    /// each iteration, so the code appears once and needs no array. They are lost afterwards.
    pub fn each_run(&mut self, variables: &[Variable], len: u32, body: impl FnOnce(&mut Self, Value, &[Variable])) {
        let (count, (run, rest)) = (self.b.u32(variables.len() as u32), variables.split_at(len as usize));
        self.up_to(count, len, |e, first| {
            body(e, first, run);
            for (&to, &from) in variables.iter().zip(rest) {
                e.set(to, from);
            }
        });
    }

    fn counted(&mut self, label: ir::Label, [start, end, step]: [Value; 3], body: impl FnOnce(&mut Self, Value)) {
        let (span, index) = (self.b.span, self.b.value(Ty::U32, ir::Op::Bound));
        let body = self.block(|e| body(e, index));
        self.b.push(Stmt::For { label, index, start, end, step, body, span });
    }

    /// `for index in (0..end).step_by(step)`.
    pub fn up_to(&mut self, end: impl Into<Expr>, step: u32, body: impl FnOnce(&mut Self, Value)) {
        let (zero, end) = (self.b.u32(0), self.eval(end));
        self.each(zero, end, step, body);
    }

    /// Shares `start..end` among the threads of the group.
    pub fn each_lane(&mut self, start: Value, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let first = self.eval(start + self.lane);
        self.each(first, end, self.lanes, body);
    }
}
