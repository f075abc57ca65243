//! The activations of one number, as `#[kernel]` functions: for your own kernels, graphs and host code.

use kernova::prelude::*;

/// `x` if it is positive or NaN, and otherwise zero.
#[kernel]
pub fn relu<T: Float>(x: T) -> T {
    if x <= T::ZERO { T::ZERO } else { x }
}

/// `x` if it is positive, and otherwise `x * negative_slope`.
#[kernel]
pub fn leaky_relu<T: Float>(x: T, negative_slope: T) -> T {
    if x > T::ZERO { x } else { x * negative_slope }
}

/// `1 / (1 + exp(-x))`.
#[kernel]
pub fn sigmoid<T: Float>(x: T) -> T {
    // An exponent that is never positive cannot overflow, here or in the gradient.
    let is_negative = x < T::ZERO;
    let small = (if is_negative { x } else { -x }).exp();
    // On a GPU this reciprocal takes a quarter of the instructions of a division.
    (if is_negative { small } else { T::ONE }) * (T::ONE + small).recip()
}

/// `x * sigmoid(x)`, also known as swish.
#[kernel]
pub fn silu<T: Float>(x: T) -> T {
    x * sigmoid(x)
}

/// `x` times the chance that a standard normal number is less than `x`.
#[kernel]
pub fn gelu<T: Float>(x: T) -> T {
    T::from_f32(0.5) * x * (T::ONE + (x * T::from_f32(0.5).sqrt()).erf())
}

/// The approximation of [`gelu`] by `tanh`.
#[kernel]
pub fn gelu_tanh<T: Float>(x: T) -> T {
    // `(1 + tanh(u)) / 2` is `sigmoid(2 u)`, which is cheaper and does not cancel. The factor is `2 sqrt(2 / pi)`.
    x * sigmoid(T::from_f64(1.595_769_121_605_730_8) * x * (T::ONE + T::from_f64(0.044715) * x * x))
}
