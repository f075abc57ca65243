//! Blurs a picture and finds its edges, on the best device.
//!
//! ```text
//! cargo run --release --example edges -- [PICTURE [OUTPUT.png]]
//! ```

mod kernels;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use image::{DynamicImage, ImageDecoder, ImageReader};
use kernels::Size;
use kernova::prelude::*;

const USAGE: &str = "usage: edges [PICTURE [OUTPUT.png]]";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("edges: {}", error.to_string().trim_end().replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if arguments.iter().any(|argument| argument.as_os_str() == "--help" || argument.as_os_str() == "-h") {
        println!("{USAGE}\nWithout a PNG or JPEG it draws a picture. KERNOVA_DEVICE picks the device.");
        return Ok(());
    }
    let (input, output) = match &arguments[..] {
        [] => (None, Path::new("edges.png")),
        [input] => (Some(input), Path::new("edges.png")),
        [input, output] => (Some(input), output.as_path()),
        _ => return Err(USAGE.into()),
    };
    if input.is_some_and(|input| matches!((input.canonicalize(), output.canonicalize()), (Ok(a), Ok(b)) if a == b)) {
        return Err(format!("the result would replace {}; name another output after it", output.display()).into());
    }
    let picture = input.map(|path| read(path).map_err(|error| format!("cannot read {}: {error}", path.display())));
    let picture = picture.transpose()?;

    let device = Device::best()?;
    let size = picture.as_ref().map_or(Size { width: 1920, height: 1080 }, |picture| picture.0);
    let shape = [size.height, size.width];
    let mut image = Tensor::zeros(&device, shape)?;
    match picture {
        Some((_, greys)) => image.copy_from_slice(&greys)?,
        None => kernels::draw(size, &mut image)?,
    }

    let (mut across, mut blurred) = (Tensor::zeros(&device, shape)?, Tensor::zeros(&device, shape)?);
    let mut edges = Tensor::zeros(&device, shape)?;
    let device_time = best_time(|| {
        kernels::blur_across(&image, size, &mut across)?;
        kernels::blur_down(&across, size, &mut blurred)?;
        kernels::sobel(&blurred, size, &mut edges)?;
        device.synchronize()
    })?;
    let (greys, edges) = (image.to_vec()?, edges.to_vec()?);

    let (mut across, mut blurred, mut expected) = (greys.clone(), greys.clone(), edges.clone());
    let host_time = best_time(|| {
        each_pixel(size, &mut across, |x, y| kernels::blurred(&greys, size, x, y, (1, 0)));
        each_pixel(size, &mut blurred, |x, y| kernels::blurred(&across, size, x, y, (0, 1)));
        each_pixel(size, &mut expected, |x, y| kernels::edge(&blurred, size, x, y));
        Ok(())
    })?;

    let (width, height) = (size.width as u32, size.height as u32);
    image::save_buffer_with_format(output, &edges, width, height, image::ColorType::L8, image::ImageFormat::Png)
        .map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    let difference = edges.iter().zip(&expected).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0);
    println!("device      {device}");
    println!("Kernova     {device_time:.2?}");
    println!("plain Rust  {host_time:.2?} on one core; the results differ by at most {difference} of 255");
    println!("wrote       {} ({width}×{height})", output.display());
    Ok(())
}

/// The brightness of each pixel from 0 to 1, upright, and on black where the picture is transparent.
fn read(path: &Path) -> image::ImageResult<(Size, Vec<f32>)> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let size = Size { width: picture.width() as usize, height: picture.height() as usize };
    Ok((size, picture.to_luma_alpha32f().pixels().map(|pixel| pixel[0] * pixel[1]).collect()))
}

fn each_pixel<T>(size: Size, result: &mut [T], pixel: impl Fn(usize, usize) -> T) {
    for (y, row) in result.chunks_mut(size.width).enumerate() {
        row.iter_mut().enumerate().for_each(|(x, value)| *value = pixel(x, y));
    }
}

/// The best of a few runs, after one that compiles the kernels.
fn best_time(mut work: impl FnMut() -> kernova::Result<()>) -> kernova::Result<Duration> {
    work()?;
    let (begun, mut best) = (Instant::now(), Duration::MAX);
    for _ in 0..10 {
        let start = Instant::now();
        work()?;
        best = best.min(start.elapsed());
        if begun.elapsed() > Duration::from_secs(1) {
            break;
        }
    }
    Ok(best)
}
