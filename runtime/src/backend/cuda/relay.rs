//! Makes one queue of CUDA's per-thread stream, which is another stream on each host thread.
//!
//! Work goes to the stream of the thread that queues it. An event marks the end of all that the device has been
//! given, and a thread's stream waits for it unless that thread recorded it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::{CudaEvent, sys};

use super::driver::{Failure, check};
use crate::device::lock;

/// `CU_STREAM_PER_THREAD`.
pub(super) const PER_THREAD: sys::CUstream = std::ptr::without_provenance_mut(2);

/// Its methods need the context to be current.
pub(super) struct Relay {
    end: CudaEvent,
    /// The thread that recorded `end` last.
    holder: Mutex<u64>,
}

impl Relay {
    pub fn new(end: CudaEvent) -> Relay {
        Relay { end, holder: Mutex::new(this_thread()) }
    }

    /// What this thread queues from now on runs after the device's earlier work.
    pub fn follow(&self) -> Result<(), Failure> {
        self.wait_for(*lock(&self.holder))
    }

    /// The device's later work runs after what this thread has queued so far.
    pub fn lead(&self) -> Result<(), Failure> {
        let mut holder = lock(&self.holder);
        // Another thread may have recorded since `follow`, and the event must go on covering its work.
        self.wait_for(*holder)?;
        // SAFETY: the event is alive.
        check(unsafe { sys::cuEventRecord(self.end.cu_event(), PER_THREAD) })?;
        *holder = this_thread();
        Ok(())
    }

    fn wait_for(&self, holder: u64) -> Result<(), Failure> {
        if holder == this_thread() {
            return Ok(());
        }
        // SAFETY: the event is alive.
        check(unsafe { sys::cuStreamWaitEvent(PER_THREAD, self.end.cu_event(), 0) })
    }
}

/// Unlike `thread::current`, it works while a thread's locals are dropped, and those may hold tensors.
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static THREAD: u64 = NEXT.fetch_add(1, Relaxed));
    THREAD.with(|&thread| thread)
}
