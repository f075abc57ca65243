//! One lane of plain Rust, which defines what each operation means.
//!
//! It computes the values that all lanes share, and whole kernels in unoptimised builds, under the
//! sanitizer, and on processors with no instruction set of their own here.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use kernova_macros::inline_in_release;

use super::{Integer, Kind, Mask, Number, Real, Scalar, Simd, reinterpret};

/// The instruction set of every processor.
pub struct One;

impl Simd for One {
    const LANES: usize = 1;
    type Mask = bool;
    type U32 = u32;
    type I32 = i32;
    type U64 = u64;
    type I64 = i64;
    type F32 = f32;
    type F64 = f64;
    type Array<T: Copy> = [T; 1];

    #[inline]
    unsafe fn call<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline(never)]
    unsafe fn call_outlined<R>(code: impl FnOnce() -> R) -> R {
        code()
    }

    #[inline_in_release]
    unsafe fn load_racy<T: Copy>(from: *const T) -> [T; 1] {
        // SAFETY: the caller makes the same promise.
        [unsafe { load_racy(from) }]
    }

    #[inline_in_release]
    unsafe fn store_racy<T: Copy>(to: *mut T, [value]: [T; 1]) {
        // SAFETY: the caller makes the same promise.
        unsafe { store_racy(to, value) }
    }
}

/// Loads a number that another thread may be writing.
///
/// # Safety
/// `from` is readable, and aligned to the size of `T`.
#[inline_in_release]
pub(in super::super) unsafe fn load_racy<T: Copy>(from: *const T) -> T {
    // SAFETY: each atomic has the size of `T`.
    unsafe {
        match size_of::<T>() {
            1 => reinterpret((*from.cast::<AtomicU8>()).load(Relaxed)),
            2 => reinterpret((*from.cast::<AtomicU16>()).load(Relaxed)),
            4 => reinterpret((*from.cast::<AtomicU32>()).load(Relaxed)),
            _ => reinterpret((*from.cast::<AtomicU64>()).load(Relaxed)),
        }
    }
}

/// Stores a number that another thread may be using.
///
/// # Safety
/// `to` is writable, and aligned to the size of `T`.
#[inline_in_release]
pub(in super::super) unsafe fn store_racy<T: Copy>(to: *mut T, value: T) {
    // SAFETY: each atomic has the size of `T`.
    unsafe {
        match size_of::<T>() {
            1 => (*to.cast::<AtomicU8>()).store(reinterpret(value), Relaxed),
            2 => (*to.cast::<AtomicU16>()).store(reinterpret(value), Relaxed),
            4 => (*to.cast::<AtomicU32>()).store(reinterpret(value), Relaxed),
            _ => (*to.cast::<AtomicU64>()).store(reinterpret(value), Relaxed),
        }
    }
}

/// Defines functions, one a row. Arguments have the type `Self` unless the row says otherwise.
macro_rules! rows {
    ($($name:ident($($argument:ident $(: $ty:ty)?),*) $(-> $output:ty)? = $body:expr;)*) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn $name($($argument: super::one::rows!(@or_self $($ty)?)),*) -> super::one::rows!(@or_self $($output)?) {
            $body
        }
    )*};
    (@or_self) => { Self };
    (@or_self $ty:ty) => { $ty };
}
pub(super) use rows;

impl Mask for bool {
    const ALL: bool = true;
    const NONE: bool = false;

    rows! {
        bits(a) -> u32 = a as u32;
        from_bits(bits: u32) = bits & 1 != 0;
        and(a, b) = a & b;
        or(a, b) = a | b;
        xor(a, b) = a ^ b;
        not(a) = !a;
        without(a, b) = a & !b;
        any(a) -> bool = a;
        all(a) -> bool = a;
    }
}

macro_rules! scalar {
    ($ty:ident, $kind:ident, $bits:ty, $neutral:expr, { $($number:tt)* }) => {
        impl Number for $ty {
            type Simd = One;
            type Scalar = $ty;

            rows! {
                splat(number) = number;
                select(mask: bool, a, b) = if mask { a } else { b };
                equal(a, b) -> bool = a == b;
                less(a, b) -> bool = a < b;
                less_equal(a, b) -> bool = a <= b;
                $($number)*
            }
        }

        #[inline_in_release]
        impl Scalar for $ty {
            const KIND: Kind = Kind::$kind;
            const NEUTRAL: [$ty; 4] = $neutral;
            type In<S: Simd> = S::$kind;

            fn wide_bits(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()).into()
            }

            fn from_wide_bits(bits: u64) -> $ty {
                $ty::from_ne_bytes((bits as $bits).to_ne_bytes())
            }

            fn cast<To: Scalar>(self) -> To {
                match To::KIND {
                    Kind::U32 => reinterpret(self as u32),
                    Kind::I32 => reinterpret(self as i32),
                    Kind::U64 => reinterpret(self as u64),
                    Kind::I64 => reinterpret(self as i64),
                    Kind::F32 => reinterpret(self as f32),
                    Kind::F64 => reinterpret(self as f64),
                }
            }
        }
    };
}

/// One in place of zero.
macro_rules! nonzero {
    ($number:ident) => {{
        let number = $number | ($number == 0) as Self;
        if const { cfg!(debug_assertions) } {
            number
        } else {
            // SAFETY: a zero has had a bit set.
            unsafe { std::num::NonZero::new_unchecked(number) }.get()
        }
    }};
}

macro_rules! integer {
    ($ty:ident, $kind:ident, $bits:ty, $abs:expr) => {
        scalar!($ty, $kind, $bits, [0, $ty::MAX, $ty::MIN, 1], {
            add(a, b) = a.wrapping_add(b);
            sub(a, b) = a.wrapping_sub(b);
            mul(a, b) = a.wrapping_mul(b);
            // A branch on the divisor would have LLVM copy the loops around it.
            div(a, b) = a.wrapping_div(nonzero!(b));
            neg(a) = a.wrapping_neg();
            abs(a) = $abs(a);
            min(a, b) = if a < b { a } else { b };
            max(a, b) = if a > b { a } else { b };
        });

        impl Integer for $ty {
            rows! {
                and(a, b) = a & b;
                or(a, b) = a | b;
                xor(a, b) = a ^ b;
                not(a) = !a;
                rem(a, b) = a.wrapping_rem(nonzero!(b));
                reverse_bits(a) = a.reverse_bits();
                shl(a, by: u32) = a.wrapping_shl(by);
                shr(a, by: u32) = a.wrapping_shr(by);
                count_ones(a) -> u32 = a.count_ones();
                leading_zeros(a) -> u32 = a.leading_zeros();
                trailing_zeros(a) -> u32 = a.trailing_zeros();
            }
        }
    };
}

macro_rules! float {
    ($ty:ident, $kind:ident, $bits:ty) => {
        scalar!($ty, $kind, $bits, [-0.0, $ty::NAN, $ty::NAN, 1.0], {
            add(a, b) = a + b;
            sub(a, b) = a - b;
            mul(a, b) = a * b;
            div(a, b) = a / b;
            neg(a) = -a;
            abs(a) = a.abs();
            // Rust's own leave the sign of a zero open, and every lane count must agree.
            min(a, b) = if a < b || b.is_nan() { a } else { b };
            max(a, b) = if a > b || b.is_nan() { a } else { b };
        });

        impl Real for $ty {
            rows! {
                floor(a) = a.floor();
                ceil(a) = a.ceil();
                trunc(a) = a.trunc();
                round_ties_even(a) = a.round_ties_even();
                sqrt(a) = a.sqrt();
                mul_add(a, b, c) = a.mul_add(b, c);
                copysign(a, b) = a.copysign(b);
            }
        }
    };
}

integer!(u32, U32, u32, std::convert::identity);
integer!(i32, I32, u32, i32::wrapping_abs);
integer!(u64, U64, u64, std::convert::identity);
integer!(i64, I64, u64, i64::wrapping_abs);
float!(f32, F32, u32);
float!(f64, F64, u64);
