//! Finds wgpu's adapters, once for the process, and describes them.

use std::path::Path;
use std::sync::OnceLock;

use kernova_schedules::{Cores, FRAGMENT_THREADS};
use wgpu::{Adapter, DeviceType};

use crate::device::{BackendKind, DeviceInfo, Features, Limits, largest_block};
use crate::source::Extensions;

/// The adapters that can run compute shaders, fastest kind first.
pub(super) fn all() -> &'static [Adapter] {
    static ADAPTERS: OnceLock<Vec<Adapter>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        // A browser cannot wait for its adapter, and wgpu panics on a platform for which it has no back end.
        if cfg!(target_family = "wasm") || wgpu::Instance::enabled_backend_features().is_empty() {
            return Vec::new();
        }
        // Validation layers would make a debug build slow; `WGPU_VALIDATION=1` still asks for them.
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        let instance = wgpu::Instance::new(descriptor.with_env());
        let mut adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        adapters.retain(|adapter| {
            adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            DeviceType::VirtualGpu => 2,
            DeviceType::Other => 3,
            DeviceType::Cpu => 4 + i32::from(check_driver(&adapter.get_info()).is_err()),
        });
        adapters
    })
}

/// The position in [`all`] of a numbered adapter of `wgpu`, `vulkan`, `metal` or `dx12`.
pub(super) fn find(kind: &str, index: usize) -> Result<usize, String> {
    if cfg!(target_family = "wasm") {
        return Err("a browser has only `wgpu:0`".to_owned());
    }
    let (backend, advice) = match kind {
        "vulkan" => (Some(wgpu::Backend::Vulkan), VULKAN_ADVICE),
        "metal" => (Some(wgpu::Backend::Metal), "Metal needs macOS or iOS"),
        "dx12" => (Some(wgpu::Backend::Dx12), "DirectX 12 needs Windows and the GPU's driver"),
        _ => (None, VULKAN_ADVICE),
    };
    let matching = (0..all().len()).filter(|&at| backend.is_none_or(|backend| all()[at].get_info().backend == backend));
    matching.clone().nth(index).ok_or_else(|| match matching.count() {
        0 => format!("wgpu found no adapter; {advice}"),
        count => format!("the last adapter that wgpu found is `{kind}:{}`", count - 1),
    })
}

const VULKAN_ADVICE: &str = "install the Vulkan loader and the GPU's driver, or Mesa 25 or later for a software one \
                             (on Debian, `libvulkan1` and `mesa-vulkan-drivers`)";

/// All that the adapter offers and Kernova uses, or only what every WebGPU device has.
pub(super) fn capabilities(adapter: &Adapter, baseline: bool) -> (wgpu::Features, wgpu::Limits) {
    use wgpu::Features as F;
    if baseline {
        return (F::empty(), wgpu::Limits::defaults().or_worse_values_from(&adapter.limits()));
    }
    let used = F::SHADER_F16 | F::SHADER_F64 | F::SHADER_INT64 | F::SUBGROUP | F::TIMESTAMP_QUERY | F::PIPELINE_CACHE;
    let used = used | F::SHADER_INT64_ATOMIC_ALL_OPS | F::SHADER_I16;
    let used = if matrix_side(adapter) > 0 { used | F::EXPERIMENTAL_COOPERATIVE_MATRIX } else { used };
    // Only Vulkan's immediates have been run.
    let used = if adapter.get_info().backend == wgpu::Backend::Vulkan { used | F::IMMEDIATES } else { used };
    (adapter.features() & used, adapter.limits())
}

/// The side of the cooperative matrices that can make up a fragment, or 0. A subgroup of more than 32 threads would
/// hold two fragments.
fn matrix_side(adapter: &Adapter) -> u32 {
    use wgpu::{CooperativeScalarType as Scalar, Features as F};
    let needed = F::EXPERIMENTAL_COOPERATIVE_MATRIX | F::SHADER_F16 | F::SUBGROUP;
    if !adapter.features().contains(needed) || adapter.get_info().subgroup_max_size > FRAGMENT_THREADS {
        return 0;
    }
    let suits = |shape: &wgpu::CooperativeMatrixProperties| {
        (shape.ab_type, shape.cr_type, shape.saturating_accumulation) == (Scalar::F16, Scalar::F32, false)
            && [[8; 3], [16; 3]].contains(&[shape.m_size, shape.n_size, shape.k_size])
    };
    adapter.cooperative_matrix_properties().into_iter().filter(suits).map(|shape| shape.m_size).max().unwrap_or(0)
}

pub(super) fn describe(adapter: &Adapter, position: usize, baseline: bool) -> DeviceInfo {
    let (features, limits) = capabilities(adapter, baseline);
    let mut info = describe_as(position, adapter.get_info(), features, &limits);
    if features.contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
        (info.features.tensor_cores, info.cores, info.extensions.matrix_side) =
            (true, Cores::Cooperative, matrix_side(adapter));
    }
    // All that WGSL promises, and all that Safari has.
    if baseline { DeviceInfo { local_bytes: 8 << 10, ..info } } else { info }
}

/// The user's own device has no number among our adapters, which need not be listed for it.
pub(super) fn describe_shared(device: &wgpu::Device) -> DeviceInfo {
    DeviceInfo { id: "wgpu".to_owned(), ..describe_as(0, device.adapter_info(), device.features(), &device.limits()) }
}

fn describe_as(
    position: usize,
    about: wgpu::AdapterInfo,
    features: wgpu::Features,
    limits: &wgpu::Limits,
) -> DeviceInfo {
    let subgroups = features.contains(wgpu::Features::SUBGROUP) && has_subgroup_id();
    DeviceInfo {
        driver: format!("{:?}, {} {}", about.backend, about.driver, about.driver_info).trim_end().to_owned(),
        is_software: about.device_type == DeviceType::Cpu,
        limits: Limits {
            group_threads: limits.max_compute_invocations_per_workgroup,
            group_size: [
                limits.max_compute_workgroup_size_x,
                limits.max_compute_workgroup_size_y,
                limits.max_compute_workgroup_size_z,
            ],
            dispatch_groups: [limits.max_compute_workgroups_per_dimension; 3],
            shared_memory: limits.max_compute_workgroup_storage_size,
            // One binding is kept for faults and printed lines.
            buffers: storage_bindings(limits).saturating_sub(1),
            // WGSL counts the bytes of a binding in 32 bits.
            buffer_bytes: (limits.max_storage_buffer_binding_size.min(u32::MAX.into()) & !15)
                .min(largest_block(limits.max_buffer_size)),
        },
        features: Features {
            f16: features.contains(wgpu::Features::SHADER_F16),
            f64: features.contains(wgpu::Features::SHADER_F64),
            i64: features.contains(wgpu::Features::SHADER_INT64),
            atomic64: features.contains(wgpu::Features::SHADER_INT64 | wgpu::Features::SHADER_INT64_ATOMIC_ALL_OPS),
            subgroups,
            tensor_cores: false,
        },
        extensions: Extensions {
            shorts: features.contains(wgpu::Features::SHADER_I16),
            halves: features.contains(wgpu::Features::SHADER_I16 | wgpu::Features::SHADER_F16),
            ..Extensions::NONE
        },
        least_subgroup: if subgroups { about.subgroup_min_size.clamp(4, 32) } else { 32 },
        multiprocessors: if about.device_type == DeviceType::Cpu { 8 } else { 128 },
        local_bytes: match about.driver.as_str() {
            // It takes minutes to compile larger arrays.
            "llvmpipe" => 16 << 10,
            // Its compiler ends the process at an array of 64 KiB.
            "SwiftShader driver" => 60 << 10,
            _ => u64::MAX,
        },
        // lavapipe silently skips code that lies 80 deep.
        nesting: if about.driver == "llvmpipe" { 76 } else { u64::MAX },
        vendor: about.vendor,
        pci_address: pci_address(&about.device_pci_bus_id),
        ..DeviceInfo::new(BackendKind::Wgpu, position, about.name)
    }
}

#[cfg(not(target_family = "wasm"))]
fn has_subgroup_id() -> bool {
    true
}

/// Chromium had subgroups before version 144, but not this built-in of WGSL. wgpu does not report it.
#[cfg(target_family = "wasm")]
fn has_subgroup_id() -> bool {
    use web_sys::js_sys::{Function, Reflect, global};
    let path = ["navigator", "gpu", "wgslLanguageFeatures"];
    let features = path.into_iter().try_fold(global().into(), |owner, name| Reflect::get(&owner, &name.into()));
    let has =
        |features| Function::from(Reflect::get(&features, &"has".into())?).call1(&features, &"subgroup_id".into());
    features.and_then(has).is_ok_and(|answer| answer.is_truthy())
}

/// How many storage buffers a kernel can bind beside its parameter block.
pub(super) fn storage_bindings(limits: &wgpu::Limits) -> u32 {
    (limits.max_storage_buffers_per_shader_stage)
        .min(limits.max_buffers_and_acceleration_structures_per_shader_stage.saturating_sub(1))
}

/// Refuses a driver that is known to give wrong results with no error.
pub(super) fn check_driver(about: &wgpu::AdapterInfo) -> Result<(), String> {
    let major = about.driver_info.strip_prefix("Mesa ").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    if about.driver == "llvmpipe" && major.is_some_and(|major| major < 25) {
        return Err(format!(
            "the software driver (lavapipe) of {} silently ends a kernel's loops after 65,535 turns; install Mesa 25 \
             or later (on Debian 12, `mesa-vulkan-drivers` from bookworm-backports), or use the `cpu` device",
            about.driver_info
        ));
    }
    Ok(())
}

/// Says so if Linux drives a GPU of AMD's or Intel's for which wgpu has no adapter. CUDA speaks for NVIDIA's.
/// `drm` is where the kernel describes its GPUs.
pub(super) fn missing_driver(drm: &Path, vendors: &[u32]) -> Option<String> {
    let nodes = std::fs::read_dir(drm).ok()?.flatten();
    nodes.filter(|node| node.file_name().to_string_lossy().starts_with("renderD")).find_map(|node| {
        let vendor = std::fs::read_to_string(node.path().join("device/vendor")).ok()?;
        let (_, name) = [(0x1002, "AMD"), (0x8086, "Intel")]
            .into_iter()
            .find(|(id, _)| vendor.trim() == format!("{id:#06x}") && !vendors.contains(id))?;
        Some(format!(
            "Vulkan does not find the {name} GPU; install the Vulkan loader and the GPU's driver (on Debian, \
             `libvulkan1` and `mesa-vulkan-drivers`), and check your access to /dev/dri"
        ))
    })
}

/// Reads an address such as `0000:3b:00.0`.
fn pci_address(text: &str) -> Option<[u32; 3]> {
    let mut numbers = text.split([':', '.']).map(|number| u32::from_str_radix(number, 16).ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn about(driver: &str, version: &str) -> wgpu::AdapterInfo {
        let (driver, driver_info) = (driver.to_owned(), version.to_owned());
        wgpu::AdapterInfo { driver, driver_info, ..wgpu::AdapterInfo::new(DeviceType::Cpu, wgpu::Backend::Vulkan) }
    }

    #[test]
    fn only_lavapipe_before_mesa_25_is_refused() {
        let refusal = check_driver(&about("llvmpipe", "Mesa 22.3.6 (LLVM 15.0.6)")).unwrap_err();
        assert!(refusal.contains("install Mesa 25"), "{refusal}");
        assert_eq!(
            check_driver(&about("llvmpipe", "Mesa 25.0.7")).and(check_driver(&about("radv", "Mesa 22.3"))),
            Ok(())
        );
    }

    #[test]
    fn an_adapter_is_described_with_its_address() {
        let about = wgpu::AdapterInfo { device_pci_bus_id: "0001:3b:00.0".to_owned(), ..about("", "") };
        let info = describe_as(0, about, wgpu::Features::empty(), &wgpu::Limits::defaults());
        assert_eq!((info.pci_address, pci_address("")), (Some([1, 0x3b, 0]), None));
    }

    #[test]
    fn a_gpu_without_an_adapter_is_noticed() {
        let drm = std::env::temp_dir().join(format!("kernova-drm-{}", std::process::id()));
        let device = drm.join("renderD128/device");
        std::fs::create_dir_all(&device).and_then(|()| std::fs::write(device.join("vendor"), "0x1002\n")).unwrap();
        let notices = [0x8086, 0x1002].map(|vendor| missing_driver(&drm, &[vendor]));
        std::fs::remove_dir_all(drm).unwrap();
        assert!(matches!(&notices, [Some(notice), None] if notice.contains("AMD GPU; install")), "{notices:?}");
    }
}
