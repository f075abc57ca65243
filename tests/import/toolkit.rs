//! What needs the toolkit's headers, which NVRTC does not have. It is compared with plain Rust.

use kernova::Result;
use kernova::prelude::*;

kernova::include_cuda!("tests/import/kernels/toolkit.cu");

pub fn on_each_device(test: impl Fn(&Device) -> Result<()>) {
    for device in crate::devices().chain([Device::open("sanitizer").unwrap()]) {
        test(&device).unwrap();
    }
}

pub fn tensor<T: Element>(device: &Device, values: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, values, [values.len()]).unwrap()
}

#[test]
fn groups_count_and_shuffle_in_a_block_of_three_axes() {
    let expected = Vec::from_iter((0..64u32).flat_map(|rank| {
        let (up, down) = (if rank % 8 >= 2 { rank - 2 } else { rank }, if rank % 8 < 6 { rank + 2 } else { rank });
        let beside = if rank >= 32 { 2 * (rank ^ 1) } else { 0 };
        [63 - rank, 7 - rank % 8, 31 - rank % 32, rank / 8, 6408, rank / 8 * 8 + 3, up, down, rank ^ 17, beside]
    }));
    on_each_device(|device| {
        let mut out = tensor(device, &[0; 640]);
        ranks::<4, 8, 2>([1; 3], &mut out)?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn warps_reduce_their_rows() {
    let x = Vec::from_iter((0..150).map(|at| (at * at % 211 - 90) as f32));
    let expected = Vec::from_iter(x.chunks(50).flat_map(|row| {
        let all = || row.iter().copied();
        [all().sum(), all().fold(f32::MIN, f32::max), all().fold(f32::MAX, f32::min), all().sum()]
    }));
    on_each_device(|device| {
        let mut out = tensor(device, &[0.0; 12]);
        row_statistics::<64, 1, 1>([2, 1, 1], &tensor(device, &x), &mut out, 3, 50)?;
        assert_eq!(out.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn blocks_synchronize_in_a_loop() {
    let x = Vec::from_iter((0..128).map(|at| at * at % 101));
    on_each_device(|device| {
        let mut sums = tensor(device, &[-1; 3]);
        block_sums::<64, 1, 1>([3, 1, 1], &tensor(device, &x), &mut sums, 128)?;
        assert_eq!(sums.to_vec()?, [x[..64].iter().sum(), x[64..].iter().sum(), -1]);
        Ok(())
    });
}

#[test]
fn a_variable_that_is_split_keeps_the_bits_of_nans_and_subnormals() {
    // Every sign and exponent is both read and written.
    let bits = Vec::from_iter((0..1 << 16).map(|upper: u32| upper << 16 | upper.wrapping_mul(40_503) & 0xffff));
    let x = Vec::from_iter(bits.iter().map(|&bits| f32::from_bits(bits)));
    on_each_device(|device| {
        let mut y = Tensor::zeros(device, [x.len()])?;
        swap_parts::<64, 1, 1>([x.len() / 4 / 64, 1, 1], &tensor(device, &x), &mut y)?;
        for (found, bits) in y.to_vec()?.into_iter().zip(&bits) {
            assert_eq!(found.to_bits(), bits.rotate_left(16));
        }
        Ok(())
    });
}

#[test]
fn pairs_of_halves_have_arithmetic() {
    let [a, b] = [[0.3, -1.7], [2.1, 0.9]].map(|pair| pair.map(f16::from_f32));
    let [c, d] = [[0.3, -1.7], [2.1, 0.9]].map(|pair| pair.map(bf16::from_f32));
    let updated = [0, 1].map(|at| ((a[at] + b[at]) * (a[at] + b[at]) - b[at]) / b[at]);
    let combined = [0, 1].map(|at| -(a[at] + b[at]) * a[at] / (b[at] - a[at]));
    on_each_device(|device| {
        let (mut x, mut y) = (tensor(device, &[a, b, a]), tensor(device, &[c, d]));
        pair_arithmetic::<1, 1, 1>([1; 3], &mut x, &mut y)?;
        assert_eq!(x.to_vec()?, [updated, b, combined]);
        assert_eq!(y.to_vec()?, [[0, 1].map(|at| c[at] * d[at] + d[at]), d]);
        Ok(())
    });
}

#[test]
fn numbers_have_their_limits() {
    on_each_device(|device| {
        let (mut floats, mut ints, mut bytes) =
            (tensor(device, &[1.0; 5]), tensor(device, &[1; 5]), tensor(device, &[1; 5]));
        limits::<1, 1, 1>([1; 3], &mut floats, &mut ints, &mut bytes)?;
        assert_eq!(floats.to_vec()?, [f32::MAX, f32::MIN, f32::MIN_POSITIVE, f32::EPSILON, f32::INFINITY]);
        assert_eq!(ints.to_vec()?, [i32::MAX, i32::MIN, i32::MIN, 0, 0]);
        assert_eq!(bytes.to_vec()?, [255, 0, 0, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_wide_load_splits_into_halves_and_an_untouched_half_keeps_its_bits() {
    let x = Vec::from_iter((0..16u8).map(|at| f16::from_f32(1.5 - 0.3 * f32::from(at))));
    // As a half, the low bits of the first are a signalling NaN.
    let lows = [0x7C2A, 0x0001];
    on_each_device(|device| {
        let (mut y, mut kept) =
            (tensor(device, &x), tensor(device, &lows.map(|low| f32::from_bits(0x4000_0000 | low))));
        wide_halves::<2, 1, 1>([1; 3], &tensor(device, &x), &mut y, &mut kept)?;
        assert_eq!(y.to_vec()?, Vec::from_iter(x.iter().map(|&half| half + half)));
        assert_eq!(kept.to_vec()?, lows.map(|low| f32::from_bits(u32::from(x[0].to_bits()) << 16 | low)));
        Ok(())
    });
}

#[test]
fn headers_have_their_macros_and_globals_come_in_order() {
    on_each_device(|device| {
        let mut out = tensor(device, &[0; 5]);
        library::<1, 1, 1, 2>([1; 3], &mut out, &tensor(device, &[1]), &tensor(device, &[8]))?;
        assert_eq!(out.to_vec()?, [107, 321, 12, 16777217, 256]);
        Ok(())
    });
}
