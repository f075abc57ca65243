//! What the programs share: inputs, and a line of output for each call.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use kernova::Result;
use kernova::prelude::*;

const TURN: Duration = Duration::from_millis(100);

static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

pub fn ids(shape: &[usize], below: u32) -> Result<Tensor<u32>> {
    Tensor::from_slice(&CPU, &scrambled(shape).map(|bits| bits % below).collect::<Vec<_>>(), shape)
}

pub fn numbers(shape: &[usize]) -> Result<Tensor<f32>> {
    Tensor::from_slice(&CPU, &scrambled(shape).map(|bits| bits as f32 / 65_536.0 - 0.5).collect::<Vec<_>>(), shape)
}

fn scrambled(shape: &[usize]) -> impl Iterator<Item = u32> {
    (0..shape.iter().product::<usize>() as u32).map(|at| at.wrapping_mul(2_654_435_761) >> 16)
}

/// Prints the name, the seconds of the fastest call, and the sum of the result's magnitudes.
pub fn time(name: &str, call: &dyn Fn() -> Result<Tensor<f32>>) -> Result<()> {
    let sum: f64 = call()?.to_vec()?.iter().map(|&number| f64::from(number.abs())).sum();
    let (first, mut fastest) = (Instant::now(), Duration::MAX);
    while first.elapsed() < TURN {
        let start = Instant::now();
        call()?;
        fastest = fastest.min(start.elapsed());
    }
    println!("{name} {} {sum}", fastest.as_secs_f64());
    Ok(())
}
