//! Compares numbers, and whatever is made of them.

use super::val::Val;
use super::{Flow, Lowering};
use crate::front::library::Family;
use crate::front::types::Con;
use crate::front::units::Name;
use crate::ir::{Compare, Unary, Value};
use crate::scalar::Prim;

impl Lowering<'_> {
    pub(super) fn compare(&mut self, op: Compare, left: Val, right: Val) -> Flow<Value> {
        match (self.peel(left)?.0, self.peel(right)?.0) {
            (left @ Val::Scalar(..), right @ Val::Scalar(..)) => match (self.scalar(left)?, self.scalar(right)?) {
                ((prim, left), (other, right)) if prim == other => Ok(self.builder.compare(op, left, right)),
                _ => self.invalid("these have different types"),
            },
            (left, right) if op == Compare::Ne => {
                let equal = self.compare(Compare::Eq, left, right)?;
                Ok(self.builder.unary(Unary::Not, equal))
            }
            (Val::Group(Con::Tuple, left), Val::Group(_, right)) if left.len() == right.len() => {
                self.in_order(op, &left, &right)
            }
            _ if op != Compare::Eq => self.unsupported("a kernel can order only numbers and tuples of them"),
            (left @ Val::Array(_), right @ Val::Array(_)) => {
                let equal = self.library(Family::Support, "equal_slices", vec![left.reference(), right.reference()])?;
                Ok(self.scalar(equal)?.1)
            }
            (Val::Group(con, left), Val::Group(_, right)) if left.len() == right.len() => match con {
                Con::Option | Con::Result => self.same_variant(&left, &right),
                Con::Struct(item)
                    if !self.units.unit(&Name::Item(item))?.structure().is_some_and(|own| own.derives_eq) =>
                {
                    self.unsupported(
                        "to compare this struct in a kernel, put `#[derive(PartialEq)]` below its `#[kernel]`",
                    )
                }
                _ => self.in_order(op, &left, &right),
            },
            _ => self.invalid("these cannot be compared"),
        }
    }

    /// The first fields that differ decide.
    fn in_order(&mut self, op: Compare, left: &[Val], right: &[Val]) -> Flow<Value> {
        let mut result = self.builder.bool(matches!(op, Compare::Eq | Compare::Le | Compare::Ge));
        for (left, right) in left.iter().zip(right).rev() {
            let equal = self.compare(Compare::Eq, left.clone(), right.clone())?;
            let decided = if op == Compare::Eq {
                self.builder.bool(false)
            } else {
                self.compare(op, left.clone(), right.clone())?
            };
            result = self.builder.select(equal, result, decided);
        }
        Ok(result)
    }

    fn same_variant(&mut self, left: &[Val], right: &[Val]) -> Flow<Value> {
        let same = self.compare(Compare::Eq, left[0].clone(), right[0].clone())?;
        self.short_circuit(same, true, |this| {
            let present = this.scalar(left[0].clone())?.1;
            let result = this.allocate(&Prim::Bool.into(), "equal")?;
            let payload = |position: usize| {
                let result = &result;
                move |this: &mut Self| {
                    let equal = match left.get(position).zip(right.get(position)) {
                        Some((left, right)) => this.compare(Compare::Eq, left.clone(), right.clone())?,
                        None => this.builder.bool(true),
                    };
                    this.assign(result, &Val::number(Prim::Bool, equal))
                }
            };
            this.fork(present, payload(1), payload(2))?;
            Ok(this.scalar(result)?.1)
        })
    }
}
