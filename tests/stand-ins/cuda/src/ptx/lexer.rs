//! Splits PTX into words and punctuation, and drops comments and line directives.

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) text: &'a str,
    pub(super) line: u32,
}

pub(super) fn tokenize(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), source, 1);
    while let Some(first) = rest.chars().next() {
        let through = |start: usize, end: &str| rest[start..].find(end).map_or(rest.len(), |at| start + at + end.len());
        let (len, keep) = match first {
            '/' if rest.starts_with("//") => (through(2, "\n"), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '"' => (through(1, "\""), true),
            // These end with the line, not with a semicolon.
            '.' if matches!(&rest[..word_len(rest)], ".loc" | ".file") => (through(1, "\n"), false),
            '.' | '%' | '$' | '_' | 'a'..='z' | 'A'..='Z' | '0'..='9' => (word_len(rest), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        let (text, after) = rest.split_at(len);
        if keep {
            tokens.push(Token { text, line });
        } else {
            line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        }
        rest = after;
    }
    tokens
}

/// An opcode is one word with its modifiers, but `.reg.b32` is two directives.
fn word_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut len = 1;
    loop {
        len += match bytes[len..] {
            [b':', b':', ..] => 2,
            [b'.', ..] if bytes[0] != b'.' => 1,
            [b'e' | b'E', b'-' | b'+', ..] if bytes[0].is_ascii_digit() && text[..len].contains('.') => 2,
            [b'$' | b'_' | b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9', ..] => 1,
            _ => return len,
        };
    }
}
