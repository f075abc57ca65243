//! Calls of entry points, which run as stages of their own.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::GenericParam;

use super::call::{Call, resolve};
use super::expr::short_span;
use super::value::{Tensor, Val};
use super::{Checker, Place, Result, fail, fail_at};
use crate::front::{GenericArgument, Parameter};
use crate::graph::launcher::rust_type;
use crate::graph::tensor::{Entry, EntryParam, Node, Op, Passing, is_element, plain};
use crate::link::{self, ItemId};
use crate::scalar::Prim;

impl Checker<'_> {
    pub(super) fn entry(&mut self, call: Call) -> Result<Val> {
        if self.graph.depth > 0 {
            return fail(call.span, "an entry point runs for whole tensors, so a branch cannot call it");
        }
        let (signature, generics) = self.instance(&call)?;
        let (mut operands, mut params, mut changed) = (Vec::new(), Vec::new(), Vec::<(Place, usize, Tensor)>::new());
        for ((name, param), (expr, value)) in signature.params.iter().zip(call.arguments) {
            let (what, span) = (format!("`{name}` of `{}`", call.name), short_span(expr));
            let (Parameter::Scalar(number) | Parameter::Buffer { element: number, .. }) = *param;
            let prim = resolve(number, &generics);
            let tensor = self.coerce(value, plain(prim), &what, span)?;
            self.graph.span = span;
            let (node, how) = match param {
                Parameter::Scalar(_) if tensor.axes.is_empty() && self.graph.is_scalar(tensor.node) => {
                    (tensor.node, Passing::Scalar(prim))
                }
                Parameter::Scalar(_) => {
                    return fail_at(expr, format!("{what} is a scalar, so it can use only sizes and scalars"));
                }
                Parameter::Buffer { writable: false, .. } => {
                    let lies = self.graph.lies_as(tensor.node, tensor.prim, &tensor.axes);
                    (if lies { tensor.node } else { self.in_memory(&tensor, None, span)? }, Passing::Read)
                }
                Parameter::Buffer { writable: true, .. } => {
                    let (place, binding) = self.place(expr)?;
                    if changed.iter().any(|earlier| earlier.0.overlaps(&place)) {
                        return fail(place.name.span(), format!("`{place}` is passed twice to be changed"));
                    }
                    let node = self.in_memory(&tensor, binding.home, span)?;
                    changed.push((place, operands.len(), tensor.clone()));
                    (node, Passing::Write)
                }
            };
            operands.push(node);
            let is_compound = matches!(param, Parameter::Buffer { is_compound: true, .. });
            params.push(EntryParam { name: name.clone(), passing: how, element: prim, axes: tensor.axes, is_compound });
        }
        let (arguments, key) = (params.iter().map(|param| param.passing).collect(), self.key_arguments(call.item, &generics));
        self.graph.entries.push(Entry { name: call.name, item: call.item, generics: key, arguments, params, instance: generics, adjoint: None });
        self.graph.span = call.span;
        let entry = self.graph.node(Op::Entry(self.graph.entries.len() - 1), &operands, Prim::U32, Vec::new());
        if changed.is_empty() {
            self.graph.effects.push(entry);
        }
        for (place, position, tensor) in changed {
            let node = self.graph.resident(Op::Output(position), &[entry], tensor.prim, tensor.axes.clone());
            self.update(&place, Val::Tensor(Tensor { node, ..tensor }));
        }
        Ok(Val::Tuple(Vec::new()))
    }

    /// The tensor as it lies in the parameter `home`, or in a temporary.
    pub(super) fn in_memory(&mut self, tensor: &Tensor, home: Option<usize>, span: Span) -> Result<Node> {
        if !is_element(tensor.prim) {
            let name = self.graph.type_text(tensor.prim);
            return fail(span, format!("a tensor cannot hold `{name}`; convert it with `as`"));
        }
        Ok(self.graph.keep(tensor.node, tensor.prim, &tensor.axes, home))
    }

    fn key_arguments(&self, item: ItemId, arguments: &[GenericArgument]) -> TokenStream {
        let private = self.program.private();
        let params = self.program.item(item).generics.params.iter().filter(|p| !matches!(p, GenericParam::Lifetime(_)));
        let arguments = params.zip(arguments).map(|(param, argument)| {
            let bits = match argument {
                GenericArgument::Type(prim) => return rust_type(&self.graph, &self.program.krate, *prim),
                GenericArgument::Literal(bits) => Literal::u64_suffixed(*bits).to_token_stream(),
                GenericArgument::Published(item, index) => item.value(&private, *index),
                GenericArgument::RootParam(position) => self.root_param(*position),
            };
            let GenericParam::Const(syn::ConstParam { ty, .. }) = param else { return bits };
            let value = match argument {
                GenericArgument::RootParam(_) => bits,
                _ if ty.to_token_stream().to_string() == "bool" => quote!({ #bits != 0 }),
                _ => quote!({ #bits as #ty }),
            };
            link::const_argument(&private, ty, value)
        });
        quote!(#(#arguments,)*)
    }
}
