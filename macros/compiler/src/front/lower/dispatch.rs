//! Calls the impl that a trait has for some types, and does what `derive` and `std` would where there is none.

use super::adt::Case;
use super::val::{Storage, Val};
use super::{Flow, Lowering, Stop};
use crate::front::hir::Variant;
use crate::front::library;
use crate::front::types::{Con, Glam, Trait, Type};
use crate::front::units::{Name, Unit};
use crate::scalar::Prim;

/// A function of an impl, with the impl's generic arguments.
type Chosen = (Option<Name>, Vec<Type>);

impl Lowering<'_> {
    /// Nothing, if no impl is in sight. The impl may leave the function to its trait.
    pub(super) fn choose_impl(&self, of: Trait, args: &[Type], function: &str) -> Flow<Option<Chosen>> {
        match &self.units.select(Some(of), args, &[])?[..] {
            [] => Ok(None),
            [(only, generics)] => {
                let member = self.units.member(&only.unit.name, function);
                member.iter().try_for_each(|member| self.units.refuse_host(member, self.builder.span))?;
                Ok(Some((member, generics.clone())))
            }
            _ => {
                let ty = self.units.describe(&args[0]);
                self.unsupported(format!(
                    "several impls could give `{function}` to `{ty}`, and a kernel cannot tell them apart; remove one"
                ))
            }
        }
    }

    pub(super) fn unseen<T>(&self, of: Trait, args: &[Type]) -> Flow<T> {
        Err(self.units.unseen(self.builder.span, of, args).into())
    }

    /// Fails for a struct or an enum that does not derive the trait.
    pub(super) fn needs_derive(&self, of: &'static str, args: &[Type]) -> Flow<()> {
        let is_derived = self.units.adt(&args[0])?.is_none_or(|unit| unit.adt().derives.contains(&of));
        if is_derived { Ok(()) } else { self.unseen(Trait::Std(of), args) }
    }

    /// What stands for a trait's function in this instance, if that is not the trait's own body.
    pub(super) fn implementation(&self, of: Trait, unit: &Unit, generics: &[Type]) -> Flow<Option<(Name, Vec<Type>)>> {
        let Some(function) = unit.function() else { return Ok(None) };
        let (args, own) = generics.split_at(function.inherited);
        match (self.choose_impl(of, args, &unit.declaration.name.to_string())?, of) {
            (Some((Some(member), outer)), _) => Ok(Some((member, [&outer, own].concat()))),
            (Some((None, _)), _) | (None, Trait::Std("From" | "Into")) => Ok(None),
            (None, Trait::Std(name)) if function.body.is_some() => self.needs_derive(name, args).map(|()| None),
            (None, _) => self.unseen(of, args),
        }
    }

    /// Calls the first function of a trait of `std`, if an impl of it is in sight.
    pub(super) fn overloaded(&mut self, of: Trait, args: &[Type], arguments: Vec<Val>) -> Flow<Option<Val>> {
        let Trait::Std(name) = of else { return Ok(None) };
        let Some((Some(member), generics)) = self.choose_impl(of, args, library::first_function(name))? else {
            return Ok(None);
        };
        self.call_function(&member, &generics, arguments).map(Some)
    }

    /// The same, where there must be one.
    pub(super) fn call_impl(&mut self, of: Trait, args: &[Type], arguments: Vec<Val>) -> Flow<Val> {
        self.overloaded(of, args, arguments)?.map_or_else(|| self.unseen(of, args), Ok)
    }

    pub(super) fn default(&mut self, ty: &Type) -> Flow<Val> {
        let all = |this: &mut Self, fields: Vec<(String, Type)>| {
            fields.iter().map(|field| this.default(&field.1)).collect::<Flow<Vec<_>>>()
        };
        let args = std::slice::from_ref(ty);
        match ty.con {
            Con::Prim(_) | Con::Glam(Glam::Vector) => self.filler(ty),
            Con::Glam(_) => self.glam_constant(ty, "IDENTITY"),
            Con::Option => self.variant(Variant::None, ty, Val::UNIT),
            Con::Tuple | Con::Range(_) => Ok(Val::Group(ty.con, all(self, self.units.fields(ty)?)?)),
            Con::Array => self.filled(ty, |this| this.default(&ty.args[0])),
            Con::Adt(_) => {
                if let Some(value) = self.overloaded(Trait::Std("Default"), args, Vec::new())? {
                    return Ok(value);
                }
                self.needs_derive("Default", args)?;
                let variants = self.units.adt(ty)?;
                let position = variants
                    .and_then(|unit| unit.adt().variants.iter().position(|variant| variant.is_default))
                    .unwrap_or(0);
                let fields = all(self, self.units.variant_fields(ty, position)?)?;
                self.construct(ty, position, fields)
            }
            _ => self.unsupported(format!("a kernel cannot make the default of `{}`", self.units.describe(ty))),
        }
    }

    /// What a sum starts from, or with `is_product` a product.
    pub(super) fn neutral(&mut self, ty: &Type, is_product: bool) -> Flow<Val> {
        match (ty.con, is_product) {
            (Con::Prim(prim), false) if prim.is_float() && !self.is_any_element(prim) => {
                let zero = self.builder.float(Prim::F32.ty(), -0.0);
                self.cast(zero, Prim::F32, prim)
            }
            (Con::Prim(prim), true) => {
                let one = self.builder.u32(1);
                self.cast(one, Prim::U32, prim)
            }
            (Con::Glam(kind), true) => self.glam_constant(ty, if kind == Glam::Vector { "ONE" } else { "IDENTITY" }),
            (Con::Prim(_) | Con::Glam(_), false) => self.filler(ty),
            _ => self
                .unsupported("a kernel can add up numbers, glam's types, and types whose `Sum` or `Product` it sees"),
        }
    }

    /// `From`, and so `Into`.
    pub(super) fn converted(&mut self, value: Val, from: &Type, to: &Type) -> Flow<Val> {
        let args = [to.clone(), from.clone()];
        if let (Some(to), Val::Scalar(from, _)) = (to.prim(), &value) {
            return self.scalar(value.clone()).and_then(|number| self.cast(number.1, *from, to));
        }
        if let Some(converted) = self.overloaded(Trait::Std("From"), &args, vec![value.clone()])? {
            return Ok(converted);
        }
        let is_numbers = |ty: &Type| !ty.contains(&|con| matches!(con, Con::Adt(_) | Con::Ref | Con::Option));
        match (from.con, to.con) {
            _ if crate::front::traits::may_all_equal(&args[..1], &args[1..]) => Ok(value),
            (_, Con::Option) if to.args[0] == *from => self.variant(Variant::Some, to, value),
            (Con::Glam(_) | Con::Tuple | Con::Array, Con::Glam(_) | Con::Tuple | Con::Array)
                if is_numbers(from) && is_numbers(to) =>
            {
                self.regrouped(value, to)
            }
            _ => self.unseen(Trait::Std("From"), &args),
        }
    }

    /// What `clone` gives for a value.
    pub(super) fn cloned(&mut self, value: Val) -> Flow<Val> {
        if !self.runs_clone(&value)? {
            return Ok(value);
        }
        if let Some(copy) = self.own_clone(&value)? {
            return Ok(copy);
        }
        let copy = self.own(value, "copy")?;
        self.clone_in_place(&copy)?;
        self.read(&copy.stored(Storage::Fresh))
    }

    fn own_clone(&mut self, place: &Val) -> Flow<Option<Val>> {
        let Some((ty, _)) = self.adt(place)? else { return Ok(None) };
        self.overloaded(Trait::Std("Clone"), &[ty], vec![place.clone().reference()])
    }

    /// Whether a clone is more than a copy. Fails if that is not known.
    pub(super) fn runs_clone(&self, value: &Val) -> Flow<bool> {
        if let Some((ty, unit)) = self.adt(value)? {
            if self.choose_impl(Trait::Std("Clone"), std::slice::from_ref(&ty), "clone")?.is_some() {
                return Ok(true);
            }
            self.needs_derive("Clone", std::slice::from_ref(&ty))?;
            // The derive copies such a type whole.
            if unit.adt().derives.contains(&"Copy") && ty.args.is_empty() {
                return Ok(false);
            }
        }
        match value {
            Val::Iter(_) if value.has_state() => self.unsupported(
                "a kernel cannot clone an iterator that a `mut` variable holds, or whose closure has state; make it again",
            ),
            Val::Iter(_) | Val::Func(_) => {
                if value.held().into_iter().try_fold(false, |runs, part| Ok::<_, Stop>(self.runs_clone(part)? || runs))? {
                    return self.unsupported("a kernel cannot run the `Clone` of what a closure or an iterator holds");
                }
                Ok(false)
            }
            Val::Group(_, fields) => fields.iter().try_fold(false, |runs, field| Ok(self.runs_clone(field)? || runs)),
            Val::Array(array) => self.runs_clone(&array.first),
            _ => Ok(false),
        }
    }

    fn clone_in_place(&mut self, place: &Val) -> Flow<()> {
        if !self.runs_clone(place)? {
            return Ok(());
        }
        if let Some(copy) = self.own_clone(place)? {
            return self.assign(place, &copy);
        }
        if let Val::Array(array) = place {
            return self.for_each_index(array.len, |this, index| {
                let element = this.element(array, index);
                this.clone_in_place(&element)
            });
        }
        for Case { is_held, fields, .. } in self.cases(place)? {
            self.when(is_held, |this| fields.iter().try_for_each(|field| this.clone_in_place(&field.1)))?;
        }
        Ok(())
    }
}
