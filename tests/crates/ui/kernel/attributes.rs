use kernova::prelude::*;

#[kernel(thread = 4)]
fn unknown(y: &mut [f32]) { y[0] = 1.0; }

#[kernel(threads = 4, groups = 1)]
fn both(y: &mut [f32]) { y[0] = 1.0; }

#[kernel(threads = 4, threads = 5)]
fn twice(y: &mut [f32]) { y[0] = 1.0; }

#[kernel(threads = 4)]
fn function_with_a_grid(x: f32) -> f32 { x }

#[kernel(helper)]
struct NoHelper;

#[kernel(group_size = n)]
fn size_from_a_parameter(n: usize, y: &mut [f32]) { y[n] = 1.0; }

#[kernel(group_size = [64, 32])]
fn too_many_threads(y: &mut [f32]) { y[0] = 1.0; }

#[kernel(group_size = [1, 1, 1, 1])]
fn too_many_axes(y: &mut [f32]) { y[0] = 1.0; }

#[kernel]
fn no_grid(x: &[f32]) { assert!(x[0] > 0.0); }

#[kernel]
fn atomic_without_a_grid(x: &[u32], total: &[Atomic<u32>]) { total[0].fetch_add(x[global_id()]); }

#[kernel]
fn barrier_without_groups(y: &mut [f32]) { y[0] = 1.0; barrier(); }

fn main() {}
