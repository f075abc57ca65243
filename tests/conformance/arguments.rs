//! What a launcher takes in place of a slice, and what it refuses.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Error};

use crate::devices;

#[kernel]
fn add(a: &[u32], b: &[u32], sum: &mut [u32]) {
    let i = global_id();
    sum[i] = a[i] + b[i];
}

#[kernel]
fn copy<T: Element>(from: &[T], to: &mut [T]) {
    to[global_id()] = from[global_id()];
}

#[kernel]
fn ignore(_unread: &[f32], _unused: u32, out: &mut [u32]) {
    out[global_id()] = 7;
}

#[kernel]
fn split(low: &mut [u32], high: &mut [u32], offset: usize) {
    low[global_id()] = offset as u32;
    high[global_id()] = !(offset as u32);
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
struct Padded {
    tag: u8,
    weight: f32,
    half: f16,
}

#[kernel]
fn retag(items: &mut [Padded]) {
    items[global_id()].tag += 1;
}

fn count(device: &Device, len: usize) -> Tensor<u32> {
    Tensor::from_slice(device, &(0..len as u32).collect::<Vec<_>>(), [len]).unwrap()
}

fn double(x: &impl AsView<u32>, out: &mut impl AsViewMut<u32>) -> kernova::Result<()> {
    assert_eq!((x.len(), x.shape(), x.device()), (out.len(), out.shape(), out.device()));
    add(x, x, out)
}

#[test]
fn references_pointers_and_views_all_launch() {
    for device in devices() {
        let (x, shared) = (count(&device, 4), Arc::new(count(&device, 4)));
        let mut out = Tensor::zeros(&device, [4]).unwrap();
        add(&&x, &shared, &mut &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [0, 2, 4, 6]);
        double(&x.view(2..).unwrap(), &mut out.view_mut(..2).unwrap()).unwrap();
        assert_eq!(out.to_vec().unwrap(), [4, 6, 4, 6]);
        let guarded = Mutex::new(Tensor::zeros(&device, [4]).unwrap());
        double(&out.view_mut(..).unwrap(), &mut guarded.lock().unwrap()).unwrap();
        assert_eq!(guarded.into_inner().unwrap().to_vec().unwrap(), [8, 12, 8, 12]);
    }
}

#[test]
fn one_tensor_can_be_two_inputs_whole_or_through_views() {
    for device in devices() {
        let x = count(&device, 200);
        let mut sum = Tensor::zeros(&device, [200]).unwrap();
        add(&x, &x, &mut sum).unwrap();
        assert_eq!(sum.to_vec().unwrap(), (0..200).map(|i| 2 * i).collect::<Vec<_>>());
        add(&x.view(1..4).unwrap(), &x.view(131..134).unwrap(), &mut sum.view_mut(..3).unwrap()).unwrap();
        assert_eq!(sum.view(..4).unwrap().to_vec().unwrap(), [132, 134, 136, 6]);
    }
}

#[test]
fn a_kernel_may_ignore_parameters_even_empty_ones() {
    for device in devices() {
        let floats = Tensor::<f32>::zeros(&device, [64]).unwrap();
        for unread in [floats.view(..).unwrap(), floats.view(64..).unwrap()] {
            let mut out = Tensor::zeros(&device, [2]).unwrap();
            ignore(&unread, 1, &mut out).unwrap();
            assert_eq!(out.to_vec().unwrap(), [7, 7]);
        }
    }
}

fn copy_between_views<T: Element + PartialEq + Debug>(device: &Device, make: impl Fn(usize) -> T) {
    let source: Vec<T> = (0..300).map(|i| make(i + 100)).collect();
    let mut expected: Vec<T> = (0..300).map(make).collect();
    let from = Tensor::from_slice(device, &source, [300]).unwrap();
    let mut to = Tensor::from_slice(device, &expected, [300]).unwrap();
    for (read, write, len) in [(0, 1, 1), (1, 2, 1), (2, 3, 6), (259, 13, 41), (7, 257, 43), (3, 65, 130)] {
        copy(&from.view(read..read + len).unwrap(), &mut to.view_mut(write..write + len).unwrap()).unwrap();
        expected[write..write + len].copy_from_slice(&source[read..read + len]);
        assert_eq!(to.to_vec().unwrap(), expected, "{len} from {read} to {write}");
    }
}

#[test]
fn a_kernel_writes_a_view_at_any_offset_and_not_its_neighbours() {
    for device in devices() {
        copy_between_views(&device, |i| i as u8);
        copy_between_views(&device, |i| f16::from_f32(i as f32));
        copy_between_views(&device, |i| bf16::from_f32(i as f32));
        copy_between_views(&device, |i| i as f32);
        if device.info().features.i64 {
            copy_between_views(&device, |i| (i as u64) << 32 | 1);
        }
    }
}

#[test]
fn structs_with_padding_are_elements() {
    let item = |tag| Padded { tag, weight: 1.5, half: f16::MAX };
    for device in devices() {
        let mut items = Tensor::from_slice(&device, &[item(1), item(2), item(3), item(4)], [4]).unwrap();
        items.view_mut(2..3).unwrap().fill(item(9)).unwrap();
        retag(&mut items.view_mut(1..3).unwrap()).unwrap();
        assert_eq!(items.to_vec().unwrap(), [item(1), item(3), item(10), item(4)]);
    }
}

#[test]
fn tensors_of_two_queues_mix_only_on_the_cpu() {
    for (device, other) in devices().zip(devices()) {
        let (x, foreign) = (count(&device, 4), count(&other, 4));
        let mut sum = count(&device.clone(), 4);
        if device.mixes_with(&Device::cpu()) {
            add(&x, &foreign, &mut sum).unwrap();
            assert_eq!(sum.to_vec().unwrap(), [0, 2, 4, 6]);
            continue;
        }
        let error = add(&x, &foreign, &mut sum).unwrap_err();
        assert!(matches!(error, Error::MixedDevices { operation: "add", arguments: ["a", "b"], .. }), "{error}");
        assert!(matches!(sum.copy_from(&foreign), Err(Error::MixedDevices { .. })));
        assert_eq!(sum.to_vec().unwrap(), [0, 1, 2, 3]);
    }
}

#[test]
fn outputs_of_different_lengths_are_refused_by_name() {
    for device in devices() {
        let error = split(&mut count(&device, 4), &mut count(&device, 5), 0).unwrap_err();
        assert_eq!(error.to_string(), "split: lengths must match, but `low` has 4 elements and `high` has 5");
        assert_eq!(device.stats().launches, 0);
    }
}

#[test]
fn a_usize_argument_has_32_bits() {
    for device in devices() {
        let (mut low, mut high) = (count(&device, 1), count(&device, 1));
        split(&mut low, &mut high, u32::MAX as usize).unwrap();
        let error = split(&mut low, &mut high, 1 << 32).unwrap_err();
        assert!(matches!(error, Error::TooLarge { .. }) && error.to_string().contains("`offset`"), "{error}");
        assert_eq!([low.to_vec().unwrap(), high.to_vec().unwrap()], [[u32::MAX], [0]]);
    }
}

#[test]
fn each_queued_launch_keeps_its_own_scalars() {
    for device in devices() {
        let (mut low, mut high) = (count(&device, 700), count(&device, 700));
        for i in 0..700 {
            split(&mut low.view_mut(i..=i).unwrap(), &mut high.view_mut(i..=i).unwrap(), 3 * i).unwrap();
        }
        assert_eq!(low.to_vec().unwrap(), (0..700).map(|i| 3 * i).collect::<Vec<_>>());
    }
}
