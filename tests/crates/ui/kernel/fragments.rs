use kernova::prelude::*;

#[kernel(groups = 1, group_size = 32)]
fn in_a_branch(x: &mut [f32]) {
    if local_id() == 0 {
        Fragment::zeros().store(x, 16);
    }
}

#[kernel(groups = 1, group_size = 32)]
fn a_slice_for_each_thread(x: &[f32], y: &mut [f32]) {
    Fragment::load(&x[local_id()..], 16).store(y, 16);
}

#[kernel(groups = 1, group_size = 32)]
fn a_function_for_each_thread(y: &mut [f32]) {
    let own = subgroup_lane() as f32;
    Fragment::<f32>::zeros().map(|value| value + own).store(y, 16);
}

#[kernel(groups = 1, group_size = 48)]
fn a_partial_subgroup(y: &mut [f32]) {
    Fragment::zeros().store(y, 16);
}

#[kernel(groups = 1, group_size = 32)]
fn a_threads_own_array(y: &mut [f32]) {
    let own = [y[0]; 256];
    Fragment::load(&own, 16).store(y, 16);
}

#[kernel(groups = 1, group_size = 64)]
fn only_one_subgroup(y: &mut [f32]) {
    if subgroup_id() == 0 {
        Fragment::zeros().store(y, 16);
    }
}

#[kernel(groups = 1, group_size = 32)]
fn in_shared_memory(y: &mut [f32]) {
    let fragments = shared::<[Fragment<f32>; 2]>();
    fragments[0].store(y, 16);
}

#[kernel(groups = 1, group_size = 32)]
fn shuffled(y: &mut [f32]) {
    subgroup_shuffle(Fragment::load(y, 16), 0).store(y, 16);
}

#[kernel]
fn no_groups(y: &mut [f32]) {
    Fragment::zeros().store(y, 16);
}

fn main() {}
