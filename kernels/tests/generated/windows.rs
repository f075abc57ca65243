//! Pooling and depthwise convolution, against each input and each output once.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn::{self, AvgPool2dOptions, Conv2dOptions, MaxPool2dOptions};

use crate::bench::Bench;

graph! {
    fn depthwise_input_gradient<T: Float>(
        grad: T[N, C, OH, OW], x: T[N, C, H, W], weight: T[C, One = 1, KH, KW], bias: T[C], stride: u32, padding: u32,
    ) -> T[N, C, H, W] {
        let y: T[N, C, OH, OW] = nn::graphs::depthwise_conv2d(x, weight, bias, stride, padding, 1);
        (y * grad).sum().grad(x)
    }
}

pub fn pooling<T: Float>(bench: &Bench) -> Result<()> {
    let (image, pooled) = (bench.zeros::<T>(&[2, 4, 16, 64]), bench.zeros::<T>(&[2, 4, 8, 32]));
    let (n, plain, mean) = (image.len(), MaxPool2dOptions::default(), AvgPool2dOptions::default());
    bench.streams::<T, _>("max_pool2d", n + n / 4, || nn::max_pool2d(&image, [2, 2], plain))?;
    bench.streams::<T, _>("avg_pool2d", n + n / 4, || nn::avg_pool2d(&image, [2, 2], mean))?;
    bench
        .streams::<T, _>("avg_pool2d_backward", n + n / 4, || nn::avg_pool2d_backward(&pooled, &image, [2, 2], mean))?;
    // The position of each maximum is stored and loaded as a `u32`.
    let (backward, most) = (|| nn::max_pool2d_backward(&pooled, &image, [2, 2], plain), by_size::<T>(1.23, 1.45));
    assert_eq!(bench.moves::<T, _>("max_pool2d_backward", 2 * n + n / 4, most, backward)?.launches, 2);
    // Single numbers at a stride of 2 touch each sector twice.
    let ragged = bench.zeros::<T>(&[2, 4, 16, 62]);
    bench.moves::<T, _>("max_pool2d, ragged", ragged.len() * 5 / 4, by_size::<T>(2.2, 2.7), || {
        nn::max_pool2d(&ragged, [2, 2], plain)
    })?;
    Ok(())
}

/// The lines above and below a thread's own count again, and so do the weights for each warp.
pub fn overlapping<T: Float>(bench: &Bench) -> Result<()> {
    let (image, pooled) = (bench.zeros::<T>(&[2, 4, 16, 64]), bench.zeros::<T>(&[2, 4, 8, 32]));
    let (n, weight, bias) = (image.len(), bench.zeros::<T>(&[4, 1, 3, 3]), bench.zeros::<T>(&[4]));
    let (same, most) = (Conv2dOptions::default().padding([1, 1]).groups(4), by_size::<T>(1.11, 1.13));
    bench.moves::<T, _>("conv2d, depthwise", 2 * n, most, || nn::conv2d(&image, &weight, Some(&bias), same))?;
    bench.moves::<T, _>("its input's gradient", 2 * n, most, || {
        depthwise_input_gradient(&image, &image, &weight, &bias, 1, 1)
    })?;
    bench.moves::<T, _>("conv2d, depthwise, stride 2", n + n / 4, 1.14, || {
        nn::conv2d(&image, &weight, Some(&bias), same.stride([2, 2]))
    })?;
    bench.moves::<T, _>("its input's gradient", n + n / 4, 1.11, || {
        depthwise_input_gradient(&pooled, &image, &weight, &bias, 2, 1)
    })?;
    // Each of the three gradients is a stage that reads `grad`, which alone makes five thirds.
    let (batch, most) = (bench.zeros::<T>(&[16, 4, 16, 64]), by_size::<T>(1.8, 1.9));
    bench.moves::<T, _>("conv2d_backward, depthwise", 3 * batch.len(), most, || {
        nn::conv2d_backward(&batch, &batch, &weight, same)
    })?;
    let options = MaxPool2dOptions::default().stride(Some([2, 2])).padding([1, 1]);
    bench.moves::<T, _>("max_pool2d, 3 x 3", n + n / 4, 1.1, || nn::max_pool2d(&image, [3, 3], options))?;
    bench.count("max_pool2d_backward, 3 x 3", || nn::max_pool2d_backward(&pooled, &image, [3, 3], options))?;
    // The largest windows must stay in registers too, in vectors and in single numbers.
    for [side, width] in [[5, 16], [7, 16], [7, 15]] {
        let (weight, padding) = (bench.zeros::<T>(&[4, 1, side, side]), side / 2);
        let (image, options) = (bench.zeros::<T>(&[1, 4, 8, width]), same.padding([padding; 2]));
        bench.count("conv2d, depthwise, large", || nn::conv2d(&image, &weight, Some(&bias), options))?;
        bench.count("its gradients", || nn::conv2d_backward(&image, &image, &weight, options))?;
    }
    Ok(())
}

fn by_size<T>(whole: f64, half: f64) -> f64 {
    if size_of::<T>() == 4 { whole } else { half }
}
