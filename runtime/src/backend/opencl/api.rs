//! Loads the OpenCL library, and declares the part of version 1.2 that the back end calls.
//!
//! The bindings on crates.io either link the library or ask for an event with every command.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::{fmt, ptr};

use crate::backend::driver::functions;

/// A platform, device, context, queue, buffer, program, kernel or event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Object(pub usize);

impl Object {
    pub const NULL: Object = Object(0);
}

/// Stands for a callback, its data, or a list of events to wait for. None is ever given.
type Unused = *const c_void;

/// The type of each `clGet…Info`.
pub(super) type Info = unsafe extern "system" fn(Object, u32, usize, *mut c_void, *mut usize) -> i32;

functions! {
    Api {
        fn clGetPlatformIDs(u32, *mut Object, *mut u32) -> i32;
        fn clGetPlatformInfo(Object, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetDeviceIDs(Object, u64, u32, *mut Object, *mut u32) -> i32;
        fn clGetDeviceInfo(Object, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clCreateContext(*const usize, u32, *const Object, Unused, Unused, *mut i32) -> Object;
        fn clReleaseContext(Object) -> i32;
        fn clCreateCommandQueue(Object, Object, u64, *mut i32) -> Object;
        fn clReleaseCommandQueue(Object) -> i32;
        fn clFlush(Object) -> i32;
        fn clFinish(Object) -> i32;
        fn clCreateBuffer(Object, u64, usize, *const u8, *mut i32) -> Object;
        fn clReleaseMemObject(Object) -> i32;
        fn clEnqueueMigrateMemObjects(Object, u32, *const Object, u64, u32, Unused, *mut Object) -> i32;
        fn clEnqueueReadBuffer(Object, Object, u32, usize, usize, *mut u8, u32, Unused, *mut Object) -> i32;
        fn clEnqueueWriteBuffer(Object, Object, u32, usize, usize, *const u8, u32, Unused, *mut Object) -> i32;
        fn clEnqueueCopyBuffer(Object, Object, Object, usize, usize, usize, u32, Unused, *mut Object) -> i32;
        fn clEnqueueFillBuffer(Object, Object, *const u8, usize, usize, usize, u32, Unused, *mut Object) -> i32;
        fn clCreateProgramWithSource(Object, u32, *const *const u8, *const usize, *mut i32) -> Object;
        fn clCreateProgramWithBinary(
            Object, u32, *const Object, *const usize, *const *const u8, *mut i32, *mut i32,
        ) -> Object;
        fn clBuildProgram(Object, u32, *const Object, *const c_char, Unused, Unused) -> i32;
        fn clGetProgramInfo(Object, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetProgramBuildInfo(Object, Object, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clReleaseProgram(Object) -> i32;
        fn clCreateKernel(Object, *const c_char, *mut i32) -> Object;
        fn clSetKernelArg(Object, u32, usize, *const c_void) -> i32;
        fn clReleaseKernel(Object) -> i32;
        fn clEnqueueNDRangeKernel(
            Object, Object, u32, *const usize, *const usize, *const usize, u32, Unused, *mut Object,
        ) -> i32;
        fn clGetEventProfilingInfo(Object, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clReleaseEvent(Object) -> i32;
    }
}

pub(super) const CL_PLATFORM_VERSION: u32 = 0x0901;
pub(super) const CL_PLATFORM_NAME: u32 = 0x0902;
pub(super) const CL_DEVICE_TYPE: u32 = 0x1000;
pub(super) const CL_DEVICE_VENDOR_ID: u32 = 0x1001;
pub(super) const CL_DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub(super) const CL_DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
pub(super) const CL_DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub(super) const CL_DEVICE_MAX_PARAMETER_SIZE: u32 = 0x1017;
pub(super) const CL_DEVICE_SINGLE_FP_CONFIG: u32 = 0x101B;
pub(super) const CL_DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101F;
pub(super) const CL_DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub(super) const CL_DEVICE_ENDIAN_LITTLE: u32 = 0x1026;
pub(super) const CL_DEVICE_AVAILABLE: u32 = 0x1027;
pub(super) const CL_DEVICE_COMPILER_AVAILABLE: u32 = 0x1028;
pub(super) const CL_DEVICE_NAME: u32 = 0x102B;
pub(super) const CL_DRIVER_VERSION: u32 = 0x102D;
pub(super) const CL_DEVICE_PROFILE: u32 = 0x102E;
pub(super) const CL_DEVICE_VERSION: u32 = 0x102F;
pub(super) const CL_DEVICE_EXTENSIONS: u32 = 0x1030;
pub(super) const CL_DEVICE_HOST_UNIFIED_MEMORY: u32 = 0x1035;
pub(super) const CL_DEVICE_PCI_BUS_INFO_KHR: u32 = 0x410F;
pub(super) const CL_CONTEXT_PLATFORM: usize = 0x1084;
pub(super) const CL_PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub(super) const CL_PROGRAM_BINARIES: u32 = 0x1166;
pub(super) const CL_PROGRAM_BUILD_LOG: u32 = 0x1183;
pub(super) const CL_PROFILING_COMMAND_START: u32 = 0x1282;
pub(super) const CL_PROFILING_COMMAND_END: u32 = 0x1283;

pub(super) const CL_DEVICE_TYPE_GPU: u64 = 1 << 2;
pub(super) const CL_DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
pub(super) const CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT: u64 = 1 << 7;
pub(super) const CL_QUEUE_PROFILING_ENABLE: u64 = 1 << 1;
pub(super) const CL_MEM_READ_WRITE: u64 = 1 << 0;
pub(super) const CL_MEM_COPY_HOST_PTR: u64 = 1 << 5;
pub(super) const CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED: u64 = 1 << 1;

impl Api {
    pub fn get() -> Result<&'static Api, String> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(Api::load).as_ref().map_err(String::clone)
    }

    fn load() -> Result<Api, String> {
        let names: &[&str] = if cfg!(windows) {
            &["OpenCL.dll"]
        } else if cfg!(target_vendor = "apple") {
            &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
        } else {
            &["libOpenCL.so.1", "libOpenCL.so"]
        };
        // SAFETY: a library of these names is OpenCL's, whose initialisers are safe to run, and the
        // types are those of cl.h.
        unsafe {
            let library = names.iter().find_map(|&name| libloading::Library::new(name).ok()).ok_or(
                "the OpenCL library (libOpenCL) was not found; install it (Debian: ocl-icd-libopencl1) and the \
                 device's OpenCL driver",
            )?;
            Api::bind(library)
                .map_err(|name| format!("the OpenCL library has no `{name}`; install OpenCL 1.2 or later"))
        }
    }
}

/// A status other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Failure(pub i32);

impl Failure {
    pub const CL_MEM_OBJECT_ALLOCATION_FAILURE: Failure = Failure(-4);
    pub const CL_OUT_OF_RESOURCES: Failure = Failure(-5);
    pub const CL_OUT_OF_HOST_MEMORY: Failure = Failure(-6);
    pub const CL_INVALID_WORK_GROUP_SIZE: Failure = Failure(-54);
    pub const CL_INVALID_BUFFER_SIZE: Failure = Failure(-61);
}

#[inline]
pub(super) fn check(status: i32) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err(Failure(status)) }
}

/// Calls a `clCreate…`, which gives its status through its last argument.
pub(super) fn create(call: impl FnOnce(*mut i32) -> Object) -> Result<Object, Failure> {
    let mut status = 0;
    let object = call(&mut status);
    check(status).map(|()| object)
}

/// Asks a question whose answer is a list of numbers, first for its size and then for them.
pub(super) fn ask<T: bytemuck::Pod>(call: impl Fn(usize, *mut c_void, *mut usize) -> i32) -> Result<Vec<T>, Failure> {
    let mut bytes = 0;
    check(call(0, ptr::null_mut(), &mut bytes))?;
    let mut answer = vec![T::zeroed(); bytes.div_ceil(size_of::<T>())];
    check(call(bytes, answer.as_mut_ptr().cast(), ptr::null_mut())).map(|()| answer)
}

/// # Safety
///
/// The object is alive, and of the kind that the function takes.
pub(super) unsafe fn numbers<T: bytemuck::Pod>(info: Info, object: Object, name: u32) -> Result<Vec<T>, Failure> {
    // SAFETY: the caller's promise; `ask` passes the size of its buffer.
    ask(|size, answer, needed| unsafe { info(object, name, size, answer, needed) })
}

/// The text of an answer, which ends in a zero.
pub(super) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_matches(|letter: char| letter == '\0' || letter.is_whitespace()).to_owned()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            -2 => "CL_DEVICE_NOT_AVAILABLE",
            -4 => "CL_MEM_OBJECT_ALLOCATION_FAILURE",
            -5 => "CL_OUT_OF_RESOURCES",
            -6 => "CL_OUT_OF_HOST_MEMORY",
            -7 => "CL_PROFILING_INFO_NOT_AVAILABLE",
            -11 => "CL_BUILD_PROGRAM_FAILURE",
            -14 => "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
            -30 => "CL_INVALID_VALUE",
            -36 => "CL_INVALID_COMMAND_QUEUE",
            -42 => "CL_INVALID_BINARY",
            -43 => "CL_INVALID_BUILD_OPTIONS",
            -51 => "CL_INVALID_ARG_SIZE",
            -54 => "CL_INVALID_WORK_GROUP_SIZE",
            -61 => "CL_INVALID_BUFFER_SIZE",
            -63 => "CL_INVALID_GLOBAL_WORK_SIZE",
            status => return write!(f, "OpenCL error {status}"),
        })
    }
}
