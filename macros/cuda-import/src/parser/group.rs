//! The names of cooperative groups.

use std::rc::Rc;

use super::{Names, Parser};
use crate::lexer::Token;
use crate::syntax::{Expr, ExprKind, Written};
use crate::{Result, fail};

const TYPES: [&str; 2] = ["thread_block", "thread_block_tile"];
const FUNCTIONS: [&str; 4] = ["this_thread_block", "tiled_partition", "sync", "reduce"];
const OPERATIONS: [&str; 3] = ["plus", "greater", "less"];
/// These are told from other unknown names even without their namespace.
const REFUSED: [&str; 7] = [
    "thread_group",
    "grid_group",
    "this_grid",
    "cluster_group",
    "this_cluster",
    "coalesced_group",
    "coalesced_threads",
];

impl Names {
    pub fn of(tokens: &[Token]) -> Names {
        let uses = tokens.windows(3).filter(|three| three[2].is("cooperative_groups"));
        let names = uses.flat_map(|three| three[1].is("=").then_some(&three[0]).into_iter().chain([&three[2]]));
        Names { groups: names.map(|name| name.text.clone()).collect(), ..Names::default() }
    }
}

impl<'a> Parser<'a> {
    /// The name that comes next, if it is one of cooperative groups.
    pub(super) fn group_name(&self, ahead: usize) -> Option<&'a str> {
        let (at, Names { namespaces, groups, failures, .. }) = (self.qualifiers(ahead), &*self.names);
        let name = self.peek(at);
        if at > ahead + 1 {
            return groups.contains(self.peek(at - 2)).then_some(name);
        }
        let is_known = [&TYPES[..], &FUNCTIONS, &REFUSED].iter().any(|names| names.contains(&name));
        let is_own = || {
            !namespaces.find(name, self.here()).is_empty() || failures.contains_key(name) || self.local(name).is_some()
        };
        (is_known && !groups.is_empty() && !is_own()).then_some(name)
    }

    /// All but the functions count, so that what is refused is so in one place.
    pub(super) fn has_group_type(&self, ahead: usize) -> bool {
        self.group_name(ahead).is_some_and(|name| !FUNCTIONS.contains(&name))
    }

    pub(super) fn group_type(&mut self) -> Result<Written> {
        match &*self.name()? {
            "thread_block" => Ok(Written::Group(None)),
            "thread_block_tile" => {
                self.expect("<")?;
                let size = self.nested(Self::template_argument)?;
                if self.eat(",") && !matches!(self.nested(Self::type_name)?, Written::Group(None)) {
                    return fail(self.at, "only a block can be cut into tiles");
                }
                self.expect(">").map(|()| Written::Group(Some(Rc::new(size))))
            }
            name if name.contains("grid") || name.contains("cluster") => fail(
                self.at,
                format!("`{name}` cannot be translated, since blocks cannot wait for each other on every device"),
            ),
            name => fail(
                self.at,
                format!(
                    "`{name}` cannot be translated; cooperative groups have blocks, their tiles, `sync` and `reduce`"
                ),
            ),
        }
    }

    /// `reduce(tile, x, plus<T>())` becomes `tile.reduce_plus<T>(x)`.
    pub(super) fn group_call(&mut self) -> Result<ExprKind> {
        let mut name = format!(".{}", self.name()?);
        let mut template = if self.eat("<") { self.list(">", Self::template_argument)? } else { Vec::new() };
        self.expect("(")?;
        if name != ".reduce" {
            return Ok(ExprKind::Call(name.into(), template, self.list(")", Self::assignment)?));
        }
        let mut argument =
            || -> Result<Expr> { self.nested(Self::assignment).and_then(|it| self.expect(",").map(|()| it)) };
        let (arguments, operation) = (vec![argument()?, argument()?], self.peek(self.qualifiers(0)));
        let is_ours =
            self.group_name(0).is_some() || self.qualifiers(0) == 0 && !self.names.failures.contains_key(operation);
        if !(is_ours && OPERATIONS.contains(&operation) && self.peek(self.qualifiers(0) + 1) == "<") {
            return fail(
                self.here(),
                "`reduce` can take only the groups' own `plus<T>()`, `greater<T>()` or `less<T>()`",
            );
        }
        name = format!("{name}_{}", self.name()?);
        self.skip();
        template = self.list(">", Self::template_argument)?;
        let rest: &[&str] = if self.eat("{") { &["}", ")"] } else { &["(", ")", ")"] };
        rest.iter().try_for_each(|text| self.expect(text))?;
        Ok(ExprKind::Call(name.into(), template, arguments))
    }
}
