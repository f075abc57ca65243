//! The values of `threads`, `groups` and `group_size`.

use kernova_schedules::convention::MAX_GROUP_THREADS;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Expr, Ident, parse_quote_spanned};

use super::launcher::Launcher;
use crate::diagnostics::{Result, fail};
use crate::front;
use crate::ir::{Body, Size, SpecConstant, SpecConstantInfo, Ty};
use crate::link::respan;

/// An expression of type `[usize; 3]`, which returns an error where Rust would panic.
pub(super) fn evaluate(private: &TokenStream, kernel: &str, name: &Ident, value: &Expr) -> TokenStream {
    let (attribute, name_text) = (Ident::new("attribute", Span::mixed_site()), name.to_string());
    let mut checked = value.clone();
    Checked { private, attribute: &attribute }.visit_expr_mut(&mut checked);
    let grid = quote_spanned!(value.span()=> #attribute.grid(#checked)?);
    quote!({
        let #attribute = #private::Attribute { kernel: #kernel, name: #name_text };
        #grid
    })
}

/// Rewrites arithmetic and indexing to their checked forms.
struct Checked<'a> {
    private: &'a TokenStream,
    attribute: &'a Ident,
}

impl VisitMut for Checked<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        // `?` would leave the closure, and a constant is evaluated by rustc.
        if matches!(expr, Expr::Closure(_) | Expr::Const(_) | Expr::Repeat(_) | Expr::Path(_)) {
            return;
        }
        let (text, span) = (front::source_text(expr.to_token_stream()), expr.span());
        visit_mut::visit_expr_mut(self, expr);
        let (private, attribute) = (self.private, self.attribute);
        let (result, trouble) = match &*expr {
            Expr::Binary(syn::ExprBinary { left, op, right, .. }) => {
                let (function, trouble) = match op {
                    BinOp::Add(_) => (quote!(add), "overflows"),
                    BinOp::Sub(_) => (quote!(sub), "is negative"),
                    BinOp::Mul(_) => (quote!(mul), "overflows"),
                    BinOp::Div(_) => (quote!(div), "divides by zero"),
                    BinOp::Rem(_) => (quote!(rem), "divides by zero"),
                    _ => return,
                };
                (quote!(#private::Arithmetic::#function(#left, #right)), trouble)
            }
            Expr::Index(syn::ExprIndex { expr: base, index, .. }) => {
                *expr =
                    parse_quote_spanned!(span=> (*#attribute.checked((#base).get(#index), #text, "is out of bounds")?));
                return;
            }
            Expr::MethodCall(syn::ExprMethodCall { receiver, method, args, .. })
                if args.len() == 1 && (method == "div_ceil" || method == "next_multiple_of") =>
            {
                let divisor = Ident::new("divisor", Span::mixed_site());
                let (receiver, argument) = (receiver, &args[0]);
                (
                    quote!(match #argument { 0 => ::core::option::Option::None, #divisor => ::core::option::Option::Some((#receiver).#method(#divisor)) }),
                    "divides by zero",
                )
            }
            _ => return,
        };
        *expr = parse_quote_spanned!(span=> #attribute.checked(#result, #text, #trouble)?);
    }
}

/// The three axes of a `group_size`, with specialization constants in `body` for those that are no literals.
pub(super) fn group_size(
    private: &TokenStream,
    value: &Expr,
    launcher: &Launcher,
    body: &mut Body,
) -> Result<[Size; 3]> {
    let used = words(value.to_token_stream());
    if let Some(word) = used.iter().find(|word| launcher.has_param(word)) {
        return fail(word.span(), format!("`group_size` must be a constant, but `{word}` is known only at launch"));
    }
    let generic = launcher.generics.const_params().any(|param| used.contains(&param.ident));
    let axes: Vec<(&Expr, usize)> = match value {
        Expr::Array(array) if (1..=3).contains(&array.elems.len()) => {
            array.elems.iter().map(|axis| (axis, 0)).collect()
        }
        Expr::Array(_) => return fail(value.span(), "`group_size` is one number, or an array of two or three"),
        // Only a name or a call can stand for an array.
        Expr::Path(_)
        | Expr::Call(_)
        | Expr::Repeat(_)
        | Expr::Field(_)
        | Expr::Block(_)
        | Expr::If(_)
        | Expr::Index(_) => (0..3).map(|along| (value, along)).collect(),
        _ => vec![(value, 0)],
    };
    let (mut sizes, mut threads) = ([Size::Literal(1); 3], 1u64);
    for (size, (axis, along)) in sizes.iter_mut().zip(axes) {
        if let Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) = axis {
            let number: u64 = number.base10_parse()?;
            threads = threads.saturating_mul(number);
            if !(1..=MAX_GROUP_THREADS.into()).contains(&threads) {
                return fail(axis.span(), format!("a group has from 1 to {MAX_GROUP_THREADS} threads"));
            }
            *size = Size::Literal(number as u32);
        } else {
            let function = respan(quote!(#private::group_axis), axis.span());
            let bits = quote_spanned!(axis.span()=> #function(#axis, #along));
            *size = Size::SpecConstant(SpecConstant(body.spec_constants.len() as u32));
            body.spec_constants.push(SpecConstantInfo {
                name: "GROUP_SIZE".to_owned(),
                ty: Ty::U32,
                bits,
                generic,
                input: None,
            });
        }
    }
    Ok(sizes)
}

/// The names in `tokens`, except for fields and methods.
pub(super) fn words(tokens: TokenStream) -> Vec<Ident> {
    let (mut found, mut after_dot) = (Vec::new(), false);
    for token in tokens {
        match &token {
            TokenTree::Ident(word) if !after_dot => found.push(word.clone()),
            TokenTree::Group(group) => found.extend(words(group.stream())),
            _ => {}
        }
        after_dot = matches!(token, TokenTree::Punct(punct) if punct.as_char() == '.');
    }
    found
}
