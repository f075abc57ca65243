//! Has rustc confirm that each method is the one of `std` or Kernova, and not one of the user's.
//!
//! rustc tries a list of receiver types in turn (`T`, `&T`, `&mut T`, and again for what `T` points
//! to), and takes the first method that fits one. So a trait of the user's wins if it fits earlier in
//! that list than ours does. For each earlier type, a probe calls a blanket method of the same name,
//! which is ambiguous if such a trait is in scope.
//!
//! Inference knows some types only in part, such as iterators and closures. A probe leaves those parts open, so
//! that a trait counts if it is implemented for any type that they could be.

use std::collections::HashSet;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{GenericParam, Ident};

use super::constants::prim_type;
use super::hir::{Generic, GenericKind};
use super::infer::{MethodUse, Origin};
use super::library::Family;
use super::names::{conversion, known_trait};
use super::types::{Con, RangeKind, Type};
use crate::link::{Program, respan};
use crate::scalar::{self, Prim};

/// The methods of iterators that take `&mut self`.
const ADVANCING: [&str; 8] = ["by_ref", "next", "nth", "find", "find_map", "position", "any", "all"];

/// Each iterator of `std` that a kernel can make, with generic arguments that meet its bounds. `I` is an iterator.
const ITERATORS: [(&str, &[&str]); 8] = [
    ("array::IntoIter", &["()", "0"]),
    ("ops::Range ops::RangeInclusive ops::RangeFrom iter::Once iter::RepeatN", &["()"]),
    ("slice::Iter slice::IterMut slice::Windows", &["()"]),
    ("slice::Chunks slice::ChunksMut slice::ChunksExact slice::ChunksExactMut", &["()"]),
    ("iter::Enumerate iter::Rev iter::StepBy iter::Skip iter::Take iter::Copied iter::Cloned iter::Flatten", &["I"]),
    ("iter::Map iter::Inspect iter::Filter iter::FilterMap iter::TakeWhile iter::SkipWhile", &["I", "()"]),
    ("iter::Zip iter::Chain", &["I", "I"]),
    ("iter::FlatMap iter::Scan", &["I", "I", "()"]),
];

/// How a type that inference knows only in part is written.
#[derive(Clone, Copy, PartialEq)]
enum Unknown {
    /// As `_`.
    Open,
    /// As any type of its kind.
    StandIn,
}

/// How a method takes `self`. In this order rustc tries them.
#[derive(Clone, Copy, PartialEq)]
enum Receiver {
    Value,
    Shared,
    Mutable,
}

struct Prober<'a> {
    program: &'a Program,
    private: TokenStream,
    generics: &'a [Generic],
}

/// A function, never called, that compiles only if the root's methods are what they were taken for.
pub(super) fn confirm(program: &Program, generics: &[Generic], uses: &[MethodUse]) -> TokenStream {
    let prober = Prober { program, private: program.private(), generics };
    let (mut seen, mut probes, mut names) = (HashSet::new(), Vec::new(), Vec::new());
    for usage in uses {
        if !seen.insert(format!("{} {:?} {:?}", usage.name, usage.owner, usage.references)) {
            continue;
        }
        let (name, span) = (&usage.name, usage.name.span());
        let private = respan(&prober.private, span);
        let [open, closed] = [Unknown::Open, Unknown::StandIn].map(|unknown| {
            let owners = prober.owners(&usage.owner, unknown);
            owners.iter().flat_map(|owner| prober.earlier_receivers(usage, owner, unknown)).collect::<Vec<_>>()
        });
        if !open.is_empty() && !names.contains(&name) {
            names.push(name);
        }
        // The assignment settles what was left open, once the method has been looked up.
        let earlier = open.iter().zip(&closed).map(|(open, closed)| {
            let value = Ident::new("value", Span::mixed_site().located_at(span));
            quote_spanned! {span=>
                let mut #value = #private::any::<#open>();
                let #private::names::OfStd = #value.#name();
                #value = #private::any::<#closed>();
            }
        });
        let rest = prober.origin(usage);
        probes.push(quote!({ use blanket::MethodOfStdThatKernelsUse as _; #(#earlier)* } #rest));
    }
    if probes.is_empty() {
        return TokenStream::new();
    }
    let private = &prober.private;
    let (params, _, where_clause) = program.item(program.root).generics.split_for_impl();
    quote! {
        fn probes #params() #where_clause {
            mod blanket {
                pub trait MethodOfStdThatKernelsUse: ::core::marker::Sized {
                    #(fn #names(self) -> #private::names::OfStd { #private::names::OfStd })*
                }
                impl<T> MethodOfStdThatKernelsUse for T {}
            }
            #(#probes)*
        }
    }
}

impl Prober<'_> {
    /// Each type that the receiver may be, apart from its references.
    fn owners(&self, owner: &Type, unknown: Unknown) -> Vec<TokenStream> {
        if owner.con != Con::Iter {
            return vec![self.written(owner, unknown)];
        }
        let instance = |path: &str, arguments: &[&str]| {
            let arguments = arguments.iter().map(|&argument| match argument {
                _ if unknown == Unknown::Open => "_",
                "I" => "::core::iter::Empty<[(); 0]>",
                other => other,
            });
            format!("::core::{path}<{}>", arguments.collect::<Vec<_>>().join(", ")).parse().ok()
        };
        ITERATORS.iter().flat_map(|row| row.0.split(' ').filter_map(|path| instance(path, row.1))).collect()
    }

    /// The types that rustc tries before the one that our method fits.
    fn earlier_receivers(&self, usage: &MethodUse, owner: &TokenStream, unknown: Unknown) -> Vec<TokenStream> {
        let Some(references) = usage.references else { return Vec::new() };
        let (receiver, fits_references) = self.receiver(usage);
        let mut earlier = Vec::new();
        let is_unsized = matches!(usage.owner.con, Con::Slice | Con::Text);
        let slice = match (&usage.origin, &usage.owner.args[..]) {
            (Origin::Library(Family::Slice, _), [element, _]) if !usage.name.to_string().starts_with("as_") => {
                Some(self.written(&Con::Slice.of([element.clone()]), unknown))
            }
            _ => None,
        };
        // Inference does not tell the two kinds of reference apart.
        for kind in [Receiver::Shared, Receiver::Mutable].into_iter().take(1 + references.min(1)) {
            // Each step is a type, the references around it from the outside in, and whether it is the last.
            let mut steps: Vec<(&TokenStream, Vec<Receiver>, bool)> = Vec::new();
            let levels = (0..=references).rev().map(|depth| (owner, depth, slice.is_none()));
            for (ty, depth, is_last) in levels.chain(slice.iter().map(|slice| (slice, 0, true))) {
                for borrow in [None, Some(Receiver::Shared), Some(Receiver::Mutable)] {
                    steps.push((ty, borrow.into_iter().chain(vec![kind; depth]).collect(), is_last));
                }
            }
            for (ty, around, is_last) in steps {
                let outermost = around.first().copied().unwrap_or(Receiver::Value);
                let is_ours = is_last && around.len() <= 1 && outermost == receiver;
                if is_ours || fits_references && (outermost == receiver || receiver == Receiver::Value) {
                    break;
                }
                let around: Vec<_> = around
                    .iter()
                    .map(|&kind| if kind == Receiver::Mutable { quote!(&mut) } else { quote!(&) })
                    .collect();
                if !around.is_empty() || !is_unsized && (slice.is_none() || !is_last) {
                    earlier.push(quote!(#(#around)* #ty));
                }
            }
        }
        earlier
    }

    /// How our method takes `self`, and whether it belongs to a trait that references implement too.
    fn receiver(&self, usage: &MethodUse) -> (Receiver, bool) {
        let name = usage.name.to_string();
        match &usage.origin {
            Origin::Clone => (Receiver::Shared, true),
            Origin::Scalar => (Receiver::Value, self.trait_of(usage) == "Ord"),
            Origin::Library(Family::Iterator, _) if ADVANCING.contains(&&name[..]) => (Receiver::Mutable, true),
            Origin::Library(Family::Iterator, _) if name == "len" => (Receiver::Shared, true),
            Origin::Library(Family::Iterator, _) => (Receiver::Value, true),
            Origin::Library(Family::Range, _) => (Receiver::Shared, false),
            Origin::Library(..) if matches!(&name[..], "into_iter" | "into" | "try_into") => (Receiver::Value, true),
            Origin::Library(family, _) => {
                let first = family.first_parameter(&name);
                let receiver = if first.starts_with("&mut") {
                    Receiver::Mutable
                } else if first.starts_with('&') {
                    Receiver::Shared
                } else {
                    Receiver::Value
                };
                (receiver, matches!(&name[..], "cmp" | "partial_cmp"))
            }
        }
    }

    fn is_float(&self, ty: &Type) -> bool {
        match ty.con {
            Con::Generic(index) => matches!(self.generics[index].kind, GenericKind::Type { float: true }),
            _ => ty.prim().is_some_and(Prim::is_float),
        }
    }

    /// The trait in which a type parameter must find this function.
    fn trait_of(&self, usage: &MethodUse) -> &'static str {
        match &usage.name.to_string()[..] {
            "min" | "max" | "clamp" if !self.is_float(&usage.owner) => "Ord",
            "cmp" => "Ord",
            "partial_cmp" => "PartialOrd",
            "default" => "Default",
            name => conversion(name).unwrap_or("Float"),
        }
    }

    /// Statements that show our method to be there, where the receiver's type leaves that open.
    fn origin(&self, usage: &MethodUse) -> TokenStream {
        let (name, span) = (&usage.name, usage.name.span());
        let (private, owner) = (respan(&self.private, span), respan(self.rust_type(&usage.owner), span));
        let in_trait = |arguments: TokenStream| {
            let known = known_trait(&private, &Ident::new(self.trait_of(usage), span)).map(|[path, ..]| path);
            let (known, arguments) = (respan(known, span), respan(arguments, span));
            quote_spanned!(span=> let _ = <#owner as #known #arguments>::#name;)
        };
        match (&usage.origin, usage.owner.con) {
            (Origin::Clone, _) if !usage.owner.args.is_empty() && self.struct_type(&usage.owner).is_some() => {
                // An inherent method would hide the trait's.
                quote_spanned!(span=> #private::names::same_function((<#owner>::clone, <#owner as ::core::clone::Clone>::clone));)
            }
            (Origin::Clone, Con::Struct(_)) if self.struct_type(&usage.owner).is_none() => {
                // With no type to go by, any other trait in scope that has a `clone` is ambiguous.
                quote_spanned!(span=> let _: fn(&()) = <_>::#name;)
            }
            (Origin::Clone, _) => TokenStream::new(),
            (Origin::Library(_, arguments), Con::Generic(index)) if conversion(&name.to_string()).is_some() => {
                // A bound of that name has been confirmed, and may give a literal another type than inference did.
                let bounds =
                    crate::link::bounds(&self.program.item(self.program.root).generics, &self.generics[index].name);
                let other = self.rust_type(&arguments[1]);
                let is_bound = bounds.iter().any(|bound| bound.ident == self.trait_of(usage));
                if is_bound { TokenStream::new() } else { in_trait(quote!(<#other>)) }
            }
            (_, Con::Generic(_)) => in_trait(TokenStream::new()),
            (Origin::Library(..), Con::Prim(prim)) if prim.is_float() && name == "cmp" => in_trait(TokenStream::new()),
            (Origin::Scalar, Con::Prim(prim)) if prim.is_float() => {
                let method = scalar::method(prim, &name.to_string()).filter(|_| usage.references.is_some());
                let Some(method) = method else {
                    return quote_spanned!(span=> { use #private::Float as _; let _ = <#owner>::#name; });
                };
                // A rival of `Float` is ambiguous beside it. One that borrows `self` is ambiguous beside
                // ours, unless a method that takes `self` by value is in scope and comes first.
                let params = method.params[1..].iter().map(|&prim| prim_type(&private, prim));
                let arguments = respan(quote!(#(#private::any::<#params>()),*), span);
                let call = quote_spanned!(span=> let _ = #private::any::<#owner>().#name(#arguments););
                quote!({ use #private::Float as _; #call } {
                    trait MethodOfFloat { fn #name(&self, _: (), _: (), _: ()) {} }
                    impl MethodOfFloat for #owner {}
                    #call
                })
            }
            _ => TokenStream::new(),
        }
    }

    /// A struct that the root names, with arguments that surely meet its bounds.
    fn struct_type(&self, ty: &Type) -> Option<TokenStream> {
        let Con::Struct(item) = ty.con else { return None };
        let params = self.program.item(item).generics.params.iter();
        let params = params.filter(|param| !matches!(param, GenericParam::Lifetime(_)));
        let arguments = params.zip(&ty.args).map(|(param, argument)| match (param, argument.con) {
            (GenericParam::Const(param), _) => Some(self.constant(argument, &param.ty.to_token_stream())),
            (_, Con::Prim(_) | Con::Generic(_)) => Some(self.rust_type(argument)),
            _ => self.struct_type(argument),
        });
        let (path, arguments) = (self.program.path_of(item)?, arguments.collect::<Option<Vec<_>>>()?);
        Some(quote!(#path<#(#arguments),*>))
    }

    /// A const argument of the primitive type `ty`.
    fn constant(&self, argument: &Type, ty: &TokenStream) -> TokenStream {
        let bits = match argument.con {
            Con::Generic(_) => return self.rust_type(argument),
            Con::Number(bits) => quote!(#bits),
            Con::SpecConstant(item, index) => item.value(&self.private, index),
            _ => quote!(1u64),
        };
        if ty.to_string() == "bool" { quote!({ #bits != 0 }) } else { quote!({ #bits as #ty }) }
    }

    fn rust_type(&self, ty: &Type) -> TokenStream {
        self.written(ty, Unknown::StandIn)
    }

    /// The outermost type is never left open, since rustc could not look for its methods.
    fn written(&self, ty: &Type, unknown: Unknown) -> TokenStream {
        let argument = |ty: &Type| {
            // Inference does not tell the two kinds of reference apart.
            let is_unknown = matches!(ty.con, Con::Ref | Con::Iter | Con::Func)
                || matches!(ty.con, Con::Struct(_)) && self.struct_type(ty).is_none();
            if is_unknown && unknown == Unknown::Open { quote!(_) } else { self.written(ty, unknown) }
        };
        let (private, args) = (&self.private, ty.args.iter().map(argument));
        match ty.con {
            Con::Prim(prim) => prim_type(private, prim),
            Con::Text => quote!(::core::primitive::str),
            Con::Tuple => quote!((#(#args,)*)),
            Con::Ref => quote!(&#(#args)*),
            Con::Slice => quote!([#(#args)*]),
            Con::Array => {
                let (element, len) = (argument(&ty.args[0]), self.constant(&ty.args[1], &quote!(usize)));
                quote!([#element; #len])
            }
            Con::Atomic => quote!(#private::Atomic<#(#args),*>),
            Con::Option => quote!(::core::option::Option<#(#args),*>),
            Con::Result => quote!(::core::result::Result<#(#args),*>),
            Con::Range(RangeKind { start, end, inclusive }) => match (start, end, inclusive) {
                (true, true, false) => quote!(::core::ops::Range<#(#args),*>),
                (true, true, true) => quote!(::core::ops::RangeInclusive<#(#args),*>),
                (true, false, _) => quote!(::core::ops::RangeFrom<#(#args),*>),
                (false, true, false) => quote!(::core::ops::RangeTo<#(#args),*>),
                (false, true, true) => quote!(::core::ops::RangeToInclusive<#(#args),*>),
                (false, false, _) => quote!(::core::ops::RangeFull),
            },
            Con::Iter => quote!(::core::iter::Empty<#(#args),*>),
            Con::Generic(index) => self.generics[index].name.to_token_stream(),
            Con::Struct(_) => self.struct_type(ty).unwrap_or(quote!(())),
            Con::Func
            | Con::Number(_)
            | Con::SpecConstant(..)
            | Con::Named(_)
            | Con::OwnSpecConstant(_)
            | Con::Infer
            | Con::Var(_) => {
                quote!(())
            }
        }
    }
}
