//! AMD GPUs. HIP and hiprtc are loaded at run time, so a machine without them gets an error.

mod api;
mod compiler;
mod devices;
mod kernels;
mod stream;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use api::{Api, Failure};
use compiler::Compiler;
use kernels::Kernels;
use stream::Stream;

use super::driver::{fill_by_doubling, repeated_unit};
use super::{AllocationError, Backend, Dispatch, Handle, Outcome, Span, gpu};
use crate::descriptor::Kernel;
use crate::device::{DeviceInfo, Listing, lock};
use crate::{Clock, Device, Error, Options, Result};

struct Hip {
    info: DeviceInfo,
    compiler: Compiler,
    kernels: Mutex<Kernels>,
    stream: Stream,
}

/// Every GPU that HIP finds.
pub(crate) fn list() -> Listing {
    let Ok(api) = Api::get() else { return Vec::new() };
    match devices::count(api) {
        Ok(count) => (0..count).map(|index| devices::find(api, index).map(|hardware| hardware.info)).collect(),
        Err(reason) => vec![Err(reason)],
    }
}

/// Opens a stream on a GPU, or says why not.
pub(crate) fn open(index: usize, options: &Options) -> Result<Device, String> {
    let api = Api::get()?;
    let hardware = devices::find(api, index)?;
    let compiler = Compiler::new(&hardware, options)?;
    let stream = Stream::new(api, index).map_err(|failure| format!("HIP gave no stream ({})", api.explain(failure)))?;
    let (info, kernels) = (hardware.info, Mutex::new(Kernels::new()));
    Ok(Device::new(info.clone(), Hip { info, compiler, kernels, stream }, options))
}

impl Hip {
    #[inline]
    fn report<T>(&self, result: Result<T, Failure>) -> Result<T> {
        result.map_err(|failure| self.error(failure))
    }

    /// HIP does not say which failures last, so the stream is asked.
    #[cold]
    fn error(&self, failure: Failure) -> Error {
        let (device, reason) = (self.info.id.clone(), self.stream.api.explain(failure));
        if self.stream.synchronize().is_ok() {
            Error::Driver { device, reason }
        } else {
            Error::DeviceLost { device, reason }
        }
    }
}

impl Backend for Hip {
    fn is_asynchronous(&self) -> bool {
        true
    }

    fn free_memory(&self) -> Option<u64> {
        self.stream.free_memory().ok().map(|bytes| bytes as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError> {
        self.stream.allocate(bytes).map_err(|failure| match failure {
            Failure::OUT_OF_MEMORY => AllocationError::Exhausted(self.stream.api.explain(failure)),
            _ => AllocationError::Failed(self.error(failure)),
        })
    }

    unsafe fn free(&self, handle: Handle, _: usize) {
        // SAFETY: the trait's contract.
        unsafe { self.stream.free(handle) }
    }

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.upload(data, to) })
    }

    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.download(from, data) })
    }

    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.copy(from, to) })
    }

    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe {
            match repeated_unit(pattern, to) {
                Some(unit) => self.report(self.stream.fill(unit, to)),
                None => fill_by_doubling(self, pattern, to),
            }
        }
    }

    fn group_size(&self, _: &Kernel, grid: [u32; 3]) -> [u32; 3] {
        gpu::open_group_size(grid, &self.info.limits)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Outcome> {
        // SAFETY: the trait's contract.
        unsafe { lock(&self.kernels).launch(dispatch, self) }
    }

    fn finish(&self) -> Result<Vec<(usize, Error)>> {
        lock(&self.kernels).launcher.finish(self)
    }

    fn drain(&self) -> Result<()> {
        self.report(self.stream.synchronize())
    }

    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn take_times(&self) -> Result<Vec<Range<Duration>>> {
        let _entered = self.report(self.stream.enter())?;
        lock(&self.kernels).timer.take(self)
    }
}

impl Drop for Hip {
    fn drop(&mut self) {
        let _entered = self.stream.enter();
        lock(&self.kernels).unload(self);
    }
}
