//! The fixed cost of a launch: kernels with next to nothing to do, against rayon with as little.

use kernova::Result;
use kernova::prelude::*;
use rayon::prelude::*;

use crate::compare::compare;

const LEN: usize = 16;

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] += a * x[global_id()];
}

#[kernel(groups = 1, group_size = LEN)]
fn add_count(y: &mut [u32]) {
    y[local_id()] += group_sum(1u32);
}

pub fn run(device: &Device) -> Result<()> {
    let (mut y, mut z, mut host) = (Tensor::zeros(device, [LEN])?, Tensor::zeros(device, [LEN])?, [0f32; LEN]);
    let x = Tensor::from_slice(device, &[1.0; LEN], [LEN])?;
    saxpy(2.0, &x, &mut y)?;
    add_count(&mut z)?;
    assert_eq!((y.to_vec()?, z.to_vec()?), (vec![2.0; LEN], vec![LEN as u32; LEN]));

    compare(
        "a launch of 16 threads",
        2000,
        &mut [
            ("rayon", &mut || {
                host.par_iter_mut().for_each(|y| *y += 2.0);
                Ok(())
            }),
            ("saxpy", &mut || saxpy(2.0, &x, &mut y)),
            ("with a group_sum", &mut || add_count(&mut z)),
        ],
    )
}
