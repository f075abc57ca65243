//! A group for each line, or each split of one, if that lies along memory. On the CPU a group is one vector.

use kernova_schedules::scan::{GroupScan, SimdScan};
use kernova_schedules::{GPU_GROUP, Schedule};

use super::{Lines, Scan};
use crate::graph::schedule::emit::{Emitter, Lowering, Target, Variant, group_of};
use crate::ir::{Binary, Collective, GroupSize};

pub(crate) fn lower(stage: &mut Lowering) {
    let scan = Scan::of(stage);
    match stage.target {
        _ if scan.has_factors || stage.order.dims.last() != Some(&scan.dim) => {}
        Target::Cpu => stage.add(|e| emit(e, &scan, GroupSize::Subgroup, SimdScan)),
        Target::Gpu => stage.add(|e| emit(e, &scan, group_of(GPU_GROUP), GroupScan)),
    }
}

fn emit(e: &mut Emitter, scan: &Scan, size: GroupSize, schedule: impl Schedule + 'static) -> Variant {
    let (lines, info) = (Lines::new(e, scan, size), &e.graph[scan.node]);
    let items = lines.count(e);
    e.each_item(items, |e, item| {
        lines.run(e, item, |e, line, (first, end), prefix| {
            e.each(first, end, e.lanes, |e, start| {
                let left = e.eval(end - start);
                let (step, is_inside) = (e.eval(start + e.lane), e.eval(e.lane.below(left)));
                let point = line.with(scan.dim, scan.position(e, step));
                let value = e.or_zero(is_inside, info.prim.ty(), |e| e.value(info.operands[0], &point));
                let (before, earlier) = (e.b.collective(Collective::GroupPrefixSum, value), e.b.get(prefix.sum));
                let (within, all) = (e.eval(before + value), e.b.collective(Collective::Group(Binary::Add), value));
                let sum = e.eval(earlier + within);
                prefix.add(e, all);
                e.when(is_inside, |e| e.write_result(scan.node, &point, sum));
            });
        })
    });
    lines.finish(e, schedule)
}
