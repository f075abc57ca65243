//! Generates a graph's launcher: straight-line Rust that checks every size, then allocates, launches
//! and frees as the plan says. A call that is refused has changed nothing.

mod entry;
mod host;
mod interface;
mod signature;
mod sizes;
mod structure;
mod variant;

use kernova_schedules::Tuning;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
pub(crate) use signature::{Pass, Signature, has_gradient, launchers, upstream_name};
pub(crate) use structure::declare;

use super::check::Source;
use super::plan::{Kind, Plan, Step, explain};
use super::schedule::{self, Argument};
use super::syntax::Launcher;
use super::tensor::{Dim, Extent, Graph};
use crate::back::Context;
use crate::back::cpu::{Lanes, Programs};
use crate::diagnostics::Result;
use crate::ir::Ty;
use crate::link::Program;
use crate::scalar::Prim;

struct Writer<'a> {
    program: &'a Program,
    graph: &'a Graph,
    plan: &'a Plan,
    context: Context,
    kernels: &'a mut Vec<TokenStream>,
    programs: &'a mut Programs,
    /// The names of each stage's schedules, for the CPU and for GPUs.
    schedules: Vec<[Vec<&'static str>; 2]>,
}

/// The impls that publish the body of each launcher, the kernels and the plans.
pub(crate) fn publish(program: &Program, source: &Source, passes: &[(Pass, Graph, Plan)]) -> Result<TokenStream> {
    let context = || Context { private: program.private(), generics: signature::plain_generics(&program.krate, &source.function) };
    let (mut kernels, mut programs, mut calls, mut plans) = (Vec::new(), Programs::default(), TokenStream::new(), Vec::new());
    for (pass, graph, plan) in passes {
        let schedules = vec![Default::default(); plan.stages.len()];
        let mut writer = Writer { program, graph, plan, context: context(), kernels: &mut kernels, programs: &mut programs, schedules };
        if *pass != Pass::Plain || matches!(source.function.launcher, Launcher::Generated) {
            calls.extend(writer.call(source, *pass)?);
        }
        plans.push(explain(graph, plan, &writer.schedules));
    }
    let (programs, kernels) = (programs.items(&context()), program.publish_kernels(&context().generics, &kernels, &plans.join("\n")));
    Ok(quote!(#programs #kernels #calls))
}

/// The Rust type of a scalar or an element. It is never [`Prim::Wide`].
pub(crate) fn rust_type(graph: &Graph, krate: &TokenStream, prim: Prim) -> TokenStream {
    let name = match prim {
        Prim::Param(param) | Prim::Wide(param) => graph.type_params[usize::from(param)].name.clone(),
        other => format_ident!("{}", other.name().unwrap_or_default()),
    };
    match prim {
        Prim::Param(_) | Prim::Wide(_) => quote!(#name),
        Prim::F16 | Prim::BF16 => quote!(#krate::#name),
        _ => quote!(::core::primitive::#name),
    }
}

impl Writer<'_> {
    fn rust_type(&self, prim: Prim) -> TokenStream {
        rust_type(self.graph, &self.program.krate, prim)
    }

    fn tensor(&self, slot: usize) -> syn::Ident {
        format_ident!("{}{slot}", if self.plan.slots[slot].param.is_some() { "p" } else { "t" })
    }

    /// An expression for the size of a dimension, as a `u32`.
    fn size(&self, dim: Dim) -> TokenStream {
        let name = format_ident!("d{}", self.graph.original(dim).0);
        self.graph.fixed_size(dim).map_or(quote!(#name), |size| quote!(#size))
    }

    /// An expression for how many 32-bit words hold one number of this type.
    fn words(&self, ty: Ty) -> TokenStream {
        let private = &self.context.private;
        match ty {
            Ty::Param(param) => {
                let name = self.rust_type(Prim::Param(param));
                quote!(#private::graph::words::<#name>())
            }
            Ty::I64 | Ty::U64 | Ty::F64 => quote!(2),
            Ty::Bool | Ty::I32 | Ty::U32 | Ty::F32 => quote!(1),
        }
    }

    fn step(&mut self, step: Step) -> Result<TokenStream> {
        Ok(match step {
            Step::Allocate { slot, zeroed } => self.allocate(slot, zeroed),
            Step::Copy { from, to } => {
                let (from, to) = (self.tensor(from), self.tensor(to));
                quote!(#to.copy_from(&#from)?;)
            }
            Step::Free(slot) => {
                let tensor = self.tensor(slot);
                quote!(::core::mem::drop(#tensor);)
            }
            Step::Run(stage) => match self.plan.stages[stage].kind {
                Kind::Entry(entry) => self.entry(&self.plan.stages[stage], entry)?,
                _ => self.stage(stage)?,
            },
        })
    }

    fn allocate(&self, slot: usize, zeroed: bool) -> TokenStream {
        let (tensor, info) = (self.tensor(slot), &self.plan.slots[slot]);
        let sizes = info.axes.iter().map(|&dim| self.size(dim));
        // No Rust type names the type that a parameter is computed in, and only stages see it.
        if let Prim::Wide(_) = info.element {
            let words = self.words(info.element.ty());
            return quote!(let mut #tensor = call.allocate::<u32>(&[#(#sizes,)* #words], None, #zeroed)?;);
        }
        let (element, shape) = (self.rust_type(info.element), self.shape(&info.axes));
        let allocate = if self.plan.results.contains(&slot) { quote!(allocate_result) } else { quote!(allocate) };
        quote!(let mut #tensor = call.#allocate::<#element>(#shape, #zeroed)?;)
    }

    /// Two arguments: the sizes, and which of them stands for `..`.
    fn shape(&self, axes: &[Dim]) -> TokenStream {
        let leading = axes.iter().position(|&dim| self.graph[self.graph.original(dim)].size == Extent::Leading);
        let (sizes, leading) = (axes.iter().map(|&dim| self.size(dim)), leading.map_or(quote!(None), |position| quote!(Some(#position))));
        quote!(&[#(#sizes),*], #leading)
    }

    fn stage(&mut self, index: usize) -> Result<TokenStream> {
        let stage = &self.plan.stages[index];
        let lowered = schedule::lower(self.graph, self.plan, stage);
        for variant in &lowered.variants {
            let (names, name) = (&mut self.schedules[index][variant.target as usize], variant.schedule.name());
            names.extend((!names.contains(&name)).then_some(name));
        }
        let private = self.context.private.clone();
        let buffers = lowered.buffers.iter().map(|&(slot, is_written)| {
            let tensor = self.tensor(slot);
            if is_written { quote!(#private::output(&mut #tensor)) } else { quote!(#private::input(&#tensor)) }
        });
        let buffers: Vec<TokenStream> = buffers.collect();
        let scalars = lowered.arguments.iter().map(|argument| match *argument {
            Argument::Size(dim) => {
                let size = self.size(dim);
                Ok(quote!(#size as u64))
            }
            Argument::Narrowed(cast) => {
                let (value, words) = (self.host(cast, "a scalar")?, self.words(self.graph[cast].prim.ty()));
                Ok(quote!(#private::graph::float_bits(#value as f64, #words)))
            }
            Argument::Scalar(param) => {
                let name = format_ident!("s{param}");
                Ok(quote!(#name))
            }
        });
        let scalars = std::iter::repeat_n(quote!(0), Tuning::LEN).map(Ok).chain(scalars).collect::<Result<Vec<_>>>()?;
        // The last variant suits any sizes.
        let general = lowered.variants.iter().rposition(|variant| variant.target == schedule::Target::Cpu);
        let variants = lowered.variants.into_iter().enumerate().map(|(position, variant)| {
            self.variant(stage, variant, if Some(position) == general { Lanes::Any } else { Lanes::Vectors })
        });
        let variants = variants.collect::<Result<Vec<_>>>()?;
        Ok(quote!(call.stage(const { &[#(#variants),*] }, &[#(#buffers),*], &mut [#(#scalars),*])?;))
    }
}

/// A name that the user's own items cannot collide with.
fn hidden(name: &str) -> syn::Ident {
    syn::Ident::new(name, Span::mixed_site())
}
