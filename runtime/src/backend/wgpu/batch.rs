//! Gathers commands into few submissions, since a submission costs far more than a dispatch.
//!
//! `write_buffer` takes effect before all of the next submission. So each dispatch of a batch has a
//! parameter slot of its own, and an upload to a buffer that the batch uses goes through a slot too,
//! or if it is large, submits the batch first.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use kernova_schedules::convention::BLOCK_BINDING;
use wgpu::BufferUsages as Usages;

use super::cost;
use super::errors::Health;
use super::pipeline::{Pipeline, Window};
use super::receipts::Receipts;
use crate::Result;

/// A batch is submitted at this many commands, or this many threads and bytes, so that the GPU
/// works while the host goes on.
const MAX_COMMANDS: usize = 128;
const MAX_WORK: u64 = 1 << 20;

/// A batch is submitted at this many operations, even while the user holds it back. They take a small GPU
/// some tens of milliseconds.
const MAX_OPERATIONS: u64 = 1 << 33;

/// And at this many compute passes. On Metal each takes up to three command buffers, and wgpu gives the
/// device up for lost at 4,096.
const MAX_PASSES: usize = 1000;

/// The limit on commands while the user holds the batch back.
const MAX_HELD_COMMANDS: usize = 4096;

/// The host waits once it is this many submissions ahead, which bounds wgpu's memory.
const MAX_IN_FLIGHT: usize = 32;

/// Room for a held batch, even where each slot is aligned to 256 bytes.
const PARAMETER_BYTES: usize = 256 * MAX_HELD_COMMANDS;

/// The most uniforms of one dispatch, which is what every WebGPU device allows at dynamic offsets.
pub(super) const MAX_UNIFORMS: usize = 8;

/// The largest upload that goes through a slot.
const MAX_STAGED: usize = 16 << 10;

/// Transfers go in pieces, so that a large tensor does not need as much staging memory again.
pub(super) const TRANSFER_BYTES: usize = 32 << 20;

/// A buffer, with the number of the last batch that used it.
pub(super) struct Tracked {
    pub buffer: wgpu::Buffer,
    /// It did not come from the user.
    pub is_ours: bool,
    last_batch: u64,
}

impl Tracked {
    pub fn new(buffer: wgpu::Buffer) -> Tracked {
        Tracked { buffer, is_ours: false, last_batch: 0 }
    }
}

pub(super) struct Batch {
    pub device: wgpu::Device,
    pub health: Health,
    pub limits: wgpu::Limits,
    /// The uniform buffer that holds each dispatch's block, at a dynamic offset.
    pub parameters: wgpu::Buffer,
    pub queue: wgpu::Queue,
    /// How many of the user's batches are open.
    pub holds: usize,
    number: u64,
    // The pass must end before its encoder, so it is declared first.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    blocks: Vec<u8>,
    commands: usize,
    passes: usize,
    work: u64,
    operations: u64,
    /// The last submission was made for its operations.
    pub was_heavy: bool,
    /// Present where wgpu does not tell of aborted work.
    pub receipts: Option<Receipts>,
    /// Bytes that wait in wgpu's staging memory for the next submission.
    uploaded: usize,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    readback: Option<wgpu::Buffer>,
}

impl Batch {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, health: Health) -> Result<Batch, String> {
        let parameters =
            create(&device, &health, PARAMETER_BYTES, Usages::UNIFORM | Usages::COPY_SRC | Usages::COPY_DST)?;
        let is_silent = device.adapter_info().backend == wgpu::Backend::Metal;
        let receipts = is_silent.then(|| Receipts::new(&device, &health)).transpose()?;
        Ok(Batch {
            limits: device.limits(),
            device,
            health,
            parameters,
            queue,
            holds: 0,
            number: 1,
            pass: None,
            encoder: None,
            blocks: Vec::new(),
            commands: 0,
            passes: 0,
            work: 0,
            operations: 0,
            was_heavy: false,
            receipts,
            uploaded: 0,
            in_flight: VecDeque::new(),
            readback: None,
        })
    }

    /// A zeroed storage buffer, or why there is none.
    pub fn storage(&self, bytes: usize) -> Result<Tracked, String> {
        // A size that overflowed has saturated, and 32 bits of that may be within the device's limit.
        let limit = self.limits.max_buffer_size.min(isize::MAX as u64);
        if bytes as u64 > limit {
            return Err(format!("the device's largest buffer has {limit} bytes"));
        }
        let buffer = create(&self.device, &self.health, bytes, Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST)?;
        Ok(Tracked { is_ours: true, ..Tracked::new(buffer) })
    }

    /// A storage buffer for the back end's own use.
    pub fn scratch(&self, bytes: usize) -> Result<Tracked> {
        self.storage(bytes).map_err(|reason| self.health.exhausted(bytes, reason))
    }

    /// Notes that the command which was just recorded uses a buffer.
    pub fn touch(&self, tracked: &mut Tracked) {
        tracked.last_batch = self.number;
    }

    /// A command that has not been submitted uses the buffer.
    pub fn uses(&self, tracked: &Tracked) -> bool {
        tracked.last_batch == self.number
    }

    /// For commands outside a compute pass.
    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.end_pass();
        self.commands += 1;
        self.receipts.iter_mut().for_each(Receipts::note_copy);
        self.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()))
    }

    fn begin_pass(&mut self, timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>) {
        self.end_pass();
        self.passes += 1;
        let encoder = self.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()));
        self.receipts.iter_mut().for_each(|receipts| receipts.end_copies(encoder));
        let pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        self.pass = Some(pass.forget_lifetime());
    }

    fn end_pass(&mut self) {
        if let (Some(mut pass), Some(receipts)) = (self.pass.take(), &mut self.receipts) {
            receipts.end_pass(&mut pass, self.number);
        }
    }

    /// Records a dispatch whose immediates are `block`, or whose uniforms are windows of it, bound to
    /// [`Batch::parameters`]. One that writes timestamps gets a pass of its own.
    pub fn dispatch(
        &mut self,
        pipeline: &Pipeline,
        bindings: &wgpu::BindGroup,
        block: &[u8],
        [x, y, z]: [u32; 3],
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) -> Result<()> {
        let slot = if pipeline.has_immediates { 0 } else { self.stage(block)? };
        let is_shared = timestamp_writes.is_none();
        if !is_shared || self.pass.is_none() {
            self.begin_pass(timestamp_writes);
        }
        let pass = self.pass.as_mut().expect("a pass has begun");
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, bindings, &[slot; MAX_UNIFORMS][..pipeline.uniforms]);
        if pipeline.has_immediates {
            pass.set_immediates(0, block);
        }
        pass.dispatch_workgroups(x, y, z);
        if !is_shared {
            self.end_pass();
        }
        self.commands += 1;
        Ok(())
    }

    /// Where the next command finds some bytes in [`Batch::parameters`].
    fn stage(&mut self, bytes: &[u8]) -> Result<u32> {
        let alignment = self.limits.min_uniform_buffer_offset_alignment as usize;
        if self.blocks.len().next_multiple_of(alignment) + bytes.len() > PARAMETER_BYTES {
            self.submit()?;
        }
        let slot = self.blocks.len().next_multiple_of(alignment);
        self.blocks.resize(slot, 0);
        self.blocks.extend_from_slice(bytes);
        Ok(slot as u32)
    }

    /// The binding of a parameter block of so many bytes.
    pub fn block(&self, bytes: usize) -> (u32, &wgpu::Buffer, Window) {
        (BLOCK_BINDING, &self.parameters, Window { start: 0, bytes })
    }

    /// The longest parameter block, in bytes.
    pub fn max_block(&self) -> usize {
        self.limits.max_uniform_buffer_binding_size.min(PARAMETER_BYTES as u64) as usize
    }

    /// Ends an operation of about so many threads or bytes, and submits if enough has gathered.
    pub fn pace(&mut self, work: u64) -> Result<()> {
        self.work = self.work.saturating_add(work);
        let is_full = match self.holds {
            0 => self.commands >= MAX_COMMANDS || self.work >= MAX_WORK,
            _ => self.commands >= MAX_HELD_COMMANDS,
        };
        let is_long = self.operations >= MAX_OPERATIONS || self.passes >= MAX_PASSES;
        if is_full || is_long { self.submit() } else { self.health.check() }
    }

    /// Like [`Batch::pace`], for a launch.
    pub fn pace_launch(&mut self, threads: u64, operations_of_each: u64) -> Result<()> {
        self.operations = self.operations.saturating_add(cost::of_launch(threads, operations_of_each));
        self.pace(threads)
    }

    /// Writes whole words, after all that has been recorded.
    pub fn write(&mut self, to: &Tracked, offset: usize, data: &[u8]) -> Result<()> {
        // With room to spare, staging cannot submit, which would leave `to` out of date.
        let can_stage = data.len() <= MAX_STAGED && self.blocks.len() + 2 * MAX_STAGED <= PARAMETER_BYTES;
        if self.uses(to) && !can_stage {
            self.submit()?;
        }
        if self.uses(to) && !data.is_empty() {
            let (slot, parameters) = (self.stage(data)?, self.parameters.clone());
            self.encoder().copy_buffer_to_buffer(
                &parameters,
                slot.into(),
                &to.buffer,
                offset as u64,
                data.len() as u64,
            );
            return self.pace(data.len() as u64);
        }
        for (index, piece) in data.chunks(TRANSFER_BYTES).enumerate() {
            let start = (offset + index * TRANSFER_BYTES) as u64;
            self.health.guard(&self.device, || self.queue.write_buffer(&to.buffer, start, piece))?;
            self.commands += 1;
            self.uploaded += piece.len();
            if self.uploaded >= TRANSFER_BYTES { self.finish()? } else { self.pace(piece.len() as u64)? }
        }
        Ok(())
    }

    /// Waits for the queue, and reads bytes from any offset.
    pub fn read(&mut self, from: &wgpu::Buffer, offset: usize, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        let skipped = offset % 4;
        for (index, piece) in data.chunks_mut(TRANSFER_BYTES - 4).enumerate() {
            let start = offset - skipped + index * (TRANSFER_BYTES - 4);
            let size = (skipped + piece.len()).next_multiple_of(4);
            let staging = self.take_readback(size)?;
            self.encoder().copy_buffer_to_buffer(from, start as u64, &staging, 0, size as u64);
            self.submit()?;
            self.health.start_mapping(&self.device, &staging, size as u64)?;
            self.finish()?;
            let mapped =
                staging.get_mapped_range(..size as u64).map_err(|error| self.health.fail(error.to_string()))?;
            let source = &mapped[skipped..skipped + piece.len()];
            // SAFETY: both slices have this length, and mapped memory is not the caller's.
            unsafe { piece.as_mut_ptr().copy_from_nonoverlapping(source.as_ptr().cast(), piece.len()) };
            drop(mapped);
            self.health.guard(&self.device, || staging.unmap())?;
            self.readback = Some(staging);
        }
        Ok(())
    }

    fn take_readback(&mut self, bytes: usize) -> Result<wgpu::Buffer> {
        self.health.check()?;
        match self.readback.take() {
            Some(buffer) if buffer.size() >= bytes as u64 => Ok(buffer),
            _ => {
                let usage = Usages::MAP_READ | Usages::COPY_DST;
                create(&self.device, &self.health, bytes.next_power_of_two().max(4096), usage)
                    .map_err(|reason| self.health.exhausted(bytes, reason))
            }
        }
    }

    pub fn submissions(&self) -> u64 {
        self.number - 1
    }

    pub fn submit(&mut self) -> Result<()> {
        self.health.check()?;
        if self.commands == 0 { Ok(()) } else { self.submit_anyway() }
    }

    fn submit_anyway(&mut self) -> Result<()> {
        let _span = tracing::trace_span!("submit", commands = self.commands).entered();
        if self.receipts.is_some() && self.pass.is_none() {
            self.begin_pass(None);
        }
        let (health, device) = (self.health.clone(), self.device.clone());
        let submitted = health.guard(&device, || {
            if !self.blocks.is_empty() {
                self.queue.write_buffer(&self.parameters, 0, &self.blocks);
                self.blocks.clear();
            }
            self.end_pass();
            if let (Some(receipts), Some(encoder)) = (&self.receipts, &mut self.encoder) {
                receipts.end_submission(&self.queue, encoder, self.number);
            }
            self.queue.submit(self.encoder.take().map(wgpu::CommandEncoder::finish))
        })?;
        // A browser does not number submissions, and bounds its own memory.
        if !cfg!(target_family = "wasm") {
            // A lost device raises no error, and its callback may be the user's.
            let dropped = || self.health.fail("wgpu dropped a submission".to_owned());
            self.in_flight.push_back(submitted.ok_or_else(dropped)?);
        }
        (self.number, self.commands, self.work, self.uploaded) = (self.number + 1, 0, 0, 0);
        (self.passes, self.operations, self.was_heavy) = (0, 0, self.operations >= MAX_OPERATIONS);
        if self.in_flight.len() > MAX_IN_FLIGHT {
            self.health.wait(&self.device, self.in_flight.pop_front())?;
        }
        self.health.check()
    }

    /// Like [`Batch::finish`]. Without the callback, only a submission shows that an idle device was lost.
    pub fn synchronize(&mut self) -> Result<()> {
        if !self.health.hears_of_loss {
            self.health.check().and_then(|()| self.submit_anyway())?;
        }
        self.finish()
    }

    /// Submits, and waits until all is done. In a browser it only submits, which is enough for those
    /// who wait to bound memory; no other caller is reached there.
    pub fn finish(&mut self) -> Result<()> {
        self.submit()?;
        if cfg!(target_family = "wasm") {
            return Ok(());
        }
        self.in_flight.clear();
        match &self.receipts {
            Some(receipts) => receipts.wait_and_check(&self.device, &self.health),
            None => self.health.wait(&self.device, None),
        }
    }
}

pub(super) fn create(
    device: &wgpu::Device,
    health: &Health,
    bytes: usize,
    usage: Usages,
) -> Result<wgpu::Buffer, String> {
    let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
    health.attempt(device, || device.create_buffer(&descriptor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use crate::backend::wgpu::memory::Memory;
    use crate::backend::{Backend, Span};
    use crate::device::lock;

    /// Fills a buffer four times and reads it, with receipts, while the commands of one fill are lost.
    fn read_after_losing(lost_step: Option<usize>) -> Option<Result<u8>> {
        let backend = crate::backend::wgpu::tests::backend()?;
        let span = Span { handle: backend.allocate(256).ok()?, offset: 0, bytes: 4 };
        let memory: &mut Memory = &mut lock(&backend.state).memory;
        memory.batch.receipts = Some(Receipts::new(&memory.batch.device, &memory.batch.health).unwrap());
        // A zero is a command outside a pass, and any other byte is a dispatch.
        for (step, byte) in [1, 0, 0, 2].into_iter().enumerate() {
            memory.fill(&[byte], span).unwrap();
            let batch = &mut memory.batch;
            if lost_step == Some(step) {
                // What has been recorded never runs, and as on Metal, all that follows does.
                batch.end_pass();
                batch.receipts.as_mut()?.end_copies(&mut batch.encoder.take()?);
            }
            batch.submit().unwrap();
        }
        let mut bytes = [MaybeUninit::new(9); 4];
        // SAFETY: the bytes were initialised above.
        Some(memory.download(span, &mut bytes).map(|()| unsafe { bytes[0].assume_init() }))
    }

    #[test]
    fn work_that_never_ran_makes_the_next_read_an_error() {
        let Some(whole) = read_after_losing(None) else { return };
        assert_eq!(whole, Ok(2));
        for step in 0..4 {
            let read = read_after_losing(Some(step));
            assert!(
                matches!(&read, Some(Err(Error::DeviceLost { reason, .. })) if reason.contains("aborted")),
                "{read:?}"
            );
        }
    }
}
