//! The devices that run kernels, behind one interface. No back end knows another.
//!
//! A back end is one in-order queue. It moves bytes and runs kernels whose arguments have been
//! checked; shapes, pooling and the marking of faulted tensors happen above it.

#[allow(missing_docs, reason = "only generated code uses it")]
pub(crate) mod cpu;
#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
pub(crate) mod cuda;
#[cfg(all(feature = "__driver", not(target_family = "wasm")))]
mod driver;
#[cfg(feature = "__gpu")]
pub(crate) mod gpu;
#[cfg(all(feature = "hip", not(target_family = "wasm")))]
pub(crate) mod hip;
pub(crate) mod host;
#[cfg(all(feature = "opencl", not(target_family = "wasm")))]
pub(crate) mod opencl;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

use std::any::Any;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use crate::descriptor::{Kernel, Launch};
use crate::device::Counters;
use crate::launch::Buffer;
use crate::{Clock, Error, Result};

/// The most launches that may be [`Outcome::Watched`] between two calls of [`Backend::finish`].
pub(crate) const MAX_WATCHED: usize = 1024;

/// The most launches that may be timed between two calls of [`Backend::take_times`].
pub(crate) const MAX_TIMED: usize = 1024;

/// One queue of one device.
///
/// The unsafe methods share a contract: each span lies in a live allocation of this back end, and
/// no other thread uses the bytes that a call writes, or writes those that it reads. Only a launch
/// is given empty spans.
pub(crate) trait Backend: Any + Send + Sync + RefUnwindSafe + UnwindSafe {
    /// Work may still be running when a call returns.
    fn is_asynchronous(&self) -> bool;

    /// It has cooperative matrices, and they have been found to work.
    fn has_matrices(&self) -> bool {
        false
    }

    /// The bytes that the driver could still hand out, if it says.
    fn free_memory(&self) -> Option<u64> {
        None
    }

    /// Memory with unspecified contents, aligned to at least 64 bytes. The size is not zero.
    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError>;

    /// Queued work may still use the memory, but no later call does.
    unsafe fn free(&self, handle: Handle, bytes: usize);

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()>;

    /// Waits for the bytes, and initialises all of `data`.
    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// The spans are equally long, and in different allocations.
    unsafe fn copy(&self, from: Span, to: Span) -> Result<()>;

    /// Repeats the bytes of one element over a span of such elements.
    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()>;

    /// The group size of a kernel that does not fix its own.
    fn group_size(&self, kernel: &Kernel, grid: [u32; 3]) -> [u32; 3];

    /// An error means that the kernel did not start.
    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Outcome>;

    /// Waits for all work and prints what it printed. Gives the faults of the launches that were
    /// watched since the last call, each with its position among them, in order.
    fn finish(&self) -> Result<Vec<(usize, Error)>>;

    /// Waits for the work queued so far, and meanwhile holds no lock that other calls need. The async
    /// variants call it before a wait that does hold one.
    fn drain(&self) -> Result<()> {
        Ok(())
    }

    /// The number by which other libraries know the queue, if they can wait for it.
    #[cfg(feature = "dlpack")]
    fn native_stream(&self) -> Option<usize> {
        None
    }

    /// Makes another library's stream, which must be alive, wait for all that has been queued. Says whether the queue's
    /// later work in turn follows that stream's.
    #[cfg(feature = "dlpack")]
    unsafe fn hand_over(&self, _stream: usize) -> Result<bool> {
        Ok(true)
    }

    /// Waits for the work of other libraries on the same hardware too.
    #[cfg(feature = "dlpack")]
    fn drain_all_streams(&self) {}

    /// What an asynchronous back end has in a browser, in place of the methods that wait.
    #[cfg(target_family = "wasm")]
    fn deferred(&self) -> Option<&dyn Deferred> {
        None
    }

    /// What times launches. An asynchronous back end must time its own.
    fn clock(&self) -> Clock {
        Clock::Host
    }

    /// Waits for the timed launches that have started since the last call, of which there is at
    /// least one. Gives the start and end of each, in order, on a clock with any zero.
    fn take_times(&self) -> Result<Vec<Range<Duration>>> {
        Ok(Vec::new())
    }

    /// Keeps work back from the driver, as far as it can, until a matching [`Backend::end_batch`].
    fn begin_batch(&self) {}

    /// The outermost one flushes.
    fn end_batch(&self) -> Result<()> {
        Ok(())
    }

    /// Hands the driver any work that has been kept back.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// How often gathered work has been handed to the driver.
    fn submissions(&self) -> u64 {
        0
    }
}

/// The waits of a back end that cannot block. Each is about the work queued so far. Its callback comes
/// from the event loop, exactly once, and after those of all earlier calls.
#[cfg(target_family = "wasm")]
pub(crate) trait Deferred {
    /// Like [`Backend::finish`]. The faults go to [`Deferred::take_answers`].
    fn ask(&self, done: Box<dyn FnOnce(Result<()>)>);

    /// The answers that have come since the last call, in order.
    fn take_answers(&self) -> Vec<Answer>;

    /// Like [`Backend::download`]. The span may be freed as soon as the call returns.
    fn download(&self, from: Span, done: OnBytes);

    /// Like [`Backend::take_times`].
    fn take_times(&self, done: OnTimes);
}

/// A number of watched launches, and what [`Backend::finish`] would give for them.
#[cfg(target_family = "wasm")]
pub(crate) type Answer = (usize, Result<Vec<(usize, Error)>>);
#[cfg(target_family = "wasm")]
pub(crate) type OnBytes = Box<dyn FnOnce(Result<&[u8]>)>;
#[cfg(target_family = "wasm")]
pub(crate) type OnTimes = Box<dyn FnOnce(Result<Vec<Range<Duration>>>)>;

/// Names an allocation: an address, or a position in the back end's own table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handle(pub u64);

/// Some bytes of an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub handle: Handle,
    pub offset: usize,
    pub bytes: usize,
}

impl Span {
    pub fn end(self) -> usize {
        self.offset + self.bytes
    }

    pub fn overlaps(self, other: Span) -> bool {
        self.handle == other.handle && self.offset.max(other.offset) < self.end().min(other.end())
    }
}

pub(crate) enum AllocationError {
    /// Freeing other memory may help. Holds who refused.
    Exhausted(String),
    #[cfg_attr(not(feature = "__gpu"), expect(dead_code))]
    Failed(Error),
}

/// A launch that has passed every check that does not depend on the back end.
pub(crate) struct Dispatch<'a> {
    pub kernel: &'static Kernel,
    pub launch: Launch<'a>,
    pub buffers: &'a [Buffer<'a>],
    /// The hoisted checks cannot fail, or there are none.
    pub proven: bool,
    /// Get the code ready, and run nothing.
    pub load_only: bool,
    /// [`Backend::take_times`] is to give its time.
    pub timed: bool,
    pub counters: &'a Counters,
}

/// What is known about a launch when the call returns.
pub(crate) enum Outcome {
    /// It cannot fault, or it ran and did not.
    Clean,
    Faulted(Error),
    /// It may fault or print; [`Backend::finish`] will tell.
    #[cfg_attr(not(feature = "__gpu"), expect(dead_code))]
    Watched,
}
