//! Trains a small transformer of any depth on a text file.

mod model;
mod trainer;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};
use kernova::Device;
use trainer::Trainer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
Usage: transformer [OPTIONS] TEXT

  --steps N          the step to train up to [1000]
  --layers N         the depth [4]
  --heads N          the width, in heads of 64 [4]
  --context N        the bytes that it sees at once [256]
  --batch N          the sequences in one step [8]
  --lr RATE          AdamW's learning rate [0.001]
  --report N         how many steps lie between two lines of output [50]
  --checkpoint FILE  saves the run there every 100 steps and at the end

If the checkpoint exists the run resumes, with the model's sizes from the file. KERNOVA_DEVICE picks the device.";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let mut given = pico_args::Arguments::from_env();
    let mut count = |name, default: u16| match given.opt_value_from_str(name)?.unwrap_or(default) {
        0 => Result::Err(format!("{name} must be at least 1").into()),
        count => Ok(usize::from(count)),
    };
    let sizes = [count("--layers", 4)?, count("--heads", 4)?, count("--context", 256)?];
    let (batch, report) = (count("--batch", 8)?, count("--report", 50)? as u32);
    let (steps, rate) = (given.opt_value_from_str("--steps")?.unwrap_or(1000), given.opt_value_from_str("--lr")?.unwrap_or(0.001));
    let checkpoint: Option<PathBuf> = given.opt_value_from_str("--checkpoint")?;
    let path = match &given.finish()[..] {
        [path] if !path.to_string_lossy().starts_with('-') => PathBuf::from(path),
        _ => return Err(USAGE.into()),
    };
    let text = std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;

    let device = Device::best()?;
    let mut trainer = match checkpoint.as_ref().filter(|path| path.exists()) {
        Some(path) => Trainer::load(&device, path, rate)?,
        None => Trainer::new(&device, model::new(&device, sizes)?, rate)?,
    };
    if text.len() <= trainer.context() {
        return Err(format!("{} has {} bytes, and needs more than the context of {}", path.display(), text.len(), trainer.context()).into());
    }
    eprintln!("training on {device}, from step {}", trainer.step);
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left, loss {msg}")?;
    let bar = ProgressBar::new(u64::from(steps)).with_style(style).with_position(trainer.step.into());
    while trainer.step < steps {
        let start = Instant::now();
        let loss = trainer.train(&text, batch)?;
        bar.set_message(format!("{loss:.3}"));
        bar.inc(1);
        if trainer.step.is_multiple_of(report) {
            bar.suspend(|| println!("step {}: loss {loss:.5}, {:.1} ms", trainer.step, start.elapsed().as_secs_f64() * 1e3));
        }
        checkpoint.iter().filter(|_| trainer.step.is_multiple_of(100)).try_for_each(|path| trainer.save(path))?;
    }
    bar.finish_and_clear();
    checkpoint.iter().try_for_each(|path| trainer.save(path))
}
