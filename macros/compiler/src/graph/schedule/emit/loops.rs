//! Positions, and loops that turn a flat count into a position along each of several axes.
//!
//! An *axis* is a run of dimensions that all addresses treat as one. Its whole position goes to its
//! last dimension and the others stay at zero, which gives the same addresses with no division.

use super::Emitter;
use crate::graph::tensor::Dim;
use crate::ir::{Binary, Compare, Value, Variable};

/// A position along each of some dimensions. The latest entry for a dimension counts.
#[derive(Clone, Default)]
pub(crate) struct Point(Vec<(Dim, Value)>);

pub(crate) type Axis = Vec<Dim>;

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
    pub fn along(&mut self, axis: &[Dim], position: Value) -> Point {
        let zero = self.b.u32(0);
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

    pub fn point(&mut self, axes: &[Axis], flat: Value) -> Point {
        let positions = self.positions(axes, flat);
        self.point_at(axes, &positions)
    }

    /// The points of `width` neighbours along the last axis, which vectors can then be moved for.
    pub fn neighbours(&mut self, axes: &[Axis], flat: Value, width: u32) -> Vec<Point> {
        let first = self.point(axes, flat);
        let Some(&lane) = axes.last().and_then(|axis| axis.last()).filter(|_| width > 1) else { return vec![first] };
        let positions: Vec<Value> = (0..width).map(|step| self.with(Binary::Add, first.at(lane), step)).collect();
        self.vector = Some((lane, positions.clone()));
        positions.into_iter().map(|position| first.with(lane, position)).collect()
    }

    /// Visits the flat positions `start..end` in order, counting the axes up like an odometer.
    pub fn each_point(&mut self, axes: &[Axis], start: Value, end: Value, body: impl FnOnce(&mut Self, &Point, Value)) {
        let one = self.b.u32(1);
        if axes.len() < 2 {
            return self.each(start, end, one, |e, flat| {
                let point = e.point(axes, flat);
                body(e, &point, flat);
            });
        }
        let counters = self.odometer(axes, start);
        self.each(start, end, one, |e, flat| e.turn(axes, &counters, |e, point| body(e, point, flat)));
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
                let flat = e.b.add(start, step);
                let point = e.point(axes, flat);
                body(e, &point, step);
            });
        }
        let counters = self.odometer(axes, start);
        self.unrolled(count, |e, step| e.turn(axes, &counters, |e, point| body(e, point, step)));
    }

    fn odometer(&mut self, axes: &[Axis], start: Value) -> Vec<Variable> {
        let firsts = self.positions(axes, start).into_iter().zip(axes);
        firsts.map(|(first, axis)| self.b.declare(&position_name(self.graph, axis), first)).collect()
    }

    /// Gives `body` the point that an odometer shows, and moves it on.
    fn turn(&mut self, axes: &[Axis], counters: &[Variable], body: impl FnOnce(&mut Self, &Point)) {
        let positions: Vec<Value> = counters.iter().map(|&counter| self.b.get(counter)).collect();
        let point = self.point_at(axes, &positions);
        body(self, &point);
        let (zero, one) = (self.b.u32(0), self.b.u32(1));
        let mut carry = one;
        for ((&counter, position), axis) in counters.iter().zip(positions).zip(axes).rev() {
            let (next, size) = (self.b.add(position, carry), self.count(axis));
            let wraps = self.b.compare(Compare::Eq, next, size);
            let next = self.b.select(wraps, zero, next);
            self.b.set(counter, next);
            carry = self.b.select(wraps, one, zero);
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
        let (first, last) = (self.b.binary(Binary::Div, start, size), self.div_ceil(end, size));
        let has_any = self.below(start, end);
        let last = self.b.select(has_any, last, first);
        self.each_point(outer, first, last, |e, outer, row| {
            let origin = e.b.mul(row, size);
            let (from, to) = (e.b.binary(Binary::Max, start, origin), e.b.sub(end, origin));
            let (start, end) = (e.b.sub(from, origin), e.b.binary(Binary::Min, to, size));
            body(e, Segment { outer: outer.clone(), start, end, origin });
        });
    }

    /// Cuts a range into chunks of at most `most`. `body` gets the start and the length of each.
    pub fn each_chunk(
        &mut self,
        (start, end): (Value, Value),
        most: Value,
        body: impl FnOnce(&mut Self, Value, Value),
    ) {
        self.each(start, end, most, |e, start| {
            let rest = e.b.sub(end, start);
            let len = e.b.binary(Binary::Min, rest, most);
            body(e, start, len);
        });
    }

    /// This thread's number in a group of this size. Unless NVRTC sees that an index cannot wrap, it computes
    /// each address from it anew, where a fixed offset would do.
    pub fn thread_among(&mut self, threads: u32) -> Value {
        let thread = self.lane();
        self.with(Binary::Rem, thread, threads)
    }

    /// How many chunks of at most this length make up `len`.
    pub fn count_chunks(&mut self, len: Value, most: u32) -> Value {
        let (whole, rest) = (self.with(Binary::Div, len, most), self.with(Binary::Rem, len, most));
        let partial = self.with(Binary::Min, rest, 1);
        self.b.add(whole, partial)
    }

    /// Shares `0..count` among the threads of the group.
    pub fn each_of(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        let zero = self.b.u32(0);
        self.each_lane(zero, count, body);
    }

    /// Gives a group its share of `count` items.
    pub fn each_item(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        let (group, batch, one) = (self.group(), self.tuning.batch, self.b.u32(1));
        let start = self.b.mul(group, batch);
        let end = self.end_of(start, batch, count);
        self.each(start, end, one, body);
    }

    /// The flat positions of `len` that belong to this split of a reduction.
    pub fn share(&mut self, split: Value, len: Value) -> (Value, Value) {
        let start = self.b.mul(split, self.tuning.chunk);
        (start, self.end_of(start, self.tuning.chunk, len))
    }
}

fn position_name(graph: &crate::graph::tensor::Graph, axis: &[Dim]) -> String {
    axis.last().map(|&dim| graph[dim].name.to_lowercase().replace("..", "leading")).unwrap_or_default()
}
