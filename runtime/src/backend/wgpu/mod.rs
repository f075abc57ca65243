//! Vulkan, Metal, DirectX 12 and WebGPU, through wgpu.
//!
//! Each tensor has a buffer of its own, since one dispatch cannot both read and write a buffer
//! through different bindings, even at disjoint offsets.

mod adapters;
mod batch;
mod cache;
mod cost;
mod errors;
mod handwritten;
mod interop;
mod kernels;
mod memory;
mod pipeline;
mod probe;
mod receipts;
mod timer;
#[cfg(target_family = "wasm")]
pub(crate) mod web;

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use batch::Batch;
use cache::PipelineCache;
use errors::Health;
use handwritten::Handwritten;
pub use handwritten::WgslKernel;
use kernels::Kernels;
use memory::Memory;

use super::{AllocationError, Backend, Dispatch, Handle, Outcome, Span, gpu};
use crate::descriptor::Kernel;
use crate::device::{DeviceInfo, Listing, lock};
use crate::{Clock, Device, Error, Options, Result};

/// NVIDIA's Vulkan driver has hung while two threads opened devices, for a cause that is not proven. So opening and
/// closing take this lock to write, and compiling takes it to read. It guards no data, so poison is harmless.
static DRIVERS: RwLock<()> = RwLock::new(());

struct Wgpu {
    info: DeviceInfo,
    state: ManuallyDrop<Mutex<State>>,
}

struct State {
    kernels: Kernels,
    handwritten: Handwritten,
    memory: Memory,
}

/// Every adapter that gives right results, hardware first.
pub(crate) fn list() -> Listing {
    let usable = adapters::all().iter().take_while(|adapter| adapters::check_driver(&adapter.get_info()).is_ok());
    let listed: Vec<_> =
        usable.enumerate().map(|(position, adapter)| adapters::describe(adapter, position, false)).collect();
    let vendors: Vec<_> = listed.iter().map(|info| info.vendor).collect();
    let missing = adapters::missing_driver(Path::new("/sys/class/drm"), &vendors);
    listed.into_iter().map(Ok).chain(missing.map(Err)).collect()
}

/// Opens a numbered adapter of `wgpu`, `vulkan`, `metal` or `dx12`, or says why not.
pub(crate) fn open(kind: &str, index: usize, options: &Options) -> Result<Device, String> {
    let backend = Wgpu::listed(adapters::find(kind, index)?, options)?;
    Ok(Device::new(backend.info.clone(), backend, options))
}

impl Wgpu {
    fn listed(position: usize, options: &Options) -> Result<Wgpu, String> {
        let _alone = DRIVERS.write();
        pollster::block_on(Wgpu::new(&adapters::all()[position], position, options))
    }

    async fn new(adapter: &wgpu::Adapter, position: usize, options: &Options) -> Result<Wgpu, String> {
        let info = adapters::describe(adapter, position, options.webgpu_baseline);
        let (required_features, required_limits) = adapters::capabilities(adapter, options.webgpu_baseline);
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("kernova"),
            required_features,
            required_limits,
            // SAFETY: the one such feature is cooperative matrices, which a probe tries before any kernel uses them.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            // Tensors are pooled already, so wgpu need not reserve large blocks ahead of them.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = adapter.request_device(&descriptor).await.map_err(|error| error.to_string())?;
        let health = Health::watch(&device, &info.id);
        Wgpu::on(device, queue, info, health, options)
    }

    fn on(
        device: wgpu::Device,
        queue: wgpu::Queue,
        info: DeviceInfo,
        health: Health,
        options: &Options,
    ) -> Result<Wgpu, String> {
        adapters::check_driver(&device.adapter_info())?;
        let kernels = Kernels::new(PipelineCache::new(&device, options.disk_cache.as_ref()), info.extensions);
        let memory = Memory::new(Batch::new(device, queue, health)?);
        Ok(Wgpu {
            info,
            state: ManuallyDrop::new(Mutex::new(State { kernels, handwritten: Handwritten::new(), memory })),
        })
    }

    fn of<'a>(device: &'a Device, operation: &'static str) -> Result<&'a Wgpu> {
        device.queue.backend_as().ok_or_else(|| Error::unsupported(operation, device.info(), "it needs a wgpu device"))
    }
}

impl Drop for Wgpu {
    fn drop(&mut self) {
        let _alone = DRIVERS.write();
        // SAFETY: nothing uses it again.
        unsafe { ManuallyDrop::drop(&mut self.state) };
    }
}

impl Backend for Wgpu {
    fn is_asynchronous(&self) -> bool {
        true
    }

    fn has_matrices(&self) -> bool {
        let State { kernels, memory, .. } = &mut *lock(&self.state);
        // The launch that follows reports a failure of the device.
        kernels.probes.has_matrices(memory).unwrap_or(false)
    }

    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError> {
        let memory = &mut lock(&self.state).memory;
        let tracked = memory.batch.storage(bytes).or_else(|_| {
            // Freed buffers give their memory back only once the queue is done with them.
            memory.batch.finish().map_err(AllocationError::Failed)?;
            memory.batch.storage(bytes).map_err(AllocationError::Exhausted)
        })?;
        memory.batch.health.check().map_err(AllocationError::Failed)?;
        Ok(memory.insert(tracked))
    }

    unsafe fn free(&self, handle: Handle, _: usize) {
        let state = &mut *lock(&self.state);
        // The user may go on with a buffer that was theirs. The next call reports a failure.
        let _ = state.memory.submit_uses_of(handle);
        state.kernels.forget(handle);
        state.memory.free(handle);
    }

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        lock(&self.state).memory.upload(data, to)
    }

    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        lock(&self.state).memory.download(from, data)
    }

    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        lock(&self.state).memory.copy(from, to)
    }

    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        lock(&self.state).memory.fill(pattern, to)
    }

    fn group_size(&self, _: &Kernel, grid: [u32; 3]) -> [u32; 3] {
        gpu::open_group_size(grid, &self.info.limits)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Outcome> {
        let State { kernels, memory, .. } = &mut *lock(&self.state);
        kernels.launch(dispatch, memory, &self.info)
    }

    fn finish(&self) -> Result<Vec<(usize, Error)>> {
        let State { kernels, memory, .. } = &mut *lock(&self.state);
        if kernels.reports.is_empty() {
            memory.batch.synchronize().map(|()| Vec::new())
        } else {
            kernels.reports.collect(memory)
        }
    }

    #[cfg(not(target_family = "wasm"))]
    fn drain(&self) -> Result<()> {
        let (device, health, was_heavy) = {
            let batch = &lock(&self.state).memory.batch;
            (batch.device.clone(), batch.health.clone(), batch.was_heavy)
        };
        // A submission may block until the one before it is done, as on lavapipe, and it holds the lock.
        if was_heavy {
            health.wait(&device, None)?;
        }
        self.flush()?;
        health.wait(&device, None)
    }

    #[cfg(target_family = "wasm")]
    fn deferred(&self) -> Option<&dyn super::Deferred> {
        Some(self)
    }

    fn clock(&self) -> Clock {
        timer::clock(&lock(&self.state).memory.batch.device)
    }

    fn take_times(&self) -> Result<Vec<Range<Duration>>> {
        let State { kernels, memory, .. } = &mut *lock(&self.state);
        kernels.timer.take_times(&mut memory.batch)
    }

    fn begin_batch(&self) {
        lock(&self.state).memory.batch.holds += 1;
    }

    fn end_batch(&self) -> Result<()> {
        let batch = &mut lock(&self.state).memory.batch;
        batch.holds -= 1;
        if batch.holds == 0 { batch.submit() } else { Ok(()) }
    }

    fn flush(&self) -> Result<()> {
        lock(&self.state).memory.batch.submit()
    }

    fn submissions(&self) -> u64 {
        lock(&self.state).memory.batch.submissions()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tensor;
    use crate::descriptor::{GroupSize, Parameter};
    use crate::launch::{launch, output};
    use crate::source::{Language, Sources};

    pub fn backend() -> Option<Wgpu> {
        let position = adapters::find("wgpu", 0);
        assert!(position.is_ok() || std::env::var_os("KERNOVA_REQUIRE_DEVICES").is_none(), "{position:?}");
        Some(Wgpu::listed(position.ok()?, &Options::default()).unwrap())
    }

    #[test]
    fn a_refused_shader_then_a_read_gives_an_error_and_never_old_data() {
        const BROKEN: Kernel = Kernel {
            name: "broken",
            id: std::any::TypeId::of::<()>,
            whole_groups: false,
            group_size: GroupSize::Open,
            buffers: &[Parameter { name: "out", writable: true }],
            types: &[],
            spec_constants: &[],
            tables: &[],
            messages: &[],
            has_kept_checks: false,
            fault_values: 0,
            prints: false,
            cost: "",
            proof: None,
            sources: Some(Sources(&[(Language::Wgsl, "broken", "fn broken() { nonsense(); }")])),
            cpu: None,
            in_vectors: None,
            accumulators: &[],
        };
        let Some(backend) = backend() else { return };
        let device = Device::new(backend.info.clone(), backend, &Options::default());
        drop(Tensor::from_slice(&device, &[7u32], [1]).unwrap());
        let mut out = crate::tensor::uninit::<u32>(&device, &[1]).unwrap();
        let error = launch(&BROKEN, [1; 3], &[output(&mut out)], &[]).unwrap_err();
        assert!(matches!(&error, Error::Compile { log, .. } if log.contains("nonsense")), "{error}");
        assert_eq!(out.to_vec(), Err(error));
        out.fill(1).unwrap();
        assert_eq!(out.to_vec().unwrap(), [1]);
    }

    #[test]
    fn a_lost_device_gives_errors_and_no_panic() {
        let Some(backend) = backend() else { return };
        let inner = lock(&backend.state).memory.batch.device.clone();
        let device = Device::new(backend.info.clone(), backend, &Options::default());
        let mut tensor = Tensor::from_slice(&device, &[1u8; 7], [7]).unwrap();
        inner.destroy();
        let results = [
            tensor.to_vec().map(drop),
            tensor.fill(2),
            tensor.copy_from_slice(&[3; 7]),
            Tensor::<f32>::zeros(&device, [1000]).map(drop),
            device.synchronize(),
        ];
        for result in results {
            assert!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
        }
    }
}
