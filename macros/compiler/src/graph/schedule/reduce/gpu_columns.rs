//! A GPU's column reduction, along one outer axis. A group takes some neighbouring rows, and the threads that are left
//! over share the length of each, since rows alone seldom fill a GPU.

use kernova_schedules::GPU_GROUP;
use kernova_schedules::reduce::ColumnReduction;

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, EachElement, Emitter, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap, Variant, group_of,
    outer_and_last, turns_at_once,
};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, Memory, Ty, Unary, Value};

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
    let (thread, group, threads, zero) = (e.lane(), e.group(), e.b.u32(GPU_GROUP), e.b.u32(0));
    let (members, (member, place)) = (e.b.binary(Binary::Div, threads, abreast), e.div_rem(thread, abreast));
    let accesses = e.with(Binary::Div, rows, width);
    let groups = e.div_ceil(accesses, abreast);
    let (split, number) = e.div_rem(group, groups);
    let access = e.mul_add(number, abreast, place);
    let is_active = e.below(access, accesses);
    let access = e.b.select(is_active, access, zero);
    let (first, (start, end)) = (e.with(Binary::Mul, access, width), e.share(split, len));
    let range = (start, e.b.select(is_active, end, start));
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
        Some(e.with(Binary::Mul, self.members, SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        let (len, exists) = (e.b.sub(end, start), e.b.bool(true));
        e.unrolled_steps(
            turns_at_once(self.rows.points.len() as u32),
            [self.member, len, self.members],
            |e, offset| {
                let place = e.b.add(start, offset);
                let position = e.point(&self.over, place);
                body(e, &self.rows, &self.rows.elements(&position, place, exists));
            },
        );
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
        let (memory, thread) = (exchange.expect("each type of accumulator has an exchange").1, e.lane());
        let accumulators: Vec<_> = values.iter().map(|&value| e.b.declare("total", value)).collect();
        let rounds = e.b.unary(Unary::TrailingZeros, self.members);
        e.up_to(rounds, 1, |e, round| {
            for (&accumulator, row) in accumulators.iter().zip(0..) {
                let (own, index) = (e.b.get(accumulator), e.with(Binary::Add, thread, row * GPU_GROUP));
                e.store(memory, index, own);
            }
            e.b.barrier();
            let distance = e.b.binary(Binary::Shl, self.abreast, round);
            let partner = e.b.binary(Binary::Xor, thread, distance);
            for (&accumulator, row) in accumulators.iter().zip(0..) {
                let index = e.with(Binary::Add, partner, row * GPU_GROUP);
                let (own, other) = (e.b.get(accumulator), e.load(memory, index));
                let both = e.combine(how, own, other);
                e.b.set(accumulator, both);
            }
            e.b.barrier();
        });
        accumulators.into_iter().map(|accumulator| e.b.get(accumulator)).collect()
    }

    fn is_writer(&self, e: &mut Emitter) -> Value {
        let is_first = e.is(self.member, 0);
        e.b.binary(Binary::And, is_first, self.is_active)
    }
}
