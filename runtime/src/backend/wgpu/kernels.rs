//! Loads kernels and records their dispatches.

use std::collections::HashMap;

use kernova_schedules::convention::{BLOCK_BINDING, FIRST_BUFFER_BINDING, STATUS_BINDING};

use super::adapters::storage_bindings;
use super::cache::PipelineCache;
use super::cost::Formula;
use super::memory::Memory;
use super::pipeline::{Pipeline, Shader, Slot, Window};
use super::probe::Probes;
use super::timer::Timer;
use crate::backend::gpu::{Programs, Reports, STATUS_BYTES, checked_source};
use crate::backend::{Dispatch, Handle, Outcome, Span};
use crate::device::DeviceInfo;
use crate::source::parameters::{self, Status};
use crate::source::{Extensions, Language};
use crate::{Error, Result};

/// A kernel forgets its bind groups when it has this many, as a walk over many tensors makes it.
const MAX_BIND_GROUPS: usize = 1024;

/// How generated WGSL declares its parameter block.
const UNIFORM_BLOCK: &str = "@group(0) @binding(0) var<uniform>";

struct Program {
    pipeline: Pipeline,
    has_status: bool,
    cost: Formula,
    /// For each buffer, whether the kernel reads it from a copy in the shared binding.
    pooled: Vec<bool>,
    /// Making a bind group costs more than the rest of a launch, and loops repeat theirs.
    bind_groups: HashMap<Vec<Bound>, wgpu::BindGroup>,
}

/// A binding number, and what is bound to it.
type Bound = (u32, Handle, Window);

pub(super) struct Kernels {
    programs: Programs<Program>,
    pub reports: Reports,
    #[cfg(target_family = "wasm")]
    pub questions: super::web::Questions,
    pub timer: Timer,
    pub cache: PipelineCache,
    pub probes: Probes,
    arguments: Arguments,
}

/// The arguments of the current launch. It is kept for its memory.
#[derive(Default)]
struct Arguments {
    bound: Vec<Bound>,
    buffers: Vec<parameters::Buffer>,
    /// Windows to copy into the shared binding, one after another.
    copies: Vec<Span>,
    block: Vec<u64>,
}

impl Kernels {
    pub fn new(cache: PipelineCache, extensions: Extensions) -> Kernels {
        Kernels {
            programs: Programs::new(),
            reports: Reports::new(),
            #[cfg(target_family = "wasm")]
            questions: Default::default(),
            timer: Timer::default(),
            cache,
            probes: Probes::new(extensions),
            arguments: Arguments::default(),
        }
    }

    /// Bind groups keep their buffers alive, and name them by handles that will be used again.
    pub fn forget(&mut self, handle: Handle) {
        for program in self.programs.iter_mut() {
            program.bind_groups.retain(|bound, _| bound.iter().all(|&(_, other, _)| other != handle));
        }
    }

    pub fn launch(&mut self, dispatch: &Dispatch<'_>, memory: &mut Memory, info: &DeviceInfo) -> Result<Outcome> {
        memory.batch.health.check()?;
        let program = self.programs.get(dispatch, || load(dispatch, &self.cache, &mut self.probes, memory, info))?;
        if dispatch.load_only {
            return Ok(Outcome::Clean);
        }
        let arguments = &mut self.arguments;
        arguments.place(dispatch, &program.pooled, memory, info)?;
        let mut status = Status::default();
        if program.has_status {
            #[cfg(target_family = "wasm")]
            self.questions.make_room(dispatch.kernel, &mut self.reports, memory, info)?;
            status = self.reports.next(dispatch.kernel, memory)?;
            arguments.bound.push((STATUS_BINDING, memory.status()?, Window { start: 0, bytes: STATUS_BYTES }));
        }
        let pool = arguments.gather(memory)?;
        let recorded = record(dispatch, program, arguments, status, memory, &mut self.timer, info);
        if let Some(pool) = pool {
            program.bind_groups.clear();
            memory.remove(pool);
        }
        recorded?;
        let threads = dispatch.launch.threads.iter().map(|&axis| u64::from(axis)).product();
        memory.batch.pace_launch(threads, program.cost.evaluate(&dispatch.launch))?;
        if !program.has_status {
            return Ok(Outcome::Clean);
        }
        self.reports.watch(dispatch.kernel, dispatch.launch.threads);
        #[cfg(target_family = "wasm")]
        self.questions.watch(dispatch.kernel);
        Ok(Outcome::Watched)
    }
}

fn load(
    dispatch: &Dispatch<'_>,
    cache: &PipelineCache,
    probes: &mut Probes,
    memory: &mut Memory,
    info: &DeviceInfo,
) -> Result<Program> {
    let source = loop {
        let source =
            checked_source(dispatch, Language::Wgsl, storage_bindings(&memory.batch.limits), probes.extensions, info)?;
        if probes.allow(&source, memory)? {
            break source;
        }
    };
    let (kernel, batch) = (dispatch.kernel, &memory.batch);
    // Immediates spare each launch a slot in a buffer, and the driver a new offset for the bindings.
    let block_bytes = parameters::bytes(kernel.buffers.len(), dispatch.launch.scalars.len());
    let is_immediate = batch.device.features().contains(wgpu::Features::IMMEDIATES)
        && batch.device.adapter_info().backend == wgpu::Backend::Vulkan
        && block_bytes <= batch.limits.max_immediate_size as usize;
    let (text, mut slots, immediate_bytes) = match is_immediate {
        true => (source.text.replacen(UNIFORM_BLOCK, "var<immediate>", 1), Vec::new(), block_bytes as u32),
        false => (source.text, vec![Slot::uniform(BLOCK_BINDING)], 0),
    };
    slots.extend(source.has_status.then_some(Slot::storage(STATUS_BINDING, true)));
    for ((binding, parameter), &pooled) in (FIRST_BUFFER_BINDING..).zip(kernel.buffers).zip(&source.pooled) {
        if !pooled {
            slots.push(Slot::storage(binding, parameter.writable));
        }
    }
    if source.pooled.contains(&true) {
        slots.push(Slot::storage(FIRST_BUFFER_BINDING + kernel.buffers.len() as u32, false));
    }
    let shader = Shader { text: &text, entry: source.entry, slots: &slots, immediate_bytes, is_trusted: true };
    let pipeline = cache.build(batch, &shader, dispatch.counters);
    batch.health.check()?;
    let pipeline = pipeline.map_err(|log| Error::Compile { kernel: kernel.name, device: info.id.clone(), log })?;
    let cost = Formula::parse(kernel.cost, kernel.spec_constants);
    Ok(Program { pipeline, has_status: source.has_status, cost, pooled: source.pooled, bind_groups: HashMap::new() })
}

impl Arguments {
    /// Decides where the kernel finds each buffer.
    fn place(&mut self, dispatch: &Dispatch<'_>, pooled: &[bool], memory: &Memory, info: &DeviceInfo) -> Result<()> {
        self.bound.clear();
        self.buffers.clear();
        self.copies.clear();
        let mut pool_bytes = 0;
        for (index, buffer) in dispatch.buffers.iter().enumerate() {
            let span = buffer.span;
            let (end, address) = if pooled[index] {
                let (window, lead) = Window::around(span.offset, span.bytes, 16);
                self.copies.push(Span { offset: window.start, bytes: window.bytes, ..span });
                pool_bytes += window.bytes;
                (pool_bytes, pool_bytes - window.bytes + lead)
            } else {
                let (window, lead) = memory.window(span);
                self.bound.push((FIRST_BUFFER_BINDING + index as u32, span.handle, window));
                (window.bytes, lead)
            };
            if end as u64 > info.limits.buffer_bytes {
                let (name, limit) = (dispatch.kernel.buffers[index].name, info.limits.buffer_bytes);
                let reason = format!("`{name}` needs a binding of {end} bytes, and the limit is {limit}");
                return Err(Error::unsupported(dispatch.kernel.name, info, reason));
            }
            self.buffers.push(parameters::Buffer { address: address as u64, bytes: span.bytes as u64 });
        }
        Ok(())
    }

    /// Copies the buffers for which the device has no binding left into a temporary one.
    fn gather(&mut self, memory: &mut Memory) -> Result<Option<Handle>> {
        if self.copies.is_empty() {
            return Ok(None);
        }
        let bytes = self.copies.iter().map(|copy| copy.bytes).sum();
        let handle = memory.insert(memory.batch.scratch(bytes)?);
        let mut offset = 0;
        for &copy in &self.copies {
            memory.copy(copy, Span { handle, offset, ..copy }).inspect_err(|_| memory.remove(handle))?;
            offset += copy.bytes;
        }
        self.bound.push((FIRST_BUFFER_BINDING + self.buffers.len() as u32, handle, Window { start: 0, bytes }));
        Ok(Some(handle))
    }
}

fn record(
    dispatch: &Dispatch<'_>,
    program: &mut Program,
    Arguments { bound, buffers, block, .. }: &mut Arguments,
    status: Status,
    memory: &mut Memory,
    timer: &mut Timer,
    info: &DeviceInfo,
) -> Result<()> {
    let mut parts = parameters::dispatches(dispatch.launch.groups, info.limits.dispatch_groups).enumerate().peekable();
    let bindings = match program.bind_groups.get(bound) {
        Some(bindings) => bindings,
        None => {
            let bytes = parameters::bytes(buffers.len(), dispatch.launch.scalars.len());
            let limit = memory.batch.max_block();
            if bytes > limit {
                let reason = format!("its arguments take {bytes} bytes, and the limit is {limit}");
                return Err(Error::unsupported(dispatch.kernel.name, info, reason));
            }
            if program.bind_groups.len() == MAX_BIND_GROUPS {
                program.bind_groups.clear();
            }
            let resources = bound.iter().map(|&(binding, handle, window)| (binding, memory.buffer(handle), window));
            let uniform = (!program.pipeline.has_immediates).then(|| memory.batch.block(bytes));
            let bindings = program.pipeline.bind(&memory.batch, resources.chain(uniform))?;
            program.bind_groups.entry(bound.clone()).or_insert(bindings)
        }
    };
    timer.around(dispatch.timed, &mut memory.batch, |batch, stamps| {
        while let Some((position, part)) = parts.next() {
            block.clear();
            parameters::write(block, &dispatch.launch, part, status, buffers);
            let writes = stamps.and_then(|stamps| stamps.writes(position == 0, parts.peek().is_none()));
            batch.dispatch(&program.pipeline, bindings, bytemuck::cast_slice(block), part.groups, writes)?;
        }
        Ok(())
    })?;
    bound.iter().for_each(|&(_, handle, _)| memory.touch(handle));
    Ok(())
}
