//! What launchers call to prepare their arguments and to refuse wrong ones.

use crate::backend::Span;
use crate::tensor::Region;
use crate::{AsView, AsViewMut, Device, Element, Error, Result};

/// A borrowed tensor or view, without its element type. It is dense unless the kernel is told its strides.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    pub(crate) device: &'a Device,
    pub(crate) span: Span,
    len: usize,
    /// The size of the smallest number in an element, which is the unit of the finest index.
    pub(crate) smallest_scalar: usize,
    /// The borrow is exclusive.
    pub(crate) writable: bool,
}

/// An argument that kernels only read.
#[inline]
pub fn input<T: Element>(tensor: &impl AsView<T>) -> Buffer<'_> {
    Buffer::new(tensor.kernova_region(), T::SMALLEST_SCALAR, false)
}

/// An argument that kernels may write. A launch that writes it must not be given it twice.
#[inline]
pub fn output<T: Element>(tensor: &mut impl AsViewMut<T>) -> Buffer<'_> {
    Buffer::new(tensor.kernova_region(), T::SMALLEST_SCALAR, true)
}

impl<'a> Buffer<'a> {
    #[inline]
    fn new(Region { device, span, len, .. }: Region<'a>, smallest_scalar: usize, writable: bool) -> Self {
        Buffer { device, span, len, smallest_scalar, writable }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its address is a multiple of 16 bytes.
    #[inline]
    pub fn is_aligned(&self) -> bool {
        self.span.offset.is_multiple_of(kernova_schedules::VECTOR_BYTES as usize)
    }

    #[inline]
    pub fn device(&self) -> &'a Device {
        self.device
    }
}

/// The device runs a kernel's CPU code, not its sources.
#[inline]
pub fn is_cpu(device: &Device) -> bool {
    device.info().backend.is_host()
}

/// The most buffers that one kernel can take.
#[inline]
pub fn max_buffers(device: &Device) -> usize {
    device.info().limits.buffers as usize
}

/// The bits of a `usize` argument.
#[inline]
pub fn usize_bits(operation: &'static str, name: &'static str, value: usize) -> Result<u64> {
    match u32::try_from(value) {
        Ok(value) => Ok(value.into()),
        Err(_) => Err(Error::TooLarge { operation, what: format!("`{name}`, which is {value},") }),
    }
}

/// The length that some named arguments share.
#[inline]
pub fn same_length(operation: &'static str, lengths: &[(&'static str, usize)]) -> Result<usize> {
    let Some(&(first, len)) = lengths.first() else { return Ok(0) };
    match lengths.iter().find(|other| other.1 != len) {
        Some(other) => Err(Error::LengthMismatch { operation, arguments: [first, other.0], lengths: [len, other.1] }),
        None => Ok(len),
    }
}

/// A thread for each element of the shape that some named arguments share.
#[inline]
pub fn grid_of_shape(kernel: &'static str, shapes: &[(&str, &[usize])]) -> Result<[usize; 3]> {
    let (first, shape) = shapes[0];
    if let Some((other, own)) = shapes.iter().find(|other| other.1 != shape) {
        let reason =
            format!("`{first}` has shape {shape:?} but `{other}` has {own:?}; give them one shape, or state the grid");
        return Err(invalid(kernel, reason));
    }
    let mut axes = shape.iter().rev();
    Ok([*axes.next().unwrap_or(&1), *axes.next().unwrap_or(&1), axes.fold(1, |all, &axis| axis.saturating_mul(all))])
}

/// The queue that runs a call with these named arguments, of which there is at least one. Host memory goes to any on the CPU.
#[inline]
pub fn same_device<'a>(operation: &'static str, devices: &[(&'static str, &'a Device)]) -> Result<&'a Device> {
    common_device(operation, devices.iter().copied())
}

#[inline]
pub(super) fn common_device<'a>(
    operation: &'static str,
    mut devices: impl Iterator<Item = (&'static str, &'a Device)>,
) -> Result<&'a Device> {
    let Some(first) = devices.next() else {
        return Err(invalid(operation, "a kernel runs on the device of its tensors, so it needs one".to_owned()));
    };
    devices.try_fold(first.1, |chosen, other| match other.1 {
        device if device == chosen => Ok(chosen),
        device if device.mixes_with(chosen) => Ok(if chosen == Device::host() { device } else { chosen }),
        _ => Err(mixed_devices(operation, first, other)),
    })
}

#[cold]
fn mixed_devices(operation: &'static str, first: (&'static str, &Device), second: (&'static str, &Device)) -> Error {
    let devices = [first.1, second.1]
        .map(|device| if device == Device::host() { crate::error::HOST.to_owned() } else { device.info().id.clone() });
    Error::MixedDevices { operation, arguments: [first.0, second.0], devices }
}

/// Two arguments, each given with its size and its shape, disagree about a dimension.
#[cold]
pub fn dimension_mismatch(
    operation: &'static str,
    dimension: &'static str,
    first: (&'static str, u32, &[usize]),
    second: (&'static str, u32, &[usize]),
) -> Error {
    let (sizes, shapes) = ([first.1 as usize, second.1 as usize], Box::new([first.2.to_vec(), second.2.to_vec()]));
    Error::DimensionMismatch { operation, dimension, arguments: [first.0, second.0], sizes, shapes }
}

/// An argument is wrong in some other way.
#[cold]
pub fn invalid(operation: &'static str, reason: String) -> Error {
    Error::InvalidArgument { operation, reason }
}
