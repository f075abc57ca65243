//! The CPU's reduction for all pairs of a row and a column, as in distances, kernel matrices and min-plus products.
//!
//! It is tiled like a matmul. What the columns contribute is packed once, so that the lanes can go along them, and each
//! vector of it then meets several rows in registers.

use kernova_schedules::MOST_LANES;
use kernova_schedules::reduce::AllPairs;

use crate::graph::plan::{Footprint, Kind};
use crate::graph::schedule::emit::{
    Axis, EachElement, Emitter, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap, Variant, has_window, walk,
};
use crate::graph::tensor::{Dim, Node, Op, overlap, without};
use crate::ir::{GroupSize, Memory, Value};

const ROWS: u32 = 4;
const MAX_PACKED: usize = 4;

struct Pairs {
    batch: Vec<Dim>,
    rows: Vec<Dim>,
    columns: Axis,
    /// The latest values that are the same for all rows.
    packed: Vec<Node>,
}

/// Some rows, and a column for each lane.
struct Block<'a> {
    rows: Rows,
    over: &'a [Axis],
    panels: &'a [(Node, Memory)],
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    if let Some(pairs) = Pairs::of(stage) {
        stage.add(|e| pairs.emit(e, footprint, &order.over));
    }
}

impl Pairs {
    fn of(&Lowering { job, footprint, order, target, unit, .. }: &Lowering) -> Option<Pairs> {
        let (graph, stage, e) = (job.graph, job.stage, Emitter::probe(job, target));
        let passes = Passes::on_chip(&e);
        let lane = *job.plan.slots[stage.writes.first()?.1].axes.last()?;
        if stage.kind != Kind::Reduce || unit.is_some() || !passes.wide.is_empty() || has_window(footprint, &order.over)
        {
            return None;
        }
        let (terms, mut sources) = (passes.work(&e).concat(), Vec::new());
        walk(terms.iter().copied(), |node, pending| match e.eager_operands(node) {
            _ if !graph[node].data || !overlap(&graph[node].dims, &stage.over) => {}
            operands if operands.is_empty() || matches!(graph[node].op, Op::Gather(_)) => sources.push(node),
            operands => pending.extend(operands),
        });
        let (right, left): (Vec<Node>, Vec<Node>) = sources.iter().partition(|&&node| graph[node].dims.contains(&lane));
        let rows = right.iter().fold(order.dims.clone(), |rows, &node| without(&rows, &graph[node].dims));
        if right.is_empty() || !left.iter().any(|&node| overlap(&graph[node].dims, &rows)) {
            return None;
        }
        let mut packed = Vec::new();
        walk(terms, |node, pending| match &graph[node].dims {
            dims if !dims.contains(&lane) || !overlap(dims, &stage.over) => {}
            dims if overlap(dims, &rows) => pending.extend(e.eager_operands(node)),
            _ => packed.extend((packed.len() < MAX_PACKED).then_some(node)),
        });
        let axes = footprint.axes(&footprint.order(&without(&stage.dims, &rows), Some(lane)));
        let (columns, batch) = axes.split_last()?;
        Some(Pairs { batch: batch.concat(), rows, columns: columns.clone(), packed })
    }

    /// A group has one tile.
    fn emit(&self, e: &mut Emitter, footprint: &Footprint, over: &[Dim]) -> Variant {
        let (passes, [batch_axes, row_axes, over_axes]) =
            (Passes::on_chip(e), [&self.batch, &self.rows, over].map(|dims| footprint.axes(dims)));
        let panel = |&node: &Node| e.shared_for("panel", node, AllPairs::DEEPEST * MOST_LANES);
        let panels: Vec<_> = self.packed.iter().map(panel).collect();
        let ([height, width, depth], zero) = ([&self.rows, &self.columns, over].map(|dims| e.count(dims)), e.b.u32(0));
        let (number, origin, extent) = e.tile_at(e.group, [height, width], [e.tuning.batch, e.tuning.width]);
        let batch = e.point(&batch_axes, number);
        e.each_point(&over_axes, zero, depth, |e, position, flat| {
            e.each_of(extent[1], |e, place| {
                let point = batch.and(position).and(&e.along(&self.columns, origin[1] + place));
                let index = e.eval(flat * e.tuning.width + place);
                e.stash(&panels, &point, index);
            });
        });
        e.b.barrier();
        e.up_to(extent[0], ROWS, |e, top| {
            // The last row is repeated to fill a block. All of a block's results are computed before any is stored.
            let lines =
                (0..ROWS).map(|step| batch.and(&e.point(&row_axes, (top + step).at_most(extent[0] - 1) + origin[0])));
            let lines: Vec<Point> = lines.collect();
            e.each_of(extent[1], |e, place| {
                let column = e.along(&self.columns, origin[1] + place);
                let rows = Rows { points: lines.iter().map(|line| line.and(&column)).collect(), first: zero, place };
                let map = Block { rows, over: &over_axes, panels: &panels };
                passes.emit(
                    e,
                    Share { map: &map, fixed: Point::default(), split: zero, range: (zero, depth), cache: None },
                );
            });
        });
        passes.finish(e, GroupSize::Subgroup, AllPairs, [&self.batch, &self.rows, &self.columns, over])
    }
}

impl ThreadMap for Block<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.b.u32(SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        e.each_point(self.over, start, end, |e, position, flat| {
            let (index, exists) = (e.eval(flat * e.tuning.width + self.rows.place), e.b.bool(true));
            e.recall(self.panels, &self.rows.points[0].and(position), index);
            body(e, &self.rows, &self.rows.elements(position, flat, exists));
        });
    }
}
