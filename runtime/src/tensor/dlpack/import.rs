//! Takes a tensor from a producer of DLPack.

use std::fmt;

use dlpark::ffi::{DLDevice, DLDeviceType};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase, TensorRef};
use kernova_schedules::VECTOR_BYTES;

use super::{data_type, device_name, place, type_name};
use crate::backend::Handle;
use crate::tensor::window::Window;
use crate::tensor::{Region, Sealed, Shape, Strides, uninit};
use crate::{Device, Element, Error, Result, Tensor, View, ViewMut};

const OPERATION: &str = "from_dlpack";

/// Another library's tensor, taken through DLPack without a copy. It may have any strides, and may be read-only.
///
/// Dropping it waits for the device's queued work, and then calls the producer's deleter.
///
/// ```
/// use kernova::dlpark::versioned::Dlpack;
/// use kernova::{Device, Imported, Tensor};
///
/// let device = Device::cpu();
/// let dlpack: Dlpack = Tensor::from_slice(&device, &[1, 2, 3], [3])?.into_dlpack()?;
/// // SAFETY: nothing else has the elements.
/// let mut imported = unsafe { Imported::<i32>::from_dlpack(&device, dlpack)? };
/// imported.as_view_mut()?.view_mut(..1)?.fill(7)?;
/// assert_eq!(imported.as_view().to_vec()?, [7, 2, 3]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub struct Imported<T> {
    /// All up to the highest element. It may start before the lowest, and only the elements are ours.
    memory: Tensor<T>,
    /// The position of the first element in it.
    first: usize,
    shape: Shape,
    steps: Shape,
    /// Why it cannot be written.
    read_only: Option<&'static str>,
}

/// Holds the producer's deleter back until no queued work can use the memory.
struct Loan<M: ManagedTensorBase> {
    device: Device,
    _dlpack: Managed<M>,
}

impl<M: ManagedTensorBase> Drop for Loan<M> {
    fn drop(&mut self) {
        // Only a lost device makes this fail. That runs nothing more, and the next call reports it.
        let _ = self.device.queue.backend.drain();
    }
}

impl<T: Element> Imported<T> {
    /// Takes over a DLPack tensor, in either of its forms. An error calls its deleter, and leaves its elements alone.
    ///
    /// # Safety
    ///
    /// The tensor describes live memory. On CUDA, the producer has made it ready on the device's
    /// [stream](Device::dlpack_stream). Other code does not write the elements while a view of them is in use, here or by
    /// queued work, nor read them while a mutable one is.
    pub unsafe fn from_dlpack<M: ManagedTensorBase + 'static>(device: &Device, dlpack: Managed<M>) -> Result<Self> {
        let tensor = dlpack.validate().map_err(invalid)?;
        check_kind::<T>(&tensor, device)?;
        let sizes: Shape = tensor.shape().iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
        let (shape, len) = Shape::checked(OPERATION, &sizes)?;
        if len == 0 {
            return Ok(Imported { memory: uninit(device, &[0])?, first: 0, steps: sizes, shape, read_only: None });
        }
        let strides = tensor.strides_or_compact().map_err(invalid)?;
        let (start, first, all) = locate::<T>(&tensor, &strides, device)?;
        let steps: Shape = strides.iter().map(|&stride| stride as usize).collect();
        // SAFETY: the handle owns the header.
        let read_only = if unsafe { &*dlpack.as_ptr() }.version().is_none() {
            Some("the tensor has DLPack's form from before 1.0, which does not say whether it may be written")
        } else if dlpack.flags().contains(DlpackFlags::READ_ONLY) {
            Some("the producer marked the tensor as read-only")
        } else {
            may_overlap(Strides { sizes: &shape, steps: &steps }).then_some("the tensor's elements may overlap")
        };
        // The per-thread stream was made ready on this thread only.
        device.flush()?;
        let loan = Box::new(Loan { device: device.clone(), _dlpack: dlpack });
        // SAFETY: the caller's promise covers the elements, and nothing else in the memory is touched.
        let memory = unsafe { Tensor::owned_by(loan, device, Handle(start), Shape::new(&[all]), all) };
        Ok(Imported { memory, first, shape, steps, read_only })
    }

    /// The elements, for kernels and graphs to read.
    pub fn as_view(&self) -> View<'_, T> {
        View::new(self.window())
    }

    /// The elements, for kernels and graphs to write. It fails if they are read-only or may overlap.
    pub fn as_view_mut(&mut self) -> Result<ViewMut<'_, T>> {
        match self.read_only {
            Some(reason) => Err(Error::invalid_argument("as_view_mut", reason)),
            None => Ok(ViewMut::new(self.window())),
        }
    }

    fn window(&self) -> Window<'_> {
        // Results are likely to go back through DLPack, which is served best by the pool's alignment.
        let region = Region { is_plain: false, ..self.memory.kernova_region() };
        let memory = Window::new(region, self.memory.shape.clone());
        memory.part(size_of::<T>(), self.first, self.shape.clone(), self.steps.clone())
    }
}

impl<T: Element> Tensor<T> {
    /// Makes a tensor of a DLPack tensor, without copying it. That must be writable and dense, and on CUDA start at a
    /// multiple of 16 bytes. [`Imported`] takes any other.
    ///
    /// # Safety
    ///
    /// As for [`Imported::from_dlpack`], with the tensor as a mutable view.
    pub unsafe fn from_dlpack<M: ManagedTensorBase + 'static>(device: &Device, dlpack: Managed<M>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let Imported { memory, first, shape, steps, read_only } = unsafe { Imported::from_dlpack(device, dlpack)? };
        let reason = match read_only {
            Some(reason) => reason,
            None if !(Strides { sizes: &shape, steps: &steps }).is_dense() => "the tensor's strides are not row-major",
            None if first != 0 => "the tensor's address is not a multiple of 16",
            None => return Ok(Tensor { shape, ..memory }),
        };
        Err(invalid(format!("{reason}; take it with `Imported::from_dlpack`")))
    }
}

impl<T: Element> fmt::Debug for Imported<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Imported").field(&self.as_view()).finish()
    }
}

fn invalid(reason: impl ToString) -> Error {
    Error::invalid_argument(OPERATION, reason.to_string())
}

/// The tensor must hold `T`, in memory that the device reaches.
fn check_kind<T: Element>(tensor: &TensorRef<'_>, device: &Device) -> Result<()> {
    let (wanted, ours) = (data_type::<T>(OPERATION)?, place(OPERATION, device)?);
    if !tensor.dtype().matches(wanted) {
        return Err(invalid(format!("the tensor holds `{}`, not `{}`", type_name(tensor.dtype()), type_name(wanted))));
    }
    let theirs = match tensor.device() {
        DLDevice { device_type: DLDeviceType::CPU | DLDeviceType::CUDAHOST, .. } => DLDevice::CPU,
        DLDevice { device_type: DLDeviceType::CUDAMANAGED, device_id } => DLDevice::cuda(device_id),
        other => other,
    };
    if theirs != ours {
        return Err(invalid(format!("the tensor is on {}, not on {}", device_name(theirs), device_name(ours))));
    }
    Ok(())
}

/// The address at which a tensor's memory starts, the position of its first element, and that after its highest.
fn locate<T>(tensor: &TensorRef<'_>, strides: &[i64], device: &Device) -> Result<(u64, usize, usize)> {
    let size = size_of::<T>() as i128;
    let address = tensor.data_ptr().expose_provenance() as i128 + i128::from(tensor.byte_offset());
    if tensor.data_ptr().is_null() {
        return Err(invalid("the tensor has elements, but no address"));
    } else if address % size != 0 {
        return Err(invalid(format!("the address {address:#x} is not a multiple of the element's {size} bytes")));
    }
    // The shape holds under 2³² elements, so these sums cannot overflow.
    let reaches = tensor.shape().iter().zip(strides).map(|(&len, &stride)| i128::from(len - 1) * i128::from(stride));
    let lowest = address + size * reaches.clone().filter(|&reach| reach < 0).sum::<i128>();
    let end = address + size * (1 + reaches.filter(|&reach| reach > 0).sum::<i128>());
    // A GPU's kernels choose their widest accesses by a view's offset alone.
    let start = if device.info().backend.is_host() { lowest } else { lowest - lowest % i128::from(VECTOR_BYTES) };
    if start <= 0 || end > usize::MAX as i128 || (end - start) / size > u32::MAX.into() {
        return Err(invalid(format!("shape {:?} with strides {strides:?} reaches too far", tensor.shape())));
    }
    Ok((start as u64, ((address - start) / size) as usize, ((end - start) / size) as usize))
}

/// Elements are distinct if each axis steps past all that the finer ones reach. The few other distinct layouts are
/// hard to recognise, and no slicing or transposing of a dense tensor gives one.
fn may_overlap(strides: Strides<'_>) -> bool {
    let mut axes = Vec::from_iter(strides.merged().map(|(size, step)| (step.cast_signed().unsigned_abs(), size)));
    axes.sort_unstable();
    axes.iter().try_fold(0, |reach, &(step, size)| (step > reach).then_some(reach + (size - 1) * step)).is_none()
}
