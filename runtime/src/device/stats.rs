//! What a device has done so far.

use std::sync::atomic::{AtomicU64, Ordering};

/// Counts since a device was opened. Clones of the device share them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels started. Empty grids, copies and fills are not counted.
    pub launches: u64,
    /// Batches that were handed to the driver. Only wgpu batches its work; see
    /// [`Device::batch`](crate::Device::batch).
    pub submissions: u64,
    /// Kernels compiled at run time. The CPU compiles none.
    pub compiles: u64,
    /// Launches whose code was already in memory, as it always is on the CPU.
    pub memory_hits: u64,
    /// Kernels loaded from the cache on disk.
    pub disk_hits: u64,
    /// Allocations for tensors that the pool could not serve and the driver did.
    pub allocations: u64,
    /// The size of all live tensors.
    pub bytes_in_use: u64,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes: u64,
    /// Memory held from the driver, whether in use or waiting in the pool.
    pub bytes_reserved: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Launches,
    Compiles,
    MemoryHits,
    DiskHits,
}

/// The counts of launches. Those of memory are the pool's.
#[derive(Default)]
pub(crate) struct Counters([AtomicU64; 4]);

impl Counters {
    pub fn count(&self, counter: Counter) {
        self.0[counter as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Ordering::Relaxed)
    }
}
