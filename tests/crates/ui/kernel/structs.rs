use kernova::prelude::*;

#[derive(PartialEq)]
#[kernel]
#[derive(Clone, Copy)]
struct Point { x: f32 }

impl Point {
    fn new() -> Point { Point { x: 0.0 } }
    fn length(self) -> f32 { self.x }
}

impl std::ops::Add for Point {
    type Output = Point;
    fn add(self, other: Point) -> Point { Point { x: self.x + other.x } }
}

#[kernel]
fn constructs() -> Point { Point::new() }

#[kernel]
fn measures(point: Point) -> f32 { point.length() }

#[kernel]
fn adds(point: Point) -> Point { point + point }

#[kernel]
fn compares(points: &mut [Point]) { assert!(points[0] == points[1]); }

fn main() {}
