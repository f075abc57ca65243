//! The devices that tests run on.
//!
//! - The default list is `cpu`, and each of `wgpu`, `cuda` and `opencl` that Kernova was built with.
//!   `hip` needs its feature too, and is used only if it is named.
//! - `KERNOVA_TEST_DEVICES=cpu,hip` replaces that list.
//!   Besides the names of devices it takes `baseline`: wgpu with only what every WebGPU device has.
//! - A device that cannot be opened is skipped with a line on stderr, unless
//!   `KERNOVA_REQUIRE_DEVICES=1`, which `tests/with-devices` sets, makes that a failure.

use std::io::Write;
use std::sync::Mutex;

use kernova::{Device, DiskCache, Options};

/// A new queue on each device, so that no test sees the faults or the counts of another.
///
/// Each device is named in the test's output as its turn comes, so a failure follows its name.
pub fn devices() -> impl Iterator<Item = Device> {
    names().into_iter().filter_map(|name| open(&name))
}

/// As [`devices`], for a test of the pool in a suite that otherwise does without it.
pub fn pooled() -> impl Iterator<Item = Device> {
    names().into_iter().filter_map(|name| open_with(&name, false))
}

/// A new queue on one device, if it is among those under test.
pub fn device(name: &str) -> Option<Device> {
    names().iter().any(|listed| listed == name).then(|| open(name))?
}

/// A new queue on an AMD GPU, for the few tests of HIP itself. They run whenever its feature is on,
/// unless `KERNOVA_TEST_DEVICES` leaves it out.
pub fn hip(name: &str) -> Option<Device> {
    chosen().is_none_or(|list| list.contains("hip")).then(|| open(name))?
}

/// A new queue on wgpu with only what every WebGPU device has, if wgpu is under test.
pub fn baseline() -> Option<Device> {
    names().iter().any(|listed| listed == "wgpu" || listed == "baseline").then(|| open("baseline"))?
}

/// Each device, and then [`baseline`], on which subgroups are emulated.
pub fn with_baseline() -> impl Iterator<Item = Device> {
    let is_listed = names().iter().any(|listed| listed == "baseline");
    devices().chain(std::iter::once_with(move || if is_listed { None } else { baseline() }).flatten())
}

fn chosen() -> Option<String> {
    std::env::var("KERNOVA_TEST_DEVICES").ok().filter(|list| !list.is_empty())
}

fn names() -> Vec<String> {
    chosen().as_deref().unwrap_or("cpu,wgpu,cuda,opencl").split(',').map(|name| name.trim().to_owned()).collect()
}

fn open(name: &str) -> Option<Device> {
    // The kernels of graphs have no bounds checks, so in the suites that run them the emulator watches each byte.
    let binary = crate::binary();
    let suite = binary.file_name().and_then(|name| name.to_str()?.split('-').next());
    open_with(name, matches!(suite, Some("graphs" | "library" | "agree")))
}

fn open_with(name: &str, exact_allocations: bool) -> Option<Device> {
    static SKIPPED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut options = Options::default();
    options.disk_cache = Some(DiskCache::new(crate::temporary_folder().join("kernel-cache")));
    options.webgpu_baseline = name == "baseline";
    options.exact_allocations = exact_allocations;
    match Device::open_with(if options.webgpu_baseline { "wgpu" } else { name }, &options) {
        Ok(device) => {
            println!("on {device}");
            Some(device)
        }
        // Only a device that was asked for by name is missed when its feature is off.
        Err(error) if chosen().is_none() && error.to_string().contains("Kernova was built without it") => None,
        Err(error) => {
            assert!(!std::env::var("KERNOVA_REQUIRE_DEVICES").is_ok_and(|value| value == "1"), "{error}");
            let mut skipped = SKIPPED.lock().unwrap();
            if !skipped.iter().any(|other| other == name) {
                skipped.push(name.to_owned());
                // The harness would swallow `eprintln!`.
                let _ = writeln!(std::io::stderr(), "SKIPPING every test on `{name}`: {error}");
            }
            None
        }
    }
}
