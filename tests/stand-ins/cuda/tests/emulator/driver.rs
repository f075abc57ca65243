//! The driver API: the device, memory, the order of work, and injected failures.

use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{self, CUfunction_attribute};
use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg, result};
use cudarc::nvrtc::Ptx;

use crate::harness::{capability, compile, groups, hook, in_child, open};

#[test]
fn the_device_says_that_it_is_an_emulator() {
    let Some(emulator) = open() else { return };
    let (major, minor) = emulator.context.compute_capability().unwrap();
    assert_eq!(emulator.context.name().unwrap(), format!("PTX emulator (sm_{major}{minor})"));
    assert_eq!(DriverError(CUDA_ERROR_OUT_OF_MEMORY).error_name().unwrap(), c"CUDA_ERROR_OUT_OF_MEMORY");
}

#[test]
fn a_cubin_is_refused_without_harm() {
    let Some(emulator) = open() else { return };
    let refused = emulator.load(Ptx::from_binary(b"\x7fELF\x02\x01\x01\0".to_vec()));
    assert_eq!(refused.err(), Some(DriverError(CUDA_ERROR_NO_BINARY_FOR_GPU)));
    assert_eq!(emulator.run::<u32, u32>("y[i] = x[i];", groups(1, 1), &[3], 1), [3]);
}

#[test]
fn new_memory_is_poisoned() {
    let Some(emulator) = open() else { return };
    // SAFETY: any bits are a valid `u32`.
    let fresh = unsafe { emulator.stream.alloc::<u32>(2) }.unwrap();
    assert_eq!(emulator.stream.clone_dtoh(&fresh).unwrap(), [u32::MAX; 2]);
    let body = "__shared__ volatile u32 s; y[i] = s; s = 1;";
    assert_eq!(emulator.run::<u32, u32>(body, groups(2, 1), &[0], 2), [u32::MAX; 2]);
}

#[test]
fn work_runs_only_when_something_waits_for_it() {
    let Some(emulator) = open() else { return };
    let function = emulator.load(compile("u32", "u32", "", "y[0] = x[0] + 1;")).unwrap();
    let streams = [(); 3].map(|()| emulator.context.new_stream().unwrap());
    let mapped = sys::CU_MEMHOSTALLOC_DEVICEMAP;
    // SAFETY: the pointer is to four words, which only the calls of this thread touch, and is freed last.
    unsafe {
        let host = result::malloc_host(16, mapped).unwrap().cast::<[u32; 4]>();
        host.write([10, 0, 0, 0]);
        let mut device = 0;
        sys::cuMemHostGetDevicePointer_v2(&mut device, host.cast(), 0).result().unwrap();
        let step = |stream: usize, from: u64, to: u64| {
            let (from, to) = (device + 4 * from, device + 4 * to);
            streams[stream].launch_builder(&function).arg(&from).arg(&to).launch(groups(1, 1)).unwrap();
        };
        step(0, 0, 1);
        streams[1].wait(&streams[0].record_event(None).unwrap()).unwrap();
        step(1, 1, 2);
        step(2, 0, 3);
        assert_eq!(host.read(), [10, 0, 0, 0]);
        streams[1].synchronize().unwrap();
        assert_eq!(host.read(), [10, 11, 12, 0]);
        emulator.context.synchronize().unwrap();
        assert_eq!(host.read(), [10, 11, 12, 11]);
        result::free_host(host.cast()).unwrap();
    }
}

#[test]
fn asking_for_more_shared_memory_allows_it_and_lowers_occupancy() {
    let Some(emulator) = open() else { return };
    let body = "extern __shared__ volatile u32 d[]; d[20000] = x[0]; y[0] = d[20000];";
    let function = emulator.load(compile("u32", "u32", "", body)).unwrap();
    function.set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 90_000).unwrap();
    let config = LaunchConfig { shared_mem_bytes: 90_000, ..groups(1, 1) };
    assert_eq!(emulator.launch::<u32, u32>(&function, config, &[4], 1).unwrap(), [4]);
    let occupancy = |shared| function.occupancy_max_active_blocks_per_multiprocessor(256, shared, None).unwrap();
    assert!((1..occupancy(0)).contains(&occupancy(90_000)));
}

#[test]
fn dynamic_shared_memory_is_aligned_after_the_static_and_reaches_each_devices_limit() {
    // From the programming guide's table of compute capabilities.
    for (sm, kibibytes) in [("75", 64), ("80", 163), ("86", 99), ("87", 163), ("89", 99), ("90", 227)] {
        in_child(sm, |emulator| {
            let limit = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
            assert_eq!(emulator.context.attribute(limit), Ok(kibibytes << 10));
            let body = "extern __shared__ __align__(1024) volatile u32 d[]; __shared__ volatile u32 s[3];
                d[x[0]] = 4; s[0] = 5; d[0] = 6;
                y[0] = d[x[0]]; y[1] = s[0];
                y[2] = (__cvta_generic_to_shared((void*)d) - __cvta_generic_to_shared((void*)s)) & 0x3ffff;";
            let function = emulator.load(compile("u32", "u32", "", body)).unwrap();
            let (most, bytes) =
                (CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (kibibytes - 1) << 10);
            assert_eq!(function.set_attribute(most, bytes + 1), Err(DriverError(CUDA_ERROR_INVALID_VALUE)));
            function.set_attribute(most, bytes).unwrap();
            let config = LaunchConfig { shared_mem_bytes: bytes as u32, ..groups(1, 1) };
            assert_eq!(
                emulator.launch::<u32, u32>(&function, config, &[bytes as u32 / 4 - 1], 3).unwrap(),
                [4, 5, 1024]
            );
        });
    }
}

#[test]
fn only_the_chosen_allocations_fail() {
    let Some(emulator) = open() else { return };
    // SAFETY: docs/internals/emulators.md gives this type.
    let fail = unsafe { hook::<extern "C" fn(u64, u64) -> u32>("kernova_emulator_fail_allocations") };
    assert_eq!(fail(1, 2), 0);
    let outcomes = [(); 4].map(|()| emulator.stream.alloc_zeros::<u32>(1).err());
    let failed = Some(DriverError(CUDA_ERROR_OUT_OF_MEMORY));
    assert_eq!(outcomes, [None, failed, failed, None]);
}

#[test]
fn a_lost_device_breaks_every_context_of_the_process_for_good() {
    in_child(&capability(), |first| {
        let second = open().unwrap();
        // SAFETY: docs/internals/emulators.md gives this type.
        assert_eq!(unsafe { hook::<extern "C" fn() -> u32>("kernova_emulator_lose_device") }(), 0);
        let results = [first.stream.synchronize(), second.stream.synchronize(), CudaContext::new(0).map(drop)];
        assert_eq!(results, [Err(DriverError(CUDA_ERROR_ECC_UNCORRECTABLE)); 3]);
    });
}

#[test]
fn threads_can_share_a_context() {
    let Some(emulator) = open() else { return };
    let function = emulator.load(compile("u32", "u32", "", "y[i] = x[0] + i;")).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (emulator, function) = (&emulator, &function);
            scope.spawn(move || {
                for start in 100 * thread..100 * thread + 50 {
                    let found: Vec<u32> = emulator.launch(function, groups(1, 40), &[start], 40).unwrap();
                    assert_eq!(found, Vec::from_iter(start..start + 40));
                }
            });
        }
    });
}
