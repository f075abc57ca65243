//! Has rustc confirm that each method is the one that inference found, and not one that kernels cannot see.
//!
//! rustc tries a list of receiver types in turn (`T`, `&T`, `&mut T`, and again for what `T` points
//! to), and takes the first method that fits one. So a trait of the user's wins if it fits earlier in
//! that list than ours does. For each earlier type, a probe calls a blanket method of the same name,
//! which is ambiguous if such a trait is in scope.
//!
//! Inference knows some types only in part, such as iterators and closures. A probe leaves those parts open, so
//! that a trait counts if it is implemented for any type that they could be.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{GenericParam, Ident};

use super::constants::prim_type;
use super::hir::{Generic, GenericKind, Receiver};
use super::infer::{Member, MethodUse, Origin};
use super::library::{ADVANCING, Family, glam};
use super::names::{conversion, known_trait, std_trait_path};
use super::types::{Con, RangeKind, Trait, Type};
use super::units::{Unit, Units};
use crate::link::{self, Program, respan};
use crate::scalar::{self, Prim};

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

struct Prober<'a> {
    program: &'a Program,
    private: TokenStream,
    generics: &'a [Generic],
}

/// A function, never called, that compiles only if the root's methods are what they were taken for.
pub(super) fn confirm(program: &Program, units: &Units, unit: &Unit, uses: &[MethodUse]) -> TokenStream {
    let prober = Prober { program, private: program.private(), generics: &unit.declaration.generics };
    let (mut probes, mut names) = (Vec::new(), Vec::new());
    for usage in uses.iter().filter(|usage| !usage.owner.peeled().con.is_abstract() || prober.can_name(&usage.owner)) {
        let MethodUse { name, owner, references, origin, .. } = usage;
        let root = owner.contains(&|con| matches!(con, Con::Generic(_))).then_some(program.root);
        if !units.cache.probed.borrow_mut().insert(format!("{name} {owner:?} {references:?} {origin:?} {root:?}")) {
            continue;
        }
        let span = name.span();
        let private = respan(&prober.private, span);
        let [open, closed] = [Unknown::Open, Unknown::StandIn].map(|unknown| {
            let owners = prober.owners(usage.owner.peeled(), unknown);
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
        if matches!(owner.con, Con::Adt(_)) && !self.can_name(owner) {
            return Vec::new();
        } else if owner.con != Con::Iter {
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
        let own_references =
            std::iter::successors(Some(&usage.owner), |ty| ty.args.first()).take_while(|ty| ty.con == Con::Ref).count();
        let mut earlier = Vec::new();
        let (generics, con) = (&self.program.item(self.program.root).generics, usage.owner.peeled().con);
        let may_be_unsized = || {
            quote!(#generics).to_string().contains('?')
                || generics.where_clause.to_token_stream().to_string().contains('?')
        };
        let is_unsized = matches!(con, Con::Slice | Con::Text) || matches!(con, Con::Generic(_)) && may_be_unsized();
        let slice = match (&usage.origin, &usage.owner.args[..]) {
            (Origin::Library(Family::Slice), [element, _]) if !usage.name.to_string().starts_with("as_") => {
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
                let is_ours = is_last
                    && receiver.is_some_and(|own| match own {
                        Receiver::Value => around.len() == own_references,
                        _ => around.len() == own_references + 1 && outermost == own,
                    });
                if is_ours || fits_references && receiver.is_some_and(|own| own == outermost || own == Receiver::Value)
                {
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

    /// How our method takes `self`, if the type has it, and whether it belongs to a trait that references implement too.
    fn receiver(&self, usage: &MethodUse) -> (Option<Receiver>, bool) {
        let name = usage.name.to_string();
        let (receiver, fits_references) = match usage.origin {
            Origin::Absent | Origin::Rival(_) => return (None, false),
            Origin::Member(Member { of, receiver, .. }) => {
                return (receiver, matches!(of, Some(Trait::Std(_))));
            }
            Origin::Clone => (Receiver::Shared, true),
            Origin::Scalar => (Receiver::Value, self.trait_of(usage) == "Ord"),
            Origin::Library(Family::Iterator) if ADVANCING.contains(&&name[..]) => (Receiver::Mutable, true),
            Origin::Library(Family::Iterator) if name == "len" => (Receiver::Shared, true),
            Origin::Library(Family::Iterator) => (Receiver::Value, true),
            Origin::Library(Family::Range) => (Receiver::Shared, false),
            Origin::Library(_) if matches!(&name[..], "into_iter" | "into" | "try_into") => (Receiver::Value, true),
            // Here the name may lack the count that the library's has.
            Origin::Library(Family::Matrix) if name != "col_mut" => (Receiver::Shared, false),
            Origin::Library(family) => (family.receiver(&name), matches!(&name[..], "cmp" | "partial_cmp")),
        };
        (Some(receiver), fits_references)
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
            (Origin::Member(member), _) => self.member(usage, member, &owner),
            (Origin::Rival(of), _) if self.can_name(&usage.owner) && !usage.owner.contains(&Con::is_abstract) => {
                let (path, mut args) = (
                    respan(std_trait_path(&private, of), span),
                    usage.generics.iter().map(|ty| respan(self.rust_type(ty), span)),
                );
                let (own, other) = (args.next(), args.next());
                let (param, other) = (other.as_ref().map(|_| quote!(<B>)), other.unwrap_or(quote!(())));
                // Where both impls hold, the argument is ambiguous.
                quote_spanned!(span=> {
                    trait KernelsCannotSeeAnImplThatFitsHere<A, B> { fn move_it_into_the_kernel_module() {} }
                    impl<T: ?Sized, B> KernelsCannotSeeAnImplThatFitsHere<(), B> for T {}
                    impl<T: ?Sized + #path #param, B> KernelsCannotSeeAnImplThatFitsHere<u8, B> for T {}
                    let _ = <#own as KernelsCannotSeeAnImplThatFitsHere<_, #other>>::move_it_into_the_kernel_module;
                })
            }
            (Origin::Absent | Origin::Rival(_), _) => TokenStream::new(),
            // glam has its swizzles in traits, and generic functions cannot be named alone.
            (Origin::Library(_), Con::Glam(_)) if glam::swizzle(&name.to_string()).is_none() && name != "map" => {
                quote_spanned!(span=> {
                    trait MethodOfGlam { fn #name() {} }
                    impl MethodOfGlam for #owner {}
                    let _ = <#owner>::#name;
                })
            }
            (Origin::Clone, Con::Adt(_)) if self.can_name(&usage.owner) => {
                // An inherent method would hide the trait's.
                quote_spanned!(span=> #private::names::same_function((<#owner>::clone, <#owner as ::core::clone::Clone>::clone));)
            }
            (Origin::Clone, Con::Adt(_)) => {
                // With no type to go by, any other trait in scope that has a `clone` is ambiguous.
                quote_spanned!(span=> let _: fn(&()) = <_>::#name;)
            }
            (Origin::Clone, _) => TokenStream::new(),
            (Origin::Library(_), Con::Generic(index)) if conversion(&name.to_string()).is_some() => {
                // A bound of that name has been confirmed, and may give a literal another type than inference did.
                let bounds =
                    crate::link::bounds(&self.program.item(self.program.root).generics, &self.generics[index].name);
                let other = self.rust_type(&usage.generics[1]);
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

    /// Statements that show a trait to be in scope, and the type to have no inherent item of the same name.
    fn member(&self, usage: &MethodUse, member: &Member, owner: &TokenStream) -> TokenStream {
        let (name, span) = (&usage.name, usage.name.span());
        let private = respan(&self.private, span);
        match member.of {
            _ if member.is_bound || !self.can_name(&usage.owner) => TokenStream::new(),
            Some(Trait::Std(of))
                if usage.generics.iter().all(|ty| self.can_name(ty))
                    && !["Sum", "Product"].contains(&of)
                    && !member.has_inherent =>
            {
                let (path, args) = (
                    respan(std_trait_path(&private, of), span),
                    usage.generics[1..].iter().map(|ty| respan(self.rust_type(ty), span)),
                );
                quote_spanned!(span=> { use #path as _; #private::names::same_function((<#owner>::#name, <#owner as #path<#(#args),*>>::#name)); })
            }
            Some(Trait::Item(id)) => {
                let witness = format_ident!("kernova_{:016x}", id.0, span = span);
                let is_plain = !matches!(usage.owner.con, Con::Slice | Con::Text)
                    && !self.program.item(id).generics.params.iter().any(is_typed);
                let in_scope = is_plain.then(|| quote_spanned!(span=> let _ = <#owner>::#witness;));
                // No trait of the user's is in scope in a module of its own.
                let [open, closed] =
                    [Con::Infer.into(), Type::from(Prim::F32)].map(|ty| self.without_generics(&usage.owner, &ty));
                let alone = open.zip(closed).filter(|_| matches!(usage.owner.con, Con::Adt(_) | Con::Glam(_)) && !member.has_inherent).map(|types| {
                    let [open, closed] = [types.0, types.1].map(|ty| respan(self.rust_type(&ty), span));
                    quote_spanned! {span=>
                        mod kernova_alone {
                            trait ItemOfTheTrait { fn #name() {} }
                            impl<T> ItemOfTheTrait for T {}
                            fn probe() { #private::names::no_inherent((<#open>::#name, <#closed as ItemOfTheTrait>::#name)); }
                        }
                    }
                });
                quote!({ #in_scope #alone })
            }
            _ => TokenStream::new(),
        }
    }

    /// The type with `stand_in` for each type parameter, and 1 for each const parameter, unless that might not meet a bound.
    fn without_generics(&self, ty: &Type, stand_in: &Type) -> Option<Type> {
        let is_bounded = |generics: &syn::Generics| {
            generics.where_clause.is_some() || generics.type_params().any(|param| !param.bounds.is_empty())
        };
        match ty.con {
            Con::Generic(index) if matches!(self.generics[index].kind, GenericKind::Const(_)) => {
                Some(Con::Number(1).into())
            }
            Con::Generic(_) => Some(stand_in.clone()),
            Con::Adt(id) if ty.contains(&Con::is_abstract) && is_bounded(&self.program.item(id).generics) => None,
            con => Some(
                con.of(ty.args.iter().map(|arg| self.without_generics(arg, stand_in)).collect::<Option<Vec<_>>>()?),
            ),
        }
    }

    /// Inference knows all of the type, and it has a name where the probes stand.
    fn can_name(&self, ty: &Type) -> bool {
        !ty.contains(&|con| match con {
            Con::Generic(index) => self.generics[index].name == "_",
            other => matches!(other, Con::Iter | Con::Func | Con::Associated(..) | Con::Opaque(_)),
        }) && !self.has_unit_argument(ty)
    }

    /// Inference gives `()` to an argument that it knows nothing of, which might not meet its bounds.
    fn has_unit_argument(&self, ty: &Type) -> bool {
        matches!(ty.con, Con::Adt(_)) && ty.args.contains(&Type::UNIT)
            || ty.args.iter().any(|arg| self.has_unit_argument(arg))
    }

    /// A struct or an enum, by its key.
    fn adt_type(&self, id: link::ItemId, args: &[Type]) -> TokenStream {
        let (private, generics) = (&self.private, &self.program.item(id).generics);
        let arguments =
            generics.params.iter().filter(|param| is_typed(param)).zip(args).map(|(param, argument)| match param {
                GenericParam::Const(param) => {
                    link::const_argument(private, &param.ty, self.constant(argument, &param.ty.to_token_stream()))
                }
                _ => self.rust_type(argument),
            });
        let lifetime = generics.lifetimes().next().map(|_| quote!(&(),));
        let key = id.key(private, quote!(#lifetime #(#arguments,)*));
        quote!(<#key as #private::Named<_>>::Is)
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
                || matches!(ty.con, Con::Adt(_) | Con::Generic(_) | Con::Associated(..) | Con::Opaque(_))
                    && !self.can_name(ty);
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
            Con::Fragment => quote!(#private::Fragment<#(#args),*>),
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
            Con::NdSlice => {
                let (element, rank) = (argument(&ty.args[0]), self.constant(&ty.args[1], &quote!(usize)));
                quote!(#private::NdSlice<#element, #rank>)
            }
            Con::Glam(_) => {
                let name = format_ident!("{}", glam::name(ty).unwrap_or_else(|| "Vec3".to_owned()));
                quote!(#private::glam::#name)
            }
            _ if !self.can_name(ty) => quote!(()),
            Con::Generic(index) if self.generics[index].name == "Self" => quote!(KernovaSelf),
            Con::Generic(index) => self.generics[index].name.to_token_stream(),
            Con::Adt(id) => self.adt_type(id, &ty.args),
            Con::Infer => quote!(_),
            _ => quote!(()),
        }
    }
}

fn is_typed(param: &GenericParam) -> bool {
    !matches!(param, GenericParam::Lifetime(_))
}
