//! Faults in kernels with barriers and collectives, where the group must not wait for ever.

use kernova::Error;
use kernova::prelude::*;

use crate::devices::with_baseline;

fn vector<T: Element>(device: &Device, data: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

/// The text of the fault that a launch gives, at once or later.
#[track_caller]
fn fault(device: &Device, launch: kernova::Result<()>) -> String {
    match launch.and_then(|()| device.synchronize()) {
        Err(Error::Fault { message, .. }) => message,
        other => panic!("expected a fault, and got {other:?}"),
    }
}

#[kernel(groups = 2, group_size = 64)]
fn gather_and_share(x: &[f32], ids: &[u32], out: &mut [f32]) {
    let mut tile = shared::<[f32; 64]>();
    let own = x[ids[global_id()] as usize];
    tile[local_id()] = own;
    barrier();
    let total = group_sum(own) + subgroup_max(0.0);
    out[ids[global_id()] as usize] = total + tile[63 - local_id()];
}

#[test]
fn one_thread_faults_before_a_barrier_and_stores_nothing() {
    for device in with_baseline() {
        let (x, mut out) = (vector(&device, &[1.0; 128]), vector(&device, &[-1.0; 200]));
        let mut ids: Vec<u32> = (0..128).collect();
        ids[70] = 150;
        let launch = gather_and_share(&x, &vector(&device, &ids), &mut out.view_mut(0..128).unwrap());
        assert_eq!(fault(&device, launch), "index out of bounds: the len is 128 but the index is 150");
        assert_eq!(out.view(128..200).unwrap().to_vec().unwrap(), [-1.0; 72]);

        ids[70] = 70;
        out.fill(0.0).unwrap();
        gather_and_share(&x, &vector(&device, &ids), &mut out.view_mut(0..128).unwrap()).unwrap();
        assert_eq!(out.view(0..128).unwrap().to_vec().unwrap(), [65.0; 128]);
    }
}

#[kernel(groups = 1, group_size = 32)]
fn search_alone(x: &[u32], out: &mut [u32]) {
    let mut i = local_id();
    while x[i] != 1 {
        i += 1;
    }
    out[local_id()] = group_max(i as u32);
}

#[kernel(groups = 1, group_size = 32)]
fn search_together(x: &[u32], out: &mut [u32]) {
    let mut i = 0;
    while x[i] != 1 {
        barrier();
        i += 1;
    }
    out[local_id()] = i as u32;
}

#[kernel(groups = 1, group_size = 32)]
fn search_by_vote(x: &[u32], out: &mut [u32]) {
    let mut start = 0;
    while !group_any(x[start + local_id()] == 1) {
        start += 32;
    }
    out[local_id()] = start as u32;
}

#[kernel(groups = 1, group_size = 32)]
fn search_then_wait(x: &[u32], out: &mut [u32]) {
    let mut i = 0;
    while x[i] != 1 {
        i += 1;
    }
    for _ in 0..i {
        barrier();
    }
    out[local_id()] = i as u32;
}

#[test]
fn a_loop_that_only_a_fault_can_end_ends() {
    type Search = fn(&Tensor<u32>, &mut Tensor<u32>) -> kernova::Result<()>;
    let searches: [(Search, u32); 4] = [
        (|x, out| search_alone(x, out), 40),
        (|x, out| search_together(x, out), 40),
        (|x, out| search_by_vote(x, out), 32),
        (|x, out| search_then_wait(x, out), 40),
    ];
    for device in with_baseline() {
        for (search, found) in searches {
            let (mut x, mut out) = ([0; 64], vector(&device, &[0; 32]));
            let launch = search(&vector(&device, &x), &mut out);
            assert!(fault(&device, launch).starts_with("index out of bounds: the len is 64 but"));
            x[40] = 1;
            out.fill(0).unwrap();
            search(&vector(&device, &x), &mut out).unwrap();
            assert_eq!(out.to_vec().unwrap(), [found; 32]);
        }
    }
}

#[kernel(groups = 1, group_size = 32)]
fn count_rounds(rounds: &[u32], at: usize, out: &mut [u32]) {
    assert!(at < rounds.len() || local_id() > 32, "no such round");
    // SAFETY: every thread has just asserted it.
    let count = unsafe { *rounds.get_unchecked(at) };
    let mut total = 0;
    // After the fault this would wrap to four billion turns.
    for _ in 0..count.wrapping_sub(1) {
        total += group_sum(1u32);
    }
    out[local_id()] = total;
}

#[test]
fn a_faulted_group_neither_reads_out_of_bounds_nor_counts_on() {
    for device in with_baseline() {
        let (rounds, mut out) = (vector(&device, &[9, 4]), vector(&device, &[0; 32]));
        count_rounds(&rounds, 1, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [96; 32]);
        assert_eq!(fault(&device, count_rounds(&rounds, 1 << 28, &mut out)), "no such round");
    }
}

#[kernel(groups = 1, group_size = 32)]
fn stride(step: usize, out: &mut [u32]) {
    for i in (0..10).step_by(step) {
        out[local_id()] += group_max(i as u32);
    }
}

#[test]
fn a_step_of_zero_faults_instead_of_looping() {
    for device in with_baseline() {
        let mut out = vector(&device, &[0; 32]);
        stride(4, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [12; 32]);
        assert!(fault(&device, stride(0, &mut out)).starts_with("assertion failed: step"));
    }
}

#[kernel(groups = 3, group_size = 48)]
fn divide_in_rounds(divisors: &[i32], out: &mut [i32]) {
    let mut value = 1_000_000;
    'rounds: for round in 0..4 {
        if group_id() == 1 && round == 2 {
            break;
        }
        value += group_min(round as i32);
        for step in 0..3 {
            if (local_id() + step).is_multiple_of(5) {
                continue 'rounds;
            }
            value /= divisors[round * 48 + local_id()];
        }
    }
    barrier();
    out[global_id()] = value;
}

#[test]
fn jumps_around_collectives_work_with_and_without_a_fault() {
    let expected = |i: usize| {
        let steps = (0..3).take_while(|step| !(i % 48 + step).is_multiple_of(5)).count();
        (0..if i / 48 == 1 { 2 } else { 4 })
            .fold(1_000_000, |value, round| (0..steps).fold(value + round, |value, _| value / -2))
    };
    for device in with_baseline() {
        let (mut divisors, mut out) = ([-2; 192], vector(&device, &[0; 144]));
        divide_in_rounds(&vector(&device, &divisors), &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), (0..144).map(expected).collect::<Vec<_>>());
        divisors[2 * 48 + 41] = 0;
        assert_eq!(
            fault(&device, divide_in_rounds(&vector(&device, &divisors), &mut out)),
            "attempt to divide by zero"
        );
    }
}
