//! One stream, and the transfers on it. The unsafe methods need their spans to lie in live allocations.

use std::mem::MaybeUninit;

use super::api::{Address, Api, Failure, Object, STREAM_NON_BLOCKING, check, get};
use crate::backend::{Handle, Span};

pub(super) struct Stream {
    pub api: &'static Api,
    device: i32,
    pub object: Object,
}

pub(super) fn address(span: Span) -> Address {
    span.handle.0 as usize + span.offset
}

/// Makes the caller's device current again when it is dropped, if that was another.
pub(super) struct Entered(&'static Api, Option<i32>);

impl Entered {
    #[inline]
    fn new(api: &'static Api, device: i32) -> Result<Entered, Failure> {
        // SAFETY: the pointer is to a local, and any number may be set.
        unsafe {
            let callers = Some(get(|current| (api.hipGetDevice)(current))?).filter(|&callers| callers != device);
            callers.map_or(Ok(()), |_| check((api.hipSetDevice)(device))).map(|()| Entered(api, callers))
        }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(callers) = self.1 {
            // SAFETY: it takes any number.
            unsafe { (self.0.hipSetDevice)(callers) };
        }
    }
}

impl Stream {
    /// It neither waits for the default stream, which other libraries may use, nor holds that up.
    pub fn new(api: &'static Api, index: usize) -> Result<Stream, Failure> {
        let device = index as i32;
        let _entered = Entered::new(api, device)?;
        // SAFETY: the pointer is to a local.
        let object = get(|stream| unsafe { (api.hipStreamCreateWithFlags)(stream, STREAM_NON_BLOCKING) })?;
        Ok(Stream { api, device, object })
    }

    /// Makes the device current on this thread for a while, as every other call needs.
    #[inline]
    pub fn enter(&self) -> Result<Entered, Failure> {
        Entered::new(self.api, self.device)
    }

    pub fn synchronize(&self) -> Result<(), Failure> {
        let _entered = self.enter()?;
        // SAFETY: the stream is alive.
        check(unsafe { (self.api.hipStreamSynchronize)(self.object) })
    }

    pub fn free_memory(&self) -> Result<usize, Failure> {
        let _entered = self.enter()?;
        // SAFETY: the pointers are to locals.
        get(|free| unsafe { (self.api.hipMemGetInfo)(free, &mut 0) })
    }

    pub fn allocate(&self, bytes: usize) -> Result<Handle, Failure> {
        let _entered = self.enter()?;
        // SAFETY: the pointer is to a local.
        get(|address| unsafe { (self.api.hipMalloc)(address, bytes) }).map(|address| Handle(address as u64))
    }

    /// Only a lost device makes this fail, which the next call reports.
    pub unsafe fn free(&self, handle: Handle) {
        let (_entered, _) = (self.enter(), self.synchronize());
        // SAFETY: no queued work is left to use the allocation.
        unsafe { (self.api.hipFree)(handle.0 as Address) };
    }

    pub unsafe fn upload(&self, data: &[u8], to: Span) -> Result<(), Failure> {
        let _entered = self.enter()?;
        // SAFETY: the caller's promise; the wait keeps `data` borrowed until it is read.
        check(unsafe { (self.api.hipMemcpyHtoDAsync)(address(to), data.as_ptr(), data.len(), self.object) })
            .and(self.synchronize())
    }

    pub unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<(), Failure> {
        let (_entered, stream, bytes) = (self.enter()?, self.object, data.len());
        // SAFETY: the caller's promise; the wait keeps `data` borrowed until it is written.
        check(unsafe { (self.api.hipMemcpyDtoHAsync)(data.as_mut_ptr().cast(), address(from), bytes, stream) })
            .and(self.synchronize())
    }

    pub unsafe fn copy(&self, from: Span, to: Span) -> Result<(), Failure> {
        let _entered = self.enter()?;
        // SAFETY: the caller's promise.
        check(unsafe { (self.api.hipMemcpyDtoDAsync)(address(to), address(from), to.bytes, self.object) })
    }

    /// The unit has 1, 2 or 4 bytes, and the span is aligned to it.
    pub unsafe fn fill(&self, unit: &[u8], to: Span) -> Result<(), Failure> {
        let _entered = self.enter()?;
        let (api, stream, count) = (self.api, self.object, to.bytes / unit.len());
        // SAFETY: the caller's promise.
        check(unsafe {
            match *unit {
                [a, b, c, d] => (api.hipMemsetD32Async)(address(to), i32::from_le_bytes([a, b, c, d]), count, stream),
                [a, b] => (api.hipMemsetD16Async)(address(to), u16::from_le_bytes([a, b]), count, stream),
                _ => (api.hipMemsetD8Async)(address(to), unit[0], count, stream),
            }
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _entered = self.enter();
        // SAFETY: it is not used again. A failure leaves nothing to be done.
        unsafe { (self.api.hipStreamDestroy)(self.object) };
    }
}
