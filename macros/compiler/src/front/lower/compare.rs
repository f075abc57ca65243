//! Compares numbers, and whatever is made of them.

use super::adt::Case;
use super::val::Val;
use super::{Flow, Lowering};
use crate::front::library::Family;
use crate::front::types::{Con, Trait, Type};
use crate::ir::{Binary, Compare, Unary, Value};
use crate::scalar::{self, Prim};

impl Lowering<'_> {
    pub(super) fn compare(&mut self, op: Compare, left: Val, right: Val) -> Flow<Value> {
        self.compare_by(Trait::of_comparison(op), op, left, right)
    }

    /// `of` is `PartialEq`, `PartialOrd` or `Ord`, whose impls need not agree.
    pub(super) fn compare_by(&mut self, of: Trait, op: Compare, left: Val, right: Val) -> Flow<Value> {
        let (left, right) = (self.peel(left)?.0, self.peel(right)?.0);
        if [&left, &right].iter().any(|side| matches!(side, Val::Group(Con::Instance(_), _))) {
            let args = [self.type_in(&left), self.type_in(&right)];
            if let Some(truth) =
                self.compare_by_impl(of, op, &args, vec![left.clone().reference(), right.clone().reference()])?
            {
                return Ok(truth);
            }
            match of {
                Trait::Std(name) if args[0].con == args[1].con => self.needs_derive(name, &args)?,
                _ => return self.unseen(of, &args),
            }
        }
        self.compare_parts(of, op, left, right)
    }

    fn compare_by_impl(&mut self, of: Trait, op: Compare, args: &[Type], sides: Vec<Val>) -> Flow<Option<Value>> {
        let result = match self.choose_impl(of, args, &format!("{op:?}").to_lowercase())? {
            None => return Ok(None),
            Some((Some(member), generics)) => {
                self.call_function(&member, &generics, sides).and_then(|truth| self.scalar(truth))?.1
            }
            Some((None, _)) => match self.call_impl(of, args, sides)? {
                Val::Group(_, order) => {
                    let (is_ordered, sign) = (self.scalar(order[0].clone())?.1, self.scalar(order[1].clone())?.1);
                    let zero = self.integer(0, Prim::I8)?;
                    let holds = self.builder.compare(op, sign, zero);
                    self.builder.binary(Binary::And, is_ordered, holds)
                }
                Val::Scalar(Prim::I8, sign) => {
                    let zero = Val::number(Prim::I8, self.integer(0, Prim::I8)?);
                    self.compare(op, Val::Scalar(Prim::I8, sign), zero)?
                }
                equal => self.scalar(equal).map(|equal| self.builder.unary(Unary::Not, equal.1))?,
            },
        };
        Ok(Some(result))
    }

    /// As a derive compares them, whatever impl their own type has.
    pub(super) fn compare_parts(&mut self, of: Trait, op: Compare, left: Val, right: Val) -> Flow<Value> {
        match (self.peel(left)?.0, self.peel(right)?.0) {
            (left @ Val::Scalar(..), right @ Val::Scalar(..)) => match (self.scalar(left)?, self.scalar(right)?) {
                ((prim, left), (other, right)) if prim == other => Ok(self.builder.compare(op, left, right)),
                _ => self.invalid("these have different types"),
            },
            (left, right) if op == Compare::Ne => {
                let equal = self.compare_parts(of, Compare::Eq, left, right)?;
                Ok(self.builder.unary(Unary::Not, equal))
            }
            (left @ Val::Array(_), right @ Val::Array(_)) => {
                let (is_total, mut sides) =
                    (self.builder.bool(of == Trait::Std("Ord")), vec![left.reference(), right.reference()]);
                sides.extend((op != Compare::Eq).then(|| Val::number(Prim::Bool, is_total)));
                let name = if op == Compare::Eq { "equal_slices" } else { "slice_order" };
                match self.library(Family::Support, name, sides)? {
                    Val::Group(_, differing) => self.in_order(of, op, &differing[..2], &differing[2..]),
                    equal => Ok(self.scalar(equal)?.1),
                }
            }
            (ref left @ Val::Group(con, ref own), ref right @ Val::Group(_, ref other)) if own.len() == other.len() => {
                if !matches!(con, Con::Option | Con::Result) && !self.is_enum(left)? {
                    return self.in_order(of, op, own, other);
                }
                [left, right].into_iter().try_for_each(|side| self.check_tag(side))?;
                // `Ok` comes before `Err`, though it has the greater tag.
                let [first, second] = if con == Con::Result { [other, own] } else { [own, other] };
                let by_tags = self.in_order(of, op, &first[..1], &second[..1])?;
                let result = self.builder.declare("compared", by_tags);
                let values = |case: &Case| Vec::from_iter(case.fields.iter().map(|field| field.1.clone()));
                for (left, right) in
                    self.cases(left)?.iter().zip(&self.cases(right)?).filter(|cases| !cases.0.fields.is_empty())
                {
                    let both = self.builder.binary(Binary::And, left.is_held, right.is_held);
                    self.when(both, |this| {
                        this.in_order(of, op, &values(left), &values(right))
                            .map(|truth| this.builder.set(result, truth))
                    })?;
                }
                Ok(self.builder.get(result))
            }
            _ => self.invalid("these cannot be compared"),
        }
    }

    /// Some part of it is compared by an impl of the user's.
    fn has_impl(&self, of: Trait, value: &Val) -> Flow<bool> {
        Ok(match value {
            Val::Group(Con::Instance(_), _)
                if !self.units.select(Some(of), &[self.type_in(value)], &[])?.is_empty() =>
            {
                true
            }
            Val::Group(_, fields) => {
                fields.iter().try_fold(false, |has, field| self.has_impl(of, field).map(|own| has || own))?
            }
            Val::Array(array) => self.has_impl(of, &array.first)?,
            Val::Ref(target) => self.has_impl(of, target)?,
            _ => false,
        })
    }

    /// The first fields that differ decide.
    fn in_order(&mut self, of: Trait, op: Compare, left: &[Val], right: &[Val]) -> Flow<Value> {
        for at in 1..left.len() {
            // The user's code may fault, so it runs only where Rust would run it.
            if self.has_impl(of, &left[at])? {
                let mut first = |op| self.in_order(of, op, &left[..at], &right[..at]);
                let decided = first(op)?;
                let [below, above] =
                    if op == Compare::Eq { [decided; 2] } else { [first(Compare::Le)?, first(Compare::Ge)?] };
                let (is_tied, result) =
                    (self.builder.binary(Binary::And, below, above), self.builder.declare("compared", decided));
                self.when(is_tied, |this| {
                    this.in_order(of, op, &left[at..], &right[at..]).map(|truth| this.builder.set(result, truth))
                })?;
                return Ok(self.builder.get(result));
            }
        }
        let mut result = self.builder.bool(matches!(op, Compare::Eq | Compare::Le | Compare::Ge));
        for (left, right) in left.iter().zip(right).rev() {
            let mut compare = |op| self.compare_by(of, op, left.clone(), right.clone());
            let (equal, decided) = match (op, left) {
                (Compare::Eq, _) => (compare(op)?, self.builder.bool(false)),
                (_, Val::Scalar(..)) => (compare(Compare::Eq)?, compare(op)?),
                // A type's own order may have ties between values that are not equal.
                _ => {
                    let (decided, below, above) = (compare(op)?, compare(Compare::Le)?, compare(Compare::Ge)?);
                    (self.builder.binary(Binary::And, below, above), decided)
                }
            };
            result = self.builder.select(equal, result, decided);
        }
        Ok(result)
    }

    /// The `Option<Ordering>` of [`Lowering::compare_parts`].
    pub(super) fn derived_order(&mut self, of: Trait, left: &Val, right: &Val) -> Flow<Val> {
        let below = self.compare_parts(of, Compare::Le, left.clone(), right.clone())?;
        let above = self.compare_parts(of, Compare::Ge, left.clone(), right.clone())?;
        let [down, up] = [below, above].map(|truth| scalar::cast(&mut self.builder, truth, Prim::Bool, Prim::I8));
        let (is_ordered, sign) = (self.builder.binary(Binary::Or, below, above), self.builder.sub(up, down));
        Ok(Val::Group(Con::Option, vec![Val::number(Prim::Bool, is_ordered), Val::number(Prim::I8, sign)]))
    }
}
