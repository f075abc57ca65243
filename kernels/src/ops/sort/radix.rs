//! A stable radix sort of each row, from the least significant digit up.
//!
//! A pass counts the digits in each chunk of a row, scans the counts, and scatters each chunk from the places that the scan
//! gave it. The counts lie in the order row, digit, chunk, so one flat scan serves all rows.

use kernova::prelude::*;
use kernova::{BackendKind, Result};

use super::radix_cpu::{self, count_by_thread, scatter_by_thread};
use super::radix_gpu::{self, count_by_group, scatter_by_group};
use crate::ops::exclusive_scan;

const DIGIT_BITS: u32 = 8;
pub(super) const DIGITS: usize = 1 << DIGIT_BITS;
/// Up to this length, comparing all pairs of a row costs less than its counts would.
const SHORT_ROW: usize = 256;

/// One pass over `rows` rows of `len` keys.
#[kernel]
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub rows: usize,
    pub len: usize,
    /// The chunks of a row, and their length.
    pub chunks: usize,
    pub chunk: usize,
    /// The lowest bit of the digit.
    pub shift: u32,
}

/// The flat positions of each row of `len`, in the order of their keys, which are those of `T`.
pub(super) fn order<T>(keys: Tensor<u32>, len: usize) -> Result<Tensor<u32>> {
    let mut positions = Tensor::zeros(keys.device(), [keys.len()])?;
    count_up(&mut positions)?;
    Ok(sort::<T>(keys, positions, len)?.1)
}

/// Sorts each row of `len` keys, which are those of `T`, and moves the values with them. There is at least one.
pub(super) fn sort<T>(
    mut keys: Tensor<u32>,
    mut values: Tensor<u32>,
    len: usize,
) -> Result<(Tensor<u32>, Tensor<u32>)> {
    let (device, rows) = (keys.device().clone(), keys.len() / len);
    let (mut new_keys, mut new_values) = (Tensor::zeros(&device, [keys.len()])?, Tensor::zeros(&device, [keys.len()])?);
    if len <= SHORT_ROW {
        rank_sort(&keys, &values, len, &mut new_keys, &mut new_values)?;
        return Ok((new_keys, new_values));
    }
    let on_cpu = device.info().backend == BackendKind::Cpu;
    let chunk = if on_cpu { radix_cpu::chunk(len) } else { radix_gpu::CHUNK };
    let chunks = len.div_ceil(chunk);
    let mut counts = Tensor::zeros(&device, [rows, DIGITS, chunks])?;
    let lowest_bit = u32::BITS.saturating_sub(8 * size_of::<T>() as u32);
    for shift in (lowest_bit..u32::BITS).step_by(DIGIT_BITS as usize) {
        let pass = Pass { rows, len, chunks, chunk, shift };
        if on_cpu {
            count_by_thread(pass, &keys, &mut counts)?;
            scatter_by_thread(pass, &exclusive_scan(&counts)?, &keys, &values, &mut new_keys, &mut new_values)?;
        } else {
            count_by_group(pass, &keys, &mut counts)?;
            scatter_by_group(pass, &exclusive_scan(&counts)?, &keys, &values, &mut new_keys, &mut new_values)?;
        }
        (keys, new_keys, values, new_values) = (new_keys, keys, new_values, values);
    }
    Ok((keys, values))
}

/// The first `k` of each row of `len`.
pub(super) fn starts<T: Element>(rows: Tensor<T>, len: usize, k: usize) -> Result<Tensor<T>> {
    let shape = [rows.len() / len, len];
    if k == len { Ok(rows) } else { rows.reshape(shape)?.narrow(1, ..k)?.try_clone() }
}

/// The flat position of a chunk's first key, and the one past its last.
#[kernel]
pub(super) fn bounds(pass: Pass, row: usize, chunk: usize) -> (usize, usize) {
    let (start, before) = (row * pass.len + chunk * pass.chunk, chunk * pass.chunk);
    (start, start + pass.chunk.min(pass.len - before))
}

/// Where a chunk's count of a digit lies.
#[kernel]
pub(super) fn slot(pass: Pass, row: usize, digit: usize, chunk: usize) -> usize {
    (row * DIGITS + digit) * pass.chunks + chunk
}

#[kernel]
pub(super) fn digit_of(pass: Pass, key: u32) -> usize {
    (key >> pass.shift) as usize % DIGITS
}

#[kernel]
fn count_up(positions: &mut [u32]) {
    positions[global_id()] = global_id() as u32;
}

/// Each key's place is the number of keys that belong before it.
#[kernel(threads = [len, keys.len() / len])]
fn rank_sort(keys: &[u32], values: &[u32], len: usize, new_keys: &mut [u32], new_values: &mut [u32]) {
    let (start, own) = (global_id_y() * len, global_id());
    let (key, mut rank) = (keys[start + own], 0);
    for other in 0..len {
        let rival = keys[start + other];
        rank += usize::from((rival < key) | ((rival == key) & (other < own)));
    }
    new_keys[start + rank] = key;
    new_values[start + rank] = values[start + own];
}
