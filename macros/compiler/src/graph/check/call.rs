//! Calls, and among them those of `#[kernel]` functions, which apply to each element.

use proc_macro2::Span;
use syn::{Expr, ExprCall, Path};

use super::expr::short_span;
use super::method::arguments;
use super::value::{Tensor, Val};
use super::{Checker, Result, fail, fail_at, unwrapped};
use crate::front::{self, GenericArgument, Number, Parameter, Signature};
use crate::graph::syntax::owner_of;
use crate::graph::tensor::{Node, plain, wide};
use crate::link::{ItemId, Kind};
use crate::scalar::Prim;

/// A call whose arguments have been worked out.
pub(super) struct Call<'e> {
    pub item: ItemId,
    pub name: String,
    pub path: &'e Path,
    pub span: Span,
    pub arguments: Vec<(&'e Expr, Val)>,
}

impl Checker<'_> {
    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Val> {
        let Expr::Path(syn::ExprPath { path, qself: None, .. }) = unwrapped(&call.func) else {
            return fail_at(&call.func, "expected the name of a graph or of a `#[kernel]` item");
        };
        if path.is_ident("dim") {
            return fail_at(path, "a new dimension needs a name, as in `let Out = dim(N.len() / 2);`");
        } else if path.is_ident("zeros") {
            return fail_at(path, "`zeros` needs a type, as in `let mut y: f32[N] = zeros();`");
        }
        let values = call.args.iter().map(|argument| self.expr(argument)).collect::<Result<Vec<Val>>>()?;
        let owner = owner_of(path);
        let Some(position) = self.frame.source.mentions.callee(owner.as_ref().unwrap_or(path)) else {
            let owner = plain(self.prim(&path.segments[0].ident)?);
            return self.number_method(&path.segments[1].ident, Some(owner), values);
        };
        let mut item = self.program.item(self.program.item(self.frame.item).links[position]);
        if let Some(last) = path.segments.last().filter(|_| owner.is_some()) {
            item = self.program.item(front::associated_function(self.program, item.id, &last.ident)?);
        }
        let (name, span) = (super::unraw(&item.name), short_span(&call.func));
        if item.is_unsafe() && !self.frame.is_unsafe {
            return fail(span, format!("`{name}` is unsafe; call it in an `unsafe` block, or from an `unsafe fn`"));
        }
        let call = Call { item: item.id, name, path, span, arguments: call.args.iter().zip(values).collect() };
        match item.kind {
            Kind::Graph => self.inline(call),
            Kind::Function | Kind::Associated => self.function(call),
            Kind::Entry => self.entry(call),
            _ => fail(span, "a graph's values are numbers, not structs"),
        }
    }

    pub(super) fn check_count(&self, call: &Call, count: usize) -> Result<()> {
        match call.arguments.len() {
            given if given == count => Ok(()),
            given => fail(call.span, format!("`{}` takes {}, but gets {given}", call.name, arguments(count))),
        }
    }

    /// An argument of a scalar function. An `f32` parameter takes whatever is computed like an `f32`.
    pub(super) fn argument(&mut self, value: Val, prim: Prim, what: &str, span: Span) -> Result<Tensor> {
        match value {
            Val::Tensor(tensor) if prim == Prim::F32 && self.mixes_with_f32(tensor.prim) => {
                Ok(Tensor { node: self.graph.cast(tensor.node, prim), ..tensor })
            }
            value => self.coerce(value, prim, what, span),
        }
    }

    pub(super) fn instance(&mut self, call: &Call) -> Result<(Signature, Vec<GenericArgument>)> {
        let signature = front::signature(self.program, call.item, call.span)?;
        self.check_count(call, signature.params.len())?;
        let uses = signature.params.iter().zip(&call.arguments).map(|((_, param), (_, value))| match param {
            Parameter::Scalar(Number::Generic(position))
            | Parameter::Buffer { element: Number::Generic(position), .. } => (Some(*position), value),
            _ => (None, value),
        });
        let generics = &self.program.item(call.item).generics;
        let generics = self.generic_arguments(generics, call.path, &uses.collect::<Vec<_>>(), call.span)?;
        Ok((signature, generics))
    }

    fn function(&mut self, call: Call) -> Result<Val> {
        let (signature, generics) = self.instance(&call)?;
        let mut tensors = Vec::new();
        // What a function on `f32` gives for halves is computed like a half, and can be stored as one.
        let mut like_f32 = Prim::F32;
        for ((name, param), (expr, value)) in signature.params.iter().zip(call.arguments) {
            let Parameter::Scalar(number) = *param else {
                return fail(call.span, format!("`{}` takes a slice, so it cannot apply to each element", call.name));
            };
            let (prim, what) = (plain(resolve(number, &generics)), format!("`{name}` of `{}`", call.name));
            let mut tensor = self.argument(value, prim, &what, short_span(expr))?;
            if tensor.prim != prim {
                like_f32 = tensor.prim;
            } else if matches!(number, Number::Prim(Prim::F16 | Prim::BF16)) {
                tensor.node = self.graph.cast(tensor.node, prim);
            }
            tensors.push(tensor);
        }
        let axes = self.line_up(&tensors, call.span)?;
        let widened = generics.iter().map(|argument| match argument {
            GenericArgument::Type(prim) => GenericArgument::Type(wide(*prim)),
            other => other.clone(),
        });
        let widened: Vec<_> = widened.collect();
        let key = format!("{:?}{widened:?}", call.item);
        let callee = match self.graph.find_callee(&key) {
            Some(callee) => callee,
            None => {
                let (function, declared) =
                    front::lower_function(self.program, call.item, &widened, &self.graph.type_params)?;
                let results = signature.results.iter().map(|&result| resolve(result, &widened)).collect();
                let callee = self.graph.add_callee(key, function, results);
                self.graph.callees[callee].declared = declared;
                callee
            }
        };
        self.graph.span = call.span;
        let nodes: Vec<Node> = tensors.iter().map(|tensor| tensor.node).collect();
        let results = signature.results.iter().enumerate().map(|(result, &number)| {
            let prim = if number == Number::Prim(Prim::F32) { like_f32 } else { plain(resolve(number, &generics)) };
            let node = self.graph.call(callee, result, &nodes);
            Val::Tensor(Tensor { node: self.graph.cast(node, wide(prim)), prim, axes: axes.clone() })
        });
        let mut results: Vec<Val> = results.collect();
        Ok(if results.len() == 1 { results.remove(0) } else { Val::Tuple(results) })
    }
}

pub(super) fn resolve(number: Number, generics: &[GenericArgument]) -> Prim {
    match number {
        Number::Prim(prim) => prim,
        Number::Generic(position) => match generics[position] {
            GenericArgument::Type(prim) => prim,
            _ => unreachable!("only a type parameter is a type"),
        },
    }
}
