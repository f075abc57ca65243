//! Publishes and reads what only rustc knows about an item: constants, launchers and kernels.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{GenericParam, Generics, Ident};

use super::{ItemId, Program, respan};

pub(super) fn key(private: &TokenStream, id: ItemId, arguments: TokenStream) -> TokenStream {
    let id = id.0;
    quote!(#private::Key<#id, (#arguments)>)
}

/// The type that stands for a const argument in a key. `ty` is the parameter's type.
pub fn const_argument(private: &TokenStream, ty: &syn::Type, value: impl ToTokens) -> TokenStream {
    let name = ty.to_token_stream().to_string();
    let name = quote::format_ident!("{}", name.rsplit(|c: char| !c.is_alphanumeric()).next().unwrap_or("usize"));
    quote!(#private::constant::argument::#name<#value>)
}

/// An item's own type and const parameters as the arguments of a key, each followed by a comma.
pub fn generic_arguments(private: &TokenStream, generics: &Generics) -> TokenStream {
    let arguments = generics.params.iter().filter_map(|param| match param {
        GenericParam::Type(param) => Some(param.ident.to_token_stream()),
        GenericParam::Const(param) => Some(const_argument(private, &param.ty, &param.ident)),
        GenericParam::Lifetime(_) => None,
    });
    quote!(#(#arguments,)*)
}

impl ItemId {
    /// The key of one instance. Each of the `arguments` is followed by a comma.
    pub fn key(self, private: &TokenStream, arguments: TokenStream) -> TokenStream {
        key(private, self, arguments)
    }

    /// Calls the item's launcher with a tuple of its `arguments`, giving a `kernova::Result`.
    pub fn call(self, private: &TokenStream, generics: TokenStream, arguments: TokenStream) -> TokenStream {
        let key = key(private, self, generics);
        quote!(<#key as #private::Call<_, _, _>>::call(#arguments))
    }

    /// The body of the item's own launcher. If linking fails, the error stands on the item's `name`.
    pub fn launcher_body(
        self,
        private: &TokenStream,
        name: &Ident,
        generics: &Generics,
        arguments: TokenStream,
    ) -> TokenStream {
        let private = respan(private, name.span());
        let (id, generics) = (self.0, generic_arguments(&private, generics));
        quote_spanned!(name.span()=> <#private::Key<#id, (#generics)> as #private::Call<_, _, _>>::call(#arguments))
    }

    /// The `u64` that the item has published at `index`.
    pub fn value(self, private: &TokenStream, index: usize) -> TokenStream {
        let key = key(private, self, TokenStream::new());
        quote!(<#key as #private::Consts<_>>::VALUES[#index])
    }

    /// The `&'static [u64]` that the item has published at `index`.
    pub fn table(self, private: &TokenStream, index: usize) -> TokenStream {
        let key = key(private, self, TokenStream::new());
        quote!(<#key as #private::Consts<_>>::TABLES[#index])
    }

    /// A `u64` that depends on the item's const parameters, given as `arguments`.
    pub fn generic_value(self, private: &TokenStream, arguments: TokenStream, index: usize) -> TokenStream {
        let key = key(private, self, arguments);
        quote!(<#key as #private::GenericConsts<_>>::VALUES[#index])
    }
}

impl Program {
    /// Publishes the root's constants, for [`ItemId::value`] and [`ItemId::table`].
    pub fn publish_constants(&self, values: &[TokenStream], tables: &[TokenStream]) -> TokenStream {
        if values.is_empty() && tables.is_empty() {
            return TokenStream::new();
        }
        let private = self.private();
        let key = key(&private, self.root, TokenStream::new());
        quote! {
            impl #private::Consts<KernovaMarker> for #key {
                const VALUES: &'static [u64] = &[#(#values),*];
                const TABLES: &'static [&'static [u64]] = &[#(#tables),*];
            }
        }
    }

    /// Publishes the root's constants that depend on its const parameters, for
    /// [`ItemId::generic_value`].
    pub fn publish_generic_constants(&self, values: &[TokenStream]) -> TokenStream {
        if values.is_empty() {
            return TokenStream::new();
        }
        let private = self.private();
        let params = self.item(self.root).generics.const_params();
        let (names, types): (Vec<_>, Vec<_>) = params.map(|param| (&param.ident, &param.ty)).unzip();
        let arguments = names.iter().zip(&types).map(|(name, ty)| const_argument(&private, ty, name));
        let key = key(&private, self.root, quote!(#(#arguments,)*));
        quote! {
            impl<#(const #names: #types),*> #private::GenericConsts<KernovaMarker> for #key {
                const VALUES: &'static [u64] = &[#(#values),*];
            }
        }
    }

    /// Publishes the root's kernels, for `cuda_source!` and `wgsl_source!`, and its plan. `kernels`
    /// are constant expressions of type `&'static Kernel`, in which `generics` are in scope.
    pub fn publish_kernels(&self, generics: &Generics, kernels: &[TokenStream], plan: &str) -> TokenStream {
        let private = self.private();
        let key = key(&private, self.root, generic_arguments(&private, generics));
        let (params, _, where_clause) = generics.split_for_impl();
        quote! {
            impl #params #private::Kernels<KernovaMarker> for #key #where_clause {
                const KERNELS: &'static [&'static #private::Kernel] = &[#(#kernels),*];
                const PLAN: &'static str = #plan;
            }
        }
    }

    /// The kernel that the root has published at `index`, where its `generics` are in scope.
    pub fn own_kernel(&self, generics: &Generics, index: usize) -> TokenStream {
        let private = self.private();
        let key = key(&private, self.root, generic_arguments(&private, generics));
        quote!(const { <#key as #private::Kernels<KernovaMarker>>::KERNELS[#index] })
    }
}
