//! The pooling that a user's graph can call.

use kernova::prelude::*;
use kernova::{AsView, Result};

use super::stencil::{average, first_greatest};
use super::{AvgPool2dOptions, MaxPool2dOptions};
use crate::nn::window::places;

graph! {
    /// [`max_pool2d`](crate::nn::max_pool2d) without dilation.
    #[launcher(max_on_host)]
    pub fn max_pool2d<T: Float>(x: T[.., H, W], kernel_size: u32, stride: u32, padding: u32) -> T[.., OH, OW] {
        let size = kernel_size;
        let (oh, ow) = (places(H.len(), size, stride, padding, 1), places(W.len(), size, stride, padding, 1));
        first_greatest(x, oh, ow, size, size, stride, stride, padding, padding, 1, 1)
    }

    /// [`avg_pool2d`](crate::nn::avg_pool2d), in which the padding counts.
    #[launcher(average_on_host)]
    pub fn avg_pool2d<T: Float>(x: T[.., H, W], kernel_size: u32, stride: u32, padding: u32) -> T[.., OH, OW] {
        let size = kernel_size;
        let (oh, ow) = (places(H.len(), size, stride, padding, 1), places(W.len(), size, stride, padding, 1));
        average(x, oh, ow, size, size, stride, stride, padding, padding, true, (size * size) as i32)
    }
}

fn max_on_host<T: Float>(x: &impl AsView<T>, size: u32, stride: u32, padding: u32) -> Result<Tensor<T>> {
    let [size, stride, padding] = [size, stride, padding].map(|number| [number as usize; 2]);
    super::max_pool2d(x, size, MaxPool2dOptions::default().stride(Some(stride)).padding(padding))
}

fn average_on_host<T: Float>(x: &impl AsView<T>, size: u32, stride: u32, padding: u32) -> Result<Tensor<T>> {
    let [size, stride, padding] = [size, stride, padding].map(|number| [number as usize; 2]);
    super::avg_pool2d(x, size, AvgPool2dOptions::default().stride(Some(stride)).padding(padding))
}
