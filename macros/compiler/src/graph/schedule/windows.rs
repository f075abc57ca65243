//! A GPU's walk for reductions over small windows, as in pooling and depthwise convolution.
//!
//! A window's sizes and steps are settings, so its loops are unrolled and its divisions are by constants.
//! A thread takes a few results, one below the other, which share the work of finding their place. It loads
//! single numbers, so it suits the sizes and ids that [patches](super::patches) do not.

use std::collections::BTreeSet;

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker};
use super::{Argument, Job, Variant, Walk};
use crate::graph::plan::{Footprint, Kind, Order};
use crate::graph::tensor::{Dim, Node, Op, includes, renamed};
use crate::ir::{self, Binary, Compare, GroupSize, Value};
use crate::scalar::Prim;

/// The results of a thread.
pub(super) const STACK: u32 = 4;
/// The largest size or step of a window, and the most of them that the runtime can settle.
const MAX_SIDE: u32 = 16;
pub(super) const MAX_SETTINGS: usize = 12;

/// Prepares for the elements of some results at one place in their windows.
pub(super) type BeforeTap<'a> = &'a dyn Fn(&mut Emitter, &Rows, &Point);

pub(super) struct Stack<'a> {
    rows: Rows,
    over: &'a [Dim],
    /// The last stack of an axis moves up to fit, and the results that it then repeats are not its own.
    is_own: Vec<Value>,
    pub before_tap: Option<BeforeTap<'a>>,
}

pub(super) fn suit(Job { graph, stage, .. }: Job, footprint: &Footprint, order: &Order) -> bool {
    stage.kind == Kind::Reduce
        && order.over.len() <= 3
        && order.over.iter().all(|&dim| graph.shortness(dim) > 0)
        && order.over.iter().any(|&dim| footprint.slides_along(dim))
        && footprint.axes(&order.dims).len() >= 2
        && stage.writes.iter().all(|write| includes(&stage.dims, &graph[write.0].dims))
}

pub(super) fn on_gpu(mut emitter: Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, axes, e) = (Passes::on_chip(&emitter), footprint.axes(&order.dims), &mut emitter);
    settle_window(e, &order.over, &[], MAX_SETTINGS);
    e.reads_ahead = true;
    let [outer @ .., down, across] = &axes[..] else { unreachable!("the stage has two axes") };
    let stack = Stack::new(e, outer, [down, across], &order.over);
    let (part, len) = (e.b.u32(0), e.count(&order.over));
    passes.emit(e, Share { walker: &stack, fixed: Point::default(), part, range: (part, len), cache: None });
    // A window of 7 x 7 would spill with the 128 registers that two groups leave.
    e.b.fit_groups(1);
    let extents = [&outer.concat()[..], down, across, &order.over];
    passes.describe(emitter.finish(GroupSize::Open, Walk::Windows, extents, footprint.cost))
}

/// Makes at most so many settings: of the window's sides, then of `needed`, and then of the other steps.
pub(super) fn settle_window(e: &mut Emitter, over: &[Dim], needed: &[Argument], most: usize) {
    let sides = over.iter().filter(|&&dim| e.graph.fixed_size(dim).is_none());
    let sides: Vec<_> = sides.map(|&dim| (Argument::Size(e.graph.original(dim)), 3)).collect();
    let others = steps(e).into_iter().map(Argument::Scalar).filter(|step| !needed.contains(step));
    let steps = needed.iter().copied().chain(others).map(|step| (step, 1));
    sides.into_iter().chain(steps).take(most).for_each(|(argument, usual)| e.settle(argument, usual));
}

/// Gives `body` each position in a window with these dimensions, after those that `taps` has.
pub(super) fn each_tap(e: &mut Emitter, dims: &[Dim], taps: &Point, body: &mut dyn FnMut(&mut Emitter, &Point)) {
    let Some((&dim, rest)) = dims.split_first() else { return body(e, taps) };
    let len = e.size(dim);
    e.unrolled_by(MAX_SIDE, len, |e, at| each_tap(e, rest, &taps.with(dim, at), body));
}

/// The scalars that the stage multiplies positions by: strides and dilations.
fn steps(emitter: &Emitter) -> BTreeSet<usize> {
    let (graph, mut steps) = (emitter.graph, BTreeSet::new());
    let (mut pending, mut seen) = (emitter.stage.members.clone(), BTreeSet::new());
    while let Some(node) = pending.pop() {
        let info = &graph[node];
        if emitter.stage.slot_of(node).is_some() || !seen.insert(node) {
            continue;
        }
        if info.op == Op::Binary(Binary::Mul) && info.prim == Prim::U32 && !info.data && !info.dims.is_empty() {
            let scalar = |&operand: &Node| if let Op::Scalar(param) = graph[operand].op { Some(param) } else { None };
            steps.extend(info.operands.iter().filter_map(scalar));
        }
        pending.extend(&info.operands);
    }
    steps
}

impl Emitter<'_> {
    /// A choice between gathers and padding with no branch, if its condition finds each id to be in bounds. The
    /// padding reads the edge, and drops it. A GPU's compiler then finds the loads that neighbouring windows share.
    pub fn read_ahead(&mut self, condition: Value, [mut source, padding]: [Node; 2], point: &Point) -> Option<Value> {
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
                Op::Rename(pairs) => {
                    graph[operands[0]].dims.iter().map(|&dim| (dim, place.at(renamed(dim, pairs)))).collect()
                }
                Op::Gather(dim) if !self.may_fault(operands[1]) => {
                    let (id, len) = (self.value(operands[1], &place), self.size(*dim));
                    truths.get(&self.below(id, len))?;
                    let last = self.with(Binary::Sub, len, 1);
                    place.with(*dim, self.b.binary(Binary::Min, id, last))
                }
                _ => return None,
            };
            source = operands[0];
        }
        let (value, padding) = (self.value(source, &place), self.value(padding, point));
        Some(self.b.select(condition, value, padding))
    }
}

impl<'a> Stack<'a> {
    fn new(e: &mut Emitter, outer: &[Axis], [down, across]: [&Axis; 2], over: &'a [Dim]) -> Stack<'a> {
        let (thread, height, width, len) = (e.thread(), e.count(down), e.count(across), e.b.u32(STACK));
        let ((rest, column), stacks) = (e.div_rem(thread, width), e.div_ceil(height, len));
        let (rest, stack) = e.div_rem(rest, stacks);
        let fixed = e.point(outer, rest).and(&e.along(across, column));
        Stack::at(e, &fixed, down, stack, over).1
    }

    /// The stack with this number along `down`, and the position of its first result.
    pub fn at(e: &mut Emitter, fixed: &Point, down: &Axis, number: Value, over: &'a [Dim]) -> (Value, Stack<'a>) {
        let (height, len) = (e.count(down), e.b.u32(STACK));
        let (own, lowest) = (e.b.mul(number, len), e.b.sub(height, len));
        let top = e.b.binary(Binary::Min, own, lowest);
        let results = (0..STACK).map(|step| {
            let position = e.with(Binary::Add, top, step);
            (fixed.and(&e.along(down, position)), e.b.compare(Compare::Ge, position, own))
        });
        let (points, is_own) = results.unzip();
        (top, Stack { rows: Rows { points, first: top, place: top }, over, is_own, before_tap: None })
    }
}

impl Walker for Stack<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, emitter: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(emitter, self.over, &Point::default(), &mut |e, taps| {
            self.before_tap.iter().for_each(|prepare| prepare(e, &self.rows, taps));
            let (place, exists, points) = (self.rows.place, e.b.bool(true), self.rows.points.iter().enumerate());
            let elements = points.map(|(row, point)| Element { row, point: point.and(taps), place, exists });
            body(e, &self.rows, &elements.collect::<Vec<_>>());
        });
    }

    fn write_rows(&self, emitter: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        for (point, &is_own) in rows.points.iter().zip(&self.is_own) {
            emitter.when(is_own, |emitter| emitter.write(outputs, std::slice::from_ref(point)));
        }
    }
}
