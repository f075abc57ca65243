//! Compiles WGSL, and binds buffers to the result.

use std::num::NonZeroU64;

use super::batch::Batch;
use crate::{Error, Result};

/// A compute pipeline whose bindings are buffers.
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    /// How many of them lie in the batch's buffer of parameters, at a dynamic offset.
    pub uniforms: usize,
    /// Its parameter block travels in the command itself.
    pub has_immediates: bool,
    layout: wgpu::BindGroupLayout,
}

pub(super) struct Shader<'a> {
    pub text: &'a str,
    pub entry: &'static str,
    pub slots: &'a [Slot],
    pub immediate_bytes: u32,
    /// It is ours, so it needs neither wgpu's checks nor zeros in its shared memory.
    pub is_trusted: bool,
}

/// A binding that a shader declares.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub binding: u32,
    pub ty: wgpu::BufferBindingType,
}

impl Slot {
    pub fn uniform(binding: u32) -> Slot {
        Slot { binding, ty: wgpu::BufferBindingType::Uniform }
    }

    pub fn storage(binding: u32, writable: bool) -> Slot {
        Slot { binding, ty: wgpu::BufferBindingType::Storage { read_only: !writable } }
    }

    pub fn is_uniform(&self) -> bool {
        self.ty == wgpu::BufferBindingType::Uniform
    }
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
    pub fn new(
        Batch { device, health, .. }: &Batch,
        shader: &Shader<'_>,
        cache: Option<&wgpu::PipelineCache>,
    ) -> Result<Pipeline, String> {
        let &Shader { text, entry, slots, immediate_bytes, is_trusted } = shader;
        let _among_others = super::DRIVERS.read();
        // An automatic layout would drop the bindings that a kernel ignores.
        let layout_entry = |slot: &Slot| wgpu::BindGroupLayoutEntry {
            binding: slot.binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: slot.ty,
                has_dynamic_offset: slot.is_uniform(),
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = slots.iter().map(layout_entry).collect();
        let label = Some(entry);
        let checks = match is_trusted {
            true => wgpu::ShaderRuntimeChecks { int_div_checks: true, ..wgpu::ShaderRuntimeChecks::unchecked() },
            false => wgpu::ShaderRuntimeChecks::checked(),
        };
        // Browsers demand this directive, and naga refuses it. Without a line break, line numbers hold.
        let is_enabled = cfg!(target_family = "wasm") && device.features().contains(wgpu::Features::SUBGROUP);
        let text = if is_enabled { format!("enable subgroups; {text}").into() } else { text.into() };
        let source = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(text) };
        let blame = move |device, log| Error::Compile { kernel: entry, device, log };
        let mut details = Vec::new();
        let module = health.attempt_as(device, blame, || {
            // SAFETY: a trusted text checks each index that is not proven or vouched for by `unsafe` code.
            let module = unsafe { device.create_shader_module_trusted(source, checks) };
            if !cfg!(target_family = "wasm") {
                details = pollster::block_on(module.get_compilation_info()).messages;
            }
            module
        });
        // Unlike a browser's, wgpu's error says only that the shader was refused.
        let module = module.map_err(|error| details.iter().fold(error, |log, detail| log + &detail.message))?;
        health.attempt_as(device, blame, || {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                    label,
                    bind_group_layouts: &[Some(&layout)],
                    immediate_size: immediate_bytes,
                })),
                module: &module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: !is_trusted,
                    ..Default::default()
                },
                cache,
            });
            let uniforms = slots.iter().filter(|slot| slot.is_uniform()).count();
            Pipeline { pipeline, uniforms, has_immediates: immediate_bytes > 0, layout }
        })
    }

    /// Binds a window of a buffer for each slot.
    pub fn bind<'a>(
        &self,
        batch: &'a Batch,
        buffers: impl Iterator<Item = (u32, &'a wgpu::Buffer, Window)>,
    ) -> Result<wgpu::BindGroup> {
        let entries: Vec<_> = buffers
            .map(|(binding, buffer, window)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset: window.start as u64,
                    size: NonZeroU64::new(window.bytes as u64),
                }),
            })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries };
        batch.health.guard(&batch.device, || batch.device.create_bind_group(&descriptor))
    }
}
