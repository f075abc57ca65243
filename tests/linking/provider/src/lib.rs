//! Marked items for another crate to use. It is on an older edition and under strict lints, which
//! generated code must not trip.

#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, missing_debug_implementations, unreachable_pub, unused_qualifications)]
#![deny(clippy::pedantic)]

mod curve {
    use gpu::prelude::*;

    const OFFSET: f32 = 0.5;
    const STEPS: [f32; 2] = [10.0, 20.0];

    #[kernel(crate = gpu)]
    fn step(index: usize) -> f32 {
        STEPS[index % 2]
    }

    /// It reads private constants through a private function.
    #[kernel(crate = gpu)]
    #[must_use]
    pub fn curve(x: f32) -> f32 {
        x * step(1) + OFFSET
    }
}

pub use curve::curve;
use gpu::prelude::*;

const HISTORY: usize = 2;

/// Its length is a private constant.
#[kernel(crate = gpu)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// The last values.
    pub history: [f32; HISTORY],
    /// How many there have been.
    pub count: u32,
}

/// A type with methods, and a trait for other crates to implement.
#[kernel(crate = gpu)]
pub mod filters {
    const GAIN: f32 = 4.0;

    /// Changes a number.
    pub trait Filter {
        /// Applies it once.
        fn once(&self, x: f32) -> f32;

        /// Applies it twice.
        fn twice(&self, x: f32) -> f32 {
            self.once(self.once(x))
        }
    }

    /// How a value is bent.
    #[derive(Clone, Copy, Debug)]
    pub enum Bend {
        /// By the private curve.
        Curve,
        /// By a private factor and this one.
        Gain(Factor),
    }

    /// Its field is private.
    #[derive(Clone, Copy, Debug)]
    pub struct Factor(f32);

    impl Factor {
        /// It changes nothing.
        pub const ONE: Factor = Factor(1.0 / GAIN);

        fn scale(self, x: f32) -> f32 {
            x * self.0 * GAIN
        }
    }

    impl Filter for Bend {
        fn once(&self, x: f32) -> f32 {
            match self {
                Bend::Curve => super::curve(x),
                Bend::Gain(factor) => factor.scale(x),
            }
        }
    }
}

/// Adds `amount` to each value.
#[kernel(crate = gpu)]
pub fn add<T: Float>(amount: T, values: &mut [T]) {
    values[global_id()] += amount;
}

const FLOOR: f32 = -1.0;

#[kernel(crate = gpu)]
fn reverse<T: Float>(x: &[T], y: &mut [T]) {
    y[global_id()] = x[x.len() - 1 - global_id()];
}

graph! {
    /// It uses a private constant, a private entry point and a function from a private module.
    pub fn mirrored<T: Float>(x: T[N, Past = HISTORY]) -> T[N, Past] {
        let mut y: T[N, Past] = zeros();
        reverse(x, &mut y);
        curve(y).max(FLOOR)
    }

    #[cfg(any())]
    pub fn configured_away(x: f32[N]) -> f32[N] {
        no_such_function(x)
    }
}
