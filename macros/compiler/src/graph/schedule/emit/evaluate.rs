//! Computes any node at any position, in one thread.
//!
//! A view changes the position at which its source is computed, and a reduction is a loop. Schedules
//! are faster only because they make the reductions known first.

use std::collections::{BTreeSet, HashSet};

use super::{Argument, Emitter, Expr, Key, Point, Target};
use crate::graph::tensor::{Dim, Node, NodeInfo, Op, Reduction, includes};
use crate::intrinsics::Math;
use crate::ir::{self, Binary, Compare, Unary, Value, Variable};
use crate::scalar::{self, Prim};

impl Emitter<'_> {
    pub fn key(&self, node: Node, point: &Point) -> Key {
        (node, self.graph[node].dims.iter().map(|&dim| point.at(dim)).collect())
    }

    pub fn value(&mut self, node: Node, point: &Point) -> Value {
        // A chain of element-wise work can be thousands of nodes long, so it is not recursed into.
        let mut pending = vec![(node, false)];
        while let Some((next, is_ready)) = pending.pop() {
            if self.known(&self.key(next, point)).is_some() {
                continue;
            }
            if !is_ready {
                pending.push((next, true));
                pending.extend(self.eager_operands(next).iter().rev().map(|&operand| (operand, false)));
                continue;
            }
            let value = self.compute(next, point);
            if let Some(name) = &self.graph[next].name {
                self.b.name(value, name);
            }
            self.remember(next, point, value);
        }
        self.known(&self.key(node, point)).expect("the node was just computed")
    }

    /// The operands that are always needed, and at the node's own position.
    pub fn eager_operands(&self, node: Node) -> &[Node] {
        let info = &self.graph[node];
        match info.op {
            _ if self.stage.slot_of(node).is_some() || self.is_narrowed(node) => &[],
            Op::Select if self.is_branch(node) => &info.operands[..1],
            Op::Gather(_) => &info.operands[1..],
            Op::Keep(_) => &info.operands,
            _ if info.op.is_elementwise() => &info.operands,
            _ => &[],
        }
    }

    /// The tensors that computing these nodes is sure to read at their own position, in the order of their use.
    pub fn eager_reads(&self, nodes: &[Node]) -> Vec<Node> {
        let mut reads = Vec::new();
        walk(nodes.iter().rev().copied(), |node, pending| {
            reads.extend(self.stage.slot_of(node).map(|_| node));
            pending.extend(self.eager_operands(node).iter().rev());
        });
        reads
    }

    pub fn may_fault(&self, node: Node) -> bool {
        self.graph[node].faults && self.stage.slot_of(node).is_none()
    }

    /// Computing it here cannot fault, or has been done.
    fn is_harmless(&self, node: Node, point: &Point) -> bool {
        !self.may_fault(node) || self.known(&self.key(node, point)).is_some()
    }

    /// See [`Argument::Narrowed`].
    fn is_narrowed(&self, node: Node) -> bool {
        let is_given =
            |source: &NodeInfo| source.prim == Prim::F64 && matches!(source.op, Op::Scalar(_) | Op::SpecConstant(_));
        matches!(self.graph[node].op, Op::Cast(Prim::F32 | Prim::Wide(_) | Prim::Param(_)))
            && is_given(&self.graph[self.graph[node].operands[0]])
    }

    fn is_branch(&self, select: Node) -> bool {
        self.graph[select].operands[1..].iter().any(|&operand| self.may_fault(operand))
    }

    fn compute(&mut self, node: Node, point: &Point) -> Value {
        let (graph, info) = (self.graph, &self.graph[node]);
        if let Some(slot) = self.stage.slot_of(node) {
            return self.read(node, slot, point);
        }
        let eager = self.eager_operands(node).iter().map(|&operand| self.known(&self.key(operand, point)));
        let values: Vec<Value> = eager.map(|value| value.expect("operands come first")).collect();
        let (ty, from) = (info.prim.ty(), info.operands.first().map_or(info.prim, |&first| graph[first].prim));
        self.b.span = info.span;
        match &info.op {
            Op::Scalar(param) => self.argument(Argument::Scalar(*param)),
            Op::Const(bits) => self.b.constant(ty, *bits),
            Op::SpecConstant(spec_constant) => {
                let spec_constant = self.b.spec_constant(graph.spec_constants[*spec_constant].clone());
                self.b.value(ty, ir::Op::SpecConstant(spec_constant))
            }
            Op::Len(dim) => self.size(*dim),
            Op::Index(dim) => point.at(*dim),
            Op::Neg => scalar::negate(&mut self.b, from, values[0]),
            Op::Not => scalar::not(&mut self.b, from, values[0]),
            Op::Binary(Binary::Sub)
                if matches!(graph[info.operands[1]].op, Op::Reduce(Reduction::Max | Reduction::Peak, _)) =>
            {
                let rounded = self.unfused(values[0]);
                scalar::binary(&mut self.b, Binary::Sub, from, rounded, values[1])
            }
            Op::Binary(op) => scalar::binary(&mut self.b, *op, from, values[0], values[1]),
            Op::Compare(op) => self.b.compare(*op, values[0], values[1]),
            Op::Cast(_) if self.is_narrowed(node) => self.argument(Argument::Narrowed(node)),
            Op::Cast(to) => scalar::cast(&mut self.b, values[0], from, *to),
            Op::Select if values.len() == 3 => self.select(values[0], values[1], values[2]),
            Op::Select => {
                let sides = [info.operands[1], info.operands[2]];
                if self.target == Target::Cpu && sides.iter().all(|&side| self.is_harmless(side, point)) {
                    let [then, otherwise] = sides.map(|side| self.value(side, point));
                    return self.select(values[0], then, otherwise);
                }
                self.read_ahead(values[0], sides, point).unwrap_or_else(|| self.branch(values[0], sides, point))
            }
            Op::Call { callee, result } => {
                let results = self.b.inline(&graph.callees[*callee].function, &values);
                for (other, &value) in results.iter().enumerate().filter(|other| other.0 != *result) {
                    if let Some(sibling) = graph.sibling(node, *callee, other) {
                        self.remember(sibling, point, value);
                    }
                }
                results[*result]
            }
            Op::Rename(pairs) => {
                self.value(info.operands[0], &point.before_rename(&graph[info.operands[0]].dims, pairs))
            }
            Op::Gather(dim) => {
                let len = self.size(*dim);
                self.b.check_bounds(values[0], len);
                self.value(info.operands[0], &point.with(*dim, values[0]))
            }
            Op::Reduce(how, over) => {
                let ranges: Vec<_> = over.iter().map(|&dim| (dim, self.b.u32(0), self.size(dim))).collect();
                let result = self.fold(*how, info.operands[0], &ranges, graph.is_unrolled(over), point);
                if info.skips_padding { self.add_again_if_nan(node, point, result) } else { result }
            }
            Op::Scan { dim, reverse } => {
                let (here, len) = (point.at(*dim), self.size(*dim));
                if info.operands.len() == 2 {
                    let steps = if *reverse { self.eval(len - here) } else { self.eval(here + 1) };
                    return self.recurrence(node, point, steps, |_, _, _| {});
                }
                let range = if *reverse { (*dim, here, len) } else { (*dim, self.b.u32(0), self.eval(here + 1)) };
                self.fold(Reduction::Sum, info.operands[0], &[range], false, point)
            }
            Op::Keep(_) => values[0],
            Op::Tensor(_) | Op::Scatter(..) | Op::Entry(_) | Op::Output(_) | Op::Mark(_) => {
                unreachable!("marks are gone, and the rest are read from memory")
            }
        }
    }

    /// A GPU would fuse a product with the subtraction of its maximum. That was found among rounded products,
    /// so half an ulp could be left over, which `exp` turns into an overflow if the product is large.
    fn unfused(&mut self, value: Value) -> Value {
        let ir::ValueInfo { ty, ref op, .. } = self.b.body()[value];
        let &ir::Op::Binary(Binary::Mul, a, b) = op else { return value };
        if self.target == Target::Cpu || !self.graph.is_float(ty) {
            return value;
        }
        self.rounded_product(a, b)
    }

    /// A product of floats that no GPU's compiler fuses with a later sum. The WGSL printer knows this form.
    pub fn rounded_product(&mut self, a: Value, b: Value) -> Value {
        let zero = self.b.constant(self.b.ty(a), 0);
        self.b.math(Math::MulAdd, &[a, b, zero])
    }

    /// A choice between gathers and padding with no branch, if its condition finds each id to be in bounds. The
    /// padding reads the edge, and drops it. A GPU's compiler then finds the loads that neighbouring windows share.
    fn read_ahead(&mut self, condition: Value, [mut source, padding]: [Node; 2], point: &Point) -> Option<Value> {
        if !self.reads_ahead || self.may_fault(padding) {
            return None;
        }
        let (mut pending, mut truths) = (vec![condition], BTreeSet::new());
        while let Some(truth) = pending.pop() {
            if let (true, &ir::Op::Binary(Binary::And, a, b)) = (truths.insert(truth), &self.b.body()[truth].op) {
                pending.extend([a, b]);
            }
        }
        let (graph, mut place) = (self.graph, point.clone());
        while self.may_fault(source) {
            let operands = &graph[source].operands;
            place = match &graph[source].op {
                Op::Rename(pairs) => place.before_rename(&graph[operands[0]].dims, pairs),
                Op::Gather(dim) if !self.may_fault(operands[1]) => {
                    let (id, len) = (self.value(operands[1], &place), self.size(*dim));
                    truths.get(&self.eval(id.below(len)))?;
                    place.with(*dim, self.eval(id.at_most(len - 1)))
                }
                _ => return None,
            };
            source = operands[0];
        }
        let (value, padding) = (self.value(source, &place), self.value(padding, point));
        Some(self.select(condition, value, padding))
    }

    /// A choice whose untaken side must not be computed.
    fn branch(&mut self, condition: Value, sides: [Node; 2], point: &Point) -> Value {
        // What both sides need is computed once, or a chain of choices would double at each link.
        let [then, otherwise] = sides.map(|side| self.needed_by(side, point));
        for &node in then.union(&otherwise) {
            if !self.may_fault(node) || (then.contains(&node) && otherwise.contains(&node)) {
                self.value(node, point);
            }
        }
        self.choose("chosen", self.graph[sides[0]].prim.ty(), condition, |e, side| e.value(sides[side], point))
    }

    /// The unknown nodes that computing `start` is sure to compute, down to those that cannot fault.
    fn needed_by(&self, start: Node, point: &Point) -> BTreeSet<Node> {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(node) = pending.pop() {
            if self.known(&self.key(node, point)).is_none() && needed.insert(node) {
                pending.extend(if self.may_fault(node) { self.eager_operands(node) } else { &[] });
            }
        }
        needed
    }

    /// Reduces `source` over some ranges of positions.
    fn fold(
        &mut self,
        how: Reduction,
        source: Node,
        ranges: &[(Dim, Value, Value)],
        unrolls: bool,
        point: &Point,
    ) -> Value {
        let Some((&(dim, start, end), rest)) = ranges.split_first() else { return self.value(source, point) };
        let identity = self.identity(how, self.graph[source].prim);
        if let Some(size) = self.graph.fixed_size(dim).filter(|_| unrolls) {
            let each = (0..size).map(|position| {
                let position = self.b.u32(position);
                self.fold(how, source, rest, true, &point.with(dim, position))
            });
            let values: Vec<Value> = each.collect();
            return values.into_iter().reduce(|a, b| self.combine(how, a, b)).unwrap_or(identity);
        }
        let accumulator = self.b.declare("total", identity);
        self.each(start, end, 1, |e, position| {
            let value = e.fold(how, source, rest, false, &point.with(dim, position));
            e.accumulate(how, accumulator, value);
        });
        self.b.get(accumulator)
    }

    /// Takes some steps of a scan that has factors, along the line through `point`. `each` gets each step's result.
    pub fn recurrence(
        &mut self,
        scan: Node,
        point: &Point,
        steps: Value,
        each: impl FnOnce(&mut Emitter, &Point, Value),
    ) -> Value {
        let info = &self.graph[scan];
        let Op::Scan { dim, reverse } = info.op else { unreachable!("the node is a scan") };
        let (state, start, len) = (self.zeroed("product", info.prim.ty()), self.b.u32(0), self.size(dim));
        self.each(start, steps, 1, |e, step| {
            let point = point.with(dim, if reverse { e.eval(len - 1 - step) } else { step });
            let [term, factor] = [0, 1].map(|at| e.value(info.operands[at], &point));
            let next = e.select(step.equals(0), term, factor * state + term);
            e.set(state, next);
            each(e, &point, next);
        });
        self.b.get(state)
    }

    pub fn identity(&mut self, how: Reduction, prim: Prim) -> Value {
        let name = match (how, prim.is_float()) {
            (Reduction::Sum, _) => return self.b.constant(prim.ty(), 0),
            (Reduction::Product, true) => return self.b.float(prim.ty(), 1.0),
            (Reduction::Product, false) => return self.b.constant(prim.ty(), 1),
            (Reduction::Min | Reduction::First, true) => "INFINITY",
            (Reduction::Min | Reduction::First, false) => "MAX",
            (Reduction::Max | Reduction::Peak, true) => "NEG_INFINITY",
            (Reduction::Max | Reduction::Peak, false) => "MIN",
        };
        self.b.constant(prim.ty(), scalar::constant(prim, name).expect("each number type has limits").1)
    }

    pub fn combine(&mut self, how: Reduction, a: Value, b: Value) -> Value {
        if !self.keeps_nan(how, a) {
            // Where LLVM sees that a stored accumulator may stay as it is, it makes a masked store, which is slow.
            let [a, b] = if self.target == Target::Cpu && how == Reduction::Peak { [b, a] } else { [a, b] };
            return self.b.binary(operator(how), a, b);
        }
        let is_better = self.b.compare(if how == Reduction::Max { Compare::Gt } else { Compare::Lt }, b, a);
        let is_nan = self.b.unary(Unary::IsNan, b);
        if self.target == Target::Gpu {
            return self.select(is_better | is_nan, b, a);
        }
        // The first choice is one instruction.
        let better = self.select(is_better, b, a);
        self.select(is_nan, b, better)
    }

    pub fn accumulate(&mut self, how: Reduction, accumulator: Variable, value: impl Into<Expr>) {
        let (earlier, value) = (self.b.get(accumulator), self.eval(value));
        let both = self.combine(how, earlier, value);
        self.set(accumulator, both);
    }

    /// Combines one value from each thread of the group.
    pub fn combine_group(&mut self, how: Reduction, value: impl Into<Expr>) -> Value {
        let value = self.eval(value);
        let accumulator = self.b.collective(ir::Collective::Group(operator(how)), value);
        if !self.keeps_nan(how, value) {
            return accumulator;
        }
        let (is_nan, nan) = (self.b.unary(Unary::IsNan, value), self.b.float(self.b.ty(value), f64::NAN));
        let has_nan = self.b.collective(ir::Collective::Group(Binary::Or), is_nan);
        self.select(has_nan, nan, accumulator)
    }

    fn keeps_nan(&self, how: Reduction, value: Value) -> bool {
        matches!(how, Reduction::Max | Reduction::Min) && !self.b.ty(value).is_integer()
    }

    /// Computes now the parts of these nodes that depend only on the dimensions that `point` has.
    pub fn hoist(&mut self, nodes: &[Node], point: &Point) {
        walk(nodes.iter().copied(), |node, pending| {
            let (graph, info) = (self.graph, &self.graph[node]);
            if let Op::Scatter(..) = info.op
                && self.stage.slot_of(node).is_none()
            {
                pending.extend(&info.operands[1..]);
            } else if !self.may_fault(node) && includes(&point.dims(), &info.dims) {
                self.value(node, point);
            } else if self.stage.slot_of(node).is_none() && (!info.has_stage || info.element.is_some()) {
                // A view's source is needed at other positions, unless it lacks the dimensions that move.
                let hidden = match &info.op {
                    Op::Gather(dim) | Op::Scan { dim, .. } => vec![*dim],
                    Op::Reduce(_, over) => over.clone(),
                    Op::Rename(pairs) => pairs.iter().map(|pair| pair.0).collect(),
                    _ => Vec::new(),
                };
                let is_visible = |operand: Node| {
                    !hidden.iter().any(|dim| point.dims().contains(dim) && graph[operand].dims.contains(dim))
                };
                pending.extend(info.operands.iter().copied().filter(|&operand| is_visible(operand)));
            }
        });
    }
}

/// Visits nodes depth first, the last start first, and each only once. `visit` adds those to go on to.
pub(crate) fn walk(starts: impl IntoIterator<Item = Node>, mut visit: impl FnMut(Node, &mut Vec<Node>)) {
    let (mut pending, mut seen) = (Vec::from_iter(starts), HashSet::new());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            visit(node, &mut pending);
        }
    }
}

fn operator(how: Reduction) -> Binary {
    match how {
        Reduction::Sum => Binary::Add,
        Reduction::Product => Binary::Mul,
        Reduction::Max | Reduction::Peak => Binary::Max,
        Reduction::Min | Reduction::First => Binary::Min,
    }
}
