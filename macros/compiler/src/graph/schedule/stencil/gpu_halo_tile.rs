//! The registers that hold all that one thread's windows cover of a tensor: its own tile, and the halo around it.
//!
//! The thread loads the whole vectors under its own results, and takes the halo beside them from its neighbours by shuffles.
//! Each index is made of specialization constants and of the turns of unrolled loops, and so ends as a constant.

use super::pattern::{Place, Source, StencilAxis};
use crate::graph::schedule::emit::{Axis, Emitter, Point};
use crate::ir::{ALL_TURNS, Binary, Builtin, Collective, Memory, Size, Space, Unary, Value};

/// The ids that a thread's results read along one axis.
pub(super) struct Reach<'a> {
    pub motion: Option<&'a StencilAxis>,
    /// The first, which may have wrapped below zero; their count; and the length of the axis.
    origin: Value,
    count: Value,
    len: Value,
    /// The first for results that start at zero.
    lead: Value,
    /// The ids that the next thread is ahead.
    span: Value,
    pub divisor: Value,
}

/// Where a thread's tiles lie.
pub(super) struct Frame<'a> {
    pub down: Reach<'a>,
    pub across: Reach<'a>,
    /// The positions along the outer axes of the results, and the axis that the lines go down.
    pub outer: Point,
    pub axis: &'a Axis,
    /// The thread's place among those that share a line, and their number.
    pub seat: [Value; 2],
    /// The numbers in a whole vector, and in a load, which may be half as many.
    pub width: u32,
    pub vector: Value,
}

pub(super) struct HaloTile<'a> {
    frame: &'a Frame<'a>,
    source: &'a Source,
    array: Memory,
    /// The column at which the thread's own vectors start, and the columns of the array.
    ahead: Value,
    columns: Value,
}

impl StencilAxis {
    pub fn stride(&self, e: &mut Emitter) -> Value {
        match self.stride {
            Some(stride) => e.value(stride, &Point::default()),
            None => e.b.u32(1),
        }
    }

    /// The point of its ids for a result's position and the taps of a point of the stage.
    fn at(&self, position: Value, taps: &Point) -> Point {
        self.taps.iter().map(|each| (each.own, taps.at(each.dim))).chain([(self.position, position)]).collect()
    }
}

impl<'a> Reach<'a> {
    /// For so many results from `start` on, along an axis of this `size`. A stride that divides must divide both.
    pub fn new(e: &mut Emitter, motion: Option<&'a StencilAxis>, [start, results, size]: [Value; 3]) -> Reach<'a> {
        let (zero, one) = (e.b.u32(0), e.b.u32(1));
        let Some(own) = motion else {
            return Reach { motion, origin: start, count: results, len: size, lead: zero, span: results, divisor: one };
        };
        let stride = own.stride(e);
        let (factor, divisor) = if own.divides { (one, stride) } else { (stride, one) };
        let mut ends = [Point::default(), Point::default()];
        if let Some(taps) = own.taps {
            let count = e.size(taps.dim);
            let last = e.b.sub(count, one);
            ends = if taps.go_back { [last, zero] } else { [zero, last] }.map(|tap| ends[0].with(taps.dim, tap));
        }
        let last = e.b.sub(results, one);
        let [least, most] = [(zero, &ends[0]), (last, &ends[1])].map(|end| e.value(own.sum, &own.at(end.0, end.1)));
        let lead = if own.divides { signed_div_ceil(e, least, divisor) } else { least };
        let [base, span] = [start, results].map(|position| {
            let scaled = e.b.mul(position, factor);
            e.b.binary(Binary::Div, scaled, divisor)
        });
        let reach =
            Reach { motion, origin: e.b.add(base, lead), count: zero, len: e.size(own.line), lead, span, divisor };
        let last = reach.index(e, most);
        Reach { count: e.b.add(last, one), ..reach }
    }

    /// The place in a tile for a sum, as results that start at zero have it.
    fn index(&self, e: &mut Emitter, sum: Value) -> Value {
        let first = e.b.mul(self.lead, self.divisor);
        let distance = e.b.sub(sum, first);
        e.b.binary(Binary::Div, distance, self.divisor)
    }

    /// The id and its place in a tile, for the result at `position`, which is `step` after the thread's first.
    pub fn tap(&self, e: &mut Emitter, [position, step]: [Value; 2], taps: &Point) -> [Value; 2] {
        let Some(motion) = self.motion else { return [position, step] };
        let (sum, point) = (e.value(motion.sum, &motion.at(step, taps)), motion.at(position, taps));
        let index = self.index(e, sum);
        let key = e.key(motion.ids, &point);
        if !motion.divides && e.known(&key).is_none() {
            // In this form a GPU's compiler sees which ids are equal, and tests each for padding once.
            let id = e.b.add(self.origin, index);
            e.remember(key, id);
        }
        [e.value(motion.ids, &point), index]
    }

    fn divides(&self) -> bool {
        self.motion.is_some_and(|motion| motion.divides)
    }
}

/// `a` may stand for a negative number.
fn signed_div_ceil(e: &mut Emitter, a: Value, b: Value) -> Value {
    let (zero, limit) = (e.b.u32(0), e.b.u32(1 << 31));
    let (negated, next) = (e.b.sub(zero, a), e.b.add(a, b));
    let raised = e.with(Binary::Sub, next, 1);
    let [lower, upper] = [negated, raised].map(|dividend| e.b.binary(Binary::Div, dividend, b));
    let (is_positive, lower) = (e.below(a, limit), e.b.sub(zero, lower));
    e.b.select(is_positive, upper, lower)
}

impl Frame<'_> {
    fn ids(&self, e: &mut Emitter, [line, column]: [Value; 2]) -> [Value; 2] {
        [e.b.add(self.down.origin, line), e.b.add(self.across.origin, column)]
    }

    fn clamped(&self, e: &mut Emitter, [row, id]: [Value; 2]) -> [Value; 2] {
        [(row, &self.down), (id, &self.across)].map(|(id, reach)| {
            let last = e.with(Binary::Sub, reach.len, 1);
            e.b.binary(Binary::Min, id, last)
        })
    }
}

impl<'a> HaloTile<'a> {
    pub fn new(e: &mut Emitter, frame: &'a Frame, source: &'a Source, room: Size) -> HaloTile<'a> {
        let array = e.array("patch", e.graph[source.node].prim.ty(), Space::Local { len: room });
        let (across, zero) = (&frame.across, e.b.u32(0));
        let behind = e.b.sub(zero, across.lead);
        let ahead = e.b.binary(Binary::Rem, behind, frame.vector);
        let end = e.b.add(ahead, across.span);
        HaloTile { frame, source, array, ahead, columns: e.b.binary(Binary::Max, across.count, end) }
    }

    /// Loads the thread's own vectors.
    pub fn load_own(&self, e: &mut Emitter) {
        let Frame { down, across, width, .. } = self.frame;
        let vectors = e.b.binary(Binary::Div, across.span, self.frame.vector);
        e.unrolled_by(ALL_TURNS, down.count, |e, line| {
            e.unrolled_by(ALL_TURNS, vectors, |e, turn| {
                let (column, is_whole) =
                    (e.mul_add(turn, self.frame.vector, self.ahead), e.is(self.frame.vector, *width));
                let [whole, half] =
                    [*width, width / 2].map(|len| move |e: &mut Emitter| self.load(e, [line, column], len));
                e.if_else(is_whole, whole, half);
            });
        });
    }

    /// Loads the columns beside the thread's own that no thread of its subgroup has.
    pub fn load_edges(&self, e: &mut Emitter) {
        self.each_edge(e, |e, column, [_, _, is_held]| {
            let id = e.b.add(self.frame.across.origin, column);
            let (is_missing, is_inside) = (e.b.unary(Unary::Not, is_held), e.below(id, self.frame.across.len));
            let is_needed = e.b.binary(Binary::And, is_missing, is_inside);
            e.when(is_needed, |e| {
                e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| self.load(e, [line, column], 1));
            });
        });
    }

    /// Takes the other columns from the threads that have them.
    pub fn share_edges(&self, e: &mut Emitter) {
        self.each_edge(e, |e, column, [lane, their_column, is_held]| {
            e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| {
                let [from, to] = [their_column, column].map(|column| e.mul_add(line, self.columns, column));
                let [given, loaded] = [from, to].map(|index| e.load(self.array, index));
                let taken = e.b.collective(Collective::Shuffle(lane), given);
                let value = e.b.select(is_held, taken, loaded);
                e.store(self.array, to, value);
            });
        });
    }

    /// Computes a producer once for each of its elements, from the tiles of the tensors.
    pub fn compute(&self, e: &mut Emitter, tensors: &[HaloTile]) {
        e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| {
            e.unrolled_by(ALL_TURNS, self.frame.across.count, |e, column| {
                let (ids, index) = (self.frame.ids(e, [line, column]), e.mul_add(line, self.columns, column));
                let ids = self.frame.clamped(e, ids);
                for tensor in tensors {
                    let (point, value) = (tensor.point(e, ids), e.load(tensor.array, index));
                    e.remember(e.key(tensor.source.node, &point), value);
                }
                let point = self.point(e, ids);
                let value = e.value(self.source.node, &point);
                e.store(self.array, index, value);
            });
        });
    }

    /// Makes the source known at what [`Reach::tap`] has given for each axis.
    pub fn recall(&self, e: &mut Emitter, [row, line]: [Value; 2], [id, column]: [Value; 2]) {
        let (Frame { down, across, .. }, node) = (self.frame, self.source.node);
        let mut is_held = e.b.bool(true);
        // A tile leaves out the first id if only a division with a remainder gives it, which a gradient never reads.
        for (reach, index) in [(down, line), (across, column)].into_iter().filter(|side| side.0.divides()) {
            let is_inside = e.below(index, reach.count);
            is_held = e.b.binary(Binary::And, is_held, is_inside);
        }
        let zero = e.b.constant(e.graph[node].prim.ty(), 0);
        let tap = e.b.declare("tap", zero);
        let held = |e: &mut Emitter| {
            let index = e.mul_add(line, self.columns, column);
            let value = e.load(self.array, index);
            e.b.set(tap, value);
        };
        e.if_else(is_held, held, |e| {
            let ids = self.frame.clamped(e, [row, id]);
            let point = self.point(e, ids);
            let value = e.value(node, &point);
            e.b.set(tap, value);
        });
        let (point, value) = (self.point(e, [row, id]), e.b.get(tap));
        e.remember(e.key(node, &point), value);
    }

    /// Gives `body` each column outside the thread's own vectors, with the lane that would have it, its column
    /// there, and whether there is such a lane.
    fn each_edge(&self, e: &mut Emitter, body: impl FnOnce(&mut Emitter, Value, [Value; 3])) {
        let (Reach { count, span, .. }, [seat, seats]) = (&self.frame.across, self.frame.seat);
        let [lane, lanes] = [Builtin::SubgroupLane, Builtin::SubgroupSize].map(|builtin| e.b.builtin(builtin));
        let before = e.b.sub(*span, self.ahead);
        e.unrolled_by(ALL_TURNS, *count, |e, column| {
            // This counts from the first column of the thread before.
            let distance = e.b.add(column, before);
            let (threads, within) = e.div_rem(distance, *span);
            let (is_own, step) = (e.is(threads, 1), e.with(Binary::Sub, threads, 1));
            let is_edge = e.b.unary(Unary::Not, is_own);
            e.when(is_edge, |e| {
                let [lane, seat, their_column] =
                    [(lane, step), (seat, step), (self.ahead, within)].map(|(a, b)| e.b.add(a, b));
                let (has_lane, has_seat) = (e.below(lane, lanes), e.below(seat, seats));
                let is_held = e.b.binary(Binary::And, has_lane, has_seat);
                body(e, column, [lane, their_column, is_held]);
            });
        });
    }

    /// Nothing uses what lies outside the tensor, so its start stands in for that, and no load needs a branch.
    fn load(&self, e: &mut Emitter, [line, column]: [Value; 2], len: u32) {
        let slot = e.stage.slot_of(self.source.node).expect("only tensors are loaded");
        let ([row, id], first) = (self.frame.ids(e, [line, column]), e.mul_add(line, self.columns, column));
        // A tensor that the windows only go across has the same numbers on every line, those of the padding too.
        let is_level = self.frame.down.motion.is_some() && self.source.places.iter().all(|at| at.1 != Place::Down);
        let has_row = if is_level { e.b.bool(true) } else { e.below(row, self.frame.down.len) };
        let has_id = e.below(id, self.frame.across.len);
        let (is_inside, point) = (e.b.binary(Binary::And, has_row, has_id), self.point(e, [row, id]));
        let (offset, zero) = (e.offset(slot, &point), e.b.u32(0));
        let offset = e.b.select(is_inside, offset, zero);
        for (value, step) in e.load_run(e.buffer(slot), offset, len).into_iter().zip(0..) {
            let index = e.with(Binary::Add, first, step);
            e.store(self.array, index, value);
        }
    }

    fn point(&self, e: &mut Emitter, [row, id]: [Value; 2]) -> Point {
        let line = self.frame.outer.and(&e.along(self.frame.axis, row));
        let position = |place| match place {
            Place::Dim(dim) => line.at(dim),
            Place::Down => row,
            Place::Across => id,
        };
        self.source.places.iter().map(|&(dim, place)| (dim, position(place))).collect()
    }
}
