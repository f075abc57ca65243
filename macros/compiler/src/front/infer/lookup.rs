//! Finds a method or an associated item among impls and traits, in the order in which rustc does.

use std::rc::Rc;

use syn::Ident;
use syn::ext::IdentExt;

use super::{Inference, Member};
use crate::diagnostics::Failure;
use crate::front::hir::Receiver;
use crate::front::library;
use crate::front::traits::Impl;
use crate::front::types::{Con, Trait, Type};
use crate::front::units::{Name, Outcome, Unit};
use crate::link::Kind;

pub(super) struct Found<'a> {
    pub unit: Rc<Unit>,
    pub member: Member,
    /// What `Self` is.
    pub owner: Type,
    /// Its impl, if it is inherent.
    pub inherent: Option<&'a Impl>,
    /// How many references the receiver loses, and whether it is borrowed then.
    pub adjustment: (usize, bool),
}

impl<'a> Inference<'a> {
    /// A bound, an impl in sight or a derive gives the type this trait, with any arguments.
    pub(super) fn has_trait(&self, of: Trait, ty: &Type) -> Outcome<bool> {
        let args = std::slice::from_ref(ty);
        let is_built_in = match (of, self.table.head(ty)) {
            (Trait::Std("Into"), _) => true,
            (Trait::Std("Ord" | "PartialOrd" | "PartialEq"), Type { con: Con::Ref, args }) => {
                self.has_trait(of, &args[0])?
            }
            (Trait::Std(name), ty) => self.units.adt(&ty)?.is_some_and(|unit| unit.adt().derives.contains(&name)),
            _ => false,
        };
        Ok(is_built_in || !self.bounds_for(of, args).is_empty() || !self.impls_for(Some(of), args)?.is_empty())
    }

    pub(super) fn has_member(&self, owner: &Type, name: &Ident) -> Outcome<bool> {
        Ok(self.find_associated(owner, name)?.is_some())
    }

    pub(super) fn find_associated(&self, owner: &Type, name: &Ident) -> Outcome<Option<Found<'a>>> {
        self.find(name, &[vec![(None, owner.clone(), (0, false))]])
    }

    /// The method for a receiver that is `references` references to `base`.
    pub(super) fn find_method(&self, base: &Type, references: usize, name: &Ident) -> Outcome<Option<Found<'a>>> {
        let mut steps = Vec::new();
        for lost in 0..=references {
            let around = references - lost;
            let ty = base.clone().behind(around);
            let mut by_value = vec![(Some(Receiver::Value), ty.clone(), (lost, false))];
            for kind in [Receiver::Shared, Receiver::Mutable].into_iter().filter(|_| around > 0) {
                by_value.push((Some(kind), ty.args[0].clone(), (lost, false)));
            }
            steps.push(by_value);
            steps
                .extend([Receiver::Shared, Receiver::Mutable].map(|kind| vec![(Some(kind), ty.clone(), (lost, true))]));
        }
        if base.con == Con::Array {
            let slice = Con::Slice.of([base.args[0].clone()]);
            steps.extend(
                [Receiver::Shared, Receiver::Mutable].map(|kind| vec![(Some(kind), slice.clone(), (references, true))]),
            );
        }
        self.find(name, &steps)
    }

    /// Each step lists how a member may take `self`, what `Self` then is, and the adjustment of the receiver.
    #[expect(clippy::type_complexity, reason = "it is named above")]
    fn find(&self, name: &Ident, steps: &[Vec<(Option<Receiver>, Type, (usize, bool))>]) -> Outcome<Option<Found<'a>>> {
        let text = name.unraw().to_string();
        let items = self.reach().iter().filter_map(|&id| self.units.item(&Name::Item(id)));
        let traits = items.filter(|item| item.kind == Kind::Trait).map(|item| Trait::Item(item.id));
        let traits = traits.chain(library::std_trait_with(&text).map(Trait::Std));
        let traits: Vec<_> = traits.filter_map(|of| Some((of, self.units.member(&of.name(), &text)?))).collect();
        let mut found = Vec::new();
        for (step, (receiver, owner, adjustment)) in
            steps.iter().enumerate().flat_map(|(at, step)| step.iter().map(move |each| (at, each)))
        {
            let args = std::slice::from_ref(owner);
            let inherent = if matches!(owner.con, Con::Adt(_)) { self.impls_for(None, args)? } else { Vec::new() };
            let inherent = inherent
                .into_iter()
                .filter_map(|(own, _)| Some((Some(own), None, self.units.member(&own.unit.name, &text)?)));
            for (inherent, of, member) in
                inherent.chain(traits.iter().map(|(of, member)| (None, Some(*of), member.clone())))
            {
                self.units.refuse_host(&member, name.span())?;
                let unit = self.units.unit(&member)?;
                let Some((own, is_private)) = unit.function().map(|function| (function.receiver, function.is_private))
                else {
                    continue;
                };
                if receiver.is_some() && own != *receiver || !of.map_or(Ok(true), |of| self.has_trait(of, owner))? {
                    continue;
                }
                let is_bound = of.is_some_and(|of| !self.bounds_for(of, args).is_empty());
                if owner.con == Con::Array
                    && !is_bound
                    && self.impls_for(of, args)?.iter().all(|each| each.0.args[0].con == Con::Slice)
                {
                    continue;
                }
                let is_hidden = is_private && self.module_of(&member) != self.module_of(&self.unit.name);
                // A trait of `std` that has the same name as one of the user's is taken to be out of scope.
                let rank = (is_hidden, step, inherent.is_none() && !is_bound, matches!(of, Some(Trait::Std(_))));
                let member = Member { of, receiver: own, is_bound, has_inherent: false };
                found.push((rank, Found { unit, member, owner: owner.clone(), inherent, adjustment: *adjustment }));
            }
        }
        found.sort_by_key(|each| each.0);
        if let [(best, first), (next, _), ..] = &found[..]
            && best == next
        {
            let advice =
                if first.inherent.is_some() { "write the type's arguments" } else { "call it by its trait's name" };
            return Err(Failure::ours(name.span(), format!("a kernel cannot tell which `{name}` this is; {advice}")));
        }
        let Some((_, mut best)) = found.into_iter().next() else { return Ok(None) };
        let any_instance = best.owner.con.of(vec![Type::from(Con::Infer); best.owner.args.len()]);
        for (own, _) in self.impls_for(None, &[any_instance])? {
            let unit = self.units.member(&own.unit.name, &text).map(|member| self.units.unit(&member)).transpose()?;
            best.member.has_inherent |=
                unit.is_some_and(|unit| unit.function().is_some_and(|function| !function.is_private));
        }
        Ok(Some(best))
    }

    /// The trait of `std` that has this name, for a type that has no impl of it in sight.
    pub(super) fn find_in_std(&self, owner: &Type, references: usize, name: &Ident) -> Outcome<Option<Found<'a>>> {
        let text = name.to_string();
        let has_glam = || {
            self.reach().iter().any(|&id| self.units.item(&Name::Item(id)).is_some_and(|item| item.kind == Kind::Glam))
        };
        let of = library::std_trait_with(&text)
            .filter(|&of| of != "_FloatExt" || owner.prim().is_some() && has_glam())
            .map(Trait::Std);
        let Some(unit) = of
            .and_then(|of| self.units.member(&of.name(), &text))
            .map(|member| self.units.unit(&member))
            .transpose()?
        else {
            return Ok(None);
        };
        let receiver = unit.function().and_then(|function| function.receiver);
        let (member, adjustment) = (
            Member { of, receiver, is_bound: false, has_inherent: false },
            (references, receiver != Some(Receiver::Value)),
        );
        Ok(Some(Found { unit, member, owner: owner.clone(), inherent: None, adjustment }))
    }

    pub(super) fn module_of(&self, name: &Name) -> Option<Name> {
        let members = self.units.item(name)?.members.iter().map(|&id| Name::Item(id));
        members.into_iter().find(|member| self.units.item(member).is_some_and(|item| item.kind == Kind::Module))
    }

    /// Asks for the traits that could have a method which is missing: those of the bounds, and those that the module imports.
    pub(super) fn unlinked_traits(&self, owner: &Type) -> Option<Failure> {
        let is_generic = owner.con.is_abstract();
        let imports = || {
            let module = self.units.item(&self.module_of(&self.unit.name)?)?;
            let links =
                Vec::from_iter((0..module.links.len()).filter(|&at| module.links[at] == crate::link::ItemId::UNLINKED));
            (!links.is_empty()).then_some(Failure::Unlinked { item: module.id.0, links })
        };
        self.units.unlinked_bounds(self.unit).filter(|_| is_generic).or_else(imports)
    }
}
