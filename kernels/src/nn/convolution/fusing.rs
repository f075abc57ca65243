//! The convolutions that a user's graph can call.

use kernova::prelude::*;
use kernova::{AsView, Result};

use super::products::depthwise;
use super::{Conv2dOptions, convolve};
use crate::nn::window::{places, windows};
use crate::shape::blame;

graph! {
    /// [`conv2d`](crate::nn::conv2d) with one group. For no bias, pass a `let bias: T[Out] = zeros();`.
    #[launcher(on_host::<T, false>)]
    pub fn conv2d<T: Float>(
        x: T[N, In, H, W], weight: T[Out, In, KH, KW], bias: T[Out], stride: u32, padding: u32, dilation: u32,
    ) -> T[N, Out, OH, OW] {
        let oh = places(H.len(), KH.len(), stride, padding, dilation);
        let ow = places(W.len(), KW.len(), stride, padding, dilation);
        let patches: T[N, In, OH, OW, KH, KW] =
            windows(x, 0.0, oh, ow, KH.len(), KW.len(), stride, stride, padding, padding, dilation, dilation);
        (patches * weight).sum(In, KH, KW) + bias
    }

    /// [`conv2d`](crate::nn::conv2d) with a group for each channel.
    #[launcher(on_host::<T, true>)]
    pub fn depthwise_conv2d<T: Float>(
        x: T[N, C, H, W], weight: T[C, One = 1, KH, KW], bias: T[C], stride: u32, padding: u32, dilation: u32,
    ) -> T[N, C, OH, OW] {
        let oh = places(H.len(), KH.len(), stride, padding, dilation);
        let ow = places(W.len(), KW.len(), stride, padding, dilation);
        depthwise(x, weight.sum(One), bias, oh, ow, stride, stride, padding, padding, dilation, dilation)
    }
}

fn on_host<T: Float, const DEPTHWISE: bool>(
    x: &impl AsView<T>,
    weight: &impl AsView<T>,
    bias: &impl AsView<T>,
    stride: u32,
    padding: u32,
    dilation: u32,
) -> Result<Tensor<T>> {
    let [stride, padding, dilation] = [stride, padding, dilation].map(|number| [number as usize; 2]);
    let groups = if DEPTHWISE { bias.len() } else { 1 };
    let options = Conv2dOptions { stride, padding, same_padding: false, dilation, groups };
    convolve(x.as_view(), weight.as_view(), Some(bias.as_view()), options).map_err(blame("conv2d"))
}
