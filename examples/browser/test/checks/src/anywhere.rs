//! What holds on the CPU and on WebGPU alike.

use kernova::prelude::*;
use kernova::{Error, Result};
use kernova_kernels::optim::{Adam, AdamOptions};

use crate::kernels::{add, add_picked, assert_bad_index, say, sums, table};

pub async fn bytes_make_the_round_trip_at_any_offset(device: Device) -> Result<()> {
    let bytes = Vec::from_iter(1..=23u8);
    let tensor = Tensor::from_slice(&device, &bytes, [23])?;
    for range in [0..23, 1..2, 3..18, 22..23, 5..5] {
        assert_eq!(tensor.view(range.clone())?.to_vec_async().await?, bytes[range]);
    }
    let mut some = [0; 6];
    let there = tensor.view(7..13)?.to_device_async(&Device::cpu()).await?;
    let back = there.to_device_async(&device).await?;
    // The memory of a dropped tensor is given back while a queued copy still reads it.
    let copy = back.to_device(&device)?;
    drop(back);
    device.trim_memory();
    copy.copy_to_slice_async(&mut some).await?;
    assert_eq!(some, bytes[7..13]);

    // Natively an upload of this size waits.
    let mut large = vec![7u32; 9 << 20];
    large[(9 << 20) - 1] = 8;
    let end = Tensor::from_slice(&device, &large, [large.len()])?.view(large.len() - 2..)?.to_vec_async().await?;
    assert_eq!(end, [7, 8]);
    Ok(())
}

pub async fn a_fault_poisons_what_depends_on_it_and_no_more(device: Device) -> Result<()> {
    let (table, mut bad, mut good) = (table(&device)?, Tensor::zeros(&device, [3])?, Tensor::zeros(&device, [3])?);
    let launched = add_picked(&table, 8, &mut bad);
    add_picked(&table, 0, &mut good)?;
    let copy = bad.to_device(&device)?;
    assert_bad_index(launched.and(device.synchronize_async().await), 9);
    device.synchronize_async().await?;
    assert_bad_index(copy.to_vec_async().await, 9);
    assert_eq!(good.to_vec_async().await?, [10; 3]);
    bad.fill(1)?;
    add_picked(&table, 0, &mut bad)?;
    assert_eq!(bad.to_vec_async().await?, [11; 3]);
    Ok(())
}

pub async fn group_and_subgroup_sums_are_right(device: Device) -> Result<()> {
    let mut totals = Tensor::zeros(&device, [2])?;
    sums(&Tensor::from_slice(&device, &Vec::from_iter(1..=64), [64])?, &mut totals)?;
    assert_eq!(totals.to_vec_async().await?, [64 * 65 / 2; 2]);
    Ok(())
}

/// The driver of the test looks at the console.
pub async fn lines_go_to_the_console(device: Device) -> Result<()> {
    let mut values = Tensor::from_slice(&device, &[0, 5, 0], [3])?;
    for turn in 1..=3 {
        say(turn, &mut values)?;
    }
    device.synchronize_async().await
}

pub async fn launches_are_timed_and_tuned(device: Device) -> Result<()> {
    let profiler = match device.start_profiler() {
        // Only the baseline has neither subgroups nor timestamps.
        Err(Error::Unsupported { reason, .. }) if !device.info().features.subgroups => {
            assert!(reason.contains("timestamp-query"), "{reason}");
            return Ok(());
        }
        profiler => profiler?,
    };
    let (table, mut values) = (table(&device)?, Tensor::zeros(&device, [1])?);
    // More than there are queries for.
    (0..1030).try_for_each(|_| add(1, &mut values))?;
    let late = device.start_profiler()?;
    add_picked(&table, 0, &mut values)?;
    let (all, late) = (profiler.finish_async().await?, late.finish_async().await?);
    assert_eq!((all.launches().len(), all.launches()[1030].kernel), (1031, "add_picked"));
    assert!(all.launches().is_sorted_by_key(|launch| launch.start) && !all.launches()[1030].start.is_zero());
    assert_eq!(Vec::from_iter(late.launches().iter().map(|launch| launch.kernel)), ["add_picked"]);

    let launch = |&offset: &u32, values: &mut Tensor<u32>| add_picked(&table, offset, values);
    assert_eq!(device.tune_async("offset", &[4, 0, 5], &values, launch).await?, &0);
    device.synchronize_async().await?;
    assert_eq!(values.to_vec_async().await?, [1040]);
    Ok(())
}

pub async fn an_optimizer_saves_and_loads_its_state(device: Device) -> Result<()> {
    let mut weights = [Tensor::from_slice(&device, &[1.0f32, 2.0], [2])?];
    let mut adam = Adam::new(&weights, AdamOptions::default())?;
    adam.step(&mut weights, &[Tensor::from_slice(&device, &[10.0, -20.0], [2])?])?;
    let mut other = Adam::new(&[Tensor::<f32>::zeros(&Device::cpu(), [2])?], AdamOptions::default())?;
    other.load_state_dict_async(&adam.state_dict_async().await?).await?;
    let state = other.state_dict()?;
    let mean = state.buffers["0.exp_avg"].to_vec()?;
    assert!(state.step == 1 && (mean[0] - 1.0).abs() < 1e-6 && (mean[1] + 2.0).abs() < 1e-6, "{mean:?}");
    Ok(())
}

pub async fn sizes_beyond_32_bits_and_drivers_are_refused(device: Device) -> Result<()> {
    let too_many_bytes = Tensor::<f32>::zeros(&device, [(1 << 30) + 1]);
    assert!(matches!(too_many_bytes, Err(Error::OutOfMemory { .. })), "{too_many_bytes:?}");
    let too_many_elements = Tensor::<u8>::zeros(&device, [1 << 16, 1 << 16]);
    assert!(matches!(too_many_elements, Err(Error::TooLarge { .. })), "{too_many_elements:?}");
    for name in ["cuda", "hip", "opencl"] {
        let refusal = Device::open_async(name).await.unwrap_err().to_string();
        assert!(refusal.contains("WebAssembly cannot load drivers"), "{refusal}");
    }
    device.synchronize_async().await
}
