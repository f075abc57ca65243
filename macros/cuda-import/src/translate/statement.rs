//! Statements. Those that hold a warp's function are written [in lockstep](super::warp).

use super::memory::Place;
use super::types::Type;
use super::value::{Known, Value};
use super::{Id, Line, Symbol, Translator};
use crate::Result;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Declaration, Expr, ExprKind, Loop, Stmt, StmtKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jump {
    Break,
    Continue,
    Return,
}

#[derive(Clone)]
pub(super) enum Returning {
    /// From a Rust function.
    Value(Type),
    /// From the kernel.
    Nothing,
    /// From an inlined function.
    Into(Option<Place>),
}

/// Where a jump leads.
pub(super) struct Target {
    jump: Jump,
    /// A statement of Rust, or in lockstep the variable that says that a thread has jumped.
    pub how: String,
    pub is_flag: bool,
    pub is_used: bool,
    returning: Returning,
}

impl Translator<'_> {
    pub fn statements(&mut self, body: &[Stmt]) -> Result<()> {
        body.iter().try_for_each(|stmt| self.statement(stmt))
    }

    pub fn block(&mut self, body: &[Stmt]) -> Result<Vec<Line>> {
        self.scoped(|translator| translator.statements(body))
    }

    pub fn statement(&mut self, stmt: &Stmt) -> Result<()> {
        self.at = stmt.at;
        self.step(1)?;
        match &stmt.kind {
            StmtKind::Declare(all) => all.iter().try_for_each(|declaration| self.declare(declaration, false)),
            _ if self.is_lockstep(std::slice::from_ref(stmt)) => self.in_lockstep(stmt),
            _ => self.guarded(|translator| translator.plain(stmt)),
        }
    }

    pub fn plain(&mut self, stmt: &Stmt) -> Result<()> {
        match &stmt.kind {
            StmtKind::Expr(expr) => self.discard(expr)?,
            StmtKind::Declare(_) => self.statement(stmt)?,
            StmtKind::Block(body) if body.is_empty() => {}
            StmtKind::Block(body) => self.block(body).map(|lines| self.braces("", lines))?,
            StmtKind::If(condition, then, otherwise) => {
                self.truth(condition).and_then(|condition| self.branch(&condition, then, otherwise))?
            }
            StmtKind::Loop(repeated) => {
                self.scoped(|translator| translator.repeat(repeated)).map(|lines| match lines.first() {
                    Some(first) if first.0.starts_with("let ") => self.braces("", lines),
                    _ => self.body.lines.extend(lines),
                })?
            }
            StmtKind::Switch(value, sections) => self.switch(value, sections, false)?,
            StmtKind::Break => self.jump(Jump::Break)?,
            StmtKind::Continue => self.jump(Jump::Continue)?,
            StmtKind::Return(value) => self.leave(value.as_ref(), false)?,
        }
        Ok(())
    }

    pub fn branch(&mut self, condition: &Value, then: &[Stmt], otherwise: &[Stmt]) -> Result<()> {
        if let Some(truth) = condition.constant {
            return self.block(if truth != 0 { then } else { otherwise }).map(|lines| self.braces("", lines));
        }
        let (then, otherwise) = (self.block(then)?, self.block(otherwise)?);
        self.if_else(condition, then, otherwise);
        Ok(())
    }

    pub fn if_else(&mut self, condition: &Value, mut then: Vec<Line>, otherwise: Vec<Line>) {
        if !otherwise.is_empty() {
            then.push(Line("} else {".to_owned(), self.at));
            then.extend(otherwise);
        }
        self.braces(&format!("if {}", condition.text), then);
    }

    /// Writes what may jump to a new target, and says whether it does.
    pub fn with_target(
        &mut self,
        jump: Jump,
        how: &str,
        is_flag: bool,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<(Vec<Line>, bool)> {
        self.body.targets.push(Target {
            jump,
            how: how.to_owned(),
            is_flag,
            is_used: false,
            returning: Returning::Nothing,
        });
        let mut lines = self.scoped(write)?;
        let is_used = self.body.targets.pop().is_some_and(|target| target.is_used);
        if is_used && is_flag {
            lines.insert(0, Line(format!("let mut {how} = false;"), self.at));
        }
        Ok((lines, is_used))
    }

    /// The same for a target at the end of what is written.
    pub fn until(
        &mut self,
        jump: Jump,
        name: &str,
        is_flag: bool,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let label = if is_flag { self.local_name(&format!("left_{name}")) } else { self.label(name) };
        match self.with_target(
            jump,
            &if is_flag { label.clone() } else { format!("break {label};") },
            is_flag,
            write,
        )? {
            (lines, true) if !is_flag => self.braces(&format!("{label}:"), lines),
            (lines, _) if jump == Jump::Return || !lines.iter().any(|line| line.0.starts_with("let ")) => {
                self.body.lines.extend(lines)
            }
            (lines, _) => self.braces("", lines),
        }
        Ok(())
    }

    fn jump(&mut self, jump: Jump) -> Result<()> {
        let target = self.body.targets.iter_mut().rfind(|target| target.jump == jump || target.jump == Jump::Return);
        let Some(target) = target.filter(|target| target.jump == jump) else {
            return self.fail("this jump is in no loop");
        };
        target.is_used = true;
        let how = target.how.clone();
        if target.is_flag {
            self.stop(&how)
        } else {
            self.line(how)
        }
        Ok(())
    }

    pub fn function_body(&mut self, name: &str, body: &[Stmt], returning: Returning) -> Result<()> {
        let is_flag = self.is_lockstep(body);
        let is_inlined = matches!(returning, Returning::Into(_));
        let write = |translator: &mut Self| {
            translator
                .body
                .targets
                .iter_mut()
                .last()
                .into_iter()
                .for_each(|target| target.returning = returning.clone());
            match body.split_last() {
                Some((Stmt { kind: StmtKind::Return(value), at }, rest)) => {
                    translator.statements(rest)?;
                    translator.at = *at;
                    value.iter().try_for_each(|value| translator.run_warp_calls(value))?;
                    translator.guarded(|translator| translator.leave(value.as_ref(), true))
                }
                _ if matches!(returning, Returning::Value(_)) => translator
                    .statements(body)
                    .map(|()| translator.line("panic!(\"a function ended without `return`\")")),
                _ => translator.statements(body),
            }
        };
        if is_flag || is_inlined {
            return self.until(Jump::Return, name, is_flag, write);
        }
        self.with_target(Jump::Return, "return;", false, write).map(|(lines, _)| self.body.lines.extend(lines))
    }

    fn leave(&mut self, value: Option<&Expr>, is_last: bool) -> Result<()> {
        let returning =
            self.body.targets.iter().rfind(|target| target.jump == Jump::Return).map(|target| target.returning.clone());
        match (returning, value) {
            (Some(Returning::Value(ty)), Some(value)) => {
                let value = self.initializer(&ty, value)?;
                self.line(if is_last && !value.text.starts_with(['{', 'i']) {
                    value.bare().to_owned()
                } else {
                    format!("return {};", value.bare())
                });
                return Ok(());
            }
            (Some(Returning::Into(Some(result))), Some(value)) => {
                self.initializer(&result.ty, value).and_then(|value| self.store(&result, value))?
            }
            (Some(Returning::Value(_) | Returning::Into(Some(_))), None) => {
                return self.fail("this `return` needs a value");
            }
            (_, value) => value.into_iter().try_for_each(|value| self.discard(value))?,
        }
        if is_last { Ok(()) } else { self.jump(Jump::Return) }
    }

    /// Declares the variables of a loop, and gives its counter if it has only that.
    pub fn start_loop<'l>(&mut self, repeated: &'l Loop) -> Result<Option<&'l Declaration>> {
        match &repeated.start[..] {
            [Stmt { kind: StmtKind::Declare(all), .. }] if all.len() == 1 && !all[0].storage.is_const => {
                self.declare(&all[0], true).map(|()| Some(&all[0]))
            }
            other => self.statements(other).map(|()| None),
        }
    }

    pub fn step_loop(&mut self, repeated: &Loop, counter: Option<&Declaration>) -> Result<()> {
        let outer = std::mem::replace(&mut self.body.stepping, counter.map(Id::of));
        repeated.step.iter().try_for_each(|step| self.discard(step))?;
        self.body.stepping = outer;
        Ok(())
    }

    fn repeat(&mut self, repeated: &Loop) -> Result<()> {
        let ((start, counter), label) =
            (self.capture(|translator| translator.start_loop(repeated))?, self.label("loop"));
        let (test, condition) = self.capture(|it| {
            repeated.condition.as_ref().map_or(Ok(Value::integer(1, Bool)), |condition| it.truth(condition))
        })?;
        let range = counter
            .filter(|_| test.is_empty() && start.len() == 1)
            .map(|counter| self.range(repeated, counter))
            .transpose()?
            .flatten();
        let is_while = test.is_empty() && !repeated.tests_last && condition.constant.is_none();
        let (lines, is_left) = self.with_target(Jump::Break, &format!("break {label};"), false, |translator| {
            let mut test = Some(test).filter(|_| range.is_none() && !is_while);
            let mut check = |translator: &mut Self| {
                let Some(test) = test.take() else { return Ok(()) };
                translator.body.lines.extend(test);
                if condition.constant == Some(1) {
                    return Ok(());
                }
                translator
                    .capture(|it| it.jump(Jump::Break))
                    .map(|(lines, ())| translator.if_else(&condition.not(), lines, Vec::new()))
            };
            if !repeated.tests_last {
                check(translator)?;
            }
            translator.until(Jump::Continue, "turn", false, |translator| translator.statements(&repeated.body))?;
            if range.is_none() {
                translator.step_loop(repeated, counter)?;
            }
            check(translator)
        })?;
        let opening = range
            .clone()
            .unwrap_or_else(|| if is_while { format!("while {}", condition.text) } else { "loop".to_owned() });
        self.body.lines.extend(start.into_iter().filter(|_| range.is_none()));
        let is_wrapped = range.is_some() && is_one_block(&lines);
        let inner = lines.len().saturating_sub(2 * usize::from(is_wrapped));
        self.braces(
            &if is_left { format!("{label}: {opening}") } else { opening },
            lines.into_iter().skip(is_wrapped.into()).take(inner).collect(),
        );
        Ok(())
    }

    /// The head of a `for` over a range, which Kernova runs faster than other loops.
    fn range(&mut self, repeated: &Loop, counter: &Declaration) -> Result<Option<String>> {
        let is_counter = |expr: &Expr| matches!(&expr.kind, ExprKind::Name(name) if *name == counter.name);
        let (Some(first), Some(ExprKind::Binary(sign @ ("<" | "<="), left, end))) =
            (&counter.value, repeated.condition.as_ref().map(|it| &it.kind))
        else {
            return Ok(None);
        };
        let stride = match repeated.step.as_ref().map(|step| &step.kind) {
            Some(ExprKind::Postfix("+", target)) if is_counter(target) => Value::integer(1, I32),
            Some(ExprKind::Assign("+", target, stride)) if is_counter(target) && !stride.any(&mut { is_counter }) => {
                match self.capture(|it| it.value(stride))? {
                    (effects, stride) if effects.is_empty() => stride,
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        let Symbol::Variable(place) = self.lookup(&counter.name)? else { return Ok(None) };
        let (limit, ty) = (self.capture(|it| it.value(end))?.1, place.ty.scalar().unwrap_or(Bool));
        let is_pure = |expr: &Expr| {
            !expr.any(&mut |part| is_counter(part) || matches!(part.kind, ExprKind::Assign(..) | ExprKind::Postfix(..)))
        };
        let has_type =
            |value: &Value| value.known >= Known::Invariant && value.ty.scalar().is_some_and(|own| own <= U32);
        if !(is_counter(left)
            && is_pure(end)
            && is_pure(first)
            && [I32, U32].contains(&ty)
            && has_type(&limit)
            && has_type(&stride))
            || self.facts.written.contains(&Id::of(counter))
            || repeated
                .step
                .as_ref()
                .is_some_and(|step| step.children().into_iter().skip(1).any(|stride| !is_pure(stride)))
            || limit.ty.scalar().is_some_and(|own| own.common(ty) != ty)
            // An unsigned counter goes down by wrapping.
            || ty == U32 && stride.constant.is_none() && stride.ty.scalar().is_some_and(Scalar::is_signed)
        {
            return Ok(None);
        }
        let (first, limit) = (self.capture(|it| it.initializer(&place.ty, first))?.1, limit.convert(ty));
        let range = format!(
            "{}..{}{}",
            first.within(3),
            if *sign == "<=" { "=" } else { "" },
            if limit.constant.is_some() { limit.bare().to_owned() } else { limit.within(3) }
        );
        let range = match stride.constant {
            Some(1) => range,
            Some(..=0 | 0x8000_0000..) => return Ok(None),
            Some(stride) => format!("({range}).step_by({stride})"),
            None => {
                let (is_positive, stride) =
                    (stride.clone().convert(I32).operate(">", &Value::integer(0, I32)), stride.convert(ty));
                let holds = is_positive.operate("||", &first.operate(sign, &limit).not());
                self.line(format!("assert!({}, \"this loop's step is not positive\");", holds.text));
                format!("({range}).step_by({})", stride.apply("{}.max(1)", ty).cast(Type::Offset).text)
            }
        };
        Ok(Some(format!("for {} in {range}", place.text())))
    }

    /// A section runs if the value leads to it or to one before it.
    pub fn switch(
        &mut self,
        value: &Expr,
        sections: &[(Vec<Option<Expr>>, Vec<Stmt>)],
        is_lockstep: bool,
    ) -> Result<()> {
        let value = self.settled_operand(value, false).and_then(|operand| self.read(operand))?;
        let Some(ty) = value.ty.scalar().filter(|ty| !ty.is_float()).map(|ty| ty.common(ty)) else {
            return self.fail("`switch` needs an integer");
        };
        let (mut arms, mut default, section) = (Vec::new(), sections.len(), self.local_name("section"));
        for (number, (labels, _)) in sections.iter().enumerate() {
            for label in labels {
                let Some(label) = label else {
                    default = number;
                    continue;
                };
                let Some(constant) = self.value(label)?.constant else {
                    return self.fail("a `case` must be an integer constant");
                };
                arms.push(Line(format!("{} => {number},", Value::integer(constant, ty).bare()), label.at));
            }
        }
        self.line(format!("let {section}: u32 = match {} {{", value.convert(ty).text));
        self.body.lines.extend(arms);
        self.line(format!("_ => {default},"));
        self.line("};");
        self.until(Jump::Break, "switch", is_lockstep, |translator| {
            sections.iter().enumerate().filter(|section| !section.1.0.is_empty()).try_for_each(|(number, (_, body))| {
                let condition = Value::new(format!("{section} <= {number}"), Type::Scalar(Bool), Known::Invariant);
                let write = |translator: &mut Self| translator.block(body).map(|lines| translator.braces("", lines));
                if is_lockstep {
                    translator.only_if(&condition, write)
                } else {
                    translator.branch(&condition, body, &[])
                }
            })
        })
    }
}

/// The first line opens a block that only the last one closes.
fn is_one_block(lines: &[Line]) -> bool {
    let mut depth = 0;
    let end = lines.iter().position(|Line(text, _)| {
        depth += i32::from(text.ends_with('{')) - i32::from(text.starts_with('}'));
        depth == 0
    });
    end.is_some_and(|end| end + 1 == lines.len() && lines[0].0 == "{")
}
