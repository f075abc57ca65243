//! A GPU's thread for each value, which it adds with an atomic. Only `f32` has those.

use kernova_schedules::scatter::AtomicScatter;

use super::scatter_of;
use crate::graph::schedule::emit::Lowering;
use crate::ir::GroupSize;
use crate::scalar::Prim;

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    let narrow = match job.graph[scatter_of(job).0].element {
        Some(Prim::F32) => Some(Vec::new()),
        Some(Prim::Wide(param)) if job.graph.type_params[usize::from(param)].float => Some(vec![(param, 4)]),
        _ => None,
    };
    stage.add_narrow(narrow, |e| {
        e.is_atomic = true;
        let point = e.point(&footprint.axes(&order.dims), e.thread);
        e.write(&e.stage.writes, &[point]);
        e.finish(GroupSize::Open, AtomicScatter, [&order.dims, &[], &[], &[]])
    });
}
