//! Reductions and running sums, in each shape that has a schedule of its own.

use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    fn row_statistics(x: f32[R, C]) -> (f32[R], f32[R], f32[R], f32[R], u32[R]) {
        (x.sum(C), x.var(C), x.amax(C), x.amin(C), x.argmax(C))
    }

    #[max_stages(1)]
    fn column_statistics(x: f32[R, C]) -> (f32[C], f32[C], f32[C], u32[C]) {
        (x.mean(R), x.var(R), x.amax(R), x.argmax(R))
    }

    fn total<T: Float>(x: T[..]) -> T[] {
        x.sum()
    }

    fn mean_of_halves(x: f16[N]) -> f16[] {
        x.mean()
    }

    #[max_stages(1)]
    fn standardize_channels(x: f32[N, C, H, W]) -> f32[N, C, H, W] {
        (x - x.mean(N, H, W)) / (x.var(N, H, W) + 1e-5).sqrt()
    }

    #[max_stages(1)]
    fn softmax_rows(x: f32[R, C]) -> f32[R, C] {
        x.softmax(C)
    }

    #[max_stages(1)]
    fn log_softmax_middle(x: f32[A, B, C]) -> f32[A, B, C] {
        x.log_softmax(B)
    }

    fn flags(x: i32[R, C]) -> (u8[R], u8[R], i32[R], i32[R]) {
        ((x > 8).any(C) as u8, (x > -9).all(C) as u8, x.sum(C), x.amax(C))
    }

    fn running_sums(x: f32[R, C]) -> (f32[R, C], f32[R, C]) {
        ((2.0 * x).cumsum(C) + 1.0, x.cumsum(R))
    }

    #[max_stages(1)]
    fn attraction(at: f32[N, Xyz = 3], mass: f32[N]) -> f32[N, Xyz] {
        let offset = at.rename(N, Other).broadcast(N) - at;
        let distance = ((offset * offset).sum(Xyz) + 0.1).sqrt();
        (offset * mass.rename(N, Other) / distance.powi(3)).sum(Other)
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let center = mean(values);
    mean(&values.iter().map(|value| (value - center).powi(2)).collect::<Vec<_>>())
}

fn most(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn first_most(values: &[f64]) -> u32 {
    let most = most(values);
    values.iter().position(|&value| value == most).unwrap() as u32
}

fn each<T>(lines: &[Vec<f64>], statistic: impl Fn(&[f64]) -> T) -> Vec<T> {
    lines.iter().map(|line| statistic(line)).collect()
}

#[test]
fn rows_reduce_whether_many_and_short_or_few_and_long() {
    for device in crate::devices() {
        for [rows, len] in [[1, 1], [0, 3], [600, 2], [33, 12], [9, 100], [5, 516], [259, 1100], [3, 4100], [1, 66_001]]
        {
            let (x, tensor) = random(&device, 1, &[rows, len]);
            let lines: Vec<Vec<f64>> = x.chunks(len).map(<[f64]>::to_vec).collect();
            let (sums, variances, highs, lows, places) = row_statistics(&tensor).unwrap();
            assert_close(&sums, &each(&lines, |line| line.iter().sum()));
            assert_close(&variances, &each(&lines, variance));
            assert_eq!(download(&highs), each(&lines, most));
            assert_eq!(download(&lows), each(&lines, |line| line.iter().copied().fold(f64::INFINITY, f64::min)));
            assert_eq!(places.to_vec().unwrap(), each(&lines, first_most));
        }
    }
}

#[test]
fn columns_reduce_whether_wide_or_tall() {
    for device in crate::devices() {
        for [rows, len] in [[1, 1], [3, 0], [2, 1500], [131, 20], [7, 33], [1100, 4], [90_001, 3]] {
            let (x, tensor) = random(&device, 2, &[rows, len]);
            let lines: Vec<Vec<f64>> = (0..len).map(|column| table([rows], |[row]| x[row * len + column])).collect();
            let (means, variances, highs, places) = column_statistics(&tensor).unwrap();
            assert_close(&means, &each(&lines, mean));
            assert_close(&variances, &each(&lines, variance));
            assert_eq!(download(&highs), each(&lines, most));
            assert_eq!(places.to_vec().unwrap(), each(&lines, first_most));
        }
    }
}

#[test]
fn sums_keep_their_accuracy_over_millions_of_elements() {
    for device in crate::devices() {
        let mut x = Tensor::zeros(&device, [3, 1_000_000]).unwrap();
        x.fill(0.1f32).unwrap();
        // Adding them one by one in `f32` is out by 1%.
        assert_close(&total(&x).unwrap(), &[3e6 * f64::from(0.1f32)]);
    }
}

#[test]
fn halves_are_summed_in_f32() {
    for device in crate::devices() {
        let ones = tensor(&device, &[f16::ONE; 70_000], &[70_000]);
        assert_eq!(download(&total(&ones.view(..4096).unwrap()).unwrap()), [4096.0]);
        assert_eq!(download(&mean_of_halves(&ones).unwrap()), [1.0]);
    }
}

#[test]
fn an_empty_reduction_gives_its_identity() {
    for device in crate::devices() {
        assert_eq!(download(&total(&Tensor::<f32>::zeros(&device, [4, 0]).unwrap()).unwrap()), [0.0]);
        let (any, all, sums, _) = flags(&Tensor::zeros(&device, [2, 0]).unwrap()).unwrap();
        assert_eq!(
            (any.to_vec().unwrap(), all.to_vec().unwrap(), sums.to_vec().unwrap()),
            (vec![0; 2], vec![1; 2], vec![0; 2])
        );
        let error = row_statistics(&Tensor::zeros(&device, [2, 0]).unwrap()).unwrap_err().to_string();
        assert_eq!(error, "row_statistics: `argmax` needs an element, but dimension `C` is 0");
    }
}

#[test]
fn variance_does_not_cancel() {
    for device in crate::devices() {
        let x = upload::<f32>(&device, &table([16], |[at]| 100.0 + 0.001 * at as f64), &[16]);
        let (ones, zeros) = (tensor(&device, &[1.0; 16], &[16]), tensor(&device, &[0.0; 16], &[16]));
        let first = download(&crate::api::layer_norm(&x, &ones, &zeros, 1e-5).unwrap())[0];
        assert!((first + 1.34).abs() < 0.01, "{first}");
        assert_within(
            &[download(&row_statistics(&x.reshape([1, 16]).unwrap()).unwrap().1)[0] / 2.125e-5],
            &[1.0],
            0.01,
        );
    }
}

#[test]
fn extremes_propagate_nan_and_argmax_gives_the_first() {
    for device in crate::devices() {
        for len in [5, 700] {
            let mut x = table([3, len], |[_, column]| (column % 2) as f64);
            (x[len + 2], x[len + 4]) = (f64::NAN, f64::NAN);
            x[2 * len..].fill(f64::NEG_INFINITY);
            let (_, _, highs, lows, places) = row_statistics(&upload(&device, &x, &[3, len])).unwrap();
            assert_close(&highs, &[1.0, f64::NAN, f64::NEG_INFINITY]);
            assert_close(&lows, &[0.0, f64::NAN, f64::NEG_INFINITY]);
            assert_eq!(places.to_vec().unwrap(), [1, 2, 0]);
        }
    }
}

#[test]
fn several_dimensions_reduce_around_a_kept_one() {
    for device in crate::devices() {
        for shape @ [batch, channels, height, width] in [[2, 3, 4, 5], [3, 2, 1, 1], [5, 2, 31, 23], [9, 1, 88, 90]] {
            let ((x, tensor), area) = (random(&device, 3, &shape), height * width);
            let channel = |c| table([batch, area], |[n, at]| x[(n * channels + c) * area + at]);
            let moments: Vec<_> = (0..channels).map(channel).map(|line| (mean(&line), variance(&line))).collect();
            let element = |[n, c, at]: [usize; 3]| {
                (x[(n * channels + c) * area + at] - moments[c].0) / (moments[c].1 + 1e-5).sqrt()
            };
            assert_close(&standardize_channels(&tensor).unwrap(), &table([batch, channels, area], element));
        }
    }
}

#[test]
fn softmax_takes_masks_and_rows_of_any_length() {
    for device in crate::devices() {
        let masked = [f64::NEG_INFINITY, 0.0, 0.0, f64::NEG_INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY];
        let y = softmax_rows(&upload(&device, &masked, &[2, 3])).unwrap();
        assert_close(&y, &[0.0, 0.5, 0.5, f64::NAN, f64::NAN, f64::NAN]);
        for len in [4096, 17_000, 66_000] {
            let (x, tensor) = random(&device, 4, &[1, len]);
            let ratios = download(&softmax_rows(&tensor).unwrap()).into_iter().zip(softmax(&x)).map(|(a, b)| a / b);
            assert_within(&ratios.collect::<Vec<_>>(), &vec![1.0; len], 2e-5);
        }
    }
}

#[test]
fn log_softmax_runs_along_a_middle_axis() {
    for device in crate::devices() {
        for shape @ [_, len, inner] in [[2, 5, 3], [3, 9, 8], [1, 1030, 2]] {
            let (x, tensor) = random(&device, 5, &shape);
            let total = |a: usize, c: usize| sum(len, |b| x[(a * len + b) * inner + c].exp());
            let expected = table(shape, |[a, b, c]| x[(a * len + b) * inner + c] - total(a, c).ln());
            assert_close(&log_softmax_middle(&tensor).unwrap(), &expected);
        }
    }
}

#[test]
fn integers_and_truths_reduce() {
    for device in crate::devices() {
        let (any, all, sums, highs) = flags(&tensor(&device, &[1, 9, -3, -9, -20, -4], &[2, 3])).unwrap();
        assert_eq!((any.to_vec().unwrap(), all.to_vec().unwrap()), (vec![1, 0], vec![1, 0]));
        assert_eq!((sums.to_vec().unwrap(), highs.to_vec().unwrap()), (vec![7, -33], vec![9, -4]));
    }
}

#[test]
fn cumsum_runs_along_any_axis() {
    for device in crate::devices() {
        for shape @ [_, len] in [[1, 1], [2, 0], [40, 5], [3, 70], [2, 1000]] {
            let (x, tensor) = random(&device, 6, &shape);
            let (across, down) = running_sums(&tensor).unwrap();
            assert_close(&across, &table(shape, |[row, column]| 2.0 * sum(column + 1, |c| x[row * len + c]) + 1.0));
            assert_close(&down, &table(shape, |[row, column]| sum(row + 1, |r| x[r * len + column])));
        }
    }
}

#[test]
fn a_long_cumsum_is_split_in_either_direction() {
    graph! {
        fn both_ways(x: f32[R, C], y: f32[C, R]) -> (f32[R, C], f32[C, R]) {
            (x.cumsum(C), (y.cumsum(C) * y.detach()).sum().grad(y))
        }
    }

    for device in crate::devices() {
        let (rows, len) = (2, 66_003);
        // Sums of small whole numbers are exact in any order.
        let terms = Vec::from_iter((0..rows * len).map(|at| (at % 7) as f32));
        let [x, y] = [[rows, len], [len, rows]].map(|shape| Tensor::from_slice(&device, &terms, shape).unwrap());
        let launches = device.stats().launches;
        let (forward, backward) = both_ways(&x, &y).unwrap();
        assert_eq!(device.stats().launches - launches, 4);
        let (mut across, mut up) = (terms.clone(), terms);
        (1..rows * len).filter(|at| at % len != 0).for_each(|at| across[at] += across[at - 1]);
        (rows..rows * len).rev().for_each(|at| up[at - rows] += up[at]);
        assert!(forward.to_vec().unwrap() == across && backward.to_vec().unwrap() == up);
    }
}

#[test]
fn a_short_fixed_reduction_fuses_into_a_long_one() {
    for device in crate::devices() {
        let ((at, at_tensor), (mass, mass_tensor)) = (random(&device, 7, &[37, 3]), random(&device, 8, &[37]));
        let offset = |n: usize, other: usize, axis: usize| at[other * 3 + axis] - at[n * 3 + axis];
        let cube = |n, other| (sum(3, |axis| offset(n, other, axis).powi(2)) + 0.1).powf(1.5);
        let expected =
            table([37, 3], |[n, axis]| sum(37, |other| offset(n, other, axis) * mass[other] / cube(n, other)));
        assert_close(&attraction(&at_tensor, &mass_tensor).unwrap(), &expected);
    }
}

#[test]
fn a_view_at_any_offset_reduces() {
    for device in crate::devices() {
        let (x, tensor) = random(&device, 9, &[40]);
        let view = tensor.view(1..33).unwrap().reshape([2, 16]).unwrap();
        assert_close(&softmax_rows(&view).unwrap(), &[softmax(&x[1..17]), softmax(&x[17..33])].concat());
    }
}
