//! All the state of a training run, and the file that holds it.

use std::path::Path;

use kernova::prelude::*;
use kernova::{SafetensorsReader, SafetensorsWriter};
use kernova_kernels::amp::{self, GradScaler, GradScalerOptions, ScalerState};
use kernova_kernels::optim::{AdamW, AdamWOptions, StateDict};

use crate::Result;
use crate::model::{self, Model};

#[cfg(feature = "half")]
type Real = f16;
#[cfg(not(feature = "half"))]
type Real = f32;

pub struct Trainer {
    /// The steps so far, with those that the scaler skipped.
    pub step: u32,
    masters: Model<f32>,
    /// The masters, rounded.
    working: Model<Real>,
    optimizer: AdamW<f32>,
    scaler: GradScaler,
}

impl Trainer {
    pub fn new(device: &Device, masters: Model<f32>, rate: f64) -> Result<Trainer> {
        let heads = masters.2.norm.len() / model::HEAD_WIDTH;
        let working = model::new(device, [masters.1.len(), heads, masters.0.positions.shape().first().copied().unwrap_or(0)])?;
        let optimizer = AdamW::new(&masters.tensors(), AdamWOptions::default().lr(rate))?;
        Ok(Trainer { step: 0, masters, working, optimizer, scaler: GradScaler::new(device, GradScalerOptions::default())? })
    }

    pub fn context(&self) -> usize {
        self.working.0.positions.shape()[0]
    }

    /// Gives the loss. The batch depends only on the step, so a run that resumes needs no generator's state.
    pub fn train(&mut self, text: &[u8], batch: usize) -> Result<f32> {
        let (context, device) = (self.context(), self.scaler.scale().device());
        let starts = (0..batch).map(|row| (u128::from(self.step) * batch as u128 + row as u128) * 2_654_435_761 % (text.len() - context) as u128);
        let [given, next] = [0, 1].map(|by| Vec::from_iter(starts.clone().flat_map(|start| &text[start as usize + by..][..context]).copied()));
        let (given, next) = (Tensor::from_vec(device, given, [batch, context])?, Tensor::from_vec(device, next, [batch, context])?);

        amp::copy_weights(&mut self.working.tensors_mut(), &self.masters.tensors())?;
        let (loss, scaled) = model::gradients(&self.working, &given, &next, self.scaler.scale())?;
        let gradients = self.scaler.unscale(&scaled.tensors())?;
        self.scaler.step(&mut self.optimizer, &mut self.masters.tensors_mut(), &gradients)?;
        self.scaler.update()?;
        self.step += 1;
        Ok(loss.item()?)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let (mut file, optimizer, scaler) = (SafetensorsWriter::new(), self.optimizer.state_dict()?, self.scaler.state_dict()?);
        file.add_all("embedding", &self.masters.0)?;
        file.add_all("blocks", &self.masters.1)?;
        file.add_all("head", &self.masters.2)?;
        file.add_all("optimizer", &optimizer.buffers)?;
        file.add("scale", &[scaler.scale])?;
        file.add("steps", &[self.step, optimizer.step, scaler.good_steps])?;
        Ok(file.save(path)?)
    }

    pub fn load(device: &Device, path: &Path, rate: f64) -> Result<Trainer> {
        let (file, mut optimizer) = (SafetensorsReader::open(path)?, StateDict::default());
        let masters = (file.load_all(device, "embedding")?, file.load_all(device, "blocks")?, file.load_all(device, "head")?);
        let (mut trainer, good_steps) = (Trainer::new(device, masters, rate)?, file.load::<u32>(device, "steps")?.to_vec()?);
        let &[step, updates, good_steps] = &good_steps[..] else { return Err(format!("{} is no checkpoint of this program", path.display()).into()) };
        (trainer.step, optimizer.step, optimizer.buffers) = (step, updates, file.load_all(device, "optimizer")?);
        trainer.optimizer.load_state_dict(&optimizer)?;
        trainer.scaler.load_state_dict(ScalerState { scale: file.load(device, "scale")?.item()?, good_steps })?;
        Ok(trainer)
    }
}

#[test]
fn a_run_learns_and_resumes_bit_for_bit() {
    let (device, folder, text) = (Device::cpu(), tempfile::tempdir().unwrap(), b"abcab cabc abbc ".repeat(9));
    let paths = ["middle", "straight", "resumed"].map(|name| folder.path().join(name));
    let mut straight = Trainer::new(&device, model::new(&device, [2, 1, 4]).unwrap(), 0.003).unwrap();
    let first = [0; 2].map(|_| straight.train(&text, 2).unwrap())[0];
    straight.save(&paths[0]).unwrap();
    let resumed = Trainer::load(&device, &paths[0], 0.003).unwrap();
    for (mut trainer, path) in [straight, resumed].into_iter().zip(&paths[1..]) {
        assert!([0; 2].map(|_| trainer.train(&text, 2).unwrap())[1] < first - 0.5);
        trainer.save(path).unwrap();
    }
    assert!(std::fs::read(&paths[1]).unwrap() == std::fs::read(&paths[2]).unwrap());
}
