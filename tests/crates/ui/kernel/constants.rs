use kernova::prelude::*;

const HALF: f32 = 0.5;
const HUGE: usize = 1 << 40;
const NO_THREADS: usize = 0;
const POINTS: [(f32, f32); 1] = [(1.0, 2.0)];
#[allow(non_upper_case_globals)]
const limit: u32 = 3;

#[kernel]
fn type_not_fixed(y: &mut [u32]) { y[0] = (HALF * HALF) as u32; }

#[kernel]
fn too_large(y: &mut [u32]) { y[HUGE] = 1; }

#[kernel(group_size = NO_THREADS)]
fn empty_group(y: &mut [u32]) { y[0] = 1; }

#[kernel]
fn field_of_an_entry(y: &mut [f32]) { for point in POINTS { y[0] = point.0; } }

#[kernel]
fn looks_like_a_binding(n: u32) -> u32 { match n { limit => 1, _ => 2 } }

#[kernel]
fn depends_on_a_type<T>(_: T) -> usize { const { size_of::<T>() } }

fn main() {}
