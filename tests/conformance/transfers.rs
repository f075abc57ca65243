//! Tensors move from any device to any other, with the host's data as the oracle.

use std::fmt::Debug;

use kernova::Error;
use kernova::prelude::*;

use crate::devices::with_baseline;

/// Every ordered pair of queues. Each device also meets its own queue, and a second one on the same hardware.
fn for_each_pair(check: impl Fn(&Device, &Device)) {
    let open_all = || Vec::from_iter(with_baseline().chain([Device::open("sanitizer").unwrap()]));
    let (sources, targets) = (open_all(), open_all());
    for from in &sources {
        for to in targets.iter().chain([from]) {
            println!("from {from} to {to}");
            check(from, to);
        }
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Padded {
    tag: u8,
    total: f64,
    weight: f16,
}

/// Moves a tensor, and views whose ends lie inside a word if the type is small.
fn check_moves<T: Element + PartialEq + Debug>(from: &Device, to: &Device, make: impl Fn(usize) -> T) {
    let data: Vec<T> = (0..303).map(make).collect();
    let mut source = Tensor::from_slice(from, &data, [101, 3]).unwrap();
    let moves = [
        (0..101, source.to_device(to)),
        (1..2, source.view(1..2).unwrap().to_device(to)),
        (7..7, source.view(7..7).unwrap().to_device(to)),
        (3..100, source.view_mut(3..100).unwrap().to_device(to)),
    ];
    // The copies own their elements.
    source.fill(data[0]).unwrap();
    for (rows, moved) in moves {
        let moved = moved.unwrap();
        assert_eq!((moved.device(), moved.shape()), (to, &[rows.len(), 3][..]));
        assert_eq!(moved.to_vec().unwrap(), data[3 * rows.start..3 * rows.end]);
    }
}

#[test]
fn every_element_type_moves_even_where_no_kernel_could_use_it() {
    for_each_pair(|from, to| {
        check_moves(from, to, |i| i as u8);
        check_moves(from, to, |i| -(i as i32));
        check_moves(from, to, |i| !(i as u32));
        check_moves(from, to, |i| i64::MIN + i as i64);
        check_moves(from, to, |i| !(i as u64));
        check_moves(from, to, |i| f16::from_bits(101 * i as u16));
        check_moves(from, to, |i| bf16::from_bits(101 * i as u16));
        check_moves(from, to, |i| i as f32 / 7.0);
        check_moves(from, to, |i| i as f64 / 7.0);
        check_moves(from, to, |i| [i as u8, 1, !i as u8]);
        check_moves(from, to, |_| [0u32; 0]);
        check_moves(from, to, |i| Padded { tag: i as u8, total: i as f64 / 7.0, weight: f16::from_f32(i as f32) });
    });
}

#[test]
fn a_move_keeps_the_bits_of_nans_zeros_and_subnormals() {
    let bits = [0x7FC0_1234, 0xFF80_0001, 0x8000_0000, 1, 0xFF80_0000];
    for_each_pair(|from, to| {
        let moved = Tensor::from_slice(from, &bits.map(f32::from_bits), [5]).unwrap().to_device(to).unwrap();
        assert_eq!(Vec::from_iter(moved.to_vec().unwrap().into_iter().map(f32::to_bits)), bits);
    });
}

#[test]
fn empty_tensors_and_single_values_keep_their_shapes() {
    for_each_pair(|from, to| {
        for (shape, data) in [(&[0][..], &[][..]), (&[4, 0, 2], &[]), (&[], &[7u8])] {
            let moved = Tensor::from_slice(from, data, shape).unwrap().to_device(to).unwrap();
            assert_eq!((moved.shape(), &moved.to_vec().unwrap()[..]), (shape, data));
        }
    });
}

#[kernel]
fn divide_into(dividend: u32, values: &mut [u32]) {
    values[global_id()] = dividend / values[global_id()];
}

#[test]
fn a_move_comes_after_queued_launches_and_before_later_ones() {
    for_each_pair(|from, to| {
        let mut source = Tensor::from_slice(from, &[1, 2, 3], [3]).unwrap();
        divide_into(60, &mut source).unwrap();
        let mut moved = source.to_device(to).unwrap();
        divide_into(120, &mut source).unwrap();
        divide_into(600, &mut moved).unwrap();
        assert_eq!((source.to_vec().unwrap(), moved.to_vec().unwrap()), (vec![2, 4, 6], vec![10, 20, 30]));
    });
}

#[test]
fn poisoned_elements_never_arrive_but_their_clean_neighbours_do() {
    for_each_pair(|from, to| {
        let mut source = Tensor::from_slice(from, &[0, 5, 6], [3]).unwrap();
        // Only the CPU knows of the fault this early.
        let _ = divide_into(60, &mut source.view_mut(..1).unwrap());
        let moved = source.to_device(to);
        assert!(moved.is_err() || from == to, "only a copy within one queue does not wait");
        let error = moved.and_then(|moved| moved.to_vec()).unwrap_err();
        assert!(matches!(error, Error::Fault { .. }) && error.to_string().contains("`divide_into`"), "{error}");
        assert_eq!(source.view(1..).unwrap().to_device(to).unwrap().to_vec().unwrap(), [5, 6]);
        to.synchronize().unwrap();
    });
}

#[test]
fn a_full_target_refuses_the_move_and_both_devices_go_on() {
    for_each_pair(|from, to| {
        let source = Tensor::from_slice(from, &[9u32; 1000], [1000]).unwrap();
        to.trim_memory();
        to.set_memory_limit(Some(to.stats().bytes_reserved + 1000));
        assert!(matches!(source.to_device(to), Err(Error::OutOfMemory { .. })));
        to.set_memory_limit(None);
        assert_eq!(source.to_device(to).unwrap().to_vec().unwrap(), [9; 1000]);
    });
}
