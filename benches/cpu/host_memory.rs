//! Launches on vectors against launches on tensors.

use kernova::prelude::*;
use kernova::{Result, View, ViewMut};

use crate::compare::{compare, numbers};

#[kernel]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    y[global_id()] += a * x[global_id()];
}

#[kernel]
fn blur_by_index(width: usize, image: &[f32], out: &mut [f32]) {
    let i = global_id();
    out[i] = image[i] + image[(i + width).min(image.len() - 1)];
}

#[kernel]
fn blur(image: &NdSlice<f32, 2>, out: &mut NdSlice<f32, 2>) {
    let [row, column] = global_index();
    out[[row, column]] = image[[row, column]] + image[[(row + 1).min(image.shape()[0] - 1), column]];
}

graph! {
    fn swiglu(gate: f32[N], up: f32[N]) -> f32[N] {
        gate / (1.0 + (-gate).exp()) * up
    }

    fn swiglu_into(gate: f32[N], up: f32[N], y: &mut f32[N]) {
        *y = gate / (1.0 + (-gate).exp()) * up;
    }
}

pub fn run(device: &Device) -> Result<()> {
    for (side, calls) in [(4, 2000), (128, 500), (1024, 20), (4096, 2)] {
        let len = side * side;
        let (a, b, mut c) = (numbers(len, 1), numbers(len, 2), vec![0.0; len]);
        let (x, z, mut y) = (
            Tensor::from_slice(device, &a, [len])?,
            Tensor::from_slice(device, &b, [len])?,
            Tensor::zeros(device, [len])?,
        );
        saxpy(2.0, &x, &mut y)?;
        saxpy(2.0, &a, &mut c)?;
        assert!(y.as_slice()? == c && swiglu(&x, &z)?.as_slice()? == swiglu(&a, &b)?.as_slice()?);
        compare(
            &format!("saxpy of {len}"),
            calls,
            &mut [("tensors", &mut || saxpy(2.0, &x, &mut y)), ("vectors", &mut || saxpy(2.0, &a, &mut c))],
        )?;
        compare(
            &format!("SwiGLU of {len}"),
            calls,
            &mut [
                ("tensors", &mut || swiglu_into(&x, &z, &mut y)),
                ("vectors", &mut || swiglu_into(&a, &b, &mut c)),
                ("tensors, to a new one", &mut || swiglu(&x, &z).map(drop)),
                ("vectors, to a new tensor", &mut || swiglu(&a, &b).map(drop)),
                ("vectors, to a new vector", &mut || swiglu(&a, &b)?.into_vec().map(drop)),
            ],
        )?;
        let (image, mut out) =
            (View::from_slice(x.as_slice()?, [side, side])?, ViewMut::from_slice(&mut c, [side, side])?);
        let mut whole = Tensor::zeros(device, [side, side])?;
        compare(
            &format!("a blur of {side} x {side}"),
            calls,
            &mut [
                ("slices", &mut || blur_by_index(side, &x, &mut y)),
                ("NdSlice", &mut || blur(&image, &mut whole)),
                ("NdSlice, all but a column", &mut || blur(&image.narrow(1, 1..)?, &mut out.narrow_mut(1, 1..)?)),
            ],
        )?;
    }
    Ok(())
}
