//! What a device lacks is refused by name, or worked around.

use kernova::Error;
use kernova::prelude::*;

use crate::devices;
use crate::devices::baseline;

#[kernel]
fn halve(values: &mut [f64]) {
    values[global_id()] *= 0.5;
}

#[kernel]
fn negate(values: &mut [i64]) {
    values[global_id()] = -values[global_id()];
}

#[kernel(groups = 1, group_size = 512)]
fn count_threads(count: &mut [u32]) {
    let total = group_sum(1u32);
    if local_id() == 0 {
        count[0] = total;
    }
}

#[kernel(groups = 1, group_size = 1)]
fn spread<const N: usize>(values: &mut [u32]) {
    let mut tile = shared::<[u32; N]>();
    tile[values[0] as usize] = 5;
    barrier();
    values[0] = tile[values[0] as usize];
}

#[kernel(threads = 1)]
fn first(from: &[u8], to: &mut [u8]) {
    to[0] = from[0];
}

#[kernel]
fn add_twelve(
    a: &[u32],
    b: &[u32],
    c: &[u32],
    d: &[u32],
    e: &[u32],
    f: &[u32],
    g: &[u32],
    h: &[u32],
    i: &[u32],
    j: &[u32],
    k: &[u32],
    l: &[u32],
    sum: &mut [u32],
) {
    let n = global_id();
    sum[n] = a[n] + b[n] + c[n] + d[n] + e[n] + f[n] + g[n] + h[n] + i[n] + j[n] + k[n] + l[n];
}

#[track_caller]
fn refusal(result: kernova::Result<()>) -> String {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Unsupported { .. }), "{error}");
    error.to_string()
}

#[test]
fn wide_types_run_or_are_refused_with_a_hint() {
    for device in devices().chain(baseline()) {
        let mut floats = Tensor::from_slice(&device, &[3.0], [1]).unwrap();
        let mut integers = Tensor::from_slice(&device, &[3], [1]).unwrap();
        if device.info().features.f64 {
            halve(&mut floats).unwrap();
            negate(&mut integers).unwrap();
            assert_eq!((floats.to_vec().unwrap(), integers.to_vec().unwrap()), (vec![1.5], vec![-3]));
            continue;
        }
        assert!(refusal(halve(&mut floats)).contains("unsuffixed float literals default to `f64`"));
        assert_eq!(floats.to_vec().unwrap(), [3.0]);
        if !device.info().features.i64 {
            assert!(refusal(negate(&mut integers)).contains("`i64`"));
        }
    }
}

#[test]
fn a_large_group_runs_or_is_refused_with_the_limit() {
    for device in devices().chain(baseline()) {
        let mut count = Tensor::zeros(&device, [1]).unwrap();
        let (launch, limit) = (count_threads(&mut count), device.info().limits.group_threads);
        if limit >= 512 {
            assert_eq!(launch.and_then(|()| count.to_vec()).unwrap(), [512]);
        } else {
            assert!(refusal(launch).ends_with(&format!("512 threads, and the limit is {limit}")));
        }
    }
}

#[test]
fn much_shared_memory_runs_or_is_refused_with_the_limit() {
    for device in devices().chain(baseline()) {
        let mut values = Tensor::from_slice(&device, &[20_000], [1]).unwrap();
        let (launch, limit) = (spread::<20_001>(&mut values), device.info().limits.shared_memory);
        if limit >= 81_000 {
            assert_eq!(launch.and_then(|()| values.to_vec()).unwrap(), [5]);
        } else {
            assert!(refusal(launch).ends_with(&format!("bytes of shared memory, and the limit is {limit}")));
        }
    }
}

#[test]
fn a_threads_large_array_runs_or_is_refused_before_it_is_compiled() {
    #[kernel(threads = 1)]
    fn pick<const N: usize>(values: &mut [u32]) {
        let own: [u32; N] = std::array::from_fn(|k| k as u32 + values[0]);
        values[0] = own[values[0] as usize];
    }

    for device in devices().chain(baseline()) {
        let mut values = Tensor::from_slice(&device, &[9000], [1]).unwrap();
        match pick::<16_384>(&mut values) {
            Ok(()) => assert_eq!(values.to_vec().unwrap(), [18_000]),
            refused => {
                assert!(device.info().is_software || device.info().backend == kernova::BackendKind::Wgpu);
                assert!(refusal(refused).contains("own arrays and constant tables take"));
            }
        }
    }
}

#[test]
fn a_table_may_be_longer_than_an_array_of_wgsl() {
    const TABLE: [f32; 2100] = {
        let (mut table, mut at) = ([f32::NEG_INFINITY; 2100], 1);
        while at < table.len() {
            table[at] = at as f32;
            at += 1;
        }
        table
    };

    #[kernel]
    fn look_up(y: &mut [[f32; 2]]) {
        y[global_id()] = [TABLE[global_id() * 3 + 2], TABLE[0]];
    }

    for device in devices() {
        let mut y = Tensor::zeros(&device, [700]).unwrap();
        look_up(&mut y).unwrap();
        assert_eq!(y.to_vec().unwrap(), (0..700).map(|at| [TABLE[at * 3 + 2], TABLE[0]]).collect::<Vec<_>>());
    }
}

#[test]
fn twelve_inputs_are_added_on_a_device_of_eight_bindings() {
    for device in devices().chain(baseline()) {
        let all = Tensor::from_slice(&device, &(0..100).map(|n| n * n).collect::<Vec<u32>>(), [100]).unwrap();
        let [a, b, c, d, e, f, g, h, i, j, k, l] = std::array::from_fn(|n| all.view(7 * n..7 * n + 5).unwrap());
        let mut sum = Tensor::zeros(&device, [5]).unwrap();
        for _ in 0..2 {
            add_twelve(&a, &b, &c, &d, &e, &f, &g, &h, &i, &j, &k, &l, &mut sum).unwrap();
        }
        let expected: Vec<u32> = (0..5).map(|at| (0..12u32).map(|n| (7 * n + at).pow(2)).sum()).collect();
        assert_eq!(sum.to_vec().unwrap(), expected);
    }
}

#[test]
fn a_tensor_too_large_to_bind_is_refused_but_its_views_are_not() {
    let Some(device) = baseline() else { return };
    let len = device.info().limits.buffer_bytes as usize + 1;
    let (mut large, mut out) = (Tensor::<u8>::zeros(&device, [len]).unwrap(), Tensor::zeros(&device, [1]).unwrap());
    assert!(refusal(first(&large, &mut out)).contains("`from`"));
    large.view_mut(len - 1..).unwrap().fill(9).unwrap();
    first(&large.view(len - 1..).unwrap(), &mut out).unwrap();
    assert_eq!(out.to_vec().unwrap(), [9]);
}

#[test]
fn a_transfer_of_several_pieces_keeps_every_byte() {
    // A prime period shows any piece that lands in the wrong place.
    let data = (0..251).collect::<Vec<u8>>().repeat(140_000);
    for device in devices() {
        let source = Tensor::from_slice(&device, &data, [data.len()]).unwrap();
        let mut target = Tensor::zeros(&device, [data.len()]).unwrap();
        target.view_mut(..data.len() - 1).unwrap().copy_from(&source.view(1..).unwrap()).unwrap();
        assert!(target.view(1..data.len() - 1).unwrap().to_vec().unwrap() == data[2..]);
    }
}
