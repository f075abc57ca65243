//! A pass of the radix sort on a GPU, where a group shares each chunk. It has a thread for each digit, and needs no subgroups.

use kernova::prelude::*;

use super::radix::{DIGITS, Pass, bounds, digit_of, slot};

pub(super) const CHUNK: usize = 16 * DIGITS;
/// The words that have a bit for each thread of a group.
const WORDS: usize = DIGITS / 32;

#[kernel(groups = [pass.chunks, pass.rows], group_size = DIGITS)]
pub(super) fn count_by_group(pass: Pass, keys: &[u32], counts: &mut [u32]) {
    let (row, chunk) = (group_id_y(), group_id());
    let (start, end) = bounds(pass, row, chunk);
    let seen = shared::<[Atomic<u32>; DIGITS]>();
    for at in (local_id()..end - start).step_by(DIGITS) {
        seen[digit_of(pass, keys[start + at])].fetch_add(1);
    }
    barrier();
    counts[slot(pass, row, local_id(), chunk)] = seen[local_id()].load();
}

/// The group takes a key for each thread at a time. Those with one digit mark themselves in its mask, in which each then
/// counts the threads before it.
#[kernel(groups = [pass.chunks, pass.rows], group_size = DIGITS)]
pub(super) fn scatter_by_group(
    pass: Pass,
    starts: &[u32],
    keys: &[u32],
    values: &[u32],
    new_keys: &mut [u32],
    new_values: &mut [u32],
) {
    let (row, chunk, thread) = (group_id_y(), group_id(), local_id());
    let (start, end) = bounds(pass, row, chunk);
    let masks = shared::<[[Atomic<u32>; DIGITS]; WORDS]>();
    let mut next = shared::<[u32; DIGITS]>();
    next[thread] = starts[slot(pass, row, thread, chunk)];
    let (own_word, own_bit) = (thread / 32, 1u32 << (thread % 32));
    for first in (start..end).step_by(DIGITS) {
        let has_key = thread < end - first;
        let key = if has_key { keys[first + thread] } else { 0 };
        let digit = digit_of(pass, key);
        if has_key {
            masks[own_word][digit].fetch_or(own_bit);
        }
        barrier();
        if has_key {
            let mut place = next[digit] + (masks[own_word][digit].load() & (own_bit - 1)).count_ones();
            for word in 0..own_word {
                place += masks[word][digit].load().count_ones();
            }
            new_keys[place as usize] = key;
            new_values[place as usize] = values[first + thread];
        }
        barrier();
        for word in 0..WORDS {
            next[thread] += masks[word][thread].load().count_ones();
            masks[word][thread].store(0);
        }
        barrier();
    }
}
