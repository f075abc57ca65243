//! The user's cudarc streams and slices. The emulator runs work as late as it may, so a missing
//! wait gives a wrong result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use kernova::cudarc::driver::result::ctx;
use kernova::cudarc::driver::{CudaContext, CudaStream, DevicePtr};
use kernova::prelude::*;
use kernova::{CudaKernel, Error, Options, View};

use crate::devices::device;
use crate::emulator::Emulator;
use crate::plain::cuda_stream;
use crate::{assert_refused, child, poisoned, saxpy};

fn on(stream: &Arc<CudaStream>) -> kernova::Result<Device> {
    let mut options = Options::default();
    options.disk_cache = None;
    Device::from_cuda_stream(stream.clone(), &options)
}

fn read(stream: &Arc<CudaStream>, memory: &impl DevicePtr<f32>) -> Vec<f32> {
    let values = stream.clone_dtoh(memory).unwrap();
    stream.synchronize().unwrap();
    values
}

#[test]
fn a_slice_becomes_a_tensor_and_comes_back_at_the_same_address() {
    let Some(new) = cuda_stream() else { return };
    let own_context = CudaContext::new_non_primary(0, 0).unwrap().new_stream().unwrap();
    for stream in [new.context().default_stream(), new.context().per_thread_stream(), new, own_context] {
        let device = on(&stream).unwrap();
        assert_eq!(device.cuda_stream(), Some(&stream));
        let [x, y] = [[1.0, 2.0, 3.0], [10.0; 3]].map(|values| stream.clone_htod(&values.to_vec()).unwrap());
        let address = y.device_ptr(&stream).0;
        let [x, mut y] = [x, y].map(|slice| Tensor::from_cuda_slice(&device, slice, [3, 1]).unwrap());
        saxpy(2.0, &x, &mut y).unwrap();
        assert_eq!((device.stats().allocations, device.stats().bytes_in_use), (0, 24));
        let y = y.into_cuda_slice().unwrap();
        drop(x);
        assert_eq!((device.stats().bytes_in_use, device.stats().bytes_reserved), (0, 0));
        drop(device);
        assert_eq!((y.device_ptr(&stream).0, read(&stream, &y)), (address, vec![12.0, 14.0, 16.0]));
    }
}

/// Work that the thread queued is still queued when it ends.
fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn the_per_thread_stream_is_one_queue_for_all_threads() {
    let Some(stream) = cuda_stream().map(|stream| stream.context().per_thread_stream()) else { return };
    // SAFETY: this test leaves the order to Kernova, as candle does.
    unsafe { stream.context().disable_event_tracking() };
    let device = on(&stream).unwrap();
    let x =
        Tensor::from_cuda_slice(&device, stream.clone_dtod(&stream.clone_htod(&vec![1.0; 2]).unwrap()).unwrap(), [2]);
    let (x, mut y) = (x.unwrap(), on_another_thread(|| Tensor::full(&device, [2], 5.0).unwrap()));
    on_another_thread(|| saxpy(2.0, &x, &mut y).unwrap());
    y.view_mut(..1).unwrap().with_cuda_view_mut(|first| stream.memset_zeros(first).unwrap()).unwrap();
    on_another_thread(|| saxpy(3.0, &x, &mut y).unwrap());
    // Yet another thread does the waiting of an async read.
    assert_eq!(pollster::block_on(y.to_vec_async()).unwrap(), [3.0, 10.0]);
    on_another_thread(|| saxpy(1.0, &x, &mut y).unwrap());
    assert_eq!(read(&stream, &y.into_cuda_slice().unwrap()), [4.0, 11.0]);
}

#[test]
fn threads_that_share_the_per_thread_stream_lose_none_of_each_others_work() {
    let Some(stream) = cuda_stream().map(|stream| stream.context().per_thread_stream()) else { return };
    // SAFETY: as above.
    unsafe { stream.context().disable_event_tracking() };
    let device = on(&stream).unwrap();
    let [mut outer, mut inner] = [1.0f32, 2.0].map(|value| Tensor::full(&device, [1], value).unwrap());
    // The other thread's call starts and ends inside this one's.
    outer.with_cuda_view_mut(|_| on_another_thread(|| inner.fill(7.0).unwrap())).unwrap();
    assert_eq!(on_another_thread(|| inner.item().unwrap()), 7.0);
}

#[test]
fn a_view_borrows_a_slice_at_any_offset_and_with_strides() {
    let Some(stream) = cuda_stream() else { return };
    let (device, slice) = (on(&stream).unwrap(), stream.clone_htod(&Vec::from_iter((0..8).map(|i| i as f32))).unwrap());
    let view = |first, shape: [usize; 2], strides| View::from_cuda_view(&device, slice.slice(first..), shape, strides);
    let mut sums = Tensor::zeros(&device, [4]).unwrap();
    saxpy(1.0, &view(1, [2, 2], [2, 1]).unwrap(), &mut sums).unwrap();
    assert_eq!(device.stats().allocations, 1);
    saxpy(10.0, &view(3, [2, 2], [1, 3]).unwrap(), &mut sums).unwrap();
    assert_eq!(sums.to_vec().unwrap(), [31.0, 62.0, 43.0, 74.0]);
    assert_refused(view(4, [2, 2], [1, 3]), "does not fit a slice of 4 elements");
    let other = on(&stream.context().default_stream()).unwrap();
    assert_refused(View::from_cuda_view(&other, slice.as_view(), [8], [1]), "not of the stream");
}

#[test]
fn memory_that_is_wrapped_by_its_address_stays_its_owners() {
    let Some(stream) = cuda_stream() else { return };
    let (device, slice) = (on(&stream).unwrap(), stream.alloc_zeros::<f32>(6).unwrap());
    let start = slice.device_ptr(&stream).0;
    // SAFETY: the slice has two elements at either offset, and outlives the tensor's work.
    let wrap = |offset: u64| unsafe { Tensor::<f32>::from_cuda_ptr(&device, start + offset, [2]) };
    assert_refused(wrap(4), "not a multiple of 16");
    wrap(16).unwrap().fill(1.0).unwrap();
    drop(device);
    assert_eq!(read(&stream, &slice), [0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn a_slice_of_another_stream_is_waited_for_and_may_be_empty() {
    let (Some(stream), Some(device)) = (cuda_stream(), device("cuda")) else { return };
    // SAFETY: this test orders its streams itself, or leaves that to Kernova.
    unsafe { stream.context().disable_event_tracking() };
    let copy = stream.clone_dtod(&stream.clone_htod(&vec![4.0f32, 5.0]).unwrap()).unwrap();
    assert_eq!(Tensor::from_cuda_slice(&device, copy, [2]).unwrap().to_vec().unwrap(), [4.0, 5.0]);
    let empty = Tensor::from_cuda_slice(&device, stream.alloc_zeros::<f32>(0).unwrap(), [0, 7]).unwrap();
    assert!(empty.to_vec().unwrap().is_empty());
}

#[test]
fn a_tensor_is_lent_in_queue_order_and_survives_a_panic() {
    let Some(device) = device("cuda") else { return };
    let stream = device.cuda_stream().unwrap();
    let [x, mut y] = [[1.0; 4], [0.5; 4]].map(|values| Tensor::from_slice(&device, &values, [4]).unwrap());
    saxpy(1.0, &x, &mut y).unwrap();
    y.view_mut(1..3).unwrap().with_cuda_view_mut(|middle| stream.memset_zeros(middle).unwrap()).unwrap();
    saxpy(1.0, &x, &mut y).unwrap();
    let other = stream.context().new_stream().unwrap();
    assert_eq!(y.view(1..).unwrap().with_cuda_view(|rest| read(&other, rest)).unwrap(), [1.0, 1.0, 2.5]);
    catch_unwind(AssertUnwindSafe(|| y.with_cuda_view(|_| panic!("on purpose")))).unwrap_err();

    // The pool must not hand out memory that cudarc now owns.
    let slice = y.into_cuda_slice().unwrap();
    Tensor::<f32>::zeros(&device, [4]).unwrap().to_vec().unwrap();
    assert_eq!(read(stream, &slice), [2.5, 1.0, 1.0, 2.5]);
}

#[test]
fn what_cannot_be_shared_is_refused_with_the_reason() {
    let (Some(stream), Some(device)) = (cuda_stream(), device("cuda")) else { return };
    let slice = || stream.alloc_zeros::<f32>(3).unwrap();
    assert_refused(Tensor::from_cuda_slice(&device, slice(), [2, 2]), "holds 4 elements, but there are 3");
    assert_refused(Tensor::from_cuda_slice(&Device::cpu(), slice(), [3]), "needs a CUDA device");
    let foreign = CudaContext::new_non_primary(0, 0).unwrap().default_stream().alloc_zeros::<f32>(3).unwrap();
    assert_refused(Tensor::from_cuda_slice(&device, foreign, [3]), "not in the context");
    assert_refused(Tensor::<f32>::zeros(&Device::cpu(), [1]).unwrap().with_cuda_view(|_| ()), "needs a CUDA device");
    assert_refused(poisoned(&device).with_cuda_view(|_| ()), "the index is 5");
    assert_refused(poisoned(&device).into_cuda_slice(), "the index is 5");
    assert!(Device::cpu().cuda_stream().is_none());
}

#[test]
fn a_refused_slice_or_tensor_is_given_back_with_its_data() {
    let (Some(stream), Some(device)) = (cuda_stream(), device("cuda")) else { return };
    let refused = Tensor::from_cuda_slice(&device, stream.clone_htod(&vec![1.0f32, 2.0]).unwrap(), [3]).unwrap_err();
    assert!(matches!(refused.error(), Error::ShapeMismatch { .. }));
    assert_eq!(read(&stream, &refused.into_inner()), [1.0, 2.0]);
    let on_the_cpu = Tensor::from_slice(&Device::cpu(), &[3u32], [1]).unwrap();
    assert_eq!(on_the_cpu.into_cuda_slice().unwrap_err().into_inner().to_vec().unwrap(), [3]);
}

#[test]
fn every_call_leaves_the_callers_context_current() {
    let Some(stream) = cuda_stream() else { return };
    let own = CudaContext::new_non_primary(0, 0).unwrap();
    for callers in [Some(own.cu_ctx()), None] {
        let slice = stream.alloc_zeros::<f32>(2).unwrap();
        // A null context takes one off the thread's stack.
        while ctx::get_current().unwrap() != callers {
            // SAFETY: the context outlives the loop.
            unsafe { ctx::set_current(callers.unwrap_or_default()) }.unwrap();
        }
        let check = |call: &str| assert_eq!(ctx::get_current().unwrap(), callers, "after {call}");
        let device = device("cuda").unwrap();
        check("opening");
        let x = Tensor::from_slice(&device, &[1.0, 2.0], [2]).unwrap();
        let mut y = Tensor::from_cuda_slice(&device, slice, [2]).unwrap();
        check("making tensors");
        let profiler = device.start_profiler().unwrap();
        saxpy(2.0, &x, &mut y).and(profiler.finish()).unwrap();
        assert_eq!(y.to_vec().unwrap(), [2.0, 4.0]);
        check("a timed launch and a read");
        let idle = CudaKernel::compile(&device, r#"extern "C" __global__ void idle() {}"#, "idle").unwrap();
        // SAFETY: it has no parameters, and does nothing.
        unsafe { idle.launch([1; 3], [1; 3], 0, &[]) }.unwrap();
        check("a hand-written kernel");
        y.with_cuda_view_mut(|view| device.cuda_stream().unwrap().memset_zeros(view)).unwrap().unwrap();
        let slice = y.into_cuda_slice().unwrap();
        check("lending");
        drop((idle, x, device));
        check("closing");
        assert_eq!(read(&stream, &slice), [0.0; 2]);
    }
}

#[test]
fn lending_on_a_lost_device_is_an_error() {
    let Some((emulator, device)) = Emulator::open() else { return };
    if child::role().is_none() {
        child::run("loser", &[]);
        return;
    }
    let tensor = Tensor::<f32>::zeros(&device, [1]).unwrap();
    emulator.lose_device();
    assert!(matches!(tensor.with_cuda_view(|_| ()), Err(Error::DeviceLost { .. })));
}
