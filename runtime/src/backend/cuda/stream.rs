//! One stream, ours or the user's, and the transfers on it.
//!
//! Addresses are device addresses; the unsafe methods need them to lie in live allocations.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, sys};

use super::driver::{Failure, check};
use super::relay::{PER_THREAD, Relay};
use crate::backend::driver::SMALL_UPLOAD;

/// cudarc owns the stream and its context, so that the user may share them. The calls go round it,
/// since it would track events for each.
pub(super) struct Stream {
    pub shared: ManuallyDrop<Arc<CudaStream>>,
    /// Only the per-thread stream needs one.
    relay: Option<Arc<Relay>>,
}

/// Makes the caller's context current again when it is dropped, if that was another or none. Other CUDA
/// code on the thread would otherwise go on in ours.
pub(super) struct Entered {
    callers: Option<sys::CUcontext>,
    relay: Option<Arc<Relay>>,
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(relay) = self.relay.take() {
            // Only a lost context makes this fail, which the next call reports.
            let _ = relay.lead();
        }
        if let Some(callers) = self.callers {
            // SAFETY: the driver gave this handle. If its context has been destroyed, the call fails.
            unsafe { sys::cuCtxSetCurrent(callers) };
        }
    }
}

#[inline]
fn current_context() -> Result<sys::CUcontext, Failure> {
    let mut context = std::ptr::null_mut();
    // SAFETY: the driver is loaded.
    check(unsafe { sys::cuCtxGetCurrent(&mut context) }).map(|()| context)
}

impl Stream {
    /// A new stream of the primary context, which other CUDA libraries in the process use too.
    pub fn new(index: usize) -> Result<Stream, Failure> {
        let _entered = Entered { callers: Some(current_context()?), relay: None };
        let context = CudaContext::new(index)?;
        // SAFETY: the context has no slices to track yet. With tracking on, making its first stream
        // would wait for all the work on the GPU.
        let shared = unsafe {
            context.disable_event_tracking();
            let stream = context.new_stream()?;
            context.enable_event_tracking();
            stream
        };
        Stream::on(shared)
    }

    pub fn on(shared: Arc<CudaStream>) -> Result<Stream, Failure> {
        let mut stream = Stream { shared: ManuallyDrop::new(shared), relay: None };
        if stream.shared.cu_stream() == PER_THREAD {
            let _entered = stream.enter()?;
            stream.relay = Some(Arc::new(Relay::new(stream.shared.context().new_event(None)?)));
        }
        Ok(stream)
    }

    /// Makes the context current on this thread for a while, as every call of the driver or of cudarc needs.
    /// What the thread queues meanwhile takes its place in the device's order, even on the per-thread stream.
    #[inline]
    pub fn enter(&self) -> Result<Entered, Failure> {
        let (callers, ours) = (current_context()?, self.shared.context().cu_ctx());
        if callers != ours {
            // SAFETY: the stream keeps its context alive.
            check(unsafe { sys::cuCtxSetCurrent(ours) })?;
        }
        let entered = Entered { callers: (callers != ours).then_some(callers), relay: self.relay.clone() };
        self.relay.as_deref().map_or(Ok(()), Relay::follow).map(|()| entered)
    }

    /// Puts the per-thread stream of this thread in order with the device, both ways.
    pub fn join_this_thread(&self) -> Result<(), Failure> {
        if self.relay.is_some() { self.enter().map(drop) } else { Ok(()) }
    }

    /// Makes one call of the driver in the context.
    #[inline]
    fn call(&self, call: impl FnOnce(sys::CUstream) -> sys::CUresult) -> Result<(), Failure> {
        let _entered = self.enter()?;
        check(call(self.shared.cu_stream()))
    }

    pub fn synchronize(&self) -> Result<(), Failure> {
        // SAFETY: the stream is alive.
        self.call(|stream| unsafe { sys::cuStreamSynchronize(stream) })
    }

    pub fn free_memory(&self) -> Result<usize, Failure> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the context is current.
        self.call(|_| unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }).map(|()| free)
    }

    pub fn allocate(&self, bytes: usize) -> Result<u64, Failure> {
        let mut address = 0;
        // SAFETY: the context is current.
        self.call(|_| unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }).map(|()| address)
    }

    /// Only a lost context makes this fail, which the next call reports.
    pub unsafe fn free(&self, address: u64) {
        let _ = self.synchronize();
        // SAFETY: no queued work is left to use the allocation.
        let _ = self.call(|_| unsafe { sys::cuMemFree_v2(address) });
    }

    pub unsafe fn upload(&self, data: &[u8], to: u64) -> Result<(), Failure> {
        let queue = |data: &[u8]| {
            // SAFETY: the caller's promise, and see below for how long the data must live.
            self.call(|stream| unsafe { sys::cuMemcpyHtoDAsync_v2(to, data.as_ptr().cast(), data.len(), stream) })
        };
        // The driver takes its copy of ordinary memory before it returns, but reads pinned memory
        // later, and the caller's may be pinned.
        if data.len() <= SMALL_UPLOAD { queue(&Box::<[u8]>::from(data)) } else { queue(data).and(self.synchronize()) }
    }

    pub unsafe fn download(&self, from: u64, data: &mut [MaybeUninit<u8>]) -> Result<(), Failure> {
        // SAFETY: the caller's promise; the wait keeps `data` borrowed until it is written.
        self.call(|stream| unsafe { sys::cuMemcpyDtoHAsync_v2(data.as_mut_ptr().cast(), from, data.len(), stream) })
            .and(self.synchronize())
    }

    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, stream) })
    }

    /// The unit has 1, 2 or 4 bytes, and the address is aligned to it.
    pub unsafe fn fill(&self, unit: &[u8], to: u64, bytes: usize) -> Result<(), Failure> {
        let count = bytes / unit.len();
        // SAFETY: the caller's promise.
        self.call(|stream| unsafe {
            match *unit {
                [a, b, c, d] => sys::cuMemsetD32Async(to, u32::from_le_bytes([a, b, c, d]), count, stream),
                [a, b] => sys::cuMemsetD16Async(to, u16::from_le_bytes([a, b]), count, stream),
                _ => sys::cuMemsetD8Async(to, unit[0], count, stream),
            }
        })
    }
}

#[cfg(feature = "dlpack")]
impl Stream {
    /// Its handle, with `CU_STREAM_LEGACY` for null.
    pub fn number(&self) -> usize {
        self.shared.cu_stream().expose_provenance().max(1)
    }

    /// See [`Backend::hand_over`](crate::backend::Backend::hand_over).
    pub unsafe fn hand_over(&self, other: usize) -> Result<bool, Failure> {
        let _entered = self.enter()?;
        if other.max(1) == self.number() {
            // The consumer may let go on another thread than it works on.
            return Ok(self.relay.is_none());
        }
        let (event, other) = (self.shared.record_event(None)?, std::ptr::with_exposed_provenance_mut(other));
        // SAFETY: the caller's promise.
        check(unsafe { sys::cuStreamWaitEvent(other, event.cu_event(), 0) }).map(|()| false)
    }

    /// Only a lost context makes this fail, which the next call reports.
    pub fn synchronize_context(&self) {
        // SAFETY: the context is current.
        let _ = self.call(|_| unsafe { sys::cuCtxSynchronize() });
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // cudarc makes the context current to destroy the stream, and leaves it so.
        let _entered = self.enter();
        self.relay = None;
        // SAFETY: nothing uses it again.
        unsafe { ManuallyDrop::drop(&mut self.shared) };
    }
}
