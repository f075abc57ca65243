use kernova::prelude::*;

#[kernel]
fn line(x: f32) -> f32 { x }

#[kernel]
fn calls_it(y: &mut [f32]) { y[0] = line(1.0); }

fn main() {}
