//! The CPU's grouped matmul, for a factor that is gathered by an id for each row, as the weights of a mixture of experts are.
//!
//! The rows that have one id have the same factor. So a group lists them, and multiplies them together.

use kernova_schedules::matmul::GroupedMatmul;

use super::cpu::{DEPTH, MAX_COLUMNS};
use crate::graph::plan::{Factor, Footprint, Kind};
use crate::graph::schedule::emit::{Emitter, Job, Lowering, Operand, PackedBlock, Point, Variant, multiply, walk};
use crate::graph::tensor::{Dim, Node, Op, Reduction, includes, overlap, same_names, without};
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

/// The most rows that are multiplied at once.
const SLAB: u32 = 132;
/// Two are enough for a gated layer.
const MAX_PRODUCTS: usize = 2;

struct Grouped {
    ids: Node,
    /// The dimension that the ids pick from.
    choices: Dim,
    rows: Vec<Dim>,
    columns: Vec<Dim>,
    /// Each sum, with its plain factor and its gathered one.
    products: Vec<(Node, [Factor; 2])>,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, unit, .. } = *stage;
    if let Some(grouped) = Grouped::of(job, footprint).filter(|_| unit.is_none()) {
        stage.add(|e| grouped.emit(e, footprint, &order.over));
    }
}

/// The gather through which alone a factor depends on the dimensions of some ids.
fn only_gather(Job { graph, stage, .. }: Job, factor: Node) -> Option<(Dim, Node)> {
    let (mut gathers, mut others) = (Vec::new(), Vec::new());
    walk([factor], |node, pending| match (&graph[node].op, &graph[node].operands[..]) {
        _ if stage.slot_of(node).is_some() => others.push(node),
        (&Op::Gather(dim), &[source, ids]) if graph[ids].data => {
            gathers.push((dim, ids));
            others.push(source);
        }
        (op, operands) if op.is_elementwise() => pending.extend(operands),
        _ => others.push(node),
    });
    let &(dim, ids) = gathers.first()?;
    let is_apart = |&node: &Node| !overlap(&graph[node].dims, &graph[ids].dims);
    (gathers.iter().all(|other| other.1 == ids) && others.iter().all(is_apart) && !graph[ids].faults)
        .then_some((dim, ids))
}

impl Grouped {
    fn of(job: Job, footprint: &Footprint) -> Option<Grouped> {
        let Job { graph, plan, stage } = job;
        let sums: Vec<Node> = stage.reductions(graph).collect();
        let is_first = |&factor: &Node| !graph.ancestors([factor]).iter().any(|node| sums.contains(node));
        let pairs = sums.iter().map(|&sum| {
            let (factors, stand_out) = graph.summed_factors(sum).filter(|found| found.0.iter().all(is_first))?;
            let [plain, gathered] = if stand_out[0] { [factors[1], factors[0]] } else { factors };
            Some((sum, plain, gathered, only_gather(job, gathered)?))
        });
        let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
        let (choices, ids) = pairs.first()?.3;
        let rows = footprint.order(&graph[ids].dims, None);
        let columns = footprint.order(&without(&stage.dims, &rows), None);
        let are_alike = pairs.iter().all(|&(sum, plain, _, gather)| {
            gather.1 == ids && graph[sum].prim == graph[sums[0]].prim && !overlap(&graph[plain].dims, &columns)
        });
        let is_narrow = stage.writes.iter().all(|write| same_names(&graph[write.0].dims, &stage.dims));
        let has_sides = !rows.is_empty() && !columns.is_empty() && includes(&stage.dims, &rows);
        (stage.kind == Kind::Reduce && sums.len() <= MAX_PRODUCTS && are_alike && is_narrow && has_sides).then(|| {
            let factor = |node, own: &[Dim]| Factor::of(graph, stage, &plan.slots, node, own, &stage.over);
            let products =
                pairs.iter().map(|&(sum, plain, gathered, _)| (sum, [factor(plain, &[]), factor(gathered, &columns)]));
            Grouped { ids, choices, products: products.collect(), rows, columns }
        })
    }

    /// A group has one tile. Each of its rows that is still to do leads a slab of those with the same id.
    fn emit(&self, e: &mut Emitter, footprint: &Footprint, over: &[Dim]) -> Variant {
        let (rows, columns) = (footprint.axes(&self.rows), footprint.axes(&self.columns));
        let ([height, width, len], zero) = ([&self.rows, &self.columns, over].map(|dims| e.count(dims)), e.b.u32(0));
        let (_, origin, extent) = e.tile_at(e.group, [height, width], [e.tuning.batch, e.tuning.width]);
        let ty = e.graph[self.products[0].0].prim.ty();
        let (left, right) =
            (PackedBlock::left(e, ty, [SLAB, DEPTH], true), PackedBlock::right(e, "right", ty, [MAX_COLUMNS, DEPTH]));
        let sums: Vec<_> =
            self.products.iter().map(|_| PackedBlock::right(e, "sums", ty, [MAX_COLUMNS, SLAB])).collect();
        let [ids, done, slab] = [("ids", GroupedMatmul::ROWS), ("done", GroupedMatmul::ROWS), ("slab", SLAB)]
            .map(|(name, len)| e.shared(name, Ty::U32, len));
        let row_at = |e: &mut Emitter, row: Value| e.point(&rows, origin[0] + row);
        let start_row = |e: &mut Emitter, row| {
            let point = row_at(e, row);
            e.stash(&[(self.ids, ids)], &point, row);
            e.store(done, row, zero);
        };
        e.cold(|e| e.each_of(extent[0], start_row));
        e.b.barrier();
        e.up_to(extent[0], 1, |e, leader| {
            // A collective shows that the group agrees, as its barriers need.
            let is_done = e.combine_group(Reduction::Max, done.at(leader));
            e.when(is_done.equals(0), |e| {
                let (count, batch) = (list(e, [ids, done, slab], (leader, extent[0])), row_at(e, leader));
                let each_row = |e: &mut Emitter, body: &dyn Fn(&mut Emitter, Point, Value)| {
                    e.up_to(count, 1, |e, line| {
                        let row = e.load(slab, line);
                        let point = row_at(e, row);
                        body(e, point, line);
                    });
                };
                for ((_, [plain, gathered]), &sums) in self.products.iter().zip(&sums) {
                    e.each_chunk((zero, len), DEPTH, |e, start, depth| {
                        let (dims, first) = ([&self.columns, over], [origin[1], start]);
                        right.pack(
                            e,
                            &Operand { factor: gathered, dims, batch: &batch, start: first, count: [extent[1], depth] },
                        );
                        each_row(e, &|e, row, line| {
                            e.each_of(depth, |e, step| {
                                let point = row.and(&e.point(&footprint.axes(over), start + step));
                                let value = e.value(plain.node, &point);
                                left.store(e, [line, step], value);
                            });
                        });
                        let is_first = e.eval(start.equals(0));
                        multiply(e, [left, right, sums], [count, extent[1], depth], [zero, zero], is_first);
                    });
                }
                each_row(e, &|e, row, line| {
                    e.each_of(extent[1], |e, column| {
                        let point = row.and(&e.point(&columns, origin[1] + column));
                        self.products
                            .iter()
                            .zip(&sums)
                            .for_each(|(product, sums)| e.remember(product.0, &point, sums.at(column, line)));
                        e.write(&e.stage.writes, &[point]);
                    });
                });
                e.b.barrier();
            });
        });
        e.finish(GroupSize::Subgroup, GroupedMatmul, [&self.rows, &self.columns, over, &[self.choices]])
    }
}

/// Fills the slab with the rows that have the id of the first, and counts them.
fn list(e: &mut Emitter, [ids, done, slab]: [Memory; 3], (first, end): (Value, Value)) -> Value {
    let (id, count, one) = (e.load(ids, first), e.zeroed("count", Ty::U32), e.b.u32(1));
    e.b.barrier();
    e.each(first, end, 1, |e, row| {
        let place = e.b.get(count);
        e.when(ids.at(row).equals(id) & place.below(SLAB), |e| {
            e.store(slab, place, row);
            e.store(done, row, one);
            e.update(count, Binary::Add, one);
        });
    });
    e.b.barrier();
    e.combine_group(Reduction::Max, count)
}
