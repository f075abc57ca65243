use kernova::prelude::*;

const HALF: usize = 16;

#[kernel(groups = 1, group_size = 3 * HALF)]
fn a_partial_subgroup(y: &mut [f32]) {
    Fragment::zeros().store(y, 16);
}

#[kernel(groups = 1, group_size = 64)]
fn half_a_subgroup(y: &mut [f32]) {
    Fragment::zeros().store(&mut y[local_id() / HALF * 256..], 16);
}

fn main() {
    a_partial_subgroup(&mut [0.0; 256]).unwrap();
    half_a_subgroup(&mut [0.0; 1024]).unwrap();
}
