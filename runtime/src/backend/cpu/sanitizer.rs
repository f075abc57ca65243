//! Finds data races, and reads of shared memory that nothing wrote.
//!
//! A watched launch runs on one host thread, one lane at a time, group after group. Each number that
//! is accessed gets a record of its last write and of enough reads to convict any later write. The
//! verdict depends on what the kernel orders, not on the order in which its threads happened to run.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;

use super::grid::flat;
use crate::Error;
use crate::error::{thread_id, thread_name};

/// How many records are made at a time.
const PAGE: usize = 512;

/// An access in a kernel's source: the memory's name, the file and the line.
pub struct Site(pub &'static str, pub &'static str, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    Write,
    /// An atomic operation that reads.
    Atomic,
    AtomicStore,
}

pub struct Sanitizer {
    kernel: &'static str,
    sites: &'static [Site],
    grid: [u32; 3],
    thread: Cell<Actor>,
    /// Rises at the start of each group and at each barrier, so zero is before everything.
    phase: Cell<u64>,
    first_phase_of_group: Cell<u64>,
    /// By the address of the page's first number and the numbers' size, since a struct mixes sizes.
    pages: RefCell<HashMap<(usize, usize), Page>>,
    finding: OnceCell<Error>,
}

type Page = Box<[Record]>;

#[derive(Clone, Copy, Default)]
struct Record {
    write: Event,
    /// A read by an earlier group, if there is one. Else the reads of the latest phase that had any,
    /// by two different threads at most: a writer differs from one of them.
    reads: [Event; 2],
}

/// An access; none if its phase is zero.
#[derive(Clone, Copy, Default)]
struct Event {
    phase: u64,
    thread: Actor,
    site: u32,
}

/// A thread, or the subgroup that starts with it. Any of that one's threads may move any number of a fragment.
#[derive(Clone, Copy, Default, PartialEq)]
struct Actor {
    first: u32,
    is_subgroup: bool,
}

impl Sanitizer {
    pub(super) fn new(kernel: &'static str, sites: &'static [Site], grid: [u32; 3]) -> Self {
        Sanitizer {
            kernel,
            sites,
            grid,
            thread: Cell::default(),
            phase: Cell::new(0),
            first_phase_of_group: Cell::new(0),
            pages: RefCell::default(),
            finding: OnceCell::new(),
        }
    }

    pub(super) fn start_group(&self) {
        self.barrier();
        self.first_phase_of_group.set(self.phase.get());
    }

    /// Starts a thread that is a group by itself.
    pub fn start_thread(&self, global_id: [u32; 3]) {
        self.start_group();
        self.switch_to(global_id);
    }

    pub(super) fn barrier(&self) {
        self.phase.set(self.phase.get() + 1);
    }

    pub(super) fn switch_to(&self, global_id: [u32; 3]) {
        self.thread.set(Actor { first: flat(global_id, self.grid), is_subgroup: false });
    }

    pub(super) fn switch_to_subgroup(&self, first: [u32; 3]) {
        self.thread.set(Actor { first: flat(first, self.grid), is_subgroup: true });
    }

    pub(super) fn has_finding(&self) -> bool {
        self.finding.get().is_some()
    }

    pub(super) fn into_finding(self) -> Option<Error> {
        self.finding.into_inner()
    }

    /// Judges and records an access to number `index`, of `size` bytes, of the memory at `start`.
    #[cold]
    pub(super) fn access(&self, start: usize, size: usize, index: u32, shared: bool, kind: Use, site: u32) {
        if self.has_finding() || (!shared && matches!(kind, Use::Atomic | Use::AtomicStore)) {
            return;
        }
        let now = Event { phase: self.phase.get(), thread: self.thread.get(), site };
        let mut pages = self.pages.borrow_mut();
        let first = start + index as usize / PAGE * PAGE * size;
        let page = pages.entry((first, size)).or_insert_with(|| vec![Record::default(); PAGE].into());
        let record = &mut page[index as usize % PAGE];
        if shared && self.is_before_group(record.write) {
            *record = Record::default();
            if matches!(kind, Use::Read | Use::Atomic) {
                return self.report_unwritten(now, index);
            }
        }
        match kind {
            Use::Atomic | Use::AtomicStore => record.write = now,
            Use::Read => {
                self.judge(index, (now, "reads"), (record.write, "writes"));
                self.remember_read(&mut record.reads, now);
            }
            Use::Write => {
                self.judge(index, (now, "writes"), (record.write, "writes"));
                record.reads.into_iter().for_each(|read| self.judge(index, (now, "writes"), (read, "reads")));
                record.write = now;
            }
        }
    }

    fn remember_read(&self, reads: &mut [Event; 2], now: Event) {
        let first = reads[0];
        if first.phase == 0 || (first.phase < now.phase && !self.is_before_group(first)) {
            *reads = [now, Event::default()];
        } else if first.thread != now.thread {
            reads[1] = now;
        }
    }

    fn is_before_group(&self, event: Event) -> bool {
        event.phase < self.first_phase_of_group.get()
    }

    /// Reports a race unless `earlier` is none, or is ordered before `now`.
    fn judge(&self, index: u32, (now, verb): (Event, &str), (earlier, earlier_verb): (Event, &str)) {
        let same_phase = earlier.phase == now.phase;
        if earlier.phase == 0 || earlier.thread == now.thread || !(same_phase || self.is_before_group(earlier)) {
            return;
        }
        let reason = if same_phase { "with no barrier in between" } else { "and nothing orders the two" };
        let (name, first, second) = (self.sites[now.site as usize].0, self.describe(earlier), self.describe(now));
        self.report(
            now,
            format!("data race on `{name}` at index {index}: {first} {earlier_verb} it, {second} {verb} it, {reason}"),
        );
    }

    fn report_unwritten(&self, now: Event, index: u32) {
        let (name, reader) = (self.sites[now.site as usize].0, self.describe(now));
        self.report(now, format!("read of unwritten shared memory: {reader} reads `{name}` at index {index}, which no thread of its group has written before; write it first, and put a barrier in between if another thread does"));
    }

    fn describe(&self, event: Event) -> String {
        let Site(_, file, line) = self.sites[event.site as usize];
        let whole = if event.thread.is_subgroup { "the subgroup of " } else { "" };
        format!("{whole}thread {} at {file}:{line}", thread_name(&thread_id(event.thread.first, self.grid)))
    }

    fn report(&self, event: Event, message: String) {
        let Site(_, file, line) = self.sites[event.site as usize];
        let thread = thread_id(event.thread.first, self.grid);
        self.finding.get_or_init(|| Error::Fault { kernel: self.kernel, message, file, line, thread, calls: &[] });
    }
}
