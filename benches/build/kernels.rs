//! Kernels of the kinds that users write by hand.

mod timing;

use kernova::prelude::*;
use timing::{ids, numbers, time};

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] = a * x[global_id()] + 0.5 * y[global_id()];
}

#[kernel]
fn waves(x: &[f32], y: &mut [f32]) {
    let at = x[global_id()];
    y[global_id()] = (40.0 * at).sin() * (at.abs() + 0.1).powf(at) + at.atan2(0.3);
}

#[kernel]
fn blur(width: usize, x: &[f32], y: &mut [f32]) {
    let (row, column, height) = (global_id() / width, global_id() % width, x.len() / width);
    let mut sum = 0.0;
    for down in 0..3 {
        for across in 0..3 {
            let (row, column) = ((row + down).clamp(1, height) - 1, (column + across).clamp(1, width) - 1);
            sum += x[row * width + column];
        }
    }
    y[global_id()] = sum / 9.0;
}

#[kernel]
fn lookup(x: &[f32], ids: &[u32], y: &mut [f32]) {
    y[global_id()] = x[ids[global_id()] as usize];
}

#[kernel]
fn mandelbrot(x: &[f32], y: &mut [f32]) {
    let (real, imaginary) = (global_id() as f32 / y.len() as f32 * 2.0 - 1.5, x[global_id()]);
    let (mut a, mut b, mut turns) = (0.0f32, 0.0f32, 0);
    while turns < 32 && a * a + b * b < 4.0 {
        (a, b) = (a * a - b * b + real, 2.0 * a * b + imaginary);
        turns += 1;
    }
    y[global_id()] = turns as f32;
}

#[kernel]
fn attract(bodies: &[f32], pulls: &mut [f32]) {
    let own = [0, 1, 2].map(|axis| bodies[3 * global_id() + axis]);
    let mut pull = 0.0;
    for other in 0..bodies.len() / 3 {
        let [x, y, z] = [0, 1, 2].map(|axis| bodies[3 * other + axis] - own[axis]);
        pull += 1.0 / (x * x + y * y + z * z + 0.01).sqrt();
    }
    pulls[global_id()] = pull;
}

#[kernel]
fn shade(pixels: &[f32], shaded: &mut [f32]) {
    let at = 4 * global_id();
    if at + 3 < pixels.len() {
        let alpha = pixels[at + 3];
        (shaded[at], shaded[at + 1]) = (pixels[at] * alpha, pixels[at + 1] * alpha);
        (shaded[at + 2], shaded[at + 3]) = (pixels[at + 2] * alpha, alpha);
    }
}

#[kernel(group_size = 128, groups = sums.len())]
fn row_sums(width: usize, x: &[f32], sums: &mut [f32]) {
    let mut partials = shared::<[f32; 128]>();
    let mut sum = 0.0;
    for column in (local_id()..width).step_by(group_size()) {
        sum += x[group_id() * width + column];
    }
    partials[local_id()] = sum;
    let mut half = 64;
    while half > 0 {
        barrier();
        if local_id() < half {
            partials[local_id()] += partials[local_id() + half];
        }
        half /= 2;
    }
    if local_id() == 0 {
        sums[group_id()] = partials[0];
    }
}

fn main() -> kernova::Result<()> {
    let (x, bodies, ids) = (numbers(&[256, 250])?, numbers(&[3 * 1000])?, ids(&[256, 250], 64_000)?);
    let filling = |name, len: usize, launch: &dyn Fn(&mut Tensor<f32>) -> kernova::Result<()>| {
        time(name, &|| Tensor::zeros(x.device(), [len]).and_then(|mut y| launch(&mut y).map(|()| y)))
    };
    filling("saxpy", x.len(), &|y| saxpy(2.0, &x, y))?;
    filling("waves", x.len(), &|y| waves(&x, y))?;
    filling("blur", x.len(), &|y| blur(250, &x, y))?;
    filling("lookup", x.len(), &|y| lookup(&x, &ids, y))?;
    filling("mandelbrot", x.len(), &|y| mandelbrot(&x, y))?;
    filling("attract", 1000, &|y| attract(&bodies, y))?;
    filling("shade", x.len(), &|y| shade(&x, y))?;
    filling("row_sums", 64, &|y| row_sums(1000, &x, y))
}
