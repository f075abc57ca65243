//! Has rustc confirm the names of types in a graph, and see each of its `unsafe` blocks.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use syn::{Generics, Ident, Path};

use crate::front::{self, Claim};
use crate::scalar::Prim;

/// Items that stand beside the graph, whose tokens are `source`.
pub(crate) fn confirm(krate: &TokenStream, generics: &Generics, source: TokenStream) -> TokenStream {
    let mut found = Found::default();
    found.scan(source);
    found.types.retain(|path| !generics.type_params().any(|param| path.is_ident(&param.ident)));
    let mut tokens = front::confirm(krate, &found.types.into_iter().map(Claim::Type).collect::<Vec<_>>());
    // So that `#![forbid(unsafe_code)]` covers graphs.
    let blocks = found.unsafe_blocks;
    tokens.extend(
        (!blocks.is_empty())
            .then(|| quote!(#[allow(unused_unsafe, clippy::restriction)] const _: () = { #(#blocks)* };)),
    );
    tokens
}

#[derive(Default)]
struct Found {
    types: Vec<Path>,
    /// Each without its contents.
    unsafe_blocks: Vec<TokenStream>,
}

impl Found {
    /// Tensor types are no Rust syntax, so this reads tokens.
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let is_colons = |at: usize| matches!(tokens.get(at..at + 2), Some([TokenTree::Punct(a), TokenTree::Punct(b)]) if [a.as_char(), b.as_char()] == [':'; 2]);
        for (at, token) in tokens.iter().enumerate() {
            match (token, tokens.get(at + 1)) {
                (TokenTree::Group(group), _) => self.scan(group.stream()),
                (TokenTree::Ident(word), Some(TokenTree::Group(block))) if word == "unsafe" => {
                    let mut empty = Group::new(Delimiter::Brace, TokenStream::new());
                    empty.set_span(block.span());
                    self.unsafe_blocks.push(quote!(#word #empty));
                }
                (TokenTree::Ident(word), _) if is_number_type(word) => {
                    let mut start = at;
                    while start >= 2 && is_colons(start - 2) {
                        let continues = start >= 3 && matches!(tokens[start - 3], TokenTree::Ident(_));
                        start -= 2 + usize::from(continues);
                    }
                    // In `std::f32::consts::PI` it is a module.
                    let path = syn::parse2(tokens[start..=at].iter().cloned().collect()).ok();
                    let path = path.filter(|path| (start == at || !is_colons(at + 1)) && !self.types.contains(path));
                    self.types.extend(path);
                }
                _ => {}
            }
        }
    }
}

fn is_number_type(word: &Ident) -> bool {
    Prim::from_name(&word.to_string()).is_some()
}
