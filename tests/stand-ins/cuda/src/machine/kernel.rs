//! A decoded kernel: a flat list of steps, each of which acts on the active lanes of a warp.

use std::sync::Arc;

use super::{Fault, Frame, Position, Spaces, Warp};

/// One register in every lane. Only the low bits that its type has mean anything, so readers extend them.
pub(crate) type Row = [u64; 32];
/// An index into a warp's rows. Literals and special registers have rows too, so all operands look alike.
pub(crate) type Register = usize;
/// The value of a special register in one lane.
pub(crate) type Special = fn(&Position, u32) -> u32;
pub(crate) type Compute = Box<dyn Fn(&mut [Row], u32) + Send + Sync>;
pub(crate) type Effect = Box<dyn Fn(&mut Warp, &mut Spaces, u32) -> Result<(), Box<Fault>> + Send + Sync>;

pub(crate) const ALL_LANES: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Kernel {
    pub(crate) name: String,
    /// The module's text, for messages.
    pub(crate) source: Arc<str>,
    pub(crate) steps: Vec<Step>,
    pub(crate) registers: usize,
    pub(crate) constants: Vec<(Register, u64)>,
    pub(crate) specials: Vec<(Register, Special)>,
    pub(crate) parameters: Frame,
    /// The first variable stands for the dynamic shared memory, whose size each launch sets. It follows the rest.
    pub(crate) shared: Frame,
    pub(crate) local: Frame,
    pub(crate) max_threads: Option<u32>,
    pub(crate) required_threads: Option<[u32; 3]>,
    /// Whether it has a `wgmma` or a `fence.proxy.async`. Only then are its writes to shared memory tracked.
    pub(crate) has_warpgroups: bool,
}

pub(crate) struct Step {
    pub(crate) op: Op,
    /// A predicate, and the value that it must have in a lane for the step to act there.
    pub(crate) guard: Option<(Register, bool)>,
    pub(crate) line: u32,
}

pub(crate) enum Op {
    Compute(Compute),
    Effect(Effect),
    /// Waits until the lanes that the register names have all arrived.
    Collective(Register, Members, Effect),
    Branch(usize),
    BranchIndexed(Register, Vec<usize>),
    Barrier(Option<Reduction>),
    Exit,
}

impl Op {
    /// The steps that this may branch to.
    pub(crate) fn targets(&mut self) -> &mut [usize] {
        match self {
            Self::Branch(target) => std::slice::from_mut(target),
            Self::BranchIndexed(_, targets) => targets,
            Self::Compute(_) | Self::Effect(_) | Self::Collective(..) | Self::Barrier(_) | Self::Exit => &mut [],
        }
    }
}

/// Which lanes the mask of a collective may name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Members {
    MustBeLive,
    MayHaveExited,
}

/// What `bar.red` works out as the group passes.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    pub(crate) result: Register,
    pub(crate) predicate: Register,
    /// Takes the number of threads whose predicate holds, and the number of all threads.
    pub(crate) combine: fn(u32, u32) -> u64,
}

/// The lanes of a mask, lowest first.
#[inline]
pub(crate) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 32);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
