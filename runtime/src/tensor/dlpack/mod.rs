//! Tensors to and from DLPack, without a copy. This file names devices, streams and types as DLPack does.

mod export;
mod import;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
pub use import::Imported;

use crate::descriptor::Format;
use crate::{Device, Element, Error, Result};

impl Device {
    /// The device as DLPack names it, if it is the CPU or a CUDA device.
    pub fn dlpack_device(&self) -> Option<DLDevice> {
        if self.info().backend.is_host() {
            return Some(DLDevice::CPU);
        }
        self.info().id.strip_prefix("cuda:")?.parse().ok().map(DLDevice::cuda)
    }

    /// The stream of a CUDA device as DLPack numbers it: 1 for the legacy default stream, 2 for the per-thread one, and
    /// otherwise its address. Give it to a producer, as in Python's `__dlpack__(stream=…)`.
    pub fn dlpack_stream(&self) -> Option<usize> {
        self.queue.backend.native_stream()
    }
}

fn place(operation: &'static str, device: &Device) -> Result<DLDevice> {
    let refusal = || Error::unsupported(operation, device.info(), "DLPack needs the CPU or a CUDA device");
    device.dlpack_device().ok_or_else(refusal)
}

fn data_type<T: Element>(operation: &'static str) -> Result<DLDataType> {
    let code = match T::SCALAR_FORMAT {
        Some(Format::Bool) => DLDataTypeCode::BOOL,
        Some(Format::U8 | Format::U16 | Format::U32 | Format::U64) => DLDataTypeCode::UINT,
        Some(Format::I8 | Format::I16 | Format::I32 | Format::I64) => DLDataTypeCode::INT,
        Some(Format::F16 | Format::F32 | Format::F64) => DLDataTypeCode::FLOAT,
        Some(Format::BF16) => DLDataTypeCode::BFLOAT,
        None => {
            let reason = format!("DLPack holds only numbers and `bool`, not `{}`", std::any::type_name::<T>());
            return Err(Error::invalid_argument(operation, reason));
        }
    };
    Ok(DLDataType::scalar(code, 8 * size_of::<T>() as u8))
}

fn type_name(DLDataType { code, bits, lanes }: DLDataType) -> String {
    let scalar = match code {
        DLDataTypeCode::BOOL if bits == 8 => "bool".to_owned(),
        DLDataTypeCode::UINT => format!("u{bits}"),
        DLDataTypeCode::INT => format!("i{bits}"),
        DLDataTypeCode::FLOAT => format!("f{bits}"),
        DLDataTypeCode::BFLOAT => format!("bf{bits}"),
        DLDataTypeCode::COMPLEX => format!("complex{bits}"),
        DLDataTypeCode(code) => format!("type {code} of {bits} bits"),
    };
    if lanes == 1 { scalar } else { format!("{scalar}x{lanes}") }
}

fn device_name(DLDevice { device_type, device_id }: DLDevice) -> String {
    match device_type {
        DLDeviceType::CPU => "the CPU".to_owned(),
        DLDeviceType::CUDA => format!("cuda:{device_id}"),
        DLDeviceType(kind) => format!("device {device_id} of DLPack's type {kind}"),
    }
}
