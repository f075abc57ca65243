//! Many launches in few submissions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernova::prelude::*;
use kernova::{BackendKind, Error};

use crate::devices::{device, with_baseline};
use crate::kernels::{add, add_picked};

#[test]
fn a_batch_keeps_the_order_of_launches_and_uploads_and_is_one_submission() {
    for device in with_baseline() {
        let (mut table, mut values) = (Tensor::zeros(&device, [2]).unwrap(), Tensor::zeros(&device, [40]).unwrap());
        device.synchronize().unwrap();
        let before = device.stats().submissions;
        let turns = || {
            (1..=300).try_for_each(|turn| {
                table.copy_from_slice(&[1, turn])?;
                device.batch(|| add_picked(&table, &mut values))?;
                add(2, &mut values)
            })
        };
        device.batch(turns).unwrap();
        assert_eq!(device.stats().submissions - before, u64::from(device.info().backend == BackendKind::Wgpu));
        assert_eq!(values.to_vec().unwrap(), [300 * 301 / 2 + 600; 40]);
    }
}

#[test]
fn a_batch_may_read_and_may_outgrow_one_submission() {
    for device in with_baseline() {
        let (mut table, mut values) = (Tensor::zeros(&device, [4000]).unwrap(), Tensor::zeros(&device, [1]).unwrap());
        let seen = device.batch(|| {
            (0..4500).try_for_each(|_| add(1, &mut values))?;
            // Together these uploads are larger than the buffer of parameters.
            for turn in 1..=100 {
                table.copy_from_slice(&[turn; 4000])?;
                add_picked(&table, &mut values)?;
            }
            values.to_vec()
        });
        assert_eq!(seen.unwrap(), [4500 + 5050]);
    }
}

#[test]
fn small_launches_on_wgpu_are_gathered_until_a_flush() {
    let Some(device) = device("wgpu") else { return };
    let mut values = Tensor::zeros(&device, [1]).unwrap();
    (0..100).for_each(|_| add(1, &mut values).unwrap());
    assert_eq!(device.stats().submissions, 0);
    device.flush().and(device.flush()).unwrap();
    assert_eq!(device.stats().submissions, 1);
}

#[kernel]
fn stir_for(turns: u32, values: &mut [u32]) {
    for turn in 0..turns {
        values[global_id()] += turn;
    }
}

#[kernel]
fn stir_while(turns: u32, values: &mut [u32]) {
    let mut turn = 0;
    while turn < turns {
        values[global_id()] += turn;
        turn += 1;
    }
}

#[kernel]
fn stir_nested(turns: u32, values: &mut [u32]) {
    for outer in 0..turns / 500 {
        for inner in 0..500 {
            values[global_id()] += 500 * outer + inner;
        }
    }
}

#[test]
fn launches_with_long_loops_do_not_gather_even_in_a_batch() {
    let Some(device) = device("wgpu") else { return };
    type Stir = fn(u32, &mut Tensor<u32>) -> kernova::Result<()>;
    let kernels: [Stir; 3] =
        [|n, values| stir_for(n, values), |n, values| stir_while(n, values), |n, values| stir_nested(n, values)];
    for (position, stir) in kernels.into_iter().enumerate() {
        for (turns, submissions) in [(500, 1), (800_000, 3)] {
            let mut values = Tensor::zeros(&device, [1]).unwrap();
            let before = device.stats().submissions;
            device.batch(|| (0..3).try_for_each(|_| stir(turns, &mut values))).unwrap();
            assert_eq!(device.stats().submissions - before, submissions, "kernel {position}, {turns} turns");
            assert_eq!(values.to_vec().unwrap(), [(0..turns).fold(0, u32::wrapping_add).wrapping_mul(3)]);
        }
    }
}

#[test]
fn a_batch_stays_within_metals_command_buffers() {
    let Some(device) = device("wgpu") else { return };
    let (mut values, mut copy) = (Tensor::zeros(&device, [1]).unwrap(), Tensor::zeros(&device, [1]).unwrap());
    // Each turn takes three of the 4,096, and the whole is fewer commands than a batch may have.
    device.batch(|| (0..1400).try_for_each(|_| add(1, &mut values).and(copy.copy_from(&values)))).unwrap();
    assert_eq!((device.stats().submissions, copy.to_vec().unwrap()), (2, vec![1400]));
}

#[test]
fn a_batch_ends_with_an_error_or_a_panic() {
    let Some(device) = device("wgpu") else { return };
    let mut values = Tensor::zeros(&device, [1]).unwrap();
    let failed = device.batch(|| add(1, &mut values).and(values.copy_from_slice(&[1, 2])));
    assert!(matches!(failed, Err(Error::LengthMismatch { .. })));
    let panics = || device.batch::<()>(|| add(1, &mut values).map(|()| panic!("on purpose")));
    catch_unwind(AssertUnwindSafe(panics)).unwrap_err();
    assert_eq!(device.stats().submissions, 2);
    assert_eq!(values.to_vec().unwrap(), [2]);
}
