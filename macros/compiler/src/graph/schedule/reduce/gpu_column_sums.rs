//! Fuses column sums into a GPU's row reduction, while that has their terms in registers.
//!
//! The gradients of a norm's parameters are such sums. They keep their own stage, the next one, which then has only partial
//! sums left to combine, as if it had been split. Where this variant does not suit the sizes, that stage runs as usual.

use kernova_schedules::reduce::FusedColumnSums;

use super::finish_rows;
use super::gpu_rows::{KEPT, RowLayout, RowThreads, has_row_to_keep};
use crate::graph::plan::{Footprint, Kind, MAX_WRITTEN, Order};
use crate::graph::schedule::emit::{Emitter, Job, Lowering, Moves, Passes, Target, Variant, partials_buffer, walk};
use crate::graph::tensor::{Node, Op, Reduction};
use crate::ir::{Size, Space};

/// Each takes as many registers as a kept row.
const MAX_COLUMN_SUMS: usize = 2;

pub(crate) fn lower(stage: &mut Lowering, moves: Moves) {
    let Lowering { job, footprint, order, .. } = *stage;
    if stage.has_vectors()
        && has_row_to_keep(job)
        && let Some(column_sums) = find(job, order)
    {
        stage.add_widths(moves, |e, width| emit(e, footprint, order, width, &column_sums));
    }
}

/// The threads of a row go on to one row in each `splits`, and leave one split of each sum.
fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order, width: u32, column_sums: &[Node]) -> Variant {
    let (mut passes, layout) = (Passes::in_registers(e), RowLayout::new(e, width, false));
    let (rows, len, splits, ty) =
        (e.count(&order.dims), e.count(&order.over), e.tuning.active_splits, e.graph[column_sums[0]].prim.ty());
    let (partials, zero) = (partials_buffer(e, ty), e.b.u32(0));
    let space = Space::Local { len: Size::Literal(KEPT) };
    passes.column_sums = column_sums.iter().map(|&node| (node, e.array("column", ty, space.clone()))).collect();
    e.unrolled(KEPT, |e, place| {
        let nothing = e.b.constant(ty, 0);
        passes.column_sums.iter().for_each(|sum| e.store(sum.1, place, nothing));
    });
    let mut persistent = None;
    e.each(zero, rows, splits, |e, first| {
        let row = e.end_of(first, layout.item, rows);
        persistent = Some(RowThreads::persistent(e, &layout, footprint, order, row).keep_row(e, &passes));
    });
    let threads = RowThreads::persistent(e, &layout, footprint, order, zero);
    threads.each_trip(e, len, |e, [flat, place, exists]| {
        e.when(exists, |e| {
            for (&(_, sums), at) in passes.column_sums.iter().zip(0..) {
                let values: Vec<_> = (0..width).map(|step| e.load(sums, place + step)).collect();
                e.store_run(partials, (splits * at + layout.item) * len + flat, &values);
            }
        });
    });
    let schedule = FusedColumnSums(persistent.expect("a loop builds its body"));
    let variant = finish_rows(e, &passes, layout.group, schedule, (footprint, order));
    Variant { partials: vec![(ty, column_sums.len() as u32)], ..variant }
}

/// The terms of each of the next stage's reductions, in the order of its partials.
fn find(job: Job, order: &Order) -> Option<Vec<Node>> {
    let Job { graph, plan, stage } = job;
    let next = plan.stages.iter().skip_while(|other| !std::ptr::eq(*other, stage)).nth(1)?;
    if [stage.kind, next.kind] != [Kind::Reduce; 2] || stage.writes.len() >= MAX_WRITTEN {
        return None;
    }
    let footprint = Footprint::of_stage(graph, next, &plan.slots, None);
    let across = Order::of(graph, next, &footprint);
    let crosses = !across.along_rows && across.dims == order.over && across.over == order.dims;
    let own = Passes::on_chip(&Emitter::probe(job, Target::Gpu));
    let theirs = Passes::new(&mut Emitter::probe(Job { stage: next, ..job }, Target::Gpu));
    let ([reductions], [_]) = (&theirs.phases[..], &theirs.partials[..]) else { return None };
    let terms: Vec<Node> = reductions.iter().map(|&reduction| graph[reduction].operands[0]).collect();
    let is_sum = |&reduction: &Node| {
        matches!(graph[reduction].op, Op::Reduce(Reduction::Sum, _)) && graph[reduction].prim.is_float()
    };
    let suits = crosses && footprint.axes(&across.over).len() == 1 && !own.wide.is_empty() && theirs.wide.is_empty();
    (suits && reductions.len() <= MAX_COLUMN_SUMS && reductions.iter().all(is_sum) && are_at_hand(job, &terms))
        .then_some(terms)
}

/// They are element-wise work on what the stage reads and on its own reductions.
fn are_at_hand(Job { graph, stage, .. }: Job, terms: &[Node]) -> bool {
    let mut are_at_hand = true;
    walk(terms.iter().copied(), |node, pending| {
        let info = &graph[node];
        let is_known = stage.slot_of(node).is_some() || stage.reductions(graph).any(|reduction| reduction == node);
        if !is_known && (info.faults || !graph.is_scalar(node)) {
            are_at_hand &= info.op.is_elementwise() && !info.faults;
            pending.extend(&info.operands);
        }
    });
    are_at_hand
}
