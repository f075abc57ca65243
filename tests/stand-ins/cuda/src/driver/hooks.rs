//! Functions that no real driver has, with which tests count traffic and cause failures.
//!
//! Counting, made-up times and failing allocations concern only the calling thread, so tests that run in parallel do not mix.

use std::sync::{Arc, Mutex};

use super::{Out, answer, locked, with_driver};
use crate::machine::Counters;
use crate::status::Status;

#[derive(Default)]
pub(super) struct Hooks {
    /// Shared with the thread's launches, which another thread may come to run.
    pub(super) counters: Option<Arc<Mutex<Counters>>>,
    pub(super) group_nanoseconds: u64,
    allocations_to_pass: u64,
    allocations_to_fail: u64,
}

impl Hooks {
    pub(super) fn allocation_fails(&mut self) -> bool {
        if self.allocations_to_pass > 0 {
            self.allocations_to_pass -= 1;
            return false;
        }
        let fails = self.allocations_to_fail > 0;
        self.allocations_to_fail -= u64::from(fails);
        fails
    }
}

/// Starts to count, from zero, what the kernels do that this thread launches from now on.
#[unsafe(no_mangle)]
extern "C" fn kernova_emulator_start_counting() -> Status {
    locked(|driver| {
        driver.caller().hooks.counters = Some(Arc::default());
        Ok(())
    })
}

/// Waits for the counted launches, and gives the counts.
#[unsafe(no_mangle)]
extern "C" fn kernova_emulator_stop_counting(counts: Out<Counters>) -> Status {
    with_driver(|driver| {
        let counters = driver.caller().hooks.counters.take().ok_or(Status::InvalidValue)?;
        if Arc::strong_count(&counters) > 1 {
            driver.check_not_lost()?;
            // A library may leave no context current.
            let handle = driver.caller().contexts.last().copied().or(driver.primary.map(|(handle, _)| handle));
            handle.and_then(|handle| driver.contexts.get_mut(&handle)).ok_or(Status::InvalidContext)?.synchronize()?;
        }
        answer(counts, *counters.lock().map_err(|_| Status::Unknown)?)
    })
}

/// Lets this thread's next `skip` allocations pass, and fails the `count` after them as out of memory.
#[unsafe(no_mangle)]
extern "C" fn kernova_emulator_fail_allocations(skip: u64, count: u64) -> Status {
    locked(|driver| {
        let hooks = &mut driver.caller().hooks;
        (hooks.allocations_to_pass, hooks.allocations_to_fail) = (skip, count);
        Ok(())
    })
}

/// Makes events show this much time for each group that this thread launches from now on.
#[unsafe(no_mangle)]
extern "C" fn kernova_emulator_set_group_time(nanoseconds: u64) -> Status {
    locked(|driver| {
        driver.caller().hooks.group_nanoseconds = nanoseconds;
        Ok(())
    })
}

/// Breaks every context of the process, present and future, as a hardware failure would.
#[unsafe(no_mangle)]
extern "C" fn kernova_emulator_lose_device() -> Status {
    with_driver(|driver| {
        driver.lost = Some(Status::EccUncorrectable);
        Ok(())
    })
}
