//! Making, filling, copying and reading tensors and views, with a `Vec` as the oracle.

use std::fmt::Debug;

use kernova::Error;
use kernova::prelude::*;

use crate::devices;

fn round_trip<T: Element + PartialEq + Debug>(device: &Device, make: impl Fn(usize) -> T) {
    for len in [0, 1, 3, 257, 10_001] {
        let data: Vec<T> = (0..len).map(&make).collect();
        assert_eq!(Tensor::from_slice(device, &data, [len]).unwrap().to_vec().unwrap(), data);
    }
}

#[test]
fn every_element_type_survives_a_round_trip() {
    for device in devices() {
        round_trip(&device, |i| i as u8);
        round_trip(&device, |i| -(i as i32));
        round_trip(&device, |i| !(i as u32));
        round_trip(&device, |i| i64::MIN + i as i64);
        round_trip(&device, |i| !(i as u64));
        round_trip(&device, |i| f16::from_f32(i as f32));
        round_trip(&device, |i| bf16::from_f32(i as f32));
        round_trip(&device, |i| i as f32 / 3.0);
        round_trip(&device, |i| i as f64 / 3.0);
        round_trip(&device, |i| [i as u8, 1, 2]);
        round_trip(&device, |i| [[i as f32; 3]; 2]);
        round_trip(&device, |_| [0.0f32; 0]);
    }
}

#[test]
fn the_empty_shape_holds_one_value() {
    for device in devices() {
        let scalar = Tensor::from_slice(&device, &[2.5f32], []).unwrap();
        assert_eq!((scalar.shape(), scalar.len()), (&[][..], 1));
        assert_eq!(scalar.to_vec().unwrap(), [2.5]);
        assert!(matches!(scalar.view(0..1), Err(Error::InvalidArgument { .. })));
    }
}

#[test]
fn zeros_never_shows_what_the_pool_held() {
    for device in devices() {
        for len in [1, 3, 1001] {
            drop(Tensor::from_slice(&device, &vec![0xABu8; len], [len]).unwrap());
            assert_eq!(Tensor::<u8>::zeros(&device, [len]).unwrap().to_vec().unwrap(), vec![0; len]);
        }
    }
}

#[test]
fn a_shape_past_32_bits_is_refused_before_allocating() {
    for device in devices() {
        for shape in [&[1 << 16, 1 << 16][..], &[usize::MAX, usize::MAX], &[usize::MAX, 0], &[1 << 31; 3]] {
            let error = Tensor::<u8>::zeros(&device, shape).unwrap_err();
            assert!(matches!(error, Error::TooLarge { .. }), "{error}");
            assert!(error.to_string().contains(&format!("{shape:?}")), "{error}");
        }
        assert_eq!(device.stats().allocations, 0);
    }
}

#[test]
fn wrong_lengths_are_errors_that_give_the_numbers() {
    for device in devices() {
        let error = Tensor::from_slice(&device, &[1u32; 5], [2, 3]).unwrap_err();
        assert_eq!(error.to_string(), "Tensor::from_slice: shape [2, 3] holds 6 elements, but there are 5");
        let mut tensor = Tensor::from_slice(&device, &[1u32; 6], [2, 3]).unwrap();
        let short = Tensor::zeros(&device, [5]).unwrap();
        for result in [tensor.copy_from_slice(&[0; 5]), tensor.copy_to_slice(&mut [0; 5]), tensor.copy_from(&short)] {
            assert!(matches!(result, Err(Error::LengthMismatch { lengths: [6, 5], .. })), "{result:?}");
        }
        assert_eq!(tensor.to_vec().unwrap(), [1; 6]);
        assert!(matches!(tensor.reshape([4]), Err(Error::ShapeMismatch { len: 6, .. })));
    }
}

#[test]
fn reshape_keeps_the_storage() {
    for device in devices() {
        let tensor = Tensor::from_slice(&device, &[1, 2, 3, 4, 5, 6], [6]).unwrap();
        let before = device.stats();
        let tensor = tensor.reshape([3, 1, 1, 1, 1, 1, 1, 2]).unwrap();
        assert_eq!(device.stats(), before);
        let rows = tensor.view(1..).unwrap();
        assert_eq!(rows.shape(), [2, 1, 1, 1, 1, 1, 1, 2]);
        assert_eq!(rows.reshape([4]).unwrap().view(1..=2).unwrap().to_vec().unwrap(), [4, 5]);
    }
}

#[test]
fn a_view_outside_the_first_axis_is_an_error() {
    for device in devices() {
        let mut tensor = Tensor::<f32>::zeros(&device, [4, 2]).unwrap();
        for (start, end) in [(0, 5), (3, 2), (5, 5), (0, usize::MAX)] {
            let error = tensor.view(start..end).unwrap_err();
            assert!(error.to_string().contains(&format!("{start}..{end}")), "{error}");
            assert!(tensor.view_mut(start..end).is_err());
        }
        assert!(tensor.view(4..4).unwrap().to_vec().unwrap().is_empty());
        tensor.view_mut(4..).unwrap().fill(1.0).unwrap();
    }
}

/// Writes through views of every alignment, in every way, and compares all of the tensor.
fn edit_through_views<T: Element + PartialEq + Debug>(device: &Device, make: impl Fn(usize) -> T) {
    let mut expected: Vec<T> = (0..300).map(&make).collect();
    let others: Vec<T> = (0..300).map(|i| make(i * 7 + 3)).collect();
    let mut tensor = Tensor::from_slice(device, &expected, [300]).unwrap();
    let source = Tensor::from_slice(device, &others, [300]).unwrap();
    let ranges = [0..1, 1..2, 1..4, 2..9, 3..8, 4..12, 5..263, 257..300, 0..299];
    for (turn, range) in ranges.into_iter().enumerate() {
        let from = turn.min(300 - range.len());
        let from = from..from + range.len();
        for way in 0..3 {
            let mut view = tensor.view_mut(range.clone()).unwrap();
            match way {
                0 => view.copy_from_slice(&others[from.clone()]).unwrap(),
                1 => view.fill(make(turn)).unwrap(),
                _ => view.copy_from(&source.view(from.clone()).unwrap()).unwrap(),
            }
            match way {
                1 => expected[range.clone()].fill(make(turn)),
                _ => expected[range.clone()].copy_from_slice(&others[from.clone()]),
            }
            assert_eq!(view.to_vec().unwrap(), expected[range.clone()], "way {way}, {range:?}");
            assert_eq!(tensor.to_vec().unwrap(), expected, "way {way}, {range:?}");
        }
    }
}

#[test]
fn writing_a_view_at_any_offset_leaves_its_neighbours() {
    for device in devices() {
        edit_through_views(&device, |i| i as u8);
        edit_through_views(&device, |i| f16::from_f32(i as f32));
        edit_through_views(&device, |i| i as f32);
        edit_through_views(&device, |i| i as f64);
        edit_through_views(&device, |i| [i as u8, 1, !i as u8]);
        edit_through_views(&device, |i| [i as u32, 5, 6, 7, 8]);
    }
}

#[test]
fn uploading_three_halves_leaves_a_live_tensor_unchanged() {
    for device in devices() {
        let before = Tensor::from_slice(&device, &[f16::ONE; 3], [3]).unwrap();
        let mut middle = Tensor::<f16>::zeros(&device, [3]).unwrap();
        let after = Tensor::from_slice(&device, &[f16::MAX; 3], [3]).unwrap();
        middle.copy_from_slice(&[f16::PI; 3]).unwrap();
        assert_eq!(before.to_vec().unwrap(), [f16::ONE; 3]);
        assert_eq!(middle.to_vec().unwrap(), [f16::PI; 3]);
        assert_eq!(after.to_vec().unwrap(), [f16::MAX; 3]);
    }
}

#[test]
fn an_upload_does_not_overtake_queued_work() {
    for device in devices() {
        let mut source = Tensor::<u32>::zeros(&device, [64]).unwrap();
        let mut log = Tensor::<u32>::zeros(&device, [8, 64]).unwrap();
        for turn in 0..8 {
            source.copy_from_slice(&[turn as u32; 64]).unwrap();
            log.view_mut(turn..=turn).unwrap().copy_from(&source).unwrap();
        }
        assert_eq!(log.to_vec().unwrap(), (0..8 * 64).map(|i| i / 64).collect::<Vec<_>>());
    }
}
