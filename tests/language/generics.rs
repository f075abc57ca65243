//! Type and const parameters.

use kernova::prelude::*;

const SIDE: usize = 4;

#[kernel]
fn horner<T: Float, const N: usize>(coefficients: [T; N], x: T) -> T {
    coefficients.iter().rev().fold(T::ZERO, |value, &next| value * x + next)
}

#[kernel]
fn last_or<T: Copy, const N: usize>(values: &[T; N], otherwise: T) -> T {
    if N > 0 { values[N - 1] } else { otherwise }
}

#[kernel]
fn stepped<const BY: i32, const TWICE: bool>(n: i32) -> i32 {
    n + BY + if TWICE { const { BY * 100 } } else { 0 }
}

agree! {
    fn functions_are_generic_over_types_and_constants(a: i32, b: i32) {
        let curve = horner([1.0, b as f32, 2.0], a as f32) + horner([f16::ONE; SIDE], f16::from_f32(0.5)).to_f32();
        let last = last_or(&[(a, 1u8), (b, 2)], (0, 0)).0 + last_or(&[], a);
        (curve * 8.0) as i32 + last * 1000 + stepped::<-3, true>(a) * stepped::<{ SIDE as i32 }, false>(b)
    }
}

#[kernel]
fn window_sums<const N: usize>(value: u32) -> u32 {
    let mut ring = shared_slice::<u32>(N * (N + 1));
    ring[local_id()] = value;
    barrier();
    (0..N).map(|k| ring[(local_id() + k) % ring.len()]).sum()
}

#[test]
fn const_parameters_size_shared_memory_and_groups() {
    #[kernel(groups = values.len() / (N * N + N), group_size = N * (N + 1))]
    fn smooth<const N: usize>(values: &mut [u32]) {
        values[global_id()] = window_sums::<N>(values[global_id()]);
    }

    fn check<const N: usize>(device: &Device) {
        let (group, values) = (N * N + N, (0..60).map(|n| n * n).collect::<Vec<u32>>());
        let mut tensor = Tensor::from_slice(device, &values, [60]).unwrap();
        smooth::<N>(&mut tensor).unwrap();
        let expected = (0..60).map(|i| (0..N).map(|k| values[i / group * group + (i + k) % group]).sum::<u32>());
        assert_eq!(tensor.to_vec().unwrap(), expected.collect::<Vec<_>>());
    }
    for device in crate::devices() {
        check::<2>(&device);
        check::<5>(&device);
    }
}

#[test]
fn an_entry_point_moves_any_element() {
    #[kernel]
    fn shift<T: Element>(values: &[T], first: T, results: &mut [T]) {
        let i = global_id();
        results[i] = if i == 0 { first } else { values[i - 1] };
    }

    fn check<T: Element + PartialEq + std::fmt::Debug>(device: &Device, [first, a, b]: [T; 3]) {
        let mut results = Tensor::zeros(device, [3]).unwrap();
        shift(&Tensor::from_slice(device, &[a, b], [2]).unwrap(), first, &mut results).unwrap();
        assert_eq!(results.to_vec().unwrap(), [first, a, b]);
    }
    for device in crate::devices() {
        check(&device, [255u8, 1, 2]);
        check(&device, [-1, i32::MIN, 7]);
        check(&device, [bf16::MAX, bf16::ONE, bf16::NEG_INFINITY]);
    }
}
