//! The CPU's walk for reductions along an innermost dimension that is short: each lane has a row to itself.
//!
//! Lanes that shared such a row would mostly idle, and combining them would cost more than the row. Here they read
//! and write a row apart, so the rows are first turned into arrays of vectors, and all passes work on those.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker};
use super::{MOST_LANES, Variant, Walk};
use crate::graph::plan::Footprint;
use crate::graph::tensor::{Dim, Node, includes, overlap};
use crate::ir::{Binary, GroupSize, Memory, Size, Space, Value};

/// The longest row, and its room in vectors of the most lanes. Rows of 128 would share too few sets of the first cache.
const LONGEST: u32 = 120;
const ROOM: u32 = LONGEST * MOST_LANES;
/// The longest that gains if each of its elements is stored, which goes lane by lane.
pub(super) const LONGEST_STORED: u32 = 32;
/// The most tensors that are turned, and the neighbours that a lane reads from one at a time.
const MAX_TURNED: usize = 3;
const RUN: u32 = 4;

struct OwnRow<'a> {
    rows: Rows,
    over: &'a [Axis],
    turned: &'a [(Node, Memory)],
}

/// The lanes go along `along`, and take the positions of `few`, such as a product's columns, together in turn.
pub(super) fn on_cpu(mut emitter: Emitter, footprint: &Footprint, [along, few, over]: [&[Dim]; 3]) -> Variant {
    let e = &mut emitter;
    let (passes, [along_axes, few_axes, over_axes]) =
        (Passes::on_chip(e), [along, few, over].map(|dims| footprint.axes(dims)));
    e.hoist(&passes.nodes(e), &Point::default());
    let (fits, space) = (e.b.bool(true), Space::Shared { len: Size::Literal(ROOM) });
    let cache = Cache::new(e, &passes, fits, &space, 1);
    let is_own = |&node: &Node| {
        let dims = &e.graph[node].dims;
        overlap(dims, along) && includes(dims, over) && !overlap(dims, few)
    };
    let turned: Vec<Node> =
        e.eager_reads(&passes.work(e).concat()).into_iter().filter(is_own).take(MAX_TURNED).collect();
    let turned: Vec<_> =
        turned.into_iter().map(|node| (node, e.shared("turned", e.graph[node].prim.ty(), ROOM))).collect();
    e.bounds.push((over.to_vec(), if passes.wide.is_empty() { LONGEST } else { LONGEST_STORED }));
    let ([count, few_count, len], group, zero) = ([along, few, over].map(|dims| e.count(dims)), e.group(), e.b.u32(0));
    let start = e.b.mul(group, e.tuning.batch);
    let end = e.end_of(start, e.tuning.batch, count);
    e.each_lane(start, end, |e, first| {
        let own = e.point(&along_axes, first);
        turn(e, &turned, &own, &over_axes, len);
        e.each_point(&few_axes, zero, few_count, |e, shared, _| {
            let fixed = own.and(shared);
            let rows = Rows { points: vec![fixed.clone()], first, place: first };
            let walker = OwnRow { rows, over: &over_axes, turned: &turned };
            passes.emit(e, Share { walker: &walker, fixed, part: zero, range: (zero, len), cache: Some(&cache) });
        });
    });
    passes.describe(emitter.finish(GroupSize::Subgroup, Walk::ShortRows, [along, few, over, &[]], footprint.cost))
}

/// Copies each lane's row of these tensors to their arrays, in runs as far as those go.
fn turn(e: &mut Emitter, turned: &[(Node, Memory)], own: &Point, over: &[Axis], len: Value) {
    let copy = |e: &mut Emitter, first: Value, width: u32| {
        for (point, step) in e.neighbours(over, first, width).iter().zip(0..) {
            let position = e.with(Binary::Add, first, step);
            let place = place_of(e, position);
            for &(node, array) in turned {
                let value = e.value(node, &own.and(point));
                e.store(array, place, value);
            }
        }
    };
    let (mut rest, one) = (e.b.u32(0), e.b.u32(1));
    if over.len() == 1 {
        rest = e.with(Binary::And, len, !(RUN - 1));
        e.up_to(rest, RUN, |e, first| copy(e, first, RUN));
    }
    e.each(rest, len, one, |e, position| copy(e, position, 1));
}

/// Where an array has this lane's number for a position along its row.
fn place_of(e: &mut Emitter, position: Value) -> Value {
    let (lanes, lane) = (e.lanes(), e.lane());
    e.mul_add(position, lanes, lane)
}

impl Walker for OwnRow<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        emitter.each_point(self.over, start, end, |emitter, position, flat| {
            let (point, place, exists) =
                (self.rows.points[0].and(position), place_of(emitter, flat), emitter.b.bool(true));
            for &(node, array) in self.turned {
                let value = emitter.load(array, place);
                emitter.remember(emitter.key(node, &point), value);
            }
            body(emitter, &self.rows, &[Element { row: 0, point, place, exists }]);
        });
    }
}
