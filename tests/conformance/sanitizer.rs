//! The `sanitizer` device convicts races, and nothing else.

use kernova::prelude::*;
use kernova::{Error, Result};

/// Launches on a tensor of 64 zeros.
fn launch(kernel: impl FnOnce(&mut Tensor<u32>) -> Result<()>) -> Result<Vec<u32>> {
    let mut y = Tensor::zeros(&Device::open("sanitizer")?, [64])?;
    kernel(&mut y)?;
    y.to_vec()
}

/// The text of a fault, which must name each line of this file that ends in a comment of `marker`.
fn fault(result: Result<Vec<u32>>, marker: &str) -> String {
    let error = result.expect_err("the sanitizer finds the mistake");
    assert!(matches!(error, Error::Fault { .. }), "{error}");
    let (text, comment) = (error.to_string(), format!("// {marker}"));
    let marked: Vec<_> =
        (1..).zip(include_str!("sanitizer.rs").lines()).filter(|line| line.1.ends_with(&comment)).collect();
    assert!(!marked.is_empty());
    for (line, _) in marked {
        assert!(text.contains(&format!("sanitizer.rs:{line} ")), "line {line} is missing from: {text}");
    }
    text
}

#[kernel(groups = 2, group_size = 32)]
fn reverse_twice(skipped_barrier: u32, y: &mut [u32]) {
    let mut tile = shared::<[u32; 32]>();
    tile[local_id()] = 0;
    barrier();
    tile[local_id()] = global_id() as u32; // first barrier
    if skipped_barrier != 1 {
        barrier();
    }
    let mirrored = tile[31 - local_id()]; // either barrier
    if skipped_barrier != 2 {
        barrier();
    }
    tile[local_id()] = mirrored + 1; // second barrier
    barrier();
    y[global_id()] = tile[31 - local_id()];
}

#[test]
fn barriers_order_shared_memory() {
    assert_eq!(launch(|y| reverse_twice(0, y)).unwrap(), (1..=64).collect::<Vec<_>>());
}

#[test]
fn a_missing_barrier_is_a_race_with_both_lines() {
    for (skipped, marker) in [(1, "first barrier"), (2, "second barrier")] {
        fault(launch(|y| reverse_twice(skipped, y)), "either barrier");
        let text = fault(launch(|y| reverse_twice(skipped, y)), marker);
        assert!(text.contains("data race on `tile`") && text.contains("no barrier"), "{text}");
    }
}

#[test]
fn a_stencil_in_place_is_a_race() {
    #[kernel]
    fn shift(y: &mut [u32]) {
        let next = y[(global_id() + 1) % y.len()]; // stencil
        y[global_id()] = next + 1; // stencil
    }

    let text = fault(launch(shift), "stencil");
    assert!(
        text.contains("data race on `y` at index 1") && text.contains("thread 0") && text.contains("thread 1"),
        "{text}"
    );
}

#[test]
fn two_writers_are_a_race_even_in_different_rows() {
    #[kernel(threads = [64, 2])]
    fn overwrite(y: &mut [u32]) {
        y[global_id()] = global_id_y() as u32; // rows
    }

    let text = fault(launch(overwrite), "rows");
    assert!(text.contains("thread (0, 0)") && text.contains("thread (0, 1)"), "{text}");
}

#[test]
fn a_barrier_orders_a_buffer_only_within_its_group() {
    #[kernel(groups = 2, group_size = 16)]
    fn pass_on(distance: usize, y: &mut [u32]) {
        y[global_id()] = global_id() as u32; // groups
        barrier();
        y[32 + global_id()] = y[global_id() ^ distance]; // groups
    }

    assert_eq!(launch(|y| pass_on(1, y)).unwrap()[32..36], [1, 0, 3, 2]);
    let text = fault(launch(|y| pass_on(16, y)), "groups");
    assert!(text.contains("nothing orders"), "{text}");
}

#[test]
fn a_write_races_with_any_of_many_readers() {
    #[kernel(groups = 1, group_size = 8)]
    fn update(writer: usize, y: &mut [u32]) {
        let seen = if local_id() <= writer { y[0] } else { 0 }; // readers
        y[1 + local_id()] = seen;
        if local_id() == writer {
            y[0] = 5; // readers
        }
    }

    assert_eq!(launch(|y| update(0, y)).unwrap()[0], 5);
    fault(launch(|y| update(7, y)), "readers");
}

#[test]
fn a_group_total_is_no_barrier() {
    #[kernel(groups = 1, group_size = 8)]
    fn unordered(y: &mut [u32]) {
        y[local_id()] = 1; // total
        let total = group_sum(1u32);
        y[8 + local_id()] = total + y[7 - local_id()]; // total
    }

    fault(launch(unordered), "total");
}

#[test]
fn shared_memory_is_zero_again_in_each_group() {
    #[kernel(groups = 2, group_size = 32)]
    fn first_group_only(y: &mut [u32]) {
        let mut tile = shared::<[u32; 32]>();
        if group_id() == 0 {
            tile[local_id()] = 3;
        }
        barrier();
        y[global_id()] = tile[31 - local_id()];
    }

    assert_eq!(launch(first_group_only).unwrap(), [[3; 32], [0; 32]].concat());
}

#[test]
fn atomics_do_not_race() {
    #[kernel(groups = 3, group_size = 16)]
    fn count(y: &[Atomic<u32>]) {
        let bins = shared::<[Atomic<u32>; 2]>();
        bins[local_id() % 2].fetch_add(1);
        barrier();
        y[0].fetch_add(bins[1].load());
    }

    assert_eq!(launch(count).unwrap()[0], 3 * 16 * 8);
}

#[test]
fn neighbouring_bytes_do_not_race() {
    #[kernel]
    fn number(y: &mut [u8]) {
        y[global_id()] += global_id() as u8;
    }

    let mut y = Tensor::zeros(&Device::open("sanitizer").unwrap(), [2000]).unwrap();
    number(&mut y).unwrap();
    assert_eq!(y.to_vec().unwrap(), (0..2000).map(|i| i as u8).collect::<Vec<_>>());
}
