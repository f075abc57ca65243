//! Statements: effects and structured control flow.

use proc_macro2::Span;

use super::{Access, Body, Label, Memory, Message, Native, Op, Value, Variable};

/// Nothing follows a `Break`, `Continue` or `Return` in its block.
pub type Block = Vec<Stmt>;

#[derive(Clone, Debug)]
pub enum Stmt {
    /// Computes a value here.
    Define(Value),
    /// Starts a variable, which is visible in the rest of the block.
    Declare(Variable, Value),
    Set(Variable, Value),
    /// Starts a local array, which is visible in the rest of the block. Each number is written
    /// before it matters, so back ends need not clear it, but reading one early must be harmless.
    DeclareArray(Memory),
    Store {
        access: Access,
        value: Value,
        span: Span,
    },
    /// Loads 2, 4 or 8 consecutive numbers, from an index that is a multiple of their count, of an
    /// aligned buffer or of shared memory. The values are [`Op::Bound`](super::Op::Bound). A kernel
    /// for the CPU alone may use any index.
    LoadVector {
        access: Access,
        values: Vec<Value>,
        span: Span,
    },
    /// The counterpart of `LoadVector`.
    StoreVector {
        access: Access,
        values: Vec<Value>,
        span: Span,
    },
    /// An operation on fragments, or one that only some devices have. The results are [`Op::Bound`](super::Op::Bound).
    Native {
        op: Native,
        operands: Vec<Value>,
        results: Vec<Value>,
        span: Span,
    },

    If {
        condition: Value,
        then: Block,
        otherwise: Block,
        /// Of the condition.
        span: Span,
    },
    /// Runs once; `Break` leaves it.
    Block {
        label: Label,
        body: Block,
    },
    /// Runs until a `Break`.
    Loop {
        label: Label,
        body: Block,
    },
    /// `for index in (start..end).step_by(step)`, on `U32`s. The step is not zero, and the index
    /// never wraps, however close `end` is to `u32::MAX`.
    For {
        label: Label,
        index: Value,
        start: Value,
        end: Value,
        step: Value,
        body: Block,
        /// Of the range.
        span: Span,
    },
    /// Leaves any enclosing block or loop.
    Break(Label),
    /// Starts the next turn of any enclosing loop.
    Continue(Label),
    /// Ends the thread.
    Return,

    /// Waits for the group, and orders its shared and buffer accesses.
    Barrier(BarrierOrigin),
    /// Unless the condition holds, records a fault. That thread then has no further effect.
    Check {
        condition: Condition,
        message: Message,
        values: Vec<Value>,
        /// The check cannot fail in a launch for which the kernel's proof holds.
        hoisted: bool,
    },
    /// Prints the message on the host, with no newline added.
    Print {
        message: Message,
        values: Vec<Value>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct BarrierOrigin {
    pub span: Span,
    /// The span is that of a declaration of shared memory, and the barrier is part of zeroing it.
    pub zeroes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// A `Bool` is true.
    Holds(Value),
    /// `index < len`, on `U32`s.
    Below { index: Value, len: Value },
}

impl Stmt {
    /// The blocks directly inside this statement.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::For { body, .. } => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Stmt::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Stmt::Block { body, .. } | Stmt::Loop { body, .. } | Stmt::For { body, .. } => [Some(body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits this statement, then all those inside it, in order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.blocks().flatten().for_each(|inner| inner.walk(visit));
    }

    /// A copy whose blocks are empty.
    pub fn without_blocks(&self) -> Stmt {
        match *self {
            Stmt::If { condition, span, .. } => Stmt::If { condition, then: Vec::new(), otherwise: Vec::new(), span },
            Stmt::Block { label, .. } => Stmt::Block { label, body: Vec::new() },
            Stmt::Loop { label, .. } => Stmt::Loop { label, body: Vec::new() },
            Stmt::For { label, index, start, end, step, span, .. } => {
                Stmt::For { label, index, start, end, step, body: Vec::new(), span }
            }
            _ => self.clone(),
        }
    }

    /// The values that this statement itself reads. Those of a `Define` belong to its [`Op`].
    pub fn operands(&self) -> Vec<Value> {
        let mut operands = Vec::new();
        self.without_blocks().visit_operands(|operand| operands.push(*operand));
        operands
    }

    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Stmt::Declare(_, value) | Stmt::Set(_, value) | Stmt::If { condition: value, .. } => visit(value),
            Stmt::Store { access, value, .. } => [&mut access.index, value].into_iter().for_each(visit),
            Stmt::LoadVector { access, .. } => visit(&mut access.index),
            Stmt::StoreVector { access, values, .. } => {
                visit(&mut access.index);
                values.iter_mut().for_each(visit);
            }
            Stmt::For { start, end, step, .. } => [start, end, step].into_iter().for_each(visit),
            Stmt::Check { condition, values, .. } => {
                match condition {
                    Condition::Holds(truth) => visit(truth),
                    Condition::Below { index, len } => [index, len].into_iter().for_each(&mut visit),
                }
                values.iter_mut().for_each(visit);
            }
            Stmt::Print { values, .. } | Stmt::Native { operands: values, .. } => values.iter_mut().for_each(visit),
            Stmt::Define(_) | Stmt::DeclareArray(_) | Stmt::Block { .. } | Stmt::Loop { .. } => {}
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return | Stmt::Barrier(_) => {}
        }
    }

    /// The access that this statement itself makes, and how many numbers it spans.
    pub fn access(&self, body: &Body) -> Option<(Access, usize)> {
        match self {
            Stmt::Define(value) => match body[*value].op {
                Op::Load(access) | Op::Atomic(_, access) => Some((access, 1)),
                _ => None,
            },
            Stmt::LoadVector { access, values, .. } | Stmt::StoreVector { access, values, .. } => {
                Some((*access, values.len()))
            }
            Stmt::Store { access, .. } => Some((*access, 1)),
            _ => None,
        }
    }

    /// It is, or holds, a barrier or a collective.
    pub fn synchronizes(&self, body: &Body) -> bool {
        match self {
            Stmt::Barrier(_) => true,
            Stmt::Native { op, .. } => op.is_collective(),
            Stmt::Define(value) => matches!(body[*value].op, Op::Collective(..)),
            _ => self.blocks().flatten().any(|inner| inner.synchronizes(body)),
        }
    }

    /// It is a jump, or an `If` whose branches both end in one.
    pub fn always_jumps(&self) -> bool {
        match self {
            Stmt::If { .. } => self.blocks().all(|block| block.last().is_some_and(Stmt::always_jumps)),
            _ => self.is_jump(),
        }
    }

    /// It is, or holds, a jump to somewhere outside itself.
    pub fn may_jump_out(&self) -> bool {
        let (mut own, mut jumps_out) = (Vec::new(), false);
        self.walk(&mut |stmt| match stmt {
            Stmt::Block { label, .. } | Stmt::Loop { label, .. } | Stmt::For { label, .. } => own.push(*label),
            Stmt::Break(label) | Stmt::Continue(label) => jumps_out |= !own.iter().rev().any(|own| own == label),
            _ => jumps_out |= matches!(stmt, Stmt::Return),
        });
        jumps_out
    }

    /// Control never reaches the statement after this one.
    pub fn is_jump(&self) -> bool {
        matches!(self, Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return)
    }
}
