//! Classifies a picture with a ResNet.

mod model;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use checkpoint::Result;
use image::imageops::FilterType;
use kernova::prelude::*;
use kernova_kernels::nn;
use model::Model;

const USAGE: &str = "\
Usage: resnet [OPTIONS] PICTURE

  --model NAME     timm's ResNet-18 or ResNet-34: a folder, or a repository on the Hugging Face Hub
                   [timm/resnet18.a1_in1k]
  --labels NAME    a model whose config.json names the classes [microsoft/resnet-50]
  --logits FILE    also write the logits there, as little-endian f32

PICTURE is a PNG or JPEG file. KERNOVA_DEVICE picks the device.";

/// How timm prepares a picture for these models.
const SIZE: u32 = 224;
const SHORT_SIDE: u32 = 235;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

fn main() -> ExitCode {
    match classify() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn classify() -> Result<()> {
    let mut given = pico_args::Arguments::from_env();
    let model: String = given.opt_value_from_str("--model")?.unwrap_or_else(|| "timm/resnet18.a1_in1k".to_owned());
    let labels: String = given.opt_value_from_str("--labels")?.unwrap_or_else(|| "microsoft/resnet-50".to_owned());
    let logits_file: Option<PathBuf> = given.opt_value_from_str("--logits")?;
    let picture = match &given.finish()[..] {
        [picture] if !picture.to_string_lossy().starts_with('-') => PathBuf::from(picture),
        _ => return Err(USAGE.into()),
    };

    let pixels = read_picture(&picture).map_err(|error| format!("cannot read {}: {error}", picture.display()))?;
    let device = Device::best()?;
    let model = Model::load(&device, &model)?;
    let started = Instant::now();
    let logits = model.forward(&Tensor::from_slice(&device, &pixels, [1, 3, SIZE as usize, SIZE as usize])?)?;
    let mut chances: Vec<(usize, f32)> = nn::softmax(&logits)?.to_vec()?.into_iter().enumerate().collect();
    eprintln!("{:.2?} on {device}", started.elapsed());

    // timm's own files do not name the classes. Their numbers still tell something.
    let names = checkpoint::config(&labels).inspect_err(|error| eprintln!("no names: {error}")).unwrap_or_default();
    chances.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (class, chance) in chances.into_iter().take(5) {
        let name = names["id2label"][class.to_string()].as_str().unwrap_or_default();
        println!("{:5.1}%  {class:>3}  {name}", 100.0 * chance);
    }
    logits_file.map_or(Ok(()), |path| checkpoint::write_floats(&path, &logits.to_vec()?))
}

/// The middle of the picture, scaled and normalised, one channel after another.
fn read_picture(path: &Path) -> Result<Vec<f32>> {
    let picture = image::ImageReader::open(path)?.with_guessed_format()?.decode()?;
    let side = picture.width().min(picture.height());
    let square = picture.crop_imm((picture.width() - side) / 2, (picture.height() - side) / 2, side, side);
    let margin = (SHORT_SIDE - SIZE).div_ceil(2);
    let scaled = square.resize_exact(SHORT_SIDE, SHORT_SIDE, FilterType::CatmullRom);
    let middle = &scaled.crop_imm(margin, margin, SIZE, SIZE).into_rgb8();
    let channel = |c: usize| middle.pixels().map(move |pixel| (f32::from(pixel[c]) / 255.0 - MEAN[c]) / DEVIATION[c]);
    Ok((0..3).flat_map(channel).collect())
}
