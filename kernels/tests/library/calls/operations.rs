//! The calls that `ops` answers.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::ops;

use super::Call;

pub fn call<T: Float>(call: &mut Call<T>) -> Result<bool> {
    let (x, other) = (|| call.tensor("input"), || call.tensor("other"));
    let dims = || Vec::from_iter(call.list("dim").into_iter().flatten());
    let keepdim = || call.flag("keepdim").unwrap_or(false);
    let result = match call.name {
        "add" => ops::add(&x(), &other())?,
        "sub" => ops::sub(&x(), &other())?,
        "mul" => ops::mul(&x(), &other())?,
        "div" => ops::div(&x(), &other())?,
        "matmul" => ops::matmul(&x(), &other())?,
        "bmm" => ops::bmm(&x(), &other())?,
        "exp" => ops::exp(&x())?,
        "log" => ops::log(&x())?,
        "sqrt" => ops::sqrt(&x())?,
        "clone" => ops::copy(&x())?,
        "sum" => ops::sum_dims(&x(), &dims(), keepdim())?,
        "mean" => ops::mean_dims(&x(), &dims(), keepdim())?,
        "amax" | "max" => ops::max_dims(&x(), &dims(), keepdim())?,
        "transpose" => ops::transpose(&x(), call.integer("dim0").unwrap(), call.integer("dim1").unwrap())?,
        "broadcast_to" => ops::broadcast_to(&x(), call.sizes("size"))?,
        "masked_select" => ops::compact(&x(), &call.mask("mask"))?,
        "full" => {
            assert_eq!(call.text("dtype"), Some("torch.float32"));
            ops::full(call.device, call.sizes("size"), T::from_f64(call.number("fill_value").unwrap()))?
        }
        "fill" => {
            let mut x = x();
            ops::fill(&mut x, T::from_f64(call.number("value").unwrap()))?;
            x
        }
        "argmax" => return argmax(call, 0).map(|()| true),
        "cat" => return cat(call).map(|()| true),
        "sort" | "topk" => return order(call).map(|()| true),
        _ => return Ok(false),
    };
    if call.name == "max" {
        argmax(call, 1)?;
    }
    call.result(result).map(|()| true)
}

fn argmax<T: Float>(call: &mut Call<T>, position: usize) -> Result<()> {
    let indices = match call.integer("dim") {
        Some(dim) => ops::argmax_dim(&call.tensor("input"), dim, call.flag("keepdim").unwrap_or(false))?,
        None => ops::argmax(&call.tensor("input"))?,
    };
    call.indices(position, &indices)
}

fn cat<T: Float>(call: &mut Call<T>) -> Result<()> {
    let parts = call.get("tensors").unwrap().as_array().unwrap();
    let (parts, dim) =
        (Vec::from_iter(parts.iter().map(|it| call.convert(it, T::from_f64))), call.integer("dim").unwrap_or(0));
    let joined = ops::cat(&parts, dim)?;
    let axis = dim.rem_euclid(joined.shape().len() as isize) as usize;
    let sizes = Vec::from_iter(parts.iter().map(|part| part.shape().get(axis).copied().unwrap_or(0)));
    for (at, grad) in ops::split(&call.grad::<T>(), &sizes, dim)?.into_iter().enumerate() {
        call.gradients([&format!("tensors {at}")], [grad.reshape(parts[at].shape())?])?;
    }
    call.result(joined)
}

/// Our order is always stable and sorted, which PyTorch allows whatever `stable` and `sorted` say.
fn order<T: Float>(call: &mut Call<T>) -> Result<()> {
    let (x, _) = (call.tensor("input"), [call.flag("stable"), call.flag("sorted")]);
    let (rank, mut axes) = (x.shape().len(), Vec::from_iter(0..x.shape().len()));
    let dim = call.integer("dim").unwrap_or(-1);
    if rank > 0 {
        axes.swap(dim.rem_euclid(rank as isize) as usize, rank - 1);
    }
    let (values, indices) = match call.integer("k") {
        Some(k) => ops::topk(&x.permute(&axes)?, k as usize)?,
        None => ops::sort(&x.permute(&axes)?, call.flag("descending").unwrap_or(false))?,
    };
    call.output("result 0", &values.permute(&axes)?)?;
    call.indices(1, &indices.permute(&axes)?)
}
