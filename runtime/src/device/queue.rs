//! One in-order queue: a back end, with the pool and the ledger that every device shares.
//!
//! The unsafe methods have the contract of [`Backend`]'s. Steps that touch the same bytes are
//! ordered by the borrows of their tensors, so the ledger sees them in the order in which they run.

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::ledger::{Ledger, Use, Verdict};
use super::pool::{Block, Pool};
use super::{Counter, Counters, DeviceInfo};
use crate::Result;
use crate::backend::{Backend, Dispatch, Outcome, Span};

pub(crate) struct Queue {
    pub info: DeviceInfo,
    pub backend: Box<dyn Backend>,
    pub counters: Counters,
    pool: Mutex<Pool>,
    ledger: Mutex<Ledger>,
}

/// Locks through poison. Only a user's `Display` or a closed stdout can panic under our locks, and
/// the device must stay usable after either.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub fn new(info: DeviceInfo, backend: Box<dyn Backend>) -> Queue {
        let ledger = if backend.is_asynchronous() { Ledger::with_room_to_log() } else { Ledger::default() };
        Queue { info, backend, counters: Counters::default(), pool: Mutex::default(), ledger: Mutex::new(ledger) }
    }

    pub fn pool(&self) -> MutexGuard<'_, Pool> {
        lock(&self.pool)
    }

    pub fn allocate(&self, bytes: usize) -> Result<Block> {
        self.pool().take(bytes, &*self.backend, &self.info)
    }

    /// # Safety
    ///
    /// The block came from this queue, and is not used again.
    pub unsafe fn release(&self, block: &Block) {
        // The next owner must not inherit a mark.
        self.record([(Span { handle: block.handle, offset: 0, bytes: block.bytes }, Use::Overwrite)]);
        // SAFETY: the caller's promise.
        unsafe { self.pool().give_back(block) }
    }

    pub unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        if to.bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.backend.upload(data, to)? };
            self.record([(to, Use::Overwrite)]);
        }
        Ok(())
    }

    pub unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        if to.bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.backend.fill(pattern, to)? };
            self.record([(to, Use::Overwrite)]);
        }
        Ok(())
    }

    pub unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        if to.bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { self.backend.copy(from, to)? };
            self.record([(from, Use::Read), (to, Use::Overwrite)]);
        }
        Ok(())
    }

    /// Leaves `data` alone if a fault has spoiled the bytes.
    pub unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        if !ledger.is_settled() {
            self.settle(&mut ledger)?;
        }
        if let Some(error) = ledger.report_in(from) {
            return Err(error);
        }
        drop(ledger);
        // SAFETY: the caller's promise.
        if from.bytes > 0 { unsafe { self.backend.download(from, data) } } else { Ok(()) }
    }

    pub unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<()> {
        if dispatch.load_only {
            // SAFETY: the caller's promise.
            return unsafe { self.backend.launch(dispatch) }.map(drop);
        }
        // A back end that queues must number its watched launches as the ledger does, so nothing
        // may come between the two. The CPU runs outside the lock, beside other threads' launches.
        let mut held = None;
        if self.backend.is_asynchronous() {
            let ledger = held.insert(lock(&self.ledger));
            if ledger.is_full(dispatch.buffers.len()) {
                self.settle(ledger)?;
            }
        }
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.backend.launch(dispatch) };
        if outcome.is_ok() {
            self.counters.count(Counter::Launches);
        }
        let (verdict, result) = match outcome {
            Ok(Outcome::Clean) => (Verdict::Clean, Ok(())),
            Ok(Outcome::Watched) => (Verdict::Open, Ok(())),
            Err(refusal @ crate::Error::Unsupported { .. }) => return Err(refusal),
            Ok(Outcome::Faulted(error)) | Err(error) => (Verdict::Failed(Arc::new(error.clone())), Err(error)),
        };
        let uses = dispatch.buffers.iter().zip(dispatch.kernel.buffers);
        let uses =
            uses.map(|(buffer, parameter)| (buffer.span, if parameter.writable { Use::Update } else { Use::Read }));
        held.unwrap_or_else(|| lock(&self.ledger)).record(verdict, uses);
        result
    }

    pub fn synchronize(&self) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        self.settle(&mut ledger)?;
        ledger.report_next().map_or(Ok(()), Err)
    }

    /// Notes a step that cannot fault.
    fn record<const N: usize>(&self, uses: [(Span, Use); N]) {
        let mut ledger = lock(&self.ledger);
        if ledger.is_full(N) {
            // A failure marks all that it leaves in doubt, so it is not lost here.
            let _ = self.settle(&mut ledger);
        }
        ledger.record(Verdict::Clean, uses.into_iter());
    }

    fn settle(&self, ledger: &mut Ledger) -> Result<()> {
        let faults = self.backend.finish().inspect_err(|error| ledger.settle(|_| Some(error.clone())))?;
        let mut faults = faults.into_iter().peekable();
        ledger.settle(|position| faults.next_if(|&(at, _)| at == position).map(|(_, fault)| fault));
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Lines that kernels printed still come out. Nobody is left to hear of a failure.
        let _ = self.backend.finish();
        lock(&self.pool).trim(&*self.backend);
    }
}
