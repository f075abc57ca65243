//! The CPU's reduction of short rows: each lane has a row to itself.
//!
//! Lanes that shared such a row would mostly idle, and combining them would cost more than the row. Here they read
//! and write a row apart, so the rows are first transposed into arrays of vectors, and all passes work on those.

use kernova_schedules::MOST_LANES;
use kernova_schedules::reduce::LanePerRow;

use crate::graph::plan::{Footprint, Kind, Sides};
use crate::graph::schedule::emit::{
    Axis, Cache, EachElement, Element, Emitter, Flattening, Job, Lowering, Passes, Point, Rows, Share, ThreadMap,
    Variant, has_window,
};
use crate::graph::tensor::{Dim, Node, includes, overlap};
use crate::ir::{GroupSize, Memory, Size, Space, Value};

/// The longest row, and its capacity in vectors of the most lanes. Rows of 128 would share too few sets of the first cache.
const LONGEST: u32 = 120;
const CAPACITY: u32 = LONGEST * MOST_LANES;
/// The longest that gains if each of its elements is stored, which goes lane by lane.
const LONGEST_STORED: u32 = 32;
/// The most tensors that are transposed, and the neighbours that a lane reads from one at a time.
const MAX_TRANSPOSED: usize = 3;
const RUN: u32 = 4;

struct OwnRow<'a> {
    rows: Rows,
    over: &'a [Axis],
    transposed: &'a [(Node, Memory)],
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    let has_rows = job.stage.kind == Kind::Reduce && !order.dims.is_empty() && may_be_short(job, &order.over);
    if has_rows && !has_window(footprint, &order.over) && Flattening::of(job, footprint, order).is_none() {
        stage.add(|e| emit(e, footprint, [&order.dims, &[], &order.over]));
    }
}

/// For a matmul that is small but for its rows.
pub(crate) fn lower_matmul(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    let Sides { batch, rows, columns, .. } = Sides::of(job.graph, job.stage, &job.plan.slots);
    let is_small = [&order.over, &columns].iter().all(|dims| dims.len() <= 1 && may_be_short(job, dims));
    if is_small && !has_window(footprint, &order.dims) && !has_window(footprint, &order.over) {
        stage.add(|e| emit(e, footprint, [&[batch, rows].concat(), &columns, &order.over]));
    }
}

fn may_be_short(job: Job, dims: &[Dim]) -> bool {
    job.graph.fixed_count(dims).is_none_or(|count| count <= LONGEST_STORED)
}

/// The lanes go along `along`, and take the positions of `few`, such as a matmul's columns, together in turn.
fn emit(e: &mut Emitter, footprint: &Footprint, [along, few, over]: [&[Dim]; 3]) -> Variant {
    let (passes, [along_axes, few_axes, over_axes]) =
        (Passes::on_chip(e), [along, few, over].map(|dims| footprint.axes(dims)));
    e.hoist(&passes.nodes(e), &Point::default());
    let (fits, space) = (e.b.bool(true), Space::Shared { len: Size::Literal(CAPACITY) });
    let cache = Cache::new(e, &passes, fits, &space, 1);
    let is_own = |&node: &Node| {
        let dims = &e.graph[node].dims;
        overlap(dims, along) && includes(dims, over) && !overlap(dims, few)
    };
    let own: Vec<_> = e.eager_reads(&passes.work(e).concat()).into_iter().filter(is_own).take(MAX_TRANSPOSED).collect();
    let transposed: Vec<_> = own.into_iter().map(|node| e.shared_for("turned", node, CAPACITY)).collect();
    e.bounds.push((over.to_vec(), if passes.wide.is_empty() { LONGEST } else { LONGEST_STORED }));
    let ([count, few_count, len], zero) = ([along, few, over].map(|dims| e.count(dims)), e.b.u32(0));
    let (start, end) = e.batch_of(count);
    e.each_lane(start, end, |e, first| {
        let own = e.point(&along_axes, first);
        transpose(e, &transposed, &own, &over_axes, len);
        e.each_point(&few_axes, zero, few_count, |e, shared, _| {
            let fixed = own.and(shared);
            let rows = Rows { points: vec![fixed.clone()], first, place: first };
            let map = OwnRow { rows, over: &over_axes, transposed: &transposed };
            passes.emit(e, Share { map: &map, fixed, split: zero, range: (zero, len), cache: Some(&cache) });
        });
    });
    passes.finish(e, GroupSize::Subgroup, LanePerRow, [along, few, over, &[]])
}

/// Copies each lane's row of these tensors to their arrays, in runs as far as those go.
fn transpose(e: &mut Emitter, transposed: &[(Node, Memory)], own: &Point, over: &[Axis], len: Value) {
    let copy = |e: &mut Emitter, first: Value, width: u32| {
        for (point, step) in e.neighbours(over, first, width).iter().zip(0..) {
            let position = e.eval(first + step);
            let place = place_of(e, position);
            e.stash(transposed, &own.and(point), place);
        }
    };
    let mut rest = e.b.u32(0);
    if over.len() == 1 {
        rest = e.eval(len & !(RUN - 1));
        e.up_to(rest, RUN, |e, first| copy(e, first, RUN));
    }
    e.each(rest, len, 1, |e, position| copy(e, position, 1));
}

/// Where an array has this lane's number for a position along its row.
fn place_of(e: &mut Emitter, position: Value) -> Value {
    e.eval(position * e.lanes + e.lane)
}

impl ThreadMap for OwnRow<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        e.each_point(self.over, start, end, |e, position, flat| {
            let (point, place, exists) = (self.rows.points[0].and(position), place_of(e, flat), e.b.bool(true));
            e.recall(self.transposed, &point, place);
            body(e, &self.rows, &[Element { row: 0, point, place, exists }]);
        });
    }
}
