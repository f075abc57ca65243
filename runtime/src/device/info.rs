//! What a device is and what it can do.

use std::fmt;

use kernova_schedules::Cores;

/// A description of a device, from its driver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name by which [`Device::open`](crate::Device::open) opens it, such as `cuda:0`.
    pub id: String,
    /// The name of the hardware.
    pub name: String,
    /// The back end that drives it.
    pub backend: BackendKind,
    /// The driver, as it describes itself; empty for the CPU.
    pub driver: String,
    /// It is a GPU driver that runs on the CPU.
    pub is_software: bool,
    /// Its memory in bytes, where that is known.
    pub memory: Option<u64>,
    /// The major and minor compute capability of a CUDA device.
    pub compute_capability: Option<(u32, u32)>,
    /// The most that one launch can ask for.
    pub limits: Limits,
    /// What it has natively.
    pub features: Features,
    /// No subgroup of a GPU has fewer threads.
    pub(crate) least_subgroup: u32,
    /// The most that a kernel may have in one thread's own arrays, and in those of a whole group.
    pub(crate) local_bytes: u64,
    pub(crate) group_local_bytes: u64,
    /// The most branches that may lie inside each other.
    pub(crate) nesting: u64,
    /// The multiprocessors of a GPU, or a guess where its driver does not say.
    pub(crate) multiprocessors: u32,
    pub(crate) extensions: crate::source::Extensions,
    pub(crate) cores: Cores,
    /// The shared memory that a kernel for those may have.
    pub(crate) dynamic_shared_memory: u32,
    /// The PCI number of its maker, where another API than the maker's own drives it; else zero.
    pub(crate) vendor: u32,
    /// The domain, bus and device, which are the same in every API.
    pub(crate) pci_address: Option<[u32; 3]>,
}

/// The way in which a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendKind {
    /// SIMD code on a thread pool.
    Cpu,
    /// The CPU, with checks for data races.
    Sanitizer,
    /// NVIDIA's driver, with NVRTC.
    Cuda,
    /// Vulkan, Metal or DirectX 12, through wgpu.
    Wgpu,
    /// AMD's ROCm, with hiprtc.
    Hip,
    /// A driver of OpenCL 1.2 or later.
    OpenCl,
}

/// The most that one launch can ask of a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Threads in one group.
    pub group_threads: u32,
    /// Threads along each axis of a group.
    pub group_size: [u32; 3],
    /// Groups along each axis of one dispatch. A larger grid is split into several.
    pub dispatch_groups: [u32; 3],
    /// Bytes of shared memory in one group.
    pub shared_memory: u32,
    /// Tensor arguments that one kernel can take without any being copied.
    pub buffers: u32,
    /// Bytes in one tensor argument.
    pub buffer_bytes: u64,
}

/// What a device has natively.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// Half-precision floats. Tensors of `f16` and `bf16` work without this too.
    pub f16: bool,
    /// Kernels can use `f64`.
    pub f64: bool,
    /// Kernels can use `i64` and `u64`.
    pub i64: bool,
    /// Kernels can use `Atomic<u64>` and `Atomic<i64>`, and with [`f64`](Self::f64) also `Atomic<f64>`.
    pub atomic64: bool,
    /// Subgroup operations, which are otherwise emulated.
    pub subgroups: bool,
    /// Matrix multiplication units. On wgpu, these are cooperative matrices that Kernova can use.
    pub tensor_cores: bool,
}

impl DeviceInfo {
    /// A device of which nothing else is known yet.
    pub(crate) fn new(backend: BackendKind, index: usize, name: String) -> DeviceInfo {
        DeviceInfo {
            id: if backend.is_host() { backend.to_string() } else { format!("{backend}:{index}") },
            name,
            backend,
            driver: String::new(),
            is_software: false,
            memory: None,
            compute_capability: None,
            limits: Limits::default(),
            features: Features::default(),
            least_subgroup: 32,
            local_bytes: u64::MAX,
            group_local_bytes: u64::MAX,
            nesting: u64::MAX,
            multiprocessors: 128,
            extensions: crate::source::Extensions::NONE,
            cores: Cores::None,
            dynamic_shared_memory: 0,
            vendor: 0,
            pci_address: None,
        }
    }
}

impl BackendKind {
    /// Kernels run as the Rust that was built into the program.
    pub(crate) fn is_host(self) -> bool {
        matches!(self, BackendKind::Cpu | BackendKind::Sanitizer)
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id, self.name)
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            BackendKind::Cpu => "cpu",
            BackendKind::Sanitizer => "sanitizer",
            BackendKind::Cuda => "cuda",
            BackendKind::Wgpu => "wgpu",
            BackendKind::Hip => "hip",
            BackendKind::OpenCl => "opencl",
        })
    }
}
