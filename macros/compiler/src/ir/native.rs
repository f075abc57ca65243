//! The operations on fragments, and those that only one kind of device has: the CPU's microkernel, and those of NVIDIA's
//! tensor cores. A schedule that uses the latter is printed in CUDA C alone, and runs from compute capability 8.0 on.

pub use kernova_schedules::Cores;

use super::{Body, Format, FragmentOp, MatrixOp, Memory, Stmt};

/// What a [`Stmt::Native`](super::Stmt::Native) does. A *fragment* is an 8 × 8 matrix of halves, of
/// which lane `l` holds columns `2 * (l % 4)` and the next of row `l / 4`, as one `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    Fragment(FragmentOp),
    Matrix(MatrixOp),
    /// On the CPU, waits for the group as a barrier does, but the sanitizer takes it to order nothing.
    Meet,
    /// Whether a buffer's address is a multiple of 16 bytes.
    IsAligned(Memory),
    /// On the CPU, adds the product of the first two blocks of shared memory to the third. The operands are the rows, the
    /// columns, the depth, the index of the first sum, the distances between the rows of the right block and of the sums,
    /// and a `Bool` by which the product replaces the sums.
    MultiplyBlocks {
        blocks: [Memory; 3],
        left_strides: [u32; 2],
    },
    /// Starts to copy 16 aligned bytes from a buffer to shared memory. The operands are the index in
    /// `to`, the index in `from`, and a `Bool` without which nothing is read and zeros are written.
    Copy {
        to: Memory,
        from: Memory,
    },
    /// Makes a batch of the copies that this thread has started since the last one.
    Commit,
    /// Waits until at most this many of the thread's latest batches are unfinished.
    Wait(u32),
    /// Gives four fragments from shared memory. The operand of lane `l` is the index of row `l % 8` of
    /// fragment `l / 8`, or of that column if `transposed`.
    LoadFragments {
        memory: Memory,
        transposed: bool,
    },
    /// `mma.m16n8k16` on halves of this format. The operands are four fragments of the left factor, two
    /// of the right one and four sums, and the results are the new sums.
    Multiply(Format),
    /// Rounds two `F32`s to halves of this format, and gives them as a lane's part of a fragment.
    Pack(Format),
    /// Gives the two `F32`s in a lane's part of a fragment.
    Unpack(Format),
    /// Two to the power of an `F32`, within two ulps, in one instruction. A subnormal result is zero.
    Exp2,
    /// Gives the bits of the half at an index of a buffer, as a `U32`.
    LoadBits(Memory),
    /// Lets [`Native::StartProduct`] see what this thread has written to shared memory.
    Publish,
    /// Four subgroups start to add the product of two blocks of depth 64 to their local `sums`, with `wgmma`.
    /// The operands are the indices of the blocks, which are swizzled panels. The left one has 64 rows, and
    /// the right one has two columns for each sum of a thread.
    StartProduct {
        format: Format,
        sums: Memory,
        memory: Memory,
        transposed: [bool; 2],
    },
    /// Waits until at most this many of the latest products are unfinished. Until none is, `sums` are not for use.
    AwaitProducts {
        sums: Memory,
        unfinished: u32,
    },
}

impl Body {
    /// The tensor cores that its native operations need.
    pub fn cores(&self) -> Cores {
        fn of(block: &[Stmt]) -> Cores {
            let each = block.iter().map(|stmt| match stmt {
                Stmt::Native { op: Native::StartProduct { .. }, .. } => Cores::Warpgroups,
                Stmt::Native { op: Native::MultiplyBlocks { .. } | Native::Fragment(_), .. } => Cores::None,
                Stmt::Native { .. } => Cores::Warps,
                _ => stmt.blocks().map(|inner| of(inner)).max().unwrap_or(Cores::None),
            });
            each.max().unwrap_or(Cores::None)
        }
        match self {
            Body { needs_matrices: true, .. } => Cores::Cooperative,
            // Fragments have a form for each device.
            Body { fragments: Some(_), .. } => Cores::None,
            _ => of(&self.block),
        }
    }
}

impl Native {
    /// All lanes of a subgroup must run it together, even those that have faulted.
    pub fn is_collective(self) -> bool {
        !matches!(
            self,
            Native::Matrix(MatrixOp::Copy { .. } | MatrixOp::Clear(_))
                | Native::IsAligned(_)
                | Native::Copy { .. }
                | Native::LoadBits(_)
                | Native::Pack(_)
                | Native::Unpack(_)
                | Native::Exp2
        )
    }

    pub fn visit_memories(&mut self, mut visit: impl FnMut(&mut Memory)) {
        match self {
            Native::Fragment(FragmentOp::Load { memory, .. } | FragmentOp::Store { memory, .. })
            | Native::IsAligned(memory) => visit(memory),
            Native::Fragment(FragmentOp::Multiply(_) | FragmentOp::Split(_) | FragmentOp::Join(_)) => {}
            Native::Matrix(op) => op.memories().into_iter().for_each(visit),
            Native::MultiplyBlocks { blocks, .. } => blocks.iter_mut().for_each(visit),
            Native::Copy { to, from } => [to, from].into_iter().for_each(visit),
            Native::StartProduct { sums, memory, .. } => [sums, memory].into_iter().for_each(visit),
            Native::LoadFragments { memory, .. } | Native::LoadBits(memory) => visit(memory),
            Native::AwaitProducts { sums, .. } => visit(sums),
            Native::Meet | Native::Commit | Native::Wait(_) | Native::Publish | Native::Multiply(_) => {}
            Native::Pack(_) | Native::Unpack(_) | Native::Exp2 => {}
        }
    }
}
