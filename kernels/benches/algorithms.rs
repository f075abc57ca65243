//! Sorting, top-k and scans beside what the host can do: `cargo bench -p kernova-kernels --bench algorithms`.
//!
//! `KERNOVA_DEVICE` picks the device. Each comparison first checks that its sides agree.

#[path = "../../benches/cpu/compare.rs"]
mod compare;
#[path = "../../benches/numbers.rs"]
mod numbers;

use std::cmp::Ordering;
use std::hint::black_box;

use compare::{assert_close, compare, numbers};
use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::ops;
use rayon::prelude::*;

fn main() -> Result<()> {
    let device = Device::best()?;
    println!("{device}, {} threads", rayon::current_num_threads());
    sort_pairs(&device)?;
    top_logits(&device)?;
    long_scan(&device)
}

/// Every side starts each call by restoring its unsorted input.
fn sort_pairs(device: &Device) -> Result<()> {
    const LEN: usize = 1 << 20;
    let keys: Vec<u32> = (0..LEN as u32).map(|at| ops::threefry(1, 2, at, 0).0).collect();
    let values: Vec<u32> = (0..LEN as u32).collect();
    let pairs: Vec<(u32, u32)> = keys.iter().copied().zip(values.iter().copied()).collect();
    let words: Vec<u64> = pairs.iter().map(|&(key, value)| u64::from(key) << 32 | u64::from(value)).collect();
    let (keys, values) = (Tensor::from_vec(device, keys, [LEN])?, Tensor::from_vec(device, values, [LEN])?);
    let (mut our_keys, mut our_values) = (keys.try_clone()?, values.try_clone()?);
    let (mut sorted_pairs, mut sorted_words) = (pairs.clone(), words.clone());

    ops::sort_by_key(&mut our_keys, &mut our_values)?;
    sorted_pairs.par_sort_unstable();
    assert!(our_keys.to_vec()?.into_iter().zip(our_values.to_vec()?).eq(sorted_pairs.iter().copied()));

    compare(
        "Sorting 2^20 pairs of u32",
        2,
        &mut [
            ("par_sort_unstable, as u64", &mut || {
                sorted_words.copy_from_slice(&words);
                sorted_words.par_sort_unstable();
                Ok(())
            }),
            ("par_sort_unstable, tuples", &mut || {
                sorted_pairs.copy_from_slice(&pairs);
                sorted_pairs.par_sort_unstable();
                Ok(())
            }),
            ("sort_by_key", &mut || {
                our_keys.copy_from(&keys)?;
                our_values.copy_from(&values)?;
                ops::sort_by_key(&mut our_keys, &mut our_values)?;
                device.synchronize()
            }),
        ],
    )
}

/// Every side ends with the positions on the host.
fn top_logits(device: &Device) -> Result<()> {
    const LEN: usize = 49_152;
    const K: usize = 40;
    let logits = Tensor::from_vec(device, numbers(LEN, 1), [LEN])?;
    let ours = || ops::topk(&logits, K)?.1.to_vec();
    let by_partition = || {
        let mut all: Vec<(f32, u32)> = logits.to_vec()?.into_iter().zip(0..).collect();
        let order = |a: &(f32, u32), b: &(f32, u32)| -> Ordering { b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)) };
        all.select_nth_unstable_by(K, order);
        all[..K].sort_unstable_by(order);
        Result::Ok(Vec::from_iter(all[..K].iter().map(|best| best.1)))
    };
    let by_insertion = || {
        let (mut best, mut floor) = (Vec::<(f32, u32)>::with_capacity(K + 1), f32::NEG_INFINITY);
        for (logit, position) in logits.to_vec()?.into_iter().zip(0..) {
            if logit > floor {
                best.insert(best.partition_point(|other| other.0 >= logit), (logit, position));
                best.truncate(K);
                floor = best.get(K - 1).map_or(floor, |last| last.0);
            }
        }
        Result::Ok(Vec::from_iter(best.iter().map(|best| best.1)))
    };
    assert_eq!((ours()?, ours()?), (by_partition()?, by_insertion()?));

    compare(
        "Top 40 of 49,152",
        100,
        &mut [
            ("to_vec, a sorted list of 40", &mut || black_box(by_insertion()).map(drop)),
            ("to_vec, select_nth_unstable", &mut || black_box(by_partition()).map(drop)),
            ("topk", &mut || black_box(ours()).map(drop)),
        ],
    )
}

fn long_scan(device: &Device) -> Result<()> {
    const LEN: usize = 1 << 22;
    let terms: Vec<f32> = numbers(LEN, 2).into_iter().map(f32::abs).collect();
    let (x, mut sums) = (Tensor::from_slice(device, &terms, [LEN])?, vec![0.0; LEN]);
    // An `f32` would stop growing.
    let scan = |sums: &mut [f32]| {
        sums.iter_mut().zip(&terms).fold(0.0, |before, (sum, &term)| {
            *sum = before as f32;
            before + f64::from(term)
        });
    };
    scan(&mut sums);
    assert_close(&ops::exclusive_scan(&x)?.to_vec()?, &sums, 0.0);

    compare(
        "The exclusive scan of 2^22 f32",
        5,
        &mut [
            ("a loop that sums in f64", &mut || {
                scan(black_box(&mut sums));
                Ok(())
            }),
            ("exclusive_scan", &mut || ops::exclusive_scan(&x).and_then(|_| device.synchronize())),
        ],
    )
}
