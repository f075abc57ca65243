//! Forces each schedule at small sizes, where most would not pay, and compares it with naive loops.

use std::collections::BTreeSet;

use kernova::__private::schedules::NAMES;
use kernova::prelude::*;
use kernova::{BackendKind, plan};
use test_support::schedules;

use crate::child;
use crate::data::*;

graph! {
    fn shift(x: f32[A, B], by: f32[B]) -> f32[A, B] { x + by }

    fn transpose(x: f32[A, B]) -> f32[B, A] { x }

    fn center(x: f32[A, B]) -> (f32[A, B], f32[B]) {
        let centered = x - x.mean(B);
        (centered, (centered * x).sum(A))
    }

    fn running_sums(x: f32[A, B]) -> f32[A, B] { x.cumsum(B) }

    fn scatter_rows(table: f32[V, D], ids: u32[N], rows: f32[N, D]) -> f32[V, D] {
        (table.gather(V, ids) * rows).sum().grad(table)
    }

    fn scatter_columns(table: f32[D, V], ids: u32[N], columns: f32[D, N]) -> f32[D, V] {
        (table.gather(V, ids) * columns).sum().grad(table)
    }

    fn matmul<T: Float>(a: T[M, K], b: T[K, N]) -> T[M, N] { (a * b).sum(K) }

    fn attention<T: Float>(q: T[Q, D], k: T[K, D], v: T[K, E]) -> T[Q, E] { ((q * k).sum(D).softmax(K) * v).sum(K) }
}

/// Single elements, sizes that no vector fills, and sizes that vectors do.
const SIZES: [[usize; 3]; 4] = [[1, 1, 1], [5, 3, 7], [24, 16, 8], [9, 72, 40]];

type Check = fn(&Device, [usize; 3]);

const CHECKS: [(&str, Check); 14] = [
    (plan!(shift), |device, [a, b, _]| {
        let (x, by) = (random(device, 1, &[a, b]), random(device, 2, &[b]));
        assert_close(&shift(&x.1, &by.1).unwrap(), &table([a, b], |[i, j]| x.0[i * b + j] + by.0[j]));
    }),
    (plan!(transpose), |device, [a, b, _]| {
        let x = random(device, 1, &[a, b]);
        assert_close(&transpose(&x.1).unwrap(), &table([b, a], |[j, i]| x.0[i * b + j]));
    }),
    (plan!(center), |device, [a, b, _]| {
        let x = random(device, 1, &[a, b]);
        let centered = table([a, b], |[i, j]| x.0[i * b + j] - sum(b, |j| x.0[i * b + j]) / b as f64);
        let found = center(&x.1).unwrap();
        assert_close(&found.0, &centered);
        assert_close(&found.1, &table([b], |[j]| sum(a, |i| centered[i * b + j] * x.0[i * b + j])));
    }),
    (plan!(running_sums), |device, [a, b, _]| {
        let x = random(device, 1, &[a, b]);
        assert_close(&running_sums(&x.1).unwrap(), &table([a, b], |[i, j]| sum(j + 1, |j| x.0[i * b + j])));
    }),
    (plan!(scatter_rows), |device, [v, n, d]| {
        let (ids, rows) = (Vec::from_iter((0..n).map(|at| (at * at % v) as u32)), random(device, 1, &[n, d]));
        let found = scatter_rows(&random(device, 2, &[v, d]).1, &tensor(device, &ids, &[n]), &rows.1).unwrap();
        let term = |at: usize, [id, j]: [usize; 2]| if ids[at] as usize == id { rows.0[at * d + j] } else { 0.0 };
        assert_close(&found, &table([v, d], |place| sum(n, |at| term(at, place))));
    }),
    (plan!(scatter_columns), |device, [v, n, d]| {
        let (ids, columns) = (Vec::from_iter((0..n).map(|at| (at * at % v) as u32)), random(device, 1, &[d, n]));
        let found = scatter_columns(&random(device, 2, &[d, v]).1, &tensor(device, &ids, &[n]), &columns.1).unwrap();
        let term = |at: usize, [j, id]: [usize; 2]| if ids[at] as usize == id { columns.0[j * n + at] } else { 0.0 };
        assert_close(&found, &table([d, v], |place| sum(n, |at| term(at, place))));
    }),
    (plan!(matmul::<f32>), check_matmul::<f32>),
    (plan!(matmul::<f16>), check_matmul::<f16>),
    (plan!(attention::<f32>), |device, sizes| check_attention::<f32>(device, sizes, 2e-5)),
    (plan!(attention::<f16>), |device, sizes| check_attention::<f16>(device, sizes, 1e-3)),
    (crate::pairs::PLANS[0], crate::pairs::check_min_plus),
    (crate::pairs::PLANS[1], crate::pairs::check_route),
    (crate::stencils::PLANS[0], check_stencils),
    (crate::stencils::PLANS[1], check_stencils),
];

fn check_matmul<T: Float>(device: &Device, [m, n, depth]: [usize; 3]) {
    let (a, b) = (eighths::<T>(device, 1, &[m, depth]), eighths::<T>(device, 2, &[depth, n]));
    let expected = table([m, n], |[i, j]| sum(depth, |k| a.0[i * depth + k] * b.0[k * n + j]));
    assert_rounded(&matmul(&a.1, &b.1).unwrap(), &expected);
}

fn check_attention<T: Float>(device: &Device, [queries, keys, d]: [usize; 3], tolerance: f64) {
    let [q, k, v] = [(1, queries), (2, keys), (3, keys)].map(|(seed, rows)| eighths::<T>(device, seed, &[rows, d]));
    let scores = table([queries, keys], |[i, j]| sum(d, |at| q.0[i * d + at] * k.0[j * d + at]));
    let weights: Vec<f64> = scores.chunks(keys).flat_map(softmax).collect();
    let expected = table([queries, d], |[i, at]| sum(keys, |j| weights[i * keys + j] * v.0[j * d + at]));
    assert_within(&download(&attention(&q.1, &k.1, &v.1).unwrap()), &expected, tolerance);
}

fn check_stencils(device: &Device, [height, width, _]: [usize; 3]) {
    crate::stencils::check::<f32>(device, crate::stencils::Case([[height, width], [3, 3], [1, 1], [1, 1], [1, 1]]), 0);
}

/// Gives the schedules that ran while they were forced.
fn force_each(device: &Device, is_wanted: fn(&str) -> bool) -> BTreeSet<&'static str> {
    let mut seen = BTreeSet::new();
    for (plan, check) in CHECKS {
        for name in schedules::of(plan, device).into_iter().filter(|name| is_wanted(name)) {
            println!("forcing {name}");
            let profiler = device.start_profiler().unwrap();
            schedules::force(Some(name), || SIZES.iter().for_each(|&sizes| check(device, sizes)));
            let profile = profiler.finish().unwrap();
            seen.extend(profile.launches().iter().filter_map(|launch| launch.schedule).filter(|&ran| ran == name));
        }
    }
    seen
}

#[test]
fn each_schedule_is_right_at_small_sizes() {
    let (is_emulated, needs_sm_90) =
        (std::env::var_os("KERNOVA_CUDA_EMULATED").is_some(), |name: &str| name.contains("wgmma"));
    if child::role().is_some() {
        let seen = force_each(&crate::devices().next().unwrap(), needs_sm_90);
        return assert!(NAMES.iter().all(|name| !needs_sm_90(name) || seen.contains(name)), "{seen:?}");
    }
    let (mut seen, mut kinds) = (BTreeSet::new(), Vec::new());
    for device in crate::devices() {
        seen.extend(force_each(&device, |_| true));
        kinds.push(device.info().backend);
    }
    if is_emulated && kinds.contains(&BackendKind::Cuda) {
        child::run("sm_90", &[("KERNOVA_EMULATOR_SM", &"90"), ("KERNOVA_TEST_DEVICES", &"cuda")]);
        // A new schedule fails here until one of the graphs above has it.
        let missed = Vec::from_iter(NAMES.iter().filter(|name| !needs_sm_90(name) && !seen.contains(*name)));
        let has_all = [BackendKind::Cpu, BackendKind::Wgpu].iter().all(|kind| kinds.contains(kind));
        assert!(missed.is_empty() || !has_all, "no graph ran {missed:?}");
    }
}
