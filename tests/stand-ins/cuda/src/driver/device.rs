//! Start-up, error names, and the one device. Its limits are those of real hardware of its compute capability.

use std::ffi::{CStr, c_char, c_void};

use super::{Out, Result, answer, locked, with_driver};
use crate::heap::CAPACITY;
use crate::status::Status;

pub(super) const MAX_THREADS: u32 = 1024;
pub(super) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// A kernel gets more only by asking for it, and only as dynamic shared memory.
pub(super) const DEFAULT_SHARED: u32 = 48 << 10;
pub(super) const MULTIPROCESSORS: u32 = 4;

/// What one multiprocessor holds.
pub(super) struct Capacity {
    pub(super) threads: u32,
    pub(super) groups: u32,
    pub(super) shared: u32,
    /// The shared memory that the driver takes from each group.
    pub(super) reserved: u32,
}

impl Capacity {
    pub(super) fn of(sm: u32) -> Self {
        let (threads, groups, kibibytes) = match sm {
            ..75 => (2048, 32, 96),
            75..80 => (1024, 16, 64),
            80 => (2048, 32, 164),
            87 => (1536, 16, 164),
            90..110 => (2048, 32, 228),
            _ => (1536, 16, 100),
        };
        Self { threads, groups, shared: kibibytes << 10, reserved: if sm < 80 { 0 } else { 1024 } }
    }

    pub(super) fn shared_for_one_group(&self) -> u32 {
        self.shared - self.reserved
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    locked(|driver| {
        if flags != 0 {
            return Err(Status::InvalidValue.into());
        }
        if std::env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|list| list.split(',').next() != Some("0")) {
            return Err(Status::NoDevice.into());
        }
        let setting = std::env::var("KERNOVA_EMULATOR_SM").unwrap_or_else(|_| "80".into());
        let sm = setting.trim_start_matches("sm_").parse().ok().filter(|sm| *sm >= 70);
        let bad = || Status::InvalidValue.because(format!("KERNOVA_EMULATOR_SM must be 70 or more, not `{setting}`"));
        driver.sm.get_or_insert(sm.ok_or_else(bad)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> Status {
    locked(|_| answer(version, 13_000))
}

/// NVRTC asks the driver for its private compile cache. It copes with a refusal, but crashes if this is missing.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(_table: *mut c_void, _id: *const c_void) -> Status {
    Status::NotSupported
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: Out<*const c_char>) -> Status {
    describe(name, Status::describe(code).map(|(name, _)| name))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: Out<*const c_char>) -> Status {
    describe(text, Status::describe(code).map(|(_, text)| text))
}

fn describe(out: Out<*const c_char>, text: Option<&'static CStr>) -> Status {
    let written = answer(out, text.map_or(std::ptr::null(), CStr::as_ptr));
    if written.is_ok() && text.is_some() { Status::Success } else { Status::InvalidValue }
}

pub(super) fn check_device(device: i32) -> Result {
    if device == 0 { Ok(()) } else { Err(Status::InvalidDevice.into()) }
}

fn query<T>(device: i32, out: Out<T>, value: T) -> Status {
    with_driver(|_| check_device(device).and_then(|()| answer(out, value)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> Status {
    query(0, count, 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> Status {
    query(ordinal, device, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> Status {
    query(device, bytes, CAPACITY)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) -> Status {
    query(device, uuid, *b"cuda-emulator-00")
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: i32) -> Status {
    cuDeviceGetUuid_v2(uuid, device)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, len: i32, device: i32) -> Status {
    with_driver(|driver| {
        check_device(device)?;
        if name.is_null() || len < 1 {
            return Err(Status::InvalidValue.into());
        }
        let mut text = format!("PTX emulator (sm_{})", driver.sm.unwrap_or_default());
        text.truncate(len as usize - 1);
        text.push('\0');
        // SAFETY: the caller provides `len` bytes, and the text was cut to fit.
        unsafe { name.copy_from(text.as_ptr(), text.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> Status {
    with_driver(|driver| {
        check_device(device)?;
        answer(value, attribute_value(attribute, driver.sm.unwrap_or_default()).ok_or(Status::InvalidValue)?)
    })
}

/// The numbers are those of `CUdevice_attribute`.
fn attribute_value(attribute: u32, sm: u32) -> Option<u32> {
    let capacity = Capacity::of(sm);
    Some(match attribute {
        1 => MAX_THREADS,
        2..=4 => MAX_BLOCK[attribute as usize - 2],
        5..=7 => MAX_GRID[attribute as usize - 5],
        8 => DEFAULT_SHARED,
        9 => 64 << 10,         // constant memory
        10 => 32,              // warp size
        11 => i32::MAX as u32, // pitch
        12 | 82 => 64 << 10,   // registers for a group and for a multiprocessor
        13 | 36 => 1_000_000,  // nominal clock rates, in kHz
        16 => MULTIPROCESSORS,
        19 | 41 | 83 => 1, // mapped host memory, unified addresses, managed memory
        31 | 40 | 78 => 1, // concurrent kernels, copy engines, stream priorities
        37 => 256,         // bus width
        38 => 4 << 20,     // L2 cache
        39 => capacity.threads,
        75 => sm / 10,
        76 => sm % 10,
        81 => capacity.shared,
        97 => capacity.shared_for_one_group(),
        106 => capacity.groups,
        111 => capacity.reserved,
        115 => 1, // stream-ordered allocation
        // The rest describe features that this device lacks.
        14..=147 => 0,
        _ => return None,
    })
}
