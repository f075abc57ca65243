//! Tensor types such as `f32[Rows, D]`, which are not Rust types.
//!
//! Before parsing, each becomes the macro type `tensor![f32; Rows, D]`, which is one.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Expr, Generics, Ident, Token, Type};

use crate::diagnostics::{Error, Result, fail};

/// The type of a parameter, of a result or in a `let`.
#[derive(Clone)]
pub(crate) struct Declared {
    /// The end of the path.
    pub element: Ident,
    pub path: syn::Path,
    pub is_struct: bool,
    /// `None` for a scalar, and for a struct that keeps its own names.
    pub axes: Option<Vec<AxisDecl>>,
    pub mutable: bool,
    /// `impl Into<f64>` as it was written. Like a literal, such a scalar takes its type from its use.
    pub untyped: Option<Type>,
    pub span: Span,
}

#[derive(Clone)]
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
    pub fn parse_param(ty: &Type, generics: &Generics) -> Result<Declared> {
        let Type::ImplTrait(bounds) = unwrapped_type(ty) else {
            let declared = Declared::parse(ty)?.among(generics);
            return if declared.mutable && declared.axes.is_none() && !declared.is_struct { Err(unknown_type(ty)) } else { Ok(declared) };
        };
        if *bounds != syn::parse_quote!(impl Into<f64>) {
            return Err(Error::new_spanned(ty, "the only `impl` that a graph takes is `impl Into<f64>`"));
        }
        Ok(Declared { untyped: Some(ty.clone()), ..Declared::parse(&syn::parse_quote_spanned!(ty.span()=> f64))? })
    }

    /// The same in an item with these generics, whose type parameters are no structs.
    pub fn among(self, generics: &Generics) -> Declared {
        Declared { is_struct: self.is_struct && generics.type_params().all(|param| param.ident != self.element), ..self }
    }

    /// As the runtime takes them.
    pub fn axis_names(&self) -> impl Iterator<Item = String> {
        self.axes.iter().flatten().map(|axis| format!("{}{}", axis.name, if axis.optional { "?" } else { "" }))
    }

    pub fn parse(ty: &Type) -> Result<Declared> {
        match unwrapped_type(ty) {
            Type::Path(syn::TypePath { qself: None, path, .. }) => {
                let last = path.segments.last().ok_or_else(|| Error::new_spanned(ty, "expected a type"))?;
                let (element, is_struct) = (last.ident.clone(), last.ident.to_string().starts_with(char::is_uppercase));
                if !last.arguments.is_none() && (!is_struct || ["Tensor", "Vec", "Option"].iter().any(|known| element == known)) {
                    return Err(unknown_type(ty));
                }
                Ok(Declared { span: element.span(), element, path: path.clone(), is_struct, axes: None, mutable: false, untyped: None })
            }
            Type::Macro(tensor) if tensor.mac.path.segments.last().is_some_and(|last| last.ident == "tensor") => {
                let (mut declared, mut path) = (tensor.mac.parse_body_with(tensor_type)?, tensor.mac.path.clone());
                path.segments.pop();
                path.segments.extend(declared.path.segments);
                // `T[N]` is more likely a type parameter that was not declared.
                (declared.path, declared.is_struct) = (path, declared.is_struct && declared.element.to_string().len() > 1);
                Ok(declared)
            }
            Type::Reference(reference) => match (Declared::parse(&reference.elem), reference.mutability) {
                (Ok(declared), Some(_)) if declared.axes.is_some() || declared.is_struct => Ok(Declared { mutable: true, ..declared }),
                (Ok(declared), None) if declared.axes.is_some() || declared.is_struct => {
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

/// The same for a struct.
pub(super) fn mark_field_types(structure: TokenStream) -> TokenStream {
    rewrite(structure, Place::Struct)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Struct,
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
            Delimiter::Brace if place == Place::Struct => Place::Signature,
            Delimiter::Brace => Place::Expression,
            Delimiter::Parenthesis => place,
            Delimiter::Bracket if place != Place::Expression && element_start(&output).is_some() => {
                let (element, axes) = (output.split_off(element_start(&output).unwrap_or(0)), group.stream());
                output.extend(quote_spanned!(group.span()=> tensor![#(#element)*; #axes]));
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

/// Where the type begins with which these tokens end, without the path before it.
fn element_start(tokens: &[TokenTree]) -> Option<usize> {
    let is_sign = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign);
    let name = match tokens {
        [.., before, last] if is_sign(last, '>') && !is_sign(before, '-') => tokens.iter().rposition(|token| is_sign(token, '<'))?,
        _ => tokens.len(),
    };
    name.checked_sub(1).filter(|&start| match &tokens[start] {
        TokenTree::Ident(word) => word != "mut" && word != "let",
        TokenTree::Group(group) => group.delimiter() == Delimiter::None,
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}
