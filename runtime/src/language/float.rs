//! The trait that makes a kernel generic over the four float types.

use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use half::{bf16, f16};

use crate::Element;

/// Declares or defines the methods that `f32` and `f64` have in `std`. A definition computes in
/// `$wide` and rounds once.
macro_rules! methods {
    ($($wide:ident)?) => {
        methods! { @each [$($wide)?]
            abs() floor() ceil() trunc() round() round_ties_even() fract() signum() recip() sqrt() cbrt()
            exp() exp2() exp_m1() ln() ln_1p() log2() log10() to_degrees() to_radians()
            sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh()
            min(other) max(other) copysign(sign) powf(n) log(base) hypot(other) atan2(other) midpoint(other)
            div_euclid(rhs) rem_euclid(rhs) mul_add(a, b) clamp(min, max)
        }
        methods! { @tests [$($wide)?] is_nan is_finite is_infinite is_sign_positive is_sign_negative }
    };
    (@each [] $($name:ident($($argument:ident),*))*) => {$(
        #[doc = concat!("As [`f32::", stringify!($name), "`].")]
        fn $name(self $(, $argument: Self)*) -> Self;
    )*};
    (@each [$wide:ident] $($name:ident($($argument:ident),*))*) => {$(
        #[inline]
        fn $name(self $(, $argument: Self)*) -> Self {
            <Self as Float>::from_f64($wide::$name($wide::from(self) $(, $wide::from($argument))*).into())
        }
    )*};
    (@tests [] $($name:ident)*) => {$(
        #[doc = concat!("As [`f32::", stringify!($name), "`].")]
        fn $name(self) -> bool;
    )*};
    (@tests [$wide:ident] $($name:ident)*) => {$(
        #[inline]
        fn $name(self) -> bool {
            $wide::$name($wide::from(self))
        }
    )*};
}

/// `f16`, `bf16`, `f32` or `f64`. `f16` and `bf16` compute each operation in `f32` and round the result.
///
/// A literal is not a `T`, so convert it with [`from_f32`](Float::from_f32).
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn halve<T: Float>(values: &mut [T]) {
///     values[global_id()] *= T::from_f32(0.5);
/// }
///
/// let mut values = Tensor::from_slice(&Device::cpu(), &[bf16::ONE], [1])?;
/// halve(&mut values)?;
/// assert_eq!(values.to_vec()?[0].to_f32(), 0.5);
/// # kernova::Result::<()>::Ok(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not `f16`, `bf16`, `f32` or `f64`")]
pub trait Float:
    Element
    + sealed::Float
    + Debug
    + Display
    + Default
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + Sum
    + for<'a> Sum<&'a Self>
    + Product
    + for<'a> Product<&'a Self>
{
    /// Positive zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;

    /// The nearest value of this type.
    fn from_f32(value: f32) -> Self;
    /// The nearest value of this type. In half precision, the nearest to the nearest `f32`.
    fn from_f64(value: f64) -> Self;
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
    /// The same value as an `f64`.
    fn to_f64(self) -> f64;
    /// As [`f32::powi`].
    fn powi(self, n: i32) -> Self;
    /// As [`f32::is_normal`], by the limits of this type.
    fn is_normal(self) -> bool;

    /// As [`f32::is_subnormal`], by the limits of this type.
    fn is_subnormal(self) -> bool {
        self.is_finite() && !self.is_normal() && self != Self::ZERO
    }

    /// As [`f32::sin_cos`].
    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    /// The error function.
    fn erf(self) -> Self {
        Self::from_f64(libm::erf(self.to_f64()))
    }

    methods!();
}

mod sealed {
    pub trait Float {}
}

macro_rules! floats {
    ($($ty:ident in $wide:ident: $zero:expr, $one:expr, $from_f32:expr, $from_f64:expr;)*) => {$(
        impl sealed::Float for $ty {}

        impl Float for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            const INFINITY: Self = $ty::INFINITY;
            const NEG_INFINITY: Self = $ty::NEG_INFINITY;
            const NAN: Self = $ty::NAN;

            #[inline]
            fn from_f32(value: f32) -> Self {
                $from_f32(value)
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }

            #[inline]
            fn to_f32(self) -> f32 {
                $wide::from(self) as f32
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline]
            fn powi(self, n: i32) -> Self {
                <Self as Float>::from_f64($wide::from(self).powi(n).into())
            }

            #[inline]
            fn is_normal(self) -> bool {
                $ty::is_normal(self)
            }

            methods!($wide);
        }
    )*};
}

// The `half` crate's own `from_f64` rounds differently from one host to the next.
floats! {
    f16 in f32: f16::ZERO, f16::ONE, f16::from_f32, |value| f16::from_f32(value as f32);
    bf16 in f32: bf16::ZERO, bf16::ONE, bf16::from_f32, |value| bf16::from_f32(value as f32);
    f32 in f32: 0.0, 1.0, f32::from, |value| value as f32;
    f64 in f64: 0.0, 1.0, f64::from, f64::from;
}
