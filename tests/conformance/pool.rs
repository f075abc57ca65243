//! The pool, the cache of loaded kernels, and the counts that show them at work.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

#[kernel]
fn scale<const FACTOR: u32>(values: &mut [u32]) {
    values[global_id()] *= FACTOR;
}

fn loads(device: &Device) -> u64 {
    device.stats().compiles + device.stats().disk_hits
}

#[test]
fn a_loop_over_the_same_shapes_stops_allocating() {
    for device in devices() {
        let turn = || {
            let mut values = Tensor::from_slice(&device, &[3; 1000], [1000]).unwrap();
            let _beside = Tensor::<f32>::zeros(&device, [30, 70]).unwrap();
            scale::<2>(&mut values).unwrap();
            values.to_vec().unwrap()
        };
        for _ in 0..20 {
            assert_eq!(turn(), [6; 1000]);
        }
        let stats = device.stats();
        assert_eq!((stats.allocations, stats.launches), (2, 20));
        assert_eq!((stats.bytes_in_use, stats.peak_bytes), (0, 4 * 3100));
    }
}

/// Tensors of these sizes in bytes.
fn blocks(device: &Device, sizes: impl IntoIterator<Item = usize>) -> Vec<Tensor<u8>> {
    sizes.into_iter().map(|bytes| Tensor::zeros(device, [bytes]).unwrap()).collect()
}

/// How many turns of a loop allocate, before one does not.
fn turns_that_allocate(device: &Device, turn: impl Fn()) -> usize {
    let allocates = || {
        let before = device.stats().allocations;
        turn();
        device.stats().allocations > before
    };
    let turns = (0..10).take_while(|_| allocates()).count();
    assert!(!allocates(), "{:?}", device.stats());
    turns
}

#[test]
fn growing_tensors_reserve_at_most_twice_the_peak() {
    for widths in [&[1024][..], &[1024, 256, 768]] {
        for device in devices() {
            let mut tensors = blocks(&device, widths.iter().map(|width| 64 * width));
            for rows in 65..=400 {
                for (tensor, width) in tensors.iter_mut().zip(widths) {
                    *tensor = Tensor::zeros(&device, [rows, *width]).unwrap();
                    let stats = device.stats();
                    assert!(stats.bytes_reserved <= 2 * stats.peak_bytes, "at {rows} rows: {stats:?}");
                }
            }
        }
    }
}

#[test]
fn a_loop_over_many_sizes_allocates_in_its_first_turn_alone_and_stays_within_twice_the_peak() {
    let rising: Vec<usize> = (1..=100).map(|step| 20 * step * step).collect();
    for sizes in [rising.clone(), rising.into_iter().rev().collect()] {
        for device in devices() {
            let turn = || sizes.iter().for_each(|&bytes| drop(blocks(&device, [bytes])));
            assert_eq!(turns_that_allocate(&device, turn), 1);
            assert!(device.stats().bytes_reserved <= 2 * device.stats().peak_bytes, "{:?}", device.stats());
        }
    }
}

#[test]
fn a_loop_whose_sizes_cannot_share_blocks_stops_allocating_too() {
    for device in devices() {
        let turn =
            || [1, 2, 4, 8, 16].into_iter().for_each(|count| drop(blocks(&device, vec![(1 << 17) / count; count])));
        assert!(turns_that_allocate(&device, turn) < 10);
    }
}

#[test]
fn small_tensors_that_are_kept_do_not_take_the_large_blocks() {
    for device in devices() {
        let mut kept = Vec::new();
        for turn in 0..60 {
            drop(blocks(&device, [100_000 + 10_000 * (turn % 6)]));
            kept.extend(blocks(&device, [4]));
        }
        assert!(device.stats().bytes_reserved <= 2 * device.stats().peak_bytes, "{:?}", device.stats());
    }
}

#[test]
fn a_tensor_that_fits_is_not_refused_for_its_rounding() {
    for device in devices() {
        device.set_memory_limit(Some((1 << 20) - 1));
        assert_eq!(turns_that_allocate(&device, || drop(blocks(&device, [(1 << 20) - 256]))), 1);
    }
}

#[test]
fn each_instance_is_loaded_once_for_all_sizes() {
    for device in devices() {
        for len in [1, 300, 5000] {
            let mut values = Tensor::from_slice(&device, &vec![1; len], [len]).unwrap();
            scale::<2>(&mut values).unwrap();
            scale::<3>(&mut values).unwrap();
            assert_eq!(values.to_vec().unwrap(), vec![6; len]);
        }
        let expected = if device.info().id == "cpu" || device.info().id == "sanitizer" { 0 } else { 2 };
        assert_eq!((loads(&device), device.stats().memory_hits), (expected, 6 - expected));
    }
}

#[test]
fn warming_loads_a_kernel_and_does_not_run_it() {
    for device in devices() {
        let mut values = Tensor::from_slice(&device, &[1], [1]).unwrap();
        device.warm(|| scale::<5>(&mut values)).unwrap();
        assert_eq!((values.to_vec().unwrap(), device.stats().launches), (vec![1], 0));
        let warmed = loads(&device);
        scale::<5>(&mut values).unwrap();
        assert_eq!((values.to_vec().unwrap(), loads(&device)), (vec![5], warmed));
    }
}

#[test]
fn the_peak_can_be_reset_and_the_pool_trimmed() {
    for device in devices() {
        let mut kept = Tensor::from_slice(&device, &[1; 256], [256]).unwrap();
        let mut dropped = Tensor::zeros(&device, [1024]).unwrap();
        scale::<2>(&mut dropped).unwrap();
        drop(dropped);
        assert_eq!((device.stats().peak_bytes, device.stats().bytes_reserved), (5120, 5120));
        device.reset_peak_bytes();
        device.trim_memory();
        assert_eq!((device.stats().peak_bytes, device.stats().bytes_reserved), (1024, 1024));
        let mut fresh = Tensor::from_slice(&device, &[4; 1024], [1024]).unwrap();
        scale::<2>(&mut fresh).unwrap();
        scale::<2>(&mut kept).unwrap();
        assert_eq!((kept.to_vec().unwrap(), fresh.to_vec().unwrap()), (vec![2; 256], vec![8; 1024]));
    }
}

#[test]
fn at_its_cap_the_pool_trims_and_then_refuses_with_the_sizes() {
    for device in devices() {
        device.set_memory_limit(Some(10_000));
        drop(Tensor::<u8>::zeros(&device, [8192]).unwrap());
        let held = Tensor::<u8>::zeros(&device, [4096]).unwrap();
        let error = Tensor::<u8>::zeros(&device, [8000]).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { requested: 8000, in_use: 4096, .. }), "{error}");
        assert_eq!(held.to_vec().unwrap(), [0; 4096]);
        device.set_memory_limit(None);
        Tensor::<u8>::zeros(&device, [8000]).unwrap();
    }
}

#[test]
fn more_memory_than_exists_is_an_error_and_the_device_stays_usable() {
    for device in devices() {
        let error = Tensor::<[u8; 1 << 28]>::zeros(&device, [1 << 31]).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { requested, .. } if requested == 1 << 59), "{error}");
        assert_eq!(Tensor::from_slice(&device, &[1], [1]).unwrap().to_vec().unwrap(), [1]);
    }
}
