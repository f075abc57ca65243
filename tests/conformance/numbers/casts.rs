//! Every cast between primitive types, and the conversions of halves.

#![allow(clippy::unnecessary_cast, reason = "one list of casts serves every source type")]

use kernova::prelude::*;

use super::{Mismatches, ran, random_words, upload};

/// Each power of two that bounds a type, with its neighbours, as integers and as floats.
fn words(bits: u32) -> Vec<u64> {
    let powers = [0, 1, 7, 8, 11, 15, 16, 24, 25, 31, 32, 53, 54, 63];
    let integers = powers.iter().flat_map(|power| [-1, 0, 1, 3].map(|step| (1_u64 << power).wrapping_add_signed(step)));
    let sizes = powers.iter().chain(&[64, 127]).map(|&power| 2_f64.powi(power));
    let others = [0.0, 0.5, 0.99, 1.5, 1.0 / 7.0, 3e-5, 6e-8, 2.9e-8, 2049.0, 2051.0, 257.0, 259.0, 65519.0, 65520.0];
    let floats = sizes.chain(others).chain([1e20, f32::MAX.into(), 1e300, f64::INFINITY, f64::NAN]);
    let patterns = floats.flat_map(|size| [size, -size]).flat_map(|number| {
        let word = if bits == 32 { (number as f32).to_bits().into() } else { number.to_bits() };
        [word.wrapping_sub(1), word, word + 1]
    });
    let random = std::iter::repeat_with(random_words(2)).take(100);
    integers.flat_map(|word| [word, word.wrapping_neg()]).chain(patterns).chain(random).collect()
}

// One pattern stands for every NaN, and zero for what a device may flush.

#[kernel]
fn single(x: f32) -> u32 {
    let bits = x.to_bits();
    if x.is_nan() { u32::MAX } else { bits * (bits & 0x7F80_0000).min(1) }
}

#[kernel]
fn double(x: f64) -> u64 {
    if x.is_nan() { u64::MAX } else { x.to_bits() * (x.abs() > 1.2e-38) as u64 }
}

macro_rules! casts {
    ($(
        $module:ident: $word:ident, $literals:expr, |$bits:ident| $($source:expr),+ => |$a:ident| $cases:tt
    )*) => {$(
        casts!(@module $module, $word, $literals, $bits, $a, [$(($source, $cases))+]);
    )*};
    (
        @module $module:ident, $word:ident, $literals:expr, $bits:ident, $a:ident,
        [$(($source:expr, [$($case:expr,)*]))+]
    ) => {
        mod $module {
            use super::*;

            const CASES: &[&str] = &[$($(concat!(stringify!($case), " where a = ", stringify!($source)),)*)+];
            const COUNT: usize = CASES.len();

            #[kernel(helper)]
            fn evaluate($bits: $word, out: &mut [$word], row: usize) {
                let mut slot = row * COUNT;
                $(
                    let $a = $source;
                    $(
                        out[slot] = $case as $word;
                        slot += 1;
                    )*
                )+
                assert!(slot == (row + 1) * COUNT);
            }

            #[kernel(threads = x.len())]
            fn from_tensor(x: &[$word], out: &mut [$word]) {
                evaluate(x[global_id()], out, global_id());
            }

            #[kernel(threads = 1)]
            fn from_literals(out: &mut [$word]) {
                let (first, second, third) = $literals;
                evaluate(first, out, 0);
                evaluate(second, out, 1);
                evaluate(third, out, 2);
            }

            #[test]
            fn means_what_it_does_in_rust() {
                let x: Vec<$word> = words($word::BITS).into_iter().map(|word| word as $word).collect();
                let inputs = [&x[..], &<[$word; 3]>::from($literals)].concat();
                let mut want = vec![0; inputs.len() * COUNT];
                inputs.iter().enumerate().for_each(|(row, &bits)| evaluate(bits, &mut want, row));

                let mut mismatches = Mismatches::default();
                for device in crate::devices() {
                    let mut out = Tensor::zeros(&device, [inputs.len(), COUNT]).unwrap();
                    if !ran(&device, $word::BITS == 64, from_tensor(&upload(&device, &x), &mut out)) {
                        continue;
                    }
                    from_literals(&mut out.view_mut(x.len()..inputs.len()).unwrap()).unwrap();
                    for (slot, (got, &want)) in out.to_vec().unwrap().into_iter().zip(&want).enumerate() {
                        if got != want {
                            let detail = || format!("{got:#x}, not {want:#x}, for {:#x}", inputs[slot / COUNT]);
                            mismatches.add(&device, CASES[slot % COUNT], detail);
                        }
                    }
                }
                mismatches.assert_none();
            }
        }
    };
}

// The literals are the bits of -1, 1e20 and NaN.
casts! {
    within_32_bits: u32, (0xBF80_0000, 0x60AD_78EC, 0x7FC0_00FF), |bits|
        bits as u8, bits as i8, bits as u16, bits as i16, bits, bits as i32, f32::from_bits(bits)
        => |a| [a as u8, a as i8, a as u16, a as i16, a as u32, a as i32, single(a as f32),]

    from_bool: u32, (0, 1, 2), |bits| bits & 1 == 1
        => |a| [a as u8, a as i8, a as i32, a.min(bits > 1), a.max(bits > 1),]

    from_64_bits: u64, (0xBFF0_0000_0000_0000, 0x4415_AF1D_78B5_8C40, 0x7FF8_0000_0000_00FF), |bits|
        bits, bits as i64, f64::from_bits(bits)
        => |a| [
            a as u8, a as i8, a as u16, a as i16, a as u32, a as i32, a as u64, a as i64,
            single(a as f32), double(a as f64),
        ]

    to_64_bits: u64, (0xBFF0_0000_0000_0000, 0x4415_AF1D_78B5_8C40, 0x7FF8_0000_0000_00FF), |bits|
        bits as u8, bits as i8, bits as u16, bits as i16, bits as u32, bits as i32, f64::from_bits(bits) as f32
        => |a| [a as u64, a as i64, double(a as f64),]

    halves: u32, (0xBF80_0000, 0x60AD_78EC, 0x7FC0_7EFF), |bits|
        f16::from_f32(f32::from_bits(bits)), f16::from_bits(bits as u16),
        bf16::from_f32(f32::from_bits(bits)), bf16::from_bits(bits as u16)
        => |a| [
            single(a.to_f32()), a.is_normal(),
            if a.is_normal() { a.to_bits() } else { 0 },
            if a.is_normal() { a.to_be_bytes()[0] } else { 0 },
        ]

    // The `half` crate's `f16::from_f64` differs between hosts, so this one is spelled out.
    halves_and_f64: u64, (0xBFF0_0000_0000_0000, 0x3FF0_1000_0000_0001, 0x7FF8_0000_0000_00FF), |bits|
        <f16 as Float>::from_f64(f64::from_bits(bits)), bf16::from_f64(f64::from_bits(bits))
        => |a| [double(a.to_f64()),]
}
