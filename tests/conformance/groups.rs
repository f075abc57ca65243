//! Shared memory, barriers, and the operations of a whole group.

use kernova::prelude::*;

use crate::devices::with_baseline;

/// Small whole numbers in no order, so that float sums are exact whatever their order.
fn numbers(len: usize) -> Vec<i32> {
    (0..len as i32).map(|i| (i * 37 + 11) % 23 - 9).collect()
}

fn vector<T: Element>(device: &Device, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

const TILE: usize = 8;

#[kernel(groups = [n.div_ceil(TILE), m.div_ceil(TILE)], group_size = [TILE, TILE])]
fn tiled_product(a: &[f32], b: &[f32], m: usize, k: usize, n: usize, c: &mut [f32]) {
    let mut left = shared::<[[f32; TILE]; TILE]>();
    let mut right = shared::<[[f32; TILE]; TILE]>();
    let (x, y, col, row) = (local_id(), local_id_y(), global_id(), global_id_y());
    let mut sum = 0.0;
    for start in (0..k).step_by(TILE) {
        left[y][x] = if row < m && start + x < k { a[row * k + start + x] } else { 0.0 };
        right[y][x] = if start + y < k && col < n { b[(start + y) * n + col] } else { 0.0 };
        barrier();
        for i in 0..TILE {
            sum += left[y][i] * right[i][x];
        }
        barrier();
    }
    if row < m && col < n {
        c[row * n + col] = sum;
    }
}

#[test]
fn a_tiled_product_matches_plain_rust() {
    for device in with_baseline() {
        for (m, k, n) in [(0, 3, 2), (1, 1, 1), (2, 0, 2), (19, 27, 13)] {
            let floats = |len| numbers(len).into_iter().map(|number| number as f32).collect::<Vec<_>>();
            let (a, b) = (floats(m * k), floats(k * n));
            let mut c = Tensor::zeros(&device, [m * n]).unwrap();
            tiled_product(&vector(&device, &a), &vector(&device, &b), m, k, n, &mut c).unwrap();
            let entry = |at: usize| (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum::<f32>();
            assert_eq!(c.to_vec().unwrap(), (0..m * n).map(entry).collect::<Vec<_>>());
        }
    }
}

#[kernel(groups = 2, group_size = 96)]
fn reverse_through_a_buffer(staging: &mut [u32], out: &mut [u32]) {
    staging[global_id()] = global_id() as u32 * 3;
    barrier();
    out[global_id()] = staging[group_id() * 96 + 95 - local_id()];
}

#[test]
fn a_barrier_orders_buffer_accesses() {
    for device in with_baseline() {
        let [mut staging, mut out] = [(); 2].map(|()| Tensor::zeros(&device, [192]).unwrap());
        reverse_through_a_buffer(&mut staging, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), (0..96).rev().chain((96..192).rev()).map(|i| i * 3).collect::<Vec<u32>>());
    }
}

#[kernel(groups = 1, group_size = N)]
fn rotate_small_types<const N: usize>(bytes: &mut [u8], halves: &mut [f16]) {
    let shared_bytes = shared_slice::<u8>(N);
    let shared_halves = shared_slice::<f16>(N + 1);
    let mut is_odd = shared::<[bool; N]>();
    let (i, next) = (local_id(), (local_id() + 1) % N);
    shared_bytes[i] = bytes[i];
    shared_halves[i] = halves[i];
    is_odd[i] = bytes[i] % 2 == 1;
    barrier();
    bytes[i] = shared_bytes[next];
    halves[i] = if is_odd[next] { -shared_halves[next] } else { shared_halves[next] };
}

#[test]
fn shared_memory_holds_small_types() {
    for device in with_baseline() {
        let mut bytes = vector(&device, &[250u8, 251, 252, 253, 254]);
        let mut halves = vector(&device, &[0.1, 0.2, 0.3, 0.4, 0.5].map(f16::from_f32));
        rotate_small_types::<5>(&mut bytes, &mut halves).unwrap();
        assert_eq!(bytes.to_vec().unwrap(), [251, 252, 253, 254, 250]);
        assert_eq!(halves.to_vec().unwrap(), [-0.2, 0.3, -0.4, 0.5, 0.1].map(f16::from_f32));
    }
}

macro_rules! reductions {
    ($($kernel:ident, $check:ident: $ty:ident;)*) => {$(
        #[kernel(groups = 2, group_size = [X, Y])]
        fn $kernel<const X: usize, const Y: usize>(x: &[$ty], out: &mut [[$ty; 4]]) {
            let i = group_id() * X * Y + local_id_y() * X + local_id();
            out[i] = [group_sum(x[i]), group_min(x[i]), group_max(x[i]), group_prefix_sum(x[i])];
        }

        fn $check<const X: usize, const Y: usize>(device: &Device, convert: fn(i32) -> $ty) {
            let x: Vec<$ty> = numbers(2 * X * Y).into_iter().map(convert).collect();
            let mut out = Tensor::zeros(device, [x.len()]).unwrap();
            $kernel::<X, Y>(&vector(device, &x), &mut out).unwrap();
            let of_group = |group: &[$ty]| -> Vec<[$ty; 4]> {
                let [least, most] = [$ty::min, $ty::max].map(|pick| group.iter().copied().reduce(pick).unwrap());
                (0..group.len()).map(|i| [group.iter().sum(), least, most, group[..i].iter().sum()]).collect()
            };
            assert_eq!(out.to_vec().unwrap(), x.chunks(X * Y).flat_map(of_group).collect::<Vec<_>>(), "{X} by {Y}");
        }
    )*};
}

reductions! {
    reduce_f32, check_f32: f32;
    reduce_i32, check_i32: i32;
    reduce_u32, check_u32: u32;
    reduce_f64, check_f64: f64;
    reduce_i64, check_i64: i64;
}

#[test]
fn groups_of_any_size_and_shape_reduce_and_scan() {
    for device in with_baseline() {
        check_f32::<1, 1>(&device, |number| number as f32);
        check_f32::<256, 1>(&device, |number| number as f32);
        check_f32::<7, 11>(&device, |number| number as f32);
        check_i32::<3, 1>(&device, |number| number);
        check_i32::<16, 4>(&device, |number| number);
        check_u32::<33, 1>(&device, |number| (number + 9) as u32);
    }
}

#[test]
fn groups_reduce_and_scan_64_bit_numbers() {
    for device in with_baseline().filter(|device| device.info().features.f64 && device.info().features.i64) {
        check_f64::<45, 1>(&device, |number| f64::from(number) * (1.0 + 2f64.powi(-35)));
        check_i64::<32, 2>(&device, |number| i64::from(number) << 33 | 1);
    }
}

#[kernel(groups = totals.len(), group_size = 256)]
fn row_totals<T: Float>(x: &[T], cols: usize, totals: &mut [[f32; 3]]) {
    let (mut sum, mut least, mut most) = (0.0, f32::NAN, f32::NAN);
    for col in (local_id()..cols).step_by(group_size()) {
        let number = x[group_id() * cols + col].to_f32();
        (sum, least, most) = (sum + number, least.min(number), most.max(number));
    }
    let all = [group_sum(sum), group_min(least), group_max(most)];
    if local_id() == 0 {
        totals[group_id()] = all;
    }
}

#[test]
fn a_sum_of_ones_counts_them_and_extremes_skip_nan() {
    for device in with_baseline() {
        let mut totals = Tensor::zeros(&device, [1]).unwrap();
        row_totals(&vector(&device, &[f16::ONE; 4096]), 4096, &mut totals).unwrap();
        assert_eq!(totals.to_vec().unwrap(), [[4096.0, 1.0, 1.0]]);
        row_totals(&vector(&device, &[1.0f32; 256]), 256, &mut totals).unwrap();
        assert_eq!(totals.to_vec().unwrap(), [[256.0, 1.0, 1.0]]);
        // All but three threads offer a NaN.
        row_totals(&vector(&device, &[-2.0f32, f32::NEG_INFINITY, -0.5]), 3, &mut totals).unwrap();
        assert_eq!(totals.to_vec().unwrap()[0][1..], [f32::NEG_INFINITY, -0.5]);
    }
}

#[test]
fn a_float_sum_has_the_same_bits_on_every_run() {
    for device in with_baseline() {
        let row: Vec<f32> = (1..=700).map(|i| (i as f32).sin() * 1e3 / i as f32).collect();
        let (x, mut totals) = (vector(&device, &row.repeat(6)), Tensor::zeros(&device, [6]).unwrap());
        let mut sums = Vec::new();
        for _ in 0..3 {
            row_totals(&x, row.len(), &mut totals).unwrap();
            sums.extend(totals.to_vec().unwrap().iter().map(|all| all[0]));
        }
        assert_eq!(sums, [sums[0]; 18]);
        assert!((f64::from(sums[0]) - row.iter().map(|&number| f64::from(number)).sum::<f64>()).abs() < 1e-2);
    }
}

#[kernel(groups = rounds.len(), group_size = 40)]
fn halve_until_all_are_small(x: &[u32], limits: &[u32], rounds: &mut [u32]) {
    let (mut value, mut count) = (x[global_id()], 0);
    while !group_all(value <= limits[group_id()]) {
        count += 1;
        barrier();
        if value <= 1 {
            continue;
        }
        value /= 2;
    }
    for _ in 0..group_max(value) {
        count += 100 * u32::from(group_any(local_id() == 39));
    }
    if local_id() == 0 {
        rounds[group_id()] = count;
    }
}

#[test]
fn totals_and_read_only_loads_may_steer_barriers() {
    for device in with_baseline() {
        let x: Vec<u32> = (0..80).collect();
        let mut rounds = Tensor::zeros(&device, [2]).unwrap();
        halve_until_all_are_small(&vector(&device, &x), &vector(&device, &[4, 2]), &mut rounds).unwrap();
        // 39 falls to 4 in three rounds, and 79 to 2 in five.
        assert_eq!(rounds.to_vec().unwrap(), [3 + 400, 5 + 200]);
    }
}
