//! Every operator and method of every integer type.

#![allow(clippy::cast_abs_to_unsigned, reason = "every result is cast to a word")]

use kernova::prelude::*;

use super::{Mismatches, all_pairs, ran, random_words, upload};

/// The edges of a type of this width, as the low bits of each word, and a few random numbers.
fn edges(bits: u32) -> Vec<u64> {
    let (top, root) = (1_u64 << (bits - 1), 1_u64 << (bits / 2));
    let centres = [0, root, top, u64::from(bits), (root - 1) * (root - 1), 10_u64.pow(top.ilog10())];
    let near = centres.into_iter().flat_map(|centre| [centre.wrapping_sub(1), centre, centre + 1]);
    let small = [2, 3, 7, 10, -2, -3, -7, -(root as i64) / 2].map(|number: i64| number as u64);
    near.chain(small).chain(std::iter::repeat_with(random_words(1)).take(4)).collect()
}

/// Evaluates each case in a kernel and on the host. Where a debug build would panic on overflow,
/// `=>` gives what a release build computes.
macro_rules! compare_with_rustc {
    (@oracle $case:expr) => { $case };
    (@oracle $case:expr, $oracle:expr) => { $oracle };
    (
        $t:ident in $word:ident, |$a:ident, $b:ident| { $($setup:tt)* }
        values [$($case:expr $(=> $oracle:expr)?,)*]
        options [$($option:expr,)*]
        pairs [$($pair:expr,)*]
    ) => {
        const CASES: &[&str] = &[
            $(stringify!($case),)*
            $(stringify!($option), stringify!($option),)*
            $(stringify!($pair), stringify!($pair),)*
        ];
        const COUNT: usize = CASES.len();

        #[kernel(helper)]
        fn evaluate($a: $t, $b: $t, out: &mut [$word], row: usize) {
            $($setup)*
            let mut slot = row * COUNT;
            $(
                out[slot] = $case as $word;
                slot += 1;
            )*
            $(
                let option = $option;
                out[slot] = option.is_some() as $word;
                out[slot + 1] = option.unwrap_or(0) as $word;
                slot += 2;
            )*
            $(
                let (wrapped, overflowed) = $pair;
                out[slot] = wrapped as $word;
                out[slot + 1] = overflowed as $word;
                slot += 2;
            )*
            assert!(slot == (row + 1) * COUNT);
        }

        fn expected($a: $t, $b: $t) -> Vec<$word> {
            $($setup)*
            vec![
                $(compare_with_rustc!(@oracle $case $(, $oracle)?) as $word,)*
                $($option.is_some() as $word, $option.unwrap_or(0) as $word,)*
                $($pair.0 as $word, $pair.1 as $word,)*
            ]
        }

        #[kernel(threads = x.len())]
        fn from_tensors(x: &[$word], y: &[$word], out: &mut [$word]) {
            let i = global_id();
            evaluate(x[i] as $t, y[i] as $t, out, i);
        }

        #[kernel(threads = 1)]
        fn from_literals(out: &mut [$word]) {
            evaluate($t::MIN, !0, out, 0);
            evaluate($t::MAX, 0, out, 1);
        }

        #[test]
        fn means_what_it_does_in_rust() {
            let (x, y) = all_pairs(&edges($t::BITS).into_iter().map(|edge| edge as $word).collect::<Vec<_>>());
            let loaded: Vec<($t, $t)> = x.iter().zip(&y).map(|(&a, &b)| (a as $t, b as $t)).collect();
            let mut mismatches = Mismatches::default();
            for device in crate::devices() {
                let mut out = Tensor::zeros(&device, [loaded.len(), COUNT]).unwrap();
                let mut folded = Tensor::zeros(&device, [2, COUNT]).unwrap();
                if !ran(&device, $t::BITS == 64, from_tensors(&upload(&device, &x), &upload(&device, &y), &mut out)) {
                    continue;
                }
                from_literals(&mut folded).unwrap();
                let results = [out.to_vec().unwrap(), folded.to_vec().unwrap()].concat();
                for (&(a, b), row) in loaded.iter().chain(&[($t::MIN, !0), ($t::MAX, 0)]).zip(results.chunks(COUNT)) {
                    for ((case, want), &got) in CASES.iter().zip(expected(a, b)).zip(row) {
                        if got != want {
                            mismatches.add(&device, case, || format!("{got:#x}, not {want:#x}, for {a} and {b}"));
                        }
                    }
                }
            }
            mismatches.assert_none();
        }
    };
}

/// The cases that every integer type has, after those given. `n` is `b` as a `u32`, `nonzero` is `b`
/// unless that is zero, and `divisor` is `b` unless dividing by it would panic.
macro_rules! integer {
    (
        $t:ident in $word:ident, |$a:ident, $b:ident, $divisor:ident|
        values [$($values:tt)*] options [$($options:tt)*] pairs [$($pairs:tt)*]
    ) => {
        compare_with_rustc! {
            $t in $word, |$a, $b| {
                let n = $b as u32;
                let nonzero = if $b == 0 { 1 } else { $b };
                let $divisor = if $a.checked_div($b).is_some() { $b } else { 1 };
            }
            values [
                $($values)*
                $a + $b => $a.wrapping_add($b), $a - $b => $a.wrapping_sub($b), $a * $b => $a.wrapping_mul($b),
                $a << $b => $a.wrapping_shl(n), $a >> $b => $a.wrapping_shr(n), $a << 3, $a >> 7,
                $a / $divisor, $a % $divisor, $a / 7, $a % 7, $a / 8, $a % 8,
                $a & $b, $a | $b, $a ^ $b, !$a, $a < $b, $a >= $b, $a == $b,
                $t::MIN, $t::MAX, $t::BITS,
                $a.min($b), $a.max($b), $a.clamp($b.min(9), $b), $a.clamp(1, 100), $a.midpoint($b), $a.abs_diff($b),
                $a.pow(n) => $a.wrapping_pow(n), $a.pow(5) => $a.wrapping_pow(5), $a.pow(0),
                $a.div_euclid($divisor), $a.rem_euclid($divisor),
                $a.max(1).isqrt(), $a.max(1).ilog2(), $a.max(1).ilog10(), $a.max(1).ilog($b.max(2)),
                $a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.leading_ones(),
                $a.trailing_zeros(), $a.trailing_ones(), $a.rotate_left(n), $a.rotate_right(n), $a.rotate_left(5),
                $a.unbounded_shl(n), $a.unbounded_shr(n), $a.reverse_bits(), $a.swap_bytes(),
                $a.to_le_bytes()[0], $a.to_be_bytes()[0],
                $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_pow(n), $a.wrapping_neg(),
                $a.wrapping_shl(n), $a.wrapping_shr(n), $a.wrapping_div(nonzero), $a.wrapping_rem(nonzero),
                $a.wrapping_div_euclid(nonzero), $a.wrapping_rem_euclid(nonzero),
                $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b), $a.saturating_pow(n),
                $a.saturating_div(nonzero),
            ]
            options [
                $($options)*
                $a.checked_add($b), $a.checked_sub($b), $a.checked_mul($b), $a.checked_pow(n), $a.checked_neg(),
                $a.checked_shl(n), $a.checked_shr(n), $a.checked_div($b), $a.checked_rem($b),
                $a.checked_div_euclid($b), $a.checked_rem_euclid($b),
                $a.checked_ilog2(), $a.checked_ilog10(), $a.checked_ilog($b),
            ]
            pairs [
                $($pairs)*
                $a.overflowing_add($b), $a.overflowing_sub($b), $a.overflowing_mul($b), $a.overflowing_pow(n),
                $a.overflowing_neg(), $a.overflowing_shl(n), $a.overflowing_shr(n),
                $a.overflowing_div(nonzero), $a.overflowing_rem(nonzero),
                $a.overflowing_div_euclid(nonzero), $a.overflowing_rem_euclid(nonzero),
            ]
        }
    };
}

macro_rules! unsigned {
    ($($module:ident: $t:ident in $word:ident;)*) => {$(
        mod $module {
            use super::*;

            integer! {
                $t in $word, |a, b, divisor|
                values [
                    a.cast_signed(), a.div_ceil(divisor), a.is_multiple_of(b), a.is_power_of_two(), a.isqrt(),
                    a.next_multiple_of(divisor) => a.div_ceil(divisor).wrapping_mul(divisor),
                    a.next_power_of_two() => a.checked_next_power_of_two().unwrap_or(0),
                    a.wrapping_add_signed(b.cast_signed()), a.saturating_add_signed(b.cast_signed()),
                    a.wrapping_sub_signed(b.cast_signed()), a.saturating_sub_signed(b.cast_signed()),
                ]
                options [
                    a.checked_next_multiple_of(b), a.checked_next_power_of_two(),
                    a.checked_add_signed(b.cast_signed()), a.checked_sub_signed(b.cast_signed()),
                ]
                pairs [a.overflowing_add_signed(b.cast_signed()), a.overflowing_sub_signed(b.cast_signed()),]
            }
        }
    )*};
}

macro_rules! signed {
    ($($module:ident: $t:ident in $word:ident;)*) => {$(
        mod $module {
            use super::*;

            integer! {
                $t in $word, |a, b, divisor|
                values [
                    -a => a.wrapping_neg(), a.abs() => a.wrapping_abs(), a / -7, a % -7,
                    a.cast_unsigned(), a.unsigned_abs(), a.signum(), a.is_positive(), a.is_negative(),
                    a.wrapping_abs(), a.saturating_abs(), a.saturating_neg(),
                    a.wrapping_add_unsigned(b.cast_unsigned()), a.saturating_add_unsigned(b.cast_unsigned()),
                    a.wrapping_sub_unsigned(b.cast_unsigned()), a.saturating_sub_unsigned(b.cast_unsigned()),
                ]
                options [
                    a.checked_abs(), a.checked_isqrt(),
                    a.checked_add_unsigned(b.cast_unsigned()), a.checked_sub_unsigned(b.cast_unsigned()),
                ]
                pairs [
                    a.overflowing_abs(),
                    a.overflowing_add_unsigned(b.cast_unsigned()), a.overflowing_sub_unsigned(b.cast_unsigned()),
                ]
            }
        }
    )*};
}

unsigned! { of_u8: u8 in u32; of_u16: u16 in u32; of_u32: u32 in u32; of_u64: u64 in u64; }
signed! { of_i8: i8 in u32; of_i16: i16 in u32; of_i32: i32 in u32; of_i64: i64 in u64; }

#[kernel(threads = 1)]
fn pointer_sized(a: usize, out: &mut [u32]) {
    out[0] = usize::BITS;
    out[1] = (a * a / 3) as u32;
    out[2] = a.leading_zeros();
    out[3] = a.saturating_mul(a).count_ones();
    out[4] = ((a as isize) << 15 >> 31) as u32;
    out[5] = (isize::MAX as usize).checked_add_signed(a as isize).unwrap_or(0) as u32;
}

#[test]
fn usize_has_32_bits() {
    let a = 100_000_u32;
    let want = [32, a.wrapping_mul(a) / 3, a.leading_zeros(), 32, u32::MAX, i32::MAX as u32 + a];
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [6]).unwrap();
        pointer_sized(a as usize, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), want);
    }
}
