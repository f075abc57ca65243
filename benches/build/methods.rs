//! A ray marcher and a blur, with methods, operators, a trait and `NdSlice`. `functions.rs` is the same without them.

#![allow(dead_code)]

mod timing;

use kernova::prelude::*;

#[kernel]
mod scene {
    use std::ops::{Add, Mul, Sub};

    use kernova::prelude::*;

    #[derive(Clone, Copy)]
    pub struct Point(f32, f32, f32);

    impl Add for Point {
        type Output = Point;

        fn add(self, other: Point) -> Point {
            Point(self.0 + other.0, self.1 + other.1, self.2 + other.2)
        }
    }

    impl Sub for Point {
        type Output = Point;

        fn sub(self, other: Point) -> Point {
            self + other * -1.0
        }
    }

    impl Mul<f32> for Point {
        type Output = Point;

        fn mul(self, by: f32) -> Point {
            Point(self.0 * by, self.1 * by, self.2 * by)
        }
    }

    impl Point {
        fn dot(self, other: Point) -> f32 {
            self.0 * other.0 + self.1 * other.1 + self.2 * other.2
        }

        fn length(self) -> f32 {
            self.dot(self).sqrt()
        }

        fn unit(self) -> Point {
            self * self.length().recip()
        }
    }

    trait Shape {
        fn distance(&self, at: Point) -> f32;

        fn normal(&self, at: Point) -> Point {
            let slope = |step: Point| self.distance(at + step) - self.distance(at - step);
            Point(slope(Point(0.01, 0.0, 0.0)), slope(Point(0.0, 0.01, 0.0)), slope(Point(0.0, 0.0, 0.01))).unit()
        }
    }

    struct Balls<'a>(&'a [f32]);

    impl Shape for Balls<'_> {
        fn distance(&self, at: Point) -> f32 {
            let balls = self.0.chunks_exact(4).map(|ball| (at - Point(ball[0], ball[1], ball[2]) * 4.0).length() - ball[3].abs());
            balls.fold(at.1 + 2.0, f32::min)
        }
    }

    struct Ray {
        at: Point,
        way: Point,
    }

    impl Ray {
        fn march(&mut self, shape: &impl Shape) {
            for _ in 0..24 {
                self.at = self.at + self.way * shape.distance(self.at).min(4.0);
            }
        }
    }

    #[kernel]
    pub fn shade(balls: &[f32], image: &mut NdSlice<f32, 2>) {
        let [row, col] = global_index();
        let mut ray = Ray { at: Point(0.0, 0.0, -6.0), way: Point(col as f32 - 128.0, 128.0 - row as f32, 256.0).unit() };
        ray.march(&Balls(balls));
        image[[row, col]] = Balls(balls).normal(ray.at).dot(Point(0.5, 0.7, -0.5));
    }

    #[kernel]
    pub fn blur(image: &NdSlice<f32, 2>, out: &mut NdSlice<f32, 2>) {
        let [row, col] = global_index();
        out[[row, col]] = (0..9).map(|at| image[[row + at / 3, col + at % 3]]).sum();
    }
}

fn main() -> kernova::Result<()> {
    let (balls, image) = (timing::numbers(&[8, 4])?, timing::numbers(&[1026, 1026])?);
    timing::time("shade_with_methods", &|| {
        let mut out = Tensor::zeros(balls.device(), [256, 256])?;
        scene::shade(&balls, &mut out).map(|()| out)
    })?;
    timing::time("blur_with_methods", &|| {
        let mut out = Tensor::zeros(balls.device(), [1024, 1024])?;
        scene::blur(&image, &mut out).map(|()| out)
    })
}
