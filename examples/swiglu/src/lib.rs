//! SwiGLU and its backward pass, each fused into one kernel. Nothing here knows of a framework.

use kernova::prelude::*;

#[kernel]
fn silu<T: Float>(x: T) -> T {
    // An exponent that is never positive cannot overflow, here or in the gradient.
    let (exponent, is_negative) = if x < T::ZERO { (x, true) } else { (-x, false) };
    let power = exponent.exp();
    x * (if is_negative { power } else { T::ONE }) * (T::ONE + power).recip()
}

graph! {
    /// `silu(gate) * up`, for arguments of one shape.
    pub fn forward<T: Float>(gate: T[..], up: T[..]) -> T[..] {
        silu(gate) * up
    }

    /// The gradients of `gate` and `up`, given that of the result.
    pub fn backward<T: Float>(gate: T[..], up: T[..], grad: T[..]) -> (T[..], T[..]) {
        let loss = (forward(gate, up) * grad).sum();
        (loss.grad(gate), loss.grad(up))
    }
}
