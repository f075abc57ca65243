//! Has rustc confirm each name that was taken, by its spelling, for a known one.
//!
//! A macro cannot look names up, and `f64`, `cmp::min` or `assert!` may be the user's own. So each such
//! reading is a [`Claim`], and becomes a statement beside the item that compiles only if it is true.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Path};

use super::constants::prim_type;
use super::library;
use crate::link::respan;
use crate::scalar::Prim;

/// The paths have no generic arguments, and their last segments say what they were taken for.
#[derive(PartialEq)]
pub(crate) enum Claim {
    Type(Path),
    Trait(Path),
    /// Of `Option`, `Result` or `Ordering`.
    Variant(Path),
    Builtin(Path),
    /// A free function of `std`.
    Function(Path),
    /// A constant or function of this number type.
    Associated(Path, Prim),
    Macro(Path),
    Derive(Path),
    /// This struct has no `clone` but that of `Clone`.
    Clone(Path),
    /// A lower-case name in a refutable pattern is no constant.
    Binding(Ident),
}

/// The module and the name of each free function, and the arguments of one instance.
const FUNCTIONS: [(&str, &str, &str); 9] = [
    ("mem", "take", "()"),
    ("mem", "swap", "()"),
    ("mem", "replace", "()"),
    ("cmp", "min", "()"),
    ("cmp", "max", "()"),
    ("iter", "zip", "[(); 0], [(); 0]"),
    ("iter", "once", "()"),
    ("iter", "repeat_n", "()"),
    ("array", "from_fn", "(), 0, fn(::core::primitive::usize)"),
];

pub(super) fn is_function_of_std(module: &str, name: &str) -> bool {
    FUNCTIONS.iter().any(|row| (row.0, row.1) == (module, name))
}

/// The path of a trait that the library has.
pub(super) fn std_trait_path(private: &TokenStream, name: &str) -> TokenStream {
    let module = match name {
        "_FloatExt" => return quote!(#private::glam::FloatExt),
        "Clone" => "clone",
        "Default" => "default",
        "From" | "Into" | "TryFrom" => "convert",
        "Sum" | "Product" => "iter",
        "PartialEq" | "PartialOrd" | "Ord" => "cmp",
        _ => "ops",
    };
    let [module, name] = [module, name].map(|word| format_ident!("{word}"));
    quote!(::core::#module::#name)
}

pub(super) fn is_known_trait(name: &Ident) -> bool {
    name == "FusedIterator" || known_trait(&TokenStream::new(), name).is_some()
}

/// The path of a trait, and an instance of one of its own functions: the type, the trait's arguments
/// and the function. Traits cannot be compared, but their functions can.
pub(super) fn known_trait(private: &TokenStream, name: &Ident) -> Option<[TokenStream; 4]> {
    let (unit, items, none) = (quote!(()), quote!(::core::iter::Empty<()>), TokenStream::new());
    let (module, ty, arguments, function) = match &name.to_string()[..] {
        "Float" => (private.clone(), quote!(::core::primitive::f32), none, quote!(from_f32)),
        "Default" => (quote!(::core::default), unit, none, quote!(default)),
        "Ord" => (quote!(::core::cmp), unit, none, quote!(cmp)),
        "PartialOrd" => (quote!(::core::cmp), unit, none, quote!(partial_cmp)),
        "From" => (quote!(::core::convert), unit, quote!(<()>), quote!(from)),
        "Into" => (quote!(::core::convert), unit, quote!(<()>), quote!(into)),
        "TryFrom" => (quote!(::core::convert), unit, quote!(<()>), quote!(try_from)),
        "TryInto" => (quote!(::core::convert), unit, quote!(<()>), quote!(try_into)),
        "Iterator" => (quote!(::core::iter), items, none, quote!(next)),
        "IntoIterator" => (quote!(::core::iter), items, none, quote!(into_iter)),
        "ExactSizeIterator" => (quote!(::core::iter), items, none, quote!(len)),
        "DoubleEndedIterator" => (quote!(::core::iter), items, none, quote!(next_back)),
        "Copy" => return None,
        other => {
            let (of, int) = (library::std_trait(other)?, quote!(::core::primitive::i32));
            let (path, function) = (std_trait_path(private, of), format_ident!("{}", library::first_function(of)));
            return Some(match of {
                "Index" | "IndexMut" => [path, quote!([(); 1]), quote!(<::core::primitive::usize>), quote!(#function)],
                "Deref" | "DerefMut" => [path, quote!(&mut ()), none, quote!(#function)],
                "Sum" | "Product" => [path, int.clone(), none, quote!(#function::<::core::iter::Empty<#int>>)],
                _ => [path, int, none, quote!(#function)],
            });
        }
    };
    Some([quote!(#module::#name), ty, arguments, function])
}

/// The trait of a function that converts between numbers.
pub(super) fn conversion(function: &str) -> Option<&'static str> {
    let traits = [("from", "From"), ("into", "Into"), ("try_from", "TryFrom"), ("try_into", "TryInto")];
    traits.into_iter().find(|row| row.0 == function).map(|row| row.1)
}

/// An item that compiles only if all the claims hold where it stands.
pub(crate) fn confirm(krate: &TokenStream, claims: &[Claim]) -> TokenStream {
    if claims.is_empty() {
        return TokenStream::new();
    }
    let statements = claims.iter().map(|claim| claim.statement(krate));
    quote! {
        #[allow(warnings, unused, unused_qualifications, clippy::all, clippy::pedantic, clippy::restriction)]
        const _: () = { #(#statements)* };
    }
}

impl Claim {
    fn name(&self) -> &Ident {
        use Claim::{Associated, Binding, Builtin, Clone, Derive, Function, Macro, Trait, Type, Variant};
        match self {
            Type(path)
            | Trait(path)
            | Variant(path)
            | Builtin(path)
            | Function(path)
            | Associated(path, _)
            | Macro(path)
            | Derive(path)
            | Clone(path) => &path.segments.last().expect("a path has a segment").ident,
            Binding(name) => name,
        }
    }

    fn statement(&self, krate: &TokenStream) -> TokenStream {
        let (name, span) = (self.name(), self.name().span());
        let (text, krate) = (name.to_string(), respan(krate, span));
        let private = quote_spanned!(span=> #krate::__private);
        let same = |kind: &str, found: TokenStream, known: TokenStream| {
            let (function, known) = (format_ident!("same_{kind}", span = span), respan(known, span));
            quote_spanned!(span=> #private::names::#function((#found, #known));)
        };
        match self {
            Claim::Type(path) => {
                let (known, arguments) = known_type(&private, name);
                let (known, arguments) = (respan(known, span), respan(arguments, span));
                quote_spanned!(span=> #private::names::same_type::<#path #arguments, #known #arguments>();)
            }
            // It has no function of its own.
            Claim::Trait(path) if text == "FusedIterator" => quote_spanned! {span=>
                #private::names::same_type::<dyn #path<Item = ()>, dyn ::core::iter::#name<Item = ()>>();
            },
            Claim::Trait(path) => {
                let Some([known, ty, arguments, function]) = known_trait(&private, name) else { return quote!() };
                let [ty, arguments, function] = [ty, arguments, function].map(|tokens| respan(tokens, span));
                let found = quote_spanned!(span=> <#ty as #path #arguments>::#function);
                same("function", found, quote!(<#ty as #known #arguments>::#function))
            }
            Claim::Variant(path) => match &text[..] {
                "Some" => same("function", quote!(#path), quote!(::core::option::Option::<()>::Some)),
                "None" => same("constant", quote!(#path), quote!(::core::option::Option::<()>::None)),
                "Ok" | "Err" => same("function", quote!(#path), quote!(::core::result::Result::<(), ()>::#name)),
                _ => same("constant", quote!(#path), quote!(::core::cmp::Ordering::#name)),
            },
            Claim::Builtin(path) => {
                let is_generic = ["shared", "local_slice", "_sum", "_min", "_max", "_shuffle"]
                    .iter()
                    .any(|part| text.contains(part));
                let instance = is_generic.then(|| quote!(::<::core::primitive::u32>));
                let instance = instance.or((text == "global_index").then(|| quote!(::<1>)));
                same("function", quote!(#path), quote!(#krate::#name #instance))
            }
            Claim::Function(path) => {
                let known = FUNCTIONS.iter().filter(|row| row.1 == text);
                let known = known.flat_map(|row| format!("::core::{}::{}::<{}>", row.0, row.1, row.2).parse().ok());
                same("function", quote!(#path), known.collect::<Vec<TokenStream>>().into_iter().collect())
            }
            Claim::Associated(path, prim) => {
                let ty = prim_type(&private, *prim);
                let known = match conversion(&text).map(|name| Ident::new(name, span)) {
                    Some(conversion) => quote!(<#ty as ::core::convert::#conversion<#ty>>::#name),
                    None => quote!(<#ty>::#name),
                };
                let kind = if text.starts_with(char::is_lowercase) { "function" } else { "constant" };
                // With `Float` in scope, another trait's item of the same name is ambiguous.
                let statement = same(kind, quote!(#path), known);
                quote!({ use #private::Float as _; #statement })
            }
            Claim::Macro(path) => {
                let arguments = match &text[..] {
                    "assert" | "debug_assert" => quote!(true),
                    "assert_eq" | "assert_ne" | "debug_assert_eq" | "debug_assert_ne" => quote!((), ()),
                    "matches" => quote!((), _),
                    "cfg" => quote!(unix),
                    _ => quote!(""),
                };
                // `core` has a `panic!` of its own.
                let library = if path.segments[0].ident == "core" { quote!(::core) } else { quote!(#private::std) };
                unambiguous(path, &library, quote_spanned!(span=> let _ = || #name!(#arguments);))
            }
            Claim::Derive(path) => {
                let needed = match &text[..] {
                    "PartialOrd" => quote!(::core::cmp::PartialEq),
                    "Ord" => quote!(::core::cmp::PartialEq, ::core::cmp::Eq, ::core::cmp::PartialOrd),
                    _ => quote!(),
                };
                unambiguous(
                    path,
                    &quote!(::core::prelude::v1),
                    quote_spanned!(span=> #[derive(#name, #needed)] struct Derived;),
                )
            }
            Claim::Clone(path) => {
                same("function", quote_spanned!(span=> <#path>::clone), quote!(<#path as ::core::clone::Clone>::clone))
            }
            Claim::Binding(_) => quote!(let #name @ _ = ();),
        }
    }
}

/// Macros have no types to compare. But rustc refuses a `usage` of one that a glob import brings into a
/// block if its name means something else outside.
fn unambiguous(path: &Path, module: &TokenStream, usage: TokenStream) -> TokenStream {
    let import = path.get_ident().is_none().then(|| quote!(use #path;));
    let span = path.segments.last().map_or_else(Span::call_site, |last| last.ident.span());
    let module = respan(module, span);
    let glob = quote_spanned!(span=> use #module::*;);
    quote!({ #import { #glob #usage } })
}

/// The path of a type, and generic arguments for it.
fn known_type(private: &TokenStream, name: &Ident) -> (TokenStream, TokenStream) {
    let one = quote!(<::core::primitive::u32>);
    match &name.to_string()[..] {
        "Atomic" => (quote!(#private::Atomic), one),
        "Fragment" => (quote!(#private::Fragment), one),
        "NdSlice" => (quote!(#private::NdSlice), quote!(<::core::primitive::u32, 1>)),
        "PhantomData" => (quote!(::core::marker::PhantomData), one),
        "Option" => (quote!(::core::option::Option), one),
        "Result" => (quote!(::core::result::Result), quote!(<::core::primitive::u32, ()>)),
        "Range" | "RangeInclusive" => (quote!(::core::ops::#name), one),
        "Ordering" => (quote!(::core::cmp::Ordering), quote!()),
        "f16" | "bf16" => (quote!(#private::#name), quote!()),
        _ => (quote!(::core::primitive::#name), quote!()),
    }
}
