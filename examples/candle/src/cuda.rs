//! Runs on candle's own CUDA stream, so that neither library waits for the other.

use std::sync::{Mutex, PoisonError};

use candle_core::{CudaDevice, CudaStorage, Error, Layout, Result};
use kernova::{Device, Tensor, View};

use crate::memory::{Memory, Number};

impl Memory for CudaStorage {
    fn view<T: Number>(&self, layout: &Layout) -> Result<View<'_, T>> {
        let slice = self.as_cuda_slice::<T>()?;
        let elements = slice.slice(layout.start_offset().min(slice.len())..);
        View::from_cuda_view(device_on(&self.device)?, elements, layout.dims(), layout.stride()).map_err(Error::wrap)
    }

    fn adopt<T: Number>(&self, result: Tensor<T>) -> Result<CudaStorage> {
        let slice = result.into_cuda_slice().map_err(|refused| Error::wrap(kernova::Error::from(refused)))?;
        Ok(CudaStorage::wrap_cuda_slice(slice, self.device.clone()))
    }
}

/// A device keeps its loaded kernels, so there is one for each stream, for as long as the process runs.
fn device_on(candle: &CudaDevice) -> Result<&'static Device> {
    static DEVICES: Mutex<Vec<&Device>> = Mutex::new(Vec::new());
    let (mut devices, stream) = (DEVICES.lock().unwrap_or_else(PoisonError::into_inner), candle.cuda_stream());
    if let Some(device) = devices.iter().find(|device| device.cuda_stream() == Some(&stream)) {
        return Ok(device);
    }
    let device = Box::leak(Box::new(Device::from_cuda_stream(stream, &Default::default()).map_err(Error::wrap)?));
    devices.push(device);
    Ok(device)
}
