//! The operations that give a value. Each means what it means in release-mode Rust.

use super::{Format, Input, Math, Memory, SpecConstant, Value, Variable};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The bits of a literal, zero-extended. A literal of type `Param` has the bits of an `f64`, and
    /// is rounded to the computing type.
    Const(u64),
    SpecConstant(SpecConstant),
    Input(Input),
    Builtin(Builtin),
    /// Given by the statement that names it: a [`Stmt::For`](super::Stmt::For), a
    /// [`Stmt::LoadVector`](super::Stmt::LoadVector) or a [`Stmt::Native`](super::Stmt::Native).
    Bound,

    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// Both operands have one type, which may be `Bool`. Only `Ne` holds for a NaN.
    Compare(Compare, Value, Value),
    /// The condition, the value if it holds, and the value if not.
    Select(Value, Value, Value),
    /// Rust's `as`, to this value's type: saturating from floats, with NaN giving 0. The source may
    /// be `Bool` if the target is an integer.
    Cast(Value),
    /// The same bits, between `I32`, `U32` and `F32`, or between `I64`, `U64` and `F64`.
    Bitcast(Value),
    /// What a store in this format and a load would give.
    Round(Format, Value),
    /// The bits, as a `U32`, of an `F32` rounded to `F16` or `BF16`.
    Pack(Format, Value),
    /// The `F32` for the `F16` or `BF16` in the low bits of a `U32`.
    Unpack(Format, Value),
    /// Arguments and result have one float type.
    Math(Math, Vec<Value>),
    /// The `I32` `sum`, plus the products of the signed bytes of two `U32`s. It wraps.
    Dot4 {
        a: Value,
        b: Value,
        sum: Value,
    },
    /// Its first operand. Pairs follow, of an argument and the slope by it. Only a body that is about to be
    /// differentiated has one.
    CustomDerivative(Vec<Value>),

    Get(Variable),
    Load(Access),
    /// Relaxed, on `U32`, `I32` or `F32`. Gives the value that was there before.
    Atomic(AtomicOp, Access),
    /// Reached by all threads of the group together, even where it spans only a subgroup. It orders
    /// no memory access.
    Collective(Collective, Value),
}

/// One number in memory. An access is in bounds: a check before it has said so, or the user has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub memory: Memory,
    pub format: Format,
    /// A `U32` that counts numbers of this format from the start of the memory.
    pub index: Value,
}

/// A position in the grid, as a `U32`. Threads of a group are ordered with x fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Builtin {
    GlobalId(Axis),
    LocalId(Axis),
    GroupId(Axis),
    GroupSize(Axis),
    GroupCount(Axis),
    /// A power of two. The last subgroup of a group may have fewer threads.
    SubgroupSize,
    SubgroupId,
    SubgroupCount,
    SubgroupLane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Axis {
    X,
    Y,
    Z,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Floats and signed integers; wraps.
    Neg,
    /// `Bool` and integers.
    Not,
    /// Floats and signed integers; wraps.
    Abs,
    /// These three take any integer and give a `U32`.
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
    /// These two take any float and give a `Bool`, also where a driver assumes that floats are finite.
    IsNan,
    IsFinite,
}

/// Both operands and the result have one type, except that a shift's amount is a `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// These three wrap. A float product and sum may be fused.
    Add,
    Sub,
    Mul,
    /// Truncates. Where Rust's integer division would panic, the result is unspecified.
    Div,
    /// Integers only, and unspecified where `Div` is. Floats use [`Math::Rem`].
    Rem,
    /// The high half of the full product of two `U32`s.
    MulHigh,
    /// These two skip a NaN.
    Min,
    Max,
    /// These three take `Bool`s or integers.
    And,
    Or,
    Xor,
    /// These two mask the amount to the operand's width.
    Shl,
    Shr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Load,
    /// Its result is unspecified.
    Store(Value),
    Swap(Value),
    /// `Add`, `Sub`, `Min` or `Max`; on integers also `And`, `Or` or `Xor`.
    Update(Binary, Value),
    /// Compares bits, and never fails spuriously.
    CompareExchange {
        expected: Value,
        new: Value,
    },
}

/// The result has the operand's type. Floats are combined in the same order on every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// Reduces with `Add`, `Min` or `Max`, or `Bool`s with `And` or `Or`.
    Group(Binary),
    /// Exclusive.
    GroupPrefixSum,
    /// Reduces with `Add`, `Min` or `Max`.
    Subgroup(Binary),
    /// The operand of the lane with this `U32` number, modulo the subgroup size. A lane that a
    /// partial subgroup lacks gives an unspecified value.
    Shuffle(Value),
    /// A shuffle from `lane ^ mask`.
    ShuffleXor(Value),
}

impl Compare {
    /// The comparison that holds when this one does not, unless an operand is NaN.
    pub fn negated(self) -> Compare {
        match self {
            Compare::Eq => Compare::Ne,
            Compare::Ne => Compare::Eq,
            Compare::Lt => Compare::Ge,
            Compare::Le => Compare::Gt,
            Compare::Gt => Compare::Le,
            Compare::Ge => Compare::Lt,
        }
    }

    /// The same comparison, for operands in the other order.
    pub fn swapped(self) -> Compare {
        match self {
            Compare::Eq | Compare::Ne => self,
            Compare::Lt => Compare::Gt,
            Compare::Le => Compare::Ge,
            Compare::Gt => Compare::Lt,
            Compare::Ge => Compare::Le,
        }
    }
}

impl Op {
    /// No statement defines such a value, and it is visible everywhere.
    pub fn is_free(&self) -> bool {
        matches!(self, Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_))
    }

    /// The result depends on the operands alone, so it may be computed wherever they are visible.
    pub fn is_pure(&self) -> bool {
        !matches!(self, Op::Bound | Op::Get(_) | Op::Load(_) | Op::Atomic(..) | Op::Collective(..))
    }

    /// The values that this operation reads.
    pub fn operands(&self) -> Vec<Value> {
        let mut operands = Vec::new();
        self.clone().visit_operands(|operand| operands.push(*operand));
        operands
    }

    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Value)) {
        match self {
            Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_) | Op::Bound | Op::Get(_) => {}
            Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) | Op::Round(_, a) | Op::Pack(_, a) | Op::Unpack(_, a) => {
                visit(a);
            }
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => [a, b].into_iter().for_each(visit),
            Op::Select(condition, a, b) => [condition, a, b].into_iter().for_each(visit),
            Op::Dot4 { a, b, sum } => [a, b, sum].into_iter().for_each(visit),
            Op::Math(_, arguments) | Op::CustomDerivative(arguments) => arguments.iter_mut().for_each(visit),
            Op::Load(access) => visit(&mut access.index),
            Op::Atomic(op, access) => {
                visit(&mut access.index);
                match op {
                    AtomicOp::Load => {}
                    AtomicOp::Store(a) | AtomicOp::Swap(a) | AtomicOp::Update(_, a) => visit(a),
                    AtomicOp::CompareExchange { expected, new } => [expected, new].into_iter().for_each(visit),
                }
            }
            Op::Collective(collective, a) => {
                visit(a);
                match collective {
                    Collective::Shuffle(lane) | Collective::ShuffleXor(lane) => visit(lane),
                    Collective::Group(_) | Collective::GroupPrefixSum | Collective::Subgroup(_) => {}
                }
            }
        }
    }
}
