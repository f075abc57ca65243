//! What all schedules use to build a kernel. Nothing here knows of a particular schedule.

mod access;
mod accumulators;
mod arithmetic;
mod emitter;
mod evaluate;
mod expr;
mod fragments;
mod loops;
mod lowering;
mod online_softmax;
mod packing;
mod padding;
mod passes;
mod row_cache;
mod short_axes;
mod tensor_cores;
mod unrolling;
mod welford;

pub(crate) use accumulators::*;
pub(crate) use emitter::*;
pub(crate) use evaluate::walk;
pub(crate) use expr::*;
pub(crate) use fragments::{Fragments, only_f16};
pub(crate) use loops::*;
pub(crate) use lowering::*;
pub(crate) use packing::*;
pub(crate) use passes::*;
pub(crate) use row_cache::*;
pub(crate) use short_axes::*;
pub(crate) use tensor_cores::*;
pub(crate) use unrolling::*;
pub(crate) use welford::*;
