//! Positions, and loops that turn a flat count into a position along each of several axes.
//!
//! An *axis* is a run of dimensions that all addresses treat as one. Its whole position goes to its
//! last dimension and the others stay at zero, which gives the same addresses with no division.

use super::{Emitter, Expr};
use crate::graph::tensor::{Dim, renamed};
use crate::ir::{Builtin, Value, Variable};

/// A position along each of some dimensions. The latest entry for a dimension counts.
#[derive(Clone, Default)]
pub(crate) struct Point(Vec<(Dim, Value)>);

pub(crate) type Axis = Vec<Dim>;
/// A first position, and the one past the last.
pub(crate) type Span = (Value, Value);

impl Point {
    pub fn at(&self, dim: Dim) -> Value {
        self.0.iter().rev().find(|entry| entry.0 == dim).expect("a point has each dimension of its node").1
    }

    pub fn with(&self, dim: Dim, position: Value) -> Point {
        self.0.iter().copied().chain([(dim, position)]).collect()
    }

    pub fn and(&self, other: &Point) -> Point {
        self.0.iter().chain(&other.0).copied().collect()
    }

    pub fn without(&self, dims: &[Dim]) -> Point {
        self.0.iter().copied().filter(|entry| !dims.contains(&entry.0)).collect()
    }

    /// The same position in the source of a rename, which has these dimensions.
    pub fn before_rename(&self, dims: &[Dim], pairs: &[(Dim, Dim)]) -> Point {
        dims.iter().map(|&dim| (dim, self.at(renamed(dim, pairs)))).collect()
    }

    pub fn dims(&self) -> Vec<Dim> {
        self.0.iter().map(|entry| entry.0).collect()
    }
}

impl FromIterator<(Dim, Value)> for Point {
    fn from_iter<I: IntoIterator<Item = (Dim, Value)>>(entries: I) -> Point {
        Point(entries.into_iter().collect())
    }
}

/// All axes but the last, and the last, which is empty if there is none.
pub(crate) fn split_axes(axes: &[Axis]) -> (&[Axis], &[Dim]) {
    axes.split_last().map_or((&[], &[]), |(last, rest)| (rest, last))
}

/// Part of the last axis, at one position along the others.
pub(crate) struct Segment {
    pub outer: Point,
    pub start: Value,
    pub end: Value,
    /// The flat position of the last axis's zero.
    pub origin: Value,
}

impl Emitter<'_> {
    pub fn along(&mut self, axis: &[Dim], position: impl Into<Expr>) -> Point {
        let (position, zero) = (self.eval(position), self.b.u32(0));
        axis.iter().enumerate().map(|(at, &dim)| (dim, if at + 1 == axis.len() { position } else { zero })).collect()
    }

    fn positions(&mut self, axes: &[Axis], mut flat: Value) -> Vec<Value> {
        let mut positions = vec![flat; axes.len()];
        for (at, axis) in axes.iter().enumerate().skip(1).rev() {
            let size = self.count(axis);
            (flat, positions[at]) = self.div_rem(flat, size);
            positions[0] = flat;
        }
        positions
    }

    fn point_at(&mut self, axes: &[Axis], positions: &[Value]) -> Point {
        axes.iter().zip(positions).fold(Point::default(), |point, (axis, &at)| point.and(&self.along(axis, at)))
    }

    pub fn point(&mut self, axes: &[Axis], flat: impl Into<Expr>) -> Point {
        let flat = self.eval(flat);
        let positions = self.positions(axes, flat);
        self.point_at(axes, &positions)
    }

    /// The points of `width` neighbours along the last axis, which vectors can then be moved for.
    pub fn neighbours(&mut self, axes: &[Axis], flat: impl Into<Expr>, width: u32) -> Vec<Point> {
        let first = self.point(axes, flat);
        let Some(&lane) = axes.last().and_then(|axis| axis.last()).filter(|_| width > 1) else { return vec![first] };
        let positions: Vec<Value> = (0..width).map(|step| self.eval(first.at(lane) + step)).collect();
        self.vector = Some((lane, positions.clone()));
        positions.into_iter().map(|position| first.with(lane, position)).collect()
    }

    /// Visits the flat positions `start..end` in order, counting the axes up like an odometer.
    pub fn each_point(&mut self, axes: &[Axis], start: Value, end: Value, body: impl FnOnce(&mut Self, &Point, Value)) {
        if axes.len() < 2 {
            return self.each(start, end, 1, |e, flat| {
                let point = e.point(axes, flat);
                body(e, &point, flat);
            });
        }
        let counters = self.odometer(axes, start);
        self.each(start, end, 1, |e, flat| e.advance(axes, &counters, |e, point| body(e, point, flat)));
    }

    /// Visits `count` flat positions from `start` on, unrolled. `body` also gets the number of each.
    pub fn each_neighbour(
        &mut self,
        axes: &[Axis],
        start: Value,
        count: u32,
        body: impl FnOnce(&mut Self, &Point, Value),
    ) {
        if axes.len() < 2 {
            return self.unrolled(count, |e, step| {
                let point = e.point(axes, start + step);
                body(e, &point, step);
            });
        }
        let counters = self.odometer(axes, start);
        self.unrolled(count, |e, step| e.advance(axes, &counters, |e, point| body(e, point, step)));
    }

    fn odometer(&mut self, axes: &[Axis], start: Value) -> Vec<Variable> {
        let firsts = self.positions(axes, start).into_iter().zip(axes);
        let graph = self.graph;
        let name = |dim: &Dim| graph[*dim].name.to_lowercase().replace("..", "leading");
        firsts.map(|(first, axis)| self.b.declare(&axis.last().map(name).unwrap_or_default(), first)).collect()
    }

    /// Gives `body` the point that an odometer shows, and moves it on.
    fn advance(&mut self, axes: &[Axis], counters: &[Variable], body: impl FnOnce(&mut Self, &Point)) {
        let positions = self.get_all(counters);
        let point = self.point_at(axes, &positions);
        body(self, &point);
        let mut carry = self.b.u32(1);
        for ((&counter, position), axis) in counters.iter().zip(positions).zip(axes).rev() {
            let (next, size) = (self.eval(position + carry), self.count(axis));
            let wraps = self.eval(next.equals(size));
            let next = self.select(wraps, 0, next);
            self.set(counter, next);
            carry = self.select(wraps, 1, 0);
        }
    }

    /// Cuts the flat positions `start..end` where the last axis starts again.
    pub fn each_segment(&mut self, axes: &[Axis], start: Value, end: Value, body: impl FnOnce(&mut Self, Segment)) {
        let (outer, inner) = split_axes(axes);
        if outer.is_empty() {
            let origin = self.b.u32(0);
            return body(self, Segment { outer: Point::default(), start, end, origin });
        }
        let size = self.count(inner);
        let (first, last) = (self.eval(start / size), self.div_ceil(end, size));
        let last = self.select(start.below(end), last, first);
        self.each_point(outer, first, last, |e, outer, row| {
            let origin = e.eval(row * size);
            let (from, to) = (e.eval(start.at_least(origin)), e.eval(end - origin));
            let (start, end) = (e.eval(from - origin), e.eval(to.at_most(size)));
            body(e, Segment { outer: outer.clone(), start, end, origin });
        });
    }

    /// Cuts a range at the multiples of `period`. `body` gets the quotient of each stretch, and its remainders.
    pub fn each_stretch(&mut self, (start, end): Span, period: Value, body: impl FnOnce(&mut Self, Value, Span)) {
        let (first, last) = (self.eval(start / period), self.div_ceil(end, period));
        let is_single = self.b.body().constant(period) == Some(1);
        self.each(first, last, 1, |e, quotient| {
            let (origin, zero) = (e.eval(quotient * period), e.b.u32(0));
            let (from, to) = (e.eval(start.at_least(origin) - origin), e.eval((end - origin).at_most(period)));
            body(e, quotient, if is_single { (zero, period) } else { (from, to) });
        });
    }

    /// Cuts a range into chunks of at most `most`. `body` gets the start and the length of each.
    pub fn each_chunk(
        &mut self,
        (start, end): Span,
        most: impl Into<Expr>,
        body: impl FnOnce(&mut Self, Value, Value),
    ) {
        let most = self.eval(most);
        self.each(start, end, most, |e, start| {
            let len = e.eval((end - start).at_most(most));
            body(e, start, len);
        });
    }

    /// This thread's number in a group of this size. Unless NVRTC sees that an index cannot wrap, it computes
    /// each address from it anew, where a fixed offset would do.
    pub fn thread_among(&mut self, threads: u32) -> Value {
        self.eval(self.lane % threads)
    }

    /// This thread's number in its group, counted by subgroups and their lanes.
    pub fn thread_by_subgroups(&mut self) -> Value {
        let builtins = [Builtin::SubgroupId, Builtin::SubgroupSize, Builtin::SubgroupLane];
        let [subgroup, lanes, lane] = builtins.map(|builtin| self.b.builtin(builtin));
        self.eval(subgroup * lanes + lane)
    }

    /// How many chunks of at most this length make up `len`.
    pub fn count_chunks(&mut self, len: Value, most: u32) -> Value {
        self.eval(len / most + (len % most).at_most(1))
    }

    /// Shares `0..count` among the threads of the group.
    pub fn each_of(&mut self, count: impl Into<Expr>, body: impl FnOnce(&mut Self, Value)) {
        let (zero, count) = (self.b.u32(0), self.eval(count));
        self.each_lane(zero, count, body);
    }

    /// Gives a group its share of `count` items.
    pub fn each_item(&mut self, count: impl Into<Expr>, body: impl FnOnce(&mut Self, Value)) {
        let (start, end) = self.batch_of(count);
        self.each(start, end, 1, body);
    }

    /// Which of `count` items are this group's.
    pub fn batch_of(&mut self, count: impl Into<Expr>) -> Span {
        let (count, start) = (self.eval(count), self.eval(self.group * self.tuning.batch));
        (start, self.end_of(start, self.tuning.batch, count))
    }

    /// The flat positions of `len` that belong to this split of a reduction.
    pub fn share(&mut self, split: Value, len: Value) -> (Value, Value) {
        let start = self.eval(split * self.tuning.chunk);
        (start, self.end_of(start, self.tuning.chunk, len))
    }
}
