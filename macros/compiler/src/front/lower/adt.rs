//! The values of structs and enums. An enum is its tag, then a tuple of the fields of each variant.

use std::rc::Rc;

use super::val::{Leaf, Val};
use super::{Flow, Lowering};
use crate::front::hir::Discriminant;
use crate::front::types::{Con, Type};
use crate::front::units::{Name, Unit};
use crate::ir::{Binary, Compare, Condition, Size, Space, Text, Unary, Value};
use crate::scalar::Prim;

/// A variant of an enum, an `Option` or a `Result`, or a struct as its own only variant.
pub(super) struct Case {
    pub name: String,
    /// Whether the place holds this variant. If not, its fields have no meaning.
    pub is_held: Value,
    pub fields: Vec<(String, Val)>,
}

impl Lowering<'_> {
    /// What a [`Val::Group`] of this type starts with.
    pub(super) fn con(&mut self, ty: &Type) -> Con {
        if !matches!(ty.con, Con::Adt(_)) {
            return ty.con;
        }
        Con::Instance(self.instances.iter().position(|known| known == ty).unwrap_or_else(|| {
            self.instances.push(ty.clone());
            self.instances.len() - 1
        }))
    }

    /// The type and the unit of a struct or an enum.
    pub(super) fn adt(&self, value: &Val) -> Flow<Option<(Type, Rc<Unit>)>> {
        let &Val::Group(Con::Instance(index), _) = value else { return Ok(None) };
        let ty = &self.instances[index];
        Ok(self.units.adt(ty)?.map(|unit| (ty.clone(), unit)))
    }

    pub(super) fn is_enum(&self, value: &Val) -> Flow<bool> {
        Ok(self.adt(value)?.is_some_and(|(_, unit)| unit.adt().tag.is_some()))
    }

    /// As much of its type as a value shows.
    pub(super) fn type_in(&self, value: &Val) -> Type {
        let all = |parts: &[Val]| Vec::from_iter(parts.iter().map(|part| self.type_in(part)));
        match value {
            Val::Scalar(prim, _) => (*prim).into(),
            Val::Atomic(prim, _) => Con::Atomic.of([(*prim).into()]),
            Val::Group(Con::Instance(index), _) => self.instances[*index].clone(),
            Val::Group(con @ Con::Glam(_), parts) => {
                let first = self.type_in(&parts[0]);
                con.of([first.args.first().cloned().unwrap_or(first), Con::Number(parts.len() as u64).into()])
            }
            Val::Group(con @ (Con::Option | Con::Result | Con::Fragment), parts) => con.of(all(&parts[1..])),
            Val::Group(con @ Con::Range(_), bounds) => {
                con.of([bounds.first().map_or(Prim::Usize.into(), |bound| self.type_in(bound))])
            }
            Val::Group(Con::Tuple, fields) => Con::Tuple.of(all(fields)),
            Val::Array(array) => {
                let len = if let Some(Size::Literal(len)) = array.size { Con::Number(len.into()) } else { Con::Infer };
                Con::Array.of([self.type_in(&array.first), len.into()])
            }
            Val::Ref(target) => self.type_in(target).behind(1),
            _ => Con::Infer.into(),
        }
    }

    /// A struct, or the variant of an enum at `position`.
    pub(super) fn construct(&mut self, ty: &Type, position: usize, fields: Vec<Val>) -> Flow<Val> {
        let con = self.con(ty);
        let Some(unit) = self.units.adt(ty)?.filter(|unit| unit.adt().tag.is_some()) else {
            return Ok(Val::Group(con, fields));
        };
        let mut parts = vec![self.discriminant(&unit, position)?];
        for (other, (_, payload)) in self.parts(ty)?[1..].iter().enumerate() {
            parts.push(if other == position { Val::Group(Con::Tuple, fields.clone()) } else { self.filler(payload)? });
        }
        Ok(Val::Group(con, parts))
    }

    fn discriminant(&mut self, unit: &Unit, position: usize) -> Flow<Val> {
        let (Some(prim), &Name::Item(item)) = (unit.adt().tag, &unit.name) else {
            return self.invalid("expected an enum");
        };
        let tag = match unit.adt().variants[position].discriminant {
            Discriminant::Literal(number) => self.integer(number, prim)?,
            Discriminant::SpecConstant(index) => self.const_value(&Con::SpecConstant(item, index).into(), prim)?,
        };
        Ok(Val::number(prim, tag))
    }

    /// The variant at `position` of a struct or an enum.
    pub(super) fn case(&mut self, place: &Val, unit: &Unit, position: usize) -> Flow<Case> {
        let (Val::Group(_, parts), variant) = (place, &unit.adt().variants[position]) else {
            return self.invalid("expected a struct");
        };
        let (is_held, fields) = match (unit.adt().tag, parts.get(position + 1)) {
            (Some(_), Some(Val::Group(_, fields))) => {
                let tag = self.discriminant(unit, position)?;
                (self.compare(Compare::Eq, parts[0].clone(), tag)?, fields)
            }
            _ => (self.builder.bool(true), parts),
        };
        let names = variant.fields.iter().map(|field| field.name.clone());
        Ok(Case { name: variant.name.clone(), is_held, fields: names.zip(fields.iter().cloned()).collect() })
    }

    /// The variants that a place may hold, in the order of their declaration. Any other group is one without a name.
    pub(super) fn cases(&mut self, place: &Val) -> Flow<Vec<Case>> {
        if let Some((_, unit)) = self.adt(place)? {
            return (0..unit.adt().variants.len()).map(|position| self.case(place, &unit, position)).collect();
        }
        let Val::Group(con, parts) = place else { return Ok(Vec::new()) };
        let case = |name: &str, is_held, fields: &[Val]| {
            let fields = fields.iter().enumerate().map(|(position, field)| (position.to_string(), field.clone()));
            Case { name: name.to_owned(), is_held, fields: fields.collect() }
        };
        if !matches!(con, Con::Option | Con::Result) {
            return Ok(vec![case("", self.builder.bool(true), parts)]);
        }
        let present = self.scalar(parts[0].clone())?.1;
        let absent = self.builder.unary(Unary::Not, present);
        Ok(match con {
            Con::Option => vec![case("None", absent, &[]), case("Some", present, &parts[1..])],
            _ => vec![case("Ok", present, &parts[1..2]), case("Err", absent, &parts[2..])],
        })
    }

    /// An enum in a buffer, whose variants share their bytes, and whose tag may be any number. Shared memory can start with no value too.
    pub(super) fn is_packed_enum(&self, place: &Val) -> Flow<bool> {
        let Val::Group(Con::Instance(_), parts) = place else { return Ok(false) };
        let Some(Val::Scalar(_, tag @ (Leaf::Cell(..) | Leaf::Either(..)))) = parts.first() else { return Ok(false) };
        let Some((_, unit)) = self.adt(place)?.filter(|(_, unit)| unit.adt().tag.is_some()) else { return Ok(false) };
        let has_zero =
            unit.adt().variants.iter().any(|variant| matches!(variant.discriminant, Discriminant::Literal(0)));
        let mut is_packed = false;
        tag.clone().visit_cells(&mut |access, _| {
            let space = &self.builder.body()[access.memory].space;
            is_packed |= matches!(space, Space::Buffer { .. }) || matches!(space, Space::Shared { .. }) && !has_zero;
        });
        Ok(is_packed)
    }

    fn has_packed_enum(&self, place: &Val) -> Flow<bool> {
        match place {
            _ if self.is_packed_enum(place)? => Ok(true),
            Val::Group(_, fields) => {
                fields.iter().try_fold(false, |found, field| Ok(found || self.has_packed_enum(field)?))
            }
            Val::Array(array) => self.has_packed_enum(&array.first),
            _ => Ok(false),
        }
    }

    /// Faults if the place is an enum in a buffer whose tag is that of no variant.
    pub(super) fn check_tag(&mut self, place: &Val) -> Flow<()> {
        let (true, Some((ty, unit)), Val::Group(_, parts)) = (self.is_packed_enum(place)?, self.adt(place)?, place)
        else {
            return Ok(());
        };
        let variants = &unit.adt().variants;
        let is_counted = variants
            .iter()
            .enumerate()
            .all(|(at, own)| matches!(own.discriminant, Discriminant::Literal(tag) if tag == at as i128));
        let (prim, tag) = self.scalar(parts[0].clone())?;
        let is_valid = if is_counted && prim.format().size().is_some_and(|size| size <= 4) {
            let (tag, count) = (self.builder.bitcast(tag, Prim::U32.ty()), self.builder.u32(variants.len() as u32));
            self.builder.compare(Compare::Lt, tag, count)
        } else {
            let cases = self.cases(place)?.into_iter();
            cases.fold(self.builder.bool(false), |any, case| self.builder.binary(Binary::Or, any, case.is_held))
        };
        let text = Text::Template(format!("these bytes are no value of `{}`", self.units.describe(&ty)));
        self.builder.check(Condition::Holds(is_valid), text, Vec::new());
        Ok(())
    }

    /// The same, for each enum inside the place too.
    pub(super) fn check_tags(&mut self, place: &Val) -> Flow<()> {
        if !self.has_packed_enum(place)? {
            return Ok(());
        }
        if let Val::Array(array) = place {
            return self.for_each_index(array.len, |this, index| {
                let element = this.element(array, index);
                this.check_tags(&element)
            });
        }
        self.check_tag(place)?;
        for Case { is_held, fields, .. } in self.cases(place)? {
            self.when(is_held, |this| fields.iter().try_for_each(|field| this.check_tags(&field.1)))?;
        }
        Ok(())
    }

    /// Writes the tag and the fields of the variant that `value` holds, and nothing of the others.
    pub(super) fn assign_variant(&mut self, parts: &[Val], value: &Val) -> Flow<()> {
        let (cases, Val::Group(_, given)) = (self.cases(value)?, value) else {
            return self.invalid("expected an enum");
        };
        for ((Case { is_held, fields, .. }, to), from) in cases.into_iter().zip(&parts[1..]).zip(&given[1..]) {
            if !fields.is_empty() {
                self.when(is_held, |this| this.assign(to, from))?;
            }
        }
        self.assign(&parts[0], &given[0])
    }
}
