//! Runs one stage of a graph: picks a variant, and launches it once, or once for each pass if its
//! reductions are split.

use super::gpu::{SHORTEST_SKEWED, are_small_windows};
use super::patches::{Patch, Sliding};
use super::schedule::{Grid, Tuning};
use super::teams::Kept;
use super::{Call, Cores, cpu};
use crate::descriptor::Kernel;
use crate::launch::{Buffer, is_cpu, launch, output};
use crate::tensor::uninit;
use crate::{DeviceInfo, Result, Tensor};

/// The most buffers that are gathered without the heap.
const INLINE_BUFFERS: usize = 16;

/// One schedule of a stage.
pub struct Variant {
    pub kernel: &'static Kernel,
    pub walk: Walk,
    /// Positions among the scalars. The product of each list is one of the walk's four extents.
    pub extents: [&'static [u16]; 4],
    /// How many of the stage's scalars the kernel takes.
    pub scalars: usize,
    /// For each buffer of partial totals, the 32-bit words that one part of one row has in it.
    pub partials: &'static [u32],
    /// The passes that end in a total.
    pub phases: u32,
    /// A last pass stores a value for each element of a row.
    pub stores_elements: bool,
    /// About how many simple operations an element takes.
    pub cost: u32,
    /// It suits only a last extent of at least this size.
    pub shortest: u32,
    /// Its vectors need not fill a row, since it moves the ends of each in single numbers.
    pub peels: bool,
    /// More lists of positions. Unless there is none, it suits only aligned buffers, and products that are
    /// multiples of four, or on tensor cores of eight.
    pub whole_vectors: &'static [&'static [u16]],
    /// More lists of positions, each with the greatest product that it suits.
    pub bounds: &'static [(&'static [u16], u32)],
    /// Each hole of the kernel that takes the value of a scalar, and that scalar.
    pub settings: &'static [(u16, u16)],
    /// The shared memory that its own arrays take.
    pub shared_bytes: u32,
    pub cores: Cores,
}

/// How threads are laid over a stage, and what the four extents are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Neighbouring threads have neighbouring rows, `width` each. The extents are the outer axes of the
    /// rows, their last axis, and the reduction. In bands, several threads of a group share each row.
    Columns { width: u32, in_bands: bool },
    /// Neighbouring threads share a row, and take `width` elements at a time. The extents are the rows,
    /// one, the outer axes of the reduction, and its last axis.
    Rows { width: u32 },
    /// The same on a GPU, where each thread keeps at most so many elements between passes, in each of its arrays.
    KeptRows { width: u32, most: u32, arrays: u32 },
    /// On the CPU, each lane has a short row to itself. The extents are the rows that the lanes go along, the
    /// columns of a product, the reduction, and one.
    ShortRows,
    /// On the CPU, the lanes run on across the ends of a short last axis. The extents are the batches, the axes
    /// between the lines and the tail, the lines, and the tail. A reduction is over the last two.
    Folds,
    /// A thread reduces a few small windows, one below the other. The extents are the outer axes of the results,
    /// their last two, and the window.
    Windows,
    /// Windows on the CPU, where the lanes go along the last axis.
    Planes,
    /// On the CPU, sums over planes of windows that keep the taps. The extents are the channels, the taps, the planes
    /// of a channel, and the windows of a plane.
    TapSums,
    /// Windows in vectors of `width`, where a thread keeps in registers a patch of each tensor that the windows slide
    /// over, and of each that has a number for each window. If the stage keeps the taps and sums over the windows,
    /// the last extent counts its results.
    Patches { width: u32, patches: [u32; 2], sliding: [Sliding; 2], keeps_taps: bool },
    /// A matrix product, whose extents are the batches, rows, columns and depth. A later variant is
    /// better if a side is only a few long.
    Tiles { unless_few_rows: bool, unless_few_columns: bool, tiling: Tiling },
    /// A transpose, in squares whose threads take `width` elements at a time. The extents are the batches,
    /// the inputs' last axis, the output's last axis, and one.
    Squares { width: u32 },
    /// The same in single numbers, with each store starting on a sector of an output whose numbers have this size.
    Skewed { bytes: u32 },
    /// Attention, with the extents of a product. A group has a tile of this many rows and columns.
    Chain { tile: [u32; 2], fewest_rows: u32 },
    /// A thread goes along each line. The first extent counts the lines, and the last is their length.
    Lines,
    /// A group goes along each line.
    LineGroups,
}

/// The tiles of a product on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tiling {
    /// 64 × 64. The CPU's, whose shape is chosen at launch, count as these.
    Small,
    /// 128 × 128.
    Large,
    /// 128 × 128, on tensor cores.
    Tensor,
    /// 128 × 256, on the tensor cores of compute capability 9.0.
    Wide,
}

impl Call {
    /// `scalars` begins with room for a [`Tuning`].
    pub fn stage(&self, variants: &[Variant], buffers: &[Buffer<'_>], scalars: &mut [u64]) -> Result<()> {
        #[cfg(feature = "wgpu")]
        variants.iter().for_each(|each| crate::backend::gpu::dump_forms(each.kernel, [1; 3], each.shared_bytes));
        let (on_cpu, is_aligned) = (is_cpu(&self.device), buffers.iter().all(Buffer::is_aligned));
        let gpu = (!on_cpu).then(|| self.device.info());
        let mut built = variants.iter().filter(|variant| match on_cpu {
            true => variant.kernel.cpu.is_some(),
            false => variant.kernel.sources.is_some(),
        });
        let choice = built.find_map(|variant| {
            let extents = variant.extents.map(|positions| product(positions, scalars));
            // Windows read the edge of a tensor for their padding, so it must have one.
            let has_windows = matches!(variant.walk, Walk::Windows | Walk::Patches { .. });
            let lacks_edge = has_windows && buffers.iter().any(|buffer| buffer.span.bytes == 0);
            if lacks_edge || !variant.suits(extents, gpu, is_aligned, scalars) {
                return None;
            }
            let keeps = matches!(variant.walk, Walk::KeptRows { .. });
            Some((variant, extents, if keeps { Some(Kept::of(gpu?, variant, extents)?) } else { None }))
        });
        let (variant, extents, kept) = choice.expect("each stage has a variant that suits any sizes");
        let (scalars, [a, b, ..]) = (&mut scalars[..variant.scalars], extents);
        if let Some((carried, gpu)) = self.carried.take().zip(gpu) {
            return carried.finish(variant, gpu, [a, b], buffers, scalars);
        }
        if let Some(kept) = kept {
            return self.keep_rows(variant, &kept, buffers, scalars);
        }
        let Some(mut grid) = Grid::new(variant, extents, gpu, is_aligned) else { return Ok(()) };
        if let Some(patch) = Patch::of(variant, extents, scalars) {
            grid.patches(patch);
        }
        self.with_partials(variant.partials, &grid, buffers, &mut |buffers| {
            let launches = if grid.tuning.splits == 1 { 1 } else { variant.phases + 1 };
            for step in 0..launches {
                let parts = if step < variant.phases || variant.stores_elements { grid.tuning.splits } else { 1 };
                Tuning { step: step.into(), parts, ..grid.tuning }.write(scalars);
                launch(variant.settled(scalars, grid.tuning), [grid.size(parts) as usize, 1, 1], buffers, scalars)?;
            }
            Ok(())
        })
    }

    /// Calls `run` with a buffer appended for each of `words`.
    fn with_partials(
        &self,
        words: &[u32],
        grid: &Grid,
        buffers: &[Buffer<'_>],
        run: &mut dyn FnMut(&[Buffer<'_>]) -> Result<()>,
    ) -> Result<()> {
        let Some((&first, rest)) = words.split_first() else { return run(buffers) };
        let len = if grid.tuning.splits == 1 { 0 } else { grid.rows * grid.tuning.splits * u64::from(first) };
        let mut partials: Tensor<u32> = uninit(&self.device, &[len as usize])?;
        with_buffer(buffers, output(&mut partials), |buffers| self.with_partials(rest, grid, buffers, run))
    }
}

pub(super) fn with_buffer<'a, R>(buffers: &[Buffer<'a>], last: Buffer<'a>, run: impl FnOnce(&[Buffer<'a>]) -> R) -> R {
    if buffers.len() >= INLINE_BUFFERS {
        return run(&[buffers, &[last]].concat());
    }
    let mut all = [last; INLINE_BUFFERS];
    all[..buffers.len()].copy_from_slice(buffers);
    run(&all[..=buffers.len()])
}

impl Variant {
    fn suits(&self, extents: [u64; 4], gpu: Option<&DeviceInfo>, is_aligned: bool, scalars: &[u64]) -> bool {
        let has_vectors = |width: u32, len: u64| width == 1 || (is_aligned && len.is_multiple_of(width.into()));
        let suits_walk = match self.walk {
            Walk::Columns { width, .. } => has_vectors(width, extents[1]),
            Walk::Rows { width } | Walk::KeptRows { width, .. } => match self.peels {
                true => is_aligned && !has_vectors(width, extents[3]),
                false => has_vectors(width, extents[3]),
            },
            Walk::ShortRows => cpu::has_short_rows(self, extents),
            Walk::Folds => cpu::is_worth_folding(self, extents),
            Walk::Planes => cpu::are_planes(extents),
            Walk::TapSums => cpu::has_channels_to_share(extents),
            Walk::Windows => are_small_windows(extents, self.settings.iter().map(|at| scalars[usize::from(at.1)])),
            Walk::Patches { .. } => {
                let has_shuffles = gpu.is_some_and(|gpu| gpu.features.subgroups);
                is_aligned && has_shuffles && Patch::of(self, extents, scalars).is_some()
            }
            Walk::Tiles { unless_few_rows, unless_few_columns, tiling } => {
                let few = if gpu.is_none() || self.cores != Cores::None { 2 } else { 8 };
                !(unless_few_rows && extents[1] <= few || unless_few_columns && extents[2] <= few)
                    && tiling.suits(extents)
            }
            Walk::Squares { width } => extents[1..3].iter().all(|&len| len >= 8 && has_vectors(width, len)),
            Walk::Skewed { .. } => extents[1..3].iter().all(|&len| len >= SHORTEST_SKEWED),
            Walk::Chain { fewest_rows, .. } => extents[1] >= fewest_rows.into(),
            Walk::Lines | Walk::LineGroups => true,
        };
        let vector = if self.cores == Cores::None { 4 } else { 8 };
        suits_walk
            && extents[3] >= self.shortest.into()
            && self.whole_vectors.iter().all(|positions| has_vectors(vector, product(positions, scalars)))
            && self.bounds.iter().all(|&(positions, most)| product(positions, scalars) <= most.into())
            && gpu.is_none_or(|gpu| self.fits(gpu))
    }

    fn fits(&self, gpu: &DeviceInfo) -> bool {
        let most = if self.cores == Cores::None { gpu.limits.shared_memory } else { gpu.dynamic_shared_memory };
        self.cores <= gpu.cores && self.shared_bytes <= most
    }
}

fn product(positions: &[u16], scalars: &[u64]) -> u64 {
    positions.iter().fold(1, |all, &at| scalars[usize::from(at)].saturating_mul(all))
}
