//! Reads the arguments of a formatting macro, and numbers every value that its string refers to.

use proc_macro2::{Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{LitStr, Token};

use super::Resolver;
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Expr, Message, Piece};

/// The arguments so far, and their names.
struct Arguments {
    span: Span,
    names: Vec<Option<String>>,
    values: Vec<Expr>,
    counts: Vec<usize>,
    /// The position that the next `{}` means.
    next: usize,
}

impl Resolver {
    pub(super) fn message(&mut self, tokens: TokenStream) -> Result<Message> {
        if tokens.is_empty() {
            return Ok(Message::default());
        }
        let parse = |input: ParseStream| {
            let format: LitStr = input.parse()?;
            input.parse::<Option<Token![,]>>()?;
            Ok((format, Punctuated::<syn::Expr, Token![,]>::parse_terminated(input)?))
        };
        let (format, given) = parse.parse2(tokens)?;
        let mut arguments =
            Arguments { span: format.span(), names: Vec::new(), values: Vec::new(), counts: Vec::new(), next: 0 };
        for argument in &given {
            let (name, value) = match argument {
                syn::Expr::Assign(named) => {
                    (Some(quote::ToTokens::to_token_stream(&named.left).to_string()), &*named.right)
                }
                value => (None, value),
            };
            arguments.names.push(name);
            arguments.values.push(self.expr(value)?);
        }
        let format = format.value();
        let (mut pieces, mut rest) = (Vec::new(), format.as_str());
        while let Some(brace) = rest.find(['{', '}']) {
            let (text, from_brace) = rest.split_at(brace);
            pieces.push(Piece::Text(text.to_owned()));
            if from_brace.starts_with("{{") || from_brace.starts_with("}}") {
                pieces.push(Piece::Text(from_brace[..1].to_owned()));
                rest = &from_brace[2..];
                continue;
            }
            let Some((inside, after)) = from_brace.strip_prefix('{').and_then(|inside| inside.split_once('}')) else {
                return fail(arguments.span, "this format string has an unmatched brace");
            };
            let (name, spec) = inside.split_once(':').unwrap_or((inside, ""));
            let spec = self.spec(&mut arguments, spec)?;
            pieces.push(Piece::Argument(self.position(&mut arguments, name.trim())?, spec));
            rest = after;
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Message { pieces, arguments: arguments.values, counts: arguments.counts, to_stderr: false })
    }

    /// Rewrites `width$` and `.*` to positions.
    fn spec(&mut self, arguments: &mut Arguments, spec: &str) -> Result<String> {
        let mut written = String::new();
        for part in spec.split_inclusive('$') {
            let head = part.strip_suffix('$').unwrap_or("");
            let word = &head[head.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()..];
            // A leading zero is a flag.
            let name = if word.len() > 1 { word.strip_prefix('0').unwrap_or(word) } else { word };
            if name.is_empty() {
                written += part;
            } else {
                written += &format!("{}{}$", &head[..head.len() - name.len()], self.count(arguments, name)?);
            }
        }
        if written.contains(".*") {
            written = written.replace(".*", &format!(".{}$", self.count(arguments, "")?));
        }
        Ok(written)
    }

    fn count(&mut self, arguments: &mut Arguments, name: &str) -> Result<usize> {
        self.position(arguments, name).inspect(|&position| arguments.counts.push(position))
    }

    /// The position of the argument with this name or number. An unknown name is captured.
    fn position(&mut self, arguments: &mut Arguments, name: &str) -> Result<usize> {
        let position = if name.is_empty() {
            arguments.next += 1;
            arguments.next - 1
        } else if let Ok(position) = name.parse() {
            position
        } else if let Some(position) = arguments.names.iter().position(|known| known.as_deref() == Some(name)) {
            position
        } else {
            let Ok(mut captured) = syn::parse_str::<syn::Ident>(name) else {
                return fail(arguments.span, format!("`{name}` is not a name that a format string can capture"));
            };
            captured.set_span(arguments.span);
            arguments.names.push(Some(name.to_owned()));
            arguments.values.push(self.expr(&syn::parse_quote!(#captured))?);
            arguments.values.len() - 1
        };
        if position < arguments.values.len() {
            Ok(position)
        } else {
            fail(arguments.span, "this format string needs more arguments")
        }
    }
}
