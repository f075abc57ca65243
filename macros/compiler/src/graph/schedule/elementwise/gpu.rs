//! A GPU's thread for each output, or for each vector of them.

use kernova_schedules::elementwise::ThreadPerOutput;

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::{
    Axis, EachElement, Emitter, Lowering, Passes, Point, Rows, SUM_BLOCK, Share, ThreadMap, Variant, outer_and_last,
};
use crate::graph::tensor::Node;
use crate::ir::{GroupSize, Value};

struct OwnRows<'a> {
    rows: Rows,
    over: &'a [Axis],
}

pub(crate) fn lower(stage: &mut Lowering) {
    let Lowering { footprint, order, .. } = *stage;
    stage.add_all_widths(|e, width| emit(e, footprint, order, width));
}

fn emit(e: &mut Emitter, footprint: &Footprint, order: &Order, width: u32) -> Variant {
    let (passes, dims, over) = (Passes::new(e), footprint.axes(&order.dims), footprint.axes(&order.over));
    let (thread, rows, count) = (e.thread, e.count(&order.dims), e.count(&order.over));
    let threads = e.eval(rows / width);
    let (split, thread) = if over.is_empty() { (e.b.u32(0), thread) } else { e.div_rem(thread, threads) };
    let (first, range) = (e.eval(thread * width), e.share(split, count));
    let map = OwnRows { rows: Rows { points: e.neighbours(&dims, first, width), first, place: first }, over: &over };
    passes.emit(e, Share { map: &map, fixed: Point::default(), split, range, cache: None });
    let [outer, inner] = outer_and_last(&dims);
    passes.finish(e, GroupSize::Open, ThreadPerOutput { width }, [&outer, &inner, &order.over, &[]])
}

impl ThreadMap for OwnRows<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn block_len(&self, e: &mut Emitter) -> Option<Value> {
        Some(e.b.u32(SUM_BLOCK))
    }

    fn each_element(&self, e: &mut Emitter, (start, end): (Value, Value), _: &[Node], body: EachElement) {
        e.each_point(self.over, start, end, |e, position, place| {
            let exists = e.b.bool(true);
            body(e, &self.rows, &self.rows.elements(position, place, exists));
        });
    }
}
