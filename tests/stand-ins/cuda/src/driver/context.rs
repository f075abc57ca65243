//! Contexts. Each has its own memory, streams and modules. A misuse of the API breaks only its own context.

use std::collections::HashMap;
use std::ffi::c_void;

use super::device::check_device;
use super::module::{Function, Module};
use super::queue::{Mark, Queues};
use super::{Driver, Handle, Out, Result, answer, new_handle, with_context, with_driver};
use crate::heap::Heap;
use crate::status::Status;

#[derive(Default)]
pub(super) struct Context {
    pub(super) sm: u32,
    /// The first misuse.
    pub(super) broken: Option<Status>,
    pub(super) heap: Heap,
    pub(super) queues: Queues,
    pub(super) events: HashMap<Handle, Option<Mark>>,
    pub(super) modules: HashMap<Handle, Module>,
    pub(super) functions: HashMap<Handle, Function>,
    /// The flags, the cache preference and the limits, which have no effect.
    flags: u32,
    cache: u32,
    limits: [usize; 7],
}

impl Context {
    pub(super) fn synchronize(&mut self) -> Result {
        self.queues.finish_all(&mut self.heap)
    }
}

impl Driver {
    fn create_context(&mut self, flags: u32) -> Handle {
        let (handle, limits) = (new_handle(), [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0]);
        self.contexts.insert(handle, Context { sm: self.sm.unwrap_or_default(), flags, limits, ..Context::default() });
        handle
    }

    /// Finishes the context's work first, so that a fault which nobody waited for is still reported.
    fn destroy_context(&mut self, handle: Handle) -> Result {
        let mut context = self.contexts.remove(&handle).ok_or(Status::InvalidContext)?;
        if context.broken.or(self.lost).is_some() { Ok(()) } else { context.synchronize() }
    }

    fn make_current(&mut self, handle: Handle) -> Result {
        self.contexts.get(&handle).ok_or(Status::InvalidContext)?;
        self.caller().contexts.push(handle);
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> Status {
    with_driver(|driver| {
        check_device(device).and(driver.check_not_lost())?;
        let (handle, count) = driver.primary.unwrap_or_else(|| (driver.create_context(0), 0));
        driver.primary = Some((handle, count + 1));
        answer(context, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status {
    with_driver(|driver| {
        check_device(device)?;
        let (handle, count) = driver.primary.ok_or(Status::InvalidContext)?;
        driver.primary = (count > 1).then_some((handle, count - 1));
        if count == 1 { driver.destroy_context(handle) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: i32) -> Status {
    with_driver(|driver| {
        check_device(device)?;
        let Some((handle, _)) = driver.primary else { return Ok(()) };
        let (outcome, fresh) = (driver.destroy_context(handle), driver.create_context(0));
        let fresh = driver.contexts.remove(&fresh);
        driver.contexts.extend(fresh.map(|context| (handle, context)));
        outcome
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, active: Out<i32>) -> Status {
    with_driver(|driver| {
        check_device(device)?;
        answer(flags, driver.primary.map_or(0, |(handle, _)| driver.contexts[&handle].flags))?;
        answer(active, i32::from(driver.primary.is_some()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, flags: u32, device: i32) -> Status {
    with_driver(|driver| {
        check_device(device).and(driver.check_not_lost())?;
        let handle = driver.create_context(flags);
        driver.make_current(handle)?;
        answer(context, handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v3(context: Out<Handle>, _: *mut c_void, _: i32, flags: u32, device: i32) -> Status {
    cuCtxCreate_v2(context, flags, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(context: Out<Handle>, _: *mut c_void, flags: u32, device: i32) -> Status {
    cuCtxCreate_v2(context, flags, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Status {
    with_driver(|driver| {
        if driver.primary.is_some_and(|(primary, _)| primary == context) {
            return Err(Status::InvalidContext.into());
        }
        let outcome = driver.destroy_context(context);
        // A failure must not break the context that becomes current next.
        if outcome.is_ok() {
            driver.caller().contexts.pop_if(|current| *current == context);
        }
        outcome
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    with_driver(|driver| {
        driver.caller().contexts.pop();
        if context == 0 { Ok(()) } else { driver.make_current(context) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    with_driver(|driver| driver.make_current(context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    with_driver(|driver| {
        let popped = driver.caller().contexts.pop().ok_or(Status::InvalidContext)?;
        if context.is_some() { answer(context, popped) } else { Ok(()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    with_driver(|driver| answer(context, driver.caller().contexts.last().copied().unwrap_or(0)))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<i32>) -> Status {
    with_context(|_| answer(device, 0))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    with_context(Context::synchronize)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetFlags(flags: Out<u32>) -> Status {
    with_context(|context| answer(flags, context.flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetFlags(flags: u32) -> Status {
    with_context(|context| {
        context.flags = flags;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCacheConfig(cache: Out<u32>) -> Status {
    with_context(|context| answer(cache, context.cache))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCacheConfig(cache: u32) -> Status {
    with_context(|context| {
        context.cache = cache;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(value: Out<usize>, limit: u32) -> Status {
    with_context(|context| answer(value, *context.limits.get(limit as usize).ok_or(Status::UnsupportedLimit)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(limit: u32, value: usize) -> Status {
    with_context(|context| {
        *context.limits.get_mut(limit as usize).ok_or(Status::UnsupportedLimit)? = value;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) -> Status {
    with_context(|_| [least, greatest].into_iter().flatten().try_for_each(|out| answer(Some(out), 0)))
}
