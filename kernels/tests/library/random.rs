//! The random numbers.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::nn;
use kernova_kernels::ops::{self, Generator, threefry};

use crate::devices::devices;

#[test]
fn threefry_gives_the_known_answers_of_random123() {
    assert_eq!(threefry(0, 0, 0, 0), (0x6b20_0159, 0x99ba_4efe));
    assert_eq!(threefry(!0, !0, !0, !0), (0x1cb9_96fc, 0xbb00_2be7));
    assert_eq!(threefry(0x1319_8a2e, 0x0370_7344, 0x243f_6a88, 0x85a3_08d3), (0xc492_3a9c, 0x483d_f7a0));
}

fn check_uniform<T: Float>(device: &Device, digits: i32) -> Result<()> {
    let mut generator = Generator::new((5 << 32) | 7);
    for draw in 0..2 {
        let (key0, key1) = threefry(7, 5, draw, 0);
        let expected = (0..300).map(|position| {
            let (high, low) = threefry(key0, key1, position, 0);
            T::from_f64((((u64::from(high) << 32) | u64::from(low)) >> (64 - digits)) as f64 * 0.5f64.powi(digits))
        });
        assert_eq!(ops::rand::<T>(device, [3, 100], &mut generator)?.to_vec()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn uniform_numbers_are_the_leading_bits_of_the_hash_on_every_device() -> Result<()> {
    for device in devices() {
        check_uniform::<bf16>(&device, 8)?;
        check_uniform::<f16>(&device, 11)?;
        check_uniform::<f32>(&device, 24)?;
        if device.info().features.f64 {
            check_uniform::<f64>(&device, 53)?;
        }
    }
    Ok(())
}

#[test]
fn normal_numbers_have_the_right_moments_and_agree_between_devices() -> Result<()> {
    const COUNT: usize = 20_000;
    let draw = |device: &Device, count| ops::randn::<f32>(device, [count], &mut Generator::new(1))?.to_vec();
    let many = draw(&Device::cpu(), COUNT)?;
    // Each bound is four standard errors.
    for (power, expected, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        let moment = many.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / COUNT as f64;
        assert!((moment - expected).abs() < 4.0 * (variance / COUNT as f64).sqrt(), "moment {power} is {moment}");
    }
    for device in devices() {
        assert!(draw(&device, 300)?.iter().zip(&many).all(|(own, first)| (own - first).abs() < 1e-5));
    }
    Ok(())
}

#[test]
fn normal_numbers_in_f64_have_all_their_digits() -> Result<()> {
    let (key0, key1) = threefry(1, 0, 0, 0);
    for device in devices().filter(|device| device.info().features.f64) {
        for (found, position) in
            ops::randn::<f64>(&device, [50], &mut Generator::new(1))?.to_vec()?.into_iter().zip(0..)
        {
            let (first, second) = threefry(key0, key1, position, 0);
            let [uniform, turns] = [f64::from(first) + 0.5, f64::from(second)].map(|bits| bits * 0.5f64.powi(32));
            let expected = (-2.0 * uniform.ln()).sqrt() * (turns * std::f64::consts::TAU).cos();
            assert!((found - expected).abs() < 1e-13, "{found} is not {expected}");
        }
    }
    Ok(())
}

#[test]
fn dropout_drops_its_share_of_the_same_elements_on_every_device() -> Result<()> {
    let run = |device: &Device| {
        let (ones, mut generator) = (Tensor::full(device, [100, 100], 1.0f32)?, Generator::new(3));
        let again = nn::dropout_backward(&ones, 0.75, &generator)?.to_vec()?;
        let first = nn::dropout(&ones, 0.75f32, &mut generator)?.to_vec()?;
        assert!(first == again && first != nn::dropout(&ones, 0.75, &mut generator)?.to_vec()?);
        assert!(nn::dropout(&ones, 0.0, &mut generator)?.to_vec()? == [1.0; 10_000]);
        assert!(nn::dropout(&ones, 1.0, &mut generator)?.to_vec()? == [0.0; 10_000]);
        Result::Ok(first)
    };
    let on_cpu = run(&Device::cpu())?;
    let [dropped, kept] = [0.0, 4.0].map(|value| on_cpu.iter().filter(|&&y| y == value).count());
    // Four standard deviations.
    assert!(dropped + kept == 10_000 && kept.abs_diff(2500) < 174, "{kept}");
    devices().try_for_each(|device| run(&device).map(|found| assert!(found == on_cpu)))
}
