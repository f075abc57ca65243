//! The statements of one vector, with masks where its lanes part.
//!
//! `mask` holds the active lanes, and code runs only while there is one. So whatever is uniform can
//! be loaded and checked as a scalar. Where all active lanes jump together, the jump is Rust's own.
//! Otherwise they are added to the lanes that wait at the target, and control goes to the end of the
//! innermost masked scope, where others may be waiting. A fault ends the whole launch, so it needs
//! no mask.

use super::loops::Counted;
use super::regions::Item;
use super::shape::{Shape, Target};
use super::value::select;
use super::writer::{Active, Writer, emit};
use crate::ir::{Binary, Block, Condition, Message, Native, Op, Stmt, Ty, Value};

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
                } else if self.shapes.is_blended(stmt) && self.active != Active::All {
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
            Stmt::Loop { label, ref body } => self.repeat(stmt, label, body),
            Stmt::For { label, index, start, end, step, ref body, .. } => {
                self.count(stmt, Counted { label, index, bounds: [start, end, step], body });
            }
            Stmt::Break(label) => self.jump(Target::Break(label)),
            Stmt::Continue(label) => self.jump(Target::Continue(label)),
            Stmt::Return => self.jump(Target::Return),
            // Only a group of one vector has a barrier inside a region.
            Stmt::Barrier(_) => {}
            Stmt::Check { hoisted, .. }
                if hoisted && self.is_proven || self.slice.checks.contains(&std::ptr::from_ref(stmt)) => {}
            Stmt::Check { condition, message, ref values, hoisted } => self.check(condition, message, values, hoisted),
            Stmt::Native { op: Native::MultiplyBlocks { blocks, left_strides }, ref operands, span, .. } => {
                self.multiply_blocks(blocks, left_strides, operands, span);
            }
            Stmt::Native { .. } => unreachable!("only kernels for CUDA use tensor cores"),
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
    pub fn target(&mut self, target: Target, inside: impl FnOnce(&mut Self)) {
        if !self.shapes.is_divergent(target) {
            self.scope(Some(target), Kind::Plain, inside);
            return;
        }
        let (number, entered) = (self.opened, self.active);
        emit!(self, "let (entered{number}, mut waiting{number}) = (mask, S::Mask::NONE);");
        let escapes = self.scope(Some(target), Kind::Masked, inside);
        self.rejoin(escapes, number, entered);
    }

    /// If no lane has gone further, restoring the old mask lets the optimiser see that it is the same.
    fn rejoin(&mut self, escapes: bool, number: usize, entered: Active) {
        self.active = if escapes { Active::Masked } else { entered };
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
        let (number, entered) = (self.opened, self.active);
        self.opened += 1;
        emit!(self, "let entered{number} = mask;");
        // A mask that leaves out what the lanes agree on is often the same on each turn of a loop.
        let halves = self.uniform_and_varying(condition);
        if let Some([uniform, _]) = halves {
            emit!(self, "if !{} {{ mask = S::Mask::NONE; }} else {{", self.kept(uniform));
        }
        let varying = self.kept(halves.map_or(condition, |halves| halves[1]));
        match entered {
            Active::All => emit!(self, "mask = {varying};"),
            Active::Prefix | Active::Masked => emit!(self, "mask = Mask::and(mask, {varying});"),
        }
        let mut escapes = self.arm(then);
        if halves.is_some() {
            self.line("}");
        }
        if escapes || !otherwise.is_empty() {
            emit!(self, "let waiting{number} = mask;\nmask = Mask::without(entered{number}, {truth});");
            escapes |= self.arm(otherwise);
        }
        self.rejoin(escapes, number, entered);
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
        // A bare jump only moves lanes between masks, which costs less than a branch that is hard to predict.
        let is_bare = |target| self.scopes[self.depth_of(target)].kind != Kind::Group;
        let is_jump = matches!(&block[..], [stmt] if Target::of(stmt).is_some_and(is_bare));
        self.line(if is_jump { "{" } else { "if Mask::any(mask) {" });
        self.active = Active::Masked;
        let escapes = self.scope(None, Kind::Branch, |writer| writer.block(block));
        self.line("}");
        escapes
    }

    fn check(&mut self, condition: Condition, message: Message, values: &[Value], hoisted: bool) {
        let (guard, report) = (if hoisted { "checking && " } else { "" }, self.report(message, values));
        let thread = "[u32::wrapping_add(global[0], which as u32), global[1], global[2]]";
        let fault = format!("worker.fault({thread}, {report}); return;");
        if let Some((fails, which)) = self.scalar_check(condition) {
            return emit!(self, "if {guard}{fails} {{ let which = {which}; {fault} }}");
        }
        let failing = match condition {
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
        let guard = if hoisted { "if unlikely(checking) " } else { "" };
        emit!(self, "{guard}{{ let failing = {failing};\nif failing != 0 {{ let which = first(failing); {fault} }} }}");
    }

    /// When some lane fails a check, and the first that does, if scalars can tell.
    fn scalar_check(&self, condition: Condition) -> Option<(String, String)> {
        let leader = || "first(Mask::bits(mask))".to_owned();
        match condition {
            Condition::Holds(truth) => {
                self.shapes.is_uniform(truth).then(|| (format!("!{}", self.kept(truth)), leader()))
            }
            Condition::Below { index, len } if self.shapes.is_uniform(len) => {
                let (first, len) = (self.kept(index), self.kept(len));
                match (self.shapes.value(index), self.active) {
                    (Shape::Uniform, _) => Some((format!("{first} >= {len}"), leader())),
                    (Shape::Linear(1), Active::All) => Some((
                        format!("{first} as u64 + S::LANES as u64 > {len} as u64"),
                        format!("u32::saturating_sub({len}, {first}) as usize"),
                    )),
                    _ => None,
                }
            }
            Condition::Below { .. } => None,
        }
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
