//! Keeps the memory of dropped tensors for later ones.
//!
//! The queue is in order, so a block can be handed out again at once: whatever its new owner does
//! runs after all that its last owner queued.
//!
//! The pool has a budget of under twice the peak of live memory. At the budget, a request takes a
//! larger idle block, or else the blocks that have been idle longest are evicted. A loop whose
//! sizes cannot share blocks asks again for what was evicted, and the budget then grows to hold it.

use std::alloc::Layout;
use std::collections::{BTreeMap, VecDeque};

use super::{DeviceInfo, Stats};
use crate::backend::{AllocationError, Backend, Handle};
use crate::{Error, Result};

/// The smallest block, which empty tensors get too, since a GPU cannot bind nothing.
const GRANULE: usize = 256;

/// Less than this is not worth a call to the driver.
const LEAST_BUDGET: u64 = 64 << 10;

/// Memory that is lent to one tensor.
#[derive(Debug)]
pub(crate) struct Block {
    pub handle: Handle,
    /// What was asked for.
    pub bytes: usize,
    capacity: usize,
    pub fate: Fate,
}

/// What becomes of a block's memory when its tensor is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Pooled,
    /// It has none of the pool's sizes. If it came from the user, they may still use it.
    Freed,
    /// It is the user's to free.
    Disowned,
}

impl Block {
    /// On the CPU, it may lack the alignment that the pool gives.
    #[inline]
    pub fn is_plain(&self) -> bool {
        !matches!(self.fate, Fate::Pooled) || !self.capacity.is_multiple_of(GRANULE)
    }

    /// How the global allocator knows it, if it came from [`Pool::take_plain`].
    pub fn plain_layout(&self) -> Option<Layout> {
        plain_layout(self.capacity).filter(|_| matches!(self.fate, Fate::Pooled))
    }
}

/// A capacity that is a little over a whole number of granules asks the CPU for memory as a `Vec` has it. What is over
/// is the alignment, so each alignment has bins of its own.
pub(crate) fn plain_layout(capacity: usize) -> Option<Layout> {
    Layout::from_size_align(capacity, capacity % GRANULE).ok()
}

#[derive(Default)]
pub(crate) struct Pool {
    /// By capacity.
    bins: BTreeMap<usize, Bin>,
    /// Counts the blocks that have come back.
    clock: u64,
    /// The most that may be reserved.
    limit: Option<u64>,
    allocations: u64,
    in_use: u64,
    peak: u64,
    reserved: u64,
    /// The capacity of the blocks that tensors hold.
    lent: u64,
    /// What that would be if no tensor had a larger block than its own size rounds to.
    demand: u64,
    peak_demand: u64,
    /// What loops have added to the budget.
    allowance: u64,
}

#[derive(Default)]
struct Bin {
    /// Each with the clock at its return, oldest first.
    idle: VecDeque<(u64, Handle)>,
    /// The peak demand when a block was last evicted.
    evicted_at: Option<u64>,
}

impl Pool {
    pub fn take(&mut self, bytes: usize, backend: &dyn Backend, info: &DeviceInfo) -> Result<Block> {
        self.take_plain(bytes, 0, backend, info)
    }

    /// A block of the CPU for a `Vec` with this alignment, unless that is zero.
    pub fn take_plain(
        &mut self,
        bytes: usize,
        align: usize,
        backend: &dyn Backend,
        info: &DeviceInfo,
    ) -> Result<Block> {
        let wanted = capacity_for(bytes).saturating_add(align);
        let (handle, capacity) = match self.bins.get_mut(&wanted).and_then(|bin| bin.idle.pop_back()) {
            Some((_, handle)) => (handle, wanted),
            None => self.miss(bytes, wanted, backend).map_err(|error| self.refusal(error, bytes, info))?,
        };
        self.lent += capacity as u64;
        self.demand += capacity_for(bytes).min(capacity) as u64;
        self.peak_demand = self.peak_demand.max(self.demand);
        Ok(self.lend(Block { handle, bytes, capacity, fate: Fate::Pooled }))
    }

    /// A block with no spare bytes, which goes back to the driver when it is dropped.
    pub fn take_exact(&mut self, bytes: usize, backend: &dyn Backend, info: &DeviceInfo) -> Result<Block> {
        let capacity = bytes.max(1);
        let (handle, _) = self.allocate(bytes, capacity, backend).map_err(|error| self.refusal(error, bytes, info))?;
        self.lent += capacity as u64;
        self.demand += capacity as u64;
        Ok(self.lend(Block { handle, bytes, capacity, fate: Fate::Freed }))
    }

    fn refusal(&self, error: AllocationError, bytes: usize, info: &DeviceInfo) -> Error {
        match error {
            AllocationError::Failed(error) => error,
            AllocationError::Exhausted(reason) => {
                Error::OutOfMemory { device: info.id.clone(), requested: bytes as u64, in_use: self.in_use, reason }
            }
        }
    }

    /// Counts memory that the user allocated. The limit does not refuse it, since it exists already.
    pub fn adopt(&mut self, handle: Handle, bytes: usize) -> Block {
        self.reserved += bytes as u64;
        self.lent += bytes as u64;
        self.demand += bytes as u64;
        self.lend(Block { handle, bytes, capacity: bytes, fate: Fate::Freed })
    }

    fn lend(&mut self, block: Block) -> Block {
        self.in_use += block.bytes as u64;
        self.peak = self.peak.max(self.in_use);
        block
    }

    /// The smallest idle block with a capacity from `least` to `most`, and that capacity. It is plain as `wanted` is.
    fn take_idle(&mut self, wanted: usize, least: usize, most: usize) -> Option<(Handle, usize)> {
        let bins = self.bins.range_mut(least..).take_while(|&(&capacity, _)| capacity <= most);
        let mut bins = bins.filter(|&(&capacity, _)| capacity % GRANULE == wanted % GRANULE);
        bins.find_map(|(&capacity, bin)| Some((bin.idle.pop_back()?.1, capacity)))
    }

    /// Serves a request for which no block of the `wanted` capacity is idle.
    fn miss(&mut self, bytes: usize, wanted: usize, backend: &dyn Backend) -> Result<(Handle, usize), AllocationError> {
        // Where the rounding did not fit, an earlier request got a block without it.
        if let Some(found) = self.take_idle(wanted, bytes, wanted) {
            return Ok(found);
        }
        let peak = self.peak_demand.max(self.demand.saturating_add(wanted as u64));
        // With the eighth that rounding adds, this is under twice the live bytes. The last part is left for small
        // tensors, such as losses, so that one which is kept does not take a large block.
        let eighths = if wanted as u64 <= peak / 128 { 14 } else { 13 };
        let budget = (peak / 8).saturating_mul(eighths).max(LEAST_BUDGET).saturating_add(self.allowance);
        let excess = self.reserved.saturating_add(wanted as u64).saturating_sub(budget);
        let evicted_at = self.bins.get(&wanted).and_then(|bin| bin.evicted_at);
        // While the peak climbs, a size comes again only because a second tensor has grown to it.
        let is_loop = evicted_at.is_some_and(|then| peak <= then + then / 16);
        // The unused part of a larger block cannot be trimmed, so it might break the user's limit.
        if (excess > 0 || evicted_at.is_some()) && self.limit.is_none() {
            // A tensor may keep its block for long, so what is lent must leave room for the peak to come again.
            // The margin is for the small tensors that have been kept since the peak.
            let taken = if is_loop { self.lent - self.demand } else { self.lent };
            let most = usize::try_from(peak.saturating_add(peak / 32).saturating_sub(taken)).unwrap_or(usize::MAX);
            if let Some(found) = self.take_idle(wanted, wanted, most) {
                return Ok(found);
            }
        }
        if is_loop {
            self.allowance += excess;
        } else {
            self.evict(self.reserved.saturating_sub(excess), peak, backend);
        }
        self.allocate(bytes, wanted, backend)
    }

    /// Frees the blocks that have been idle longest, until no more than `target` is reserved.
    fn evict(&mut self, target: u64, peak: u64, backend: &dyn Backend) {
        while self.reserved > target {
            let bins = self.bins.iter_mut().filter(|(_, bin)| !bin.idle.is_empty());
            let Some((&capacity, bin)) = bins.min_by_key(|(_, bin)| bin.idle[0].0) else { return };
            bin.evicted_at = Some(peak);
            // SAFETY: no tensor holds an idle block.
            bin.idle.pop_front().into_iter().for_each(|(_, handle)| unsafe { backend.free(handle, capacity) });
            self.reserved -= capacity as u64;
        }
    }

    fn allocate(
        &mut self,
        bytes: usize,
        wanted: usize,
        backend: &dyn Backend,
    ) -> Result<(Handle, usize), AllocationError> {
        let attempt = |pool: &Pool, capacity: usize| match pool.limit {
            Some(limit) if pool.reserved.saturating_add(capacity as u64) > limit => {
                Err(AllocationError::Exhausted(format!("the device's memory limit is set to {limit} bytes")))
            }
            _ => backend.allocate(capacity).map(|handle| (handle, capacity)),
        };
        let mut outcome = attempt(self, wanted);
        if let Err(AllocationError::Exhausted(reason)) = &outcome {
            tracing::debug!(bytes = wanted, reason, "out of memory, so the pool is emptied");
            self.trim(backend);
            outcome = attempt(self, wanted);
        }
        // The rounding must not refuse a tensor that fits.
        let least = bytes.max(1).checked_next_multiple_of(GRANULE).unwrap_or(wanted);
        if least < wanted && matches!(outcome, Err(AllocationError::Exhausted(_))) {
            outcome = attempt(self, least);
        }
        let (handle, capacity) = outcome?;
        self.allocations += 1;
        self.reserved += capacity as u64;
        Ok((handle, capacity))
    }

    /// # Safety
    ///
    /// The block came from this pool, and is not used again.
    pub unsafe fn give_back(&mut self, block: &Block, backend: &dyn Backend) {
        self.in_use -= block.bytes as u64;
        self.lent -= block.capacity as u64;
        self.demand -= capacity_for(block.bytes).min(block.capacity) as u64;
        self.clock += 1;
        match block.fate {
            Fate::Pooled => {
                return self.bins.entry(block.capacity).or_default().idle.push_back((self.clock, block.handle));
            }
            // SAFETY: the caller's promise.
            Fate::Freed => unsafe { backend.free(block.handle, block.capacity) },
            Fate::Disowned => {}
        }
        self.reserved -= block.capacity as u64;
    }

    /// Returns every idle block to the driver, and forgets what loops have needed.
    pub fn trim(&mut self, backend: &dyn Backend) {
        self.evict(0, 0, backend);
        self.bins.clear();
        self.allowance = 0;
    }

    pub fn set_limit(&mut self, limit: Option<u64>, backend: &dyn Backend) {
        self.limit = limit;
        if limit.is_some_and(|limit| self.reserved > limit) {
            self.trim(backend);
        }
    }

    pub fn reset_peak(&mut self) {
        (self.peak, self.peak_demand) = (self.in_use, self.demand);
    }

    pub fn stats(&self) -> Stats {
        Stats {
            allocations: self.allocations,
            bytes_in_use: self.in_use,
            peak_bytes: self.peak,
            bytes_reserved: self.reserved,
            ..Stats::default()
        }
    }
}

/// Rounds up to one of eight sizes between two powers of two, so that tensors that grow a little
/// on each turn of a loop reuse blocks too, at the cost of an eighth at most.
fn capacity_for(bytes: usize) -> usize {
    let step = ((1 << bytes.max(1).ilog2()) / 8).max(GRANULE);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

/// The largest request whose block is within a driver's limit.
#[cfg(any(feature = "opencl", feature = "wgpu"))]
pub(crate) fn largest_block(limit: u64) -> u64 {
    limit - limit % GRANULE as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_waste_at_most_an_eighth_or_a_granule() {
        for bytes in (0..40).map(|power| 1usize << power).flat_map(|size| [size - 1, size, size + 1, size * 3]) {
            let capacity = capacity_for(bytes);
            assert!(capacity >= bytes && capacity.is_multiple_of(GRANULE), "{bytes}");
            assert!(capacity - bytes <= (bytes / 8).max(GRANULE), "{bytes}");
        }
    }
}
