//! Inlines a call of another graph. Axes bind by position, and the callee's names are its own: where
//! two of them stand for one of the caller's dimensions, the second gets a copy of it.

use std::rc::Rc;

use proc_macro2::Span;
use syn::Ident;

use super::call::Call;
use super::expr::short_span;
use super::value::{Tensor, Val};
use super::{Access, Checker, Frame, Place, Result, Source, fail};
use crate::diagnostics::Failure;
use crate::front::GenericArgument;
use crate::graph::syntax::{AxisDecl, Declared};
use crate::graph::tensor::{Dim, plain};
use crate::link::ItemId;

/// One of the callee's names.
struct Bound {
    name: String,
    outer: Vec<Dim>,
    inner: Vec<Dim>,
    param: String,
}

/// What is passed for one parameter.
pub(super) struct Argument {
    pub leaves: Vec<Val>,
    pub span: Span,
    /// The outermost function's parameter that holds the first leaf.
    pub home: Option<usize>,
}

/// What a call gives, under the caller's dimensions.
pub(super) struct Inlined {
    pub results: Vec<Val>,
    /// The last value of each `&mut` parameter.
    finals: Vec<Val>,
}

impl Checker<'_> {
    pub(super) fn inline(&mut self, call: Call) -> Result<Val> {
        let source = self.source(call.item)?;
        let function = &source.function;
        self.check_count(&call, function.params.len())?;
        let (mut arguments, mut changed) = (Vec::new(), Vec::<Place>::new());
        for ((param, layout), (expr, value)) in function.params.iter().zip(&source.params).zip(call.arguments) {
            let (span, mut home) = (short_span(expr), None);
            if param.declared.mutable {
                let (place, binding) = self.place(expr)?;
                if changed.iter().any(|earlier| earlier.overlaps(&place)) {
                    return fail(place.name.span(), format!("`{place}` is passed twice to be changed"));
                }
                changed.push(place);
                home = binding.home;
            }
            let leaves = self.take_apart(value, layout, &format!("`{}` of `{}`", param.name, call.name), span)?;
            arguments.push(Argument { leaves, span, home });
        }
        let (names, declared) = (generic_names(&source), source.params.iter().flat_map(|layout| layout.leaves()));
        let uses = declared.zip(arguments.iter().flat_map(|argument| &argument.leaves));
        let uses = uses.map(|((_, declared), value)| (names.iter().position(|name| **name == declared.element), value));
        let generics = self.generic_arguments(&function.generics, call.path, &uses.collect::<Vec<_>>(), call.span)?;
        let Inlined { mut results, finals } = self.enter(call.item, &generics, arguments, call.span)?;
        changed.iter().zip(finals).for_each(|(place, value)| self.update(place, value));
        Ok(if function.returns_tuple || results.is_empty() { Val::Tuple(results) } else { results.remove(0) })
    }

    pub(super) fn enter(&mut self, item: ItemId, generics: &[GenericArgument], arguments: Vec<Argument>, call: Span) -> Result<Inlined> {
        let source = self.source(item)?;
        let (function, callee) = (&source.function, super::unraw(&source.function.name));
        let generics = generic_names(&source).into_iter().map(ToString::to_string).zip(generics.iter().cloned()).collect();
        let mut frame = Frame::new(item, source.clone(), generics, self.graph.depth);
        let (mut names, mut inputs) = (Vec::new(), Vec::new());
        for ((param, layout), Argument { leaves, span, home }) in function.params.iter().zip(&source.params).zip(arguments) {
            let mut bound = Vec::new();
            for ((fields, declared), value) in layout.leaves().into_iter().zip(leaves) {
                std::mem::swap(&mut self.frame, &mut frame);
                let prim = self.prim(&declared.element);
                std::mem::swap(&mut self.frame, &mut frame);
                let name = Place { name: &param.name, fields }.to_string();
                let what = format!("`{name}` of `{callee}`");
                bound.push(if declared.untyped.is_some() {
                    self.untyped_argument(value, &what, span)?
                } else {
                    let tensor = self.coerce(value, plain(prim?), &what, span)?;
                    Val::Tensor(self.bind_axes(tensor, (&name, declared), &callee, &mut names, span)?)
                });
            }
            inputs.push((Val::laid_out(layout, &mut bound.into_iter()), home));
        }
        frame.dims = names.iter().map(|bound| (bound.name.clone(), bound.inner.clone())).collect();

        let caller = std::mem::replace(&mut self.frame, frame);
        let inner = self.run(inputs).map_err(|failure| moved(failure, call));
        self.frame = caller;
        let Inlined { results, finals } = inner?;
        self.graph.span = call;
        let mut outer = |value: Val| -> Result<Val> {
            let leaves = value.leaves().into_iter().map(|leaf| {
                let tensor = self.tensor(leaf.1.clone(), call)?;
                self.for_caller(tensor, &names, &callee, call).map(Val::Tensor)
            });
            Ok(value.with_leaves(&mut leaves.collect::<Result<Vec<_>>>()?.into_iter()))
        };
        Ok(Inlined { finals: finals.into_iter().map(&mut outer).collect::<Result<_>>()?, results: results.into_iter().map(outer).collect::<Result<_>>()? })
    }

    fn run(&mut self, inputs: Vec<(Val, Option<usize>)>) -> Result<Inlined> {
        let source = self.frame.source.clone();
        for ((param, layout), (value, home)) in source.function.params.iter().zip(&source.params).zip(&inputs) {
            layout.leaves().iter().try_for_each(|leaf| self.declare_fixed_dims(leaf.1))?;
            self.bind(&param.name, value.clone(), if param.declared.mutable { Access::Reference } else { Access::Fixed }, *home);
        }
        source.results.iter().flat_map(|layout| layout.leaves()).try_for_each(|leaf| self.declare_fixed_dims(leaf.1))?;
        let results = self.body(inputs.into_iter().map(|input| input.0).collect())?;
        let changed = source.function.params.iter().filter(|param| param.declared.mutable);
        Ok(Inlined { results, finals: changed.map(|param| self.final_value(&param.name).clone()).collect() })
    }

    pub(super) fn source(&mut self, item: ItemId) -> Result<Rc<Source>> {
        if !self.sources.contains_key(&item) {
            self.sources.insert(item, Source::of(self.program, item)?);
        }
        Ok(self.sources[&item].clone())
    }

    /// Binds the names of one parameter, and gives the argument with the callee's dimensions.
    fn bind_axes(
        &mut self,
        tensor: Tensor,
        (name, param): (&str, &Declared),
        callee: &str,
        names: &mut Vec<Bound>,
        span: Span,
    ) -> Result<Tensor> {
        let declared: &[AxisDecl] = param.axes.as_deref().unwrap_or_default();
        if param.axes.is_none() && !tensor.axes.is_empty() {
            let shape = self.shape(&tensor.axes);
            return fail(span, format!("`{name}` of `{callee}` is a scalar, but this is {shape}"));
        }
        let has_dots = declared.iter().any(|axis| axis.name == "..");
        let spare = (tensor.axes.len() + usize::from(has_dots)).checked_sub(declared.len());
        let Some(spare) = spare.filter(|&spare| has_dots || spare == 0) else {
            let wanted = declared.iter().map(|axis| &axis.name[..]).collect::<Vec<_>>().join(", ");
            let shape = self.shape(&tensor.axes);
            return fail(span, format!("`{name}` of `{callee}` is [{wanted}], but this is {shape}"));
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
                names.push(Bound { name: axis.name.clone(), outer: outer.to_vec(), inner, param: name.to_owned() });
                names.len() - 1
            });
            let bound = &names[position];
            if bound.outer != outer {
                let (first, second) = (self.shape(&bound.outer), self.shape(outer));
                let message = format!(
                    "`{}` of `{callee}` is {first} in `{}`, but {second} in `{name}`; \
                     axes bind by position, and `.rename(Old, New)` changes a name",
                    bound.name, bound.param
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

fn generic_names(source: &Source) -> Vec<&Ident> {
    let names = source.function.generics.params.iter().filter_map(|param| match param {
        syn::GenericParam::Type(syn::TypeParam { ident, .. }) | syn::GenericParam::Const(syn::ConstParam { ident, .. }) => Some(ident),
        syn::GenericParam::Lifetime(_) => None,
    });
    names.collect()
}
