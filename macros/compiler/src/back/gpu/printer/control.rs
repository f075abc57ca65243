//! Branches, loops and jumps.
//!
//! A jump that `break` or `continue` cannot make is a `goto`. Without `goto` it sets a flag and
//! breaks, and each construct that it crosses is followed by a test of the flag.

use proc_macro2::Span;

use super::{Expr, Printer};
use crate::ir::{ALL_TURNS, Label, Stmt, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Function,
    Block,
    Loop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// Out of the construct: `break`, or `return` from the function.
    Out,
    NextTurn,
}

pub(super) struct Frame {
    kind: Kind,
    label: Option<Label>,
    /// For each way, the name of its label or flag, once a jump needs one.
    names: [Option<String>; 2],
    /// The flagged jumps that pass through this construct: the frame that they go to, and how.
    crossing: Vec<(usize, Way)>,
}

impl Printer<'_> {
    pub(super) fn in_function(&mut self, print: impl FnOnce(&mut Self)) {
        self.resolve_math();
        let gap = self.lines.gap();
        self.open(Kind::Function, None);
        print(self);
        if let [Some(flag), _] = self.close().names {
            self.declare_flag(gap, &flag);
        }
    }

    pub(super) fn branch(&mut self, stmt: &Stmt, condition: Value, then: &[Stmt], otherwise: &[Stmt], span: Span) {
        let mut condition = self.root(condition);
        let (mut then, mut otherwise) = (then, otherwise);
        if then.is_empty() {
            (condition, then, otherwise) = (Expr::prefix("!", condition), otherwise, then);
        }
        self.settle_before(stmt);
        self.lines.span = Some(span);
        let start = self.lines.len();
        self.line(format!("if ({condition}) {{"));
        self.block(then);
        let middle = self.lines.len();
        if !otherwise.is_empty() {
            self.line("} else {".to_owned());
            self.block(otherwise);
        }
        if !otherwise.is_empty() && self.last_if == (middle + 1..self.lines.len()) {
            let inner = std::mem::take(self.lines.text_mut(middle + 1));
            *self.lines.text_mut(middle) = format!("}} else {inner}");
        } else {
            self.line("}".to_owned());
        }
        self.last_if = start..self.lines.len();
    }

    pub(super) fn labelled_block(&mut self, stmt: &Stmt, label: Label, body: &[Stmt]) {
        self.settle_before(stmt);
        let gap = self.lines.gap();
        // Unlike a loop, a `switch` has no way back to its start, which would spread non-uniformity.
        let (head, end) = if self.syntax.has_goto { ("{", "}") } else { ("switch (0u) { default: {", "}}") };
        self.line(head.to_owned());
        self.open(Kind::Block, Some(label));
        self.block(body);
        self.line(end.to_owned());
        self.after_construct(gap);
    }

    /// Gives the loop's first line.
    pub(super) fn counted_loop(&mut self, stmt: &Stmt, index: Value, [start, end, step]: [Value; 3]) -> String {
        let first = self.root(start).to_string();
        self.settle_before(stmt);
        let (last, stride) = (self.stable(end).to_string(), self.stable(step).to_string());
        let name = self.namer.fresh(self.body[index].name.as_deref().unwrap_or("i"));
        self.name(index, Expr::tight(&name));
        let cannot_wrap = match (self.body.constant(end), self.body.constant(step)) {
            (_, Some(1)) => true,
            (Some(end), Some(step)) => end + step <= u32::MAX.into(),
            _ => false,
        };
        if cannot_wrap {
            format!("for ({} = {first}; {name} < {last}; {name} += {stride})", (self.syntax.variable)(&name, "u32"))
        } else {
            (self.syntax.careful_loop)(self, &name, &first, &last, &stride)
        }
    }

    pub(super) fn repeat(&mut self, label: Label, head: String, body: &[Stmt]) {
        let before = self.lines.gap();
        if let Some(directive) = self.syntax.unroll
            && let Some((_, turns)) = self.body.unrolled.iter().find(|unrolled| unrolled.0 == label)
        {
            self.line(if *turns == ALL_TURNS { directive.to_owned() } else { format!("{directive} {turns}") });
        }
        self.line(head + " {");
        let inside = self.lines.gap();
        self.open(Kind::Loop, Some(label));
        self.block(body);
        match self.frames.last().and_then(|frame| frame.names[Way::NextTurn as usize].clone()) {
            // A `goto` may not pass a declaration in the scope of its label.
            Some(target) if self.syntax.has_goto => {
                *self.lines.text_mut(inside) = "{".to_owned();
                self.line("}".to_owned());
                self.line(format!("{target}:;"));
            }
            Some(flag) => self.declare_flag(inside, &flag),
            None => {}
        }
        self.line("}".to_owned());
        self.after_construct(before);
    }

    pub(super) fn leave(&mut self, label: Label) {
        self.jump(self.frame_of(label), Way::Out);
    }

    pub(super) fn next_turn(&mut self, label: Label) {
        self.jump(self.frame_of(label), Way::NextTurn);
    }

    pub(super) fn end_thread(&mut self) {
        self.jump(0, Way::Out);
    }

    /// What a thread does once it has recorded a fault.
    pub(super) fn after_fault(&mut self) {
        let Some(guards) = &self.variant.guards else { return self.end_thread() };
        match self.frames.iter().position(|frame| frame.label.is_some_and(|label| guards.regions.contains(&label))) {
            Some(region) => {
                self.line(format!("{} = false;", self.variables[guards.alive.index()]));
                self.jump(region, Way::Out);
            }
            None => self.end_thread(),
        }
    }

    fn frame_of(&self, label: Label) -> usize {
        self.frames.iter().rposition(|frame| frame.label == Some(label)).expect("a jump is inside its target")
    }

    fn jump(&mut self, target: usize, way: Way) {
        if let Some(keyword) = self.direct_jump(target, way) {
            return self.line(format!("{keyword};"));
        }
        let wanted = match (self.frames[target].kind, way) {
            (Kind::Function, _) => "returned",
            (Kind::Block | Kind::Loop, Way::Out) => "done",
            (Kind::Block | Kind::Loop, Way::NextTurn) => "next_turn",
        };
        let name = self.frames[target].names[way as usize].get_or_insert_with(|| self.namer.fresh(wanted)).clone();
        if self.syntax.has_goto {
            self.line(format!("goto {name};"));
        } else {
            self.line(format!("{name} = true;"));
            self.break_towards(target, way);
        }
    }

    /// The keyword that makes a jump from the current frame, if one does.
    fn direct_jump(&self, target: usize, way: Way) -> Option<&'static str> {
        let crossed = &self.frames[target + 1..];
        let crosses = |kind| crossed.iter().any(|frame| frame.kind == kind);
        let may_cross_blocks = self.syntax.has_goto || !self.variant.jumps_by_flags || !crosses(Kind::Block);
        match (self.frames[target].kind, way) {
            (Kind::Function, _) => may_cross_blocks.then_some("return"),
            (Kind::Loop, Way::NextTurn) => (may_cross_blocks && !crosses(Kind::Loop)).then_some("continue"),
            (Kind::Loop, Way::Out) if self.syntax.has_goto => (!crosses(Kind::Loop)).then_some("break"),
            (Kind::Block, _) if self.syntax.has_goto => None,
            (Kind::Loop | Kind::Block, _) => crossed.is_empty().then_some("break"),
        }
    }

    fn break_towards(&mut self, target: usize, way: Way) {
        self.line("break;".to_owned());
        let crossing = &mut self.frames.last_mut().expect("a jump is inside its target").crossing;
        if !crossing.contains(&(target, way)) {
            crossing.push((target, way));
        }
    }

    /// Ends the innermost frame. `before` is a gap in front of its construct.
    fn after_construct(&mut self, before: usize) {
        let frame = self.close();
        match &frame.names[Way::Out as usize] {
            Some(target) if self.syntax.has_goto => self.line(format!("{target}:;")),
            Some(flag) => self.declare_flag(before, flag),
            None => {}
        }
        for (target, way) in frame.crossing {
            let flag = self.frames[target].names[way as usize].clone().expect("the jump has named its flag");
            self.line(format!("if ({flag}) {{"));
            match self.direct_jump(target, way) {
                Some(keyword) => self.line(format!("{keyword};")),
                None => self.break_towards(target, way),
            }
            self.line("}".to_owned());
        }
    }

    fn declare_flag(&mut self, gap: usize, flag: &str) {
        *self.lines.text_mut(gap) = format!("{} = false;", (self.syntax.variable)(flag, "bool"));
    }

    fn open(&mut self, kind: Kind, label: Option<Label>) {
        self.frames.push(Frame { kind, label, names: [None, None], crossing: Vec::new() });
    }

    fn close(&mut self) -> Frame {
        self.frames.pop().expect("a frame is open")
    }
}
