//! The macros of `std` that work in a kernel.

use proc_macro2::{Delimiter, Spacing, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Token, parse_quote_spanned};

use super::{Claim, Resolver};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Expr, ExprKind, Message, Piece, Stmt};
use crate::scalar::Prim;

impl Resolver {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Result<Expr> {
        let Some(last) = call.path.segments.last() else { return fail(call.span(), "expected a macro") };
        let (name, span, tokens) = (last.ident.to_string(), last.ident.span(), call.tokens.clone());
        // The claims of an item that is refused are dropped.
        self.claim(Claim::Macro, &call.path);
        let kind = match name.as_str() {
            "panic" => self.panic(tokens, "explicit panic", false)?,
            "unreachable" => self.panic(tokens, "internal error: entered unreachable code", true)?,
            "todo" => self.panic(tokens, "not yet implemented", true)?,
            "unimplemented" => self.panic(tokens, "not implemented", true)?,
            "print" | "println" | "eprint" | "eprintln" => {
                let mut message = Message { to_stderr: name.starts_with('e'), ..self.message(tokens)? };
                message.pieces.extend(name.ends_with("ln").then(|| Piece::Text("\n".to_owned())));
                ExprKind::Print(message)
            }
            "dbg" => return self.debug(tokens, span),
            "assert" => self.assertion(tokens, span)?,
            "assert_eq" => return self.comparison(tokens, span, "==", quote!(==)),
            "assert_ne" => return self.comparison(tokens, span, "!=", quote!(!=)),
            // A kernel computes what a release build computes.
            "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => ExprKind::Tuple(Vec::new()),
            "matches" => {
                let (value, arm) = first_argument(tokens)?;
                let mut arm: Vec<_> = arm.into_iter().collect();
                arm.pop_if(|last| matches!(last, TokenTree::Punct(punct) if punct.as_char() == ','));
                return self
                    .expr(&syn::parse2(quote_spanned!(span=> match (#value) { #(#arm)* => true, _ => false }))?);
            }
            "cfg" => ExprKind::SpecConstant(self.spec_constant("CFG", call, span, Prim::Bool.into())?),
            "vec" | "format" => return fail(span, "kernels cannot allocate; use an array"),
            _ => {
                let message = format!("a kernel cannot see inside `{name}!`; write it as a `#[kernel]` function");
                return fail(span, message);
            }
        };
        Ok(self.node(span, kind))
    }

    /// Without a message the text is `default`, which with `prefixed` also comes before a message.
    fn panic(&mut self, tokens: TokenStream, default: &str, prefixed: bool) -> Result<ExprKind> {
        let prefix = match (tokens.is_empty(), prefixed) {
            (true, _) => default.to_owned(),
            (false, true) => format!("{default}: "),
            (false, false) => String::new(),
        };
        let mut message = self.message(tokens)?;
        message.pieces.insert(0, Piece::Text(prefix));
        Ok(ExprKind::Panic(message))
    }

    fn assertion(&mut self, tokens: TokenStream, span: Span) -> Result<ExprKind> {
        let (condition, message) = first_argument(tokens)?;
        let text = format!("assertion failed: {}", source_text(condition.to_token_stream()));
        let condition = self.expr(&condition)?;
        let panic = self.panic(message, &text, false)?;
        Ok(self.unless(condition, panic, span))
    }

    fn debug(&mut self, tokens: TokenStream, span: Span) -> Result<Expr> {
        let place = format!("[{}:{}:{}]", span.file(), span.start().line, span.start().column + 1);
        let print =
            |pieces, arguments| ExprKind::Print(Message { pieces, arguments, counts: Vec::new(), to_stderr: true });
        let given = Punctuated::<syn::Expr, Token![,]>::parse_terminated.parse2(tokens)?;
        let show = |expr: &syn::Expr| {
            self.scoped(|this| {
                let (value, name) = (this.expr(expr)?, syn::Ident::new("kernova_shown", span));
                let pattern = this.pattern(&syn::parse_quote!(#name), false)?;
                let (shown, tail) = (this.expr(&syn::parse_quote!(#name))?, this.expr(&syn::parse_quote!(#name))?);
                let heading = Piece::Text(format!("{place} {} = ", source_text(expr.to_token_stream())));
                let line = print(
                    vec![heading, Piece::Argument(0, "#?".to_owned()), Piece::Text("\n".to_owned())],
                    vec![shown],
                );
                let stmts =
                    vec![Stmt::Let { pattern, value: Some(value), otherwise: None }, Stmt::Expr(this.node(span, line))];
                Ok(this.node(span, ExprKind::Block(stmts, Some(Box::new(tail)))))
            })
        };
        let mut values = given.iter().map(show).collect::<Result<Vec<_>>>()?;
        Ok(match values.len() {
            0 => self.node(span, print(vec![Piece::Text(place + "\n")], Vec::new())),
            1 => values.remove(0),
            _ => self.node(span, ExprKind::Tuple(values)),
        })
    }

    fn unless(&mut self, condition: Expr, panic: ExprKind, span: Span) -> ExprKind {
        let failed = self.node(condition.span, ExprKind::Not(Box::new(condition)));
        ExprKind::If(Box::new(failed), Box::new(self.node(span, panic)), None)
    }

    fn comparison(&mut self, tokens: TokenStream, span: Span, symbol: &str, operator: TokenStream) -> Result<Expr> {
        let (left, rest) = first_argument(tokens)?;
        let (right, message) = first_argument(rest)?;
        self.scoped(|this| {
            let value = this.expr(&parse_quote_spanned!(span=> (&(#left), &(#right))))?;
            let pattern = this.pattern(&parse_quote_spanned!(span=> (kernova_left, kernova_right)), false)?;
            let condition = this.expr(&parse_quote_spanned!(span=> kernova_left #operator kernova_right))?;
            let heading =
                format!("assertion `left {symbol} right` failed{}", if message.is_empty() { "" } else { ": " });
            let Message { mut pieces, mut arguments, counts, to_stderr } = this.message(message)?;
            pieces.insert(0, Piece::Text(heading));
            for (label, name) in [("\n  left: ", "kernova_left"), ("\n right: ", "kernova_right")] {
                pieces.extend([Piece::Text(label.to_owned()), Piece::Argument(arguments.len(), "?".to_owned())]);
                let name = syn::Ident::new(name, span);
                arguments.push(this.expr(&syn::parse_quote!(#name))?);
            }
            let check = this.unless(condition, ExprKind::Panic(Message { pieces, arguments, counts, to_stderr }), span);
            let check = Box::new(this.node(span, check));
            let bind = Stmt::Let { pattern, value: Some(value), otherwise: None };
            Ok(this.node(span, ExprKind::Block(vec![bind], Some(check))))
        })
    }
}

/// An expression, and whatever follows its comma.
fn first_argument(tokens: TokenStream) -> Result<(syn::Expr, TokenStream)> {
    let parse = |input: ParseStream| {
        let first = input.parse()?;
        input.parse::<Option<Token![,]>>()?;
        Ok((first, input.parse()?))
    };
    parse.parse2(tokens)
}

/// Tokens as they were written, with a space wherever the source has a gap.
pub(crate) fn source_text(tokens: TokenStream) -> String {
    let (mut text, mut end) = (String::new(), None);
    for token in tokens {
        if end.is_some_and(|end| end != token.span().start()) {
            text.push(' ');
        }
        // The characters of an operator may share one span.
        let is_joined = matches!(&token, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
        end = (!is_joined).then(|| token.span().end());
        text += &match &token {
            TokenTree::Group(group) => match (group.delimiter(), source_text(group.stream())) {
                (Delimiter::Parenthesis, inner) => format!("({inner})"),
                (Delimiter::Bracket, inner) => format!("[{inner}]"),
                (Delimiter::Brace, inner) => format!("{{ {inner} }}"),
                (Delimiter::None, inner) => inner,
            },
            other => other.to_string(),
        };
    }
    text
}
