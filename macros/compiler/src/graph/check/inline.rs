//! Inlines a call of another graph. Axes bind by position, and the callee's names are its own: where
//! two of them stand for one of the caller's dimensions, the second gets a copy of it.

use std::rc::Rc;

use proc_macro2::Span;
use syn::Ident;

use super::call::Call;
use super::expr::short_span;
use super::value::{Tensor, Val};
use super::{Access, Checker, Frame, Result, Source, fail};
use crate::diagnostics::Failure;
use crate::graph::syntax::{AxisDecl, Param};
use crate::graph::tensor::{Dim, plain};
use crate::link::ItemId;

/// One of the callee's names.
struct Bound {
    name: String,
    outer: Vec<Dim>,
    inner: Vec<Dim>,
    param: Ident,
}

impl Checker<'_> {
    pub(super) fn inline(&mut self, call: Call) -> Result<Val> {
        let source = self.source(call.item)?;
        let function = &source.function;
        self.check_count(&call, function.params.len())?;
        let generic_names = function.generics.params.iter().filter_map(|param| match param {
            syn::GenericParam::Type(syn::TypeParam { ident, .. }) => Some(ident),
            syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
            syn::GenericParam::Lifetime(_) => None,
        });
        let generic_names: Vec<&Ident> = generic_names.collect();
        let uses =
            function.params.iter().zip(&call.arguments).map(|(param, (_, value))| {
                (generic_names.iter().position(|name| **name == param.declared.element), value)
            });
        let generics = self.generic_arguments(&function.generics, call.path, &uses.collect::<Vec<_>>(), call.span)?;
        let generics = generic_names.iter().map(ToString::to_string).zip(generics).collect();
        let mut frame = Frame::new(call.item, source.clone(), generics, self.graph.depth);

        let (mut names, mut inputs, mut changed) = (Vec::new(), Vec::new(), Vec::new());
        for (param, (expr, value)) in function.params.iter().zip(call.arguments) {
            std::mem::swap(&mut self.frame, &mut frame);
            let prim = self.prim(&param.declared.element);
            std::mem::swap(&mut self.frame, &mut frame);
            let (what, span) = (format!("`{}` of `{}`", param.name, call.name), short_span(expr));
            if param.declared.untyped.is_some() {
                inputs.push((self.untyped_argument(value, &what, span)?, None));
                continue;
            }
            let tensor = self.coerce(value, plain(prim?), &what, span)?;
            let tensor = self.bind_axes(tensor, param, &call.name, &mut names, span)?;
            let mut home = None;
            if param.declared.mutable {
                let (name, binding) = self.place(expr)?;
                if changed.iter().any(|(earlier, _)| *earlier == name) {
                    return fail(name.span(), format!("`{name}` is passed twice to be changed"));
                }
                changed.push((name, &param.name));
                home = binding.home;
            }
            inputs.push((Val::Tensor(tensor), home));
        }
        frame.dims = names.iter().map(|bound| (bound.name.clone(), bound.inner.clone())).collect();

        let caller = std::mem::replace(&mut self.frame, frame);
        for (param, (value, home)) in function.params.iter().zip(inputs) {
            self.declare_fixed_dims(&param.declared).map_err(|failure| moved(failure, call.span))?;
            let access = if param.declared.mutable { Access::Reference } else { Access::Fixed };
            self.bind(&param.name, value, access, home);
        }
        function.results.iter().try_for_each(|declared| self.declare_fixed_dims(declared))?;
        let results = self.body().map_err(|failure| moved(failure, call.span))?;
        let finals: Vec<Tensor> = changed.iter().map(|(_, param)| self.final_value(param).clone()).collect();
        self.frame = caller;

        self.graph.span = call.span;
        for ((name, _), tensor) in changed.into_iter().zip(finals) {
            let tensor = self.for_caller(tensor, &names, &call.name, call.span)?;
            self.update(name, Val::Tensor(tensor));
        }
        let results = results.into_iter().map(|result| self.for_caller(result, &names, &call.name, call.span));
        let mut results = results.map(|result| result.map(Val::Tensor)).collect::<Result<Vec<Val>>>()?;
        Ok(if function.returns_tuple || results.is_empty() { Val::Tuple(results) } else { results.remove(0) })
    }

    fn source(&mut self, item: ItemId) -> Result<Rc<Source>> {
        if !self.sources.contains_key(&item) {
            self.sources.insert(item, Source::parse(self.program.item(item).source.clone())?);
        }
        Ok(self.sources[&item].clone())
    }

    /// Binds the names of one parameter, and gives the argument with the callee's dimensions.
    fn bind_axes(
        &mut self,
        tensor: Tensor,
        param: &Param,
        callee: &str,
        names: &mut Vec<Bound>,
        span: Span,
    ) -> Result<Tensor> {
        let declared: &[AxisDecl] = param.declared.axes.as_deref().unwrap_or_default();
        if param.declared.axes.is_none() && !tensor.axes.is_empty() {
            let shape = self.shape(&tensor.axes);
            return fail(span, format!("`{}` of `{callee}` is a scalar, but this is {shape}", param.name));
        }
        let has_dots = declared.iter().any(|axis| axis.name == "..");
        let spare = (tensor.axes.len() + usize::from(has_dots)).checked_sub(declared.len());
        let Some(spare) = spare.filter(|&spare| has_dots || spare == 0) else {
            let wanted = declared.iter().map(|axis| &axis.name[..]).collect::<Vec<_>>().join(", ");
            let shape = self.shape(&tensor.axes);
            return fail(span, format!("`{}` of `{callee}` is [{wanted}], but this is {shape}", param.name));
        };
        let (mut rest, mut pairs) = (&tensor.axes[..], Vec::new());
        for axis in declared {
            let outer;
            (outer, rest) = rest.split_at(if axis.name == ".." { spare } else { 1 });
            let position = names.iter().position(|bound| bound.name == axis.name).unwrap_or_else(|| {
                let is_taken = |dim: &Dim| names.iter().any(|bound| bound.inner.contains(dim));
                let inner = outer.iter().map(|&dim| match is_taken(&dim) {
                    true if axis.name == ".." => self.graph.copy_dim(dim, &self.graph[dim].name.clone()),
                    true => self.graph.copy_dim(dim, &axis.name),
                    false => dim,
                });
                let inner = inner.collect();
                names.push(Bound { name: axis.name.clone(), outer: outer.to_vec(), inner, param: param.name.clone() });
                names.len() - 1
            });
            let bound = &names[position];
            if bound.outer != outer {
                let (first, second) = (self.shape(&bound.outer), self.shape(outer));
                let message = format!(
                    "`{}` of `{callee}` is {first} in `{}`, but {second} in `{}`; \
                     axes bind by position, and `.rename(Old, New)` changes a name",
                    bound.name, bound.param, param.name
                );
                return fail(span, message);
            }
            pairs.extend(outer.iter().copied().zip(bound.inner.iter().copied()));
        }
        self.rename(tensor, &pairs, callee, span)
    }

    fn for_caller(&mut self, tensor: Tensor, names: &[Bound], callee: &str, span: Span) -> Result<Tensor> {
        let pairs = names.iter().flat_map(|bound| bound.inner.iter().copied().zip(bound.outer.iter().copied()));
        let pairs: Vec<(Dim, Dim)> = pairs.filter(|pair| tensor.axes.contains(&pair.0)).collect();
        for (position, &(_, outer)) in pairs.iter().enumerate() {
            if pairs[..position].iter().any(|earlier| earlier.1 == outer) {
                let name = self.shape(&[outer]);
                return fail(
                    span,
                    format!("the result of `{callee}` would have {name} twice; `rename` it in one argument"),
                );
            }
        }
        self.rename(tensor, &pairs, callee, span)
    }
}

/// A callee has passed its own checks, so a failure inside it is the fault of the call.
fn moved(failure: Failure, call: Span) -> Failure {
    match failure {
        Failure::Ours(error) => Failure::ours(call, error),
        other => other,
    }
}
