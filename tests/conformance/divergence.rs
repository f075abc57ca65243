//! Neighbouring threads that take different paths. Where a body is a `#[kernel]` function, calling it
//! on the host gives the expected value.

#![allow(
    unknown_lints,
    clippy::manual_is_multiple_of,
    clippy::manual_checked_ops,
    reason = "the operators are under test"
)]

use kernova::prelude::*;

use crate::devices;

/// No multiple of any vector, subgroup or group.
const LEN: usize = 203;

fn zeros(device: &Device, len: usize) -> Tensor<u32> {
    Tensor::zeros(device, [len]).unwrap()
}

fn upload(device: &Device, data: &[u32]) -> Tensor<u32> {
    Tensor::from_slice(device, data, [data.len()]).unwrap()
}

fn table(len: usize, value: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..len as u32).map(value).collect()
}

/// Declares a test that a function of a thread's number and a shared number gives the host's results.
macro_rules! matches_host {
    ($test:ident: $function:ident, $kernel:ident, $arguments:expr) => {
        #[kernel]
        fn $kernel(n: u32, y: &mut [u32]) {
            y[global_id()] = $function(global_id() as u32, n);
        }

        #[test]
        fn $test() {
            for device in devices() {
                for n in $arguments {
                    let mut y = zeros(&device, LEN);
                    $kernel(n, &mut y).unwrap();
                    assert_eq!(y.to_vec().unwrap(), table(LEN, |i| $function(i, n)), "n = {n}");
                }
            }
        }
    };
}

#[kernel]
fn collatz(i: u32, limit: u32) -> u32 {
    let (mut number, mut steps) = (i + 1, 0);
    while number != 1 {
        if steps == limit {
            return 1000 + number;
        }
        number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps
}
matches_host!(threads_leave_a_loop_at_different_turns: collatz, run_collatz, [0, 7, 200]);

#[kernel]
fn jumps(i: u32, n: u32) -> u32 {
    let (mut trace, mut outer_turns) = (0u32, 0);
    'outer: for a in 0..n {
        outer_turns += 1;
        for b in i % 4..a + i % 3 {
            if (a + b + i) % 5 == 0 {
                continue;
            }
            if (a * b + i) % 7 == 0 {
                continue 'outer;
            }
            if a + b > 3 + i % 9 {
                break 'outer;
            }
            if a == 4 {
                break;
            }
            trace = trace.wrapping_mul(31).wrapping_add(a * 8 + b);
        }
        trace ^= a;
    }
    trace.wrapping_mul(16).wrapping_add(outer_turns)
}
matches_host!(jumps_reach_their_own_loops: jumps, run_jumps, [0, 3, 9]);

#[kernel]
fn last_counter(i: u32, n: u32) -> u32 {
    let mut counter = i;
    while counter < n {
        counter += 16;
    }
    counter
}
matches_host!(a_counter_keeps_the_value_with_which_its_thread_left: last_counter, run_last_counter, [0, 37, 300]);

#[kernel]
fn near_the_top(i: u32, step: u32) -> u32 {
    let mut trace = 0u32;
    for index in ((u32::MAX - 100).wrapping_add(i)..u32::MAX).step_by(step as usize) {
        trace = trace.wrapping_mul(3).wrapping_add(index);
        if index < 1000 {
            break;
        }
    }
    for index in (i.wrapping_sub(3)..40).step_by(step as usize) {
        trace = trace.wrapping_mul(5).wrapping_add(index);
    }
    for index in (i + (u32::MAX - 250)..u32::MAX).step_by(step as usize) {
        trace = trace.wrapping_mul(7).wrapping_add(index);
    }
    trace
}
matches_host!(a_range_never_wraps_in_some_threads: near_the_top, run_near_the_top, [3, 64, 1 << 31, u32::MAX]);

#[kernel]
fn own_array(i: u32, n: u32) -> u32 {
    let (mut short, mut long) = ([1u32; 5], [2u32; 300]);
    for turn in 0..n {
        if (i + turn) % 3 != 0 {
            short[(i * turn) as usize % 5] += turn;
            short[turn as usize % 5] ^= i;
            long[(i * 7 + turn) as usize % 300] += short[0];
        }
    }
    short[i as usize % 5] + 1000 * long[(i * 7 + 1) as usize % 300]
}
matches_host!(a_masked_store_leaves_the_arrays_of_other_threads_alone: own_array, run_own_array, [0, 11]);

#[kernel]
fn guarded_division(i: u32, n: u32) -> u32 {
    let signed = if i % 3 == 0 { 0 } else { (i32::MIN + i as i32 % 3) / (i as i32 % 3 * 2 - 3) };
    let own = if i % 4 == 0 { 7 } else { 1000 / (i % 4) + 1000 % (i % 4) };
    let common = if n > 0 && i > 5 { (u32::MAX - i) / n + i % n } else { 0 };
    signed as u32 ^ own ^ common
}
matches_host!(an_untaken_division_does_not_trap: guarded_division, run_guarded_division, [0, 1, 7, 64, u32::MAX]);

#[test]
fn idle_threads_touch_no_memory_at_the_ends() {
    #[kernel]
    fn neighbours(x: &[u32], y: &mut [u32]) {
        let i = global_id();
        if i > 0 {
            y[i] += x[i - 1];
        }
        if i + 3 < x.len() && i % 2 == 1 {
            y[i] += 1000 * x[i + 3];
        }
        if 2 * i < x.len() {
            y[i] += 1_000_000 * x[x.len() - 1 - 2 * i];
        }
    }

    for device in devices() {
        for len in [1, 8, 9, LEN] {
            let (x, mut y) = (table(len, |i| i + 1), upload(&device, &vec![5; len + 2]));
            neighbours(&upload(&device, &x), &mut y.view_mut(1..len + 1).unwrap()).unwrap();
            let at = |index: usize| x.get(index).copied().unwrap_or(0);
            let inner = (0..len).map(|i| {
                let ahead = if i % 2 == 1 { at(i + 3) } else { 0 };
                5 + at(i.wrapping_sub(1)) + 1000 * ahead + 1_000_000 * at((len - 1).wrapping_sub(2 * i))
            });
            assert_eq!(y.to_vec().unwrap(), [5].into_iter().chain(inner).chain([5]).collect::<Vec<_>>());
        }
    }
}

#[test]
fn gathers_and_scatters_take_any_pattern() {
    #[kernel(threads = from.len())]
    fn shuffle(x: &[u32], from: &[u32], to: &[u32], y: &mut [u32]) {
        let i = global_id();
        if from[i] != 77 {
            y[to[i] as usize] = x[from[i] as usize];
        }
    }

    let patterns: [fn(u32) -> u32; 4] = [|i| i, |i| i / 16, |i| i % 20, |i| i * 37 % LEN as u32];
    let x = table(LEN, |i| i * i + 1);
    for device in devices() {
        for (from, to) in patterns.into_iter().flat_map(|from| [(from, patterns[0]), (from, patterns[3])]) {
            let (from, to, mut y) = (table(LEN, from), table(LEN, to), zeros(&device, LEN));
            shuffle(&upload(&device, &x), &upload(&device, &from), &upload(&device, &to), &mut y).unwrap();
            let mut expected = vec![0; LEN];
            (0..LEN).filter(|&i| from[i] != 77).for_each(|i| expected[to[i] as usize] = x[from[i] as usize]);
            assert_eq!(y.to_vec().unwrap(), expected);
        }
    }
}

#[test]
fn a_search_that_runs_off_the_end_faults_in_the_midst_of_others() {
    #[kernel]
    fn next_one(x: &[u32], y: &mut [u32]) {
        let mut i = global_id();
        while x[i] != 1 {
            i += 1;
        }
        y[global_id()] = i as u32;
    }

    for device in devices() {
        let (x, mut y) = (upload(&device, &table(45, |i| u32::from(i % 10 == 9))), zeros(&device, 40));
        next_one(&x, &mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), table(40, |i| i / 10 * 10 + 9));
        let error = next_one(&x, &mut zeros(&device, 41)).and_then(|()| device.synchronize()).unwrap_err();
        assert!(error.to_string().contains("the len is 45 but the index is 45"), "{error}");
    }
}

#[test]
fn threads_keep_their_own_state_across_barriers() {
    #[kernel(groups = 2, group_size = [W, H, 2])]
    fn rotate<const W: usize, const H: usize>(turns: usize, y: &mut [u32]) {
        let mut ring = shared_slice::<u32>(W * H * 2);
        let (me, count) = ((local_id_z() * H + local_id_y()) * W + local_id(), W * H * 2);
        let (mut held, mut seen, is_odd) = (me as u32 + 100 * group_id() as u32, [0u32; 3], me % 2 == 1);
        for turn in 0..turns {
            ring[me] = held;
            barrier();
            held = ring[(me + 1) % count];
            barrier();
            if (me + turn) % 3 == 0 {
                continue;
            }
            seen[turn % 3] += held;
        }
        if me % 5 == 4 {
            return;
        }
        y[group_id() * count + me] = seen[me % 3] + if is_odd { 1000 * held } else { 0 };
    }

    fn check<const W: usize, const H: usize>(device: &Device) {
        let (count, turns) = (W * H * 2, 7);
        let mut y = zeros(device, 2 * count);
        rotate::<W, H>(turns, &mut y).unwrap();
        let expected = table(2 * count, |i| {
            let (group, me) = (i as usize / count, i as usize % count);
            let held = |turn: usize| ((me + turn + 1) % count + 100 * group) as u32;
            let seen: u32 = (0..turns).filter(|turn| turn % 3 == me % 3 && (me + turn) % 3 != 0).map(held).sum();
            if me % 5 == 4 { 0 } else { seen + me as u32 % 2 * 1000 * held(turns - 1) }
        });
        assert_eq!(y.to_vec().unwrap(), expected, "{W} x {H} x 2");
    }

    for device in devices() {
        check::<16, 2>(&device);
        check::<11, 3>(&device);
        check::<1, 5>(&device);
    }
}

#[test]
fn threads_may_leave_a_function_early_after_its_last_barrier() {
    #[kernel]
    fn share_of_total(own: u32, rounds: u32) -> u32 {
        let mut result = own;
        if rounds > 0 {
            let total = group_sum(own);
            if own % 3 == 0 || own >= 32 {
                return total;
            }
            result += total / own;
        }
        result + 1
    }

    #[kernel(groups = 1, group_size = 50)]
    fn twice(rounds: u32, y: &mut [u32]) {
        let first = share_of_total(local_id() as u32, rounds);
        y[local_id()] = first + group_prefix_sum(first);
    }

    for device in devices() {
        for rounds in [0, 1] {
            let mut y = zeros(&device, 50);
            twice(rounds, &mut y).unwrap();
            let first = table(50, |own| match rounds {
                0 => own + 1,
                _ if own % 3 == 0 || own >= 32 => 1225,
                _ => own + 1225 / own + 1,
            });
            assert_eq!(y.to_vec().unwrap(), table(50, |i| first[..=i as usize].iter().sum()));
        }
    }
}

#[test]
fn a_group_leaves_a_loop_on_a_total() {
    #[kernel(groups = 3, group_size = [12, 3])]
    fn halve_until_small(y: &mut [u32]) {
        let i = group_id() * 36 + local_id_y() * 12 + local_id();
        let (mut number, mut turns) = ((i * i) as u32, 0);
        loop {
            if !group_any(number > 9) {
                break;
            }
            turns += 1;
            if number > 9 {
                number /= 2;
            }
        }
        y[i] = 100 * turns + number;
    }

    let halvings = |i: u32| (0..).find(|&turns| (i * i) >> turns <= 9).unwrap();
    for device in devices() {
        let mut y = zeros(&device, 108);
        halve_until_small(&mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), table(108, |i| 100 * halvings(i / 36 * 36 + 35) + ((i * i) >> halvings(i))));
    }
}

#[test]
fn a_striding_loop_visits_each_index_once() {
    #[kernel(groups = 2, group_size = 40)]
    fn weigh(x: &[u32], first: usize, y: &mut [u32], sums: &mut [u32]) {
        let mut sum = 0;
        for i in (first + global_id()..x.len()).step_by(group_size() * group_count()) {
            if x[i] % 3 == 0 {
                continue;
            }
            y[i] += (x[i] as f32).exp2().round() as u32;
            sum += x[i];
        }
        sums[global_id()] = group_prefix_sum(sum) + 1000 * group_max(sum);
    }

    let x = table(LEN, |i| i % 11);
    for device in devices() {
        for first in [0, 5, 190, LEN] {
            let (mut y, mut sums) = (zeros(&device, LEN), zeros(&device, 80));
            weigh(&upload(&device, &x), first, &mut y, &mut sums).unwrap();
            let counts = |i: usize| i >= first && !x[i].is_multiple_of(3);
            assert_eq!(y.to_vec().unwrap(), table(LEN, |i| u32::from(counts(i as usize)) << x[i as usize]));
            let own = table(80, |t| (first + t as usize..LEN).step_by(80).filter(|&i| counts(i)).map(|i| x[i]).sum());
            let expected = own.chunks(40).flat_map(|group| {
                (0..40).map(move |t| group[..t].iter().sum::<u32>() + 1000 * group.iter().max().unwrap())
            });
            assert_eq!(sums.to_vec().unwrap(), expected.collect::<Vec<_>>());
        }
    }
}
