//! Times rivals in turns, and prints them side by side.

use std::time::{Duration, Instant};

use kernova::Result;

pub use crate::numbers::numbers;

pub const ROUNDS: usize = 11;

pub type Rival<'a> = (&'a str, &'a mut dyn FnMut() -> Result<()>);

/// The time of each rival in each round, shortest first. A round calls each rival `calls` times.
pub fn times(calls: u32, rivals: &mut [Rival<'_>]) -> Result<Vec<Vec<Duration>>> {
    let mut times = vec![Vec::new(); rivals.len()];
    for _ in 0..ROUNDS {
        for ((_, work), times) in rivals.iter_mut().zip(&mut times) {
            let start = Instant::now();
            (0..calls).try_for_each(|_| work())?;
            times.push(start.elapsed() / calls);
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    Ok(times)
}

/// The ratios are to the first rival.
pub fn compare(title: &str, calls: u32, rivals: &mut [Rival<'_>]) -> Result<()> {
    let times = times(calls, rivals)?;
    println!("\n{title}\n  {:<28}{:>12}{:>9}{:>12}{:>9}", "", "best", "speed", "median", "speed");
    for ((name, _), own) in rivals.iter().zip(&times) {
        let column = |rank: usize| {
            let speed = Duration::div_duration_f64(times[0][rank], own[rank]);
            format!("{:>12}{speed:>8.2}x", format!("{:.2?}", own[rank]))
        };
        println!("  {name:<28}{}{}", column(0), column(ROUNDS / 2));
    }
    Ok(())
}

/// The error may be `1e-4` of the expected value, or `absolute`.
pub fn assert_close(found: &[f32], expected: &[f32], absolute: f32) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= absolute + 1e-4 * expected.abs(), "{found} is not {expected} at {index}");
    }
}
