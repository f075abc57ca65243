//! Lists the numbers inside an item's constants, as the item publishes them and as others read them.
//!
//! A constant that is one number is published at its own index, so that a signature can refer to it
//! without the body. Any other is split into a value, or inside arrays a table, for each number.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::hir::Adt;
use super::infer::{Assumption, TypedSpecConstant};
use super::library::glam;
use super::types::{Con, Glam, Type};
use super::units::{Outcome, Units};
use crate::diagnostics::Failure;
use crate::link::{ItemId, respan};
use crate::scalar::Prim;

#[derive(Default)]
pub(super) struct Published {
    pub values: Vec<TokenStream>,
    pub generic_values: Vec<TokenStream>,
    pub tables: Vec<TokenStream>,
    /// For each specialization constant, the index of each of its numbers in one of the lists above.
    pub numbers: Vec<Vec<usize>>,
}

pub(super) fn publish(
    units: &Units,
    private: &TokenStream,
    spec_constants: &[TypedSpecConstant],
) -> Outcome<Published> {
    let mut published = Published { values: vec![quote!(0); spec_constants.len()], ..Published::default() };
    if spec_constants.iter().any(|typed| typed.spec_constant.generic) {
        published.generic_values = published.values.clone();
    }
    for (index, typed) in spec_constants.iter().enumerate() {
        let mut splitter =
            Splitter { units, private, typed, published: &mut published, numbers: Vec::new(), options: Vec::new() };
        let (spec_constant, tokens) = (&typed.spec_constant, &typed.spec_constant.tokens);
        match (spec_constant.ty.prim(), spec_constant.generic) {
            (Some(prim), generic) => {
                let bits = splitter.bits(prim, tokens);
                splitter.numbers.push(index);
                let list =
                    if generic { &mut splitter.published.generic_values } else { &mut splitter.published.values };
                list[index] = bits;
            }
            (None, false) => splitter.split(&spec_constant.ty, quote!((#tokens)), &[])?,
            (None, true) => {
                return Err(Failure::ours(spec_constant.span, "only one number can depend on a const parameter"));
            }
        }
        let numbers = splitter.numbers;
        published.numbers.push(numbers);
    }
    Ok(published)
}

struct Splitter<'a> {
    units: &'a Units<'a>,
    private: &'a TokenStream,
    typed: &'a TypedSpecConstant,
    published: &'a mut Published,
    numbers: Vec<usize>,
    /// Those that lead to the current part, from the outermost.
    options: Vec<TokenStream>,
}

impl Splitter<'_> {
    /// `arrays` are the ones around `part`, outermost first; array `n` is indexed by `i{n}`.
    fn split(&mut self, ty: &Type, part: TokenStream, arrays: &[TokenStream]) -> Outcome<()> {
        let span = self.typed.spec_constant.span;
        match ty.con {
            Con::Prim(prim) => {
                let bits =
                    self.options.iter().enumerate().rev().fold(self.bits(prim, &part), |bits, (depth, option)| {
                        let name = format_ident!("kernova_part{}", depth + 1);
                        quote!(match #option { ::core::option::Option::Some(#name) => #bits, _ => 0 })
                    });
                let (list, item) = match arrays {
                    [] => (&mut self.published.values, bits),
                    _ => (&mut self.published.tables, table(arrays, bits)),
                };
                self.numbers.push(list.len());
                list.push(item);
                Ok(())
            }
            Con::Ref => self.split(&ty.args[0], quote!((*#part)), arrays),
            Con::Array if !self.options.is_empty() => Err(Failure::ours(
                span,
                "a constant in a kernel cannot have an array inside a variant; write its value in the kernel",
            )),
            Con::Array => {
                let index = index(arrays.len());
                self.split(&ty.args[0], quote!(#part[#index]), &[arrays, &[part]].concat())
            }
            Con::Tuple | Con::Range(_) => self.units.fields(ty)?.iter().try_for_each(|(name, ty)| {
                let member = member(name, span);
                self.split(ty, quote!(#part.#member), arrays)
            }),
            Con::Glam(kind) => {
                let (private, name) =
                    (respan(self.private, span), format_ident!("{}", glam::name(ty).unwrap_or_default(), span = span));
                let count = self.units.fields(ty)?.len().pow(if kind == Glam::Matrix { 2 } else { 1 });
                (0..count).try_for_each(|position| {
                    let component = quote_spanned!(span=> #private::constant::component::<#private::glam::#name, _>(&#part, #position));
                    self.split(&ty.args[0], component, arrays)
                })
            }
            Con::Option => {
                self.split(&Prim::Bool.into(), quote!(#part.is_some()), arrays)?;
                self.split_if_present(&ty.args[0], quote!(#part.as_ref()), arrays)
            }
            Con::Adt(_) => self.split_adt(ty, &part, arrays),
            Con::Generic(_) => Err(Failure::rustc(span, "a constant cannot have a generic type")),
            _ => Err(Failure::ours(
                span,
                "a constant in a kernel is a number, or arrays, tuples and `#[kernel]` types of numbers",
            )),
        }
    }

    fn split_adt(&mut self, ty: &Type, part: &TokenStream, arrays: &[TokenStream]) -> Outcome<()> {
        let Some(unit) = self.units.adt(ty)? else { return Ok(()) };
        let (Adt { tag, variants, .. }, Con::Adt(ItemId(id))) = (unit.adt(), ty.con) else { return Ok(()) };
        let (span, private) = (self.typed.spec_constant.span, respan(self.private, self.typed.spec_constant.span));
        let part = quote_spanned!(span=> #private::constant::of_item::<#id, _>(&#part));
        tag.iter().try_for_each(|&tag| self.split(&tag.into(), quote!(#part.kernova_tag()), arrays))?;
        for (position, variant) in variants.iter().enumerate() {
            for (at, (field, (name, ty))) in
                variant.fields.iter().zip(self.units.variant_fields(ty, position)?).enumerate()
            {
                let (member, accessor) = (member(&name, self.typed.spec_constant.span), accessor(position, at));
                match (tag, field.is_public) {
                    (Some(_), _) => self.split_if_present(&ty, quote!(#part.#accessor()), arrays)?,
                    (None, true) => self.split(&ty, quote!(#part.#member), arrays)?,
                    (None, false) => self.split(&ty, quote!((*#part.#accessor())), arrays)?,
                }
            }
        }
        Ok(())
    }

    /// `option` gives a reference to the part. Where it gives none, the part's numbers are zeros.
    fn split_if_present(&mut self, ty: &Type, option: TokenStream, arrays: &[TokenStream]) -> Outcome<()> {
        self.options.push(option);
        let name = format_ident!("kernova_part{}", self.options.len());
        self.split(ty, quote!((*#name)), arrays)?;
        self.options.pop();
        Ok(())
    }

    fn bits(&self, prim: Prim, value: &TokenStream) -> TokenStream {
        let span = self.typed.spec_constant.span;
        let private = respan(self.private, span);
        let function = match (prim, self.typed.assumption) {
            (Prim::U32, Assumption::Count) => quote!(count),
            (Prim::U32, Assumption::Word) => quote!(assumed::<u32, _>),
            (Prim::I32, Assumption::Word) => quote!(assumed::<i32, _>),
            (Prim::F32, Assumption::Count | Assumption::Word) => quote!(assumed::<f32, _>),
            _ => {
                let ty = prim_type(&private, prim);
                quote!(bits::<#ty>)
            }
        };
        let function = respan(function, span);
        quote_spanned!(span=> #private::constant::#function(#value))
    }
}

/// A Rust type that no name of the user's can hide.
pub(super) fn prim_type(private: &TokenStream, prim: Prim) -> TokenStream {
    let name = format_ident!("{}", prim.name().unwrap_or("f32"));
    if matches!(prim, Prim::F16 | Prim::BF16) { quote!(#private::#name) } else { quote!(::core::primitive::#name) }
}

/// The hidden method that gives a field of a variant, which a struct's private field has too.
pub(crate) fn accessor(variant: usize, field: usize) -> syn::Ident {
    format_ident!("kernova_field_{variant}_{field}")
}

fn member(name: &str, span: Span) -> syn::Member {
    match name.parse() {
        Ok(index) => syn::Member::Unnamed(syn::Index { index, span }),
        Err(_) => syn::Member::Named(syn::Ident::new_raw(name, span)),
    }
}

fn index(depth: usize) -> syn::Ident {
    format_ident!("kernova_i{depth}")
}

/// A constant slice of `bits` for each index of the nested `arrays`.
fn table(arrays: &[TokenStream], bits: TokenStream) -> TokenStream {
    let indices: Vec<_> = (0..arrays.len()).map(index).collect();
    let first_lengths = quote!({ #(let #indices = 0;)* [#(#arrays.len()),*] });
    let fill = arrays.iter().zip(&indices).enumerate().rev().fold(
        quote!(kernova_table[kernova_at] = #bits; kernova_at += 1;),
        |inner, (depth, (array, index))| {
            quote! {
                ::core::assert!(#array.len() == KERNOVA_LENGTHS[#depth], "the rows of a table must have one length");
                let mut #index = 0;
                while #index < KERNOVA_LENGTHS[#depth] {
                    #inner
                    #index += 1;
                }
            }
        },
    );
    let (rank, depths) = (arrays.len(), 0..arrays.len());
    quote!({
        const KERNOVA_LENGTHS: [usize; #rank] = #first_lengths;
        &{
            let (mut kernova_table, mut kernova_at) = ([0u64; 1 #(* KERNOVA_LENGTHS[#depths])*], 0);
            #fill
            kernova_table
        }
    })
}
