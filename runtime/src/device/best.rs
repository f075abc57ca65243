//! Picks the default device, and says why it is not a better one.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::open::{GPU_LISTS, cpu, open};
use super::visible::Visibility;
use super::{BackendKind, Device, Options, lock};

pub(super) fn find(options: &Options) -> Device {
    /// A program may ask for its device many times, and several GPUs may lack the same library.
    static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut passed_over = Vec::new();
    let device = first_gpu(options, &mut passed_over).unwrap_or_else(|| cpu(options));
    for (backend, reason) in passed_over {
        tracing::warn!(device = %backend, reason, "passed over");
        if lock(&PRINTED).insert(reason.clone()) {
            eprintln!("kernova: using {device}, and passing over a GPU on `{backend}`: {reason}");
        }
    }
    device
}

fn first_gpu(options: &Options, passed_over: &mut Vec<(BackendKind, String)>) -> Option<Device> {
    let mut visibility = Visibility::from_env();
    // One at a time, so that a machine with CUDA never starts wgpu.
    for (backend, list) in GPU_LISTS {
        let listing = list();
        let devices: Vec<_> = listing.iter().flatten().collect();
        if backend == BackendKind::Cuda {
            visibility.learn_from_cuda(&devices);
        }
        for entry in &listing {
            let opened = entry.as_ref().map_err(String::clone).and_then(|info| {
                let is_wanted = !info.is_software && visibility.shows(info, &devices)?;
                is_wanted.then(|| open(&info.id, options)).transpose()
            });
            match opened {
                Ok(None) => {}
                Ok(device) => return device,
                Err(reason) => passed_over.push((backend, reason)),
            }
        }
    }
    None
}
