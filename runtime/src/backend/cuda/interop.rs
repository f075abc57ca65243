//! Shares a stream and memory with the user's own cudarc code.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice};
use kernova_schedules::VECTOR_BYTES;

use super::driver::Failure;
use super::stream::Entered;
use super::{Cuda, address, open_on};
use crate::backend::{Handle, Span};
use crate::tensor::{Region, Sealed, Shape};
use crate::{Device, Element, Error, Options, Refused, Result, Tensor, View, ViewMut};

impl Device {
    /// A device whose queue is the user's own stream, so that the work of both runs in the order in
    /// which it is queued.
    ///
    /// The per-thread stream is another stream on each host thread. Each call then queues its work on that of its own
    /// thread, after the device's earlier work on any thread.
    ///
    /// ```no_run
    /// use kernova::cudarc::driver::CudaContext;
    /// use kernova::{Device, Tensor};
    ///
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let device = Device::from_cuda_stream(stream.clone(), &Default::default())?;
    /// let mut tensor = Tensor::from_cuda_slice(&device, stream.alloc_zeros::<f32>(6)?, [2, 3])?;
    /// tensor.fill(1.0)?;
    /// tensor.view_mut(1..)?.with_cuda_view_mut(|row| stream.memset_zeros(row))??;
    /// let slice = tensor.into_cuda_slice()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_cuda_stream(stream: Arc<CudaStream>, options: &Options) -> Result<Device> {
        let index = stream.context().ordinal();
        open_on(index, Some(stream), options)
            .map_err(|reason| Error::Unavailable { device: format!("cuda:{index}"), reason })
    }

    /// The stream of a CUDA device.
    pub fn cuda_stream(&self) -> Option<&Arc<CudaStream>> {
        self.queue.backend_as::<Cuda>().map(|cuda| &*cuda.stream.shared)
    }
}

impl<T: Element> Tensor<T> {
    /// Makes a tensor of a slice's memory, without copying it. The tensor frees it in the end, unless
    /// [`into_cuda_slice`](Tensor::into_cuda_slice) takes it back.
    ///
    /// The slice may come from any stream of the device's context: the device waits for what that
    /// stream has been given so far.
    pub fn from_cuda_slice(
        device: &Device,
        mut slice: CudaSlice<T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>, Refused<CudaSlice<T>>> {
        let len = slice.len();
        match admit(device, &mut slice, shape.as_ref()) {
            // SAFETY: the slice owned this many elements, and no longer does.
            Ok((shape, _entered)) => Ok(unsafe { Tensor::adopt(device, Handle(slice.leak()), shape, len) }),
            Err(error) => Err(Refused::new(error, slice)),
        }
    }

    /// Makes a tensor of memory that stays its owner's, such as another library's.
    ///
    /// # Safety
    ///
    /// `address` leads to as many elements as the shape holds, in the device's context. They stay
    /// allocated until the tensor is dropped and its work is done. Meanwhile no other tensor has them,
    /// and other code uses them only in the order of the device's [stream](Device::cuda_stream). The
    /// tensor is not given to [`into_cuda_slice`](Tensor::into_cuda_slice), unless that slice is leaked.
    pub unsafe fn from_cuda_ptr(device: &Device, address: u64, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        const OPERATION: &str = "Tensor::from_cuda_ptr";
        Cuda::of(device, OPERATION)?;
        let (shape, len) = Shape::checked(OPERATION, shape.as_ref())?;
        check_alignment(OPERATION, address)?;
        device.flush()?;
        // SAFETY: the caller's promise.
        Ok(unsafe { Tensor::adopt(device, Handle(address), shape, len) }.disowned())
    }

    /// Hands the memory of any CUDA tensor over to cudarc, without copying it.
    ///
    /// Fails if the elements are [poisoned](crate::Error::Fault), or came through DLPack.
    pub fn into_cuda_slice(self) -> Result<CudaSlice<T>, Refused<Tensor<T>>> {
        if self.has_owner() && self.device().cuda_stream().is_some() {
            let reason = "the memory is another library's to free; copy it with `try_clone`";
            return Err(Refused::new(Error::invalid_argument("into_cuda_slice", reason), self));
        }
        let (_entered, slice) = match Lent::new(self.kernova_region(), "into_cuda_slice") {
            Ok(lent) => lent,
            Err(error) => return Err(Refused::new(error, self)),
        };
        drop(self.disowned());
        // SAFETY: the slice is now the memory's only owner, and `Lent` will not touch it again.
        Ok(unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(slice).0) })
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Borrows memory of the device's own [stream](Device::cuda_stream), without copying it. A step along each axis
    /// moves by its stride, as in [`from_strided_slice`](View::from_strided_slice). It may start at any element.
    ///
    /// cudarc does not learn of the launches that read the view, so write the memory only on that stream.
    pub fn from_cuda_view(
        device: &'a Device,
        memory: CudaView<'a, T>,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[usize]>,
    ) -> Result<Self> {
        const OPERATION: &str = "View::from_cuda_view";
        let cuda = Cuda::of(device, OPERATION)?;
        // Its owner frees it in the order of its own stream, which must then be that of our launches.
        if memory.stream() != &*cuda.stream.shared {
            return Err(Error::invalid_argument(OPERATION, format!("the memory is not of the stream of {device}")));
        }
        let _entered = cuda.report(cuda.stream.enter())?;
        let (address, len) = (memory.device_ptr(&cuda.stream.shared).0, memory.len());
        let offset = address % u64::from(VECTOR_BYTES);
        let span = Span { handle: Handle(address - offset), offset: offset as usize, bytes: len * size_of::<T>() };
        let region = Region { device, span, len, strides: None, is_plain: false, ends_tensor: false };
        View::strided(OPERATION, region, shape.as_ref(), strides.as_ref())
    }
}

/// Checks that a slice can be a tensor of this shape, and makes the device wait for its earlier uses.
/// The context is current, for cudarc to destroy the slice's events in.
fn admit<T>(device: &Device, slice: &mut CudaSlice<T>, shape: &[usize]) -> Result<(Shape, Entered)> {
    const OPERATION: &str = "Tensor::from_cuda_slice";
    let cuda = Cuda::of(device, OPERATION)?;
    let (stream, shape) = (&*cuda.stream.shared, Shape::holding(OPERATION, shape, slice.len())?);
    if slice.context().cu_ctx() != stream.context().cu_ctx() {
        return Err(Error::invalid_argument(OPERATION, format!("the slice is not in the context of {device}")));
    }
    let entered = cuda.report(cuda.stream.enter())?;
    // This also makes the stream wait for the uses that cudarc has tracked on other streams.
    check_alignment(OPERATION, slice.device_ptr_mut(stream).0)?;
    if slice.stream() != stream {
        cuda.report(stream.join(slice.stream()).map_err(Failure::from))?;
    }
    Ok((shape, entered))
}

/// Graphs choose their 16-byte accesses by a view's offset alone.
fn check_alignment(operation: &'static str, address: u64) -> Result<()> {
    if address.is_multiple_of(16) {
        return Ok(());
    }
    Err(Error::invalid_argument(operation, format!("the address {address:#x} is not a multiple of 16")))
}

macro_rules! lend {
    (reading: $($reader:ty),*; writing: $($writer:ty),*;) => {
        $(impl<T: Element> $reader {
            /// Lends the elements to cudarc code, without copying them. Queue that code on the
            /// device's [stream](Device::cuda_stream).
            ///
            /// Like any read, it fails if they are [poisoned](crate::Error::Fault). So it waits for any
            /// queued launch that can fault.
            pub fn with_cuda_view<R>(&self, read: impl FnOnce(&CudaView<'_, T>) -> R) -> Result<R> {
                let (_entered, slice) = Lent::new(self.kernova_region(), "with_cuda_view")?;
                Ok(read(&slice.0.as_view()))
            }
        })*

        $(impl<T: Element> $writer {
            /// Like [`with_cuda_view`](Self::with_cuda_view), for code that writes.
            pub fn with_cuda_view_mut<R>(&mut self, write: impl FnOnce(&mut CudaViewMut<'_, T>) -> R) -> Result<R> {
                let (_entered, mut slice) = Lent::new(Self::kernova_region(self), "with_cuda_view_mut")?;
                Ok(write(&mut slice.0.as_view_mut()))
            }
        })*
    };
}

lend! {
    reading: Tensor<T>, View<'_, T>, ViewMut<'_, T>;
    writing: Tensor<T>, ViewMut<'_, T>;
}

/// A slice over a tensor's memory, which does not free it, even in a panic.
struct Lent<T>(ManuallyDrop<CudaSlice<T>>);

impl<T> Lent<T> {
    /// The context is current, for the borrower and for the slice's end.
    fn new(region: Region<'_>, operation: &'static str) -> Result<(Entered, Lent<T>)> {
        let cuda = Cuda::of(region.device, operation)?;
        region.require_dense(operation)?;
        region.device.queue.check_unpoisoned(region.span)?;
        let (entered, stream) = (cuda.report(cuda.stream.enter())?, &*cuda.stream.shared);
        // cudarc panics if it cannot make the slice's events, as on a lost device.
        cuda.report(stream.context().new_event(None).map_err(Failure::from))?;
        // SAFETY: the region is live memory of this context, and the slice never frees it.
        let mut slice = unsafe { stream.upgrade_device_ptr(address(region.span), region.len) };
        // cudarc then knows of a write on our stream, for which its other streams must wait.
        drop(slice.device_ptr_mut(stream));
        Ok((entered, Lent(ManuallyDrop::new(slice))))
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        // SAFETY: it is taken once.
        unsafe { ManuallyDrop::take(&mut self.0) }.leak();
    }
}
