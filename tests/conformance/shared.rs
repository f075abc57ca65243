//! Shared memory starts at zero, whatever an earlier kernel left there.

use kernova::prelude::*;

use crate::devices::with_baseline;

#[kernel(groups = 8, group_size = 64)]
fn litter(y: &mut [u32]) {
    let mut tile = shared::<[u32; 1024]>();
    for k in 0..16 {
        tile[k * 64 + local_id()] = u32::MAX;
    }
    barrier();
    y[global_id()] = tile[1023 - local_id()];
}

/// Launches on 512 numbers, just after a kernel that fills shared memory with ones.
fn check(launch: impl Fn(&mut Tensor<u32>) -> kernova::Result<()>, expected: impl Fn(usize) -> u32) {
    for device in with_baseline().chain(Device::open("sanitizer")) {
        let mut y = Tensor::zeros(&device, [512]).unwrap();
        litter(&mut y).unwrap();
        launch(&mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), (0..512).map(&expected).collect::<Vec<_>>());
    }
}

#[test]
fn unwritten_memory_of_any_type_is_zero() {
    #[kernel(groups = 8, group_size = [8, 4, 2])]
    fn read(y: &mut [u32]) {
        let tile = shared::<[u32; 201]>();
        let mixed = shared::<[(f32, bool, f16); 3]>();
        let one = shared::<i32>();
        let thread = (local_id_z() * 4 + local_id_y()) * 8 + local_id();
        let (number, truth, half) = mixed[thread % 3];
        let rest = number.to_bits() + truth as u32 + half.to_bits() as u32 + one as u32;
        y[group_id() * 64 + thread] = tile[thread] | tile[200 - thread] | tile[64 + thread] | rest;
    }

    check(read, |_| 0);
}

#[test]
fn the_entries_that_no_thread_writes_are_zero() {
    #[kernel(groups = 8, group_size = 64)]
    fn row<const LEN: usize>(y: &mut [u32]) {
        let tile = shared_slice::<u32>(LEN);
        tile[local_id()] = 7;
        barrier();
        y[global_id()] = tile[LEN - 1 - local_id()];
    }

    #[kernel(groups = 8, group_size = [8, 8])]
    fn square<const WIDTH: usize>(y: &mut [u32]) {
        let mut tile = shared::<[[u32; WIDTH]; 8]>();
        tile[local_id_y()][local_id()] = 7;
        barrier();
        y[group_id() * 64 + local_id_y() * 8 + local_id()] = tile[local_id_y()][WIDTH - 1 - local_id()];
    }

    check(row::<64>, |_| 7);
    check(row::<70>, |at| if at % 64 < 6 { 0 } else { 7 });
    check(square::<8>, |_| 7);
    check(square::<9>, |at| if at % 8 == 0 { 0 } else { 7 });
}

#[test]
fn a_read_before_the_first_write_gives_zero() {
    #[kernel(groups = 8, group_size = 64)]
    fn add(y: &mut [u32]) {
        let mut tile = shared::<[u32; 64]>();
        tile[local_id()] += local_id() as u32;
        barrier();
        y[global_id()] = tile[63 - local_id()];
    }

    check(add, |at| 63 - at as u32 % 64);
}

#[kernel]
fn count_odd(value: usize) -> u32 {
    let bins = shared::<[Atomic<u32>; 2]>();
    bins[value % 2].fetch_add(1);
    barrier();
    bins[1].load()
}

#[test]
fn memory_that_is_declared_in_a_loop_is_zero_in_each_turn() {
    #[kernel(groups = 8, group_size = 64)]
    fn count(y: &mut [u32]) {
        y[global_id()] = (1..=3).map(|factor| count_odd(factor * local_id())).sum();
    }

    check(count, |_| 32 + 32);
}

#[test]
fn memory_that_part_of_a_group_declares_is_zero() {
    #[kernel(groups = 8, group_size = 64)]
    fn some(y: &mut [u32]) {
        for _ in 0..3 {
            let mut by_all = shared::<[u32; 64]>();
            by_all[local_id()] += 1;
            y[global_id()] = by_all[local_id()];
        }
        if local_id() % 2 == 1 {
            let by_some = shared::<[u32; 64]>();
            y[global_id()] = by_some[local_id()];
        }
    }

    check(some, |at| 1 - at as u32 % 2);
}

#[test]
fn memory_that_is_filled_first_is_not_zeroed() {
    #[kernel(groups = 8, group_size = 64)]
    fn reverse(y: &mut [u32]) {
        let mut tile = shared::<[u32; 64]>();
        tile[local_id()] = global_id() as u32;
        barrier();
        y[global_id()] = tile[63 - local_id()];
    }

    check(reverse, |at| at as u32 ^ 63);
    assert_eq!(kernova::wgsl_source!(reverse).matches("workgroupBarrier").count(), 1);
}

#[kernel(groups = 1, group_size = 64)]
fn pick_and_share(x: &[f32], n: usize, out: &mut [[f32; 2]]) {
    let mut tile = shared::<[f32; 100]>();
    let i = local_id();
    let own = [[x[i], x[i + 1]][i / 32 % 2], [x[i + 2], x[i + 3]][i / 32 % 2]];
    let mut sums = [[0.0, x[i + 4]][n % 2], [0.0, x[i + 5]][n % 2]];
    for number in own {
        tile[i] = number;
        barrier();
        for k in 0..8 {
            sums[0] += tile[k] * tile[i];
            sums[1] += tile[k + 8] * tile[i];
        }
        barrier();
    }
    out[i] = sums;
}

#[test]
fn each_thread_has_its_own_arrays_between_barriers() {
    let x: Vec<f32> = (0..70).map(|at| (at * 7 % 11) as f32).collect();
    let own = |i: usize, half: usize| x[i + 2 * half + i / 32];
    let sum =
        |i: usize, at: usize| x[i + 4 + at] + (0..16).map(|k| own(k % 8 + 8 * at, k / 8) * own(i, k / 8)).sum::<f32>();
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [64]).unwrap();
        pick_and_share(&Tensor::from_slice(&device, &x, [70]).unwrap(), 1, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), (0..64).map(|i| [sum(i, 0), sum(i, 1)]).collect::<Vec<_>>());
    }
}
