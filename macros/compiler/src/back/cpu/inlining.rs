//! The attribute that marks the runtime's vector code for inlining.
//!
//! Vector code gets its instruction set from the kernel that it is inlined into, so an optimised
//! build must inline all of it. An unoptimised build compiles much faster if it inlines none.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;

/// Marks a function, or each function with a body in an `impl` or a trait.
pub fn inline_in_release(item: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    if !tokens.iter().any(is_fn)
        && let Some(TokenTree::Group(members)) = tokens.last_mut()
    {
        let span = members.span();
        *members = Group::new(Delimiter::Brace, mark(members.stream()));
        members.set_span(span);
        return tokens.into_iter().collect();
    }
    mark(tokens.into_iter().collect())
}

/// An item ends with a semicolon or with braces.
fn mark(items: TokenStream) -> TokenStream {
    let (mut marked, mut item) = (TokenStream::new(), Vec::new());
    for token in items {
        let has_body = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        let is_last = has_body || matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ';');
        item.push(token);
        if has_body && item.iter().any(is_fn) {
            marked.extend(quote!(#[cfg_attr(not(debug_assertions), inline(always))]));
        }
        if is_last {
            marked.extend(item.drain(..));
        }
    }
    marked.extend(item);
    marked
}

fn is_fn(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Ident(name) if name == "fn")
}
