//! The types that tensors hold, and how they become bytes.

use std::borrow::Cow;
use std::marker::PhantomData;

use half::{bf16, f16};

use crate::backend::cpu::{Stored, StoredBool};
use crate::descriptor::Format;

/// A type that a [`Tensor`](crate::Tensor) can hold.
///
/// These are `bool`, `f32`, `f16`, `bf16`, `f64`, the integers from `u8` and `i8` to `u64` and `i64`, arrays of
/// elements, glam's types, and `#[kernel]` structs and enums that are `Copy` and whose fields are elements. The trait is sealed.
///
/// A `bool` takes one byte. If other code leaves a byte there that is neither 0 nor 1, kernels take it as `true`, and
/// reading it to the host is an [`Error::InvalidElement`](crate::Error::InvalidElement).
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// #[derive(Clone, Copy)]
/// struct Particle {
///     position: [f32; 3],
///     id: u32,
/// }
///
/// let particles = Tensor::from_slice(&Device::cpu(), &[Particle { position: [0.0; 3], id: 7 }], [1])?;
/// assert_eq!(particles.to_vec()?[0].id, 7);
/// # kernova::Result::<()>::Ok(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "elements are `bool`, floats, integers of 8 to 64 bits other than `usize` and `isize`, arrays of them, \
            and `#[kernel]` structs and enums of these that are `Copy`"
)]
pub trait Element: Layout + Copy + Send + Sync + 'static {}

/// Where an element keeps its numbers.
///
/// # Safety
///
/// All bytes that `is_valid` accepts are a value of the type, and `DATA_BYTES` is its size only if it has no padding.
pub unsafe trait Layout: Sized {
    /// The type itself if it is a number. No kernel is generic over the others, so any type serves.
    type Stored: Stored;
    /// Absent from arrays and structs.
    const SCALAR_FORMAT: Option<Format> = None;
    /// The size of the smallest number inside.
    const SMALLEST_SCALAR: usize;
    /// Its size without padding.
    const DATA_BYTES: usize;

    /// Some bytes are no value of it, so those from a device or a file must be checked.
    const HAS_INVALID: bool = false;

    /// Two threads that write it at once could leave bytes that are no value: the tag of one variant and the fields of another.
    const TEARS: bool = false;

    /// Whether `bytes` start with a value of the type.
    fn is_valid(_bytes: &[u8]) -> bool {
        true
    }

    /// Writes each number at its offset in `bytes`, and leaves the padding alone.
    fn write_scalars(&self, bytes: &mut [u8]);
}

macro_rules! scalars {
    ($($ty:ty => $format:ident),*) => {$(
        // SAFETY: a number has no padding and no invalid bit pattern.
        unsafe impl Layout for $ty {
            type Stored = $ty;
            const SCALAR_FORMAT: Option<Format> = Some(Format::$format);
            const SMALLEST_SCALAR: usize = size_of::<$ty>();
            const DATA_BYTES: usize = size_of::<$ty>();

            fn write_scalars(&self, bytes: &mut [u8]) {
                bytes[..size_of::<$ty>()].copy_from_slice(&self.to_ne_bytes());
            }
        }

        impl Element for $ty {}
    )*};
}

scalars!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, i32 => I32, u32 => U32, i64 => I64, u64 => U64);
scalars!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);

// SAFETY: a `bool` is one byte, which is 0 or 1.
unsafe impl Layout for bool {
    type Stored = StoredBool;
    const SCALAR_FORMAT: Option<Format> = Some(Format::Bool);
    const SMALLEST_SCALAR: usize = 1;
    const DATA_BYTES: usize = 1;
    const HAS_INVALID: bool = true;

    #[inline]
    fn is_valid(bytes: &[u8]) -> bool {
        bytes[0] <= 1
    }

    fn write_scalars(&self, bytes: &mut [u8]) {
        bytes[0] = u8::from(*self);
    }
}

impl Element for bool {}

// SAFETY: an array adds no bytes to those of its elements.
unsafe impl<T: Element, const N: usize> Layout for [T; N] {
    type Stored = u8;
    const SMALLEST_SCALAR: usize = T::SMALLEST_SCALAR;
    const DATA_BYTES: usize = N * T::DATA_BYTES;
    const HAS_INVALID: bool = T::HAS_INVALID;
    const TEARS: bool = T::TEARS;

    fn is_valid(bytes: &[u8]) -> bool {
        (0..N).all(|index| T::is_valid(&bytes[index * size_of::<T>()..]))
    }

    fn write_scalars(&self, bytes: &mut [u8]) {
        write_all(self, bytes);
    }
}

impl<T: Element, const N: usize> Element for [T; N] {}

/// An element that is a row of other elements and nothing else: an array, or one of glam's types.
///
/// [`Tensor::as_flattened`](crate::Tensor::as_flattened) gives its parts.
///
/// # Safety
///
/// The type has the layout of `[Part; PARTS]`, apart from a greater alignment, and each such array is a value of it.
pub unsafe trait Flatten: Element {
    /// The type of each part.
    type Part: Element;
    /// How many parts there are.
    const PARTS: usize;
}

// SAFETY: it is that array.
unsafe impl<T: Element, const N: usize> Flatten for [T; N] {
    type Part = T;
    const PARTS: usize = N;
}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized> Layout for PhantomData<T> {
    type Stored = u8;
    const SMALLEST_SCALAR: usize = smallest(&[]);
    const DATA_BYTES: usize = 0;

    fn write_scalars(&self, _: &mut [u8]) {}
}

impl<T: ?Sized + Send + Sync + 'static> Element for PhantomData<T> {}

/// The least of the sizes of some numbers.
pub const fn smallest(sizes: &[usize]) -> usize {
    match sizes {
        [] => size_of::<u64>(),
        [first, rest @ ..] => {
            let rest = smallest(rest);
            if *first < rest { *first } else { rest }
        }
    }
}

/// The format of a type parameter's instance.
pub const fn format_of<T: Element>() -> Format {
    match T::SCALAR_FORMAT {
        Some(format) => format,
        None => panic!("a type parameter of a kernel must be a number, not an array or a struct"),
    }
}

/// The bits in which a number travels to a kernel.
#[inline]
pub fn to_bits<T: Element>(value: T) -> u64 {
    // SAFETY: only numbers and `bool` have a format, so each arm reads `T` as itself or as its bits.
    unsafe {
        match const { format_of::<T>() } {
            Format::Bool | Format::U8 => reinterpret::<T, u8>(value).into(),
            Format::U16 => reinterpret::<T, u16>(value).into(),
            Format::I8 => (reinterpret::<T, i8>(value) as u32).into(),
            Format::I16 => (reinterpret::<T, i16>(value) as u32).into(),
            Format::F16 => reinterpret::<T, f16>(value).to_f32().to_bits().into(),
            Format::BF16 => reinterpret::<T, bf16>(value).to_f32().to_bits().into(),
            Format::I32 | Format::U32 | Format::F32 => reinterpret::<T, u32>(value).into(),
            Format::I64 | Format::U64 | Format::F64 => reinterpret::<T, u64>(value),
        }
    }
}

/// The inverse of [`to_bits`].
#[inline]
pub fn from_bits<T: Element>(bits: u64) -> T {
    // SAFETY: as in `to_bits`.
    unsafe {
        match const { format_of::<T>() } {
            Format::Bool => reinterpret(bits != 0),
            Format::U8 | Format::I8 => reinterpret(bits as u8),
            Format::U16 | Format::I16 => reinterpret(bits as u16),
            Format::F16 => reinterpret(f16::from_f32(f32::from_bits(bits as u32))),
            Format::BF16 => reinterpret(bf16::from_f32(f32::from_bits(bits as u32))),
            Format::I32 | Format::U32 | Format::F32 => reinterpret(bits as u32),
            Format::I64 | Format::U64 | Format::F64 => reinterpret(bits),
        }
    }
}

/// # Safety
///
/// Both types have one size, and the bits are a value of `To`.
#[inline]
unsafe fn reinterpret<From, To>(value: From) -> To {
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&value) }
}

/// Refuses unless each `T` in memory can be read as a `U`.
pub(crate) fn require_reinterpretable<T: Element, U: Element>() -> crate::Result<()> {
    let reason = if size_of::<T>() != size_of::<U>() {
        "their sizes differ"
    } else if T::DATA_BYTES != size_of::<T>() {
        "the first has padding"
    } else if U::HAS_INVALID {
        "some bits are no value of the second"
    } else if align_of::<U>() > align_of::<T>() {
        "the second needs more alignment"
    } else {
        return Ok(());
    };
    let [from, to] = [std::any::type_name::<T>(), std::any::type_name::<U>()];
    Err(crate::Error::invalid_argument("reinterpret", format!("`{from}` cannot be read as `{to}`: {reason}")))
}

/// The bytes of some elements, with zeros for padding, which must not be read.
pub(crate) fn bytes_of<T: Element>(elements: &[T]) -> Cow<'_, [u8]> {
    if T::DATA_BYTES == size_of::<T>() {
        // SAFETY: there is no padding, so every byte is initialised.
        return Cow::Borrowed(unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) });
    }
    let mut bytes = vec![0; size_of_val(elements)];
    write_all(elements, &mut bytes);
    Cow::Owned(bytes)
}

/// The position of the first element in `bytes` that is no value of `T`.
pub(crate) fn first_invalid<T: Element>(bytes: &[u8]) -> Option<usize> {
    if !T::HAS_INVALID {
        return None;
    }
    bytes.chunks_exact(size_of::<T>().max(1)).position(|element| !T::is_valid(element))
}

fn write_all<T: Element>(elements: &[T], bytes: &mut [u8]) {
    for (index, element) in elements.iter().enumerate() {
        element.write_scalars(&mut bytes[index * size_of::<T>()..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Padded<T>(u8, T);
    crate::__private::structure!([T] [Padded<T>] [] { 0: u8, 1: T });

    #[repr(C)]
    #[expect(dead_code, reason = "it is enough that this compiles")]
    struct NoElement {
        letter: char,
    }
    crate::__private::structure!([] [NoElement] [] { letter: char });

    #[test]
    fn padding_is_written_as_zeros() {
        assert_eq!(*bytes_of(&[[Padded(7, u32::MAX)]]), [7, 0, 0, 0, 255, 255, 255, 255]);
        assert_eq!(<Padded<u32>>::SMALLEST_SCALAR, 1);
    }

    #[test]
    fn numbers_travel_zero_extended_in_their_wide_type() {
        assert_eq!(to_bits(-1i32), 0xFFFF_FFFF);
        assert_eq!(to_bits(f16::ONE), 0x3F80_0000);
        assert_eq!(from_bits::<bf16>(0xC000_0000), bf16::from_f32(-2.0));
        assert_eq!(from_bits::<i64>(to_bits(i64::MIN)), i64::MIN);
    }
}
