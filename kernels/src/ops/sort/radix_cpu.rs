//! A pass of the radix sort on the CPU, where one thread walks each chunk. The grid is one thread wide, so the code is scalar.

use kernova::prelude::*;

use super::radix::{DIGITS, Pass, bounds, digit_of, slot};

/// A long chunk writes long runs of each digit, but there must be enough for all cores.
pub(super) fn chunk(len: usize) -> usize {
    len.div_ceil(16).clamp(1 << 13, 1 << 17)
}

#[kernel(groups = [pass.chunks, pass.rows], group_size = 1)]
pub(super) fn count_by_thread(pass: Pass, keys: &[u32], counts: &mut [u32]) {
    let (row, chunk) = (group_id_y(), group_id());
    let (start, end) = bounds(pass, row, chunk);
    let mut seen = shared::<[u32; DIGITS]>();
    for &key in &keys[start..end] {
        seen[digit_of(pass, key)] += 1;
    }
    for digit in 0..DIGITS {
        counts[slot(pass, row, digit, chunk)] = seen[digit];
    }
}

#[kernel(groups = [pass.chunks, pass.rows], group_size = 1)]
pub(super) fn scatter_by_thread(
    pass: Pass,
    starts: &[u32],
    keys: &[u32],
    values: &[u32],
    new_keys: &mut [u32],
    new_values: &mut [u32],
) {
    let (row, chunk) = (group_id_y(), group_id());
    let (start, end) = bounds(pass, row, chunk);
    let mut next = shared::<[u32; DIGITS]>();
    for digit in 0..DIGITS {
        next[digit] = starts[slot(pass, row, digit, chunk)];
    }
    for (&key, &value) in keys[start..end].iter().zip(&values[start..end]) {
        let place = next[digit_of(pass, key)];
        next[digit_of(pass, key)] = place + 1;
        new_keys[place as usize] = key;
        new_values[place as usize] = value;
    }
}
