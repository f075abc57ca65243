//! Says what a method or an associated item is: one of the library's, of the table of scalar methods, or of an impl.

use proc_macro2::Span;
use syn::Ident;

use super::lookup::Found;
use super::unify::{Literal, invalid};
use super::{Callee, Inference, MethodUse, Origin};
use crate::diagnostics::Failure;
use crate::front::hir::{GenericKind, MethodCall, Receiver};
use crate::front::library::{ADVANCING, Family, glam};
use crate::front::spelling::differ_by_one_edit;
use crate::front::types::{Con, Glam, Trait, Type};
use crate::front::units::{Name, Outcome};
use crate::scalar::{self, Method, Output, Prim};

/// Stands for a type parameter when the scalar table is asked for a signature.
const GENERIC: Prim = Prim::Param(0);

impl<'a> Inference<'a> {
    pub(super) fn method(&mut self, id: usize, call: &'a MethodCall, result: &Type) -> Outcome<bool> {
        let (mut receiver, mut references) = self.table.peel(&self.typed.exprs[call.receiver.id]);
        let (name, span) = (call.name.to_string(), call.name.span());
        if name == "clone" && !self.table.is_open(&receiver) {
            self.typed.callees.insert(id, Callee::Clone);
            // Behind two references, it is the inner one that is cloned.
            self.typed.receivers.insert(id, (references.min(1), false));
            if references > 1 {
                return self.unify(&receiver.behind(references - 1), result, span).map(|()| true);
            }
            self.note(id, &call.name, &receiver, Some(references), Origin::Clone);
            return self.unify(&receiver, result, span).map(|()| true);
        }
        if name == "into" && self.is_only_source(&receiver, result) {
            self.unify(&receiver, result, span)?;
            receiver = self.table.head(&receiver);
        }
        if let Some(unknown) = self.table.unknown(&receiver) {
            let may_be_own = unknown.literal.is_some() && !is_scalar_method(&name) && !Family::Number.has(&name);
            let found = may_be_own.then(|| self.find_method(&receiver, references, &call.name)).transpose()?.flatten();
            return found.map_or(Ok(false), |found| self.call_member(id, call, found, references, result));
        }
        let (mut found, mut skipped) = (None, 0);
        if self.may_overload(&receiver) {
            receiver = self.autoderef(&call.receiver, |this, ty| {
                found = this.find_method(ty, references, &call.name)?;
                if found.is_none() && this.has_trait(Trait::Std("Deref"), ty)? {
                    this.note(id, &call.name, ty, Some(references), Origin::Absent);
                    (references, skipped) = (0, 1);
                }
                Ok(found.is_some())
            })?;
        }
        // The scalar table serves a bound of `Ord` too, and gives one instruction.
        let is_ordered =
            |found: &Found| found.member.is_bound && found.member.of == Some(Trait::Std("Ord")) && name != "cmp";
        if found.as_ref().is_none_or(is_ordered) {
            if found.is_none() {
                self.needs_bounds(&receiver)?;
            }
            // An `Ordering` is an `i8` here, and only some ranges have a `len`.
            let is_unsure = receiver.prim() == Some(Prim::I8) && Family::Number.has(&name)
                || matches!(receiver.con, Con::Range(_)) && name == "len";
            let is_own = |found: Found| matches!(found.member.of, Some(Trait::Item(_)));
            if is_unsure && self.find_method(&receiver, references, &call.name)?.is_some_and(is_own) {
                return Err(Failure::ours(
                    span,
                    format!("a kernel cannot tell which `{name}` this is; call it by its trait's name"),
                ));
            }
            if let Some(signature) = self.built_in_method(id, call, &receiver, references)? {
                let Some((own, rest)) = signature.args.split_first() else {
                    return Err(invalid(span, "expected a method"));
                };
                self.unify(if own.con == Con::Ref { &own.args[0] } else { own }, &receiver, span)?;
                return self.call(span, rest, &call.arguments, result).map(|()| true);
            }
            found = self.find_method(&receiver, references, &call.name)?;
        }
        let found =
            found.map_or_else(|| self.find_in_std(&receiver, references, &call.name), |found| Ok(Some(found)))?;
        let found = found.filter(|found| found.member.receiver.is_some());
        let mut found =
            found.ok_or_else(|| self.unavailable(&call.name, &receiver, families(&receiver, references, &name)))?;
        // A `Deref` gives a reference.
        found.adjustment.0 += skipped;
        self.call_member(id, call, found, references, result)
    }

    /// Only `Float` says that a type parameter has the methods of numbers. Without it, they may be another bound's.
    fn needs_bounds(&self, owner: &Type) -> Outcome<()> {
        let is_float =
            |index: usize| matches!(self.unit.declaration.generics[index].kind, GenericKind::Type { float: true });
        let is_bounded =
            |bound: &crate::front::hir::Bound| bound.args[0] == *owner && self.units.is_unlinked(self.unit, bound);
        let is_unclear = matches!(owner.con, Con::Generic(index) if !is_float(index))
            && self.unit.declaration.bounds.iter().any(is_bounded);
        self.units.unlinked_bounds(self.unit).filter(|_| is_unclear).map_or(Ok(()), Err)
    }

    fn call_member(
        &mut self,
        id: usize,
        call: &'a MethodCall,
        found: Found,
        references: usize,
        result: &Type,
    ) -> Outcome<bool> {
        if found.member.receiver == Some(Receiver::Mutable) {
            self.mutate(&call.receiver);
        }
        self.typed.receivers.insert(id, found.adjustment);
        let signature = self.member(id, &call.name, found, Some(references), &call.turbofish)?;
        self.call(call.name.span(), &signature.args[1..], &call.arguments, result).map(|()| true)
    }

    fn member(
        &mut self,
        id: usize,
        name: &Ident,
        found: Found,
        references: Option<usize>,
        given: &[Type],
    ) -> Outcome<Type> {
        let first = match found.inherent {
            Some(own) => self.fit_impl(name.span(), own, std::slice::from_ref(&found.owner))?,
            None => vec![found.owner.clone()],
        };
        let given = self.all_written(given)?;
        let ty = self.instantiate(id, &found.unit, &first, &given, name.span())?;
        self.note(id, name, &found.owner, references, Origin::Member(found.member));
        Ok(ty)
    }

    /// Keeps what the probes need.
    fn note(&mut self, id: usize, name: &Ident, owner: &Type, references: Option<usize>, origin: Origin) {
        let generics = if let Some(Callee::Function(_, generics)) = self.typed.callees.get(&id) {
            generics.clone()
        } else {
            Vec::new()
        };
        self.typed.methods.push(MethodUse { name: name.clone(), owner: owner.clone(), references, origin, generics });
    }

    /// The type of a method of `std`, Kernova or glam.
    fn built_in_method(
        &mut self,
        id: usize,
        call: &'a MethodCall,
        receiver: &Type,
        references: usize,
    ) -> Outcome<Option<Type>> {
        let (name, span) = (call.name.to_string(), call.name.span());
        // These take no `self`, so such a method is the user's.
        let (signature, origin) = if name.starts_with("from") || name == "try_from" || name == "default" {
            return Ok(None);
        } else if name.ends_with("into") && references > 0 && !matches!(receiver.con, Con::Slice | Con::Array) {
            // It is the reference that is converted, by an impl of the user's.
            return Ok(None);
        } else if let Some(signature) = self.scalar_function(id, receiver, &name) {
            (signature, Origin::Scalar)
        } else if let Con::Glam(kind) = receiver.con {
            let Some(signature) = self.of_glam(id, receiver, &name, span)? else { return Ok(None) };
            (signature, Origin::Library(kind.family()))
        } else if let Some(&family) = families(receiver, references, &name).iter().find(|family| family.has(&name)) {
            let own = if name == "then" && receiver.prim() == Some(Prim::I8) { "_then_of_ordering" } else { &name };
            let callee = self.units.unit(&Name::Library(family, own.to_owned()))?;
            let given = self.all_written(&call.turbofish)?;
            let first = Vec::from_iter((given.len()..callee.declaration.generics.len()).map(|_| self.table.fresh()));
            (self.instantiate(id, &callee, &first, &given, span)?, Origin::Library(family))
        } else {
            return Ok(None);
        };
        // A temporary that is advanced only once needs no position.
        let advances = ADVANCING.contains(&&name[..]) && (call.receiver.is_place() || name == "by_ref");
        if matches!(origin, Origin::Library(family) if family.receiver(&name) == Receiver::Mutable || family == Family::Iterator && advances)
        {
            self.mutate(&call.receiver);
        }
        self.note(id, &call.name, receiver, Some(references), origin);
        Ok(Some(signature))
    }

    /// The type of a function or a constant of one of glam's types.
    pub(super) fn of_glam(&mut self, id: usize, owner: &Type, name: &str, span: Span) -> Outcome<Option<Type>> {
        let Con::Glam(kind) = owner.con else { return Ok(None) };
        if let Some(axes) = glam::swizzle(name).filter(|_| kind == Glam::Vector) {
            let picked = owner.con.of([owner.args[0].clone(), Con::Number(axes.len() as u64).into()]);
            self.typed.callees.insert(id, Callee::Swizzle(axes));
            return Ok(Some(Type::function([owner.clone()], picked)));
        }
        // Where the library's count is generic, it is the one in the name of its own function.
        let sized = match (self.table.head(&owner.args[1]).con, &self.unit.name) {
            (Con::Number(len), _) => format!("{name}_{len}"),
            (_, Name::Library(_, own)) if own.ends_with(char::is_numeric) => {
                format!("{name}_{}", own.rsplit('_').next().unwrap_or_default())
            }
            _ => String::new(),
        };
        let Some(found) = [sized, name.to_owned()].into_iter().find(|name| kind.family().has(name)) else {
            return Ok(None);
        };
        let callee = self.units.unit(&Name::Library(kind.family(), found))?;
        let ty = self.instantiate(id, &callee, kind.generics(&owner.args), &[], span)?;
        Ok(if name.contains(char::is_lowercase) { Some(ty) } else { ty.args.last().cloned() })
    }

    pub(super) fn associated(
        &mut self,
        id: usize,
        owner: &Type,
        name: &'a Ident,
        given: &[Type],
        result: &Type,
    ) -> Outcome<bool> {
        let (owner, text, span) = (self.table.head(owner), name.to_string(), name.span());
        let is_own =
            |found: &Found| !matches!(found.member.of, Some(Trait::Std(_))) || matches!(owner.con, Con::Adt(_));
        let own =
            self.may_overload(&owner).then(|| self.find_associated(&owner, name)).transpose()?.flatten().filter(is_own);
        let found = if self.has_variant(&owner, &text)? {
            self.variant(id, &owner, &text, span)?
        } else if let Some(found) = own {
            self.member(id, name, found, None, given)?
        } else if let Some((found, origin)) = self.built_in_associated(id, &owner, &text, span)? {
            self.note(id, name, &owner, None, origin);
            found
        } else {
            let found = self
                .find_associated(&owner, name)?
                .map_or_else(|| self.find_in_std(&owner, 0, name), |found| Ok(Some(found)))?;
            let found = found.ok_or_else(|| self.unavailable(name, &owner, &[Family::Number]))?;
            self.member(id, name, found, None, given)?
        };
        self.unify(&found, result, span).map(|()| true)
    }

    fn built_in_associated(
        &mut self,
        id: usize,
        owner: &Type,
        name: &str,
        span: Span,
    ) -> Outcome<Option<(Type, Origin)>> {
        if !["default", "from"].contains(&name)
            || self
                .bounds_for(Trait::Std(if name == "from" { "From" } else { "Default" }), std::slice::from_ref(owner))
                .is_empty()
        {
            self.needs_bounds(owner)?;
        }
        Ok(if let Con::Glam(kind) = owner.con {
            self.of_glam(id, owner, name, span)?.map(|ty| (ty, Origin::Library(kind.family())))
        } else if owner.con == Con::Fragment && Family::Fragment.has(name) {
            let callee = self.units.unit(&Name::Library(Family::Fragment, name.to_owned()))?;
            Some((self.instantiate(id, &callee, &owner.args, &[], span)?, Origin::Library(Family::Fragment)))
        } else if Family::Number.has(name) && table_prim(owner).is_some() {
            let callee = self.units.unit(&Name::Library(Family::Number, name.to_owned()))?;
            Some((
                self.instantiate(id, &callee, std::slice::from_ref(owner), &[], span)?,
                Origin::Library(Family::Number),
            ))
        } else if let Some(signature) = self.scalar_function(id, owner, name) {
            Some((signature, Origin::Scalar))
        } else {
            // The library's type parameters stand for all numbers.
            let of_library = || matches!(self.unit.name, Name::Library(..)).then_some((GENERIC, 0));
            table_prim(owner)
                .and_then(|prim| {
                    scalar::constant(prim, name).or_else(of_library).filter(|_| !name.contains(char::is_lowercase))
                })
                .map(|(prim, _)| {
                    self.typed.callees.insert(id, Callee::Scalar(owner.clone(), name.to_owned()));
                    (if prim == GENERIC { owner.clone() } else { prim.into() }, Origin::Scalar)
                })
        })
    }

    pub(super) fn unavailable(&self, name: &Ident, owner: &Type, families: &[Family]) -> Failure {
        let (text, span) = (name.to_string(), name.span());
        let scalars = table_prim(owner).map(scalar::method_names).unwrap_or_default();
        let known = families.iter().flat_map(|family| family.names()).map(str::to_owned).chain(scalars);
        // A near miss is a typo, for which rustc has the better message.
        let near = known.into_iter().find(|known| *known != text && differ_by_one_edit(known, &text));
        let advice = match (owner.con, text.as_str(), near) {
            _ if self.unlinked_traits(owner).is_some() => {
                return self.unlinked_traits(owner).unwrap_or(Failure::Reported);
            }
            (Con::Adt(_), ..) => {
                let ty = self.units.describe(&self.table.snapshot(owner));
                let advice = "write its `impl` out in the `#[kernel] mod` of the type, or in that of its trait and call it as `Trait::method(value)`";
                let mut members = self.reach().iter().filter_map(|&id| self.units.item(&Name::Item(id)));
                let is_typo = members.any(|item| differ_by_one_edit(&item.name.to_string(), &text));
                let failure = if is_typo { Failure::rustc } else { Failure::ours };
                return failure(span, format!("a kernel cannot see `{name}` of `{ty}`; {advice}"));
            }
            (_, _, Some(near)) => {
                return Failure::rustc(span, format!("`{name}` is not available in a kernel; `{near}` is"));
            }
            (_, "collect" | "to_vec" | "to_owned" | "to_string", _) => "kernels cannot allocate, so use an array",
            (_, "shape", _) => "take an `NdSlice`, which has one",
            _ => "write it as a `#[kernel]` function, or if a marked trait has it, call it as `Trait::method(value)`",
        };
        Failure::ours(span, format!("`{name}` is not available in a kernel; {advice}"))
    }

    /// The type of a function of the scalar table.
    fn scalar_function(&mut self, id: usize, owner: &Type, name: &str) -> Option<Type> {
        let prim = table_prim(owner)?;
        let method = scalar::method(prim, name)?;
        self.typed.callees.insert(id, Callee::Scalar(owner.clone(), name.to_owned()));
        Some(signature(&method, &mut |found| if found == prim { owner.clone() } else { found.into() }))
    }

    /// Learns what it can about the receiver of a method from the method's name and arguments.
    pub(super) fn guess_receiver(&mut self, call: &'a MethodCall, result: &Type) -> Outcome<bool> {
        let receiver = self.table.peel(&self.typed.exprs[call.receiver.id]).0;
        let (name, span) = (call.name.to_string(), call.name.span());
        let Some(before) = self.table.unknown(&receiver).filter(|_| !self.table.is_open(&receiver)) else {
            return Ok(false);
        };
        // Types that no signature mentions, unless as the receiver's own.
        let [float, signed, unsigned] =
            [Prim::BF16, Prim::I16, Prim::U16].map(|prim| scalar::method(prim, &name).map(|method| (prim, method)));
        let literal = match (&float, signed.is_some() || unsigned.is_some()) {
            (Some(_), false) => Some(Literal::Float),
            (None, true) => Some(Literal::Integer),
            (Some(_), true) | (None, false) => None,
        };
        let Some((prim, method)) = float.or(signed).or(unsigned) else {
            return Ok((Family::Slice.has(&name) || Family::Array.has(&name)) && self.assume_array(&receiver, span)?);
        };
        if !self.guessed.insert(call.receiver.id) {
            return Ok(false);
        }
        self.table.update(&receiver, |unknown| {
            unknown.literal = before.literal.or(literal);
            unknown.computed = true;
        });
        let table = &mut self.table;
        let signature = signature(&method, &mut |found| match found {
            _ if found == prim => receiver.clone(),
            Prim::I16 | Prim::U16 => table.fresh(),
            _ => found.into(),
        });
        self.call(span, &signature.args[1..], &call.arguments, result).map(|()| true)
    }
}

pub(super) fn is_scalar_method(name: &str) -> bool {
    name == "clone" || [Prim::F32, Prim::I32, Prim::U32].iter().any(|&prim| scalar::method(prim, name).is_some())
}

fn table_prim(ty: &Type) -> Option<Prim> {
    match ty.con {
        Con::Prim(prim) => Some(prim),
        // As in `Float::sqrt(x)`, whose type follows from its argument.
        Con::Generic(_) | Con::Associated(..) | Con::Opaque(_) | Con::Var(_) => Some(GENERIC),
        _ => None,
    }
}

fn signature(method: &Method, ty: &mut dyn FnMut(Prim) -> Type) -> Type {
    let output = match method.output {
        Output::One(prim) => ty(prim),
        Output::Pair(first, second) => Con::Tuple.of([ty(first), ty(second)]),
        Output::Maybe(prim) => Con::Option.of([ty(prim)]),
        Output::Bytes(count) => Con::Array.of([Prim::U8.into(), Con::Number(count.into()).into()]),
    };
    Type::function(method.params.iter().map(|&prim| ty(prim)), output)
}

/// The parts of the library that have the methods of a type.
fn families(receiver: &Type, references: usize, name: &str) -> &'static [Family] {
    match receiver.con {
        Con::Prim(_) | Con::Generic(_) | Con::Associated(..) | Con::Opaque(_) => &[Family::Number],
        Con::Adt(_) if name == "try_into" => &[Family::Number],
        Con::Array if references == 0 || name == "map" => &[Family::Array, Family::Slice],
        Con::Array | Con::Slice => &[Family::Slice],
        Con::Range(_) => &[Family::Range, Family::Iterator],
        Con::Iter => &[Family::Iterator],
        Con::Option => &[Family::Option],
        Con::Result => &[Family::Result],
        Con::Atomic => &[Family::Atomic],
        Con::NdSlice => &[Family::NdSlice],
        Con::Fragment => &[Family::Fragment],
        _ => &[],
    }
}
