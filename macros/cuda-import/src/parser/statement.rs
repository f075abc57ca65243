//! Statements.

use super::Parser;
use crate::syntax::{Declaration, Expr, ExprKind, Loop, Scalar, Stmt, StmtKind, Storage, Written};
use crate::{Result, fail};

impl Parser<'_> {
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let locals = self.locals.len();
        let parsed = self.nested(parse);
        self.locals.truncate(locals);
        parsed
    }

    /// A block's statements, or one by itself.
    pub(super) fn body(&mut self) -> Result<Vec<Stmt>> {
        self.scoped(|parser| {
            if !parser.eat("{") {
                return Ok(vec![parser.statement()?]);
            }
            let mut body = Vec::new();
            while !parser.eat("}") {
                body.push(parser.statement()?);
            }
            Ok(body)
        })
    }

    fn condition(&mut self) -> Result<Expr> {
        self.expect("(")?;
        let condition = self.expression()?;
        self.expect(")").map(|()| condition)
    }

    fn optional(&mut self, end: &str) -> Result<Option<Expr>> {
        let expr = if self.peek(0) == end { None } else { Some(self.expression()?) };
        self.expect(end).map(|()| expr)
    }

    fn statement(&mut self) -> Result<Stmt> {
        let at = self.here();
        let kind = match self.peek(0) {
            "{" => StmtKind::Block(self.body()?),
            "goto" => return fail(at, "`goto` cannot be translated; use `break`, `continue` or `return`"),
            "asm" | "__asm__" | "__asm" => return fail(at, "inline PTX cannot be translated"),
            "case" | "default" => return fail(at, "a `case` must stand directly in its `switch`"),
            _ if self.eat("if") => self.scoped(Self::branch)?,
            _ if self.eat("while") => StmtKind::Loop(Box::new(Loop {
                condition: Some(self.condition()?),
                body: self.body()?,
                ..Loop::default()
            })),
            _ if self.eat("do") => {
                let body = self.body()?;
                self.expect("while")?;
                let condition = Some(self.condition()?);
                self.expect(";")?;
                StmtKind::Loop(Box::new(Loop { condition, body, tests_last: true, ..Loop::default() }))
            }
            _ if self.eat("for") => self.scoped(|parser| {
                parser.expect("(")?;
                if parser
                    .tokens
                    .iter()
                    .find(|token| [";", "?", ":"].contains(&&*token.text))
                    .is_some_and(|it| it.is(":"))
                {
                    return parser.range_for();
                }
                let (start, condition, step) =
                    (vec![parser.statement()?], parser.optional(";")?, parser.optional(")")?);
                Ok(StmtKind::Loop(Box::new(Loop { start, condition, step, body: parser.body()?, tests_last: false })))
            })?,
            _ if self.eat("switch") => self.scoped(Self::switch)?,
            _ if self.eat("break") => self.expect(";").map(|()| StmtKind::Break)?,
            _ if self.eat("continue") => self.expect(";").map(|()| StmtKind::Continue)?,
            _ if self.eat("return") => StmtKind::Return(self.optional(";")?),
            word if word == "using" || word == "namespace" || self.has_type(0) && self.peek(1) != "=" => {
                StmtKind::Declare(self.declarations()?)
            }
            _ if self.has_name(0) && self.has_name(self.qualifiers(0) + 1) => return self.unknown_type(),
            name if self.peek(1) == "<" && self.local(name).is_none() && self.names.failures.contains_key(name) => {
                return self.unknown_type();
            }
            _ if self.has_name(0) && self.peek(1) == ":" => {
                return fail(at, "`goto` and its labels cannot be translated");
            }
            _ => self.optional(";")?.map_or(StmtKind::Block(Vec::new()), StmtKind::Expr),
        };
        Ok(Stmt { at, kind })
    }

    /// An `if` that starts with a statement, or declares its condition, is in a block with that.
    fn branch(&mut self) -> Result<StmtKind> {
        self.eat("constexpr");
        self.expect("(")?;
        let (at, mut depth, mut start) = (self.at, 0, Vec::new());
        let end = self.tokens.iter().find(|token| {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            depth < 0 || token.is(";")
        });
        if end.is_some_and(|end| end.is(";")) {
            start.push(self.statement()?);
        }
        let condition = if self.has_type(0) && !["(", "{"].contains(&self.peek(self.qualifiers(0) + 1)) {
            let (declaration, ()) = (self.parameter()?, self.expect("=")?);
            let (name, value) = (declaration.name.clone(), Some(self.assignment()?));
            start.push(Stmt { at, kind: StmtKind::Declare(vec![Declaration { value, ..declaration }]) });
            Expr { at, kind: ExprKind::Name(name) }
        } else {
            self.expression()?
        };
        self.expect(")")?;
        let kind = StmtKind::If(condition, self.body()?, if self.eat("else") { self.body()? } else { Vec::new() });
        Ok(if start.is_empty() {
            kind
        } else {
            StmtKind::Block(start.into_iter().chain([Stmt { at, kind }]).collect())
        })
    }

    /// `for (item : array)` as a loop that counts. Its own variables have names that C cannot spell.
    fn range_for(&mut self) -> Result<StmtKind> {
        let (at, item) = (self.here(), self.parameter()?);
        self.expect(":")?;
        let array = self.expression()?;
        self.expect(")")?;
        let (expr, stmt) = (|kind| Expr { at, kind }, |kind| Stmt { at, kind });
        let named = |name: &str| Box::new(expr(ExprKind::Name(name.into())));
        let declare = |name: &str, ty, storage, value| {
            stmt(StmtKind::Declare(vec![Declaration { at, name: name.into(), ty, storage, value: Some(value) }]))
        };
        let (plain, zero) = (Storage::default(), expr(ExprKind::Integer(0, Scalar::I32)));
        let first =
            declare(&item.name, item.ty, item.storage, expr(ExprKind::Index(named("the array"), named("the index"))));
        let repeated = Loop {
            start: vec![declare("the index", Written::Auto, plain, zero)],
            condition: Some(expr(ExprKind::Binary(
                "<",
                named("the index"),
                expr(ExprKind::Unary("length", named("the array"))).into(),
            ))),
            step: Some(expr(ExprKind::Postfix("+", named("the index")))),
            body: [first].into_iter().chain(self.body()?).collect(),
            tests_last: false,
        };
        let array = declare(
            "the array",
            Written::Reference(Written::Auto.into()),
            Storage { takes_values: true, ..plain },
            array,
        );
        Ok(StmtKind::Block(vec![array, stmt(StmtKind::Loop(repeated.into()))]))
    }

    fn switch(&mut self) -> Result<StmtKind> {
        let (value, mut sections) = (self.condition()?, Vec::new());
        self.expect("{")?;
        while !self.eat("}") {
            let (mut labels, mut body) = (Vec::new(), Vec::new());
            while self.eat("case") || self.eat("default") {
                labels.push(self.optional(":")?);
            }
            while !["case", "default", "}"].contains(&self.peek(0)) {
                body.push(self.statement()?);
            }
            sections.push((labels, body));
        }
        Ok(StmtKind::Switch(value, sections))
    }
}
