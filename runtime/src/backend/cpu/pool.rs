//! The threads that help with large launches.
//!
//! The launching thread offers its work and starts on it at once, and helpers join as they wake. So a
//! launch never waits for a helper that has not begun, and allocates nothing. There is one offer at
//! a time; a launch that finds the pool taken runs on its own thread.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long a thread looks for news before it sleeps, which outlasts the small stages between two large ones.
const PATIENCE: Duration = Duration::from_micros(300);
/// After this much of it the thread gives way to others, since on a busy machine it may be waiting for one of them.
const SPINNING: Duration = Duration::from_micros(20);
/// That of a main thread, since unoptimised kernels have large frames.
const STACK_BYTES: usize = 8 << 20;

type Work<'a> = &'a (dyn Fn() + Sync);

static POOL: Pool = Pool {
    state: Mutex::new(State { offer: None, taken: false, sleepers: 0, owner_sleeps: false }),
    offers: AtomicUsize::new(0),
    helping: AtomicUsize::new(0),
    offered: Condvar::new(),
    finished: Condvar::new(),
};

struct Pool {
    state: Mutex<State>,
    /// How many offers there have been. It changes under the lock, and is watched without it.
    offers: AtomicUsize,
    /// How many helpers are inside the offered work; likewise.
    helping: AtomicUsize,
    offered: Condvar,
    finished: Condvar,
}

struct State {
    offer: Option<Work<'static>>,
    /// From an offer until its last helper has left.
    taken: bool,
    sleepers: usize,
    owner_sleeps: bool,
}

/// How many threads can work on a launch, its own included. The first call starts the helpers.
pub(crate) fn workers() -> usize {
    static WORKERS: LazyLock<usize> = LazyLock::new(|| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let wanted = super::setting("KERNOVA_CPU_THREADS").unwrap_or(cores).min(1024);
        let start =
            |number| thread::Builder::new().name(format!("kernova-{number}")).stack_size(STACK_BYTES).spawn(help);
        1 + (1..wanted).map_while(|number| start(number).ok()).count()
    });
    *WORKERS
}

/// Calls `work` here, and on the helpers that come in time, waking enough for `useful` threads in
/// all. Returns when every call has.
pub(super) fn share(work: Work<'_>, useful: usize) {
    let mut state = lock();
    if state.taken {
        drop(state);
        return work();
    }
    // SAFETY: dropping `Withdrawal` ends every use of it, before this function returns or unwinds.
    state.offer = Some(unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) });
    state.taken = true;
    POOL.offers.fetch_add(1, Relaxed);
    let sleepers = state.sleepers;
    drop(state);
    let _withdrawal = Withdrawal;
    if sleepers >= useful {
        (1..useful).for_each(|_| POOL.offered.notify_one());
    } else if sleepers > 0 {
        POOL.offered.notify_all();
    }
    work();
}

/// Takes the offer back, and waits for the helpers that accepted it.
struct Withdrawal;

impl Drop for Withdrawal {
    fn drop(&mut self) {
        lock().offer = None;
        let is_helped = || POOL.helping.load(Acquire) > 0;
        spin_while(is_helped);
        let mut state = lock();
        state.owner_sleeps = true;
        state = POOL.finished.wait_while(state, |_| is_helped()).unwrap_or_else(PoisonError::into_inner);
        (state.owner_sleeps, state.taken) = (false, false);
    }
}

fn help() {
    let mut seen = 0;
    loop {
        let is_idle = || POOL.offers.load(Relaxed) == seen;
        spin_while(is_idle);
        let mut state = lock();
        state.sleepers += 1;
        state = POOL.offered.wait_while(state, |_| is_idle()).unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
        seen = POOL.offers.load(Relaxed);
        let Some(work) = state.offer else { continue };
        POOL.helping.fetch_add(1, Relaxed);
        drop(state);
        let _departure = Departure;
        work();
    }
}

/// Tells the launching thread that a helper has left its work.
struct Departure;

impl Drop for Departure {
    fn drop(&mut self) {
        // A launch with a specialization constant in it must not look finished.
        if thread::panicking() {
            std::process::abort();
        }
        let state = lock();
        if POOL.helping.fetch_sub(1, Release) == 1 && state.owner_sleeps {
            POOL.finished.notify_one();
        }
    }
}

fn spin_while(waiting: impl Fn() -> bool) {
    if waiting() {
        let start = Instant::now();
        while waiting() && start.elapsed() < PATIENCE {
            if start.elapsed() < SPINNING { std::hint::spin_loop() } else { thread::yield_now() }
        }
    }
}

fn lock() -> MutexGuard<'static, State> {
    POOL.state.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_shared_from_several_threads_is_done_once_before_each_returns() {
        workers();
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for items in 0..300 {
                        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
                        let work = || {
                            while next.fetch_add(1, Relaxed) < items {
                                std::hint::black_box((0..200).sum::<u32>());
                                done.fetch_add(1, Relaxed);
                            }
                        };
                        share(&work, items);
                        assert_eq!(done.load(Relaxed), items);
                    }
                });
            }
        });
    }
}
