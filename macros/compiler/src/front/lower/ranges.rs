//! Iterates over ranges of integers, forwards, backwards and in steps, without overflow.

use super::val::Val;
use super::{Flow, Lowering, Stop};
use crate::front::types::RangeKind;
use crate::ir::{self, Binary, Compare, Label, Ty, Value};
use crate::scalar::{self, Prim};

#[derive(Clone, Copy)]
pub(super) struct Steps {
    prim: Prim,
    low: Value,
    high: Value,
    inclusive: bool,
    /// It starts at the high end.
    pub descending: bool,
    /// A `U32` that is not zero.
    pub step: Option<Value>,
}

impl Steps {
    /// The unsigned type in which distances are measured.
    fn distance(&self) -> Ty {
        if matches!(self.prim.ty(), Ty::I64 | Ty::U64) { Ty::U64 } else { Ty::U32 }
    }
}

impl Lowering<'_> {
    pub(super) fn steps(&mut self, kind: RangeKind, bounds: Vec<Val>) -> Flow<Steps> {
        let bounds = bounds.into_iter().map(|bound| self.scalar(bound)).collect::<Flow<Vec<_>>>()?;
        let (prim, low, high) = match bounds[..] {
            [(prim, low), (_, high)] => (prim, low, Some(high)),
            [(prim, low)] if kind.start => (prim, low, None),
            _ => return self.invalid("this range has no start"),
        };
        let Some((_, largest)) = scalar::constant(prim, "MAX").filter(|_| prim.is_integer()) else {
            return self.invalid("only a range of integers has items");
        };
        let high = high.unwrap_or_else(|| self.builder.constant(prim.ty(), largest));
        Ok(Steps { prim, low, high, inclusive: kind.inclusive || !kind.end, descending: false, step: None })
    }

    /// Whether there is any item, and if so the position of the last.
    fn extent(&mut self, steps: &Steps) -> (Value, Value) {
        let builder = &mut self.builder;
        let any = builder.compare(if steps.inclusive { Compare::Le } else { Compare::Lt }, steps.low, steps.high);
        let (width, end) =
            (builder.sub(steps.high, steps.low), builder.integer(steps.distance(), (!steps.inclusive).into()));
        let width = builder.cast(width, steps.distance());
        let last = builder.sub(width, end);
        let step = steps.step.map(|step| builder.cast(step, steps.distance()));
        (any, step.map_or(last, |step| builder.binary(Binary::Div, last, step)))
    }

    /// The number of items, or `u32::MAX` if there are more.
    pub(super) fn count_steps(&mut self, steps: &Steps) -> Value {
        if !steps.inclusive && steps.step.is_none() && steps.distance() == Ty::U32 {
            let end = self.builder.binary(Binary::Max, steps.high, steps.low);
            let count = self.builder.sub(end, steps.low);
            return self.builder.cast(count, Ty::U32);
        }
        let (any, last) = self.extent(steps);
        let builder = &mut self.builder;
        let limit = builder.integer(steps.distance(), (u32::MAX - 1).into());
        let last = builder.binary(Binary::Min, last, limit);
        let (last, zero, one) = (builder.cast(last, Ty::U32), builder.u32(0), builder.u32(1));
        let count = builder.add(last, one);
        builder.select(any, count, zero)
    }

    /// The item at a position, which is a `U32` or a `U64`.
    pub(super) fn step_at(&mut self, steps: &Steps, position: Value) -> Val {
        let (builder, ty) = (&mut self.builder, steps.prim.ty());
        let mut offset = builder.cast(position, steps.distance());
        if let Some(step) = steps.step {
            let step = builder.cast(step, steps.distance());
            offset = builder.mul(offset, step);
        }
        let offset = builder.cast(offset, ty);
        let item = if steps.descending {
            let end = builder.integer(ty, (!steps.inclusive).into());
            let top = builder.sub(steps.high, end);
            builder.sub(top, offset)
        } else {
            builder.add(steps.low, offset)
        };
        Val::number(steps.prim, item)
    }

    /// A loop whose `body` gets each item, and the loop's label.
    pub(super) fn for_each_step(
        &mut self,
        steps: &Steps,
        body: impl Fn(&mut Self, Val, Label) -> Flow<()>,
    ) -> Flow<()> {
        let (zero, one) = (self.builder.u32(0), self.builder.u32(1));
        if steps.prim.ty() == Ty::U32 && !steps.inclusive && !steps.descending {
            let step = steps.step.unwrap_or(one);
            return self.count(steps.low, steps.high, step, |this, index, label| {
                body(this, Val::number(steps.prim, index), label)
            });
        }
        if steps.distance() == Ty::U32 {
            let count = self.count_steps(steps);
            return self.count(zero, count, one, |this, position, label| {
                let item = this.step_at(steps, position);
                body(this, item, label)
            });
        }
        let ((any, last), label, span) = (self.extent(steps), self.builder.label(), self.builder.span);
        let (zero, one) = (self.builder.integer(Ty::U64, 0), self.builder.integer(Ty::U64, 1));
        let (more, next) = (self.builder.declare("more", any), self.builder.declare("turn", zero));
        let body = self.loop_body(|this| {
            this.builder.span = span;
            let (goes_on, position) = (this.builder.get(more), this.builder.get(next));
            let stop = |this: &mut Self| {
                this.builder.push(ir::Stmt::Break(label));
                Err(Stop::Diverged)
            };
            this.fork(goes_on, |_| Ok(()), stop)?;
            let (is_not_last, following) =
                (this.builder.compare(Compare::Lt, position, last), this.builder.add(position, one));
            this.builder.set(more, is_not_last);
            this.builder.set(next, following);
            let item = this.step_at(steps, position);
            body(this, item, label)
        })?;
        self.builder.push(ir::Stmt::Loop { label, body });
        Ok(())
    }
}
