//! Rows that whole vectors do not fill, rows that are taken in batches, and rows so long that Welford's method sums them.

use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    fn add_lowered<T: Float>(x: T[R, D], y: &mut T[R, D]) -> f32[R] {
        let lowered = x - x.amax(D);
        *y += lowered;
        (lowered as f32).sum(D)
    }

    #[max_stages(1)]
    fn spread(x: f32[R, D], y: f32[R, D]) -> (f32[R], f32[R]) {
        (x.var(D), ((x - x.mean(D)) * (y - y.mean(D))).sum(D))
    }

    #[max_stages(1)]
    fn weights(x: f32[R, D]) -> (f32[R, D], f32[R]) {
        (x.softmax(D), x.amax(D))
    }
}

#[test]
fn each_row_of_a_batch_keeps_its_own_accumulators_and_cached_values() {
    for [r, d] in [[7, 5], [35, 33], [19, 100], [5, 255], [5, 256], [3, 257]] {
        let noise = noise(5, r * d);
        let x = table([r, d], |[row, at]| f64::from((noise[row * d + at] * (row + 1) as f64) as f32));
        let peaks: Vec<f64> = x.chunks(d).map(|row| row.iter().copied().fold(f64::MIN, f64::max)).collect();
        let totals = table([r], |[row]| sum(d, |at| x[row * d + at].exp()));
        for device in crate::devices() {
            let found = weights(&upload::<f32>(&device, &x, &[r, d])).unwrap();
            assert_close(&found.0, &table([r, d], |[row, at]| x[row * d + at].exp() / totals[row]));
            assert_within(&download(&found.1), &peaks, 0.0);
        }
    }
}

/// Sums of eighths are exact, so an element that is missed or taken twice shows.
fn check_odd_rows<T: Float>(device: &Device) {
    for [r, d] in [[9, 513], [257, 515], [3, 4094], [8, 16_387], [3, 32_771]] {
        let ((x, tensor), (y, mut sums)) = (eighths::<T>(device, 1, &[r, d]), eighths::<T>(device, 2, &[r, d]));
        let peaks: Vec<f64> = x.chunks(d).map(|row| row.iter().copied().fold(-1.0, f64::max)).collect();
        let lowered = |at: usize| x[at] - peaks[at / d];
        let totals = add_lowered(&tensor, &mut sums).unwrap();
        assert_within(&download(&sums), &table([r * d], |[at]| y[at] + lowered(at)), 0.0);
        assert_within(&download(&totals), &table([r], |[row]| sum(d, |at| lowered(row * d + at))), 0.0);
    }
}

#[test]
fn each_element_of_an_odd_row_counts_once_wherever_the_row_starts() {
    for device in crate::devices() {
        check_odd_rows::<f32>(&device);
        check_odd_rows::<f16>(&device);
    }
}

/// The sum of the products of two rows' deviations from their means.
fn products(x: &[f64], y: &[f64]) -> f64 {
    let [x_mean, y_mean] = [x, y].map(|row| row.iter().sum::<f64>() / row.len() as f64);
    x.iter().zip(y).map(|(x, y)| (x - x_mean) * (y - y_mean)).sum()
}

/// Each of these rows in `x`, with `y` near it. `skipped` elements before them decide whether they are aligned.
fn check_spread(len: usize, skipped: usize, rows: &[&dyn Fn(usize, f64) -> f64]) {
    let (shape, noise) = ([rows.len(), len], noise(3, 2 * len));
    let x = table(shape, |[row, at]| f64::from(rows[row](at, noise[at]) as f32));
    let y = table(shape, |[_, at]| f64::from((noise[at] + noise[len + at] - 300.0) as f32));
    let each =
        |other: &[f64]| table([rows.len()], |[row]| products(&x[row * len..][..len], &other[row * len..][..len]));
    let per_element = |sums: Vec<f64>| sums.into_iter().map(|sum| sum / len as f64).collect::<Vec<_>>();
    let [variances, covariances] = [&x, &y].map(|other| per_element(each(other)));
    for device in crate::devices() {
        let padded = [&x, &y].map(|rows| [&vec![0.0; skipped], &rows[..]].concat());
        let [x, y] = padded.map(|all| upload::<f32>(&device, &all, &[all.len()]));
        let [x, y] = [&x, &y].map(|all| all.view(skipped..).unwrap().reshape(shape).unwrap());
        let found = spread(&x, &y).unwrap();
        assert_close(&found.0, &variances);
        assert_within(&per_element(download(&found.1)), &covariances, 2e-5);
    }
}

/// Whole, peeled, split, and in single numbers over several blocks.
const LONG_ROWS: [[usize; 2]; 4] = [[16_400, 0], [17_001, 0], [49_157, 0], [20_000, 1]];

#[test]
fn welford_sums_of_long_rows_do_not_cancel() {
    for [len, skipped] in LONG_ROWS {
        // A large mean, a drift, an outlier where the first thread starts, a step, and no spread at all.
        let rows: [&dyn Fn(usize, f64) -> f64; 5] = [
            &|_, noise| 2000.0 + 2.0 * noise,
            &|at, noise| 2000.0 + at as f64 / 1024.0 + noise,
            &|at, noise| if at == 0 { 3e4 } else { noise },
            &|at, noise| if at < 9000 { 0.0 } else { 100.0 + noise },
            &|_, _| 1024.0,
        ];
        check_spread(len, skipped, &rows);
    }
}

#[test]
fn an_element_that_is_not_finite_makes_the_variance_of_a_long_row_nan() {
    for [len, skipped] in LONG_ROWS {
        let with = |place: usize, odd: f64| move |at: usize, noise: f64| if at == place { odd } else { noise };
        let rows = [with(0, f64::INFINITY), with(len - 1, f64::NEG_INFINITY), with(len / 2, f64::NAN), with(0, 0.0)];
        check_spread(len, skipped, &rows.each_ref().map(|row| row as &dyn Fn(usize, f64) -> f64));
    }
}

#[test]
fn squares_that_overflow_are_infinite_and_an_empty_row_has_no_products() {
    for device in crate::devices() {
        let x = upload::<f32>(&device, &noise(4, 16_400).iter().map(|x| x * 1e25).collect::<Vec<_>>(), &[1, 16_400]);
        assert_eq!(download(&spread(&x, &x).unwrap().0), [f64::INFINITY]);
        let empty = Tensor::zeros(&device, [2, 0]).unwrap();
        let (variances, products) = spread(&empty, &empty).unwrap();
        assert_close(&variances, &[f64::NAN; 2]);
        assert_close(&products, &[0.0; 2]);
    }
}
