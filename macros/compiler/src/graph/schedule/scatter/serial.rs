//! A thread adds all that lands in its own elements, so no two threads meet. A CPU is faster so than with atomics.

use kernova_schedules::scatter::SerialScatter;

use super::scatter_of;
use crate::graph::schedule::emit::Lowering;
use crate::graph::tensor::without;
use crate::ir::GroupSize;

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, .. } = *stage;
    let (scatter, dim) = scatter_of(job);
    let own = without(&job.graph[scatter].dims, &[dim]);
    let rest = footprint.order(&without(&job.stage.dims, &own), None);
    stage.add(|e| {
        let (zero, count) = (e.b.u32(0), e.count(&rest));
        let line = e.point(&footprint.axes(&own), e.thread);
        e.each_point(&footprint.axes(&rest), zero, count, |e, point, _| e.write(&e.stage.writes, &[line.and(point)]));
        e.finish(GroupSize::Open, SerialScatter, [&own, &[], &[], &rest])
    });
}
