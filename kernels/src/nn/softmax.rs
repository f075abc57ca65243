//! Softmax along the last axis. A tensor of shape `[]` counts as one row of one element.

use kernova::prelude::*;

graph! {
    /// Probabilities along the last axis. `-inf` gives 0, and a row of nothing else gives NaN. A graph.
    pub fn softmax<T: Float>(x: T[.., D?]) -> T[.., D?] {
        x.softmax(D)
    }

    /// The gradient of the input of [`softmax`]. A graph.
    pub fn softmax_backward<T: Float>(grad: T[.., D?], x: T[.., D?]) -> T[.., D?] {
        (softmax(x) * grad).sum().grad(x)
    }

    /// The logarithm of [`softmax`], without its underflow. A graph.
    pub fn log_softmax<T: Float>(x: T[.., D?]) -> T[.., D?] {
        x.log_softmax(D)
    }

    /// The gradient of the input of [`log_softmax`]. A graph.
    pub fn log_softmax_backward<T: Float>(grad: T[.., D?], x: T[.., D?]) -> T[.., D?] {
        (log_softmax(x) * grad).sum().grad(x)
    }
}
