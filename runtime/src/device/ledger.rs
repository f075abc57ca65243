//! Knows which bytes a fault has poisoned, and which faults nobody has been told of.
//!
//! A GPU says that a launch faulted only later. So from the first launch whose outcome is open,
//! the ledger logs what each step reads and writes, and replays the log once the outcomes are in.
//! Exactly the results that depend on a fault are marked, on every device alike.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use crate::backend::{Handle, MAX_WATCHED, Span};
use crate::tune::Trial;
use crate::{Error, Result};

/// The log is settled when it mentions this many spans, which bounds its memory.
const MAX_LOGGED: usize = 8192;

/// A program that never asks for its faults must not pile them up. Later ones go to stderr.
const MAX_UNREPORTED: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    /// Some of the old contents may be read, or survive.
    Update,
    Overwrite,
}

/// Whether a step failed.
pub(crate) enum Verdict {
    Clean,
    Failed(Arc<Error>),
    /// Not known until the ledger is settled.
    Open(Trial),
}

#[derive(Default)]
pub(crate) struct Ledger {
    marks: Marks,
    unreported: VecDeque<(Trial, Arc<Error>)>,
    /// Each logged step, with the number of entries of `uses` that are its own.
    steps: Vec<(Verdict, usize)>,
    uses: Vec<(Span, Use)>,
    open: usize,
    /// How many of the open steps, and of `uses`, the back end has been asked about without a wait.
    asked: (usize, usize),
    /// The allocations that another thread has yet to read for a future.
    loans: Vec<Arc<Handle>>,
}

impl Ledger {
    /// A ledger that logs without allocating.
    pub fn with_room_to_log() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.steps.reserve(MAX_LOGGED);
        ledger.uses.reserve(MAX_LOGGED);
        ledger
    }

    /// Notes the next step of the queue.
    #[inline]
    pub fn record(&mut self, verdict: Verdict, uses: impl Iterator<Item = (Span, Use)> + Clone) {
        match verdict {
            Verdict::Clean if self.open == 0 => self.marks.apply(None, uses),
            Verdict::Failed(error) if self.open == 0 => self.marks.apply(Some(error), uses),
            verdict => {
                self.open += usize::from(matches!(verdict, Verdict::Open(_)));
                let before = self.uses.len();
                self.uses.extend(uses);
                self.steps.push((verdict, self.uses.len() - before));
            }
        }
    }

    pub fn has_marks(&self) -> bool {
        !self.marks.0.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.open == 0
    }

    /// The ledger must be settled before it takes a step with this many spans.
    pub fn is_full(&self, spans: usize) -> bool {
        let (open, uses) = (self.open - self.asked.0, self.uses.len() - self.asked.1);
        open == MAX_WATCHED || (self.open > 0 && uses + spans > MAX_LOGGED)
    }

    /// The outcomes of all that is logged are on their way, so it no longer counts towards a full log.
    #[cfg(any(target_family = "wasm", test))]
    pub fn note_asked(&mut self) {
        self.asked = (self.open, self.uses.len());
    }

    /// How many steps are open.
    pub fn open(&self) -> usize {
        self.open
    }

    /// Takes a back end's answer for the first `launches` open steps. A failure poisons them all.
    pub fn settle_with(&mut self, launches: usize, faults: Result<Vec<(usize, Error)>>) -> Result<()> {
        let faults = faults.inspect_err(|error| self.settle(launches, |_| Some(error.clone())))?;
        let mut faults = faults.into_iter().peekable();
        self.settle(launches, |position| faults.next_if(|&(at, _)| at == position).map(|(_, fault)| fault));
        Ok(())
    }

    /// Replays the log as far as the outcomes of the first `launches` open steps allow. `fault` is
    /// asked about each of those in turn, by its position among them.
    fn settle(&mut self, launches: usize, mut fault: impl FnMut(usize) -> Option<Error>) {
        let mut open = self.steps.iter().enumerate().filter(|(_, (verdict, _))| matches!(verdict, Verdict::Open(_)));
        let first_unknown = if launches < self.open { open.nth(launches) } else { None };
        let known = first_unknown.map_or(self.steps.len(), |(step, _)| step);
        let (mut position, mut rest) = (0, &self.uses[..]);
        let mut overflow = Vec::new();
        for (verdict, count) in self.steps.drain(..known) {
            let error = match verdict {
                Verdict::Clean => None,
                Verdict::Failed(error) => Some(error),
                Verdict::Open(trial) => {
                    let error = fault(position).map(Arc::new);
                    position += 1;
                    match error.clone().filter(|error| matches!(**error, Error::Fault { .. })) {
                        // The tuner always asks for its own.
                        Some(fault) if trial == Trial::NONE && self.unreported.len() >= MAX_UNREPORTED => {
                            overflow.push(fault);
                        }
                        Some(fault) if trial != Trial::ABANDONED => self.unreported.push_back((trial, fault)),
                        _ => {}
                    }
                    error
                }
            };
            let (uses, later) = rest.split_at(count);
            self.marks.apply(error, uses.iter().copied());
            rest = later;
        }
        let replayed = self.uses.len() - rest.len();
        self.uses.drain(..replayed);
        self.open -= position;
        self.asked = (self.asked.0.saturating_sub(position), self.asked.1.saturating_sub(replayed));
        print_faults(overflow, "too many earlier faults wait for `synchronize`");
    }

    /// Drops the faults of a trial, both those that are known and those to come.
    pub fn abandon(&mut self, trial: Trial) {
        self.unreported.retain(|&(other, _)| other != trial);
        for (verdict, _) in &mut self.steps {
            if matches!(verdict, Verdict::Open(other) if *other == trial) {
                *verdict = Verdict::Open(Trial::ABANDONED);
            }
        }
    }

    /// A handle that stays alive until its allocation is recalled.
    #[cfg(not(target_family = "wasm"))]
    pub fn lend(&mut self, handle: Handle) -> std::sync::Weak<Handle> {
        self.loans.retain(|loan| Arc::weak_count(loan) > 0);
        let loan = Arc::new(handle);
        let lent = Arc::downgrade(&loan);
        self.loans.push(loan);
        lent
    }

    /// Ends the loans of an allocation.
    #[inline]
    pub fn recall(&mut self, handle: Handle) {
        self.loans.retain(|loan| **loan != handle);
    }

    /// The first fault of a trial that has not been reported, which now has.
    pub fn report_next(&mut self, trial: Trial) -> Option<Error> {
        let position = self.unreported.iter().position(|&(other, _)| other == trial)?;
        self.unreported.remove(position).map(|(_, fault)| Arc::unwrap_or_clone(fault))
    }

    /// The error that poisoned some of these bytes, which now counts as reported.
    pub fn report_in(&mut self, span: Span) -> Option<Error> {
        let error = self.marks.find(span)?;
        self.unreported.retain(|(_, other)| !Arc::ptr_eq(other, error));
        Some(Error::clone(error))
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        print_faults(self.unreported.drain(..).map(|(_, fault)| fault), DROPPED);
    }
}

pub(crate) const DROPPED: &str = "the device was dropped before any call returned this";

/// Writes to stderr the faults that no call will return, and why. A run of equal ones takes one line.
pub(crate) fn print_faults<E: PartialEq + Display>(faults: impl IntoIterator<Item = E>, why: &str) {
    for run in Vec::from_iter(faults).chunk_by(E::eq) {
        let times = if run.len() > 1 { format!(", {} times", run.len()) } else { String::new() };
        eprintln!("kernova: {}{times} ({why})", run[0]);
    }
}

/// Poisoned spans, none of which overlap.
#[derive(Default)]
struct Marks(Vec<(Span, Arc<Error>)>);

impl Marks {
    #[inline]
    fn apply(&mut self, own: Option<Arc<Error>>, uses: impl Iterator<Item = (Span, Use)> + Clone) {
        if own.is_none() && self.0.is_empty() {
            return;
        }
        let inherited =
            |kind| uses.clone().filter(|&(_, how)| how == kind).find_map(|(span, _)| self.find(span).cloned());
        // A poisoned input is the likely cause of the step's own fault, whereas an old mark on an
        // output is more likely a reused tensor.
        let error = inherited(Use::Read).or(own).or_else(|| inherited(Use::Update));
        for (span, _) in uses.filter(|&(span, how)| how != Use::Read && span.bytes > 0) {
            self.clear(span);
            self.0.extend(error.clone().map(|error| (span, error)));
        }
    }

    fn find(&self, span: Span) -> Option<&Arc<Error>> {
        self.0.iter().find(|(marked, _)| marked.overlaps(span)).map(|(_, error)| error)
    }

    fn clear(&mut self, span: Span) {
        let touched: Vec<_> = self.0.extract_if(.., |(marked, _)| marked.overlaps(span)).collect();
        for (marked, error) in touched {
            for (start, end) in [(marked.offset, span.offset), (span.end(), marked.end())] {
                if start < end {
                    self.0.push((Span { offset: start, bytes: end - start, ..marked }, error.clone()));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(handle: u64, range: std::ops::Range<usize>) -> Span {
        Span { handle: Handle(handle), offset: range.start, bytes: range.len() }
    }

    fn fault(line: u32) -> Error {
        Error::Fault { kernel: "k", message: String::new(), file: "f", line, thread: Vec::new(), calls: &[] }
    }

    #[test]
    fn a_late_fault_marks_only_what_depends_on_it() {
        let [a, b, c, d] = [1, 2, 3, 4].map(|handle| span(handle, 0..8));
        let mut ledger = Ledger::default();
        ledger.record(Verdict::Open(Trial::NONE), [(c, Use::Update)].into_iter());
        ledger.record(Verdict::Open(Trial::NONE), [(a, Use::Update)].into_iter());
        ledger.record(Verdict::Clean, [(a, Use::Read), (b, Use::Update)].into_iter());
        ledger.record(Verdict::Clean, [(a, Use::Overwrite)].into_iter());
        ledger.record(Verdict::Clean, [(a, Use::Read), (d, Use::Update)].into_iter());
        ledger.settle(2, |position| (position == 1).then(|| fault(7)));
        assert_eq!([a, b, c, d].map(|span| ledger.report_in(span)), [None, Some(fault(7)), None, None]);
        assert_eq!(ledger.report_next(Trial::NONE), None);
    }

    #[test]
    fn an_answer_for_the_first_launches_leaves_the_later_ones_open() {
        let [a, b, c] = [1, 2, 3].map(|handle| span(handle, 0..8));
        let mut ledger = Ledger::default();
        (0..MAX_WATCHED).for_each(|_| ledger.record(Verdict::Open(Trial::NONE), [(a, Use::Update)].into_iter()));
        assert!(ledger.is_full(1));
        ledger.note_asked();
        assert!(!ledger.is_full(1));
        ledger.record(Verdict::Clean, [(a, Use::Read), (b, Use::Overwrite)].into_iter());
        ledger.record(Verdict::Open(Trial::NONE), [(c, Use::Update)].into_iter());
        ledger.settle_with(MAX_WATCHED, Ok(vec![(5, fault(1))])).unwrap();
        assert_eq!((ledger.open(), ledger.report_in(b), ledger.report_in(c)), (1, Some(fault(1)), None));
        ledger.settle_with(1, Ok(vec![(0, fault(2))])).unwrap();
        assert_eq!((ledger.open(), ledger.report_in(c)), (0, Some(fault(2))));
    }

    #[test]
    fn an_abandoned_trial_leaves_no_fault_to_report() {
        let (trial, ()) = Trial::run(|| ());
        let mut ledger = Ledger::default();
        (0..2).for_each(|_| ledger.record(Verdict::Open(trial), [(span(1, 0..8), Use::Update)].into_iter()));
        ledger.settle(1, |_| Some(fault(1)));
        ledger.abandon(trial);
        ledger.settle(1, |_| Some(fault(2)));
        assert!(ledger.unreported.is_empty());
    }

    #[test]
    fn overwriting_the_middle_of_a_mark_leaves_both_ends() {
        let mut ledger = Ledger::default();
        ledger.record(Verdict::Failed(Arc::new(fault(1))), [(span(1, 0..12), Use::Update)].into_iter());
        ledger.record(Verdict::Clean, [(span(1, 4..8), Use::Overwrite)].into_iter());
        assert_eq!([3..4, 4..8, 8..9].map(|range| ledger.report_in(span(1, range)).is_some()), [true, false, true]);
    }
}
