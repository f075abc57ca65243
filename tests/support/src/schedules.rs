//! Forces the schedules of graphs.

use kernova::__private::graph::forced::SCHEDULE;
use kernova::{BackendKind, Device};

/// The names that a graph's `plan!` lists for a device, each once.
pub fn of(plan: &'static str, device: &Device) -> Vec<&'static str> {
    let label = if device.info().backend == BackendKind::Cpu { "CPU schedules: " } else { "GPU schedules: " };
    let lists = plan.lines().filter_map(|line| line.trim().strip_prefix(label));
    let mut names: Vec<_> = lists.flat_map(|list| list.split(", ")).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// While `work` runs, each stage takes this schedule if it has it, and if that is right for its sizes and its device.
pub fn force<R>(name: Option<&'static str>, work: impl FnOnce() -> R) -> R {
    let earlier = SCHEDULE.replace(name);
    let result = work();
    SCHEDULE.set(earlier);
    result
}
