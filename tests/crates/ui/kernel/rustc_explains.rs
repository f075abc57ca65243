use kernova::prelude::*;

#[kernel]
fn mismatched(x: &[u32], y: &mut [f32]) { y[0] = x[0]; }

#[kernel]
fn read_only(x: &[f32], y: &mut [f32]) { x[0] = y[0]; }

#[kernel]
fn misspelt_method(y: &mut [f32]) { y[0] = y[0].sqr(); }

#[kernel]
fn misspelt_name(y: &mut [f32]) { let index = global_id(); y[index] = y[indx]; }

fn caller(x: &Tensor<u32>, y: &mut Tensor<f32>) -> kernova::Result<()> { mismatched(x, y) }

fn main() {}
