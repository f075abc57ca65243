//! A fused bias, GELU and residual, against the same function in a loop under rayon.

use kernova::Result;
use kernova::prelude::*;
use rayon::prelude::*;

use crate::compare::{assert_close, compare, numbers};

const SIDE: usize = 4096;

#[kernel]
fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
}

#[kernel]
fn by_element(x: &[f32], bias: &[f32], residual: &[f32], y: &mut [f32]) {
    let i = global_id();
    y[i] = gelu(x[i] + bias[i % bias.len()]) + residual[i];
}

graph! {
    fn fused(x: f32[Rows, D], bias: f32[D], residual: f32[Rows, D]) -> f32[Rows, D] {
        gelu(x + bias) + residual
    }
}

fn plain(x: &[f32], bias: &[f32], residual: &[f32], y: &mut [f32]) {
    let rows = y.par_chunks_mut(bias.len()).zip(x.par_chunks(bias.len())).zip(residual.par_chunks(bias.len()));
    rows.for_each(|((y, x), residual)| {
        for (((y, x), bias), residual) in y.iter_mut().zip(x).zip(bias).zip(residual) {
            *y = gelu(x + bias) + residual;
        }
    });
}

pub fn run(device: &Device) -> Result<()> {
    let host = [numbers(SIDE * SIDE, 1), numbers(SIDE, 2), numbers(SIDE * SIDE, 3)];
    let x = Tensor::from_slice(device, &host[0], [SIDE, SIDE])?;
    let bias = Tensor::from_slice(device, &host[1], [SIDE])?;
    let residual = Tensor::from_slice(device, &host[2], [SIDE, SIDE])?;
    let (mut y, mut expected) = (Tensor::zeros(device, [SIDE, SIDE])?, vec![0.0; SIDE * SIDE]);

    plain(&host[0], &host[1], &host[2], &mut expected);
    by_element(&x, &bias, &residual, &mut y)?;
    assert_close(&y.to_vec()?, &expected, 1e-5);
    assert_close(&fused(&x, &bias, &residual)?.to_vec()?, &expected, 1e-5);

    compare(
        "bias + tanh-GELU + residual, 4096 x 4096",
        1,
        &mut [
            ("plain Rust under rayon", &mut || {
                plain(&host[0], &host[1], &host[2], &mut expected);
                Ok(())
            }),
            ("graph!", &mut || fused(&x, &bias, &residual).map(drop)),
            ("#[kernel]", &mut || by_element(&x, &bias, &residual, &mut y)),
        ],
    )
}
