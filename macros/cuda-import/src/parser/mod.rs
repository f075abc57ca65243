//! A recursive-descent parser. C cannot be parsed without knowing which names are types, so it keeps track of them.

mod declaration;
mod expression;
mod group;
mod name;
mod statement;

use std::collections::{HashMap, HashSet};

pub(crate) use self::declaration::builtin_type;
use crate::lexer::Token;
use crate::namespaces::Namespaces;
use crate::syntax::Name;
use crate::{Error, Position, Result, fail};

/// A bracket or a statement counts for several operators of a chain.
const MAX_DEPTH: usize = 1024;
const NESTED: usize = 4;

#[derive(Default)]
pub(crate) struct Names {
    pub namespaces: Namespaces,
    /// These two hold keys.
    types: HashSet<Name>,
    templates: HashSet<Name>,
    /// What the file calls the namespace `cooperative_groups`.
    groups: HashSet<Name>,
    /// By plain names.
    pub failures: HashMap<Name, Error>,
}

pub(crate) struct Parser<'a> {
    tokens: &'a [Token],
    /// That of the last token taken.
    at: Position,
    names: &'a mut Names,
    /// The names that the open scopes declare, and whether each is a type.
    locals: Vec<(Name, bool)>,
    is_in_function: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: &'a [Token], at: Position, names: &'a mut Names) -> Self {
        Parser { tokens, at, names, locals: Vec::new(), is_in_function: false, depth: 0 }
    }

    /// Parses something that must take all the tokens.
    pub fn whole<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(self)?;
        if self.tokens.is_empty() { Ok(parsed) } else { self.unexpected("the end") }
    }

    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(ahead).map_or("", |token| &token.text)
    }

    fn here(&self) -> Position {
        self.tokens.first().map_or(self.at, |token| token.at)
    }

    fn skip(&mut self) {
        (self.at, self.tokens) = (self.here(), self.tokens.get(1..).unwrap_or_default());
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek(0) == text;
        if is_next {
            self.skip();
        }
        is_next
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.unexpected(&format!("`{text}`")) }
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        let found = self.tokens.first().map_or("nothing".to_owned(), |token| format!("`{:.40}`", token.text));
        fail(self.here(), format!("expected {wanted}, found {found}"))
    }

    fn deepen(&mut self, by: usize) -> Result<()> {
        self.depth += by;
        if self.depth > MAX_DEPTH {
            fail(self.here(), "this is nested too deeply, or has too many operators")
        } else {
            Ok(())
        }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen(NESTED)?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    /// Items with commas between them, up to a closing bracket.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.nested(&mut item)?);
            if self.peek(0) != close {
                self.expect(",")?;
            }
        }
        Ok(items)
    }
}
