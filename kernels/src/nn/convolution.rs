//! Two-dimensional convolution.
//!
//! Each group is a matrix product of windows and weights. With one channel in each group there is
//! nothing to share between outputs, so a depthwise convolution is a plain sum over each window.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use super::window::{Window, windows};
use crate::options::options;
use crate::shape::{blame, refuse};

options! {
    /// How [`conv2d`] slides its kernel. Each pair is for the height and then the width.
    Conv2dOptions {
        /// The step from one output to the next.
        stride: [usize; 2] = [1, 1],
        /// How many zeros are added on both sides.
        padding: [usize; 2] = [0, 0],
        /// The step from one element of the kernel to the next.
        dilation: [usize; 2] = [1, 1],
        /// Into how many independent parts the channels split. One for each channel is depthwise.
        groups: usize = 1,
    }
}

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
pub fn conv2d<T: Float>(
    x: &(impl AsView<T> + ?Sized),
    weight: &(impl AsView<T> + ?Sized),
    bias: Option<&Tensor<T>>,
    options: Conv2dOptions,
) -> Result<Tensor<T>> {
    convolve(x.as_view(), weight.as_view(), bias.map(AsView::as_view), options)
}

fn convolve<T: Float>(x: View<T>, weight: View<T>, bias: Option<View<T>>, options: Conv2dOptions) -> Result<Tensor<T>> {
    let sizes = Sizes::of("conv2d", x.shape(), weight.shape(), options)?;
    let Sizes { batch, groups, inputs, outputs, image: [h, w], window: Window { size: [kh, kw], .. }, .. } = sizes;
    let zeros;
    let bias = match bias {
        Some(bias) if bias.shape() == [groups * outputs] => bias,
        Some(bias) => {
            let shapes = [("weight", weight.shape()), ("bias", bias.shape())];
            return refuse("conv2d", "the bias needs one value for each output channel", &shapes);
        }
        None => {
            zeros = Tensor::zeros(x.device(), [groups * outputs])?;
            zeros.as_view()
        }
    };
    let [_, [sy, sx], [py, px], [dy, dx]] = sizes.window.numbers();
    let result = if sizes.is_depthwise() {
        let (x, weight) = (x.reshape([batch, groups, h, w])?, weight.reshape([groups, kh, kw])?);
        depthwise(&x, &weight, &bias, sy, sx, py, px, dy, dx)
    } else {
        let (x, weight) =
            (x.reshape([batch, groups, inputs, h, w])?, weight.reshape([groups, outputs, inputs, kh, kw])?);
        grouped(&x, &weight, &bias.reshape([groups, outputs])?, sy, sx, py, px, dy, dx)
    };
    result.map_err(blame("conv2d"))?.reshape(sizes.result)
}

/// The gradients of the input, weight and bias of [`conv2d`].
pub fn conv2d_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    x: &(impl AsView<T> + ?Sized),
    weight: &(impl AsView<T> + ?Sized),
    options: Conv2dOptions,
) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
    let (grad, x, weight) = (&grad.as_view(), &x.as_view(), &weight.as_view());
    const NAME: &str = "conv2d_backward";
    let (x_shape, weight_shape) = (x.shape(), weight.shape());
    let sizes = Sizes::of(NAME, x_shape, weight_shape, options)?;
    if grad.shape() != sizes.result {
        let shapes = [("grad", grad.shape()), ("x", x_shape), ("weight", weight_shape)];
        return refuse(NAME, &format!("`grad` must have the output's shape, {:?}", sizes.result), &shapes);
    }
    let Sizes { batch, groups, inputs, outputs, image: [h, w], places: [oh, ow], window, .. } = sizes;
    let ([kh, kw], [_, [sy, sx], [py, px], [dy, dx]]) = (window.size, window.numbers());
    let (grad, x, weight) = (grad.clone(), x.clone(), weight.clone());
    let gradients = if sizes.is_depthwise() {
        let (grad, x) = (grad.reshape([batch, groups, oh, ow])?, x.reshape([batch, groups, h, w])?);
        depthwise_backward(&grad, &x, &weight.reshape([groups, kh, kw])?, sy, sx, py, px, dy, dx)
    } else {
        let (grad, x) = (grad.reshape([batch, groups, outputs, oh, ow])?, x.reshape([batch, groups, inputs, h, w])?);
        let weight = weight.reshape([groups, outputs, inputs, kh, kw])?;
        grouped_backward(&grad, &x, &weight, [sy, sx], [py, px], [dy, dx])
    };
    let (grad_x, grad_weight, grad_bias) = gradients.map_err(blame(NAME))?;
    Ok((grad_x.reshape(x_shape)?, grad_weight.reshape(weight_shape)?, grad_bias.reshape([groups * outputs])?))
}

fn grouped_backward<T: Float>(
    grad: &View<T>,
    x: &View<T>,
    weight: &View<T>,
    [sy, sx]: [u32; 2],
    [py, px]: [u32; 2],
    [dy, dx]: [u32; 2],
) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
    let grad_x = match [sy, sx] {
        [1, 1] => input_gradient(grad, x, weight, py, px, dy, dx)?,
        _ => strided_input_gradient(grad, x, weight, sy, sx, py, px, dy, dx)?,
    };
    let (grad_weight, grad_bias) = parameter_gradients(grad, x, weight, sy, sx, py, px, dy, dx)?;
    Ok((grad_x, grad_weight, grad_bias))
}

/// The sizes of a convolution whose arguments agree.
struct Sizes {
    batch: usize,
    groups: usize,
    /// The channels that each group reads and writes.
    inputs: usize,
    outputs: usize,
    image: [usize; 2],
    window: Window,
    places: [usize; 2],
    result: Vec<usize>,
}

impl Sizes {
    fn of(operation: &'static str, x: &[usize], weight: &[usize], options: Conv2dOptions) -> Result<Sizes> {
        let refuse = |reason: &str| refuse(operation, reason, &[("x", x), ("weight", weight)]);
        let (&[ref leading @ .., channels, h, w], &[filters, inputs, kh, kw], ..=4) = (x, weight, x.len()) else {
            return refuse("expected `x` as [N, In, H, W] or [In, H, W], and `weight` as [Out, In / groups, KH, KW]");
        };
        let Conv2dOptions { stride, padding, dilation, groups } = options;
        if groups == 0 || !filters.is_multiple_of(groups) {
            return refuse(&format!("{filters} output channels do not split into {groups} groups"));
        }
        if inputs.checked_mul(groups) != Some(channels) {
            return refuse(&format!(
                "`x` has {channels} channels, but the weight reads {inputs} in each of {groups} groups"
            ));
        }
        let window = Window { size: [kh, kw], stride, padding, dilation };
        let places = match window.places([h, w]) {
            Ok(places) => places,
            Err(reason) => return refuse(&reason),
        };
        let (batch, result) = (leading.iter().product(), [leading, &[filters], &places].concat());
        Ok(Sizes { batch, groups, inputs, outputs: filters / groups, image: [h, w], window, places, result })
    }

    fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.outputs == 1
    }
}

// The numbers are the stride, padding and dilation, along y and x.
graph! {
    fn grouped<T: Float>(
        x: T[N, G, In, H, W], weight: T[G, Out, In, KH, KW], bias: T[G, Out],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, Out, OH, OW] {
        let patches: T[N, G, In, OH, OW, KH, KW] = windows(x, 0.0, KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * weight).sum(In, KH, KW) + bias
    }

    fn parameter_gradients<T: Float>(
        grad: T[N, G, Out, OH, OW], x: T[N, G, In, H, W], weight: T[G, Out, In, KH, KW],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> (T[G, Out, In, KH, KW], T[G, Out]) {
        let bias: T[G, Out] = zeros();
        let y: T[N, G, Out, OH, OW] = grouped(x, weight, bias, sy, sx, py, px, dy, dx);
        let loss = (y * grad).sum();
        (loss.grad(weight), loss.grad(bias))
    }

    /// Without a stride, this is itself a convolution.
    fn input_gradient<T: Float>(
        grad: T[N, G, Out, OH, OW], x: T[N, G, In, H, W], weight: T[G, Out, In, KH, KW],
        py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, In, H, W] {
        let patches: T[N, G, In, OH, OW, KH, KW] = windows(x, 0.0, KH.len(), KW.len(), 1, 1, py, px, dy, dx);
        ((patches * weight).sum(In, KH, KW) * grad).sum().grad(x)
    }

    /// With one, that convolution would multiply mostly zeros. So the windows' gradients are stored, and added up.
    fn strided_input_gradient<T: Float>(
        grad: T[N, G, Out, OH, OW], x: T[N, G, In, H, W], weight: T[G, Out, In, KH, KW],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, In, H, W] {
        let patches: T[N, G, In, OH, OW, KH, KW] = windows(x, 0.0, KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * (weight * grad).sum(Out).detach()).sum().grad(x)
    }

    fn depthwise<T: Float>(
        x: T[N, C, H, W], weight: T[C, KH, KW], bias: T[C], sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, C, OH, OW] {
        let patches: T[N, C, OH, OW, KH, KW] = windows(x, 0.0, KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * weight).sum(KH, KW) + bias
    }

    fn depthwise_backward<T: Float>(
        grad: T[N, C, OH, OW], x: T[N, C, H, W], weight: T[C, KH, KW],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> (T[N, C, H, W], T[C, KH, KW], T[C]) {
        let bias: T[C] = zeros();
        let y: T[N, C, OH, OW] = depthwise(x, weight, bias, sy, sx, py, px, dy, dx);
        let loss = (y * grad).sum();
        (loss.grad(x), loss.grad(weight), loss.grad(bias))
    }
}

pub(super) mod graphs {
    use kernova::prelude::*;

    use kernova::{AsView, Result};

    use super::{Conv2dOptions, convolve, depthwise, windows};

    graph! {
        /// [`conv2d`](crate::nn::conv2d) with one group. For no bias, pass a `let bias: T[Out] = zeros();`.
        #[launcher(on_host::<T, false>)]
        pub fn conv2d<T: Float>(
            x: T[N, In, H, W], weight: T[Out, In, KH, KW], bias: T[Out], stride: u32, padding: u32, dilation: u32,
        ) -> T[N, Out, OH, OW] {
            let patches: T[N, In, OH, OW, KH, KW] =
                windows(x, 0.0, KH.len(), KW.len(), stride, stride, padding, padding, dilation, dilation);
            (patches * weight).sum(In, KH, KW) + bias
        }

        /// [`conv2d`](crate::nn::conv2d) with a group for each channel.
        #[launcher(on_host::<T, true>)]
        pub fn depthwise_conv2d<T: Float>(
            x: T[N, C, H, W], weight: T[C, One = 1, KH, KW], bias: T[C], stride: u32, padding: u32, dilation: u32,
        ) -> T[N, C, OH, OW] {
            depthwise(x, weight.sum(One), bias, stride, stride, padding, padding, dilation, dilation)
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
        let options = Conv2dOptions { stride, padding, dilation, groups: if DEPTHWISE { bias.len() } else { 1 } };
        convolve(x.as_view(), weight.as_view(), Some(bias.as_view()), options)
    }
}
