//! Flash attention and its gradients, in which the scores exist only a tile at a time.
//!
//! A group owns some rows and columns of the result, and goes through the keys in chunks. For each it computes the inner
//! products, turns them into weights with an [online softmax](softmax), and adds those times the values to its sums.
//!
//! The stages of a gradient compute the scores again, and take the stored maximum from them. The least difference in how
//! two stages round a large score would become a large factor in its weight. Each schedule sums in an order of its own,
//! so all stages that share scores get one tiled schedule, whatever their counts of rows.

pub(super) mod cpu;
pub(super) mod cpu_decoding;
pub(super) mod gpu;
pub(super) mod gpu_decoding;
mod gpu_precision;
mod gpu_registers;
mod gpu_staging;
pub(super) mod gpu_tensor_cores;
mod gpu_weights;
mod intervals;
mod mask;
mod softmax;
mod tile;

use crate::graph::plan::{Attention, Inner, Kind};
use crate::graph::schedule::emit::Job;

fn attention_of(Job { graph, plan, stage }: Job) -> Option<Attention> {
    let Kind::Matmul(matmul) = stage.kind else { return None };
    Attention::of(graph, stage, &plan.slots, matmul)
}

/// The stage's attention, if it has rows to make tiles of, and whether other stages share its scores.
fn tiled(job: Job) -> Option<(Attention, bool)> {
    let attention = attention_of(job).filter(|attention| !attention.rows.is_empty())?;
    let is_shared = sharers(job, &attention).len() > 1;
    Some((attention, is_shared))
}

/// The stages that compute any of this one's inner products, itself included.
fn sharers<'a>(job: Job<'a>, attention: &Attention) -> Vec<(Job<'a>, Attention)> {
    let jobs = job.plan.stages.iter().map(|stage| Job { stage, ..job });
    let is_own = |other: &Inner| attention.inner.iter().any(|own| own.node == other.node);
    jobs.filter_map(|job| Some((job, attention_of(job)?))).filter(|(_, other)| other.inner.iter().any(is_own)).collect()
}
