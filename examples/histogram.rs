//! Counts the bytes of a file with atomics: first in each group's shared memory, then in the tensor.
//!
//! ```text
//! cargo run --release --example histogram -- [FILE]
//! ```

use std::process::ExitCode;

use kernova::prelude::*;

const BINS: usize = 256;
const BYTES_PER_GROUP: usize = 16_384;

#[kernel(groups = bytes.len().div_ceil(BYTES_PER_GROUP), group_size = BINS)]
fn histogram(bytes: &[u8], counts: &[Atomic<u32>]) {
    let own = shared::<[Atomic<u32>; BINS]>();
    own[local_id()].store(0);
    barrier();
    let rest = &bytes[group_id() * BYTES_PER_GROUP..];
    for i in (local_id()..rest.len().min(BYTES_PER_GROUP)).step_by(BINS) {
        own[usize::from(rest[i])].fetch_add(1);
    }
    barrier();
    counts[local_id()].fetch_add(own[local_id()].load());
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let bytes = match std::env::args_os().nth(1) {
        Some(path) => std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        None => include_bytes!("histogram.rs").to_vec(),
    };
    let device = Device::best()?;
    let mut counts = Tensor::zeros(&device, [BINS])?;
    histogram(&Tensor::from_slice(&device, &bytes, [bytes.len()])?, &mut counts)?;
    let counts = counts.to_vec()?;

    let mut expected = [0; BINS];
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    assert_eq!(counts, expected, "the device should agree with plain Rust");

    println!("the commonest of {} bytes, counted on {device}:", bytes.len());
    let mut ranked: Vec<(u32, u8)> = counts.into_iter().zip(0..=u8::MAX).filter(|bin| bin.0 > 0).collect();
    ranked.sort_unstable_by(|a, b| b.cmp(a));
    for &(count, byte) in ranked.iter().take(12) {
        let bar = "#".repeat((u64::from(count) * 50).div_ceil(ranked[0].0.into()) as usize);
        println!("{:>6} {count:>10} {bar}", format!("'{}'", byte.escape_ascii()));
    }
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("histogram: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
