//! Lowers a whole entry point or function: its parameters become inputs and buffers.

use std::collections::HashMap;

use proc_macro2::Span;

use super::val::{Storage, Val};
use super::{Exit, Flow, Instance, Lowering, Stop, reached};
use crate::diagnostics::Failure;
use crate::front::hir::{ExprKind, GenericKind, Pattern, PatternKind};
use crate::front::types::{Con, Type};
use crate::front::units::{Name, Outcome, Units};
use crate::ir::{self, Ty};
use crate::scalar::Prim;

/// An argument with more numbers than this travels in a buffer.
const MAX_SCALARS: u64 = 64;

/// The body of an entry point, and what its launcher has to know.
pub(crate) struct Entry {
    pub body: ir::Body,
    /// For each parameter.
    pub passing: Vec<Passing>,
    /// Where each shared array is declared.
    pub shared: HashMap<ir::Memory, Span>,
    /// Where a built-in that needs whole groups is first used, and its name.
    pub needs_groups: Option<(Span, String)>,
    /// A `global_index` that does not fit the default grid, with the ranks of both.
    pub misfit_index: Option<(Span, [usize; 2])>,
}

/// How an argument gets to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    /// As a buffer, and its length as the next input. An `NdSlice` adds its sizes, its strides and the place of its first element.
    Tensor,
    /// Each number in it is the next input.
    Scalars,
    /// It has the type of a type parameter, and is the next input.
    Element,
    /// In a buffer of one element that the launcher makes; the argument is behind this many references.
    Upload { references: usize },
}

fn outcome<T>(flow: Flow<T>, span: Span) -> Outcome<T> {
    flow.map_err(|stop| match stop {
        Stop::Failed(failure) => failure,
        Stop::Diverged => Failure::ours(span, "this function never returns, so a graph cannot use it"),
    })
}

pub(in crate::front) fn entry(units: &Units, name: &Name) -> Outcome<Entry> {
    let unit = units.unit(name)?;
    let (mut type_params, mut generics) = (Vec::new(), Vec::new());
    for (position, generic) in unit.declaration.generics.iter().enumerate() {
        generics.push(match generic.kind {
            GenericKind::Const(_) => Con::Generic(position).into(),
            GenericKind::Type { float } => {
                type_params.push(ir::TypeParam { name: generic.name.clone(), float });
                Type::from(Prim::Param(type_params.len() as u8 - 1))
            }
        });
    }
    entry_instance(units, name, generics, type_params, 0)
}

/// It follows so many orders of declared `derivatives`.
pub(in crate::front) fn entry_instance(
    units: &Units,
    name: &Name,
    generics: Vec<Type>,
    type_params: Vec<ir::TypeParam>,
    derivatives: usize,
) -> Outcome<Entry> {
    let unit = units.unit(name)?;
    let writable =
        Vec::from_iter(units.item(name).iter().flat_map(|item| item.params.chars()).map(|param| param == 'w'));
    let span = unit.declaration.name.span();
    let mut lowering = Lowering { derivatives, ..Lowering::new(units, type_params, span) };
    let instance = Instance { typed: units.typed(&unit)?, unit, generics: generics.into(), site: None };
    lowering.enter(instance.clone(), HashMap::new());
    let passing = outcome(lowering.entry_body(&instance, &writable), span)?;
    let (shared, needs_groups) = (std::mem::take(&mut lowering.shared), lowering.needs_groups.take());
    let axes = lowering.grid_shape.len().max(1);
    let misfit_index =
        lowering.index_rank.filter(|index| index.1.max(1) != axes).map(|(span, rank)| (span, [rank, axes]));
    Ok(Entry { shared, needs_groups, misfit_index, body: lowering.finish(), passing })
}

/// A function whose parameters and results are numbers, and whether it has declared derivatives.
pub(in crate::front) fn function(
    units: &Units,
    name: &Name,
    generics: &[Type],
    type_params: Vec<ir::TypeParam>,
    derivatives: usize,
) -> Outcome<(ir::Function, bool)> {
    let unit = units.unit(name)?;
    let span = unit.declaration.name.span();
    let mut lowering = Lowering { derivatives, ..Lowering::new(units, type_params, span) };
    let instance = Instance { typed: units.typed(&unit)?, unit: unit.clone(), generics: generics.into(), site: None };
    lowering.enter(instance.clone(), HashMap::new());
    let results = outcome(lowering.function_body(&instance), span)?;
    if let Some((span, builtin)) = lowering.needs_grid.take() {
        let advice = if lowering.needs_groups.is_some() { "call an entry point instead" } else { "pass `D.index()`" };
        return Err(Failure::ours(span, format!("a function that a graph calls cannot use `{builtin}`; {advice}")));
    }
    let has_derivatives = lowering.has_derivatives;
    Ok((ir::Function { name: unit.declaration.name.to_string(), body: lowering.finish(), results }, has_derivatives))
}

impl Lowering<'_> {
    fn entry_body(&mut self, instance: &Instance, writable: &[bool]) -> Flow<Vec<Passing>> {
        let Some((function, Some(body))) = instance.unit.function().map(|function| (function, &function.body)) else {
            return self.invalid("expected a function");
        };
        let mut passing = Vec::new();
        for ((pattern, ty), &writable) in function.params.iter().zip(writable) {
            self.at(pattern.span);
            let (value, how) = self.argument(&self.param_name(pattern), &self.written(ty)?, writable)?;
            self.bind_value(pattern, value)?;
            passing.push(how);
        }
        let mut body = body;
        if let ExprKind::Labeled(target, inner) = &body.kind {
            self.frame()
                .exits
                .insert(*target, Exit { leave: ir::Stmt::Return, next: None, result: Val::UNIT, taken: false });
            body = inner;
        }
        reached(self.place(body))?;
        Ok(passing)
    }

    fn function_body(&mut self, instance: &Instance) -> Flow<Vec<ir::Value>> {
        let mut arguments = Vec::new();
        for (pattern, ty) in instance.unit.function().iter().flat_map(|function| &function.params) {
            arguments.push(self.inputs(&self.param_name(pattern), &self.written(ty)?)?);
        }
        let results = match self.call_function(&instance.unit.name, &instance.generics, arguments)? {
            Val::Group(_, fields) => fields,
            one => vec![one],
        };
        results.into_iter().map(|result| Ok(self.scalar(result)?.1)).collect()
    }

    fn param_name(&self, pattern: &Pattern) -> String {
        match pattern.kind {
            PatternKind::Bind { local, .. } => self.local_name(local),
            _ => "argument".to_owned(),
        }
    }

    fn argument(&mut self, name: &str, ty: &Type, writable: bool) -> Flow<(Val, Passing)> {
        let (mut inner, mut references) = (ty, 0);
        while inner.con == Con::Ref {
            (inner, references) = (&inner.args[0], references + 1);
        }
        if matches!(inner.con, Con::Slice | Con::NdSlice) && references == 1 {
            let len = self.builder.input(&format!("{name}_len"), Ty::U32);
            let elements = Val::Array(Box::new(self.buffer(name, &inner.args[0], writable, len)?));
            let tensor =
                if inner.con == Con::Slice { elements } else { self.nd_slice(name, inner, elements, writable)? };
            return Ok((tensor.reference(), Passing::Tensor));
        }
        if matches!(ty.prim(), Some(Prim::Param(_))) {
            return Ok((self.inputs(name, ty)?, Passing::Element));
        }
        if self.count_scalars(inner)?.is_some_and(|count| count <= MAX_SCALARS) {
            return Ok((self.inputs(name, ty)?, Passing::Scalars));
        }
        let (zero, one) = (self.builder.u32(0), self.builder.u32(1));
        let buffer = self.buffer(name, inner, false, one)?;
        let value = (0..references).fold(self.element(&buffer, zero), |value, _| value.reference());
        Ok((value, Passing::Upload { references }))
    }

    /// How many inputs a value needs, unless that or their types depend on the instance.
    fn count_scalars(&mut self, ty: &Type) -> Flow<Option<u64>> {
        Ok(match ty.con {
            Con::Prim(Prim::Param(_)) => None,
            Con::Prim(_) => Some(1),
            Con::Array => match (self.count_scalars(&ty.args[0])?, ty.args[1].con) {
                (Some(each), Con::Number(len)) => each.checked_mul(len),
                _ => None,
            },
            Con::Tuple | Con::Adt(_) | Con::Glam(_) | Con::Option => {
                let counts =
                    self.parts(ty)?.iter().map(|part| self.count_scalars(&part.1)).collect::<Flow<Vec<_>>>()?;
                counts.into_iter().try_fold(0u64, |all, count| all.checked_add(count?))
            }
            _ => {
                return self.unsupported(
                    "an entry point takes slices, and numbers, arrays, tuples and `#[kernel]` types without references",
                );
            }
        })
    }

    /// A value each of whose numbers is a new input.
    fn inputs(&mut self, name: &str, ty: &Type) -> Flow<Val> {
        Ok(match ty.con {
            Con::Prim(prim) => Val::number(prim, self.builder.input(name, prim.ty())),
            Con::Ref => self.inputs(name, &ty.args[0])?.stored(Storage::Frozen).reference(),
            Con::Array => {
                let Con::Number(len) = ty.args[1].con else { return self.invalid("expected a literal length") };
                let elements = (0..len).map(|index| self.inputs(&format!("{name}_{index}"), &ty.args[0]));
                let elements = elements.collect::<Flow<Vec<_>>>()?;
                self.array_from(&ty.args[0], &elements)?
            }
            _ => {
                let (con, parts) = (self.con(ty), self.parts(ty)?);
                let parts = parts.iter().map(|(part, ty)| self.inputs(&format!("{name}_{part}"), ty));
                Val::Group(con, parts.collect::<Flow<_>>()?)
            }
        })
    }
}
