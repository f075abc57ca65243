use kernova::prelude::*;

#[kernel]
trait Shape {}

#[kernel]
const SIZE: usize = 4;

struct Filter;

#[kernel]
impl Filter {}

impl Filter {
    #[kernel]
    fn method(&self) -> f32 { 1.0 }
}

#[kernel]
#[repr(packed)]
struct Packed { x: f32 }

#[kernel]
fn no_tensor(x: f32) { assert!(x > 0.0); }

#[kernel(threads = 1)]
fn writes_a_scalar(x: &[f32], total: &mut f32) { *total = x[0]; }

#[kernel]
fn takes_a_closure(f: impl Fn(f32) -> f32, y: &mut [f32]) { y[0] = f(1.0); }

#[kernel(threads = 1)]
fn takes_a_tensor(x: &Tensor<f32>, y: &mut [f32]) { y[0] = x.len() as f32; }

#[kernel]
fn takes_text(name: &str, y: &mut [f32]) { y[0] = 1.0; println!("{name}"); }

#[kernel]
async fn waits(x: f32) -> f32 { x }

#[kernel]
fn has_an_item(x: f32) -> f32 { fn half() -> f32 { 0.5 } x * half() }

#[kernel]
fn has_a_cfg(mut x: f32) -> f32 { x += 1.0; #[cfg(unix)] { x += 1.0; } x }

fn main() {}
