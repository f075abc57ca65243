//! Gravity between all pairs of bodies, with structs as elements and tiles in shared memory.
//!
//! ```text
//! cargo run --release --example nbody
//! ```

use std::time::Instant;

use kernova::prelude::*;

const TILE: usize = 128;
const BODIES: usize = 2000;
const STEPS: usize = 50;
const TIME_STEP: f32 = 0.002;
/// Added to each squared distance, so that close encounters stay finite.
const SOFTENING: f32 = 0.01;

#[kernel]
#[derive(Clone, Copy)]
struct Body {
    position: [f32; 3],
    mass: f32,
}

/// The way from `a` to `b`, and one over its length.
#[kernel]
fn between(a: Body, b: Body) -> ([f32; 3], f32) {
    let way: [f32; 3] = std::array::from_fn(|axis| b.position[axis] - a.position[axis]);
    let squared: f32 = way.iter().map(|part| part * part).sum();
    (way, (squared + SOFTENING).sqrt().recip())
}

#[kernel(groups = bodies.len().div_ceil(TILE), group_size = TILE)]
fn accelerate(bodies: &[Body], time: f32, velocities: &mut [[f32; 3]]) {
    let mut tile = shared::<[Body; TILE]>();
    let nothing = Body { position: [0.0; 3], mass: 0.0 };
    let own = bodies.get(global_id()).copied().unwrap_or(nothing);
    let mut pull = [0.0; 3];
    for start in (0..bodies.len()).step_by(TILE) {
        tile[local_id()] = bodies.get(start + local_id()).copied().unwrap_or(nothing);
        barrier();
        for &other in &tile {
            let (way, closeness) = between(own, other);
            for axis in 0..3 {
                pull[axis] += way[axis] * other.mass * closeness.powi(3);
            }
        }
        barrier();
    }
    if let Some(velocity) = velocities.get_mut(global_id()) {
        for axis in 0..3 {
            velocity[axis] += pull[axis] * time;
        }
    }
}

#[kernel]
fn drift(velocities: &[[f32; 3]], time: f32, bodies: &mut [Body]) {
    let i = global_id();
    for (position, speed) in bodies[i].position.iter_mut().zip(velocities[i]) {
        *position += speed * time;
    }
}

/// Kinetic plus potential energy, which the simulation should keep.
fn energy(bodies: &[Body], velocities: &[[f32; 3]]) -> f64 {
    let of_body = |(i, (&body, velocity)): (usize, (&Body, &[f32; 3]))| {
        let potential: f64 = bodies[..i].iter().map(|&other| f64::from(other.mass * between(body, other).1)).sum();
        f64::from(body.mass) * (velocity.iter().map(|&speed| f64::from(speed * speed)).sum::<f64>() / 2.0 - potential)
    };
    bodies.iter().zip(velocities).enumerate().map(of_body).sum()
}

fn main() -> kernova::Result<()> {
    let device = Device::best()?;
    // A turning disc, laid out like the seeds of a sunflower.
    let place = |i: usize| {
        let (radius, (sin, cos)) = ((i as f32 / BODIES as f32).sqrt(), (i as f32 * 2.399_963).sin_cos());
        let body = Body { position: [radius * cos, radius * sin, 0.05 * (i as f32).sin()], mass: 1.0 / BODIES as f32 };
        (body, [-radius * sin, radius * cos, 0.0])
    };
    let (bodies, velocities): (Vec<Body>, Vec<[f32; 3]>) = (0..BODIES).map(place).unzip();
    let before = energy(&bodies, &velocities);
    let mut bodies = Tensor::from_slice(&device, &bodies, [BODIES])?;
    let mut velocities = Tensor::from_slice(&device, &velocities, [BODIES])?;

    let start = Instant::now();
    for _ in 0..STEPS {
        drift(&velocities, TIME_STEP / 2.0, &mut bodies)?;
        accelerate(&bodies, TIME_STEP, &mut velocities)?;
        drift(&velocities, TIME_STEP / 2.0, &mut bodies)?;
    }
    device.synchronize()?;
    println!("{STEPS} steps of {BODIES} bodies on {device}: {:.2?}", start.elapsed());

    let after = energy(&bodies.to_vec()?, &velocities.to_vec()?);
    println!("energy {before:.6} before, {after:.6} after");
    assert!((after / before - 1.0).abs() < 1e-3, "the energy should not change");
    Ok(())
}
