//! A GPU's column reduction, along one outer axis. A group takes some neighbouring rows, and the threads that are left
//! over share the length of each, since rows alone seldom fill a GPU.

use kernova_schedules::GPU_GROUP;
use kernova_schedules::reduce::ColumnReduction;

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, EachElement, Emitter, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap, Variant, group_of,
    outer_and_last, unroll_factor,
};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Memory, Ty, Unary, Value};

/// A reduction this short is not worth sharing among threads.
const SHORT_COLUMN: u32 = 32;

struct Columns {
    rows: Rows,
    over: Vec<Axis>,
    /// The threads side by side, and those that share each row. Both are powers of two.
    abreast: Value,
    members: Value,
    member: Value,
    is_active: Value,
    /// A number for each row of each thread, for each type of accumulator.
    exchanges: Vec<(Ty, Memory)>,
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { job, footprint, order, .. } = *stage;
    let is_short = job.graph.fixed_count(&order.over).is_some_and(|count| count <= SHORT_COLUMN);
    if !is_short && footprint.axes(&order.over).len() == 1 {
        stage.add_all_widths(|e, width| emit(e, footprint, order, width));
        stage.is_complete = true;
    }
}

/// A thread takes `width` neighbouring rows. The runtime picks how many threads go abreast.
fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, dims, over) = (Passes::new(e), footprint.axes(&order.dims), footprint.axes(&order.over));

    let (len, rows, abreast) = (e.count(&order.over), e.count(&order.dims), e.tuning.width);
    let threads = e.b.u32(GPU_GROUP);
    let (members, (member, place)) = (e.eval(threads / abreast), e.div_rem(e.lane, abreast));
    let accesses = e.eval(rows / width);
    let groups = e.div_ceil(accesses, abreast);
    let (split, number) = e.div_rem(e.group, groups);
    let access = e.eval(number * abreast + place);
    let is_active = e.eval(access.below(accesses));
    let access = e.select(is_active, access, 0);
    let (first, (start, end)) = (e.eval(access * width), e.share(split, len));
    let range = (start, e.select(is_active, end, start));
    let rows = Rows { points: e.neighbours(&dims, first, width), first, place: first };
    let mut types: Vec<Ty> = e.stage.reductions(e.graph).map(|accumulator| e.graph[accumulator].prim.ty()).collect();
    types.sort();
    types.dedup();
    let exchanges = types.into_iter().map(|ty| (ty, e.shared("exchange", ty, width * GPU_GROUP))).collect();
    let map = Columns { rows, over, abreast, members, member, is_active, exchanges };
    passes.emit(e, Share { map: &map, fixed: Point::default(), split, range, cache: None });
    // Each accumulator of each row has a subtotal too, and two groups leave a thread 128 registers for them.
    e.b.fit_groups(2);
    let [outer, inner] = outer_and_last(&dims);
    passes.finish(e, group_of(GPU_GROUP), ColumnReduction { width }, [&outer, &inner, &order.over, &[]])
}

impl ThreadMap for Columns {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.eval(self.members * SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        let (len, exists) = (e.eval(end - start), e.b.bool(true));
        let factor = unroll_factor(self.rows.points.len() as u32);
        e.unrolled_steps(factor, [self.member, len, self.members], |e, offset| {
            let place = e.eval(start + offset);
            let position = e.point(&self.over, place);
            body(e, &self.rows, &self.rows.elements(&position, place, exists));
        });
    }

    fn partials(&self, _: &mut Emitter) -> (Value, Value) {
        (self.member, self.members)
    }

    fn across(&self, e: &mut Emitter, how: Reduction, value: Value) -> Value {
        self.across_rows(e, how, &[value])[0]
    }

    /// All rows share the barriers of each round.
    fn across_rows(&self, e: &mut Emitter, how: Reduction, values: &[Value]) -> Vec<Value> {
        let exchange = self.exchanges.iter().find(|exchange| exchange.0 == e.b.ty(values[0]));
        let memory = exchange.expect("each type of accumulator has an exchange").1;
        let accumulators: Vec<_> = values.iter().map(|&value| e.b.declare("total", value)).collect();
        let rounds = e.b.unary(Unary::TrailingZeros, self.members);
        e.up_to(rounds, 1, |e, round| {
            for (&accumulator, row) in accumulators.iter().zip(0..) {
                let own = e.b.get(accumulator);
                e.store(memory, e.lane + row * GPU_GROUP, own);
            }
            e.b.barrier();
            let partner = e.eval(e.lane ^ (self.abreast << round));
            for (&accumulator, row) in accumulators.iter().zip(0..) {
                e.accumulate(how, accumulator, memory.at(partner + row * GPU_GROUP));
            }
            e.b.barrier();
        });
        e.get_all(&accumulators)
    }

    fn is_writer(&self, e: &mut Emitter) -> Value {
        e.eval(self.member.equals(0) & self.is_active)
    }
}
