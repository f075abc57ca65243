//! What a schedule is told: the variant that the compiler built, the sizes of one call, and the device.

use crate::{HALF_VECTOR, Schedule, Tuning, VECTOR};

/// The most specialization constants of one kernel.
pub const MAX_SPECIALIZED: usize = 12;

/// What the compiler says about one kernel of a stage. Its lists hold positions among the stage's scalars.
pub struct Variant {
    pub schedule: &'static dyn Schedule,
    /// The product of each list is one of the [extents](Problem::extents).
    pub extents: [&'static [u16]; 4],
    /// How many of the stage's scalars the kernel takes.
    pub scalars: usize,
    /// For each buffer of partial results, the 32-bit words that one split of one row has in it.
    pub partials: &'static [u32],
    /// The passes that end in a reduction.
    pub passes: u32,
    /// A last pass stores a value for each element of a row.
    pub stores_elements: bool,
    /// About how many simple operations an element takes.
    pub cost: u32,
    /// The size of a number of the first output.
    pub output_bytes: u32,
    /// The kernel needs aligned buffers, and vectors must fill the product of each of these lists.
    pub whole_vectors: &'static [&'static [u16]],
    /// Each list, with the greatest product that the kernel has room for.
    pub bounds: &'static [(&'static [u16], u32)],
    /// Each specialization constant of the kernel that takes the value of a scalar, and that scalar.
    pub specialized: &'static [(u16, u16)],
    /// The shared memory that its own arrays take.
    pub shared_bytes: u32,
    pub cores: Cores,
}

/// The instructions for tensor cores that a kernel uses, or that a device has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cores {
    /// None of the others.
    #[default]
    None,
    /// `mma.sync`, from compute capability 8.0 on.
    Warps,
    /// Also `wgmma`, which only 9.0 has.
    Warpgroups,
    /// WGSL's cooperative matrices of `f16`, and neither of the others.
    Cooperative,
}

/// What schedules need to know of a GPU. The schedules of the CPU read none of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gpu {
    pub multiprocessors: u32,
    pub has_subgroups: bool,
    pub least_subgroup: u32,
    /// The most threads of a group that lies along one axis.
    pub group_threads: u32,
    /// The most shared memory of a group, and that of a kernel for tensor cores.
    pub shared_bytes: u32,
    pub dynamic_shared_bytes: u32,
    pub cores: Cores,
    /// Its driver runs kernels on the CPU.
    pub is_software: bool,
}

/// One call of a stage, as one of its variants sees it.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub variant: &'a Variant,
    /// The sizes that the schedule runs over. It says what each means.
    pub extents: [u64; 4],
    pub scalars: &'a [u64],
    /// Each buffer starts at a multiple of [`VECTOR_BYTES`](crate::VECTOR_BYTES).
    pub is_aligned: bool,
    pub has_empty_buffer: bool,
    /// The kernel checks ids, and may fault.
    pub has_checks: bool,
    /// The stage before has [handed on](crate::Grid::hands_on) so many splits of this one's sums.
    pub inherited: Option<u64>,
    pub gpu: &'a Gpu,
    /// Counts the CPU's threads. That starts them, so small work does not ask.
    pub workers: fn() -> usize,
}

impl Variant {
    pub fn extents_for(&self, scalars: &[u64]) -> [u64; 4] {
        self.extents.map(|positions| product(positions, scalars))
    }

    pub fn fits(&self, gpu: &Gpu) -> bool {
        match (self.cores, gpu.cores) {
            (Cores::None, _) | (Cores::Cooperative, Cores::Cooperative) => self.shared_bytes <= gpu.shared_bytes,
            (Cores::Cooperative, _) | (_, Cores::Cooperative) => false,
            _ => self.cores <= gpu.cores && self.shared_bytes <= gpu.dynamic_shared_bytes,
        }
    }

    /// It reads each row once, and stores only what it has reduced that to.
    pub(crate) fn has_one_pass(&self) -> bool {
        self.passes == 1 && !self.stores_elements
    }
}

impl Problem<'_> {
    /// Whether the sizes meet the variant's `whole_vectors` and `bounds`.
    pub fn is_within_limits(&self) -> bool {
        let Problem { variant, scalars, .. } = self;
        let vector = if matches!(variant.cores, Cores::None | Cores::Cooperative) { VECTOR } else { HALF_VECTOR };
        variant.whole_vectors.iter().all(|positions| self.has_vectors(vector, product(positions, scalars)))
            && variant.bounds.iter().all(|&(positions, most)| product(positions, scalars) <= most.into())
    }

    /// Whether an axis of this length can be moved `width` numbers at a time.
    pub(crate) fn has_vectors(&self, width: u32, len: u64) -> bool {
        width == 1 || (self.is_aligned && len.is_multiple_of(width.into()))
    }

    /// The halves in the widest access that every buffer's address allows.
    pub(crate) fn aligned_halves(&self) -> u64 {
        if self.is_aligned { HALF_VECTOR.into() } else { 1 }
    }

    /// The values of the specialization constants that are the graph's own numbers.
    pub(crate) fn specialized(&self) -> impl Iterator<Item = u64> {
        let positions = self.variant.specialized.iter().map(|constant| usize::from(constant.1));
        positions.filter(|&at| at >= Tuning::LEN).map(|at| self.scalars[at])
    }

    /// About the operations for so many rows of this length.
    pub(crate) fn work(&self, rows: u64, len: u64) -> u64 {
        rows.saturating_mul(len.max(1)).saturating_mul(u64::from(self.variant.cost) + 3)
    }

    pub(crate) fn cpu_threads(&self) -> u64 {
        (self.workers)() as u64
    }

    /// The groups that the CPU should have for this much work. Several for each thread even out their speeds.
    pub(crate) fn cpu_groups(&self, work: u64) -> u64 {
        /// The operations that are worth a group of their own.
        const GRAIN: u64 = 1 << 17;
        if work < 2 * GRAIN { 1 } else { (work / GRAIN).min(8 * self.cpu_threads()) }
    }
}

fn product(positions: &[u16], scalars: &[u64]) -> u64 {
    positions.iter().fold(1, |all, &at| scalars[usize::from(at)].saturating_mul(all))
}
