//! The product of inputs and a matrix of weights.

use kernova::prelude::*;
use kernova::{AsView, BackendKind, Result, View};

use super::blocks::{self, BLOCK, Inputs, PANEL};
use super::matrix::Part;
use super::{Matrix, floats};
use crate::shape::{blame, refuse};

/// About how many threads a GPU needs to keep its memory busy, and a CPU to have work for several cores.
const GPU_THREADS: usize = 1 << 16;
const CPU_THREADS: usize = 64;
/// The fewest blocks that are worth a thread of their own.
const SHORTEST_SPAN: usize = 2;

/// `x` times the transpose of `matrix`, from `f32[.., cols]` to `f32[.., rows]`.
///
/// For quantized weights, each 32 inputs are rounded to signed bytes with one scale, as in ggml. So an input is off by
/// at most 1/254 of the greatest among its 32. Weights that are floats meet the inputs as they are.
pub fn linear(x: &(impl AsView<f32> + ?Sized), matrix: &Matrix) -> Result<Tensor<f32>> {
    let (x, [rows, cols]) = (x.as_view(), matrix.shape());
    let Some((_, batch)) = x.shape().split_last().filter(|(last, _)| **last == cols) else {
        return refuse("linear", "the last axes differ", &[("x", x.shape()), ("matrix", &[rows, cols])]);
    };
    let shape = [batch, &[rows]].concat();
    if x.is_empty() || rows == 0 {
        return Tensor::zeros(matrix.device(), shape);
    }
    multiply(&x, matrix).and_then(|y| y.reshape(shape)).map_err(blame("linear"))
}

// Inlining keeps the kernels out of the builds that do not call this.
#[inline]
fn multiply(x: &View<f32>, matrix: &Matrix) -> Result<Tensor<f32>> {
    let (device, [rows, cols]) = (matrix.device(), matrix.shape());
    let (count, blocks) = (x.len() / cols, cols.div_ceil(BLOCK));
    // With one input, a thread for each row may not fill the device. Then the rows are split (split-K).
    let is_cpu = matches!(device.info().backend, BackendKind::Cpu | BackendKind::Sanitizer);
    let splits = if is_cpu { CPU_THREADS } else { GPU_THREADS }.div_ceil(rows);
    let span = if count > 1 { blocks } else { blocks.div_ceil(splits).max(SHORTEST_SPAN) };
    let mut y = Tensor::zeros(device, [count * blocks.div_ceil(span), rows])?;

    let has_blocks = matrix.parts.iter().any(|part| matches!(part, Part::Blocks(..)));
    let mut rounded = Tensor::<Inputs>::zeros(device, [if has_blocks { count * blocks } else { 0 }])?;
    if has_blocks {
        blocks::quantize_inputs(x, &mut rounded)?;
    }
    for part in &matrix.parts {
        match *part {
            Part::Blocks(ref it, layout) => {
                let launch = match (it.bits, count) {
                    (4, 1) => blocks::matvec_4_bits,
                    (5, 1) => blocks::matvec_5_bits,
                    (6, 1) => blocks::matvec_6_bits,
                    (_, 1) => blocks::matvec_8_bits,
                    (4, _) => blocks::matmul_4_bits,
                    (5, _) => blocks::matmul_5_bits,
                    (6, _) => blocks::matmul_6_bits,
                    _ => blocks::matmul_8_bits,
                };
                launch(
                    &it.words,
                    &it.scales,
                    &it.steps,
                    layout,
                    if count == 1 { span } else { count },
                    &rounded,
                    &mut y,
                )
            }
            Part::F32(ref weights, layout) => multiply_floats(weights, layout, span, x, &mut y),
            Part::F16(ref weights, layout) => multiply_floats(weights, layout, span, x, &mut y),
            Part::BF16(ref weights, layout) => multiply_floats(weights, layout, span, x, &mut y),
        }?;
    }
    if span >= blocks {
        return Ok(y);
    }
    let mut totals = Tensor::zeros(device, [rows])?;
    add_splits(&y, blocks.div_ceil(span), &mut totals)?;
    Ok(totals)
}

fn multiply_floats<T: Float>(
    weights: &Tensor<[T; PANEL]>,
    layout: floats::Layout,
    span: usize,
    x: &View<f32>,
    y: &mut Tensor<f32>,
) -> Result<()> {
    match x.len() / layout.cols {
        1 => floats::matvec_floats(weights, layout, span * BLOCK, x, y),
        count => floats::matmul_floats(weights, layout, count, x, y),
    }
}

#[kernel]
fn add_splits(partial: &[f32], splits: usize, totals: &mut [f32]) {
    totals[global_id()] = (0..splits).map(|split| partial[split * totals.len() + global_id()]).sum();
}
