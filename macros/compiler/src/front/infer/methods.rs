//! Finds methods and associated items, in the table of scalar methods and in the library.

use syn::Ident;

use super::goals::Goal;
use super::unify::{Literal, invalid};
use super::{Callee, Inference};
use crate::diagnostics::Failure;
use crate::front::hir::MethodCall;
use crate::front::library::Family;
use crate::front::spelling::differ_by_one_edit;
use crate::front::types::{Con, Type};
use crate::front::units::{Name, Outcome};
use crate::scalar::{self, Method, Output, Prim};

/// Stands for a type parameter when the scalar table is asked for a signature.
const GENERIC: Prim = Prim::Param(0);

impl<'a> Inference<'a> {
    pub(super) fn method(&mut self, id: usize, call: &'a MethodCall, result: &Type) -> Outcome<bool> {
        let (receiver, references) = self.table.peel(&self.exprs[call.receiver.id]);
        let (name, span) = (call.name.to_string(), call.name.span());
        if name == "clone" && !self.table.is_open(&receiver) {
            self.callees.insert(id, Callee::Clone);
            self.methods.push((id, &call.name, receiver.clone(), Some(references)));
            return self.unify(&receiver, result, span).map(|()| true);
        }
        let families: &[Family] = match receiver.con {
            Con::Var(_) => return Ok(false),
            Con::Prim(_) | Con::Generic(_) => &[Family::Number],
            Con::Array if references == 0 || name == "map" => &[Family::Array, Family::Slice],
            Con::Array | Con::Slice => &[Family::Slice],
            Con::Range(_) => &[Family::Range, Family::Iterator],
            Con::Iter => &[Family::Iterator],
            Con::Option => &[Family::Option],
            Con::Result => &[Family::Result],
            Con::Atomic => &[Family::Atomic],
            _ => &[],
        };
        self.methods.push((id, &call.name, receiver.clone(), Some(references)));
        // These take no `self`, so such a method is the user's.
        let signature = if name.starts_with("from") || name == "try_from" || name == "default" {
            return Err(unavailable(&call.name, &receiver, &[]));
        } else if let Some(signature) = self.scalar_function(id, &receiver, &name) {
            signature
        } else if let Some(&family) = families.iter().find(|family| family.has(&name)) {
            let callee = self.units.unit(&Name::Library(family, name.clone()))?;
            let given = self.all_written(&call.turbofish)?;
            let first = callee.declaration.generics.len().saturating_sub(given.len());
            let signature = self.instantiate(id, &callee, first, &given, span)?;
            self.relate_generics(id, family, &name, &call.name)?;
            signature
        } else {
            return Err(unavailable(&call.name, &receiver, families));
        };
        let Some((own, rest)) = signature.args.split_first() else { return Err(invalid(span, "expected a method")) };
        self.unify(if own.con == Con::Ref { &own.args[0] } else { own }, &receiver, span)?;
        self.call(span, rest, &call.arguments, result).map(|()| true)
    }

    /// What the library's signatures cannot say, since they have no associated types.
    fn relate_generics(&mut self, id: usize, family: Family, name: &str, at: &Ident) -> Outcome<()> {
        let Some(Callee::Function(_, generics)) = self.callees.get(&id) else { return Ok(()) };
        let goal = match (family, name, &generics.clone()[..]) {
            (Family::Iterator, "sum" | "product", [item, total]) => {
                Goal::Peeled { operand: item.clone(), result: total.clone() }
            }
            (Family::Slice, _, [element, index, result]) => {
                Goal::Index { base: Con::Slice.of([element.clone()]), index: index.clone(), result: result.clone() }
            }
            (Family::Range, "contains", [range, item]) => Goal::Items { of: range.clone(), item: item.clone() },
            _ => return Ok(()),
        };
        self.require(at.span(), goal)
    }

    pub(super) fn associated(&mut self, id: usize, owner: &Type, name: &'a Ident, result: &Type) -> Outcome<bool> {
        let (owner, text, span) = (self.table.head(owner), name.to_string(), name.span());
        self.methods.push((id, name, owner.clone(), None));
        let found = if Family::Number.has(&text) && matches!(owner.con, Con::Prim(_) | Con::Generic(_) | Con::Var(_)) {
            let callee = self.units.unit(&Name::Library(Family::Number, text))?;
            self.instantiate(id, &callee, 0, &[owner], span)?
        } else if let Some(signature) = self.scalar_function(id, &owner, &text) {
            signature
        } else if let Some((prim, _)) = table_prim(&owner).and_then(|prim| scalar::constant(prim, &text)) {
            self.callees.insert(id, Callee::Scalar(owner.clone(), text));
            if prim == GENERIC { owner } else { prim.into() }
        } else if let Con::Struct(_) = owner.con {
            let message = "a kernel cannot see the functions of an `impl`; write this as a free `#[kernel]` function";
            return Err(Failure::ours(span, message));
        } else {
            return Err(unavailable(name, &owner, &[Family::Number]));
        };
        self.unify(&found, result, span).map(|()| true)
    }

    /// The type of a function of the scalar table.
    fn scalar_function(&mut self, id: usize, owner: &Type, name: &str) -> Option<Type> {
        let prim = table_prim(owner)?;
        let method = scalar::method(prim, name)?;
        self.callees.insert(id, Callee::Scalar(owner.clone(), name.to_owned()));
        Some(signature(&method, &mut |found| if found == prim { owner.clone() } else { found.into() }))
    }

    /// Learns what it can about the receiver of a method from the method's name and arguments.
    pub(super) fn guess_receiver(&mut self, call: &'a MethodCall, result: &Type) -> Outcome<bool> {
        let receiver = self.table.peel(&self.exprs[call.receiver.id]).0;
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

fn table_prim(ty: &Type) -> Option<Prim> {
    match ty.con {
        Con::Prim(prim) => Some(prim),
        // As in `Float::sqrt(x)`, whose type follows from its argument.
        Con::Generic(_) | Con::Var(_) => Some(GENERIC),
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

fn unavailable(name: &Ident, receiver: &Type, families: &[Family]) -> Failure {
    if let Con::Struct(_) = receiver.con {
        let message = "a kernel cannot see the methods of a struct; write this as a free `#[kernel]` function";
        return Failure::ours(name.span(), message);
    }
    let text = name.to_string();
    let scalars = table_prim(receiver).map(scalar::method_names).unwrap_or_default();
    let known = families.iter().flat_map(|family| family.names()).map(str::to_owned).chain(scalars);
    // A near miss is a typo, for which rustc has the better message.
    if let Some(near) = known.into_iter().find(|known| differ_by_one_edit(known, &text)) {
        return Failure::rustc(name.span(), format!("`{name}` is not available in a kernel; `{near}` is"));
    }
    let advice = match text.as_str() {
        "collect" | "to_vec" | "to_owned" | "to_string" => "kernels cannot allocate, so use an array",
        "shape" => "pass the size as a parameter, or use it in the `#[kernel(…)]` attribute",
        _ => "write it as a `#[kernel]` function",
    };
    Failure::ours(name.span(), format!("`{name}` is not available in a kernel; {advice}"))
}
