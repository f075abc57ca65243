//! Turns numbers into unsigned keys that have their order. It works on bits, so a device needs no 64-bit types.

use std::any::type_name;

use kernova::prelude::*;
use kernova::{Error, Result, View};

const SIGN: u32 = 1 << 31;

/// Whether a type is one of some others.
macro_rules! is {
    ($type:ty: $($other:ty),*) => { [$(std::any::TypeId::of::<$other>()),*].contains(&std::any::TypeId::of::<$type>()) };
}

pub(super) use is;

/// The keys of some numbers. That of a narrow number lies in the top bits of a word.
pub(super) struct Keys<'a, T> {
    numbers: &'a View<'a, T>,
    /// The high word of infinity, or zero for an integer.
    infinity: u32,
    /// The bits to invert in the high and the low word, for a signed integer and for a descending order.
    flips: [u32; 2],
}

impl<'a, T: Element> Keys<'a, T> {
    pub fn new(numbers: &'a View<'a, T>, descending: bool) -> Result<Self> {
        let (infinity, sign) = match () {
            () if is!(T: bool, u8, u16, u32, u64) => (0, 0),
            () if is!(T: i8, i16, i32, i64) => (0, SIGN),
            () if is!(T: f16) => (u32::from(f16::INFINITY.to_bits()) << 16, 0),
            () if is!(T: bf16, f32) => (f32::INFINITY.to_bits(), 0),
            () if is!(T: f64) => ((f64::INFINITY.to_bits() >> 32) as u32, 0),
            () => return Err(Error::invalid_argument("sort", format!("`{}` is not a number type", type_name::<T>()))),
        };
        let flip = if descending { u32::MAX } else { 0 };
        Ok(Keys { numbers, infinity, flips: [sign ^ flip, flip] })
    }

    pub fn high_words(&self) -> Result<Tensor<u32>> {
        self.words(0)
    }

    /// Only numbers of 64 bits have them.
    pub fn low_words(&self) -> Result<Option<Tensor<u32>>> {
        (size_of::<T>() == 8).then(|| self.words(1)).transpose()
    }

    fn words(&self, word: usize) -> Result<Tensor<u32>> {
        let Keys { numbers, infinity, flips } = *self;
        let mut keys = Tensor::zeros(numbers.device(), [numbers.len()])?;
        if const { size_of::<T>() == 1 } {
            keys_of_8_bits(&numbers.reinterpret()?, infinity, flips[0], &mut keys)?;
        } else if const { size_of::<T>() == 2 } {
            keys_of_16_bits(&numbers.reinterpret()?, infinity, flips[0], &mut keys)?;
        } else if const { size_of::<T>() == 4 } {
            keys_of_32_bits(&numbers.reinterpret()?, infinity, flips[0], &mut keys)?;
        } else {
            keys_of_64_bits(&numbers.reinterpret()?, infinity, flips[word], word == 0, &mut keys)?;
        }
        Ok(keys)
    }
}

/// The high and low words of a number's key, before any flips.
#[kernel]
fn key(high: u32, low: u32, infinity: u32) -> (u32, u32) {
    // A low word that is not zero acts as one more bit of the high one.
    let magnitude = (high << 1) | u32::from(low != 0);
    if infinity == 0 {
        (high, low)
    } else if magnitude > infinity << 1 {
        (u32::MAX, u32::MAX)
    } else if (high >= SIGN) & (magnitude != 0) {
        (!high, !low)
    } else {
        (high | SIGN, low)
    }
}

macro_rules! narrow_keys {
    ($($name:ident: $bits:ident << $shift:literal),*) => {$(
        #[kernel]
        fn $name(numbers: &[$bits], infinity: u32, flip: u32, keys: &mut [u32]) {
            keys[global_id()] = key(u32::from(numbers[global_id()]) << $shift, 0, infinity).0 ^ flip;
        }
    )*};
}

narrow_keys!(keys_of_8_bits: u8 << 24, keys_of_16_bits: u16 << 16, keys_of_32_bits: u32 << 0);

#[kernel]
fn keys_of_64_bits(numbers: &[[u32; 2]], infinity: u32, flip: u32, is_high: bool, keys: &mut [u32]) {
    let [low, high] = numbers[global_id()];
    let (high, low) = key(high, low, infinity);
    keys[global_id()] = (if is_high { high } else { low }) ^ flip;
}
