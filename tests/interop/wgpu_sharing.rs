//! The user's wgpu devices and buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kernova::prelude::*;
use kernova::wgpu::{self, BufferUsages};
use kernova::{Error, Options};

use crate::devices::device;
use crate::plain::{Gpu, bits};
use crate::{assert_refused, poisoned, saxpy};

fn on(gpu: &Gpu) -> Device {
    let mut options = Options::default();
    options.disk_cache = None;
    Device::from_wgpu(gpu.device.clone(), gpu.queue.clone(), &options).unwrap()
}

#[test]
fn kernels_work_in_the_users_buffers_between_the_users_submissions() {
    let Some(gpu) = Gpu::open() else { return };
    let device = on(&gpu);
    assert_eq!(device.info().limits.group_threads, wgpu::Limits::default().max_compute_invocations_per_workgroup);
    let buffer = gpu.storage(&bits(&[1.0, 2.0, 3.0, 99.0]));
    let (x, mut y) = (
        Tensor::from_slice(&device, &[1.0; 3], [3]).unwrap(),
        Tensor::from_wgpu_buffer(&device, buffer.clone(), [3]).unwrap(),
    );
    saxpy(10.0, &x, &mut y).and(device.flush()).unwrap();
    assert_eq!(gpu.read(buffer.slice(..)), bits(&[11.0, 12.0, 13.0, 99.0]));

    gpu.queue.write_buffer(&buffer, 0, &5.0f32.to_le_bytes());
    saxpy(1.0, &x, &mut y).unwrap();
    // That flushes, and must not put the buffer in the pool.
    drop(y);
    Tensor::<f32>::zeros(&device, [3]).unwrap();
    assert_eq!(gpu.read(buffer.slice(..)), bits(&[6.0, 13.0, 14.0, 99.0]));
    assert_eq!((device.stats().bytes_in_use, gpu.errors.lock().unwrap().len()), (12, 0));
}

#[test]
fn a_tensor_of_our_own_device_is_lent_in_queue_order() {
    let Some(device) = device("wgpu") else { return };
    let (handle, queue) = device.wgpu_handles().unwrap();
    let gpu = Gpu { device: handle, queue, errors: Arc::default() };
    let [x, mut y] = [[1.0; 4], [0.5; 4]].map(|values| Tensor::from_slice(&device, &values, [4]).unwrap());
    saxpy(1.0, &x, &mut y).unwrap();
    let clear = |slice: wgpu::BufferSlice<'_>| {
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        encoder.clear_buffer(slice.buffer(), slice.offset(), Some(slice.size()));
        gpu.queue.submit([encoder.finish()]);
    };
    y.view_mut(1..3).unwrap().with_wgpu_buffer_mut(clear).unwrap();
    saxpy(1.0, &x, &mut y).unwrap();
    assert_eq!(y.with_wgpu_buffer(|all| gpu.read(all)).unwrap(), bits(&[2.5, 1.0, 1.0, 2.5]));
    assert_eq!(y.view(4..).unwrap().with_wgpu_buffer(|none| none.size()), Ok(0));
    assert_refused(poisoned(&device).with_wgpu_buffer(|_| ()), "the index is 5");
}

#[test]
fn what_cannot_be_shared_is_refused_with_the_reason_and_harms_nothing() {
    let (Some(gpu), Some(other)) = (Gpu::open(), Gpu::open()) else { return };
    let device = on(&gpu);
    let wrap = |buffer: &wgpu::Buffer, len: usize| Tensor::<u32>::from_wgpu_buffer(&device, buffer.clone(), [len]);
    let (good, destroyed) = (gpu.storage(&[7; 4]), gpu.storage(&[0; 4]));
    let tensor = wrap(&good, 4).unwrap();
    destroyed.destroy();
    let descriptor = wgpu::BufferDescriptor { label: None, size: 16, usage: good.usage(), mapped_at_creation: true };
    assert_refused(wrap(&good, 4), "another tensor has this buffer");
    assert_refused(wrap(&gpu.storage(&[0; 5]), 5), "needs 32 bytes");
    assert_refused(wrap(&gpu.buffer(&[0; 4], BufferUsages::STORAGE | BufferUsages::COPY_DST), 4), "COPY_SRC");
    assert_refused(wrap(&destroyed, 4), "destroyed");
    assert_refused(wrap(&gpu.device.create_buffer(&descriptor), 4), "mapped");
    assert_refused(wrap(&other.storage(&[0; 4]), 4), "wgpu refuses the buffer");
    assert_refused(Tensor::<u32>::from_wgpu_buffer(&Device::cpu(), good, [4]), "needs a wgpu device");
    assert_refused(Device::from_wgpu(gpu.device.clone(), other.queue.clone(), &Options::default()), "the queue");
    assert_eq!(tensor.to_vec().unwrap(), [7; 4]);
    assert_eq!(*gpu.errors.lock().unwrap(), [""; 0]);
}

#[test]
fn the_users_errors_stay_the_users() {
    let Some(gpu) = Gpu::open() else { return };
    let tensor = Tensor::from_slice(&on(&gpu), &[3u32], [1]).unwrap();
    gpu.queue.write_buffer(&gpu.storage(&[0]), 64, &[0; 4]);
    assert_eq!(gpu.errors.lock().unwrap().len(), 1);
    assert_eq!(tensor.to_vec().unwrap(), [3]);
}

#[test]
fn a_lost_device_tells_both_the_user_and_each_first_call() {
    type Call = fn(&mut Tensor<f32>) -> kernova::Result<()>;
    let calls: [Call; 4] = [
        |tensor| tensor.to_vec().map(drop),
        |tensor| tensor.fill(2.0).and(tensor.device().synchronize()),
        |tensor| saxpy(1.0, &Tensor::zeros(tensor.device(), [1])?, tensor).and(tensor.device().synchronize()),
        |tensor| tensor.device().synchronize(),
    ];
    for (position, call) in calls.into_iter().enumerate() {
        let Some(gpu) = Gpu::open() else { return };
        let is_told = Arc::new(AtomicBool::new(false));
        let tell = is_told.clone();
        gpu.device.set_device_lost_callback(move |_, _| tell.store(true, Ordering::Relaxed));
        let mut tensor = Tensor::from_slice(&on(&gpu), &[1.0], [1]).unwrap();
        tensor.device().synchronize().unwrap();
        gpu.device.destroy();
        let result = call(&mut tensor);
        assert!(matches!(result, Err(Error::DeviceLost { .. })), "call {position}: {result:?}");
        let _ = gpu.device.poll(wgpu::PollType::wait_indefinitely());
        assert!(is_told.load(Ordering::Relaxed));
        assert_eq!(*gpu.errors.lock().unwrap(), [""; 0]);
    }
}

#[test]
fn an_open_group_size_follows_the_users_limits() {
    let limits = wgpu::Limits { max_compute_invocations_per_workgroup: 48, ..Default::default() };
    let Some(device) = Gpu::with_limits(limits).as_ref().map(on) else { return };
    let [x, mut y] = [(); 2].map(|()| Tensor::from_slice(&device, &[1.0; 100], [100]).unwrap());
    let profiler = device.start_profiler().unwrap();
    saxpy(2.0, &x, &mut y).unwrap();
    assert_eq!(profiler.finish().unwrap().launches()[0].group_size, [48, 1, 1]);
    y.fill(0.5).unwrap();
    assert_eq!(y.to_vec().unwrap(), [0.5; 100]);
}
