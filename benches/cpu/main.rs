//! Kernels on the CPU device beside plain Rust: `cargo bench --bench cpu [NAME]`.
//!
//! Each comparison first checks that its two sides agree. They then run in turns, so that a busy
//! machine slows both alike.

mod adjoints;
mod checks;
mod compare;
mod gelu;
mod host_memory;
#[cfg(feature = "cuda-import")]
mod imported;
mod launch;
#[path = "../numbers.rs"]
mod numbers;
mod programs;
mod softmax;
mod suite;

use kernova::{Device, Result};

type Benchmark = fn(&Device) -> Result<()>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("suite", suite::run),
    ("gelu", gelu::run),
    ("softmax", softmax::run),
    ("checks", checks::run),
    ("launch", launch::run),
    ("host memory", host_memory::run),
    ("adjoints", adjoints::run),
    #[cfg(feature = "cuda-import")]
    ("imported", imported::run),
];

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let device = Device::cpu();
    println!("{}, {} threads", device.info().name, rayon::current_num_threads());
    BENCHMARKS.iter().filter(|(name, _)| name.contains(&filter)).try_for_each(|(_, run)| run(&device))
}
