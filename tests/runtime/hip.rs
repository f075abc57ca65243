//! The HIP back end, on the stand-in library: it has a gfx90a, a gfx942 and a gfx1100, ends the
//! process at a call that breaks HIP's rules, and runs kernels that the host's compiler has built.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kernova::prelude::*;
use kernova::{BackendKind, Clock, DiskCache, Error, Options};

use crate::child;
use crate::devices::hip;
use crate::kernels::{add, add_picked, total};

const GPUS: [(&str, &str, u32); 3] = [("hip:0", "gfx90a", 64), ("hip:1", "gfx942", 64), ("hip:2", "gfx1100", 32)];

fn stand_in(name: &str) -> Option<Device> {
    hip("hip").filter(|device| device.info().name == "HIP stand-in").and_then(|_| hip(name))
}

fn hook<F: Copy>(name: &str) -> F {
    // SAFETY: the back end keeps the library loaded, and each caller names the type in `hip.cpp`.
    unsafe { *libloading::Library::new("libamdhip64.so.6").unwrap().get::<F>(name.as_bytes()).unwrap() }
}

/// The loader's path, without the folders that hold one of these files.
fn path_without(files: &[&str]) -> OsString {
    let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let lacks_all = |folder: &PathBuf| files.iter().all(|file| !folder.join(file).exists());
    std::env::join_paths(std::env::split_paths(&path).filter(lacks_all)).unwrap()
}

#[kernel(groups = 1, group_size = 150)]
fn collectives(x: &[f16], out: &mut [[f32; 5]]) {
    let own = x[local_id()].to_f32();
    let far = subgroup_shuffle_xor(own, subgroup_size() - 1);
    out[local_id()] = [subgroup_size() as f32, subgroup_sum(own), far, group_sum(own), group_prefix_sum(own)];
}

#[test]
fn collectives_are_right_in_waves_of_64_and_32() {
    for (name, target, wave) in GPUS {
        let Some(device) = stand_in(name) else { return };
        assert!(device.info().driver.contains(target), "{:?}", device.info());
        let x: Vec<_> = (0..150).map(|n| f16::from_f32(n as f32)).collect();
        let mut out = Tensor::zeros(&device, [150]).unwrap();
        collectives(&Tensor::from_slice(&device, &x, [150]).unwrap(), &mut out).unwrap();
        for (thread, found) in (0..).zip(out.to_vec().unwrap()) {
            let (first, far) = (thread / wave * wave, thread ^ (wave - 1));
            // A lane that a partial wave lacks may give anything.
            let far = if far < 150 { far } else { found[2] as u32 };
            let expected = [wave, (first..150.min(first + wave)).sum(), far, (0..150).sum(), (0..thread).sum()];
            assert_eq!(found, expected.map(|number| number as f32), "thread {thread} on {name}");
        }
    }
}

#[test]
fn the_callers_gpu_stays_current() {
    let Some(device) = stand_in("hip:1") else { return };
    hook::<extern "C" fn(i32) -> i32>("hipSetDevice")(2);
    let mut values = Tensor::from_slice(&device, &[4], [1]).unwrap();
    add(3, &mut values).unwrap();
    assert_eq!(values.to_vec().unwrap(), [7]);
    drop((values, device, stand_in("hip:0")));
    let mut current = 0;
    hook::<extern "C" fn(&mut i32) -> i32>("hipGetDevice")(&mut current);
    assert_eq!(current, 2);
}

#[test]
fn one_thread_uses_several_gpus_and_gives_everything_back() {
    let Some(first) = stand_in("hip:0") else { return };
    if child::role().is_none() {
        // The count of objects is the process's.
        return drop(child::run("alone", &[]));
    }
    let second = stand_in("hip:2").unwrap();
    let mut values = Tensor::from_slice(&first, &[1, 7, 2], [3]).unwrap();
    let profiler = second.start_profiler().unwrap();
    add(1, &mut values).unwrap();
    let mut moved = values.to_device(&second).unwrap();
    add(10, &mut moved).unwrap();
    add_picked(&moved, &mut Tensor::zeros(&second, [1]).unwrap()).unwrap();
    assert_eq!([total(&values).unwrap().to_vec().unwrap(), moved.to_vec().unwrap()], [vec![13], vec![12, 18, 13]]);
    assert!(matches!(second.synchronize(), Err(Error::Fault { .. })));
    let profile = profiler.finish().unwrap();
    assert!(profile.clock() == Clock::Device && profile.launches().len() == 2 && !profile.total().is_zero());

    let live_objects = hook::<extern "C" fn() -> usize>("stand_in_live_objects");
    assert_ne!(live_objects(), 0);
    drop((values, moved, first, second));
    assert_eq!(live_objects(), 0);
}

#[test]
fn a_full_gpu_stays_usable_and_a_lost_one_gives_errors() {
    let Some(device) = stand_in("hip:1") else { return };
    if child::role().is_none() {
        return drop(child::run("loser", &[]));
    }
    let error = Tensor::<f64>::zeros(&device, [2 << 30]).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { .. }) && error.to_string().contains("hipErrorOutOfMemory"), "{error}");
    let mut values = Tensor::from_slice(&device, &[6], [1]).unwrap();
    add(1, &mut values).unwrap();
    assert_eq!(values.to_vec().unwrap(), [7]);
    hook::<extern "C" fn(i32)>("stand_in_lose_device")(1);
    let results = [values.to_vec().map(drop), add(1, &mut values), total(&values).map(drop), device.synchronize()];
    assert!(results.iter().all(|result| matches!(result, Err(Error::DeviceLost { .. }))), "{results:?}");
}

#[test]
fn hip_is_the_best_device_where_cuda_does_not_open() {
    if child::role().is_some() {
        assert_eq!(Device::best().unwrap().info().backend, BackendKind::Hip);
    } else if stand_in("hip").is_some() {
        let empty = child::folder("hip-best");
        child::run("amd", &[("KERNOVA_NVRTC", &empty), ("KERNOVA_CACHE", &empty), ("KERNOVA_DEVICE", &"")]);
    }
}

/// The stand-in checks that each code object is for its GPU and holds the kernel, but cannot run it.
#[test]
fn the_real_hiprtc_takes_each_option_for_each_gpu() {
    let Some(rocm) = stand_in("hip").and(std::env::var_os("KERNOVA_TEST_ROCM")) else {
        assert!(child::role().is_none(), "the stand-in did not open beside the real hiprtc");
        return;
    };
    if child::role().is_none() {
        return drop(child::run(
            "real",
            &[("LD_LIBRARY_PATH", &path_without(&["libhiprtc.so.6"])), ("ROCM_PATH", &rocm)],
        ));
    }
    let cache = DiskCache::new(child::folder("hiprtc"));
    for (number, (name, ..)) in GPUS.into_iter().enumerate() {
        let mut options = Options::default();
        options.disk_cache = Some(cache.clone());
        (options.fast_math, options.line_info, options.debug_info) = (number == 0, number == 1, number == 2);
        for counts in [(1, 0), (0, 1)] {
            let device = Device::open_with(name, &options).unwrap();
            let (x, mut out) = (Tensor::zeros(&device, [150]).unwrap(), Tensor::zeros(&device, [150]).unwrap());
            device.warm(|| collectives(&x, &mut out)).unwrap();
            assert_eq!((device.stats().compiles, device.stats().disk_hits), counts);
            assert!(collectives(&x, &mut out).unwrap_err().to_string().contains("hipErrorNotSupported"));
        }
    }
}

#[test]
fn each_missing_part_is_named_with_what_to_install() {
    if let Some(advice) = child::role() {
        let error = Device::open("hip").unwrap_err().to_string();
        return assert!(error.contains(&advice) && error.contains("install"), "{error}");
    }
    let Some(rocm) = stand_in("hip").and(std::env::var_os("KERNOVA_TEST_ROCM")) else { return };
    if Path::new("/opt/rocm").exists() || Path::new("/dev/kfd").exists() {
        return;
    }
    let (both, none) = (["libamdhip64.so.6", "libhiprtc.so.6"], OsString::new());
    // The last is AMD's own library, so it also shows that each function is in there.
    for (advice, hidden, root) in
        [("libamdhip64", &both[..], &none), ("libhiprtc", &both[1..], &none), ("no GPU", &both, &rocm)]
    {
        let path = path_without(hidden);
        child::run(
            advice,
            &[("LD_LIBRARY_PATH", &path), ("ROCM_PATH", root), ("HIP_PATH", &""), ("CONDA_PREFIX", &"")],
        );
    }
}
