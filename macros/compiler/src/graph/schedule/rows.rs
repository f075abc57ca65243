//! Walks in which neighbouring threads share a row, for reductions along the innermost dimension.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::{Axis, Point, split_axes};
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::{Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, Builtin, Collective, GroupSize, Size, Space, Unary, Value};

pub(super) const GPU_GROUP: u32 = 256;
/// The accesses that a GPU thread makes in one block. Their count is fixed, so caches stay in registers.
const TURNS: u32 = 4;
const CPU_BLOCK: u32 = 2048;
/// The longest row that the CPU keeps between passes, and the least cost that is worth keeping.
const CPU_CACHE: u32 = 16_384;
const CPU_CACHE_COST: u32 = 12;
/// A pass of less work than this would wait for its running total, so it takes four vectors a turn.
const CPU_UNROLL_COST: u32 = 4;

struct Vectors {
    rows: Rows,
    over: Vec<Axis>,
}

/// A group takes a batch of rows, one after another, with its lanes along each.
pub(super) fn on_cpu(mut emitter: Emitter, footprint: &Footprint, order: &Order) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    if !dims.is_empty() {
        emitter.hoist(&passes.nodes(&emitter), &Point::default());
    }
    let (len, rows) = (emitter.count(&order.over), emitter.count(&order.dims));
    let limit = emitter.b.u32(CPU_CACHE);
    let fits = fits(&mut emitter, len, limit);
    let (work, space) = (passes.work(&emitter), Space::Shared { len: Size::Literal(CPU_CACHE) });
    let cache = Some(Cache::new(&mut emitter, &work, fits, &space, CPU_CACHE_COST));
    let items = emitter.b.mul(rows, emitter.tuning.parts);
    emitter.each_item(items, |emitter, item| {
        let (first, part) = emitter.div_rem(item, emitter.tuning.parts);
        let (fixed, range) = (emitter.point(&dims, first), emitter.share(part, len));
        let walker = Vectors { rows: Rows { points: vec![fixed.clone()], first, place: first }, over: over.clone() };
        passes.emit(emitter, Share { walker: &walker, fixed, part, range, cache });
        emitter.b.barrier();
    });
    passes.describe(finish(emitter, GroupSize::Subgroup, 1, footprint, order, &over))
}

fn fits(emitter: &mut Emitter, len: Value, limit: Value) -> Value {
    let is_short = emitter.b.compare(crate::ir::Compare::Le, len, limit);
    let is_whole = emitter.is(emitter.tuning.splits, 1);
    emitter.b.binary(Binary::And, is_short, is_whole)
}

fn finish(
    emitter: Emitter,
    size: GroupSize,
    width: u32,
    footprint: &Footprint,
    order: &Order,
    over: &[Axis],
) -> Variant {
    let (outer, inner) = split_axes(over);
    emitter.finish(size, Walk::Rows { width }, [&order.dims, &[], &outer.concat(), inner], footprint.cost)
}

impl Walker for Vectors {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, emitter: &mut Emitter) -> Value {
        emitter.b.u32(CPU_BLOCK)
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let (graph, stage, inner) = (emitter.graph, emitter.stage, split_axes(&self.over).1);
        let cost = |&node: &Node| Footprint::of_row(graph, stage, &emitter.plan.slots, node).cost;
        let stores = nodes.iter().any(|&node| stage.writes.iter().any(|write| write.0 == node));
        let unrolls = !stores && nodes.iter().map(cost).fold(0, u32::saturating_add) <= CPU_UNROLL_COST;
        emitter.each_segment(&self.over, start, end, |emitter, segment| {
            let outer = self.rows.points[0].and(&segment.outer);
            emitter.hoist(nodes, &outer);
            let element = |emitter: &mut Emitter, position| Element {
                row: 0,
                point: outer.and(&emitter.along(inner, position)),
                place: emitter.b.add(segment.origin, position),
            };
            let mut rest = segment.start;
            if unrolls {
                let (lane, lanes, len) = (emitter.lane(), emitter.lanes(), emitter.b.sub(segment.end, segment.start));
                let step = emitter.with(Binary::Mul, lanes, 4);
                let turns = emitter.b.binary(Binary::Div, len, step);
                rest = emitter.mul_add(turns, step, segment.start);
                emitter.each(segment.start, rest, step, |emitter, base| {
                    let first = emitter.b.add(base, lane);
                    let elements = [0, 1, 2, 3].map(|vector| {
                        let vector = emitter.b.u32(vector);
                        let position = emitter.mul_add(vector, lanes, first);
                        element(emitter, position)
                    });
                    body(emitter, &self.rows, &elements);
                });
            }
            emitter.each_lane(rest, segment.end, |emitter, position| {
                let element = element(emitter, position);
                body(emitter, &self.rows, &[element]);
            });
        });
    }

    fn partials(&self, emitter: &mut Emitter) -> (Value, Value) {
        (emitter.lane(), emitter.lanes())
    }

    fn across(&self, emitter: &mut Emitter, how: Reduction, value: Value) -> Value {
        emitter.combine_group(how, value)
    }

    fn is_writer(&self, emitter: &mut Emitter) -> Value {
        let lane = emitter.lane();
        emitter.is(lane, 0)
    }
}

/// The threads that share a row: the whole group, or a power of two within one subgroup.
struct Team {
    rows: Rows,
    over: Vec<Axis>,
    width: u32,
    is_group: Value,
    size: Value,
    member: Value,
    is_active: Value,
}

/// Each thread takes `width` neighbours at a time. The runtime picks the size of a team.
pub(super) fn on_gpu(mut emitter: Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    let e = &mut emitter;
    let (len, rows, asked) = (e.count(&order.over), e.count(&order.dims), e.tuning.width);
    let [subgroup, lanes, lane] =
        [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|b| e.b.builtin(b));
    let (is_group, local, packed) = (e.is(asked, GPU_GROUP), e.lane(), e.mul_add(subgroup, lanes, lane));
    // Where subgroups are smaller than the runtime assumed, so are the teams, and the spare ones idle.
    let small = e.b.binary(Binary::Min, asked, lanes);
    let (size, thread) = (e.b.select(is_group, asked, small), e.b.select(is_group, local, packed));
    let (team, member) = e.div_rem(thread, size);
    let (group, teams, items) = (e.group(), e.tuning.batch, e.b.mul(rows, e.tuning.parts));
    let item = e.mul_add(group, teams, team);
    let (is_used, exists) = (e.below(team, teams), e.below(item, items));
    let (is_active, zero) = (e.b.binary(Binary::And, is_used, exists), e.b.u32(0));
    let item = e.b.select(is_active, item, zero);
    let (first, part) = e.div_rem(item, e.tuning.parts);
    let (fixed, (start, end)) = (e.point(&dims, first), e.share(part, len));
    let range = (start, e.b.select(is_active, end, start));
    let rows = Rows { points: vec![fixed.clone()], first, place: first };
    let walker = Team { rows, over: over.clone(), width, is_group, size, member, is_active };
    let cache = (width > 1).then(|| {
        let limit = walker.block_len(e);
        let (fits, space) = (fits(e, len, limit), Space::Local { len: Size::Literal(TURNS * width) });
        Cache::new(e, &passes.work(e), fits, &space, 0)
    });
    passes.emit(e, Share { walker: &walker, fixed, part, range, cache });
    let size = GroupSize::Fixed([GPU_GROUP, 1, 1].map(Size::Literal));
    passes.describe(finish(emitter, size, width, footprint, order, &over))
}

impl Walker for Team {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, emitter: &mut Emitter) -> Value {
        emitter.with(Binary::Mul, self.size, TURNS * self.width)
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        let (turns, len) = (emitter.b.u32(TURNS), emitter.b.sub(end, start));
        emitter.up_to(turns, 1, |emitter, turn| {
            let access = emitter.mul_add(turn, self.size, self.member);
            let offset = emitter.with(Binary::Mul, access, self.width);
            let is_inside = emitter.below(offset, len);
            emitter.when(is_inside, |emitter| {
                let (flat, place) = (emitter.b.add(start, offset), emitter.with(Binary::Mul, turn, self.width));
                let elements =
                    emitter.neighbours(&self.over, flat, self.width).into_iter().zip(0..).map(|(point, at)| Element {
                        row: 0,
                        point: self.rows.points[0].and(&point),
                        place: emitter.with(Binary::Add, place, at),
                    });
                let elements: Vec<Element> = elements.collect();
                body(emitter, &self.rows, &elements);
            });
        });
    }

    fn partials(&self, _: &mut Emitter) -> (Value, Value) {
        (self.member, self.size)
    }

    fn across(&self, emitter: &mut Emitter, how: Reduction, value: Value) -> Value {
        let total = emitter.b.declare("total", value);
        let whole_group = |emitter: &mut Emitter| {
            let value = emitter.combine_group(how, value);
            emitter.b.set(total, value);
        };
        emitter.if_else(self.is_group, whole_group, |emitter| {
            let (rounds, one) = (emitter.b.unary(Unary::TrailingZeros, self.size), emitter.b.u32(1));
            emitter.up_to(rounds, 1, |emitter, round| {
                let (own, mask) = (emitter.b.get(total), emitter.b.binary(Binary::Shl, one, round));
                let other = emitter.b.collective(Collective::ShuffleXor(mask), own);
                let both = emitter.combine(how, own, other);
                emitter.b.set(total, both);
            });
        });
        emitter.b.get(total)
    }

    fn is_writer(&self, emitter: &mut Emitter) -> Value {
        let is_first = emitter.is(self.member, 0);
        emitter.b.binary(Binary::And, is_first, self.is_active)
    }
}
