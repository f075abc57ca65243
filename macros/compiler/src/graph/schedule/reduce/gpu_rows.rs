//! Row reductions on a GPU: a subgroup, part of one, or a whole group shares each row.
//!
//! A persistent row stays in registers between passes, and a looped one is read again. The threads per row, the size of the
//! group and the room for a persistent row are specialization constants. So the turns of a pass have no branch between
//! them, and a thread's loads are all under way at once.

use kernova_schedules::reduce::{LoopedRows, PersistentRows};
use kernova_schedules::{GPU_GROUP, VECTOR};

use super::finish_rows;
use super::gpu_peeling::{Peeled, can_peel};
use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, Cache, EachElement, Element, Emitter, Job, Lowering, MAX_VECTOR_COST, Moves, Passes, Rows, Share, Target,
    ThreadMap, Variant, turns_at_once,
};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, Builtin, Collective, Compare, GroupSize, Size, Space, Unary, Value};

/// The accesses that a thread makes in one block of a row that is not kept.
const BLOCK_TURNS: u32 = 32;
/// The most numbers of a row that a thread keeps. The work is unrolled for each, so costly work has fewer.
pub(super) const KEPT: u32 = 32;
const KEPT_IF_COSTLY: u32 = 4;

/// How a thread moves its elements.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    /// The neighbours that it takes at a time.
    pub width: u32,
    /// The ends of each row are [peeled](super::gpu_peeling).
    pub peels: bool,
}

/// A thread's place among those of its row, which are the whole group or a power of two within one subgroup.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub group: GroupSize,
    is_group: Value,
    size: Value,
    member: Value,
    /// The number of the row, or of its split.
    pub item: Value,
}

/// The threads that share a row.
pub(super) struct RowThreads {
    seat: Seat,
    rows: Rows,
    over: Vec<Axis>,
    reach: Reach,
    /// If the row is kept: the accesses of each thread, and the most that they can be.
    turns: Option<(Value, u32)>,
    is_active: Value,
}

/// For a row that fits the registers of its threads.
pub(crate) fn persistent(stage: &mut Lowering, moves: Moves) {
    let Lowering { job, footprint, order, .. } = *stage;
    if has_row_to_keep(job) && can_move(stage, moves) {
        stage.add_widths(moves, |e, width| {
            let (passes, seat, peels) = (Passes::in_registers(e), Seat::new(e), moves == Moves::Peeled);
            let threads = RowThreads::persistent(e, &seat, footprint, order, Reach { width, peels }, seat.item);
            let schedule = threads.keep_row(e, &passes);
            finish_rows(e, &passes, seat.group, schedule, (footprint, order))
        });
    }
}

/// For any row, which each pass reads again.
pub(crate) fn looped(stage: &mut Lowering, moves: Moves) {
    let Lowering { footprint, order, .. } = *stage;
    if can_move(stage, moves) {
        stage.add_widths(moves, |e, width| {
            emit_looped(e, footprint, order, Reach { width, peels: moves == Moves::Peeled })
        });
    }
}

pub(super) fn has_row_to_keep(job: Job) -> bool {
    let e = Emitter::probe(job, Target::Gpu);
    Passes::on_chip(&e).work(&e).len() > 1
}

fn can_move(stage: &Lowering, moves: Moves) -> bool {
    match moves {
        Moves::Vectors => stage.has_vectors(),
        // One pass does too little with each number to be worth more variants.
        Moves::Peeled => stage.has_vectors() && has_row_to_keep(stage.job) && can_peel(stage.footprint, stage.order),
        Moves::Scalars => true,
    }
}

fn emit_looped(e: &mut Emitter, footprint: &Footprint, order: &Order, reach: Reach) -> Variant {
    let (passes, seat) = (Passes::with_welford(e), Seat::new(e));
    // Each launch starts where the last one ended, with what is still in the GPU's cache. A row with no item
    // wraps round, and stays past the end.
    let (rows, len, parity) = (e.count(&order.dims), e.count(&order.over), e.with(Binary::And, e.tuning.step, 1));
    let (items, later, is_odd) =
        (e.b.mul(rows, e.tuning.active_splits), e.with(Binary::Add, seat.item, 1), e.is(parity, 1));
    let from_the_end = e.b.sub(items, later);
    let item = e.b.select(is_odd, from_the_end, seat.item);
    let (row, split) = e.div_rem(item, e.tuning.active_splits);
    let threads = RowThreads::new(e, &seat, footprint, order, reach, row);
    let (fixed, (start, end)) = (threads.rows.points[0].clone(), e.share(split, len));
    let range = (start, e.b.select(threads.is_active, end, start));
    passes.emit(e, Share { map: &threads, fixed, split, range, cache: None });
    finish_rows(e, &passes, seat.group, LoopedRows { width: reach.width, peels: reach.peels }, (footprint, order))
}

impl Seat {
    pub fn new(e: &mut Emitter) -> Seat {
        let (size, group) = (
            e.specialize_input(e.tuning.width, "row_threads", GPU_GROUP),
            e.specialize_input(e.tuning.batch, "threads", GPU_GROUP),
        );
        let (size, threads, number) = (e.b.size(size), e.b.size(group), e.group());
        let [subgroup, lanes, lane] =
            [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane].map(|b| e.b.builtin(b));
        let (is_group, local, packed) =
            (e.b.compare(Compare::Eq, size, threads), e.lane(), e.mul_add(subgroup, lanes, lane));
        let (thread, rows) = (e.b.select(is_group, local, packed), e.b.binary(Binary::Div, threads, size));
        let (row, member) = e.div_rem(thread, size);
        // With no budget of registers, the assembler would spill to meet one of its own.
        e.b.fit_groups(1);
        let group = GroupSize::Fixed([group, Size::Literal(1), Size::Literal(1)]);
        Seat { group, is_group, size, member, item: e.mul_add(number, rows, row) }
    }
}

impl RowThreads {
    /// Threads whose row is past the last have no elements, but still meet the others of their subgroup.
    fn new(e: &mut Emitter, seat: &Seat, footprint: &Footprint, order: &Order, reach: Reach, row: Value) -> RowThreads {
        let (count, zero) = (e.count(&order.dims), e.b.u32(0));
        let is_active = e.below(row, count);
        let first = e.b.select(is_active, row, zero);
        let rows = Rows { points: vec![e.point(&footprint.axes(&order.dims), first)], first, place: first };
        RowThreads { seat: *seat, rows, over: footprint.axes(&order.over), reach, turns: None, is_active }
    }

    pub fn persistent(
        e: &mut Emitter,
        seat: &Seat,
        footprint: &Footprint,
        order: &Order,
        reach: Reach,
        row: Value,
    ) -> RowThreads {
        let most = if footprint.cost <= MAX_VECTOR_COST { KEPT } else { KEPT_IF_COSTLY };
        let room = e.specialize_input(e.tuning.chunk, "room", GPU_GROUP * most);
        let (room, turn) = (e.b.size(room), e.with(Binary::Mul, seat.size, reach.width));
        let turns = Some((e.b.binary(Binary::Div, room, turn), most / reach.width));
        RowThreads { turns, ..RowThreads::new(e, seat, footprint, order, reach, row) }
    }

    pub fn keep_row(&self, e: &mut Emitter, passes: &Passes) -> PersistentRows {
        let Reach { width, peels } = self.reach;
        let (most, split, len) =
            (self.turns.map_or(0, |turns| turns.1 * width), e.b.u32(0), e.count(&self.over.concat()));
        // The last place of each array is for a number at the ends.
        let (fits, space) = (e.b.bool(true), Space::Local { len: Size::Literal(most + u32::from(peels)) });
        let cache = Cache::new(e, passes, fits, &space, 0);
        let arrays = (cache.array_count() + passes.column_sums.len()) as u32;
        let (fixed, range) = (self.rows.points[0].clone(), (split, e.b.select(self.is_active, len, split)));
        passes.emit(e, Share { map: self, fixed, split, range, cache: Some(&cache) });
        PersistentRows { width, peels, most, arrays }
    }

    /// Gives `body` each access to a row that is kept: its place in the row and in an array, and whether it exists.
    pub fn each_turn(&self, e: &mut Emitter, len: Value, body: impl FnOnce(&mut Emitter, [Value; 3])) {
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

    /// Gives `body` the numbers at the ends of the chunk that begins at `start`.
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
        if width > 1 || stores || e.stage.reductions(e.graph).all(|accumulator| e.leader(accumulator).is_none()) {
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

    fn elements(&self, e: &mut Emitter, width: u32, [flat, place, exists]: [Value; 3]) -> Vec<Element> {
        let points = e.neighbours(&self.over, flat, width).into_iter().zip(0..);
        let elements = points.map(|(point, at)| {
            let place = e.with(Binary::Add, place, at);
            Element { row: 0, point: self.rows.points[0].and(&point), place, exists }
        });
        elements.collect()
    }
}

impl ThreadMap for RowThreads {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        self.turns.is_none().then(|| e.with(Binary::Mul, self.seat.size, BLOCK_TURNS * self.reach.width))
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

    fn across(&self, e: &mut Emitter, how: Reduction, value: Value) -> Value {
        let accumulator = e.b.declare("total", value);
        let whole_group = |e: &mut Emitter| {
            let value = e.combine_group(how, value);
            e.b.set(accumulator, value);
        };
        e.if_else(self.seat.is_group, whole_group, |e| {
            let (rounds, one) = (e.b.unary(Unary::TrailingZeros, self.seat.size), e.b.u32(1));
            e.up_to(rounds, 1, |e, round| {
                let (own, mask) = (e.b.get(accumulator), e.b.binary(Binary::Shl, one, round));
                let other = e.b.collective(Collective::ShuffleXor(mask), own);
                let both = e.combine(how, own, other);
                e.b.set(accumulator, both);
            });
        });
        e.b.get(accumulator)
    }

    fn is_writer(&self, e: &mut Emitter) -> Value {
        let is_first = e.is(self.seat.member, 0);
        e.b.binary(Binary::And, is_first, self.is_active)
    }
}
