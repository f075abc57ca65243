//! Proves that submitted work has run.
//!
//! Metal may abort a command buffer, as its watchdog does, and go on with the next; wgpu 31 reports
//! both as done. wgpu makes a command buffer of each compute pass, of the copies between two passes,
//! and of a submission's uploads. So each of those has a part in a running sum on the device, which
//! every wait compares with the host's. The sum moves between two buffers, so that a copy can carry it.

use wgpu::BufferUsages as Usages;

use super::batch::create;
use super::errors::Health;
use crate::Result;

const SHADER: &str = "
@group(0) @binding(0) var<uniform> submission: u32;
@group(0) @binding(1) var<storage> old_sum: u32;
@group(0) @binding(2) var<storage, read_write> new_sum: u32;

@compute @workgroup_size(1)
fn add_receipt() {
    new_sum = old_sum + submission;
}";

pub(super) struct Receipts {
    pipeline: wgpu::ComputePipeline,
    /// Each buffer for the sum, with the bindings that move it to the other.
    sums: [(wgpu::Buffer, wgpu::BindGroup); 2],
    /// Which of them has it.
    holder: usize,
    /// The number of the current submission, which comes with its uploads.
    submission: wgpu::Buffer,
    readback: wgpu::Buffer,
    expected: u32,
    /// There has been a command outside a pass since the last pass.
    has_copies: bool,
}

impl Receipts {
    pub fn new(device: &wgpu::Device, health: &Health) -> Result<Receipts, String> {
        let buffer = |usage| create(device, health, 16, usage | Usages::COPY_DST);
        let (submission, readback) = (buffer(Usages::UNIFORM)?, buffer(Usages::MAP_READ)?);
        let [first, second] = [(); 2].map(|()| buffer(Usages::STORAGE | Usages::COPY_SRC));
        let (first, second) = (first?, second?);
        health.attempt(device, || {
            let source = wgpu::ShaderSource::Wgsl(SHADER.into());
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let layout = &pipeline.get_bind_group_layout(0);
            let sums = [(&first, &second), (&second, &first)].map(|(old, new)| {
                let entries = &[(0, &submission), (1, old), (2, new)]
                    .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
                (old.clone(), device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries }))
            });
            Receipts { pipeline, sums, holder: 0, submission, readback, expected: 0, has_copies: false }
        })
    }

    pub fn note_copy(&mut self) {
        self.has_copies = true;
    }

    /// Comes before each pass. If this copy is lost, the next pass starts from an older sum.
    pub fn end_copies(&mut self, encoder: &mut wgpu::CommandEncoder) {
        if std::mem::take(&mut self.has_copies) {
            encoder.copy_buffer_to_buffer(&self.sums[self.holder].0, 0, &self.sums[self.holder ^ 1].0, 0, 4);
            self.holder ^= 1;
        }
    }

    pub fn end_pass(&mut self, pass: &mut wgpu::ComputePass<'_>, submission: u64) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.sums[self.holder].1, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        self.holder ^= 1;
        self.expected = self.expected.wrapping_add(submission as u32);
    }

    /// Comes right after a pass, so that the two buffers never hold the same sum when copies begin.
    pub fn end_submission(&self, queue: &wgpu::Queue, encoder: &mut wgpu::CommandEncoder, submission: u64) {
        queue.write_buffer(&self.submission, 0, &(submission as u32).to_le_bytes());
        encoder.copy_buffer_to_buffer(&self.sums[self.holder].0, 0, &self.readback, 0, 4);
    }

    /// Waits for all submissions. All that has been recorded is among them.
    pub fn wait_and_check(&self, device: &wgpu::Device, health: &Health) -> Result<()> {
        health.start_mapping(device, &self.readback, 4)?;
        health.wait(device, None)?;
        let mapped = self.readback.get_mapped_range(..4).map_err(|error| health.fail(error.to_string()))?;
        let is_complete = *mapped == self.expected.to_le_bytes();
        drop(mapped);
        health.guard(device, || self.readback.unmap())?;
        if is_complete {
            return Ok(());
        }
        Err(health.fail("the GPU aborted some of its work, as it does when a kernel runs for too long".to_owned()))
    }
}
