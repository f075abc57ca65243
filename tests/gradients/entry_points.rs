//! Reverse mode through entry points. Generated kernels cover their control flow.

use kernova::glam::Vec3;
use kernova::prelude::*;
use kernova::{Error, check_gradients};

use crate::{assert_close, devices, on_cpu, random, weighted};

#[kernel]
#[derive(Clone, Copy)]
struct Spring {
    rest: f32,
    stiffness: f32,
}

#[kernel(threads = springs.len())]
fn pull(points: &[Vec3], ends: &[[u32; 2]], springs: &[Spring], forces: &[[Atomic<f32>; 3]]) {
    let ([from, to], spring) = (ends[global_id()], springs[global_id()]);
    let span = points[to as usize] - points[from as usize];
    let force = span.normalize() * (span.length() - spring.rest) * spring.stiffness;
    for (axis, part) in force.to_array().into_iter().enumerate() {
        forces[from as usize][axis].fetch_add(part);
        forces[to as usize][axis].fetch_sub(part);
    }
}

mod private {
    use kernova::prelude::*;

    const STEPS: i32 = 3;
    const WIDTH: usize = 4;

    #[kernel(groups = x.len().div_ceil(WIDTH), group_size = WIDTH)]
    pub fn iterate<const TIMES: usize>(rate: f32, x: &mut [f32]) {
        let i = group_id() * group_size() + local_id();
        if i < x.len() {
            for step in -STEPS..=STEPS {
                for _ in 0..TIMES {
                    x[i] += rate * (x[i] + step as f32).sin();
                }
            }
        }
    }
}

#[kernel]
fn smooth(image: &NdSlice<f32, 2>, weights: &[f32], out: &mut NdSlice<f32, 2>) {
    let ([row, col], [rows, cols]) = (global_index(), image.shape());
    out[[row, col]] =
        weights[0] * image[[row, (col + 1) % cols]] + weights[1] * image[[(row + 1).min(rows - 1), col]].powi(2);
}

#[kernel]
fn cube<T: Float>(x: &[T], y: &mut [T]) {
    y[global_id()] = x[global_id()].powi(3);
}

#[kernel]
fn inverse(x: &[f32], ids: &[u32], y: &mut [f32]) {
    let own = x[ids[global_id()] as usize];
    let inverse = 1.0 / own;
    y[global_id()] = if own == 0.0 { own } else { own * inverse * inverse };
}

graph! {
    #[differentiable]
    fn forces(points: f32[N, Xyz], springs: f32[S, Two], ends: u32[S, Two]) -> f32[N, Xyz] {
        let mut forces: f32[N, Xyz] = zeros();
        pull(points, ends, springs, &mut forces);
        forces.tanh()
    }

    fn iterated(x: f32[N], rate: f32) -> (f32[], f32[N], f32[]) {
        let mut y = x;
        private::iterate::<2>(rate, &mut y);
        let loss = (y * y).sum();
        (loss, loss.grad(x), loss.grad(rate))
    }

    #[differentiable]
    fn smoothed(image: f32[H, W], weights: f32[K]) -> f32[H, W] {
        let mut out: f32[H, W] = zeros();
        smooth(image, weights, &mut out);
        out
    }

    fn cube_slopes<T: Float>(x: T[N]) -> T[N] {
        let mut y: T[N] = zeros();
        cube(x, &mut y);
        y.sum().grad(x)
    }

    fn inverse_slopes(x: f32[N], ids: u32[M]) -> f32[N] {
        let mut y: f32[M] = zeros();
        inverse(x, ids, &mut y);
        y.sum().grad(x)
    }
}

#[test]
fn gradients_pass_through_vectors_structs_and_atomics() {
    for device in devices() {
        let ends = Tensor::from_slice(&device, &[0, 1, 1, 2, 2, 0, 3, 0, 3, 4], [5, 2]).unwrap();
        let (inputs, upstream) =
            ((random(&device, &[5, 3], 0), random(&device, &[5, 2], 1)), random(&device, &[5, 3], 2));
        let saved = forces::forward(&inputs.0, &inputs.1, &ends).unwrap().1;
        let gradients = forces::backward(&upstream, &inputs.0, &inputs.1, &ends, saved).unwrap();
        let loss = |(points, springs): &(Tensor<f32>, Tensor<f32>)| {
            weighted(&forces(points, springs, &ends.to_device(&Device::cpu())?)?, &upstream)
        };
        check_gradients(&mut (on_cpu(&inputs.0), on_cpu(&inputs.1)), &gradients, 2e-3, loss).unwrap();
        let error = forces(&random(&device, &[5, 2], 0), &inputs.1, &ends).unwrap_err().to_string();
        assert!(error.contains("an element of `points` has 3 numbers"), "{error}");
    }
}

#[test]
fn loops_with_constant_bounds_keep_what_they_change() {
    for device in devices() {
        let mut inputs = (random(&Device::cpu(), &[10], 0), Tensor::from_slice(&Device::cpu(), &[0.25], []).unwrap());
        let (_, of_x, of_rate) = iterated(&random(&device, &[10], 0), 0.25).unwrap();
        check_gradients(&mut inputs, &(of_x, of_rate), 5e-3, |(x, rate)| {
            Ok(iterated(x, rate.item()?)?.0.item()?.into())
        })
        .unwrap();
    }
}

#[test]
fn threads_add_to_the_gradients_of_what_they_share() {
    for device in devices() {
        // On the CPU, it is large enough for several workers.
        let [rows, cols] = if device.mixes_with(&Device::cpu()) { [301, 403] } else { [5, 43] };
        let (image, weights, ones) =
            (random(&device, &[rows, cols], 0), [0.5, 0.25], Tensor::full(&device, [rows, cols], 1.0).unwrap());
        let (numbers, weights) = (image.to_vec().unwrap(), Tensor::from_slice(&device, &weights, [2]).unwrap());
        let (of_image, of_weights) =
            smoothed::backward(&ones, &image, &weights, smoothed::forward(&image, &weights).unwrap().1).unwrap();
        let readers = |at: usize| f32::from(u8::from(at >= cols) + u8::from(at >= (rows - 1) * cols));
        assert_close(&of_image, numbers.iter().enumerate().map(|(at, x)| 0.5 + 0.5 * x * readers(at)));
        let squares: f64 = numbers.iter().enumerate().map(|(at, x)| f64::from(x * x * readers(at))).sum();
        assert!((f64::from(of_weights.to_vec().unwrap()[1]) / squares - 1.0).abs() < 1e-4);
    }
}

#[test]
fn generic_entry_points_have_gradients() {
    for device in devices() {
        let slopes = cube_slopes(&Tensor::from_slice(&device, &[0.5, -2.0].map(f16::from_f32), [2]).unwrap()).unwrap();
        assert_eq!(slopes.to_vec().unwrap(), [0.75, 12.0].map(f16::from_f32));
    }
}

#[test]
fn an_untaken_branch_has_no_slope_and_a_bad_index_is_a_fault() {
    for device in devices() {
        let slopes = |ids: &[u32]| {
            inverse_slopes(&Tensor::from_slice(&device, &[0.0, 2.0], [2])?, &Tensor::from_slice(&device, ids, [3])?)?
                .to_vec()
        };
        assert_eq!(slopes(&[0, 1, 1]).unwrap(), [1.0, -0.5]);
        assert!(matches!(slopes(&[0, 2, 1]), Err(Error::Fault { .. })));
    }
}

#[kernel]
fn leave_early(x: &[f32], y: &mut [f32]) {
    'outer: for i in 0..x.len() {
        for j in 0..x.len() {
            y[global_id()] += x[i] * x[j];
            if i == global_id() && j == 1 {
                break 'outer;
            }
        }
    }
}

graph! {
    fn slopes_until_left(x: f32[N]) -> f32[N] {
        let mut y: f32[N] = zeros();
        leave_early(x, &mut y);
        y.sum().grad(x)
    }
}

#[test]
fn an_inner_loop_can_end_the_one_around_it() {
    let (x, mut expected) = ([1.0, 2.0, 4.0, 8.0], [0.0; 4]);
    // Each thread takes the pairs up to its own row's second.
    for pair in (0..4).flat_map(|thread| 0..4 * thread + 2) {
        expected[pair / 4] += x[pair % 4];
        expected[pair % 4] += x[pair / 4];
    }
    for device in devices() {
        let found = slopes_until_left(&Tensor::from_slice(&device, &x, [4]).unwrap()).unwrap();
        assert_eq!(found.to_vec().unwrap(), expected);
    }
}

#[kernel]
fn neighbours_by_weight(x: &[f32], weights: &[f32], y: &mut [f32]) {
    let i = global_id();
    for turn in 0..3 {
        for _ in 0..turn {
            if i + 3 < x.len() {
                y[i] += x[i + 3] * weights[turn];
            }
        }
    }
}

graph! {
    fn neighbours_slopes(x: f32[N], weights: f32[K]) -> (f32[N], f32[K]) {
        let mut y: f32[N] = zeros();
        neighbours_by_weight(x, weights, &mut y);
        (y.sum().grad(x), y.sum().grad(weights))
    }
}

#[test]
fn a_load_that_each_turn_repeats_gets_the_slopes_of_only_the_turns_that_reach_it() {
    let x = Vec::from_iter((0..100u8).map(f32::from));
    let (by_x, total) = (Vec::from_iter(x.iter().map(|&at| if at < 3.0 { 0.0 } else { 10.0 })), x[3..].iter().sum());
    for device in devices() {
        let [x, weights] =
            [&x[..], &[1.0, 2.0, 4.0]].map(|data| Tensor::from_slice(&device, data, [data.len()]).unwrap());
        let found = neighbours_slopes(&x, &weights).unwrap();
        assert_eq!(found.0.to_vec().unwrap(), by_x);
        assert_eq!(found.1.to_vec().unwrap(), [0.0, total, 2.0 * total]);
    }
}

/// Each thread takes as many turns as its number.
#[kernel]
fn recur(x: &[f64], y: &mut [f64]) {
    let (i, mut state, mut peak) = (global_id(), 0.5, f64::MIN);
    for &input in &x[..i] {
        state = (state + input).sin() + 0.5 * state;
        peak = peak.max(state * y[i]);
    }
    let mut three = [state, x[i], y[i]];
    three.sort_by(f64::total_cmp);
    y[i] = three[1] + x[i].powi(i as i32 % 5) + if i == 0 { 0.0 } else { peak };
}

graph! {
    fn recurred(x: f64[N]) -> (f64[], f64[N]) {
        let mut y = x.cos();
        recur(x, &mut y);
        (y.sum(), y.sum().grad(x))
    }
}

#[test]
fn a_loop_of_any_length_can_carry_variables_and_short_arrays() {
    let numbers = Vec::from_iter((0..70).map(|at| (f64::from(at) * 1.7 + 0.3).sin()));
    for device in devices().filter(|device| device.info().features.f64) {
        let mut x = Tensor::from_slice(&device, &numbers, [numbers.len()]).unwrap();
        let slopes = recurred(&x).unwrap().1;
        check_gradients(&mut x, &slopes, 1e-5, |x| Ok(recurred(x)?.0.to_vec()?[0])).unwrap();
    }
}
