//! The registers that hold all that one thread's windows cover of a tensor: its own tile, and the halo around it.
//!
//! The thread loads the whole vectors under its own results, and takes the halo beside them from its neighbours by shuffles.
//! Each index is made of specialization constants and of the iterations of unrolled loops, and so ends as a constant.

use super::pattern::{Place, Source, StencilAxis};
use crate::graph::schedule::emit::{Axis, Emitter, Point};
use crate::ir::{ALL_TURNS, Builtin, Collective, Memory, Size, Space, Value};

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
    pub member: [Value; 2],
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
        let one = e.b.u32(1);
        self.stride.map_or(one, |stride| e.value(stride, &Point::default()))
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
            let last = e.eval(count - one);
            ends = if taps.go_back { [last, zero] } else { [zero, last] }.map(|tap| ends[0].with(taps.dim, tap));
        }
        let last = e.eval(results - one);
        let [least, most] = [(zero, &ends[0]), (last, &ends[1])].map(|end| e.value(own.sum, &own.at(end.0, end.1)));
        let lead = if own.divides { signed_div_ceil(e, least, divisor) } else { least };
        let [base, span] = [start, results].map(|position| e.eval(position * factor / divisor));
        let reach =
            Reach { motion, origin: e.eval(base + lead), count: zero, len: e.size(own.line), lead, span, divisor };
        let last = reach.index(e, most);
        Reach { count: e.eval(last + one), ..reach }
    }

    /// The place in a tile for a sum, as results that start at zero have it.
    fn index(&self, e: &mut Emitter, sum: Value) -> Value {
        e.eval((sum - self.lead * self.divisor) / self.divisor)
    }

    /// The id and its place in a tile, for the result at `position`, which is `step` after the thread's first.
    pub fn tap(&self, e: &mut Emitter, [position, step]: [Value; 2], taps: &Point) -> [Value; 2] {
        let Some(motion) = self.motion else { return [position, step] };
        let (sum, point) = (e.value(motion.sum, &motion.at(step, taps)), motion.at(position, taps));
        let index = self.index(e, sum);
        if !motion.divides && e.known(&e.key(motion.ids, &point)).is_none() {
            // In this form a GPU's compiler sees which ids are equal, and tests each for padding once.
            e.remember(motion.ids, &point, self.origin + index);
        }
        [e.value(motion.ids, &point), index]
    }
}

/// `a` may stand for a negative number.
fn signed_div_ceil(e: &mut Emitter, a: Value, b: Value) -> Value {
    let zero = e.b.u32(0);
    let negated = e.eval(zero - a);
    let raised = e.eval(a + b - 1);
    let [lower, upper] = [negated, raised].map(|dividend| e.eval(dividend / b));
    e.select(a.below(1 << 31), upper, zero - lower)
}

impl Frame<'_> {
    fn ids(&self, e: &mut Emitter, [line, column]: [Value; 2]) -> [Value; 2] {
        [e.eval(self.down.origin + line), e.eval(self.across.origin + column)]
    }

    fn clamped(&self, e: &mut Emitter, [row, id]: [Value; 2]) -> [Value; 2] {
        [(row, &self.down), (id, &self.across)].map(|(id, reach)| e.eval(id.at_most(reach.len - 1)))
    }
}

impl<'a> HaloTile<'a> {
    pub fn new(e: &mut Emitter, frame: &'a Frame, source: &'a Source, capacity: Size) -> HaloTile<'a> {
        let array = e.array("patch", e.graph[source.node].prim.ty(), Space::Local { len: capacity });
        let (across, zero) = (&frame.across, e.b.u32(0));
        let ahead = e.eval((zero - across.lead) % frame.vector);
        let end = e.eval(ahead + across.span);
        HaloTile { frame, source, array, ahead, columns: e.eval(across.count.at_least(end)) }
    }

    /// Loads the thread's own vectors.
    pub fn load_own(&self, e: &mut Emitter) {
        let Frame { down, across, width, vector, .. } = self.frame;
        let vectors = e.eval(across.span / *vector);
        e.unrolled_by(ALL_TURNS, down.count, |e, line| {
            e.unrolled_by(ALL_TURNS, vectors, |e, trip| {
                let column = e.eval(trip * *vector + self.ahead);
                let load = |e: &mut Emitter, len| self.load(e, [line, column], len);
                e.if_else(vector.equals(*width), |e| load(e, *width), |e| load(e, width / 2));
            });
        });
    }

    /// Loads the columns beside the thread's own that no thread of its subgroup has.
    pub fn load_edges(&self, e: &mut Emitter) {
        self.each_edge(e, |e, column, [_, _, is_held]| {
            e.when(!is_held & (self.frame.across.origin + column).below(self.frame.across.len), |e| {
                e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| self.load(e, [line, column], 1));
            });
        });
    }

    /// Takes the other columns from the threads that have them.
    pub fn share_edges(&self, e: &mut Emitter) {
        self.each_edge(e, |e, column, [lane, their_column, is_held]| {
            e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| {
                let [from, to] = [their_column, column].map(|column| e.eval(line * self.columns + column));
                let [given, loaded] = [from, to].map(|index| e.load(self.array, index));
                let taken = e.b.collective(Collective::Shuffle(lane), given);
                let value = e.select(is_held, taken, loaded);
                e.store(self.array, to, value);
            });
        });
    }

    /// Computes a producer once for each of its elements, from the tiles of the tensors.
    pub fn compute(&self, e: &mut Emitter, tensors: &[HaloTile]) {
        e.unrolled_by(ALL_TURNS, self.frame.down.count, |e, line| {
            e.unrolled_by(ALL_TURNS, self.frame.across.count, |e, column| {
                let (ids, index) = (self.frame.ids(e, [line, column]), e.eval(line * self.columns + column));
                let ids = self.frame.clamped(e, ids);
                for tensor in tensors {
                    let point = tensor.point(e, ids);
                    e.remember(tensor.source.node, &point, tensor.array.at(index));
                }
                let point = self.point(e, ids);
                e.stash(&[(self.source.node, self.array)], &point, index);
            });
        });
    }

    /// Makes the source known at what [`Reach::tap`] has given for each axis.
    pub fn recall(&self, e: &mut Emitter, [row, line]: [Value; 2], [id, column]: [Value; 2]) {
        let (Frame { down, across, .. }, node) = (self.frame, self.source.node);
        let mut is_held = e.b.bool(true);
        // A tile leaves out the first id if only a division with a remainder gives it, which a gradient never reads.
        for (reach, index) in [(down, line), (across, column)] {
            if reach.motion.is_some_and(|motion| motion.divides) {
                is_held = e.eval(is_held & index.below(reach.count));
            }
        }
        let value = e.choose("tap", e.graph[node].prim.ty(), is_held, |e, side| {
            if side == 0 {
                return e.load(self.array, line * self.columns + column);
            }
            let ids = self.frame.clamped(e, [row, id]);
            let point = self.point(e, ids);
            e.value(node, &point)
        });
        let point = self.point(e, [row, id]);
        e.remember(node, &point, value);
    }

    /// Gives `body` each column outside the thread's own vectors, with the lane that would have it, its column
    /// there, and whether there is such a lane.
    fn each_edge(&self, e: &mut Emitter, body: impl FnOnce(&mut Emitter, Value, [Value; 3])) {
        let (Reach { count, span, .. }, [member, members]) = (&self.frame.across, self.frame.member);
        let [lane, lanes] = [Builtin::SubgroupLane, Builtin::SubgroupSize].map(|builtin| e.b.builtin(builtin));
        let before = e.eval(*span - self.ahead);
        e.unrolled_by(ALL_TURNS, *count, |e, column| {
            // This counts from the first column of the thread before.
            let (threads, within) = e.div_rem(column + before, *span);
            let (is_own, step) = (e.eval(threads.equals(1)), e.eval(threads - 1));
            e.when(!is_own, |e| {
                let (lane, member, their_column) =
                    (e.eval(lane + step), e.eval(member + step), e.eval(self.ahead + within));
                let is_held = e.eval(lane.below(lanes) & member.below(members));
                body(e, column, [lane, their_column, is_held]);
            });
        });
    }

    /// Nothing uses what lies outside the tensor, so its start stands in for that, and no load needs a branch.
    fn load(&self, e: &mut Emitter, [line, column]: [Value; 2], len: u32) {
        let slot = e.stage.slot_of(self.source.node).expect("only tensors are loaded");
        let ([row, id], first) = (self.frame.ids(e, [line, column]), e.eval(line * self.columns + column));
        // A tensor that the windows only go across has the same numbers on every line, those of the padding too.
        let is_level = self.frame.down.motion.is_some() && self.source.places.iter().all(|at| at.1 != Place::Down);
        let has_row = if is_level { e.b.bool(true) } else { e.eval(row.below(self.frame.down.len)) };
        let (is_inside, point) = (e.eval(has_row & id.below(self.frame.across.len)), self.point(e, [row, id]));
        let offset = e.offset(slot, &point);
        let offset = e.select(is_inside, offset, 0);
        for (value, step) in e.load_run(e.buffer(slot), offset, len).into_iter().zip(0..) {
            e.store(self.array, first + step, value);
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
