//! Lowers each stage to kernels. Sizes are known only at launch, so a stage has a few variants, and the runtime takes
//! the first that suits the device and the sizes.
//!
//! [`schedules`] is the one table that orders them. Each kind of stage has a folder, which builds its kernels with
//! [`emit`] and imports no other. The `kernova-schedules` crate has each schedule's name, constants and grid.

mod attention;
mod elementwise;
mod emit;
mod matmul;
mod reduce;
mod scan;
mod scatter;
mod stencil;
mod transpose;

#[cfg(test)]
mod tests;

use crate::graph::plan::{Attention, Footprint, Kind, Order, Plan, Stage};
use crate::graph::tensor::{Dim, Graph, Op, Scattering};
use emit::Moves::{Peeled, Scalars, Vectors};
use emit::Target::{Cpu, Gpu};
use emit::{Job, Lowering};

pub(crate) use emit::{Argument, Lowered, Target, Variant};

#[derive(Clone, Copy)]
enum Work {
    Elementwise,
    /// Reductions along an outer axis, and along the innermost one.
    Columns,
    Rows,
    Matmul,
    Attention,
    Scan,
    Scatter,
    ScatterAdd,
}

/// The schedules for some work, the most specific first. Each adds its variants only to a stage that can use them, and
/// the last one of a list suits all sizes.
fn schedules(work: Work, target: Target) -> &'static [fn(&mut Lowering)] {
    match (work, target) {
        (Work::Elementwise, Cpu) => &[transpose::cpu::lower, elementwise::cpu_flat::lower, elementwise::cpu::lower],
        (Work::Elementwise, Gpu) => &[
            |stage| transpose::gpu::lower(stage, Vectors),
            transpose::gpu_aligned::lower,
            |stage| transpose::gpu::lower(stage, Scalars),
            elementwise::gpu::lower,
        ],

        (Work::Columns, Cpu) => &[
            stencil::cpu::lower,
            matmul::cpu_grouped::lower,
            reduce::cpu_all_pairs::lower,
            elementwise::cpu_flat::lower,
            elementwise::cpu::lower,
        ],
        (Work::Columns, Gpu) => &[
            stencil::gpu_halo::lower,
            stencil::gpu_unrolled::lower,
            reduce::gpu_columns::lower,
            elementwise::gpu::lower,
        ],

        (Work::Rows, Cpu) => &[
            matmul::cpu_grouped::lower,
            reduce::cpu_all_pairs::lower,
            elementwise::cpu_flat::lower,
            reduce::cpu_short_rows::lower,
            stencil::cpu_filter_gradient::lower,
            reduce::cpu_rows::lower,
            elementwise::cpu::lower,
        ],
        // Whole vectors gain more than fused column sums do.
        (Work::Rows, Gpu) => &[
            |stage| with_size_one(stage, reduce::tail(stage)),
            stencil::gpu_filter_gradient::lower,
            |stage| reduce::gpu_column_sums::lower(stage, Vectors),
            |stage| reduce::gpu_rows::persistent(stage, Vectors),
            |stage| reduce::gpu_column_sums::lower(stage, Scalars),
            |stage| reduce::gpu_rows::persistent(stage, Peeled),
            |stage| reduce::gpu_rows::persistent(stage, Scalars),
            |stage| reduce::gpu_rows::looped(stage, Vectors),
            |stage| reduce::gpu_rows::looped(stage, Peeled),
            |stage| reduce::gpu_rows::looped(stage, Scalars),
        ],

        (Work::Matmul, Cpu) => &[
            reduce::cpu_short_rows::lower_matmul,
            |stage| with_size_one(stage, matmul::only_column(stage)),
            matmul::cpu::lower,
            as_reduction,
        ],
        (Work::Matmul, Gpu) => &[
            |stage| with_size_one(stage, matmul::only_column(stage)),
            matmul::gpu_tensor_cores::lower,
            matmul::gpu_fragments::lower,
            matmul::gpu::lower,
            as_reduction,
        ],

        (Work::Attention, Cpu) => &[attention::cpu::lower, attention::cpu_decoding::lower],
        (Work::Attention, Gpu) => {
            &[attention::gpu_tensor_cores::lower, attention::gpu::lower, attention::gpu_decoding::lower]
        }

        (Work::Scan, _) => &[scan::group::lower, scan::serial::lower],

        (Work::Scatter, Cpu) => &[elementwise::cpu::lower],
        (Work::Scatter, Gpu) => &[elementwise::gpu::lower],
        (Work::ScatterAdd, Cpu) => &[scatter::cpu_strips::lower, scatter::serial::lower],
        (Work::ScatterAdd, Gpu) => &[scatter::gpu_atomic::lower, scatter::serial::lower],
    }
}

pub(crate) fn lower(graph: &Graph, plan: &Plan, stage: &Stage) -> Lowered {
    let mut buffers: Vec<(usize, bool)> = Vec::new();
    for &(_, slot) in stage.reads.iter().chain(&stage.writes) {
        if !buffers.iter().any(|buffer| buffer.0 == slot) {
            buffers.push((slot, stage.writes.iter().any(|write| write.1 == slot)));
        }
    }
    let footprint = &Footprint::of_stage(graph, stage, &plan.slots, None);
    let order = &Order::of(graph, stage, footprint);
    let work = match stage.kind {
        Kind::Map => Work::Elementwise,
        Kind::Reduce => reduction(order),
        Kind::Matmul(node) if Attention::of(graph, stage, &plan.slots, node).is_some() => Work::Attention,
        Kind::Matmul(_) => Work::Matmul,
        Kind::Scan(_) => Work::Scan,
        Kind::Scatter(node) if matches!(graph[node].op, Op::Scatter(_, Scattering::Replace)) => Work::Scatter,
        Kind::Scatter(_) => Work::ScatterAdd,
        Kind::Entry(_) => unreachable!("an entry point has a launcher of its own"),
    };
    let (job, mut lowered) = (Job { graph, plan, stage }, Lowered { buffers, arguments: vec![], variants: vec![] });
    for target in [Cpu, Gpu] {
        let lowered = &mut lowered;
        run(&mut Lowering { job, footprint, order, target, unit: None, is_complete: false, lowered }, work);
    }
    lowered
}

fn run(stage: &mut Lowering, work: Work) {
    for lower in schedules(work, stage.target) {
        if !stage.is_complete {
            lower(stage);
        }
    }
}

fn reduction(order: &Order) -> Work {
    if order.along_rows { Work::Rows } else { Work::Columns }
}

fn as_reduction(stage: &mut Lowering) {
    run(stage, reduction(stage.order));
}

/// Adds the stage's reductions as they would be if a dimension had size one, where those go the other way.
fn with_size_one(stage: &mut Lowering, unit: Option<Dim>) {
    let Lowering { job, target, is_complete, .. } = *stage;
    let unit = unit.filter(|&dim| job.graph.fixed_size(dim).is_none_or(|size| size == 1));
    let Some(footprint) = &unit.and_then(|dim| stage.footprint.without(dim)) else { return };
    let order = &Order::of(job.graph, job.stage, footprint);
    if order.along_rows != stage.order.along_rows {
        as_reduction(&mut Lowering { job, footprint, order, target, unit, is_complete, lowered: stage.lowered });
    }
}
