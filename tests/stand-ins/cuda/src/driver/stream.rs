//! Streams and events.

use std::ffi::c_void;

use super::context::Context;
use super::queue::Mark;
use super::{Handle, Out, Result, answer, new_handle, unknown_handle, with_context};
use crate::heap::Heap;
use crate::status::Status;

const NON_BLOCKING: u32 = 1;

impl Context {
    pub(super) fn submit(&mut self, stream: Handle, run: impl FnOnce(&mut Heap) -> Result + Send + 'static) -> Result {
        self.queues.submit(stream, &mut self.heap, None, run).map(|_| ())
    }

    pub(super) fn finish(&mut self, stream: Handle) -> Result {
        self.queues.finish(stream, &mut self.heap)
    }

    /// Where an event was last recorded.
    fn event(&mut self, event: Handle) -> Result<&mut Option<Mark>> {
        self.events.get_mut(&event).ok_or_else(|| unknown_handle("event", event))
    }

    /// Says "not ready" the first time, but does the work, so that a polling loop ends.
    fn poll(&mut self, mark: Mark) -> Result {
        if self.queues.has_reached(mark) {
            return Ok(());
        }
        self.queues.reach(mark, &mut self.heap)?;
        Err(Status::NotReady.into())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: u32) -> Status {
    with_context(|context| answer(stream, context.queues.create(flags & NON_BLOCKING == 0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _: i32) -> Status {
    cuStreamCreate(stream, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> Status {
    with_context(|context| context.queues.destroy(stream, &mut context.heap))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    with_context(|context| context.finish(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    with_context(|context| context.poll(context.queues.end(stream)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _: u32) -> Status {
    with_context(|context| {
        let after = *context.event(event)?;
        context.queues.submit(stream, &mut context.heap, after, |_| Ok(())).map(|_| ())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<u32>) -> Status {
    with_context(|context| context.queues.end(stream).and_then(|_| answer(status, 0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(_: Handle, _: u32) -> Status {
    with_context(|_| Err(Status::NotSupported.into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchHostFunc(
    stream: Handle,
    function: Option<unsafe extern "C" fn(*mut c_void)>,
    data: *mut c_void,
) -> Status {
    let data = data as usize;
    with_context(|context| {
        let function = function.ok_or(Status::InvalidValue)?;
        context.submit(stream, move |_| {
            // SAFETY: the caller promises that the function accepts this pointer, on any thread.
            unsafe { function(data as *mut c_void) };
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, _: u32) -> Status {
    with_context(|context| {
        let handle = new_handle();
        context.events.insert(handle, None);
        answer(event, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    with_context(|context| context.events.remove(&event).map(|_| ()).ok_or_else(|| unknown_handle("event", event)))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    with_context(|context| {
        *context.event(event)? = Some(context.queues.submit(stream, &mut context.heap, None, |_| Ok(()))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    with_context(|context| context.event(event)?.map_or(Ok(()), |mark| context.queues.reach(mark, &mut context.heap)))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> Status {
    with_context(|context| context.event(event)?.map_or(Ok(()), |mark| context.poll(mark)))
}

/// No time passes unless a test makes some up, so that nobody can take the emulator's speed for a GPU's.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    with_context(|context| {
        let mut time = |event| -> Result<f64> {
            let mark = context.event(event)?.ok_or(Status::InvalidHandle)?;
            if context.queues.has_reached(mark) { Ok(mark.nanoseconds as f64) } else { Err(Status::NotReady.into()) }
        };
        let (start, end) = (time(start)?, time(end)?);
        answer(milliseconds, ((end - start) / 1e6) as f32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    cuEventElapsedTime_v2(milliseconds, start, end)
}
