use kernova::prelude::*;

#[kernel]
fn fast_exp(x: f32) -> f32 { f32::from_bits((12102203.0 * x + 1064866805.0) as u32) }

#[kernel]
fn one_slope(x: f32, _: f32) -> f32 { x }

#[kernel(derivative = one_slope)]
fn two_floats(x: f32, y: f32) -> f32 { x * y }

#[kernel]
fn compound(x: &[f32], y: &mut [f32]) {
    for factor in x {
        y[global_id()] *= factor;
    }
}

#[kernel(groups = 1, group_size = 8)]
fn together(x: &[f32], y: &mut [f32]) { y[local_id()] = group_sum(x[local_id()]); }

#[kernel(threads = x.len())]
fn peak(x: &[f32], y: &[Atomic<f32>]) { y[0].fetch_max(x[global_id()]); }

#[kernel(threads = x.len())]
fn queue(x: &[f32], next: &[Atomic<u32>], y: &mut [f32]) { y[next[0].fetch_add(1) as usize] = x[global_id()]; }

graph! {
    fn through_bits(x: f32[N]) -> f32[N] { (x * fast_exp(x)).sum().grad(x) }

    fn bits_in_the_graph(x: f32[N]) -> f32[N] { (x + x.to_bits() as f32).sum().grad(x) }

    #[differentiable]
    fn open_loop(x: f32[N]) -> f32[N] { let mut y = x; compound(x, &mut y); y }

    #[differentiable]
    fn group(x: f32[N]) -> f32[N] { let mut y = x; together(x, &mut y); y }

    #[differentiable]
    fn maximum(x: f32[N]) -> f32[N] { let mut y = x; peak(x, &mut y); y }

    #[differentiable]
    fn unordered(x: f32[N]) -> f32[N] { let mut y = x; let mut next: u32[] = zeros(); queue(x, &mut next, &mut y); y }

    #[differentiable]
    fn updates(x: &mut f32[N]) -> f32[N] { x }

    fn transposed(upstream: f32[A, B], x: f32[A, B]) -> f32[B, A] { upstream }

    #[backward(transposed)]
    fn mismatched(x: f32[I, J]) -> f32[I, J] { x }

    fn looping(x: f32[N]) -> f32[N] { for _ in 0..3 {} x }

    struct Layer { weight: f32[Out, In] }

    struct Plain { rate: f32 }

    fn whole(layer: Layer) -> f32[Out, In] { layer * 2.0 }

    fn misspelt(layer: Layer) -> f32[Out, In] { layer.wieght }

    fn one_name(layer: Layer[Out]) -> f32[Out] { 0.0 }
}

fn main() {}
