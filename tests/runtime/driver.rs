//! Failures of the CUDA driver, which the emulator injects.

use kernova::Error;
use kernova::prelude::*;

use crate::child;
use crate::emulator::Emulator;

#[kernel]
fn divide(divisor: u32, values: &mut [u32]) {
    values[global_id()] /= divisor;
}

#[test]
fn a_failed_allocation_trims_the_pool_and_is_tried_again() {
    let Some((emulator, device)) = Emulator::open() else { return };
    drop(Tensor::<u8>::zeros(&device, [4096]).unwrap());
    emulator.fail_allocations(1);
    let held = Tensor::from_slice(&device, &[7u8; 1024], [1024]).unwrap();
    assert_eq!(device.stats().bytes_reserved, 1024);

    emulator.fail_allocations(2);
    let error = Tensor::<u8>::zeros(&device, [2000]).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { requested: 2000, in_use: 1024, .. }), "{error}");
    assert_eq!(Tensor::<u8>::zeros(&device, [2000]).unwrap().to_vec().unwrap(), [0; 2000]);
    assert_eq!(held.to_vec().unwrap(), [7; 1024]);
}

#[test]
fn a_launch_that_finds_no_room_for_its_fault_record_can_be_repeated() {
    let Some((emulator, device)) = Emulator::open() else { return };
    let mut values = Tensor::from_slice(&device, &[6], [1]).unwrap();
    emulator.fail_allocations(1);
    let error = divide(0, &mut values).unwrap_err();
    assert!(error.to_string().contains("CUDA_ERROR_OUT_OF_MEMORY"), "{error}");
    divide(0, &mut values).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::Fault { .. })));
}

#[test]
fn a_lost_device_gives_errors_until_the_process_ends() {
    let Some((emulator, device)) = Emulator::open() else { return };
    if child::role().is_none() {
        // Every queue of a process is lost with it.
        child::run("loser", &[]);
        return;
    }
    let mut values = Tensor::from_slice(&device, &[6], [1]).unwrap();
    divide(2, &mut values).unwrap();
    emulator.lose_device();
    let results = [
        values.to_vec().map(drop),
        divide(2, &mut values),
        values.fill(1),
        Tensor::<u8>::zeros(&device, [5000]).map(drop),
        device.synchronize(),
    ];
    for result in results {
        assert!(
            matches!(result, Err(Error::DeviceLost { ref reason, .. }) if reason.contains("restarted")),
            "{result:?}"
        );
    }
    drop((values, device));
    let error = Device::open("cuda").unwrap_err().to_string();
    assert!(error.contains("CUDA_ERROR_ECC_UNCORRECTABLE") && error.contains("process is restarted"), "{error}");
}
