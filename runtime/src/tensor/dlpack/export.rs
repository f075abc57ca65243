//! Gives a tensor to a consumer of DLPack.

use dlpark::metadata::Dynamic;
use dlpark::{Managed, ManagedTensorBase};

use super::{data_type, place};
use crate::tensor::Sealed;
use crate::{Element, Error, Refused, Result, Tensor};

const OPERATION: &str = "into_dlpack";

/// What the consumer's deleter drops.
struct Exported<T: Element> {
    tensor: Tensor<T>,
    /// The consumer works on the device's own stream.
    is_in_order: bool,
}

impl<T: Element> Drop for Exported<T> {
    fn drop(&mut self) {
        // A consumer lets go while its work is still queued, and the pool hands the memory out again at once. Its
        // stream may be gone by now, so all streams are waited for.
        if !self.is_in_order {
            self.tensor.device().queue.backend.drain_all_streams();
        }
    }
}

impl<T: Element> Tensor<T> {
    /// Hands the tensor over to DLPack, in either of its forms, without copying it. Its memory returns to the device's
    /// pool when the consumer calls the deleter.
    ///
    /// On CUDA it waits for the device, so that any stream may use the elements. It fails if they are
    /// [poisoned](crate::Error::Fault).
    ///
    /// ```
    /// use kernova::dlpark::versioned::Dlpack;
    /// use kernova::{Device, Tensor};
    ///
    /// let dlpack: Dlpack = Tensor::<f32>::zeros(&Device::cpu(), [2, 3])?.into_dlpack()?;
    /// assert_eq!(dlpack.validate()?.shape(), [2, 3]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_dlpack<M: ManagedTensorBase>(self) -> Result<Managed<M>, Refused<Tensor<T>>> {
        // SAFETY: no stream is named.
        unsafe { self.into_dlpack_on(None) }
    }

    /// Like [`into_dlpack`](Tensor::into_dlpack), but the consumer's CUDA stream waits for the device, and the host does
    /// not. Streams are numbered as by [`Device::dlpack_stream`](crate::Device::dlpack_stream). The CPU ignores it.
    ///
    /// # Safety
    ///
    /// The stream is a live one of the device's context. If it is the device's own, the consumer orders any use on
    /// another stream before it calls the deleter.
    pub unsafe fn into_dlpack_on<M: ManagedTensorBase>(
        self,
        stream: Option<usize>,
    ) -> Result<Managed<M>, Refused<Tensor<T>>> {
        let (device, span) = (self.device(), self.kernova_region().span);
        let prepare = || {
            let (place, data_type) = (place(OPERATION, device)?, data_type::<T>(OPERATION)?);
            let header = (Dynamic::compact(self.shape()).prepare_as::<M>())
                .map_err(|error| Error::invalid_argument(OPERATION, error.to_string()))?;
            device.queue.check_unpoisoned(span)?;
            let is_in_order = match stream {
                // SAFETY: the caller's promise.
                Some(stream) => unsafe { device.queue.backend.hand_over(stream)? },
                None => device.queue.backend.drain().map(|()| false)?,
            };
            Ok((header, place, data_type, is_in_order))
        };
        let (header, place, data_type, is_in_order) = match prepare() {
            Ok(prepared) => prepared,
            Err(error) => return Err(Refused::new(error, self)),
        };
        // DLPack wants no address for a tensor without elements.
        let data = std::ptr::with_exposed_provenance_mut(if self.is_empty() { 0 } else { span.handle.0 as usize });
        let mut dlpack = header.initialize(Box::new(Exported { tensor: self, is_in_order }));
        dlpack.set_data(data).set_device(place).set_dtype(data_type);
        // SAFETY: it describes the tensor, which it owns.
        Ok(unsafe { dlpack.finish() })
    }
}
