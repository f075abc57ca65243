//! Runs a stage along the rows that also adds up the next stage's sums down the columns, and then what is
//! left of that stage: combining the parts. The compiler's `schedule/riders.rs` finds such pairs.

use super::schedule::{Grid, MAX_PARTIALS, Tuning};
use super::stage::with_buffer;
use super::teams::Kept;
use super::{Call, Variant, Walk};
use crate::launch::{Buffer, launch, output};
use crate::tensor::uninit;
use crate::{DeviceInfo, Result, Tensor};

/// The threads that a multiprocessor holds if each has 128 registers.
const RESIDENT: u64 = 512;
/// With fewer rows for each team, the parts would be much of the traffic. With more, a sum would lose accuracy.
const FEWEST_TURNS: u64 = 8;
const MOST_TURNS: u64 = 512;

/// Partial sums, as the first launch of a split stage would have left them.
pub(super) struct Carried {
    partials: Tensor<u32>,
    parts: u64,
}

impl Variant {
    /// Rows that are kept are never split, so partials can only be those of the next stage.
    pub(super) fn has_riders(&self) -> bool {
        matches!(self.walk, Walk::KeptRows { .. }) && !self.partials.is_empty()
    }
}

/// How many teams take the rows in turn, if riders are worth it: whole groups, which all fit the GPU at once.
pub(super) fn parts(gpu: &DeviceInfo, threads: u64, rows: u64, len: u64) -> Option<u64> {
    let resident = u64::from(gpu.multiprocessors) * (RESIDENT / threads).max(1);
    let parts = resident * rows.div_ceil(resident * MOST_TURNS);
    (parts > 1 && rows >= FEWEST_TURNS * parts && parts.saturating_mul(len) <= MAX_PARTIALS).then_some(parts)
}

impl Call {
    /// Calls `run` with a buffer appended for the parts of the riders' sums.
    pub(super) fn carry(
        &self,
        variant: &Variant,
        kept: &Kept,
        buffers: &[Buffer<'_>],
        run: impl FnOnce(&[Buffer<'_>]) -> Result<()>,
    ) -> Result<()> {
        let parts = kept.tuning.parts;
        let mut partials = uninit(&self.device, &[(parts * kept.len * u64::from(variant.partials[0])) as usize])?;
        with_buffer(buffers, output(&mut partials), run)?;
        self.carried.set(Some(Carried { partials, parts }));
        Ok(())
    }
}

impl Carried {
    /// `variant` is in bands, and has these first two extents.
    pub fn finish(
        mut self,
        variant: &Variant,
        gpu: &DeviceInfo,
        [a, b]: [u64; 2],
        buffers: &[Buffer<'_>],
        scalars: &mut [u64],
    ) -> Result<()> {
        // The parts are laid out as the elements of a stage that is not split would be.
        let tuning = Tuning { splits: 1, step: 1, parts: 1, chunk: self.parts, width: 1, batch: 1 };
        let mut grid = Grid { tuning, rows: a * b, items: a * b, per_group: 1 };
        grid.lay_on_gpu(gpu, variant, [a, b, self.parts, 1], true);
        Tuning { splits: self.parts, ..grid.tuning }.write(scalars);
        let groups = [grid.size(1) as usize, 1, 1];
        with_buffer(buffers, output(&mut self.partials), |buffers| launch(variant.kernel, groups, buffers, scalars))
    }
}
