//! Launches the text of `cuda_source!` and `wgsl_source!` by `docs/reference/calling-convention.md` alone.

use kernova::cudarc::driver::{DevicePtr, DeviceRepr, LaunchConfig, PushKernelArg};
use kernova::cudarc::nvrtc::compile_ptx;
use kernova::wgpu::BufferUsages;
use kernova::{cuda_source, wgsl_source};

use crate::plain::{Gpu, bits, cuda_stream};
use crate::{look_up, saxpy};

/// More than one group, and not a whole number of them.
const LEN: u32 = 300;

/// The word of the status buffer at which the fault record starts.
const RECORD: u32 = 4;

fn ramp(len: u32, step: f32) -> Vec<f32> {
    (0..len).map(|i| i as f32 * step).collect()
}

/// The header and some slots, as words.
fn block(threads: u32, status: u64, slots: &[u64]) -> Vec<u32> {
    let header = [threads, 1, 1, RECORD, threads.div_ceil(256), 1, 1, 0, 0, 0, 0, 0];
    let slots = [&[status], slots].concat().into_iter().flat_map(|slot| [slot as u32, (slot >> 32) as u32]);
    header.into_iter().chain(slots).collect()
}

/// The record has a tag, and then the length and the index as two words each.
fn assert_fault_of_index_9_in_3(status: &[u32]) {
    let (before, record) = status.split_at(RECORD as usize);
    assert!(before == [0; 4] && record[0] != 0 && record[2..7] == [2, 3, 0, 9, 0], "{status:?}");
}

/// CUDA's first argument: the header and the sizes of the buffers.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Header<const WORDS: usize>([u32; WORDS]);

// SAFETY: it is plain words.
unsafe impl<const WORDS: usize> DeviceRepr for Header<WORDS> {}

fn config(threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (threads.div_ceil(256), 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 }
}

#[test]
fn plain_cudarc_runs_saxpy() {
    let Some(stream) = cuda_stream() else { return };
    let module = stream.context().load_module(compile_ptx(cuda_source!(saxpy)).unwrap()).unwrap();
    let [x, mut y] = [1.0, 10.0].map(|step| stream.clone_htod(&ramp(LEN, step)).unwrap());
    let header = Header::<18>(block(LEN, 0, &[4 * u64::from(LEN); 2]).try_into().unwrap());
    let function = module.load_function("saxpy").unwrap();
    let mut launch = stream.launch_builder(&function);
    // SAFETY: these are the kernel's parameters, and both buffers have an element for each thread.
    unsafe { launch.arg(&header).arg(&x).arg(&mut y).arg(&2.0f32).arg(&LEN).arg(&LEN).launch(config(LEN)) }.unwrap();
    let result = stream.clone_dtoh(&y).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(result, ramp(LEN, 12.0));
}

#[test]
fn plain_cudarc_reads_a_fault_record() {
    let Some(stream) = cuda_stream() else { return };
    let module = stream.context().load_module(compile_ptx(cuda_source!(look_up)).unwrap()).unwrap();
    let (table, ids) = (stream.clone_htod(&ramp(3, 1.5)).unwrap(), stream.clone_htod(&vec![2u32, 9]).unwrap());
    let (mut out, status) = (stream.alloc_zeros::<f32>(2).unwrap(), stream.alloc_zeros::<u32>(40).unwrap());
    let header = Header::<20>(block(2, status.device_ptr(&stream).0, &[12, 8, 8]).try_into().unwrap());
    let function = module.load_function("look_up").unwrap();
    let mut launch = stream.launch_builder(&function);
    launch.arg(&header).arg(&table).arg(&ids).arg(&mut out).arg(&3u32).arg(&2u32).arg(&2u32);
    // SAFETY: these are the kernel's parameters, and the status buffer has room for a record.
    unsafe { launch.launch(config(2)) }.unwrap();
    let (out, status) = (stream.clone_dtoh(&out).unwrap(), stream.clone_dtoh(&status).unwrap());
    stream.synchronize().unwrap();
    assert_eq!(out, [3.0, 0.0]);
    assert_fault_of_index_9_in_3(&status);
}

#[test]
fn plain_wgpu_runs_saxpy_at_an_offset() {
    let Some(gpu) = Gpu::open() else { return };
    let (x, y) = (gpu.storage(&bits(&ramp(LEN + 4, 1.0))), gpu.storage(&bits(&ramp(LEN, 10.0))));
    let (len, a) = (u64::from(LEN), u64::from(2.0f32.to_bits()));
    // The sizes, the offsets, and the scalars. `x` starts at its second element.
    let block = gpu.buffer(&block(LEN, 0, &[4 * len, 4 * len, 4, 0, a, len, len]), BufferUsages::UNIFORM);
    gpu.dispatch(wgsl_source!(saxpy), "saxpy", 2, &[(0, &block), (2, &x), (3, &y)]);
    assert_eq!(gpu.read(y.slice(..)), bits(&ramp(LEN, 12.0).iter().map(|y| y + 2.0).collect::<Vec<_>>()));
}

#[test]
fn plain_wgpu_reads_a_fault_record() {
    let Some(gpu) = Gpu::open() else { return };
    let [table, ids, out, status] =
        [&bits(&ramp(4, 1.5))[..], &[2, 9, 0, 0], &[0; 4], &[0; 40]].map(|words| gpu.storage(words));
    let block = gpu.buffer(&block(2, 0, &[12, 8, 8, 0, 0, 0, 3, 2, 2]), BufferUsages::UNIFORM);
    gpu.dispatch(wgsl_source!(look_up), "look_up", 1, &[(0, &block), (1, &status), (2, &table), (3, &ids), (4, &out)]);
    assert_eq!(gpu.read(out.slice(..8)), bits(&[3.0, 0.0]));
    assert_fault_of_index_9_in_3(&gpu.read(status.slice(..)));
}
