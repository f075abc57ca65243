//! Each generated graph gives what the naive evaluator gives, on every device.

#[path = "../../support/devices.rs"]
mod devices;

use kernova::prelude::*;
use kernova_random_graphs::evaluate::{Extents, Inputs, axis, evaluate};
use kernova_random_graphs::program::{PARAMS, Program, Random, Step};
use kernova_random_graphs::source;

type Launcher = fn(&mut [Tensor<f32>; PARAMS.len()], &Tensor<u32>) -> kernova::Result<Vec<Tensor<f32>>>;

#[kernel]
fn swish(x: f32) -> f32 {
    x / (1.0 + (-x).exp())
}

/// Thin products and scalar accesses; then tiles, and vectors along some axes.
const SIZES: [Extents; 3] = [[2, 5, 1, 1, 3], [9, 12, 10, 10, 3], [4, 17, 8, 8, 3]];

fn inputs(seed: u64, sizes: Extents) -> Inputs {
    let mut random = Random::new(!seed);
    let params = PARAMS.map(|(_, axes)| {
        let len = axes.chars().map(|dim| sizes[axis(dim)]).product();
        (0..len).map(|_| random.below(1 << 20) as f64 / f64::from(1 << 19) - 1.0).collect()
    });
    Inputs { sizes, params: params.into(), ids: (0..sizes[0]).map(|_| random.below(sizes[1]) as u32).collect() }
}

fn check(seed: u64, launcher: Launcher) {
    let program = Program::new(seed);
    // The evaluator repeats the program for each element of a gradient.
    let has_gradient = program.steps.iter().any(|step| matches!(step.0, Step::Gradient(..)));
    let larger = if has_gradient { [9, 4, 3, 3, 3] } else { SIZES[1 + seed as usize % 2] };
    let cases = [SIZES[0], larger].map(|sizes| inputs(seed, sizes)).map(|inputs| (evaluate(&program, &inputs), inputs));
    for device in devices::devices() {
        for (expected, inputs) in &cases {
            let mut params = std::array::from_fn(|param| {
                let shape: Vec<usize> = PARAMS[param].1.chars().map(|dim| inputs.sizes[axis(dim)]).collect();
                let values: Vec<f32> = inputs.params[param].iter().map(|&value| value as f32).collect();
                Tensor::from_slice(&device, &values, shape).unwrap()
            });
            let results =
                launcher(&mut params, &Tensor::from_slice(&device, &inputs.ids, [inputs.ids.len()]).unwrap()).unwrap();
            let pairs = results.iter().chain(&params).zip(expected.results.iter().chain(&expected.params));
            for (output, (found, wanted)) in pairs.enumerate() {
                let found = found.to_vec().unwrap();
                let is_close =
                    |(found, wanted): (&f32, &f64)| (f64::from(*found) - wanted).abs() <= 1e-4 * expected.magnitude;
                assert!(
                    found.len() == wanted.len() && found.iter().zip(wanted).all(is_close),
                    "output {output} for sizes {:?} is\n{found:?}, not\n{wanted:?}, in\n{}",
                    inputs.sizes,
                    source::function(&program)
                );
            }
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/graphs.rs"));
