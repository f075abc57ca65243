//! The function that takes an entry point's name, and the body that is published for it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Generics, Ident, parse_quote};

use super::grid;
use super::kernel::is_lint;
use super::options::Options;
use crate::diagnostics::{Result, fail};
use crate::front::Passing;
use crate::link::{self, ItemId, Program};

pub(super) struct Launcher {
    krate: TokenStream,
    name: Ident,
    /// The user's, with each type parameter bounded by `Element`.
    pub generics: Generics,
    params: Vec<Param>,
}

struct Param {
    name: Ident,
    ty: syn::Type,
    role: Role,
}

enum Role {
    Value,
    /// An `NdSlice` has a rank.
    Tensor {
        element: Box<syn::Type>,
        access: Access,
        rank: Option<TokenStream>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    Atomic,
}

impl Launcher {
    pub fn new(signature: &syn::Signature, krate: &TokenStream) -> Self {
        let mut generics = signature.generics.clone();
        let unbounded: Vec<Ident> = generics.type_params().map(|param| param.ident.clone()).collect();
        for name in unbounded {
            if !crate::link::bounds(&generics, &name)
                .iter()
                .any(|bound| bound.ident == "Float" || bound.ident == "Element")
            {
                generics.make_where_clause().predicates.push(parse_quote!(#name: #krate::Element));
            }
        }
        let typed = signature.inputs.iter().filter_map(|input| match input {
            syn::FnArg::Typed(param) => Some(param),
            syn::FnArg::Receiver(_) => None,
        });
        let params = typed.enumerate().map(|(position, param)| Param {
            name: match &*param.pat {
                syn::Pat::Ident(binding) => binding.ident.clone(),
                _ => format_ident!("argument{position}", span = Span::mixed_site()),
            },
            ty: (*param.ty).clone(),
            role: role(&param.ty),
        });
        Launcher { krate: krate.clone(), name: signature.ident.clone(), generics, params: params.collect() }
    }

    /// See [`link::Item::params`].
    pub fn letters(&self) -> String {
        let letter = |param: &Param| match param.role {
            Role::Value => 'v',
            Role::Tensor { access: Access::Read, .. } => 'r',
            Role::Tensor { .. } => 'w',
        };
        self.params.iter().map(letter).collect()
    }

    pub fn has_param(&self, name: &Ident) -> bool {
        self.params.iter().any(|param| param.name == *name)
    }

    /// Some parameter is an `NdSlice`.
    pub fn has_axes(&self) -> bool {
        self.params.iter().any(|param| matches!(param.role, Role::Tensor { rank: Some(_), .. }))
    }

    fn tensors(&self, wanted: impl Fn(Access) -> bool) -> Vec<&Ident> {
        let params =
            self.params.iter().filter(|param| matches!(param.role, Role::Tensor { access, .. } if wanted(access)));
        params.map(|param| &param.name).collect()
    }

    pub fn check(&self, options: &Options) -> Result<()> {
        for param in &self.params {
            if let (Role::Value, syn::Type::Reference(syn::TypeReference { mutability: Some(_), .. })) =
                (&param.role, &param.ty)
            {
                let message = "an entry point writes only to slices; use `&mut [T]`, or `#[kernel(helper)]` for a function that kernels call";
                return fail(param.ty.span(), message);
            }
            if let syn::Type::ImplTrait(_) | syn::Type::FnPtr(_) = param.ty {
                return fail(
                    param.ty.span(),
                    "an entry point cannot take a function; call a `#[kernel]` function by its name",
                );
            }
        }
        let name = &self.name;
        if self.tensors(|_| true).is_empty() {
            let message = format!(
                "`{name}` returns nothing, so it is an entry point, and needs a slice parameter to say which device it runs on; \
                 use `#[kernel(helper)]` for a function that kernels call"
            );
            return fail(name.span(), message);
        }
        let reason = match (&options.grid, &self.tensors(|access| access == Access::Atomic)[..]) {
            (Some(_), _) => return Ok(()),
            (None, [_, ..]) => "has a slice of atomics",
            (None, []) if self.tensors(|access| access == Access::Write).is_empty() => "has no `&mut` slice",
            (None, []) => return Ok(()),
        };
        let example = self.tensors(|access| access == Access::Read).into_iter().chain(self.tensors(|_| true)).next();
        fail(
            name.span(),
            format!(
                "`{name}` {reason}, so it must state its grid, as in `#[kernel(threads = {}.len())]`",
                quote!(#example)
            ),
        )
    }

    /// The public function, with the documentation and attributes of the `original`.
    pub fn declare(&self, id: ItemId, original: &syn::ItemFn) -> TokenStream {
        let Launcher { krate, name, generics, .. } = self;
        let private = quote!(#krate::__private);
        let attributes = original.attrs.iter().filter(|attribute| {
            !attribute.path().is_ident("expect")
                && (is_lint(attribute) || matches!(attribute.style, syn::AttrStyle::Outer))
        });
        let attributes = attributes.map(|attribute| &attribute.meta);
        let names: Vec<_> = self.params.iter().map(|param| &param.name).collect();
        let types = self.params.iter().map(|param| match &param.role {
            Role::Value => param.ty.to_token_stream(),
            Role::Tensor { element, access: Access::Read, .. } => {
                quote!(&(impl #krate::AsView<#element> + ?::core::marker::Sized))
            }
            Role::Tensor { element, .. } => quote!(&mut (impl #krate::AsViewMut<#element> + ?::core::marker::Sized)),
        });
        let call = id.launcher_body(&private, name, generics, quote!((#(#names,)*)));
        let (visibility, safety, where_clause) = (&original.vis, &original.sig.safety, &generics.where_clause);
        quote! {
            #(#[#attributes])*
            #[allow(clippy::too_many_arguments, clippy::missing_errors_doc, clippy::used_underscore_binding, clippy::multiple_bound_locations)]
            #visibility #safety fn #name #generics(#(#names: #types),*) -> #krate::Result<()> #where_clause {
                #call
            }
        }
    }

    /// The impl that computes the grid and launches the root's only kernel, which has `inputs` inputs.
    pub fn publish(&self, program: &Program, options: &Options, passing: &[Passing], inputs: usize) -> TokenStream {
        let Launcher { krate, name, .. } = self;
        let (private, kernel_name) = (program.private(), name.unraw().to_string());
        let [scalars, slots, grid, adjoint] = ["scalars", "slots", "grid", "kernova_adjoint"].map(|name| Ident::new(name, Span::mixed_site()));
        let (mut generics, mut types, mut steps, mut buffers) =
            (self.generics.clone(), Vec::new(), Vec::new(), Vec::new());
        let (first_tensor, mut staging, mut finishes) =
            (self.tensors(|_| true).into_iter().next(), Vec::new(), Vec::new());
        for (position, (Param { name, ty, role }, passing)) in self.params.iter().zip(passing).enumerate() {
            let (view, text) = (format_ident!("KernovaView{position}"), name.unraw().to_string());
            types.push(match role {
                Role::Value => ty.to_token_stream(),
                Role::Tensor { element, access, rank } => {
                    let (bound, mutability, function) = match access {
                        Access::Read => (quote!(AsView), quote!(), quote!(input)),
                        Access::Write | Access::Atomic => (quote!(AsViewMut), quote!(mut), quote!(output)),
                    };
                    generics.params.push(parse_quote!(#view: #krate::#bound<#element> + ?::core::marker::Sized));
                    let (staged, takes_strides) = (format_ident!("staged{position}", span = Span::mixed_site()), rank.is_some());
                    staging.push(quote!(let #mutability #staged = #private::Staged::<#element, _>::#function(#name, #takes_strides)?; let #name = &#staged;));
                    steps.push(quote!(#scalars.add(#text, &#name.len())?;));
                    steps.extend(rank.iter().map(|rank| quote!(#scalars.add(#text, &#name.layout::<#rank>(#kernel_name, #text)?)?;)));
                    buffers.push(quote!(#private::#function::<#element>(&#mutability #staged)));
                    finishes.extend((*access != Access::Read).then(|| quote!(#staged.finish()?;)));
                    quote!(&#mutability #view)
                }
            });
            match *passing {
                Passing::Tensor => {}
                Passing::Scalars => steps.push(quote!(#scalars.add(#text, &#name)?;)),
                Passing::Element => steps.push(quote!(#scalars.add_element(#name);)),
                Passing::Upload { references } => {
                    let stars = vec![quote!(*); references];
                    steps.push(quote!(let #name = #krate::Tensor::from_slice(#first_tensor.device(), &[#(#stars)* #name], [1])?;));
                    buffers.push(quote!(#private::input(&#name)));
                }
            }
        }
        let is_shaped =
            |param: &&Param| matches!(param.role, Role::Tensor { access: Access::Write, rank: Some(_), .. });
        let shaped: Vec<_> = self.params.iter().filter(is_shaped).map(|param| &param.name).collect();
        let extent = match &options.grid {
            Some((attribute, value)) => grid::evaluate(&private, &kernel_name, attribute, value),
            None if !shaped.is_empty() => {
                let texts = shaped.iter().map(|name| name.unraw().to_string());
                quote!(#private::grid_of_shape(#kernel_name, &[#((#texts, #shaped.shape())),*])?)
            }
            None => {
                let written = self.tensors(|access| access == Access::Write);
                let texts = written.iter().map(|name| name.unraw().to_string());
                quote!([#private::same_length(#kernel_name, &[#((#texts, #written.len())),*])?, 1, 1])
            }
        };
        let key = program.root.key(&private, link::generic_arguments(&private, &self.generics));
        let (params, _, where_clause) = generics.split_for_impl();
        let names = self.params.iter().map(|param| &param.name);
        let (check_links, kernel) = (program.check_links(), program.own_kernel(&self.generics, 0));
        quote! {
            impl #params #private::Call<KernovaMarker, (#(#types,)*), ()> for #key #where_clause {
                #[inline]
                fn call(arguments: (#(#types,)*)) -> #private::Result<()> {
                    <Self as #private::Call<KernovaMarker, (#(#types,)*), ()>>::launch(arguments, ::core::option::Option::None)
                }

                #[inline]
                fn launch((#(#names,)*): (#(#types,)*), #adjoint: #private::Adjoint<'_>) -> #private::Result<()> {
                    #check_links
                    #(#staging)*
                    let #grid = #extent;
                    let mut #slots = [0u64; #inputs];
                    let mut #scalars = #private::Scalars::new(#kernel_name, &mut #slots);
                    #(#steps)*
                    #private::launch_unless(#adjoint, #kernel, #grid, &[#(#buffers),*], &#slots)?;
                    #(#finishes)*
                    ::core::result::Result::Ok(())
                }
            }
        }
    }
}

fn role(ty: &syn::Type) -> Role {
    let syn::Type::Reference(reference) = ty else { return Role::Value };
    let (element, rank) = match (&*reference.elem, &arguments_of("NdSlice", &reference.elem)[..]) {
        (syn::Type::Slice(slice), _) => (&*slice.elem, None),
        (_, [syn::GenericArgument::Type(element), rank]) => (element, Some(rank.to_token_stream())),
        _ => return Role::Value,
    };
    if let Some(element) = without_atomic(element) {
        return Role::Tensor { element: Box::new(element), access: Access::Atomic, rank };
    }
    let access = if reference.mutability.is_some() { Access::Write } else { Access::Read };
    Role::Tensor { element: Box::new(element.clone()), access, rank }
}

/// The generic arguments of a type, if it has this name.
fn arguments_of<'a>(name: &str, ty: &'a syn::Type) -> Vec<&'a syn::GenericArgument> {
    let syn::Type::Path(path) = ty else { return Vec::new() };
    match path.path.segments.last().filter(|last| last.ident == name).map(|last| &last.arguments) {
        Some(syn::PathArguments::AngleBracketed(list)) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

/// The element of the tensor behind an atomic, or behind arrays of atomics.
fn without_atomic(ty: &syn::Type) -> Option<syn::Type> {
    if let syn::Type::Array(array) = ty {
        let mut array = array.clone();
        *array.elem = without_atomic(&array.elem)?;
        return Some(syn::Type::Array(array));
    }
    let [syn::GenericArgument::Type(element)] = arguments_of("Atomic", ty)[..] else { return None };
    Some(element.clone())
}
