//! Loads and launches the user's own WGSL. wgpu checks its accesses, so nothing here is unsafe.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use naga::{AddressSpace, StorageAccess};
#[cfg(not(target_family = "wasm"))]
use wgpu::naga;

use super::batch::MAX_UNIFORMS;
use super::memory::Memory;
use super::pipeline::{Pipeline, Shader, Slot, Window};
use super::{State, Wgpu};
use crate::backend::Handle;
use crate::backend::gpu::{self, KernelArgument, Passed};
use crate::device::{Step, lock};
use crate::{Device, Error, Result};

/// The user's programs, by text and entry point. They stay until the device is dropped.
pub(super) type Handwritten = HashMap<(String, &'static str), Arc<Program>>;

pub(super) struct Program {
    pipeline: Pipeline,
    group_size: [u32; 3],
    variables: Vec<Variable>,
    /// The operations of one thread.
    cost: u64,
}

/// A buffer that the entry point uses.
struct Variable {
    name: String,
    slot: Slot,
    /// The size of its type, counting one element of an array of any length.
    bytes: usize,
}

/// A kernel in hand-written WGSL, loaded on one device.
///
/// ```no_run
/// use kernova::{Device, KernelArgument, Tensor, WgslKernel};
///
/// let source = "
///     @group(0) @binding(0) var<storage, read_write> x: array<u32>;
///     @compute @workgroup_size(64)
///     fn number(@builtin(global_invocation_id) id: vec3<u32>) { x[id.x] = id.x; }";
/// let device = Device::open("wgpu")?;
/// let mut x = Tensor::<u32>::zeros(&device, [64])?;
/// WgslKernel::compile(&device, source, "number")?.launch([1, 1, 1], &[KernelArgument::output(&mut x)])?;
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct WgslKernel {
    // A pipeline that outlived the device would close it outside the lock for that, so it is declared first.
    program: Arc<Program>,
    device: Device,
    entry: &'static str,
}

impl WgslKernel {
    /// Compiles the compute entry point `entry`, or finds it in the caches. It may use only buffers,
    /// all in `@group(0)`.
    pub fn compile(device: &Device, source: &str, entry: &str) -> Result<WgslKernel> {
        let entry = gpu::lasting(entry);
        let backend = Wgpu::of(device, entry)?;
        let refuse = |log| Error::Compile { kernel: entry, device: backend.info.id.clone(), log };
        let State { kernels, memory, handwritten } = &mut *lock(&backend.state);
        let program = match handwritten.entry((source.to_owned(), entry)) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(vacant) => {
                let _span = tracing::debug_span!("load", kernel = entry).entered();
                gpu::dump(entry, "wgsl", source);
                let (group_size, variables) = reflect(source, entry).map_err(refuse)?;
                let slots: Vec<_> = variables.iter().map(|variable| variable.slot).collect();
                let shader = Shader { text: source, entry, slots: &slots, immediate_bytes: 0, is_trusted: false };
                let pipeline = kernels.cache.build(&memory.batch, &shader, &device.queue.counters);
                memory.batch.health.check()?;
                let (pipeline, cost) = (pipeline.map_err(refuse)?, super::cost::of_source(source));
                vacant.insert(Arc::new(Program { pipeline, group_size, variables, cost }))
            }
        };
        Ok(WgslKernel { device: device.clone(), entry, program: program.clone() })
    }

    /// Queues a grid of workgroups. An empty one does nothing.
    ///
    /// Argument *n* goes to `@binding(n)`: a value to a `var<uniform>`, and a tensor to a
    /// `var<storage>`. Those that the entry point does not use are ignored. A view must start at a
    /// multiple of the device's `min_storage_buffer_offset_alignment`, which is at most 256 bytes.
    /// One that is written must end with a 4-byte word, or with its tensor.
    pub fn launch(&self, groups: [u32; 3], arguments: &[KernelArgument<'_>]) -> Result<()> {
        let (backend, Program { pipeline, group_size, cost, .. }) =
            (Wgpu::of(&self.device, self.entry)?, &*self.program);
        gpu::run(
            &self.device,
            Step { kernel: self.entry, schedule: None, id: None, groups, group_size: *group_size },
            arguments,
            |timed| {
                let State { kernels, memory, .. } = &mut *lock(&backend.state);
                let Bindings { block, windows } = self.place(arguments, memory)?;
                let resources = windows.iter().map(|&(binding, handle, window)| {
                    (binding, handle.map_or(&memory.batch.parameters, |handle| memory.buffer(handle)), window)
                });
                let bindings = pipeline.bind(&memory.batch, resources)?;
                kernels.timer.around(timed, &mut memory.batch, |batch, stamps| {
                    batch.dispatch(
                        pipeline,
                        &bindings,
                        &block,
                        groups,
                        stamps.and_then(|stamps| stamps.writes(true, true)),
                    )
                })?;
                windows.iter().filter_map(|&(_, handle, _)| handle).for_each(|handle| memory.touch(handle));
                let threads = groups.iter().chain(group_size).fold(1u64, |all, &axis| all.saturating_mul(axis.into()));
                memory.batch.pace_launch(threads, *cost)
            },
        )
    }

    /// Checks all that wgpu would, since it finds a mistake only when it must drop the whole batch.
    fn place(&self, arguments: &[KernelArgument<'_>], memory: &Memory) -> Result<Bindings> {
        let (mut bindings, limits) = (Bindings::default(), &memory.batch.limits);
        for Variable { name, slot, bytes: least } in &self.program.variables {
            let wrong = |problem: String| {
                Error::invalid_argument(self.entry, format!("`{name}`, at binding {}, {problem}", slot.binding))
            };
            let too_large = |bytes, limit| {
                let reason = format!("`{name}` needs a binding of {bytes} bytes, and the limit is {limit}");
                Error::unsupported(self.entry, self.device.info(), reason)
            };
            let (handle, window) = match (slot.ty, arguments.get(slot.binding as usize).map(|argument| &argument.0)) {
                (_, None) => return Err(wrong(format!("has no argument: there are {}", arguments.len()))),
                (wgpu::BufferBindingType::Uniform, Some(Passed::Value(value))) => {
                    // WGSL may pad the end of a struct where Rust does not.
                    if !(value.len()..=value.len().next_multiple_of(16)).contains(least) {
                        return Err(wrong(format!("has {least} bytes, but the value has {}", value.len())));
                    }
                    let start =
                        bindings.block.len().next_multiple_of(limits.min_uniform_buffer_offset_alignment as usize);
                    bindings.block.resize(start, 0);
                    bindings.block.extend_from_slice(value);
                    bindings.block.resize(start + least.next_multiple_of(16), 0);
                    if bindings.block.len() > memory.batch.max_block() {
                        return Err(too_large(bindings.block.len() as u64, memory.batch.max_block() as u64));
                    }
                    (None, Window { start, bytes: least.next_multiple_of(16) })
                }
                (wgpu::BufferBindingType::Storage { read_only }, Some(Passed::Tensor { region, writable })) => {
                    let (start, alignment) = (region.span.offset, limits.min_storage_buffer_offset_alignment as usize);
                    let bytes = region.span.bytes.next_multiple_of(4);
                    if !read_only && !writable {
                        return Err(wrong("is `read_write`, so it needs `KernelArgument::output`".to_owned()));
                    } else if !read_only && bytes > region.span.bytes && !region.ends_tensor {
                        // Bindings are whole words, so the kernel could write the elements after it.
                        return Err(wrong("gets a view that ends inside a 4-byte word".to_owned()));
                    } else if bytes < *least {
                        return Err(wrong(format!(
                            "needs at least {least} bytes, but the tensor has {}",
                            region.span.bytes
                        )));
                    } else if !start.is_multiple_of(alignment) {
                        return Err(wrong(format!(
                            "gets a view at byte {start}, which is not a multiple of {alignment}"
                        )));
                    } else if bytes as u64 > limits.max_storage_buffer_binding_size {
                        return Err(too_large(bytes as u64, limits.max_storage_buffer_binding_size));
                    }
                    (Some(region.span.handle), Window { start, bytes })
                }
                (_, Some(Passed::Value(_))) => return Err(wrong("is in storage, so it needs a tensor".to_owned())),
                (_, Some(Passed::Tensor { .. })) => return Err(wrong("is uniform, so it needs a value".to_owned())),
            };
            bindings.windows.push((slot.binding, handle, window));
        }
        Ok(bindings)
    }
}

#[derive(Default)]
struct Bindings {
    /// The values, each aligned.
    block: Vec<u8>,
    /// A binding number, and a window of a tensor or else of the block.
    windows: Vec<(u32, Option<Handle>, Window)>,
}

/// The group size and the buffers of an entry point.
fn reflect(source: &str, entry: &str) -> Result<([u32; 3], Vec<Variable>), String> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let module = naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = info.map_err(|error| error.emit_to_string(source))?;
    let position = (module.entry_points.iter())
        .position(|point| point.name == entry && point.stage == naga::ShaderStage::Compute)
        .ok_or_else(|| format!("the source has no `@compute` function `{entry}`"))?;
    let mut variables = Vec::new();
    for (handle, variable) in module.global_variables.iter() {
        let Some(resource) = variable.binding.filter(|_| !info.get_entry_point(position)[handle].is_empty()) else {
            continue;
        };
        let name = variable.name.clone().unwrap_or_default();
        let slot = match variable.space {
            _ if resource.group != 0 => return Err(format!("`{name}` is in group {}, not group 0", resource.group)),
            AddressSpace::Uniform => Slot::uniform(resource.binding),
            AddressSpace::Storage { access } => Slot::storage(resource.binding, access.contains(StorageAccess::STORE)),
            _ => return Err(format!("`{name}` is not a buffer")),
        };
        variables.push(Variable { name, slot, bytes: module.types[variable.ty].inner.size(module.to_ctx()) as usize });
    }
    if variables.iter().filter(|variable| variable.slot.is_uniform()).count() > MAX_UNIFORMS {
        return Err(format!("it has over {MAX_UNIFORMS} uniforms; gather them in a struct"));
    }
    Ok((module.entry_points[position].workgroup_size, variables))
}

impl fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WgslKernel").field("entry", &self.entry).field("device", &self.device).finish_non_exhaustive()
    }
}
