//! Gravity between all pairs of bodies, with glam's vectors, structs as elements and tiles in shared memory.
//!
//! ```text
//! cargo run --release --example nbody
//! ```

use std::time::Instant;

use kernova::glam::{Vec3, vec3};
use kernova::prelude::*;

const TILE: usize = 128;
const BODIES: usize = 2000;
const STEPS: usize = 50;
const TIME_STEP: f32 = 0.002;
/// Added to each squared distance, so that close encounters stay finite.
const SOFTENING: f32 = 0.01;

#[kernel]
mod bodies {
    use kernova::glam::Vec3;

    #[derive(Clone, Copy, Default)]
    pub struct Body {
        pub position: Vec3,
        pub mass: f32,
    }

    impl Body {
        /// One over the distance to another body.
        pub fn closeness(self, other: Body) -> f32 {
            (self.position.distance_squared(other.position) + super::SOFTENING).sqrt().recip()
        }

        /// The acceleration that another body gives to this one.
        pub fn pull(self, other: Body) -> Vec3 {
            (other.position - self.position) * (other.mass * self.closeness(other).powi(3))
        }
    }
}

use bodies::Body;

#[kernel(groups = bodies.len().div_ceil(TILE), group_size = TILE)]
fn accelerate(bodies: &[Body], time: f32, velocities: &mut [Vec3]) {
    let mut tile = shared::<[Body; TILE]>();
    let own = bodies.get(global_id()).copied().unwrap_or_default();
    let mut pull = Vec3::ZERO;
    for start in (0..bodies.len()).step_by(TILE) {
        tile[local_id()] = bodies.get(start + local_id()).copied().unwrap_or_default();
        barrier();
        pull += tile.iter().map(|&other| own.pull(other)).sum::<Vec3>();
        barrier();
    }
    if let Some(velocity) = velocities.get_mut(global_id()) {
        *velocity += pull * time;
    }
}

#[kernel]
fn drift(velocities: &[Vec3], time: f32, bodies: &mut [Body]) {
    bodies[global_id()].position += velocities[global_id()] * time;
}

/// Kinetic plus potential energy, which the simulation should keep.
fn energy(bodies: &[Body], velocities: &[Vec3]) -> f64 {
    let of_body = |(i, (body, velocity)): (usize, (&Body, &Vec3))| {
        let potential: f64 = bodies[..i].iter().map(|&other| f64::from(other.mass * body.closeness(other))).sum();
        f64::from(body.mass) * (velocity.as_dvec3().length_squared() / 2.0 - potential)
    };
    bodies.iter().zip(velocities).enumerate().map(of_body).sum()
}

fn main() -> kernova::Result<()> {
    let device = Device::best()?;
    // A turning disc, laid out like the seeds of a sunflower.
    let place = |i: usize| {
        let (radius, (sin, cos)) = ((i as f32 / BODIES as f32).sqrt(), (i as f32 * 2.399_963).sin_cos());
        let body =
            Body { position: vec3(radius * cos, radius * sin, 0.05 * (i as f32).sin()), mass: 1.0 / BODIES as f32 };
        (body, vec3(-radius * sin, radius * cos, 0.0))
    };
    let (bodies, velocities): (Vec<Body>, Vec<Vec3>) = (0..BODIES).map(place).unzip();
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
