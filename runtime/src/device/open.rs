//! Finds devices and opens them by name.

use super::{BackendKind, Device, DeviceInfo, Options, best};
use crate::backend::cpu::Mode;
#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
use crate::backend::cuda;
#[cfg(all(feature = "hip", not(target_family = "wasm")))]
use crate::backend::hip;
use crate::backend::host::{self, Host};
#[cfg(all(feature = "opencl", not(target_family = "wasm")))]
use crate::backend::opencl;
#[cfg(feature = "wgpu")]
use crate::backend::wgpu;
use crate::{Error, Result};

const NAMES: &str = "cpu, sanitizer, cuda, wgpu, vulkan, metal, dx12, hip and opencl, with an optional `:N`";

/// A back end's devices, and for each GPU or driver that it finds and cannot use, why not.
pub(crate) type Listing = Vec<Result<DeviceInfo, String>>;
type List = fn() -> Listing;

/// In order of preference.
pub(super) const GPU_LISTS: [(BackendKind, List); 4] = [
    (BackendKind::Cuda, cuda::list),
    (BackendKind::Hip, hip::list),
    (BackendKind::Wgpu, wgpu::list),
    (BackendKind::OpenCl, opencl::list),
];

impl Device {
    /// The device that `KERNOVA_DEVICE` names, if it is set and not empty. Otherwise the first that opens
    /// of CUDA, HIP, wgpu, OpenCL and the CPU. A driver that runs on the CPU is used only when it is named,
    /// and so is a GPU that `CUDA_VISIBLE_DEVICES` hides.
    ///
    /// If it passes over a GPU that cannot be opened, it says on stderr, once, what to install or check.
    pub fn best() -> Result<Device> {
        Device::best_with(&Options::default())
    }

    /// Like [`Device::best`], with options.
    pub fn best_with(options: &Options) -> Result<Device> {
        if cfg!(all(target_family = "wasm", feature = "wgpu")) {
            return Err(Error::WouldBlock { operation: "Device::best", device: "wgpu".to_owned() });
        }
        if let Some(name) = std::env::var_os("KERNOVA_DEVICE").filter(|name| !name.is_empty()) {
            return Device::open_with(&name.to_string_lossy(), options).map_err(|error| match error {
                Error::Unavailable { device, reason } => {
                    Error::Unavailable { device, reason: format!("{reason} (KERNOVA_DEVICE names this device)") }
                }
                other => other,
            });
        }
        Ok(best::find(options))
    }

    /// Opens a new queue on `cpu`, `sanitizer`, `cuda`, `wgpu`, `vulkan`, `metal`, `dx12`, `hip` or
    /// `opencl`. A suffix such as `:1` picks among several; the default is `:0`.
    ///
    /// `sanitizer` runs kernels slowly on the CPU, and reports data races as faults.
    ///
    /// ```
    /// use kernova::Device;
    ///
    /// let device = Device::open("cuda:1").or_else(|_| Device::open("cpu"))?;
    /// assert!(device.info().limits.group_threads >= 256);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn open(name: &str) -> Result<Device> {
        Device::open_with(name, &Options::default())
    }

    /// Like [`Device::open`], with options.
    pub fn open_with(name: &str, options: &Options) -> Result<Device> {
        if cfg!(all(target_family = "wasm", feature = "wgpu")) && matches!(name, "wgpu" | "wgpu:0") {
            return Err(Error::WouldBlock { operation: "Device::open", device: name.to_owned() });
        }
        open(name, options).map_err(|reason| Error::Unavailable { device: name.to_owned(), reason })
    }

    /// Opens a new queue on the CPU.
    pub fn cpu() -> Device {
        cpu(&Options::default())
    }

    /// The queue on the CPU that host memory counts as being on.
    #[inline]
    pub(crate) fn host() -> &'static Device {
        static HOST: std::sync::LazyLock<Device> = std::sync::LazyLock::new(Device::cpu);
        &HOST
    }

    /// Describes each device that was found: those of CUDA, HIP, wgpu and OpenCL, then the CPU.
    pub fn list() -> Vec<DeviceInfo> {
        GPU_LISTS.into_iter().flat_map(|(_, list)| list()).flatten().chain([host::info(BackendKind::Cpu)]).collect()
    }
}

pub(super) fn cpu(options: &Options) -> Device {
    Device::new(host::info(BackendKind::Cpu), Host { mode: Mode::Fast }, options)
}

pub(super) fn open(name: &str, options: &Options) -> Result<Device, String> {
    let (kind, index) = match name.split_once(':') {
        Some((kind, index)) => (kind, index.parse().map_err(|_| format!("`{index}` is not a device number"))?),
        None => (name, 0usize),
    };
    match kind {
        "cpu" | "sanitizer" if index > 0 => Err(format!("there is only one, `{kind}:0`")),
        "cpu" => Ok(cpu(options)),
        "sanitizer" => Ok(Device::new(host::info(BackendKind::Sanitizer), Host { mode: Mode::Sanitizer }, options)),
        "cuda" => cuda::open(index, options),
        "wgpu" | "vulkan" | "metal" | "dx12" => wgpu::open(kind, index, options),
        "hip" => hip::open(index, options),
        "opencl" => opencl::open(index, options),
        _ => Err(format!("there is no such device; the names are {NAMES}")),
    }
}

/// Stands in for a back end whose feature is off, or that the target cannot have.
#[cfg(any(
    target_family = "wasm",
    not(all(feature = "cuda-backend", feature = "hip", feature = "opencl", feature = "wgpu"))
))]
macro_rules! absent {
    ($feature:ident, open($($argument:ty),*)) => {
        mod $feature {
            pub fn list() -> super::Listing {
                Vec::new()
            }

            pub fn open($(_: $argument,)* _: &crate::Options) -> Result<crate::Device, String> {
                let feature = stringify!($feature);
                if cfg!(target_family = "wasm") && feature != "wgpu" {
                    return Err(format!("WebAssembly cannot load drivers, so it has no {feature}; open `wgpu` or `cpu`"));
                }
                Err(format!("Kernova was built without it; enable the `{feature}` feature of the `kernova` dependency"))
            }
        }
    };
}

#[cfg(not(all(feature = "cuda-backend", not(target_family = "wasm"))))]
absent!(cuda, open(usize));
#[cfg(not(all(feature = "hip", not(target_family = "wasm"))))]
absent!(hip, open(usize));
#[cfg(not(all(feature = "opencl", not(target_family = "wasm"))))]
absent!(opencl, open(usize));
#[cfg(not(feature = "wgpu"))]
absent!(wgpu, open(&str, usize));
