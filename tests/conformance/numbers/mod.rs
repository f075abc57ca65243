//! Operators, casts, methods and math functions, against what rustc and `libm` compute.

mod casts;
mod floats;
mod functions;
mod integers;
mod known_faults;
mod native;
mod panics;
mod reference;

use kernova::{BackendKind, Device, Element, Error, Tensor};

fn upload<T: Element>(device: &Device, values: &[T]) -> Tensor<T> {
    Tensor::from_slice(device, values, [values.len()]).unwrap()
}

/// Whether a launch ran. It may be refused only if it needs 64-bit types that the device lacks.
fn ran(device: &Device, needs_64_bits: bool, launch: kernova::Result<()>) -> bool {
    let features = &device.info().features;
    match launch {
        Err(Error::Unsupported { .. }) if needs_64_bits && !(features.f64 && features.i64) => false,
        launch => launch.map(|()| true).unwrap(),
    }
}

fn is_wgsl(device: &Device) -> bool {
    device.info().backend == BackendKind::Wgpu
}

/// Each value beside each, as two lists.
fn all_pairs<T: Copy>(values: &[T]) -> (Vec<T>, Vec<T>) {
    values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))).unzip()
}

/// SplitMix64.
fn random_words(mut state: u64) -> impl FnMut() -> u64 {
    move || {
        state = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let word = (state ^ (state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        word ^ (word >> 31)
    }
}

/// Collects the first mismatch of each case, so that one run shows all that is wrong.
#[derive(Default)]
struct Mismatches(std::collections::BTreeMap<String, String>);

impl Mismatches {
    fn add(&mut self, device: impl std::fmt::Display, case: &str, detail: impl FnOnce() -> String) {
        self.0.entry(format!("{device}: {case}")).or_insert_with(detail);
    }

    #[track_caller]
    fn assert_none(self) {
        let lines: Vec<String> = self.0.iter().map(|(case, detail)| format!("{case}: {detail}")).collect();
        assert!(lines.is_empty(), "\n{}", lines.join("\n"));
    }
}
