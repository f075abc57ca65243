//! Random numbers from a counter.
//!
//! Each element's bits are a hash of the seed, the number of the draw and the element's position, so
//! they depend on neither the device nor the order in which threads run.

use kernova::Result;
use kernova::prelude::*;

use crate::count::as_float;
use crate::shape::blame;

/// A seeded stream of random tensors. Each call of [`rand`], [`randn`] or [`dropout`](crate::nn::dropout) takes
/// the next, and a clone repeats the rest of the stream.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::ops::{Generator, rand};
///
/// let (device, mut generator) = (Device::cpu(), Generator::new(42));
/// let first = rand::<f32>(&device, [4], &mut generator)?.to_vec()?;
/// assert_ne!(rand::<f32>(&device, [4], &mut generator)?.to_vec()?, first);
/// assert_eq!(rand::<f32>(&device, [4], &mut Generator::new(42))?.to_vec()?, first);
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generator {
    seed: u64,
    draws: u64,
}

impl Generator {
    /// The start of the stream for this seed.
    pub fn new(seed: u64) -> Generator {
        Generator { seed, draws: 0 }
    }

    pub(crate) fn next_key(&mut self) -> (u32, u32) {
        let Generator { seed, draws } = *self;
        self.draws += 1;
        threefry(seed as u32, (seed >> 32) as u32, draws as u32, (draws >> 32) as u32)
    }
}

/// Numbers spread evenly over `[0, 1)`, with the same bits on every device.
pub fn rand<T: Float>(device: &Device, shape: impl AsRef<[usize]>, generator: &mut Generator) -> Result<Tensor<T>> {
    // More digits than the type holds could round up to one.
    let is_exact = |digits: &u32| T::from_f64(1.0 - 0.5f64.powi(*digits as i32)) < T::ONE;
    let digits = (1..=f64::MANTISSA_DIGITS).take_while(is_exact).count() as u32;
    let (key0, key1) = generator.next_key();
    let mut result = Tensor::zeros(device, shape)?;
    uniform(&mut result, key0, key1, digits).map_err(blame("rand"))?;
    Ok(result)
}

/// Numbers from the normal distribution with mean 0 and variance 1. Halves are computed in `f32`.
///
/// Every device draws the same bits, and may round the logarithm and cosine of them differently.
pub fn randn<T: Float>(device: &Device, shape: impl AsRef<[usize]>, generator: &mut Generator) -> Result<Tensor<T>> {
    let (key0, key1) = generator.next_key();
    let mut result = Tensor::zeros(device, shape)?;
    let drawn = match const { size_of::<T>() < 4 } {
        true => normal::<T, true>(&mut result, key0, key1),
        false => normal::<T, false>(&mut result, key0, key1),
    };
    drawn.map_err(blame("randn"))?;
    Ok(result)
}

/// 64 random bits for a key and a counter, by Threefry-2x32 with 20 rounds. A `#[kernel]` function.
///
/// It needs only 32-bit additions, rotations and exclusive ors, which every device has.
#[kernel]
pub fn threefry(key0: u32, key1: u32, counter0: u32, counter1: u32) -> (u32, u32) {
    let key2 = key0 ^ key1 ^ 0x1BD1_1BDA;
    let state = (counter0.wrapping_add(key0), counter1.wrapping_add(key1));
    let state = four_rounds(state, (13, 15, 26, 6), key1, key2.wrapping_add(1));
    let state = four_rounds(state, (17, 29, 16, 24), key2, key0.wrapping_add(2));
    let state = four_rounds(state, (13, 15, 26, 6), key0, key1.wrapping_add(3));
    let state = four_rounds(state, (17, 29, 16, 24), key1, key2.wrapping_add(4));
    four_rounds(state, (13, 15, 26, 6), key2, key0.wrapping_add(5))
}

#[kernel]
fn four_rounds(state: (u32, u32), turns: (u32, u32, u32, u32), key0: u32, key1: u32) -> (u32, u32) {
    let round = |(a, b): (u32, u32), turn: u32| (a.wrapping_add(b), b.rotate_left(turn) ^ a.wrapping_add(b));
    let (a, b) = round(round(round(round(state, turns.0), turns.1), turns.2), turns.3);
    (a.wrapping_add(key0), b.wrapping_add(key1))
}

const TWO_TO_MINUS_32: f32 = 1.0 / 4_294_967_296.0;

#[kernel]
fn uniform<T: Float>(result: &mut [T], key0: u32, key1: u32, digits: u32) {
    let (high, low) = threefry(key0, key1, global_id() as u32, 0);
    let fraction = |bits: u32| T::from_f32(bits as f32 * TWO_TO_MINUS_32);
    result[global_id()] = if digits <= 24 {
        fraction(high & (u32::MAX << (32 - digits)))
    } else {
        // An `f64` is put together from pieces that an `f32` holds exactly: 24, 8 and 21 bits.
        let tail = fraction(low & (u32::MAX << 11)) * T::from_f32(TWO_TO_MINUS_32);
        fraction(high & !0xFF) + fraction(high & 0xFF) + tail
    };
}

#[kernel]
fn normal<T: Float, const IS_HALF: bool>(result: &mut [T], key0: u32, key1: u32) {
    let (first, second) = threefry(key0, key1, global_id() as u32, 0);
    result[global_id()] =
        if IS_HALF { T::from_f32(box_muller::<f32>(first, second)) } else { box_muller::<T>(first, second) };
}

#[kernel]
fn box_muller<T: Float>(first: u32, second: u32) -> T {
    // The half keeps the logarithm finite.
    let uniform = (as_float::<T>(first) + T::from_f32(0.5)) * T::from_f32(TWO_TO_MINUS_32);
    // The factor is `2 pi / 2^32`.
    let angle = as_float::<T>(second) * T::from_f64(1.462_918_079_267_159_6e-9);
    (T::from_f32(-2.0) * uniform.ln()).sqrt() * angle.cos()
}
