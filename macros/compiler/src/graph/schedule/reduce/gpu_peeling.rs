//! Loop peeling, for rows that whole vectors do not fill. Such a row starts anywhere within one, so its threads move the
//! vectors that lie inside it, and single numbers at its two ends.

use crate::graph::plan::{Footprint, Order};
use crate::graph::schedule::emit::Emitter;
use crate::ir::Value;

/// A chunk of a row, cut where its vectors begin and end.
#[derive(Clone, Copy)]
pub(super) struct Peeled {
    /// The numbers before the first vector, in the vectors, and at both ends together.
    pub head: Value,
    pub middle: Value,
    pub ends: Value,
}

/// Each tensor that is moved in vectors has its rows at the same offsets, so one cut suits them all.
pub(super) fn can_peel(footprint: &Footprint, order: &Order) -> bool {
    footprint.axes(&order.over).len() == 1 && footprint.has_one_layout(&[&order.dims[..], &order.over].concat())
}

impl Peeled {
    /// For `len` numbers from this offset in an aligned tensor.
    pub fn new(e: &mut Emitter, offset: Value, len: Value, width: u32) -> Peeled {
        let whole = e.b.u32(width);
        let head = e.eval(((whole - offset % width) % width).at_most(len));
        let middle = e.eval((len - head) & !(width - 1));
        Peeled { head, middle, ends: e.eval(len - middle) }
    }

    /// Where in the chunk one of the numbers at its ends lies.
    pub fn end(&self, e: &mut Emitter, number: Value) -> Value {
        e.select(number.below(self.head), number, number + self.middle)
    }
}
