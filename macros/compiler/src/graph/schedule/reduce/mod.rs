//! Reductions in which several threads or lanes work on one row. The [passes](super::emit::Passes) are the same for all.

pub(super) mod cpu_all_pairs;
mod cpu_batches;
pub(super) mod cpu_rows;
pub(super) mod cpu_short_rows;
pub(super) mod gpu_column_sums;
pub(super) mod gpu_columns;
mod gpu_peeling;
pub(super) mod gpu_rows;

use kernova_schedules::Schedule;

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{Emitter, Flattening, Lowering, Passes, Variant, outer_and_last};
use crate::graph::tensor::Dim;
use crate::ir::GroupSize;

/// The inner dimension of a reduction on both sides of a kept axis, as over `N` and `..` of `[N, C, ..]`. If it has size
/// one, the reduction is down the columns.
pub(super) fn tail(&Lowering { job, footprint, order, .. }: &Lowering) -> Option<Dim> {
    let [tail] = Flattening::of(job, footprint, order)?.tail[..] else { return None };
    Some(tail)
}

/// Ends a kernel whose threads go along the rows.
fn finish_rows(
    e: &mut Emitter,
    passes: &Passes,
    size: GroupSize,
    schedule: impl Schedule + 'static,
    (footprint, order): (&Footprint, &Order),
) -> Variant {
    let [outer, inner] = outer_and_last(&footprint.axes(&order.over));
    passes.finish(e, size, schedule, [&order.dims, &[], &outer, &inner])
}
