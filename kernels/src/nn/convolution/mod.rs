//! Convolutions and transposed convolutions along one, two or three axes.
//!
//! All are made of the same three [products]. A transposed convolution is the gradient of a plain one's input, so
//! it has them in other roles.

pub(super) mod fusing;
mod products;
mod shapes;

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::ops::sum_dims;
use crate::options::options;
use crate::shape::{blame, count, refuse, require_grad};
use products::Convolution;

options! {
    /// How a convolution slides its kernel along `N` axes, of which the width is the last.
    ConvOptions<N> {
        /// The step from one output to the next.
        stride: [usize; N] = [1; N],
        /// How many zeros are added on both sides.
        padding: [usize; N] = [0; N],
        /// PyTorch's `padding="same"`: the output has the input's size. It allows no stride and no other padding.
        same_padding: bool = false,
        /// The step from one element of the kernel to the next.
        dilation: [usize; N] = [1; N],
        /// Into how many independent parts the channels split. One for each channel is depthwise.
        groups: usize = 1,
    }
}

options! {
    /// How a transposed convolution spreads its input along `N` axes, of which the width is the last.
    ConvTransposeOptions<N> {
        /// The step in the output from one input to the next.
        stride: [usize; N] = [1; N],
        /// How much is cut from both sides of the output.
        padding: [usize; N] = [0; N],
        /// How much is added to the end of the output: less than the stride or the dilation.
        output_padding: [usize; N] = [0; N],
        /// The step from one element of the kernel to the next.
        dilation: [usize; N] = [1; N],
        /// Into how many independent parts the channels split.
        groups: usize = 1,
    }
}

/// Declares a layer for one rank: the name of its options, its function and its backward.
macro_rules! layer {
    (
        $(#[$doc:meta])*
        $name:ident, $backward:ident, $alias:ident = $options:ty, $forward_any:ident, $backward_any:ident
    ) => {
        #[doc = concat!("The options of [`", stringify!($name), "`].")]
        pub type $alias = $options;

        $(#[$doc])*
        pub fn $name<T: Float>(
            x: &(impl AsView<T> + ?Sized),
            weight: &(impl AsView<T> + ?Sized),
            bias: Option<&Tensor<T>>,
            options: $alias,
        ) -> Result<Tensor<T>> {
            $forward_any(x.as_view(), weight.as_view(), bias.map(AsView::as_view), options).map_err(blame(stringify!($name)))
        }

        #[doc = concat!("The gradients of the input, weight and bias of [`", stringify!($name), "`].")]
        pub fn $backward<T: Float>(
            grad: &(impl AsView<T> + ?Sized),
            x: &(impl AsView<T> + ?Sized),
            weight: &(impl AsView<T> + ?Sized),
            options: $alias,
        ) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
            $backward_any(grad.as_view(), x.as_view(), weight.as_view(), options).map_err(blame(stringify!($backward)))
        }
    };
}

layer! {
    /// [`conv2d`] along one axis: `x` is `[N, In, L]` or `[In, L]`, and `weight` is `[Out, In / groups, K]`.
    conv1d, conv1d_backward, Conv1dOptions = ConvOptions<1>, convolve, convolve_backward
}

layer! {
    /// The cross-correlation that PyTorch calls `conv2d`.
    ///
    /// `x` is `[N, In, H, W]`, or `[In, H, W]` for one image, `weight` is `[Out, In / groups, KH, KW]`
    /// and `bias` is `[Out]`. Inside a graph, call [`graphs::conv2d`](super::graphs::conv2d).
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn::{Conv2dOptions, conv2d};
    ///
    /// let device = Device::cpu();
    /// let images = Tensor::<f32>::zeros(&device, [1, 3, 8, 8])?;
    /// let weight = Tensor::zeros(&device, [4, 3, 3, 3])?;
    /// let options = Conv2dOptions::default().stride([2, 2]).padding([1, 1]);
    /// assert_eq!(conv2d(&images, &weight, None, options)?.shape(), [1, 4, 4, 4]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    conv2d, conv2d_backward, Conv2dOptions = ConvOptions<2>, convolve, convolve_backward
}

layer! {
    /// [`conv2d`] along three axes: `x` is `[N, In, D, H, W]` or `[In, D, H, W]`, and `weight` is
    /// `[Out, In / groups, KD, KH, KW]`. It needs memory for `KD` copies of `x`.
    conv3d, conv3d_backward, Conv3dOptions = ConvOptions<3>, convolve, convolve_backward
}

layer! {
    /// [`conv_transpose2d`] along one axis.
    conv_transpose1d, conv_transpose1d_backward, ConvTranspose1dOptions = ConvTransposeOptions<1>, spread, spread_backward
}

layer! {
    /// The transposed convolution, in which each input adds a copy of the kernel to the output.
    ///
    /// `x` is `[N, In, H, W]` or `[In, H, W]`, `weight` is `[In, Out / groups, KH, KW]` and `bias` is `[Out]`.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn::{ConvTranspose2dOptions, conv_transpose2d};
    ///
    /// let device = Device::cpu();
    /// let image = Tensor::from_slice(&device, &[1.0f32, 2.0], [1, 1, 2])?;
    /// let weight = Tensor::full(&device, [1, 1, 1, 2], 1.0)?;
    /// let wider = conv_transpose2d(&image, &weight, None, ConvTranspose2dOptions::default().stride([1, 2]))?;
    /// assert_eq!(wider.to_vec()?, [1.0, 1.0, 2.0, 2.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    conv_transpose2d, conv_transpose2d_backward, ConvTranspose2dOptions = ConvTransposeOptions<2>, spread, spread_backward
}

layer! {
    /// [`conv_transpose2d`] along three axes.
    conv_transpose3d, conv_transpose3d_backward, ConvTranspose3dOptions = ConvTransposeOptions<3>, spread, spread_backward
}

type Gradients<T> = (Tensor<T>, Tensor<T>, Tensor<T>);

/// Errors have this name until the public function gives them its own.
const NAME: &str = "convolution";

fn convolve<T: Float, const N: usize>(
    x: View<T>,
    weight: View<T>,
    bias: Option<View<T>>,
    options: ConvOptions<N>,
) -> Result<Tensor<T>> {
    let (convolution, shape) = shapes::plain(x.shape(), weight.shape(), options)?;
    require_bias(&bias, shape[shape.len() - N - 1], &weight)?;
    convolution.output(x, weight, bias)?.reshape(shape)
}

fn convolve_backward<T: Float, const N: usize>(
    grad: View<T>,
    x: View<T>,
    weight: View<T>,
    options: ConvOptions<N>,
) -> Result<Gradients<T>> {
    let (convolution, shape) = shapes::plain(x.shape(), weight.shape(), options)?;
    require_grad(NAME, grad.shape(), &shape, x.shape())?;
    let grad_x = convolution.input_gradient::<T, false>(grad.clone(), weight.clone(), None)?.reshape(x.shape())?;
    let (grad_weight, grad_bias) = convolution.parameter_gradients(grad, x)?;
    Ok((grad_x, grad_weight.reshape(weight.shape())?, grad_bias.reshape([weight.shape()[0]])?))
}

fn spread<T: Float, const N: usize>(
    x: View<T>,
    weight: View<T>,
    bias: Option<View<T>>,
    options: ConvTransposeOptions<N>,
) -> Result<Tensor<T>> {
    let (convolution, shape) = shapes::transposed(x.shape(), weight.shape(), options)?;
    require_bias(&bias, shape[shape.len() - N - 1], &weight)?;
    convolution.input_gradient::<T, true>(x, weight, bias)?.reshape(shape)
}

fn spread_backward<T: Float, const N: usize>(
    grad: View<T>,
    x: View<T>,
    weight: View<T>,
    options: ConvTransposeOptions<N>,
) -> Result<Gradients<T>> {
    let (convolution, shape) = shapes::transposed(x.shape(), weight.shape(), options)?;
    require_grad(NAME, grad.shape(), &shape, x.shape())?;
    let grad_x = convolution.output(grad.clone(), weight.clone(), None)?.reshape(x.shape())?;
    let grad_weight = convolution.parameter_gradients(x, grad.clone())?.0.reshape(weight.shape())?;
    let Convolution { batch, groups, inputs, axes, .. } = convolution;
    let planes = grad.reshape([batch, groups * inputs, count(&axes.map(|axis| axis.len))])?;
    Ok((grad_x, grad_weight, sum_dims(&planes, &[0, 2], false)?))
}

fn require_bias<T: Float>(bias: &Option<View<T>>, channels: usize, weight: &View<T>) -> Result<()> {
    match bias {
        Some(bias) if bias.shape() != [channels] => {
            let shapes = [("weight", weight.shape()), ("bias", bias.shape())];
            refuse(NAME, "the bias needs one value for each output channel", &shapes)
        }
        _ => Ok(()),
    }
}
