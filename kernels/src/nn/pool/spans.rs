//! Pooling with any windows along three axes. The host lists the span of each window along each axis, and for a
//! backward the windows that cover each element. So every thread gathers, and no sum depends on their order.

use kernova::prelude::*;
use kernova::{Result, View};

use super::Pool;
use crate::nn::window::Axis;

pub(super) fn max<T: Float>(pool: &Pool, x: View<T>) -> Result<(Tensor<T>, Tensor<u32>)> {
    let ([input, output], device) = (pool.volumes(), &x.device().clone());
    let (mut values, mut indices) = (Tensor::zeros(device, output)?, Tensor::zeros(device, output)?);
    let dilations = pool.axes.map(|axis| axis.dilation);
    max_of_spans(&x.reshape(input)?, &table(device, pool, spans)?, dilations, &mut values, &mut indices)?;
    Ok((values, indices))
}

pub(super) fn max_backward<T: Float>(pool: &Pool, grad: View<T>, x: View<T>) -> Result<Tensor<T>> {
    let ([input, output], device) = (pool.volumes(), &x.device().clone());
    let (indices, mut grad_x) = (max(pool, x)?.1, Tensor::zeros(device, input)?);
    max_of_spans_backward(
        &grad.reshape(output)?,
        &indices,
        &table(device, pool, readers)?,
        is_half::<T>(),
        &mut grad_x,
    )?;
    Ok(grad_x)
}

pub(super) fn mean<T: Float>(pool: &Pool, x: View<T>) -> Result<Tensor<T>> {
    let ([input, output], device) = (pool.volumes(), &x.device().clone());
    let mut means = Tensor::zeros(device, output)?;
    mean_of_spans(&x.reshape(input)?, &table(device, pool, spans)?, pool.divisor, is_half::<T>(), &mut means)?;
    Ok(means)
}

pub(super) fn mean_backward<T: Float>(pool: &Pool, grad: View<T>) -> Result<Tensor<T>> {
    let ([input, output], device) = (pool.volumes(), &grad.device().clone());
    let (spans, readers) = (table(device, pool, spans)?, table(device, pool, readers)?);
    let mut grad_x = Tensor::zeros(device, input)?;
    mean_of_spans_backward(&grad.reshape(output)?, &spans, &readers, pool.divisor, is_half::<T>(), &mut grad_x)?;
    Ok(grad_x)
}

fn is_half<T>() -> bool {
    size_of::<T>() < size_of::<f32>()
}

/// The entries of the depth, the height and the width, one after another.
fn table<E: Element>(device: &Device, pool: &Pool, entries: fn(&Pool, Axis) -> Vec<E>) -> Result<Tensor<E>> {
    let all = pool.axes.map(|axis| entries(pool, axis)).concat();
    Tensor::from_slice(device, &all, [all.len()])
}

/// The start and the end of a window, which may lie outside the image.
fn window(pool: &Pool, axis: Axis, place: usize) -> [i64; 2] {
    let [len, places, size, stride, padding, dilation, place] =
        [axis.len, axis.places, axis.size, axis.stride, axis.padding, axis.dilation, place].map(|number| number as i64);
    match pool.is_uneven {
        true => [place * len / places, ((place + 1) * len + places - 1) / places],
        false => [place * stride - padding, place * stride - padding + (size - 1) * dilation + 1],
    }
}

/// For each window, its first element in the image, its end, and how many elements count towards its average.
fn spans(pool: &Pool, axis: Axis) -> Vec<[u32; 3]> {
    let span = |place| {
        let [start, end] = window(pool, axis, place);
        let first = if start < 0 { start.rem_euclid(axis.dilation as i64) } else { start };
        let margin = if pool.counts_padding { axis.padding as i64 } else { 0 };
        let count = end.min(axis.len as i64 + margin) - start.max(-margin);
        [first, end.min(axis.len as i64), count].map(|number| number as u32)
    };
    (0..axis.places).map(span).collect()
}

/// For each element, the range of the windows that start at or before it and end after it.
fn readers(pool: &Pool, axis: Axis) -> Vec<[u32; 2]> {
    let (mut first, mut end) = (0, 0);
    let range = |at| {
        first += (first..axis.places).take_while(|&place| window(pool, axis, place)[1] <= at).count();
        end += (end..axis.places).take_while(|&place| window(pool, axis, place)[0] <= at).count();
        [first as u32, end as u32]
    };
    (0..axis.len as i64).map(range).collect()
}

/// The entries of a table for a position in an image of this shape.
#[kernel]
fn entries<const N: usize>(table: &[[u32; N]], shape: [usize; 4], [_, z, y, x]: [usize; 4]) -> [[u32; N]; 3] {
    [table[z], table[shape[1] + y], table[shape[1] + shape[2] + x]]
}

/// Visits a box of an image, in row-major order.
#[kernel(helper)]
fn each_within<const N: usize>(
    image: usize,
    ranges: [[u32; N]; 3],
    steps: [usize; 3],
    mut visit: impl FnMut([usize; 4]),
) {
    let along = |axis: usize| (ranges[axis][0] as usize..ranges[axis][1] as usize).step_by(steps[axis]);
    for z in along(0) {
        for y in along(1) {
            for x in along(2) {
                visit([image, z, y, x]);
            }
        }
    }
}

#[kernel]
fn flat_in_image([_, _, height, width]: [usize; 4], [_, z, y, x]: [usize; 4]) -> u32 {
    ((z * height + y) * width + x) as u32
}

#[kernel]
fn divisor_of([depth, down, across]: [[u32; 3]; 3], divisor: Option<i32>) -> f32 {
    divisor.unwrap_or((depth[2] * down[2] * across[2]) as i32) as f32
}

// A kernel rounds each step in half precision, so those below keep each sum as an `f32` too, which halves then use.

#[kernel]
fn max_of_spans<T: Float>(
    x: &NdSlice<T, 4>,
    spans: &[[u32; 3]],
    dilations: [usize; 3],
    values: &mut NdSlice<T, 4>,
    indices: &mut NdSlice<u32, 4>,
) {
    let place: [usize; 4] = global_index();
    let window = entries(spans, values.shape(), place);
    let first = [0, window[0][0] as usize, window[1][0] as usize, window[2][0] as usize];
    let mut best = (T::NEG_INFINITY, flat_in_image(x.shape(), first));
    each_within(place[0], window, dilations, |at| {
        let value = x[at];
        best = if (value > best.0) | value.is_nan() { (value, flat_in_image(x.shape(), at)) } else { best };
    });
    (values[place], indices[place]) = best;
}

#[kernel]
fn max_of_spans_backward<T: Float>(
    grad: &NdSlice<T, 4>,
    indices: &NdSlice<u32, 4>,
    readers: &[[u32; 2]],
    is_half: bool,
    grad_x: &mut NdSlice<T, 4>,
) {
    let (at, mut sum): ([usize; 4], _) = (global_index(), (T::ZERO, 0.0));
    let own = flat_in_image(grad_x.shape(), at);
    each_within(at[0], entries(readers, grad_x.shape(), at), [1; 3], |place| {
        let term = if indices[place] == own { grad[place] } else { T::ZERO };
        sum = (sum.0 + term, sum.1 + term.to_f32());
    });
    grad_x[at] = if is_half { T::from_f32(sum.1) } else { sum.0 };
}

#[kernel]
fn mean_of_spans<T: Float>(
    x: &NdSlice<T, 4>,
    spans: &[[u32; 3]],
    divisor: Option<i32>,
    is_half: bool,
    means: &mut NdSlice<T, 4>,
) {
    let (place, mut sum): ([usize; 4], _) = (global_index(), (T::ZERO, 0.0));
    let window = entries(spans, means.shape(), place);
    each_within(place[0], window, [1; 3], |at| sum = (sum.0 + x[at], sum.1 + x[at].to_f32()));
    let divisor = divisor_of(window, divisor);
    means[place] = if is_half { T::from_f32(sum.1 / divisor) } else { sum.0 / T::from_f32(divisor) };
}

#[kernel]
fn mean_of_spans_backward<T: Float>(
    grad: &NdSlice<T, 4>,
    spans: &[[u32; 3]],
    readers: &[[u32; 2]],
    divisor: Option<i32>,
    is_half: bool,
    grad_x: &mut NdSlice<T, 4>,
) {
    let (at, mut sum): ([usize; 4], _) = (global_index(), (T::ZERO, 0.0));
    each_within(at[0], entries(readers, grad_x.shape(), at), [1; 3], |place| {
        let (term, divisor) = (grad[place], divisor_of(entries(spans, grad.shape(), place), divisor));
        sum = (sum.0 + term / T::from_f32(divisor), sum.1 + term.to_f32() / divisor);
    });
    grad_x[at] = if is_half { T::from_f32(sum.1) } else { sum.0 };
}
