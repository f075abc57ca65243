//! Selects a few of the least keys of long rows, by a tournament of two levels.
//!
//! A group sees its chunk of a row as a matrix, in which each thread knows the least key of one column. The least of those
//! wins a round, and the group searches only that column again. The winners of several chunks then meet in the same way.

use kernova::Result;
use kernova::prelude::*;

use super::radix;

const GROUP: usize = 256;
/// A column has at most a key for each thread.
const CHUNK: usize = GROUP * GROUP;
/// The rounds run one after another, and each costs about as much as sorting so many keys.
const KEYS_PER_ROUND: usize = 16;
const MOST_ROUNDS: usize = 256;
const NONE: u32 = u32::MAX;

/// The flat positions of the `k` least of each row of `len` keys, which are those of `T`. Equal keys keep their order.
pub(super) fn least<T>(keys: Tensor<u32>, len: usize, k: usize) -> Result<Tensor<u32>> {
    if len <= GROUP || k > MOST_ROUNDS.min(len / KEYS_PER_ROUND) {
        return radix::starts(radix::order::<T>(keys, len)?, len, k);
    }
    let chunks = len.div_ceil(CHUNK);
    let mut winners = Tensor::zeros(keys.device(), [keys.len() / len, chunks, k])?;
    play_rounds(&keys, len, chunks, k, &mut winners)?;
    if chunks == 1 { Ok(winners) } else { winners.take(&least::<T>(keys.take(&winners)?, chunks * k, k)?) }
}

#[kernel(groups = [chunks, keys.len() / len], group_size = GROUP)]
fn play_rounds(keys: &[u32], len: usize, chunks: usize, k: usize, winners: &mut [u32]) {
    // The chunks differ by at most one key, so each has enough for every thread and every round.
    let (size, extra) = (len / chunks, len % chunks);
    let start = group_id_y() * len + group_id() * size + group_id().min(extra);
    let keys = &keys[start..][..size + usize::from(group_id() < extra)];
    let mut own = (keys[local_id()], local_id() as u32);
    for at in (local_id()..keys.len()).step_by(GROUP) {
        let key = keys[at];
        own = if key < own.0 { (key, at as u32) } else { own };
    }
    for round in 0..k {
        let (key, winner) = group_least(own);
        if local_id() == 0 {
            winners[(group_id_y() * chunks + group_id()) * k + round] = start as u32 + winner;
        }
        let column = winner as usize % GROUP;
        let at = local_id() * GROUP + column;
        let rival = if at < keys.len() { (keys[at], at as u32) } else { (NONE, NONE) };
        let is_left = (rival.0 > key) | ((rival.0 == key) & (rival.1 > winner));
        let successor = group_least(if is_left { rival } else { (NONE, NONE) });
        own = if local_id() == column { successor } else { own };
    }
}

/// The group's least key, and its first position.
#[kernel]
fn group_least((key, position): (u32, u32)) -> (u32, u32) {
    let least = group_min(key);
    (least, group_min(if key == least { position } else { NONE }))
}
