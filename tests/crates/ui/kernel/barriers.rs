use kernova::prelude::*;

#[kernel(groups = 1, group_size = 256)]
fn only_the_first_threads(y: &mut [f32]) {
    if local_id() < 64 {
        barrier();
    }
    y[local_id()] = 1.0;
}

#[kernel(groups = 1, group_size = 256)]
fn after_an_early_return(x: &[f32], y: &mut [f32]) {
    if global_id() >= x.len() {
        return;
    }
    y[global_id()] = group_sum(x[global_id()]);
}

#[kernel]
fn total(value: f32) -> f32 {
    subgroup_sum(value)
}

#[kernel(groups = 1, group_size = 256)]
fn in_a_callee_in_a_varying_loop(y: &mut [f32]) {
    for i in (local_id()..y.len()).step_by(256) {
        y[i] = total(y[i]);
    }
}

#[kernel(groups = 1, group_size = 256)]
fn under_a_shared_flag(y: &mut [f32]) {
    let mut go = shared::<[bool; 1]>();
    go[0] = y[0] > 0.0;
    while go[0] {
        barrier();
    }
}

#[kernel(groups = 1, group_size = 256)]
fn declares_in_a_varying_loop(y: &mut [u32]) {
    for i in (local_id()..y.len()).step_by(256) {
        let mut seen = shared::<[u32; 256]>();
        seen[local_id()] += 1;
        y[i] = seen[local_id()];
    }
}

fn main() {}
