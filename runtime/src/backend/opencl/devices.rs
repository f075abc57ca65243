//! Finds the devices of every platform, and describes them.

use std::ptr;
use std::sync::OnceLock;

use super::api::*;
use crate::device::{BackendKind, DeviceInfo, Features, Limits, Listing, largest_block};

/// Bytes of a kernel's parameters that are set aside for the header, the status buffer and scalars.
const OTHER_PARAMETERS: usize = 256;

/// A device that can run our kernels.
pub(super) struct Hardware {
    pub platform: Object,
    pub device: Object,
    pub info: DeviceInfo,
    /// What tells its compiler from others.
    pub versions: String,
    /// It can round the quotients and roots of `f32` correctly.
    pub rounds_correctly: bool,
    /// The most bytes that a kernel's parameters may take.
    pub parameter_bytes: usize,
    shares_memory: bool,
}

struct Found {
    usable: Vec<Hardware>,
    /// Why each of the others cannot be used, and whether it is a GPU.
    refused: Vec<(String, bool)>,
}

/// Discrete GPUs first and CPUs last.
pub(super) fn list(api: &Api) -> Listing {
    let Found { usable, refused } = found(api);
    let refused_gpus = refused.iter().filter(|(_, is_gpu)| *is_gpu).map(|(reason, _)| Err(reason.clone()));
    usable.iter().map(|hardware| Ok(hardware.info.clone())).chain(refused_gpus).collect()
}

pub(super) fn find(api: &Api, index: usize) -> Result<&'static Hardware, String> {
    let Found { usable, refused } = found(api);
    let refused: Vec<_> = refused.iter().map(|(reason, _)| reason.as_str()).collect();
    usable.get(index).ok_or_else(|| match (usable.len(), &refused[..]) {
        (0, []) => "the OpenCL library found no device; install the device's OpenCL driver (Debian: \
                    intel-opencl-icd or mesa-opencl-icd), or PoCL 7.1 for the CPU, and check it with `clinfo`"
            .to_owned(),
        (0, _) => format!("no OpenCL device can be used: {}", refused.join("; ")),
        (count, _) => format!("the last OpenCL device is `opencl:{}`", count - 1),
    })
}

/// Only once: some drivers crash if two threads start them together.
fn found(api: &Api) -> &'static Found {
    static FOUND: OnceLock<Found> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut found = Found { usable: Vec::new(), refused: Vec::new() };
        // SAFETY: each call is given the length of its list.
        for platform in objects(|len, list, count| unsafe { (api.clGetPlatformIDs)(len, list, count) }) {
            // SAFETY: as above.
            let get =
                |len, list, count| unsafe { (api.clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, len, list, count) };
            for device in objects(get) {
                let questions = Questions { api, platform, device };
                let mut refuse = |reason| found.refused.push((reason, questions.is_gpu().unwrap_or(true)));
                match questions.describe() {
                    Ok(Ok(hardware)) => found.usable.push(hardware),
                    Ok(Err(reason)) => refuse(reason),
                    Err(failure) => refuse(format!("a driver did not describe its device ({failure})")),
                }
            }
        }
        found.usable.sort_by_key(|hardware| (hardware.info.is_software, hardware.shares_memory));
        for (index, hardware) in found.usable.iter_mut().enumerate() {
            hardware.info.id = format!("{}:{index}", BackendKind::OpenCl);
        }
        found
    })
}

/// A failure means that there are none.
fn objects(get: impl Fn(u32, *mut Object, *mut u32) -> i32) -> Vec<Object> {
    let mut count = 0;
    if get(0, ptr::null_mut(), &mut count) != 0 || count == 0 {
        return Vec::new();
    }
    let mut list = vec![Object::NULL; count as usize];
    if get(count, list.as_mut_ptr(), ptr::null_mut()) == 0 { list } else { Vec::new() }
}

/// Before version 7, when some threads leave a branch after a barrier in it, all follow the first thread.
fn is_old_pocl(driver: &str) -> bool {
    let version = driver.strip_prefix("Portable Computing Language ");
    version.and_then(|version| version.split('.').next()?.parse::<u32>().ok()).is_some_and(|major| major < 7)
}

struct Questions<'a> {
    api: &'a Api,
    platform: Object,
    device: Object,
}

impl Questions<'_> {
    /// The inner error says why the device cannot be used.
    fn describe(&self) -> Result<Result<Hardware, String>, Failure> {
        let (name, version) = (text(self.list(CL_DEVICE_NAME)?), text(self.list(CL_DEVICE_VERSION)?));
        let extensions = text(self.list(CL_DEVICE_EXTENSIONS)?);
        let has = |extension| extensions.split(' ').any(|listed| listed == extension);
        let needs = [
            (!version.starts_with("OpenCL 1.0") && !version.starts_with("OpenCL 1.1"), "is older than OpenCL 1.2"),
            (self.number::<u32>(CL_DEVICE_AVAILABLE)? != 0, "is not available"),
            (self.number::<u32>(CL_DEVICE_COMPILER_AVAILABLE)? != 0, "has no compiler"),
            (self.number::<u32>(CL_DEVICE_ENDIAN_LITTLE)? != 0, "is big-endian"),
            (text(self.list(CL_DEVICE_PROFILE)?) == "FULL_PROFILE" || has("cles_khr_int64"), "has no 64-bit integers"),
        ];
        if let Some((_, lack)) = needs.iter().find(|(is_met, _)| !is_met) {
            return Ok(Err(format!("{name} {lack}")));
        }
        let [platform, platform_version] = [CL_PLATFORM_NAME, CL_PLATFORM_VERSION].map(|question| {
            // SAFETY: a platform lives as long as the process.
            unsafe { numbers(self.api.clGetPlatformInfo, self.platform, question) }.map(text)
        });
        let driver = format!("{} {}", platform?, text(self.list(CL_DRIVER_VERSION)?));
        if is_old_pocl(&driver) && !self.is_gpu()? {
            return Ok(Err(format!(
                "{driver} gives wrong results for some kernels with barriers; install PoCL 7.1 or later (conda-forge: \
                 pocl-cpu), or use the `cpu` device"
            )));
        }
        // The answer is the domain, bus, device and function.
        let pci_address = has("cl_khr_pci_bus_info").then(|| self.list(CL_DEVICE_PCI_BUS_INFO_KHR)).transpose()?;
        let parameter_bytes = self.number::<usize>(CL_DEVICE_MAX_PARAMETER_SIZE)?;
        Ok(Ok(Hardware {
            platform: self.platform,
            device: self.device,
            versions: format!("{name}, {version}, {driver}, {}", platform_version?),
            rounds_correctly: self.number::<u64>(CL_DEVICE_SINGLE_FP_CONFIG)? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                != 0,
            parameter_bytes,
            // Later versions need not answer this.
            shares_memory: self.number::<u32>(CL_DEVICE_HOST_UNIFIED_MEMORY).is_ok_and(|shares| shares != 0),
            info: DeviceInfo {
                driver,
                // Intel's FPGA emulator calls itself an accelerator.
                is_software: !self.is_gpu()?,
                vendor: self.number(CL_DEVICE_VENDOR_ID)?,
                pci_address: pci_address.and_then(|numbers| numbers.first_chunk().copied()),
                memory: Some(self.number(CL_DEVICE_GLOBAL_MEM_SIZE)?),
                limits: self.limits(parameter_bytes)?,
                features: Features {
                    f16: has("cl_khr_fp16"),
                    f64: has("cl_khr_fp64"),
                    i64: true,
                    atomic64: has("cl_khr_int64_base_atomics") && has("cl_khr_int64_extended_atomics"),
                    ..Features::default()
                },
                // PoCL puts them on a stack of 8 MiB, and crashes if they do not fit.
                group_local_bytes: if self.is_gpu()? { u64::MAX } else { 6 << 20 },
                ..DeviceInfo::new(BackendKind::OpenCl, 0, name)
            },
        }))
    }

    fn is_gpu(&self) -> Result<bool, Failure> {
        self.number::<u64>(CL_DEVICE_TYPE).map(|kinds| kinds & CL_DEVICE_TYPE_GPU != 0)
    }

    fn limits(&self, parameter_bytes: usize) -> Result<Limits, Failure> {
        let narrow = |number: u64| u32::try_from(number).unwrap_or(u32::MAX);
        let axes = self.list::<usize>(CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
        let group_threads = narrow(self.number::<usize>(CL_DEVICE_MAX_WORK_GROUP_SIZE)? as u64).max(1);
        // Drivers count an axis's threads in 32 bits, and NVIDIA's hardware stops at 65,535 groups on y and z.
        let groups = i32::MAX as u32 / group_threads;
        Ok(Limits {
            group_threads,
            group_size: std::array::from_fn(|axis| axes.get(axis).map_or(1, |&size| narrow(size as u64))),
            dispatch_groups: [groups, groups.min(65_535), groups.min(65_535)].map(|groups| groups.max(1)),
            shared_memory: narrow(self.number(CL_DEVICE_LOCAL_MEM_SIZE)?),
            // Each takes a size, an offset and a pointer.
            buffers: narrow(parameter_bytes.saturating_sub(OTHER_PARAMETERS) as u64 / 24),
            buffer_bytes: largest_block(self.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?),
        })
    }

    fn list<T: bytemuck::Pod>(&self, question: u32) -> Result<Vec<T>, Failure> {
        // SAFETY: a device that is no part of another lives as long as the process.
        unsafe { numbers(self.api.clGetDeviceInfo, self.device, question) }
    }

    fn number<T: bytemuck::Pod>(&self, question: u32) -> Result<T, Failure> {
        self.list(question).map(|list| list.first().copied().unwrap_or(T::zeroed()))
    }
}

#[test]
fn only_pocl_before_7_is_refused() {
    let pocl = |version| is_old_pocl(&format!("Portable Computing Language {version}"));
    assert_eq!(["3.1+debian", "6.0", "7.1", "10.0-pre"].map(pocl), [true, true, false, false]);
    assert!(!is_old_pocl("rusticl 6.0"));
}
