//! What bounds checks cost: saxpy as it is, against saxpy with `get_unchecked`.

use std::cell::RefCell;

use kernova::Result;
use kernova::prelude::*;

use crate::compare::{compare, numbers};

#[kernel]
fn checked(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] += a * x[i];
}

#[kernel]
fn unchecked(a: f32, x: &[f32], y: &mut [f32]) {
    let i = global_id();
    // SAFETY: there is a thread for each element of `y`, and `run` makes `x` as long.
    unsafe { *y.get_unchecked_mut(i) += a * *x.get_unchecked(i) };
}

pub fn run(device: &Device) -> Result<()> {
    for (len, calls, place) in [(1 << 14, 2000, "in cache"), (1 << 24, 2, "in memory")] {
        let x = Tensor::from_slice(device, &numbers(len, 1), [len])?;
        let mut y = Tensor::zeros(device, [len])?;
        checked(2.0, &x, &mut y)?;
        unchecked(-1.0, &x, &mut y)?;
        assert!(y.to_vec()? == x.to_vec()?);

        // Where the tensors lie matters more than the code does, so both sides use the same ones.
        let y = RefCell::new(y);
        compare(
            &format!("saxpy, {len} elements ({place})"),
            calls,
            &mut [
                ("get_unchecked", &mut || unchecked(-1.0, &x, &mut *y.borrow_mut())),
                ("with its default checks", &mut || checked(1.0, &x, &mut *y.borrow_mut())),
            ],
        )?;
    }
    Ok(())
}
