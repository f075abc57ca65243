//! Pairs a queue's launches with their times, and hands them to each profiler that is running.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::{Instant, LaunchTime};
use crate::Result;
use crate::backend::{Backend, MAX_TIMED, Outcome};
use crate::device::{Step, lock};
use crate::tune::Trial;

#[derive(Default)]
pub(crate) struct Recorder {
    /// There is a listener. This is all that a launch reads while there is none.
    is_on: AtomicBool,
    /// The zero of the host's clock, which is not read unless a launch is timed.
    epoch: OnceLock<Instant>,
    log: Arc<Mutex<Log>>,
}

#[derive(Default)]
struct Log {
    listeners: Vec<(u64, Vec<LaunchTime>)>,
    next_listener: u64,
    /// Launches whose times the back end still holds.
    pending: Vec<LaunchTime>,
}

impl Recorder {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Ordering::Relaxed)
    }

    /// Adds a listener, which gets the launches from now on.
    pub fn listen(&self, backend: &dyn Backend) -> Result<u64> {
        let mut log = lock(&self.log);
        self.collect(&mut log, backend)?;
        let listener = log.next_listener;
        log.next_listener += 1;
        log.listeners.push((listener, Vec::new()));
        self.is_on.store(true, Ordering::Relaxed);
        Ok(listener)
    }

    /// Gets the times of the launches so far to their listeners.
    pub fn gather(&self, backend: &dyn Backend) -> Result<()> {
        self.collect(&mut lock(&self.log), backend)
    }

    /// Removes a listener, if it is still there, and gives what it has got. It does not wait.
    pub fn leave(&self, listener: u64) -> Vec<LaunchTime> {
        let mut log = lock(&self.log);
        let left = log.listeners.extract_if(.., |(other, _)| *other == listener).next();
        self.is_on.store(!log.listeners.is_empty(), Ordering::Relaxed);
        left.map(|(_, launches)| launches).unwrap_or_default()
    }

    /// Runs `launch`, which is told whether the back end is to time it.
    #[cold]
    pub fn time(
        &self,
        step: Step,
        backend: &dyn Backend,
        launch: impl FnOnce(bool) -> Result<Outcome>,
    ) -> Result<Outcome> {
        if !backend.is_asynchronous() {
            // Outside the lock, so that the launches of several threads overlap as they otherwise do.
            let epoch = self.epoch.get_or_init(Instant::now);
            let start = epoch.elapsed();
            let outcome = launch(false)?;
            let time = start..epoch.elapsed();
            lock(&self.log).deliver([(describe(step), time)], u64::MAX);
            return Ok(outcome);
        }
        let mut log = lock(&self.log);
        if log.listeners.is_empty() {
            return launch(false);
        }
        if log.pending.len() == MAX_TIMED {
            self.collect(&mut log, backend)?;
        }
        launch(true).inspect(|_| log.pending.push(describe(step)))
    }

    fn collect(&self, log: &mut Log, backend: &dyn Backend) -> Result<()> {
        if log.pending.is_empty() {
            return Ok(());
        }
        let (launches, next_listener) = (std::mem::take(&mut log.pending).into_iter(), log.next_listener);
        #[cfg(target_family = "wasm")]
        if let Some(backend) = backend.deferred() {
            let log = self.log.clone();
            // A failure is the whole device's, so the next wait returns it.
            backend.take_times(Box::new(move |times| {
                lock(&log).deliver(launches.zip(times.unwrap_or_default()), next_listener);
            }));
            return Ok(());
        }
        log.deliver(launches.zip(backend.take_times()?), next_listener);
        Ok(())
    }
}

impl Log {
    /// The listeners from `first_late` on joined after these launches.
    fn deliver(&mut self, timed: impl IntoIterator<Item = (LaunchTime, Range<Duration>)>, first_late: u64) {
        for (launch, time) in timed {
            let launch = LaunchTime { start: time.start, duration: time.end.saturating_sub(time.start), ..launch };
            let listeners = self.listeners.iter_mut().filter(|(listener, _)| *listener < first_late);
            listeners.for_each(|(_, launches)| launches.push(launch));
        }
    }
}

/// A launch by this thread, as yet without its time and number.
fn describe(Step { kernel, schedule, id, groups, group_size }: Step) -> LaunchTime {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
    let (thread, trial) = (THREAD.with(|&thread| thread), Trial::current());
    let (start, duration) = (Duration::ZERO, Duration::ZERO);
    LaunchTime {
        kernel,
        number: 0,
        schedule,
        groups,
        group_size,
        start,
        duration,
        id: id.map(|id| id()),
        thread,
        trial,
    }
}
