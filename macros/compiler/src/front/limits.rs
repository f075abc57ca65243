//! Refuses input that is too deep to parse, before anything recurses on it.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::diagnostics::{Result, fail};

/// In operators. Debug builds of the parser and the front end fit this depth into rustc's stack.
const MAX_DEPTH: usize = 1024;

/// A bracket needs about as much stack as this many operators.
const BRACKET: usize = 8;

/// Bounds the depth of any syntax tree for `tokens`. Each operator of a list item or statement may
/// add a level, and so does each enclosing bracket.
pub fn check_depth(tokens: TokenStream) -> Result<()> {
    depth(tokens, 0).map(|_| ())
}

/// The depth that `tokens` add to `outer`.
fn depth(tokens: TokenStream, outer: usize) -> Result<usize> {
    let (mut deepest, mut operators, mut inner, mut after_block) = (0, 0, 0, false);
    // The commas of generic arguments do not end an item.
    let mut open_lists = 0usize;
    for token in tokens {
        let continues = match &token {
            TokenTree::Ident(word) => word == "else" || word == "as",
            TokenTree::Punct(punct) => !matches!(punct.as_char(), '\'' | '#'),
            TokenTree::Group(_) | TokenTree::Literal(_) => false,
        };
        if std::mem::take(&mut after_block) && !continues {
            (operators, inner, open_lists) = (0, 0, 0);
        }
        match &token {
            TokenTree::Punct(punct) => match punct.as_char() {
                ';' => (operators, inner, open_lists) = (0, 0, 0),
                ',' => (operators, inner) = (open_lists.min(operators), 0),
                '<' => {
                    operators += 1;
                    open_lists += 1;
                }
                '>' => open_lists = open_lists.saturating_sub(1),
                ':' | '\'' => {}
                _ => operators += 1,
            },
            TokenTree::Ident(word) => {
                let nests = ["if", "as", "match", "while", "for", "return", "break", "let"];
                operators += usize::from(nests.iter().any(|keyword| word == keyword));
            }
            TokenTree::Group(group) if outer + BRACKET <= MAX_DEPTH => {
                inner = inner.max(BRACKET + depth(group.stream(), outer + BRACKET)?);
                operators += 1;
                after_block = group.delimiter() == Delimiter::Brace;
            }
            TokenTree::Group(_) => inner = BRACKET,
            TokenTree::Literal(_) => {}
        }
        deepest = deepest.max(operators + inner);
        if outer + deepest > MAX_DEPTH {
            return fail(token.span(), "this expression is too deep or too long; give parts of it names with `let`");
        }
    }
    Ok(deepest)
}
