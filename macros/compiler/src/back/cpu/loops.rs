//! Loops: over scalars, with a counter for each lane, and along consecutive threads or indices.
//!
//! The last kind is written twice. One copy takes full vectors while the kernel's proof holds, so it has neither masks
//! nor hoisted checks. Along rows it also takes last axes to be dense. The other takes what is left, and is kept small.

use std::collections::HashSet;

use super::flow::Kind;
use super::prefetch::{Ahead, Outer};
use super::regions::Item;
use super::shape::{Shape, Shapes, Target};
use super::writer::{Active, Writer, emit, widen};
use crate::ir::{Axis, Block, Builtin, Label, Op, Stmt, Ty, Value};

/// Straight code of more statements than this gains too little from a second copy to pay for compiling it.
const LONGEST_COPIED: usize = 400;

/// A `for` loop.
#[derive(Clone, Copy)]
pub(super) struct Counted<'a> {
    pub label: Label,
    pub index: Value,
    /// Its start, end and step.
    pub bounds: [Value; 3],
    pub body: &'a Block,
}

impl<'a> Writer<'a> {
    pub fn repeat(&mut self, stmt: &Stmt, label: Label, body: &Block) {
        self.loop_target(stmt, label, |writer| {
            writer.line("loop {");
            writer.turn(label, body);
            writer.line("}");
        });
    }

    pub fn count(&mut self, stmt: &Stmt, counted: Counted) {
        let is_cold = self.is_cold || self.body.cold.contains(&counted.label);
        let outer = std::mem::replace(&mut self.is_cold, is_cold);
        self.count_by_shape(stmt, counted);
        self.is_cold = outer;
    }

    fn count_by_shape(&mut self, stmt: &Stmt, counted: Counted) {
        let Counted { label, index, bounds, body } = counted;
        if bounds.iter().all(|&bound| self.shapes.is_uniform(bound)) {
            self.loop_target(stmt, label, |writer| {
                let text = bounds.map(|bound| writer.kept(bound));
                let outer = writer.outer.replace(Outer { index, bounds });
                // LLVM gains most from what it knows of the innermost loop.
                let is_opaque =
                    (writer.is_cold || loop_depth(body) > 0) && !bounds.iter().all(|&bound| writer.is_constant(bound));
                writer.count_together(index, text, is_opaque, |writer| writer.turn(label, body));
                writer.outer = outer;
            });
        } else if self.shapes.counts_from_lanes(stmt) {
            self.count_from_lanes(counted);
        } else {
            self.loop_target(stmt, label, |writer| writer.count_apart(counted));
        }
    }

    /// Lanes that leave on one turn are missing from the start of the next.
    fn loop_target(&mut self, stmt: &Stmt, label: Label, inside: impl FnOnce(&mut Self)) {
        self.target(Target::Break(label), |writer| {
            let mut exits = Target::leaving(stmt).into_iter().chain([Target::Break(label)]);
            if exits.any(|exit| writer.shapes.is_divergent(exit)) {
                writer.active = Active::Masked;
            }
            inside(writer);
        });
    }

    fn turn(&mut self, label: Label, body: &Block) {
        let first = body.iter().find_map(|stmt| if let Stmt::Define(value) = *stmt { Some(value) } else { None });
        let outer = std::mem::replace(&mut self.turn_start, first);
        self.target(Target::Continue(label), |writer| writer.block(body));
        self.turn_start = outer;
    }

    /// A `for` loop over scalars. A step of more than one could wrap a 32-bit counter.
    pub fn count_together(
        &mut self,
        index: Value,
        [start, end, step]: [String; 3],
        is_opaque: bool,
        turn: impl FnOnce(&mut Self),
    ) {
        let name = self.name(Item::Value(index));
        let counter = if step == "1u32" && !is_opaque { "u32" } else { "u64" };
        emit!(self, "let mut {name}_next = {}({start} as {counter});", if is_opaque { "opaque_here" } else { "" });
        emit!(self, "while {name}_next < ({end} as {counter}) {{\nlet {name} = {name}_next as u32;");
        turn(self);
        emit!(self, "{name}_next = {}({name}_next + {step} as {counter});\n}}", if is_opaque { "opaque" } else { "" });
    }

    fn count_apart(&mut self, Counted { label, index, bounds: [start, end, step], body }: Counted) {
        let (name, shape) = (self.name(Item::Value(index)), self.shapes.value(index));
        let number = self.scopes[self.depth_of(Target::Break(label))].number;
        emit!(self, "let mut {name} = {};", self.shaped(start, shape));
        let (lanes, end) = (widen(&name, Ty::U32, shape), self.vector(end));
        emit!(self, "let mut going{number} = Number::less({lanes}, {end});\nloop {{");
        emit!(self, "waiting{number} = Mask::or(waiting{number}, Mask::without(mask, going{number}));");
        emit!(self, "mask = Mask::and(mask, going{number});\nif !Mask::any(mask) {{ break 'scope{number}; }}");
        self.turn(label, body);
        emit!(self, "going{number} = has_next::<S>({lanes}, {end}, {});", self.vector(step));
        emit!(self, "{name} = Number::add({name}, {});\n}}", self.shaped(step, shape));
    }

    /// The walk along whole rows of the grid. One lane has a copy of its own, which is plain scalar code.
    pub fn walk_rows(&mut self, body: &Block, one_lane: &'a Shapes, vectors: Option<(&'a Shapes, Option<&'a Shapes>)>) {
        let threads = |writer: &mut Self| {
            writer.scope(Some(Target::Return), Kind::Branch, |writer| writer.block(body));
        };
        let general = self.shapes;
        self.line("while let ::core::option::Option::Some(([mut x, y, z], end)) = worker.next_chunk() {");
        self.bind("sanitizer".to_owned(), |_| "worker.sanitizer()".to_owned());
        self.line("if const { S::LANES == 1 } { while x < end {\nlet (global, mut mask) = ([x, y, z], S::Mask::ALL);");
        self.line("if let ::core::option::Option::Some(sanitizer) = sanitizer { sanitizer.start_thread(global); }");
        self.shapes = one_lane;
        self.copy(Active::All, false, threads);
        self.line("x += 1;\n} }");
        let Some((dense, speculative)) = vectors else { return self.line("}") };
        self.line("else { __kernova_with_vectors!({");
        self.run = Some(self.bind("row_len".to_owned(), |_| "worker.launch().threads[0]".to_owned()));
        (self.active, self.shapes) = (Active::All, dense);
        let condition = self.full_copy_condition(body);
        self.line("while x < end {");
        if let Some(condition) = &condition {
            let ones: String = dense.ones.iter().map(|&one| format!(" && {} == 1", self.kept(one))).collect();
            emit!(self, "if end - x >= S::LANES as u32{ones} {{");
            speculative.into_iter().for_each(|shapes| self.speculate(shapes, body));
            emit!(self, "if {condition} {{ loop {{\nlet global = [x, y, z];");
            self.full_copy(threads);
            let is_last = if speculative.is_some() { "true" } else { "end - x < S::LANES as u32" };
            emit!(self, "x += S::LANES as u32;\nif {is_last} {{ break; }}\n}} continue; }} }}");
        }
        self.line("let (global, mut mask) = ([x, y, z], first_lanes::<S>(end - x));");
        self.shapes = general;
        self.copy(Active::Masked, condition.is_some(), threads);
        self.line("x = x.saturating_add(S::LANES as u32);\n} }); } }");
    }

    /// A loop whose lanes start at consecutive numbers.
    fn count_from_lanes(&mut self, counted: Counted) {
        let (name, [start, end, step]) = self.names(counted);
        let turn = |writer: &mut Self| writer.lanes_turn(counted, writer.shapes.is_one_vector);
        let is_opaque = self.shapes.is_one_vector && !self.is_constant(counted.bounds[1]);
        let steps_by_vectors =
            self.shapes.is_one_vector && self.body[counted.bounds[2]].op == Op::Builtin(Builtin::GroupSize(Axis::X));
        // A whole last vector that overlaps the one before is faster than a mask.
        let overlaps = steps_by_vectors && self.is_repeatable(counted);
        let full_turns = |writer: &mut Self| {
            writer.line(if overlaps { "loop {" } else { "{" });
            emit!(
                writer,
                "while {name}_next as i64 <= {end} as i64 - S::LANES as i64 {{\nlet {name} = {name}_next as u32;"
            );
            writer.full_copy(turn);
            emit!(writer, "{name}_next = {}({name}_next + {step} as u64);\n}}", if is_opaque { "opaque" } else { "" });
            if overlaps {
                emit!(writer, "if {name}_next >= {end} as u64 || {name}_next == {start} as u64 {{ break; }}");
                emit!(writer, "{name}_next = opaque({end} as u64 - S::LANES as u64);");
            }
            writer.line("}");
        };
        emit!(self, "{{ let mut {name}_next = {}({start} as u64);", if is_opaque { "opaque_here" } else { "" });
        let hoisted = self.hoist(counted);
        self.look_up_ahead(counted);
        let condition = self.full_copy_condition(counted.body);
        if steps_by_vectors && self.active == Active::All && condition.is_some() && !self.has_due_checks(counted.body) {
            full_turns(self);
            emit!(self, "__kernova_with_vectors!({{ if const {{ S::LANES > 1 }} && {name}_next < {end} as u64 {{");
            emit!(self, "let {name} = {name}_next as u32;\nlet mut mask = first_lanes::<S>({end} - {name});");
            self.copy(Active::Prefix, true, turn);
            self.line("} }); }");
        } else if steps_by_vectors && self.active == Active::All && self.is_cold {
            emit!(self, "while {name}_next < {end} as u64 {{\nlet {name} = {name}_next as u32;");
            emit!(self, "let mut mask = first_lanes::<S>({end} - {name});");
            self.copy(Active::Prefix, true, turn);
            emit!(self, "{name}_next = opaque({name}_next + {step} as u64);\n}} }}");
        } else {
            self.any_turns(counted, condition, full_turns, turn);
        }
        hoisted.iter().for_each(|value| _ = self.hoisted.remove(value));
        self.looked_up.clear();
    }

    /// A turn does the same in any lane, and nothing more if it is taken again.
    fn is_repeatable(&self, Counted { index, body, .. }: Counted) -> bool {
        let (mut values, mut variables, mut can) = (HashSet::from([index]), HashSet::new(), true);
        let [mut loaded, mut stored] = [HashSet::new(), HashSet::new()];
        let mut visit = |stmt: &Stmt| {
            let operands =
                if let Stmt::Define(value) = *stmt { self.body[value].op.operands().to_vec() } else { stmt.operands() };
            can &= operands.iter().all(|operand| values.contains(operand) || self.shapes.is_uniform(*operand));
            let stores = matches!(stmt, Stmt::Store { .. } | Stmt::StoreVector { .. });
            if stores { &mut stored } else { &mut loaded }.extend(stmt.access(self.body).map(|access| access.0.memory));
            match *stmt {
                Stmt::Define(value) | Stmt::For { index: value, .. } => {
                    values.insert(value);
                    can &= match self.body[value].op {
                        Op::Get(variable) => variables.contains(&variable) || self.shapes.is_uniform(value),
                        Op::Load(access) => !self.is_local(access),
                        Op::Atomic(..) | Op::Collective(..) => false,
                        _ => true,
                    };
                }
                Stmt::LoadVector { values: ref own, .. } => values.extend(own),
                Stmt::Declare(variable, _) => variables.extend([variable]),
                Stmt::Set(variable, _) => can &= variables.contains(&variable),
                Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => can &= !self.is_local(access),
                Stmt::Print { .. } | Stmt::Native { .. } => can = false,
                _ => {}
            }
        };
        body.iter().for_each(|stmt| stmt.walk(&mut visit));
        can && loaded.is_disjoint(&stored)
    }

    /// Defines ahead of a loop the scalars that are the same on each turn, so that its two copies do not repeat them.
    fn hoist(&mut self, Counted { index, body, .. }: Counted) -> Vec<Value> {
        let (mut own, mut hoisted) = (HashSet::from([index]), Vec::new());
        for stmt in body {
            match *stmt {
                Stmt::Define(value) if self.is_invariant(value, &own) => {
                    self.define(value);
                    self.hoisted.insert(value);
                    hoisted.push(value);
                }
                Stmt::Define(value) => own.extend([value]),
                Stmt::LoadVector { ref values, .. } => own.extend(values),
                _ => {}
            }
        }
        hoisted
    }

    fn is_invariant(&self, value: Value, own: &HashSet<Value>) -> bool {
        let op = &self.body[value].op;
        op.is_pure() && self.shapes.is_uniform(value) && op.operands().iter().all(|operand| !own.contains(operand))
    }

    /// The turns of such a loop for any mask and any step.
    fn any_turns(
        &mut self,
        counted: Counted,
        condition: Option<String>,
        full_turns: impl FnOnce(&mut Self),
        turn: impl FnOnce(&mut Self),
    ) {
        let (name, [_, end, step]) = self.names(counted);
        self.line("let mut mask = mask;");
        if let Some(condition) = &condition {
            emit!(
                self,
                "__kernova_with_vectors!({{ if {condition} && {name}_next + S::LANES as u64 <= {end} as u64 {{"
            );
            full_turns(self);
            emit!(self, "mask = first_lanes::<S>(({end} as u64).saturating_sub({name}_next) as u32);\n}} }});");
        }
        let (lanes, [_, end_lanes, step_lanes]) =
            (widen(&name, Ty::U32, Shape::Linear(1)), counted.bounds.map(|bound| self.vector(bound)));
        emit!(
            self,
            "let mut {name} = {name}_next as u32;\nmask = Mask::and(mask, Number::less({lanes}, {end_lanes}));"
        );
        self.line("while Mask::any(mask) {");
        self.copy(Active::Masked, condition.is_some(), turn);
        emit!(self, "mask = Mask::and(mask, has_next::<S>({lanes}, {end_lanes}, {step_lanes}));");
        emit!(self, "{name} = {name}.wrapping_add({step});\n}} }}");
    }

    /// One turn of such a loop, which `stride` takes for all vectors of a group before the next.
    pub fn stride_turn(&mut self, counted: Counted) {
        let (name, [start, end, _]) = self.names(counted);
        let turn = |writer: &mut Self| writer.lanes_turn(counted, true);
        emit!(self, "let {name} = stride.index({start});\n'{name}: {{");
        let condition = self.full_copy_condition(counted.body);
        if let Some(condition) = &condition {
            emit!(self, "__kernova_with_vectors!({{ if {condition} && stride.takes_all::<S>({start}, {end}) {{");
            self.full_copy(turn);
            emit!(self, "break '{name};\n}} }});");
        }
        emit!(self, "let mut mask = stride.takes_some::<S>(mask, {start}, {end});\nif Mask::any(mask) {{");
        self.copy(Active::Masked, condition.is_some(), turn);
        self.line("} }");
    }

    fn names(&self, counted: Counted) -> (String, [String; 3]) {
        (self.name(Item::Value(counted.index)), counted.bounds.map(|bound| self.kept(bound)))
    }

    /// A turn of a loop along consecutive indices. `is_in_order` if a group's vectors come in the order of their addresses.
    fn lanes_turn(&mut self, counted: Counted, is_in_order: bool) {
        let [start, end, step] = self.names(counted).1;
        if !self.is_cold {
            self.look_ahead([counted.bounds[0], counted.bounds[1]], counted.body);
        }
        self.run = is_in_order.then(|| {
            format!(
                "if {step} == group_size[0] {{ {end}.wrapping_sub({start}).wrapping_add(at.local[0]) }} else {{ 0 }}"
            )
        });
        self.turn(counted.label, counted.body);
        (self.ahead, self.run) = (Ahead::default(), None);
    }

    /// When the copy for full vectors may run, if the code is worth one.
    fn full_copy_condition(&self, body: &Block) -> Option<String> {
        let mut len = 0;
        body.iter().for_each(|stmt| stmt.walk(&mut |_| len += 1));
        let proven = if self.has_due_checks(body) { " && !checking" } else { "" };
        let full = if self.active == Active::All { "" } else { " && Mask::all(mask)" };
        (!self.is_cold && (loop_depth(body) > 0 || len <= LONGEST_COPIED))
            .then(|| format!("const {{ S::LANES > 1 }}{proven}{full}"))
    }

    fn has_due_checks(&self, body: &Block) -> bool {
        let mut found = false;
        body.iter().for_each(|stmt| stmt.walk(&mut |stmt| found |= matches!(stmt, Stmt::Check { hoisted: true, .. })));
        found && !self.is_proven
    }

    fn full_copy(&mut self, inside: impl FnOnce(&mut Self)) {
        let was_proven = std::mem::replace(&mut self.is_proven, true);
        self.line("let mut mask = S::Mask::ALL;");
        self.copy(Active::All, false, inside);
        self.is_proven = was_proven;
    }

    /// Writes code that has a `mask` of its own.
    pub fn copy(&mut self, active: Active, is_cold: bool, inside: impl FnOnce(&mut Self)) {
        let outer = (self.active, self.is_cold);
        (self.active, self.is_cold) = (active, is_cold || self.is_cold);
        inside(self);
        (self.active, self.is_cold) = outer;
    }
}

pub(super) fn loop_depth(block: &Block) -> usize {
    let inside = |stmt: &Stmt| stmt.blocks().map(loop_depth).max().unwrap_or(0);
    let each =
        block.iter().map(|stmt| inside(stmt) + usize::from(matches!(stmt, Stmt::Loop { .. } | Stmt::For { .. })));
    each.max().unwrap_or(0)
}
