//! NVIDIA GPUs. The driver and NVRTC are loaded at run time, so a machine without them gets an error.

mod compiler;
mod driver;
mod handwritten;
mod interop;
mod kernels;
mod module;
mod nvrtc;
mod relay;
mod stream;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compiler::Compiler;
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUresult;
use driver::{Driver, Failure};
pub use handwritten::CudaKernel;
use handwritten::Handwritten;
use kernels::Kernels;
use stream::Stream;

use super::driver::{fill_by_doubling, repeated_unit};
use super::{AllocationError, Backend, Dispatch, Handle, Outcome, Span, gpu};
use crate::descriptor::Kernel;
use crate::device::{DeviceInfo, Listing, lock};
use crate::{Clock, Device, Error, Options, Result};

struct Cuda {
    info: DeviceInfo,
    driver: Driver,
    compiler: Compiler,
    kernels: Mutex<Kernels>,
    handwritten: Mutex<Handwritten>,
    stream: Stream,
}

/// Every GPU that the driver finds.
pub(crate) fn list() -> Listing {
    match Driver::find() {
        Ok(Some(driver)) => (0..driver.devices).map(|index| driver.device(index)).collect(),
        Ok(None) => Vec::new(),
        Err(reason) => vec![Err(reason)],
    }
}

/// Opens a stream on a GPU, or says why not.
pub(crate) fn open(index: usize, options: &Options) -> Result<Device, String> {
    open_on(index, None, options)
}

/// Opens a device on the user's stream of a GPU, or else on a new one.
fn open_on(index: usize, shared: Option<Arc<CudaStream>>, options: &Options) -> Result<Device, String> {
    let driver = Driver::get()?;
    let mut info = driver.device(index)?;
    let compiler = Compiler::new(driver.version.0, info.compute_capability.unwrap_or_default(), options)?;
    info.cores = info.cores.min(compiler.cores(options));
    if info.cores == kernova_schedules::Cores::None {
        info.extensions = crate::source::Extensions::NONE;
    }
    let stream = match shared {
        Some(shared) => Stream::on(shared).map_err(|failure| format!("the stream is not usable ({failure})"))?,
        None => Stream::new(index).map_err(|failure| format!("the driver gave no context ({failure})"))?,
    };
    let (kernels, handwritten) = (Mutex::new(Kernels::new()), Mutex::default());
    Ok(Device::new(info.clone(), Cuda { info, driver, compiler, kernels, handwritten, stream }, options))
}

impl Cuda {
    fn of<'a>(device: &'a Device, operation: &'static str) -> Result<&'a Cuda> {
        device.queue.backend_as().ok_or_else(|| Error::unsupported(operation, device.info(), "it needs a CUDA device"))
    }

    /// The error for a kernel that did not load, which a lost device also causes.
    fn refusal(&self, kernel: &'static str, log: String) -> Error {
        match self.stream.synchronize() {
            Err(failure) if failure.is_fatal() => failure.on(&self.info.id),
            _ => Error::Compile { kernel, device: self.info.id.clone(), log },
        }
    }

    #[inline]
    fn report<T>(&self, result: Result<T, Failure>) -> Result<T> {
        result.map_err(|failure| failure.on(&self.info.id))
    }
}

fn address(span: Span) -> u64 {
    span.handle.0 + span.offset as u64
}

impl Backend for Cuda {
    fn is_asynchronous(&self) -> bool {
        true
    }

    fn free_memory(&self) -> Option<u64> {
        self.stream.free_memory().ok().map(|bytes| bytes as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError> {
        self.stream.allocate(bytes).map(Handle).map_err(|failure| match failure.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => AllocationError::Exhausted(failure.to_string()),
            _ => AllocationError::Failed(failure.on(&self.info.id)),
        })
    }

    unsafe fn free(&self, handle: Handle, _: usize) {
        // SAFETY: the trait's contract.
        unsafe { self.stream.free(handle.0) }
    }

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.upload(data, address(to)) })
    }

    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.download(address(from), data) })
    }

    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.copy(address(from), address(to), to.bytes) })
    }

    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe {
            match repeated_unit(pattern, to) {
                Some(unit) => self.report(self.stream.fill(unit, address(to), to.bytes)),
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

    fn flush(&self) -> Result<()> {
        self.report(self.stream.join_this_thread())
    }

    #[cfg(feature = "dlpack")]
    fn native_stream(&self) -> Option<usize> {
        Some(self.stream.number())
    }

    #[cfg(feature = "dlpack")]
    unsafe fn hand_over(&self, stream: usize) -> Result<bool> {
        // SAFETY: the trait's contract.
        self.report(unsafe { self.stream.hand_over(stream) })
    }

    #[cfg(feature = "dlpack")]
    fn drain_all_streams(&self) {
        self.stream.synchronize_context();
    }

    fn clock(&self) -> Clock {
        Clock::Device
    }

    fn take_times(&self) -> Result<Vec<Range<Duration>>> {
        let _entered = self.report(self.stream.enter())?;
        lock(&self.kernels).timer.take(self)
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let _entered = self.stream.enter();
        lock(&self.kernels).unload(self);
        // SAFETY: all work is done, and nobody is left to launch.
        lock(&self.handwritten).values().for_each(|module| unsafe { module.unload() });
    }
}
