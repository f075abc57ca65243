//! Tiled matmuls (GEMM), with fused producers, a fused epilogue, and split-K.
//!
//! A convolution is an implicit GEMM: its im2col operand is computed a block at a time, and never stored.

pub(super) mod cpu;
pub(super) mod cpu_grouped;
pub(super) mod gpu;
mod gpu_fetch;
pub(super) mod gpu_fragments;
mod gpu_swizzle;
pub(super) mod gpu_tensor_cores;
mod tile;

use kernova_schedules::matmul::Fallback;

use crate::graph::plan::{Order, Sides};
use crate::graph::schedule::emit::{Lowering, has_window};
use crate::graph::tensor::Dim;

/// The dimension of the columns, if the matmul would read its depth along memory were there only one column.
pub(super) fn only_column(stage: &Lowering) -> Option<Dim> {
    let Lowering { footprint, order, .. } = stage;
    let [column] = sides(stage).columns[..] else { return None };
    (!order.along_rows && !has_window(footprint, &order.dims) && !has_window(footprint, &order.over)).then_some(column)
}

fn sides(Lowering { job, .. }: &Lowering) -> Sides {
    Sides::of(job.graph, job.stage, &job.plan.slots)
}

/// A reduction's threads would be idle along a side that is short, so the tiles keep that case.
fn fallback(order: &Order, sides: &Sides) -> Fallback {
    let lane = order.dims.last().filter(|_| !order.along_rows);
    let [rows, columns] = [&sides.rows, &sides.columns].map(|side| !lane.is_some_and(|lane| side.contains(lane)));
    Fallback { rows, columns }
}
