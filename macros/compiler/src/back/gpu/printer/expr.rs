//! The text of an expression, with enough about its shape to know where parentheses go.

use std::fmt::{self, Display};

/// How tightly an expression holds together. Only arithmetic relies on precedence: WGSL refuses most
/// other mixtures, and readers are no surer of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    /// `a < b`, which WGSL reads as the start of a template list if a `>` follows in the same call.
    Less,
    Loose,
    Sum,
    Product,
    Tight,
}

#[derive(Clone, Debug)]
pub(in crate::back::gpu) struct Expr {
    text: String,
    binding: Binding,
}

impl Expr {
    /// A name, a literal without a sign, a call or an indexing.
    pub fn tight(text: impl Into<String>) -> Self {
        Expr { text: text.into(), binding: Binding::Tight }
    }

    /// Any other text.
    pub fn loose(text: String) -> Self {
        Expr { text, binding: Binding::Loose }
    }

    pub fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Self {
        let arguments: Vec<_> = arguments.into_iter().map(|argument| argument.at_least(Binding::Loose)).collect();
        Expr::tight(format!("{function}({})", arguments.join(", ")))
    }

    pub fn prefix(symbol: &str, operand: Expr) -> Self {
        Expr::loose(format!("{symbol}{}", operand.enclosed()))
    }

    pub fn infix(left: Expr, symbol: &str, right: Expr) -> Self {
        let (binding, left_needs, right_needs) = match symbol {
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Tight),
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "<" => (Binding::Less, Binding::Sum, Binding::Sum),
            "<=" | ">" | ">=" | "==" | "!=" => (Binding::Loose, Binding::Sum, Binding::Sum),
            _ => (Binding::Loose, Binding::Tight, Binding::Tight),
        };
        Expr { text: format!("{} {symbol} {}", left.at_least(left_needs), right.at_least(right_needs)), binding }
    }

    /// The text, fit to stand anywhere.
    pub fn enclosed(self) -> String {
        self.at_least(Binding::Tight)
    }

    fn at_least(self, binding: Binding) -> String {
        if self.binding >= binding { self.text } else { format!("({})", self.text) }
    }
}

impl Display for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
