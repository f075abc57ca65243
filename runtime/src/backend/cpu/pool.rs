//! The threads that help with large launches.
//!
//! The launching thread offers its work and starts on it at once, and helpers join as they wake. So a launch never
//! waits for a helper that has not begun. Helpers spread evenly over the offers, and together with the launching
//! threads they are never more than the workers: if the user's own pool launches on every core, they stay out.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long a thread looks for news before it sleeps, which outlasts the small stages between two large ones.
const PATIENCE: Duration = Duration::from_micros(300);
/// After this much of it the thread gives way to others, since on a busy machine it may be waiting for one of them.
const SPINNING: Duration = Duration::from_micros(20);
/// How often a helper looks for a core while all are taken. A launch that ends wakes nobody, since its thread is
/// likely to launch again.
const POLLING: Duration = Duration::from_millis(1);
/// Fewer bytes than this are written before a helper has woken.
const LEAST_SHARE: usize = 1 << 19;
/// That of a main thread, since unoptimised kernels have large frames.
const STACK_BYTES: usize = 8 << 20;

/// It ends when nothing is left to claim, or at its next claim after its shift is over.
type Work<'a> = &'a (dyn Fn(Shift) + Sync);

static POOL: Pool = Pool::new();

struct Pool {
    state: Mutex<State>,
    /// How many offers there have been. It changes under the lock, and is watched without it.
    offers: AtomicUsize,
    offered: Condvar,
    finished: Condvar,
}

struct State {
    open: Vec<&'static Offer<'static>>,
    /// The helpers that are inside some work.
    helping: usize,
    sleepers: usize,
    sleeping_owners: usize,
}

/// It changes under the lock.
struct Offer<'a> {
    work: Work<'a>,
    /// How many helpers it can use.
    wanted: usize,
    helping: AtomicUsize,
    is_claimed: AtomicBool,
}

/// A thread's stay in some work. A helper's is over at the next offer, when the helpers spread anew.
#[derive(Clone, Copy)]
pub(super) struct Shift(Option<(&'static AtomicUsize, usize)>);

impl Shift {
    /// That of the launching thread.
    pub const WHOLE: Shift = Shift(None);

    pub fn is_whole(self) -> bool {
        self.0.is_none()
    }

    pub fn is_over(self) -> bool {
        self.0.is_some_and(|(offers, seen)| offers.load(Relaxed) != seen)
    }
}

/// How many threads can work on a launch, its own included. The first call starts the helpers.
pub(crate) fn workers() -> usize {
    static WORKERS: LazyLock<usize> = LazyLock::new(|| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let wanted = super::setting("KERNOVA_CPU_THREADS").unwrap_or(cores).min(1024);
        let start = |number| {
            thread::Builder::new()
                .name(format!("kernova-{number}"))
                .stack_size(STACK_BYTES)
                .spawn(move || POOL.help(wanted))
        };
        1 + (1..wanted).map_while(|number| start(number).ok()).count()
    });
    *WORKERS
}

/// Calls `work` here, and on the helpers that come in time, waking enough for `useful` threads in
/// all. Returns when every call has.
pub(super) fn share(work: Work<'_>, useful: usize) {
    POOL.share(workers(), work, useful);
}

/// Shares a pass over memory. Each call of `work` gets some of `count` items, which have `size` bytes each.
pub(crate) fn share_range(count: usize, size: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let most = count * size / LEAST_SHARE;
    if most < 2 || workers() == 1 {
        return work(0..count);
    }
    // Long parts let the C library copy past the cache.
    let (len, next) = (count.div_ceil(most.min(2 * workers())), AtomicUsize::new(0));
    let take_part = |shift: Shift| {
        while !shift.is_over()
            && let start = next.fetch_add(1, Relaxed).saturating_mul(len)
            && start < count
        {
            work(start..count.min(start + len));
        }
    };
    share(&take_part, most.min(workers()));
}

impl Pool {
    const fn new() -> Pool {
        Pool {
            state: Mutex::new(State { open: Vec::new(), helping: 0, sleepers: 0, sleeping_owners: 0 }),
            offers: AtomicUsize::new(0),
            offered: Condvar::new(),
            finished: Condvar::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn share(&self, workers: usize, work: Work<'_>, useful: usize) {
        let offer = Offer { work, wanted: useful.saturating_sub(1), helping: 0.into(), is_claimed: false.into() };
        let mut state = self.lock();
        // SAFETY: dropping `Withdrawal` ends every use of it, before this function returns or unwinds.
        state.open.push(unsafe { std::mem::transmute::<&Offer<'_>, &'static Offer<'static>>(&offer) });
        self.offers.fetch_add(1, Relaxed);
        let (wanted, sleepers) = (offer.wanted.min(state.free(workers)), state.sleepers);
        drop(state);
        let _withdrawal = Withdrawal(self, &offer);
        if sleepers > wanted {
            (0..wanted).for_each(|_| self.offered.notify_one());
        } else if sleepers > 0 {
            self.offered.notify_all();
        }
        work(Shift::WHOLE);
    }

    fn help(&'static self, workers: usize) {
        let mut state = self.lock();
        loop {
            let seen = self.offers.load(Relaxed);
            let is_idle = || self.offers.load(Relaxed) == seen;
            let neediest =
                state.open.iter().filter(|offer| offer.wants_help()).min_by_key(|offer| offer.helping.load(Relaxed));
            match neediest.copied() {
                Some(offer) if state.free(workers) > 0 => {
                    offer.helping.fetch_add(1, Relaxed);
                    state.helping += 1;
                    drop(state);
                    let shift = Shift(Some((&self.offers, seen)));
                    // A launch that has lost some of its work must not look finished.
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (offer.work)(shift))).is_err() {
                        std::process::abort();
                    }
                    state = self.lock();
                    state.helping -= 1;
                    offer.is_claimed.fetch_or(!shift.is_over(), Relaxed);
                    if offer.helping.fetch_sub(1, Release) == 1 && state.sleeping_owners > 0 {
                        self.finished.notify_all();
                    }
                }
                Some(_) => {
                    state.sleepers += 1;
                    state = self.offered.wait_timeout(state, POLLING).unwrap_or_else(PoisonError::into_inner).0;
                    state.sleepers -= 1;
                    if state.free(workers) > 1 {
                        self.offered.notify_all();
                    }
                }
                None => {
                    drop(state);
                    spin_while(is_idle);
                    state = self.lock();
                    if is_idle() {
                        state.sleepers += 1;
                        state = self.offered.wait(state).unwrap_or_else(PoisonError::into_inner);
                        state.sleepers -= 1;
                    }
                }
            }
        }
    }
}

impl State {
    fn free(&self, workers: usize) -> usize {
        workers.saturating_sub(self.open.len() + self.helping)
    }
}

impl Offer<'_> {
    fn wants_help(&self) -> bool {
        !self.is_claimed.load(Relaxed) && self.helping.load(Relaxed) < self.wanted
    }
}

/// Takes the offer back, and waits for the helpers that accepted it.
struct Withdrawal<'a>(&'a Pool, &'a Offer<'a>);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Withdrawal(pool, offer) = *self;
        pool.lock().open.retain(|&open| !std::ptr::addr_eq(open, offer));
        let is_helped = || offer.helping.load(Acquire) > 0;
        spin_while(is_helped);
        // A helper lets go of the offer only with the lock.
        let mut state = pool.lock();
        state.sleeping_owners += 1;
        state = pool.finished.wait_while(state, |_| is_helped()).unwrap_or_else(PoisonError::into_inner);
        state.sleeping_owners -= 1;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(workers: usize) -> &'static Pool {
        let pool = &*Box::leak(Box::new(Pool::new()));
        (1..workers).for_each(|_| drop(thread::spawn(move || pool.help(workers))));
        pool
    }

    #[test]
    fn work_shared_from_several_threads_is_done_once_before_each_returns() {
        let pool = pool(5);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for items in 0..300 {
                        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
                        let work = |shift: Shift| {
                            while !shift.is_over() && next.fetch_add(1, Relaxed) < items {
                                std::hint::black_box((0..200).sum::<u32>());
                                done.fetch_add(1, Relaxed);
                            }
                        };
                        pool.share(5, &work, items);
                        assert_eq!(done.load(Relaxed), items);
                    }
                });
            }
        });
    }

    /// Starts endless launches one after another, and then ends all but the last. After each change it waits until
    /// the launches have these numbers of threads, sorted.
    fn spreads(workers: usize, rising: &[&[usize]]) {
        let (pool, ended) = (pool(workers), AtomicUsize::new(0));
        let threads = Vec::from_iter(rising.iter().map(|_| AtomicUsize::new(0)));
        let settle = |wanted: &[usize]| {
            let (start, mut found) = (Instant::now(), Vec::new());
            while found != wanted && start.elapsed() < Duration::from_secs(60) {
                thread::sleep(POLLING);
                found = threads.iter().map(|count| count.load(Relaxed)).filter(|&count| count > 0).collect();
                found.sort_unstable();
            }
            found
        };
        let mut found = Vec::new();
        thread::scope(|scope| {
            for (launch, wanted) in rising.iter().enumerate() {
                let (threads, ended) = (&threads[launch], &ended);
                let work = move |shift: Shift| {
                    threads.fetch_add(1, Relaxed);
                    while !shift.is_over() && ended.load(Relaxed) <= launch {
                        thread::sleep(POLLING);
                    }
                    threads.fetch_sub(1, Relaxed);
                };
                scope.spawn(move || pool.share(workers, &work, usize::MAX));
                found.push(settle(wanted));
            }
            ended.store(rising.len() - 1, Relaxed);
            found.push(settle(&[workers]));
            ended.store(rising.len(), Relaxed);
        });
        assert_eq!(found, [rising, &[&[workers]]].concat());
    }

    #[test]
    fn launches_share_the_workers_and_the_last_gets_them_all() {
        spreads(6, &[&[6], &[3, 3]]);
    }

    #[test]
    fn helpers_stay_out_while_every_core_launches() {
        spreads(3, &[&[3], &[1, 2], &[1, 1, 1], &[1, 1, 1, 1]]);
    }
}
