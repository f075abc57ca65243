//! The impl that a launcher calls: it takes structs apart, runs the steps, and puts the results together.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Writer;
use super::signature::{Pass, Signature, has_gradient};
use crate::diagnostics::Result;
use crate::graph::check::Source;
use crate::graph::syntax::{Declared, Layout};
use crate::scalar::Prim;

impl Writer<'_> {
    pub(super) fn call(&mut self, source: &Source, pass: Pass) -> Result<TokenStream> {
        let (function, krate, private) = (&source.function, &self.program.krate, self.context.private.clone());
        let Signature { first, arguments, returns_tuple, output, .. } = Signature::of(krate, function, pass);
        let params = || function.params.iter().map(|param| &param.declared).zip(&source.params);
        let results = || function.results.iter().zip(&source.results);
        let differentiated = |(declared, layout)| has_gradient(&function.generics, declared).then_some(layout);
        let (inputs, outputs): (Vec<&Layout>, Vec<&Layout>) = match pass {
            Pass::Plain | Pass::Forward => (source.params.iter().collect(), source.results.iter().collect()),
            Pass::Backward => {
                (source.params.iter().chain(results().filter_map(differentiated)).collect(), params().filter_map(differentiated).collect())
            }
        };

        let (mut names, mut leaves, mut opening) = (Vec::new(), Vec::<&Declared>::new(), TokenStream::new());
        for (position, layout) in inputs.into_iter().enumerate() {
            let whole = if let Layout::Leaf(_) = layout { self.tensor(leaves.len()) } else { format_ident!("whole{position}") };
            for (path, declared) in layout.leaves() {
                let name = self.tensor(leaves.len());
                opening.extend((!path.is_empty()).then(|| match declared.mutable {
                    true => quote!(let #name = #krate::AsViewMut::as_view_mut(&mut #whole #(.#path)*);),
                    false => quote!(let #name = #krate::AsView::as_view(&#whole #(.#path)*);),
                }));
                leaves.push(declared);
            }
            names.push(whole);
        }
        let own = source.params.iter().map(|layout| layout.leaves().len()).sum();
        let (sizes, key) = (self.sizes(&leaves, own)?, self.program.root.key(&private, crate::link::generic_arguments(&private, &self.context.generics)));
        let (mut tensors, mut staging, mut finishes) = (Vec::new(), Vec::new(), Vec::new());
        for (position, declared) in leaves.iter().enumerate().filter(|leaf| leaf.1.axes.is_some()) {
            let (name, role) = (self.tensor(position), if declared.mutable { quote!(output) } else { quote!(input) });
            staging.push(quote!(let mut #name = #private::Staged::#role(#name, false)?;));
            finishes.extend(declared.mutable.then(|| quote!(#name.finish()?;)));
            tensors.push(name);
        }
        let steps = self.plan.steps.iter().map(|&step| self.step(step)).collect::<Result<Vec<_>>>()?;

        let mut slots = self.plan.results.iter().copied();
        let outputs = Vec::from_iter(outputs.into_iter().map(|layout| self.assembled(layout, &mut slots)));
        let mut result = if returns_tuple { quote!((#(#outputs,)*)) } else { quote!((#(#outputs)*)) };
        let (instance, facts, mut restoring) = (quote!(::core::any::TypeId::of::<#key>()), self.facts(own), TokenStream::new());
        if pass == Pass::Forward {
            let saved = slots.map(|slot| self.tensor(slot));
            result = quote!((#result, call.save(#instance, #facts)#(.with(#saved))*));
        } else if pass == Pass::Backward {
            names.push(format_ident!("saved"));
            restoring.extend(quote!(let mut saved = call.restore(saved, #instance, #facts)?;));
            restoring.extend(self.graph.params.iter().enumerate().skip(leaves.len()).map(|(position, param)| {
                let element = self.rust_type(if let Prim::Wide(_) = param.element { Prim::U32 } else { param.element });
                let name = self.tensor(position);
                quote!(let mut #name = saved.take::<#element>()?;)
            }));
        }
        names.splice(..0, first.iter().map(|_| format_ident!("device")));
        let (types, params) = (Vec::from_iter(first.iter().chain(&arguments)), self.context.generics.params.iter());
        let links = self.program.check_links();
        Ok(quote! {
            impl<'kernova, #(#params),*> #private::Call<KernovaMarker, (#(#types,)*), #output> for #key {
                fn call((#(mut #names,)*): (#(#types,)*)) -> #private::Result<#output> {
                    #links
                    #opening
                    #sizes
                    #restoring
                    #(#staging)*
                    call.gives_vecs = false #(|| #tensors.is_plain())*;
                    #(#steps)*
                    #(#finishes)*
                    ::core::result::Result::Ok(#result)
                }
            }
        })
    }

    /// The shapes and the scalars among the first parameters, on which a forward and a backward call must agree.
    fn facts(&self, count: usize) -> TokenStream {
        let facts = self.graph.params[..count].iter().enumerate().map(|(position, param)| {
            let (name, tensor, scalar) = (&param.name, self.tensor(position), format_ident!("s{position}"));
            if param.axes.is_some() { quote!((#name, #tensor.shape(), 0)) } else { quote!((#name, &[], #scalar)) }
        });
        quote!(&[#(#facts),*])
    }

    fn assembled(&self, layout: &Layout, slots: &mut impl Iterator<Item = usize>) -> TokenStream {
        match layout {
            Layout::Struct(_, fields) => {
                let (private, fields) = (&self.context.private, fields.iter().map(|field| self.assembled(&field.1, slots)));
                quote!(#private::graph::FromFields::from_fields((#(#fields,)*)))
            }
            Layout::Leaf(declared) => {
                let (tensor, names) = (slots.next().map(|slot| self.tensor(slot)), declared.axis_names());
                match declared.axes.iter().flatten().any(|axis| axis.optional) {
                    true => quote!(call.without_optional_axis(#tensor, &[#(#names),*])?),
                    false => quote!(#tensor),
                }
            }
        }
    }
}
