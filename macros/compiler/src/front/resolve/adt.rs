//! Resolves structs and enums, with their layout and what they derive.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Claim, Resolver, member_name, starts_in_std};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Adt, Discriminant, FieldInfo, VariantInfo};
use crate::front::types::Con;
use crate::scalar::Prim;

const TOO_LARGE: &str = "this discriminant does not fit an `i32`; give the enum `#[repr(u32)]` or `#[repr(i64)]`";
const DERIVES: [&str; 7] = ["Copy", "Clone", "PartialEq", "PartialOrd", "Ord", "Default", "Debug"];

/// What the `repr` attributes of a type say.
struct Repr {
    is_c: bool,
    tag: Option<Prim>,
    align: u32,
}

/// The layout of an enum, which is fixed so that the host and each device agree on it.
pub(crate) struct EnumLayout {
    pub tag: Prim,
    pub is_c: bool,
    /// The attribute that fixes it, unless the user has written one.
    pub added_repr: TokenStream,
    /// For each variant, a constant expression of the tag's type.
    pub discriminants: Vec<TokenStream>,
    /// Items that compile only if the tag holds each discriminant.
    pub checks: TokenStream,
    literals: Vec<Option<i128>>,
}

impl Repr {
    fn of(attributes: &[syn::Attribute]) -> Result<Repr> {
        let mut repr = Repr { is_c: false, tag: None, align: 1 };
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
            attribute.parse_nested_meta(|meta| {
                let name = meta.path.get_ident().map(syn::Ident::to_string).unwrap_or_default();
                match (&name[..], Prim::from_name(&name)) {
                    ("C" | "transparent", _) => repr.is_c = true,
                    ("align", _) => {
                        let content;
                        syn::parenthesized!(content in meta.input);
                        repr.align = repr.align.max(content.parse::<syn::LitInt>()?.base10_parse()?);
                    }
                    (_, Some(Prim::Usize | Prim::Isize)) => {
                        return Err(
                            meta.error("this has another size in a kernel than on the host; use `u32` or `i32`")
                        );
                    }
                    (_, Some(prim)) => repr.tag = Some(prim),
                    _ => return Err(meta.error("a `#[kernel]` type has C's layout; remove this")),
                }
                Ok(())
            })?;
        }
        Ok(repr)
    }
}

impl EnumLayout {
    pub fn of(item: &syn::ItemEnum) -> Result<EnumLayout> {
        let Repr { is_c, tag: given, .. } = Repr::of(&item.attrs)?;
        if item.variants.is_empty() {
            return fail(item.ident.span(), "an enum in a kernel needs a variant");
        } else if let Some(attribute) =
            item.attrs.iter().find(|attribute| quote!(#attribute).to_string().contains("repr(transparent"))
        {
            return fail(attribute.span(), "an enum in a kernel has a tag; remove this");
        }
        // Only `repr(C)` leaves discriminants their type `isize`.
        let has_fields = item.variants.iter().any(|variant| !matches!(variant.fields, syn::Fields::Unit));
        let (tag, added_repr) = match (given, is_c) {
            (Some(tag), _) => (tag, quote!()),
            (None, true) => (Prim::I32, quote!()),
            (None, false) if has_fields => (Prim::U32, quote!(#[repr(u32)])),
            (None, false) => (Prim::I32, quote!(#[repr(C)])),
        };
        let [tag_name, written] =
            [Some(tag), given].map(|prim| format_ident!("{}", prim.and_then(Prim::name).unwrap_or("isize")));
        let (mut base, mut offset, mut discriminants, mut literals) = (None, 0, Vec::new(), Vec::new());
        let mut checks = TokenStream::new();
        for variant in &item.variants {
            if let Some((_, value)) = &variant.discriminant {
                (base, offset) = literal(value).map_or((Some(value), 0), |number| (None, number));
            }
            let (number, start) = (Literal::i128_suffixed(offset), base.iter());
            let value = quote!((#({ const KERNOVA_TAG: #written = #start; KERNOVA_TAG as i128 } +)* #number));
            if given.is_none() && (base.is_some() || i32::try_from(offset).is_err()) {
                let fits = quote!(#value as #tag_name as i128 == #value);
                checks.extend(quote_spanned!(variant.ident.span()=> const _: () = ::core::assert!(#fits, #TOO_LARGE);));
            }
            discriminants.push(quote!(#value as #tag_name));
            literals.push(base.is_none().then_some(offset));
            offset += 1;
        }
        Ok(EnumLayout { tag, is_c, added_repr, discriminants, checks, literals })
    }
}

fn literal(value: &syn::Expr) -> Option<i128> {
    match value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => {
            number.base10_parse::<u64>().ok().map(i128::from)
        }
        syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Neg(_), expr, .. }) => literal(expr).map(|number| -number),
        _ => None,
    }
}

impl Resolver {
    pub(super) fn structure(&mut self, item: &syn::ItemStruct) -> Result<Adt> {
        let variant = |this: &mut Self| Ok(vec![this.fields(&item.ident, &item.fields, Discriminant::Literal(0))?]);
        self.adt(&item.ident, &item.attrs, &item.generics, variant)
    }

    pub(super) fn enumeration(&mut self, item: &syn::ItemEnum) -> Result<Adt> {
        let layout = EnumLayout::of(item)?;
        let variant = |this: &mut Self, (position, variant): (usize, &syn::Variant)| {
            let (name, tokens) = (&variant.ident, &layout.discriminants[position]);
            let discriminant = match layout.literals[position] {
                Some(number) => Discriminant::Literal(number),
                None => Discriminant::SpecConstant(this.spec_constant(
                    &name.to_string(),
                    tokens,
                    name.span(),
                    layout.tag.into(),
                )?),
            };
            Ok(VariantInfo {
                is_default: !variant.attrs.is_empty(),
                ..this.fields(name, &variant.fields, discriminant)?
            })
        };
        let variants = |this: &mut Self| item.variants.iter().enumerate().map(|each| variant(this, each)).collect();
        Ok(Adt { tag: Some(layout.tag), ..self.adt(&item.ident, &item.attrs, &item.generics, variants)? })
    }

    fn adt(
        &mut self,
        name: &syn::Ident,
        attributes: &[syn::Attribute],
        generics: &syn::Generics,
        variants: impl FnOnce(&mut Self) -> Result<Vec<VariantInfo>>,
    ) -> Result<Adt> {
        self.declare_generics(generics, false)?;
        let (variants, Repr { is_c, align, .. }, mut derives) = (variants(self)?, Repr::of(attributes)?, Vec::new());
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("derive")) {
            attribute.parse_nested_meta(|meta| {
                let last =
                    meta.path.segments.last().filter(|_| meta.path.get_ident().is_some() || starts_in_std(&meta.path));
                let found = DERIVES.into_iter().find(|name| last.is_some_and(|last| last.ident == name));
                // Another `Debug` could change only how a value is printed.
                if found.is_some_and(|name| name != "Debug" && name != "Copy") {
                    self.claim(Claim::Derive, &meta.path);
                }
                derives.extend(found);
                Ok(())
            })?;
        }
        // The instances of a generic one are probed where they are cloned.
        if derives.contains(&"Clone") && generics.params.is_empty() {
            self.claim(Claim::Clone, &name.clone().into());
        }
        Ok(Adt { variants, tag: None, is_c, align, derives })
    }

    fn fields(&mut self, name: &syn::Ident, fields: &syn::Fields, discriminant: Discriminant) -> Result<VariantInfo> {
        let mut resolved = Vec::new();
        for (member, field) in fields.members().zip(fields) {
            let (ty, is_public) = (self.ty(&field.ty)?, matches!(field.vis, syn::Visibility::Public(_)));
            if ty.con == Con::NdSlice {
                return fail(field.ty.span(), "hold a reference to the `NdSlice`");
            }
            resolved.push(FieldInfo { name: member_name(&member), ty, is_public });
        }
        let is_unit = matches!(fields, syn::Fields::Unit);
        Ok(VariantInfo { name: name.to_string(), fields: resolved, is_unit, is_default: false, discriminant })
    }
}
