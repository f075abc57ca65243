//! The launches of one stage, and the scratch memory between them.
//!
//! A reduction is *split* if it has too few rows to fill the device, or is so long that one accumulator would lose
//! accuracy. That decides how it rounds, so it depends on the sizes alone. The number of CPU threads only changes which
//! group does what.

use crate::{MOST_LANES, Problem, Variant};

/// The most partial results of one reduction.
pub(crate) const MAX_PARTIALS: u64 = 1 << 22;

/// The first scalars of each kernel of a graph: numbers at launch, and values of the IR in the compiler.
#[derive(Clone, Copy, Debug)]
pub struct Tuning<T = u64> {
    /// How many splits each reduction has.
    pub splits: T,
    /// The pass that this launch runs, if there are several splits.
    pub step: T,
    /// The splits that this launch has threads for.
    pub active_splits: T,
    /// The length of a split.
    pub chunk: T,
    /// Each schedule says what these two mean. On the CPU, `batch` mostly counts the items of a group.
    pub width: T,
    pub batch: T,
}

impl Tuning {
    pub const LEN: usize = 6;

    pub fn write(self, scalars: &mut [u64]) {
        let Tuning { splits, step, active_splits, chunk, width, batch } = self;
        scalars[..Self::LEN].copy_from_slice(&[splits, step, active_splits, chunk, width, batch]);
    }
}

impl<T> Tuning<T> {
    /// Makes each from its name, in the order in which [`Tuning::write`] has them.
    pub fn from_names(make: impl FnMut(&'static str) -> T) -> Tuning<T> {
        let [splits, step, active_splits, chunk, width, batch] =
            ["splits", "step", "active_splits", "chunk", "width", "batch"].map(make);
        Tuning { splits, step, active_splits, chunk, width, batch }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// That of the first launch.
    pub tuning: Tuning,
    /// The rows that each split has partial results for.
    pub(crate) rows: u64,
    /// The items of one split, and how many make a group. Threads count as groups of one.
    pub(crate) items: u64,
    pub(crate) per_group: u64,
    /// The threads of a group, if they are a specialization constant.
    pub group_threads: Option<u32>,
    /// The partial results are not this stage's. They are the next one's, which has only to combine them.
    pub hands_on: bool,
}

impl Grid {
    /// The tuning of each launch, and its groups or threads. A split stage is launched once for each pass.
    pub fn launches(&self, variant: &Variant) -> impl Iterator<Item = (Tuning, u64)> {
        let Tuning { splits, step: first, .. } = self.tuning;
        let last = if splits == 1 { 0 } else { variant.passes.into() };
        (first..last + 1).map(move |step| {
            let is_split = step < last || variant.stores_elements;
            let size = (self.items * if is_split { splits } else { 1 }).div_ceil(self.per_group);
            let active_splits = if is_split || self.hands_on { self.tuning.active_splits } else { 1 };
            (Tuning { step, active_splits, ..self.tuning }, size)
        })
    }

    /// How many partial results the launches pass on. Each takes the words that [`Variant::partials`] says.
    pub fn partials(&self) -> u64 {
        if self.tuning.active_splits == 1 { 0 } else { self.rows * self.tuning.active_splits }
    }

    /// An item for each row, which has this length.
    pub(crate) fn whole(rows: u64, len: u64) -> Grid {
        Grid::in_chunks(rows, len, len)
    }

    /// The same, with each row split into chunks of this length.
    pub(crate) fn in_chunks(rows: u64, len: u64, chunk: u64) -> Grid {
        let splits = if len == 0 { 1 } else { len.div_ceil(chunk) };
        let tuning = Tuning { splits, step: 0, active_splits: splits, chunk, width: 1, batch: 1 };
        Grid { tuning, rows, items: rows, per_group: 1, group_threads: None, hands_on: false }
    }

    /// The same, with about `wanted` splits, if the kernel can be split and `most` partial results do for that.
    pub(crate) fn split_within(problem: &Problem, [rows, len]: [u64; 2], wanted: u64, most: u64) -> Grid {
        let splits = if problem.variant.partials.is_empty() { 1 } else { wanted.clamp(1, (most / rows).max(1)) };
        Grid::in_chunks(rows, len, whole_vectors(len.div_ceil(splits)).min(len))
    }

    /// The same, with the splits that fill the device, as far as each then has one of these lengths.
    pub(crate) fn split(problem: &Problem, [rows, len]: [u64; 2], filling: u64, [shortest, longest]: [u64; 2]) -> Grid {
        Grid::split_within(problem, [rows, len], filling.min(len / shortest).max(len.div_ceil(longest)), MAX_PARTIALS)
    }

    /// A group for each tile of some batches of matrices. The tuning's `batch` and `width` are its shape.
    pub(crate) fn of_tiles([batches, rows, columns, _]: [u64; 4], [height, width]: [u64; 2]) -> Grid {
        let grid = Grid::whole(batches * rows.div_ceil(height) * columns.div_ceil(width), 1);
        Grid { tuning: Tuning { batch: height, width, ..grid.tuning }, ..grid }
    }

    /// Has so many splits, whatever the length of a chunk.
    pub(crate) fn with_splits(self, splits: u64) -> Grid {
        Grid { tuning: Tuning { splits, active_splits: splits, ..self.tuning }, ..self }
    }

    pub(crate) fn with_width(self, width: u64) -> Grid {
        Grid { tuning: Tuning { width, ..self.tuning }, ..self }
    }

    pub(crate) fn with_items(self, items: u64) -> Grid {
        Grid { items, ..self }
    }

    /// Gives each of the CPU's groups a batch of so many items.
    pub(crate) fn with_batch(self, batch: u64) -> Grid {
        Grid { tuning: Tuning { batch, ..self.tuning }, per_group: batch, ..self }
    }

    /// The same, with the batch that suits this much work in all.
    pub(crate) fn batched(self, problem: &Problem, work: u64) -> Grid {
        self.with_batch((self.items * self.tuning.splits).div_ceil(problem.cpu_groups(work)))
    }
}

/// Rounds a length up so that the vectors of every device fill it.
pub(crate) fn whole_vectors(len: u64) -> u64 {
    len.next_multiple_of(MOST_LANES.into())
}

/// The tiles of this shape that cover some batches of matrices.
pub(crate) fn count_tiles([batches, rows, columns, _]: [u64; 4], [height, width]: [u32; 2]) -> u64 {
    batches.saturating_mul(rows.div_ceil(height.into())).saturating_mul(columns.div_ceil(width.into()))
}

/// The elements of those matrices.
pub(crate) fn volume(extents: [u64; 4]) -> u64 {
    count_tiles(extents, [1, 1])
}
