//! The rows.
//!
//! WGSL promises little for its own transcendental functions (`sin` has no bound outside ±π, `atan` may
//! be 4096 ulp off, `tanh` overflows), and drivers disagree on its `round`, so it gets the portable
//! bodies. Its bounds are wider where a body divides or takes a root, since a driver need not round
//! those correctly.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::{Cpu, Row, Wgsl};
use crate::ir::Math;
use crate::scalar::{Num, power};

macro_rules! table {
    (@partials $values:tt $($partial:expr),*) => {
        &[$(|values| {
            #[allow(unused_variables)]
            let &$values = values else { unreachable!("callers pass the arguments and the result") };
            $partial
        }),*]
    };
    ($(
        $variant:ident($($argument:ident),*) -> $result:ident:
        $cuda:literal, $wgsl:ident $(($spelling:literal))?, $cpu:ident, $ulps:expr, [$($partial:expr),*];
    )*) => {
        pub(super) fn row(function: Math) -> &'static Row {
            match function {
                $(Math::$variant => &const {
                    Row {
                        cuda: [concat!($cuda, "f"), $cuda],
                        wgsl: Wgsl::$wgsl $(($spelling))?,
                        cpu: Cpu::$cpu,
                        ulps: $ulps,
                        partials: table!(@partials [$($argument,)* $result] $($partial),*),
                    }
                }),*
            }
        }
    };
}

table! {
    // The signature; CUDA's name; how WGSL and the CPU compute it; the bounds; the partial derivatives.
    Floor(x) -> y: "floor", NativeF32("floor"), Native, [0, 0], [];
    Ceil(x) -> y: "ceil", NativeF32("ceil"), Native, [0, 0], [];
    Trunc(x) -> y: "trunc", NativeF32("trunc"), Native, [0, 0], [];
    Round(x) -> y: "round", Portable, Portable, [0, 0], [];
    RoundTiesEven(x) -> y: "rint", Portable, Native, [0, 0], [];
    Copysign(x, s) -> y: "copysign", Portable, Native, [0, 0], [sign(x) * sign(s)];
    MulAdd(a, b, c) -> y: "fma", Native("fma"), Native, [0, 0], [b, a, c.literal(1.0)];
    Rem(x, d) -> y: "fmod", Portable, Portable, [0, 0], [x.literal(1.0), of(Math::RoundTiesEven, (y - x) / d)];

    Sqrt(x) -> y: "sqrt", Native("sqrt"), Native, [0, 5], [y.literal(0.5) / y];
    Cbrt(x) -> y: "cbrt", Portable, Portable, [2, 3], [(y * y * 3.0).recip()];
    Hypot(a, b) -> y: "hypot", Portable, Portable, [4, 7], [share(a, y), share(b, y)];
    Powf(x, p) -> y: "pow", Portable, PortableF32, [5, 6], [power_by_base(x, p), power_by_exponent(x, y)];

    Exp(x) -> y: "exp", Portable, Portable, [3, 3], [finite(y)];
    Exp2(x) -> y: "exp2", Portable, Portable, [3, 3], [finite(y) * LN_2];
    ExpM1(x) -> y: "expm1", Portable, Portable, [3, 3], [finite(of(Math::Exp, x))];
    Ln(x) -> y: "log", Portable, Portable, [2, 2], [x.recip()];
    Ln1p(x) -> y: "log1p", Portable, Portable, [3, 4], [(x + 1.0).recip()];
    Log2(x) -> y: "log2", Portable, Portable, [3, 3], [x.literal(LOG2_E) / x];
    Log10(x) -> y: "log10", Portable, Portable, [4, 4], [x.literal(LOG10_E) / x];

    Sin(x) -> y: "sin", Portable, PortableF32, [4, 4], [of(Math::Cos, x)];
    Cos(x) -> y: "cos", Portable, PortableF32, [4, 4], [-of(Math::Sin, x)];
    Tan(x) -> y: "tan", Portable, PortableF32, [6, 8], [y * y + 1.0];
    Asin(x) -> y: "asin", Portable, Portable, [3, 12], [cosine_from(x).recip()];
    Acos(x) -> y: "acos", Portable, Portable, [3, 8], [-cosine_from(x).recip()];
    Atan(x) -> y: "atan", Portable, Portable, [3, 5], [(x * x + 1.0).recip()];
    Atan2(a, b) -> y: "atan2", Portable, Portable, [4, 6], [turn(b, a), -turn(a, b)];

    Sinh(x) -> y: "sinh", Portable, Portable, [4, 5], [finite(of(Math::Cosh, x))];
    Cosh(x) -> y: "cosh", Portable, Portable, [3, 4], [finite(of(Math::Sinh, x))];
    Tanh(x) -> y: "tanh", Portable, Portable, [5, 7], [y.literal(1.0) - y * y];
    Asinh(x) -> y: "asinh", Portable, Portable, [4, 8], [hypot(x, x.literal(1.0)).recip()];
    Acosh(x) -> y: "acosh", Portable, Portable, [5, 10], [(sqrt(x - 1.0) * sqrt(x + 1.0)).recip()];
    Atanh(x) -> y: "atanh", Portable, Portable, [4, 8], [one_less_square(x).recip()];
    Erf(x) -> y: "erf", Portable, Portable, [5, 5], [of(Math::Exp, -(x * x)) * FRAC_2_SQRT_PI];
}

fn of(function: Math, x: Num) -> Num {
    x.math(function, &[])
}

fn sqrt(x: Num) -> Num {
    x.math(Math::Sqrt, &[])
}

fn hypot<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    a.math(Math::Hypot, &[b])
}

fn sign(x: Num) -> Num {
    x.literal(1.0).math(Math::Copysign, &[x])
}

/// Stands a large number in for a slope that overflowed. In `1 / (1 + exp(-x))` the chain rule then
/// multiplies zero by that number, where infinity would give NaN.
fn finite(slope: Num) -> Num {
    slope.abs().eq(f64::INFINITY).select(slope.literal(f64::from(f32::MAX)).math(Math::Copysign, &[slope]), slope)
}

/// `1 - x²`, without cancelling near ±1.
fn one_less_square(x: Num) -> Num {
    (x.literal(1.0) - x) * (x + 1.0)
}

fn cosine_from(sine: Num) -> Num {
    sqrt(one_less_square(sine))
}

/// `side / length`, or zero at the origin, as for `abs`.
fn share<'a>(side: Num<'a>, length: Num<'a>) -> Num<'a> {
    length.ne(0.0).select(side / length, 0.0)
}

/// `a / (a² + b²)`, without overflow.
fn turn<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    let length = hypot(a, b);
    share(share(a, length), length)
}

/// Not `p * y / x`, which fails at zero.
fn power_by_base<'a>(x: Num<'a>, p: Num<'a>) -> Num<'a> {
    let lowered = p.as_float().map_or_else(|| p - 1.0, |p| x.literal(p - 1.0));
    p.ne(0.0).select(p * power(x, lowered), 0.0)
}

/// Zero to any positive power is zero, so its slope is too.
fn power_by_exponent<'a>(x: Num<'a>, y: Num<'a>) -> Num<'a> {
    x.ne(0.0).select(finite(y * of(Math::Ln, x)), 0.0)
}
