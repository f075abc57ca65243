//! Reductions that the CPU tiles like a matmul although they are none: over all pairs, and with gathered weights.

use kernova::prelude::*;
use kernova::{Error, plan};

use crate::data::*;

graph! {
    fn distances<T: Float>(a: T[B, I, D], b: T[B, J, D], scale: T[D], total: &mut T[B, I, J]) -> T[B, I, J] {
        let difference = a.broadcast(J) - b * scale;
        *total += difference.abs().sum(D);
        difference.amax(D)
    }

    fn min_plus(a: f32[I, K], b: f32[K, J]) -> f32[I, J] {
        (a.broadcast(J) + b).amin(K)
    }

    fn soft_max_plus(a: f32[I, K], b: f32[J, K]) -> f32[I, J] {
        let sums = a.broadcast(J) + b;
        (sums - sums.amax(K)).exp().sum(K).ln() + sums.amax(K)
    }

    fn gated<T: Float>(x: T[R, In], gate: T[E, Out, In], up: T[E, Out, In], bias: T[E, Out], ids: u32[R, P]) -> T[R, P, Out] {
        (gate.gather(E, ids) * x).sum(In).max(0.0) - (up.gather(E, ids) * x).sum(In) + bias.gather(E, ids)
    }

    fn route(x: f32[R, In], w: f32[E, In, Out], ids: u32[R], total: &mut f32[R, Out]) {
        *total += (x * w.gather(E, ids)).sum(In);
    }
}

/// Rows, columns and depth: ragged blocks, several panels, several blocks of a sum, and no depth.
const SIZES: [[usize; 3]; 5] = [[9, 7, 3], [70, 37, 130], [13, 150, 40], [8, 17, 0], [3, 2, 5]];

pub const PLANS: [&str; 2] = [plan!(min_plus), plan!(route)];

pub fn check_min_plus(device: &Device, [m, n, depth]: [usize; 3]) {
    let (mut a, b) = (noise(1, m * depth), random(device, 2, &[depth, n]));
    a.iter_mut().skip(4).step_by(97).for_each(|number| *number = f64::NAN);
    let least = |least: f64, x: f64| if x < least || x.is_nan() { x } else { least };
    let expected =
        table([m, n], |[i, j]| (0..depth).map(|k| a[i * depth + k] + b.0[k * n + j]).fold(f64::INFINITY, least));
    assert_close(&min_plus(&upload(device, &a, &[m, depth]), &b.1).unwrap(), &expected);
}

pub fn check_route(device: &Device, [m, n, depth]: [usize; 3]) {
    let (x, w) = (eighths(device, 1, &[m, depth]), eighths(device, 2, &[2, depth, n]));
    let (ids, mut total) = (Vec::from_iter((0..m).map(|row| u32::from(row % 5 == 1))), eighths(device, 3, &[m, n]));
    route(&x.1, &w.1, &tensor(device, &ids, &[m]), &mut total.1).unwrap();
    let product = |[i, j]: [usize; 2]| sum(depth, |k| x.0[i * depth + k] * w.0[(ids[i] as usize * depth + k) * n + j]);
    assert_rounded(&total.1, &table([m, n], |[i, j]| total.0[i * n + j] + product([i, j])));
}

fn check_distances<T: Float>(device: &Device) {
    for [m, n, d] in SIZES {
        let (a, b, scale) =
            (eighths::<T>(device, 1, &[2, m, d]), eighths(device, 2, &[2, n, d]), eighths(device, 3, &[d]));
        let mut total = eighths::<T>(device, 4, &[2, m, n]);
        let peaks = distances(&a.1, &b.1, &scale.1, &mut total.1).unwrap();
        let difference = |[h, i, j]: [usize; 3], k| a.0[(h * m + i) * d + k] - b.0[(h * n + j) * d + k] * scale.0[k];
        let sums =
            table([2, m, n], |at @ [h, i, j]| total.0[(h * m + i) * n + j] + sum(d, |k| difference(at, k).abs()));
        assert_rounded(&total.1, &sums);
        assert_rounded(
            &peaks,
            &table([2, m, n], |at| (0..d).map(|k| difference(at, k)).fold(f64::NEG_INFINITY, f64::max)),
        );
    }
}

fn check_gated<T: Float>(device: &Device) {
    for [m, n, d] in SIZES {
        let [gate, up] = [1, 2].map(|seed| eighths::<T>(device, seed, &[3, n, d]));
        let (x, bias) = (eighths(device, 3, &[m, d]), eighths(device, 4, &[3, n]));
        let ids = Vec::from_iter((0..2 * m as u32).map(|at| at * at % 7 % 3));
        let expected = table([m, 2, n], |[i, pick, j]| {
            let row = ids[2 * i + pick] as usize * n + j;
            let [gate, up] = [&gate, &up].map(|w| sum(d, |k| w.0[row * d + k] * x.0[i * d + k]));
            gate.max(0.0) - up + bias.0[row]
        });
        assert_rounded(&gated(&x.1, &gate.1, &up.1, &bias.1, &tensor(device, &ids, &[m, 2])).unwrap(), &expected);
    }
}

for_each_float! {
    all_pairs_share_their_passes_and_update_in_place: check_distances,
    gathered_weights_go_with_their_rows: check_gated,
}

#[test]
fn these_graphs_have_the_tiled_schedules() {
    assert!(
        [plan!(distances::<f32>), plan!(min_plus), plan!(soft_max_plus)].iter().all(|plan| plan.contains("all_pairs"))
    );
    assert!([plan!(gated::<f32>), plan!(route)].iter().all(|plan| plan.contains("grouped_matmul")));
}

#[test]
fn all_pairs_keep_nan_and_can_take_several_passes() {
    for (device, sizes @ [m, n, d]) in crate::devices().flat_map(|device| SIZES.map(|sizes| (device.clone(), sizes))) {
        check_min_plus(&device, sizes);
        let (a, b) = (random(&device, 1, &[m, d]), random(&device, 2, &[n, d]));
        let expected = table([m, n], |[i, j]| sum(d, |k| (a.0[i * d + k] + b.0[j * d + k]).exp()).ln());
        assert_close(&soft_max_plus(&a.1, &b.1).unwrap(), &expected);
    }
}

#[test]
fn an_id_may_have_more_rows_than_a_slab_or_a_tile() {
    for sizes in [[400, 9, 260], [4200, 8, 2], [20, 270, 3]] {
        check_route(&Device::cpu(), sizes);
    }
}

#[test]
fn an_id_without_weights_is_a_fault() {
    for device in crate::devices() {
        let (x, w) = (random(&device, 1, &[20, 4]).1, random(&device, 2, &[2, 4, 16]).1);
        let (ids, mut total) = (Vec::from_iter((0..20).map(|row| row / 9)), random(&device, 3, &[20, 16]).1);
        let result = route(&x, &w, &tensor(&device, &ids, &[20]), &mut total).and_then(|()| total.to_vec());
        assert!(matches!(result, Err(Error::Fault { .. })), "{result:?}");
    }
}
