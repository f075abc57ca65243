//! Operations on each element of one tensor.

use kernova::prelude::*;

graph! {
    /// `x + other`. A graph.
    pub fn add_scalar<T: Float>(x: T[..], other: T) -> T[..] {
        x + other
    }

    /// `x * other`. A graph.
    pub fn mul_scalar<T: Float>(x: T[..], other: T) -> T[..] {
        x * other
    }

    /// `e` to the power of each element. A graph.
    pub fn exp<T: Float>(x: T[..]) -> T[..] {
        x.exp()
    }

    /// The natural logarithm of each element. A graph.
    pub fn log<T: Float>(x: T[..]) -> T[..] {
        x.ln()
    }

    /// Each element to a power. A negative element needs a whole exponent, or gives NaN. A graph.
    pub fn powf<T: Float>(x: T[..], exponent: T) -> T[..] {
        x.powf(exponent)
    }

    /// The square root of each element. A graph.
    pub fn sqrt<T: Float>(x: T[..]) -> T[..] {
        x.sqrt()
    }
}
