//! What the Rust that the CPU back end emits refers to.

// The user may have given these names to other types.
pub use core::primitive::{bool, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, usize};

pub use super::active::{All, Masked, Prefix};
pub use super::atomic::AtomicOp;
pub use super::collective::{Max, Min, Product, Reduction, Sum, prefix_sum, shuffle};
pub use super::entry::{Constants, Entry, Outline, Program};
pub use super::grid::{Group, Walk, subgroup_lanes, vector_count};
pub use super::lanes::{
    Divisor, Stride, below, first_lanes, has_next, linear, lines_ahead, lookahead, never, opaque, opaque_here,
    out_of_bounds, unlikely,
};
pub use super::local::Room;
pub use super::memory::{READ_ONLY, UNWATCHED, WRITABLE, buffer, limit_shared, table};
pub use super::microkernel::multiply_blocks;
pub use super::sanitizer::Site;
pub use super::simd::convert::{Stored, bitcast, cast, is_finite, is_nan, literal, pack, round_to, unpack};
pub use super::simd::one::One;
pub use super::simd::{Integer, Mask, Number, Real, Scalar, Simd, each, first, has, lane};
pub use super::speculation::{Backoff, lanes_before, lanes_in_period};
pub use super::worker::Worker;
pub use crate::{__kernova_with_vectors, bf16, f16};

pub mod math {
    pub use super::super::math::*;
}
