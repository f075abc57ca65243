//! An `f64` that records how it was computed, for gradients, and that can round badly on purpose.
//!
//! How far such noise moves a result says how far `f32` may, however ill-conditioned the program is.

use std::cell::{Cell, RefCell};
use std::ops::{Add, Div, Mul, Sub};

/// The greatest relative error of a noisy operation: four ulps of an `f32`.
const NOISE: f64 = 1.0 / (1 << 21) as f64;
/// A device may flush what is smaller.
pub const TINY: f64 = 1e-37;

thread_local! {
    /// For each recorded number, its operands and its slope along each.
    static TAPE: RefCell<Vec<[(usize, f64); 2]>> = const { RefCell::new(Vec::new()) };
    /// Zero for no noise.
    pub static SEED: Cell<u64> = const { Cell::new(0) };
    /// The largest finite magnitude so far.
    pub static LARGEST: Cell<f64> = const { Cell::new(0.0) };
}

#[derive(Clone, Copy, Default)]
pub struct Number {
    pub value: f64,
    /// Its place on the tape, or zero if it depends on no variable.
    place: usize,
}

/// Equal numbers get equal noise, so ties stay ties.
pub fn rounded(value: f64) -> f64 {
    let (seed, size) = (SEED.get(), value.abs());
    if seed == 0 {
        if size > LARGEST.get() && size != f64::INFINITY {
            LARGEST.set(size);
        }
        return value;
    }
    let hash = (value.to_bits() ^ value.to_bits() >> 29).wrapping_add(seed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (hash ^ hash >> 32).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    if size < TINY { 0.0 } else { value * (1.0 + NOISE * hash as i64 as f64 / i64::MAX as f64) }
}

impl Number {
    pub fn constant(value: f64) -> Number {
        Number { value, place: 0 }
    }

    /// Starts a new tape, whose variables these are.
    pub fn variables(numbers: &mut [Number]) {
        TAPE.set(vec![[(0, 0.0); 2]; 1 + numbers.len()]);
        numbers.iter_mut().zip(1..).for_each(|(number, place)| number.place = place);
    }

    /// A result, from its operands and its slope along each.
    pub fn of(value: f64, [(a, along_a), (b, along_b)]: [(Number, f64); 2]) -> Number {
        if a.place == 0 && b.place == 0 {
            return Number::constant(value);
        }
        TAPE.with_borrow_mut(|tape| {
            tape.push([(a.place, along_a), (b.place, along_b)]);
            Number { value, place: tape.len() - 1 }
        })
    }

    /// The gradient of each of this many variables. With noise, what the loss does not use passes on a zero, which
    /// an infinite slope turns into NaN. PyTorch does that too, so there either result is right.
    pub fn gradient(self, variables: usize) -> Vec<Number> {
        let tape = TAPE.take();
        let mut sums = vec![(SEED.get() != 0).then_some(0.0); tape.len()];
        sums[self.place] = Some(1.0);
        for (place, operands) in tape.iter().enumerate().skip(1 + variables).rev() {
            let Some(sum) = sums[place] else { continue };
            for &(operand, slope) in operands {
                sums[operand] = Some(rounded(sums[operand].unwrap_or(0.0) + rounded(sum * slope)));
            }
        }
        sums[1..=variables].iter().map(|sum| Number::constant(sum.unwrap_or(0.0))).collect()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $value:expr, $along_a:expr, $along_b:expr;)*) => {$(
        impl $name for Number {
            type Output = Number;

            fn $method(self, other: Number) -> Number {
                let ($a, $b) = (self.value, other.value);
                Number::of(rounded($value), [(self, $along_a), (other, $along_b)])
            }
        }
    )*};
}

operators! {
    Add add |a, b| a + b, 1.0, 1.0;
    Sub sub |a, b| a - b, 1.0, -1.0;
    Mul mul |a, b| a * b, b, a;
    Div div |a, b| a / b, 1.0 / b, -a / b / b;
}
