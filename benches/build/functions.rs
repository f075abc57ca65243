//! The program of `methods.rs`, with free functions and flat slices.

#![allow(dead_code)]

mod timing;

use kernova::prelude::*;

#[kernel]
#[derive(Clone, Copy)]
struct Point(f32, f32, f32);

#[kernel]
fn add(a: Point, b: Point) -> Point {
    Point(a.0 + b.0, a.1 + b.1, a.2 + b.2)
}

#[kernel]
fn sub(a: Point, b: Point) -> Point {
    add(a, scale(b, -1.0))
}

#[kernel]
fn scale(a: Point, by: f32) -> Point {
    Point(a.0 * by, a.1 * by, a.2 * by)
}

#[kernel]
fn dot(a: Point, b: Point) -> f32 {
    a.0 * b.0 + a.1 * b.1 + a.2 * b.2
}

#[kernel]
fn length(a: Point) -> f32 {
    dot(a, a).sqrt()
}

#[kernel]
fn unit(a: Point) -> Point {
    scale(a, length(a).recip())
}

#[kernel]
fn distance(balls: &[f32], at: Point) -> f32 {
    let balls = balls.chunks_exact(4).map(|ball| length(sub(at, scale(Point(ball[0], ball[1], ball[2]), 4.0))) - ball[3].abs());
    balls.fold(at.1 + 2.0, f32::min)
}

#[kernel]
fn normal(balls: &[f32], at: Point) -> Point {
    let slope = |step: Point| distance(balls, add(at, step)) - distance(balls, sub(at, step));
    unit(Point(slope(Point(0.01, 0.0, 0.0)), slope(Point(0.0, 0.01, 0.0)), slope(Point(0.0, 0.0, 0.01))))
}

#[kernel]
fn march(balls: &[f32], mut at: Point, way: Point) -> Point {
    for _ in 0..24 {
        at = add(at, scale(way, distance(balls, at).min(4.0)));
    }
    at
}

#[kernel(threads = [width, image.len() / width])]
fn shade(balls: &[f32], width: usize, image: &mut [f32]) {
    let (row, col) = (global_id_y(), global_id());
    let at = march(balls, Point(0.0, 0.0, -6.0), unit(Point(col as f32 - 128.0, 128.0 - row as f32, 256.0)));
    image[row * width + col] = dot(normal(balls, at), Point(0.5, 0.7, -0.5));
}

#[kernel(threads = [width, out.len() / width])]
fn blur(image: &[f32], image_width: usize, width: usize, out: &mut [f32]) {
    let (row, col) = (global_id_y(), global_id());
    out[row * width + col] = (0..9).map(|at| image[(row + at / 3) * image_width + col + at % 3]).sum();
}

fn main() -> kernova::Result<()> {
    let (balls, image) = (timing::numbers(&[8, 4])?, timing::numbers(&[1026, 1026])?);
    timing::time("shade_with_functions", &|| {
        let mut out = Tensor::zeros(balls.device(), [256, 256])?;
        shade(&balls, 256, &mut out).map(|()| out)
    })?;
    timing::time("blur_with_functions", &|| {
        let mut out = Tensor::zeros(balls.device(), [1024, 1024])?;
        blur(&image, 1026, 1024, &mut out).map(|()| out)
    })
}
