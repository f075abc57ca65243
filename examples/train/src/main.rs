//! Trains a small convolutional network with AdamW, in mixed precision, and plots the loss.

mod data;
mod network;
mod plot;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use data::Pictures;
use kernova::prelude::*;
use kernova_kernels::amp::{self, GradScaler, GradScalerOptions};
use kernova_kernels::optim::{AdamW, AdamWOptions, clip_grad_norm};
use network::Network;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
Usage: train [OPTIONS] [IMAGES LABELS]

  --epochs N    how often to go through the pictures [10]
  --batch N     the pictures in one step [32]
  --lr RATE     the first learning rate, which falls to zero [0.01]
  --seed N      the seed for the weights and the order [0]

IMAGES and LABELS are files in MNIST's format, gzipped or not. Without them, it draws shapes.
A fifth of the pictures is held out. KERNOVA_DEVICE picks the device.";

struct Settings {
    epochs: usize,
    batch: usize,
    lr: f64,
    seed: u32,
}

fn main() -> ExitCode {
    match arguments().and_then(|(pictures, settings)| train(&pictures, &settings)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn arguments() -> Result<(Pictures, Settings)> {
    let mut given = pico_args::Arguments::from_env();
    let settings = Settings {
        epochs: given.opt_value_from_str("--epochs")?.unwrap_or(10),
        batch: given.opt_value_from_str("--batch")?.unwrap_or(32),
        lr: given.opt_value_from_str("--lr")?.unwrap_or(0.01),
        seed: given.opt_value_from_str("--seed")?.unwrap_or(0),
    };
    match &Vec::from_iter(given.finish().into_iter().map(PathBuf::from))[..] {
        _ if settings.epochs == 0 || settings.batch == 0 => Err("--epochs and --batch must be at least 1".into()),
        [] => Ok((Pictures::shapes(2000, settings.seed), settings)),
        [images, labels] if !images.to_string_lossy().starts_with('-') => {
            Ok((Pictures::read(images, labels)?, settings))
        }
        _ => Err(USAGE.into()),
    }
}

fn train(pictures: &Pictures, &Settings { epochs, batch, lr, seed }: &Settings) -> Result<()> {
    let device = Device::best()?;
    let mut order: Vec<usize> = (0..pictures.count()).collect();
    data::shuffle(&mut order, seed, 0);
    let (held_out, training) = order.split_at_mut(pictures.count() / 5);
    println!("training on {} pictures, with {} held out, on {device}", training.len(), held_out.len());

    let mut network = Network::new(&device, pictures, seed)?;
    let mut masters = amp::master_weights(&network.weights)?;
    let mut adamw = AdamW::new(&masters, AdamWOptions::default().lr(lr))?;
    let mut scaler = GradScaler::new(&device, GradScalerOptions::default())?;
    let steps = training.len().div_ceil(batch);
    let (mut curve, started) = (Vec::new(), Instant::now());

    for epoch in 0..epochs {
        data::shuffle(training, seed, epoch as u32 + 1);
        // The losses stay on the device until the epoch ends, so no step waits for it.
        let mut losses = Tensor::zeros(&device, [steps])?;
        for (step, picks) in training.chunks(batch).enumerate() {
            eprint!("\repoch {} of {epochs}, step {} of {steps} ", epoch + 1, step + 1);
            adamw.set_lr(lr * (1.0 - (epoch * steps + step) as f64 / (epochs * steps) as f64))?;
            let (x, labels) = pictures.batch(&device, picks)?;
            let (loss, grads) = network.gradients(&x, &labels, scaler.scale())?;
            losses.view_mut(step..=step)?.copy_from(&loss)?;

            let mut grads = scaler.unscale(&grads)?;
            clip_grad_norm(&mut grads, 1.0)?;
            scaler.step(&mut adamw, &mut masters, &grads)?;
            scaler.update()?;
            amp::copy_weights(&mut network.weights, &masters)?;
        }
        let losses = losses.to_vec()?;
        let (loss, scale) = (losses.iter().sum::<f32>() / steps as f32, scaler.scale().to_vec()?[0]);
        let accuracy = 100.0 * accuracy(&device, &network, pictures, held_out)?;
        eprint!("\r");
        println!("epoch {:>2}: loss {loss:.4}, held-out accuracy {accuracy:.1}%, loss scale {scale}", epoch + 1);
        curve.extend(losses);
    }
    let skipped = curve.len() - adamw.state_dict()?.step as usize;
    println!("{} steps in {:.1?}; {skipped} overflowed and were skipped\n", curve.len(), started.elapsed());
    print!("{}", plot::losses(&curve));
    Ok(())
}

fn accuracy(device: &Device, network: &Network, pictures: &Pictures, picks: &[usize]) -> Result<f32> {
    let mut correct = Tensor::zeros(device, [])?;
    for picks in picks.chunks(256) {
        let (x, labels) = pictures.batch(device, picks)?;
        network.add_correct(&mut correct, &x, &labels)?;
    }
    Ok(correct.to_vec()?[0] as f32 / picks.len() as f32)
}
