//! Renders spheres of four materials by path tracing, with methods, enums, a trait and glam.
//!
//! ```text
//! cargo run --release --example path_tracer -- [OUTPUT.png [SAMPLES]]
//! ```

mod scene;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use kernova::glam::{Vec2, Vec3, vec3};
use kernova::prelude::*;
use scene::tracer::{Camera, Material, Random, Sphere, add_samples, develop};

const USAGE: &str = "usage: path_tracer [OUTPUT.png [SAMPLES]]";
const SHAPE: [usize; 2] = [540, 960];
const CAMERA: Camera = Camera { eye: vec3(0.6, 2.2, 8.0), target: vec3(0.0, 0.7, 0.0), view: 0.6 };

fn spheres() -> Vec<Sphere> {
    let resting = |x, z, radius, material| Sphere { centre: vec3(x, radius, z), radius, material };
    let mut spheres = vec![
        resting(-2.2, 0.0, 1.0, Material::Matte(vec3(0.8, 0.25, 0.2))),
        resting(0.0, 0.0, 1.0, Material::Glass { index: 1.5 }),
        resting(2.2, 0.0, 1.0, Material::Metal { tint: vec3(0.9, 0.75, 0.45), blur: 0.05 }),
        Sphere { centre: vec3(-5.0, 9.0, 4.0), radius: 3.0, material: Material::Light(vec3(9.0, 8.5, 7.5)) },
    ];
    let mut random = Random::new(1);
    spheres.extend((0..12).map(|position| {
        let (place, colour) =
            (Vec2::from_angle(position as f32 * 0.53) * 3.6, Vec3::from([(); 3].map(|()| random.share())));
        let material =
            if position % 3 == 0 { Material::Metal { tint: colour, blur: 0.3 } } else { Material::Matte(colour) };
        resting(place.x, place.y, 0.3, material)
    }));
    spheres
}

/// The sum of some samples of each pixel. `progress` is told how many are done.
fn render(device: &Device, shape: [usize; 2], samples: u32, progress: impl Fn(u32)) -> kernova::Result<Tensor<Vec3>> {
    let spheres = spheres();
    let (spheres, mut sums) = (Tensor::from_slice(device, &spheres, [spheres.len()])?, Tensor::zeros(device, shape)?);
    for pass in 0..samples {
        add_samples(CAMERA, &spheres, pass, &mut sums)?;
        device.synchronize()?;
        progress(pass + 1);
    }
    Ok(sums)
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if arguments.len() > 2 || arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"-")) {
        return Err(USAGE.into());
    }
    let output =
        std::path::PathBuf::from(arguments.first().map_or("path_tracer.png".as_ref(), |path| path.as_os_str()));
    let samples = arguments.get(1).map_or(Some(128), |count| count.to_str()?.parse().ok().filter(|&count| count > 0));
    let samples = samples.ok_or("SAMPLES must be a whole number above zero")?;

    let (device, start) = (Device::best()?, Instant::now());
    let sums = render(&device, SHAPE, samples, |done| eprint!("\r{done} of {samples} samples"))?;
    eprintln!(" on {device} in {:.2?}", start.elapsed());

    let mut pixels = Tensor::zeros(&device, SHAPE)?;
    develop(&sums, samples, &mut pixels)?;
    let (bytes, [height, width]) = (pixels.to_vec()?.into_flattened(), SHAPE.map(|size| size as u32));
    let saved =
        image::save_buffer_with_format(&output, &bytes, width, height, image::ColorType::Rgb8, image::ImageFormat::Png);
    saved.map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    println!("wrote {}", output.display());
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("path_tracer: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// A path that grazes an edge may take another way where rounding differs, so a few pixels may.
#[test]
fn each_device_draws_what_the_host_draws() {
    let (spheres, shape @ [height, width]) = (spheres(), [36, 64]);
    let pixel = |at| (0..2).map(|pass| CAMERA.sample(&spheres, [at / width, at % width], shape, pass)).sum();
    let expected: Vec<Vec3> = (0..height * width).map(pixel).collect();
    for device in test_support::devices::devices() {
        let found = render(&device, shape, 2, |_| {}).unwrap().to_vec().unwrap();
        let differing = found.iter().zip(&expected).filter(|(a, b)| !a.abs_diff_eq(**b, 1e-3)).count();
        assert!(differing <= expected.len() / 200, "{differing} pixels differ on {device}");
    }
}
