//! Asks [`grad`] for gradients, and answers for the calls that it cannot see into: entry points, and graphs with a
//! `#[backward]`.

use std::collections::HashSet;

use proc_macro2::Span;
use syn::ExprMethodCall;

use super::expr::short_span;
use super::inline::Argument;
use super::value::{Tensor, Val};
use super::{Checker, Place, Result, Source, fail, fail_at};
use crate::front::GenericArgument;
use crate::graph::grad::{self, Share};
use crate::graph::launcher::{has_gradient, upstream_name};
use crate::graph::syntax::{Declared, Layout};
use crate::graph::tensor::{self, Ending, Graph, Node, Op, Rule, wide};
use crate::link::{ItemId, Kind};
use crate::scalar::Prim;

/// A call of a graph with a `#[backward]`, under that graph's own dimensions.
#[derive(Clone)]
pub(super) struct DeclaredCall {
    backward: ItemId,
    generics: Vec<GenericArgument>,
    arguments: Vec<Val>,
    /// Which of those have gradients, and the results that do.
    has_gradient: Vec<bool>,
    results: Vec<Val>,
    span: Span,
}

impl AsMut<Graph> for Checker<'_> {
    fn as_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

pub(super) fn tensors(values: &[Val]) -> Vec<Tensor> {
    let leaves = values.iter().flat_map(Val::leaves);
    leaves.filter_map(|leaf| if let Val::Tensor(tensor) = leaf.1 { Some(tensor.clone()) } else { None }).collect()
}

impl Checker<'_> {
    pub(super) fn grad(&mut self, loss: Tensor, call: &ExprMethodCall) -> Result<Val> {
        self.arity(call, 1)?;
        let (span, argument) = (call.method.span(), &call.args[0]);
        if !loss.axes.is_empty() {
            let shape = self.shape(&loss.axes);
            return fail(span, format!("`grad` needs one number, but this is {shape}; reduce it, as with `.sum()`"));
        }
        let (whole, place) = (self.expr(argument)?, Place::of(argument));
        // For each leaf, the values that it has had. A number without a type has one for each type, all at once.
        let mut leaves: Vec<Vec<Tensor>> = Vec::new();
        for (fields, latest) in whole.leaves() {
            if let Val::Loose(loose) = latest
                && let mut built = loose.built()
                && built.first().is_some_and(|first| self.is_float(first.prim) && self.is_float(loss.prim))
            {
                built.sort_by_key(|each| each.prim == Prim::F32);
                leaves.push(built);
                continue;
            }
            let latest = self.tensor(latest.clone(), short_span(argument))?;
            for (tensor, span) in
                [(&loss, span), (&latest, short_span(argument))].into_iter().take(if fields.is_empty() { 2 } else { 1 })
            {
                if !self.is_float(tensor.prim) {
                    return self.misfit("`grad`", tensor.prim, span);
                }
            }
            let history =
                place.iter().flat_map(|place| self.frame.binding(place.name).map(|binding| (place, &binding.history)));
            let earlier = history
                .flat_map(|(place, history)| history.iter().filter_map(|old| old.field(&place.within(&fields).fields)));
            leaves.push([tensors(&Vec::from_iter(earlier)), vec![latest]].concat());
        }
        let asked: HashSet<Node> =
            leaves.iter().flatten().filter(|version| self.is_float(version.prim)).map(|version| version.node).collect();
        grad::check_bits(&self.graph, &[loss.node], &asked)?;
        self.variables.extend(&asked);
        if !self.gradients.get(&loss.node).is_some_and(|known| asked.iter().all(|&node| known.covers(node))) {
            let (one, variables) = (self.graph.float(self.graph[loss.node].prim, 1.0), self.variables.clone());
            let gradients = grad::differentiate(
                self,
                &[(loss.node, Share { value: one, dims: Vec::new() })],
                &variables,
                Checker::through,
            );
            self.gradients.insert(loss.node, gradients);
        }
        let (mut gradients, mut has_path) = (Vec::new(), false);
        for (versions, (_, leaf)) in leaves.into_iter().zip(whole.leaves()) {
            let each = versions.iter().rev().map(|version| self.gradients[&loss.node].of(version.node));
            let count = if matches!(leaf, Val::Loose(_)) { versions.len() } else { 1 };
            let parts: Vec<Node> = each.filter_map(Result::transpose).take(count).collect::<Result<_>>()?;
            let latest = versions[versions.len() - 1].clone();
            let parts = Vec::from_iter(parts.into_iter().map(|part| self.graph.cast(part, wide(latest.prim))));
            let found = parts.into_iter().reduce(|sum, part| self.graph.add(sum, part));
            has_path |= found.is_some();
            gradients.push(Val::Tensor(Tensor {
                node: found.unwrap_or_else(|| self.graph.zero(wide(latest.prim))),
                ..latest
            }));
        }
        if !has_path {
            return fail_at(
                argument,
                "the loss does not depend on this value, except through `detach`, comparisons or integers",
            );
        }
        Ok(whole.with_leaves(&mut gradients.into_iter()))
    }

    /// Adds a parameter for the gradient of each result of the outermost function, and gives those of its own parameters.
    pub(super) fn backward_pass(&mut self, source: &Source, arguments: &[Val], results: &[Val]) -> Result<Vec<Ending>> {
        let function = &source.function;
        let span = function.differentiable.as_ref().map_or(function.name.span(), |how| how.span);
        refuse_updates(source)?;
        let (mut seeds, generics) = (Vec::new(), &function.generics);
        let differentiated = function.results.iter().zip(results).filter(|pair| has_gradient(generics, pair.0));
        for (position, (_, result)) in differentiated.enumerate() {
            for (fields, leaf) in result.leaves() {
                let Tensor { node, prim, axes } = self.tensor(leaf.clone(), span)?;
                let name = Place { name: &syn::Ident::new(&upstream_name(position), span), fields }.to_string();
                let value = self.graph.resident(Op::Tensor(self.graph.params.len()), &[], prim, axes.clone());
                self.graph.params.push(tensor::Param {
                    name,
                    element: prim,
                    axes: Some(axes.clone()),
                    is_saved: false,
                });
                seeds.extend(self.is_float(prim).then_some((node, Share { value, dims: axes })));
            }
        }
        let wanted = function.params.iter().zip(arguments).filter(|pair| has_gradient(generics, &pair.0.declared));
        let wanted = tensors(&Vec::from_iter(wanted.map(|pair| pair.1.clone())));
        let variables: HashSet<Node> =
            wanted.iter().filter(|tensor| self.is_float(tensor.prim)).map(|tensor| tensor.node).collect();
        if seeds.is_empty() || variables.is_empty() {
            return fail(span, "a graph with a gradient takes a tensor of floats, and returns one");
        }
        grad::check_bits(&self.graph, &Vec::from_iter(seeds.iter().map(|seed| seed.0)), &variables)?;
        let gradients = grad::differentiate(self, &seeds, &variables, Checker::through);
        let ending = |Tensor { node, prim, axes }| {
            Ok(Ending {
                value: gradients.of(node)?.unwrap_or_else(|| self.graph.zero(wide(prim))),
                element: prim,
                axes,
                param: None,
            })
        };
        wanted.into_iter().map(ending).collect()
    }

    /// The results of the current function, whose gradients are to come from its `#[backward]`.
    pub(super) fn declare_gradient(
        &mut self,
        path: &syn::Path,
        arguments: Vec<Val>,
        mut results: Vec<Val>,
    ) -> Result<Vec<Val>> {
        let (source, span) = (self.frame.source.clone(), syn::spanned::Spanned::span(path));
        let linked = source
            .mentions
            .callee(path)
            .map(|position| self.program.item(self.program.item(self.frame.item).links[position]));
        let Some(backward) = linked.filter(|item| item.kind == Kind::Graph) else {
            return fail_at(path, "`#[backward]` names a graph");
        };
        let (backward, is_unsafe) = (backward.id, backward.is_unsafe());
        if is_unsafe && !self.frame.is_unsafe {
            return fail_at(path, "this graph is unsafe, so only an `unsafe fn` can have it as its backward function");
        }
        check_signature(&source, &*self.source(backward)?, span)?;
        let (generics, operands) =
            (&source.function.generics, Vec::from_iter(tensors(&arguments).iter().map(|tensor| tensor.node)));
        let call = self.graph.mark(Rule::Call(self.declared_calls.len()), &operands, Vec::new());
        let (mut declared, mut position) = (Vec::new(), 0);
        for (result, _) in
            results.iter_mut().zip(&source.function.results).filter(|pair| has_gradient(generics, pair.1))
        {
            let marked = tensors(std::slice::from_ref(result)).into_iter().map(|tensor| {
                position += 1;
                Val::Tensor(Tensor {
                    node: self.graph.mark(Rule::Result(position - 1), &[tensor.node, call], tensor.axes.clone()),
                    ..tensor
                })
            });
            *result = result.with_leaves(&mut { marked });
            declared.push(result.clone());
        }
        self.declared_calls.push(DeclaredCall {
            backward,
            generics: self.frame.generics.iter().map(|generic| generic.1.clone()).collect(),
            arguments,
            has_gradient: source.function.params.iter().map(|param| has_gradient(generics, &param.declared)).collect(),
            results: declared,
            span,
        });
        Ok(results)
    }

    fn through(&mut self, call: grad::Call) -> Result<Vec<Option<Share>>> {
        let Op::Mark(Rule::Call(index)) = self.graph[call.node].op else {
            return grad::through_entry(self.program, &mut self.graph, &call);
        };
        let DeclaredCall { backward, generics, arguments, has_gradient, results, span } =
            self.declared_calls[index].clone();
        if self.graph[call.node].exposure > 0 {
            return fail(
                span,
                "the backward function runs for every element, so it cannot take a value that only a branch may compute; call this graph outside the `if`",
            );
        }
        let upstream = tensors(&results).into_iter().enumerate().map(|(position, result)| {
            let node = call.upstream.get(&position).copied().unwrap_or_else(|| self.graph.zero(wide(result.prim)));
            Val::Tensor(Tensor { node, ..result })
        });
        let mut upstream = Vec::from_iter(upstream).into_iter();
        let passed = results.iter().map(|result| result.with_leaves(&mut upstream)).chain(arguments.iter().cloned());
        let passed = passed.map(|value| Argument {
            leaves: value.leaves().into_iter().map(|leaf| leaf.1.clone()).collect(),
            span,
            home: None,
        });
        let gradients =
            self.nested(span, |checker| checker.enter(backward, &generics, passed.collect(), span))?.results;
        let (mut gradients, mut shares) = (tensors(&gradients).into_iter(), Vec::new());
        for (argument, has_gradient) in arguments.chunks(1).zip(has_gradient) {
            for tensor in tensors(argument) {
                let Some(gradient) = has_gradient.then(|| gradients.next()).flatten() else {
                    if call.is_active[shares.len()] {
                        return fail(span, "a backward function gives no gradient for a scalar; declare it as `f32[]`");
                    }
                    shares.push(None);
                    continue;
                };
                let pairs = Vec::from_iter(gradient.axes.iter().copied().zip(tensor.axes.iter().copied()));
                shares.push(Some(Share {
                    value: self.rename(gradient, &pairs, "the backward function", span)?.node,
                    dims: tensor.axes,
                }));
            }
        }
        Ok(shares)
    }
}

fn refuse_updates(source: &Source) -> Result<()> {
    match source.function.params.iter().find(|param| param.declared.mutable) {
        Some(param) => fail(
            param.name.span(),
            "the backward pass takes the same arguments again, so this one cannot change; return its new value",
        ),
        None => Ok(()),
    }
}

/// The backward function takes the results' gradients and then the arguments, and returns the arguments' gradients.
fn check_signature(forward: &Source, backward: &Source, span: Span) -> Result<()> {
    refuse_updates(forward)?;
    let (function, other) = (&forward.function, &backward.function);
    let text = |declared: &Declared| match &declared.axes {
        Some(_) if !declared.is_struct => {
            format!("{}[{}]", declared.element, Vec::from_iter(declared.axis_names()).join(", "))
        }
        _ => declared.element.to_string(),
    };
    let own_params = || function.params.iter().map(|param| &param.declared).zip(&forward.params);
    let is_differentiated = |pair: &(&Declared, &Layout)| has_gradient(&function.generics, pair.0);
    let params =
        Vec::from_iter(function.results.iter().zip(&forward.results).filter(is_differentiated).chain(own_params()));
    let results = Vec::from_iter(own_params().filter(is_differentiated));
    // The two may give their dimensions and their type parameters other names.
    let outline = |source: &Source, layouts: &mut dyn Iterator<Item = &Layout>| {
        let (mut names, mut outline) = (Vec::<String>::new(), Vec::new());
        for layout in layouts {
            outline.push(if let Layout::Struct(item, _) = layout { format!("{item:?}") } else { String::new() });
            for (_, Declared { element, axes, mutable, untyped, .. }) in layout.leaves() {
                let element =
                    source.function.generics.type_params().position(|param| param.ident == *element).ok_or(element);
                let mut number = |name: &String| {
                    names
                        .iter()
                        .position(|known| known == name)
                        .unwrap_or_else(|| (names.len(), names.push(name.clone())).0)
                };
                let axes = axes
                    .as_ref()
                    .map(|axes| Vec::from_iter(axes.iter().map(|axis| (number(&axis.name), axis.name == ".."))));
                outline.push(format!(
                    "{:?} {axes:?} {mutable} {}",
                    element.map_err(ToString::to_string),
                    untyped.is_some()
                ));
            }
        }
        outline
    };
    let wanted = outline(forward, &mut params.iter().chain(&results).map(|pair| pair.1));
    let has_counts =
        (other.params.len(), other.generics.params.len()) == (params.len(), function.generics.params.len());
    if has_counts
        && !results.is_empty()
        && wanted == outline(backward, &mut backward.params.iter().chain(&backward.results))
    {
        return Ok(());
    }
    let [params, results] =
        [params, results].map(|list| Vec::from_iter(list.iter().map(|pair| text(pair.0))).join(", "));
    let generic = if function.generics.params.is_empty() { "" } else { "the same generics and " };
    fail(
        span,
        format!(
            "the backward function of `{}` takes {generic}({params}), the upstream gradient first, and returns ({results})",
            function.name
        ),
    )
}
