//! Each option changes the code that is loaded, as the entry in the cache on disk shows.

use kernova::prelude::*;
use kernova::{DiskCache, Error, Options};

use crate::child;
use crate::devices::{device, devices};

#[kernel]
fn ratio(divisor: f32, values: &mut [f32]) {
    values[global_id()] /= divisor;
}

/// Keeps 32 numbers alive at once.
#[kernel(threads = 1)]
fn churn(turns: u32, values: &mut [[f32; 32]]) {
    let mut state = values[0];
    for _ in 0..turns {
        for i in 0..32 {
            state[i] = state[i] * state[(i + 7) % 32] + 1.0;
        }
    }
    values[0] = state;
}

/// Only compiles, since the emulator runs neither every target nor debug code.
fn binaries(name: &str, change: impl FnOnce(&mut Options)) -> Binaries {
    binaries_of(|device| ratio(2.0, &mut Tensor::zeros(device, [1])?), name, change)
}

fn binaries_of(launch: fn(&Device) -> kernova::Result<()>, name: &str, change: impl FnOnce(&mut Options)) -> Binaries {
    let folder = child::folder(&format!("option-{name}"));
    let mut options = Options::default();
    options.disk_cache = Some(DiskCache::new(&folder));
    change(&mut options);
    let device = Device::open_with("cuda", &options).unwrap();
    device.warm(|| launch(&device)).unwrap();
    let entry = std::fs::read(&child::files(&folder)[0]).unwrap();
    // After a header come the key, the cubin and the PTX, each after its length.
    let mut rest = &entry[16..];
    let [_, cubin, ptx] = [(); 3].map(|()| {
        let (len, after) = rest.split_first_chunk().unwrap();
        let part;
        (part, rest) = after.split_at(u64::from_le_bytes(*len) as usize);
        part.to_vec()
    });
    Binaries { cubin, ptx: String::from_utf8(ptx).unwrap() }
}

struct Binaries {
    cubin: Vec<u8>,
    ptx: String,
}

#[test]
fn each_option_reaches_the_compiler() {
    let Some(_) = device("cuda") else { return };
    let plain = binaries("plain", |_| ());
    assert!(plain.ptx.contains("div.rn.f32") && !plain.ptx.contains(".loc\t") && !plain.cubin.is_empty());
    assert!(binaries("fast", |options| options.fast_math = true).ptx.contains("div.approx.ftz.f32"));
    assert!(binaries("lines", |options| options.line_info = true).ptx.contains("options.rs"));
    assert!(binaries("debug", |options| options.debug_info = true).ptx.contains(".debug_info"));
    assert!(binaries("flags", |options| options.compiler_flags.push("--ftz=true".into())).ptx.contains("div.rn.ftz"));
    let portable = binaries("target", |options| options.architecture = Some("compute_75".into()));
    assert!(portable.ptx.contains(".target sm_75") && portable.cubin.is_empty());
    let unoptimised = binaries("level", |options| options.opt_level = 0);
    assert!(unoptimised.ptx == plain.ptx && unoptimised.cubin.len() > plain.cubin.len());
}

#[test]
fn a_register_cap_makes_a_hungry_kernel_spill() {
    let Some(_) = device("cuda") else { return };
    let [free, capped] = [None, Some(24)].map(|cap| {
        binaries_of(
            |device| churn(1, &mut Tensor::zeros(device, [1])?),
            "registers",
            |options| options.max_registers = cap,
        )
    });
    let [free, capped] = [free.cubin.len(), capped.cubin.len()];
    assert!(capped > free + 512, "{free} bytes of code without the cap, {capped} with it");
}

#[test]
fn a_kernel_that_is_refused_poisons_its_outputs_and_not_the_device() {
    let Some(_) = device("cuda") else { return };
    let mut options = Options::default();
    options.compiler_flags.push("--no-such-flag".into());
    let device = Device::open_with("cuda", &options).unwrap();
    let mut values = Tensor::zeros(&device, [1]).unwrap();
    let error = ratio(2.0, &mut values).unwrap_err();
    assert!(matches!(error, Error::Compile { .. }) && error.to_string().contains("no-such-flag"), "{error}");
    assert_eq!(values.to_vec(), Err(error));
    values.fill(1.0).unwrap();
    assert_eq!(values.to_vec().unwrap(), [1.0]);
}

#[test]
fn each_loaded_source_is_dumped_on_request() {
    if child::role().is_some() {
        devices().for_each(|device| ratio(2.0, &mut Tensor::zeros(&device, [1]).unwrap()).unwrap());
        return;
    }
    let folder = child::folder("dump");
    child::run("dump", &[("KERNOVA_DUMP", &folder)]);
    for (kind, extension) in [("cuda", "cu"), ("wgpu", "wgsl"), ("opencl", "cl"), ("hip", "hip")] {
        let Some(_) = device(kind) else { continue };
        let file = child::files(&folder).into_iter().find(|file| file.extension().unwrap() == extension).unwrap();
        assert!(std::fs::read_to_string(file).unwrap().contains("divisor"));
    }
}

#[test]
fn saxpy_is_loaded_without_a_bounds_check_and_a_gather_with_one() {
    #[kernel]
    fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
        y[global_id()] += a * x[global_id()];
    }

    #[kernel]
    fn gather(ids: &[u32], y: &mut [f32]) {
        y[ids[global_id()] as usize] = 1.0;
    }

    let Some(_) = device("cuda") else { return };
    let comparisons = |launch, name| binaries_of(launch, name, |_| ()).ptx.matches("setp.").count();
    // The one comparison ends the threads past the end of the grid.
    assert_eq!(comparisons(|on| saxpy(2.0, &Tensor::zeros(on, [9])?, &mut Tensor::zeros(on, [9])?), "saxpy"), 1);
    assert!(comparisons(|on| gather(&Tensor::zeros(on, [9])?, &mut Tensor::zeros(on, [9])?), "gather") > 1);
}
