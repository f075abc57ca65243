//! An operator or method that would panic is a fault, in Rust's own words.

use std::panic::catch_unwind;

use kernova::Error;
use kernova::prelude::*;

const CASES: u32 = 18;

/// Called with `i32::MIN`, -1 and 0.
#[kernel]
fn misuse(case: u32, least: i32, minus_one: i32, zero: i32) -> i32 {
    let none = zero as u32;
    match case {
        0 => 1 / zero,
        1 => 1 % zero,
        2 => least / minus_one,
        3 => least % minus_one,
        4 => ((least >> 24) as i8 / minus_one as i8) as i32,
        5 => least.div_euclid(minus_one),
        6 => least.rem_euclid(zero),
        7 => least.wrapping_div(zero),
        8 => least.overflowing_rem(zero).0,
        9 => 5_u32.div_ceil(none) as i32,
        10 => 5_u32.next_multiple_of(none) as i32,
        11 => minus_one.isqrt(),
        12 => zero.ilog2() as i32,
        13 => minus_one.ilog10() as i32,
        14 => 5_u32.ilog(none + 1) as i32,
        15 => least.clamp(zero, minus_one),
        16 => 0.5_f32.clamp(zero as f32, minus_one as f32) as i32,
        17 => 0.5_f32.clamp(f32::from_bits(minus_one as u32), 1.0) as i32,
        _ => 7,
    }
}

#[kernel]
fn misuse_on_device(case: u32, least: i32, minus_one: i32, zero: i32, out: &mut [i32]) {
    out[0] = misuse(case, least, minus_one, zero);
}

#[test]
fn a_panic_is_a_fault_with_the_same_words() {
    for device in crate::devices() {
        let mut out = Tensor::zeros(&device, [1]).unwrap();
        for case in 0..CASES {
            let payload = catch_unwind(|| misuse(case, i32::MIN, -1, 0)).unwrap_err();
            let words =
                payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(|text| &**text));
            // The bounds of a `clamp` follow its sentence, and a fault leaves them out.
            let sentence = words.unwrap().split(". ").next().unwrap();
            match misuse_on_device(case, i32::MIN, -1, 0, &mut out).and_then(|()| device.synchronize()) {
                Err(Error::Fault { message, .. }) => assert_eq!(message, sentence, "case {case}"),
                other => panic!("case {case} gave {other:?}"),
            }
            out.fill(0).unwrap();
        }
        misuse_on_device(CASES, i32::MIN, -1, 0, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [7]);
    }
}
