//! Iterates over ranges of integers, forwards, backwards and in steps, without overflow.

use super::val::Val;
use super::{Exit, Flow, Lowering, Stop};
use crate::front::library::Family;
use crate::front::types::RangeKind;
use crate::front::units::Name;
use crate::ir::{self, Binary, Body, Compare, Op, Ty, Unary, Value};
use crate::scalar::{self, Prim};

/// A loop of more statements than this is not built twice to save the start of another loop.
const SMALL_LOOP: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Steps {
    prim: Prim,
    low: Value,
    high: Value,
    inclusive: bool,
    /// It was written without an end, and `high` is the largest number of its type.
    endless: bool,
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

    /// It may have more than `u32::MAX` items. With 32 bits, that takes every number of the type.
    fn may_be_long(&self, body: &Body) -> bool {
        if self.distance() == Ty::U64 {
            return true;
        }
        let may_be = |(value, wanted)| body.constant(value).is_none_or(|bits| bits == wanted);
        // The ends of `-r..=r` and `i - r..=i + r` are an even distance apart, and those of a type are not.
        let is_centered = match (&body[self.low].op, &body[self.high].op) {
            (&Op::Unary(Unary::Neg, radius), _) => radius == self.high,
            (&Op::Binary(Binary::Sub, i, r), &Op::Binary(Binary::Add, a, b)) => (a, b) == (i, r) || (a, b) == (r, i),
            _ => false,
        };
        self.inclusive
            && !matches!(self.prim, Prim::U8 | Prim::I8 | Prim::U16 | Prim::I16)
            && self.when_full().all(may_be)
            && !is_centered
    }

    /// What its ends and its step are if it holds every number of a 32-bit type.
    fn when_full(&self) -> impl Iterator<Item = (Value, u64)> + use<> {
        let (least, most) = if self.prim.ty() == Ty::I32 { (1 << 31, (1 << 31) - 1) } else { (0, u32::MAX.into()) };
        [(self.low, least), (self.high, most)].into_iter().chain(self.step.map(|step| (step, 1)))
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
        let endless = !kind.end;
        Ok(Steps { prim, low, high, inclusive: kind.inclusive || endless, endless, descending: false, step: None })
    }

    /// The iterator of a borrowed range, which takes each item out of that range. `bounds` are places.
    pub(super) fn draining(&mut self, kind: RangeKind, bounds: Vec<Val>) -> Flow<Val> {
        let Steps { prim, inclusive, endless, .. } = self.steps(kind, bounds.clone())?;
        let name =
            ["draining", "draining_inclusive", "draining_endless"][usize::from(inclusive) + usize::from(endless)];
        let bounds = bounds.into_iter().map(Val::reference).collect();
        self.call_function(&Name::Library(Family::Support, name.to_owned()), &[prim.into()], bounds)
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

    /// Whether Rust would go on after the items that [`Self::count_steps`] counts.
    pub(super) fn has_more_steps(&mut self, steps: &Steps) -> Value {
        if steps.endless || !steps.may_be_long(self.builder.body()) {
            return self.builder.bool(steps.endless);
        }
        if steps.distance() == Ty::U32 {
            let builder = &mut self.builder;
            return steps.when_full().fold(builder.bool(true), |all, (value, bits)| {
                let wanted = builder.constant(builder.ty(value), bits);
                let is_wanted = builder.compare(Compare::Eq, value, wanted);
                builder.binary(Binary::And, all, is_wanted)
            });
        }
        let (any, last) = self.extent(steps);
        let limit = self.builder.integer(steps.distance(), u32::MAX.into());
        let is_long = self.builder.compare(Compare::Ge, last, limit);
        self.builder.binary(Binary::And, any, is_long)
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

    /// A loop whose `body` gets each item, and the ways out of the loop.
    pub(super) fn for_each_step(&mut self, steps: &Steps, body: impl Fn(&mut Self, Val, Exit) -> Flow<()>) -> Flow<()> {
        if steps.prim.ty() == Ty::U32 && !steps.inclusive && !steps.descending {
            let step = steps.step.unwrap_or_else(|| self.builder.u32(1));
            return self.count(steps.low, steps.high, step, |this, index, exit| {
                body(this, Val::number(steps.prim, index), exit)
            });
        }
        // Counting the turns of a grid-stride loop would give each thread another end. Adding 2³¹
        // puts signed numbers in the unsigned order.
        if let (Ty::I32, Some(step), None) = (steps.prim.ty(), steps.step, self.builder.body().constant(steps.low))
            && !(steps.inclusive || steps.descending || steps.endless)
        {
            let bias = self.builder.u32(1 << 31);
            let [low, high] = [steps.low, steps.high].map(|bound| {
                let bound = self.builder.cast(bound, Ty::U32);
                self.builder.add(bound, bias)
            });
            return self.count(low, high, step, |this, index, exit| {
                let item = this.builder.sub(index, bias);
                let item = this.builder.cast(item, Ty::I32);
                body(this, Val::number(steps.prim, item), exit)
            });
        }
        let overflows = self.builder.bool(steps.endless);
        self.loop_then_overflow(overflows, |this, leave| {
            let turn = |this: &mut Self, position, exit| {
                let item = this.step_at(steps, position);
                body(this, item, leave(exit))
            };
            if steps.distance() == Ty::U64 {
                this.for_each_wide_position(steps, turn)
            } else if steps.may_be_long(this.builder.body()) && !steps.endless {
                this.for_each_of_all_positions(steps, turn)
            } else {
                let (zero, one, count) = (this.builder.u32(0), this.builder.u32(1), this.count_steps(steps));
                this.count(zero, count, one, turn)
            }
        })
    }

    /// A counted loop cannot have 2³² turns, so an outer loop starts it twice in that one case: for the first
    /// position, and for the rest. That doubles the time of a short loop, so a small one also gets a plain copy.
    fn for_each_of_all_positions(
        &mut self,
        steps: &Steps,
        body: impl Fn(&mut Self, Value, Exit) -> Flow<()>,
    ) -> Flow<()> {
        let ((any, last), is_full) = (self.extent(steps), self.has_more_steps(steps));
        let (zero, one, span, shared) =
            (self.builder.u32(0), self.builder.u32(1), self.builder.span, self.shared.len());
        let total = self.builder.add(last, one);
        let two_loops = |this: &mut Self| {
            let extra = this.builder.select(is_full, one, zero);
            // This changes nothing, but shows range analysis that no start lies past the last position.
            let extra = this.builder.binary(Binary::Min, extra, last);
            let starts = this.builder.add(extra, one);
            this.count(zero, starts, one, |this, first, outer| {
                let rest = this.builder.sub(total, first);
                let count = this.builder.binary(Binary::Max, rest, one);
                this.count(zero, count, one, |this, offset, inner| {
                    let position = this.builder.add(first, offset);
                    body(this, position, Exit { leave: outer.leave.clone(), ..inner })
                })
            })
        };
        self.when(any, |this| {
            let ((loops, _), mut size) = (this.block(two_loops)?, 0);
            loops.iter().for_each(|stmt| stmt.walk(&mut |_| size += 1));
            let is_small = size <= SMALL_LOOP && this.shared.len() == shared;
            let needs_both = if is_small { is_full } else { this.builder.bool(true) };
            this.builder.span = span;
            let append = |this: &mut Self| {
                loops.into_iter().for_each(|stmt| this.builder.push(stmt));
                Ok(())
            };
            this.fork(needs_both, append, |this| this.count(zero, total, one, &body))
        })
    }

    fn for_each_wide_position(&mut self, steps: &Steps, body: impl Fn(&mut Self, Value, Exit) -> Flow<()>) -> Flow<()> {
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
            body(this, position, Exit::new(label, Val::UNIT))
        })?;
        self.builder.push(ir::Stmt::Loop { label, body });
        Ok(())
    }

    /// Builds a loop that faults if it runs out of items while the iterator `has_more`. `build` gets a function
    /// that makes a `break` skip that fault.
    pub(super) fn loop_then_overflow(
        &mut self,
        has_more: Value,
        build: impl FnOnce(&mut Self, &dyn Fn(Exit) -> Exit) -> Flow<()>,
    ) -> Flow<()> {
        if self.builder.body().constant(has_more) == Some(0) {
            return build(self, &|exit| exit);
        }
        let span = self.builder.span;
        let checked = self.breakable(|this, label| {
            build(this, &|exit| Exit { leave: ir::Stmt::Break(label), ..exit })?;
            this.builder.span = span;
            this.overflow_if(has_more);
            Ok(())
        });
        checked.map(drop)
    }

    pub(super) fn overflow_if(&mut self, condition: Value) {
        let fits = self.builder.unary(Unary::Not, condition);
        self.builder
            .require(fits, "iterator overflowed: it passed the largest number of its type, or `u32::MAX` items");
    }
}
