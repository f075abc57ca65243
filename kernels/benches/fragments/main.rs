//! The guide's product of fragments beside the library's: `cargo bench -p kernova-kernels --bench fragments`.
//!
//! `KERNOVA_DEVICE` picks the device. The two first must agree, and then run in turns.

mod product;

use std::time::{Duration, Instant};

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::ops;

fn main() -> Result<()> {
    let device = Device::best()?;
    println!("{}\n{:>6}{:>12}{:>12}{:>8}", device.info().name, "side", "library", "guide", "speed");
    let generator = &mut ops::Generator::new(1);
    for side in [256, 512, 1024, 2048] {
        let left = ops::randn::<f16>(&device, [side, side], generator)?;
        let right = ops::randn::<f16>(&device, [side, side], generator)?;
        let mut out = Tensor::zeros(&device, [side, side])?;
        product::product(&left, &right, side, side, &mut out)?;
        for (found, expected) in out.to_vec()?.into_iter().zip(ops::matmul(&left, &right)?.to_vec()?) {
            assert!((found - expected.to_f32()).abs() <= 1e-3 * (1.0 + found.abs()), "{found} is not {expected}");
        }

        let mut times = [const { Vec::new() }; 2];
        for turn in 0..22 {
            let start = Instant::now();
            match turn % 2 {
                0 => drop(ops::matmul(&left, &right)?),
                _ => product::product(&left, &right, side, side, &mut out)?,
            }
            device.synchronize()?;
            times[turn % 2].push(start.elapsed());
        }
        let [library, guide] = times.map(|mut times: Vec<Duration>| *times.select_nth_unstable(5).1);
        println!("{side:>6}{library:>12.2?}{guide:>12.2?}{:>7.2}x", library.div_duration_f64(guide));
    }
    Ok(())
}
