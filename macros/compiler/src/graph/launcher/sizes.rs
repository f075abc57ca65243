//! The start of a launcher: it learns each dimension's size, and refuses the call if any is wrong.

use std::collections::{BTreeSet, HashMap};

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Writer;
use crate::diagnostics::Result;
use crate::graph::plan::Kind;
use crate::graph::syntax::Declared;
use crate::graph::tensor::{Dim, Extent, Op, Passing, Requirement};
use crate::scalar::Prim;

impl Writer<'_> {
    /// Of the `declared` parameters, the first so many are the graph's `own`. The others are upstream gradients.
    pub(super) fn sizes(&self, declared: &[&Declared], own: usize) -> Result<TokenStream> {
        let (graph, private, name) = (self.graph, &self.context.private, &self.graph.name);
        let tensors = graph.params[..declared.len()].iter().enumerate().filter(|param| param.1.axes.is_some());
        let devices = tensors.clone().map(|(position, param)| {
            let (name, tensor) = (&param.name, self.tensor(position));
            quote!((#name, #tensor.device()))
        });
        let mut code = match tensors.clone().next() {
            Some(_) => quote!(let mut call = #private::graph::Call::new(#name, &[#(#devices),*])?;),
            None => quote!(let mut call = #private::graph::Call::new(#name, &[("device", device)])?;),
        };
        code.extend(graph.params.iter().enumerate().filter(|param| param.1.axes.is_none()).map(|(position, param)| {
            let (name, value, bits) = (&param.name, self.tensor(position), format_ident!("s{position}"));
            match param.element {
                Prim::Usize => quote!(let #bits = call.usize(#name, #value)?;),
                Prim::Isize => quote!(let #bits = call.isize(#name, #value)?;),
                Prim::Param(_) => quote!(let #bits = #private::to_bits(#value);),
                _ => quote!(let #bits = #private::constant::bits(#value);),
            }
        }));

        // The first argument that has each dimension.
        let mut origins: HashMap<Dim, &str> = HashMap::new();
        let (mut later, mut last) = (TokenStream::new(), TokenStream::new());
        for (position, param) in tensors {
            let (name, tensor, axes) = (&param.name, self.tensor(position), param.axes.as_deref().unwrap_or_default());
            let declared = declared[position].axis_names();
            let locals: Vec<_> = (0..axes.len()).map(|axis| format_ident!("p{position}_{axis}")).collect();
            code.extend(quote!(let [#(#locals),*] = call.axes(#name, #tensor.shape(), [#(#declared),*])?;));
            for (&dim, local) in axes.iter().zip(locals) {
                let (size, dimension) = (self.size(dim), &graph[dim].name);
                if position >= own {
                    last.extend(quote!(call.demand(#dimension, ("the result", #size), Some(#name), #local)?;));
                    continue;
                }
                match (graph[dim].size, *origins.entry(dim).or_insert(name)) {
                    (Extent::Computed(_), _) => {
                        later
                            .extend(quote!(call.demand(#dimension, ("its declaration", #size), Some(#name), #local)?;));
                    }
                    (_, origin) if origin == name => code.extend(quote!(let #size = #local;)),
                    (_, origin) => later.extend(self.same(dimension, [(origin, size), (name, quote!(#local))])),
                }
            }
        }
        let (fixed, derived) = self.computed_sizes(own)?;
        code.extend([fixed, later, derived, last]);
        for requirement in &graph.requirements {
            code.extend(self.requirement(requirement, &origins)?);
        }
        code.extend([self.entry_scalars()?, self.limits()]);
        Ok(code)
    }

    /// Compares the sizes that two parameters give a dimension.
    fn same(&self, dimension: &str, sides: [(&str, TokenStream); 2]) -> TokenStream {
        let sides = sides.map(|(name, size)| {
            let position = self.graph.params.iter().position(|param| param.name == name);
            let tensor = self.tensor(position.expect("a dimension's origin is a parameter"));
            quote!((#name, #size, #tensor.shape()))
        });
        quote!(call.same(#dimension, #(#sides),*)?;)
    }

    /// The sizes that parameters are declared with, and those that are worked out from the rest.
    fn computed_sizes(&self, own: usize) -> Result<(TokenStream, TokenStream)> {
        let graph = self.graph;
        let (mut fixed, mut derived) = (TokenStream::new(), TokenStream::new());
        for dim in (0..graph.dims.len() as u32).map(Dim) {
            let Extent::Computed(node) = graph[dim].size else { continue };
            if graph.original(dim) == dim && graph.fixed_size(dim).is_none() {
                let (size, value) = (self.size(dim), self.host(node, &format!("dimension `{}`", graph[dim].name))?);
                let is_declared =
                    graph.params[..own].iter().any(|param| param.axes.iter().flatten().any(|&axis| axis == dim));
                if is_declared { &mut fixed } else { &mut derived }.extend(quote!(let #size: u32 = #value;));
            }
        }
        Ok((fixed, derived))
    }

    fn requirement(&self, requirement: &Requirement, origins: &HashMap<Dim, &str>) -> Result<TokenStream> {
        let graph = self.graph;
        let origin = |dim: Dim| origins.get(&graph.original(dim)).copied();
        Ok(match requirement {
            Requirement::Size { dim, size, source } => {
                let (name, own) = (&graph[*dim].name, self.size(*dim));
                let other = if let Op::Len(other) = graph[*size].op { origin(other) } else { None };
                let size = self.host(*size, &format!("dimension `{name}`"))?;
                match (origin(*dim), other) {
                    (Some(first), Some(second)) => self.same(name, [(first, own), (second, size)]),
                    (Some(first), None) => quote!(call.demand(#name, (#source, #size), Some(#first), #own)?;),
                    (None, Some(second)) => quote!(call.demand(#name, (#source, #own), Some(#second), #size)?;),
                    (None, None) => quote!(call.demand(#name, (#source, #size), None, #own)?;),
                }
            }
            Requirement::Choice { method, dim, others } => {
                let (name, size, others) =
                    (&graph[*dim].name, self.size(*dim), others.iter().map(|&other| self.size(other)));
                quote!(call.has_choice(#method, #name, #size, &[#(#others),*])?;)
            }
        })
    }

    fn entry_scalars(&self) -> Result<TokenStream> {
        let mut code = TokenStream::new();
        for stage in &self.plan.stages {
            let Kind::Entry(node) = stage.kind else { continue };
            let Op::Entry(entry) = self.graph[node].op else { continue };
            let entry = &self.graph.entries[entry];
            for (position, (how, &operand)) in entry.arguments.iter().zip(&self.graph[node].operands).enumerate() {
                let Passing::Scalar(prim) = *how else { continue };
                let name = format_ident!("a{}_{position}", node.0);
                let value = self.host_as(operand, prim, &format!("argument {} of `{}`", position + 1, entry.name))?;
                code.extend(quote!(let #name = #value;));
            }
        }
        Ok(code)
    }

    /// Kernels count in 32 bits, so no tensor and no loop may be longer.
    fn limits(&self) -> TokenStream {
        let stages = self.plan.stages.iter().flat_map(|stage| [&stage.dims, &stage.over]);
        let sorted = |dims: &Vec<Dim>| {
            let mut dims: Vec<Dim> = dims.iter().map(|&dim| self.graph.original(dim)).collect();
            dims.sort();
            dims
        };
        let given: BTreeSet<Vec<Dim>> = self.graph.params.iter().flat_map(|param| &param.axes).map(sorted).collect();
        let all: BTreeSet<Vec<Dim>> = self.plan.slots.iter().map(|slot| &slot.axes).chain(stages).map(sorted).collect();
        let checks = all.difference(&given).filter(|dims| dims.len() > 1).map(|dims| {
            let (names, sizes) = (self.graph.shape_text(dims), dims.iter().map(|&dim| self.size(dim)));
            quote!(call.fits(#names, &[#(#sizes),*])?;)
        });
        checks.collect()
    }
}
