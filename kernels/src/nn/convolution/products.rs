//! The three products of a convolution: its output, and the gradients of its input and of its parameters.
//!
//! Each group is a matrix product of windows and weights. With one channel in each group there is
//! nothing to share between outputs, so a depthwise convolution is a plain sum over each window.
//!
//! The graphs have two axes, since each costs seconds of a user's build. A line is an image of one row. A volume is
//! unfolded along its depth: the planes under each place of the window become the channels of one image.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::nn::window::{Axis, long, windows};
use crate::shape::count;

/// The sizes of a convolution along `N` axes. Its methods take and give tensors of the right length, in any shape.
#[derive(Clone, Copy)]
pub(super) struct Convolution<const N: usize> {
    pub batch: usize,
    pub groups: usize,
    /// The channels that each group reads and writes.
    pub inputs: usize,
    pub outputs: usize,
    pub axes: [Axis; 3],
}

impl<const N: usize> Convolution<N> {
    pub fn output<T: Float>(&self, x: View<T>, weight: View<T>, bias: Option<View<T>>) -> Result<Tensor<T>> {
        let Convolution { batch, groups, inputs, outputs, axes: [depth, down, across] } = *self;
        if const { N == 3 } {
            let planes = self.unfolded().output(self.unfold(x)?.as_view(), weight, bias)?;
            return self.swap_depth(planes.as_view(), [depth.places, groups * outputs]);
        }
        let ([oh, _, sy, py, dy], [ow, _, sx, px, dx]) = (down.numbers(), across.numbers());
        with_bias(bias, x.device(), groups * outputs, |bias| {
            if self.is_depthwise() {
                let x = x.clone().reshape([batch, groups, down.len, across.len])?;
                depthwise(&x, &weight.reshape([groups, down.size, across.size])?, &bias, oh, ow, sy, sx, py, px, dy, dx)
            } else {
                let x = x.clone().reshape([batch, groups, inputs, down.len, across.len])?;
                let weight = weight.reshape([groups, outputs, inputs, down.size, across.size])?;
                grouped(&x, &weight, &bias.reshape([groups, outputs])?, oh, ow, sy, sx, py, px, dy, dx)
            }
        })
    }

    /// The bias has a value for each channel of the input, to which it is added.
    pub fn input_gradient<T: Float, const MAY_HAVE_BIAS: bool>(
        &self,
        grad: View<T>,
        weight: View<T>,
        bias: Option<View<T>>,
    ) -> Result<Tensor<T>> {
        let Convolution { batch, groups, inputs, outputs, axes: [depth, down, across] } = *self;
        let ([_, _, sy, py, dy], [_, _, sx, px, dx]) = (down.numbers(), across.numbers());
        let (h, w) = (down.len as u32, across.len as u32);
        with_bias(bias, grad.device(), groups * inputs, |bias| {
            if const { N == 3 } {
                let grad = self.swap_depth(grad.clone(), [groups * outputs, depth.places])?;
                let planes = self.unfolded().input_gradient::<T, false>(grad.as_view(), weight, None)?;
                let planes =
                    planes.reshape([batch, depth.places, groups * inputs, depth.size, down.len * across.len])?;
                let [_, _, stride, padding, dilation] = depth.numbers();
                return fold_depth(&planes, &bias, depth.len as u32, stride, padding, dilation);
            } else if self.is_depthwise() {
                let grad = grad.clone().reshape([batch, groups, down.places, across.places])?;
                let weight = weight.reshape([groups, down.size, across.size])?;
                return depthwise_input_gradient::<T, MAY_HAVE_BIAS>(
                    &grad, &weight, &bias, h, w, sy, sx, py, px, dy, dx,
                );
            }
            let grad = grad.clone().reshape([batch, groups, outputs, down.places, across.places])?;
            let weight = weight.reshape([groups, outputs, inputs, down.size, across.size])?;
            match (bias.reshape([groups, inputs])?, [sy, sx]) {
                (bias, [1, 1]) => input_gradient(&grad, &weight, &bias, h, w, py, px, dy, dx),
                (bias, _) => strided_input_gradient(&grad, &weight, &bias, h, w, sy, sx, py, px, dy, dx),
            }
        })
    }

    /// Those of the weight and of the bias.
    pub fn parameter_gradients<T: Float>(&self, grad: View<T>, x: View<T>) -> Result<(Tensor<T>, Tensor<T>)> {
        let Convolution { batch, groups, inputs, outputs, axes: [depth, down, across] } = *self;
        let ([_, kh, sy, py, dy], [_, kw, sx, px, dx]) = (down.numbers(), across.numbers());
        if const { N == 3 } {
            let grad = self.swap_depth(grad, [groups * outputs, depth.places])?;
            self.unfolded().parameter_gradients(grad.as_view(), self.unfold(x)?.as_view())
        } else if self.is_depthwise() {
            let grad = grad.reshape([batch, groups, down.places, across.places])?;
            let x = x.reshape([batch, groups, down.len, across.len])?;
            depthwise_parameter_gradients(&grad, &x, kh, kw, sy, sx, py, px, dy, dx)
        } else {
            let grad = grad.reshape([batch, groups, outputs, down.places, across.places])?;
            let x = x.reshape([batch, groups, inputs, down.len, across.len])?;
            parameter_gradients(&grad, &x, kh, kw, sy, sx, py, px, dy, dx)
        }
    }

    fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.outputs == 1
    }

    /// The convolution of the [unfolded](Self::unfold) input. It has the same weight.
    fn unfolded(&self) -> Convolution<2> {
        let Convolution { batch, groups, inputs, outputs, axes: [depth, down, across] } = *self;
        let (batch, inputs) = (count(&[batch, depth.places]), count(&[inputs, depth.size]));
        Convolution { batch, groups, inputs, outputs, axes: [Axis::UNIT, down, across] }
    }

    fn unfold<T: Float>(&self, x: View<T>) -> Result<Tensor<T>> {
        let [depth, down, across] = self.axes;
        let [places, size, stride, padding, dilation] = depth.numbers();
        let x = x.reshape([self.batch, self.groups * self.inputs, depth.len, down.len * across.len])?;
        unfold_depth(&x, places, size, stride, padding, dilation)
    }

    /// A copy of an output in which the channels and the depth, now in this order, have changed places.
    fn swap_depth<T: Float>(&self, output: View<T>, [outer, inner]: [usize; 2]) -> Result<Tensor<T>> {
        let plane = self.axes[1].places * self.axes[2].places;
        crate::ops::transpose(&output.reshape([self.batch, outer, inner, plane])?, 1, 2)
    }
}

/// Stands in zeros for no bias.
fn with_bias<T: Float>(
    bias: Option<View<T>>,
    device: &Device,
    channels: usize,
    run: impl FnOnce(View<T>) -> Result<Tensor<T>>,
) -> Result<Tensor<T>> {
    match bias {
        Some(bias) => run(bias),
        None => run(Tensor::zeros(device, [channels])?.as_view()),
    }
}

// The numbers are a size, and then the stride, padding and dilation, each along y and x. A gradient is taken at zeros,
// since it does not depend on where.
graph! {
    fn grouped<T: Float>(
        x: T[N, G, In, H, W], weight: T[G, Out, In, KH, KW], bias: T[G, Out],
        oh: u32, ow: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, Out, OH, OW] {
        let patches: T[N, G, In, OH, OW, KH, KW] = windows(x, 0.0, oh, ow, KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * weight).sum(In, KH, KW) + bias
    }

    fn parameter_gradients<T: Float>(
        grad: T[N, G, Out, OH, OW], x: T[N, G, In, H, W],
        kh: u32, kw: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> (T[G, Out, In, KH, KW], T[G, Out]) {
        let KH = dim(kh);
        let KW = dim(kw);
        let weight: T[G, Out, In, KH, KW] = zeros();
        let bias: T[G, Out] = zeros();
        let y: T[N, G, Out, OH, OW] = grouped(x, weight, bias, OH.len(), OW.len(), sy, sx, py, px, dy, dx);
        let loss = (y * grad).sum();
        (loss.grad(weight), loss.grad(bias))
    }

    /// Without a stride, this is itself a convolution.
    fn input_gradient<T: Float>(
        grad: T[N, G, Out, OH, OW], weight: T[G, Out, In, KH, KW], bias: T[G, In],
        h: u32, w: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, In, H, W] {
        let H = dim(long(h, OH.len()));
        let W = dim(long(w, OW.len()));
        let x: T[N, G, In, H, W] = zeros();
        let patches: T[N, G, In, OH, OW, KH, KW] =
            windows(x, 0.0, OH.len(), OW.len(), KH.len(), KW.len(), 1, 1, py, px, dy, dx);
        ((patches * weight).sum(In, KH, KW) * grad).sum().grad(x) + bias
    }

    /// With one, that convolution would multiply mostly zeros. So the windows' gradients are stored, and added up.
    fn strided_input_gradient<T: Float>(
        grad: T[N, G, Out, OH, OW], weight: T[G, Out, In, KH, KW], bias: T[G, In],
        h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, G, In, H, W] {
        let H = dim(long(h, OH.len()));
        let W = dim(long(w, OW.len()));
        let x: T[N, G, In, H, W] = zeros();
        let patches: T[N, G, In, OH, OW, KH, KW] =
            windows(x, 0.0, OH.len(), OW.len(), KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * (weight * grad).sum(Out).detach()).sum().grad(x) + bias
    }

    pub(super) fn depthwise<T: Float>(
        x: T[N, C, H, W], weight: T[C, KH, KW], bias: T[C],
        oh: u32, ow: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, C, OH, OW] {
        let patches: T[N, C, OH, OW, KH, KW] = windows(x, 0.0, oh, ow, KH.len(), KW.len(), sy, sx, py, px, dy, dx);
        (patches * weight).sum(KH, KW) + bias
    }

    /// Memory is its limit, so a plain backward reads no bias.
    fn depthwise_input_gradient<T: Float, const HAS_BIAS: bool>(
        grad: T[N, C, OH, OW], weight: T[C, KH, KW], bias: T[C],
        h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[N, C, H, W] {
        let H = dim(long(h, OH.len()));
        let W = dim(long(w, OW.len()));
        let x: T[N, C, H, W] = zeros();
        let y: T[N, C, OH, OW] = depthwise(x, weight, bias, OH.len(), OW.len(), sy, sx, py, px, dy, dx);
        (y * grad).sum().grad(x) + if HAS_BIAS { bias } else { 0.0 }
    }

    fn depthwise_parameter_gradients<T: Float>(
        grad: T[N, C, OH, OW], x: T[N, C, H, W],
        kh: u32, kw: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> (T[C, KH, KW], T[C]) {
        let KH = dim(kh);
        let KW = dim(kw);
        let weight: T[C, KH, KW] = zeros();
        let bias: T[C] = zeros();
        let y: T[N, C, OH, OW] = depthwise(x, weight, bias, OH.len(), OW.len(), sy, sx, py, px, dy, dx);
        let loss = (y * grad).sum();
        (loss.grad(weight), loss.grad(bias))
    }

    fn unfold_depth<T: Float>(
        x: T[N, C, D, Plane], places: u32, size: u32, stride: u32, padding: u32, dilation: u32,
    ) -> T[N, OD, C, KD, Plane] {
        let OD = dim(long(places, D.len()));
        let KD = dim(size);
        let at = OD.index() * stride + KD.index() * dilation - padding;
        if at < D.len() { x.gather(D, at) } else { 0.0 }
    }

    fn fold_depth<T: Float>(
        planes: T[N, OD, C, KD, Plane], bias: T[C], len: u32, stride: u32, padding: u32, dilation: u32,
    ) -> T[N, C, D, Plane] {
        let D = dim(long(len, OD.len()));
        let x: T[N, C, D, Plane] = zeros();
        let unfolded: T[N, OD, C, KD, Plane] = unfold_depth(x, OD.len(), KD.len(), stride, padding, dilation);
        (unfolded * planes).sum().grad(x) + bias
    }
}
