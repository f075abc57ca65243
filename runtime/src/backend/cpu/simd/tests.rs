//! Each instruction set that this processor has must give, lane for lane, what plain Rust gives.

use half::{bf16, f16};

use super::convert::{Stored, cast};
use super::*;

/// Edge cases, and numbers spread over all bit patterns.
fn samples<W: Scalar>() -> Vec<W> {
    let floats =
        [0.0, 0.5, 1.0, 1.5, 2.5, 31.0, 33.0, 255.0, 256.0, 65_504.0, 65_520.0, 1e-7, 1e-40, 1e20, f64::INFINITY];
    let edges = [31, 32, 63, 64].into_iter().flat_map(|bits| [2f64.powi(bits), 2f64.powi(bits) * (1.0 - 1e-7)]);
    let numbers =
        floats.into_iter().chain(edges).chain([f64::NAN]).flat_map(|number| [number.cast(), (-number).cast()]);
    // These two lie halfway between `bf16`s, and the last is a NaN that rounding would lose.
    let ties = [0x3f80_8000, 0x3f81_8000, 0x7f80_0001];
    let spread = (1..30u64).map(|seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    numbers.chain(ties.into_iter().chain(spread).map(W::from_wide_bits)).collect()
}

/// Every NaN counts as the same.
fn bits<W: Scalar>(number: W) -> Option<u64> {
    number.partial_cmp(&number).map(|_| number.wide_bits())
}

/// Calls `check` with vectors in whose lanes every pair of samples occurs.
fn for_pairs<V: Number>(mut check: impl FnMut(V, V)) {
    let samples = samples::<V::Scalar>();
    let sample = |position: usize| samples[position % samples.len()];
    for start in (0..samples.len()).step_by(V::Simd::LANES) {
        (0..samples.len())
            .for_each(|shift| check(from_fn(|at| sample(start + at)), from_fn(|at| sample(start + at + shift))));
    }
}

/// Checks that an expression gives the same for vectors `a` and `b` as for each lane of them.
macro_rules! same_in_each_lane {
    ($vector:ty, |$a:ident, $b:ident| $($expression:expr),* $(,)?) => {
        for_pairs::<$vector>(|$a, $b| {$(
            let found = $expression;
            for at in 0..<$vector as Number>::Simd::LANES {
                let ($a, $b) = (lane($a, at), lane($b, at));
                let context = (std::any::type_name::<$vector>(), stringify!($expression), bits($a), bits($b));
                assert_eq!(bits(lane(found, at)), bits($expression), "{context:x?}");
            }
        )*})
    };
}

fn numbers<V: Number>() {
    use Number as N;
    same_in_each_lane!(V, |a, b| N::add(a, b), N::sub(a, b), N::mul(a, b), N::div(a, b), N::neg(a), N::abs(a));
    same_in_each_lane!(V, |a, b| N::min(a, b), N::max(a, b), N::select(N::equal(a, b), N::neg(a), b));
    same_in_each_lane!(V, |a, b| N::select(N::less(a, b), N::neg(a), b), N::select(N::less_equal(a, b), N::neg(a), b));
    same_in_each_lane!(V, |a, _b| cast::<u32, _>(a), cast::<i32, _>(a), cast::<u64, _>(a), cast::<i64, _>(a));
    same_in_each_lane!(V, |a, _b| cast::<f32, _>(a), cast::<f64, _>(a));
}

macro_rules! integers {
    ($($vector:ty),*) => {$(
        numbers::<$vector>();
        same_in_each_lane!($vector, |a, b| I::and(a, b), I::or(a, b), I::xor(a, b), I::not(a), I::rem(a, b));
        same_in_each_lane!($vector, |a, b| I::shl(a, cast::<u32, _>(b)), I::shr(a, cast::<u32, _>(b)), I::reverse_bits(a));
        same_in_each_lane!($vector, |a, _b| I::count_ones(a), I::leading_zeros(a), I::trailing_zeros(a));
    )*};
}

macro_rules! floats {
    ($($vector:ty),*) => {$(
        numbers::<$vector>();
        same_in_each_lane!($vector, |a, _b| Real::floor(a), Real::ceil(a), Real::trunc(a), Real::round_ties_even(a));
        same_in_each_lane!($vector, |a, b| Real::sqrt(a), Real::mul_add(a, b, Number::neg(b)), Real::copysign(a, b));
    )*};
}

/// Narrows, moves through memory and widens again.
fn format<S: Simd, F: Stored>(expected: fn(F::Wide) -> F::Wide) {
    for_pairs::<convert::Wide<F, S>>(|a, _| {
        let mut memory = vec![convert::narrow_one::<F>(Scalar::from_wide_bits(1 << 30 | 7)); S::LANES + 2];
        let guard = bits(convert::widen_one(memory[0]));
        // SAFETY: there is room for a vector after the first number.
        let found = F::widen::<S>(unsafe {
            S::store_racy(memory.as_mut_ptr().add(1), F::narrow::<S>(a));
            S::load_racy(memory.as_ptr().add(1))
        });
        for at in 0..S::LANES {
            let expected = bits(expected(lane(a, at)));
            assert_eq!((bits(lane(found, at)), bits(convert::widen_one(memory[at + 1]))), (expected, expected));
        }
        assert_eq!([0, S::LANES + 1].map(|at| bits(convert::widen_one(memory[at]))), [guard; 2]);
    });
}

fn masks<S: Simd>() {
    for pattern in [0, 1, 0x8000, 0x5a5a, 0x00f6, 0xffff].map(|pattern| pattern & ((1 << S::LANES) - 1)) {
        let (mask, chosen) = (S::Mask::from_bits(pattern), |at: usize| pattern >> at & 1 != 0);
        assert_eq!((Mask::bits(mask), Mask::all(mask)), (pattern, pattern.count_ones() as usize == S::LANES));
        let mut memory = vec![99; S::LANES];
        // SAFETY: there is room for a vector.
        let found = unsafe {
            S::store_masked(memory.as_mut_ptr(), mask, from_fn(|at| at as u32 + 1));
            S::load_masked(memory.as_ptr(), mask)
        };
        for (at, stored) in memory.into_iter().enumerate() {
            assert_eq!((stored, lane(found, at)), if chosen(at) { (at as u32 + 1, at as u32 + 1) } else { (99, 0) });
        }
    }
}

/// Streams to every offset, of which only some are aligned.
fn streams<S: Simd, T: Copy + PartialEq + From<u8> + std::fmt::Debug>() {
    for offset in 0..2 * S::LANES {
        let mut memory = vec![T::from(0); 3 * S::LANES];
        // SAFETY: there is room for a vector after each offset.
        unsafe { S::store_streaming(memory.as_mut_ptr().add(offset), array::<S, _>(|at| T::from(at as u8 + 1))) };
        finish_streaming();
        let expected =
            |at: usize| T::from(if (offset..offset + S::LANES).contains(&at) { at - offset + 1 } else { 0 } as u8);
        assert_eq!(memory, (0..3 * S::LANES).map(expected).collect::<Vec<T>>());
    }
}

/// Two products of any bytes, and then a run of small ones that is nearly as long as it may be.
fn dots<S: Simd, const DOTS: bool>() {
    let bytes = |words: S::U32, at| lane(words, at).to_le_bytes().map(u8::cast_signed);
    let check = |a: S::U32, b: S::U32| {
        let (start, small) = (S::I32::splat(i32::MAX - 9), Integer::and(a, Number::splat(0x1010_1010)));
        let sums = S::dot4::<DOTS, false>(b, b, S::dot4::<DOTS, false>(a, b, [start, Number::splat(0)]));
        let total = S::dot4_total::<DOTS>((0..7).fold(sums, |sums, _| S::dot4::<DOTS, true>(small, b, sums)));
        for at in 0..S::LANES {
            let with_b = |words| crate::dot4_i8(bytes(words, at), bytes(b, at));
            assert_eq!(lane(total, at), lane(start, at).wrapping_add(with_b(a) + with_b(b) + 7 * with_b(small)));
        }
    };
    for_pairs::<S::U32>(check);
    let edges = [0x8080_8080, 0x7f7f_7f7f, 0x807f_807f, u32::MAX].map(S::U32::splat);
    edges.iter().for_each(|&a| edges.iter().for_each(|&b| check(a, b)));
}

#[test]
fn the_extensions_for_dot_products_agree_with_scalars() {
    #[cfg(target_arch = "x86_64")]
    if avx2::Avx2::has_dots() {
        dots::<twice::Twice<avx2::Avx2>, true>();
    }
    #[cfg(target_arch = "x86_64")]
    if avx512::Avx512::has_dots() {
        dots::<avx512::Avx512, true>();
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if neon::Neon::has_dots() {
        dots::<twice::Twice<neon::Neon>, true>();
    }
}

fn check<S: Simd>() {
    use Integer as I;
    dots::<S, false>();
    integers!(S::U32, S::I32, S::U64, S::I64);
    floats!(S::F32, S::F64);
    for_pairs::<S::U32>(|a, b| {
        for at in 0..S::LANES {
            assert_eq!(u64::from(lane(S::mul_high(a, b), at)), (u64::from(lane(a, at)) * u64::from(lane(b, at))) >> 32);
            assert_eq!(lane(S::permute(a, b), at), lane(a, lane(b, at) as usize % S::LANES));
        }
    });
    format::<S, u8>(|a| a & 0xff);
    format::<S, f16>(|a| f16::from_f32(a).to_f32());
    format::<S, bf16>(|a| bf16::from_f32(a).to_f32());
    format::<S, f32>(|a| a);
    format::<S, i64>(|a| a);
    masks::<S>();
    [streams::<S, u8>, streams::<S, u16>, streams::<S, u32>, streams::<S, u64>].iter().for_each(|test| test());
    let fours = array::<S, _>(|at| [0, 1, 2, 3].map(|step| 10 * at as u32 + step));
    for (step, vector) in S::transpose(fours).into_iter().enumerate() {
        (0..S::LANES).for_each(|at| assert_eq!(lane(vector, at) as usize, 10 * at + step));
    }
}

#[test]
fn every_instruction_set_agrees_with_scalars() {
    check::<One>();
    #[cfg(target_arch = "x86_64")]
    if avx2::Avx2::is_detected() {
        check::<avx2::Avx2>();
        check::<twice::Twice<avx2::Avx2>>();
    }
    #[cfg(target_arch = "x86_64")]
    if avx512::Avx512::is_detected() {
        check::<avx512::Avx512>();
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if neon::Neon::is_detected() {
        check::<neon::Neon>();
        check::<twice::Twice<neon::Neon>>();
    }
}
