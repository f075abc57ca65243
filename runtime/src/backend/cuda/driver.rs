//! Loads NVIDIA's driver, describes its devices, and turns its results into errors.

use std::ffi::{CStr, c_char, c_int};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use kernova_schedules::Cores;
use libloading::Library;

use crate::Error;
use crate::device::{BackendKind, DeviceInfo, Features, Limits};
use crate::source::Extensions;

/// Every function that the back end calls. cudarc would panic at the first use of a missing one.
const SYMBOLS: &[&str] = &[
    "cuCtxGetCurrent",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
    "cuDeviceGet",
    "cuDeviceGetAttribute",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRelease_v2",
    "cuDevicePrimaryCtxRetain",
    "cuDeviceTotalMem_v2",
    "cuDriverGetVersion",
    "cuEventCreate",
    "cuEventDestroy_v2",
    "cuEventRecord",
    "cuFuncGetAttribute",
    "cuFuncSetAttribute",
    "cuGetErrorName",
    "cuGetErrorString",
    "cuInit",
    "cuLaunchKernel",
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemGetInfo_v2",
    "cuMemcpyDtoDAsync_v2",
    "cuMemcpyDtoHAsync_v2",
    "cuMemcpyHtoDAsync_v2",
    "cuMemsetD16Async",
    "cuMemsetD32Async",
    "cuMemsetD8Async",
    "cuModuleGetFunction",
    "cuModuleLoadData",
    "cuModuleLoadDataEx",
    "cuModuleUnload",
    "cuStreamCreate",
    "cuStreamDestroy_v2",
    "cuStreamSynchronize",
    "cuStreamWaitEvent",
];

/// The driver's functions can be called once this exists.
#[derive(Clone, Copy)]
pub(super) struct Driver {
    /// The newest CUDA that it supports, as major and minor.
    pub version: (u32, u32),
    pub devices: usize,
    pub elapsed_time: unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult,
}

impl Driver {
    /// Nothing, if the machine has no driver or the driver has no GPU.
    pub fn find() -> Result<Option<Driver>, String> {
        static DRIVER: OnceLock<Result<Option<Driver>, String>> = OnceLock::new();
        DRIVER.get_or_init(Driver::load).clone()
    }

    pub fn get() -> Result<Driver, String> {
        let absent = "there is no CUDA driver library (libcuda), or it found no GPU; install NVIDIA's driver, and \
                      check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
        Driver::find()?.ok_or_else(|| absent.to_owned())
    }

    fn load() -> Result<Option<Driver>, String> {
        // cudarc's own test for the library exists only if no crate asks it to link instead.
        let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
        let missing = |name: &str| format!("the CUDA driver has no `{name}`; install a driver for CUDA 12 or later");
        // SAFETY: the library is NVIDIA's driver, whose initialisers are safe to run, and it is never
        // unloaded. No symbol is called before all have been found, and the pointers are to locals.
        unsafe {
            let library = names.iter().find_map(|&name| Library::new(name).ok()).map(ManuallyDrop::new);
            let Some(library) = library else { return Ok(None) };
            if let Some(name) = SYMBOLS.iter().find(|name| library.get::<*const ()>(name.as_bytes()).is_err()) {
                return Err(missing(name));
            }
            // cudarc names only one of the two, and drivers before CUDA 12.8 lack the newer.
            let elapsed_time = *(library.get("cuEventElapsedTime_v2".as_bytes()))
                .or_else(|_| library.get("cuEventElapsedTime".as_bytes()))
                .map_err(|_| missing("cuEventElapsedTime"))?;
            let (mut version, mut devices) = (0, 0);
            let started = sys::cuInit(0);
            if matches!(started, CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY) {
                return Ok(None);
            }
            check(started)
                .and_then(|()| check(sys::cuDriverGetVersion(&mut version)))
                .and_then(|()| check(sys::cuDeviceGetCount(&mut devices)))
                .map_err(|failure| format!("the CUDA driver did not start ({failure}); check it with `nvidia-smi`"))?;
            Ok((devices > 0).then_some(Driver {
                version: (version as u32 / 1000, version as u32 % 1000 / 10),
                devices: devices as usize,
                elapsed_time,
            }))
        }
    }

    pub fn device(self, index: usize) -> Result<DeviceInfo, String> {
        match self.devices {
            count if index >= count => Err(format!("the last GPU that the driver found is `cuda:{}`", count - 1)),
            _ => self.describe(index).map_err(|failure| failure.to_string()),
        }
    }

    fn describe(self, index: usize) -> Result<DeviceInfo, Failure> {
        let (mut device, mut name, mut memory) = (0, [0u8; 256], 0);
        // SAFETY: the driver is loaded, and the name's length leaves room for a terminator.
        unsafe {
            check(sys::cuDeviceGet(&mut device, index as c_int))?;
            check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
            check(sys::cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let get = |attribute| {
            let mut value = 0;
            // SAFETY: the driver is loaded.
            check(unsafe { sys::cuDeviceGetAttribute(&mut value, attribute, device) }).map(|()| value as u32)
        };
        let capability = (
            get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        );
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(DeviceInfo {
            driver: format!("CUDA {}.{}", self.version.0, self.version.1),
            memory: Some(memory as u64),
            compute_capability: Some(capability),
            limits: Limits {
                group_threads: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                group_size: [
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
                ],
                dispatch_groups: [
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                    get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
                ],
                shared_memory: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
                // Each takes up to 24 of the 4,096 bytes of a kernel's parameters.
                buffers: 160,
                buffer_bytes: memory as u64,
            },
            features: Features {
                f16: capability >= (5, 3),
                f64: true,
                i64: true,
                atomic64: capability >= (6, 0),
                subgroups: true,
                tensor_cores: capability >= (7, 0),
            },
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1),
            cores: match capability {
                (9, 0) => Cores::Warpgroups,
                (8.., _) => Cores::Warps,
                _ => Cores::None,
            },
            extensions: if capability >= (8, 0) { Extensions::TENSOR_CORES } else { Extensions::NONE },
            // The rest is for the kernel's group reductions.
            dynamic_shared_memory: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .saturating_sub(1024),
            pci_address: Some([
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
            ]),
            ..DeviceInfo::new(BackendKind::Cuda, index, name)
        })
    }
}

/// A result of the driver other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Failure(pub CUresult);

#[inline]
pub(super) fn check(result: CUresult) -> Result<(), Failure> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(Failure(result)) }
}

impl Failure {
    /// The context fails every later call too.
    pub fn is_fatal(self) -> bool {
        use CUresult::*;
        self.is_sticky()
            || matches!(
                self.0,
                CUDA_ERROR_CONTEXT_IS_DESTROYED
                    | CUDA_ERROR_DEVICE_UNAVAILABLE
                    | CUDA_ERROR_DEINITIALIZED
                    | CUDA_ERROR_UNKNOWN
            )
    }

    /// All CUDA work of the process fails from now on, even in a new context.
    fn is_sticky(self) -> bool {
        use CUresult::*;
        // cudarc has no names for these under older versions of CUDA.
        const CONTAINED: u32 = 226;
        const TENSOR_MEMORY_LEAK: u32 = 721;
        const MPS_CLIENT_TERMINATED: u32 = 810;
        matches!(self.0 as u32, CONTAINED | TENSOR_MEMORY_LEAK | MPS_CLIENT_TERMINATED)
            || matches!(
                self.0,
                CUDA_ERROR_ILLEGAL_ADDRESS
                    | CUDA_ERROR_ILLEGAL_INSTRUCTION
                    | CUDA_ERROR_MISALIGNED_ADDRESS
                    | CUDA_ERROR_INVALID_ADDRESS_SPACE
                    | CUDA_ERROR_INVALID_PC
                    | CUDA_ERROR_HARDWARE_STACK_ERROR
                    | CUDA_ERROR_ASSERT
                    | CUDA_ERROR_LAUNCH_FAILED
                    | CUDA_ERROR_LAUNCH_TIMEOUT
                    | CUDA_ERROR_ECC_UNCORRECTABLE
                    | CUDA_ERROR_EXTERNAL_DEVICE
            )
    }

    #[cold]
    pub fn on(self, device: &str) -> Error {
        let (device, reason) = (device.to_owned(), self.to_string());
        if self.is_fatal() { Error::DeviceLost { device, reason } } else { Error::Driver { device, reason } }
    }
}

impl From<cudarc::driver::DriverError> for Failure {
    fn from(error: cudarc::driver::DriverError) -> Failure {
        Failure(error.0)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = |get: unsafe fn(CUresult, *mut *const c_char) -> CUresult| {
            let mut text = std::ptr::null();
            // SAFETY: a failure came from the driver, which gives a static string or leaves null.
            unsafe { check(get(self.0, &mut text)).is_ok().then(|| CStr::from_ptr(text).to_string_lossy()) }
        };
        match (text(sys::cuGetErrorName), text(sys::cuGetErrorString)) {
            (Some(name), Some(meaning)) => write!(f, "{name}: {meaning}"),
            _ => write!(f, "CUDA error {}", self.0 as u32),
        }?;
        f.write_str(if self.is_sticky() { "; CUDA stays unusable until the process is restarted" } else { "" })
    }
}
