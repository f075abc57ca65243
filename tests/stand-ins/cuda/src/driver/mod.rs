//! The driver API, as C functions.
//!
//! One lock guards all state, and work runs on the thread that waits for it. Handles are numbers that are never
//! reused, so a stale one is an error rather than a crash.

// The names are the driver's.
#![allow(non_snake_case)]

mod context;
mod device;
mod hooks;
mod launch;
mod memory;
mod module;
mod queue;
mod stream;
mod transfer;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::status::{Failure, Status};
use context::Context;
use hooks::Hooks;

type Result<T = ()> = std::result::Result<T, Failure>;
/// A context, stream, event, module or function. To C it is a pointer.
type Handle = u64;
/// Where a call writes one of its answers.
type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

struct Driver {
    /// The device's compute capability, such as 80, once `cuInit` has run.
    sm: Option<u32>,
    contexts: BTreeMap<Handle, Context>,
    /// The primary context, and how often it is retained.
    primary: Option<(Handle, u32)>,
    callers: BTreeMap<Handle, Caller>,
    /// The sticky error, which outlasts every context.
    lost: Option<Status>,
}

/// What belongs to one host thread.
#[derive(Default)]
struct Caller {
    /// The last is current.
    contexts: Vec<Handle>,
    hooks: Hooks,
}

static DRIVER: Mutex<Driver> =
    Mutex::new(Driver { sm: None, contexts: BTreeMap::new(), primary: None, callers: BTreeMap::new(), lost: None });

fn new_handle() -> Handle {
    // The smallest numbers name the default streams.
    static NEXT: AtomicU64 = AtomicU64::new(0x1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// It also names the thread's own stream.
fn this_thread() -> Handle {
    // This has no destructor, so it still works while the caller's own thread-locals are being dropped.
    thread_local!(static THREAD: Cell<Handle> = const { Cell::new(0) });
    if THREAD.get() == 0 {
        THREAD.set(new_handle());
    }
    THREAD.get()
}

impl Driver {
    fn caller(&mut self) -> &mut Caller {
        self.callers.entry(this_thread()).or_default()
    }

    fn current(&mut self) -> Result<&mut Context> {
        let handle = *self.caller().contexts.last().ok_or(Status::InvalidContext)?;
        Ok(self.contexts.get_mut(&handle).ok_or(Status::ContextIsDestroyed)?)
    }

    fn check_not_lost(&self) -> Result {
        self.lost.map_or(Ok(()), |status| Err(status.into()))
    }

    /// The current context, unless an earlier failure has broken it.
    fn working(&mut self) -> Result<&mut Context> {
        self.check_not_lost()?;
        let context = self.current()?;
        context.broken.map_or(Ok(context), |status| Err(status.into()))
    }
}

/// Runs a call that needs no `cuInit`.
fn locked(body: impl FnOnce(&mut Driver) -> Result) -> Status {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&mut driver)));
    let Err(Failure { status, reason }) = outcome.unwrap_or_else(|_| Err(Status::Unknown.because("emulator bug")))
    else {
        return Status::Success;
    };
    if let Some(reason) = reason {
        // One write keeps the line whole. If stderr is closed, the status still tells.
        let _ = std::io::stderr().write_all(format!("cuda-emulator: {reason}\n").as_bytes());
        if status.is_sticky() {
            driver.lost.get_or_insert(status);
        } else if let Ok(context) = driver.current() {
            context.broken.get_or_insert(status);
        }
    }
    status
}

fn with_driver(body: impl FnOnce(&mut Driver) -> Result) -> Status {
    locked(|driver| if driver.sm.is_some() { body(driver) } else { Err(Status::NotInitialized.into()) })
}

fn with_context(body: impl FnOnce(&mut Context) -> Result) -> Status {
    with_driver(|driver| body(driver.working()?))
}

fn answer<T>(out: Out<T>, value: T) -> Result {
    out.ok_or(Status::InvalidValue)?.write(value);
    Ok(())
}

fn unknown_handle(what: &str, handle: Handle) -> Failure {
    Status::InvalidHandle.because(format!("{handle:#x} is no live {what} of the current context"))
}
