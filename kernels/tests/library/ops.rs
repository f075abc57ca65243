//! `ops` against PyTorch.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::ops;

use crate::devices::devices;
use crate::fixture::{Case, on_every_device, vector};

on_every_device! {
    sums_broadcast,
    other_operators_broadcast,
    functions_of_each_element [bf16],
    layouts_change,
    sums_and_means [f16, f64],
    maxima_and_their_first_positions,
    products_of_any_rank [f16],
}

type Operator<T> = fn(&Tensor<T>, &Tensor<T>) -> Result<Tensor<T>>;

fn check_broadcasts<T: Float>(device: &Device, name: &str, operator: Operator<T>) -> Result<()> {
    for shapes in ["same", "ones", "bias", "number", "outer", "channels", "five_axes"] {
        let case = Case::new(device, format!("{name}_{shapes}"));
        case.check("out", &operator(&case.get("0"), &case.get("1"))?)?;
    }
    Ok(())
}

fn sums_broadcast<T: Float>(device: &Device) -> Result<()> {
    check_broadcasts::<T>(device, "add", ops::add)
}

fn other_operators_broadcast<T: Float>(device: &Device) -> Result<()> {
    check_broadcasts::<T>(device, "sub", ops::sub)?;
    check_broadcasts::<T>(device, "mul", ops::mul)?;
    check_broadcasts::<T>(device, "div", ops::div)
}

fn check_unary<T: Float>(
    device: &Device,
    name: &str,
    function: impl Fn(&Tensor<T>) -> Result<Tensor<T>>,
) -> Result<()> {
    let case = Case::new(device, name);
    case.check("out", &function(&case.get("0"))?)
}

fn functions_of_each_element<T: Float>(device: &Device) -> Result<()> {
    check_unary(device, "add_scalar", |x| ops::add_scalar(x, T::from_f32(1.5)))?;
    check_unary(device, "mul_scalar", |x| ops::mul_scalar(x, T::from_f32(-0.75)))?;
    check_unary::<T>(device, "exp", ops::exp)?;
    check_unary::<T>(device, "log", ops::log)?;
    check_unary::<T>(device, "sqrt", ops::sqrt)?;
    check_unary(device, "powf", |x| ops::powf(x, T::from_f32(1.5)))?;
    check_unary(device, "cube", |x| ops::powf(x, T::from_f32(3.0)))
}

fn layouts_change<T: Float>(device: &Device) -> Result<()> {
    for (first, second) in [(0, 2), (-1, -2), (0, 3)] {
        check_unary::<T>(device, &format!("transpose_{first}_{second}"), |x| ops::transpose(x, first, second))?;
    }
    check_unary::<T>(device, "broadcast_to", |x| ops::broadcast_to(x, [2, 3, 4]))
}

fn sums_and_means<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "reduce");
    let x = case.get("0");
    case.check("sum", &ops::sum(&x)?)?;
    case.check("mean", &ops::mean(&x)?)?;
    for dim in [0, 1, -1] {
        case.check(&format!("sum_{dim}"), &ops::sum_dim(&x, dim, dim == 1)?)?;
        case.check(&format!("mean_{dim}"), &ops::mean_dim(&x, dim, dim == 1)?)?;
    }
    Ok(())
}

fn maxima_and_their_first_positions<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "reduce");
    let x = case.get("0");
    case.check("amax", &ops::max(&x)?)?;
    case.check_ids("argmax", &ops::argmax(&x)?)?;
    for dim in [0, 1, -1] {
        case.check(&format!("amax_{dim}"), &ops::max_dim(&x, dim, dim == 1)?)?;
        case.check_ids(&format!("argmax_{dim}"), &ops::argmax_dim(&x, dim, dim == 1)?)?;
    }
    Ok(())
}

fn products_of_any_rank<T: Float>(device: &Device) -> Result<()> {
    for shapes in ["matrices", "vectors", "row", "column", "tall", "batches", "stretched", "row_by_batch", "no_depth"] {
        let case = Case::<T>::new(device, format!("matmul_{shapes}"));
        case.check("out", &ops::matmul(&case.get("0"), &case.get("1"))?)?;
    }
    Ok(())
}

#[test]
fn a_copy_is_independent_of_its_source() -> Result<()> {
    for device in devices() {
        let mut x = ops::full(&device, [3], 2.0f32)?;
        let copy = ops::copy(&x)?;
        ops::fill(&mut x.view_mut(1..)?, 7.0)?;
        assert_eq!((x.to_vec()?, copy.to_vec()?), (vec![2.0, 7.0, 7.0], vec![2.0; 3]));
    }
    Ok(())
}

#[test]
fn casts_round_to_nearest() -> Result<()> {
    let values = [1.0f32 / 7.0, -2049.0, 65519.0, 65520.0, 0.0];
    for device in devices() {
        let half = ops::cast::<f32, f16>(&vector(&device, &values))?;
        assert_eq!(half.to_vec()?, values.map(f16::from_f32));
        let brain = ops::cast::<f16, bf16>(&half)?;
        assert_eq!(brain.to_vec()?, values.map(|value| bf16::from_f32(f16::from_f32(value).to_f32())));
    }
    Ok(())
}
