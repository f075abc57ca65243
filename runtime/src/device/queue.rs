//! One in-order queue: a back end, with the pool and the ledger that every device shares.
//!
//! The unsafe methods have the contract of [`Backend`]'s. Steps that touch the same bytes are
//! ordered by the borrows of their tensors, so the ledger sees them in the order in which they run.

use std::any::TypeId;
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use super::ledger::{Ledger, Use, Verdict, print_faults};
use super::pool::{Block, Pool};
use super::{Counter, Counters, DeviceInfo, Options};
use crate::backend::host::BORROWED;
use crate::backend::{Backend, Dispatch, Outcome, Span};
use crate::profile::Recorder;
use crate::tune::Trial;
use crate::{Error, Result};

/// Whether any memory of the CPU is poisoned. While none is, its queues leave their ledger alone, and so never wait for each other.
static CPU_HAS_POISON: AtomicBool = AtomicBool::new(false);

pub(crate) struct Queue {
    pub info: DeviceInfo,
    pub backend: Box<dyn Backend>,
    pub options: Options,
    pub counters: Counters,
    pub recorder: Recorder,
    /// The position of the fastest candidate, for each question that the tuner has answered.
    pub winners: Mutex<HashMap<String, usize>>,
    pool: Mutex<Pool>,
    /// All queues on the CPU share one, since their tensors mix.
    pub(super) ledger: Arc<Mutex<Ledger>>,
    #[cfg(not(target_family = "wasm"))]
    pub(super) waiter: super::asynchronous::Waiter,
}

/// What profiles and spans show of a launch.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub kernel: &'static str,
    pub schedule: Option<&'static str>,
    /// Tells generated kernels of one name apart.
    pub id: Option<fn() -> TypeId>,
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
}

/// Locks through poison. Only a user's `Display` or a closed stdout can panic under our locks, and
/// the device must stay usable after either.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Queue {
    pub fn new(info: DeviceInfo, backend: Box<dyn Backend>, options: Options) -> Queue {
        static OF_THE_CPU: LazyLock<Arc<Mutex<Ledger>>> = LazyLock::new(Arc::default);
        let ledger = match backend.is_asynchronous() {
            _ if info.backend.is_host() => OF_THE_CPU.clone(),
            true => Arc::new(Mutex::new(Ledger::with_room_to_log())),
            false => Arc::default(),
        };
        Queue {
            info,
            backend,
            options,
            counters: Counters::default(),
            recorder: Recorder::default(),
            winners: Mutex::default(),
            pool: Mutex::default(),
            ledger,
            #[cfg(not(target_family = "wasm"))]
            waiter: Default::default(),
        }
    }

    pub fn pool(&self) -> MutexGuard<'_, Pool> {
        lock(&self.pool)
    }

    /// The back end, if it is of this type.
    #[cfg(feature = "__interop")]
    pub fn backend_as<B: Backend>(&self) -> Option<&B> {
        (&*self.backend as &dyn std::any::Any).downcast_ref()
    }

    pub fn allocate(&self, bytes: usize) -> Result<Block> {
        if self.options.exact_allocations && self.info.backend == super::BackendKind::Cuda {
            return self.pool().take_exact(bytes, &*self.backend, &self.info);
        }
        self.pool().take(bytes, &*self.backend, &self.info)
    }

    /// On the CPU, memory that can become a `Vec` with this alignment.
    pub fn allocate_plain(&self, bytes: usize, align: usize) -> Result<Block> {
        self.pool().take_plain(bytes, align, &*self.backend, &self.info)
    }

    /// The ledger has nothing to learn from a step that did not fault.
    #[inline]
    pub fn is_clean(&self) -> bool {
        self.info.backend.is_host() && !CPU_HAS_POISON.load(Relaxed)
    }

    /// # Safety
    ///
    /// The block came from this queue, and is not used again.
    pub unsafe fn release(&self, block: &Block) {
        if !self.is_clean() {
            let mut ledger = lock(&self.ledger);
            // The next owner must not inherit a mark, or a read whose future has gone.
            self.record_in(
                &mut ledger,
                [(Span { handle: block.handle, offset: 0, bytes: block.bytes }, Use::Overwrite)],
            );
            ledger.recall(block.handle);
        }
        // SAFETY: the caller's promise.
        unsafe { self.pool().give_back(block, &*self.backend) }
    }

    pub unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        let _span = tracing::trace_span!("upload", bytes = to.bytes, device = self.info.id).entered();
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

    /// Leaves `data` alone if a fault has poisoned the bytes.
    pub unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        let _span = tracing::trace_span!("download", bytes = from.bytes, device = self.info.id).entered();
        self.check_unpoisoned(from)?;
        // SAFETY: the caller's promise.
        if from.bytes > 0 { unsafe { self.backend.download(from, data) } } else { Ok(()) }
    }

    /// Gives the fault that has poisoned some bytes. It waits only if a queued launch can fault.
    pub fn check_unpoisoned(&self, span: Span) -> Result<()> {
        if self.is_clean() {
            return Ok(());
        }
        let mut ledger = lock(&self.ledger);
        #[cfg(target_family = "wasm")]
        self.catch_up(&mut ledger);
        if !ledger.is_settled() {
            self.settle(&mut ledger)?;
        }
        ledger.report_in(span).map_or(Ok(()), Err)
    }

    pub unsafe fn launch(&self, mut dispatch: Dispatch<'_>, schedule: Option<&'static str>) -> Result<()> {
        let Dispatch { kernel, launch, buffers, .. } = dispatch;
        if dispatch.load_only {
            // SAFETY: the caller's promise.
            return unsafe { self.backend.launch(&dispatch) }.map(drop);
        }
        let uses = (buffers.iter().zip(kernel.buffers))
            .map(|(buffer, parameter)| (buffer.span, if parameter.writable { Use::Update } else { Use::Read }));
        let step = Step {
            kernel: kernel.name,
            schedule,
            id: Some(kernel.id),
            groups: launch.groups,
            group_size: launch.group_size,
        };
        self.run(step, uses, |timed| {
            dispatch.timed = timed;
            // SAFETY: the caller's promise.
            unsafe { self.backend.launch(&dispatch) }
        })
    }

    /// Counts, times and logs a launch, which is told whether the back end is to time it.
    #[inline]
    pub fn run(
        &self,
        step: Step,
        uses: impl Iterator<Item = (Span, Use)> + Clone,
        launch: impl FnOnce(bool) -> Result<Outcome>,
    ) -> Result<()> {
        let Step { kernel, groups, group_size, .. } = step;
        let _span = tracing::trace_span!("launch", kernel, ?groups, ?group_size, device = self.info.id).entered();
        // A back end that queues must number its watched launches as the ledger does, so nothing
        // may come between the two. The CPU runs outside the lock, beside other threads' launches.
        let mut held = None;
        if self.backend.is_asynchronous() {
            let ledger = held.insert(lock(&self.ledger));
            if ledger.is_full(uses.clone().count()) {
                self.make_room(ledger)?;
            }
        }
        let outcome =
            if self.recorder.is_on() { self.recorder.time(step, &*self.backend, launch) } else { launch(false) };
        if outcome.is_ok() {
            self.counters.count(Counter::Launches);
        }
        let (verdict, result) = match outcome {
            Ok(Outcome::Clean) if self.is_clean() => return Ok(()),
            Ok(Outcome::Clean) => (Verdict::Clean, Ok(())),
            Ok(Outcome::Watched) => (Verdict::Open(Trial::current()), Ok(())),
            Err(refusal @ (Error::Unsupported { .. } | Error::InvalidArgument { .. })) => return Err(refusal),
            Ok(Outcome::Faulted(error)) | Err(error) => (Verdict::Failed(Arc::new(error.clone())), Err(error)),
        };
        self.note(&mut held.unwrap_or_else(|| lock(&self.ledger)), verdict, uses);
        result
    }

    pub fn synchronize(&self) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        self.settle(&mut ledger)?;
        ledger.report_next(Trial::current()).map_or(Ok(()), Err)
    }

    /// Waits until the outcome of all that has been queued is known, and reports no fault.
    pub fn wait(&self) -> Result<()> {
        self.settle(&mut lock(&self.ledger))
    }

    /// Calls may block until the device is done. In a browser they may not.
    #[inline]
    pub fn can_wait(&self) -> bool {
        !(cfg!(target_family = "wasm") && self.backend.is_asynchronous())
    }

    /// The first known fault of a trial. Its others are dropped, and so are any to come.
    pub fn end_trial(&self, trial: Trial) -> Option<Error> {
        let mut ledger = lock(&self.ledger);
        let first = ledger.report_next(trial);
        ledger.abandon(trial);
        first
    }

    /// Notes a step that cannot fault.
    fn record<const N: usize>(&self, uses: [(Span, Use); N]) {
        if !self.is_clean() {
            self.record_in(&mut lock(&self.ledger), uses);
        }
    }

    /// The user's own memory is never marked, since nothing would tell when it is written or freed.
    #[inline]
    fn note(&self, ledger: &mut Ledger, verdict: Verdict, uses: impl Iterator<Item = (Span, Use)> + Clone) {
        let is_host = self.info.backend.is_host();
        ledger.record(verdict, uses.filter(move |(span, _)| !is_host || span.handle != BORROWED));
        if is_host {
            CPU_HAS_POISON.store(ledger.has_marks(), Relaxed);
        }
    }

    fn record_in<const N: usize>(&self, ledger: &mut Ledger, uses: [(Span, Use); N]) {
        if ledger.is_full(N) {
            // A failure marks all that it leaves in doubt, so it is not lost here.
            let _ = self.make_room(ledger);
        }
        self.note(ledger, Verdict::Clean, uses.into_iter());
    }

    fn make_room(&self, ledger: &mut Ledger) -> Result<()> {
        #[cfg(target_family = "wasm")]
        if !self.can_wait() {
            self.ask_ahead(ledger);
            return Ok(());
        }
        self.settle(ledger)
    }

    pub(super) fn settle(&self, ledger: &mut Ledger) -> Result<()> {
        if !self.can_wait() {
            let reason = "a browser cannot block to learn whether a launch faulted; await `synchronize_async` first";
            return Err(Error::unsupported("lending a tensor", &self.info, reason));
        }
        let _span = tracing::debug_span!("wait", device = self.info.id).entered();
        ledger.settle_with(ledger.open(), self.backend.finish())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Lines that kernels printed still come out, and the ledger prints the faults that are left in it.
        if self.can_wait() {
            print_faults(self.wait().err(), "found when the device was dropped");
        }
        #[cfg(target_family = "wasm")]
        if let Some(backend) = self.backend.deferred() {
            self.catch_up(&mut lock(&self.ledger));
            backend.ask(Box::new(drop));
        }
        lock(&self.pool).trim(&*self.backend);
    }
}
