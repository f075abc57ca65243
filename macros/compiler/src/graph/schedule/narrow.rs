//! The variants for sizes at which a stage's usual walk would leave most lanes idle, because the axis that they go
//! along is short or has size one. Each is in every build of its stage, so only stages that can need it get it.

use super::folds::Folding;
use super::{Job, Lowered, Target, short_rows};
use crate::graph::plan::{Footprint, Kind, Order, Sides};
use crate::graph::tensor::Dim;

/// The CPU's walk for a short innermost axis.
pub(super) fn walks(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    if lowered.unit.is_some() {
        return;
    }
    let has_rows = job.stage.kind == Kind::Reduce && order.along_rows && !order.dims.is_empty();
    if let Some(folding) = Folding::of(job, footprint, order) {
        lowered.add(job, Target::Cpu, |emitter| folding.emit(emitter, footprint));
    } else if has_rows && may_be_short(job, &order.over) && !slides(footprint, &order.over) {
        lowered
            .add(job, Target::Cpu, |emitter| short_rows::on_cpu(emitter, footprint, [&order.dims, &[], &order.over]));
    }
}

/// A product that is small but for its rows, and one with a single column, whose depth then lies along memory.
pub(super) fn products(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order, sides: &Sides) {
    if slides(footprint, &[&order.dims[..], &order.over].concat()) {
        return;
    }
    if may_be_short(job, &order.over) && may_be_short(job, &sides.columns) {
        let dims = [&[&sides.batch[..], &sides.rows].concat()[..], &sides.columns, &order.over];
        lowered.add(job, Target::Cpu, |emitter| short_rows::on_cpu(emitter, footprint, dims));
    }
    if let (&[column], false) = (&sides.columns[..], order.along_rows) {
        with_size_one(job, lowered, footprint, order, column);
    }
}

/// A reduction on both sides of a kept axis, as over `N` and `..` of `[N, C, ..]`, is down the columns if the inner
/// side is empty. The CPU folds such a tail.
pub(super) fn without_tail(job: Job, lowered: &mut Lowered, footprint: &Footprint, order: &Order) {
    if let (Some(&[tail]), true) = (footprint.axes(&order.over).get(1).map(Vec::as_slice), order.along_rows)
        && Folding::of(job, footprint, order).is_some()
    {
        let first = lowered.variants.len();
        with_size_one(job, lowered, footprint, order, tail);
        let added = lowered.variants.split_off(first);
        lowered.variants.extend(added.into_iter().filter(|variant| variant.target == Target::Gpu));
    }
}

/// Adds the stage's walks as they would be without `dim`, if those go the other way.
fn with_size_one(job: Job, lowered: &mut Lowered, footprint: &Footprint, usual: &Order, dim: Dim) {
    let may_be_one = job.graph.fixed_size(dim).is_none_or(|size| size == 1);
    let Some(footprint) = footprint.without(dim).filter(|_| may_be_one) else { return };
    let order = Order::of(job.graph, job.stage, &footprint);
    if order.along_rows != usual.along_rows {
        lowered.unit = Some(dim);
        super::walks(job, lowered, &footprint, &order);
        lowered.unit = None;
    }
}

fn may_be_short(job: Job, dims: &[Dim]) -> bool {
    job.graph.fixed_count(dims).is_none_or(|count| count <= short_rows::LONGEST_STORED)
}

/// Windows have schedules of their own.
fn slides(footprint: &Footprint, dims: &[Dim]) -> bool {
    dims.iter().any(|&dim| footprint.slides_along(dim))
}
