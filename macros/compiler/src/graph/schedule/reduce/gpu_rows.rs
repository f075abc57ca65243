//! Row reductions on a GPU: a subgroup, part of one, or a whole group shares each row.
//!
//! A persistent row stays in registers between passes, and a looped one is read again. The threads per row, the size of the
//! group and the capacity for a persistent row are specialization constants. So the iterations of a pass have no
//! branch between them, and a thread's loads are all under way at once.

use kernova_schedules::reduce::{LoopedRows, PersistentRows};
use kernova_schedules::{GPU_GROUP, VECTOR};

use super::finish_rows;
use super::gpu_peeling::{Peeled, can_peel};
use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, Cache, EachElement, Element, Emitter, Job, Lowering, MAX_VECTOR_COST, Moves, Passes, Rows, Share, Target,
    ThreadMap, Variant, unroll_factor,
};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Collective, GroupSize, Size, Space, Unary, Value};

/// The accesses that a thread makes in one block of a row that is not kept.
const BLOCK_TRIPS: u32 = 32;
/// The most numbers of a row that a thread keeps. The work is unrolled for each, so costly work has fewer.
pub(super) const KEPT: u32 = 32;
const KEPT_IF_COSTLY: u32 = 4;

/// A thread's place among those of its row, which are the whole group or a power of two within one subgroup.
#[derive(Clone, Copy)]
pub(super) struct RowLayout {
    pub group: GroupSize,
    is_group: Value,
    size: Value,
    member: Value,
    /// The number of the row, or of its split.
    pub item: Value,
    /// The neighbours that a thread takes at a time.
    width: u32,
    /// The ends of each row are [peeled](super::gpu_peeling).
    peels: bool,
}

/// The threads that share a row.
pub(super) struct RowThreads {
    layout: RowLayout,
    rows: Rows,
    over: Vec<Axis>,
    /// If the row is kept: the accesses of each thread, and the most that they can be.
    trips: Option<(Value, u32)>,
    is_active: Value,
}

/// For a row that fits the registers of its threads.
pub(crate) fn persistent(stage: &mut Lowering, moves: Moves) {
    let Lowering { job, footprint, order, .. } = *stage;
    if has_row_to_keep(job) && can_move(stage, moves) {
        stage.add_widths(moves, |e, width| {
            let (passes, layout) = (Passes::in_registers(e), RowLayout::new(e, width, moves == Moves::Peeled));
            let threads = RowThreads::persistent(e, &layout, footprint, order, layout.item);
            let schedule = threads.keep_row(e, &passes);
            finish_rows(e, &passes, layout.group, schedule, (footprint, order))
        });
    }
}

/// For any row, which each pass reads again.
pub(crate) fn looped(stage: &mut Lowering, moves: Moves) {
    let Lowering { footprint, order, .. } = *stage;
    if can_move(stage, moves) {
        stage.add_widths(moves, |e, width| emit_looped(e, footprint, order, width, moves == Moves::Peeled));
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

fn emit_looped(e: &mut Emitter, footprint: &Footprint, order: &Order, width: u32, peels: bool) -> Variant {
    let (passes, layout) = (Passes::with_welford(e), RowLayout::new(e, width, peels));
    // Each launch starts where the last one ended, with what is still in the GPU's cache. A row with no item
    // wraps round, and stays past the end.
    let (rows, len, parity) = (e.count(&order.dims), e.count(&order.over), e.eval(e.tuning.step & 1));
    let (items, later) = (e.eval(rows * e.tuning.active_splits), e.eval(layout.item + 1));
    let item = e.select(parity.equals(1), items - later, layout.item);
    let (row, split) = e.div_rem(item, e.tuning.active_splits);
    let threads = RowThreads::new(e, &layout, footprint, order, row);
    let (fixed, (start, end)) = (threads.rows.points[0].clone(), e.share(split, len));
    let range = (start, e.select(threads.is_active, end, start));
    passes.emit(e, Share { map: &threads, fixed, split, range, cache: None });
    let checks_elements = passes.work(e).concat().into_iter().any(|node| e.may_fault(node));
    finish_rows(e, &passes, layout.group, LoopedRows { width, peels, checks_elements }, (footprint, order))
}

impl RowLayout {
    pub fn new(e: &mut Emitter, width: u32, peels: bool) -> RowLayout {
        let size = e.specialize_input(e.tuning.width, "row_threads", GPU_GROUP);
        let group = e.specialize_input(e.tuning.batch, "threads", GPU_GROUP);
        let (size, threads) = (e.b.size(size), e.b.size(group));
        let (is_group, packed) = (e.eval(size.equals(threads)), e.thread_by_subgroups());
        let (thread, rows) = (e.select(is_group, e.lane, packed), e.eval(threads / size));
        let (row, member) = e.div_rem(thread, size);
        // With no budget of registers, the assembler would spill to meet one of its own.
        e.b.fit_groups(1);
        let group = GroupSize::Fixed([group, Size::Literal(1), Size::Literal(1)]);
        RowLayout { group, is_group, size, member, item: e.eval(e.group * rows + row), width, peels }
    }
}

impl RowThreads {
    /// Threads whose row is past the last have no elements, but still meet the others of their subgroup.
    fn new(e: &mut Emitter, layout: &RowLayout, footprint: &Footprint, order: &Order, row: Value) -> RowThreads {
        let count = e.count(&order.dims);
        let is_active = e.eval(row.below(count));
        let first = e.select(is_active, row, 0);
        let rows = Rows { points: vec![e.point(&footprint.axes(&order.dims), first)], first, place: first };
        RowThreads { layout: *layout, rows, over: footprint.axes(&order.over), trips: None, is_active }
    }

    pub fn persistent(
        e: &mut Emitter,
        layout: &RowLayout,
        footprint: &Footprint,
        order: &Order,
        row: Value,
    ) -> RowThreads {
        let most = if footprint.cost <= MAX_VECTOR_COST { KEPT } else { KEPT_IF_COSTLY };
        let capacity = e.specialize_input(e.tuning.chunk, "room", GPU_GROUP * most);
        let capacity = e.b.size(capacity);
        let trips = Some((e.eval(capacity / (layout.size * layout.width)), most / layout.width));
        RowThreads { trips, ..RowThreads::new(e, layout, footprint, order, row) }
    }

    pub fn keep_row(&self, e: &mut Emitter, passes: &Passes) -> PersistentRows {
        let RowLayout { width, peels, .. } = self.layout;
        let (most, split, len) =
            (self.trips.map_or(0, |trips| trips.1 * width), e.b.u32(0), e.count(&self.over.concat()));
        // The last place of each array is for a number at the ends.
        let (fits, space) = (e.b.bool(true), Space::Local { len: Size::Literal(most + u32::from(peels)) });
        let cache = Cache::new(e, passes, fits, &space, 0);
        let arrays = (cache.array_count() + passes.column_sums.len()) as u32;
        let (fixed, range) = (self.rows.points[0].clone(), (split, e.select(self.is_active, len, split)));
        passes.emit(e, Share { map: self, fixed, split, range, cache: Some(&cache) });
        PersistentRows { width, peels, most, arrays }
    }

    /// Gives `body` each access to a row that is kept: its place in the row and in an array, and whether it exists.
    pub fn each_trip(&self, e: &mut Emitter, len: Value, body: impl FnOnce(&mut Emitter, [Value; 3])) {
        let Some((trips, most)) = self.trips else { return };
        let last = e.eval(len - self.layout.width);
        e.unrolled_by(most, trips, |e, trip| {
            let access = e.eval(trip * self.layout.size + self.layout.member);
            let [offset, place] = [access, trip].map(|count| e.eval(count * self.layout.width));
            // A thread past the end takes the last access again, where a branch would hold back later loads.
            let (flat, exists) = (e.eval(offset.at_most(last)), e.eval(offset.below(len)));
            body(e, [flat, place, exists]);
        });
    }

    /// Gives `body` the numbers at the ends of the chunk that begins at `start`.
    fn each_end(&self, e: &mut Emitter, start: Value, peeled: Peeled, body: EachElement) {
        let mut visit = |e: &mut Emitter, [number, place, exists]: [Value; 3]| {
            let offset = peeled.end(e, number);
            let flat = e.eval(start + offset);
            let elements = self.elements(e, 1, [flat, place, exists]);
            body(e, &self.rows, &elements);
        };
        let RowLayout { member, size, .. } = self.layout;
        let Some((_, most)) = self.trips else {
            let exists = e.b.bool(true);
            return e.unrolled_steps(1, [member, peeled.ends, size], |e, number| visit(e, [number, number, exists]));
        };
        // A row that whole vectors fill is never peeled, so the spare threads have a first number to take again.
        let (exists, place) = (e.eval(member.below(peeled.ends)), e.b.u32(most * self.layout.width));
        let number = e.select(exists, member, 0);
        visit(e, [number, place, exists]);
    }

    fn each_access(&self, e: &mut Emitter, start: Value, len: Value, nodes: &[Node], body: EachElement) {
        let width = self.layout.width;
        let mut visit = |e: &mut Emitter, [offset, place, exists]: [Value; 3]| {
            let flat = e.eval(start + offset);
            let elements = self.elements(e, width, [flat, place, exists]);
            body(e, &self.rows, &elements);
        };
        if self.trips.is_some() {
            return self.each_trip(e, len, visit);
        }
        let [first, step] = [self.layout.member, self.layout.size].map(|threads| e.eval(threads * width));
        let stores = nodes.iter().any(|&node| e.stage.writes.iter().any(|write| write.0 == node));
        if width > 1 || stores || e.stage.reductions(e.graph).all(|accumulator| e.leader(accumulator).is_none()) {
            let (trips, exists) = (unroll_factor(width), e.b.bool(true));
            return e.unrolled_steps(trips, [first, len, step], |e, offset| visit(e, [offset, offset, exists]));
        }
        // Single numbers come several at a time, as a vector's do, and share one rebasing of the followers.
        let (stride, last) = (e.eval(step * VECTOR), e.eval(len - 1));
        e.unrolled_steps(unroll_factor(VECTOR), [first, len, stride], |e, offset| {
            let elements = (0..VECTOR).flat_map(|at| {
                let offset = e.eval(step * at + offset);
                let exists = if at == 0 { e.b.bool(true) } else { e.eval(offset.below(len)) };
                let flat = e.eval(start + offset.at_most(last));
                self.elements(e, 1, [flat, flat, exists])
            });
            let elements: Vec<Element> = elements.collect();
            body(e, &self.rows, &elements);
        });
    }

    fn elements(&self, e: &mut Emitter, width: u32, [flat, place, exists]: [Value; 3]) -> Vec<Element> {
        let points = e.neighbours(&self.over, flat, width).into_iter().zip(0..);
        let elements = points.map(|(point, at)| {
            let place = e.eval(place + at);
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
        self.trips.is_none().then(|| e.eval(self.layout.size * (BLOCK_TRIPS * self.layout.width)))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), nodes: &[Node], body: EachElement) {
        let len = e.eval(end - start);
        if !self.layout.peels {
            return self.each_access(e, start, len, nodes, body);
        }
        let row_len = e.count(&self.over.concat());
        let offset = e.eval(self.rows.first * row_len + start);
        let peeled = Peeled::new(e, offset, len, self.layout.width);
        let first = e.eval(start + peeled.head);
        self.each_access(e, first, peeled.middle, nodes, body);
        self.each_end(e, start, peeled, body);
    }

    fn partials(&self, _: &mut Emitter) -> (Value, Value) {
        (self.layout.member, self.layout.size)
    }

    fn across(&self, e: &mut Emitter, how: Reduction, value: Value) -> Value {
        let accumulator = e.b.declare("total", value);
        let whole_group = |e: &mut Emitter| {
            let value = e.combine_group(how, value);
            e.set(accumulator, value);
        };
        e.if_else(self.layout.is_group, whole_group, |e| {
            let (rounds, one) = (e.b.unary(Unary::TrailingZeros, self.layout.size), e.b.u32(1));
            e.up_to(rounds, 1, |e, round| {
                let (own, mask) = (e.b.get(accumulator), e.eval(one << round));
                let other = e.b.collective(Collective::ShuffleXor(mask), own);
                let both = e.combine(how, own, other);
                e.set(accumulator, both);
            });
        });
        e.b.get(accumulator)
    }

    fn is_writer(&self, e: &mut Emitter) -> Value {
        e.eval(self.layout.member.equals(0) & self.is_active)
    }
}
