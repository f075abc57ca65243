//! What a profiler found, as values, a table and a trace.

use std::any::TypeId;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use crate::tune::Trial;

/// The times of some launches, from [`Profiler::finish`](crate::Profiler::finish).
///
/// It displays as a table with a row for each kernel.
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    clock: Clock,
    launches: Vec<LaunchTime>,
}

/// What measured a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The GPU: CUDA's events, or wgpu's timestamp queries.
    Device,
    /// The host. On a wgpu device without timestamps, each launch is submitted and waited for alone,
    /// and its time includes that.
    Host,
}

/// One launch in a [`Profile`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaunchTime {
    /// The name of the kernel or the graph.
    pub kernel: &'static str,
    /// Counts the kernels of that name from 1, in the order of their first launch in the profile. The
    /// stages of a graph share a name, and so do the instances of a generic kernel.
    pub number: usize,
    /// For a stage of a graph, the schedule that ran. [`plan!`](crate::plan) lists those that a stage has.
    pub schedule: Option<&'static str>,
    /// The groups along each axis of the grid.
    pub groups: [u32; 3],
    /// The threads along each axis of a group.
    pub group_size: [u32; 3],
    /// When it started, counted from the start of the profile's first launch.
    pub start: Duration,
    /// How long it ran.
    pub duration: Duration,
    pub(crate) id: Option<TypeId>,
    /// Numbers the host thread that launched it.
    pub(crate) thread: u64,
    pub(crate) trial: Trial,
}

/// All launches of one kernel in a [`Profile`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The name of the kernel or the graph.
    pub kernel: &'static str,
    /// As [`LaunchTime::number`].
    pub number: usize,
    /// As [`LaunchTime::schedule`].
    pub schedule: Option<&'static str>,
    /// How often it was launched.
    pub launches: u64,
    /// The sum of its times.
    pub total: Duration,
    /// The shortest of them.
    pub min: Duration,
    /// The middle one, or the lower of the middle two.
    pub median: Duration,
    /// The longest.
    pub max: Duration,
}

impl Profile {
    pub(super) fn new(device: String, clock: Clock, mut launches: Vec<LaunchTime>) -> Profile {
        launches.sort_by_key(|launch| launch.start);
        let first = launches.first().map_or(Duration::ZERO, |launch| launch.start);
        let mut namesakes = BTreeMap::<_, Vec<_>>::new();
        for launch in &mut launches {
            let ids = namesakes.entry(launch.kernel).or_default();
            let position = ids.iter().position(|&id| id == launch.id).unwrap_or_else(|| {
                ids.push(launch.id);
                ids.len() - 1
            });
            (launch.number, launch.start) = (position + 1, launch.start - first);
        }
        Profile { device, clock, launches }
    }

    /// What measured the times.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Each launch, in the order in which they started.
    pub fn launches(&self) -> &[LaunchTime] {
        &self.launches
    }

    /// The sum of the times of all launches, without the gaps between them.
    pub fn total(&self) -> Duration {
        self.launches.iter().map(|launch| launch.duration).sum()
    }

    /// The launches gathered by kernel, with the greatest total first.
    pub fn kernels(&self) -> Vec<KernelTime> {
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for launch in &self.launches {
            times.entry((launch.kernel, launch.number, launch.schedule)).or_default().push(launch.duration);
        }
        let gather = |((kernel, number, schedule), mut times): (_, Vec<Duration>)| {
            times.sort_unstable();
            let last = times.len() - 1;
            let [min, median, max] = [0, last / 2, last].map(|position| times[position]);
            KernelTime {
                kernel,
                number,
                schedule,
                launches: times.len() as u64,
                total: times.iter().sum(),
                min,
                median,
                max,
            }
        };
        let mut kernels: Vec<_> = times.into_iter().map(gather).collect();
        kernels.sort_by_key(|kernel| Reverse(kernel.total));
        kernels
    }

    /// JSON in Chrome's trace event format, which Perfetto and `chrome://tracing` open. Each host
    /// thread that launched has a track.
    ///
    /// ```no_run
    /// let profiler = kernova::Device::best()?.start_profiler()?;
    /// // Launch kernels here.
    /// std::fs::write("trace.json", profiler.finish()?.chrome_trace())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn chrome_trace(&self) -> String {
        let process = format!(r#"{{"name":"process_name","ph":"M","pid":0,"args":{{"name":{}}}}}"#, Json(&self.device));
        let launches = self.launches.iter().map(|launch| {
            let LaunchTime { kernel, number, groups, group_size, thread, .. } = *launch;
            let label = label(kernel, number);
            let (name, start, duration) = (Json(&label), microseconds(launch.start), microseconds(launch.duration));
            let schedule = launch.schedule.map(|name| format!(r#","schedule":"{name}""#)).unwrap_or_default();
            let args = format!(r#"{{"groups":{groups:?},"group_size":{group_size:?}{schedule}}}"#);
            format!(r#"{{"name":{name},"ph":"X","pid":0,"tid":{thread},"ts":{start},"dur":{duration},"args":{args}}}"#)
        });
        let events: Vec<_> = std::iter::once(process).chain(launches).collect();
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernels, all) = (self.kernels(), self.total());
        let clock = match self.clock {
            Clock::Device => "its own",
            Clock::Host => "the host's",
        };
        writeln!(f, "{all:.1?} on {}, by {clock} clock", self.device)?;
        let width =
            kernels.iter().map(|row| label(row.kernel, row.number).chars().count()).fold("kernel".len(), usize::max);
        write!(f, "{:width$}  launches   share", "kernel")?;
        ["total", "min", "median", "max"].iter().try_for_each(|title| write!(f, "{title:>10}"))?;
        if kernels.iter().any(|row| row.schedule.is_some()) {
            write!(f, "  schedule")?;
        }
        for KernelTime { kernel, number, schedule, launches, total, min, median, max } in kernels {
            let kernel = label(kernel, number);
            let share = if all.is_zero() { 0.0 } else { 100.0 * total.div_duration_f64(all) };
            write!(f, "\n{kernel:width$}{launches:>10}{share:>7.1}%")?;
            [total, min, median, max].iter().try_for_each(|time| write!(f, "{time:>10.1?}"))?;
            schedule.iter().try_for_each(|schedule| write!(f, "  {schedule}"))?;
        }
        Ok(())
    }
}

fn label(kernel: &str, number: usize) -> String {
    if number == 1 { kernel.to_owned() } else { format!("{kernel} #{number}") }
}

fn microseconds(time: Duration) -> String {
    format!("{}.{:03}", time.as_micros(), time.subsec_nanos() % 1000)
}

/// Displays as a JSON string.
struct Json<'a>(&'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", u32::from(character)),
            _ => f.write_char(character),
        })?;
        f.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile() -> Profile {
        let launch = |(kernel, start, duration)| LaunchTime {
            kernel,
            number: 0,
            schedule: (kernel == "softmax").then_some("looped_rows"),
            id: None,
            groups: [4, 1, 1],
            group_size: [64, 1, 1],
            start: Duration::from_nanos(start),
            duration: Duration::from_nanos(duration),
            thread: 2,
            trial: Trial::NONE,
        };
        let times = [("add", 9000, 3000), ("add", 5000, 1000), ("softmax", 12_005, 12_000)];
        Profile::new("a \"GPU\"\n".to_owned(), Clock::Device, times.map(launch).into())
    }

    #[test]
    fn the_table_has_the_slowest_kernel_first() {
        let table = profile().to_string();
        let expected = [
            "kernel   launches   share     total       min    median       max  schedule",
            "softmax         1   75.0%    12.0µs    12.0µs    12.0µs    12.0µs  looped_rows",
            "add             2   25.0%     4.0µs     1.0µs     1.0µs     3.0µs",
        ];
        assert!(table.starts_with("16.0µs on ") && table.ends_with(&expected.join("\n")), "{table}");
    }

    #[test]
    fn the_trace_counts_microseconds_from_the_first_launch_and_escapes_names() {
        let trace = profile().chrome_trace();
        assert!(trace.contains(r#""args":{"name":"a \u0022GPU\u0022\u000a"}"#), "{trace}");
        assert!(trace.contains(r#"{"name":"softmax","ph":"X","pid":0,"tid":2,"ts":7.005,"dur":12.000,"#), "{trace}");
    }
}
