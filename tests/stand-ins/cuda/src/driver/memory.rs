//! Allocating and freeing memory.

use super::{Handle, Out, Result, answer, with_context, with_driver};
use crate::heap::{CAPACITY, Kind};
use crate::status::Status;

fn allocate(address: Out<u64>, len: usize, kind: Kind) -> Status {
    with_driver(|driver| {
        if len == 0 {
            return Err(Status::InvalidValue.into());
        }
        if driver.caller().hooks.allocation_fails() {
            return Err(Status::OutOfMemory.into());
        }
        let context = driver.working()?;
        if len > context.heap.available() && len <= CAPACITY {
            // Queued frees may make room.
            context.synchronize()?;
        }
        answer(address, context.heap.allocate(len, kind)?)
    })
}

/// Waits for the whole context first, as the real driver does.
fn free(address: u64, kinds: &[Kind]) -> Status {
    with_context(|context| -> Result {
        context.synchronize()?;
        if address == 0 { Ok(()) } else { context.heap.free(address, kinds) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, len: usize) -> Status {
    allocate(address, len, Kind::Device)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, len: usize, stream: Handle) -> Status {
    match with_context(|context| context.queues.end(stream).map(|_| ())) {
        Status::Success if len == 0 => with_context(|_| answer(address, 0)),
        Status::Success => allocate(address, len, Kind::Device),
        failed => failed,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(address: Out<u64>, len: usize, _: u32) -> Status {
    allocate(address, len, Kind::Managed)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(pointer: Out<u64>, len: usize, _: u32) -> Status {
    allocate(pointer, len, Kind::Pinned)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(pointer: Out<u64>, len: usize) -> Status {
    allocate(pointer, len, Kind::Pinned)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(address: Out<u64>, pointer: u64, _: u32) -> Status {
    with_context(|context| match context.heap.holding(pointer) {
        Some(extent) if extent.kind.is_on_host() => answer(address, pointer),
        _ => Err(Status::InvalidValue.into()),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    free(address, &[Kind::Device, Kind::Managed])
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(pointer: u64) -> Status {
    free(pointer, &[Kind::Pinned])
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    with_context(|context| {
        context.submit(stream, move |heap| if address == 0 { Ok(()) } else { heap.free(address, &[Kind::Device]) })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    with_context(|context| answer(free, context.heap.available()).and(answer(total, CAPACITY)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(base: Out<u64>, len: Out<usize>, address: u64) -> Status {
    with_context(|context| {
        let extent = context.heap.holding(address).ok_or(Status::NotFound)?;
        base.map(|base| base.write(extent.address));
        len.map(|len| len.write(extent.len));
        Ok(())
    })
}
