//! A copy of a kernel for the stretches of a row in which no index meets an edge.
//!
//! `i % width`, `x.clamp(0, last)` and `x == 0` vary from lane to lane only near a few places. This copy takes them to be
//! linear or uniform, so its accesses need no gathers and its branches no masks. Each such value is worked out for the
//! *origin*, the first lane of the stretch, and so is a guard: for how many lanes the guess holds. Neither changes along
//! the stretch, so most guards are [tested ahead of it](super::stretch). The vector at which a guard fails starts again in the general copy,
//! which is why only values ahead of any effect are guessed.

use std::collections::HashSet;

use super::flow::Kind;
use super::regions::Item;
use super::shape::{self, Shape, Shapes, Target};
use super::stretch::Slice;
use super::writer::{Active, Writer, emit, loaded};
use crate::ir::{Axis, Binary, Block, Body, Builtin, Compare, Memory, Op, Space, Stmt, Ty, Unary, Value};

/// A shorter period leaves too few whole vectors between its ends.
const SHORTEST_PERIOD: u64 = 48;
/// More statements than this gain too little from one more copy to pay for compiling it.
const LONGEST: usize = 400;
/// How many parts of a loop's end are searched for an argument.
const MOST_STEPS: usize = 8;

/// The shapes of the speculative copy, if it has fewer gathers or masks than one with the `general` ones.
pub(super) fn analyze(body: &Body, general: &Shapes) -> Option<Shapes> {
    let (mut candidates, mut len) = (HashSet::new(), 0);
    collect(body, &body.block, &loaded(body), &mut candidates);
    candidates.retain(|&value| match body[value].op {
        Op::Select(condition, ..) => !general.is_uniform(condition),
        _ => general.value(value) == Shape::Varying,
    });
    body.block.iter().for_each(|stmt| stmt.walk(&mut |_| len += 1));
    let shapes = (len <= LONGEST).then(|| shape::analyze_guessing(body, general, candidates))?;
    let mut gains = false;
    let mut visit = |stmt: &Stmt| {
        let decider = if let Stmt::If { condition, .. } = *stmt {
            Some(condition)
        } else {
            stmt.access(body).map(|it| it.0.index)
        };
        gains |= decider
            .is_some_and(|value| general.value(value) == Shape::Varying && shapes.value(value) != Shape::Varying);
    };
    // Every thread takes such a loop, and the slice would too. Beside that, what is gained outside it is nothing.
    let is_long_loop =
        |stmt: &Stmt| matches!(*stmt, Stmt::For { end, .. } if general.is_uniform(end) && has_input(body, end));
    let has_long_loop = body.block.iter().any(is_long_loop);
    body.block.iter().filter(|stmt| !has_long_loop || is_long_loop(stmt)).for_each(|stmt| stmt.walk(&mut visit));
    gains.then_some(shapes)
}

/// Whether a value is worked out from an argument of the launch, in a few steps.
fn has_input(body: &Body, value: Value) -> bool {
    let mut values = vec![value];
    for at in 0..MOST_STEPS {
        let operands = values.get(at).map(|&value| body[value].op.operands());
        values.extend(operands.into_iter().flatten());
    }
    values.iter().any(|&value| matches!(body[value].op, Op::Input(_)))
}

/// Collects the values that no effect can come before, and says whether the block has none.
fn collect(body: &Body, block: &Block, loaded: &HashSet<Memory>, found: &mut HashSet<Value>) -> bool {
    // A store to what the kernel never loads can be repeated.
    let is_effect = |stmt: &Stmt| match *stmt {
        Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => {
            loaded.contains(&access.memory) && !matches!(body[access.memory].space, Space::Local { .. })
        }
        Stmt::Define(value) => matches!(body[value].op, Op::Atomic(..)),
        _ => matches!(stmt, Stmt::Print { .. } | Stmt::Native { .. }),
    };
    block.iter().all(|stmt| {
        let mut has_effect = false;
        stmt.walk(&mut |inner| has_effect |= is_effect(inner));
        match *stmt {
            Stmt::Define(value) if !has_effect => found.extend([value]),
            Stmt::Loop { .. } | Stmt::For { .. } if has_effect => {}
            // Lanes that part run both branches in turn.
            _ => _ = stmt.blocks().all(|inner| collect(body, inner, loaded, found)),
        }
        !has_effect
    })
}

/// What is guessed of an operation.
#[derive(Clone, Copy)]
enum Guess {
    /// All lanes compare alike with a bound. The comparison has the linear value on its left.
    Agree(Compare, Value, Value),
    /// The linear value is the lesser or the greater, as this comparison says, and so is the result.
    Within(Compare, Value, Value),
    NotNegative(Value),
    /// All lanes have one quotient. The operation is a division, a remainder, a shift or a mask.
    Period(Binary, Value, Value),
    /// The condition has this value, which picks that arm.
    Picks(Value, bool, Value),
}

fn guess(body: &Body, shapes: &Shapes, value: Value) -> Option<Guess> {
    let rises = |value| matches!(shapes.value(value), Shape::Linear(_));
    let ordered = |a, b| [(a, b), (b, a)].into_iter().find(|&(a, b)| rises(a) && shapes.is_uniform(b));
    Some(match body[value].op {
        Op::Compare(op, left, right) => {
            let (a, b) = ordered(left, right)?;
            Guess::Agree(if a == left { op } else { op.swapped() }, a, b)
        }
        Op::Binary(op @ (Binary::Min | Binary::Max), a, b) => {
            let (a, b) = ordered(a, b)?;
            Guess::Within(if op == Binary::Min { Compare::Le } else { Compare::Ge }, a, b)
        }
        Op::Unary(Unary::Abs, a) if rises(a) => Guess::NotNegative(a),
        Op::Binary(op @ (Binary::Div | Binary::Rem | Binary::Shr | Binary::And), left, right) => {
            let (a, b) = ordered(left, right).filter(|&(a, _)| a == left || op == Binary::And)?;
            let is_long = |bits: u64| match op {
                Binary::Shr => 1 << (bits % 32) >= SHORTEST_PERIOD,
                Binary::And => bits >= SHORTEST_PERIOD && bits & bits.wrapping_add(1) == 0,
                _ => bits >= SHORTEST_PERIOD,
            };
            body.constant(b).is_none_or(is_long).then_some(Guess::Period(op, a, b))?
        }
        Op::Select(condition, a, b) if shapes.is_uniform(condition) => {
            // Away from the edge, an index goes on rising.
            let rank = |arm| shapes.value(arm).stride().map(|stride| (stride != 0, stride.cast_signed()));
            let is_first = (rank(a)? != rank(b)?).then(|| rank(a) > rank(b))?;
            Guess::Picks(condition, is_first, if is_first { a } else { b })
        }
        _ => return None,
    })
}

/// The shape that a value has under a guess, if there is one to make.
pub(super) fn guessed_shape(body: &Body, shapes: &Shapes, value: Value) -> Option<Shape> {
    Some(match guess(body, shapes, value)? {
        Guess::Agree(..) | Guess::Period(Binary::Div | Binary::Shr, ..) => Shape::Uniform,
        Guess::Within(_, a, _) | Guess::NotNegative(a) | Guess::Period(_, a, _) | Guess::Picks(_, _, a) => {
            shapes.value(a)
        }
    })
}

impl<'a> Writer<'a> {
    /// Runs stretches from `x` on while they succeed, inside the loop over full vectors.
    pub fn speculate(&mut self, shapes: &'a Shapes, body: &Block) {
        self.bind("mut backoff".to_owned(), |_| "Backoff::default()".to_owned());
        self.line("if backoff.allows() {\nlet (origin, global, mut done, mut limit) = (x, [x, y, z], 0u32, end - x);");
        let general = std::mem::replace(&mut self.shapes, shapes);
        self.write_slice(body);
        self.line("'stretch: while limit - done >= S::LANES as u32 {");
        self.line("let global = [origin + done, y, z];\nlet mut mask = S::Mask::ALL;");
        self.copy(Active::All, false, |writer| {
            _ = writer.scope(Some(Target::Return), Kind::Branch, |writer| writer.block(body))
        });
        (self.shapes, self.slice) = (general, Slice::default());
        self.line("done += S::LANES as u32;\nx = origin + done;\n}\nif backoff.note(done) { continue; }\n}");
    }

    /// Defines a value that is not varying from the origins of its operands, if it is pure.
    pub fn define_from_origins(&mut self, value: Value) -> bool {
        let Some(stride) = self.shapes.value(value).stride().filter(|_| self.is_from_origins(value)) else {
            return false;
        };
        self.at_origin = true;
        let (name, expression) = (self.name(Item::Value(value)), self.expression(value));
        emit!(self, "let {name}_origin = {expression};");
        let guess = guess(self.body, self.shapes, value).filter(|_| self.shapes.may_guess(value));
        match guess.map(|guess| self.guard(guess)) {
            Some(lanes) if self.slice.is_open => emit!(self, "limit = Number::min(limit, {lanes});"),
            Some(lanes) if !self.slice.values.contains(&value) => {
                emit!(self, "if ({lanes}) < done + S::LANES as u32 {{ break 'stretch; }}");
            }
            _ => {}
        }
        self.at_origin = false;
        match stride {
            0 => emit!(self, "let {name} = {name}_origin;"),
            _ => emit!(self, "let {name} = Number::add({name}_origin, u32::wrapping_mul(done, {stride}) as _);"),
        }
        true
    }

    fn is_from_origins(&self, value: Value) -> bool {
        let op = &self.body[value].op;
        self.shapes.guesses() && op.is_pure() && op.operands().iter().any(|&operand| !self.shapes.is_uniform(operand))
    }

    /// What a linear value, which is `kept` so, would be in the first lane of the stretch.
    pub fn origin(&self, value: Value, kept: String, stride: u32) -> String {
        match self.body[value].op {
            Op::Builtin(Builtin::GlobalId(Axis::X)) => "origin".to_owned(),
            _ if self.is_from_origins(value) => format!("{kept}_origin"),
            _ => format!("Number::sub({kept}, u32::wrapping_mul(done, {stride}) as _)"),
        }
    }

    /// The number of lanes for which a guess holds.
    fn guard(&mut self, guess: Guess) -> String {
        let (body, shapes) = (self.body, self.shapes);
        let stride = |value| shapes.value(value).stride().unwrap_or(0).cast_signed();
        let flip = |value: Value| if body[value].ty == Ty::I32 { " ^ 0x8000_0000" } else { "" };
        let before = |writer: &Self, op: Compare, a: Value, bound: String| {
            let may_leave =
                if stride(a) > 0 { [Compare::Lt, Compare::Ge] } else { [Compare::Gt, Compare::Le] }.contains(&op);
            format!(
                "lanes_before({} as u32{1}, {2}, {bound} as u32{1}, {may_leave})",
                writer.kept(a),
                flip(a),
                stride(a)
            )
        };
        let only_if = |holds: String, lanes: String| format!("if {holds} {{ {lanes} }} else {{ 0 }}");
        match guess {
            Guess::Agree(op, a, b) => before(self, op, a, self.kept(b)),
            Guess::Within(op, a, b) => {
                let sign = if op == Compare::Le { "<=" } else { ">=" };
                only_if(format!("{} {sign} {}", self.kept(a), self.kept(b)), before(self, op, a, self.kept(b)))
            }
            Guess::NotNegative(a) => {
                only_if(format!("{} >= 0", self.kept(a)), before(self, Compare::Ge, a, "0".to_owned()))
            }
            Guess::Picks(condition, is_first, _) => {
                only_if(format!("{} == {is_first}", self.kept(condition)), "u32::MAX".to_owned())
            }
            Guess::Period(op, a, b) => {
                let (first, other) = (format!("({} as u32)", self.kept(a)), format!("({} as u32)", self.kept(b)));
                let (period, holds) = match op {
                    Binary::Shr => (format!("u32::wrapping_shl(1, {other})"), "true".to_owned()),
                    Binary::And => (
                        format!("u32::wrapping_add({other}, 1)"),
                        format!("{other} & u32::wrapping_add({other}, 1) == 0"),
                    ),
                    _ if body[a].ty == Ty::I32 => (other.clone(), format!("({first} | {other}) as i32 >= 0")),
                    _ => (other.clone(), "true".to_owned()),
                };
                let place = match op {
                    Binary::Shr | Binary::And => format!("{first} & u32::wrapping_sub({period}, 1)"),
                    _ => self.divide_scalars(Binary::Rem, a, b),
                };
                only_if(holds, format!("lanes_in_period({first}{}, {}, {place}, {period})", flip(a), stride(a)))
            }
        }
    }
}
