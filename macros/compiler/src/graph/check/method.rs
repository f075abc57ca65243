//! Methods: those that change a tensor's dimensions, `grad`, and the methods of numbers.

use proc_macro2::Span;
use syn::{ExprMethodCall, Ident};

use super::expr::short_span;
use super::names::dim_name;
use super::value::{Class, Tensor, Val};
use super::{Checker, Result, fail, fail_at};
use crate::graph::tensor::{Extent, Rule, gathered_dims, plain, wide};
use crate::ir::Compare;
use crate::scalar::{self, Prim};

/// The methods of tensors, apart from reductions.
const NAMES: [&str; 7] = ["broadcast", "rename", "gather", "scatter", "scatter_add", "detach", "grad"];

/// These have all the methods of numbers among them.
const NUMBERS: [Prim; 4] = [Prim::F32, Prim::I32, Prim::U32, Prim::U8];

/// What users of other libraries reach for, and what to write instead.
const HABITS: &[(&[&str], &str)] = &[
    (&["matmul", "dot", "mm", "bmm", "einsum"], "write `(a * b).sum(K)`"),
    (&["t", "transpose", "permute"], "operands line up by name, and the return type sets the order"),
    (&["unsqueeze", "expand", "repeat"], "operands line up by name; `.broadcast(J)` adds a dimension"),
    (&["reshape", "view", "flatten", "squeeze"], "reshape the tensor outside the graph, or use `gather`"),
    (&["relu"], "write `.max(0.0)`"),
    (&["sigmoid"], "write `1.0 / (1.0 + (-x).exp())`"),
    (&["pow"], "use `powi` or `powf`"),
    (&["rsqrt"], "write `.sqrt().recip()`"),
    (&["std"], "write `.var(D).sqrt()`"),
    (&["len", "index", "shape"], "dimensions have these, as in `D.len()` and `D.index()`"),
    (&["backward"], "write `loss.grad(x)`"),
    (&["clone"], "a value can be used any number of times"),
];

impl Checker<'_> {
    pub(super) fn method(&mut self, receiver: Val, call: &ExprMethodCall) -> Result<Val> {
        let (name, span) = (call.method.to_string(), call.method.span());
        if let Some(turbofish) = &call.turbofish {
            return fail_at(turbofish, "a method in a graph takes no generic arguments");
        }
        if !NAMES.contains(&&name[..]) && !super::reduce::NAMES.contains(&&name[..]) {
            // The arguments of a method that does not exist may be anything, such as dimensions.
            if NUMBERS.iter().all(|&prim| scalar::method(prim, &name).is_none()) {
                let prim = if let Val::Tensor(tensor) = receiver { tensor.prim } else { Prim::F32 };
                return self.unknown_method(&call.method, prim, call.args.iter().any(|argument| self.is_dim(argument)));
            }
            let mut values = vec![receiver];
            for argument in &call.args {
                if matches!(&name[..], "max" | "min") && self.is_dim(argument) {
                    return fail(span, format!("`{name}` compares two values; to reduce a dimension, use `a{name}`"));
                }
                values.push(self.expr(argument)?);
            }
            return self.number_method(&call.method, None, values);
        }
        // These take only names of dimensions and keep the type, so the choice of one can wait.
        if matches!(
            &name[..],
            "broadcast" | "sum" | "mean" | "var" | "amax" | "amin" | "cumsum" | "prod" | "cumprod" | "logsumexp"
        ) && let Val::Loose(loose) = receiver
        {
            let (class, call) = (loose.class, without_receiver(call));
            return Ok(self.loose(class, span, move |checker, prim| {
                let tensor = checker.settle(&loose, prim)?;
                let result = checker.method(Val::Tensor(tensor), &call)?;
                checker.tensor(result, span)
            }));
        }
        let tensor = self.tensor(receiver, span)?;
        self.graph.span = span;
        Ok(Val::Tensor(match &name[..] {
            "broadcast" => self.broadcast(tensor, call)?,
            "rename" => self.rename_one(tensor, call)?,
            "gather" => self.gather(tensor, call)?,
            "grad" => return self.grad(tensor, call),
            "detach" => {
                self.arity(call, 0)?;
                Tensor {
                    node: self.graph.mark(Rule::Detach, &[tensor.node], self.graph[tensor.node].dims.clone()),
                    ..tensor
                }
            }
            _ => self.reduce(tensor, call)?,
        }))
    }

    pub(super) fn arity(&self, call: &ExprMethodCall, count: usize) -> Result<()> {
        if call.args.len() == count {
            return Ok(());
        }
        let example = match &call.method.to_string()[..] {
            "gather" => ", as in `x.gather(V, ids)`".to_owned(),
            "scatter_add" => ", as in `counts.scatter_add(V, ids, values)`".to_owned(),
            "scatter" => ", as in `cache.scatter(Pos, ids, values)`".to_owned(),
            "rename" => ", as in `x.rename(Old, New)`".to_owned(),
            "grad" => ", as in `loss.grad(x)`".to_owned(),
            name if count == 1 => format!(", as in `x.{name}(D)`"),
            _ => String::new(),
        };
        fail(call.method.span(), format!("`{}` takes {}{example}", call.method, arguments(count)))
    }

    fn broadcast(&mut self, mut tensor: Tensor, call: &ExprMethodCall) -> Result<Tensor> {
        if call.args.is_empty() {
            self.arity(call, 1)?;
        }
        for argument in &call.args {
            let dims = self.named_dims(argument, &[])?;
            if dims.iter().any(|dim| tensor.axes.contains(dim)) {
                return self.twice(&tensor, argument);
            }
            tensor.axes.extend(dims);
        }
        Ok(tensor)
    }

    fn twice<T>(&self, tensor: &Tensor, name: &syn::Expr) -> Result<T> {
        let (shape, text) = (self.shape(&tensor.axes), dim_name(name).unwrap_or_default());
        fail_at(name, format!("this value is {shape}, and cannot have `{text}` twice; `rename` one of them first"))
    }

    fn rename_one(&mut self, tensor: Tensor, call: &ExprMethodCall) -> Result<Tensor> {
        self.arity(call, 2)?;
        let old = self.own_dim(&tensor, &call.args[0])?;
        let Some(name) = dim_name(&call.args[1]).filter(|name| name != "..") else {
            return fail_at(&call.args[1], "expected a name for the dimension");
        };
        let new = match self.frame.dims(&name) {
            Some(dims) => dims[0],
            None => {
                let size = self.graph.len(old);
                self.declare_dim(&name, Extent::Computed(size))
            }
        };
        if new != old && tensor.axes.contains(&new) {
            return self.twice(&tensor, &call.args[1]);
        }
        self.rename(tensor, &[(old, new)], "`rename`", call.method.span())
    }

    fn gather(&mut self, source: Tensor, call: &ExprMethodCall) -> Result<Tensor> {
        self.arity(call, 2)?;
        let dim = self.own_dim(&source, &call.args[0])?;
        let ids = self.expr(&call.args[1])?;
        let ids = self.ids(ids, short_span(&call.args[1]))?;
        self.graph.span = call.method.span();
        let node = self.graph.gather(source.node, dim, ids.node);
        Ok(Tensor { node, prim: source.prim, axes: gathered_dims(&source.axes, dim, &ids.axes) })
    }

    /// Positions as `u32`s. Any id that does not fit one stays out of bounds.
    pub(super) fn ids(&mut self, ids: Val, span: Span) -> Result<Tensor> {
        let ids = match ids {
            Val::Loose(loose) => self.settle(&loose, Prim::U32)?,
            other => self.tensor(other, span)?,
        };
        if !ids.prim.is_integer() {
            let name = self.graph.type_text(ids.prim);
            return fail(span, format!("indices are integers, but these are `{name}`; add `as u32`"));
        }
        let mut node = self.graph.cast(ids.node, Prim::U32);
        if matches!(ids.prim, Prim::I64 | Prim::U64) {
            let (back, outside) = (self.graph.cast(node, ids.prim), self.graph.u32(u32::MAX));
            let fits = self.graph.compare(Compare::Eq, back, ids.node);
            node = self.graph.select(fits, node, outside);
        }
        Ok(Tensor { node, prim: Prim::U32, ..ids })
    }

    /// A method of the first value's type, or a function of the type `owner`.
    pub(super) fn number_method(&mut self, name: &Ident, owner: Option<Prim>, values: Vec<Val>) -> Result<Val> {
        let (text, span) = (name.to_string(), name.span());
        let what = format!("`{name}`");
        let class = if let Some(Val::Loose(loose)) = values.first() { Some(loose.class) } else { None };
        let stand_in = match (owner, values.first()) {
            (Some(prim), _) | (None, Some(&Val::Tensor(Tensor { prim, .. }))) => prim,
            _ if matches!(class, Some(Class::Whole | Class::Integer)) => Prim::I32,
            _ => Prim::F32,
        };
        // `from_f32` and the like have other types than their owner's, so the owner must not be `f32`.
        let model = if stand_in.is_float() && !text.contains("bits") { Prim::Wide(0) } else { wide(stand_in) };
        let method = scalar::method(model, &text).filter(|method| method.has_receiver || owner.is_some());
        let Some(method) = method.filter(|_| !stand_in.is_float() || self.is_float(stand_in)) else {
            return self.unknown_method(name, stand_in, false);
        };
        if method.params.len() != values.len() {
            return fail(
                span,
                format!("{what} takes {}", arguments(method.params.len() - usize::from(owner.is_none()))),
            );
        }
        let mut others = Vec::new();
        let mut own = Vec::new();
        for (value, &param) in values.into_iter().zip(&method.params) {
            if param == model {
                others.push(None);
                own.push(value);
            } else {
                others.push(Some(self.argument(value, plain(param), &what, span)?));
            }
        }
        let keeps_type = method.output == scalar::Output::One(model);
        let finish = move |checker: &mut Checker<'_>, own: &[Tensor]| {
            let prim = own.first().map_or(stand_in, |first| first.prim);
            let mut own = own.iter().cloned();
            let all: Vec<Tensor> = others.iter().filter_map(|other| other.clone().or_else(|| own.next())).collect();
            checker.apply_method(&text, prim, &all, method.output, model, span)
        };
        if keeps_type && owner.is_none() {
            return self
                .combine(own, what, span, move |checker, own| finish(checker, own).map(|mut one| one.remove(0)));
        }
        let own = match owner {
            Some(prim) => own.into_iter().map(|value| self.coerce(value, prim, &what, span)).collect(),
            None => self.unify(&own, &what, span),
        };
        let mut results: Vec<Val> = finish(self, &own?)?.into_iter().map(Val::Tensor).collect();
        Ok(if results.len() == 1 { results.remove(0) } else { Val::Tuple(results) })
    }

    fn apply_method(
        &mut self,
        name: &str,
        prim: Prim,
        all: &[Tensor],
        output: scalar::Output,
        model: Prim,
        span: Span,
    ) -> Result<Vec<Tensor>> {
        let axes = self.line_up(all, span)?;
        self.graph.span = span;
        let nodes: Vec<_> = all.iter().map(|argument| argument.node).collect();
        let is_cast = matches!(name, "from_f32" | "from_f64" | "to_f32" | "to_f64");
        let types = match output {
            scalar::Output::One(result) => vec![result],
            scalar::Output::Pair(first, second) => vec![first, second],
            _ => return fail(span, format!("`{name}` does not give numbers; call it in a `#[kernel]` function")),
        };
        let types = types.into_iter().map(|result| if result == model { prim } else { plain(result) });
        let types: Vec<Prim> = types.collect();
        if is_cast {
            return Ok(vec![Tensor { node: self.graph.cast(nodes[0], types[0]), prim: types[0], axes }]);
        }
        let is_narrow_bits = name.contains("bits") && prim != wide(prim);
        let Some(callee) = self.graph.method(wide(prim), name, &nodes).filter(|_| !is_narrow_bits) else {
            return self.misfit(&format!("`{name}`"), prim, span);
        };
        let results = types.into_iter().enumerate();
        Ok(results
            .map(|(result, prim)| Tensor { node: self.graph.call(callee, result, &nodes), prim, axes: axes.clone() })
            .collect())
    }

    fn is_dim(&self, argument: &syn::Expr) -> bool {
        dim_name(argument).is_some_and(|name| self.frame.dims(&name).is_some())
    }

    fn unknown_method<T>(&self, name: &Ident, prim: Prim, takes_dim: bool) -> Result<T> {
        let text = name.to_string();
        if let Some((_, advice)) = HABITS.iter().find(|habit| habit.0.contains(&&text[..])) {
            return fail(name.span(), format!("a tensor has no method `{name}`; {advice}"));
        }
        if scalar::method(Prim::F32, &text).is_some() {
            return self.misfit(&format!("`{name}`"), prim, name.span());
        }
        let ty = self.graph.type_text(prim);
        let of_tensors = NAMES.iter().chain(super::reduce::NAMES).map(|name| (*name).to_owned());
        let of_numbers = if takes_dim { Vec::new() } else { scalar::method_names(wide(prim)) };
        let mut known: Vec<String> = of_tensors.chain(of_numbers).collect();
        known.sort_by_cached_key(|known| crate::front::edit_distance(known, &text));
        let nearest = known[..3].join("`, `");
        let advice = format!(
            "the nearest are `{nearest}`. A function or a graph is called as `{name}(x)`, and a trait's method from a `#[kernel]` function"
        );
        fail(name.span(), format!("a tensor of `{ty}` has no method `{name}`; {advice}"))
    }
}

/// A copy of a call that leaves out the chain before it, which may be long.
fn without_receiver(call: &ExprMethodCall) -> ExprMethodCall {
    let ExprMethodCall { method, args, .. } = call;
    syn::parse_quote!(x.#method(#args))
}

pub(super) fn arguments(count: usize) -> String {
    match count {
        0 => "no arguments".to_owned(),
        1 => "one argument".to_owned(),
        count => format!("{count} arguments"),
    }
}
