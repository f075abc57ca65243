//! The backward pass through an entry point, against its forward pass.

#[path = "../../examples/springs/physics.rs"]
mod physics;

use kernova::Result;
use kernova::glam::Vec3;
use kernova::prelude::*;

use crate::compare::{compare, numbers};

#[kernel]
fn swish(x: &[f32], y: &mut [f32]) {
    let x = x[global_id()];
    y[global_id()] = if x > -20.0 { x / (1.0 + (-x).exp()) } else { 0.0 };
}

#[kernel]
fn diffuse(heat: &NdSlice<f32, 2>, out: &mut NdSlice<f32, 2>) {
    let ([row, col], [rows, cols]) = (global_index(), heat.shape());
    if row > 0 && row + 1 < rows && col > 0 && col + 1 < cols {
        let around = heat[[row - 1, col]] + heat[[row + 1, col]] + heat[[row, col - 1]] + heat[[row, col + 1]];
        out[[row, col]] = heat[[row, col]] + 0.1 * heat[[row, col]] * (around - 4.0 * heat[[row, col]]);
    }
}

#[kernel]
fn interpolate(table: &[f32], places: &[f32], out: &mut [f32]) {
    let place = places[global_id()].abs().fract() * (table.len() - 1) as f32;
    let below = place as usize;
    out[global_id()] = table[below] + place.fract() * (table[below + 1] - table[below]);
}

#[kernel]
fn attract(points: &[Vec3], pulls: &mut [Vec3]) {
    let own = points[global_id()];
    pulls[global_id()] = points.iter().map(|&other| (other - own) / (own.distance_squared(other) + 0.01).powi(3).sqrt()).sum();
}

graph! {
    #[differentiable]
    fn elementwise(x: f32[N]) -> f32[N] {
        let mut y: f32[N] = zeros();
        swish(x, &mut y);
        y
    }

    #[differentiable]
    fn stencil(x: f32[H, W]) -> f32[H, W] {
        let mut y: f32[H, W] = zeros();
        diffuse(x, &mut y);
        y
    }

    #[differentiable]
    fn lookup(table: f32[K], x: f32[N]) -> f32[N] {
        let mut y: f32[N] = zeros();
        interpolate(table, x, &mut y);
        y
    }

    #[differentiable]
    fn all_pairs(x: f32[N, Xyz]) -> f32[N, Xyz] {
        let mut y: f32[N, Xyz] = zeros();
        attract(x, &mut y);
        y
    }
}

/// Each result serves as its own gradient. These graphs save nothing, so a backward call needs no time from a forward one.
macro_rules! pair {
    ($title:literal, $calls:literal, $($graph:ident)::+($($argument:ident),*)) => {
        let upstream = $($graph)::+($(&$argument),*)?;
        let mut saved = (0..$calls * crate::compare::ROUNDS).map(|_| Ok($($graph)::+::forward($(&$argument),*)?.1)).collect::<Result<Vec<_>>>()?;
        let backward = &mut || saved.pop().into_iter().try_for_each(|saved| $($graph)::+::backward(&upstream, $(&$argument,)* saved).map(drop));
        compare($title, $calls, &mut [("backward", backward), ("forward", &mut || $($graph)::+::forward($(&$argument),*).map(drop))])?;
    };
}

pub fn run(device: &Device) -> Result<()> {
    let tensor = |shape: &[usize]| Tensor::from_slice(device, &numbers(shape.iter().product(), 1), shape);
    let (line, image, table, points) = (tensor(&[1 << 20])?, tensor(&[1024, 1024])?, tensor(&[4096])?, tensor(&[2048, 3])?);
    let growth = Tensor::full(device, [256, 256], 0.1)?;
    let mesh = physics::straight(&growth)?;
    pair!("Swish, 2²⁰ elements", 4, elementwise(line));
    pair!("Stencil, 1024²", 4, stencil(image));
    pair!("Interpolation in a table, 2²⁰ places", 4, lookup(table, line));
    pair!("All pairs of 2,048 points", 2, all_pairs(points));
    pair!("Mesh of springs, 256²", 4, physics::step(mesh, growth));
    Ok(())
}
