//! A GPU's walk for reductions along the innermost dimension: a team of threads shares a row.
//!
//! The sizes of the team and of the group are settings, and so is the length of a row that is kept. So the
//! turns of a pass have no branch between them, and a thread's loads are all under way at once.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::Axis;
use super::passes::{EachElement, EachRow, Element, Passes, Rows, Share, Walker};
use super::rows::finish;
use super::{MAX_VECTOR_COST, Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, Builtin, Collective, Compare, GroupSize, Size, Space, Unary, Value};

pub(super) const GPU_GROUP: u32 = 256;
/// The accesses that a thread makes in one block of a row that is not kept.
const BLOCK_TURNS: u32 = 32;
/// The most numbers of a row that a thread keeps. The work is unrolled for each, so costly work has fewer.
const KEPT: u32 = 32;
const KEPT_IF_COSTLY: u32 = 4;

/// The threads that share a row: the whole group, or a power of two within one subgroup.
struct Team {
    rows: Rows,
    over: Vec<Axis>,
    width: u32,
    /// If the row is kept: the accesses of each thread, and the most that they can be.
    turns: Option<(Value, u32)>,
    is_group: Value,
    size: Value,
    member: Value,
    is_active: Value,
}

/// The turns of a loop over memory that are unrolled, so that enough loads are under way.
pub(super) fn turns_at_once(width: u32) -> u32 {
    if width == 1 { 8 } else { 4 }
}

pub(super) fn has_row_to_keep(emitter: Emitter) -> bool {
    Passes::on_chip(&emitter).work(&emitter).len() > 1
}

/// For a row that fits the registers of a team. Each thread takes `width` neighbours at a time.
pub(super) fn keeping(mut emitter: Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, e) = (Passes::on_chip(&emitter), &mut emitter);
    let most = if footprint.cost <= MAX_VECTOR_COST { KEPT } else { KEPT_IF_COSTLY };
    let (part, rows, len) = (e.b.u32(0), e.count(&order.dims), e.count(&order.over));
    let (mut team, size) = Team::new(e, footprint, order, width, rows, |_, item| item);
    let room = e.setting(e.tuning.chunk, "room", GPU_GROUP * most);
    let (room, turn) = (e.b.size(room), e.with(Binary::Mul, team.size, width));
    team.turns = Some((e.b.binary(Binary::Div, room, turn), most / width));
    let (fits, space) = (e.b.bool(true), Space::Local { len: Size::Literal(most) });
    let cache = Cache::new(e, &passes.work(e), fits, &space, 0);
    let walk = Walk::KeptRows { width, most, arrays: cache.array_count() as u32 };
    let (fixed, range) = (team.rows.points[0].clone(), (part, e.b.select(team.is_active, len, part)));
    passes.emit(e, Share { walker: &team, fixed, part, range, cache: Some(cache) });
    passes.describe(finish(emitter, size, walk, footprint, order, &team.over))
}

/// For any row, which each pass reads again.
pub(super) fn streaming(mut emitter: Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, e) = (Passes::new(&mut emitter), &mut emitter);
    let (rows, len, mut part) = (e.count(&order.dims), e.count(&order.over), e.b.u32(0));
    let items = e.b.mul(rows, e.tuning.parts);
    let (team, size) = Team::new(e, footprint, order, width, items, |e, item| {
        let row;
        (row, part) = e.div_rem(item, e.tuning.parts);
        row
    });
    let (fixed, (start, end)) = (team.rows.points[0].clone(), e.share(part, len));
    let range = (start, e.b.select(team.is_active, end, start));
    passes.emit(e, Share { walker: &team, fixed, part, range, cache: None });
    passes.describe(finish(emitter, size, Walk::Rows { width }, footprint, order, &team.over))
}

impl Team {
    /// This thread's team, when each takes one of `items`, and the size of a group.
    fn new(
        e: &mut Emitter,
        footprint: &Footprint,
        order: &Order,
        width: u32,
        items: Value,
        row_of: impl FnOnce(&mut Emitter, Value) -> Value,
    ) -> (Team, GroupSize) {
        let (size, group) =
            (e.setting(e.tuning.width, "team", GPU_GROUP), e.setting(e.tuning.batch, "threads", GPU_GROUP));
        let (size, threads) = (e.b.size(size), e.b.size(group));
        let [subgroup, lanes, lane] =
            [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|b| e.b.builtin(b));
        let (is_group, local, packed) =
            (e.b.compare(Compare::Eq, size, threads), e.lane(), e.mul_add(subgroup, lanes, lane));
        let (thread, teams, number) =
            (e.b.select(is_group, local, packed), e.b.binary(Binary::Div, threads, size), e.group());
        let (team, member) = e.div_rem(thread, size);
        let (item, zero) = (e.mul_add(number, teams, team), e.b.u32(0));
        let is_active = e.below(item, items);
        let item = e.b.select(is_active, item, zero);
        let first = row_of(e, item);
        let rows = Rows { points: vec![e.point(&footprint.axes(&order.dims), first)], first, place: first };
        // With no budget of registers, the assembler would spill to meet one of its own.
        e.b.fit_groups(1);
        let team =
            Team { rows, over: footprint.axes(&order.over), width, turns: None, is_group, size, member, is_active };
        (team, GroupSize::Fixed([group, Size::Literal(1), Size::Literal(1)]))
    }

    fn elements(&self, emitter: &mut Emitter, flat: Value, place: Value, exists: Value) -> Vec<Element> {
        let points = emitter.neighbours(&self.over, flat, self.width).into_iter().zip(0..);
        let elements = points.map(|(point, at)| {
            let place = emitter.with(Binary::Add, place, at);
            Element { row: 0, point: self.rows.points[0].and(&point), place, exists }
        });
        elements.collect()
    }
}

impl Walker for Team {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, &self.rows);
    }

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        self.turns.is_none().then(|| emitter.with(Binary::Mul, self.size, BLOCK_TURNS * self.width))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        let [first, step] = [self.member, self.size].map(|threads| e.with(Binary::Mul, threads, self.width));
        let len = e.b.sub(end, start);
        let Some((turns, most)) = self.turns else {
            return e.unrolled_steps(turns_at_once(self.width), [first, len, step], |e, offset| {
                let (flat, exists) = (e.b.add(start, offset), e.b.bool(true));
                let elements = self.elements(e, flat, flat, exists);
                body(e, &self.rows, &elements);
            });
        };
        let last = e.with(Binary::Sub, len, self.width);
        e.unrolled_by(most, turns, |e, turn| {
            // A thread past the end takes the last access again, where a branch would hold back later loads.
            let (offset, place) = (e.mul_add(turn, step, first), e.with(Binary::Mul, turn, self.width));
            let (flat, exists) = (e.b.binary(Binary::Min, offset, last), e.below(offset, len));
            let elements = self.elements(e, flat, place, exists);
            body(e, &self.rows, &elements);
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
