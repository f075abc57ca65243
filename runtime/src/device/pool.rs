//! Keeps the memory of dropped tensors for later ones.
//!
//! The queue is in order, so a block can be handed out again at once: whatever its new owner does
//! runs after all that its last owner queued.

use std::collections::BTreeMap;

use super::{DeviceInfo, Stats};
use crate::backend::{AllocationError, Backend, Handle};
use crate::{Error, Result};

/// The smallest block, which empty tensors get too, since a GPU cannot bind nothing.
const GRANULE: usize = 256;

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
    #[cfg_attr(not(feature = "cuda-backend"), expect(dead_code))]
    Disowned,
}

#[derive(Default)]
pub(crate) struct Pool {
    /// Idle blocks, by capacity.
    idle: BTreeMap<usize, Vec<Handle>>,
    /// The most that may be reserved.
    limit: Option<u64>,
    allocations: u64,
    in_use: u64,
    peak: u64,
    reserved: u64,
}

impl Pool {
    pub fn take(&mut self, bytes: usize, backend: &dyn Backend, info: &DeviceInfo) -> Result<Block> {
        let capacity = capacity_for(bytes);
        let handle = match self.idle.get_mut(&capacity).and_then(Vec::pop) {
            Some(handle) => handle,
            None => self.allocate(capacity, backend).map_err(|error| self.refusal(error, bytes, info))?,
        };
        Ok(self.lend(Block { handle, bytes, capacity, fate: Fate::Pooled }))
    }

    /// A block with no spare bytes, which goes back to the driver when it is dropped.
    pub fn take_exact(&mut self, bytes: usize, backend: &dyn Backend, info: &DeviceInfo) -> Result<Block> {
        let capacity = bytes.max(1);
        let handle = self.allocate(capacity, backend).map_err(|error| self.refusal(error, bytes, info))?;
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
    #[cfg(feature = "__interop")]
    pub fn adopt(&mut self, handle: Handle, bytes: usize) -> Block {
        self.reserved += bytes as u64;
        self.lend(Block { handle, bytes, capacity: bytes, fate: Fate::Freed })
    }

    fn lend(&mut self, block: Block) -> Block {
        self.in_use += block.bytes as u64;
        self.peak = self.peak.max(self.in_use);
        block
    }

    fn allocate(&mut self, capacity: usize, backend: &dyn Backend) -> Result<Handle, AllocationError> {
        let attempt = |pool: &Pool| match pool.limit {
            Some(limit) if pool.reserved.saturating_add(capacity as u64) > limit => {
                Err(AllocationError::Exhausted(format!("the device's memory limit is set to {limit} bytes")))
            }
            _ => backend.allocate(capacity),
        };
        let handle = attempt(self).or_else(|error| match error {
            AllocationError::Exhausted(reason) => {
                tracing::debug!(bytes = capacity, reason, "out of memory, so the pool is emptied");
                self.trim(backend);
                attempt(self)
            }
            AllocationError::Failed(_) => Err(error),
        })?;
        self.allocations += 1;
        self.reserved += capacity as u64;
        Ok(handle)
    }

    /// # Safety
    ///
    /// The block came from this pool, and is not used again.
    pub unsafe fn give_back(&mut self, block: &Block, backend: &dyn Backend) {
        self.in_use -= block.bytes as u64;
        match block.fate {
            Fate::Pooled => return self.idle.entry(block.capacity).or_default().push(block.handle),
            // SAFETY: the caller's promise.
            Fate::Freed => unsafe { backend.free(block.handle, block.capacity) },
            Fate::Disowned => {}
        }
        self.reserved -= block.capacity as u64;
    }

    /// Returns every idle block to the driver.
    pub fn trim(&mut self, backend: &dyn Backend) {
        for (capacity, handles) in std::mem::take(&mut self.idle) {
            for handle in handles {
                // SAFETY: no tensor holds an idle block.
                unsafe { backend.free(handle, capacity) };
                self.reserved -= capacity as u64;
            }
        }
    }

    pub fn set_limit(&mut self, limit: Option<u64>, backend: &dyn Backend) {
        self.limit = limit;
        if limit.is_some_and(|limit| self.reserved > limit) {
            self.trim(backend);
        }
    }

    pub fn reset_peak(&mut self) {
        self.peak = self.in_use;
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
    bytes.max(1).checked_next_multiple_of(step_near(bytes)).unwrap_or(usize::MAX)
}

fn step_near(bytes: usize) -> usize {
    ((1 << bytes.max(1).ilog2()) / 8).max(GRANULE)
}

/// The largest request whose block is within a driver's limit.
#[cfg(any(feature = "opencl", test))]
pub(crate) fn largest_block(limit: u64) -> u64 {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    (limit - limit % step_near(limit)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_block_fits_its_limit_and_no_larger_request_does() {
        for limit in [1 << 20, (1 << 30) - 8192, 1_000_000_007] {
            let largest = largest_block(limit as u64) as usize;
            assert!(capacity_for(largest) <= limit && capacity_for(largest + 1) > limit, "{limit}");
        }
    }

    #[test]
    fn blocks_waste_at_most_an_eighth_or_a_granule() {
        for bytes in (0..40).map(|power| 1usize << power).flat_map(|size| [size - 1, size, size + 1, size * 3]) {
            let capacity = capacity_for(bytes);
            assert!(capacity >= bytes && capacity.is_multiple_of(GRANULE), "{bytes}");
            assert!(capacity - bytes <= (bytes / 8).max(GRANULE), "{bytes}");
        }
    }
}
