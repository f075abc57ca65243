//! The work that a context's streams have yet to do.
//!
//! Work runs as late as the API allows: only when something waits for it, and then only with what it depends on. So a
//! missing synchronisation gives wrong results every time.

use std::collections::{BTreeMap, VecDeque};

use super::{Handle, Result, new_handle, this_thread, unknown_handle};
use crate::heap::Heap;

const DEFAULT_STREAM: Handle = 0;
/// `CU_STREAM_LEGACY`, which stands for the default stream.
const LEGACY: Handle = 1;
/// `CU_STREAM_PER_THREAD`, which stands for a blocking stream of the calling thread.
const PER_THREAD: Handle = 2;
/// A full queue makes the caller wait, as it does on hardware.
const MAX_QUEUED: usize = 1024;

/// A point in a stream.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    stream: Handle,
    submitted: u64,
    /// The made-up time that the stream's work takes to get there.
    pub(super) nanoseconds: u64,
}

struct Work {
    after: Vec<Mark>,
    run: Box<dyn FnOnce(&mut Heap) -> Result + Send>,
}

#[derive(Default)]
struct Stream {
    /// Whether it takes turns with the default stream.
    blocking: bool,
    queue: VecDeque<Work>,
    started: u64,
    nanoseconds: u64,
}

pub(super) struct Queues {
    streams: BTreeMap<Handle, Stream>,
}

impl Default for Queues {
    fn default() -> Self {
        Self { streams: BTreeMap::from([(DEFAULT_STREAM, Stream::default())]) }
    }
}

impl Queues {
    pub(super) fn create(&mut self, blocking: bool) -> Handle {
        let handle = new_handle();
        self.streams.insert(handle, Stream { blocking, ..Stream::default() });
        handle
    }

    pub(super) fn destroy(&mut self, stream: Handle, heap: &mut Heap) -> Result {
        if stream <= PER_THREAD {
            return Err(unknown_handle("stream", stream));
        }
        self.finish(stream, heap)?;
        self.streams.remove(&stream);
        Ok(())
    }

    /// The point after all that has been submitted to a stream.
    pub(super) fn end(&self, handle: Handle) -> Result<Mark> {
        let handle = match handle {
            LEGACY => DEFAULT_STREAM,
            PER_THREAD if self.streams.contains_key(&this_thread()) => this_thread(),
            PER_THREAD => return Ok(Mark { stream: this_thread(), submitted: 0, nanoseconds: 0 }),
            _ => handle,
        };
        let stream = self.streams.get(&handle).ok_or_else(|| unknown_handle("stream", handle))?;
        Ok(Mark {
            stream: handle,
            submitted: stream.started + stream.queue.len() as u64,
            nanoseconds: stream.nanoseconds,
        })
    }

    /// A thread's own stream comes to be when it is first used.
    fn stream(&mut self, mark: Mark) -> &mut Stream {
        self.streams.entry(mark.stream).or_insert_with(|| Stream { blocking: true, ..Stream::default() })
    }

    /// Moves on the clock of a stream.
    pub(super) fn spend(&mut self, stream: Handle, nanoseconds: u64) -> Result {
        self.stream(self.end(stream)?).nanoseconds += nanoseconds;
        Ok(())
    }

    pub(super) fn submit(
        &mut self,
        stream: Handle,
        heap: &mut Heap,
        after: Option<Mark>,
        run: impl FnOnce(&mut Heap) -> Result + Send + 'static,
    ) -> Result<Mark> {
        let end @ Mark { stream: handle, submitted, .. } = self.end(stream)?;
        let blocking = self.stream(end).blocking;
        let takes_turns = |(&other, stream): (&Handle, &Stream)| {
            let waits = if handle == DEFAULT_STREAM { stream.blocking } else { blocking && other == DEFAULT_STREAM };
            waits.then(|| self.end(other).ok()).flatten()
        };
        let after = self.streams.iter().filter_map(takes_turns).chain(after).collect();
        self.streams.entry(handle).or_default().queue.push_back(Work { after, run: Box::new(run) });
        self.reach(Mark { submitted: submitted.saturating_sub(MAX_QUEUED as u64), ..end }, heap)?;
        self.end(handle)
    }

    pub(super) fn has_reached(&self, mark: Mark) -> bool {
        self.streams.get(&mark.stream).is_none_or(|stream| stream.started >= mark.submitted)
    }

    pub(super) fn reach(&mut self, mark: Mark, heap: &mut Heap) -> Result {
        // Work depends only on work that was submitted before it, so this ends.
        let mut goals = vec![mark];
        while let Some(&goal) = goals.last() {
            if self.has_reached(goal) {
                goals.pop();
                continue;
            }
            let next = &self.streams[&goal.stream].queue[0];
            if let Some(earlier) = next.after.iter().find(|mark| !self.has_reached(**mark)) {
                goals.push(*earlier);
                continue;
            }
            let stream = self.streams.entry(goal.stream).or_default();
            stream.started += 1;
            stream.queue.pop_front().map_or(Ok(()), |work| (work.run)(heap))?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, stream: Handle, heap: &mut Heap) -> Result {
        // Empty work picks up the turns that the default stream takes with the others.
        let end = self.submit(stream, heap, None, |_| Ok(()))?;
        self.reach(end, heap)
    }

    pub(super) fn finish_all(&mut self, heap: &mut Heap) -> Result {
        let streams: Vec<_> = self.streams.keys().copied().collect();
        streams.into_iter().try_for_each(|stream| self.reach(self.end(stream)?, heap))
    }
}
