//! Branches, loops, patterns and the order of evaluation.

use kernova::prelude::*;

#[kernel]
fn incremented(mut n: i32) -> i32 {
    n += 1;
    n
}

#[kernel]
fn next(n: &mut usize) -> usize {
    *n += 1;
    *n - 1
}

#[kernel]
fn quotient(a: i32, b: i32) -> Option<i32> {
    let whole = a.checked_div(b)?;
    (whole * b == a).then_some(whole)
}

agree! {
    fn shadowing_leaves_the_outer_value(x: i32, b: i32) {
        let x = x + 1;
        let x = x * 3;
        let mut seen = 0;
        if b > 2 {
            let x = x + 100;
            seen = x;
        }
        x * 1000 + seen
    }

    fn a_callee_changes_only_its_own_copy(a: i32, b: i32) {
        let mut mine = a;
        mine += b;
        incremented(mine) * 100 + mine
    }

    fn a_compound_assignment_finds_its_place_once(a: i32, b: i32) {
        let (mut out, mut n) = ([a, b, 5], 0);
        out[next(&mut n)] += 1;
        out[next(&mut n)] = next(&mut n) as i32 - 1;
        out[0] * 1000 + out[1] * 100 + out[2] * 10 + n as i32
    }

    fn operands_are_read_from_left_to_right(mut a: i32, b: i32) {
        let sum = a + { a *= 2; a } + { a += b; a };
        let pair = (a, { a = 1; a });
        a += { a = 7; 1 };
        sum * 100 + pair.0 * 10 + pair.1 + a
    }

    fn short_circuits_skip_their_right_side(a: i32, b: i32) {
        let (x, i) = ([3, 3, 4], a.rem_euclid(3) as usize);
        let mut calls = 0;
        let changed = i == 0 || x[i - 1] != x[i];
        let divides = b != 0 && a % b == 0 && next(&mut calls) == 0;
        changed as i32 * 100 + divides as i32 * 10 + calls as i32
    }

    fn match_takes_ranges_alternatives_and_guards(a: i32, b: i32) {
        const TWELVE: i32 = 12;
        match a {
            ..-3 => 1,
            -3 | -1 => 2,
            n @ 0..=2 if n == b => 30 + n,
            0..3 => 4,
            TWELVE => 5,
            n if n > b => n,
            _ => match (a > 3, b) {
                (true, 40) => 6,
                (false, n @ (3 | 4)) => 70 + n,
                (_, n) => -n,
            },
        }
    }

    fn a_guard_is_tried_for_each_alternative(a: i32, b: i32) {
        let first = match (a, b) {
            (n, _) | (_, n) if n > 3 => n,
            (0, n) | (n, 0) => 100 + n,
            _ => -1,
        };
        first * 2 + matches!(b, 1..=3 | 7 if a != 0) as i32
    }

    fn labels_leave_and_continue_outer_loops(a: i32, b: i32) {
        let mut total = 0;
        'rows: for i in 0..6 {
            let mut j = 0;
            'columns: while j < 6 {
                j += 1;
                for k in 0..3 {
                    if i + k == a { continue 'rows; }
                    if j + k == b { continue 'columns; }
                    if i * j == a + b { break 'rows; }
                    total += i * j + k;
                }
            }
        }
        total
    }

    fn break_gives_a_value(a: i32, b: i32) {
        let mut n = a.abs() + 1;
        let steps = 'search: {
            if b < 0 { break 'search -1; }
            let mut steps = 0;
            loop {
                if n == 1 { break steps; }
                n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
                steps += 1;
                if steps > b { break 'search 1000 + n; }
            }
        };
        steps * 2
    }

    fn return_leaves_nested_loops(a: i32, b: i32) {
        for i in 1..10 {
            for j in 1..10 {
                if i * j == a + b { return i * 10 + j; }
            }
        }
        if a > b { -1 } else { -2 }
    }

    #[allow(clippy::needless_late_init)]
    fn variables_may_get_their_value_later(a: i32, b: i32) {
        let (low, high);
        let table: [i32; 2];
        if a < b { (low, high) = (a, b); table = [1, 2]; } else { (high, low) = (a, b); table = [3, 4]; }
        let (mut x, mut y) = (low, high);
        (x, y) = (y, x + y);
        [x, _] = [x * 2, 0];
        x * 100 + y + table[1]
    }

    fn patterns_take_values_apart(a: i32, b: i32) {
        let ((first, .., last), [p, rest @ ..]) = ((a, 1, 2, b), [b, a, 3, 4]);
        let tail = match &rest[a.clamp(0, 3) as usize..] {
            [] => 0,
            [only] => *only,
            [x, .., 4] if *x > 1 => x * 2,
            [_, others @ ..] => others.len() as i32 * 7,
        };
        first * 1000 + last * 100 + p * 10 + tail
    }

    fn options_work(a: i32, b: i32) {
        let Some(whole) = quotient(a, b) else { return quotient(b, 2).map_or(-500, |half| half * 7) };
        if let Some(again) = quotient(whole, 2) && again > 0 && let Ok(small) = u8::try_from(again * 20) {
            return i32::from(small);
        }
        let (mut rest, mut halvings) = (Some(whole), 0);
        while let Some(n) = rest.filter(|&n| n != 0) {
            rest = quotient(n, 2);
            halvings += 1;
        }
        halvings * 1000 + (quotient(a, 3) == Some(1)) as i32 + rest.unwrap_or(9)
    }

    fn integers_convert_from_bytes(a: i32, b: i32) {
        let bytes = [a as u8, b as u8, 1, 200];
        i32::from_le_bytes(bytes) ^ i32::from(i16::from_be_bytes([bytes[0], bytes[1]]))
    }

    #[cfg(not(target_os = "none"))]
    fn tuples_and_arrays_compare(a: i32, b: i32) {
        let tests = [(a, b) < (2, 3), (a, b) >= (b, a), [a, 1] == [b, 1], (a, [b; 2]) != (0, [0, 0])];
        tests.iter().fold(0, |bits, &test| bits * 2 + i32::from(test))
    }

    #[allow(non_snake_case)]
    fn any_rust_name_is_fine(storage: i32, double: i32) {
        let (half, main, blockIdx) = (storage / 2, double + 1, 3);
        let (mut r#loop, mut __x, mut größe) = (0, 1, 2);
        for threadIdx in 0..main {
            r#loop += half;
            __x += threadIdx;
            größe += blockIdx;
        }
        r#loop + __x * größe
    }

    #[allow(clippy::unnecessary_cast)]
    fn literals_take_their_type_from_their_use(a: i32, b: i32) {
        let x = [a as f32, b as f32];
        let chosen = if a > b { x[0] } else { 0.0 };
        let mut largest = f32::MIN;
        largest = largest.max(x[1] + 2.0 * 3.0);
        let (mut wraps, zeros) = (250, [0.0; 4]);
        wraps = u8::wrapping_add(wraps, b as u8);
        (chosen + largest + zeros[3]) as i32 * 1000 + wraps as i32 + (3_000_000_000 as u64 >> 31) as i32
    }
}
