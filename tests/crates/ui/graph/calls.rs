use kernova::prelude::*;

#[kernel]
fn double(x: &[f32], y: &mut [f32]) {
    y[global_id()] = 2.0 * x[global_id()];
}

#[kernel]
fn half(len: u32) -> u32 {
    len / 2
}

graph! {
    fn product(a: f32[M, K], b: f32[K, N]) -> f32[M, N] { (a * b).sum(K) }
    fn halve(x: f32[N]) -> f32[Out] { let Out = dim(N.len() / 2); x.gather(N, Out.index()) }

    fn transposed(x: f32[B, In], w: f32[Out, In]) -> f32[B, Out] { product(x, w) }
    fn wrong_rank(x: f32[In], w: f32[In, Out]) -> f32[Out] { product(x, w) }
    fn wrong_count(x: f32[B, In]) -> f32[B, In] { product(x) }
    fn result_has_a_name_twice(x: f32[A, B], y: f32[B, A]) -> f32[A] { product(x, y) }
    fn callees_name(x: f32[N]) -> f32[] { halve(x).sum(Out) }
    fn function_in_a_size(x: f32[N]) -> f32[Out] { let Out = dim(half(N.len())); x.gather(N, Out.index()) }
    fn output_not_mutable(x: f32[N]) -> f32[N] { let y: f32[N] = zeros(); double(x, &mut y); y }

    fn gradient_of_many(x: f32[N]) -> f32[N] { (x * x).grad(x) }
    fn no_path(x: f32[N], y: f32[N]) -> f32[N] { (x * y.detach()).sum().grad(y) }
    fn through_an_entry_point(x: f32[N]) -> f32[N] {
        let mut y: f32[N] = zeros();
        double(x, &mut y);
        (x * y).sum().grad(x)
    }
}

fn main() {}
