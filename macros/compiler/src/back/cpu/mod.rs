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
mod flow;
mod group;
mod inlining;
mod library;
mod outline;
mod prefetch;
mod records;
mod regions;
mod shape;
mod value;
mod writer;

pub use inlining::inline_in_release;
pub use library::math_functions;
use proc_macro2::TokenStream;
use quote::quote;

use self::outline::Walk;
use self::writer::Writer;
use super::Context;
use crate::analysis::Checked;
use crate::ir::{GroupSize, Kernel, Size, Space};

/// A constant expression of type `cpu::Entry`.
pub fn emit(checked: &Checked, context: &Context) -> TokenStream {
    let mut kernel = checked.kernel().clone();
    shape::unnest(&mut kernel.body.block);
    let (function, outline) = function(&kernel);
    let (function, outline) = (parse(&function), parse(&outline));

    let doubled = outline::is_worth_doubling(&kernel);
    let private = &context.private;
    let (params, arguments, bounds) = context.generics.split_for_impl();
    let generic_types = context.generics.type_params().map(|param| &param.ident);
    let types = kernel.body.type_params.iter().map(|param| &param.name);
    let inferred = kernel.body.type_params.iter().map(|_| quote!(_, _));
    let holes = kernel.body.holes.iter().map(|hole| &hole.bits);
    let tables = kernel.body.memories.iter().filter_map(|memory| match &memory.space {
        Space::Table { bits, .. } => Some(bits),
        Space::Buffer { .. } | Space::Shared { .. } | Space::Local { .. } => None,
    });
    let shared_lens = kernel.body.memories.iter().filter_map(|memory| match memory.space {
        Space::Shared { len: Size::Literal(len) } => Some(quote!(#len as u64)),
        Space::Shared { len: Size::Hole(len) } => Some(kernel.body[len].bits.clone()),
        Space::Buffer { .. } | Space::Local { .. } | Space::Table { .. } => None,
    });
    // The user's names are read outside the block that imports ours.
    quote!({
        struct KernovaProgram #params(#(#generic_types),*);
        impl #params #private::cpu::Program for KernovaProgram #arguments #bounds {
            const DOUBLED: bool = #doubled;

            #[inline(always)]
            unsafe fn run<KernovaSimd: #private::cpu::Simd>(worker: &#private::cpu::Worker<'_>) {
                let formats = ::core::marker::PhantomData::<(#(<#types as #private::Layout>::Stored,)*)>;
                let (holes, tables) = (const { [#(#holes),*] }, const { [#(#tables),*] });
                {
                    use #private::cpu::*;
                    #function
                    unsafe { threads::<KernovaSimd, #(#inferred),*>(worker, formats, holes, tables) };
                }
            }
        }
        #(#private::cpu::limit_shared(#shared_lens);)*
        #private::cpu::Entry::new::<KernovaProgram #arguments>({
            use #private::cpu::{Outline, Site, Walk};
            #outline
        })
    })
}

/// The text of the function `threads`, which gives false after a fault, and of the kernel's `Outline`.
fn function(kernel: &Kernel) -> (String, String) {
    let body = &kernel.body;
    let is_one_vector = kernel.group_size == GroupSize::Subgroup;
    let shapes = shape::analyze(body, is_one_vector);
    let plan = regions::plan(body, &shapes);
    let walk = Walk::of(kernel, &plan);
    let mut writer = Writer::new(body, &shapes, &plan);
    writer.kernel(kernel, walk);

    let params = 0..body.type_params.len();
    let generics: String =
        params.clone().map(|n| format!(", F{n}: Stored<Wide = W{n}>, W{n}: Scalar + Stored<Wide = W{n}>")).collect();
    let formats: String = params.map(|n| format!("F{n}, ")).collect();
    let holes = body.holes.len();
    let tables = body.memories.iter().filter(|memory| matches!(memory.space, Space::Table { .. })).count();
    let outline = outline::outline(kernel, walk, &writer.sites);
    let function = format!(
        "#[inline(always)]\n#[allow(unreachable_code, clippy::approx_constant)]\n\
         unsafe fn threads<S: Simd{generics}>(worker: &Worker<'_>, _: ::core::marker::PhantomData<({formats})>, \
         holes: [u64; {holes}], tables: [&'static [u64]; {tables}]) -> bool {{\nunsafe {{\n{}}}\ntrue\n}}",
        writer.finish()
    );
    (function, outline)
}

fn parse(text: &str) -> TokenStream {
    text.parse().expect("the CPU back end writes valid tokens")
}
