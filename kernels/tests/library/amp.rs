//! The loss scaler and master weights.

use kernova::Result;
use kernova::prelude::*;
use kernova_kernels::amp::{self, GradScaler, GradScalerOptions};
use kernova_kernels::optim::*;

use crate::devices::devices;
use crate::fixture::{Case, vector};

#[test]
fn scaled_steps_with_overflows_match_pytorch() -> Result<()> {
    for device in devices() {
        let case = Case::<f32>::new(&device, "scaler");
        let mut params = [Case::<f32>::new(&device, "steps").get("start")];
        let mut adamw = AdamW::new(&params, AdamWOptions::default().lr(0.1))?;
        let mut scaler = GradScaler::new(&device, GradScalerOptions::default().init_scale(1024.0).growth_interval(3))?;
        let mut scale = 1024.0;
        for (grad, &expected) in case.values("grads").chunks(7).zip(case.values("scales")) {
            let scaled: Vec<f16> = grad.iter().map(|grad| f16::from_f64(grad * scale)).collect();
            let grads = scaler.unscale(&[vector(&device, &scaled)])?;
            scaler.step(&mut adamw, &mut params, &grads)?;
            scaler.update()?;
            scale = scaler.scale().to_vec()?[0].into();
            assert_eq!(scale, expected);
        }
        let state = adamw.state_dict()?;
        assert_eq!([f64::from(state.step)], case.values("step"));
        case.check("exp_avg_sq", &state.buffers["0.exp_avg_sq"])?;
        case.check("out", &params[0])?;
    }
    Ok(())
}

fn check_skips(device: &Device, options: impl Algorithm) -> Result<()> {
    let mut params = [vector(device, &[1.0f32, 2.0]), vector(device, &[3.0])];
    let mut optimizer = Optimizer::new(&params, options)?;
    let mut scaler = GradScaler::new(device, GradScalerOptions::default())?;
    let mut snapshots = Vec::new();
    // Only the last gradient overflows, and the first parameter must not move either.
    for last in [5000.0, f32::INFINITY] {
        let grads = scaler.unscale(&[vector(device, &[7000.0, -9000.0]), vector(device, &[last])])?;
        scaler.step(&mut optimizer, &mut params, &grads)?;
        scaler.update()?;
        let state = optimizer.state_dict()?;
        let all = params.iter().chain(state.buffers.values()).map(Tensor::to_vec).collect::<Result<Vec<_>>>()?;
        snapshots.push((state.step, all));
    }
    assert_ne!(snapshots[0].1[0], [1.0, 2.0]);
    assert_eq!(snapshots[0], snapshots[1]);
    assert_eq!(scaler.scale().to_vec()?, [32768.0]);
    Ok(())
}

#[test]
fn an_overflow_changes_no_weight_and_no_state() -> Result<()> {
    for device in devices() {
        check_skips(&device, SgdOptions::default())?;
        check_skips(&device, SgdOptions::default().momentum(0.9))?;
        check_skips(&device, AdamWOptions::default())?;
        check_skips(&device, RmsPropOptions::default())?;
        check_skips(&device, RmsPropOptions::default().centered(true).momentum(0.9))?;
        check_skips(&device, AdagradOptions::default())?;
    }
    Ok(())
}

#[test]
fn the_scale_doubles_after_two_thousand_good_steps() -> Result<()> {
    let device = Device::cpu();
    let (mut scaler, grads) = (GradScaler::new(&device, GradScalerOptions::default())?, [vector(&device, &[1.0f32])]);
    for _ in 0..2000 {
        assert_eq!(scaler.scale().to_vec()?, [65536.0]);
        scaler.unscale(&grads)?;
        scaler.update()?;
    }
    assert_eq!(scaler.scale().to_vec()?, [131072.0]);
    Ok(())
}

#[test]
fn masters_gather_updates_that_a_half_would_lose() -> Result<()> {
    for device in devices() {
        let mut weights = [vector(&device, &[bf16::ONE; 3])];
        let mut masters = amp::master_weights(&weights)?;
        let mut sgd = Sgd::new(&masters, SgdOptions::default().lr(1.0 / 1024.0))?;
        for _ in 0..16 {
            sgd.step(&mut masters, &[vector(&device, &[-1.0, 0.0, 1.0])])?;
            amp::copy_weights(&mut weights, &masters)?;
        }
        assert_eq!(weights[0].to_vec()?, [1.015625, 1.0, 0.984375].map(bf16::from_f32));
    }
    Ok(())
}
