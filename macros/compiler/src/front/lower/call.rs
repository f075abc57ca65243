//! Inlines calls of functions, closures and methods.

use std::collections::HashMap;
use std::rc::Rc;

use super::val::{Func, Opaque, Val};
use super::{Flow, Frame, Instance, Lowering};
use crate::front::hir::{Closure, Expr, Local, MethodCall, Pattern};
use crate::front::infer::Callee;
use crate::front::library::{self, Family};
use crate::front::types::{Con, Type};
use crate::front::units::Name;
use crate::ir::CallSite;
use crate::scalar::{self, Output, Prim};

/// A function may be inside itself this often, as it is when it calls a closure that calls it again.
const MAX_REENTRIES: usize = 16;

impl Lowering<'_> {
    /// What a method call or a named function means in this instance.
    pub(super) fn callee(&self, expr: &Expr) -> Flow<Callee> {
        Ok(match self.instance().typed.callees.get(&expr.id) {
            Some(Callee::Function(name, generics)) => {
                Callee::Function(name.clone(), generics.iter().map(|ty| self.concrete(ty)).collect())
            }
            Some(Callee::Scalar(owner, name)) => Callee::Scalar(self.concrete(owner), name.clone()),
            Some(other) => other.clone(),
            None => return self.invalid("it is not known what this calls"),
        })
    }

    pub(super) fn call_expr(&mut self, expr: &Expr, callee: &Expr, arguments: &[Expr]) -> Flow<Val> {
        let (function, arguments) = (self.place(callee)?, self.values(arguments)?);
        self.at(expr.span);
        self.call(function, arguments)
    }

    pub(super) fn method(&mut self, expr: &Expr, call: &MethodCall) -> Flow<Val> {
        let callee = self.callee(expr)?;
        let place = self.place(&call.receiver)?;
        let receiver = if let Some(&(references, is_borrowed)) = self.instance().typed.receivers.get(&expr.id) {
            let place = (0..references).try_fold(place, |place, _| self.deref(place))?;
            if is_borrowed { place.reference() } else { self.read(&place)? }
        } else {
            let takes_reference = match &callee {
                Callee::Function(name, _) => {
                    let unit = self.units.unit(name)?;
                    unit.function()
                        .and_then(|function| function.params.first())
                        .is_some_and(|param| param.1.con == Con::Ref)
                }
                _ => false,
            };
            let (place, peeled) = self.peel(place)?;
            // An iterable passed for an iterator keeps the reference that says how to iterate over it.
            let is_iterable = peeled && self.type_of(&call.receiver).con == Con::Iter;
            let drains = matches!(place, Val::Group(Con::Range(_), _))
                && matches!(&callee, Callee::Function(Name::Library(Family::Iterator, name), _)
                    if peeled && name != "len" || self.instance().typed.mutated.contains(&call.receiver.id));
            if takes_reference || is_iterable || drains { place.reference() } else { self.read(&place)? }
        };
        let arguments = [vec![receiver], self.values(&call.arguments)?].concat();
        self.at(expr.span);
        self.call_named(&callee, &self.type_of(expr), arguments)
    }

    pub(super) fn call(&mut self, function: Val, mut arguments: Vec<Val>) -> Flow<Val> {
        let Val::Func(function) = self.peel(function)?.0 else { return self.invalid("expected a function") };
        match &*function.0 {
            Func::Closure { instance, closure, captures } => {
                let locals = captures.iter().cloned().collect();
                self.inline(instance.clone(), locals, closure.params.iter(), arguments, &closure.body)
            }
            Func::Named(callee, result) => self.call_named(callee, result, arguments),
            Func::Variant(variant, ty) => self.variant(*variant, ty, arguments.pop().unwrap_or(Val::UNIT)),
            Func::LoopBody(frame, each) => self.emit(*frame, each, arguments.pop().unwrap_or(Val::UNIT)),
        }
    }

    pub(super) fn call_named(&mut self, callee: &Callee, result: &Type, arguments: Vec<Val>) -> Flow<Val> {
        match callee {
            // What serves a number may stand in a generic function for a trait of any other type.
            Callee::Function(Name::Library(Family::Number, name), generics)
                if generics.first().is_some_and(|owner| owner.prim().is_none())
                    && ["cmp", "partial_cmp"].contains(&&name[..]) =>
            {
                self.call_trait(name, &[generics, &generics[..1]].concat(), arguments)
            }
            Callee::Function(function @ Name::Library(Family::Number, name), generics)
                if name.ends_with("_bytes") && generics[0].prim().is_some_and(Prim::is_float) =>
            {
                let word = match generics[0].prim() {
                    Some(Prim::F32) => Prim::U32,
                    Some(Prim::F64) => Prim::U64,
                    _ => Prim::U16,
                };
                let bits = self.call_function(function, &[word.into(), generics[1].clone()], arguments)?;
                self.call_scalar(&generics[0], "from_bits", vec![bits])
            }
            Callee::Scalar(owner, name) if owner.prim().is_none() => {
                self.call_trait(name, std::slice::from_ref(owner), arguments)
            }
            Callee::Function(name, generics) => self.call_function(name, generics, arguments),
            Callee::Scalar(owner, name) => self.call_scalar(owner, name, arguments),
            Callee::Variant(position) => self.construct(result, *position, arguments),
            Callee::Swizzle(axes) => Ok(self.swizzle(&arguments[0], axes)),
            Callee::Clone => self.cloned(arguments[0].clone()),
        }
    }

    /// Calls the function of this name in a trait of `std`. Any arguments that the trait has no use for are left out.
    pub(super) fn call_trait(&mut self, name: &str, args: &[Type], arguments: Vec<Val>) -> Flow<Val> {
        let member = library::std_trait_with(name).map(|of| Name::Library(Family::Traits, format!("{of}::{name}")));
        match member {
            Some(member) => {
                self.call_function(&member, &args[..self.units.unit(&member)?.declaration.generics.len()], arguments)
            }
            None => self.unsupported(format!("`{name}` is not available for this type in a kernel")),
        }
    }

    /// Calls a function of the library that needs none of its type arguments.
    pub(super) fn library(&mut self, family: Family, name: &str, arguments: Vec<Val>) -> Flow<Val> {
        self.call_function(&Name::Library(family, name.to_owned()), &[], arguments)
    }

    pub(super) fn call_function(&mut self, name: &Name, generics: &[Type], arguments: Vec<Val>) -> Flow<Val> {
        let unit = self.units.unit(name)?;
        let Some(function) = unit.function() else { return self.invalid("expected a function") };
        if let Some(of) = self.units.trait_of(&unit)
            && let Some((member, generics)) = self.implementation(of, &unit, generics)?
        {
            return self.call_function(&member, &generics, arguments);
        }
        let site = match (name, &function.body) {
            (Name::Library(family, name), None) => return self.native(*family, name, generics, arguments),
            (Name::Library(..), _) => Some(self.builder.span),
            (Name::Item(_), _) => None,
        };
        let Some(body) = &function.body else { return self.invalid("the function has no body") };
        let instance =
            Instance { unit: unit.clone(), typed: self.units.typed(&unit)?, generics: generics.into(), site };
        let depth = self.builder.calls.len();
        if site.is_none() {
            if self.calls.iter().filter(|outer| *outer == name).count() > MAX_REENTRIES {
                return self.unsupported(format!(
                    "`{}` uses itself, and kernels cannot recurse; use a loop",
                    unit.declaration.name
                ));
            }
            self.calls.push(name.clone());
            self.builder.calls.push(CallSite { function: unit.declaration.name.to_string(), span: self.builder.span });
        }
        let derivative = self.units.derivative(&unit)?.map(|derivative| (derivative, arguments.clone()));
        let result =
            self.inline(instance, HashMap::new(), function.params.iter().map(|param| &param.0), arguments, body);
        self.builder.calls.truncate(depth);
        self.calls.truncate(depth);
        self.has_derivatives |= derivative.is_some();
        match derivative.filter(|_| self.derivatives > 0) {
            Some(((name, floats), arguments)) => self.with_derivative(result?, (&name, generics), arguments, &floats),
            None => result,
        }
    }

    /// A function's result, whose slopes by the arguments at the positions `floats` are what `derivative` gives.
    fn with_derivative(
        &mut self,
        result: Val,
        derivative: (&Name, &[Type]),
        arguments: Vec<Val>,
        floats: &[usize],
    ) -> Flow<Val> {
        let (prim, value) = self.scalar(result)?;
        self.derivatives -= 1;
        let slopes = self.call_function(derivative.0, derivative.1, arguments.clone());
        self.derivatives += 1;
        let slopes = match slopes? {
            Val::Group(_, fields) => fields,
            one => vec![one],
        };
        let mut operands = vec![value];
        for (&position, slope) in floats.iter().zip(slopes) {
            operands.extend([self.scalar(arguments[position].clone())?.1, self.scalar(slope)?.1]);
        }
        Ok(Val::number(prim, self.builder.value(prim.ty(), crate::ir::Op::CustomDerivative(operands))))
    }

    fn inline<'p>(
        &mut self,
        instance: Instance,
        locals: HashMap<Local, Val>,
        params: impl Iterator<Item = &'p Pattern>,
        arguments: Vec<Val>,
        body: &Expr,
    ) -> Flow<Val> {
        let (caller, span) = (self.enter(instance, locals), self.builder.span);
        let bound = params.zip(arguments).try_for_each(|(pattern, argument)| self.bind_value(pattern, argument));
        let result = bound.and_then(|()| self.value(body));
        // Its closures hold copies of what they need.
        self.frames.truncate(self.current);
        (self.current, self.builder.span) = (caller, span);
        result
    }

    /// Makes a new frame the current one, and gives the one that was.
    pub(super) fn enter(&mut self, instance: Instance, locals: HashMap<Local, Val>) -> usize {
        self.frames.push(Frame { instance, locals, exits: HashMap::new() });
        std::mem::replace(&mut self.current, self.frames.len() - 1)
    }

    pub(super) fn closure(&mut self, closure: &Rc<Closure>) -> Flow<Val> {
        let mut captures = Vec::new();
        for &local in &closure.captures {
            let Some(mut place) = self.frame().locals.get(&local).cloned() else { continue };
            if closure.moves && !matches!(place, Val::Iter(_)) {
                place = self.read(&place).and_then(|value| self.keep(local, value))?;
            }
            captures.push((local, place));
        }
        Ok(Val::func(Func::Closure { instance: self.instance().clone(), closure: closure.clone(), captures }))
    }

    /// A copy of a `move` closure has its own copy of all that it can change.
    pub(super) fn copy_of_closure(&mut self, function: &Opaque<Func>) -> Flow<Val> {
        let (instance, closure, captures) = match &*function.0 {
            Func::Closure { instance, closure, captures } if closure.moves && self.instance().site.is_none() => {
                (instance, closure, captures)
            }
            _ => return Ok(Val::Func(function.clone())),
        };
        let mut copies = Vec::new();
        for (local, place) in captures {
            let is_mutable = instance.unit.function().is_some_and(|function| function.locals[*local].mutable);
            let value = self.read(place)?;
            let is_owned = is_mutable && !matches!(value, Val::Iter(_));
            copies.push((*local, if is_owned { self.own(value, "captured")? } else { value }));
        }
        Ok(Val::func(Func::Closure { instance: instance.clone(), closure: closure.clone(), captures: copies }))
    }

    pub(super) fn call_scalar(&mut self, owner: &Type, name: &str, arguments: Vec<Val>) -> Flow<Val> {
        if owner.prim().is_some_and(|prim| self.is_any_element(prim)) {
            return self.needs_float();
        }
        let Some(method) = owner.prim().and_then(|prim| scalar::method(prim, name)) else {
            return self.unsupported(format!("`{name}` is not available for this type in a kernel"));
        };
        let (prims, numbers): (Vec<_>, Vec<_>) =
            arguments.into_iter().map(|argument| self.scalar(argument)).collect::<Flow<_>>()?;
        if prims != method.params {
            return self.invalid("the arguments do not fit the method");
        }
        let results = method.build(&mut self.builder, &numbers);
        let typed =
            |prims: &[Prim]| prims.iter().zip(&results).map(|(&prim, &value)| Val::number(prim, value)).collect();
        Ok(match method.output {
            Output::One(prim) => Val::number(prim, results[0]),
            Output::Pair(first, second) => Val::Group(Con::Tuple, typed(&[first, second])),
            Output::Maybe(prim) => Val::Group(Con::Option, typed(&[Prim::Bool, prim])),
            Output::Bytes(count) => {
                let bytes: Vec<Val> = typed(&vec![Prim::U8; count as usize]);
                self.array_from(&Prim::U8.into(), &bytes)?
            }
        })
    }
}
