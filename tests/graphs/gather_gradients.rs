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
