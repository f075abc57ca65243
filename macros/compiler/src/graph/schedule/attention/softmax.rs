//! The online softmax of flash attention: a row keeps its greatest logit so far, and scales its sums whenever that rises.

use crate::graph::schedule::emit::{Emitter, Expr};
use crate::intrinsics::Math;
use crate::ir::{Unary, Value};

/// The state of one row's softmax.
#[derive(Clone, Copy)]
pub(super) struct OnlineSoftmax {
    pub peak: Value,
    pub total: Value,
}

/// What to take from the logits of a row with this maximum.
pub(super) fn shift_for(e: &mut Emitter, peak: Value) -> Value {
    // While all logits are minus infinity, their weights are zero, and must not be NaN.
    let (is_finite, zero) = (e.b.unary(Unary::IsFinite, peak), e.b.constant(e.b.ty(peak), 0));
    e.select(is_finite, peak, zero)
}

/// What to take from logits when a row's maximum has risen to `peak`, and the factor for what it has summed.
pub(super) fn rise(e: &mut Emitter, earlier: Value, peak: Value) -> (Value, Value) {
    let shift = shift_for(e, peak);
    (shift, exponential(e, earlier, shift))
}

pub(super) fn exponential(e: &mut Emitter, logit: impl Into<Expr>, shift: Value) -> Value {
    let shifted = e.eval(logit.into() - shift);
    e.b.math(Math::Exp, &[shifted])
}
