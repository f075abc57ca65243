//! Shares a device and buffers with the user's own wgpu code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wgpu::BufferUsages as Usages;

use super::errors::Health;
use super::{Wgpu, adapters};
use crate::device::lock;
use crate::tensor::{Region, Sealed, Shape};
use crate::{Device, Element, Error, Options, Result, Tensor, View, ViewMut};

impl Device {
    /// A device that runs on the user's own, with the features and limits that it was opened with.
    /// Its error handler and its callback for loss stay the user's.
    ///
    /// Kernova submits its work in batches. Call [`flush`](Device::flush) before you submit
    /// work that must come after it, and submit your own before the launches that must follow.
    ///
    /// ```
    /// use kernova::{Device, Tensor, wgpu};
    ///
    /// fn reset(gpu: &wgpu::Device, queue: &wgpu::Queue, buffer: &wgpu::Buffer) -> kernova::Result<()> {
    ///     let device = Device::from_wgpu(gpu.clone(), queue.clone(), &Default::default())?;
    ///     let mut pixels = Tensor::from_wgpu_buffer(&device, buffer.clone(), [480, 640])?;
    ///     pixels.fill([0u8, 0, 0, 255])?;
    ///     device.flush()
    /// }
    /// ```
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue, options: &Options) -> Result<Device> {
        let info = adapters::describe_shared(&device);
        let refuse = |reason| Error::Unavailable { device: info.id.clone(), reason };
        if info.limits.group_threads.min(info.limits.group_size[0]) < 32 || info.limits.buffers == 0 {
            return Err(refuse("its limits must allow groups of 32 threads, and two storage buffers".to_owned()));
        }
        // Asking panics if the device's own queue has been dropped, which makes this one another's too.
        if !catch_unwind(AssertUnwindSafe(|| device.queue() == queue)).unwrap_or(false) {
            return Err(refuse("the queue belongs to another device".to_owned()));
        }
        let backend = Wgpu::on(device, queue, info.clone(), Health::new(&info.id), options).map_err(refuse)?;
        Ok(Device::new(info, backend, options))
    }

    /// The wgpu device and queue behind a wgpu device.
    pub fn wgpu_handles(&self) -> Option<(wgpu::Device, wgpu::Queue)> {
        let batch = &lock(&self.queue.backend_as::<Wgpu>()?.state).memory.batch;
        Some((batch.device.clone(), batch.queue.clone()))
    }
}

impl<T: Element> Tensor<T> {
    /// Makes a tensor of the start of a buffer, without copying it. Keep a clone of the buffer to go
    /// on using it, but do not map or destroy it while the tensor lives.
    ///
    /// Its usages must include `STORAGE`, `COPY_SRC` and `COPY_DST`. Kernels bind multiples of 16
    /// bytes, so its size must reach the next one.
    pub fn from_wgpu_buffer(device: &Device, buffer: wgpu::Buffer, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        const OPERATION: &str = "Tensor::from_wgpu_buffer";
        let refuse = |reason: String| Error::invalid_argument(OPERATION, reason);
        let backend = Wgpu::of(device, OPERATION)?;
        let (shape, len) = Shape::checked(OPERATION, shape.as_ref())?;
        let (size, needed) = (buffer.size(), (len as u64 * size_of::<T>() as u64).next_multiple_of(16).max(16));
        if size < needed {
            let shape = &*shape;
            return Err(refuse(format!(
                "shape {shape:?} needs {needed} bytes, a multiple of 16, but the buffer has {size}"
            )));
        }
        let missing = (Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST).difference(buffer.usage());
        if !missing.is_empty() {
            return Err(refuse(format!("the buffer's usage lacks {missing:?}")));
        }
        let handle = lock(&backend.state).memory.adopt(buffer)?.map_err(refuse)?;
        // SAFETY: the handle is new, and its buffer is large enough.
        Ok(unsafe { Tensor::adopt(device, handle, shape, len) })
    }
}

macro_rules! lend {
    (reading: $($reader:ty),*; writing: $($writer:ty),*;) => {
        $(impl<T: Element> $reader {
            /// Lends the elements to wgpu code, without copying them. The device is flushed first.
            /// Submit that code before the closure returns: later, another tensor may have the buffer.
            ///
            /// Like any read, it fails if they are [poisoned](crate::Error::Fault). So it waits for any
            /// queued launch that can fault.
            pub fn with_wgpu_buffer<R>(&self, read: impl FnOnce(wgpu::BufferSlice<'_>) -> R) -> Result<R> {
                lend(self.kernova_region(), "with_wgpu_buffer", read)
            }
        })*

        $(impl<T: Element> $writer {
            /// Like [`with_wgpu_buffer`](Self::with_wgpu_buffer), for code that writes.
            pub fn with_wgpu_buffer_mut<R>(&mut self, write: impl FnOnce(wgpu::BufferSlice<'_>) -> R) -> Result<R> {
                lend(Self::kernova_region(self), "with_wgpu_buffer_mut", write)
            }
        })*
    };
}

lend! {
    reading: Tensor<T>, View<'_, T>, ViewMut<'_, T>;
    writing: Tensor<T>, ViewMut<'_, T>;
}

fn lend<R>(
    region @ Region { device, span, .. }: Region<'_>,
    operation: &'static str,
    borrower: impl FnOnce(wgpu::BufferSlice<'_>) -> R,
) -> Result<R> {
    let backend = Wgpu::of(device, operation)?;
    region.require_dense(operation)?;
    device.queue.check_unpoisoned(span)?;
    device.flush()?;
    let buffer = lock(&backend.state).memory.buffer(span.handle).clone();
    Ok(borrower(buffer.slice(span.offset as u64..span.end() as u64)))
}
