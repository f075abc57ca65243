//! Finds devices and opens them by name.

use super::{BackendKind, Device, DeviceInfo};
use crate::backend::cpu::Mode;
use crate::backend::host::{self, Host};
use crate::{Error, Result};

const NAMES: &str = "cpu, sanitizer, cuda, wgpu, vulkan, metal, dx12, hip and opencl, with an optional `:N`";

impl Device {
    /// The device that `KERNOVA_DEVICE` names, if it is set and not empty. Otherwise CUDA, else a
    /// hardware wgpu adapter, else the CPU. A software adapter is used only when it is named.
    pub fn best() -> Result<Device> {
        if let Some(name) = std::env::var_os("KERNOVA_DEVICE").filter(|name| !name.is_empty()) {
            return Device::open(&name.to_string_lossy()).map_err(|error| match error {
                Error::Unavailable { device, reason } => {
                    Error::Unavailable { device, reason: format!("{reason} (KERNOVA_DEVICE names this device)") }
                }
                other => other,
            });
        }
        Ok(Device::cpu())
    }

    /// Opens a new queue on `cpu`, `sanitizer`, `cuda`, `wgpu`, `vulkan`, `metal`, `dx12`, `hip` or
    /// `opencl`. A suffix such as `:1` picks among several; the default is `:0`.
    pub fn open(name: &str) -> Result<Device> {
        open(name).map_err(|reason| Error::Unavailable { device: name.to_owned(), reason })
    }

    /// Opens a new queue on the CPU.
    pub fn cpu() -> Device {
        Device::new(host::info(BackendKind::Cpu), Host { mode: Mode::Fast })
    }

    /// Describes each device that was found: CUDA devices, wgpu adapters, then the CPU.
    pub fn list() -> Vec<DeviceInfo> {
        vec![host::info(BackendKind::Cpu)]
    }
}

fn open(name: &str) -> Result<Device, String> {
    let (kind, index) = match name.split_once(':') {
        Some((kind, index)) => (kind, index.parse().map_err(|_| format!("`{index}` is not a device number"))?),
        None => (name, 0usize),
    };
    match kind {
        "cpu" | "sanitizer" if index > 0 => Err(format!("there is only one, `{kind}:0`")),
        "cpu" => Ok(Device::cpu()),
        "sanitizer" => Ok(Device::new(host::info(BackendKind::Sanitizer), Host { mode: Mode::Sanitizer })),
        "cuda" => Err(built_without("cuda")),
        "wgpu" | "vulkan" | "metal" | "dx12" => Err(built_without("wgpu")),
        "hip" | "opencl" => Err(format!(
            "this version of Kernova has no {kind} back end; install the GPU's Vulkan driver and open `wgpu` instead"
        )),
        _ => Err(format!("there is no such device; the names are {NAMES}")),
    }
}

fn built_without(feature: &str) -> String {
    format!("Kernova was built without it; enable the `{feature}` feature of the `kernova` dependency")
}
