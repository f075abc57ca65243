use kernova::prelude::*;

#[kernel]
fn factorial(n: u32) -> u32 { if n == 0 { 1 } else { n * factorial(n - 1) } }

#[kernel]
fn clear(y: &mut [f32]) { y[global_id()] = 0.0; }

#[kernel]
fn scale<T: Float>(y: &mut [T]) { y[global_id()] *= T::ONE; }

// It adds no error of its own.
#[kernel]
fn uses_a_broken_function(y: &mut [u32]) { y[0] = factorial(3); }

mod hides_a_built_in {
    use kernova::prelude::*;

    fn global_id() -> usize { 0 }

    #[kernel]
    pub fn fill(y: &mut [f32]) { y[global_id()] = 1.0; }
}

#[kernel]
fn one() -> f32 { 1.0 }

const A: &str = kernova::wgsl_source!(scale);
const B: &str = kernova::cuda_source!(clear::<f32>);
const C: &str = kernova::cuda_source!(one);
const D: &str = kernova::plan!(clear);

fn main() {}
