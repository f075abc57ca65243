//! Runs kernels as SPMD on SIMD, on a thread pool.
//!
//! The macros emit one function for each kernel, generic over an instruction set. This module picks
//! an instance, and has workers call it until the grid is used up. A warm launch allocates nothing.

mod accumulate;
mod active;
mod atomic;
mod collective;
mod entry;
mod fragment;
mod gather;
pub(crate) mod generated;
mod grid;
mod lanes;
mod local;
mod math;
mod memory;
mod microkernel;
mod pool;
mod records;
mod sanitizer;
mod scratch;
mod simd;
mod speculation;
mod worker;

use entry::{Entry, Instance};
pub(crate) use pool::{share_range, workers};
use sanitizer::Sanitizer;
pub use simd::convert::{Stored, StoredBool};
use worker::Job;

use super::host::HostBuffer;
use crate::Result;
use crate::descriptor::{GroupSize, Kernel, Launch};

/// A launch of fewer operations than this takes about as long as waking a thread.
const WORTH_SHARING: u64 = 50_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Fast,
    Sanitizer,
}

/// The group size of a kernel that leaves it open, or asks for one vector.
pub(crate) fn group_size(kernel: &Kernel, grid: [u32; 3], mode: Mode) -> [u32; 3] {
    match (kernel.group_size, grid) {
        (GroupSize::Subgroup, _) => [instance(entry(kernel), mode, |_| true).lanes, 1, 1],
        (_, [_, 1, 1]) => [256, 1, 1],
        _ => [32, 8, 1],
    }
}

/// Runs a launch to its end, or to its first fault, and prints its lines.
///
/// # Safety
/// `buffers` and `launch` are those of the kernel's parameters, nothing else uses a writable buffer
/// meanwhile, and `proven` holds only if the kernel's proof does.
pub(crate) unsafe fn run(
    kernel: &'static Kernel,
    launch: &Launch,
    buffers: &[HostBuffer],
    proven: bool,
    mode: Mode,
) -> Result<()> {
    let entry = entry(kernel);
    let instance = instance(entry, mode, |instance| entry.outline.suits(launch, instance));
    let threads: u64 = launch.threads.iter().map(|&threads| u64::from(threads)).product();
    let operations = threads * u64::from(entry.outline.operations) / u64::from(instance.lanes);
    let skew = grid::skew(launch, buffers);
    let units = grid::units(entry.outline.walk, launch, skew);
    let shared = mode == Mode::Fast && units > 1 && operations >= WORTH_SHARING;
    let copies = accumulate::Copies::new(kernel.accumulators, buffers);
    let workers = if shared { pool::workers().min(copies.most_workers(operations)) } else { 1 };
    let job = Job::new(launch, !proven && kernel.proof.is_some(), skew, units, workers, entry.outline.is_even);
    let sanitizer = (mode == Mode::Sanitizer).then(|| Sanitizer::new(kernel.name, entry.outline.sites, launch.threads));
    if workers > 1 {
        // SAFETY: the instance was detected, and the caller vouches for the arguments.
        let work = |buffers: &[HostBuffer], shift| unsafe { job.work(instance, buffers, None, shift) };
        let take_part = |shift: pool::Shift| {
            if shift.is_whole() { work(buffers, shift) } else { copies.lend(|own| work(own, shift)) }
        };
        pool::share(&take_part, workers.min(units as usize));
        // SAFETY: every worker has left.
        unsafe { copies.finish() };
    } else {
        // SAFETY: as above.
        unsafe { job.work(instance, buffers, sanitizer.as_ref(), pool::Shift::WHOLE) };
    }
    let outcome = job.finish(kernel);
    // A fault stops the launch at once, so whatever the sanitizer found came before it.
    sanitizer.and_then(Sanitizer::into_finding).map_or(outcome, Err)
}

fn entry(kernel: &Kernel) -> &Entry {
    kernel.cpu.as_ref().expect("the launch checked that the kernel was built for the CPU")
}

fn instance(entry: &Entry, mode: Mode, suits: impl Fn(&Instance) -> bool) -> Instance {
    entry.widest(|instance| mode == Mode::Fast && suits(instance)).expect("the stage chose a variant that runs here")
}

/// Whether the kernel has code that this processor can run, under the sanitizer if that is on.
pub(crate) fn can_run(kernel: &Kernel, is_sanitized: bool) -> bool {
    kernel.cpu.as_ref().is_some_and(|entry| entry.widest(|_| !is_sanitized).is_some())
}

/// A positive number from the environment.
fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.parse().ok().filter(|&number| number > 0)
}
