//! The buffers behind tensors, and transfers at any byte offset.
//!
//! wgpu moves only whole, aligned words. What it cannot move, a small shader does, which leaves the
//! neighbouring bytes of a word as they were.

use std::mem::MaybeUninit;
use std::ops::Range;

use kernova_schedules::convention::BLOCK_BINDING;

use super::batch::{Batch, Tracked};
use super::pipeline::{Pipeline, Shader, Slot, Window};
use crate::Result;
use crate::backend::gpu::{STATUS_BYTES, StatusBuffer};
use crate::backend::{Handle, Span};

/// Must match the shader. A device of the user's may have lowered its limits, so it is small.
const MOVE_GROUP_SIZE: usize = 32;

/// One dispatch moves at most this much, which stays within every device's limit on groups.
const MOVE_BYTES: usize = 4 << 20;

/// A larger buffer is bound in part, which keeps the offsets in shaders far from overflowing.
const MAX_WHOLE_BYTES: u64 = 1 << 30;

pub(super) struct Memory {
    pub batch: Batch,
    /// Indexed by handle.
    buffers: Vec<Option<Tracked>>,
    vacant: Vec<Handle>,
    status: Option<Handle>,
    mover: Option<Pipeline>,
}

impl Memory {
    pub fn new(batch: Batch) -> Memory {
        Memory { batch, buffers: Vec::new(), vacant: Vec::new(), status: None, mover: None }
    }

    pub fn insert(&mut self, tracked: Tracked) -> Handle {
        let handle = self.vacant.pop().unwrap_or_else(|| {
            self.buffers.push(None);
            Handle(self.buffers.len() as u64 - 1)
        });
        self.buffers[handle.0 as usize] = Some(tracked);
        handle
    }

    /// Takes a buffer of the user's, which has the usages of ours and at least a word, or says why not.
    pub fn adopt(&mut self, buffer: wgpu::Buffer) -> Result<Result<Handle, String>> {
        // A dispatch that binds one buffer twice, once for writing, would cost the whole batch.
        if self.buffers.iter().flatten().any(|tracked| tracked.buffer == buffer) {
            return Ok(Err("another tensor has this buffer already".to_owned()));
        }
        // So would a buffer that is mapped, destroyed or another device's. A copy of its own finds out.
        let (Batch { device, queue, health, .. }, target) = (&self.batch, self.batch.scratch(4)?);
        let copied = health.attempt(device, || {
            let mut encoder = device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(&buffer, 0, &target.buffer, 0, 4);
            queue.submit([encoder.finish()]);
        });
        Ok(copied
            .map(|()| self.insert(Tracked::new(buffer)))
            .map_err(|reason| format!("wgpu refuses the buffer: {reason}")))
    }

    /// wgpu keeps the buffer until the queue is done with it.
    pub fn remove(&mut self, handle: Handle) {
        self.buffers[handle.0 as usize] = None;
        self.vacant.push(handle);
    }

    /// Like [`Memory::remove`], for a buffer that no unsubmitted command uses.
    pub fn free(&mut self, handle: Handle) {
        let tracked = live(&self.buffers, handle);
        // A browser would keep the memory until its garbage collector happened to run.
        if cfg!(target_family = "wasm") && tracked.is_ours {
            tracked.buffer.destroy();
        }
        self.remove(handle);
    }

    pub fn submit_uses_of(&mut self, handle: Handle) -> Result<()> {
        if self.batch.uses(live(&self.buffers, handle)) { self.batch.submit() } else { Ok(()) }
    }

    pub fn buffer(&self, handle: Handle) -> &wgpu::Buffer {
        &live(&self.buffers, handle).buffer
    }

    /// Notes that the command which was just recorded uses a buffer.
    pub fn touch(&mut self, handle: Handle) {
        self.batch.touch(self.buffers[handle.0 as usize].as_mut().expect("the handle is live"));
    }

    /// What to bind for a span, and where the span starts in that. A whole buffer is preferred, so that
    /// all of its views, and all the tensors that get it from the pool, share their bind groups.
    pub fn window(&self, span: Span) -> (Window, usize) {
        let whole = self.buffer(span.handle).size() & !15;
        if whole <= self.batch.limits.max_storage_buffer_binding_size.min(MAX_WHOLE_BYTES) {
            return (Window { start: 0, bytes: whole as usize }, if span.bytes == 0 { 0 } else { span.offset });
        }
        Window::around(span.offset, span.bytes, self.batch.limits.min_storage_buffer_offset_alignment as usize)
    }

    /// The status buffer, which a device that meets no check never pays for.
    pub fn status(&mut self) -> Result<Handle> {
        if let Some(handle) = self.status {
            return Ok(handle);
        }
        let handle = self.insert(self.batch.scratch(STATUS_BYTES)?);
        Ok(*self.status.insert(handle))
    }

    pub fn upload(&mut self, data: &[u8], to: Span) -> Result<()> {
        let [head, words, tail] = split_at_words(to);
        let part = |part: Span| &data[part.offset - to.offset..][..part.bytes];
        self.batch.write(live(&self.buffers, to.handle), words.offset, part(words))?;
        self.repeat(part(head), head)?;
        self.repeat(part(tail), tail)
    }

    pub fn download(&mut self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.batch.read(&live(&self.buffers, from.handle).buffer, from.offset, data)
    }

    pub fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        if from.offset % 4 != to.offset % 4 {
            self.move_bytes(from, to)?;
            return self.batch.pace(to.bytes as u64);
        }
        let ([from_head, from_words, from_tail], [head, words, tail]) = (split_at_words(from), split_at_words(to));
        if words.bytes > 0 {
            let [source, target] = [from, to].map(|span| &live(&self.buffers, span.handle).buffer);
            let (start, offset, bytes) = (from_words.offset as u64, words.offset as u64, words.bytes as u64);
            self.batch.encoder().copy_buffer_to_buffer(source, start, target, offset, bytes);
            self.touch(from.handle);
            self.touch(to.handle);
        }
        self.move_bytes(from_head, head)?;
        self.move_bytes(from_tail, tail)?;
        self.batch.pace(to.bytes as u64)
    }

    pub fn fill(&mut self, pattern: &[u8], to: Span) -> Result<()> {
        if pattern.iter().any(|&byte| byte != 0) {
            self.repeat(pattern, to)?;
            return self.batch.pace(to.bytes as u64);
        }
        let [head, words, tail] = split_at_words(to);
        if words.bytes > 0 {
            let target = &live(&self.buffers, to.handle).buffer;
            self.batch.encoder().clear_buffer(target, words.offset as u64, Some(words.bytes as u64));
            self.touch(to.handle);
        }
        self.repeat(&[0], head)?;
        self.repeat(&[0], tail)?;
        self.batch.pace(to.bytes as u64)
    }

    /// Fills a span with the shader.
    fn repeat(&mut self, pattern: &[u8], to: Span) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        let mut padded = pattern.to_vec();
        padded.resize(pattern.len().next_multiple_of(16), 0);
        let source = self.batch.scratch(padded.len())?;
        self.batch.write(&source, 0, &padded)?;
        let handle = self.insert(source);
        let moved = self.move_bytes(Span { handle, offset: 0, bytes: pattern.len() }, to);
        self.remove(handle);
        moved
    }

    /// Runs the shader. The source is as long as the target, or is repeated to fill it.
    fn move_bytes(&mut self, from: Span, to: Span) -> Result<()> {
        let mut done = 0;
        while done < to.bytes {
            let phase = done % from.bytes;
            let period = (from.bytes - phase).min(MOVE_BYTES);
            let whole_runs = if period == from.bytes { MOVE_BYTES / period * period } else { period };
            let bytes = whole_runs.min(to.bytes - done);
            self.move_piece(
                Span { offset: from.offset + phase, bytes: period, ..from },
                Span { offset: to.offset + done, bytes, ..to },
            )?;
            done += bytes;
        }
        Ok(())
    }

    fn move_piece(&mut self, from: Span, to: Span) -> Result<()> {
        let ((source, run), (target, start)) = (self.window(from), self.window(to));
        let mover = match &mut self.mover {
            Some(mover) => mover,
            vacant => {
                let slots = [Slot::uniform(BLOCK_BINDING), Slot::storage(1, false), Slot::storage(2, true)];
                let shader = Shader {
                    text: include_str!("move_bytes.wgsl"),
                    entry: "move_bytes",
                    slots: &slots,
                    immediate_bytes: 0,
                    is_trusted: true,
                };
                let mover = Pipeline::new(&self.batch, &shader, None);
                vacant.insert(mover.map_err(|reason| self.batch.health.fail(reason))?)
            }
        };
        let block = [start as u64 | (to.bytes as u64) << 32, run as u64 | (from.bytes as u64) << 32];
        let buffers = [(1, from, source), (2, to, target)]
            .map(|(binding, span, window)| (binding, &live(&self.buffers, span.handle).buffer, window));
        let bindings = mover.bind(&self.batch, buffers.into_iter().chain([self.batch.block(size_of_val(&block))]))?;
        let groups = (start % 4 + to.bytes).div_ceil(4 * MOVE_GROUP_SIZE);
        self.batch.dispatch(mover, &bindings, bytemuck::cast_slice(&block), [groups as u32, 1, 1], None)?;
        self.touch(from.handle);
        self.touch(to.handle);
        Ok(())
    }
}

impl StatusBuffer for Memory {
    fn read_status(&mut self, start: usize, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let handle = self.status()?;
        self.download(Span { handle, offset: 4 * start, bytes: bytes.len() }, bytes)
    }

    fn zero_status(&mut self, words: Range<usize>) -> Result<()> {
        let handle = self.status()?;
        self.fill(&[0], Span { handle, offset: 4 * words.start, bytes: 4 * words.len() })
    }
}

fn live(buffers: &[Option<Tracked>], handle: Handle) -> &Tracked {
    buffers[handle.0 as usize].as_ref().expect("the handle is live")
}

/// The bytes before the first whole word, the whole words, and the bytes after them.
fn split_at_words(span: Span) -> [Span; 3] {
    let first = span.offset.next_multiple_of(4).min(span.end());
    let last = (span.end() / 4 * 4).max(first);
    [span.offset..first, first..last, last..span.end()].map(|part| Span {
        offset: part.start,
        bytes: part.len(),
        ..span
    })
}
