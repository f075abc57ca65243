//! One kernel that the driver has loaded. Each method needs its context to be current.

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUjit_option, CUresult};

use super::driver::{Failure, check};
use super::nvrtc::Binaries;

#[derive(Clone, Copy)]
pub(super) struct Module {
    module: sys::CUmodule,
    pub function: sys::CUfunction,
    /// The dynamic shared memory that each launch of a generated kernel has.
    pub shared_bytes: u32,
}

// SAFETY: the driver's handles may be used from any thread on which the context is current.
unsafe impl Send for Module {}
// SAFETY: as above.
unsafe impl Sync for Module {}

impl Module {
    /// A cubin loads at once, whereas the driver must compile PTX, and an older driver cannot.
    pub fn load(binaries: &Binaries, entry: &str) -> Result<Module, String> {
        let mut refusals = Vec::new();
        for (kind, image) in [("cubin", &binaries.cubin), ("PTX", &binaries.ptx)] {
            if image.is_empty() {
                continue;
            }
            let mut module = ptr::null_mut();
            // SAFETY: a cubin is NVRTC's: whole, or its checksum fails. PTX ends in a zero.
            match check(unsafe { sys::cuModuleLoadData(&mut module, image.as_ptr().cast()) }) {
                Ok(()) => return Module::find(module, entry),
                Err(failure @ Failure(CUresult::CUDA_ERROR_INVALID_PTX)) => {
                    refusals.push(format!("the {kind} ({failure}) {}", assembler_log(image)).trim_end().to_owned());
                }
                Err(failure) => refusals.push(format!("the {kind} ({failure})")),
            }
        }
        if refusals.is_empty() {
            return Err("NVRTC produced neither a cubin nor PTX".to_owned());
        }
        Err(format!("the driver refused {}", refusals.join(" and ")))
    }

    fn find(module: sys::CUmodule, entry: &str) -> Result<Module, String> {
        let (mut function, name) = (ptr::null_mut(), CString::new(entry).unwrap_or_default());
        // SAFETY: the module has just been loaded, and is unloaded only if nobody gets it.
        let found = unsafe {
            check(sys::cuModuleGetFunction(&mut function, module, name.as_ptr()))
                .inspect_err(|_| _ = sys::cuModuleUnload(module))
        };
        found.map(|()| Module { module, function, shared_bytes: 0 }).map_err(|failure| match failure.0 {
            CUresult::CUDA_ERROR_NOT_FOUND => {
                format!("the code has no kernel `{entry}`; in CUDA C, declare it `extern \"C\" __global__`")
            }
            _ => failure.to_string(),
        })
    }

    pub fn attribute(self, attribute: sys::CUfunction_attribute) -> Result<u32, Failure> {
        let mut value = 0;
        // SAFETY: the function is loaded.
        check(unsafe { sys::cuFuncGetAttribute(&mut value, attribute, self.function) }).map(|()| value as u32)
    }

    /// A kernel must ask for more than 48 KiB of dynamic shared memory before it is launched.
    pub fn allow_shared_memory(self, bytes: u32) -> Result<(), String> {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        if bytes == 0 || self.attribute(attribute).is_ok_and(|allowed| bytes <= allowed) {
            return Ok(());
        }
        // SAFETY: the function is loaded.
        check(unsafe { sys::cuFuncSetAttribute(self.function, attribute, bytes.try_into().unwrap_or(i32::MAX)) })
            .map_err(|failure| format!("the driver refused it {bytes} bytes of dynamic shared memory ({failure})"))
    }

    /// # Safety
    ///
    /// The pointers lead to arguments that suit the kernel.
    #[inline]
    pub unsafe fn launch(
        self,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        shared_bytes: u32,
        stream: sys::CUstream,
        arguments: &mut [*mut c_void],
    ) -> Result<(), Failure> {
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise.
        check(unsafe {
            sys::cuLaunchKernel(self.function, x, y, z, width, height, depth, shared_bytes, stream, arguments, extra)
        })
    }

    /// # Safety
    ///
    /// No copy of it is used again, and no queued work does. A failure leaves nothing to be done.
    pub unsafe fn unload(self) {
        // SAFETY: the caller's promise.
        unsafe { sys::cuModuleUnload(self.module) };
    }
}

/// Loads PTX that was refused once more, for the assembler's account of the line at fault.
fn assembler_log(ptx: &[u8]) -> String {
    let (mut module, mut log) = (ptr::null_mut(), [0u8; 4096]);
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), ptr::without_provenance_mut(log.len() - 1)];
    // SAFETY: the PTX ends in a zero, and the driver is given the log's size.
    unsafe {
        let loaded =
            sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr());
        if check(loaded).is_ok() {
            sys::cuModuleUnload(module);
        }
    }
    CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned()
}
