//! Devices of OpenCL 1.2 or later. The library is loaded at run time, so a machine without it gets an error.

mod api;
mod compiler;
mod context;
mod devices;
mod kernels;
mod queue;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use api::{Api, Failure};
use compiler::Compiler;
use context::Context;
use kernels::Kernels;
use queue::Queue;

use super::driver::{Driver, fill_by_doubling, repeated_unit};
use super::{AllocationError, Backend, Dispatch, Handle, Outcome, Span, gpu};
use crate::descriptor::Kernel;
use crate::device::{Listing, lock};
use crate::{Clock, Device, Error, Options, Result};

struct OpenCl {
    compiler: Compiler,
    kernels: Mutex<Kernels>,
    /// How many batches are open.
    batches: AtomicUsize,
    queue: Queue,
}

/// Every device that can run our kernels.
pub(crate) fn list() -> Listing {
    Api::get().map(devices::list).unwrap_or_default()
}

/// Opens a queue on a device, or says why not.
pub(crate) fn open(index: usize, options: &Options) -> Result<Device, String> {
    let api = Api::get()?;
    let hardware = devices::find(api, index)?;
    let queue = (Context::of(api, hardware).and_then(Queue::new))
        .map_err(|failure| format!("the driver gave no queue ({failure})"))?;
    let (compiler, kernels) = (Compiler::new(hardware, options), Mutex::new(Kernels::new()));
    Ok(Device::new(hardware.info.clone(), OpenCl { compiler, kernels, batches: AtomicUsize::new(0), queue }, options))
}

impl OpenCl {
    /// A driver may start nothing until it is told to.
    fn flush_unless_in_batch(&self) -> Result<(), Failure> {
        if self.batches.load(Ordering::Relaxed) == 0 { self.queue.flush() } else { Ok(()) }
    }

    #[inline]
    fn report<T>(&self, result: Result<T, Failure>) -> Result<T> {
        result.map_err(|failure| self.error(failure))
    }

    #[cold]
    fn error(&self, failure: Failure) -> Error {
        let device = self.info().id.clone();
        match self.queue.finish() {
            Ok(()) => Error::Driver { device, reason: failure.to_string() },
            Err(loss) => Error::DeviceLost { device, reason: loss.to_string() },
        }
    }
}

impl Backend for OpenCl {
    fn is_asynchronous(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError> {
        self.queue.allocate(bytes).map_err(|failure| match (self.error(failure), failure) {
            (Error::Driver { .. }, Failure::CL_INVALID_BUFFER_SIZE) => {
                AllocationError::Exhausted(format!("a buffer may have up to {} bytes", self.info().limits.buffer_bytes))
            }
            (
                Error::Driver { reason, .. },
                Failure::CL_MEM_OBJECT_ALLOCATION_FAILURE
                | Failure::CL_OUT_OF_RESOURCES
                | Failure::CL_OUT_OF_HOST_MEMORY,
            ) => AllocationError::Exhausted(reason),
            (error, _) => AllocationError::Failed(error),
        })
    }

    unsafe fn free(&self, handle: Handle, _: usize) {
        // SAFETY: the trait's contract.
        unsafe { self.queue.free(handle) }
    }

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.queue.upload(data, to) })
    }

    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.queue.download(from, data) })
    }

    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.queue.copy(from, to) })
    }

    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe {
            match repeated_unit(pattern, to) {
                Some(unit) => self.report(self.queue.fill(unit, to)),
                None => fill_by_doubling(self, pattern, to),
            }
        }
    }

    fn group_size(&self, _: &Kernel, grid: [u32; 3]) -> [u32; 3] {
        gpu::open_group_size(grid, &self.info().limits)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Outcome> {
        // SAFETY: the trait's contract.
        unsafe { lock(&self.kernels).launch(dispatch, self) }
    }

    fn finish(&self) -> Result<Vec<(usize, Error)>> {
        lock(&self.kernels).launcher.finish(self)
    }

    fn drain(&self) -> Result<()> {
        self.report(self.queue.finish())
    }

    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn take_times(&self) -> Result<Vec<Range<Duration>>> {
        lock(&self.kernels).take_times(self)
    }

    fn begin_batch(&self) {
        self.batches.fetch_add(1, Ordering::Relaxed);
    }

    fn end_batch(&self) -> Result<()> {
        self.batches.fetch_sub(1, Ordering::Relaxed);
        self.report(self.flush_unless_in_batch())
    }

    fn flush(&self) -> Result<()> {
        self.report(self.queue.flush())
    }
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        lock(&self.kernels).unload(self);
    }
}
