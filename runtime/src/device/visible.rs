//! Applies `CUDA_VISIBLE_DEVICES` to Vulkan, DirectX and OpenCL, whose drivers may ignore it. A
//! scheduler sets it to keep a job off the GPUs of others.

use std::collections::BTreeSet;

use super::DeviceInfo;

const NVIDIA: u32 = 0x10DE;

pub(super) struct Visibility {
    /// The value of the variable, if it is set.
    list: Option<String>,
    /// CUDA's driver numbers GPUs by their addresses, and not by their speed.
    is_in_bus_order: bool,
    /// The addresses of the GPUs that CUDA's driver shows.
    shown: Vec<Option<[u32; 3]>>,
}

impl Visibility {
    pub fn from_env() -> Visibility {
        Visibility {
            list: std::env::var_os("CUDA_VISIBLE_DEVICES").map(|list| list.to_string_lossy().into_owned()),
            is_in_bus_order: std::env::var_os("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID"),
            shown: Vec::new(),
        }
    }

    pub fn learn_from_cuda(&mut self, devices: &[&DeviceInfo]) {
        self.shown = devices.iter().map(|info| info.pci_address).collect();
    }

    /// Whether one of a back end's devices may be used. An error says that this cannot be told.
    pub fn shows(&self, info: &DeviceInfo, all: &[&DeviceInfo]) -> Result<bool, String> {
        let Some(list) = self.list.as_deref().filter(|_| info.vendor == NVIDIA) else { return Ok(true) };
        if info.pci_address.is_some() && !self.shown.is_empty() {
            return Ok(self.shown.contains(&info.pci_address));
        }
        // The list ends at its first entry that names no GPU, as in `0,-1,1`.
        let numbers: BTreeSet<usize> = list.split(',').map_while(|entry| entry.trim().parse().ok()).collect();
        if numbers.is_empty() && !list.starts_with(['G', 'M']) {
            return Ok(false);
        }
        // Two APIs may list one GPU, each with a driver of its own name.
        let gpus: Vec<_> = all.iter().filter(|other| other.vendor == NVIDIA && other.driver == info.driver).collect();
        if (0..gpus.len()).all(|number| numbers.contains(&number)) {
            return Ok(true);
        }
        let is_ordered = self.is_in_bus_order || gpus.iter().all(|other| other.name == info.name);
        if is_ordered && !numbers.is_empty() && info.pci_address.is_some() {
            return Ok(numbers.contains(&gpus.iter().filter(|other| other.pci_address < info.pci_address).count()));
        }
        Err(format!(
            "it is not known which GPU CUDA_VISIBLE_DEVICES={list} means here; set KERNOVA_DEVICE to the device's name"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BackendKind;

    fn gpu(vendor: u32, name: &str, bus: u32) -> DeviceInfo {
        DeviceInfo { vendor, pci_address: Some([0, bus, 0]), ..DeviceInfo::new(BackendKind::Wgpu, 0, name.to_owned()) }
    }

    /// What is said of each GPU, when CUDA's driver shows those on some buses.
    fn verdicts<const N: usize>(list: Option<&str>, buses: &[u32], gpus: &[DeviceInfo; N]) -> [Option<bool>; N] {
        let shown = buses.iter().map(|&bus| Some([0, bus, 0])).collect();
        let visibility = Visibility { list: list.map(str::to_owned), is_in_bus_order: false, shown };
        gpus.each_ref().map(|info| visibility.shows(info, &gpus.each_ref()).ok())
    }

    #[test]
    fn another_api_gets_only_the_gpus_that_cuda_shows() {
        let (yes, no) = (Some(true), Some(false));
        let mixed = [gpu(NVIDIA, "fast", 7), gpu(NVIDIA, "slow", 3), gpu(0x8086, "other", 1)];
        assert_eq!(verdicts(None, &[], &mixed), [yes; 3]);
        assert_eq!(verdicts(Some("GPU-1f"), &[3], &mixed), [no, yes, yes]);
        for list in ["", "-1", "none"] {
            assert_eq!(verdicts(Some(list), &[], &mixed), [no, no, yes]);
        }
        assert_eq!(verdicts(Some("1,0"), &[], &mixed), [yes; 3]);
        assert_eq!(verdicts(Some("0"), &[], &mixed), [None, None, yes]);
        let equal = [gpu(NVIDIA, "same", 7), gpu(NVIDIA, "same", 3)];
        assert_eq!(verdicts(Some("1,-1,0"), &[], &equal), [yes, no]);
        assert_eq!(verdicts(Some("GPU-1f"), &[], &equal), [None; 2]);
    }
}
