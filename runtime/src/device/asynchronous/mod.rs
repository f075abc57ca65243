//! The async variants of the calls that wait, and what they are built from.
//!
//! Natively a thread of the queue's does the waiting, and in a browser the page's event loop does.
//! Either only settles the ledger. A fault is taken out of it by the poll that returns it, so a
//! future that is dropped loses none.

#[cfg(not(target_family = "wasm"))]
mod native;
mod reply;
#[cfg(target_family = "wasm")]
mod web;

#[cfg(not(target_family = "wasm"))]
pub(super) use native::Waiter;
#[cfg(all(target_family = "wasm", feature = "wgpu"))]
pub(crate) use reply::{Reply, reply};

use super::{Device, DeviceInfo, Options, lock};
use crate::tensor::{Region, Sealed};
use crate::tune::Trial;
use crate::{Element, Error, Result};

impl Device {
    /// Like [`best`](Device::best), without blocking. In a browser it gives WebGPU if that has a
    /// hardware adapter, and otherwise the CPU.
    pub async fn best_async() -> Result<Device> {
        Device::best_with_async(&Options::default()).await
    }

    /// Like [`best_async`](Device::best_async), with options.
    pub async fn best_with_async(options: &Options) -> Result<Device> {
        Device::find_best(options).await
    }

    /// Like [`open`](Device::open), without blocking. In a browser `wgpu` names WebGPU.
    pub async fn open_async(name: &str) -> Result<Device> {
        Device::open_with_async(name, &Options::default()).await
    }

    /// Like [`open_async`](Device::open_async), with options.
    pub async fn open_with_async(name: &str, options: &Options) -> Result<Device> {
        Device::find_named(name, options).await
    }

    /// Like [`list`](Device::list), without blocking. In a browser only this one finds WebGPU.
    pub async fn list_async() -> Vec<DeviceInfo> {
        Device::find_all().await
    }

    /// Like [`synchronize`](Device::synchronize), without blocking. If the future is dropped, a
    /// later call returns the fault.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// async fn zeros() -> kernova::Result<Vec<f32>> {
    ///     let device = Device::best_async().await?;
    ///     let values = Tensor::zeros(&device, [3])?;
    ///     device.synchronize_async().await?;
    ///     values.to_vec_async().await
    /// }
    /// ```
    pub async fn synchronize_async(&self) -> Result<()> {
        self.settled().await?;
        lock(&self.queue.ledger).report_next(Trial::current()).map_or(Ok(()), Err)
    }

    /// Refuses a call that would wait where nothing can. Its async variant is named after it.
    #[inline]
    pub(crate) fn may_block(&self, operation: &'static str) -> Result<()> {
        if self.queue.can_wait() {
            return Ok(());
        }
        Err(Error::WouldBlock { operation, device: self.info().id.clone() })
    }
}

impl Region<'_> {
    pub(crate) async fn read_vec_async<T: Element>(self) -> Result<Vec<T>> {
        if !self.device.queue.backend.is_asynchronous() {
            return self.read_vec();
        }
        let copy = self.strides.map(|_| self.gathered::<T>()).transpose()?;
        let dense = copy.as_ref().map_or(self, Sealed::kernova_region);
        let elements = dense.device.fetch(dense.span, dense.room()?, dense.len).await?;
        lock(&dense.device.queue.ledger).report_in(dense.span).map_or(Ok(()), Err)?;
        // SAFETY: this borrow has kept the tensor alive, so `fetch` has filled the room.
        unsafe { dense.accept(elements) }
    }
}
