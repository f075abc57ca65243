//! `prod`, `cumprod`, `logsumexp`, `argmin` and `scatter_add`, with their gradients.

use kernova::prelude::*;

use crate::data::{assert_close, assert_rounded, eighths, random, sum, table, tensor, upload};
use crate::devices;

graph! {
    fn products(x: f32[R, C]) -> (f32[R], f32[C], f32[R, C], f32[R, C]) {
        (x.prod(C), x.prod(R), x.cumprod(C), x.cumprod(R))
    }

    fn whole_products(x: i32[N]) -> (i32[], i32[N]) {
        (x.prod(), x.cumprod(N))
    }

    fn slopes(x: f32[R, C], weights: f32[R, C]) -> (f32[R, C], f32[R, C], f32[R, C], f32[R, C]) {
        let (of_all, of_each) = (x.prod(C).sum().grad(x), (x.cumprod(C) * weights).sum().grad(x));
        (of_all, of_each, (of_all * weights).sum().grad(x), of_each.sum().grad(x))
    }

    /// The gather may fault, so the scan stays inside the branch.
    fn picked_products(x: f32[V], ids: u32[N]) -> f32[N] {
        if N.index() < 3 { x.gather(V, ids).cumprod(N) } else { 0.0 }
    }

    fn smooth_maxima(x: f32[R, C]) -> (f32[R], f32[], f32[R, C]) {
        let of_rows = x.logsumexp(C);
        (of_rows, x.logsumexp(), of_rows.sum().grad(x))
    }

    fn least(x: f32[R, C], whole: u32[R, C]) -> (u32[R], u32[C], u32[R]) {
        (x.argmin(C), x.argmin(R), whole.argmin(C))
    }

    fn add_to<T: Float>(totals: &mut T[V], ids: u32[N], values: T[N]) {
        totals.scatter_add(V, ids, values);
    }

    fn add_to_any<T: Element>(totals: &mut T[V], ids: u32[N], values: T[N]) {
        totals.scatter_add(V, ids, values);
    }

    fn squared_totals(values: f32[N, D], ids: u32[N], start: f32[V, D]) -> (f32[V, D], f32[N, D], f32[V, D]) {
        let mut totals = start;
        totals.scatter_add(V, ids, values);
        let loss = (totals * totals).sum() / 2.0;
        (totals, loss.grad(values), loss.grad(start))
    }
}

const SHAPES: [[usize; 2]; 5] = [[1, 1], [5, 37], [70, 3], [2, 5000], [3, 0]];

#[test]
fn products_take_every_factor() {
    for device in devices() {
        for [rows, cols] in SHAPES {
            // These keep every product exact.
            let x = table([rows, cols], |[r, c]| [2.0, -1.0, 0.5, 1.0, -0.5, 2.0, 1.0][(r * 3 + c) % 7]);
            let along = |r: usize, end: usize| x[r * cols..][..end].iter().product::<f64>();
            let down = |end: usize, c: usize| (0..end).map(|r| x[r * cols + c]).product::<f64>();
            let found = products(&upload::<f32>(&device, &x, &[rows, cols])).unwrap();
            assert_close(&found.0, &table([rows], |[r]| along(r, cols)));
            assert_close(&found.1, &table([cols], |[c]| down(rows, c)));
            assert_close(&found.2, &table([rows, cols], |[r, c]| along(r, c + 1)));
            assert_close(&found.3, &table([rows, cols], |[r, c]| down(r + 1, c)));
        }
        let x: Vec<i32> = (0..3000).map(|at| 2 * (at % 9) - 7).collect();
        let running: Vec<i32> =
            (1..=x.len()).map(|end| x[..end].iter().fold(1i32, |a, &b| a.wrapping_mul(b))).collect();
        let (all, each) = whole_products(&tensor(&device, &x, &[x.len()])).unwrap();
        assert_eq!((all.item().unwrap(), each.to_vec().unwrap()), (running[x.len() - 1], running));
    }
}

#[test]
fn the_derivatives_of_products_hold_at_zeros() {
    let x = [[2.0, -3.0, 0.5, 1.5], [2.0, 0.0, 3.0, -1.0], [0.0, 4.0, 0.0, 2.0], [0.0, 0.0, 5.0, 0.0]];
    // The derivative of the product of the first `end` of a row, by each of some positions.
    let derivative = |r: usize, end: usize, by: &[usize]| match by {
        [a, b] if a == b => 0.0,
        _ if by.iter().any(|&c| c >= end) => 0.0,
        _ => (0..end).filter(|c| !by.contains(c)).map(|c| x[r][c]).product(),
    };
    for device in devices() {
        let (w, weights) = eighths::<f32>(&device, 1, &[4, 4]);
        let found = slopes(&upload::<f32>(&device, x.as_flattened(), &[4, 4]), &weights).unwrap();
        let of_each = |r: usize, by: &[usize]| sum(4, |k| w[r * 4 + k] * derivative(r, k + 1, by));
        assert_close(&found.0, &table([4, 4], |[r, c]| derivative(r, 4, &[c])));
        assert_close(&found.1, &table([4, 4], |[r, c]| of_each(r, &[c])));
        assert_close(&found.2, &table([4, 4], |[r, c]| sum(4, |k| w[r * 4 + k] * derivative(r, 4, &[c, k]))));
        assert_close(&found.3, &table([4, 4], |[r, c]| sum(4, |k| of_each(r, &[c, k]))));
    }
}

#[test]
fn a_cumulative_product_in_a_branch_reads_no_further_than_it_must() {
    for device in devices() {
        let (x, ids) = (tensor(&device, &[2.0f32, 3.0], &[2]), tensor(&device, &[1u32, 0, 1, 9], &[4]));
        assert_eq!(picked_products(&x, &ids).unwrap().to_vec().unwrap(), [3.0, 6.0, 18.0, 0.0]);
    }
}

#[test]
fn logsumexp_does_not_overflow() {
    for device in devices() {
        for [rows, cols] in [[1, 1], [5, 37], [70, 3], [2, 5000]] {
            let x: Vec<f64> = eighths::<f32>(&device, 2, &[rows, cols]).0.iter().map(|x| 4.0 * x + 100.0).collect();
            let exact = |x: &[f64]| x.iter().map(|x| x.exp()).sum::<f64>().ln();
            let of_rows: Vec<f64> = x.chunks(cols).map(exact).collect();
            let found = smooth_maxima(&upload::<f32>(&device, &x, &[rows, cols])).unwrap();
            assert_close(&found.0, &of_rows);
            assert_close(&found.1, &[exact(&x)]);
            assert_close(&found.2, &table([rows, cols], |[r, c]| (x[r * cols + c] - of_rows[r]).exp()));
        }
        let (low, high) = (f32::NEG_INFINITY, f32::INFINITY);
        let x = tensor(&device, &[low, low, low, 2.0, 1.0, high, high, f32::NAN], &[4, 2]);
        let found = smooth_maxima(&x).unwrap().0.to_vec().unwrap();
        assert!(found[..3] == [low, 2.0, high] && found[3].is_nan(), "{found:?}");
        assert!(smooth_maxima(&x).unwrap().2.to_vec().unwrap()[7].is_nan());
        assert_eq!(smooth_maxima(&tensor(&device, &[0f32; 0], &[1, 0])).unwrap().0.to_vec().unwrap(), [low]);
    }
}

#[test]
fn argmin_gives_the_first_least_element_or_nan() {
    let first = |line: Vec<f64>| {
        let least = line.iter().copied().fold(f64::INFINITY, f64::min);
        line.iter().position(|x| x.is_nan()).or(line.iter().position(|&x| x == least)).unwrap() as u32
    };
    for device in devices() {
        for [rows, cols] in [[1, 1], [5, 37], [70, 3], [2, 5000]] {
            let mut x = eighths::<f32>(&device, 3, &[rows, cols]).0;
            let whole: Vec<u32> = x.iter().map(|x| (8.0 * x + 8.0) as u32).collect();
            let of_whole: Vec<u32> = x.chunks(cols).map(|row| first(row.to_vec())).collect();
            x[cols - 1] = f64::NAN;
            let found =
                least(&upload::<f32>(&device, &x, &[rows, cols]), &tensor(&device, &whole, &[rows, cols])).unwrap();
            assert_eq!(found.0.to_vec().unwrap(), x.chunks(cols).map(|row| first(row.to_vec())).collect::<Vec<_>>());
            let down = (0..cols).map(|c| first(x[c..].iter().copied().step_by(cols).collect()));
            assert_eq!(found.1.to_vec().unwrap(), down.collect::<Vec<_>>());
            assert_eq!(found.2.to_vec().unwrap(), of_whole);
        }
        let error = least(&tensor(&device, &[0f32; 0], &[2, 0]), &tensor(&device, &[0u32; 0], &[2, 0])).unwrap_err();
        assert!(error.to_string().contains("`argmin` needs an element"), "{error}");
    }
}

#[test]
fn scatter_add_adds_repeated_indices() {
    let ids = [3u32, 0, 3, 3, 1];
    for device in devices() {
        let ((v, values), (s, start)) = (random(&device, 4, &[5, 7]), random(&device, 5, &[4, 7]));
        let totals =
            table([4, 7], |[i, d]| s[i * 7 + d] + sum(5, |n| if ids[n] == i as u32 { v[n * 7 + d] } else { 0.0 }));
        let found = squared_totals(&values, &tensor(&device, &ids, &[5]), &start).unwrap();
        assert_close(&found.0, &totals);
        assert_close(&found.1, &table([5, 7], |[n, d]| totals[ids[n] as usize * 7 + d]));
        assert_close(&found.2, &totals);
        assert_close(&start, &s);
    }
}

fn add_ones<T: Float>(device: &Device) {
    let ids: Vec<u32> = (0..3002).map(|at| if at == 0 { 0 } else { 2 }).collect();
    let (mut totals, ones) = (upload::<T>(device, &[0.5; 6], &[6]), upload::<T>(device, &[1.0; 3002], &[3002]));
    add_to(&mut totals.narrow_mut(0, 1..4).unwrap(), &tensor(device, &ids, &[3002]), &ones).unwrap();
    assert_rounded(&totals, &[0.5, 1.5, 0.5, 3001.5, 0.5, 0.5]);
}

#[test]
fn scatter_add_rounds_halves_once_and_takes_any_element() {
    for device in devices() {
        add_ones::<f16>(&device);
        add_ones::<bf16>(&device);
        add_ones::<f32>(&device);
        let (mut totals, ids) = (tensor(&device, &[1, -2, 3], &[3]), tensor(&device, &[2u32, 0, 2], &[3]));
        add_to_any(&mut totals, &ids, &tensor(&device, &[10, 20, -40], &[3])).unwrap();
        assert_eq!(totals.to_vec().unwrap(), [21, -2, -27]);
    }
}
