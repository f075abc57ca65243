//! The first expansion of `#[kernel]`, which sees only its own item.
//!
//! Whatever goes wrong, it emits the item's original body and its launcher's signature. rustc then
//! explains type errors, editors work inside kernels, and callers get no further errors.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Visibility, parse_quote};

use super::grid;
use super::launcher::Launcher;
use super::options::Options;
use crate::diagnostics::{Error, Result, fail};
use crate::front;
use crate::link::{self, Item, Kind};

/// A marked item, once its own tokens have been expanded.
pub struct Marked {
    pub item: Item,
    /// The paths that it names, or why it cannot be compiled.
    pub wanted: Result<Vec<syn::Path>>,
    krate: TokenStream,
    visibility: Visibility,
    tokens: TokenStream,
}

/// Expands `#[kernel(arguments)] tokens`.
pub fn kernel(arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    match mark(arguments, tokens.clone()) {
        Ok(Marked { item, wanted, krate, visibility, tokens }) => {
            let linking =
                wanted.and_then(|wanted| link::start(&krate, &visibility, &item, &wanted)).unwrap_or_else(|error| {
                    let (error, stub) = (error.into_compile_error(), link::abandon(&krate, &visibility, &item));
                    quote!(#error #stub)
                });
            quote!(#tokens #linking)
        }
        Err(error) => {
            let error = error.into_compile_error();
            quote!(#error #tokens)
        }
    }
}

/// Fails only if `tokens` are no item that could be marked.
pub fn mark(arguments: TokenStream, tokens: TokenStream) -> Result<Marked> {
    let too_deep = front::check_depth(quote!(#arguments; #tokens)).err();
    let (arguments, tokens) =
        if too_deep.is_some() { (TokenStream::new(), without_body(tokens)?) } else { (arguments, tokens) };
    let (options, bad_options) = match Options::parse(arguments.clone()) {
        Ok(options) => (options, None),
        Err(error) => (Options::default(), Some(error)),
    };
    let mut item: syn::Item = syn::parse2(tokens)?;
    Ungroup.visit_item_mut(&mut item);
    let mut marked = match &item {
        syn::Item::Fn(function) => self::function(function, &options, arguments)?,
        syn::Item::Struct(structure) => self::structure(structure, &options),
        syn::Item::Type(alias) => {
            let source = syn::ItemType { attrs: Vec::new(), ..alias.clone() }.into_token_stream();
            let item = Item::new(Kind::Alias, alias.ident.clone(), alias.generics.clone(), String::new(), source);
            Marked::new(item, &options, &alias.vis, alias.to_token_stream())
        }
        syn::Item::Impl(block) => {
            return fail(block.impl_token.span, "`#[kernel]` cannot mark an `impl`; write free functions");
        }
        syn::Item::Const(constant) => {
            return fail(constant.ident.span(), "a `const` works in kernels as it is; remove `#[kernel]`");
        }
        syn::Item::Enum(choice) => return fail(choice.ident.span(), "kernels have no enums; use integer constants"),
        _ => return fail(Span::call_site(), "`#[kernel]` marks a function, a struct or a type alias"),
    };
    let misplaced = match (options.of_entry(), options.helper) {
        (Some(name), _) if marked.item.kind != Kind::Entry => {
            Some(Error::new(name.span(), format!("`{name}` is for entry points: functions that return nothing")))
        }
        (_, Some(span)) if marked.item.kind != Kind::Function => Some(Error::new(span, "`helper` is for functions")),
        _ => None,
    };
    let first_error = too_deep.or(bad_options).or(misplaced).or(marked.wanted.err());
    marked.wanted = first_error.map_or_else(|| front::resolve(&item), Err).map(|declaration| {
        marked.tokens.extend(front::confirm(&marked.krate, &declaration.claims));
        declaration.wanted
    });
    Ok(marked)
}

impl Marked {
    fn new(item: Item, options: &Options, visibility: &Visibility, tokens: TokenStream) -> Self {
        Marked { item, wanted: Ok(Vec::new()), krate: options.krate(), visibility: visibility.clone(), tokens }
    }
}

fn function(function: &syn::ItemFn, options: &Options, arguments: TokenStream) -> Result<Marked> {
    let signature = &function.sig;
    if let Some(syn::FnArg::Receiver(receiver)) = signature.inputs.first() {
        return fail(receiver.self_token.span, "`#[kernel]` cannot mark a method; write a free function");
    }
    let source =
        syn::ItemFn { attrs: vec![parse_quote!(#[kernel(#arguments)])], ..function.clone() }.into_token_stream();
    let mut original = function.clone();
    SharedLints.visit_item_fn_mut(&mut original);
    // Kernels index by position and take many parameters, and `std` may one day have an `erf`.
    let allow: Attribute = parse_quote! {
        #[allow(unstable_name_collisions, clippy::needless_range_loop, clippy::too_many_arguments, clippy::manual_memcpy)]
    };
    original.attrs.push(allow);
    let returns_nothing = match &signature.output {
        syn::ReturnType::Default => true,
        syn::ReturnType::Type(_, ty) => matches!(&**ty, syn::Type::Tuple(unit) if unit.elems.is_empty()),
    };
    if options.helper.is_some() || !returns_nothing {
        let item =
            Item::new(Kind::Function, signature.ident.clone(), signature.generics.clone(), String::new(), source);
        return Ok(Marked::new(item, options, &function.vis, original.into_token_stream()));
    }
    let launcher = Launcher::new(signature, &options.krate());
    let item = Item::new(Kind::Entry, signature.ident.clone(), launcher.generics.clone(), launcher.letters(), source);
    original.attrs.retain(is_lint);
    original.vis = Visibility::Inherited;
    // A parameter that only the grid needs is not unused.
    let in_grid = options.grid.iter().flat_map(|grid| grid::words(grid.1.to_token_stream()));
    let used = in_grid.filter(|word| launcher.has_param(word)).map(|word| parse_quote!(let _ = &#word;));
    original.block.stmts.splice(..0, used);
    let declared = launcher.declare(item.id, function);
    let tokens = quote!(#declared const _: () = { #[allow(dead_code)] #original };);
    Ok(Marked {
        wanted: launcher.check(options).map(|()| Vec::new()),
        ..Marked::new(item, options, &function.vis, tokens)
    })
}

fn structure(structure: &syn::ItemStruct, options: &Options) -> Marked {
    let (krate, name) = (options.krate(), &structure.ident);
    let mut source = structure.clone();
    source.attrs.retain(|attribute| attribute.path().is_ident("repr") || attribute.path().is_ident("derive"));
    source.fields.iter_mut().for_each(|field| field.attrs.clear());
    let has_repr = |wanted: &str| {
        let reprs = source.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
        reprs.flat_map(|attribute| grid::words(attribute.meta.to_token_stream())).any(|word| word == wanted)
    };
    let (layout, is_packed) =
        ((!has_repr("C") && !has_repr("transparent")).then(|| quote!(#[repr(C)])), has_repr("packed"));
    let (params, arguments, _) = structure.generics.split_for_impl();
    let bare_params = params.to_token_stream().into_iter().skip(1).collect::<Vec<_>>();
    let bare_params = bare_params.split_last().map(|(_, inner)| inner).unwrap_or_default();
    let bounds: Vec<_> = structure.generics.where_clause.iter().flat_map(|clause| &clause.predicates).collect();
    let (members, types): (Vec<_>, Vec<_>) =
        structure.fields.members().zip(structure.fields.iter().map(|field| &field.ty)).collect();
    // The two impls overlap if the struct has a destructor, which a kernel would not run.
    let no_drop = quote_spanned!(name.span()=> impl #params AStructInAKernelCannotImplementDrop for #name #arguments where #(#bounds,)* {});
    // The higher-ranked bounds may be false, and then the struct is simply no argument.
    let tokens = quote! {
        #layout #structure
        #[allow(warnings, drop_bounds, clippy::all, clippy::pedantic)]
        const _: () = {
            trait AStructInAKernelCannotImplementDrop {}
            impl<T: ::core::ops::Drop> AStructInAKernelCannotImplementDrop for T {}
            #no_drop
        };
        #krate::__private::element! { [#(#bare_params)*] #name #arguments [#(#bounds,)*] { #(#members: #types),* } }
        impl #params #krate::__private::Argument for #name #arguments
        where
            #(for<'kernova> #types: #krate::__private::Argument,)*
            #(#bounds,)*
        {
            #[inline]
            fn split(&self, _scalars: &mut #krate::__private::Scalars<'_>) -> #krate::Result<()> {
                #(#krate::__private::Argument::split(&self.#members, _scalars)?;)*
                ::core::result::Result::Ok(())
            }
        }
    };
    let item =
        Item::new(Kind::Struct, name.clone(), structure.generics.clone(), String::new(), source.into_token_stream());
    // A packed struct is refused, and the impls would add errors of their own.
    Marked::new(item, options, &structure.vis, if is_packed { structure.to_token_stream() } else { tokens })
}

pub(super) fn is_lint(attribute: &Attribute) -> bool {
    ["allow", "expect", "warn", "deny", "forbid"].iter().any(|level| attribute.path().is_ident(level))
}

/// A function's tokens with a body that fits any signature, for when its own cannot be parsed safely.
fn without_body(tokens: TokenStream) -> Result<TokenStream> {
    let mut kept: Vec<TokenTree> = tokens.into_iter().collect();
    kept.pop();
    let shortened = quote!(#(#kept)* { ::core::unreachable!() });
    front::check_depth(shortened.clone())?;
    Ok(quote!(#[allow(unused_variables)] #shortened))
}

/// Turns the invisible groups around `macro_rules!` fragments into parentheses where they matter,
/// since a carrier may drop them.
struct Ungroup;

impl VisitMut for Ungroup {
    fn visit_expr_mut(&mut self, expr: &mut syn::Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let syn::Expr::Group(group) = expr {
            // Printing puts back the parentheses that precedence needs.
            *expr = std::mem::replace(&mut *group.expr, syn::Expr::PLACEHOLDER);
        }
    }

    fn visit_type_mut(&mut self, ty: &mut syn::Type) {
        visit_mut::visit_type_mut(self, ty);
        if let syn::Type::Group(group) = ty {
            *ty = (*group.elem).clone();
        }
    }
}

/// To rustc shared memory is a thread's own, so it would warn of writes that only others read.
struct SharedLints;

impl VisitMut for SharedLints {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        let before = function.block.clone();
        visit_mut::visit_item_fn_mut(self, function);
        if function.block != before {
            function.attrs.push(parse_quote!(#[allow(unused_assignments)]));
        }
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        visit_mut::visit_local_mut(self, local);
        if let Some(syn::Expr::Call(call)) = local.init.as_ref().map(|init| &*init.expr)
            && let syn::Expr::Path(callee) = &*call.func
            && callee.path.segments.last().is_some_and(|last| last.ident == "shared" || last.ident == "shared_slice")
        {
            let span = call.span();
            local.attrs.push(syn::parse_quote_spanned!(span=> #[allow(unused_mut)]));
        }
    }
}
