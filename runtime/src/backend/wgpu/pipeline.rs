//! Compiles WGSL, and binds buffers to the result.

use std::num::NonZeroU64;

use super::batch::Batch;
use super::errors::attempt;
use crate::source::parameters::BLOCK_BINDING;

/// A compute pipeline whose bindings are a parameter block and some storage buffers.
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

/// A storage binding that a shader declares.
pub(super) struct Slot {
    pub binding: u32,
    pub writable: bool,
}

/// The part of a buffer that is bound, which may start before the bytes that are wanted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Window {
    pub start: usize,
    pub bytes: usize,
}

impl Window {
    /// The window around some bytes, and where they start in it. Buffers are multiples of 16
    /// bytes, and never empty.
    pub fn around(offset: usize, bytes: usize, alignment: usize) -> (Window, usize) {
        if bytes == 0 {
            return (Window { start: 0, bytes: 16 }, 0);
        }
        let lead = offset % alignment.max(16);
        (Window { start: offset - lead, bytes: (lead + bytes).next_multiple_of(16) }, lead)
    }
}

impl Pipeline {
    /// Gives the compiler's or the driver's text if either refuses.
    pub fn new(device: &wgpu::Device, text: &str, entry: &str, slots: &[Slot]) -> Result<Pipeline, String> {
        // An automatic layout would drop the bindings that a kernel ignores.
        let layout_entry = |binding, ty, has_dynamic_offset| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None },
            count: None,
        };
        let mut entries = vec![layout_entry(BLOCK_BINDING, wgpu::BufferBindingType::Uniform, true)];
        entries.extend(slots.iter().map(|slot| {
            layout_entry(slot.binding, wgpu::BufferBindingType::Storage { read_only: !slot.writable }, false)
        }));
        let label = Some(entry);
        let checks = wgpu::ShaderRuntimeChecks { int_div_checks: true, ..wgpu::ShaderRuntimeChecks::unchecked() };
        let source = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(text.into()) };
        let mut details = Vec::new();
        let module = attempt(device, || {
            // SAFETY: the text checks each index that is not proven or vouched for by `unsafe` code.
            let module = unsafe { device.create_shader_module_trusted(source, checks) };
            details = pollster::block_on(module.get_compilation_info()).messages;
            module
        });
        // The error itself says only that the shader was refused.
        let module = module.map_err(|error| details.iter().fold(error, |log, detail| log + &detail.message))?;
        attempt(device, || {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: 0,
                })),
                module: &module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            });
            Pipeline { pipeline, layout }
        })
    }

    /// Binds a parameter block of so many bytes, and a window of a buffer for each slot.
    pub fn bind<'a>(
        &self,
        batch: &'a Batch,
        block_bytes: usize,
        buffers: impl Iterator<Item = (u32, &'a wgpu::Buffer, Window)>,
    ) -> wgpu::BindGroup {
        let block = (BLOCK_BINDING, &batch.parameters, Window { start: 0, bytes: block_bytes });
        let entries: Vec<_> = (std::iter::once(block).chain(buffers))
            .map(|(binding, buffer, window)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset: window.start as u64,
                    size: NonZeroU64::new(window.bytes as u64),
                }),
            })
            .collect();
        batch.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries: &entries,
        })
    }
}
