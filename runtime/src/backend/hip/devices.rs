//! Finds AMD's GPUs, and describes them.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use super::api::{Api, Failure, Properties, check, get};
use crate::device::{BackendKind, DeviceInfo, Features, Limits};

pub(super) struct Hardware {
    pub info: DeviceInfo,
    /// The major and minor version of HIP, and its build.
    pub version: [u32; 3],
    /// With its settings, as in `gfx90a:sramecc+:xnack-`.
    pub architecture: String,
    pub wave_size: u32,
}

pub(super) fn count(api: &Api) -> Result<usize, String> {
    // SAFETY: the pointer is to a local.
    match get(|count| unsafe { (api.hipGetDeviceCount)(count) }) {
        Ok(count) => Ok(count.max(0) as usize),
        Err(Failure::NO_DEVICE) => Ok(0),
        Err(failure) => Err(format!("HIP did not start ({}); check it with `rocminfo`", api.explain(failure))),
    }
}

pub(super) fn find(api: &Api, index: usize) -> Result<Hardware, String> {
    match count(api)? {
        0 => {
            Err("HIP found no GPU; install AMD's driver, and check it and your access to it with `rocminfo`".to_owned())
        }
        count if index >= count => Err(format!("the last GPU that HIP found is `hip:{}`", count - 1)),
        _ => describe(api, index).map_err(|failure| api.explain(failure)),
    }
}

fn describe(api: &Api, index: usize) -> Result<Hardware, Failure> {
    let mut properties = MaybeUninit::<Properties>::zeroed();
    // SAFETY: the pointers are to locals, and any bytes are valid properties.
    let (version, properties) = unsafe {
        check((api.hipGetDevicePropertiesR0600)(properties.as_mut_ptr(), index as i32))?;
        (get(|version| (api.hipRuntimeGetVersion)(version))? as u32, properties.assume_init())
    };
    let version = [version / 10_000_000, version / 100_000 % 100, version % 100_000];
    let text = |bytes: &[u8]| CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned();
    let (architecture, memory) = (text(&properties.gcn_arch_name), properties.total_global_mem as u64);
    let group_size = properties.max_threads_dim.map(|size| (size as u32).max(1));
    let info = DeviceInfo {
        driver: format!("HIP {}.{} for {architecture}", version[0], version[1]),
        memory: Some(memory),
        limits: Limits {
            group_threads: properties.max_threads_per_block as u32,
            group_size,
            // HIP takes fewer than 2³² threads along an axis.
            dispatch_groups: std::array::from_fn(|axis| {
                (properties.max_grid_size[axis] as u32).clamp(1, u32::MAX / group_size[axis])
            }),
            shared_memory: properties.shared_mem_per_block.try_into().unwrap_or(u32::MAX),
            // Each takes up to 24 of the 4,096 bytes of a kernel's parameters.
            buffers: 160,
            buffer_bytes: memory,
        },
        // No schedule uses AMD's matrix cores.
        features: Features { f16: true, f64: true, i64: true, atomic64: true, subgroups: true, tensor_cores: false },
        ..DeviceInfo::new(BackendKind::Hip, index, text(&properties.name))
    };
    Ok(Hardware { info, version, architecture, wave_size: properties.warp_size as u32 })
}
