//! A thread for each line.

use kernova_schedules::scan::SerialScan;

use super::{KahanSum, Scan};
use crate::graph::schedule::emit::{Emitter, Lowering, Variant};
use crate::ir::GroupSize;

pub(crate) fn lower(stage: &mut Lowering) {
    let scan = Scan::of(stage);
    stage.add(|e| emit(e, &scan));
}

fn emit(e: &mut Emitter, scan: &Scan) -> Variant {
    let (len, info) = (e.size(scan.dim), &e.graph[scan.node]);
    let line = e.point(&scan.footprint.axes(&scan.others), e.thread);
    let prefix = KahanSum::new(e, info.prim.ty());
    e.up_to(len, 1, |e, step| {
        let point = line.with(scan.dim, scan.position(e, step));
        let value = e.value(info.operands[0], &point);
        let sum = prefix.add(e, value);
        e.write_result(scan.node, &point, sum);
    });
    e.finish(GroupSize::Open, SerialScan, [&scan.others, &[], &[], &[scan.dim]])
}
