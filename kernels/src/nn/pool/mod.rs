//! Max and average pooling along one, two or three axes, with a window of a given size or one that adapts.
//!
//! A window that slides over planes is a [stencil]. All others, and all indices, go by [a table of spans](spans).

pub(super) mod fusing;
mod layout;
mod spans;
mod stencil;

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use crate::options::options;
use crate::shape::{blame, require_grad};
use layout::Pool;

options! {
    /// How max pooling slides its window along `N` axes, of which the width is the last.
    MaxPoolOptions<N> {
        /// The step from one output to the next, if it is not the window's size.
        stride: Option<[usize; N]> = None,
        /// How far the window may hang over each side: at most half its size.
        padding: [usize; N] = [0; N],
        /// The step from one element of the window to the next.
        dilation: [usize; N] = [1; N],
        /// Whether a last window may hang over the padding, if it starts in the image.
        ceil_mode: bool = false,
    }
}

options! {
    /// How average pooling slides its window along `N` axes, of which the width is the last.
    AvgPoolOptions<N> {
        /// The step from one output to the next, if it is not the window's size.
        stride: Option<[usize; N]> = None,
        /// How far the window may hang over each side: at most half its size.
        padding: [usize; N] = [0; N],
        /// Whether a last window may hang over the padding, if it starts in the image.
        ceil_mode: bool = false,
        /// Whether the zeros of the padding count towards an average.
        count_include_pad: bool = true,
        /// What each sum is divided by, in place of its count.
        divisor_override: Option<i32> = None,
    }
}

/// Declares a pooling layer for one rank: its function, its backward and, for a maximum, the function with indices.
/// `$pool` makes a [`Pool`] from the shape of `x` and the other arguments.
macro_rules! layer {
    (
        $(#[$doc:meta])*
        $name:ident, $backward:ident $(, $with_indices:ident)?: $pool:ident $arguments:tt, $forward_any:ident, $backward_any:ident
    ) => {
        layer!(@function $(#[$doc])* $name() -> Tensor<T>: $pool $arguments, $forward_any);
        layer! {
            @function #[doc = concat!("The gradient of the input of [`", stringify!($name), "`].")]
            $backward(grad) -> Tensor<T>: $pool $arguments, $backward_any
        }
        $(layer! {
            @function #[doc = concat!("[`", stringify!($name), "`], and the flat position of each result in its image.")]
            $with_indices() -> (Tensor<T>, Tensor<u32>): $pool $arguments, greatest_with_indices
        })?
    };
    (
        @function $(#[$doc:meta])*
        $name:ident($($grad:ident)?) -> $result:ty: $pool:ident($($argument:ident: $ty:ty),*), $any:ident
    ) => {
        $(#[$doc])*
        pub fn $name<T: Float>(
            $($grad: &(impl AsView<T> + ?Sized),)?
            x: &(impl AsView<T> + ?Sized),
            $($argument: $ty),*
        ) -> Result<$result> {
            let x = x.as_view();
            let pool = Pool::$pool(x.shape(), $($argument),*);
            pool.and_then(|pool| $any(&pool, $($grad.as_view(),)? x)).map_err(blame(stringify!($name)))
        }
    };
}

/// The options of [`max_pool1d`].
pub type MaxPool1dOptions = MaxPoolOptions<1>;
/// The options of [`max_pool2d`].
pub type MaxPool2dOptions = MaxPoolOptions<2>;
/// The options of [`max_pool3d`].
pub type MaxPool3dOptions = MaxPoolOptions<3>;
/// The options of [`avg_pool1d`].
pub type AvgPool1dOptions = AvgPoolOptions<1>;
/// The options of [`avg_pool2d`].
pub type AvgPool2dOptions = AvgPoolOptions<2>;
/// The options of [`avg_pool3d`].
pub type AvgPool3dOptions = AvgPoolOptions<3>;

layer! {
    /// [`max_pool2d`] of `[N, C, L]` or `[C, L]`.
    max_pool1d, max_pool1d_backward, max_pool1d_with_indices:
    max(kernel_size: [usize; 1], options: MaxPool1dOptions), greatest, greatest_backward
}

layer! {
    /// The greatest element of each window, or NaN if it holds one.
    ///
    /// `x` is `[N, C, H, W]` or `[C, H, W]`. Of equal elements, the first gives the index and gets the gradient, but of
    /// several NaNs the last does. Inside a graph, call [`graphs::max_pool2d`](super::graphs::max_pool2d).
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn::{MaxPool2dOptions, max_pool2d};
    ///
    /// let image = Tensor::from_slice(&Device::cpu(), &[1.0f32, 5.0, 2.0, 0.0, 3.0, 4.0, 6.0, 1.0], [1, 2, 4])?;
    /// assert_eq!(max_pool2d(&image, [2, 2], MaxPool2dOptions::default())?.to_vec()?, [5.0, 6.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    max_pool2d, max_pool2d_backward, max_pool2d_with_indices:
    max(kernel_size: [usize; 2], options: MaxPool2dOptions), greatest, greatest_backward
}

layer! {
    /// [`max_pool2d`] of `[N, C, D, H, W]` or `[C, D, H, W]`.
    max_pool3d, max_pool3d_backward, max_pool3d_with_indices:
    max(kernel_size: [usize; 3], options: MaxPool3dOptions), greatest, greatest_backward
}

layer! {
    /// [`avg_pool2d`] of `[N, C, L]` or `[C, L]`.
    avg_pool1d, avg_pool1d_backward: average(kernel_size: [usize; 1], options: AvgPool1dOptions), mean, mean_backward
}

layer! {
    /// The mean of each window.
    ///
    /// `x` is `[N, C, H, W]` or `[C, H, W]`. Inside a graph, call [`graphs::avg_pool2d`](super::graphs::avg_pool2d).
    avg_pool2d, avg_pool2d_backward: average(kernel_size: [usize; 2], options: AvgPool2dOptions), mean, mean_backward
}

layer! {
    /// [`avg_pool2d`] of `[N, C, D, H, W]` or `[C, D, H, W]`.
    avg_pool3d, avg_pool3d_backward: average(kernel_size: [usize; 3], options: AvgPool3dOptions), mean, mean_backward
}

layer! {
    /// [`max_pool1d`] with windows that cover the input in `output_size` steps.
    adaptive_max_pool1d, adaptive_max_pool1d_backward, adaptive_max_pool1d_with_indices:
    adaptive(output_size: [usize; 1]), greatest, greatest_backward
}

layer! {
    /// [`max_pool2d`] with windows that cover the input in `output_size` steps.
    adaptive_max_pool2d, adaptive_max_pool2d_backward, adaptive_max_pool2d_with_indices:
    adaptive(output_size: [usize; 2]), greatest, greatest_backward
}

layer! {
    /// [`max_pool3d`] with windows that cover the input in `output_size` steps.
    adaptive_max_pool3d, adaptive_max_pool3d_backward, adaptive_max_pool3d_with_indices:
    adaptive(output_size: [usize; 3]), greatest, greatest_backward
}

layer! {
    /// [`avg_pool1d`] with windows that cover the input in `output_size` steps.
    adaptive_avg_pool1d, adaptive_avg_pool1d_backward: adaptive(output_size: [usize; 1]), mean, mean_backward
}

layer! {
    /// [`avg_pool2d`] with windows that cover the input in `output_size` steps.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn::adaptive_avg_pool2d;
    ///
    /// let image = Tensor::from_slice(&Device::cpu(), &[1.0f32, 3.0, 7.0], [1, 1, 3])?;
    /// assert_eq!(adaptive_avg_pool2d(&image, [1, 2])?.to_vec()?, [2.0, 5.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    adaptive_avg_pool2d, adaptive_avg_pool2d_backward: adaptive(output_size: [usize; 2]), mean, mean_backward
}

layer! {
    /// [`avg_pool3d`] with windows that cover the input in `output_size` steps.
    adaptive_avg_pool3d, adaptive_avg_pool3d_backward: adaptive(output_size: [usize; 3]), mean, mean_backward
}

/// Errors have this name until the public function gives them its own.
const NAME: &str = "pooling";

fn greatest<T: Float>(pool: &Pool, x: View<T>) -> Result<Tensor<T>> {
    let result = if pool.is_stencil() { stencil::max(pool, x)? } else { spans::max(pool, x)?.0 };
    result.reshape(&pool.result)
}

fn greatest_with_indices<T: Float>(pool: &Pool, x: View<T>) -> Result<(Tensor<T>, Tensor<u32>)> {
    let (values, indices) = spans::max(pool, x)?;
    Ok((values.reshape(&pool.result)?, indices.reshape(&pool.result)?))
}

fn greatest_backward<T: Float>(pool: &Pool, grad: View<T>, x: View<T>) -> Result<Tensor<T>> {
    require_grad(NAME, grad.shape(), &pool.result, x.shape())?;
    let backward = if pool.is_stencil() { stencil::max_backward } else { spans::max_backward };
    backward(pool, grad, x.clone())?.reshape(x.shape())
}

fn mean<T: Float>(pool: &Pool, x: View<T>) -> Result<Tensor<T>> {
    let result = match () {
        () if pool.is_whole() => crate::ops::mean_dim(&x.reshape([pool.images, pool.image_len()])?, 1, false),
        () if pool.is_stencil() => stencil::mean(pool, x),
        () => spans::mean(pool, x),
    };
    result?.reshape(&pool.result)
}

fn mean_backward<T: Float>(pool: &Pool, grad: View<T>, x: View<T>) -> Result<Tensor<T>> {
    require_grad(NAME, grad.shape(), &pool.result, x.shape())?;
    let result = if pool.is_stencil() {
        stencil::mean_backward(pool, grad, x.clone())
    } else {
        spans::mean_backward(pool, grad)
    };
    result?.reshape(x.shape())
}
