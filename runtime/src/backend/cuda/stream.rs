//! One stream of a device's primary context, and the transfers on it.
//!
//! Addresses are device addresses; the unsafe methods need them to lie in live allocations.

use std::mem::MaybeUninit;
use std::ptr;

use cudarc::driver::sys;

use super::driver::{Failure, check};

/// An upload of up to this size is queued without waiting.
const SMALL_UPLOAD: usize = 64 << 10;

pub(super) struct Stream {
    device: sys::CUdevice,
    context: sys::CUcontext,
    raw: sys::CUstream,
}

// SAFETY: the driver's handles may be used from any thread on which the context is current.
unsafe impl Send for Stream {}
// SAFETY: the driver serialises calls on one stream.
unsafe impl Sync for Stream {}

impl Stream {
    /// The primary context is the one that other CUDA libraries in the process use too.
    pub fn new(device: sys::CUdevice) -> Result<Stream, Failure> {
        let mut context = ptr::null_mut();
        // SAFETY: the device came from the loaded driver.
        check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut context, device) })?;
        let mut stream = Stream { device, context, raw: ptr::null_mut() };
        stream.enter()?;
        // SAFETY: the context is current.
        check(unsafe { sys::cuStreamCreate(&mut stream.raw, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32) })?;
        Ok(stream)
    }

    /// Makes the context current on this thread, as every other call needs.
    #[inline]
    pub fn enter(&self) -> Result<sys::CUstream, Failure> {
        // SAFETY: the context is retained.
        check(unsafe { sys::cuCtxSetCurrent(self.context) }).map(|()| self.raw)
    }

    pub fn synchronize(&self) -> Result<(), Failure> {
        // SAFETY: the stream is alive.
        check(unsafe { sys::cuStreamSynchronize(self.enter()?) })
    }

    pub fn free_memory(&self) -> Result<usize, Failure> {
        let (mut free, mut total) = (0, 0);
        self.enter()?;
        // SAFETY: the context is current.
        check(unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) }).map(|()| free)
    }

    pub fn allocate(&self, bytes: usize) -> Result<u64, Failure> {
        let mut address = 0;
        self.enter()?;
        // SAFETY: the context is current.
        check(unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }).map(|()| address)
    }

    /// Only a lost context makes this fail, which the next call reports.
    pub unsafe fn free(&self, address: u64) {
        let _ = self.synchronize();
        // SAFETY: no queued work is left to use the allocation.
        unsafe { sys::cuMemFree_v2(address) };
    }

    pub unsafe fn upload(&self, data: &[u8], to: u64) -> Result<(), Failure> {
        let queue = |data: &[u8]| {
            // SAFETY: the caller's promise, and see below for how long the data must live.
            check(unsafe { sys::cuMemcpyHtoDAsync_v2(to, data.as_ptr().cast(), data.len(), self.enter()?) })
        };
        // The driver takes its copy of ordinary memory before it returns, but reads pinned memory
        // later, and the caller's may be pinned.
        if data.len() <= SMALL_UPLOAD { queue(&Box::<[u8]>::from(data)) } else { queue(data).and(self.synchronize()) }
    }

    pub unsafe fn download(&self, from: u64, data: &mut [MaybeUninit<u8>]) -> Result<(), Failure> {
        // SAFETY: the caller's promise; the wait keeps `data` borrowed until it is written.
        check(unsafe { sys::cuMemcpyDtoHAsync_v2(data.as_mut_ptr().cast(), from, data.len(), self.enter()?) })
            .and(self.synchronize())
    }

    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<(), Failure> {
        // SAFETY: the caller's promise.
        check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, self.enter()?) })
    }

    pub unsafe fn fill(&self, pattern: &[u8], to: u64, bytes: usize) -> Result<(), Failure> {
        let stream = self.enter()?;
        let repeats = |size: usize| {
            to.is_multiple_of(size as u64)
                && pattern.len().is_multiple_of(size)
                && pattern.chunks(size).all(|chunk| chunk == &pattern[..size])
        };
        // SAFETY: the caller's promise; `repeats` has checked the alignment.
        unsafe {
            match *pattern {
                [a, ..] if repeats(1) => check(sys::cuMemsetD8Async(to, a, bytes, stream)),
                [a, b, ..] if repeats(2) => {
                    check(sys::cuMemsetD16Async(to, u16::from_le_bytes([a, b]), bytes / 2, stream))
                }
                [a, b, c, d, ..] if repeats(4) => {
                    check(sys::cuMemsetD32Async(to, u32::from_le_bytes([a, b, c, d]), bytes / 4, stream))
                }
                _ => self.fill_by_doubling(pattern, to, bytes),
            }
        }
    }

    unsafe fn fill_by_doubling(&self, pattern: &[u8], to: u64, bytes: usize) -> Result<(), Failure> {
        let seed = pattern.repeat((bytes.min(SMALL_UPLOAD) / pattern.len()).max(1));
        // SAFETY: the caller's promise; the span holds a whole number of patterns.
        unsafe { self.upload(&seed, to)? };
        let mut filled = seed.len();
        while filled < bytes {
            let count = filled.min(bytes - filled);
            // SAFETY: as above; the two ranges do not overlap.
            unsafe { self.copy(to, to + filled as u64, count)? };
            filled += count;
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: each handle is given back once. A failure leaves nothing to be done.
        unsafe {
            if !self.raw.is_null() && self.enter().is_ok() {
                sys::cuStreamDestroy_v2(self.raw);
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.device);
        }
    }
}
