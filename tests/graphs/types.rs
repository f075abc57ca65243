//! Element types, literals, scalars and constants.

use kernova::prelude::*;

use crate::api::{layer_norm, layer_norm_f64, swish, swish_f64};
use crate::data::*;
use crate::matmul::matmul;

const SCALE: f32 = 1.5;
const WIDTH: usize = 2;
const OFFSET: i32 = -3;

#[kernel]
fn repeated_square<const TIMES: u32>(mut x: f32) -> f32 {
    for _ in 0..TIMES {
        x *= x;
    }
    x
}

graph! {
    fn rounds_only_where_asked(x: f16[N]) -> (f32[N], f32[N], f16[N]) {
        let seventh = x / 7.0;
        (seventh as f16 as f32, seventh as f32, swish(x + 2048.0 - 2048.0))
    }

    fn across_stages(x: f16[R, C]) -> f16[C] {
        let large = (x * 60_000.0).sum(C);
        (x * large).sum(R) / 60_000.0
    }

    fn literals(x: f32[N], bytes: u8[N], flag: bool) -> (f32[N], u8[N], i32[N]) {
        let half = 1.0 / 2.0;
        let sign = if x < 0.0 || !flag { -1.0 } else { 1.0 };
        (x * half * sign + 2 + 4.0.sqrt(), bytes * 2 + 200, (bytes as i32 - 128) >> 1 | 1)
    }

    pub fn constants<T: Float, const POWER: u32>(x: T[N, Pair = WIDTH], shift: T) -> (T[N, Pair], i32[N]) {
        let squared = repeated_square::<POWER>(x) * SCALE + shift + POWER as T;
        (squared + std::f32::consts::PI + WIDTH as T, N.index() as i32 + OFFSET)
    }

    fn sum_of_any<T: Element>(x: T[A, B]) -> (T[B, A], T[A]) {
        (x + x, x.sum(B))
    }
}

#[test]
fn halves_round_only_at_casts_and_at_the_end() {
    for device in crate::devices() {
        let (rounded, unrounded, last) = rounds_only_where_asked(&tensor(&device, &[f16::ONE], &[1])).unwrap();
        assert_eq!(download(&rounded), [0.142_822_265_625]);
        assert_within(&download(&unrounded), &[1.0 / 7.0], 1e-7);
        assert_eq!(last.to_vec().unwrap(), [f16::from_f64(swish_f64(1.0))]);
        // The temporary between the stages is far beyond the largest `f16`.
        assert_eq!(download(&across_stages(&tensor(&device, &[f16::ONE; 15], &[3, 5])).unwrap()), [15.0; 5]);
    }
}

fn check_instance<T: Float>(device: &Device, tolerance: f64) {
    let exact = |seed, shape: &[usize]| {
        let tensor = upload::<T>(device, &noise(seed, shape.iter().product()), shape);
        (download(&tensor), tensor)
    };
    for len in [24, 35] {
        let (x, gamma, beta, w) = (exact(1, &[11, len]), exact(2, &[len]), exact(3, &[len]), exact(4, &[len, 9]));
        let expected = layer_norm_f64(&x.0, &gamma.0, &beta.0, 0.5);
        assert_within(&download(&layer_norm(&x.1, &gamma.1, &beta.1, 0.5).unwrap()), &expected, tolerance);
        let expected = table([11, 9], |[i, j]| sum(len, |k| x.0[i * len + k] * w.0[k * 9 + j]));
        assert_within(&download(&matmul(&x.1, &w.1).unwrap()), &expected, tolerance);
    }
}

#[test]
fn one_graph_serves_each_float_type() {
    for device in crate::devices() {
        check_instance::<f16>(&device, 5e-4);
        check_instance::<bf16>(&device, 4e-3);
        if device.info().features.f64 {
            check_instance::<f64>(&device, 1e-13);
        }
    }
}

#[test]
fn literals_take_the_type_of_their_use() {
    for device in crate::devices() {
        let found = literals(&tensor(&device, &[-2.0, 6.0], &[2]), &tensor(&device, &[3, 250], &[2]), true).unwrap();
        assert_eq!(found.0.to_vec().unwrap(), [5.0, 7.0]);
        assert_eq!(found.1.to_vec().unwrap(), [206, 188]);
        assert_eq!(found.2.to_vec().unwrap(), [-63, 61]);
    }
}

#[test]
fn constants_and_const_parameters_work() {
    for device in crate::devices() {
        let (y, positions) = constants::<f32, 2>(&tensor(&device, &[1.0, 2.0, 0.0, -1.0], &[2, 2]), 10.0).unwrap();
        assert_close(&y, &[1.5, 24.0, 0.0, 1.5].map(|value| value + 14.0 + std::f64::consts::PI));
        assert_eq!(positions.to_vec().unwrap(), [-3, -2]);
        let error = constants::<f32, 2>(&tensor(&device, &[1.0; 3], &[1, 3]), 0.0).unwrap_err().to_string();
        assert_eq!(error, "constants: dimension `Pair` is 3 in `x`, but its declaration needs 2");
    }
}

#[test]
fn any_element_can_be_moved_and_added() {
    for device in crate::devices() {
        let (doubled, sums) = sum_of_any(&tensor(&device, &[1, -2, 3, 4], &[2, 2])).unwrap();
        assert_eq!((doubled.to_vec().unwrap(), sums.to_vec().unwrap()), (vec![2, 6, -4, 8], vec![-1, 7]));
    }
}
