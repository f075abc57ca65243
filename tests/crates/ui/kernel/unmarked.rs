use kernova::prelude::*;

fn plain(x: f32) -> f32 { x }

#[kernel]
fn calls_unmarked(y: &mut [f32]) { y[0] = plain(1.0); }

fn main() {}
