//! The schedules of memory-bound stages at each width of access: transposes, column reductions, and persistent rows.

use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    fn channels_last<T: Float>(x: T[B, C, H, W], scale: T[C], other: T[B, H, W, C]) -> T[B, H, W, C] {
        x * scale + other
    }

    #[max_stages(1)]
    fn antisymmetric(x: i32[I, J]) -> i32[I, J] {
        x - x.rename(I, Other).rename(J, I).rename(Other, J)
    }

    #[max_stages(1)]
    fn column_statistics<T: Float>(x: T[B, R, C]) -> (T[B, R, C], T[B, C]) {
        (x - x.amax(R), x.sum(R))
    }

    #[max_stages(1)]
    fn centre_twice<T: Float>(x: T[R, D], weight: T[D]) -> T[R, D] {
        let centred = (x - x.amax(D)) * weight;
        centred - centred.amin(D) + x
    }

    #[max_stages(2)]
    fn along_and_down<T: Float>(x: T[R, D], y: T[R, D]) -> (T[R, D], T[D], T[D]) {
        let centred = x - x.amax(D);
        (centred + y, (centred * y).sum(R), y.sum(R) + 1.0)
    }

    #[max_stages(1)]
    fn peaks_of_rows(x: f32[R, C]) -> (u32[R], f32[R]) {
        (x.argmax(C), (x - x.amax(C)).exp().sum(C))
    }

    #[max_stages(1)]
    fn peaks_of_columns(x: f32[C, R]) -> (u32[R], f32[R]) {
        (x.argmax(C), (x - x.amax(C)).exp().sum(C))
    }

    fn blur(x: f32[B, N], padding: u32, limit: u32) -> (f32[B, Out], f32[B, Out]) {
        let K = dim(2 * padding);
        let Out = dim(N.len() + 1);
        let at = Out.index() + K.index() - padding;
        let padded = (if at < N.len() { x.gather(N, at) } else { 0.5 }).sum(K);
        (padded, (if at < limit { x.gather(N, at) } else { 0.0 }).sum(K))
    }

    #[max_stages(1)]
    fn add_pooled(x: f32[B, N], y: &mut f32[B, Out], size: u32, stride: u32) {
        let K = dim(size);
        let Out = dim((N.len() - size) / stride + 1);
        *y += x.gather(N, Out.index() * stride + K.index()).amax(K);
    }
}

fn check_transposes<T: Float>(device: &Device) {
    for [b, c, h, w] in [[2, 40, 3, 24], [1, 12, 17, 4], [3, 67, 5, 15], [1, 3, 4, 4], [0, 8, 2, 4], [2, 257, 7, 37]] {
        let (x, scale) = (eighths::<T>(device, 1, &[b, c, h, w]), eighths::<T>(device, 2, &[c]));
        let other = eighths::<T>(device, 3, &[b, h, w, c]);
        let expected = table([b, h * w, c], |[batch, pixel, channel]| {
            x.0[(batch * c + channel) * h * w + pixel] * scale.0[channel]
                + other.0[(batch * h * w + pixel) * c + channel]
        });
        assert_rounded(&channels_last(&x.1, &scale.1, &other.1).unwrap(), &expected);
    }
}

fn check_columns<T: Float>(device: &Device) {
    for [b, r, c] in [[2, 70, 72], [1, 2100, 8], [3, 37, 12], [2, 2051, 3], [1, 3, 1048], [2, 0, 8]] {
        let x = eighths::<T>(device, 4, &[b, r, c]);
        let at = |batch: usize, row: usize, column: usize| x.0[(batch * r + row) * c + column];
        let peaks = table([b, c], |[batch, column]| (0..r).map(|row| at(batch, row, column)).fold(-1.0, f64::max));
        let (centred, sums) = column_statistics(&x.1).unwrap();
        assert_rounded(&centred, &table([b, r, c], |[i, row, column]| at(i, row, column) - peaks[i * c + column]));
        assert_rounded(&sums, &table([b, c], |[batch, column]| sum(r, |row| at(batch, row, column))));
    }
}

fn check_rows<T: Float>(device: &Device) {
    for [r, d] in [[5, 8], [3, 12], [259, 520], [257, 21], [2, 4099], [2, 16_384], [1, 16_392]] {
        let (x, weight) = (eighths::<T>(device, 5, &[r, d]), eighths::<T>(device, 6, &[d]));
        let rows = x.0.chunks(d).flat_map(|row| {
            let peak = row.iter().copied().fold(-1.0, f64::max);
            let centred: Vec<f64> = row.iter().zip(&weight.0).map(|(x, weight)| (x - peak) * weight).collect();
            let least = centred.iter().copied().fold(2.0, f64::min);
            centred.into_iter().zip(row).map(move |(centred, x)| centred - least + x)
        });
        assert_rounded(&centre_twice(&x.1, &weight.1).unwrap(), &rows.collect::<Vec<_>>());
    }
}

fn check_column_sums<T: Float>(device: &Device) {
    for [r, d] in [[4, 8], [16_411, 8], [1031, 264], [67, 4104], [1031, 7]] {
        let (x, y) = (eighths::<T>(device, 7, &[r, d]), eighths::<T>(device, 8, &[r, d]));
        let peaks: Vec<f64> = x.0.chunks(d).map(|row| row.iter().copied().fold(-1.0, f64::max)).collect();
        let centred = |at: usize| x.0[at] - peaks[at / d];
        let down = |term: &dyn Fn(usize) -> f64| table([d], |[column]| sum(r, |row| term(row * d + column)));
        let (sums, weighted, plain) = along_and_down(&x.1, &y.1).unwrap();
        assert_rounded(&sums, &table([r * d], |[at]| centred(at) + y.0[at]));
        assert_rounded(&weighted, &down(&|at| centred(at) * y.0[at]));
        assert_rounded(&plain, &down(&|at| y.0[at] + f64::from(at < d)));
    }
}

for_each_float! {
    a_transpose_fuses_with_the_work_around_it: check_transposes,
    threads_share_the_length_of_a_column: check_columns,
    rows_match_on_both_sides_of_the_longest_that_is_kept: check_rows,
    column_sums_fuse_into_a_row_reduction: check_column_sums,
}

#[test]
fn online_softmax_and_argmax_keep_the_rules_for_ties_and_nan() {
    const LOW: f64 = f64::NEG_INFINITY;
    for len in [40, 2100, 33_000, 17_001] {
        // Rising, tied, masked at first, masked throughout, with NaN among masks and after the peak, and infinite.
        let rows = table([8, len], |[row, at]| match row {
            0 => (at * 64 / len) as f64 / 8.0,
            1 => f64::from(at % 13 == 11),
            2 if at + 3 >= len => -200.0,
            4 if at == 1 || at + 1 == len => f64::NAN,
            5 if at >= len / 2 && at % 2 == 1 => f64::NAN,
            6 if at % 19 == 18 => f64::INFINITY,
            2..=4 => LOW,
            _ => -((at % 100) as f64),
        });
        let peak = |row: &[f64]| row.iter().copied().fold(LOW, f64::max);
        let place = |row: &[f64]| {
            let peak = peak(row);
            row.iter().position(|x| x.is_nan()).or(row.iter().position(|&x| x == peak))
        };
        let total = |(row, peak): (&[f64], f64)| row.iter().map(|x| (x - peak).exp()).sum();
        let places: Vec<u32> = rows.chunks(len).map(|row| place(row).unwrap() as u32).collect();
        let totals: Vec<f64> = rows.chunks(len).map(|row| (row, peak(row))).map(total).collect();
        let columns = table([len, 8], |[at, row]| rows[row * len + at]);
        for device in crate::devices() {
            let (rows, columns) = (upload(&device, &rows, &[8, len]), upload(&device, &columns, &[len, 8]));
            for (found_places, found_totals) in [peaks_of_rows(&rows).unwrap(), peaks_of_columns(&columns).unwrap()] {
                assert_eq!(found_places.to_vec().unwrap(), places);
                assert_close(&found_totals, &totals);
            }
        }
    }
}

#[test]
fn each_window_counts_once_whatever_its_size_and_stride() {
    for device in crate::devices() {
        for [b, n, size, stride] in [[6, 37, 3, 2], [4, 9, 1, 1], [3, 20, 2, 2], [5, 60, 17, 3], [7, 60, 2, 17]] {
            let ((x, tensor), out) = (eighths::<f32>(&device, 7, &[b, n]), (n - size) / stride + 1);
            let mut y = upload(&device, &vec![1.0; b * out], &[b, out]);
            add_pooled(&tensor, &mut y, size as u32, stride as u32).unwrap();
            let window =
                |[row, at]: [usize; 2]| x[row * n + at * stride..][..size].iter().copied().fold(-1.0, f64::max);
            assert_rounded(&y, &table([b, out], |place| 1.0 + window(place)));
        }
    }
}

#[test]
fn padding_hides_only_the_ids_that_its_condition_rules_out() {
    for device in crate::devices() {
        for n in [0, 9] {
            let (x, tensor) = eighths::<f32>(&device, 8, &[5, n]);
            let at = |row: usize, place: usize| if (2..n + 2).contains(&place) { x[row * n + place - 2] } else { 0.5 };
            let expected = table([5, n + 1], |[row, out]| sum(4, |tap| at(row, out + tap)));
            assert_rounded(&blur(&tensor, 2, n as u32).unwrap().0, &expected);
            let error = blur(&tensor, 2, n as u32 + 1).and_then(|sums| sums.1.to_vec()).unwrap_err();
            assert!(error.to_string().contains(&format!("the len is {n} but the index is {n}")), "{error}");
        }
    }
}

#[test]
fn a_tensor_meets_its_own_transpose() {
    for device in crate::devices() {
        for n in [36, 67, 315] {
            let x: Vec<i32> = (0..n * n).map(|at| (at * at % 1009) as i32).collect();
            let expected: Vec<i32> = (0..n * n).map(|at| x[at] - x[at % n * n + at / n]).collect();
            assert_eq!(antisymmetric(&tensor(&device, &x, &[n, n])).unwrap().to_vec().unwrap(), expected);
        }
    }
}
