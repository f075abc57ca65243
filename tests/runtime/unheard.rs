//! Faults that no call returns, which go to stderr.

use kernova::prelude::*;

use crate::child;
use crate::devices::devices;
use crate::emulator::Emulator;
use crate::kernels::add_picked;

fn gpus() -> impl Iterator<Item = Device> {
    devices().filter(|device| !["cpu", "sanitizer"].contains(&&*device.info().id))
}

/// The output of a launch that faults at this index.
fn fault(device: &Device, index: u32) -> Tensor<u32> {
    let mut values = Tensor::zeros(device, [1]).unwrap();
    add_picked(&Tensor::from_slice(device, &[index], [1]).unwrap(), &mut values).unwrap();
    values
}

#[test]
fn dropping_a_device_prints_the_faults_that_no_call_has_returned() {
    if child::role().is_some() {
        for device in gpus() {
            let outputs = [5, 6, 7, 7].map(|index| fault(&device, index));
            outputs[1].to_vec().unwrap_err();
            fault(&device, 8);
        }
        return;
    }
    let (_, stderr) = child::run("dropper", &[]);
    let count = |text: &str| stderr.matches(text).count();
    let found = ["index is 5 (", "index is 6", "index is 7, 2 times (", "index is 8 ("].map(count);
    assert_eq!(found, [1, 0, 1, 1].map(|lines| lines * gpus().count()), "{stderr}");
}

#[test]
fn faults_past_those_that_a_device_keeps_are_printed() {
    if child::role().is_some() {
        for device in gpus() {
            let mut values = fault(&device, 5);
            let table = Tensor::from_slice(&device, &[5], [1]).unwrap();
            (1..1024).for_each(|_| add_picked(&table, &mut values).unwrap());
            fault(&device, 6);
            assert_eq!(std::iter::from_fn(|| device.synchronize().err()).count(), 1024);
        }
        return;
    }
    let (_, stderr) = child::run("hoarder", &[]);
    let found = ["index is 5", "index is 6"].map(|text| stderr.matches(text).count());
    assert_eq!(found, [0, gpus().count()], "{stderr}");
}

#[test]
fn dropping_a_lost_device_prints_the_loss() {
    let Some((emulator, _device)) = Emulator::open() else { return };
    if child::role().is_some() {
        return emulator.lose_device();
    }
    let (_, stderr) = child::run("loser", &[]);
    assert!(stderr.contains("kernova: device cuda:0 was lost: CUDA_ERROR_ECC_UNCORRECTABLE"), "{stderr}");
}
