//! Ranges, iterators and closures.

use kernova::prelude::*;

#[kernel]
fn square(n: i32) -> i32 {
    n * n
}

#[kernel]
fn twice(n: i32, f: impl Fn(i32) -> i32) -> i32 {
    f(f(n))
}

#[kernel]
fn digest(items: impl Iterator<Item = i32>) -> i32 {
    items.fold(7, |hash: i32, item| hash.wrapping_mul(31).wrapping_add(item))
}

agree! {
    fn a_clone_of_an_iterator_starts_again(a: i32, b: i32) {
        let odd = (a..b).filter(|n| n % 2 != 0).enumerate();
        odd.clone().count() as i32 * 100 + odd.map(|(k, n)| k as i32 + n).sum::<i32>()
    }

    fn ranges_run_both_ways_and_in_steps(a: i32, b: i32) {
        let step = b.unsigned_abs() as usize + 1;
        let mut hash = digest(a..b) ^ digest((a..=b).rev()) ^ digest((a..20).step_by(step));
        hash ^= digest((a..=20).rev().step_by(step)).wrapping_mul(3) ^ digest((a..20).step_by(step).rev());
        hash ^ digest((b..).take(3)) ^ (a..b).len() as i32 ^ i32::from((a..=3).contains(&b))
    }

    fn ranges_stop_at_the_ends_of_their_types(a: i32, b: i32) {
        let (mut count, near) = (0, a.unsigned_abs());
        for _ in u32::MAX - near..=u32::MAX { count += 1; }
        for n in (u32::MAX - near..u32::MAX).step_by(5) { count += (n % 7) as i32; }
        for n in (i32::MIN..i32::MAX).step_by(1 << 30) { count += n >> 28; }
        for n in (b as u8..=255).rev().step_by(100) { count += i32::from(n); }
        for n in (-3..1i64 << 40).step_by(1 << 31).take(2) { count += (n >> 30) as i32; }
        for n in (u64::from(near)..=9).rev() { count = count * 2 + n as i32; }
        count
    }

    fn ranges_may_hold_every_number_of_their_type(a: i32, b: i32) {
        // For some inputs these are all 2³² numbers, and for the others a few.
        let (most, step) = (if a < 0 { u32::MAX } else { a as u32 }, b.unsigned_abs() as usize % 3 + 1);
        let (low, high) = if b < 0 { (i32::MIN, i32::MAX) } else { (a, b) };
        let (mut hash, mut turns) = (0i32, 0);
        for n in 0..=most {
            if n == 1 { continue }
            if n == 5 { break }
            hash = hash.wrapping_mul(31).wrapping_add(n as i32 + 1);
        }
        for n in (low..=high).rev().step_by(step) {
            hash = hash.wrapping_mul(31) ^ n;
            turns += 1;
            if turns == 4 { break }
        }
        hash ^ digest((0..=most).rev().enumerate().map(|(k, n)| k as i32 ^ n as i32).take(3)) ^ digest((low..=high).skip(2).take(2))
    }

    fn a_long_body_may_run_for_every_number_of_its_type(a: i32, b: i32) {
        let (most, mut hash) = (if a < 0 { u32::MAX } else { a as u32 }, 0);
        for outer in 0..=most {
            for inner in (0..=most).rev() {
                if inner % 4 == 1 { continue }
                hash = digest([hash, b, outer as i32, inner as i32].into_iter().rev().skip(inner as usize % 2));
                hash ^= digest((0..=outer).map(|n| n as i32 + b));
                if most - inner > 3 { break }
            }
            if outer == 3 { break }
        }
        hash
    }

    fn adaptors_chain(a: i32, b: i32) {
        let (x, y) = ([a, b, 3, -4, 5], [2, a, b]);
        let dot: i32 = x.iter().zip(&y).map(|(p, q)| p * q).sum();
        let weighted = x.iter().enumerate().rev().skip(1).map(|(i, &v)| i as i32 * v).sum::<i32>();
        let odd = digest(x.into_iter().filter(|v| v % 2 != 0).enumerate().map(|(i, v)| v << i).take(3));
        let joined = digest(y.iter().chain(x.iter().step_by(2)).copied().skip_while(|&v| v > 1).map(square));
        let nested = digest((0..a.min(4)).flat_map(|i| (0..i).map(move |j| i * j + b)));
        let running = digest(x.iter().scan(0, |sum, v| { *sum += v; (*sum < 20).then_some(*sum) }).zip(1..).map(|(s, k)| s * k));
        dot ^ (weighted * 3) ^ odd ^ joined ^ nested ^ running
    }

    fn consumers_search_and_reduce(a: i32, b: i32) {
        let x = [4, a, -2, b, 4];
        let flags = x.iter().any(|&v| v > 5) as i32 + 2 * x.iter().all(|v| *v != 0) as i32 + 4 * x.contains(&7) as i32;
        let found = x.iter().position(|&v| v < 0).unwrap() as i32 + *x.iter().find(|v| **v > 4).unwrap_or(&-1) * 10;
        let (at, _) = x.iter().enumerate().max_by_key(|&(_, v)| v.abs()).unwrap();
        let least = x.iter().map(|&v| v as f32).fold(f32::INFINITY, f32::min);
        let first = x.iter().map(|&v| v as f32).enumerate().min_by(|p, q| p.1.total_cmp(&q.1)).map_or(9, |best| best.0);
        let sizes = x.iter().filter(|v| **v == 4).count() as i32 + x[..3].iter().product::<i32>() + x.iter().max().unwrap();
        digest([flags, found, at as i32, least as i32, first as i32, sizes].into_iter())
    }

    #[allow(clippy::manual_inspect)]
    fn skipped_items_still_run_their_closure(a: i32, b: i32) {
        let mut calls = 0;
        let sum: i32 = (0..a).map(|n| { calls += 1; n }).skip(b.unsigned_abs() as usize).sum();
        sum * 100 + calls
    }

    fn an_iterator_in_a_variable_goes_on_where_it_stopped(a: i32, b: i32) {
        let x = [1, a, 3, b, 5];
        let mut items = x.iter();
        let first = *items.next().unwrap();
        let passed = items.any(|&v| v > 2);
        first + i32::from(passed) * 10 + items.sum::<i32>() * 100
    }

    fn closures_capture_by_reference_or_by_move(a: i32, b: i32) {
        let (mut total, mut offset) = (0, a);
        let shifted = move |n: i32| n + offset;
        offset += 100;
        let mut add = |n| {
            if n < 0 { return; }
            total += n;
        };
        add(shifted(b));
        add(offset);
        let mut count = move || { offset += 1; offset };
        let scale = |by: i32| move |n: i32| n * by;
        let (double, triple) = (scale(2), scale(3));
        total + count() * count() + twice(b, |n| double(n) - triple(a)) + offset
    }

    fn slices_have_their_methods(a: i32, b: i32) {
        let mut x: [i32; 7] = std::array::from_fn(|i| (i as i32 - 3) * a + b % (i as i32 + 1));
        x.swap(0, 6);
        x[1..4].reverse();
        x.rotate_left(2);
        let (head, tail) = x.split_at_mut(2);
        head.copy_from_slice(&tail[3..]);
        tail.iter_mut().for_each(|v| *v += 1);
        let windows = digest(x.windows(3).map(|w| w[0] - w[2])) ^ digest(x.chunks(3).map(|c| c.iter().sum()));
        let ends = x.first().unwrap() - x.last().unwrap() + x.get(b as usize).copied().unwrap_or(-7);
        let before = digest(x.map(square).into_iter());
        x.sort_unstable();
        windows ^ ends ^ before ^ (x[3] * 1000) ^ x.partition_point(|&v| v < b) as i32
    }
}
