//! Atomic numbers, in buffers and in shared memory.

use kernova::prelude::*;

use crate::devices::with_baseline;

const THREADS: u32 = 700;

fn vector<T: Element>(device: &Device, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

#[kernel(threads = THREADS as usize)]
fn contend(unsigned: &[Atomic<u32>], signed: &[Atomic<i32>], floats: &[Atomic<f32>]) {
    let i = global_id() as u32;
    unsigned[0].fetch_add(i);
    unsigned[1].fetch_sub(i);
    unsigned[2].fetch_min(i + 0x7FFF_FF00);
    unsigned[3].fetch_max(i + 0x7FFF_FF00);
    unsigned[4].fetch_and(!(1 << (i % 20)));
    unsigned[5].fetch_or(1 << (i % 20));
    unsigned[6].fetch_xor(i * i);
    let centred = i as i32 - 300;
    signed[0].fetch_add(centred);
    signed[1].fetch_sub(centred);
    signed[2].fetch_min(centred);
    signed[3].fetch_max(centred);
    floats[0].fetch_add(centred as f32 / 4.0);
    floats[1].fetch_sub(centred as f32 / 4.0);
    floats[2].fetch_min(centred as f32);
    floats[3].fetch_max(if i.is_multiple_of(2) { centred as f32 } else { f32::NAN });
}

#[test]
fn no_update_is_lost() {
    for device in with_baseline() {
        let mut unsigned = vector(&device, &[0, 0, u32::MAX, 0, u32::MAX, 0, 0]);
        let (mut signed, mut floats) = (vector(&device, &[0; 4]), vector(&device, &[7.0, 0.0, 0.0, 0.0, -1.0]));
        contend(&mut unsigned, &mut signed, &mut floats.view_mut(1..5).unwrap()).unwrap();
        let (sum, squares) = ((0..THREADS).sum::<u32>(), (0..THREADS).fold(0, |all, i| all ^ (i * i)));
        let expected = [sum, sum.wrapping_neg(), 0x7FFF_FF00, 0x7FFF_FF00 + THREADS - 1, !0xF_FFFF, 0xF_FFFF, squares];
        assert_eq!(unsigned.to_vec().unwrap(), expected);
        let centred = (-300..400).sum::<i32>();
        assert_eq!(signed.to_vec().unwrap(), [centred, -centred, -300, 399]);
        assert_eq!(floats.to_vec().unwrap(), [7.0, centred as f32 / 4.0, -centred as f32 / 4.0, -300.0, 398.0]);
    }
}

#[kernel(threads = tickets.len())]
fn take_tickets(counters: &[Atomic<u32>], tickets: &mut [[u32; 3]]) {
    let mut seen = counters[1].load();
    loop {
        match counters[1].compare_exchange(seen, seen + 1) {
            Ok(_) => break,
            Err(now) => seen = now,
        }
    }
    tickets[global_id()] = [counters[0].fetch_add(1), seen, counters[2].swap(global_id() as u32 + 1)];
}

#[test]
fn each_thread_gets_a_different_old_value() {
    for device in with_baseline() {
        let (mut counters, mut tickets) = (vector(&device, &[0; 3]), Tensor::zeros(&device, [150]).unwrap());
        take_tickets(&mut counters, &mut tickets).unwrap();
        let (counters, tickets) = (counters.to_vec().unwrap(), tickets.to_vec().unwrap());
        for (kind, &last) in counters.iter().enumerate() {
            let mut seen: Vec<u32> = tickets.iter().map(|ticket| ticket[kind]).chain([last]).collect();
            seen.sort_unstable();
            assert_eq!(seen, (0..=150).collect::<Vec<_>>());
        }
    }
}

#[kernel(threads = 1)]
fn float_steps(cell: &[Atomic<f32>], seen: &mut [f32]) {
    cell[0].store(-0.0);
    // The comparison is of bits, so the two zeros differ.
    seen[0] = if cell[0].compare_exchange(0.0, 1.0).is_ok() { 1.0 } else { 0.0 };
    seen[1] = if cell[0].compare_exchange(-0.0, 2.5).is_ok() { 1.0 } else { 0.0 };
    seen[2] = cell[0].swap(4.0);
    seen[3] = cell[0].fetch_add(1.0) - cell[0].fetch_max(9.0);
    seen[4] = cell[0].load();
}

#[test]
fn float_operations_give_the_old_value_in_order() {
    for device in with_baseline() {
        let (mut cell, mut seen) = (vector(&device, &[1.0]), vector(&device, &[7.0; 5]));
        float_steps(&mut cell, &mut seen).unwrap();
        assert_eq!(seen.to_vec().unwrap(), [0.0, 1.0, 2.5, -1.0, 9.0]);
    }
}

#[kernel(groups = x.len().div_ceil(64), group_size = 64)]
fn histogram(x: &[u8], counts: &[Atomic<u32>], weight: &[Atomic<f32>]) {
    let bins = shared::<[Atomic<u32>; 16]>();
    let total = shared::<[Atomic<f32>; 1]>();
    if local_id() < 16 {
        bins[local_id()].store(0);
    } else if local_id() == 16 {
        total[0].store(0.0);
    }
    barrier();
    if global_id() < x.len() {
        bins[x[global_id()] as usize / 16].fetch_add(1);
        total[0].fetch_add(x[global_id()] as f32);
    }
    barrier();
    if local_id() < 16 {
        counts[local_id()].fetch_add(bins[local_id()].load());
    } else if local_id() == 16 {
        weight[0].fetch_add(total[0].load());
    }
}

#[test]
fn shared_atomics_build_a_histogram() {
    let x: Vec<u8> = (0..333u32).map(|i| (i * i % 251) as u8).collect();
    for device in with_baseline() {
        let (mut counts, mut weight) = (vector(&device, &[0; 16]), vector(&device, &[0.0]));
        histogram(&vector(&device, &x), &mut counts, &mut weight).unwrap();
        let expected: Vec<_> = (0..16).map(|bin| x.iter().filter(|&&byte| byte / 16 == bin).count() as u32).collect();
        assert_eq!(counts.to_vec().unwrap(), expected);
        assert_eq!(weight.to_vec().unwrap(), [x.iter().map(|&byte| f32::from(byte)).sum::<f32>()]);
    }
}

#[kernel(threads = THREADS as usize)]
fn count_cells(cells: &[[[Atomic<u32>; 3]; 2]]) {
    let i = global_id();
    cells[i % 5][i % 2][i % 3].fetch_add(i as u32);
}

#[test]
fn arrays_of_atomics_take_tensors_of_arrays() {
    let mut expected = [[[0; 3]; 2]; 5];
    (0..THREADS as usize).for_each(|i| expected[i % 5][i % 2][i % 3] += i as u32);
    for device in with_baseline() {
        let mut cells = Tensor::zeros(&device, [5]).unwrap();
        count_cells(&mut cells).unwrap();
        assert_eq!(cells.to_vec().unwrap(), expected);
    }
}

#[kernel(groups = 3, group_size = 40)]
fn contend_widely(unsigned: &[Atomic<u64>], signed: &[Atomic<i64>], floats: &[Atomic<f64>]) {
    let total = shared::<[Atomic<u64>; 1]>();
    let i = global_id() as u64;
    total[0].fetch_add(i << 30);
    barrier();
    if local_id() == 0 {
        unsigned[0].fetch_add(total[0].load());
    }
    unsigned[1].fetch_max(i << 57);
    unsigned[2].fetch_or(1 << (i % 50));
    if unsigned[3].compare_exchange(1 << 40, 1 << 41).is_ok() {
        unsigned[4].fetch_sub(1);
        signed[2].store(signed[3].swap(-1 << 35));
        floats[3].store(floats[2].compare_exchange(0.1, 0.2).unwrap_or(0.0));
    }
    signed[0].fetch_min((i as i64 - 60) << 33);
    signed[1].fetch_add((i as i64 - 70) << 33);
    floats[0].fetch_add(i as f64);
    floats[1].fetch_max(if i.is_multiple_of(2) { i as f64 } else { f64::NAN });
}

#[test]
fn wide_atomics_work_or_are_refused() {
    for device in with_baseline() {
        let (mut unsigned, features) = (vector(&device, &[9, 0, 0, 0, 1 << 40, 0]), device.info().features);
        let (mut signed, mut floats) = (vector(&device, &[0, 0, 0, 5]), vector(&device, &[1e15, 0.0, 0.1, 0.0]));
        let launch = contend_widely(&mut unsigned.view_mut(1..).unwrap(), &mut signed, &mut floats);
        if !(features.atomic64 && features.f64) {
            let error = launch.unwrap_err();
            assert!(matches!(error, kernova::Error::Unsupported { .. }), "{error}");
            assert_eq!(error.to_string().contains("64-bit atomics"), !features.atomic64, "{error}");
            continue;
        }
        launch.unwrap();
        let sum = (0..120).sum::<u64>();
        assert_eq!(unsigned.to_vec().unwrap(), [9, sum << 30, 119 << 57, (1 << 50) - 1, 1 << 41, u64::MAX]);
        assert_eq!(signed.to_vec().unwrap(), [-60 << 33, (-70..50).sum::<i64>() << 33, 5, -1 << 35]);
        assert_eq!(floats.to_vec().unwrap(), [1e15 + sum as f64, 118.0, 0.2, 0.1]);
    }
}
