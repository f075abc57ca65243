//! Times SwiGLU through candle and from Rust, in turns, on the CPU. Each time includes dropping the results.

use std::error::Error;
use std::time::Instant;

use candle_core::{CustomOp2, Device, Tensor};
use candle_swiglu::SwiGlu;

const TURNS: usize = 30;
/// The first calls of a turn bring its memory back into the caches.
const CALLS: usize = 5;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    println!("elements  pass      Rust ms  to Vec ms  candle ms  of Rust  of Vec  unfused ms");
    for len in [1 << 20, 1 << 24] {
        let values = [0.0, 1.0, 2.0].map(|phase| Vec::from_iter((0..len).map(|i| 4.0 * (i as f32 + phase).sin())));
        let [a, b, c] = values.each_ref().map(|values| Tensor::from_slice(values, len, &Device::Cpu));
        let (gate, up, grad) = (a?, b?, c?);
        let cpu = kernova::Device::cpu();
        let [a, b, c] = values.each_ref().map(|values| kernova::Tensor::from_slice(&cpu, values, [len]));
        let tensors = [a?, b?, c?];

        let forward = best_of([
            &|| Ok(swiglu::forward(&tensors[0], &tensors[1]).map(drop)?),
            &|| Ok(swiglu::forward(&values[0], &values[1])?.into_vec().map(drop)?),
            &|| Ok(candle_swiglu::swiglu(&gate, &up).map(drop)?),
            &|| Ok((gate.silu()? * &up).map(drop)?),
        ])?;
        println!("{}  {:10.3}", row(len, "forward", &forward), forward[3]);
        let backward = best_of([
            &|| Ok(swiglu::backward(&tensors[0], &tensors[1], &tensors[2]).map(drop)?),
            &|| {
                let (of_gate, of_up) = swiglu::backward(&values[0], &values[1], &values[2])?;
                Ok(of_gate.into_vec().and(of_up.into_vec()).map(drop)?)
            },
            &|| Ok(SwiGlu.bwd(&gate, &up, &grad, &grad).map(drop)?),
        ])?;
        println!("{}", row(len, "backward", &backward));
    }
    Ok(())
}

/// The least time of each, in milliseconds.
fn best_of<const N: usize>(calls: [&dyn Fn() -> Outcome; N]) -> Outcome<[f64; N]> {
    let mut best = [f64::INFINITY; N];
    for _ in 0..TURNS {
        for (call, best) in calls.iter().zip(&mut best) {
            for _ in 0..CALLS {
                let start = Instant::now();
                call()?;
                *best = best.min(1e3 * start.elapsed().as_secs_f64());
            }
        }
    }
    Ok(best)
}

fn row(len: usize, pass: &str, times: &[f64]) -> String {
    let (rust, to_vec, candle) = (times[0], times[1], times[2]);
    let (millions, of_rust, of_vec) = (len >> 20, 100.0 * rust / candle, 100.0 * to_vec / candle);
    format!("{millions:7}M  {pass:8} {rust:8.3}  {to_vec:9.3}  {candle:9.3}  {of_rust:6.0}%  {of_vec:5.0}%")
}
