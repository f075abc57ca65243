//! Several host threads on one queue.

use std::sync::Arc;

use kernova::prelude::*;
use kernova::{Error, View, ViewMut};

use crate::devices;

#[kernel]
fn accumulate(table: &[u32], index: u32, totals: &mut [u32]) {
    totals[global_id()] += table[index as usize] + global_id() as u32;
}

#[test]
fn handles_can_cross_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Device, Tensor<f32>, View<'_, u8>, ViewMut<'_, f16>, Error)>();
    for device in devices() {
        let mut totals = Tensor::zeros(&device, [2]).unwrap();
        let table = Arc::new(Tensor::from_slice(&device, &[5], [1]).unwrap());
        drop(device);
        let worker = std::thread::spawn(move || accumulate(&table, 0, &mut totals).map(|()| totals));
        assert_eq!(worker.join().unwrap().unwrap().to_vec().unwrap(), [5, 6]);
    }
}

/// `KERNOVA_TEST_LAUNCHES=100000` makes this a soak test.
#[test]
fn eight_threads_get_their_own_results_and_faults_in_flat_memory() {
    const TURN: u32 = 25;
    let launches: u32 = std::env::var("KERNOVA_TEST_LAUNCHES").map_or(2000, |count| count.parse().unwrap());
    for device in devices() {
        let table = Tensor::from_slice(&device, &[1, 2, 3, 4, 5, 6, 7, 8], [8]).unwrap();
        let work = |thread: u32| {
            for turn in 0..launches.div_ceil(8 * TURN) {
                let len = 1 + (thread + turn) % 40;
                let mut totals = Tensor::zeros(&device, [len as usize]).unwrap();
                for _ in 0..TURN {
                    accumulate(&table, thread, &mut totals).unwrap();
                }
                assert_eq!(totals.to_vec().unwrap(), (0..len).map(|i| TURN * (thread + 1 + i)).collect::<Vec<_>>());
                if turn % 4 == thread % 4 {
                    let _ = accumulate(&table, 100 + thread, &mut totals);
                    let error = totals.to_vec().unwrap_err().to_string();
                    assert!(error.ends_with(&format!("the index is {}", 100 + thread)), "{error}");
                }
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|thread| drop(scope.spawn(move || work(thread)))));
        device.synchronize().unwrap();
        assert!(device.stats().allocations <= 9, "{:?}", device.stats());
        assert_eq!(device.stats().bytes_in_use, 32);
    }
}
