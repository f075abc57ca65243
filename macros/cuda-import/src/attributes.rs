//! Takes attributes and pragmas out of the preprocessed text, and numbers the tokens that are left.

use crate::Position;
use crate::lexer::Token;
use crate::syntax::Layout;

/// These make another type, so they stay for the parser to refuse.
const KEPT: [&str; 4] = ["vector_size", "ext_vector_type", "mode", "cleanup"];

pub(crate) fn remove(mut tokens: &[Token]) -> Vec<Token> {
    let (mut output, mut layout) = (Vec::new(), Layout::Natural);
    // Whether a `#pragma pack` holds, and the same for each `push`.
    let (mut is_packed, mut pushed) = (false, Vec::new());
    while let [first, rest @ ..] = tokens {
        let len = match (&*first.text, rest.first().map(|next| &*next.text)) {
            ("[", Some("[")) => bracketed(tokens),
            ("__attribute__" | "alignas" | "_Pragma", Some("(")) => 1 + bracketed(rest),
            _ => 0,
        };
        let words = Vec::from_iter(tokens[..len].iter().flat_map(words));
        if len == 0 || len == tokens.len() || words.iter().any(|word| KEPT.contains(word)) {
            for token in &tokens[..len.max(1)] {
                let at = Position { order: output.len() as u32, ..token.at };
                output.push(Token { at, layout: if is_packed { Layout::Unknown } else { layout }, ..token.clone() });
                layout = Layout::Natural;
            }
        } else {
            match words[..] {
                ["Pragma", "pack", "push", ref size @ ..] => {
                    pushed.push(is_packed);
                    is_packed |= !size.is_empty();
                }
                ["Pragma", "pack", "pop"] => is_packed = pushed.pop().unwrap_or(false),
                ["Pragma", "pack", ref size @ ..] => is_packed = !size.is_empty(),
                ["alignas", bytes] | ["attribute", "aligned", bytes] => {
                    layout = layout.max(bytes.parse().map_or(Layout::Unknown, Layout::Aligned));
                }
                _ if words.iter().any(|word| ["alignas", "aligned", "packed"].contains(word)) => {
                    layout = Layout::Unknown
                }
                _ => {}
            }
        }
        tokens = &tokens[len.max(1)..];
    }
    output
}

/// The names and numbers in a token, which may be a string.
fn words(token: &Token) -> impl Iterator<Item = &str> {
    let words = token.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.map(|word| word.trim_matches('_')).filter(|word| !word.is_empty())
}

/// How many tokens the first bracket spans.
fn bracketed(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += i32::from(token.is("(") || token.is("[")) - i32::from(token.is(")") || token.is("]"));
        depth == 0
    };
    tokens.iter().position(closes).map_or(tokens.len(), |at| at + 1)
}
