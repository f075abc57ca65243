//! Cuts text into the preprocessor's tokens. Host code and skipped lines may hold anything, so only a comment can fail.

use std::rc::Rc;

use crate::syntax::Layout;
use crate::{Position, Result, fail};

const PUNCTUATION: [&str; 24] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=", "##", "::",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Name,
    Number,
    String,
    Character,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub kind: Kind,
    pub text: Rc<str>,
    pub at: Position,
    pub starts_line: bool,
    pub follows_space: bool,
    /// It names a macro inside that macro's own expansion.
    pub is_final: bool,
    /// What the attributes before it ask for.
    pub layout: Layout,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }
}

pub(crate) fn tokens(text: &str, file: usize) -> Result<Vec<Token>> {
    // Lines that end in a backslash are joined. `starts` has the offset at which each line of the file begins.
    let (mut joined, mut starts) = (String::new(), Vec::new());
    for line in text.trim_start_matches('\u{feff}').replace("\r\n", "\n").split(['\n', '\r']) {
        starts.push(joined.len());
        joined.extend(line.trim_end().strip_suffix('\\').map_or([line, "\n"], |line| [line, ""]));
    }
    let (mut rest, mut tokens, mut starts_line, mut follows_space) = (&joined[..], Vec::new(), true, false);
    while let Some(first) = rest.chars().next() {
        let line = starts.partition_point(|&start| start <= joined.len() - rest.len()) as u32;
        let at = Position { file, line, order: 0 };
        let blank = if first.is_whitespace() {
            first.len_utf8()
        } else if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map_or_else(|| fail(at, "this comment has no end"), |end| Ok(end + 4))?
        } else {
            0
        };
        if blank > 0 {
            (rest, starts_line, follows_space) = (&rest[blank..], starts_line || first == '\n', true);
            continue;
        }
        let (kind, len) = next(rest, first);
        tokens.push(Token {
            kind,
            text: rest[..len].into(),
            at,
            starts_line,
            follows_space,
            is_final: false,
            layout: Layout::Natural,
        });
        (rest, starts_line, follows_space) = (&rest[len..], false, false);
    }
    Ok(tokens)
}

/// The kind and the bytes of the token at the start of some text.
fn next(text: &str, first: char) -> (Kind, usize) {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let raw = text.strip_prefix("R\"").and_then(|raw| raw.get(..raw.bytes().take(17).position(|byte| byte == b'(')?));
    if let Some(delimiter) = raw {
        let end = format!("){delimiter}\"");
        return (Kind::Other, text.find(&end).map_or(text.len(), |at| at + end.len()));
    }
    let mut previous = ' ';
    if text.strip_prefix('.').unwrap_or(text).starts_with(|digit: char| digit.is_ascii_digit()) {
        let ends = |letter: char| {
            let is_sign = "+-".contains(letter) && "eEpP".contains(previous);
            previous = letter;
            !(is_word(letter) || ".'".contains(letter) || is_sign)
        };
        (Kind::Number, text.find(ends).unwrap_or(text.len()))
    } else if is_word(first) {
        (Kind::Name, text.find(|letter| !is_word(letter)).unwrap_or(text.len()))
    } else if "\"'".contains(first) {
        let ends = |letter: char| {
            let is_escaped = previous == '\\';
            previous = if is_escaped { ' ' } else { letter };
            letter == '\n' || letter == first && !is_escaped
        };
        match text[1..].find(ends) {
            Some(end) if text[end + 1..].starts_with(first) => {
                (if first == '"' { Kind::String } else { Kind::Character }, end + 2)
            }
            end => (Kind::Other, end.map_or(text.len(), |end| end + 1)),
        }
    } else {
        (
            Kind::Other,
            PUNCTUATION.iter().find(|sign| text.starts_with(**sign)).map_or(first.len_utf8(), |sign| sign.len()),
        )
    }
}
