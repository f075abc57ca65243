//! Loads AMD's HIP library, of ROCm 6 or 7, and declares the part that the back end calls.
//!
//! The bindings on crates.io choose a version of ROCm when they are built.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;

use libloading::Library;

use crate::backend::driver::functions;

/// A stream, module, function or event.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Object(usize);

/// An address on the device.
pub(super) type Address = usize;

/// `hipDeviceProp_tR0600`, whose layout is fixed for as long as it has that name.
#[repr(C)]
pub(super) struct Properties {
    pub name: [u8; 256],
    _identity: [u8; 32],
    pub total_global_mem: usize,
    pub shared_mem_per_block: usize,
    _regs_per_block: c_int,
    pub warp_size: c_int,
    _mem_pitch: usize,
    pub max_threads_per_block: c_int,
    pub max_threads_dim: [c_int; 3],
    pub max_grid_size: [c_int; 3],
    _before: [u8; 812],
    pub gcn_arch_name: [u8; 256],
    _after: [u8; 56],
}

functions! {
    Api {
        fn hipRuntimeGetVersion(*mut c_int) -> c_int;
        fn hipGetErrorName(c_int) -> *const c_char;
        fn hipGetErrorString(c_int) -> *const c_char;
        fn hipGetDeviceCount(*mut c_int) -> c_int;
        fn hipGetDevicePropertiesR0600(*mut Properties, c_int) -> c_int;
        fn hipGetDevice(*mut c_int) -> c_int;
        fn hipSetDevice(c_int) -> c_int;
        fn hipStreamCreateWithFlags(*mut Object, c_uint) -> c_int;
        fn hipStreamSynchronize(Object) -> c_int;
        fn hipStreamDestroy(Object) -> c_int;
        fn hipMemGetInfo(*mut usize, *mut usize) -> c_int;
        fn hipMalloc(*mut Address, usize) -> c_int;
        fn hipFree(Address) -> c_int;
        fn hipMemcpyHtoDAsync(Address, *const u8, usize, Object) -> c_int;
        fn hipMemcpyDtoHAsync(*mut u8, Address, usize, Object) -> c_int;
        fn hipMemcpyDtoDAsync(Address, Address, usize, Object) -> c_int;
        fn hipMemsetD8Async(Address, u8, usize, Object) -> c_int;
        fn hipMemsetD16Async(Address, u16, usize, Object) -> c_int;
        fn hipMemsetD32Async(Address, c_int, usize, Object) -> c_int;
        fn hipModuleLoadData(*mut Object, *const u8) -> c_int;
        fn hipModuleGetFunction(*mut Object, Object, *const c_char) -> c_int;
        fn hipModuleUnload(Object) -> c_int;
        fn hipModuleLaunchKernel(
            Object, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Object, *mut *mut c_void, *mut *mut c_void,
        ) -> c_int;
        fn hipEventCreate(*mut Object) -> c_int;
        fn hipEventRecord(Object, Object) -> c_int;
        fn hipEventElapsedTime(*mut f32, Object, Object) -> c_int;
        fn hipEventDestroy(Object) -> c_int;
    }
}

pub(super) const STREAM_NON_BLOCKING: c_uint = 1;

impl Api {
    pub fn get() -> Result<&'static Api, String> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(Api::load).as_ref().map_err(String::clone)
    }

    fn load() -> Result<Api, String> {
        if !cfg!(target_pointer_width = "64") {
            return Err("HIP needs a 64-bit program".to_owned());
        }
        let file =
            |major| if cfg!(windows) { format!("amdhip64_{major}.dll") } else { format!("libamdhip64.so.{major}") };
        // SAFETY: a library of these names is HIP's, and the types are those of hip_runtime_api.h.
        unsafe {
            let library = find(&[7, 6].map(file)).ok_or(
                "the HIP library (libamdhip64) was not found; install ROCm 6 or 7, and if it is still not found, set \
                 ROCM_PATH to its folder",
            )?;
            Api::bind(library).map_err(|name| format!("the HIP library has no `{name}`; install ROCm 6 or 7"))
        }
    }

    /// The name and the meaning of a failure.
    pub fn explain(&self, failure: Failure) -> String {
        let [name, meaning] = [self.hipGetErrorName, self.hipGetErrorString].map(|get| {
            // SAFETY: each gives a static string.
            unsafe { get(failure.0).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) }
        });
        match (name, meaning) {
            (Some(name), Some(meaning)) => format!("{name}: {meaning}"),
            _ => format!("HIP error {}", failure.0),
        }
    }
}

/// Looks for the first of some files on the loader's path, and then where ROCm and conda put them.
///
/// # Safety
///
/// The initialisers of libraries of these names are safe to run.
pub(super) unsafe fn find(files: &[String]) -> Option<Library> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let roots = ["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let roots = roots.chain(cfg!(unix).then(|| "/opt/rocm".into()));
    let folders = roots.map(|root| root.join(if cfg!(windows) { "bin" } else { "lib" }));
    let mut paths = std::iter::once(PathBuf::new())
        .chain(folders)
        .flat_map(|folder| files.iter().map(move |file| folder.join(file)));
    // SAFETY: the caller's promise.
    paths.find_map(|path| unsafe { Library::new(path.as_os_str()) }.ok())
}

/// A status other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Failure(c_int);

impl Failure {
    pub const OUT_OF_MEMORY: Failure = Failure(2);
    pub const NO_DEVICE: Failure = Failure(100);
}

#[inline]
pub(super) fn check(status: c_int) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure(status)) }
}

/// Calls a function that gives its result through its first argument.
pub(super) fn get<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Result<T, Failure> {
    let mut value = T::default();
    check(call(&mut value)).map(|()| value)
}
