//! Gathers commands into few submissions, since a submission costs far more than a dispatch.
//!
//! `write_buffer` takes effect before all of the next submission. So each dispatch of a batch has a
//! parameter slot of its own, and an upload to a buffer that the batch uses submits the batch first.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use super::errors::{Health, attempt};
use crate::Result;

/// A batch is submitted at this many commands, or this many threads and bytes, so that the GPU
/// works while the host goes on.
const MAX_COMMANDS: usize = 128;
const MAX_WORK: u64 = 1 << 20;

/// The host waits once it is this many submissions ahead, which bounds wgpu's memory.
const MAX_IN_FLIGHT: usize = 32;

const PARAMETER_BYTES: usize = 1 << 16;

/// Transfers go in pieces, so that a large tensor does not need as much staging memory again.
pub(super) const TRANSFER_BYTES: usize = 32 << 20;

/// A buffer, with the number of the last batch that used it.
pub(super) struct Tracked {
    pub buffer: wgpu::Buffer,
    last_batch: u64,
}

pub(super) struct Batch {
    pub device: wgpu::Device,
    pub health: Health,
    pub limits: wgpu::Limits,
    /// The uniform buffer that holds each dispatch's block, at a dynamic offset.
    pub parameters: wgpu::Buffer,
    queue: wgpu::Queue,
    number: u64,
    // The pass must end before its encoder, so it is declared first.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    blocks: Vec<u64>,
    commands: usize,
    work: u64,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
    readback: Option<wgpu::Buffer>,
}

impl Batch {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, id: &str) -> Result<Batch, String> {
        let health = Health::watch(&device, id);
        let parameters = create(&device, PARAMETER_BYTES, wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST)?;
        Ok(Batch {
            limits: device.limits(),
            device,
            health,
            parameters,
            queue,
            number: 1,
            pass: None,
            encoder: None,
            blocks: Vec::new(),
            commands: 0,
            work: 0,
            in_flight: VecDeque::new(),
            readback: None,
        })
    }

    /// A zeroed storage buffer, or why there is none.
    pub fn storage(&self, bytes: usize) -> Result<Tracked, String> {
        use wgpu::BufferUsages as Usages;
        if bytes as u64 > self.limits.max_buffer_size {
            return Err(format!("the device's largest buffer has {} bytes", self.limits.max_buffer_size));
        }
        let buffer = create(&self.device, bytes, Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST)?;
        Ok(Tracked { buffer, last_batch: 0 })
    }

    /// A storage buffer for the back end's own use.
    pub fn scratch(&self, bytes: usize) -> Result<Tracked> {
        self.storage(bytes).map_err(|reason| self.health.exhausted(bytes, reason))
    }

    /// Notes that the command which was just recorded uses a buffer.
    pub fn touch(&self, tracked: &mut Tracked) {
        tracked.last_batch = self.number;
    }

    /// For commands outside a compute pass.
    pub fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.commands += 1;
        self.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()))
    }

    /// Records a dispatch whose bind group has [`Batch::parameters`] as its one dynamic binding.
    pub fn dispatch(
        &mut self,
        pipeline: &wgpu::ComputePipeline,
        bindings: &wgpu::BindGroup,
        block: &[u64],
        [x, y, z]: [u32; 3],
    ) -> Result<()> {
        let alignment = (self.limits.min_uniform_buffer_offset_alignment as usize).div_ceil(8);
        if 8 * (self.blocks.len().next_multiple_of(alignment) + block.len()) > PARAMETER_BYTES {
            self.submit()?;
        }
        let slot = self.blocks.len().next_multiple_of(alignment);
        self.blocks.resize(slot, 0);
        self.blocks.extend_from_slice(block);
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.encoder().begin_compute_pass(&Default::default()).forget_lifetime(),
        };
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, bindings, &[8 * slot as u32]);
        pass.dispatch_workgroups(x, y, z);
        self.pass = Some(pass);
        self.commands += 1;
        Ok(())
    }

    /// The longest parameter block, in bytes.
    pub fn max_block(&self) -> usize {
        self.limits.max_uniform_buffer_binding_size.min(PARAMETER_BYTES as u64) as usize
    }

    /// Ends an operation of about so many threads or bytes, and submits if enough has gathered.
    pub fn pace(&mut self, work: u64) -> Result<()> {
        self.work += work;
        if self.commands >= MAX_COMMANDS || self.work >= MAX_WORK { self.submit() } else { self.health.check() }
    }

    /// Writes whole words, after all that has been recorded.
    pub fn write(&mut self, to: &Tracked, offset: usize, data: &[u8]) -> Result<()> {
        if to.last_batch == self.number {
            self.submit()?;
        }
        for (index, piece) in data.chunks(TRANSFER_BYTES).enumerate() {
            self.queue.write_buffer(&to.buffer, (offset + index * TRANSFER_BYTES) as u64, piece);
            self.commands += 1;
            self.pace(piece.len() as u64)?;
            if piece.len() == TRANSFER_BYTES {
                self.finish()?;
            }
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
            let health = self.health.clone();
            staging.map_async(wgpu::MapMode::Read, ..size as u64, move |mapped| {
                drop(mapped.map_err(|error| health.fail(error.to_string())));
            });
            self.finish()?;
            let mapped =
                staging.get_mapped_range(..size as u64).map_err(|error| self.health.fail(error.to_string()))?;
            let source = &mapped[skipped..skipped + piece.len()];
            // SAFETY: both slices have this length, and mapped memory is not the caller's.
            unsafe { piece.as_mut_ptr().copy_from_nonoverlapping(source.as_ptr().cast(), piece.len()) };
            drop(mapped);
            staging.unmap();
            self.readback = Some(staging);
        }
        Ok(())
    }

    fn take_readback(&mut self, bytes: usize) -> Result<wgpu::Buffer> {
        self.health.check()?;
        match self.readback.take() {
            Some(buffer) if buffer.size() >= bytes as u64 => Ok(buffer),
            _ => {
                let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
                create(&self.device, bytes.next_power_of_two().max(4096), usage)
                    .map_err(|reason| self.health.exhausted(bytes, reason))
            }
        }
    }

    fn submit(&mut self) -> Result<()> {
        self.health.check()?;
        if self.commands == 0 {
            return Ok(());
        }
        if !self.blocks.is_empty() {
            self.queue.write_buffer(&self.parameters, 0, bytemuck::cast_slice(&self.blocks));
            self.blocks.clear();
        }
        self.pass = None;
        self.in_flight.extend(self.queue.submit(self.encoder.take().map(wgpu::CommandEncoder::finish)));
        (self.number, self.commands, self.work) = (self.number + 1, 0, 0);
        if self.in_flight.len() > MAX_IN_FLIGHT {
            self.health.wait(&self.device, self.in_flight.pop_front())?;
        }
        self.health.check()
    }

    /// Submits, and waits until all is done.
    pub fn finish(&mut self) -> Result<()> {
        self.submit()?;
        self.in_flight.clear();
        self.health.wait(&self.device, None)
    }
}

fn create(device: &wgpu::Device, bytes: usize, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer, String> {
    let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
    attempt(device, || device.create_buffer(&descriptor))
}
