//! A group for each line, if that lies along memory. On the CPU a group is one vector.

use kernova_schedules::scan::{GroupScan, SimdScan};
use kernova_schedules::{GPU_GROUP, Schedule};

use super::{KahanSum, Scan};
use crate::graph::schedule::emit::{Emitter, Lowering, Target, Variant, group_of};
use crate::ir::{Binary, Collective, GroupSize};

pub(crate) fn lower(stage: &mut Lowering) {
    let scan = Scan::of(stage);
    match stage.target {
        _ if stage.order.dims.last() != Some(&scan.dim) => {}
        Target::Cpu => stage.add(|e| emit(e, &scan, GroupSize::Subgroup, SimdScan)),
        Target::Gpu => stage.add(|e| emit(e, &scan, group_of(GPU_GROUP), GroupScan)),
    }
}

fn emit(e: &mut Emitter, scan: &Scan, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
    let (lines, len, info) = (e.count(&scan.others), e.size(scan.dim), &e.graph[scan.node]);
    e.each_item(lines, |e, line| {
        let line = e.point(&scan.footprint.axes(&scan.others), line);
        let (prefix, zero) = (KahanSum::new(e, info.prim.ty()), e.b.u32(0));
        e.each(zero, len, e.lanes, |e, start| {
            let left = e.eval(len - start);
            let (step, is_inside) = (e.eval(start + e.lane), e.eval(e.lane.below(left)));
            let point = line.with(scan.dim, scan.position(e, step));
            let value = e.or_zero(is_inside, info.prim.ty(), |e| e.value(info.operands[0], &point));
            let (before, earlier) = (e.b.collective(Collective::GroupPrefixSum, value), e.b.get(prefix.sum));
            let (within, all) = (e.eval(before + value), e.b.collective(Collective::Group(Binary::Add), value));
            let sum = e.eval(earlier + within);
            prefix.add(e, all);
            e.when(is_inside, |e| e.write_result(scan.node, &point, sum));
        });
    });
    e.finish(size, schedule, [&scan.others, &[], &[], &[scan.dim]])
}
