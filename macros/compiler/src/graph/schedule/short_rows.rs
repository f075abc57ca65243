//! The CPU's walk for reductions along an innermost dimension that is short: each lane has a row to itself.
//!
//! Lanes that shared such a row would mostly idle, and combining them would cost more than the row. Here they read
//! and write a row apart, so what a later pass needs waits in arrays of vectors.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::{Variant, Walk};
use crate::graph::plan::Footprint;
use crate::graph::tensor::{Dim, Node};
use crate::ir::{GroupSize, Memory, Size, Space, Value};

/// The longest row that there is room for.
pub(super) const LONGEST: u32 = 32;

struct OwnRow<'a> {
    rows: Rows,
    over: &'a [Axis],
    kept: Option<(Node, Memory)>,
}

/// The lanes go along `along`, and take the positions of `few`, such as a product's columns, together in turn. All of
/// those use the same row of `left`.
pub(super) fn on_cpu(
    mut emitter: Emitter,
    footprint: &Footprint,
    [along, few, over]: [&[Dim]; 3],
    left: Option<Node>,
) -> Variant {
    let e = &mut emitter;
    let (passes, [along_axes, few_axes, over_axes]) =
        (Passes::on_chip(e), [along, few, over].map(|dims| footprint.axes(dims)));
    e.hoist(&passes.nodes(e), &Point::default());
    let (fits, space) = (e.b.bool(true), Space::Local { len: Size::Literal(LONGEST) });
    let cache = Cache::new(e, &passes, fits, &space, 0);
    let kept = left.map(|node| (node, e.array("left", e.graph[node].prim.ty(), space)));
    e.bounds.push((over.to_vec(), LONGEST));
    let ([count, few_count, len], group, zero) = ([along, few, over].map(|dims| e.count(dims)), e.group(), e.b.u32(0));
    let start = e.b.mul(group, e.tuning.batch);
    let end = e.end_of(start, e.tuning.batch, count);
    e.each_lane(start, end, |e, first| {
        let own = e.point(&along_axes, first);
        if let Some((node, array)) = kept {
            e.each_point(&over_axes, zero, len, |e, position, place| {
                let value = e.value(node, &own.and(position));
                e.store(array, place, value);
            });
        }
        e.each_point(&few_axes, zero, few_count, |e, shared, _| {
            let fixed = own.and(shared);
            let walker =
                OwnRow { rows: Rows { points: vec![fixed.clone()], first, place: first }, over: &over_axes, kept };
            passes.emit(e, Share { walker: &walker, fixed, part: zero, range: (zero, len), cache: Some(cache) });
        });
    });
    passes.describe(emitter.finish(GroupSize::Subgroup, Walk::ShortRows, [along, few, over, &[]], footprint.cost))
}

impl Walker for OwnRow<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, _: &mut Emitter) -> Option<Value> {
        None
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        emitter.each_point(self.over, start, end, |emitter, position, place| {
            let (point, exists) = (self.rows.points[0].and(position), emitter.b.bool(true));
            if let Some((node, array)) = self.kept {
                let value = emitter.load(array, place);
                emitter.remember(emitter.key(node, &point), value);
            }
            body(emitter, &self.rows, &[Element { row: 0, point, place, exists }]);
        });
    }
}
