//! A GPU's walk for a reduction along one outer axis. A group takes a band of neighbouring rows, and the
//! threads that are left over share the length of each, since rows alone seldom fill a GPU.

use super::columns::{BLOCK, finish};
use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::passes::{EachElement, Element, Passes, Rows, Share, Walker};
use super::teams::{GPU_GROUP, turns_at_once};
use super::{Variant, Walk};
use crate::graph::plan::{Footprint, Order};
use crate::graph::tensor::{Node, Reduction};
use crate::ir::{Binary, GroupSize, Memory, Size, Ty, Unary, Value};

struct Band {
    rows: Rows,
    over: Vec<Axis>,
    /// The threads along the band, and those that share each row. Both are powers of two.
    abreast: Value,
    members: Value,
    member: Value,
    is_active: Value,
    /// A number for each row of each thread, for each type of total.
    exchanges: Vec<(Ty, Memory)>,
}

/// A thread takes `width` neighbouring rows. The runtime picks how many threads go abreast.
pub(super) fn on_gpu(mut emitter: Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, dims, over) = (Passes::new(&mut emitter), footprint.axes(&order.dims), footprint.axes(&order.over));
    let e = &mut emitter;
    let (len, rows, abreast) = (e.count(&order.over), e.count(&order.dims), e.tuning.width);
    let (thread, group, threads, zero) = (e.lane(), e.group(), e.b.u32(GPU_GROUP), e.b.u32(0));
    let (members, (member, place)) = (e.b.binary(Binary::Div, threads, abreast), e.div_rem(thread, abreast));
    let accesses = e.with(Binary::Div, rows, width);
    let bands = e.div_ceil(accesses, abreast);
    let (part, band) = e.div_rem(group, bands);
    let access = e.mul_add(band, abreast, place);
    let is_active = e.below(access, accesses);
    let access = e.b.select(is_active, access, zero);
    let (first, (start, end)) = (e.with(Binary::Mul, access, width), e.share(part, len));
    let range = (start, e.b.select(is_active, end, start));
    let rows = Rows { points: e.neighbours(&dims, first, width), first, place: first };
    let mut types: Vec<Ty> = e.stage.reductions(e.graph).map(|total| e.graph[total].prim.ty()).collect();
    types.sort();
    types.dedup();
    let exchanges = types.into_iter().map(|ty| (ty, e.shared("exchange", ty, width * GPU_GROUP))).collect();
    let walker = Band { rows, over, abreast, members, member, is_active, exchanges };
    passes.emit(e, Share { walker: &walker, fixed: Point::default(), part, range, cache: None });
    // Each total of each row has a subtotal too, and two groups leave a thread 128 registers for them.
    e.b.fit_groups(2);
    let size = GroupSize::Fixed([GPU_GROUP, 1, 1].map(Size::Literal));
    passes.describe(finish(emitter, size, Walk::Columns { width, in_bands: true }, footprint, order, &dims))
}

impl Walker for Band {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, emitter: &mut Emitter) -> Option<Value> {
        Some(emitter.with(Binary::Mul, self.members, BLOCK))
    }

    fn each_element(&self, emitter: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        let (len, exists) = (emitter.b.sub(end, start), emitter.b.bool(true));
        emitter.unrolled_steps(
            turns_at_once(self.rows.points.len() as u32),
            [self.member, len, self.members],
            |emitter, offset| {
                let place = emitter.b.add(start, offset);
                let position = emitter.point(&self.over, place);
                let elements = self.rows.points.iter().enumerate().map(|(row, point)| Element {
                    row,
                    point: point.and(&position),
                    place,
                    exists,
                });
                body(emitter, &self.rows, &elements.collect::<Vec<_>>());
            },
        );
    }

    fn partials(&self, _: &mut Emitter) -> (Value, Value) {
        (self.member, self.members)
    }

    fn across(&self, emitter: &mut Emitter, how: Reduction, value: Value) -> Value {
        self.across_rows(emitter, how, &[value])[0]
    }

    /// All rows share the barriers of each round.
    fn across_rows(&self, e: &mut Emitter, how: Reduction, values: &[Value]) -> Vec<Value> {
        let exchange = self.exchanges.iter().find(|exchange| exchange.0 == e.b.ty(values[0]));
        let (memory, thread) = (exchange.expect("each type of total has an exchange").1, e.lane());
        let totals: Vec<_> = values.iter().map(|&value| e.b.declare("total", value)).collect();
        let rounds = e.b.unary(Unary::TrailingZeros, self.members);
        e.up_to(rounds, 1, |e, round| {
            for (&total, row) in totals.iter().zip(0..) {
                let (own, index) = (e.b.get(total), e.with(Binary::Add, thread, row * GPU_GROUP));
                e.store(memory, index, own);
            }
            e.b.barrier();
            let distance = e.b.binary(Binary::Shl, self.abreast, round);
            let partner = e.b.binary(Binary::Xor, thread, distance);
            for (&total, row) in totals.iter().zip(0..) {
                let index = e.with(Binary::Add, partner, row * GPU_GROUP);
                let (own, other) = (e.b.get(total), e.load(memory, index));
                let both = e.combine(how, own, other);
                e.b.set(total, both);
            }
            e.b.barrier();
        });
        totals.into_iter().map(|total| e.b.get(total)).collect()
    }

    fn is_writer(&self, emitter: &mut Emitter) -> Value {
        let is_first = emitter.is(self.member, 0);
        emitter.b.binary(Binary::And, is_first, self.is_active)
    }
}
