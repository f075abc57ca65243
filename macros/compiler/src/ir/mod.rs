//! The typed, structured IR that every front end builds and every back end reads.
//!
//! It is scalar and has no calls: front ends inline functions, and split tuples, structs and arrays
//! into single numbers. A [`Value`] is computed once, by a [`Stmt::Define`], and is visible in the
//! rest of that statement's block. Narrow types exist only as [`Format`]s of memory. No operation
//! traps; what would panic in Rust is an explicit [`Stmt::Check`].

mod builder;
mod bytes;
mod evaluate;
pub(crate) mod flow;
mod fold;
mod fragment;
mod inline;
mod math;
mod native;
mod op;
mod stmt;
#[cfg(test)]
mod tests;
mod types;
mod verify;

use std::ops::{Index, IndexMut};

pub use builder::Builder;
pub use evaluate::evaluate;
pub use fragment::{FRAGMENT_SHARE, FRAGMENT_SIDE, FRAGMENT_THREADS, FragmentMemories, FragmentOp, MatrixOp, Role};
pub use kernova_schedules::convention::MAX_MESSAGE_VALUES;
pub use math::Math;
pub use native::{Cores, Native};
pub use op::{Access, AtomicOp, Axis, Binary, Builtin, Collective, Compare, Op, Unary};
use proc_macro2::{Span, TokenStream};
pub use stmt::{BarrierOrigin, Block, Condition, Stmt};
pub use types::{Format, Size, Ty, TypeParam};
pub use verify::verify;

/// An entry point.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    pub span: Span,
    pub grid: GridKind,
    pub group_size: GroupSize,
    pub body: Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridKind {
    /// Exactly the threads asked for run, so the last group of an axis may be partial. The body has
    /// no shared memory, barrier or collective.
    Threads,
    /// Whole groups run.
    Groups,
}

pub type GroupSize = kernova_schedules::convention::GroupSize<Size>;

/// A function from numbers to numbers. Its parameters are the body's inputs, and it has no buffers,
/// shared memory or [`Stmt::Return`].
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub body: Body,
    /// Visible at the end of the body's outermost block.
    pub results: Vec<Value>,
}

/// Statements, with all that they refer to.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub type_params: Vec<TypeParam>,
    /// The scalar arguments, in launch order. Buffer lengths are ordinary inputs.
    pub inputs: Vec<InputInfo>,
    pub values: Vec<ValueInfo>,
    pub variables: Vec<VariableInfo>,
    /// Buffers are bound in the order in which they stand here.
    pub memories: Vec<MemoryInfo>,
    pub spec_constants: Vec<SpecConstantInfo>,
    pub messages: Vec<MessageInfo>,
    /// How many [`Label`]s are in use.
    pub labels: u32,
    /// Counted loops, each with the number of turns that a GPU's compiler should unroll at a time. A
    /// local array stays in registers only if the loops that index it are unrolled whole.
    pub unrolled: Vec<(Label, u32)>,
    /// The loops that take so little of the time that the CPU compiles them for size.
    pub cold: Vec<Label>,
    /// How many groups must fit one of NVIDIA's multiprocessors at once, which is a budget of registers.
    /// Without one, the assembler may spill to reach a number that it has chosen itself.
    pub resident_groups: Option<u32>,
    /// The positions among the buffers of those that it only adds floats to, atomically and without using the results.
    /// On the CPU each worker adds to a copy of its own.
    pub accumulators: Vec<usize>,
    /// Only a device with cooperative matrices runs it, so it is printed for no other.
    pub needs_matrices: bool,
    /// Only a back end's own copy of a kernel with fragments has these.
    pub fragments: Option<FragmentMemories>,
    pub block: Block,
}

#[derive(Clone, Debug)]
pub struct InputInfo {
    pub name: String,
    pub ty: Ty,
    /// It is the stride of a last axis, so code for the value 1 pays.
    pub is_mostly_one: bool,
}

#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub ty: Ty,
    pub op: Op,
    /// The user's name for it. Names need not be unique, nor valid in any language.
    pub name: Option<String>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct VariableInfo {
    pub name: String,
    pub ty: Ty,
}

#[derive(Clone, Debug)]
pub struct MemoryInfo {
    pub name: String,
    pub space: Space,
    /// The format of every access, or `None` for a buffer of structs whose fields differ.
    pub format: Option<Format>,
    /// Every access is an [`Op::Atomic`]; otherwise none is.
    pub atomic: bool,
}

#[derive(Clone, Debug)]
pub enum Space {
    /// A tensor. A writable one overlaps no other buffer of the launch.
    Buffer {
        writable: bool,
        /// The launcher promises an address that is a multiple of 16 bytes.
        aligned: bool,
    },
    /// One for each group, with unspecified contents at first. `passes::zero_shared` zeroes a user's.
    Shared { len: Size },
    /// One for each thread, from its [`Stmt::DeclareArray`] on.
    Local { len: Size },
    /// Read-only numbers. `bits` is a Rust constant expression of type `&'static [u64]` that names
    /// no generic parameter, with entries encoded as in [`Op::Const`].
    Table { len: Size, bits: TokenStream },
}

impl Space {
    /// Nothing changes it during a launch.
    pub fn is_read_only(&self) -> bool {
        matches!(self, Space::Buffer { writable: false, .. } | Space::Table { .. })
    }

    pub(crate) fn len_mut(&mut self) -> Option<&mut Size> {
        match self {
            Space::Buffer { .. } => None,
            Space::Shared { len } | Space::Local { len } | Space::Table { len, .. } => Some(len),
        }
    }
}

/// A constant whose value only rustc knows.
#[derive(Clone, Debug)]
pub struct SpecConstantInfo {
    pub name: String,
    /// Never [`Ty::Param`].
    pub ty: Ty,
    /// A Rust constant expression of type `u64`, encoded as in [`Op::Const`].
    pub bits: TokenStream,
    /// `bits` names a generic parameter, so it cannot size a Rust array.
    pub generic: bool,
    /// The runtime compiles the kernel for each value of this input, and puts that value in the constant.
    /// `bits` then serves only for text that is not launched.
    pub input: Option<Input>,
}

/// The text of a fault or of a printed line. The host formats it from the recorded values.
#[derive(Clone, Debug)]
pub struct MessageInfo {
    pub text: Text,
    pub span: Span,
    /// The calls that lead to a fault, outermost first.
    pub calls: Vec<CallSite>,
    /// It is a line for the standard error stream.
    pub to_stderr: bool,
}

/// A call of one of the user's functions.
#[derive(Clone, Debug)]
pub struct CallSite {
    pub function: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Text {
    /// Each `{}` stands for the next value, as an unsigned number, while values remain.
    Template(String),
    /// A Rust expression of type `fn(&[u64]) -> String`. Values are encoded as in [`Op::Const`].
    Render(TokenStream),
}

/// For a loop among [`Body::unrolled`] that ends at a constant. Given a number, NVIDIA's compiler may keep
/// a loop that has a second exit.
pub const ALL_TURNS: u32 = u32::MAX;

/// Names a [`Stmt::Block`], [`Stmt::Loop`] or [`Stmt::For`]; unique in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

macro_rules! handles {
    ($($(#[$doc:meta])* $handle:ident => $field:ident: $info:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $handle(pub u32);

        impl $handle {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$handle> for Body {
            type Output = $info;

            fn index(&self, handle: $handle) -> &$info {
                &self.$field[handle.index()]
            }
        }

        impl IndexMut<$handle> for Body {
            fn index_mut(&mut self, handle: $handle) -> &mut $info {
                &mut self.$field[handle.index()]
            }
        }
    )*};
}

handles! {
    /// A number that never changes once computed.
    Value => values: ValueInfo;
    /// A thread's own mutable number.
    Variable => variables: VariableInfo;
    /// A flat array of numbers.
    Memory => memories: MemoryInfo;
    Input => inputs: InputInfo;
    SpecConstant => spec_constants: SpecConstantInfo;
    Message => messages: MessageInfo;
}

impl Body {
    /// No statement defines it yet.
    pub(crate) fn add_value(&mut self, info: ValueInfo) -> Value {
        self.values.push(info);
        Value(self.values.len() as u32 - 1)
    }

    pub(crate) fn add_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// The buffers, in binding order.
    pub fn buffers(&self) -> impl Iterator<Item = Memory> + '_ {
        (0..self.memories.len() as u32).map(Memory).filter(|&memory| matches!(self[memory].space, Space::Buffer { .. }))
    }

    /// One of two `Bool`s is plainly the negation of the other.
    pub(crate) fn are_opposite(&self, a: Value, b: Value) -> bool {
        match (&self[a].op, &self[b].op) {
            (&Op::Compare(first, x, y), &Op::Compare(second, u, v)) => {
                let is_exact = self[x].ty.is_integer() || matches!(first, Compare::Eq | Compare::Ne);
                is_exact && (first.negated(), x, y) == (second, u, v)
            }
            (first, second) => *first == Op::Unary(Unary::Not, b) || *second == Op::Unary(Unary::Not, a),
        }
    }

    /// The bits of a literal.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }
}
