//! Emits Rust that runs a kernel as SPMD on SIMD.
//!
//! The code is one function, generic over an instruction set `S`, that runs a vector of threads at a
//! time. [`shape`] finds what the lanes agree on, which stays scalar. [`flow`] turns the branches
//! that they disagree on into masks. [`regions`] cuts the kernel at its barriers, and [`group`] runs
//! each piece for all vectors of a group in turn.
//!
//! The function is written as text and parsed once, which an unoptimised macro does far faster than
//! it joins tokens. It names only what the runtime's `cpu` module exports.

mod access;
mod dot;
mod flow;
mod fragment;
mod group;
mod inlining;
mod library;
mod loops;
mod outline;
mod prefetch;
mod records;
mod regions;
mod shape;
mod speculation;
mod stretch;
mod value;
mod writer;

use std::collections::HashMap;

pub use inlining::inline_in_release;
pub use library::math_functions;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use self::outline::Walk;
use self::writer::Writer;
use super::Context;
use super::fragments::{self, Form};
use crate::analysis::Checked;
use crate::ir::{GroupSize, Kernel, Op, Size, Space};

/// A constant expression of type `cpu::Entry`, for where the kernel's [`constants`] are in scope.
pub fn emit(checked: &Checked, context: &Context) -> TokenStream {
    let mut programs = Programs::default();
    let (entry, items) = (programs.entry(checked, context, Lanes::Any), programs.items(context));
    quote!({ #items #entry })
}

/// The instruction sets for which a kernel is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Any,
    /// If the build has vectors, another kernel serves the sanitizer and the processors that lack them.
    Vectors,
}

/// The code of some kernels. Those that differ only in their names, constants and messages share theirs.
#[derive(Default)]
pub struct Programs {
    /// The text of each impl, and its number.
    numbers: HashMap<String, usize>,
    impls: String,
}

impl Programs {
    /// A constant expression of type `cpu::Entry`, for where the [items](Programs::items) and [`constants`] are in scope.
    pub fn entry(&mut self, checked: &Checked, context: &Context, lanes: Lanes) -> TokenStream {
        let has_fragments = !checked.kernel().body.fragment_ops().is_empty();
        let mut kernel =
            if has_fragments { fragments::expand(checked.kernel(), Form::Cpu) } else { checked.kernel().clone() };
        shape::unnest(&mut kernel.body.block);
        let ((program, outline), next) = (program(&kernel), self.numbers.len());
        let number = *self.numbers.entry(program).or_insert_with_key(|program| {
            self.impls += &program.replacen("KernovaProgram", &format!("KernovaProgram{next}"), 1);
            next
        });
        let (private, name, outline) = (&context.private, format_ident!("KernovaProgram{number}"), parse(&outline));
        let types = kernel.body.type_params.iter().map(|param| &param.name);
        let shared_lens = kernel.body.memories.iter().filter_map(|memory| match memory.space {
            Space::Shared { len: Size::SpecConstant(len) } => Some(kernel.body[len].bits.clone()),
            Space::Shared { len: Size::Literal(len) } => Some(quote!(#len as u64)),
            Space::Buffer { .. } | Space::Local { .. } | Space::Table { .. } => None,
        });
        let (constants, has_one_lane) = (constants(&kernel, context).1, lanes == Lanes::Any);
        // The user's names are read outside the blocks that import ours.
        quote!({
            #(#private::cpu::limit_shared(#shared_lens);)*
            #private::cpu::Entry::new::<#name<#constants, (#(<#types as #private::Layout>::Stored,)*)>>(#has_one_lane, {
                use #private::cpu::{Outline, Site, Walk};
                #outline
            })
        })
    }

    pub fn items(&self, Context { private, .. }: &Context) -> TokenStream {
        let names = (0..self.numbers.len()).map(|number| format_ident!("KernovaProgram{number}"));
        let impls = parse(&self.impls);
        quote!(#(struct #names<C, T>(C, T);)* const _: () = { use #private::cpu::*; #impls };)
    }
}

/// The definition and the name of a type that is `cpu::Constants`.
pub fn constants(kernel: &Kernel, Context { private, generics }: &Context) -> (TokenStream, TokenStream) {
    let numbers: Vec<_> = kernel.body.spec_constants.iter().map(|spec_constant| &spec_constant.bits).collect();
    let tables = kernel.body.memories.iter().filter_map(|memory| match &memory.space {
        Space::Table { bits, .. } => Some(bits),
        Space::Buffer { .. } | Space::Shared { .. } | Space::Local { .. } => None,
    });
    let tables: Vec<_> = tables.collect();
    if numbers.is_empty() && tables.is_empty() {
        return (quote!(), quote!(()));
    }
    let ((params, arguments, bounds), types) = (generics.split_for_impl(), generics.type_params().map(|it| &it.ident));
    let definition = quote! {
        struct KernovaConstants #params(#(#types),*);
        impl #params #private::cpu::Constants for KernovaConstants #arguments #bounds {
            const NUMBERS: &'static [::core::primitive::u64] = &[#(#numbers),*];
            const TABLES: &'static [&'static [::core::primitive::u64]] = &[#(#tables),*];
        }
    };
    (definition, quote!(KernovaConstants #arguments))
}

/// The text of the impl of `Program`, and of the kernel's `Outline`.
fn program(kernel: &Kernel) -> (String, String) {
    let body = &kernel.body;
    let is_one_vector = kernel.group_size == GroupSize::Subgroup;
    let shapes = shape::analyze(body, is_one_vector);
    let plan = regions::plan(body, &shapes);
    let walk = Walk::of(kernel, &plan);
    let dense_shapes = body.inputs.iter().any(|input| input.is_mostly_one).then(|| shape::analyze_dense(body, &shapes));
    let dense = dense_shapes.as_ref().unwrap_or(&shapes);
    let vectors = outline::vectors(kernel, &shapes, walk);
    let rows = (walk == Walk::Rows).then(|| (shape::analyze_one_lane(body), speculation::analyze(body, dense)));
    let mut writer = Writer::new(body, &shapes, &plan);
    writer.bind_arguments(kernel.group_size);
    match &rows {
        Some((one_lane, speculative)) => {
            writer.walk_rows(&body.block, one_lane, (vectors > 0).then_some((dense, speculative.as_ref())));
        }
        None => writer.walk_groups(kernel),
    }

    let params = 0..body.type_params.len();
    let generics: String =
        params.clone().map(|n| format!(", F{n}: Stored<Wide = W{n}>, W{n}: Scalar + Stored<Wide = W{n}>")).collect();
    let formats: String = params.map(|n| format!("F{n}, ")).collect();
    let outline = outline::outline(kernel, &shapes, walk, &writer.sites);
    let has_dots = body.values.iter().any(|info| matches!(info.op, Op::Dot4 { .. }));
    let program = format!(
        "impl<C: Constants{generics}> Program for KernovaProgram<C, ({formats})> {{\nconst VECTORS: u32 = {vectors};\n\
         const HAS_DOTS: bool = {has_dots};\n#[inline(always)]\n#[allow(unreachable_code, clippy::approx_constant)]\n\
         unsafe fn run<S: Simd, const DOTS: bool>(worker: &Worker<'_>) {{\nunsafe {{\n{}}}\n}}\n}}",
        writer.finish()
    );
    (program, outline)
}

fn parse(text: &str) -> TokenStream {
    text.parse().expect("the CPU back end writes valid tokens")
}
