//! Compiles one variant of a stage, and tells the runtime what it suits.

use kernova_schedules::Tuning;
use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::Writer;
use crate::back::cpu::Lanes;
use crate::diagnostics::Result;
use crate::expand::descriptor_where;
use crate::graph::plan::Stage;
use crate::graph::schedule::{Target, Variant};
use crate::ir::{Body, Cores, Format, Size, Space};
use crate::scalar::Prim;

impl Writer<'_> {
    /// An expression for the kernel and its [description](kernova_schedules::Variant).
    pub(super) fn variant(&mut self, stage: &Stage, variant: Variant, lanes: Lanes) -> Result<TokenStream> {
        let Variant { kernel, target, schedule, extents, partials, passes, stores_elements, cost, .. } = variant;
        let (private, scalars) = (&self.context.private, kernel.body.inputs.len());
        let shared_bytes = self.shared_bytes(&kernel.body);
        let cores = format_ident!("{}", format!("{:?}", kernel.body.cores()));
        let conditions = variant.narrow.iter().map(|&(param, most)| {
            let bytes = self.bytes(Format::Param(param));
            let name = self.rust_type(Prim::Param(param));
            match kernel.body.cores() {
                Cores::Cooperative => quote!(::core::matches!(#private::format_of::<#name>(), #private::Format::F16)),
                _ => quote!(#bytes <= #most),
            }
        });
        let conditions: Vec<TokenStream> = conditions.collect();
        let checked = crate::compile(kernel)?;
        let cpu = (target == Target::Cpu).then(|| self.programs.entry(&checked, &self.context, lanes));
        let descriptor = descriptor_where(&checked, &self.context, cpu, target == Target::Gpu, &conditions)?;
        let spec_constants = checked.kernel().body.spec_constants.iter().enumerate();
        let specialized = spec_constants.filter_map(|(spec_constant, info)| {
            let [spec_constant, scalar] = [spec_constant, info.input?.index()].map(Literal::usize_unsuffixed);
            Some(quote!((#spec_constant, #scalar)))
        });
        let schedule: TokenStream = format!("{schedule:?}").parse().expect("a schedule prints as an expression");
        let (extents, whole_vectors) = (extents.map(positions), variant.whole_vectors.into_iter().map(positions));
        let bounds = variant.bounds.into_iter().map(|(arguments, most)| {
            let positions = positions(arguments);
            quote!((#positions, #most))
        });
        let partials = partials.iter().map(|&(ty, reductions)| {
            let words = self.words(ty);
            quote!(#words * #reductions)
        });
        let output_bytes = self.bytes(self.plan.slots[stage.writes[0].1].element.buffer_format());
        let description = quote!(#private::schedules::Variant {
            schedule: {
                use #private::schedules::all::*;
                &#schedule
            },
            extents: [#(#extents),*],
            scalars: #scalars,
            partials: const { &[#(#partials),*] },
            passes: #passes,
            stores_elements: #stores_elements,
            cost: #cost,
            output_bytes: #output_bytes,
            whole_vectors: &[#(#whole_vectors),*],
            bounds: &[#(#bounds),*],
            specialized: &[#(#specialized),*],
            shared_bytes: #shared_bytes,
            cores: #private::schedules::Cores::#cores,
        });
        self.kernels.push(descriptor);
        let kernel = self.program.own_kernel(&self.context.generics, self.kernels.len() - 1);
        Ok(quote!((#kernel, #description)))
    }

    /// An expression for the size of a format, as a `u32`.
    fn bytes(&self, format: Format) -> TokenStream {
        match (format, format.size()) {
            (_, Some(bytes)) => quote!(#bytes),
            (Format::Param(param), _) => {
                let name = self.rust_type(Prim::Param(param));
                quote!((::core::mem::size_of::<#name>() as u32))
            }
            _ => {
                let words = self.words(format.ty());
                quote!(4 * #words)
            }
        }
    }

    fn shared_bytes(&self, body: &Body) -> TokenStream {
        let arrays = body.memories.iter().filter_map(|memory| match memory.space {
            Space::Shared { len: Size::Literal(len) } => {
                memory.format.map(|format| self.bytes(format)).map(|bytes| quote!(#len * #bytes))
            }
            _ => None,
        });
        quote!(0 #(+ #arrays)*)
    }
}

/// Positions among a stage's arguments, as a slice of positions among its scalars.
fn positions(arguments: Vec<usize>) -> TokenStream {
    let positions = arguments.into_iter().map(|position| Literal::usize_unsuffixed(Tuning::LEN + position));
    quote!(&[#(#positions),*])
}
