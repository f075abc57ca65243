//! Reads the status buffer, in which kernels record faults and printed lines.
//!
//! Both are records of 4-byte words: a tag, a message number, a count, and that many values, each as
//! its low and its high word. Each launch in flight has a fault record of its own, whose tag starts
//! as zero; the first thread to fault sets it to its own index in the grid plus one. The print log starts with a cursor, which starts as
//! zero too, and its records are tagged with the position of their launch's fault record.

use kernova_schedules::convention::{MAX_MESSAGE_VALUES, RECORD_HEADER_WORDS};

/// A fault or a printed line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    /// A position in the kernel's `messages`.
    pub message: usize,
    pub values: Vec<u64>,
}

/// What some launches printed.
#[derive(Debug)]
pub(crate) struct Log {
    /// Each with the [`Status::fault`](super::parameters::Status::fault) of its launch.
    pub lines: Vec<(u32, Record)>,
    /// Later lines did not fit.
    pub overflowed: bool,
}

/// The fault in the record at the start of `words`, if there is one, with the index of its thread.
pub(crate) fn fault(words: &[u32]) -> Option<(u32, Record)> {
    let thread = words.first()?.checked_sub(1)?;
    Some((thread, record(words)?.1))
}

/// `words` is the whole log, with its cursor.
pub(crate) fn log(words: &[u32]) -> Log {
    let end = words.first().map_or(0, |&cursor| 1 + cursor as usize);
    let (mut at, mut lines) = (1, Vec::new());
    while at < end {
        // A kernel writes each header that fits, so one whose values did not is seen to pass the end.
        let Some(line) = record(&words[at..]).filter(|line| line.1.values.len() == words[at + 2] as usize) else {
            break;
        };
        at += RECORD_HEADER_WORDS + 2 * line.1.values.len();
        lines.push(line);
    }
    Log { lines, overflowed: at < end }
}

fn record(words: &[u32]) -> Option<(u32, Record)> {
    let (&[tag, message, count], rest) = words.split_first_chunk::<RECORD_HEADER_WORDS>()?;
    let pairs = rest.chunks_exact(2).take(MAX_MESSAGE_VALUES.min(count as usize));
    let values = pairs.map(|pair| u64::from(pair[0]) | u64::from(pair[1]) << 32).collect();
    Some((tag, Record { message: message as usize, values }))
}
