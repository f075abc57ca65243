//! Turns the conformance suite into a program for real GPUs: it also checks the benchmarks' results
//! there, and times them by the device's own clock.

/// The harness would swallow `println!`.
macro_rules! say {
    ($($format:tt)*) => { std::io::stdout().write_all((format!($($format)*) + "\n").as_bytes()).unwrap() };
}

mod cublas;
mod library;
#[path = "../numbers.rs"]
mod numbers;
#[path = "../workloads.rs"]
mod workloads;

use std::io::Write;
use std::time::{Duration, Instant};

use kernova::prelude::*;
use kernova::{BackendKind, Result};
use numbers::{converted, numbers};
use workloads::{Workload, workload};

const CALLS: u32 = 20;

/// Each work, with how many times it must move its largest tensor.
const MEMORY_BOUND: [(&str, f64); 7] = [
    ("saxpy", 3.0),
    ("adamw", 7.0),
    ("gelu", 3.0),
    ("swiglu", 3.0),
    ("softmax", 2.0),
    ("layer_norm", 2.0),
    ("transpose", 2.0),
];

fn gpus() -> impl Iterator<Item = Device> {
    crate::devices().filter(|device| !matches!(device.info().backend, BackendKind::Cpu | BackendKind::Sanitizer))
}

/// The emulator passes for a GPU, so `tests/with-devices` says when it is in use.
fn is_software(device: &Device) -> bool {
    let is_emulated = device.info().backend == BackendKind::Cuda && std::env::var_os("KERNOVA_CUDA_EMULATED").is_some();
    device.info().is_software || is_emulated
}

fn prepare<T: Float>(device: &Device, name: &str, sizes: &[usize]) -> Result<Workload<T>> {
    let mut work = workload::<T>(device, name, sizes)?.expect("the work exists");
    (work.call)(&mut work.result)?;
    Ok(work)
}

#[test]
fn the_timed_work_gives_what_the_cpu_gives() -> Result<()> {
    for device in gpus() {
        check::<f32>(&device, 1e-4)?;
        check::<f16>(&device, 2e-3)?;
        check::<bf16>(&device, 2e-2)?;
    }
    Ok(())
}

/// The tolerance is a share of the largest result.
fn check<T: Float>(device: &Device, tolerance: f64) -> Result<()> {
    let rows = MEMORY_BOUND[2..].iter().flat_map(|work| [(work.0, &[24, 1024][..]), (work.0, &[37, 131])]);
    let others: [(&str, &[usize]); 8] = [
        ("saxpy", &[1001]),
        ("adamw", &[1024]),
        ("matmul", &[256, 64, 256]),
        ("matmul", &[131, 37, 70]),
        ("matmul", &[1, 256, 256]),
        ("conv2d", &[2, 8, 16, 13]),
        ("attention", &[2, 70, 16]),
        ("train", &[16, 40, 24, 10]),
    ];
    for (name, sizes) in rows.chain(others) {
        let result = |device: &Device| -> Result<Vec<f64>> {
            Ok(prepare::<T>(device, name, sizes)?.result.to_vec()?.into_iter().map(Float::to_f64).collect())
        };
        let (found, expected) = (result(device)?, result(&Device::cpu())?);
        let limit = tolerance * expected.iter().fold(0.0, |most, value| value.abs().max(most));
        let agrees = found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= limit);
        assert!(agrees, "{name} of {sizes:?} in {} on {device}", std::any::type_name::<T>());
    }
    Ok(())
}

#[test]
fn timings() -> Result<()> {
    let is_alone = std::env::args().any(|argument| argument == "--test-threads=1");
    assert!(is_alone, "pass --test-threads=1, or other tests would share the GPU");
    // With CUDA open, times on NVIDIA's Vulkan driver are far steadier.
    let devices: Vec<Device> = gpus().collect();
    for device in &devices {
        let info = device.info();
        say!(
            "\n\n{device}, {}{}",
            info.driver,
            if is_software(device) { ": software, so these are not a GPU's figures" } else { "" }
        );
        // The smallest devices bind 128 MiB.
        let rows = if is_software(device) { 16 } else { (info.limits.buffer_bytes / 4 / 4096).min(16_384) as usize };
        let copy = copy_rate(device, rows * 4096)?;
        say!("{:<22}{:>10.1} GB/s", "device copy", copy / 1e9);
        time_all::<f32>(device, "f32", rows, copy)?;
        time_all::<f16>(device, "f16", rows, copy)?;
        time_all::<bf16>(device, "bf16", rows, copy)?;
        let shrink = if is_software(device) { 32 } else { 1 };
        library::time_all::<f32>(device, "f32", shrink, copy)?;
        library::time_all::<f16>(device, "f16", shrink, copy)?;
    }
    Ok(())
}

fn time_all<T: Float>(device: &Device, ty: &str, rows: usize, copy: f64) -> Result<()> {
    for (position, (name, passes)) in MEMORY_BOUND.into_iter().enumerate() {
        let seconds = time::<T>(device, name, &if position < 2 { vec![rows * 4096] } else { vec![rows, 4096] })?;
        let rate = passes * (rows * 4096 * size_of::<T>()) as f64 / seconds;
        say!("{:<22}{:>10.1} GB/s{:>9.0}% of the copy", format!("{name} {ty}"), rate / 1e9, 100.0 * rate / copy);
    }
    let side = if is_software(device) { 128 } else { 4096 };
    let operations = 2.0 * (side as f64).powi(3);
    let seconds = time::<T>(device, "matmul", &[side; 3])?;
    let rival = match cublas::seconds::<T>(device, side) {
        Ok(theirs) => format!("{:>6.0}% of cuBLAS", 100.0 * theirs / seconds),
        Err(reason) => format!("   no cuBLAS: {reason}"),
    };
    say!("{:<22}{:>10.3} TFLOP/s{rival}", format!("matmul {ty}"), operations / seconds / 1e12);
    let (batch, image, length) = (side / 128, side / 64, side / 2);
    for (name, sizes, operations) in [
        ("conv2d", &[batch, 64, 64, image][..], 18 * batch * 64 * 64 * image * image),
        ("attention", &[batch, length, 64], 2 * batch * length * length * 64),
    ] {
        say!(
            "{:<22}{:>10.3} TFLOP/s",
            format!("{name} {ty}"),
            operations as f64 / time::<T>(device, name, sizes)? / 1e12
        );
    }
    Ok(())
}

fn time<T: Float>(device: &Device, name: &str, sizes: &[usize]) -> Result<f64> {
    let Workload { mut call, mut result } = prepare::<T>(device, name, sizes)?;
    median_seconds(device, &mut || call(&mut result))
}

/// The median of the device's time for one call, after one that loads its kernels.
fn median_seconds(device: &Device, call: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
    call()?;
    let calls = if is_software(device) { 1 } else { CALLS as usize };
    let profiler = device.start_profiler()?;
    (0..calls).try_for_each(|_| call())?;
    let profile = profiler.finish()?;
    let each = profile.launches().chunks(profile.launches().len() / calls);
    let mut times: Vec<Duration> = each.map(|launches| launches.iter().map(|launch| launch.duration).sum()).collect();
    times.sort();
    Ok(times[calls / 2].as_secs_f64())
}

/// The bytes a second of the driver's own copy. The profiler times only kernels, so the host times many.
fn copy_rate(device: &Device, len: usize) -> Result<f64> {
    let (from, mut to) = (Tensor::from_slice(device, &numbers(len, 1), [len])?, Tensor::zeros(device, [len])?);
    device.synchronize()?;
    let start = Instant::now();
    (0..10 * CALLS).try_for_each(|_| to.copy_from(&from))?;
    device.synchronize()?;
    Ok((8 * len) as f64 * f64::from(10 * CALLS) / start.elapsed().as_secs_f64())
}
