//! Twenty steps of each optimizer, and gradient clipping, against PyTorch.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::optim::*;

use crate::devices::devices;
use crate::fixture::{Case, on_every_device, vector};

on_every_device!(sgd[f64], adam[f64], rmsprop[f64], adagrad[f64], clipping[f16, f64]);

/// Halfway through, the state moves to a new optimizer, which must carry on as the old one would.
fn check_steps<T: Float>(device: &Device, name: &str, options: impl Algorithm, buffers: &[&str]) -> Result<()> {
    let (steps, case) = (Case::<T>::new(device, "steps"), Case::<T>::new(device, name));
    let (mut params, grads) = ([steps.get("start")], steps.get("grads"));
    let mut optimizer = Optimizer::new(&params, options)?;
    for step in 0..20 {
        if step == 10 {
            let state = optimizer.state_dict()?;
            optimizer = Optimizer::new(&params, options)?;
            optimizer.load_state_dict(&state)?;
        }
        let launches = device.stats().launches;
        optimizer.step(&mut params, &[grads.view(step..=step)?.reshape([7])?])?;
        assert_eq!(device.stats().launches, launches + 1);
    }
    let state = optimizer.state_dict()?;
    assert_eq!(state.step, 20);
    buffers.iter().try_for_each(|buffer| case.check(buffer, &state.buffers[&format!("0.{buffer}")]))?;
    case.check("out", &params[0])
}

fn sgd<T: Float>(device: &Device) -> Result<()> {
    let (plain, buffers) = (SgdOptions::default(), &["momentum_buffer"]);
    check_steps::<T>(device, "sgd", plain, &[])?;
    check_steps::<T>(device, "sgd_up", plain.lr(0.1).weight_decay(0.1).maximize(true), &[])?;
    check_steps::<T>(device, "momentum_up", plain.lr(0.05).momentum(0.9).maximize(true), buffers)?;
    check_steps::<T>(device, "sgd_decay", plain.lr(0.1).weight_decay(0.1), &[])?;
    check_steps::<T>(device, "momentum", plain.lr(0.05).momentum(0.9).dampening(0.2).weight_decay(0.1), buffers)?;
    check_steps::<T>(device, "nesterov", plain.lr(0.05).momentum(0.9).nesterov(true), buffers)
}

fn adam<T: Float>(device: &Device) -> Result<()> {
    let (adam, adamw, buffers) = (AdamOptions::default(), AdamWOptions::default(), &["exp_avg", "exp_avg_sq"]);
    check_steps::<T>(device, "adam", adam, buffers)?;
    check_steps::<T>(device, "adam_tuned", adam.lr(0.1).betas((0.0, 0.9)).eps(0.01).weight_decay(0.1), buffers)?;
    check_steps::<T>(device, "adam_up", adam.lr(0.1).weight_decay(0.1).maximize(true), buffers)?;
    check_steps::<T>(device, "amsgrad", adam.lr(0.1).betas((0.9, 0.5)).amsgrad(true), &["max_exp_avg_sq"])?;
    check_steps::<T>(device, "adamw_up", adamw.lr(0.1).betas((0.9, 0.5)).amsgrad(true).maximize(true), buffers)?;
    check_steps::<T>(device, "adamw", adamw, buffers)?;
    check_steps::<T>(device, "adamw_tuned", adamw.lr(0.1).weight_decay(0.1), buffers)
}

fn rmsprop<T: Float>(device: &Device) -> Result<()> {
    let plain = RmsPropOptions::default();
    check_steps::<T>(device, "rmsprop", plain, &["square_avg"])?;
    check_steps::<T>(device, "rmsprop_up", plain.maximize(true), &["square_avg"])?;
    check_steps::<T>(device, "rmsprop_momentum_up", plain.momentum(0.5).maximize(true), &["momentum_buffer"])?;
    check_steps::<T>(device, "rmsprop_momentum", plain.momentum(0.5).weight_decay(0.1), &["momentum_buffer"])?;
    check_steps::<T>(device, "rmsprop_centered", plain.alpha(0.9).eps(0.01).centered(true), &["square_avg", "grad_avg"])
}

fn adagrad<T: Float>(device: &Device) -> Result<()> {
    let plain = AdagradOptions::default();
    let tuned = plain.lr(0.1).lr_decay(0.05).weight_decay(0.1).initial_accumulator_value(1.0);
    check_steps::<T>(device, "adagrad", plain, &["sum"])?;
    check_steps::<T>(device, "adagrad_up", plain.weight_decay(0.1).maximize(true), &["sum"])?;
    check_steps::<T>(device, "adagrad_tuned", tuned, &["sum"])
}

fn clipping<T: Float>(device: &Device) -> Result<()> {
    let case = Case::<T>::new(device, "clip_value");
    let mut grads = case.arguments::<2>();
    clip_grad_value(&mut grads, 0.75)?;
    case.check_gradients(grads)?;
    for (name, max_norm) in [("clip_norm", 1.5), ("clip_nothing", 100.0)] {
        let mut grads = Case::<T>::new(device, name).arguments::<2>();
        Case::<f32>::new(device, name).check("out", &clip_grad_norm(&mut grads, max_norm)?)?;
        let widen = |grad: Tensor<T>| grad.to_vec().unwrap().into_iter().map(T::to_f64);
        let expected = ["d0", "d1"].map(|grad| Case::<T>::new(device, name).values(grad)).concat();
        let slack = if size_of::<T>() == 8 { 6e-10 } else { 1e-6 };
        for (actual, expected) in grads.into_iter().flat_map(widen).zip(expected) {
            let rounding = (T::from_f64(expected).to_f64() - expected).abs();
            assert!((actual - expected).abs() <= rounding + slack, "{name}: {actual} is not {expected}");
        }
    }
    Ok(())
}

#[test]
fn a_new_learning_rate_applies_to_every_parameter() -> Result<()> {
    for device in devices() {
        let (mut first, mut second) = (vector(&device, &[1.0f32, 2.0]), vector(&device, &[3.0]));
        let mut sgd = Sgd::new(&[&first, &second], SgdOptions::default())?;
        sgd.set_lr(0.5)?;
        sgd.step(&mut [&mut first, &mut second], &[vector(&device, &[1.0, 1.0]), vector(&device, &[-2.0])])?;
        assert_eq!((first.to_vec()?, second.to_vec()?, sgd.options().lr), (vec![0.5, 1.5], vec![4.0], 0.5));
    }
    Ok(())
}

#[test]
fn an_f64_step_has_its_rate_in_f64() -> Result<()> {
    for device in devices().filter(|device| device.info().features.f64) {
        let mut params = [vector(&device, &[1.0f64])];
        Sgd::new(&params, SgdOptions::default().lr(0.1))?.step(&mut params, &[vector(&device, &[1.0])])?;
        assert_eq!(params[0].to_vec()?, [0.9]);
    }
    Ok(())
}

#[test]
fn f32_steps_and_norms_take_either_kind_of_scalar_and_need_no_f64() -> Result<()> {
    let Some(device) = crate::devices::baseline() else { return Ok(()) };
    let (mut params, mut grads) = ([vector(&device, &[1.0f32])], [vector(&device, &[4.0f32])]);
    clip_grad_value(&mut grads, 2.0f32)?;
    assert_eq!(clip_grad_norm(&mut grads, 8.0f64)?.to_vec()?, [2.0]);
    Sgd::new(&params, SgdOptions::default().lr(0.25))?.step(&mut params, &grads)?;
    assert_eq!(params[0].to_vec()?, [0.5]);
    assert_eq!(kernova_kernels::nn::rms_norm(&grads[0], &params[0], 12.0f32)?.to_vec()?, [0.25]);
    Ok(())
}
