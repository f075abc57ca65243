//! Compiles one variant of a stage, and tells the runtime what it suits.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};

use super::{TUNING, Writer};
use crate::diagnostics::Result;
use crate::expand::{Targets, descriptor_where};
use crate::graph::schedule::{Number, Sliding, Target, Variant, Walk};
use crate::ir::{Body, Format, Size, Space};
use crate::scalar::Prim;

impl Writer<'_> {
    pub(super) fn variant(&mut self, variant: Variant) -> Result<TokenStream> {
        let Variant { kernel, target, walk, extents, partials, phases, stores_elements, cost, shortest, .. } = variant;
        let (private, scalars) = (&self.context.private, kernel.body.inputs.len());
        let shared_bytes = self.shared_bytes(&kernel.body);
        let cores = format_ident!("{}", format!("{:?}", kernel.body.cores()));
        let conditions = variant.narrow.iter().map(|&(param, most)| {
            let bytes = self.bytes(Format::Param(param));
            quote!(#bytes <= #most)
        });
        // Schedules are tested on every device, so reading their WGSL again would only slow builds.
        let targets = Targets { cpu: target != Target::Gpu, gpu: target != Target::Cpu, validate: false };
        let conditions: Vec<TokenStream> = conditions.collect();
        let checked = crate::compile(kernel)?;
        let descriptor = descriptor_where(&checked, &self.context, targets, &conditions)?;
        let holes = checked.kernel().body.holes.iter().enumerate();
        let settings = holes.filter_map(|(hole, info)| {
            let [hole, scalar] = [hole, info.setting?.index()].map(Literal::usize_unsuffixed);
            Some(quote!((#hole, #scalar)))
        });
        let walk = match walk {
            Walk::Columns { width, in_bands } => quote!(Columns { width: #width, in_bands: #in_bands }),
            Walk::Rows { width } => quote!(Rows { width: #width }),
            Walk::KeptRows { width, most, arrays } => quote!(KeptRows { width: #width, most: #most, arrays: #arrays }),
            Walk::ShortRows => quote!(ShortRows),
            Walk::Folds => quote!(Folds),
            Walk::Windows => quote!(Windows),
            Walk::Planes => quote!(Planes),
            Walk::TapSums => quote!(TapSums),
            Walk::Patches { width, patches, sliding, keeps_taps } => {
                let sliding = sliding.map(|each| self.sliding(each));
                quote!(Patches { width: #width, patches: [#(#patches),*], sliding: [#(#sliding),*], keeps_taps: #keeps_taps })
            }
            Walk::Tiles { unless_few_rows, unless_few_columns, tiling } => {
                let tiling = format_ident!("{}", format!("{tiling:?}"));
                quote!(Tiles {
                    unless_few_rows: #unless_few_rows,
                    unless_few_columns: #unless_few_columns,
                    tiling: #private::graph::Tiling::#tiling,
                })
            }
            Walk::Squares { width } => quote!(Squares { width: #width }),
            Walk::Skewed { output } => {
                let bytes = self.bytes(output);
                quote!(Skewed { bytes: #bytes })
            }
            Walk::Chain { tile: [rows, columns], fewest_rows } => {
                quote!(Chain { tile: [#rows, #columns], fewest_rows: #fewest_rows })
            }
            Walk::Lines => quote!(Lines),
            Walk::LineGroups => quote!(LineGroups),
        };
        let (extents, whole_vectors) = (extents.map(positions), variant.whole_vectors.into_iter().map(positions));
        let bounds = variant.bounds.into_iter().map(|(arguments, most)| {
            let positions = positions(arguments);
            quote!((#positions, #most))
        });
        let partials = partials.iter().map(|&(ty, totals)| {
            let words = self.words(ty);
            quote!(#words * #totals)
        });
        let peels = variant.peels;
        let fields = quote! {
            walk: #private::graph::Walk::#walk,
            extents: [#(#extents),*],
            scalars: #scalars,
            partials: const { &[#(#partials),*] },
            phases: #phases,
            stores_elements: #stores_elements,
            cost: #cost,
            peels: #peels,
            whole_vectors: &[#(#whole_vectors),*],
            bounds: &[#(#bounds),*],
            settings: &[#(#settings),*],
            shared_bytes: #shared_bytes,
            cores: #private::graph::Cores::#cores,
        };
        self.kernels.push(descriptor);
        let kernel = self.program.own_kernel(&self.context.generics, self.kernels.len() - 1);
        Ok(quote!(#private::graph::Variant { kernel: #kernel, shortest: #shortest, #fields }))
    }

    fn sliding(&self, Sliding { numbers, divides }: Sliding) -> TokenStream {
        let private = &self.context.private;
        let numbers = numbers.map(|number| match number {
            Number::Literal(literal) => quote!(#private::graph::Number::Literal(#literal)),
            Number::Scalar(at) => quote!(#private::graph::Number::Scalar(#at)),
        });
        quote!(#private::graph::Sliding { numbers: [#(#numbers),*], divides: #divides })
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
    let positions = arguments.into_iter().map(|position| Literal::usize_unsuffixed(TUNING + position));
    quote!(&[#(#positions),*])
}
