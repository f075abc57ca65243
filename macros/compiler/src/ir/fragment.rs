//! Fragments: matrices of 16 × 16 numbers, each of which 32 consecutive threads hold together.
//!
//! A fragment travels as one `F32` *handle*, through values, variables, selects and local arrays. The literal zero is
//! the handle of zeros. So no pass needs to know fragments, until `back::fragments` replaces each handle by what a
//! device has.

pub use kernova_schedules::{FRAGMENT_SIDE, FRAGMENT_THREADS};

use super::{Body, Builder, Format, Memory, Native, Stmt, Ty, Value};

/// The numbers of a fragment that each thread has.
pub const FRAGMENT_SHARE: u32 = FRAGMENT_SIDE * FRAGMENT_SIDE / FRAGMENT_THREADS;

/// The whole group reaches each together. The threads that hold a fragment agree on its handle, index and stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FragmentOp {
    /// Takes the index of the first number and the distance between rows, and gives a handle. All its numbers are in bounds.
    Load { memory: Memory, format: Format, transposed: bool },
    /// Takes the same, and then a handle.
    Store { memory: Memory, format: Format },
    /// Takes two factors of this format and a sum of `F32`s, and gives the new sum.
    Multiply(Format),
    /// Gives a thread's share of a fragment. Which numbers those are depends on the device.
    Split(Format),
    /// Takes the handles that were split and then a share, and gives a fragment with its numbers in their places.
    Join(Format),
}

/// What is left of a [`FragmentOp`] on a device that keeps fragments in arrays: scratch memory on the CPU, and
/// cooperative matrices in WGSL. Its first operands are the position of a fragment in each such array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixOp {
    /// These two also take an index and a stride.
    Load {
        to: Memory,
        from: Memory,
        format: Format,
        transposed: bool,
    },
    Store {
        from: Memory,
        to: Memory,
        format: Format,
    },
    /// The result, the two factors and the sum. The result may be the sum, but no factor.
    Multiply([Memory; 4]),
    /// Only WGSL has these two.
    Copy {
        to: Memory,
        from: Memory,
    },
    Clear(Memory),
}

/// The part that a cooperative matrix plays in a product, which is in its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Left,
    Right,
    Sum,
}

/// The memories that a body has once its handles are gone.
#[derive(Clone, Debug, Default)]
pub struct FragmentMemories {
    /// Shared arrays whose length counts fragments for each subgroup. They cannot race.
    pub scratch: Vec<Memory>,
    /// Local arrays of cooperative matrices, whose length counts fragments.
    pub matrices: Vec<(Memory, Role)>,
    /// The shared arrays of `f16` that cooperative matrices are loaded from.
    pub halves: Vec<Memory>,
}

impl FragmentOp {
    /// The operands that are handles, each with the format of its fragment, unless it is only a model.
    pub fn handles(self, operands: &[Value]) -> Vec<(Value, Option<Format>)> {
        match self {
            FragmentOp::Load { .. } => Vec::new(),
            FragmentOp::Store { format, .. } => vec![(operands[2], Some(format))],
            FragmentOp::Multiply(format) => {
                operands.iter().copied().zip([format, format, Format::F32].map(Some)).collect()
            }
            FragmentOp::Split(format) => vec![(operands[0], Some(format))],
            FragmentOp::Join(_) => {
                operands[..operands.len() - FRAGMENT_SHARE as usize].iter().map(|&model| (model, None)).collect()
            }
        }
    }

    /// The format of the fragment that it gives.
    pub fn result(self) -> Option<Format> {
        match self {
            FragmentOp::Load { format, .. } | FragmentOp::Join(format) => Some(format),
            FragmentOp::Multiply(_) => Some(Format::F32),
            FragmentOp::Store { .. } | FragmentOp::Split(_) => None,
        }
    }

    pub(super) fn gives(self) -> Vec<Ty> {
        match self {
            FragmentOp::Split(format) => vec![format.ty(); FRAGMENT_SHARE as usize],
            _ => self.result().map(|_| Ty::F32).into_iter().collect(),
        }
    }
}

impl MatrixOp {
    pub(super) fn memories(&mut self) -> Vec<&mut Memory> {
        match self {
            MatrixOp::Load { to, from, .. } | MatrixOp::Store { from, to, .. } | MatrixOp::Copy { to, from } => {
                vec![to, from]
            }
            MatrixOp::Multiply(memories) => memories.iter_mut().collect(),
            MatrixOp::Clear(memory) => vec![memory],
        }
    }
}

impl Body {
    pub fn fragment_ops(&self) -> Vec<FragmentOp> {
        let mut ops = Vec::new();
        let mut visit = |stmt: &Stmt| {
            if let Stmt::Native { op: Native::Fragment(op), .. } = *stmt {
                ops.push(op);
            }
        };
        self.block.iter().for_each(|stmt| stmt.walk(&mut visit));
        ops
    }

    pub fn is_scratch(&self, memory: Memory) -> bool {
        self.fragments.as_ref().is_some_and(|fragments| fragments.scratch.contains(&memory))
    }

    pub fn role(&self, memory: Memory) -> Option<Role> {
        self.fragments.as_ref()?.matrices.iter().find(|matrix| matrix.0 == memory).map(|matrix| matrix.1)
    }
}

impl Builder {
    pub fn fragment(&mut self, op: FragmentOp, operands: &[Value]) -> Vec<Value> {
        self.native(Native::Fragment(op), operands, &op.gives())
    }
}
