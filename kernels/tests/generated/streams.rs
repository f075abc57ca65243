//! Memory-bound kernels, against the least that they must move.
//!
//! That is each input and each output once. An operand that all rows share counts once for each row: a
//! GPU's cache serves those reads, but the emulator has none.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::optim::*;
use kernova_kernels::{nn, ops};

use crate::bench::Bench;

pub fn elementwise<T: Float>(bench: &Bench) -> Result<()> {
    let (x, row) = (bench.zeros::<T>(&[16, 1024]), bench.zeros::<T>(&[1024]));
    let (n, two) = (x.len(), T::from_f64(2.0));
    macro_rules! each {
        ($($tensors:literal: $($module:ident::$function:ident($($argument:expr),*)),*;)*) => {$($(
            bench.streams::<T, _>(stringify!($function), $tensors * n, || $module::$function($($argument),*))?;
        )*)*};
    }
    each! {
        2: nn::relu(&x), nn::leaky_relu(&x, 0.1), nn::sigmoid(&x), nn::tanh(&x), nn::silu(&x), nn::gelu(&x);
        2: nn::gelu_tanh(&x), ops::exp(&x), ops::log(&x), ops::sqrt(&x), ops::powf(&x, two), ops::mul_scalar(&x, two);
        3: nn::relu_backward(&x, &x), nn::sigmoid_backward(&x, &x), nn::tanh_backward(&x, &x);
        3: nn::silu_backward(&x, &x), nn::gelu_backward(&x, &x), nn::gelu_tanh_backward(&x, &x);
        3: ops::add(&x, &x), ops::div(&x, &x), ops::mul(&x, &row);
    }
    // Each warp reads a sector of the column.
    bench.streams::<T, _>("add, a column", 2 * n, || ops::add(&x, &bench.zeros::<T>(&[16, 1])))?;
    let (ids, grad) = (bench.zeros::<u32>(&[16]), bench.zeros::<f32>(&[]));
    bench.streams::<T, _>("embedding", 2 * n, || nn::embedding(&ids, &x))?;
    bench.streams::<T, _>("mse_loss_backward", 3 * n, || nn::mse_loss_backward(&grad, &x, &x))?;
    // The wider tensor takes 128 bits at a time, and the narrower one as many numbers.
    bench.moves::<T, _>("cast", n + n * 4 / size_of::<T>(), 1.1, || ops::cast::<T, f32>(&x))?;
    // Each warp reads a sector of each of the four parameters, beside its 32 of `x` and the result.
    let (image, channel) = (bench.zeros::<T>(&[2, 8, 1024]), bench.zeros::<T>(&[8]));
    bench.moves::<T, _>("batch_norm", 2 * n + 2 * n / 8, 1.0, || {
        nn::batch_norm(&image, &channel, &channel, &channel, &channel, 1e-5)
    })?;
    Ok(())
}

pub fn rows<T: Float>(bench: &Bench) -> Result<()> {
    for [rows, len] in [[8, 512], [256, 768], [2, 16_384]] {
        let (x, row) = (bench.zeros::<T>(&[rows, len]), bench.zeros::<T>(&[len]));
        let n = x.len();
        bench.streams::<T, _>("softmax", 2 * n, || nn::softmax(&x))?;
        bench.streams::<T, _>("log_softmax", 2 * n, || nn::log_softmax(&x))?;
        bench.streams::<T, _>("softmax_backward", 3 * n, || nn::softmax_backward(&x, &x))?;
        bench.streams::<T, _>("log_softmax_backward", 3 * n, || nn::log_softmax_backward(&x, &x))?;
        bench.streams::<T, _>("rms_norm", 3 * n, || nn::rms_norm(&x, &row, 1e-5))?;
        bench.streams::<T, _>("layer_norm", 4 * n, || nn::layer_norm(&x, &row, &row, 1e-5))?;
    }
    // The parameters' gradients are added up along the way.
    let (x, row) = (bench.zeros::<T>(&[1024, 1024]), bench.zeros::<T>(&[1024]));
    bench.streams::<T, _>("layer_norm_backward", 4 * x.len(), || nn::layer_norm_backward(&x, &x, &row, 1e-5))?;
    bench.streams::<T, _>("rms_norm_backward", 4 * x.len(), || nn::rms_norm_backward(&x, &x, &row, 1e-5))?;
    odd_rows::<T>(bench)?;
    long_rows::<T>(bench)
}

fn odd_rows<T: Float>(bench: &Bench) -> Result<()> {
    let (x, row) = (bench.zeros::<T>(&[8, 4095]), bench.zeros::<T>(&[4095]));
    bench.streams::<T, _>("softmax, odd rows", 2 * x.len(), || nn::softmax(&x))?;
    bench.streams::<T, _>("softmax_backward, odd rows", 3 * x.len(), || nn::softmax_backward(&x, &x))?;
    // The weights' vectors start elsewhere than a row's, so a norm moves single numbers. Each request of those
    // can touch one sector more than its 32 fill.
    assert_eq!(bench.count("layer_norm", || nn::layer_norm(&x, &row, &row, 1e-5))?.load_requests, 8 * 3 * 128);
    let (x, row, most) =
        (bench.zeros::<T>(&[256, 1023]), bench.zeros::<T>(&[1023]), 1.05 + 1.0 / size_of::<T>() as f64);
    bench.moves::<T, _>("layer_norm_backward, odd rows", 4 * x.len(), most, || {
        nn::layer_norm_backward(&x, &x, &row, 1e-5)
    })?;
    Ok(())
}

/// A row that is too long to keep is read once for all its totals, and once more for the result.
fn long_rows<T: Float>(bench: &Bench) -> Result<()> {
    // The last is split, and so has ordinary groups.
    let large = 256 * size_of::<T>() as u32;
    for (len, group) in [(20_000, large), (20_001, large), (50_257, 256)] {
        let (x, profiler) = (bench.zeros::<T>(&[2, len]), bench.device.start_profiler()?);
        bench.streams::<T, _>("softmax, long rows", 3 * x.len(), || nn::softmax(&x))?;
        assert_eq!(profiler.finish()?.launches().last().map(|launch| launch.group_size), Some([group, 1, 1]));
    }
    let (x, row) = (bench.zeros::<T>(&[2, 20_000]), bench.zeros::<T>(&[20_000]));
    bench.streams::<T, _>("layer_norm, long rows", 5 * x.len(), || nn::layer_norm(&x, &row, &row, 1e-5))?;
    for (batch, launches) in [(5, 1), (9, 2)] {
        let (image, channel) = (bench.zeros::<T>(&[batch, 2, 64, 64]), bench.zeros::<T>(&[2]));
        let (mut mean, mut variance, n) = (bench.zeros::<T>(&[2]), bench.zeros::<T>(&[2]), image.len());
        let forward = || nn::batch_norm_train(&image, &mut mean, &mut variance, &channel, &channel, 0.1, 1e-5);
        assert_eq!(bench.moves::<T, _>("batch_norm_train, long", 3 * n, 1.03, forward)?.launches, launches);
        let backward = || nn::batch_norm_train_backward(&image, &image, &channel, 1e-5);
        bench.streams::<T, _>("its gradients", 5 * n, backward)?;
    }
    Ok(())
}

pub fn reductions<T: Float>(bench: &Bench) -> Result<()> {
    let (wide, tall) = (bench.zeros::<T>(&[32, 2048]), bench.zeros::<T>(&[2048, 64]));
    let n = wide.len();
    bench.streams::<T, _>("sum", n, || ops::sum(&wide))?;
    bench.streams::<T, _>("max", n, || ops::max(&wide))?;
    bench.streams::<T, _>("mse_loss", 2 * n, || nn::mse_loss(&wide, &wide))?;
    bench.streams::<T, _>("sum_dim, rows", n, || ops::sum_dim(&wide, 1, false))?;
    bench.streams::<T, _>("argmax_dim, rows", n, || ops::argmax_dim(&wide, 1, false))?;
    bench.streams::<T, _>("sum_dim, columns", tall.len(), || ops::sum_dim(&tall, 0, false))?;
    bench.streams::<T, _>("max_dim, columns", tall.len(), || ops::max_dim(&tall, 0, false))?;
    bench.streams::<T, _>("argmax_dim, columns", tall.len(), || ops::argmax_dim(&tall, 0, false))?;
    bench.streams::<T, _>("argmax", n, || ops::argmax(&wide))?;
    // With nothing after its channels, a batch is read down the columns, once for each of three passes.
    let (channel, mut mean, mut variance) = (bench.zeros::<T>(&[64]), bench.zeros::<T>(&[64]), bench.zeros::<T>(&[64]));
    bench.streams::<T, _>("batch_norm_train, two axes", 4 * tall.len(), || {
        nn::batch_norm_train(&tall, &mut mean, &mut variance, &channel, &channel, 0.1, 1e-5)
    })?;
    let (logits, target, grad) = (bench.zeros::<T>(&[256, 1024]), bench.zeros::<u32>(&[256]), bench.zeros::<f32>(&[]));
    let n = logits.len();
    // Beside its vectors, a row loads its target and that logit, and stores its loss. The mean takes five requests.
    let counts = bench.moves::<T, _>("cross_entropy", n, 1.1, || nn::cross_entropy(&logits, &target))?;
    assert_eq!((counts.load_requests + counts.store_requests) as usize, n * size_of::<T>() / 512 + 3 * 256 + 5);
    bench.streams::<T, _>("cross_entropy_backward", 2 * n, || nn::cross_entropy_backward(&grad, &logits, &target))?;
    // The rows' stage gathers the targets, so one group can take the mean of many rows.
    let (many, target) = (bench.zeros::<T>(&[4096, 16]), bench.zeros::<u32>(&[4096]));
    assert_eq!(bench.count("cross_entropy, many rows", || nn::cross_entropy(&many, &target))?.launches, 2);
    // The sum follows a running maximum, so a row that is too long to keep is read only once for both.
    let (long, target) = (bench.zeros::<T>(&[2, 40_000]), bench.zeros::<u32>(&[2]));
    bench.streams::<T, _>("cross_entropy, long rows", long.len(), || nn::cross_entropy(&long, &target))?;
    Ok(())
}

pub fn transposes<T: Float>(bench: &Bench) -> Result<()> {
    let (x, heads) = (bench.zeros::<T>(&[2, 96, 160]), bench.zeros::<T>(&[8, 12, 64]));
    bench.streams::<T, _>("transpose", 2 * x.len(), || ops::transpose(&x, 1, 2))?;
    bench.streams::<T, _>("transpose, outer axes", 2 * heads.len(), || ops::transpose(&heads, 0, 1))?;
    // Each request of single numbers can touch one sector more than its 32 fill.
    let (ragged, most) = (bench.zeros::<T>(&[95, 159]), 1.0 + 1.0 / size_of::<T>() as f64);
    bench.moves::<T, _>("transpose, unaligned", 2 * ragged.len(), most, || ops::transpose(&ragged, 0, 1))?;
    // The stores of a large one start on sectors, and each square loads a sector's worth of further lines.
    let (large, most) = (bench.zeros::<T>(&[511, 383]), if size_of::<T>() == 4 { 1.16 } else { 1.33 });
    bench.moves::<T, _>("transpose, skewed", 2 * large.len(), most, || ops::transpose(&large, 0, 1))?;
    Ok(())
}

pub fn optimizers<T: Float>(bench: &Bench) -> Result<()> {
    /// `states` are read and written, as the parameter is.
    fn step<T: Float>(bench: &Bench, name: &str, options: impl Algorithm, states: usize) -> Result<()> {
        let (mut params, grads) = ([bench.zeros::<T>(&[8192])], [bench.zeros::<T>(&[8192])]);
        let mut optimizer = Optimizer::new(&params, options)?;
        optimizer.step(&mut params, &grads)?;
        bench.streams::<T, _>(name, (3 + 2 * states) * 8192, || optimizer.step(&mut params, &grads))
    }
    step::<T>(bench, "sgd", SgdOptions::default(), 0)?;
    step::<T>(bench, "sgd, momentum", SgdOptions::default().momentum(0.9), 1)?;
    step::<T>(bench, "adamw", AdamWOptions::default(), 2)?;
    step::<T>(bench, "rmsprop", RmsPropOptions::default(), 1)?;
    step::<T>(bench, "adagrad", AdagradOptions::default(), 1)
}
