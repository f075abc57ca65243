//! The Rust struct for a struct of tensors.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;

use super::signature::{has_gradient, owned_type};
use crate::graph::syntax::Structure;

pub(crate) fn declare(krate: &TokenStream, Structure { item, fields }: &Structure) -> TokenStream {
    let syn::ItemStruct { attrs, vis, ident: name, generics, .. } = item;
    let (params, arguments, where_clause) = generics.split_for_impl();
    let (names, types): (Vec<_>, Vec<_>) = fields.iter().map(|field| (&field.0, owned_type(krate, generics, &field.1))).unzip();
    let docs = item.fields.iter().map(|field| field.attrs.iter().map(ToTokens::to_token_stream).collect::<TokenStream>());
    let derives_debug = |attr: &syn::Attribute| attr.path().is_ident("derive") && attr.to_token_stream().to_string().contains("Debug");
    let debug = (!attrs.iter().any(derives_debug)).then(|| quote!(#[derive(Debug)]));
    let (private, texts) = (quote!(#krate::__private::graph), Vec::from_iter(names.iter().map(|name| name.unraw().to_string())));
    let locals = Vec::from_iter((0..names.len()).map(|position| format_ident!("field{position}")));

    // A bound on a parameter makes it no error here if the fields have several types.
    let floats = || names.iter().zip(&types).zip(fields).filter(|field| has_gradient(generics, &field.1.1)).map(|field| field.0);
    let (float_names, float_types): (Vec<&syn::Ident>, Vec<&TokenStream>) = floats().map(|(name, ty)| (*name, ty)).unzip();
    let (element, mut wider) = (format_ident!("KernovaFloat"), generics.clone());
    wider.params.push(syn::parse_quote!(#element: #krate::Float));
    wider.make_where_clause().predicates.extend(float_types.iter().map(|ty| -> syn::WherePredicate { syn::parse_quote!(#ty: #krate::Parameters<#element>) }));
    let (wider_params, _, wider_clause) = wider.split_for_impl();
    let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    let lints = quote!(#(#conditions)* #[allow(dead_code, clippy::all, clippy::pedantic)]);
    quote! {
        #(#attrs)*
        #debug
        #vis struct #name #generics #where_clause { #(#docs #[allow(missing_docs)] pub #names: #types,)* }

        #lints
        impl #params #name #arguments #where_clause {
            /// Its float tensors, in the order of its fields.
            #vis fn tensors<#element: #krate::Float>(&self) -> ::std::vec::Vec<&#krate::Tensor<#element>> where Self: #krate::Parameters<#element> {
                #krate::Parameters::tensors(self)
            }

            /// The same, to be changed.
            #vis fn tensors_mut<#element: #krate::Float>(&mut self) -> ::std::vec::Vec<&mut #krate::Tensor<#element>> where Self: #krate::Parameters<#element> {
                #krate::Parameters::tensors_mut(self)
            }
        }

        #lints
        impl #wider_params #krate::Parameters<#element> for #name #arguments #wider_clause {
            fn tensors(&self) -> ::std::vec::Vec<&#krate::Tensor<#element>> {
                ::core::iter::empty()#(.chain(#krate::Parameters::<#element>::tensors(&self.#float_names)))*.collect()
            }

            fn tensors_mut(&mut self) -> ::std::vec::Vec<&mut #krate::Tensor<#element>> {
                ::core::iter::empty()#(.chain(#krate::Parameters::<#element>::tensors_mut(&mut self.#float_names)))*.collect()
            }
        }

        #lints
        impl #params #krate::NamedTensors for #name #arguments #where_clause {
            fn visit(&self, name: &str, visitor: &mut impl #krate::TensorVisitor) -> #krate::Result<()> {
                #(#krate::NamedTensors::visit(&self.#names, &#private::field_name(name, #texts), visitor)?;)*
                ::core::result::Result::Ok(())
            }

            fn build(name: &str, source: &mut impl #krate::TensorSource) -> #krate::Result<Self> {
                ::core::result::Result::Ok(Self { #(#names: #krate::NamedTensors::build(&#private::field_name(name, #texts), source)?,)* })
            }
        }

        #lints
        impl #params #private::FromFields<(#(#types,)*)> for #name #arguments #where_clause {
            fn from_fields((#(#locals,)*): (#(#types,)*)) -> Self {
                Self { #(#names: #locals,)* }
            }
        }
    }
}
