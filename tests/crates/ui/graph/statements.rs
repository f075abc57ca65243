use kernova::prelude::*;

graph! {
    fn not_mutable(x: f32[N]) { *x += 1.0; }
    fn no_star(x: &mut f32[N]) { x = x + 1.0; }
    fn change_in_a_branch(x: &mut f32[N], flag: bool) { if flag { *x += 1.0; } else { } }
    fn no_else(x: f32[N]) -> f32[N] { if x > 0.0 { x } }
    fn unused_value(x: f32[N]) -> f32[N] { x + 1.0; }
    fn looping(x: f32[N]) -> f32[N] { for _ in 0..3 {} x }
    fn indexing(x: f32[N]) -> f32[] { x[0] }
    fn untyped_zeros(x: f32[N]) -> f32[N] { x + zeros() }
    fn arguments(x: f32[V]) -> f32[] { x.gather(V) }
    fn broken_body(x: f32[N]) -> f32[N] { x + }
    fn twice_in_a_type(x: f32[N, N]) -> f32[N] { x }
    fn literal_axis(x: f32[N, 3]) -> f32[N] { x }
    fn borrowed(x: &f32[N]) -> f32[N] { x }
    fn scalar_result(x: f32[N]) -> f32 { x.sum() }
    fn unbounded<T>(x: T[N]) -> T[N] { x }
    struct NoFunction {}

    #[max_stages(1)]
    fn two_stages(x: f32[R, C]) -> f32[C] {
        let rows = x.sum(C);
        (x / rows).amax(R)
    }
}

fn main() {}
