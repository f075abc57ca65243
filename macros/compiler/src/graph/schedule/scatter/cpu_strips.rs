//! The CPU's scatter of whole lines, as in an embedding's gradient. A group adds its strip of each line in turn, so it
//! goes through memory in order, and no two groups meet.

use kernova_schedules::scatter::StripScatter;

use super::scatter_of;
use crate::graph::schedule::emit::{Lowering, split_axes};
use crate::graph::tensor::{overlap, without};
use crate::ir::GroupSize;

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, .. } = *stage;
    let (scatter, dim) = scatter_of(job);
    let (info, own) = (&job.graph[scatter], without(&job.graph[scatter].dims, &[dim]));
    let (axes, rest) = (footprint.axes(&own), footprint.order(&without(&job.stage.dims, &own), None));
    let (outer, axis) = split_axes(&axes);
    if info.dims.last() == Some(&dim) || overlap(&job.graph[info.operands[1]].dims, axis) {
        return;
    }
    stage.add(|e| {
        let ([lines, len, count], zero) = ([&outer.concat(), axis, &rest].map(|dims| e.count(dims)), e.b.u32(0));
        let (_, origin, extent) = e.tile_at(e.group, [lines, len], [e.tuning.batch, e.tuning.width]);
        e.up_to(extent[0], 1, |e, line| {
            let line = e.point(outer, origin[0] + line);
            e.each_point(&footprint.axes(&rest), zero, count, |e, point, _| {
                let fixed = line.and(point);
                e.hoist(&[scatter], &fixed);
                e.each_of(extent[1], |e, place| {
                    let point = fixed.and(&e.along(axis, origin[1] + place));
                    e.write(&e.stage.writes, &[point]);
                });
            });
        });
        e.finish(GroupSize::Subgroup, StripScatter, [&outer.concat(), axis, &[], &rest])
    });
    stage.is_complete = true;
}
