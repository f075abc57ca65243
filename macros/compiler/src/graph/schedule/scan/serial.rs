//! A thread for each line, or each split of one.

use kernova_schedules::scan::SerialScan;

use super::{Lines, Scan};
use crate::graph::schedule::emit::{Emitter, Lowering, Target, Variant};
use crate::ir::GroupSize;

pub(crate) fn lower(stage: &mut Lowering) {
    let scan = Scan::of(stage);
    stage.add(|e| emit(e, &scan));
}

fn emit(e: &mut Emitter, scan: &Scan) -> Variant {
    let (lines, info) = (Lines::new(e, scan, GroupSize::Open), &e.graph[scan.node]);
    lines.run(e, e.thread, |e, line, (start, end), prefix| {
        if scan.has_factors {
            e.recurrence(scan.node, line, end, |e, point, value| e.write_result(scan.node, point, value));
            return;
        }
        e.each(start, end, 1, |e, step| {
            let point = line.with(scan.dim, scan.position(e, step));
            let value = e.value(info.operands[0], &point);
            let sum = prefix.add(e, value);
            e.write_result(scan.node, &point, sum);
        });
    });
    lines.finish(e, SerialScan { filling: if e.target == Target::Cpu { 256 } else { 1 << 16 } })
}
