//! The statements of one vector, with masks where its lanes part.
//!
//! `mask` holds the active lanes, and code runs only while there is one. So whatever is uniform can
//! be loaded and checked as a scalar. Where all active lanes jump together, the jump is Rust's own.
//! Otherwise they are added to the lanes that wait at the target, and control goes to the end of the
//! innermost masked scope, where others may be waiting. A fault ends the whole launch, so it needs
//! no mask.

use super::prefetch::{Ahead, Outer};
use super::regions::Item;
use super::shape::{Shape, Target};
use super::value::select;
use super::writer::{Writer, emit, widen};
use crate::ir::{Binary, Block, Condition, Label, Message, Op, Stmt, Ty, Value};

/// A labelled Rust block that jumps can leave.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub target: Option<Target>,
    pub kind: Kind,
    /// Part of its label, and of the names of its masks.
    pub number: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Lanes leave it together.
    Plain,
    /// Lanes wait at its end, in a mask.
    Masked,
    /// Control comes to its end when no lane is left, but none waits there: a branch, or a region.
    Branch,
    /// It is outside the region, and lanes wait at its end in slots.
    Group,
}

impl Writer<'_> {
    pub fn stmt(&mut self, stmt: &Stmt) {
        let keeps_run = match *stmt {
            Stmt::If { condition, .. } => self.shapes.is_uniform(condition),
            Stmt::Loop { .. } | Stmt::For { .. } => false,
            _ => true,
        };
        let outer = if keeps_run { None } else { self.run.take() };
        self.stmt_itself(stmt);
        self.run = outer.or(self.run.take());
    }

    fn stmt_itself(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Define(value) => self.define(value),
            Stmt::Declare(variable, value) | Stmt::Set(variable, value) => {
                let (name, item) = (self.name(Item::Variable(variable)), Item::Variable(variable));
                let value = self.shaped(value, self.shapes.variable(variable));
                if matches!(stmt, Stmt::Declare(..)) && !self.plan.kept.contains(&item) {
                    emit!(self, "let mut {name} = {value};");
                } else if self.shapes.is_blended(stmt) {
                    emit!(self, "{name} = {};", select(self.body[variable].ty, "mask", &value, &name));
                } else {
                    emit!(self, "{name} = {value};");
                }
            }
            Stmt::DeclareArray(memory) if self.plan.kept.contains(&Item::Array(memory)) => {}
            Stmt::DeclareArray(memory) => self.declare_array(memory),
            Stmt::Store { access, value, span } => self.store(access, 0, value, span),
            Stmt::LoadVector { access, ref values, span } if self.transposes(access, values) => {
                self.load_transposed(access, values, span);
            }
            Stmt::LoadVector { access, ref values, span } => {
                for (offset, &value) in values.iter().enumerate() {
                    let load = self.load(access, offset, span);
                    self.name_value(value, &load);
                }
            }
            Stmt::StoreVector { access, ref values, span } => {
                values.iter().enumerate().for_each(|(offset, &value)| self.store(access, offset, value, span));
            }
            Stmt::If { condition, ref then, ref otherwise, .. } => self.branch(condition, then, otherwise),
            Stmt::Block { label, ref body } => self.target(Target::Break(label), |writer| writer.block(body)),
            Stmt::Loop { label, ref body } => self.target(Target::Break(label), |writer| {
                writer.line("loop {");
                writer.turn(label, body);
                writer.line("}");
            }),
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                self.count(stmt, label, index, [start, end, step], body)
            }
            Stmt::Break(label) => self.jump(Target::Break(label)),
            Stmt::Continue(label) => self.jump(Target::Continue(label)),
            Stmt::Return => self.jump(Target::Return),
            // Only a group of one vector has a barrier inside a region.
            Stmt::Barrier(_) => {}
            Stmt::Check { condition, message, ref values, hoisted } => self.check(condition, message, values, hoisted),
            Stmt::Native { .. } => unreachable!("only kernels for CUDA have native operations"),
            Stmt::Print { message, ref values } => {
                emit!(
                    self,
                    "for which in each(Mask::bits(mask)) {{ worker.print({}); }}",
                    self.report(message, values)
                );
            }
        }
    }

    /// Writes a labelled block, and says whether lanes inside it were sent further than its end.
    pub fn scope(&mut self, target: Option<Target>, kind: Kind, inside: impl FnOnce(&mut Self)) -> bool {
        let (depth, reach) = (self.scopes.len(), std::mem::replace(&mut self.reach, usize::MAX));
        self.scopes.push(Scope { target, kind, number: self.opened });
        emit!(self, "'scope{}: {{", self.opened);
        self.opened += 1;
        inside(self);
        self.line("}");
        self.scopes.pop();
        let escapes = self.reach < depth;
        self.reach = self.reach.min(reach);
        escapes
    }

    /// Writes the scope whose end is `target`.
    fn target(&mut self, target: Target, inside: impl FnOnce(&mut Self)) {
        if !self.shapes.is_divergent(target) {
            self.scope(Some(target), Kind::Plain, inside);
            return;
        }
        let number = self.opened;
        emit!(self, "let (entered{number}, mut waiting{number}) = (mask, S::Mask::NONE);");
        let escapes = self.scope(Some(target), Kind::Masked, inside);
        self.rejoin(escapes, number);
    }

    /// If no lane has gone further, restoring the old mask lets the optimiser see that it is the same.
    fn rejoin(&mut self, escapes: bool, number: usize) {
        if escapes {
            emit!(self, "mask = Mask::or(mask, waiting{number});\nif !Mask::any(mask) {{ {} }}", self.skip());
        } else {
            emit!(self, "mask = entered{number};");
        }
    }

    /// The statement that runs when no lane is active.
    fn skip(&self) -> String {
        let scope = self.scopes.iter().rfind(|scope| matches!(scope.kind, Kind::Masked | Kind::Branch));
        format!("break 'scope{};", scope.expect("lanes part only inside a masked scope").number)
    }

    pub fn depth_of(&self, target: Target) -> usize {
        self.scopes.iter().rposition(|scope| scope.target == Some(target)).expect("a jump is inside its target")
    }

    fn jump(&mut self, target: Target) {
        let depth = self.depth_of(target);
        let Scope { kind, number, .. } = self.scopes[depth];
        match kind {
            Kind::Plain => return emit!(self, "break 'scope{number};"),
            Kind::Masked => emit!(self, "waiting{number} = Mask::or(waiting{number}, mask);"),
            Kind::Branch => {}
            Kind::Group => self.wait_outside(target),
        }
        self.reach = self.reach.min(depth);
        emit!(self, "mask = S::Mask::NONE;\n{}", self.skip());
    }

    fn branch(&mut self, condition: Value, then: &Block, otherwise: &Block) {
        let truth = self.kept(condition);
        if self.shapes.is_uniform(condition) {
            emit!(self, "if {truth} {{");
            self.block(then);
            if !otherwise.is_empty() {
                self.line("} else {");
                self.block(otherwise);
            }
            return self.line("}");
        }
        let number = self.opened;
        self.opened += 1;
        emit!(self, "let entered{number} = mask;");
        // A mask that leaves out what the lanes agree on is often the same on each turn of a loop.
        let halves = self.uniform_and_varying(condition);
        if let Some([uniform, _]) = halves {
            emit!(self, "if !{} {{ mask = S::Mask::NONE; }} else {{", self.kept(uniform));
        }
        emit!(self, "mask = Mask::and(mask, {});", self.kept(halves.map_or(condition, |halves| halves[1])));
        let mut escapes = self.arm(then);
        if halves.is_some() {
            self.line("}");
        }
        if escapes || !otherwise.is_empty() {
            emit!(self, "let waiting{number} = mask;\nmask = Mask::without(entered{number}, {truth});");
            escapes |= self.arm(otherwise);
        }
        self.rejoin(escapes, number);
    }

    /// The two sides of an `&`, if the lanes agree on just one.
    fn uniform_and_varying(&self, condition: Value) -> Option<[Value; 2]> {
        // Only the values that a region names itself are brought into it.
        let (&Op::Binary(Binary::And, a, b), false) = (&self.body[condition].op, self.plan.is_cut) else { return None };
        [[a, b], [b, a]].into_iter().find(|halves| self.shapes.is_uniform(halves[0]))
    }

    fn arm(&mut self, block: &Block) -> bool {
        if block.is_empty() {
            return false;
        }
        self.line("if Mask::any(mask) {");
        let escapes = self.scope(None, Kind::Branch, |writer| writer.block(block));
        self.line("}");
        escapes
    }

    fn turn(&mut self, label: Label, body: &Block) {
        let first = body.iter().find_map(|stmt| if let Stmt::Define(value) = *stmt { Some(value) } else { None });
        let outer = std::mem::replace(&mut self.turn_start, first);
        self.target(Target::Continue(label), |writer| writer.block(body));
        self.turn_start = outer;
    }

    fn count(&mut self, stmt: &Stmt, label: Label, index: Value, bounds: [Value; 3], body: &Block) {
        match bounds.map(|bound| self.shapes.value(bound)) {
            [Shape::Uniform, Shape::Uniform, Shape::Uniform] => self.target(Target::Break(label), |writer| {
                let text = bounds.map(|bound| writer.kept(bound));
                let outer = writer.outer.replace(Outer { index, bounds });
                writer.count_together(index, text, |writer| writer.turn(label, body));
                writer.outer = outer;
            }),
            _ if self.shapes.counts_from_lanes(stmt) => {
                emit!(self, "if !count_from_lanes::<S>(mask, [{}],", bounds.map(|bound| self.kept(bound)).join(", "));
                self.turn_closure(label, index, bounds, body, false);
            }
            _ => self.target(Target::Break(label), |writer| writer.count_apart(label, index, bounds, body)),
        }
    }

    /// Ends a call of one of the runtime's loops with the closure for a turn.
    pub fn turn_closure(
        &mut self,
        label: Label,
        index: Value,
        [start, end, step]: [Value; 3],
        body: &Block,
        is_striding: bool,
    ) {
        emit!(self, "checking, #[inline(always)] |mut mask, {}, checking| {{", self.name(Item::Value(index)));
        self.look_ahead([start, end], body);
        // Only these two kinds of loop take a group's vectors in the order of their addresses.
        if self.shapes.is_one_vector || is_striding {
            let (start, end, step) = (self.kept(start), self.kept(end), self.kept(step));
            self.run = Some(format!(
                "if {step} == group_size[0] {{ {end}.wrapping_sub({start}).wrapping_add(at.local[0]) }} else {{ 0 }}"
            ));
        }
        self.turn(label, body);
        (self.ahead, self.run) = (Ahead::default(), None);
        self.line("true\n}) { return false; }");
    }

    /// A `for` loop over scalars. A step of more than one could wrap a 32-bit counter.
    pub fn count_together(&mut self, index: Value, [start, end, step]: [String; 3], turn: impl FnOnce(&mut Self)) {
        let name = self.name(Item::Value(index));
        let counter = if step == "1u32" { "u32" } else { "u64" };
        emit!(
            self,
            "let (mut {name}_next, {name}_end, {name}_step) = ({start} as {counter}, {end} as {counter}, {step} as {counter});"
        );
        emit!(self, "while {name}_next < {name}_end {{\nlet {name} = {name}_next as u32;");
        turn(self);
        emit!(self, "{name}_next += {name}_step;\n}}");
    }

    fn count_apart(&mut self, label: Label, index: Value, [start, end, step]: [Value; 3], body: &Block) {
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

    fn check(&mut self, condition: Condition, message: Message, values: &[Value], hoisted: bool) {
        let failing = match condition {
            Condition::Holds(truth) if self.shapes.is_uniform(truth) => {
                format!("if {} {{ 0 }} else {{ Mask::bits(mask) }}", self.kept(truth))
            }
            Condition::Holds(truth) => format!("Mask::bits(Mask::without(mask, {}))", self.kept(truth)),
            Condition::Below { index, len } => match self.shapes.value(index).stride() {
                Some(stride) if self.shapes.is_uniform(len) => {
                    format!("out_of_bounds::<S>(mask, {}, {stride}, {})", self.kept(index), self.kept(len))
                }
                _ => format!(
                    "Mask::bits(Mask::without(mask, Number::less({}, {})))",
                    self.vector(index),
                    self.vector(len)
                ),
            },
        };
        let (guard, report) = (if hoisted { "if unlikely(checking) " } else { "" }, self.report(message, values));
        emit!(self, "{guard}{{ let failing = {failing};");
        emit!(self, "if failing != 0 {{ let which = first(failing); worker.fault({report}); return false; }} }}");
    }

    /// The arguments that report a message for the lane `which`.
    fn report(&self, message: Message, values: &[Value]) -> String {
        let bits = values.iter().map(|&value| match (self.body[value].ty, self.lane(value, "which")) {
            (Ty::Bool | Ty::U32 | Ty::U64, scalar) => format!("{scalar} as u64, "),
            (_, scalar) => format!("Scalar::wide_bits({scalar}), "),
        });
        format!("{}, &[{}]", message.0, bits.collect::<String>())
    }
}
