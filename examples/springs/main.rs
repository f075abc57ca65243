//! Finds the rest lengths that bend a beam of springs into a wave, by differentiating 200 steps of its simulation.
//!
//! `cargo run --release --example springs [OUTPUT.png]` draws the beam before and after.

mod physics;

use std::error::Error;

use image::{Rgb, RgbImage};
use kernova::prelude::*;
use physics::{Mesh, step, straight};

const SHAPE: [usize; 2] = [3, 20];
const STEPS: usize = 200;
const PIXELS_PER_UNIT: f32 = 40.0;

graph! {
    /// How far the middle of the beam is from a wave, and the gradient of that.
    fn distance(mesh: Mesh) -> (f32[], Mesh) {
        let (x, y) = (mesh.positions.gather(Xy, 0).mean(Rows), mesh.positions.gather(Xy, 1).mean(Rows));
        let loss = (y - 1.0 - 1.5 * ((0.35 * x).cos() - 1.0)).powi(2).mean();
        (loss, loss.grad(mesh))
    }

    fn add(total: &mut f32[..], term: f32[..]) { *total += term; }

    /// A step of a fixed length, with momentum.
    fn descend(growth: &mut f32[..], momentum: &mut f32[..], gradient: f32[..], rate: f32) {
        *momentum = 0.7 * momentum + gradient / (gradient.powi(2).mean() + 1e-20).sqrt();
        *growth = (growth - rate * momentum).clamp(-0.3, 0.3);
    }
}

/// The last mesh, its loss, and the gradient of that by the growth.
fn simulate(growth: &Tensor<f32>) -> kernova::Result<(Mesh, f32, Tensor<f32>)> {
    let (mut mesh, mut tape) = (straight(growth)?, Vec::new());
    for _ in 0..STEPS {
        let (next, saved) = step::forward(&mesh, growth)?;
        tape.push((std::mem::replace(&mut mesh, next), saved));
    }
    let ((loss, mut upstream), mut gradient) = (distance(&mesh)?, Tensor::zeros(growth.device(), SHAPE)?);
    for (earlier, saved) in tape.into_iter().rev() {
        let (of_mesh, of_growth) = step::backward(&upstream, &earlier, growth, saved)?;
        add(&mut gradient, &of_growth)?;
        upstream = of_mesh;
    }
    Ok((mesh, loss.item()?, gradient))
}

/// The first and the last mesh, each with its loss.
fn optimize(device: &Device, iterations: u32) -> kernova::Result<[(Mesh, f32); 2]> {
    let (mut growth, mut momentum) = (Tensor::zeros(device, SHAPE)?, Tensor::zeros(device, SHAPE)?);
    let (first, first_loss, mut gradient) = simulate(&growth)?;
    for iteration in 0..iterations {
        descend(&mut growth, &mut momentum, &gradient, 0.002 * (1.0 - iteration as f32 / iterations as f32))?;
        gradient = simulate(&growth)?.2;
    }
    let (last, last_loss, _) = simulate(&growth)?;
    Ok([(first, first_loss), (last, last_loss)])
}

fn draw(picture: &mut RgbImage, mesh: &Mesh, colour: Rgb<u8>) -> kernova::Result<()> {
    let (points, cols) = (mesh.positions.as_chunks::<2>()?.to_vec()?, SHAPE[1]);
    for (at, from) in points.iter().enumerate() {
        for to in points.get(at + cols).into_iter().chain(points.get(at + 1).filter(|_| (at + 1) % cols != 0)) {
            for along in (0..100).map(|part| part as f32 / 100.0) {
                let [x, y] = [0, 1].map(|axis| (from[axis] + along * (to[axis] - from[axis]) + [1.0, 5.0][axis]) * PIXELS_PER_UNIT);
                picture.get_pixel_mut_checked(x as u32, y as u32).into_iter().for_each(|pixel| *pixel = colour);
            }
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::path::PathBuf::from(std::env::args_os().nth(1).unwrap_or_else(|| "springs.png".into()));
    let (device, mut picture) = (Device::best()?, RgbImage::from_pixel(880, 400, Rgb([255; 3])));
    let [before, after] = optimize(&device, 200)?;
    draw(&mut picture, &before.0, Rgb([190; 3]))?;
    draw(&mut picture, &after.0, Rgb([20, 80, 200]))?;
    picture.save_with_format(&path, image::ImageFormat::Png).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    println!("the loss fell from {:.4} to {:.4} on {device}; wrote {}", before.1, after.1, path.display());
    Ok(())
}

#[test]
fn the_gradient_through_all_steps_agrees_with_finite_differences() {
    let mut growth = Tensor::full(&Device::cpu(), SHAPE, 0.01).unwrap();
    let gradient = simulate(&growth).unwrap().2;
    let last = |growth: &Tensor<f32>| (0..STEPS).try_fold(straight(growth)?, |mesh, _| step(&mesh, growth));
    kernova::check_gradients(&mut growth, &gradient, 1e-2, |growth| Ok(distance(&last(growth)?)?.0.item()?.into())).unwrap();
}
