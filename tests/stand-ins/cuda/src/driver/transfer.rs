//! Copies and fills.
//!
//! Each returns as early as the API allows. A copy from ordinary host memory takes its bytes at once and a copy to it
//! waits, but one that involves pinned memory happens only when the stream gets there.

use super::context::Context;
use super::{Handle, Result, with_context};
use crate::heap::Heap;
use crate::status::Status;

const DEFAULT_STREAM: Handle = 0;

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    /// The call has "Async" in its name.
    IfNeeded,
    ForTheHostsSide,
}

impl Context {
    fn is_pinned(&self, pointer: u64) -> bool {
        self.heap.holding(pointer).is_some_and(|extent| extent.kind.is_on_host())
    }

    /// Checks a range when it is submitted. It is checked again when it is used, as it may have been freed since.
    fn check_range(&mut self, address: u64, len: usize) -> Result {
        let found = self.heap.bytes(address, len).map(|_| ());
        found.map_err(|failure| {
            Status::InvalidValue.because(format!("{} (copy or fill)", failure.reason.unwrap_or_default()))
        })
    }

    fn copy_within(&mut self, to: u64, from: u64, len: usize, stream: Handle) -> Result {
        self.check_range(to, len)?;
        self.check_range(from, len)?;
        if to.abs_diff(from) < len as u64 {
            return Err(Status::InvalidValue.because("the source and the destination of a copy overlap"));
        }
        self.submit(stream, move |heap| {
            let bytes = heap.bytes(from, len)?.to_vec();
            write(heap, to, &bytes)
        })
    }
}

fn write(heap: &mut Heap, to: u64, bytes: &[u8]) -> Result {
    heap.bytes(to, bytes.len())?.copy_from_slice(bytes);
    Ok(())
}

/// # Safety
/// `from` points to `len` readable bytes.
unsafe fn upload(to: u64, from: *const u8, len: usize, stream: Handle, wait: Wait) -> Status {
    with_context(|context| {
        if len == 0 {
            return Ok(());
        }
        if context.is_pinned(from as u64) {
            context.copy_within(to, from as u64, len, stream)?;
            return if wait == Wait::IfNeeded { Ok(()) } else { context.finish(stream) };
        }
        context.check_range(to, len)?;
        if from.is_null() {
            return Err(Status::InvalidValue.because("a copy from a null pointer"));
        }
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(from, len) }.to_vec();
        context.submit(stream, move |heap| write(heap, to, &bytes))
    })
}

/// # Safety
/// `to` points to `len` writable bytes.
unsafe fn download(to: *mut u8, from: u64, len: usize, stream: Handle, wait: Wait) -> Status {
    with_context(|context| {
        if len == 0 {
            return Ok(());
        }
        if context.is_pinned(to as u64) {
            context.copy_within(to as u64, from, len, stream)?;
            return if wait == Wait::IfNeeded { Ok(()) } else { context.finish(stream) };
        }
        context.check_range(from, len)?;
        if to.is_null() {
            return Err(Status::InvalidValue.because("a copy to a null pointer"));
        }
        context.finish(stream)?;
        // SAFETY: the caller's promise for `to`, and `bytes` gives exactly `len` bytes.
        unsafe { to.copy_from(context.heap.bytes(from, len)?.as_ptr(), len) };
        Ok(())
    })
}

fn fill<const SIZE: usize>(to: u64, value: [u8; SIZE], count: usize, stream: Handle) -> Status {
    with_context(|context| {
        let len = count.saturating_mul(SIZE);
        context.check_range(to, len)?;
        if !to.is_multiple_of(SIZE as u64) {
            return Err(Status::InvalidValue.because(format!("misaligned fill: {SIZE}-byte values at {to:#x}")));
        }
        context.submit(stream, move |heap| heap.bytes(to, len).map(|bytes| bytes.as_chunks_mut().0.fill(value)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, len: usize) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { upload(to, from, len, DEFAULT_STREAM, Wait::ForTheHostsSide) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, len: usize, stream: Handle) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { upload(to, from, len, stream, Wait::IfNeeded) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, len: usize) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { download(to, from, len, DEFAULT_STREAM, Wait::ForTheHostsSide) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, len: usize, stream: Handle) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { download(to, from, len, stream, Wait::IfNeeded) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, len: usize) -> Status {
    cuMemcpyDtoDAsync_v2(to, from, len, DEFAULT_STREAM)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: Handle) -> Status {
    with_context(|context| context.copy_within(to, from, len, stream))
}

macro_rules! fills {
    ($($value:ty: $plain:ident, $on_stream:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $plain(to: u64, value: $value, count: usize) -> Status {
            fill(to, value.to_le_bytes(), count, DEFAULT_STREAM)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $on_stream(to: u64, value: $value, count: usize, stream: Handle) -> Status {
            fill(to, value.to_le_bytes(), count, stream)
        }
    )*};
}

fills! {
    u8: cuMemsetD8_v2, cuMemsetD8Async;
    u16: cuMemsetD16_v2, cuMemsetD16Async;
    u32: cuMemsetD32_v2, cuMemsetD32Async;
}
