//! Subgroup operations, native or emulated. Their size is the device's, so kernels report it.

use kernova::prelude::*;

use crate::devices::with_baseline;

#[kernel(groups = 1, group_size = [X, Y])]
fn positions<const X: usize, const Y: usize>(out: &mut [[u32; 4]]) {
    out[local_id_y() * X + local_id()] =
        [subgroup_size() as u32, subgroup_count() as u32, subgroup_id() as u32, subgroup_lane() as u32];
}

/// Gives the size of a subgroup.
fn check_positions<const X: usize, const Y: usize>(device: &Device) -> usize {
    let mut out = Tensor::zeros(device, [X * Y]).unwrap();
    positions::<X, Y>(&mut out).unwrap();
    let (found, threads) = (out.to_vec().unwrap(), (X * Y) as u32);
    let size = found[0][0];
    assert!(size.is_power_of_two());
    assert_eq!(found, (0..threads).map(|i| [size, threads.div_ceil(size), i / size, i % size]).collect::<Vec<_>>());
    size as usize
}

#[test]
fn subgroups_are_consecutive_threads_with_x_fastest() {
    for device in with_baseline() {
        check_positions::<128, 1>(&device);
        check_positions::<5, 9>(&device);
    }
}

macro_rules! operations {
    ($($kernel:ident, $check:ident: $ty:ident;)*) => {$(
        #[kernel(groups = 1, group_size = N)]
        fn $kernel<const N: usize>(x: &[$ty], out: &mut [[$ty; 5]], size: &mut [u32]) {
            let own = x[local_id()];
            // The lane is taken modulo the size.
            let next = subgroup_shuffle(own, subgroup_lane() + 1);
            out[local_id()] = [subgroup_sum(own), subgroup_min(own), subgroup_max(own), next, subgroup_shuffle_xor(own, 2)];
            if local_id() == 0 {
                size[0] = subgroup_size() as u32;
            }
        }

        fn $check<const N: usize>(device: &Device, convert: fn(i32) -> $ty) {
            let x: Vec<$ty> = (0..N as i32).map(|i| convert((i * 29 + 5) % 17 - 8)).collect();
            let (mut out, mut size) = (Tensor::zeros(device, [N]).unwrap(), Tensor::zeros(device, [1]).unwrap());
            $kernel::<N>(&Tensor::from_slice(device, &x, [N]).unwrap(), &mut out, &mut size).unwrap();
            let size = size.to_vec().unwrap()[0] as usize;
            for (subgroup, results) in x.chunks(size).zip(out.to_vec().unwrap().chunks(size)) {
                let [least, most] = [$ty::min, $ty::max].map(|pick| subgroup.iter().copied().reduce(pick).unwrap());
                for (lane, found) in results.iter().enumerate() {
                    // A lane that a partial subgroup lacks may give anything.
                    let from = |other: usize, found| subgroup.get(other % size).copied().unwrap_or(found);
                    let expected = [subgroup.iter().sum(), least, most, from(lane + 1, found[3]), from(lane ^ 2, found[4])];
                    assert_eq!(*found, expected, "lane {lane} of {size}, in a group of {N}");
                }
            }
        }
    )*};
}

operations! {
    exchange_f32, check_f32: f32;
    exchange_i32, check_i32: i32;
    exchange_f64, check_f64: f64;
    exchange_u64, check_u64: u64;
}

#[test]
fn full_and_partial_subgroups_reduce_and_shuffle() {
    for device in with_baseline() {
        check_f32::<64>(&device, |number| number as f32);
        check_f32::<43>(&device, |number| number as f32);
        check_i32::<3>(&device, |number| number);
    }
}

#[test]
fn subgroups_reduce_and_shuffle_64_bit_numbers() {
    for device in with_baseline().filter(|device| device.info().features.f64 && device.info().features.i64) {
        check_f64::<37>(&device, |number| f64::from(number) * (1.0 + 2f64.powi(-35)));
        check_u64::<64>(&device, |number| ((number + 8) as u64) << 40 | 3);
    }
}

#[kernel(groups = 1, group_size = 128)]
fn butterfly(out: &mut [[u32; 2]]) {
    let (mut sum, mut distance) = (local_id() as u32, subgroup_size() / 2);
    while distance > 0 {
        sum += subgroup_shuffle_xor(sum, distance);
        distance /= 2;
    }
    let first_is_third = subgroup_shuffle(local_id().is_multiple_of(3), 0);
    out[local_id()] = [sum, u32::from(first_is_third)];
}

#[test]
fn the_subgroup_size_may_steer_shuffles() {
    for device in with_baseline() {
        let size = check_positions::<128, 1>(&device) as u32;
        let mut out = Tensor::zeros(&device, [128]).unwrap();
        butterfly(&mut out).unwrap();
        let expected =
            (0..128).map(|i| i / size * size).map(|first| [(first..first + size).sum(), (first % 3 == 0).into()]);
        assert_eq!(out.to_vec().unwrap(), expected.collect::<Vec<[u32; 2]>>());
    }
}
