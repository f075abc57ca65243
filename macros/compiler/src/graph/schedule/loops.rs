//! Positions, and loops that turn a flat count into a position along each of several axes.
//!
//! An *axis* is a run of dimensions that all addresses treat as one. Its whole position goes to its
//! last dimension and the others stay at zero, which gives the same addresses with no division.

use super::emitter::Emitter;
use crate::graph::tensor::Dim;
use crate::ir::{Binary, Compare, Value, Variable};

/// A position along each of some dimensions. The latest entry for a dimension counts.
#[derive(Clone, Default)]
pub(super) struct Point(Vec<(Dim, Value)>);

pub(super) type Axis = Vec<Dim>;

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
pub(super) fn split_axes(axes: &[Axis]) -> (&[Axis], &[Dim]) {
    axes.split_last().map_or((&[], &[]), |(last, rest)| (rest, last))
}

/// A stretch of the last axis, at one position along the others.
pub(super) struct Segment {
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
            return self.each(start, end, one, |emitter, flat| {
                let point = emitter.point(axes, flat);
                body(emitter, &point, flat);
            });
        }
        let counters = self.odometer(axes, start);
        self.each(start, end, one, |emitter, flat| {
            emitter.turn(axes, &counters, |emitter, point| body(emitter, point, flat))
        });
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
            return self.unrolled(count, |emitter, step| {
                let flat = emitter.b.add(start, step);
                let point = emitter.point(axes, flat);
                body(emitter, &point, step);
            });
        }
        let counters = self.odometer(axes, start);
        self.unrolled(count, |emitter, step| {
            emitter.turn(axes, &counters, |emitter, point| body(emitter, point, step))
        });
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
        self.each_point(outer, first, last, |emitter, outer, row| {
            let origin = emitter.b.mul(row, size);
            let (from, to) = (emitter.b.binary(Binary::Max, start, origin), emitter.b.sub(end, origin));
            let (start, end) = (emitter.b.sub(from, origin), emitter.b.binary(Binary::Min, to, size));
            body(emitter, Segment { outer: outer.clone(), start, end, origin });
        });
    }

    /// Cuts a range into stretches of at most `most`. `body` gets the start and the length of each.
    pub fn each_stretch(
        &mut self,
        (start, end): (Value, Value),
        most: Value,
        body: impl FnOnce(&mut Self, Value, Value),
    ) {
        self.each(start, end, most, |emitter, start| {
            let rest = emitter.b.sub(end, start);
            let len = emitter.b.binary(Binary::Min, rest, most);
            body(emitter, start, len);
        });
    }

    /// Gives a group its share of `count` items.
    pub fn each_item(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        let (group, batch, one) = (self.group(), self.tuning.batch, self.b.u32(1));
        let start = self.b.mul(group, batch);
        let end = self.end_of(start, batch, count);
        self.each(start, end, one, body);
    }

    /// The flat positions of `len` that belong to this part of a split reduction.
    pub fn share(&mut self, part: Value, len: Value) -> (Value, Value) {
        let start = self.b.mul(part, self.tuning.chunk);
        (start, self.end_of(start, self.tuning.chunk, len))
    }
}

fn position_name(graph: &crate::graph::tensor::Graph, axis: &[Dim]) -> String {
    axis.last().map(|&dim| graph[dim].name.to_lowercase().replace("..", "leading")).unwrap_or_default()
}
