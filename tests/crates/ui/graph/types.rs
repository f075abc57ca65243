use kernova::prelude::*;

const COUNT: u32 = 3;

graph! {
    fn integer_meets_float(x: f32[N]) -> f32[N] { x / N.len() }
    fn two_float_tensors(x: f16[N], y: f32[N]) -> f32[N] { x + y }
    fn float_literal(x: u32[N]) -> u32[N] { x * 0.5 }
    fn large_literal(x: u8[N]) -> u8[N] { x + 256 }
    fn wrong_result(x: f32[N]) -> f64[N] { x }
    fn sum_of_bytes(x: u8[N]) -> u8[] { x.sum() }
    fn mean_of_integers(x: i32[N]) -> i32[] { x.mean() }
    fn any_of_floats(x: f32[N]) -> u8[] { x.any() as u8 }
    fn float_ids(x: f32[N], ids: f32[K]) -> f32[K] { x.gather(N, ids) }
    fn condition(x: f32[N]) -> f32[N] { if x { x } else { 0.0 } }
    fn counts(x: f32[N]) -> usize[N] { x as u32 }
    fn unknown_type(x: real[N]) -> f32[N] { x }
    fn needs_float<T: Element>(x: T[N]) -> T[N] { x.exp() }
    fn habit(x: f32[M, K], y: f32[K, N]) -> f32[M, N] { x.matmul(y) }
    fn unknown_method(x: f32[N]) -> f32[N] { x.gelu() }
    fn unknown_value(x: f32[N]) -> f32[N] { x + bias }
    fn untyped_constants(x: f32[N]) -> f32[N] { x + (COUNT * COUNT) as f32 }
    fn result_count(x: f32[N]) -> (f32[N], f32[N]) { x }
}

fn main() {}
