//! Tensor types such as `f32[Rows, D]`, which are not Rust types.
//!
//! Before parsing, each becomes the macro type `tensor![f32; Rows, D]`, which is one.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Token, Type};

use crate::diagnostics::{Error, Result, fail};

/// The type of a parameter, of a result or in a `let`.
pub(crate) struct Declared {
    pub element: Ident,
    /// `None` for a scalar.
    pub axes: Option<Vec<AxisDecl>>,
    pub mutable: bool,
    /// `impl Into<f64>` as it was written. Like a literal, such a scalar takes its type from its use.
    pub untyped: Option<Type>,
    pub span: Span,
}

pub(crate) struct AxisDecl {
    /// `..` for the leading shape.
    pub name: String,
    /// It is written `D?`: the host may pass tensors that lack it, and it then has size one.
    pub optional: bool,
    pub size: Option<Expr>,
    pub span: Span,
}

impl Declared {
    /// As [`Declared::parse`], with the form that only a parameter can have.
    pub fn parse_param(ty: &Type) -> Result<Declared> {
        let Type::ImplTrait(bounds) = unwrapped_type(ty) else { return Declared::parse(ty) };
        if *bounds != syn::parse_quote!(impl Into<f64>) {
            return Err(Error::new_spanned(ty, "the only `impl` that a graph takes is `impl Into<f64>`"));
        }
        let (span, untyped) = (ty.span(), Some(ty.clone()));
        Ok(Declared { element: Ident::new("f64", span), axes: None, mutable: false, untyped, span })
    }

    /// As the runtime takes them.
    pub fn axis_names(&self) -> impl Iterator<Item = String> {
        self.axes.iter().flatten().map(|axis| format!("{}{}", axis.name, if axis.optional { "?" } else { "" }))
    }

    pub fn parse(ty: &Type) -> Result<Declared> {
        match unwrapped_type(ty) {
            Type::Path(path) if path.qself.is_none() && path.path.segments.iter().all(|s| s.arguments.is_none()) => {
                let element = path.path.segments.iter().next_back().map(|last| last.ident.clone());
                let element = element.ok_or_else(|| Error::new_spanned(ty, "expected a type"))?;
                Ok(Declared { span: element.span(), element, axes: None, mutable: false, untyped: None })
            }
            Type::Macro(tensor) if tensor.mac.path.segments.last().is_some_and(|last| last.ident == "tensor") => {
                tensor.mac.parse_body_with(tensor_type)
            }
            Type::Reference(reference) => match (Declared::parse(&reference.elem), reference.mutability) {
                (Ok(declared), Some(_)) if declared.axes.is_some() => Ok(Declared { mutable: true, ..declared }),
                (Ok(declared), None) if declared.axes.is_some() => {
                    fail(reference.and_token.span, "remove this `&`: callers pass tensors by reference anyway")
                }
                (Err(error), _) if matches!(unwrapped_type(&reference.elem), Type::Macro(_)) => Err(error),
                _ => Err(unknown_type(ty)),
            },
            _ => Err(unknown_type(ty)),
        }
    }
}

fn unknown_type(ty: &Type) -> Error {
    Error::new_spanned(ty, "expected a tensor such as `f32[N, D]` or `&mut f32[N]`, or a number such as `f32`")
}

pub(crate) fn unwrapped_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => unwrapped_type(&group.elem),
        Type::Paren(paren) => unwrapped_type(&paren.elem),
        other => other,
    }
}

fn tensor_type(input: ParseStream) -> Result<Declared> {
    let element = Declared::parse(&input.parse()?)?;
    input.parse::<Token![;]>()?;
    let axes: Vec<AxisDecl> = input.parse_terminated(AxisDecl::parse, Token![,])?.into_iter().collect();
    for (position, axis) in axes.iter().enumerate() {
        if axes[..position].iter().any(|earlier| earlier.name == axis.name) {
            let message = format!("`{}` appears twice in this type; give each axis a name of its own", axis.name);
            return fail(axis.span, message);
        }
    }
    if let Some(second) = axes.iter().filter(|axis| axis.optional).nth(1) {
        return fail(second.span, "only one axis of a type can have a `?`");
    }
    Ok(Declared { axes: Some(axes), ..element })
}

impl Parse for AxisDecl {
    fn parse(input: ParseStream) -> Result<Self> {
        if let Some(dots) = input.parse::<Option<Token![..]>>()? {
            return Ok(AxisDecl { name: "..".to_owned(), optional: false, size: None, span: dots.span() });
        }
        if !input.peek(Ident) {
            return Err(input.error("expected the name of a dimension; to fix its size, write `Xyz = 3`"));
        }
        let name: Ident = input.parse()?;
        let optional = input.parse::<Option<Token![?]>>()?.is_some();
        let size = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        Ok(AxisDecl { name: name.to_string(), optional, size, span: name.span() })
    }
}

/// Rewrites the tensor types of one function.
pub(super) fn mark_tensor_types(function: TokenStream) -> TokenStream {
    rewrite(function, Place::Signature)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Signature,
    Expression,
    /// Between `let` and its `=`.
    Pattern,
}

fn rewrite(tokens: TokenStream, mut place: Place) -> TokenStream {
    let mut output: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let group = match token {
            TokenTree::Group(group) => group,
            other => {
                place = match &other {
                    TokenTree::Ident(word) if place == Place::Expression && word == "let" => Place::Pattern,
                    TokenTree::Punct(mark) if place == Place::Pattern && matches!(mark.as_char(), '=' | ';') => {
                        Place::Expression
                    }
                    _ => place,
                };
                output.push(other);
                continue;
            }
        };
        let inside = match group.delimiter() {
            Delimiter::Brace => Place::Expression,
            Delimiter::Parenthesis => place,
            Delimiter::Bracket if place != Place::Expression && output.last().is_some_and(is_element) => {
                let (element, axes) = (output.pop(), group.stream());
                output.extend(quote_spanned!(group.span()=> tensor![#element; #axes]));
                continue;
            }
            Delimiter::Bracket | Delimiter::None => {
                output.push(group.into());
                continue;
            }
        };
        let mut rewritten = Group::new(group.delimiter(), rewrite(group.stream(), inside));
        rewritten.set_span(group.span());
        output.push(rewritten.into());
    }
    output.into_iter().collect()
}

fn is_element(token: &TokenTree) -> bool {
    match token {
        TokenTree::Ident(word) => word != "mut" && word != "let",
        TokenTree::Group(group) => group.delimiter() == Delimiter::None,
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    }
}
