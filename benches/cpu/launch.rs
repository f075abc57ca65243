//! The fixed cost of a launch: kernels with next to nothing to do, against rayon with as little.

use kernova::Result;
use kernova::prelude::*;
use rayon::prelude::*;

use crate::compare::compare;

const LEN: usize = 64;

#[kernel]
fn increment(y: &mut [u32]) {
    y[global_id()] += 1;
}

#[kernel(groups = 1, group_size = LEN)]
fn add_count(y: &mut [u32]) {
    y[local_id()] += group_sum(1u32);
}

pub fn run(device: &Device) -> Result<()> {
    let (mut y, mut z, mut host) = (Tensor::zeros(device, [LEN])?, Tensor::zeros(device, [LEN])?, [0u32; LEN]);
    increment(&mut y)?;
    add_count(&mut z)?;
    assert_eq!((y.to_vec()?, z.to_vec()?), (vec![1; LEN], vec![LEN as u32; LEN]));

    compare(
        "a launch of 64 threads",
        2000,
        &mut [
            ("rayon", &mut || {
                host.par_iter_mut().for_each(|y| *y += 1);
                Ok(())
            }),
            ("element by element", &mut || increment(&mut y)),
            ("with a group_sum", &mut || add_count(&mut z)),
        ],
    )
}
