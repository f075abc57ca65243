//! Choosing, listing and opening devices.

use std::ffi::OsStr;

use kernova::{BackendKind, Device, Error};

use crate::child;
use crate::devices::{device, devices, hip};

#[track_caller]
fn reason(name: &str) -> String {
    match Device::open(name) {
        Err(Error::Unavailable { device, reason, .. }) if device == name => reason,
        other => panic!("opening `{name}` gave {other:?}"),
    }
}

#[test]
fn a_wrong_name_is_an_error_that_says_why() {
    assert!(reason("gpu").contains("cpu, sanitizer, cuda, wgpu"));
    assert!(reason("").contains("no such device"));
    assert!(reason("cuda:first").contains("`first` is not a device number"));
    assert!(reason("cpu:1").contains("only one"));
    for (kind, device) in
        [("cuda", device("cuda")), ("wgpu", device("wgpu")), ("opencl", device("opencl")), ("hip", hip("hip"))]
    {
        let reason = reason(&format!("{kind}:999"));
        let feature = format!("enable the `{kind}` feature");
        let advice: &[&str] =
            if device.is_some() { &["the last"] } else { &["the last", &feature, "install", "no GPU"] };
        assert!(advice.iter().any(|advice| reason.contains(advice)), "{reason}");
    }
}

#[test]
fn each_open_is_a_new_queue_and_a_clone_is_not() {
    for (device, other) in devices().zip(devices()) {
        assert_eq!(device, device.clone());
        assert_ne!(device, other);
    }
}

#[test]
fn a_listed_device_opens_by_its_id() {
    let listed = Device::list();
    assert_eq!(listed.last().unwrap().backend, BackendKind::Cpu);
    for device in devices().chain(hip("hip")) {
        let info = device.info();
        assert!(listed.contains(info) && !info.name.is_empty() && info.limits.group_threads >= 128, "{info:?}");
        assert_eq!(Device::open(&info.id).unwrap().info(), info);
        assert_eq!(info.compute_capability.is_some(), info.backend == BackendKind::Cuda);
        assert!(device.available_memory() <= info.memory);
    }
}

#[test]
fn the_environment_overrides_the_best_device() {
    match child::role().as_deref() {
        Some("named") => assert_eq!(Device::best().unwrap().info().backend, BackendKind::Sanitizer),
        Some(_) => assert!(Device::best().unwrap_err().to_string().contains("KERNOVA_DEVICE")),
        None => {
            child::run("named", &[("KERNOVA_DEVICE", &"sanitizer")]);
            child::run("wrong", &[("KERNOVA_DEVICE", &"cuda:999")]);
        }
    }
}

#[test]
fn without_nvrtc_the_best_device_is_neither_cuda_nor_software_and_one_line_says_why() {
    if child::role().is_none() {
        let empty = child::folder("no-nvrtc");
        let notices = |more: (&str, &dyn AsRef<OsStr>)| {
            let variables =
                [("KERNOVA_NVRTC", &empty as _), ("KERNOVA_CACHE", &empty as _), ("KERNOVA_DEVICE", &"" as _), more];
            let (_, stderr) = child::run("bare", &variables);
            Vec::from_iter(stderr.lines().filter(|line| line.contains("on `cuda`")).map(str::to_owned))
        };
        assert_eq!(notices(("CUDA_VISIBLE_DEVICES", &"")), [""; 0]);
        let found = notices(("KERNOVA_EMULATOR_SM", &"80"));
        if device("cuda").is_some() {
            assert!(matches!(&found[..], [line] if line.contains("pip install nvidia-cuda-nvrtc")), "{found:?}");
        }
        if std::env::var_os("KERNOVA_CUDA_EMULATED").is_some() && device("cuda").is_some() {
            // This keeps the driver from starting.
            let found = notices(("KERNOVA_EMULATOR_SM", &"1"));
            assert!(matches!(&found[..], [line] if line.contains("did not start")), "{found:?}");
        }
        return;
    }
    Device::best().unwrap();
    let best = Device::best().unwrap();
    assert!(best.info().backend != BackendKind::Cuda && !best.info().is_software, "{best}");
    let reason = reason("cuda");
    assert!(["install", "enable", "nvidia-smi", "no GPU"].iter().any(|advice| reason.contains(advice)), "{reason}");
}

#[cfg(target_os = "linux")]
#[test]
fn nvrtc_is_found_where_the_toolkit_and_pip_put_it() {
    use std::path::PathBuf;
    if child::role().is_some() {
        let mut values = kernova::Tensor::zeros(&Device::open("cuda").unwrap(), [1]).unwrap();
        crate::kernels::add(3, &mut values).unwrap();
        return assert_eq!((values.to_vec().unwrap(), values.device().stats().compiles), (vec![3], 1));
    }
    let (Some(_), Some(path)) = (device("cuda"), std::env::var_os("LD_LIBRARY_PATH")) else { return };
    let (nvrtc, others): (Vec<PathBuf>, _) =
        std::env::split_paths(&path).partition(|folder| folder.join("libnvrtc.so").exists());
    let Some(nvrtc) = nvrtc.first() else { return };
    let wheel = if nvrtc.join("libnvrtc.so.13").exists() { "cu13" } else { "cuda_nvrtc" };
    let in_environment = format!("lib/python3.12/site-packages/nvidia/{wheel}/lib");
    for (variable, inside) in [("CUDA_HOME", "lib64"), ("VIRTUAL_ENV", &in_environment)] {
        let root = child::folder(variable);
        std::fs::create_dir_all(root.join(inside).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(nvrtc, root.join(inside)).unwrap();
        let path = std::env::join_paths(&others).unwrap();
        child::run("seeker", &[(variable, &root), ("LD_LIBRARY_PATH", &path), ("KERNOVA_CACHE", &"")]);
    }
}
