//! The public handle to a queue, and all that devices have in common.

mod asynchronous;
mod best;
mod info;
mod ledger;
mod open;
mod options;
mod pool;
mod queue;
mod stats;
mod visible;

use std::fmt;
use std::sync::Arc;

#[cfg(all(target_family = "wasm", feature = "wgpu"))]
pub(crate) use asynchronous::{Reply, reply};
pub use info::{BackendKind, DeviceInfo, Features, Limits};
#[cfg(feature = "__interop")]
pub(crate) use ledger::Use;
#[cfg(all(target_family = "wasm", feature = "wgpu"))]
pub(crate) use ledger::{DROPPED, print_faults};
#[cfg(feature = "__gpu")]
pub(crate) use open::Listing;
pub use options::Options;
pub(crate) use pool::Block;
#[cfg(any(feature = "opencl", feature = "wgpu"))]
pub(crate) use pool::largest_block;
pub(crate) use pool::{Fate, plain_layout};
use queue::Queue;
pub(crate) use queue::{Step, lock};
pub use stats::Stats;
pub(crate) use stats::{Counter, Counters};

use crate::Result;
use crate::backend::Backend;

/// One in-order queue on a CPU or a GPU.
///
/// A clone shares the queue, and equals the original. Each call that opens a device makes a new
/// queue, even on the same hardware. The tensors of one launch must all be on one queue, or all on the CPU.
///
/// ```
/// use kernova::{Device, Tensor};
///
/// let device = Device::best()?;
/// println!("running on {device}");
/// let x = Tensor::from_slice(&device, &[1u32, 2], [2])?;
/// assert_eq!(x.device(), &device);
///
/// let other = Device::open("cpu")?;
/// assert_ne!(other, device);
/// assert_eq!(x.to_device(&other)?.to_vec()?, [1, 2]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Device {
    pub(crate) queue: Arc<Queue>,
}

impl Device {
    pub(crate) fn new(info: DeviceInfo, backend: impl Backend, options: &Options) -> Device {
        Device { queue: Arc::new(Queue::new(info, Box::new(backend), options.clone())) }
    }

    /// What the device is and what it can do.
    pub fn info(&self) -> &DeviceInfo {
        &self.queue.info
    }

    /// Whether one launch can take tensors of both: they are one queue, or both on the CPU.
    #[inline]
    pub fn mixes_with(&self, other: &Device) -> bool {
        self == other || self.info().backend.is_host() && other.info().backend.is_host()
    }

    /// Waits for all queued work, and returns the first fault that no call has returned yet.
    pub fn synchronize(&self) -> Result<()> {
        self.may_block("synchronize")?;
        self.queue.synchronize()
    }

    /// Hands the driver all that has been queued, and does not wait for it.
    ///
    /// wgpu batches small launches, so without this they may not start until a call waits. An OpenCL
    /// driver may do the same with copies and fills. The other back ends hold nothing back.
    pub fn flush(&self) -> Result<()> {
        self.queue.backend.flush()
    }

    /// Runs a closure, and hands the driver all that it queued as one batch, without waiting.
    ///
    /// On wgpu that is one submission, unless the closure waits or flushes, or queues thousands of
    /// launches or enough work to near the GPU's watchdog. Work that other threads queue meanwhile joins it, and so does a batch inside it.
    /// OpenCL flushes once. CUDA, HIP and the CPU start each launch as it comes, in a batch or not.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel]
    /// fn count(values: &mut [u32]) {
    ///     values[global_id()] += 1;
    /// }
    ///
    /// let device = Device::best()?;
    /// let mut values = Tensor::zeros(&device, [2])?;
    /// device.batch(|| (0..500).try_for_each(|_| count(&mut values)))?;
    /// assert_eq!(values.to_vec()?, [500, 500]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn batch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        /// Ends the batch if the closure panics.
        struct Open<'a>(&'a dyn Backend);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                let _ = self.0.end_batch();
            }
        }
        let _span = tracing::debug_span!("batch", device = self.info().id).entered();
        let backend = &*self.queue.backend;
        backend.begin_batch();
        let open = Open(backend);
        let result = work();
        std::mem::forget(open);
        let ended = backend.end_batch();
        result.and_then(|value| ended.map(|()| value))
    }

    /// What the device has done since it was opened.
    pub fn stats(&self) -> Stats {
        let counters = &self.queue.counters;
        Stats {
            launches: counters.get(Counter::Launches),
            submissions: self.queue.backend.submissions(),
            compiles: counters.get(Counter::Compiles),
            memory_hits: counters.get(Counter::MemoryHits),
            disk_hits: counters.get(Counter::DiskHits),
            ..self.queue.pool().stats()
        }
    }

    /// The bytes that the driver could still hand out, where it says. Pooled memory is not among them.
    pub fn available_memory(&self) -> Option<u64> {
        self.queue.backend.free_memory()
    }

    /// Starts [`Stats::peak_bytes`] again from what is in use now. The pool sizes itself by that peak.
    pub fn reset_peak_bytes(&self) {
        self.queue.pool().reset_peak();
    }

    /// Caps the memory held for tensors ([`Stats::bytes_reserved`]), or lifts the cap.
    ///
    /// An allocation that would pass the cap first empties the pool, and then fails with
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory). Live tensors are not affected.
    ///
    /// ```
    /// use kernova::{Device, Error, Tensor};
    ///
    /// let device = Device::cpu();
    /// device.set_memory_limit(Some(1 << 20));
    /// let small = Tensor::<f32>::zeros(&device, [1000])?;
    /// assert!(matches!(Tensor::<f32>::zeros(&device, [1 << 20]), Err(Error::OutOfMemory { .. })));
    /// assert_eq!(device.stats().bytes_in_use, 4 * small.len() as u64);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn set_memory_limit(&self, bytes: Option<u64>) {
        self.queue.pool().set_limit(bytes, &*self.queue.backend);
    }

    /// Returns the memory of dropped tensors to the driver.
    pub fn trim_memory(&self) {
        self.queue.pool().trim(&*self.queue.backend);
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("id", &self.info().id).field("name", &self.info().name).finish()
    }
}
