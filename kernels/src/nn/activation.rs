//! Activations of whole tensors.
//!
//! Each backward is the gradient of `(f(x) * grad).sum()`. The sum itself is never computed.

use kernova::prelude::*;

use super::scalar;

graph! {
    /// [`scalar::relu`] of each element. A graph.
    pub fn relu<T: Float>(x: T[..]) -> T[..] {
        scalar::relu(x)
    }

    /// The gradient of the input of [`relu`]. `x` may be its input or its output. A graph.
    pub fn relu_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        if x <= 0.0 { 0.0 } else { grad }
    }

    /// [`scalar::leaky_relu`] of each element. PyTorch's default slope is 0.01. A graph.
    pub fn leaky_relu<T: Float>(x: T[..], negative_slope: impl Into<f64>) -> T[..] {
        scalar::leaky_relu(x, negative_slope)
    }

    /// The gradient of the input of [`leaky_relu`]. A graph.
    pub fn leaky_relu_backward<T: Float>(grad: T[..], x: T[..], negative_slope: impl Into<f64>) -> T[..] {
        (leaky_relu(x, negative_slope) * grad).sum().grad(x)
    }

    /// [`scalar::sigmoid`] of each element. A graph.
    pub fn sigmoid<T: Float>(x: T[..]) -> T[..] {
        scalar::sigmoid(x)
    }

    /// The gradient of the input of [`sigmoid`]. A graph.
    pub fn sigmoid_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        (sigmoid(x) * grad).sum().grad(x)
    }

    /// The hyperbolic tangent of each element. A graph.
    pub fn tanh<T: Float>(x: T[..]) -> T[..] {
        x.tanh()
    }

    /// The gradient of the input of [`tanh`]. A graph.
    pub fn tanh_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        (tanh(x) * grad).sum().grad(x)
    }

    /// [`scalar::silu`] of each element. A graph.
    pub fn silu<T: Float>(x: T[..]) -> T[..] {
        scalar::silu(x)
    }

    /// The gradient of the input of [`silu`]. A graph.
    pub fn silu_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        (silu(x) * grad).sum().grad(x)
    }

    /// [`scalar::gelu`] of each element. A graph.
    pub fn gelu<T: Float>(x: T[..]) -> T[..] {
        scalar::gelu(x)
    }

    /// The gradient of the input of [`gelu`]. A graph.
    pub fn gelu_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        (gelu(x) * grad).sum().grad(x)
    }

    /// [`scalar::gelu_tanh`] of each element: PyTorch's `gelu(x, approximate="tanh")`. A graph.
    pub fn gelu_tanh<T: Float>(x: T[..]) -> T[..] {
        scalar::gelu_tanh(x)
    }

    /// The gradient of the input of [`gelu_tanh`]. A graph.
    pub fn gelu_tanh_backward<T: Float>(grad: T[..], x: T[..]) -> T[..] {
        (gelu_tanh(x) * grad).sum().grad(x)
    }
}
