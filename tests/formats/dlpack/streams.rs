//! The order of CUDA's streams. The emulator runs work as late as it may, so a missing wait gives a wrong result.

use std::sync::Arc;

use kernova::cudarc::driver::{CudaContext, CudaStream, result};
use kernova::dlpark::versioned;
use kernova::prelude::*;

use super::producer::Producer;
use super::{assert_refused, import, ramp, square, tensor};
use crate::devices::device;

pub fn new_stream() -> Arc<CudaStream> {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: the tests make no slices. With tracking on, a context's first stream waits for all others.
    unsafe { context.disable_event_tracking() };
    context.new_stream().unwrap()
}

pub fn read_on(stream: &CudaStream, address: *const f32, len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    // SAFETY: the callers name live memory, and the vector outlasts the wait.
    unsafe { result::memcpy_dtoh_async(&mut values, address.addr() as u64, stream.cu_stream()) }.unwrap();
    stream.synchronize().unwrap();
    values
}

fn address(dlpack: &versioned::Dlpack) -> *const f32 {
    dlpack.validate().unwrap().data_ptr().cast()
}

fn export_on(tensor: Tensor<f32>, stream: &CudaStream) -> versioned::Dlpack {
    // SAFETY: the stream is alive, and of the primary context.
    unsafe { tensor.into_dlpack_on(Some(stream.cu_stream().addr())) }.unwrap()
}

#[test]
fn streams_have_the_numbers_of_the_standard() {
    let Some(_) = device("cuda") else { return };
    let (stream, number) =
        (new_stream(), |stream| Device::from_cuda_stream(stream, &Default::default()).unwrap().dlpack_stream());
    assert_eq!(number(stream.context().default_stream()), Some(1));
    assert_eq!(number(stream.context().per_thread_stream()), Some(2));
    assert_eq!(number(stream.clone()), Some(stream.cu_stream().addr()));
    assert_eq!(Device::cpu().dlpack_stream(), None);
}

#[test]
fn the_consumers_stream_waits_for_the_device() {
    let Some(device) = device("cuda") else { return };
    let (new, x) = (new_stream(), Tensor::from_slice(&device, &ramp(3), [3]).unwrap());
    let own = device.cuda_stream().unwrap().clone();
    for stream in [new.context().default_stream(), new.context().per_thread_stream(), new, own] {
        // The pool's next block must not hold the result already.
        Tensor::<f32>::zeros(&device, [3]).unwrap().to_vec().unwrap();
        let dlpack = export_on(square(&x).unwrap(), &stream);
        assert_eq!(read_on(&stream, address(&dlpack), 3), [1.0, 4.0, 9.0]);
    }
}

#[test]
fn exported_memory_is_not_reused_while_the_consumer_has_work_queued() {
    let Some(device) = device("cuda") else { return };
    let stream = new_stream();
    let target: versioned::Dlpack = Tensor::<f32>::zeros(&device, [3]).unwrap().into_dlpack().unwrap();
    let source = export_on(Tensor::from_slice(&device, &ramp(3), [3]).unwrap(), &stream);
    let [to, from] = [&target, &source].map(|dlpack| address(dlpack).addr() as u64);
    // SAFETY: both hold three floats.
    unsafe { result::memcpy_dtod_async(to, from, 12, stream.cu_stream()) }.unwrap();
    drop(source);
    Tensor::<f32>::zeros(&device, [3]).unwrap().to_vec().unwrap();
    assert_eq!(device.stats().allocations, 2);
    assert_eq!(read_on(&stream, address(&target), 3), ramp(3));
}

#[test]
fn a_tensor_made_ready_on_the_per_thread_stream_is_ready_on_other_threads() {
    let Some(producer) = device("cuda") else { return };
    let stream = new_stream().context().per_thread_stream();
    let device = Device::from_cuda_stream(stream.clone(), &Default::default()).unwrap();
    let squares = square(&Tensor::from_slice(&producer, &ramp(3), [3]).unwrap()).unwrap();
    let imported = import::<f32>(&device, export_on(squares, &stream)).unwrap();
    let values = std::thread::scope(|scope| scope.spawn(|| imported.as_view().to_vec()).join());
    assert_eq!(values.unwrap().unwrap(), [1.0, 4.0, 9.0]);
}

#[test]
fn imported_memory_is_neither_misaligned_as_a_tensor_nor_given_to_cudarc() {
    let Some(device) = device("cuda") else { return };
    let producer = Producer::new(&device, &ramp(4));
    assert_refused(tensor::<f32>(&device, producer.lend(1, &[2], &[1])), "not a multiple of 16");
    assert_refused(
        tensor::<f32>(&device, producer.lend(0, &[2], &[1])).unwrap().into_cuda_slice(),
        "another library's",
    );
    assert_refused(import::<f32>(&Device::cpu(), producer.lend(0, &[2], &[1])), "on cuda:0, not on the CPU");
    assert_eq!(producer.deletions(), 3);
}
