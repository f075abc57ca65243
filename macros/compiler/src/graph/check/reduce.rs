//! Reductions, and the operations that are made of them.

use syn::ExprMethodCall;

use super::value::Tensor;
use super::{Checker, Result, fail};
use crate::graph::tensor::{Dim, Graph, Node, Reduction, Requirement, Rule, union, without};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

pub(super) const NAMES: &[&str] = &[
    "sum",
    "prod",
    "mean",
    "var",
    "amax",
    "amin",
    "any",
    "all",
    "logsumexp",
    "argmax",
    "argmin",
    "softmax",
    "log_softmax",
    "cumsum",
    "cumprod",
];

impl Checker<'_> {
    pub(super) fn reduce(&mut self, tensor: Tensor, call: &ExprMethodCall) -> Result<Tensor> {
        let name = call.method.to_string();
        self.check_reducible(&name, tensor.prim, call)?;
        if matches!(&name[..], "argmax" | "argmin" | "softmax" | "log_softmax" | "cumsum" | "cumprod") {
            self.arity(call, 1)?;
            let dim = self.own_dim(&tensor, &call.args[0])?;
            return Ok(along(&mut self.graph, &name, tensor, dim));
        }
        let over = if call.args.is_empty() { tensor.axes.clone() } else { self.own_dims(&tensor, &call.args)? };
        let (graph, x) = (&mut self.graph, tensor.node);
        let node = match &name[..] {
            "sum" => graph.sum(x, &over),
            "prod" => graph.reduce(Reduction::Product, x, &over),
            "mean" => mean(graph, x, &over),
            "logsumexp" => logsumexp(graph, x, &over),
            "amax" => graph.reduce(Reduction::Max, x, &over),
            "amin" => graph.reduce(Reduction::Min, x, &over),
            "any" => graph.any(x, &over),
            "all" => {
                let fails = graph.not(x);
                let any_fails = graph.any(fails, &over);
                graph.not(any_fails)
            }
            _ => {
                // The mean of the squares less the squared mean would cancel.
                let center = mean(graph, x, &over);
                let centered = graph.sub(x, center);
                let squares = graph.mul(centered, centered);
                mean(graph, squares, &over)
            }
        };
        Ok(Tensor { node, prim: tensor.prim, axes: without(&tensor.axes, &over) })
    }

    fn check_reducible(&self, name: &str, prim: Prim, call: &ExprMethodCall) -> Result<()> {
        let (what, span) = (format!("`{name}`"), call.method.span());
        let is_narrow = matches!(prim, Prim::Bool | Prim::U8 | Prim::I8 | Prim::U16 | Prim::I16);
        let (ty, wide) = (self.graph.type_text(prim), if prim.is_signed_integer() { "i32" } else { "u32" });
        match name {
            "any" | "all" if prim != Prim::Bool => {
                fail(span, format!("{what} needs `bool`, but this is `{ty}`; compare it with something"))
            }
            "sum" | "cumsum" if is_narrow => {
                fail(span, format!("a sum of `{ty}` would overflow; add `as {wide}` first"))
            }
            "prod" | "cumprod" if is_narrow => {
                fail(span, format!("a product of `{ty}` would overflow; add `as {wide}` first"))
            }
            "mean" | "var" | "softmax" | "log_softmax" | "logsumexp" if !self.is_float(prim) => {
                self.misfit(&what, prim, span)
            }
            "prod" | "cumprod" | "amax" | "amin" | "argmax" | "argmin"
                if !prim.is_integer() && !self.is_float(prim) =>
            {
                self.misfit(&what, prim, span)
            }
            _ => Ok(()),
        }
    }
}

fn along(graph: &mut Graph, name: &str, tensor: Tensor, dim: Dim) -> Tensor {
    let x = tensor.node;
    if let Some(&(method, how)) =
        [("argmax", Reduction::Max), ("argmin", Reduction::Min)].iter().find(|it| it.0 == name)
    {
        let axes = without(&tensor.axes, &[dim]);
        graph.requirements.push(Requirement::Choice { method, dim, others: axes.clone() });
        return Tensor { node: first_extreme(graph, how, x, dim), prim: Prim::U32, axes };
    }
    if name == "cumsum" {
        return Tensor { node: graph.scan(&[x], dim, false), ..tensor };
    }
    if name == "cumprod" {
        return Tensor { node: cumprod(graph, x, dim), ..tensor };
    }
    // A NaN reaches every result through the sum, so the maximum may skip it.
    let peak = graph.reduce(Reduction::Peak, x, &[dim]);
    let shifted = graph.sub(x, peak);
    let weights = graph.apply("exp", &[shifted]);
    let total = graph.sum(weights, &[dim]);
    let (rule, result) = if name == "softmax" {
        let scale = graph.apply("recip", &[total]);
        (Rule::Softmax(dim), graph.mul(weights, scale))
    } else {
        let logarithm = graph.apply("ln", &[total]);
        (Rule::LogSoftmax(dim), graph.sub(shifted, logarithm))
    };
    Tensor { node: graph.mark(rule, &[result, x], union(&graph[x].dims, &[dim])), ..tensor }
}

fn mean(graph: &mut Graph, x: Node, over: &[Dim]) -> Node {
    let (sum, count) = (graph.sum(x, over), graph.count(over, graph[x].prim));
    graph.div(sum, count)
}

fn logsumexp(graph: &mut Graph, x: Node, over: &[Dim]) -> Node {
    let most = graph.reduce(Reduction::Max, x, over);
    let most = graph.mark(Rule::Detach, &[most], graph[most].dims.clone());
    let shifted = graph.sub(x, most);
    let weights = graph.apply("exp", &[shifted]);
    let total = graph.sum(weights, over);
    let (logarithm, is_infinite) = (graph.apply("ln", &[total]), graph.apply("is_infinite", &[most]));
    let result = graph.add(most, logarithm);
    graph.select(is_infinite, most, result)
}

/// A recurrence whose only term is the first element. Its gradient is one too, and so needs no division.
fn cumprod(graph: &mut Graph, x: Node, dim: Dim) -> Node {
    let (prim, position, start) = (graph[x].prim, graph.position(dim), graph.u32(0));
    let nothing = if prim.is_integer() { graph.zero(prim) } else { graph.float(prim, -0.0) };
    let is_first = graph.compare(Compare::Eq, position, start);
    let terms = graph.select(is_first, x, nothing);
    graph.scan(&[terms, x], dim, false)
}

/// The first position of the maximum or minimum. A NaN counts as more extreme than any number.
fn first_extreme(graph: &mut Graph, how: Reduction, x: Node, dim: Dim) -> Node {
    let most = graph.reduce(how, x, &[dim]);
    let mut is_most = graph.compare(Compare::Eq, x, most);
    if graph[x].prim.is_float() {
        let (is_nan, has_nan) = (graph.apply("is_nan", &[x]), graph.apply("is_nan", &[most]));
        let has_none = graph.not(has_nan);
        let is_most_number = graph.binary(Binary::And, is_most, has_none);
        is_most = graph.binary(Binary::Or, is_most_number, is_nan);
    }
    let (position, last) = (graph.position(dim), graph.u32(u32::MAX));
    let candidates = graph.select(is_most, position, last);
    graph.reduce(Reduction::First, candidates, &[dim])
}
