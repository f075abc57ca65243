//! The gradient of a gather by positions is right for any ids, and its work is linear in its sizes.

use kernova::prelude::*;

use crate::data::*;

/// Each case has a graph's body that gives the gathered values, and Rust that gives the id of each from the
/// length, the scalar and its position. An id that is out of bounds stands for padding.
macro_rules! cases {
    ($($name:ident($x:ident, $N:ident, $k:ident) $gathered:block $count:expr, $id:expr;)*) => {$(
        #[test]
        fn $name() {
            graph! {
                fn gradient($x: f32[$N], $k: u32) -> f32[$N] {
                    let gathered = $gathered;
                    (gathered * gathered).sum().grad($x)
                }
            }
            check(|x, k| gradient(x, k), $count, $id);
        }
    )*};
}

type Gradient = fn(&Tensor<f32>, u32) -> kernova::Result<Tensor<f32>>;

fn check(gradient: Gradient, count: fn(u32, u32) -> u32, id: fn(u32, u32, u32) -> u32) {
    let run = |device: &Device, len: u32, k: u32| {
        let (values, x) = eighths::<f32>(device, 1, &[len as usize]);
        let mut expected = vec![0.0; len as usize];
        for id in (0..count(len, k)).map(|at| id(len, k, at) as usize).filter(|&id| id < values.len()) {
            expected[id] += 2.0 * values[id];
        }
        assert_rounded(&gradient(&x, k).unwrap(), &expected);
    };
    for device in crate::devices() {
        [(1, 1), (7, 3), (300, 7)].into_iter().for_each(|(len, k)| run(&device, len, k));
    }
    // With a scalar in proportion to the length, quadratic work would be 16 times as much.
    let Some((emulator, cuda)) = crate::emulator::Emulator::open() else { return };
    let [short, long] = [512, 2048].map(|len| emulator.requests(|| run(&cuda, len, len / 4)));
    assert!(short > 0 && long <= 5 * short, "{short} and {long} requests");
}

cases! {
    rolls_are_linear(x, N, _k) {
        x.gather(N, (N.index() + 1) % N.len())
    } |len, _| len, |len, _, at| (at + 1) % len;
    rolls_that_wrap_below_zero_are_linear(x, N, k) {
        x.gather(N, (N.index() - k) % N.len())
    } |len, _| len, |len, k, at| at.wrapping_sub(k) % len;
    tilings_that_wrap_below_zero_are_linear(x, N, k) {
        let Out = dim(2 * N.len() + 1);
        x.gather(N, (Out.index() - k) % N.len())
    } |len, _| 2 * len + 1, |len, k, at| at.wrapping_sub(k) % len;
    flips_are_linear(x, N, _k) {
        x.gather(N, N.len() - 1 - N.index())
    } |len, _| len, |len, _, at| len - 1 - at;
    clamped_ids_are_linear(x, N, k) {
        x.gather(N, (N.index() + k).min(N.len() - 1))
    } |len, _| len, |len, k, at| (at + k).min(len - 1);
    zero_padding_is_linear(x, N, k) {
        let at = N.index() - k;
        if at < N.len() { x.gather(N, at) } else { 0.0 }
    } |len, _| len, |_, k, at| at.wrapping_sub(k);
    padded_ids_that_are_not_inverted_are_linear(x, N, k) {
        let at = N.index() ^ k;
        if at < N.len() { x.gather(N, at) } else { 0.0 }
    } |len, _| len, |_, k, at| at ^ k;
    long_repeats_are_linear(x, N, k) {
        x.gather(N, N.index() / k)
    } |len, _| len, |_, k, at| at / k;
    short_periods_are_linear(x, N, _k) {
        x.gather(N, N.index() % N.len().min(2))
    } |len, _| len, |len, _, at| at % len.min(2);
    long_windows_that_touch_are_linear(x, N, k) {
        let K = dim(k);
        let Out = dim(N.len() / k);
        x.gather(N, Out.index() * k + K.index())
    } |len, k| len / k * k, |_, _, at| at;
    reshapes_into_three_axes_are_linear(x, N, k) {
        let A = dim(k);
        let B = dim(N.len().min(2));
        let C = dim(N.len() / k / B.len());
        x.gather(N, (A.index() * B.len() + B.index()) * C.len() + C.index())
    } |len, k| k * len.min(2) * (len / k / len.min(2)), |_, _, at| at;
}

graph! {
    /// Points outside the image are padding.
    fn warp(image: f32[C, H, W], rows: u32[P], columns: u32[P]) -> f32[C, H, W] {
        let is_inside = rows < H.len() && columns < W.len();
        (if is_inside { image.gather(H, rows).gather(W, columns) } else { 0.0 }).powi(2).sum().grad(image)
    }

    fn unpadded_warp(image: f32[H, W], rows: u32[P], columns: u32[P]) -> f32[H, W] {
        image.gather(W, columns).gather(H, rows).sum().grad(image)
    }

    #[max_stages(1)]
    fn merge(heads: f32[T, H, D], grad: f32[T, C]) -> f32[T, H, D] {
        (heads.gather(D, C.index() % D.len()).gather(H, C.index() / D.len()) * grad).sum().grad(heads)
    }
}

#[test]
fn points_that_several_gathers_pick_are_linear() {
    let run = |device: &Device, width: usize| {
        let ((values, image), points) = (eighths::<f32>(device, 1, &[2, 3, width]), 0..width as u32 * 4);
        let (rows, columns): (Vec<u32>, Vec<u32>) = points.map(|at| (at % 4, at * 7 % (width as u32 + 1))).unzip();
        let hits =
            |h: usize, w: usize| rows.iter().zip(&columns).filter(|at| at == &(&(h as u32), &(w as u32))).count();
        let expected = table([2, 3, width], |[c, h, w]| 2.0 * hits(h, w) as f64 * values[(c * 3 + h) * width + w]);
        let [rows, columns] = [&rows, &columns].map(|ids| tensor(device, ids, &[ids.len()]));
        assert_rounded(&warp(&image, &rows, &columns).unwrap(), &expected);

        let (values, grad) = eighths::<f32>(device, 2, &[2, 3 * width]);
        assert_rounded(&merge(&image, &grad).unwrap(), &values);
    };
    crate::devices().for_each(|device| run(&device, 9));
    let Some((emulator, cuda)) = crate::emulator::Emulator::open() else { return };
    let [short, long] = [64, 256].map(|width| emulator.requests(|| run(&cuda, width)));
    assert!(long <= 5 * short, "{short} and {long} requests");
}

#[test]
fn a_bad_coordinate_is_a_fault_and_not_a_point_of_the_next_row() {
    for device in crate::devices() {
        let [rows, columns] = [[0], [2]].map(|ids| tensor(&device, &ids, &[1]));
        let image = tensor(&device, &[0.0; 4], &[2, 2]);
        for (rows, columns) in [(&rows, &columns), (&columns, &rows)] {
            let result = unpadded_warp(&image, rows, columns).and_then(|grad| grad.to_vec());
            assert!(matches!(result, Err(kernova::Error::Fault { .. })), "{result:?}");
        }
    }
}
