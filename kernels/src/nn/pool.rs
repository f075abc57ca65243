//! Max and average pooling over the last two axes.

use kernova::prelude::*;
use kernova::{AsView, Result};

use super::window::{Window, windows};
use crate::options::options;
use crate::shape::{blame, refuse};

options! {
    /// How [`max_pool2d`] slides its window. Each pair is for the height and then the width.
    MaxPool2dOptions {
        /// The step from one output to the next, if it is not the window's size.
        stride: Option<[usize; 2]> = None,
        /// How far the window may hang over each side: at most half its size.
        padding: [usize; 2] = [0, 0],
        /// The step from one element of the window to the next.
        dilation: [usize; 2] = [1, 1],
    }
}

options! {
    /// How [`avg_pool2d`] slides its window. Each pair is for the height and then the width.
    AvgPool2dOptions {
        /// The step from one output to the next, if it is not the window's size.
        stride: Option<[usize; 2]> = None,
        /// How far the window may hang over each side: at most half its size.
        padding: [usize; 2] = [0, 0],
        /// Whether the zeros of the padding count towards an average.
        count_include_pad: bool = true,
    }
}

impl MaxPool2dOptions {
    fn window(self, size: [usize; 2]) -> Window {
        Window { size, stride: self.stride.unwrap_or(size), padding: self.padding, dilation: self.dilation }
    }
}

impl AvgPool2dOptions {
    fn window(self, size: [usize; 2]) -> Window {
        Window { size, stride: self.stride.unwrap_or(size), padding: self.padding, dilation: [1, 1] }
    }
}

/// The greatest element of each window, or NaN if it holds one.
///
/// `x` is `[N, C, H, W]` or `[C, H, W]`. Inside a graph, call
/// [`graphs::max_pool2d`](super::graphs::max_pool2d).
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::nn::{MaxPool2dOptions, max_pool2d};
///
/// let image = Tensor::from_slice(&Device::cpu(), &[1.0f32, 5.0, 2.0, 0.0, 3.0, 4.0, 6.0, 1.0], [1, 2, 4])?;
/// assert_eq!(max_pool2d(&image, [2, 2], MaxPool2dOptions::default())?.to_vec()?, [5.0, 6.0]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn max_pool2d<T: Float>(
    x: &impl AsView<T>,
    kernel_size: [usize; 2],
    options: MaxPool2dOptions,
) -> Result<Tensor<T>> {
    let [[h, w], [sy, sx], [py, px], [dy, dx]] = checked("max_pool2d", None, x.shape(), options.window(kernel_size))?;
    greatest(x, h, w, sy, sx, py, px, dy, dx).map_err(blame("max_pool2d"))
}

/// The gradient of the input of [`max_pool2d`]. Of equal elements in a window, the first gets it all, but
/// of several NaNs the last does.
pub fn max_pool2d_backward<T: Float>(
    grad: &impl AsView<T>,
    x: &impl AsView<T>,
    kernel_size: [usize; 2],
    options: MaxPool2dOptions,
) -> Result<Tensor<T>> {
    const NAME: &str = "max_pool2d_backward";
    let numbers @ [[h, w], [sy, sx], [py, px], [dy, dx]] =
        checked(NAME, Some(grad.shape()), x.shape(), options.window(kernel_size))?;
    if are_large_tiles(numbers) {
        return tiled_greatest_backward(grad, x, h, w, py, px).map_err(blame(NAME));
    }
    greatest_backward(grad, x, h, w, sy, sx, py, px, dy, dx).map_err(blame(NAME))
}

/// The mean of each window.
///
/// `x` is `[N, C, H, W]` or `[C, H, W]`. Inside a graph, call
/// [`graphs::avg_pool2d`](super::graphs::avg_pool2d).
pub fn avg_pool2d<T: Float>(
    x: &impl AsView<T>,
    kernel_size: [usize; 2],
    options: AvgPool2dOptions,
) -> Result<Tensor<T>> {
    let [[h, w], [sy, sx], [py, px], _] = checked("avg_pool2d", None, x.shape(), options.window(kernel_size))?;
    if let [leading @ .., height, width] = x.shape()
        && ([*height, *width], options.padding) == (kernel_size, [0, 0])
    {
        return whole_average(x).map_err(blame("avg_pool2d"))?.reshape([leading, &[1, 1]].concat());
    }
    average(x, h, w, sy, sx, py, px, options.count_include_pad).map_err(blame("avg_pool2d"))
}

/// The gradient of the input of [`avg_pool2d`].
pub fn avg_pool2d_backward<T: Float>(
    grad: &impl AsView<T>,
    x: &impl AsView<T>,
    kernel_size: [usize; 2],
    options: AvgPool2dOptions,
) -> Result<Tensor<T>> {
    const NAME: &str = "avg_pool2d_backward";
    let numbers @ [[h, w], [sy, sx], [py, px], _] =
        checked(NAME, Some(grad.shape()), x.shape(), options.window(kernel_size))?;
    if are_large_tiles(numbers) {
        return tiled_average_backward(grad, x, h, w, py, px, options.count_include_pad).map_err(blame(NAME));
    }
    average_backward(grad, x, h, w, sy, sx, py, px, options.count_include_pad).map_err(blame(NAME))
}

/// Whether large windows lie side by side, as in global pooling. Unless a graph sees that the stride is the size, each
/// element of its gradient tries every place in a window.
fn are_large_tiles([size, stride, _, dilation]: [[u32; 2]; 4]) -> bool {
    size == stride && dilation == [1, 1] && size[0].saturating_mul(size[1]) > 16
}

/// The window's numbers, if it suits these shapes.
fn checked(operation: &'static str, grad: Option<&[usize]>, x: &[usize], window: Window) -> Result<[[u32; 2]; 4]> {
    let refuse_x = |reason: &str| refuse(operation, reason, &[("x", x)]);
    let (&[ref leading @ .., h @ (1..), w @ (1..)], 3..=4) = (x, x.len()) else {
        return refuse_x("expected [N, C, H, W] or [C, H, W], with a height and a width");
    };
    let result = match window.places([h, w]) {
        Ok(places) => [leading, &places].concat(),
        Err(reason) => return refuse_x(&reason),
    };
    let Window { size, padding, .. } = window;
    if padding[0] > size[0] / 2 || padding[1] > size[1] / 2 {
        return refuse_x(&format!("padding {padding:?} is more than half of the kernel's size, {size:?}"));
    }
    if let Some(grad) = grad.filter(|&grad| grad != result) {
        let reason = format!("`grad` must have the output's shape, {result:?}");
        return refuse(operation, &reason, &[("grad", grad), ("x", x)]);
    }
    Ok(window.numbers())
}

/// How many elements of a window that starts at `start` of a padded axis lie in the image.
#[kernel]
fn covered(start: u32, size: u32, padding: u32, len: u32) -> u32 {
    (start + size).min(padding + len) - start.max(padding)
}

// The numbers are the window's size, and its stride, padding and dilation along y and x.
graph! {
    fn greatest<T: Float>(
        x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, f32::NEG_INFINITY, h, w, sy, sx, py, px, dy, dx);
        patches.amax(KH, KW)
    }

    /// The same values as `greatest`, whose gradient would be shared among equal elements.
    #[launcher(none)]
    fn first_greatest<T: Float>(
        x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, f32::NEG_INFINITY, h, w, sy, sx, py, px, dy, dx);
        // Padding ties with a window of `-inf`, and must not win.
        let is_inside = OH.index() * sy + KH.index() * dy >= py && OW.index() * sx + KW.index() * dx >= px;
        let is_greatest = patches == patches.amax(KH, KW);
        let position = KH.index() * w + KW.index();
        // The least rank is that of the last NaN, or else of the first greatest number.
        let rank = if is_greatest & is_inside { position as i32 } else { i32::MAX };
        let chosen = (if patches.is_nan() { -(position as i32) } else { rank }).amin(KH, KW).unsigned_abs();
        (if position == chosen { patches } else { 0.0 }).sum(KH, KW)
    }

    fn greatest_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[.., H, W] {
        let y: T[.., OH, OW] = first_greatest(x, h, w, sy, sx, py, px, dy, dx);
        (y * grad).sum().grad(x)
    }

    fn tiled_greatest_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, py: u32, px: u32,
    ) -> T[.., H, W] {
        greatest_backward(grad, x, h, w, h, w, py, px, 1, 1)
    }

    fn average<T: Float>(
        x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, count_include_pad: bool,
    ) -> T[.., OH, OW] {
        let patches: T[.., OH, OW, KH, KW] = windows(x, 0.0, h, w, sy, sx, py, px, 1, 1);
        let inside = covered(OH.index() * sy, h, py, H.len()) * covered(OW.index() * sx, w, px, W.len());
        patches.sum(KH, KW) / (if count_include_pad { h * w } else { inside }) as f32
    }

    /// A window that covers the image is a row, which threads can share.
    fn whole_average<T: Float>(x: T[.., H, W]) -> T[..] {
        x.mean(H, W)
    }

    fn average_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, sy: u32, sx: u32, py: u32, px: u32, count_include_pad: bool,
    ) -> T[.., H, W] {
        let y: T[.., OH, OW] = average(x, h, w, sy, sx, py, px, count_include_pad);
        (y * grad).sum().grad(x)
    }

    fn tiled_average_backward<T: Float>(
        grad: T[.., OH, OW], x: T[.., H, W], h: u32, w: u32, py: u32, px: u32, count_include_pad: bool,
    ) -> T[.., H, W] {
        average_backward(grad, x, h, w, h, w, py, px, count_include_pad)
    }
}

pub(super) mod graphs {
    use kernova::prelude::*;

    use kernova::{AsView, Result};

    use super::{AvgPool2dOptions, MaxPool2dOptions, average, first_greatest};

    graph! {
        /// [`max_pool2d`](crate::nn::max_pool2d) without dilation.
        #[launcher(max_on_host)]
        pub fn max_pool2d<T: Float>(x: T[.., H, W], kernel_size: u32, stride: u32, padding: u32) -> T[.., OH, OW] {
            first_greatest(x, kernel_size, kernel_size, stride, stride, padding, padding, 1, 1)
        }

        /// [`avg_pool2d`](crate::nn::avg_pool2d), in which the padding counts.
        #[launcher(average_on_host)]
        pub fn avg_pool2d<T: Float>(x: T[.., H, W], kernel_size: u32, stride: u32, padding: u32) -> T[.., OH, OW] {
            average(x, kernel_size, kernel_size, stride, stride, padding, padding, true)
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
}
