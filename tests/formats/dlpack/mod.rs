//! DLPack, against a producer and a consumer that know only its C structs. ndarray is the oracle for strides.

mod producer;
#[cfg(feature = "cuda")]
mod streams;

use kernova::dlpark::ffi::{DLDataType, DLDevice, DLDeviceType, DLManagedTensorVersioned};
use kernova::dlpark::{DlpackFlags, legacy, versioned};
use kernova::ndarray::{Array, ArrayD, ArrayViewD, s};
use kernova::prelude::*;
use kernova::{Error, Imported};
use producer::Producer;

use crate::devices::device;
use crate::divide;

graph! {
    fn square(x: f32[..]) -> f32[..] {
        x * x
    }
}

#[kernel]
fn negate(values: &mut [f32]) {
    values[global_id()] = -values[global_id()];
}

fn devices() -> impl Iterator<Item = Device> {
    ["cpu", "cuda"].into_iter().filter_map(device)
}

fn ramp(len: usize) -> Vec<f32> {
    (1..=len).map(|i| i as f32).collect()
}

fn import<T: Element>(device: &Device, dlpack: versioned::Dlpack) -> kernova::Result<Imported<T>> {
    // SAFETY: the tests' producers have live memory, and leave it alone while it is lent.
    unsafe { Imported::from_dlpack(device, dlpack) }
}

fn tensor<T: Element>(device: &Device, dlpack: versioned::Dlpack) -> kernova::Result<Tensor<T>> {
    // SAFETY: as above.
    unsafe { Tensor::from_dlpack(device, dlpack) }
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Into<Error>>, expected: &str) {
    let error = result.map(drop).map_err(Into::into).unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

/// Lends the part of the producer's memory that `part` is of `whole`.
fn lend_like(producer: &Producer, whole: &ArrayD<f32>, part: &ArrayViewD<'_, f32>) -> versioned::Dlpack {
    let shape = Vec::from_iter(part.shape().iter().map(|&size| size as i64));
    let strides = Vec::from_iter(part.strides().iter().map(|&stride| stride as i64));
    producer.lend((part.as_ptr().addr() - whole.as_ptr().addr()) / 4, &shape, &strides)
}

#[test]
fn tensors_with_any_strides_are_read_by_graphs() {
    let cube = Array::from(ramp(4 * 6 * 40)).into_shape_with_order(&[4, 6, 40][..]).unwrap();
    let (row, flat) = (cube.slice(s![1, 2, 1..]), cube.view().into_shape_with_order(960).unwrap());
    let parts = [
        cube.view(),
        cube.t(),
        cube.slice(s![..;-1, 1.., 3..;2]).into_dyn(),
        cube.slice(s![.., .., ..;-1]).into_dyn(),
        row.broadcast(&[3, 39][..]).unwrap(),
        // It is dense, but no vector of it is aligned.
        flat.slice(s![1..901]).into_dyn(),
        cube.slice(s![3, 5, 39]).into_dyn(),
    ];
    for device in devices() {
        let producer = Producer::new(&device, &ramp(960));
        for part in &parts {
            let imported = import::<f32>(&device, lend_like(&producer, &cube, part)).unwrap();
            assert_eq!(square(&imported.as_view()).unwrap().to_ndarray().unwrap(), part * part);
        }
        assert_eq!(producer.deletions(), parts.len());
    }
}

#[test]
fn a_kernel_writes_the_elements_of_a_strided_tensor_and_no_others() {
    let matrix = Array::from(ramp(35)).into_shape_with_order(&[5, 7][..]).unwrap();
    for device in devices() {
        for part in [s![1..4, ..], s![..;-2, 1..;3], s![.., ..;2]] {
            let (producer, mut expected) = (Producer::new(&device, &ramp(35)), matrix.clone());
            let lent = lend_like(&producer, &matrix, &matrix.slice(part).t().into_dyn());
            negate(&mut import::<f32>(&device, lent).unwrap().as_view_mut().unwrap()).unwrap();
            expected.slice_mut(part).mapv_inplace(|value| -value);
            assert_eq!(producer.values(), expected.as_slice().unwrap());
        }
    }
}

#[test]
fn the_deleter_runs_once_when_the_tensor_is_dropped_and_its_work_is_done() {
    for device in devices() {
        let producer = Producer::new(&device, &ramp(6));
        let mut matrix = tensor::<f32>(&device, producer.lend(0, &[2, 3], &[3, 1])).unwrap();
        negate(&mut matrix).unwrap();
        assert_eq!((matrix.shape(), producer.deletions(), device.stats().allocations), (&[2, 3][..], 0, 0));
        drop(matrix);
        assert_eq!(producer.at_deletions(), [[-1.0, -2.0, -3.0, -4.0, -5.0, -6.0]]);
        assert_eq!(device.stats().bytes_in_use, 0);
    }
}

#[test]
fn a_wrong_tensor_is_refused_with_the_reason_and_deleted_unchanged() {
    type Spoil = fn(&mut DLManagedTensorVersioned);
    let cases: [(Spoil, &str); 10] = [
        (|lent| lent.dl_tensor.dtype = DLDataType::F64, "holds `f64`, not `f32`"),
        (|lent| lent.dl_tensor.dtype = DLDataType::I32, "holds `i32`, not `f32`"),
        (|lent| lent.dl_tensor.dtype.lanes = 2, "holds `f32x2`"),
        (|lent| lent.dl_tensor.device = DLDevice::cuda(9), "is on cuda:9"),
        (|lent| lent.dl_tensor.device = DLDevice::metal(0), "DLPack's type 8"),
        (|lent| lent.dl_tensor.byte_offset = 2, "not a multiple of the element's 4 bytes"),
        (|lent| lent.dl_tensor.byte_offset = u64::MAX - 3, "reaches too far"),
        (|lent| lent.dl_tensor.data = std::ptr::null_mut(), "no address"),
        (|lent| lent.dl_tensor.ndim = -1, "ndim is negative"),
        (|lent| lent.dl_tensor.strides = std::ptr::null_mut(), "requires explicit strides"),
    ];
    let layouts: [(&[i64], &[i64], &str); 5] = [
        (&[-2], &[1], "negative"),
        (&[1 << 20, 1 << 20], &[0, 0], "too large"),
        (&[3], &[i64::MAX], "reaches too far"),
        (&[3], &[i64::MIN], "reaches too far"),
        (&[2], &[1 << 32], "reaches too far"),
    ];
    for device in devices() {
        let producer = Producer::new(&device, &ramp(4));
        for (spoil, reason) in cases {
            assert_refused(import::<f32>(&device, producer.lend_with(0, &[2], &[1], spoil)), reason);
        }
        for (shape, strides, reason) in layouts {
            assert_refused(import::<f32>(&device, producer.lend(0, shape, strides)), reason);
        }
        assert_refused(import::<[f32; 2]>(&device, producer.lend(0, &[2], &[1])), "only numbers");
        assert_refused(tensor::<f32>(&device, producer.lend(0, &[2, 2], &[1, 2])), "not row-major");
        assert_eq!(producer.at_deletions(), vec![ramp(4); cases.len() + layouts.len() + 2]);
        assert_eq!((device.stats().launches, device.stats().bytes_in_use), (0, 0));
    }
}

#[test]
fn read_only_and_overlapping_tensors_can_be_read_but_not_written() {
    for device in devices() {
        let producer = Producer::new(&device, &ramp(4));
        let check = |lend: &dyn Fn() -> versioned::Dlpack, values: [f32; 4], reason| {
            let mut imported = import::<f32>(&device, lend()).unwrap();
            assert_eq!(imported.as_view().to_vec().unwrap(), values);
            assert_refused(imported.as_view_mut(), reason);
            assert_refused(tensor::<f32>(&device, lend()), reason);
        };
        let marked = || producer.lend_with(0, &[4], &[1], |lent| lent.flags = DlpackFlags::READ_ONLY);
        check(&marked, [1.0, 2.0, 3.0, 4.0], "read-only");
        check(&|| producer.lend(0, &[2, 2], &[0, 1]), [1.0, 2.0, 1.0, 2.0], "overlap");
        check(&|| producer.lend(0, &[2, 2], &[1, 1]), [1.0, 2.0, 2.0, 3.0], "overlap");
        check(&|| producer.lend(1, &[2, 2], &[-1, 1]), [2.0, 3.0, 1.0, 2.0], "overlap");

        let old: legacy::Dlpack = Tensor::from_slice(&device, &[7u8], [1]).unwrap().into_dlpack().unwrap();
        // SAFETY: nothing else has the element.
        let mut old = unsafe { Imported::<u8>::from_dlpack(&device, old) }.unwrap();
        assert_eq!(old.as_view().item().unwrap(), 7);
        assert_refused(old.as_view_mut(), "before 1.0");
    }
}

#[test]
fn what_the_standard_leaves_open_is_accepted() {
    for device in devices() {
        let producer = Producer::new(&device, &ramp(4));
        let values = |lent| tensor::<f32>(&device, lent).unwrap().to_vec().unwrap();
        assert_eq!(values(producer.lend(0, &[1, 2, 1], &[i64::MIN, 1, 0])), [1.0, 2.0]);
        let without_strides = producer.lend_with(0, &[2, 2], &[0, 0], |lent| {
            (lent.version.minor, lent.dl_tensor.strides) = (0, std::ptr::null_mut());
        });
        assert_eq!(values(without_strides), ramp(4));
        let pinned_or_managed = producer.lend_with(0, &[4], &[1], |lent| {
            let kind = &mut lent.dl_tensor.device.device_type;
            *kind = if *kind == DLDeviceType::CPU { DLDeviceType::CUDAHOST } else { DLDeviceType::CUDAMANAGED };
        });
        assert_eq!(values(pinned_or_managed), ramp(4));
        let empty = || producer.lend_with(0, &[3, 0], &[0, 0], |lent| lent.dl_tensor.data = std::ptr::null_mut());
        assert_eq!(square(&import::<f32>(&device, empty()).unwrap().as_view()).unwrap().shape(), [3, 0]);
        assert!(values(empty()).is_empty());
        assert_eq!(producer.deletions(), 5);
    }
}

#[test]
fn an_exported_tensor_is_described_as_the_standard_says_and_returns_to_the_pool() {
    fn check<T: Element + PartialEq + std::fmt::Debug>(device: &Device, value: T, code_and_bits: (u8, u8)) {
        let dlpack: versioned::Dlpack = Tensor::full(device, [2, 1, 3], value).unwrap().into_dlpack().unwrap();
        let header = dlpack.validate_export().unwrap();
        let (kind, is_cpu) = (header.dtype(), device.info().id == "cpu");
        assert_eq!(((kind.code.0, kind.bits), kind.lanes), (code_and_bits, 1));
        assert_eq!((header.shape(), header.strides().unwrap()), (&[2, 1, 3][..], &[3, 3, 1][..]));
        assert_eq!(<(u32, i32)>::from(header.device()), (if is_cpu { 1 } else { 2 }, 0));
        assert_eq!(device.stats().bytes_in_use, 6 * size_of::<T>() as u64);
        assert_eq!(tensor::<T>(device, dlpack).unwrap().to_vec().unwrap(), [value; 6]);
        assert_eq!((device.stats().bytes_in_use, device.stats().allocations), (0, 1));
    }
    for device in devices() {
        check(&device, -3i8, (0, 8));
        check(&device, i64::MIN, (0, 64));
        check(&device, 9u16, (1, 16));
        check(&device, f16::ONE, (2, 16));
        check(&device, 0.1f64, (2, 64));
        check(&device, bf16::ONE, (4, 16));
        check(&device, true, (6, 8));
        let empty: versioned::Dlpack = Tensor::<f32>::zeros(&device, [0]).unwrap().into_dlpack().unwrap();
        assert!(empty.validate().unwrap().data_ptr().is_null());
    }
}

#[test]
fn a_consumer_sees_the_result_of_queued_work() {
    for device in devices() {
        let squares = square(&Tensor::from_slice(&device, &ramp(3), [3]).unwrap()).unwrap();
        let dlpack: versioned::Dlpack = squares.into_dlpack().unwrap();
        assert_eq!(producer::read(&device, dlpack.validate().unwrap().data_ptr().cast(), 3), [1.0, 4.0, 9.0]);
    }
}

#[test]
fn a_tensor_that_cannot_be_exported_is_given_back() {
    for device in devices() {
        let pairs = Tensor::from_slice(&device, &[[1u8, 2]], [1]).unwrap();
        let Err(refused) = pairs.into_dlpack::<DLManagedTensorVersioned>() else { panic!("arrays have no type") };
        assert!(refused.to_string().contains("only numbers"), "{refused}");
        assert_eq!(refused.into_inner().to_vec().unwrap(), [[1, 2]]);

        let mut poisoned = Tensor::from_slice(&device, &[1], [1]).unwrap();
        let _ = divide(0, &mut poisoned);
        assert_refused(poisoned.into_dlpack::<DLManagedTensorVersioned>(), "divide by zero");
    }
    if let Some(wgpu) = device("wgpu") {
        assert_refused(Tensor::<f32>::zeros(&wgpu, [1]).unwrap().into_dlpack::<DLManagedTensorVersioned>(), "CUDA");
        let producer = Producer::new(&Device::cpu(), &[1.0]);
        assert_refused(import::<f32>(&wgpu, producer.lend(0, &[], &[])), "needs the CPU or a CUDA device");
        assert_eq!(producer.deletions(), 1);
    }
}
