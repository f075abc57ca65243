//! Rewrites that keep a body's meaning. Each is near linear, since macros run unoptimised.
//!
//! They renumber values, variables, specialization constants, messages, local arrays and tables. Inputs and buffers
//! keep their order, and no barrier, collective or check that may fail is removed where it can run.

mod fix_group_size;
mod forward;
mod lookup_table;
mod scalarize;
mod select;
mod split_variables;
mod structure;
mod sweep;
#[cfg(test)]
mod tests;
mod unroll;
mod zero_shared;

pub(crate) use scalarize::scalarize;
pub(crate) use split_variables::split_variables;
pub(crate) use zero_shared::zero_shared;

use crate::ir::{Body, Function, GroupSize, Kernel, Size, Value};

pub fn simplify(kernel: &mut Kernel) {
    fix_group_size::fix_group_size(kernel);
    let sizes = sizes(&mut kernel.group_size);
    run(&mut kernel.body, &mut [], sizes);
    unroll::unroll(&mut kernel.body, |body, turns| {
        forward::forward_unrolling(body, &mut [], turns);
        scalarize(body);
        run(body, &mut [], sizes);
    });
}

/// The first steps of [`simplify`], which keep each branch that guards some work.
pub(crate) fn propagate(kernel: &mut Kernel) {
    structure::structure(&mut kernel.body);
    forward::forward(&mut kernel.body, &mut []);
    sweep(kernel);
}

pub fn simplify_function(function: &mut Function) {
    run(&mut function.body, &mut function.results, &mut []);
}

/// Removes whatever no effect depends on.
pub fn sweep(kernel: &mut Kernel) {
    sweep::sweep(&mut kernel.body, &mut [], sizes(&mut kernel.group_size));
}

/// `results` and `sizes` refer to the body from outside, and are kept up to date.
fn run(body: &mut Body, results: &mut [Value], sizes: &mut [Size]) {
    // It reads chains as the front end writes them.
    lookup_table::lookup_table(body);
    structure::structure(body);
    forward::forward(body, results);
    // Dead statements would make branches look too big for a select.
    sweep::sweep(body, results, sizes);
    // Folded conditions expose more jumps that lead nowhere.
    let restructured = structure::structure(body);
    if select::select(body) || restructured {
        forward::forward(body, results);
        sweep::sweep(body, results, sizes);
    }
}

fn sizes(group_size: &mut GroupSize) -> &mut [Size] {
    match group_size {
        GroupSize::Fixed(sizes) => sizes,
        GroupSize::Open | GroupSize::Subgroup => &mut [],
    }
}
