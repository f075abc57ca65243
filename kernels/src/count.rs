//! Counts as floats.

use kernova::prelude::*;

/// The nearest float to a count. In a graph that is an `f32` for halves, where `as T` would round further.
#[kernel]
pub(crate) fn as_float<T: Float>(count: u32) -> T {
    // An `f32` holds each part exactly.
    T::from_f32((count & !0xFF) as f32) + T::from_f32((count & 0xFF) as f32)
}
