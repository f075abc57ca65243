//! Conversions between the computing types, and to and from the formats of memory.

use half::{bf16, f16};
use kernova_macros::inline_in_release;

use super::one::One;
use super::{Integer, Kind, Mask, MaskOf, Number, Scalar, Simd, from_fn, lane, optimized, reinterpret};

/// Rust's `as`.
#[inline_in_release]
pub fn cast<To: Scalar, V: Number>(a: V) -> To::In<V::Simd> {
    if const { V::Simd::LANES == 1 } {
        return reinterpret(reinterpret::<V, V::Scalar>(a).cast::<To>());
    }
    optimized!(
        V::Simd,
        match (V::Scalar::KIND, To::KIND) {
            (Kind::U32 | Kind::I32, Kind::U32 | Kind::I32)
            | (Kind::U64 | Kind::I64, Kind::U64 | Kind::I64)
            | (Kind::F32, Kind::F32)
            | (Kind::F64, Kind::F64) => reinterpret(a),
            (Kind::I32, Kind::F32) => reinterpret(V::Simd::i32_to_f32(reinterpret(a))),
            (Kind::F32, Kind::I32) => reinterpret(V::Simd::f32_to_i32(reinterpret(a))),
            (Kind::U32, Kind::F32) => reinterpret(V::Simd::u32_to_f32(reinterpret(a))),
            (Kind::F32, Kind::U32) => reinterpret(V::Simd::f32_to_u32(reinterpret(a))),
            (Kind::F32, Kind::F64) => reinterpret(V::Simd::f32_to_f64(reinterpret(a))),
            (Kind::F64, Kind::F32) => reinterpret(V::Simd::f64_to_f32(reinterpret(a))),
            _ => from_fn(|at| lane(a, at).cast()),
        }
    )
}

#[inline_in_release]
pub fn bitcast<To: Scalar, V: Number>(a: V) -> To::In<V::Simd> {
    reinterpret(a)
}

/// The literal `number` of a type parameter.
#[inline_in_release]
pub fn literal<W: Scalar>(number: f64) -> W {
    number.cast()
}

#[inline_in_release]
pub fn is_nan<V: Number>(a: V) -> MaskOf<V> {
    Mask::not(V::equal(a, a))
}

#[inline_in_release]
pub fn is_finite<V: Number>(a: V) -> MaskOf<V> {
    V::less(V::abs(a), V::splat(literal(f64::INFINITY)))
}

/// A type in which memory holds numbers. It has no padding, and any bits are valid.
pub trait Stored: Copy + 'static {
    /// The type in which kernels compute them.
    type Wide: Scalar + Stored<Wide = Self::Wide>;

    fn widen<S: Simd>(stored: S::Array<Self>) -> Wide<Self, S>;
    /// Rounds floats to the nearest, ties to even, and truncates integers.
    fn narrow<S: Simd>(wide: Wide<Self, S>) -> S::Array<Self>;
}

pub type Wide<F, S> = <<F as Stored>::Wide as Scalar>::In<S>;

#[inline_in_release]
pub(in super::super) fn widen_one<F: Stored>(stored: F) -> F::Wide {
    reinterpret(F::widen::<One>([stored]))
}

#[inline_in_release]
pub(in super::super) fn narrow_one<F: Stored>(wide: F::Wide) -> F {
    F::narrow::<One>(reinterpret(wide))[0]
}

/// What a store as `F` and a load would give.
#[inline_in_release]
pub fn round_to<F: Stored, V: Number<Scalar = F::Wide>>(a: V) -> V {
    reinterpret(F::widen::<V::Simd>(F::narrow::<V::Simd>(reinterpret(a))))
}

/// The bits of `a` as the 16-bit float `F`.
#[inline_in_release]
pub fn pack<F: Stored<Wide = f32>, S: Simd>(a: S::F32) -> S::U32 {
    S::widen_u16(reinterpret(F::narrow::<S>(a)))
}

/// The 16-bit float `F` in the low bits of `a`.
#[inline_in_release]
pub fn unpack<F: Stored<Wide = f32>, S: Simd>(a: S::U32) -> S::F32 {
    F::widen::<S>(reinterpret(S::narrow_u16(a)))
}

macro_rules! stored_as_computed {
    ($($ty:ty),*) => {$(
        #[inline_in_release]
        impl Stored for $ty {
            type Wide = $ty;

            fn widen<S: Simd>(stored: S::Array<$ty>) -> Wide<$ty, S> {
                reinterpret(stored)
            }

            fn narrow<S: Simd>(wide: Wide<$ty, S>) -> S::Array<$ty> {
                reinterpret(wide)
            }
        }
    )*};
}

stored_as_computed!(u32, i32, u64, i64, f32, f64);

#[inline_in_release]
impl Stored for u8 {
    type Wide = u32;

    fn widen<S: Simd>(stored: S::Array<u8>) -> S::U32 {
        S::widen_u8(stored)
    }

    fn narrow<S: Simd>(wide: S::U32) -> S::Array<u8> {
        S::narrow_u8(wide)
    }
}

#[inline_in_release]
impl Stored for u16 {
    type Wide = u32;

    fn widen<S: Simd>(stored: S::Array<u16>) -> S::U32 {
        S::widen_u16(stored)
    }

    fn narrow<S: Simd>(wide: S::U32) -> S::Array<u16> {
        S::narrow_u16(wide)
    }
}

macro_rules! stored_with_sign {
    ($($ty:ty: $unsigned:ty),*) => {$(
        #[inline_in_release]
        impl Stored for $ty {
            type Wide = i32;

            fn widen<S: Simd>(stored: S::Array<$ty>) -> S::I32 {
                let sign: S::U32 = Number::splat(1 << (<$ty>::BITS - 1));
                reinterpret(Number::sub(Integer::xor(<$unsigned as Stored>::widen::<S>(reinterpret(stored)), sign), sign))
            }

            fn narrow<S: Simd>(wide: S::I32) -> S::Array<$ty> {
                reinterpret(<$unsigned as Stored>::narrow::<S>(reinterpret(wide)))
            }
        }
    )*};
}

stored_with_sign!(i8: u8, i16: u16);

/// The byte of a `bool`, which may hold anything. All but zero are true.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct StoredBool(u8);

#[inline_in_release]
impl Stored for StoredBool {
    type Wide = u32;

    fn widen<S: Simd>(stored: S::Array<StoredBool>) -> S::U32 {
        Number::min(S::widen_u8(reinterpret(stored)), Number::splat(1))
    }

    fn narrow<S: Simd>(wide: S::U32) -> S::Array<StoredBool> {
        reinterpret(S::narrow_u8(Number::min(wide, Number::splat(1))))
    }
}

#[inline_in_release]
impl Stored for f16 {
    type Wide = f32;

    fn widen<S: Simd>(stored: S::Array<f16>) -> S::F32 {
        S::f16_to_f32(reinterpret(stored))
    }

    fn narrow<S: Simd>(wide: S::F32) -> S::Array<f16> {
        reinterpret(S::f32_to_f16(wide))
    }
}

#[inline_in_release]
impl Stored for bf16 {
    type Wide = f32;

    fn widen<S: Simd>(stored: S::Array<bf16>) -> S::F32 {
        reinterpret(Integer::shl(S::widen_u16(reinterpret(stored)), Number::splat(16)))
    }

    fn narrow<S: Simd>(wide: S::F32) -> S::Array<bf16> {
        let (bits, sixteen): (S::U32, S::U32) = (reinterpret(wide), Number::splat(16));
        let is_odd = Integer::and(Integer::shr(bits, sixteen), Number::splat(1));
        let rounded = Number::add(bits, Number::add(is_odd, Number::splat(0x7fff)));
        // Rounding a NaN could carry into its sign, or leave an infinity.
        let quiet = Integer::or(bits, Number::splat(0x40_0000));
        reinterpret(S::narrow_u16(Integer::shr(Number::select(is_nan(wide), quiet, rounded), sixteen)))
    }
}
