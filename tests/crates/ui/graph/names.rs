use kernova::prelude::*;

graph! {
    fn outer_product(a: f32[I], b: f32[J]) -> f32[I, J] { a + b }
    fn sum_of_one_factor(a: f32[I, K], b: f32[J]) -> f32[I, J] { (a * b).sum(K) }
    fn extra_name(x: f32[B, D]) -> f32[B] { x }
    fn missing_name(x: f32[B, D]) -> f32[B, D] { x.sum(D) }
    fn other_name(x: f32[A], y: &mut f32[B]) { *y = x; }
    fn reduced_twice(x: f32[B, D]) -> f32[B] { x.sum(D).sum(D) }
    fn named_twice(x: f32[B, D]) -> f32[B] { x.sum(D, D) }
    fn unknown_name(x: f32[B, D]) -> f32[B] { x.sum(E) }
    fn not_a_name(x: f32[B, D]) -> f32[B] { x.sum(1) }
    fn twice_in_a_value(x: f32[A, B]) -> f32[A, B] { x.rename(A, B) }
    fn no_size(x: f32[N]) -> f32[Out] { x }
    fn no_leading_shape(x: f32[N]) -> f32[.., N] { x }
    fn several_for_one(x: f32[..]) -> f32[..] { x.softmax(..) }
    fn fixed_sizes(x: f32[A = 2], y: f32[B = 3]) -> f32[B] { x.rename(A, B) + y }
    fn size_from_data(x: u32[]) -> u32[N] { let N = dim(x); N.index() }
    fn dimension_as_value(x: f32[N]) -> f32[N] { x / N }
    fn elementwise_max(x: f32[N]) -> f32[] { x.max(N) }
    fn unknown_method(x: f32[V]) -> f32[V] { x.topk(V, 40) }
    fn misspelt_method(x: f32[V]) -> f32[V] { x.sofmax(V) }
}

fn main() {
    // A graph with a mistake still has its launcher.
    let x = Tensor::<f32>::zeros(&Device::cpu(), [1, 1]).unwrap();
    let _: kernova::Result<Tensor<f32>> = extra_name(&x);
}
