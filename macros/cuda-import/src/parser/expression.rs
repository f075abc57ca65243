//! Expressions and literals.

use super::Parser;
use crate::lexer::Kind;
use crate::namespaces::split;
use crate::syntax::Scalar::{Bool, F32, F64, I8, I32, I64, U32, U64};
use crate::syntax::{Declaration, Expr, ExprKind, Written};
use crate::{Result, fail};

/// From the loosest to the tightest.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const SHIFTS: usize = 7;
const COMPOUND: [&str; 11] = ["", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"];

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let mut expr = parser.assignment()?;
            while parser.eat(",") {
                parser.deepen(1)?;
                expr = Expr { at: expr.at, kind: ExprKind::Binary(",", expr.into(), parser.assignment()?.into()) };
            }
            Ok(expr)
        })
    }

    pub(super) fn assignment(&mut self) -> Result<Expr> {
        let at = self.here();
        if self.eat("{") {
            return Ok(Expr { at, kind: ExprKind::List(self.list("}", Self::assignment)?) });
        }
        let left = self.binary(0)?;
        let kind = if self.eat("?") {
            let then = self.expression()?;
            self.expect(":")?;
            ExprKind::Choice(left.into(), then.into(), self.nested(Self::assignment)?.into())
        } else if let Some(sign) = COMPOUND.into_iter().find(|&sign| self.peek(0).strip_suffix('=') == Some(sign)) {
            self.skip();
            ExprKind::Assign(sign, left.into(), self.nested(Self::assignment)?.into())
        } else {
            return Ok(left);
        };
        Ok(Expr { at, kind })
    }

    pub(super) fn template_argument(&mut self) -> Result<Expr> {
        if self.has_type(0) {
            Ok(Expr { at: self.here(), kind: ExprKind::Type(self.type_name()?) })
        } else {
            self.binary(SHIFTS)
        }
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr> {
        let (depth, mut left) = (self.depth, self.unary()?);
        let find = |word: &str| {
            (loosest..LEVELS.len()).find_map(|level| Some((level, *LEVELS[level].iter().find(|sign| **sign == word)?)))
        };
        while let Some((level, sign)) = find(self.peek(0)) {
            if sign == "<<" && self.peek(1) == "<" {
                return fail(self.here(), "a kernel that launches another (dynamic parallelism) cannot be translated");
            }
            self.skip();
            self.deepen(1)?;
            left = Expr { at: self.at, kind: ExprKind::Binary(sign, left.into(), self.binary(level + 1)?.into()) };
        }
        self.depth = depth;
        Ok(left)
    }

    /// A bracket opens a type, and not an expression such as `(float(x) + 1)`.
    fn has_cast(&self) -> bool {
        let after = self.qualifiers(1) + 1;
        let is_call = self.peek(after) == "{"
            || self.peek(after) == "(" && [self.peek(after + 1), self.peek(after + 2)] != ["*", ")"];
        self.peek(0) == "(" && self.has_type(1) && !is_call
    }

    fn bracketed_type(&mut self, close: &str) -> Result<Declaration> {
        self.skip();
        let ty = self.unnamed()?;
        self.expect(close).map(|()| ty)
    }

    fn unary(&mut self) -> Result<Expr> {
        let at = self.here();
        let sign = ["-", "+", "!", "~", "*", "&", "++", "--", "sizeof"].into_iter().find(|sign| self.eat(sign));
        let kind = match sign {
            Some("sizeof") if self.has_cast() => {
                ExprKind::Unary("sizeof", Expr { at, kind: ExprKind::Type(self.bracketed_type(")")?.ty) }.into())
            }
            Some(sign @ ("++" | "--")) => ExprKind::Assign(
                &sign[1..],
                self.nested(Self::unary)?.into(),
                Expr { at, kind: ExprKind::Integer(1, I32) }.into(),
            ),
            Some(sign) => ExprKind::Unary(sign, self.nested(Self::unary)?.into()),
            None if self.has_cast() => {
                let ty = self.bracketed_type(")")?;
                cast(ty, self.nested(if self.peek(0) == "{" { Self::assignment } else { Self::unary })?)
            }
            None => return self.nested(Self::postfix),
        };
        Ok(Expr { at, kind })
    }

    fn postfix(&mut self) -> Result<Expr> {
        let mut expr = Expr { at: self.here(), kind: self.primary()? };
        loop {
            let at = self.here();
            let kind = if self.eat("[") {
                let index = self.expression()?;
                self.expect("]")?;
                ExprKind::Index(expr.into(), index.into())
            } else if self.eat(".") {
                ExprKind::Member(expr.into(), self.name()?)
            } else if self.eat("->") {
                ExprKind::Member(Expr { at, kind: ExprKind::Unary("*", expr.into()) }.into(), self.name()?)
            } else if let Some(sign) = ["++", "--"].into_iter().find(|sign| self.eat(sign)) {
                ExprKind::Postfix(&sign[1..], expr.into())
            } else if self.peek(0) == "(" {
                let ExprKind::Member(object, name) = expr.kind else {
                    return fail(at, "only a function with a plain name can be called");
                };
                self.skip();
                let arguments = [*object].into_iter().chain(self.list(")", Self::assignment)?);
                ExprKind::Call(format!(".{name}").into(), Vec::new(), arguments.collect())
            } else {
                return Ok(expr);
            };
            self.deepen(1)?;
            expr = Expr { at, kind };
        }
    }

    fn primary(&mut self) -> Result<ExprKind> {
        let Some(token) = self.tokens.first() else { return self.unexpected("a value") };
        let kind = match (token.kind, &*token.text) {
            (Kind::Number, text) => number(text)
                .map_or_else(|| fail(token.at, format!("`{text:.40}` is no number that can be translated")), Ok)?,
            (Kind::Character, text) => match unescape(text).as_deref() {
                Some(&[byte]) => ExprKind::Integer((byte as i8).into(), I8),
                _ => return fail(token.at, "this is no single ASCII character"),
            },
            (Kind::String, _) => {
                let mut text = String::new();
                while let Some(part) = self.tokens.first().filter(|token| token.kind == Kind::String) {
                    text += &unescape(&part.text)
                        .and_then(|bytes| String::from_utf8(bytes).ok())
                        .map_or_else(|| fail(part.at, "this string has an escape that cannot be translated"), Ok)?;
                    self.skip();
                }
                return Ok(ExprKind::String(text));
            }
            (_, truth @ ("true" | "false")) => ExprKind::Integer((truth == "true").into(), Bool),
            (_, "nullptr") => ExprKind::Null,
            (_, "(") => {
                self.skip();
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner.kind);
            }
            (_, "[") => return fail(token.at, "a lambda cannot be translated; use a `__device__` function"),
            (_, word @ ("static_cast" | "reinterpret_cast" | "const_cast")) if self.peek(1) == "<" => {
                self.skip();
                let target = self.bracketed_type(">")?;
                let operand = Expr { at: token.at, kind: self.nested(Self::primary)? };
                return match target.ty {
                    _ if word != "reinterpret_cast" => Ok(cast(target, operand)),
                    Written::Pointer(_) | Written::Reference(_) | Written::Named(_) => {
                        Ok(ExprKind::Cast(target.ty, operand.into()))
                    }
                    _ => fail(token.at, "`reinterpret_cast` can give only a pointer or a reference"),
                };
            }
            _ if self.has_type(0) => {
                let ty = self.simple_type()?;
                let close = if self.eat("{") { "}" } else { self.expect("(").map(|()| ")")? };
                return Ok(ExprKind::Cast(ty, self.constructor(close)?.into()));
            }
            _ if self.group_name(0).is_some() && ["(", "<"].contains(&self.peek(self.qualifiers(0) + 1)) => {
                return self.group_call();
            }
            (Kind::Name, _) | (_, "::") => return self.name_or_call(),
            _ => return self.unexpected("a value"),
        };
        self.skip();
        Ok(kind)
    }

    /// The arguments of a constructor. All but a single one in round brackets are a list.
    pub(super) fn constructor(&mut self, close: &str) -> Result<Expr> {
        let (at, mut items) = (self.at, self.list(close, Self::assignment)?);
        let only = if items.len() == 1 && close == ")" { items.pop() } else { None };
        Ok(only.unwrap_or(Expr { at, kind: ExprKind::List(items) }))
    }

    fn name_or_call(&mut self) -> Result<ExprKind> {
        let (path, name) = (self.path(0), self.name()?);
        if ["tex1D", "tex2D", "tex3D", "surf1D", "surf2D", "surf3D"].iter().any(|start| name.starts_with(start)) {
            return fail(self.at, "textures and surfaces cannot be translated; pass a pointer");
        }
        if &*name == "numeric_limits" && !self.names.failures.contains_key(&name) && self.eat("<") {
            let (template, limit) = (self.list(">", Self::template_argument)?, self.name()?);
            ["(", ")"].iter().try_for_each(|text| self.expect(text))?;
            return Ok(ExprKind::Call(format!("{name}.{limit}").into(), template, Vec::new()));
        }
        let (resolved, found) = (self.resolved(&path), self.names.namespaces.find(&path, self.at));
        let is_own = self.local(&path).is_some() || self.names.namespaces.is_declared(&resolved);
        if ["is_same", "is_same_v"].contains(&&*name) && !is_own && self.eat("<") {
            let tokens = self.tokens;
            let template = self.list(">", Self::template_argument)?;
            if tokens[..tokens.len() - self.tokens.len()].iter().any(|token| token.is("const")) {
                return fail(self.at, "`is_same` cannot be translated for a `const` type");
            } else if &*name == "is_same" {
                ["::", "value"].iter().try_for_each(|text| self.expect(text))?;
            }
            return Ok(ExprKind::Call("is_same.value".into(), template, Vec::new()));
        }
        let is_template = self.local(&path).is_none() && found.iter().any(|key| self.names.templates.contains(key))
            || !is_own && ["min", "max"].contains(&split(&resolved).1);
        let template = if is_template && self.eat("<") { self.list(">", Self::template_argument)? } else { Vec::new() };
        if self.peek(0) == "<" && self.has_type(1) && self.peek(2) != "(" {
            let unknown = || crate::Error(self.at, format!("the template `{path}` is not known"));
            return Err(self.names.failures.get(&name).cloned().unwrap_or_else(unknown));
        }
        Ok(if self.eat("(") {
            ExprKind::Call(path.into(), template, self.list(")", Self::assignment)?)
        } else {
            ExprKind::Name(resolved)
        })
    }
}

/// Any cast but `reinterpret_cast`.
fn cast(target: Declaration, operand: Expr) -> ExprKind {
    match target.ty {
        Written::Reference(ty) if target.storage.takes_values => ExprKind::Refer(*ty, operand.into()),
        ty => ExprKind::Cast(ty, operand.into()),
    }
}

/// What follows the `0x` of a literal such as `0x1.8p-3f`.
fn hex_float(text: &str) -> Option<ExprKind> {
    let (digits, exponent) = text.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let bits =
        u64::from_str_radix(&format!("{whole}{fraction}"), 16).ok().filter(|&bits| bits as f64 as u64 == bits)?;
    let power = i64::from(exponent.trim_end_matches(['f', 'l']).parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    // Each half of the power is a normal number, so only the last product can round.
    let halves =
        [power / 2, power - power / 2].map(|half| f64::from_bits(((half.clamp(-1022, 1023) + 1023) as u64) << 52));
    Some(ExprKind::Float(bits as f64 * halves[0] * halves[1], if exponent.ends_with('f') { F32 } else { F64 }))
}

fn number(text: &str) -> Option<ExprKind> {
    let text = text.to_ascii_lowercase().replace('\'', "");
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) if digits.contains('p') => return hex_float(digits),
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ if text.contains(['.', 'e']) => {
            return Some(match text.strip_suffix('f') {
                Some(digits) => ExprKind::Float(digits.parse::<f32>().ok()?.into(), F32),
                None => ExprKind::Float(text.trim_end_matches('l').parse().ok()?, F64),
            });
        }
        _ => (if text.starts_with('0') { 8 } else { 10 }, &text[..]),
    };
    let (digits, suffix) = digits.split_at(digits.trim_end_matches(['u', 'l']).len());
    let value = u64::from_str_radix(digits, radix).ok()?;
    // The first type that the suffix allows and the value fits.
    let (is_unsigned, may_be_unsigned) = (suffix.contains('u'), suffix.contains('u') || radix != 10);
    let types = [(I32, 31, !is_unsigned), (U32, 32, may_be_unsigned), (I64, 63, !is_unsigned), (U64, 64, true)];
    let fits = |&(_, bits, is_allowed): &(_, u32, bool)| {
        is_allowed && u128::from(value) >> bits == 0 && (bits > 32 || !suffix.contains('l'))
    };
    Some(ExprKind::Integer(value.into(), types.into_iter().find(fits)?.0))
}

/// The bytes between a literal's quotes.
fn unescape(literal: &str) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (&literal[1..literal.len() - 1], Vec::new());
    while let Some((before, escape)) = rest.split_once('\\') {
        let number = |start: usize, radix: u32, most: usize| {
            let end = start + escape[start..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
            Some((u8::from_str_radix(&escape[start..end], radix).ok()?, end))
        };
        let (byte, len) = match escape.bytes().next()? {
            b'n' => (b'\n', 1),
            b't' => (b'\t', 1),
            b'r' => (b'\r', 1),
            b'x' => number(1, 16, usize::MAX)?,
            same @ (b'\\' | b'"' | b'\'' | b'?') => (same, 1),
            _ => number(0, 8, 3)?,
        };
        bytes.extend(before.bytes().chain([byte]));
        rest = &escape[len..];
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}
