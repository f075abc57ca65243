//! A launch in progress, and one host thread's view of it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use kernova_macros::inline_in_release;

use super::entry::Instance;
use super::grid::flat;
use super::pool::Shift;
use super::sanitizer::Sanitizer;
use super::scratch::Scratch;
use super::simd::finish_streaming;
use crate::backend::host::HostBuffer;
use crate::descriptor::{Kernel, Launch};
use crate::error::thread_id;
use crate::{Error, Result};

/// Enough that a worker which is slow, or which meets the costly threads, holds nobody up for long.
const CHUNKS_PER_WORKER: u32 = 32;

/// What the workers of a launch share. They claim its units in order, a chunk at a time.
pub(super) struct Job<'a> {
    pub launch: Launch<'a>,
    pub skew: u32,
    checking: bool,
    units: u32,
    chunk: u32,
    /// A chunk also has at least one in this many of the units that are left.
    share: u32,
    next: AtomicU64,
    reports: Mutex<Reports>,
}

#[derive(Default)]
struct Reports {
    /// With the global id of its thread.
    fault: Option<([u32; 3], Report)>,
    lines: Vec<Report>,
}

/// A message with its values.
struct Report {
    /// The end of the chunk that made it. Ordering by this makes reports the same on every run.
    chunk: u32,
    message: usize,
    values: Vec<u64>,
}

impl<'a> Job<'a> {
    pub fn new(launch: &Launch<'a>, checking: bool, skew: u32, units: u32, workers: usize, is_even: bool) -> Self {
        let chunk = if workers == 1 { units } else { units.div_ceil(workers as u32 * CHUNKS_PER_WORKER) };
        Job {
            launch: *launch,
            skew,
            checking,
            units,
            chunk,
            // This is guided self-scheduling. A processor reads long runs of memory up to twice as fast as short ones.
            share: if is_even { 2 * workers as u32 } else { u32::MAX },
            next: AtomicU64::new(0),
            reports: Mutex::default(),
        }
    }

    /// Takes part in the launch on this thread.
    ///
    /// # Safety
    /// The processor can run the instance, and the job and the buffers are its kernel's.
    pub unsafe fn work(&self, instance: Instance, buffers: &[HostBuffer], sanitizer: Option<&Sanitizer>, shift: Shift) {
        Scratch::lend(|scratch| {
            let worker = Worker { job: self, buffers, scratch, sanitizer, shift, claimed: Cell::new((0, 0)) };
            // SAFETY: the caller's promise.
            unsafe { (instance.run)(&worker) }
        });
        finish_streaming();
    }

    /// Prints the lines, and gives the fault of the earliest thread.
    pub fn finish(self, kernel: &'static Kernel) -> Result<()> {
        let Reports { fault, mut lines } = self.reports.into_inner().unwrap_or_else(PoisonError::into_inner);
        if !lines.is_empty() {
            lines.sort_by_key(|line| line.chunk);
            crate::descriptor::Message::print(
                lines.iter().map(|line| (&kernel.messages[line.message], &line.values[..])),
            );
        }
        let Some((thread, fault)) = fault else { return Ok(()) };
        let grid = self.launch.threads;
        Err(Error::fault(kernel, thread_id(flat(thread, grid), grid), fault.message, &fault.values))
    }
}

/// One host thread's part in a launch.
pub struct Worker<'a> {
    pub(super) job: &'a Job<'a>,
    buffers: &'a [HostBuffer],
    pub(super) scratch: &'a Scratch,
    pub(super) sanitizer: Option<&'a Sanitizer>,
    shift: Shift,
    /// What is left of the last chunk.
    claimed: Cell<(u32, u32)>,
}

#[inline_in_release]
impl<'a> Worker<'a> {
    pub fn launch(&self) -> Launch<'a> {
        self.job.launch
    }

    pub fn sanitizer(&self) -> Option<&'a Sanitizer> {
        self.sanitizer
    }

    /// Whether a hoisted check may fail in this launch.
    pub fn checking(&self) -> bool {
        self.job.checking
    }
}

impl<'a> Worker<'a> {
    /// The bits of the kernel's scalars, and its buffers.
    #[inline(never)]
    pub fn arguments<const SCALARS: usize, const BUFFERS: usize>(
        &self,
    ) -> (&'a [u64; SCALARS], &'a [HostBuffer; BUFFERS]) {
        self.job.launch.scalars.first_chunk().zip(self.buffers.first_chunk()).expect("a launch has all its arguments")
    }

    /// Takes some of the next units: as many as `count` gives for the first, or fewer.
    pub(super) fn take(&self, count: impl FnOnce(u32) -> u32) -> Option<Range<u32>> {
        if self.sanitizer.is_some_and(Sanitizer::has_finding) {
            return None;
        }
        let (mut start, mut end) = self.claimed.get();
        if start == end {
            if self.shift.is_over() {
                return None;
            }
            let Job { units, mut chunk, share, ref next, .. } = *self.job;
            if share < units {
                chunk = chunk.max(u64::from(units).saturating_sub(next.load(Relaxed)) as u32 / share);
            }
            start = u32::try_from(next.fetch_add(chunk.into(), Relaxed)).ok().filter(|&start| start < units)?;
            end = start.saturating_add(chunk).min(units);
        }
        let taken = start + count(start).min(end - start);
        self.claimed.set((taken, end));
        Some(start..taken)
    }

    /// Ends the launch. The caller stops at once, and other workers finish their chunk.
    #[cold]
    pub fn fault(&self, thread: [u32; 3], message: usize, values: &[u64]) {
        self.job.next.store(self.job.units.into(), Relaxed);
        self.report(message, values, |reports, fault| {
            if reports.fault.as_ref().is_none_or(|(_, other)| fault.chunk < other.chunk) {
                reports.fault = Some((thread, fault));
            }
        });
    }

    #[cold]
    pub fn print(&self, message: usize, values: &[u64]) {
        self.report(message, values, |reports, line| reports.lines.push(line));
    }

    fn report(&self, message: usize, values: &[u64], add: impl FnOnce(&mut Reports, Report)) {
        let report = Report { chunk: self.claimed.get().1, message, values: values.to_vec() };
        add(&mut self.job.reports.lock().unwrap_or_else(PoisonError::into_inner), report);
    }
}
