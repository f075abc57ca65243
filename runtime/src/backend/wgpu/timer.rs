//! Times launches with timestamp queries, or by the host's clock on a device that has none.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::batch::Batch;
use crate::backend::MAX_TIMED;
use crate::{Clock, Result};

/// Makes its queries at the first timed launch.
#[derive(Default)]
pub(super) struct Timer(Option<Watch>);

enum Watch {
    Queries {
        set: wgpu::QuerySet,
        resolved: wgpu::Buffer,
        launches: u32,
        /// The first timestamp that was read. Times count from it, so that an `f64` holds them.
        epoch: Arc<OnceLock<u64>>,
    },
    Host {
        epoch: Instant,
        times: Vec<Range<Duration>>,
    },
}

/// Where a timed launch writes its start, and in the next query its end.
#[derive(Clone, Copy)]
pub(super) struct Stamps<'a> {
    set: &'a wgpu::QuerySet,
    start: u32,
}

pub(super) fn clock(device: &wgpu::Device) -> Clock {
    if device.features().contains(wgpu::Features::TIMESTAMP_QUERY) { Clock::Device } else { Clock::Host }
}

impl Timer {
    /// Calls `record`, and if asked to, times the dispatches that it adds to the batch.
    pub fn around(
        &mut self,
        timed: bool,
        batch: &mut Batch,
        record: impl FnOnce(&mut Batch, Option<Stamps<'_>>) -> Result<()>,
    ) -> Result<()> {
        match &mut self.0 {
            _ if !timed => record(batch, None),
            Some(watch) => watch.around(batch, record),
            vacant => vacant.insert(Watch::new(batch)?).around(batch, record),
        }
    }

    /// Waits for the timed launches.
    pub fn take_times(&mut self, batch: &mut Batch) -> Result<Vec<Range<Duration>>> {
        self.0.as_mut().map_or(Ok(Vec::new()), |watch| watch.take(batch))
    }

    /// Like [`Timer::take_times`], without a wait. A browser has only timestamps to time by.
    #[cfg(target_family = "wasm")]
    pub fn take_times_later(&mut self, batch: &mut Batch, done: crate::backend::OnTimes) {
        let Some(Watch::Queries { set, resolved, launches, epoch }) = &mut self.0 else {
            unreachable!("a launch has been timed, and a profiler starts only where there are timestamps")
        };
        let (bytes, epoch, period) = (resolve(set, resolved, launches, batch), epoch.clone(), period(batch));
        batch.read_later(resolved, 0, bytes, move |ticks| done(ticks.map(|ticks| times(ticks, &epoch, period))));
    }
}

impl Watch {
    fn new(batch: &Batch) -> Result<Watch> {
        let (device, count) = (&batch.device, 2 * MAX_TIMED as u32);
        if clock(device) == Clock::Host {
            return Ok(Watch::Host { epoch: Instant::now(), times: Vec::new() });
        }
        let (ty, size) = (wgpu::QueryType::Timestamp, u64::from(count * wgpu::QUERY_SIZE));
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let watch = batch.health.attempt(device, || Watch::Queries {
            set: device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count }),
            resolved: device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size,
                usage,
                mapped_at_creation: false,
            }),
            launches: 0,
            epoch: Arc::default(),
        });
        watch.map_err(|reason| batch.health.exhausted(size as usize, reason))
    }

    fn around(
        &mut self,
        batch: &mut Batch,
        record: impl FnOnce(&mut Batch, Option<Stamps<'_>>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Watch::Queries { set, launches, .. } => {
                record(batch, Some(Stamps { set, start: 2 * *launches }))?;
                *launches += 1;
            }
            Watch::Host { epoch, times } => {
                batch.finish()?;
                record(batch, None)?;
                let start = epoch.elapsed();
                batch.finish()?;
                times.push(start..epoch.elapsed());
            }
        }
        Ok(())
    }

    fn take(&mut self, batch: &mut Batch) -> Result<Vec<Range<Duration>>> {
        match self {
            Watch::Host { times, .. } => Ok(std::mem::take(times)),
            Watch::Queries { set, resolved, launches, epoch } => {
                // Metal would resolve the queries of passes that have not ended, to zeros or to old times.
                batch.finish()?;
                let mut ticks = vec![0u8; resolve(set, resolved, launches, batch)];
                // SAFETY: the vector has this many bytes, and a read writes only initialised ones.
                let bytes = unsafe {
                    std::slice::from_raw_parts_mut(ticks.as_mut_ptr().cast::<MaybeUninit<u8>>(), ticks.len())
                };
                batch.read(resolved, 0, bytes)?;
                Ok(times(&ticks, epoch, period(batch)))
            }
        }
    }
}

/// Records a copy of the launches' timestamps, which frees their queries. Gives its size in bytes.
fn resolve(set: &wgpu::QuerySet, resolved: &wgpu::Buffer, launches: &mut u32, batch: &mut Batch) -> usize {
    let count = 2 * std::mem::take(launches);
    batch.encoder().resolve_query_set(set, 0..count, resolved, 0);
    (count * wgpu::QUERY_SIZE) as usize
}

/// The nanoseconds of a tick.
fn period(batch: &Batch) -> f64 {
    batch.queue.get_timestamp_period().into()
}

fn times(ticks: &[u8], epoch: &OnceLock<u64>, period: f64) -> Vec<Range<Duration>> {
    let time = |tick: [u8; 8]| {
        let tick = u64::from_le_bytes(tick);
        Duration::from_nanos((tick.saturating_sub(*epoch.get_or_init(|| tick)) as f64 * period) as u64)
    };
    ticks.as_chunks().0.as_chunks().0.iter().map(|&[start, end]| time(start)..time(end)).collect()
}

impl<'a> Stamps<'a> {
    /// What one of a launch's dispatches writes, if anything.
    pub fn writes(self, is_first: bool, is_last: bool) -> Option<wgpu::ComputePassTimestampWrites<'a>> {
        (is_first || is_last).then(|| wgpu::ComputePassTimestampWrites {
            query_set: self.set,
            beginning_of_pass_write_index: is_first.then_some(self.start),
            end_of_pass_write_index: is_last.then_some(self.start + 1),
        })
    }
}
