//! The gradients of generated entry points, on every device, against finite differences of the same source in `f64`.

use std::cell::Cell;

use kernova::{Result, Tensor};
use test_support::devices::devices;

const THREADS: usize = 37;
const SUMS: usize = 3;
const BOUND: usize = 4;

type Plain = fn(&[f64], &[[f64; 2]], &[u32], usize, f64, &mut [f64], &[Atomic<f64>]);
type Gradients = fn([&Tensor<f32>; 5], &Tensor<u32>, usize, f32) -> Result<[Tensor<f32>; 4]>;

struct Case {
    seed: u64,
    plain: Plain,
    gradients: Gradients,
}

thread_local!(static THREAD: Cell<usize> = const { Cell::new(0) });

fn global_id() -> usize {
    THREAD.get()
}

#[derive(Default)]
struct Atomic<T>(Cell<T>);

#[allow(dead_code)]
impl Atomic<f64> {
    fn fetch_add(&self, term: f64) {
        self.0.set(self.0.get() + term);
    }

    fn fetch_sub(&self, term: f64) {
        self.fetch_add(-term);
    }
}

include!(concat!(env!("OUT_DIR"), "/gradients.rs"));

/// `inputs` are `a`, `b`, `s` and the first contents of `out`.
fn loss(case: &Case, inputs: &[Vec<f64>; 4], ids: &[u32], weights: &[Vec<f64>; 2]) -> f64 {
    let (mut out, sums) = (inputs[3].clone(), <[Atomic<f64>; SUMS]>::default());
    for thread in 0..THREADS {
        THREAD.set(thread);
        (case.plain)(&inputs[0], inputs[1].as_chunks().0, ids, BOUND, inputs[2][0], &mut out, &sums);
    }
    out.into_iter().chain(sums.map(|sum| sum.0.get())).zip(weights.iter().flatten()).map(|(output, weight)| output * weight).sum()
}

#[test]
fn gradients_agree_with_finite_differences() {
    for case in CASES {
        let mut random = kernova_fuzz::Random::new(case.seed);
        let mut numbers = |len| Vec::from_iter((0..len).map(|_| random.below(1 << 20) as f64 / f64::from(1 << 19) - 1.0));
        let (inputs, weights) = ([THREADS, 2 * THREADS, 1, 2 * THREADS].map(&mut numbers), [2 * THREADS, SUMS].map(&mut numbers));
        let ids = Vec::from_iter((0..11).map(|_| random.below(THREADS) as u32));
        let slope = |input: usize, at: usize| {
            let [below, above] = [-1e-7, 1e-7].map(|step| {
                let mut moved = inputs.clone();
                moved[input][at] += step;
                loss(case, &moved, &ids, &weights)
            });
            (above - below) / 2e-7
        };
        let expected = Vec::from_iter((0..4).map(|input| Vec::from_iter((0..inputs[input].len()).map(|at| slope(input, at)))));
        let largest = expected.iter().flatten().fold(1.0, |most: f64, slope| most.max(slope.abs()));
        for device in devices() {
            let upload = |numbers: &[f64], shape: &[usize]| Tensor::from_vec(&device, numbers.iter().map(|&number| number as f32).collect(), shape).unwrap();
            let [a, out, of_out, of_sums] = [&inputs[0], &inputs[3], &weights[0], &weights[1]].map(|numbers| upload(numbers, &[numbers.len()]));
            let (b, ids) = (upload(&inputs[1], &[THREADS, 2]), Tensor::from_slice(&device, &ids, [ids.len()]).unwrap());
            let found = (case.gradients)([&a, &b, &out, &of_out, &of_sums], &ids, BOUND, inputs[2][0] as f32).unwrap();
            for (input, (found, expected)) in found.iter().zip(&expected).enumerate() {
                for (at, (found, expected)) in found.to_vec().unwrap().into_iter().zip(expected).enumerate() {
                    let (seed, error) = (case.seed, (f64::from(found) - expected).abs());
                    assert!(error <= 1e-3 * expected.abs() + 2e-5 * largest, "seed {seed}: slope {at} of input {input} is {found}, not {expected}");
                }
            }
        }
    }
}
