//! Sorting, top-k, scans and compaction, against `std`.

use std::cmp::Ordering;
use std::fmt::Debug;

use kernova::prelude::*;
use kernova::{Error, Result};
use kernova_kernels::ops::{self, threefry};

use crate::devices::{baseline, devices};
use crate::fixture::{tensor, vector};

fn bits(len: usize) -> impl Iterator<Item = u64> {
    (0..len as u32).map(|at| threefry(7, 0, at, 0)).map(|(high, low)| u64::from(high) << 32 | u64::from(low))
}

/// Any bits, mixed with ties and with the values that have rules of their own.
fn floats<T: Float>(len: usize, from_bits: fn(u64) -> T) -> Vec<T> {
    let special = [T::NAN, -T::NAN, T::INFINITY, T::NEG_INFINITY, T::ZERO, -T::ZERO, T::ONE, -from_bits(1)];
    bits(len).map(|bits| special.get((bits % 29) as usize).copied().unwrap_or(from_bits(bits))).collect()
}

fn nan_greatest<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |number: &T| number.partial_cmp(number).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// Compares with the first `k` of each row of `len`, in a stable order.
#[track_caller]
fn check_order<T: Element + PartialOrd + Debug>(
    (values, positions): (Tensor<T>, Tensor<u32>),
    numbers: &[T],
    [len, k]: [usize; 2],
    descending: bool,
) -> Result<()> {
    let mut expected: Vec<(u32, T)> = Vec::new();
    for row in numbers.chunks(len.max(1)) {
        let mut row: Vec<(u32, T)> = (0..).zip(row.iter().copied()).collect();
        row.sort_by(|a, b| if descending { nan_greatest(&b.1, &a.1) } else { nan_greatest(&a.1, &b.1) });
        expected.extend(&row[..k]);
    }
    assert_eq!((values.shape().last(), positions.shape()), (Some(&k), values.shape()));
    let actual: Vec<(u32, T)> = positions.to_vec()?.into_iter().zip(values.to_vec()?).collect();
    // The text tells -0 from 0, and makes NaN equal itself.
    assert!(format!("{actual:?}") == format!("{expected:?}"), "{k} of {len} {}", std::any::type_name::<T>());
    Ok(())
}

fn check_type<T: Element + PartialOrd + Debug>(device: &Device, numbers: &[T]) -> Result<()> {
    for (len, descending) in [(20, true), (numbers.len() / 2, false)] {
        let x = tensor(device, numbers, [numbers.len() / len, len]);
        check_order(ops::sort(&x, descending)?, numbers, [len, len], descending)?;
    }
    check_order(ops::topk(&vector(device, numbers), 9)?, numbers, [numbers.len(), 9], true)
}

#[test]
fn every_number_type_sorts_even_where_the_device_lacks_it() -> Result<()> {
    for device in devices().chain(baseline()) {
        macro_rules! integers {
            ($($ty:ty),*) => {$(
                // Half of them are small, so that the high words of wide ones tie.
                check_type(&device, &Vec::from_iter(bits(600).map(|bits| (bits >> (bits % 2 * 56)) as $ty)))?;
            )*};
        }
        integers!(u8, i8, u16, i16, u32, i32, u64, i64);
        check_type(&device, &floats(600, |bits| f16::from_bits(bits as u16)))?;
        check_type(&device, &floats(600, |bits| bf16::from_bits(bits as u16)))?;
        check_type(&device, &floats(600, |bits| f32::from_bits(bits as u32)))?;
        check_type(&device, &floats(600, f64::from_bits))?;
    }
    Ok(())
}

#[test]
fn rows_of_any_length_sort_stably() -> Result<()> {
    for device in devices() {
        for shape @ [rows, len] in [[1, 0], [0, 5], [3, 0], [1, 1], [70, 3], [2, 256], [3, 257], [2, 9001]] {
            let numbers = floats(rows * len, |bits| (bits % 999) as f32 - 400.5);
            let x = tensor(&device, &numbers, shape);
            for descending in [false, true] {
                check_order(ops::sort(&x, descending)?, &numbers, [len, len], descending)?;
            }
        }
        let (value, position) = ops::sort(&tensor(&device, &[4.0f32], []), false)?;
        assert_eq!((value.shape(), value.item()?, position.item()?), (&[][..], 4.0, 0));
    }
    Ok(())
}

#[test]
fn topk_is_the_start_of_a_descending_sort() -> Result<()> {
    for device in devices() {
        for [rows, len, k] in [[2, 0, 0], [0, 4, 2], [2, 7, 0], [5, 8, 2], [3, 257, 16], [1, 900, 300], [2, 66_001, 40]]
        {
            let numbers: Vec<f32> = bits(rows * len).map(|bits| (bits % 5000) as f32).collect();
            check_order(ops::topk(&tensor(&device, &numbers, [rows, len]), k)?, &numbers, [len, k], true)?;
        }
        // All the winners are equal, or lie in one column of the tournament, or are the least that a type has.
        let one_column: Vec<u32> = (0..4000).map(|at| if at % 256 == 3 { at } else { 0 }).collect();
        for numbers in [vec![5; 4000], one_column, vec![0; 4000]] {
            check_order(ops::topk(&vector(&device, &numbers), 30)?, &numbers, [4000, 30], true)?;
        }
    }
    Ok(())
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Padded {
    is_odd: bool,
    id: u32,
}

fn check_pairs<V: Element + PartialEq + Debug>(device: &Device, len: usize, value: fn(u32) -> V) -> Result<()> {
    let keys: Vec<i32> = bits(len).map(|bits| (bits as i32) & !0x00FF_F0F0).collect();
    let mut expected: Vec<(i32, V)> = keys.iter().copied().zip((0..).map(value)).collect();
    let (mut keys, mut values) = (vector(device, &keys), vector(device, &Vec::from_iter((0..len as u32).map(value))));
    ops::sort_by_key(&mut keys, &mut values)?;
    expected.sort_by_key(|pair| pair.0);
    assert!(keys.to_vec()?.into_iter().zip(values.to_vec()?).eq(expected), "{len} {}", std::any::type_name::<V>());
    Ok(())
}

#[test]
fn values_of_any_type_follow_their_keys() -> Result<()> {
    for device in devices() {
        [0, 1, 2, 20_000].into_iter().try_for_each(|len| check_pairs(&device, len, |id| id))?;
        check_pairs(&device, 301, |id| [id as u8, 1, 2])?;
        check_pairs(&device, 301, |id| f16::from_f32(id as f32))?;
        check_pairs(&device, 301, |id| Padded { is_odd: id % 2 == 1, id })?;
    }
    Ok(())
}

#[test]
fn views_with_strides_sort_in_place() -> Result<()> {
    for device in devices() {
        let (mut keys, mut values) = (tensor(&device, &[3, 9, 1, 9, 2, 9], [3, 2]), vector(&device, &[7u32, 0, 1, 2]));
        ops::sort_by_key(&mut keys.narrow_mut(1, ..1)?, &mut values.view_mut(1..)?)?;
        assert_eq!((keys.to_vec()?, values.to_vec()?), (vec![1, 9, 2, 9, 3, 9], vec![7, 1, 2, 0]));
        assert_eq!(ops::sort(&keys.permute([1, 0])?, true)?.0.to_vec()?, [3, 2, 1, 9, 9, 9]);
    }
    Ok(())
}

#[test]
fn the_algorithms_have_no_races() -> Result<()> {
    let (device, numbers) = (Device::open("sanitizer")?, Vec::from_iter(bits(4500).map(|bits| bits as u16 % 700)));
    check_order(ops::sort(&vector(&device, &numbers), false)?, &numbers, [4500, 4500], false)?;
    check_order(ops::topk(&vector(&device, &numbers), 5)?, &numbers, [4500, 5], true)
}

fn check_scan<T: Element + PartialEq + Default>(device: &Device, terms: &[T], add: fn(T, T) -> T) -> Result<()> {
    let expected = terms.iter().scan(T::default(), |sum, &term| Some(std::mem::replace(sum, add(*sum, term))));
    let sums = ops::exclusive_scan(&tensor(device, terms, [1, terms.len()]))?;
    assert!(sums.shape() == [terms.len()] && sums.to_vec()?.into_iter().eq(expected), "{sums:?}");
    Ok(())
}

#[test]
fn an_exclusive_scan_adds_what_comes_before() -> Result<()> {
    for device in devices() {
        for len in [0, 1, 2, 300, 70_001] {
            check_scan(&device, &Vec::from_iter(bits(len).map(|bits| bits as u32)), u32::wrapping_add)?;
        }
        check_scan(&device, &Vec::from_iter(bits(300).map(|bits| bits as i8)), i8::wrapping_add)?;
        if device.info().features.i64 {
            check_scan(&device, &Vec::from_iter(bits(5000)), u64::wrapping_add)?;
        }
        check_scan(&device, &[1.0f32, f32::INFINITY, 2.0, 3.0], |a, b| a + b)?;
        // A millionth allows for the rounding within one group, but not for an error that grows with the length.
        let sums = ops::exclusive_scan(&Tensor::full(&device, [200_001], 0.1f32)?)?.to_vec()?;
        assert!(
            (0..)
                .zip(sums)
                .all(|(count, sum)| (f64::from(sum) - 0.1 * f64::from(count)).abs() <= 1e-7 * f64::from(count))
        );
    }
    Ok(())
}

#[test]
fn compaction_keeps_the_chosen_elements_in_order() -> Result<()> {
    for device in devices() {
        for (len, one_in) in [(0, 1), (1, 1), (9, u64::MAX), (300, 1), (70_001, 3)] {
            let (x, mask): (Vec<u64>, Vec<bool>) = bits(len).map(|bits| (bits, bits % one_in == 0)).unzip();
            let kept = ops::compact(&vector(&device, &x), &vector(&device, &mask))?;
            assert_eq!(kept.to_vec()?, Vec::from_iter(x.into_iter().filter(|bits| bits % one_in == 0)));
        }
    }
    Ok(())
}

#[test]
fn bad_arguments_are_refused_and_change_nothing() -> Result<()> {
    let message = |error: Option<Error>| error.expect("it is refused").to_string();
    assert_eq!(
        message(ops::topk(&[1, 2], 3).err()),
        "topk: `k` is 3, which is more than the last axis has: `x` is [2]"
    );
    assert_eq!(message(ops::sort(&[[1u8; 4]], false).err()), "sort: `[u8; 4]` is not a number type");
    assert!(message(ops::exclusive_scan(&[true]).err()).starts_with("exclusive_scan: `bool` is not a number type"));
    assert_eq!(
        message(ops::sort_by_key(&mut [2, 1], &mut [0]).err()),
        "sort_by_key: each key needs one value: `keys` is [2], `values` is [1]"
    );
    assert_eq!(
        message(ops::compact(&[2, 1], &[true]).err()),
        "compact: the mask needs one value for each element: `x` is [2], `mask` is [1]"
    );
    for device in devices().filter(|device| device.info().id != "cpu") {
        let mut keys = [2, 1];
        let refusal = ops::sort_by_key(&mut keys, &mut vector(&device, &[0u32, 1]));
        assert!(matches!(refusal, Err(Error::MixedDevices { operation: "sort_by_key", .. })) && keys == [2, 1]);
    }
    Ok(())
}
