//! Names and their namespaces.

use super::{Parser, builtin_type};
use crate::lexer::Kind;
use crate::namespaces::{Using, of_toolkit, split};
use crate::syntax::{Name, Written};
use crate::{Result, fail};

/// The most variables of one function that are in scope at once.
const MAX_LOCALS: usize = 4096;

impl Parser<'_> {
    pub(super) fn has_name(&self, ahead: usize) -> bool {
        self.tokens.get(ahead).is_some_and(|token| token.kind == Kind::Name)
    }

    /// How many tokens of namespaces come first.
    pub(super) fn qualifiers(&self, mut ahead: usize) -> usize {
        ahead += usize::from(self.peek(ahead) == "::");
        while self.has_name(ahead) && self.peek(ahead + 1) == "::" && self.peek(ahead) != "const" {
            ahead += 2;
        }
        ahead
    }

    /// A name without its namespaces.
    pub(super) fn name(&mut self) -> Result<Name> {
        (0..self.qualifiers(0)).for_each(|_| self.skip());
        let name = self.tokens.first().filter(|_| self.has_name(0)).map(|token| token.text.clone());
        let name = name.map_or_else(|| self.unexpected("a name"), Ok)?;
        self.skip();
        Ok(name)
    }

    /// A name with its namespaces, as it is written.
    pub(super) fn path(&self, ahead: usize) -> String {
        (ahead..=self.qualifiers(ahead)).map(|at| self.peek(at)).collect()
    }

    pub(super) fn local(&self, path: &str) -> Option<&(Name, bool)> {
        self.locals.iter().rfind(|local| &*local.0 == path)
    }

    /// The key of what a path means here, unless that is local or not declared.
    pub(super) fn resolved(&self, path: &str) -> Name {
        let found = self.local(path).is_none().then(|| self.names.namespaces.find(path, self.here()));
        found.into_iter().flatten().next().unwrap_or_else(|| path.into())
    }

    /// The type that a path means, if it means one.
    pub(super) fn named_type(&self, path: &str) -> Option<Written> {
        let name = self.resolved(path);
        match self.local(path) {
            Some(local) => local.1.then_some(Written::Named(name)),
            None if self.names.types.contains(&name) => Some(Written::Named(name)),
            None => builtin_type(of_toolkit(&name)).filter(|_| !self.names.namespaces.is_declared(&name)),
        }
    }

    /// Gives the name by which it is then known.
    pub(super) fn declare(&mut self, name: &Name, is_type: bool) -> Result<Name> {
        if !self.is_in_function {
            let key = self.names.namespaces.declare(name, self.at);
            self.names.types.extend(is_type.then(|| key.clone()));
            return Ok(key);
        }
        self.declare_local(name, is_type).map(|()| name.clone())
    }

    pub(super) fn declare_local(&mut self, name: &Name, is_type: bool) -> Result<()> {
        self.locals.push((name.clone(), is_type));
        if self.locals.len() > MAX_LOCALS {
            fail(self.at, format!("over {MAX_LOCALS} names are in scope"))
        } else {
            Ok(())
        }
    }

    /// What follows `using` or `namespace`, unless it declares a type or opens a namespace.
    pub(super) fn using(&mut self) -> Result<()> {
        let name = match self.eat("namespace") {
            true if self.peek(1) == "=" => format!("{}::", self.name().and_then(|it| self.expect("=").map(|()| it))?),
            true => String::new(),
            false => split(&self.path(0)).1.to_owned(),
        };
        let path = self.path(0) + if name.is_empty() || name.ends_with("::") { "::" } else { "" };
        if self.local(&name).is_some() && !name.is_empty() {
            return fail(self.here(), format!("this `using` hides the variable `{name}`; rename that"));
        }
        self.name().and_then(|_| self.expect(";"))?;
        self.bring_in(&name, &path)
    }

    /// Lets a name mean what a path does, up to the end of the block.
    pub(super) fn bring_in(&mut self, name: &str, path: &str) -> Result<()> {
        let (at, mut depth) = (self.at, 0);
        let targets = self.names.namespaces.find(path, at);
        let end = self.tokens.iter().take_while(|_| self.is_in_function && !targets.is_empty()).find(|token| {
            depth += i32::from(token.is("{")) - i32::from(token.is("}"));
            depth < 0
        });
        let (namespaces, range) = (&mut self.names.namespaces, at.order..end.map_or(u32::MAX, |end| end.at.order));
        targets.into_iter().try_for_each(|target| {
            let using = Using { home: namespaces.around(at).into(), target, range: range.clone() };
            namespaces.add(name, using, at)
        })
    }
}
