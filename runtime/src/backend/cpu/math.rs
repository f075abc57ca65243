//! The float functions, for vectors of either float type.
//!
//! They are expanded here from the compiler's table, so that no kernel repeats their bodies. One body
//! serves every lane count, so a function gives the same bits for a scalar as for a lane.

#![allow(clippy::approx_constant, reason = "the compiler prints each constant as a literal")]

use super::generated::*;
use super::simd::{Kind, from_fn, optimized, reinterpret};

kernova_macros::math_functions!();
