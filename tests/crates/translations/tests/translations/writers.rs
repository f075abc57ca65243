//! Runs naga's writers as wgpu-hal 31 runs them for Kernova's pipelines.
//!
//! The options are those of `load_shader` and `create_pipeline_layout` in its `metal` and `dx12` back
//! ends, for a trusted module: no bounds checks, no bounds on loops and no zeros in shared memory.

use naga::back::{hlsl, msl};
use naga::valid::ModuleInfo;
use naga::{AddressSpace, Module, ResourceBinding, ShaderStage, StorageAccess};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Uniform,
    Read,
    Write,
}

/// The buffers of a module, in the order of its pipeline's layout.
pub fn buffers(module: &Module) -> Vec<(ResourceBinding, Access)> {
    let buffers = module.global_variables.iter().filter_map(|(_, global)| {
        let access = match global.space {
            AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => Access::Write,
            AddressSpace::Storage { .. } => Access::Read,
            _ => Access::Uniform,
        };
        Some((global.binding?, access))
    });
    let mut buffers = Vec::from_iter(buffers);
    buffers.sort_by_key(|&(binding, _)| binding);
    buffers
}

pub fn msl(module: &Module, info: &ModuleInfo, lang_version: (u8, u8)) -> Result<String, String> {
    let (entry, buffers) = (&module.entry_points[0].name, buffers(module));
    let targets = buffers.iter().zip(0..).map(|(&(binding, access), slot)| {
        (binding, msl::BindTarget { buffer: Some(slot), mutable: access == Access::Write, ..Default::default() })
    });
    let resources = msl::EntryPointResources {
        resources: targets.collect(),
        immediates_buffer: None,
        sizes_buffer: Some(buffers.len() as u8),
    };
    let options = msl::Options {
        lang_version,
        per_entry_point_map: [(entry.clone(), resources)].into(),
        inline_samplers: Vec::new(),
        spirv_cross_compatibility: false,
        fake_missing_bindings: false,
        bounds_check_policies: Default::default(),
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        task_dispatch_limits: None,
        mesh_shader_primitive_indices_clamp: false,
        emit_int_div_checks: true,
        ray_query_initialization_tracking: false,
    };
    let pipeline = msl::PipelineOptions {
        entry_point: Some((ShaderStage::Compute, entry.clone())),
        vertex_pulling_transform: true,
        ..Default::default()
    };
    let (text, written) = msl::write_string(module, info, &options, &pipeline).map_err(|error| error.to_string())?;
    written.entry_point_names[0].as_ref().map(|_| text).map_err(ToString::to_string)
}

pub fn hlsl(module: &Module, info: &ModuleInfo, shader_model: hlsl::ShaderModel) -> Result<String, String> {
    // Each kind of access has registers of its own.
    let mut registers = [0; 3];
    let mut next = |access: Access| {
        registers[access as usize] += 1;
        hlsl::BindTarget { register: registers[access as usize] - 1, ..Default::default() }
    };
    let targets = buffers(module).into_iter().map(|(binding, access)| {
        (binding, hlsl::BindTarget { restrict_indexing: access == Access::Uniform, ..next(access) })
    });
    let options = hlsl::Options {
        shader_model,
        binding_map: targets.collect(),
        fake_missing_bindings: false,
        special_constants_binding: Some(next(Access::Uniform)),
        zero_initialize_workgroup_memory: false,
        restrict_indexing: false,
        force_loop_bounding: false,
        task_dispatch_limits: None,
        mesh_shader_primitive_indices_clamp: false,
        ray_query_initialization_tracking: false,
        ..Default::default()
    };
    let entry_point = Some((ShaderStage::Compute, module.entry_points[0].name.clone()));
    let (pipeline, mut text) = (hlsl::PipelineOptions { entry_point, multisampled: false }, String::new());
    let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(module, info, None);
    written
        .map_err(|error| error.to_string())?
        .entry_point_names
        .remove(0)
        .map(|_| text)
        .map_err(|error| error.to_string())
}
