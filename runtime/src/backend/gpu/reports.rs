//! Shares out the status buffer among queued launches, and turns its records into text.
//!
//! The buffer holds a fault record for each watched launch, so that one fault neither stops nor
//! hides another launch, and then the print log. It is all zeros while no launch is watched.
//! A fault record is only as long as its kernel needs, since all are read at each wait.

use std::mem::MaybeUninit;
use std::ops::Range;

use kernova_schedules::convention::{RECORD_HEADER_WORDS, RECORD_WORDS};

use crate::backend::MAX_WATCHED;
use crate::descriptor::Kernel;
use crate::error::thread_id;
use crate::source::parameters::Status;
use crate::source::status;
use crate::{Error, Result};

const LOG_START: usize = MAX_WATCHED * RECORD_WORDS;
const LOG_WORDS: usize = 1 << 18;

pub(crate) const STATUS_BYTES: usize = 4 * (LOG_START + LOG_WORDS);

/// A back end's access to its status buffer, by ranges of words and in queue order.
pub(crate) trait StatusBuffer {
    /// Waits for the queue, and reads from the word at `start` on.
    fn read_status(&mut self, start: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()>;
    fn zero_status(&mut self, words: Range<usize>) -> Result<()>;
}

struct Watched {
    kernel: &'static Kernel,
    threads: [u32; 3],
    /// The words of its fault record.
    record: Range<usize>,
}

pub(crate) struct Reports {
    watched: Vec<Watched>,
    /// The kernel whose lines are in the log.
    printer: Option<&'static Kernel>,
    /// What was last read. It has room for every fault record, so launches never allocate.
    words: Vec<u32>,
}

impl Reports {
    pub fn new() -> Reports {
        Reports { watched: Vec::with_capacity(MAX_WATCHED), printer: None, words: Vec::with_capacity(LOG_START) }
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    /// Where the next launch reports. One that prints waits for the last that did, and so has all
    /// of the log to itself.
    pub fn next(&mut self, kernel: &Kernel, buffer: &mut impl StatusBuffer) -> Result<Status> {
        assert!(self.watched.len() < MAX_WATCHED, "the queue finishes before it runs out of records");
        if kernel.prints {
            self.print(buffer)?;
        }
        let fault = self.used_words() as u32;
        Ok(Status { address: 0, fault, log: LOG_START as u32, log_words: LOG_WORDS as u32 })
    }

    /// The words of the watched launches' fault records.
    pub fn used_words(&self) -> usize {
        self.watched.last().map_or(0, |last| last.record.end)
    }

    /// Notes that a launch was queued with what [`Reports::next`] gave.
    pub fn watch(&mut self, kernel: &'static Kernel, threads: [u32; 3]) {
        let start = self.used_words();
        self.watched.push(Watched {
            kernel,
            threads,
            record: start..start + RECORD_HEADER_WORDS + 2 * kernel.fault_values,
        });
        if kernel.prints {
            self.printer = Some(kernel);
        }
    }

    /// Waits for the watched launches, prints their lines and gives their faults.
    pub fn collect(&mut self, buffer: &mut impl StatusBuffer) -> Result<Vec<(usize, Error)>> {
        let faults = self.print(buffer).and_then(|()| self.faults(buffer));
        self.watched.clear();
        faults
    }

    fn faults(&mut self, buffer: &mut impl StatusBuffer) -> Result<Vec<(usize, Error)>> {
        let used = 0..self.used_words();
        let words = read(buffer, used.clone(), &mut self.words)?;
        let faults: Vec<_> = (self.watched.iter().enumerate())
            .filter_map(|(position, watched)| {
                let (thread, record) = status::fault(&words[watched.record.clone()])?;
                let thread = thread_id(thread, watched.threads);
                Some((position, Error::fault(watched.kernel, thread, record.message, &record.values)))
            })
            .collect();
        if !faults.is_empty() {
            buffer.zero_status(used)?;
        }
        Ok(faults)
    }

    fn print(&mut self, buffer: &mut impl StatusBuffer) -> Result<()> {
        let Some(kernel) = self.printer.take() else { return Ok(()) };
        let cursor = LOG_START..LOG_START + 1;
        let written = read(buffer, cursor.clone(), &mut self.words)?[0] as usize;
        if written == 0 {
            return Ok(());
        }
        let used = LOG_START..LOG_START + written.saturating_add(1).min(LOG_WORDS);
        let words = read(buffer, used, &mut self.words)?;
        buffer.zero_status(cursor)?;
        let log = status::log(words);
        let lines =
            log.lines.iter().filter_map(|(_, line)| Some((kernel.messages.get(line.message)?, &line.values[..])));
        crate::descriptor::Message::print(lines);
        if log.overflowed {
            eprintln!(
                "kernova: a launch of `{}` printed too much; only {} lines were kept",
                kernel.name,
                log.lines.len()
            );
        }
        Ok(())
    }
}

fn read<'a>(buffer: &mut impl StatusBuffer, range: Range<usize>, words: &'a mut Vec<u32>) -> Result<&'a [u32]> {
    words.resize(range.len(), 0);
    // SAFETY: the vector has this many bytes, and a read writes only initialised ones.
    let bytes = unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), 4 * words.len()) };
    buffer.read_status(range.start, bytes)?;
    Ok(words)
}
