//! What only WebGPU has to cope with: it queues its work, and cannot wait for it.

use std::pin::pin;
use std::task::{Context, Waker};

use kernova::prelude::*;
use kernova::{Error, KernelArgument, Result, WgslKernel};
use kernova_kernels::optim::{Sgd, SgdOptions};

use crate::kernels::{add, add_picked, assert_bad_index, say, table};

pub async fn a_blocking_call_names_its_async_variant_and_changes_nothing(device: Device) -> Result<()> {
    let mut values = Tensor::zeros(&device, [2])?;
    add_picked(&table(&device)?, 0, &mut values)?;
    let sgd = Sgd::new(&[Tensor::<f32>::zeros(&device, [1])?], SgdOptions::default())?;
    let refusals = [
        ("synchronize_async", device.synchronize()),
        ("to_vec_async", values.to_vec().map(drop)),
        ("copy_to_slice_async", values.view(..)?.copy_to_slice(&mut [0; 2])),
        ("to_device_async", values.to_device(&Device::cpu()).map(drop)),
        ("tune_async", device.tune("key", &[1], &values, |&amount, values| add(amount, values)).map(drop)),
        ("state_dict_async", sgd.state_dict().map(drop)),
        ("Device::best_async", Device::best().map(drop)),
        ("Device::open_async", Device::open("wgpu").map(drop)),
        ("synchronize_async", values.with_wgpu_buffer(|_| ())),
    ];
    for (variant, result) in refusals {
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(&format!("`{variant}`"))), "{result:?}");
    }
    assert!(matches!(Device::open("wgpu"), Err(Error::WouldBlock { operation: "Device::open", .. })));
    if let Ok(profiler) = device.start_profiler() {
        assert!(matches!(profiler.finish(), Err(Error::WouldBlock { operation: "Profiler::finish", .. })));
    }
    assert!(values.to_string().contains("`to_vec_async`"));
    assert_eq!(values.to_vec_async().await?, [10; 2]);
    assert_eq!(values.with_wgpu_buffer(|buffer| buffer.size())?, 8);
    Ok(())
}

pub async fn a_dropped_future_loses_no_fault(device: Device) -> Result<()> {
    let (table, mut values) = (table(&device)?, Tensor::zeros(&device, [1])?);
    let context = &mut Context::from_waker(Waker::noop());
    add_picked(&table, 2, &mut values)?;
    assert!(pin!(values.to_vec_async()).poll(context).is_pending());
    drop(values);
    add_picked(&table, 3, &mut Tensor::zeros(&device, [1])?)?;
    assert!(pin!(device.synchronize_async()).poll(context).is_pending());
    device.trim_memory();
    assert_bad_index(device.synchronize_async().await, 3);
    assert_bad_index(device.synchronize_async().await, 4);
    device.synchronize_async().await
}

/// Natively the queue would wait here for fault records, for room in its log, and for submissions.
pub async fn thousands_of_launches_need_no_await(device: Device) -> Result<()> {
    let (table, mut good) = (table(&device)?, Tensor::zeros(&device, [1])?);
    let mut bad = Vec::new();
    for turn in 1..=2100 {
        add_picked(&table, 0, &mut good)?;
        if turn % 700 == 0 {
            let mut values = Tensor::zeros(&device, [1])?;
            add_picked(&table, turn, &mut values)?;
            bad.push(values);
        }
    }
    (0..8300).try_for_each(|_| add(1, &mut good))?;
    assert_eq!(good.to_vec_async().await?, [2100 * 10 + 8300]);
    assert_bad_index(bad[1].to_vec_async().await, 1401);
    assert_bad_index(device.synchronize_async().await, 701);
    assert_bad_index(device.synchronize_async().await, 2101);
    device.synchronize_async().await
}

pub async fn a_page_that_never_yields_is_stopped_before_memory_runs_out(device: Device) -> Result<()> {
    let mut silent = Tensor::zeros(&device, [1])?;
    let refusal = (0..1000).try_for_each(|turn| say(turn, &mut silent));
    assert!(matches!(&refusal, Err(Error::Unsupported { reason, .. }) if reason.contains("synchronize_async")));
    device.synchronize_async().await?;
    say(0, &mut silent)?;
    assert_eq!(silent.to_vec_async().await?, [0]);
    Ok(())
}

pub async fn a_shader_that_the_browser_refuses_gives_an_error_and_never_old_data(device: Device) -> Result<()> {
    let store = |value: &str, values: &mut Tensor<u32>| {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> values: array<u32>;
             @compute @workgroup_size(2) fn store(@builtin(local_invocation_index) thread: u32) {{ {value} }}"
        );
        WgslKernel::compile(&device, &source, "store")?.launch([1; 3], &[KernelArgument::output(values)])
    };
    let mut values = Tensor::zeros(&device, [2])?;
    store("values[thread] = 7u;", &mut values)?;
    assert_eq!(values.to_vec_async().await?, [7; 2]);
    // naga does not check that every thread reaches a barrier.
    store("if thread == 0u { workgroupBarrier(); } values[thread] = 8u;", &mut values)?;
    let read = values.to_vec_async().await;
    assert!(matches!(&read, Err(Error::Compile { kernel: "store", log, .. }) if log.contains("uniform")), "{read:?}");
    assert_eq!(values.fill(0), read.map(drop));
    Ok(())
}

pub async fn a_lost_device_gives_errors(device: Device) -> Result<()> {
    let (table, mut values) = (table(&device)?, Tensor::zeros(&device, [1])?);
    add_picked(&table, 0, &mut values)?;
    device.wgpu_handles().expect("it is a wgpu device").0.destroy();
    let results = [values.to_vec_async().await.map(drop), device.synchronize_async().await, add(1, &mut values)];
    for result in results {
        assert!(matches!(result, Err(Error::DeviceLost { .. })), "{result:?}");
    }
    Ok(())
}
