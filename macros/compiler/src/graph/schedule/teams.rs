//! A GPU's walk for reductions along the innermost dimension: a team of threads shares a row.
//!
//! The sizes of the team and of the group are settings, and so is the length of a row that is kept. So the
//! turns of a pass have no branch between them, and a thread's loads are all under way at once.

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::Axis;
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker, partials_buffer};
use super::peeling::{self, Peeled};
use super::rows::finish;
use super::{MAX_VECTOR_COST, VECTOR, Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, Builtin, Collective, Compare, GroupSize, Size, Space, Unary, Value};

pub(super) const GPU_GROUP: u32 = 256;
/// The accesses that a thread makes in one block of a row that is not kept.
const BLOCK_TURNS: u32 = 32;
/// The most numbers of a row that a thread keeps. The work is unrolled for each, so costly work has fewer.
const KEPT: u32 = 32;
const KEPT_IF_COSTLY: u32 = 4;

/// How a thread moves its elements.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The neighbours that it takes at a time.
    pub width: u32,
    /// The ends of each row are [peeled](super::peeling).
    pub peels: bool,
}

/// A thread's place in its team, which is the whole group or a power of two within one subgroup.
#[derive(Clone, Copy)]
struct Seat {
    group: GroupSize,
    is_group: Value,
    size: Value,
    member: Value,
    /// The number of the team.
    item: Value,
}

/// The threads that share a row.
struct Team {
    seat: Seat,
    rows: Rows,
    over: Vec<Axis>,
    reach: Reach,
    /// If the row is kept: the accesses of each thread, and the most that they can be.
    turns: Option<(Value, u32)>,
    is_active: Value,
}

/// The turns of a loop over memory that are unrolled, so that enough loads are under way.
pub(super) fn turns_at_once(width: u32) -> u32 {
    if width == 1 { 8 } else { 4 }
}

pub(super) fn has_row_to_keep(emitter: Emitter) -> bool {
    Passes::on_chip(&emitter).work(&emitter).len() > 1
}

/// For a row that fits the registers of a team.
pub(super) fn keeping(mut emitter: Emitter, footprint: &Footprint, order: &Order, reach: Reach) -> Variant {
    let (passes, seat) = (Passes::in_registers(&emitter), Seat::new(&mut emitter));
    let team = Team::keeping(&mut emitter, &seat, footprint, order, reach, seat.item);
    let walk = team.keep_row(&mut emitter, &passes);
    reach.describe(passes.describe(finish(emitter, seat.group, walk, footprint, order, &team.over)))
}

/// The same, with [riders](super::riders). A team takes one row in each of `parts`, and leaves one part of
/// each of their sums.
pub(super) fn carrying(
    mut emitter: Emitter,
    footprint: &Footprint,
    order: &Order,
    width: u32,
    riders: &[Node],
) -> Variant {
    let (mut passes, seat, e) = (Passes::in_registers(&emitter), Seat::new(&mut emitter), &mut emitter);
    let (rows, len, parts, ty) =
        (e.count(&order.dims), e.count(&order.over), e.tuning.parts, e.graph[riders[0]].prim.ty());
    let (partials, zero) = (partials_buffer(e, ty), e.b.u32(0));
    let space = Space::Local { len: Size::Literal(KEPT) };
    passes.riders = riders.iter().map(|&node| (node, e.array("column", ty, space.clone()))).collect();
    e.unrolled(KEPT, |e, place| {
        let nothing = e.b.constant(ty, 0);
        passes.riders.iter().for_each(|rider| e.store(rider.1, place, nothing));
    });
    let (mut walk, reach) = (Walk::Rows { width }, Reach { width, peels: false });
    e.each(zero, rows, parts, |e, first| {
        let row = e.end_of(first, seat.item, rows);
        walk = Team::keeping(e, &seat, footprint, order, reach, row).keep_row(e, &passes);
    });
    let team = Team::keeping(e, &seat, footprint, order, reach, zero);
    team.each_turn(e, len, |e, [flat, place, exists]| {
        e.when(exists, |e| {
            for (&(_, sums), at) in passes.riders.iter().zip(0..) {
                let values = (0..width).map(|step| {
                    let place = e.with(Binary::Add, place, step);
                    e.load(sums, place)
                });
                let (values, line) = (values.collect::<Vec<_>>(), e.scale_add(parts, at, seat.item));
                let index = e.mul_add(line, len, flat);
                e.store_run(partials, index, &values);
            }
        });
    });
    let variant = passes.describe(finish(emitter, seat.group, walk, footprint, order, &team.over));
    Variant { partials: vec![(ty, riders.len() as u32)], ..variant }
}

/// For any row, which each pass reads again.
pub(super) fn streaming(mut emitter: Emitter, footprint: &Footprint, order: &Order, reach: Reach) -> Variant {
    let (passes, seat, e) = (Passes::with_moments(&mut emitter), Seat::new(&mut emitter), &mut emitter);
    // Each launch starts where the last one ended, with what is still in the GPU's cache. A team with no item
    // wraps round, and stays past the end.
    let (rows, len, parity) = (e.count(&order.dims), e.count(&order.over), e.with(Binary::And, e.tuning.step, 1));
    let (items, later, is_odd) = (e.b.mul(rows, e.tuning.parts), e.with(Binary::Add, seat.item, 1), e.is(parity, 1));
    let from_the_end = e.b.sub(items, later);
    let item = e.b.select(is_odd, from_the_end, seat.item);
    let (row, part) = e.div_rem(item, e.tuning.parts);
    let team = Team::new(e, &seat, footprint, order, reach, row);
    let (fixed, (start, end)) = (team.rows.points[0].clone(), e.share(part, len));
    let range = (start, e.b.select(team.is_active, end, start));
    passes.emit(e, Share { walker: &team, fixed, part, range, cache: None });
    let walk = Walk::Rows { width: reach.width };
    reach.describe(passes.describe(finish(emitter, seat.group, walk, footprint, order, &team.over)))
}

impl Reach {
    fn describe(self, variant: Variant) -> Variant {
        Variant { peels: self.peels, shortest: if self.peels { peeling::SHORTEST } else { 0 }, ..variant }
    }
}

impl Seat {
    fn new(e: &mut Emitter) -> Seat {
        let (size, group) =
            (e.setting(e.tuning.width, "team", GPU_GROUP), e.setting(e.tuning.batch, "threads", GPU_GROUP));
        let (size, threads, number) = (e.b.size(size), e.b.size(group), e.group());
        let [subgroup, lanes, lane] =
            [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|b| e.b.builtin(b));
        let (is_group, local, packed) =
            (e.b.compare(Compare::Eq, size, threads), e.lane(), e.mul_add(subgroup, lanes, lane));
        let (thread, teams) = (e.b.select(is_group, local, packed), e.b.binary(Binary::Div, threads, size));
        let (team, member) = e.div_rem(thread, size);
        // With no budget of registers, the assembler would spill to meet one of its own.
        e.b.fit_groups(1);
        let group = GroupSize::Fixed([group, Size::Literal(1), Size::Literal(1)]);
        Seat { group, is_group, size, member, item: e.mul_add(number, teams, team) }
    }
}

impl Team {
    /// A team whose row is past the last has no elements, but still meets the others of its subgroup.
    fn new(e: &mut Emitter, seat: &Seat, footprint: &Footprint, order: &Order, reach: Reach, row: Value) -> Team {
        let (count, zero) = (e.count(&order.dims), e.b.u32(0));
        let is_active = e.below(row, count);
        let first = e.b.select(is_active, row, zero);
        let rows = Rows { points: vec![e.point(&footprint.axes(&order.dims), first)], first, place: first };
        Team { seat: *seat, rows, over: footprint.axes(&order.over), reach, turns: None, is_active }
    }

    fn keeping(e: &mut Emitter, seat: &Seat, footprint: &Footprint, order: &Order, reach: Reach, row: Value) -> Team {
        let most = if footprint.cost <= MAX_VECTOR_COST { KEPT } else { KEPT_IF_COSTLY };
        let room = e.setting(e.tuning.chunk, "room", GPU_GROUP * most);
        let (room, turn) = (e.b.size(room), e.with(Binary::Mul, seat.size, reach.width));
        let turns = Some((e.b.binary(Binary::Div, room, turn), most / reach.width));
        Team { turns, ..Team::new(e, seat, footprint, order, reach, row) }
    }

    fn keep_row(&self, e: &mut Emitter, passes: &Passes) -> Walk {
        let Reach { width, peels } = self.reach;
        let (most, part, len) =
            (self.turns.map_or(0, |turns| turns.1 * width), e.b.u32(0), e.count(&self.over.concat()));
        // The last place of each array is for a number at the ends.
        let (fits, space) = (e.b.bool(true), Space::Local { len: Size::Literal(most + u32::from(peels)) });
        let cache = Cache::new(e, passes, fits, &space, 0);
        let arrays = (cache.array_count() + passes.riders.len()) as u32;
        let (fixed, range) = (self.rows.points[0].clone(), (part, e.b.select(self.is_active, len, part)));
        passes.emit(e, Share { walker: self, fixed, part, range, cache: Some(&cache) });
        Walk::KeptRows { width, most, arrays }
    }

    /// Gives `body` each access to a row that is kept: its place in the row and in an array, and whether it exists.
    fn each_turn(&self, e: &mut Emitter, len: Value, body: impl FnOnce(&mut Emitter, [Value; 3])) {
        let Some((turns, most)) = self.turns else { return };
        let last = e.with(Binary::Sub, len, self.reach.width);
        e.unrolled_by(most, turns, |e, turn| {
            let access = e.mul_add(turn, self.seat.size, self.seat.member);
            let [offset, place] = [access, turn].map(|count| e.with(Binary::Mul, count, self.reach.width));
            // A thread past the end takes the last access again, where a branch would hold back later loads.
            let (flat, exists) = (e.b.binary(Binary::Min, offset, last), e.below(offset, len));
            body(e, [flat, place, exists]);
        });
    }

    /// Gives `body` the numbers at the ends of the stretch that begins at `start`.
    fn each_end(&self, e: &mut Emitter, start: Value, peeled: Peeled, body: EachElement) {
        let mut visit = |e: &mut Emitter, [number, place, exists]: [Value; 3]| {
            let offset = peeled.end(e, number);
            let flat = e.b.add(start, offset);
            let elements = self.elements(e, 1, [flat, place, exists]);
            body(e, &self.rows, &elements);
        };
        let Seat { member, size, .. } = self.seat;
        let Some((_, most)) = self.turns else {
            let exists = e.b.bool(true);
            return e.unrolled_steps(1, [member, peeled.ends, size], |e, number| visit(e, [number, number, exists]));
        };
        // A row that whole vectors fill is never peeled, so the spare threads have a first number to take again.
        let (exists, first, place) = (e.below(member, peeled.ends), e.b.u32(0), e.b.u32(most * self.reach.width));
        let number = e.b.select(exists, member, first);
        visit(e, [number, place, exists]);
    }

    fn each_access(&self, e: &mut Emitter, start: Value, len: Value, nodes: &[Node], body: EachElement) {
        let width = self.reach.width;
        let mut visit = |e: &mut Emitter, [offset, place, exists]: [Value; 3]| {
            let flat = e.b.add(start, offset);
            let elements = self.elements(e, width, [flat, place, exists]);
            body(e, &self.rows, &elements);
        };
        if self.turns.is_some() {
            return self.each_turn(e, len, visit);
        }
        let [first, step] = [self.seat.member, self.seat.size].map(|threads| e.with(Binary::Mul, threads, width));
        let stores = nodes.iter().any(|&node| e.stage.writes.iter().any(|write| write.0 == node));
        if width > 1 || stores || e.stage.reductions(e.graph).all(|total| e.leader(total).is_none()) {
            let (turns, exists) = (turns_at_once(width), e.b.bool(true));
            return e.unrolled_steps(turns, [first, len, step], |e, offset| visit(e, [offset, offset, exists]));
        }
        // Single numbers come several at a time, as a vector's do, and share one rebasing of the followers.
        let (stride, last) = (e.with(Binary::Mul, step, VECTOR), e.with(Binary::Sub, len, 1));
        e.unrolled_steps(turns_at_once(VECTOR), [first, len, stride], |e, offset| {
            let elements = (0..VECTOR).flat_map(|at| {
                let offset = e.scale_add(step, at, offset);
                let exists = if at == 0 { e.b.bool(true) } else { e.below(offset, len) };
                let inside = e.b.binary(Binary::Min, offset, last);
                let flat = e.b.add(start, inside);
                self.elements(e, 1, [flat, flat, exists])
            });
            let elements: Vec<Element> = elements.collect();
            body(e, &self.rows, &elements);
        });
    }

    fn elements(&self, emitter: &mut Emitter, width: u32, [flat, place, exists]: [Value; 3]) -> Vec<Element> {
        let points = emitter.neighbours(&self.over, flat, width).into_iter().zip(0..);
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

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        self.turns.is_none().then(|| emitter.with(Binary::Mul, self.seat.size, BLOCK_TURNS * self.reach.width))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let len = e.b.sub(end, start);
        if !self.reach.peels {
            return self.each_access(e, start, len, nodes, body);
        }
        let row_len = e.count(&self.over.concat());
        let offset = e.mul_add(self.rows.first, row_len, start);
        let peeled = Peeled::new(e, offset, len, self.reach.width);
        let first = e.b.add(start, peeled.head);
        self.each_access(e, first, peeled.middle, nodes, body);
        self.each_end(e, start, peeled, body);
    }

    fn partials(&self, _: &mut Emitter) -> (Value, Value) {
        (self.seat.member, self.seat.size)
    }

    fn across(&self, emitter: &mut Emitter, how: Reduction, value: Value) -> Value {
        let total = emitter.b.declare("total", value);
        let whole_group = |emitter: &mut Emitter| {
            let value = emitter.combine_group(how, value);
            emitter.b.set(total, value);
        };
        emitter.if_else(self.seat.is_group, whole_group, |emitter| {
            let (rounds, one) = (emitter.b.unary(Unary::TrailingZeros, self.seat.size), emitter.b.u32(1));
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
        let is_first = emitter.is(self.seat.member, 0);
        emitter.b.binary(Binary::And, is_first, self.is_active)
    }
}
