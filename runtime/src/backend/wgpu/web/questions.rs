//! Learns of faults and printed lines without a wait.
//!
//! To ask is to copy the status buffer aside and clear it, which frees it for the next launches at
//! once. The copy is read when it arrives, and the answer is kept until the queue takes it.

use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::backend::Answer;
use crate::backend::gpu::{Reports, STATUS_BYTES, StatusBuffer};
use crate::backend::wgpu::memory::Memory;
use crate::descriptor::Kernel;
use crate::device::{DROPPED, DeviceInfo, lock, print_faults};
use crate::{Error, Result};

/// Copies arrive only when the page yields, so this bounds the memory of one that never does.
const MAX_AWAITED_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(in crate::backend::wgpu) struct Questions {
    /// The launches that have been watched since the last question.
    watched: usize,
    /// One of them has the print log.
    prints: bool,
    inbox: Arc<Mutex<Inbox>>,
}

#[derive(Default)]
struct Inbox {
    answers: Vec<Answer>,
    awaited_bytes: usize,
}

/// The last answers come after the device has gone.
impl Drop for Inbox {
    fn drop(&mut self) {
        let faults = self.answers.drain(..).filter_map(|(_, faults)| faults.ok()).flatten();
        print_faults(faults.map(|(_, fault)| fault), DROPPED);
    }
}

impl Questions {
    /// Sees to it that [`Reports::next`] need not wait for the print log.
    pub fn make_room(
        &mut self,
        kernel: &Kernel,
        reports: &mut Reports,
        memory: &mut Memory,
        info: &DeviceInfo,
    ) -> Result<()> {
        if lock(&self.inbox).awaited_bytes > MAX_AWAITED_BYTES {
            let reason = "too many launches have yet to report their faults and lines; await `synchronize_async`";
            return Err(Error::unsupported(kernel.name, info, reason));
        }
        if kernel.prints && self.prints {
            self.ask(reports, memory, drop);
        }
        Ok(())
    }

    /// Goes with each [`Reports::watch`].
    pub fn watch(&mut self, kernel: &Kernel) {
        self.watched += 1;
        self.prints |= kernel.prints;
    }

    /// Calls back when all work so far is done, and its lines are printed.
    pub fn ask(&mut self, reports: &mut Reports, memory: &mut Memory, done: impl FnOnce(Result<()>) + 'static) {
        let (watched, prints) = (mem::take(&mut self.watched), mem::take(&mut self.prints));
        if watched == 0 {
            // Unlike `onSubmittedWorkDone`, a read fails if the device has been lost.
            let any = memory.batch.parameters.clone();
            return memory.batch.read_later(&any, 0, 4, |read| done(read.map(drop)));
        }
        let (mut reports, inbox) = (mem::replace(reports, Reports::new()), self.inbox.clone());
        let bytes = if prints { STATUS_BYTES } else { 4 * reports.used_words() };
        lock(&inbox).awaited_bytes += bytes;
        let status = memory.status().expect("a watched launch has made the status buffer");
        let status = memory.buffer(status).clone();
        memory.batch.read_later(&status, 0, bytes, move |copy| {
            let faults = copy.and_then(|copy| reports.collect(&mut Snapshot(copy)));
            let result = faults.as_ref().map(drop).map_err(Error::clone);
            let mut inbox = lock(&inbox);
            inbox.answers.push((watched, faults));
            inbox.awaited_bytes -= bytes;
            drop(inbox);
            done(result);
        });
        // Only a device that has failed refuses this, and it runs nothing more.
        let _ = memory.zero_status(0..bytes / 4);
    }

    pub fn take_answers(&self) -> Vec<Answer> {
        mem::take(&mut lock(&self.inbox).answers)
    }
}

/// As much of the status buffer as its launches could write.
struct Snapshot<'a>(&'a [u8]);

impl StatusBuffer for Snapshot<'_> {
    fn read_status(&mut self, start: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let source = &self.0[4 * start..][..bytes.len()];
        bytes.iter_mut().zip(source).for_each(|(byte, &value)| _ = byte.write(value));
        Ok(())
    }

    /// The buffer itself was cleared when it was copied.
    fn zero_status(&mut self, _: Range<usize>) -> Result<()> {
        Ok(())
    }
}
