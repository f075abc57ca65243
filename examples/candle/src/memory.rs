//! candle's storage as Kernova's views, and Kernova's results as candle's storage, without a copy.

use candle_core::{CpuStorage, Error, Layout, Result, Storage, WithDType, bail};
use kernova::{Float, Tensor, View};

/// A float that both libraries know.
#[cfg(not(feature = "cuda"))]
pub trait Number: Float + WithDType {}
#[cfg(feature = "cuda")]
pub trait Number: Float + WithDType + candle_core::cuda::CudaDType {}

impl Number for f32 {}
impl Number for f64 {}

pub trait Memory: Sized {
    fn view<T: Number>(&self, layout: &Layout) -> Result<View<'_, T>>;

    /// The storage of a result that was computed from this one.
    fn adopt<T: Number>(&self, result: Tensor<T>) -> Result<Self>;
}

impl Memory for CpuStorage {
    fn view<T: Number>(&self, layout: &Layout) -> Result<View<'_, T>> {
        // An empty tensor may start past the end.
        let elements = self.as_slice()?.get(layout.start_offset()..).unwrap_or_default();
        View::from_strided_slice(elements, layout.dims(), layout.stride()).map_err(Error::wrap)
    }

    fn adopt<T: Number>(&self, result: Tensor<T>) -> Result<CpuStorage> {
        result.into_vec().map(T::to_cpu_storage_owned).map_err(Error::wrap)
    }
}

impl Memory for Storage {
    fn view<T: Number>(&self, layout: &Layout) -> Result<View<'_, T>> {
        match self {
            Storage::Cpu(storage) => storage.view(layout),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => storage.view(layout),
            _ => bail!("swiglu does not run on {:?}", self.device().location()),
        }
    }

    fn adopt<T: Number>(&self, result: Tensor<T>) -> Result<Storage> {
        match self {
            Storage::Cpu(storage) => storage.adopt(result).map(Storage::Cpu),
            #[cfg(feature = "cuda")]
            Storage::Cuda(storage) => storage.adopt(result).map(Storage::Cuda),
            _ => bail!("swiglu does not run on {:?}", self.device().location()),
        }
    }
}
