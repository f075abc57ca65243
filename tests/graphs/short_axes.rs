//! Sizes at which the axis that lanes go along is short or has size one: short rows, flat strips, and matmuls with few
//! columns. Each list of shapes has both sides of the sizes at which the schedule changes.

use kernova::AsView;
use kernova::prelude::*;

use crate::child;
use crate::data::*;

graph! {
    #[max_stages(1)]
    fn shift_pixels<T: Float>(x: T[N, C, S], by_channel: T[C], by_place: T[S], by_image: T[N], total: &mut T[N, C, S]) {
        *total += x * (by_channel.broadcast(S) + by_place) - by_image + (N.index() % 4) as T + (S.index() % 3 * 2) as T;
    }

    #[max_stages(1)]
    fn channel_statistics<T: Float>(x: T[N, C, ..], weight: T[C], total: &mut T[C]) -> (T[N, C, ..], T[C]) {
        *total += x.sum(N, ..);
        let centred = (x - x.amax(N, ..)) * weight;
        (centred - centred.amin(N, ..), x.amax(N, ..))
    }

    #[max_stages(1)]
    fn columns(x: f32[B, R, C], total: &mut f32[B, C]) -> (u32[B, C], f32[B, C]) {
        *total += x.sum(R);
        (x.argmax(R), x.amax(R))
    }

    #[max_stages(1)]
    fn rows<T: Float>(x: T[B, R, D], weight: T[R], total: &mut T[B, R]) -> (T[B, R, D], u32[B, R]) {
        *total += (x * weight).sum(D);
        ((x * weight).softmax(D), x.argmax(D))
    }

    #[max_stages(1)]
    fn likeliest(x: f32[R, D]) -> (u32[R], f32[R]) {
        (x.argmax(D), (x - x.amax(D)).exp().sum(D))
    }

    #[max_stages(1)]
    fn add_row_sums(x: f32[R, D], total: &mut f32[R]) {
        *total += x.sum(D);
    }

    #[max_stages(1)]
    fn affine<T: Float>(x: T[M, K], weight: T[K, N], bias: T[N]) -> T[M, N] {
        (x * weight).sum(K) + bias
    }

    #[max_stages(1)]
    fn affine_by_rows(x: f32[M, K], weight: f32[N, K], bias: f32[N]) -> f32[M, N] {
        (x * weight).sum(K) + bias
    }
}

fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, |peak, x| if x > peak || x.is_nan() { x } else { peak })
}

/// The first NaN, or else the first of the greatest.
fn place_of_peak(values: &[f64]) -> u32 {
    let peak = greatest(values.iter().copied());
    values.iter().position(|&x| x == peak || x.is_nan()).unwrap() as u32
}

fn check_element_wise<T: Float>(device: &Device) {
    for [n, c, s] in
        [[411, 1, 3], [37, 13, 5], [19, 70, 1], [17, 23, 49], [3, 1100, 2], [1, 400, 3], [0, 3, 3], [9, 200, 0]]
    {
        let (x, mut total) = (eighths::<T>(device, 1, &[n, c, s]), eighths::<T>(device, 2, &[n, c, s]));
        let [channel, place, image] = [(3, c), (4, s), (5, n)].map(|(seed, len)| eighths::<T>(device, seed, &[len]));
        shift_pixels(&x.1, &channel.1, &place.1, &image.1, &mut total.1).unwrap();
        let expected = table([n, c, s], |[i, j, k]| {
            let at = (i * c + j) * s + k;
            total.0[at] + x.0[at] * (channel.0[j] + place.0[k]) - image.0[i] + (i % 4 + 2 * (k % 3)) as f64
        });
        assert_rounded(&total.1, &expected);
    }
}

fn check_channels<T: Float>(device: &Device) {
    let shapes: [&[usize]; 8] =
        [&[1100, 3], &[70, 72], &[2, 1030], &[131, 5, 3], &[17, 23, 7, 7], &[3, 9, 49], &[0, 8], &[40, 8, 0]];
    for shape in shapes {
        let (n, c, s) = (shape[0], shape[1], shape[2..].iter().product::<usize>());
        let (x, weight, mut total) =
            (eighths::<T>(device, 6, shape), eighths::<T>(device, 7, &[c]), eighths::<T>(device, 8, &[c]));
        let (shifted, found_peaks) = channel_statistics(&x.1, &weight.1, &mut total.1).unwrap();
        let channel =
            |j: usize| (0..n).flat_map(|i| &x.0[(i * c + j) * s..][..s]).copied().collect::<Vec<_>>().into_iter();
        let peaks = table([c], |[j]| greatest(channel(j)));
        let depths = table([c], |[j]| greatest(channel(j).map(|x| (peaks[j] - x) * weight.0[j])));
        let expected = table([n, c, s], |[i, j, k]| (x.0[(i * c + j) * s + k] - peaks[j]) * weight.0[j] + depths[j]);
        assert_rounded(&shifted, &expected);
        assert_rounded(&found_peaks, &peaks);
        assert_rounded(&total.1, &table([c], |[j]| total.0[j] + channel(j).sum::<f64>()));
    }
}

fn check_rows<T: Float>(device: &Device) {
    for [b, r, d] in [[1, 37, 1], [7, 3, 2], [2, 21, 10], [1, 19, 32], [1, 19, 33], [1, 7, 3]] {
        let (x, weight) = (eighths::<T>(device, 9, &[b, r, d]), eighths::<T>(device, 10, &[r]));
        let mut total = eighths::<T>(device, 11, &[b, r]);
        let (shares, places) = rows(&x.1, &weight.1, &mut total.1).unwrap();
        let weighted = table([b, r, d], |[i, j, k]| x.0[(i * r + j) * d + k] * weight.0[j]);
        let tolerance = if size_of::<T>() == 2 { 1e-3 } else { 2e-6 };
        assert_within(&download(&shares), &weighted.chunks(d).flat_map(softmax).collect::<Vec<_>>(), tolerance);
        assert_eq!(places.to_vec().unwrap(), x.0.chunks(d).map(place_of_peak).collect::<Vec<_>>());
        assert_rounded(&total.1, &table([b * r], |[row]| total.0[row] + sum(d, |k| weighted[row * d + k])));
    }
}

fn check_products<T: Float>(device: &Device) {
    for [m, k, n] in [[37, 3, 3], [21, 0, 2], [9, 9, 8], [21, 5, 1], [23, 72, 1], [6, 131, 1], [1, 263, 37], [9, 4, 0]]
    {
        let (x, weight, bias) =
            (eighths::<T>(device, 12, &[m, k]), eighths::<T>(device, 13, &[k, n]), eighths::<T>(device, 14, &[n]));
        let expected = table([m, n], |[i, j]| sum(k, |at| x.0[i * k + at] * weight.0[at * n + j]) + bias.0[j]);
        assert_rounded(&affine(&x.1, &weight.1, &bias.1).unwrap(), &expected);
    }
}

for_each_float! {
    element_wise_work_runs_on_across_short_rows: check_element_wise,
    channels_are_reduced_whatever_follows_them: check_channels,
    each_short_row_is_reduced_by_itself: check_rows,
    products_with_few_columns_or_one_row_are_exact: check_products,
}

#[test]
fn few_columns_keep_the_rules_for_ties_and_nan() {
    for [b, r, c] in [[2, 1301, 3], [1, 259, 64], [1, 259, 65], [1, 4501, 1]] {
        let mut x: Vec<f64> = noise(15, b * r * c).into_iter().map(|x| (x * 64.0).round() / 8.0).collect();
        x[(r - 2) * c] = f64::NAN;
        let column = |at: usize| table([r], |[row]| x[(at / c * r + row) * c + at % c]);
        for device in crate::devices() {
            let mut total = upload::<f32>(&device, &vec![1.0; b * c], &[b, c]);
            let (places, peaks) = columns(&upload(&device, &x, &[b, r, c]), &mut total).unwrap();
            assert_eq!(places.to_vec().unwrap(), Vec::from_iter((0..b * c).map(|at| place_of_peak(&column(at)))));
            assert_rounded(&peaks, &table([b * c], |[at]| greatest(column(at).into_iter())));
            assert_rounded(&total, &table([b * c], |[at]| 1.0 + column(at).iter().sum::<f64>()));
        }
    }
}

#[test]
fn short_rows_keep_the_rules_for_ties_and_nan() {
    for d in [5, 120, 121] {
        let mut x: Vec<f64> = noise(26, 19 * d).into_iter().map(|x| (x * 8.0).round()).collect();
        (x[3 * d - 1], x[17 * d + 1], x[5 * d]) = (f64::NAN, f64::NAN, f64::NEG_INFINITY);
        let total = |row: &[f64]| row.iter().map(|x| (x - greatest(row.iter().copied())).exp()).sum();
        for device in crate::devices() {
            let (places, totals) = likeliest(&upload(&device, &x, &[19, d])).unwrap();
            assert_eq!(places.to_vec().unwrap(), x.chunks(d).map(place_of_peak).collect::<Vec<_>>());
            assert_close(&totals, &x.chunks(d).map(total).collect::<Vec<_>>());
        }
    }
}

#[test]
fn rows_that_are_taken_together_are_each_added_once() {
    for device in crate::devices() {
        for [r, d] in [[11, 45], [3, 45], [9, 2061], [13, 0], [19, 20], [19, 21]] {
            let (x, mut total) = (eighths::<f32>(&device, 16, &[r, d]), eighths::<f32>(&device, 17, &[r]));
            add_row_sums(&x.1, &mut total.1).unwrap();
            assert_rounded(&total.1, &table([r], |[row]| total.0[row] + sum(d, |at| x.0[row * d + at])));
        }
        for [m, k, n] in [[2, 45, 11], [1, 45, 11], [11, 45, 2], [19, 3, 3]] {
            let [x, weight] = [m, n].map(|rows| eighths::<f32>(&device, 18 + rows as u64, &[rows, k]));
            let bias = eighths::<f32>(&device, 19, &[n]);
            let expected = table([m, n], |[i, j]| sum(k, |at| x.0[i * k + at] * weight.0[j * k + at]) + bias.0[j]);
            assert_rounded(&affine_by_rows(&x.1, &weight.1, &bias.1).unwrap(), &expected);
        }
    }
}

/// Only the CPU has schedules of its own for these, which are long enough to be split and shared among threads.
#[test]
fn long_and_narrow_work_is_split() {
    let device = Device::open("cpu").unwrap();
    let (n, c) = (90_001, 3);
    let (x, weight) = (eighths::<f32>(&device, 20, &[n, c]), eighths::<f32>(&device, 21, &[c]));
    let (column, mut total) = (|j: usize| x.0[j..].iter().step_by(c).copied(), upload::<f32>(&device, &[1.0; 3], &[c]));
    let (shifted, _) = channel_statistics(&x.1, &weight.1, &mut total).unwrap();
    let lows = table([c], |[j]| -greatest(column(j).map(|x| -x * weight.0[j])));
    assert_rounded(&shifted, &table([n, c], |[i, j]| x.0[i * c + j] * weight.0[j] - lows[j]));
    assert_rounded(&total, &table([c], |[j]| 1.0 + column(j).sum::<f64>()));

    let (image, one) = (eighths::<f32>(&device, 22, &[n]), upload::<f32>(&device, &[1.0], &[1]));
    let (pixels, mut total) = (x.1.as_view().reshape([n, 1, c]).unwrap(), Tensor::zeros(&device, [n, 1, c]).unwrap());
    shift_pixels(&pixels, &one, &weight.1, &image.1, &mut total).unwrap();
    let index = |i: usize, j: usize| (i % 4 + 2 * j) as f64;
    assert_rounded(&total, &table([n, c], |[i, j]| x.0[i * c + j] * (1.0 + weight.0[j]) - image.0[i] + index(i, j)));

    let (k, n) = (263, 2050);
    let [x, weight] = [[2, k], [k, n]].map(|shape| eighths::<f32>(&device, 23, &shape));
    let expected = table([2, n], |[i, j]| sum(k, |at| x.0[i * k + at] * weight.0[at * n + j]));
    assert_rounded(&affine(&x.1, &weight.1, &Tensor::zeros(&device, [n]).unwrap()).unwrap(), &expected);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    if child::role().is_none() {
        let bits = |threads: &str| {
            let output = child::run("sums", &[("KERNOVA_CPU_THREADS", &threads)]).0;
            output.lines().find(|line| line.contains("sums: ")).unwrap().to_owned()
        };
        return assert_eq!(bits("1"), bits("3"));
    }
    let (device, mut sums) = (Device::open("cpu").unwrap(), Vec::new());
    let zeros = |len: usize| Tensor::<f32>::zeros(&device, [len]).unwrap();
    let (x, mut total) = (random(&device, 24, &[211, 2999]).1, zeros(211));
    add_row_sums(&x, &mut total).unwrap();
    sums.extend(download(&total));
    for shape in [[60_001, 5, 1], [97, 61, 49]] {
        let (x, mut total) = (random(&device, 25, &shape).1, zeros(shape[1]));
        channel_statistics(&x, &zeros(shape[1]), &mut total).unwrap();
        sums.extend(download(&total));
    }
    println!("sums: {sums:?}");
}

graph! {
    #[max_stages(1)]
    fn to_channels_last<T: Float>(x: T[N, C, S], mean: T[C], other: T[N, S, C], total: &mut T[S, N, C]) -> T[N, S, C] {
        *total += x;
        x - mean + other + (S.index() % 3) as T
    }

    fn to_channels_first<T: Float>(x: T[N, S, C]) -> T[N, C, S] {
        x
    }
}

fn check_layouts<T: Float>(device: &Device) {
    for [c, s] in [[1, 40], [2, 33], [3, 31], [3, 530], [4, 256], [7, 261], [8, 70]] {
        let (x, mean, other) =
            (eighths::<T>(device, 1, &[2, c, s]), eighths(device, 2, &[c]), eighths(device, 3, &[2, s, c]));
        let mut total = eighths::<T>(device, 4, &[s, 2, c]);
        let found = to_channels_last(&x.1, &mean.1, &other.1, &mut total.1).unwrap();
        let (first, last) = (|n, i, j| x.0[(n * c + j) * s + i], |n, i, j| other.0[(n * s + i) * c + j]);
        assert_rounded(
            &found,
            &table([2, s, c], |[n, i, j]| first(n, i, j) - mean.0[j] + last(n, i, j) + (i % 3) as f64),
        );
        assert_rounded(&total.1, &table([s, 2, c], |[i, n, j]| total.0[(i * 2 + n) * c + j] + first(n, i, j)));
        assert_rounded(&to_channels_first(&other.1).unwrap(), &table([2, c, s], |[n, j, i]| last(n, i, j)));
    }
}

for_each_float! {
    a_few_channels_move_to_either_end: check_layouts,
}
