//! Stencils and their gradients, at the sizes for which a GPU takes vectors and at those next to them.

use kernova::prelude::*;

use crate::cpu_blocks::cpus;
use crate::data::*;

graph! {
    #[max_stages(1)]
    fn filter<T: Float>(
        x: T[C, H, W], shift: T[H], weight: T[C, KH, KW], other: T[C, Out, Across],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> T[C, OH, OW] {
        let OH = dim((H.len() + 2 * py - dy * (KH.len() - 1) - 1) / sy + 1);
        let OW = dim((W.len() + 2 * px - dx * (KW.len() - 1) - 1) / sx + 1);
        let row = OH.index() * sy + KH.index() * dy - py;
        let column = OW.index() * sx + KW.index() * dx - px;
        let taps = if row < H.len() && column < W.len() { (x + shift).gather(H, row).gather(W, column) } else { 0.5 };
        (taps * weight).sum(KH, KW) + other.rename(Out, OH).rename(Across, OW)
    }

    fn spread<T: Float>(
        x: T[C, H, W], weight: T[C, KH, KW], grad: T[C, Out, Across],
        sy: u32, sx: u32, py: u32, px: u32, dy: u32, dx: u32,
    ) -> (T[C, H, W], T[C, KH, KW]) {
        let OH = dim((H.len() + 2 * py - dy * (KH.len() - 1) - 1) / sy + 1);
        let OW = dim((W.len() + 2 * px - dx * (KW.len() - 1) - 1) / sx + 1);
        let row = OH.index() * sy + KH.index() * dy - py;
        let column = OW.index() * sx + KW.index() * dx - px;
        let taps = if row < H.len() && column < W.len() { x.gather(H, row).gather(W, column) } else { 0.0 };
        let loss = ((taps * weight).sum(KH, KW) * grad.rename(Out, OH).rename(Across, OW)).sum();
        (loss.grad(x), loss.grad(weight))
    }

    /// Its taps go backwards, and its ids are divided with a remainder.
    #[max_stages(1)]
    fn stretch(x: f32[B, N], size: u32, factor: u32, lead: u32) -> (f32[B, Out], f32[B, Out]) {
        let K = dim(size);
        let Out = dim(N.len() * factor);
        let at = (Out.index() + lead - K.index()) / factor;
        let taps = if at < N.len() { x.gather(N, at) } else { -2.0 };
        let peak = taps.amax(K);
        (peak, (taps - peak).sum(K))
    }

    /// Nothing is padded, so a position that no window has would be a fault, in `x` or among the ids.
    fn through_ids(x: f32[H, W], ids: u32[N], len: u32, size: u32, stride: u32, dilation: u32) -> f32[H, Out] {
        let K = dim(size);
        let Out = dim(len);
        x.gather(W, ids.gather(N, Out.index() * stride + K.index() * dilation)).sum(K)
    }

    /// The windows go down and across `x`, but only across `bias`, which the padding of `x` does not hide.
    fn raised(x: f32[H, W], bias: f32[W], size: u32) -> f32[H, Out] {
        let KH = dim(size);
        let KW = dim(size);
        let Out = dim(W.len() - 4);
        let (row, column) = (H.index() + KH.index() - 1, Out.index() + KW.index());
        let taps = if row < H.len() { x.gather(H, row).gather(W, column) } else { 0.0 };
        (taps + bias.gather(W, column)).sum(KH, KW)
    }

    /// Each row has a filter of its own, and only its first results count.
    fn ragged(x: f32[B, N], weight: f32[B, K], grad: f32[B, Out], lens: u32[B]) -> f32[B, N] {
        let y = (x.gather(N, Out.index() + K.index()) * weight).sum(K);
        (if Out.index() < lens { y * grad } else { 0.0 }).sum().grad(x)
    }

    /// Windows move over two values, along the results' own dimension, and the results are updated in place.
    fn stencil(y: &mut f32[H, W], a: f32[H, W], b: f32[H, W], weight: f32[K]) {
        let at = (W.index() + K.index()) % W.len();
        *y += (a.gather(W, at) * weight + b.gather(W, at) * K.index() as f32).sum(K);
    }
}

/// Each pair is for the height and then the width: the image, and the window's size, stride, padding and dilation.
#[derive(Clone, Copy)]
pub struct Case(pub [[usize; 2]; 5]);

/// Lines of one thread and of more than a subgroup, channels of several groups, stacks that overhang, edges that come from the next thread
/// but one or from no thread, and last one that takes single numbers.
const CASES: [Case; 11] = [
    Case([[11, 24], [3, 3], [1, 1], [1, 1], [1, 1]]),
    Case([[23, 280], [3, 3], [1, 1], [1, 1], [1, 1]]),
    Case([[10, 56], [2, 2], [2, 2], [0, 0], [1, 1]]),
    Case([[9, 40], [3, 3], [2, 2], [1, 1], [1, 1]]),
    Case([[5, 12], [2, 5], [1, 1], [0, 0], [2, 1]]),
    Case([[2, 4], [1, 7], [1, 1], [0, 9], [1, 3]]),
    Case([[7, 48], [2, 3], [3, 3], [2, 0], [1, 1]]),
    Case([[6, 32], [1, 2], [2, 4], [0, 1], [1, 2]]),
    Case([[8, 16], [7, 7], [1, 1], [3, 3], [1, 1]]),
    Case([[1, 20], [1, 4], [1, 2], [0, 5], [1, 2]]),
    Case([[6, 13], [3, 3], [1, 1], [1, 1], [1, 1]]),
];
const CHANNELS: usize = 3;

pub const PLANS: [&str; 2] = [kernova::plan!(filter::<f32>), kernova::plan!(spread::<f32>)];

impl Case {
    fn places(self) -> [usize; 2] {
        let [image, size, stride, padding, dilation] = self.0;
        [0, 1].map(|at| (image[at] + 2 * padding[at] - dilation[at] * (size[at] - 1) - 1) / stride[at] + 1)
    }

    /// Each tap of each result: the flat positions of the result and the weight, and of the input unless it is padding.
    fn taps(self) -> Vec<(usize, usize, Option<usize>)> {
        let ([[h, w], [kh, kw], [sy, sx], [py, px], [dy, dx]], [oh, ow]) = (self.0, self.places());
        let each = (0..CHANNELS * oh * ow).flat_map(|out| (0..kh * kw).map(move |tap| (out, tap)));
        let each = each.map(|(out, tap)| {
            let channel = out / (oh * ow);
            let row = (out / ow % oh * sy + tap / kw * dy).checked_sub(py).filter(|&row| row < h);
            let column = (out % ow * sx + tap % kw * dx).checked_sub(px).filter(|&column| column < w);
            (out, channel * kh * kw + tap, row.zip(column).map(|(row, column)| (channel * h + row) * w + column))
        });
        each.collect()
    }
}

pub fn check<T: Float>(device: &Device, case: Case, skipped: usize) {
    let ([[h, w], [kh, kw], ..], [oh, ow]) = (case.0, case.places());
    let [_, _, [sy, sx], [py, px], [dy, dx]] = case.0.map(|pair| pair.map(|number| number as u32));
    let (mut x, shift) = (eighths::<T>(device, 1, &[skipped + CHANNELS * h * w]).0, eighths::<T>(device, 2, &[h]));
    // Loads of padding go to the first number, which must reach only the windows that cover it.
    x[skipped] = f64::NAN;
    let (whole, x) = (upload::<T>(device, &x, &[x.len()]), &x[skipped..]);
    let image = whole.view(skipped..).unwrap().reshape([CHANNELS, h, w]).unwrap();
    let (weight, other) = (eighths::<T>(device, 3, &[CHANNELS, kh, kw]), eighths::<T>(device, 4, &[CHANNELS, oh, ow]));
    let (mut results, mut gradient) = (other.0.clone(), vec![0.0; x.len()]);
    let mut tap_sums = vec![0.0; weight.0.len()];
    for (out, tap, input) in case.taps() {
        results[out] += weight.0[tap] * input.map_or(0.5, |at| x[at] + shift.0[at / w % h]);
        if let Some(at) = input {
            gradient[at] += weight.0[tap] * other.0[out];
            tap_sums[tap] += x[at] * other.0[out];
        }
    }
    assert_rounded(&filter(&image, &shift.1, &weight.1, &other.1, sy, sx, py, px, dy, dx).unwrap(), &results);
    let found = spread(&image, &weight.1, &other.1, sy, sx, py, px, dy, dx).unwrap();
    assert_rounded(&found.0, &gradient);
    assert_rounded(&found.1, &tap_sums);
}

#[test]
fn windows_and_their_gradients_match_at_each_stride_padding_and_dilation() {
    for device in crate::devices() {
        CASES.into_iter().for_each(|case| check::<f32>(&device, case, 0));
    }
}

#[test]
fn windows_match_in_other_types_and_in_unaligned_views() {
    for device in crate::devices() {
        [CASES[0], CASES[3], CASES[4]].iter().for_each(|&case| check::<f16>(&device, case, 0));
        check::<f16>(&device, CASES[0], 4);
        check::<f32>(&device, CASES[0], 1);
        if device.info().features.f64 {
            check::<f64>(&device, CASES[0], 0);
        }
    }
}

#[test]
fn windows_cross_the_blocks_and_strips_of_the_cpu() {
    // Several of each; phases that share taps, and too far apart to; the largest windows that are padded, and a larger.
    let cases = [
        [[70, 141], [3, 3], [1, 1], [1, 1], [1, 1]],
        [[75, 270], [5, 5], [2, 2], [2, 2], [1, 1]],
        [[30, 31], [4, 5], [2, 3], [3, 4], [3, 2]],
        [[20, 20], [3, 3], [1, 1], [6, 6], [6, 4]],
        [[4, 130], [1, 40], [1, 1], [0, 40], [1, 2]],
        [[5, 3], [256, 1], [1, 1], [510, 0], [4, 1]],
        [[9, 9], [16, 16], [1, 1], [37, 37], [5, 5]],
        [[5, 5], [17, 16], [1, 1], [8, 8], [1, 1]],
    ];
    for device in cpus() {
        cases.into_iter().for_each(|case| check::<f32>(&device, Case(case), 0));
    }
}

#[test]
fn the_gradient_of_a_weight_stays_accurate_over_a_long_thin_plane() {
    const LEN: usize = 1 << 18;
    let Some(device) = crate::devices::device("cpu") else { return };
    let (x, grad) = (vec![0.1; CHANNELS * LEN], vec![1.0; CHANNELS * LEN]);
    let weight = upload::<f32>(&device, &[1.0; CHANNELS * 2], &[CHANNELS, 2, 1]);
    let [x, grad] = [(x, LEN), (grad, LEN - 1)]
        .map(|(all, len)| upload::<f32>(&device, &all[..CHANNELS * len], &[CHANNELS, len, 1]));
    let found = download(&spread(&x, &weight, &grad, 1, 1, 0, 0, 1, 1).unwrap().1);
    let means: Vec<f64> = found.iter().map(|sum| sum / (LEN - 1) as f64).collect();
    assert_within(&means, &[0.1; CHANNELS * 2], 2e-7);
}

#[test]
fn only_the_positions_that_some_window_has_are_read() {
    for device in crate::devices().chain(Device::open("sanitizer")) {
        for [len, size, stride, dilation] in
            [[3, 3, 1, 4], [5, 3, 2, 1], [4, 5, 2, 3], [6, 2, 3, 1], [3, 4, 0, 1], [9, 3, 2, 0]]
        {
            let at = |out: usize, tap: usize| out * stride + tap * dilation;
            let (x, mut ids) = (eighths::<f32>(&device, 1, &[5, 7]), vec![u32::MAX; at(len - 1, size - 1) + 1]);
            (0..len * size).map(|each| at(each / size, each % size)).for_each(|at| ids[at] = at as u32 % 7);
            let [a, b, c, d] = [len, size, stride, dilation].map(|number| number as u32);
            let found = through_ids(&x.1, &tensor(&device, &ids, &[ids.len()]), a, b, c, d).unwrap();
            assert_rounded(&found, &table([5, len], |[h, out]| sum(size, |tap| x.0[h * 7 + at(out, tap) % 7])));
        }
    }
}

#[test]
fn a_stencil_updates_each_result_once() {
    for device in crate::devices().chain(Device::open("sanitizer")) {
        let [mut y, a, b] = [1, 2, 3].map(|seed| eighths::<f32>(&device, seed, &[7, 19]));
        let weight = eighths::<f32>(&device, 4, &[5]);
        stencil(&mut y.1, &a.1, &b.1, &weight.1).unwrap();
        let term = |at: usize, tap: usize| a.0[at] * weight.0[tap] + b.0[at] * tap as f64;
        let expected = table([7, 19], |[h, w]| y.0[h * 19 + w] + sum(5, |tap| term(h * 19 + (w + tap) % 19, tap)));
        assert_rounded(&y.1, &expected);
    }
}

#[test]
fn ids_may_go_backwards_and_be_divided_with_a_remainder() {
    for device in crate::devices() {
        for [b, n, size, factor, lead] in [[5, 12, 3, 2, 1], [9, 8, 4, 1, 6], [4, 4, 2, 3, 0], [0, 4, 2, 2, 0]] {
            let (x, tensor) = eighths::<f32>(&device, 5, &[b, n]);
            let taps = |[row, out]: [usize; 2]| {
                let at = |tap| (out + lead).checked_sub(tap).map(|sum| sum / factor).filter(|&at| at < n);
                Vec::from_iter((0..size).map(|tap| at(tap).map_or(-2.0, |at| x[row * n + at])))
            };
            let peak = |place| taps(place).into_iter().fold(-2.0, f64::max);
            let (peaks, sums) = stretch(&tensor, size as u32, factor as u32, lead as u32).unwrap();
            assert_rounded(&peaks, &table([b, n * factor], peak));
            assert_rounded(&sums, &table([b, n * factor], |at| taps(at).iter().map(|tap| tap - peak(at)).sum()));
        }
    }
}

#[test]
fn a_tensor_that_windows_only_go_across_reaches_the_lines_of_padding() {
    for device in crate::devices() {
        let (x, bias) = (eighths::<f32>(&device, 1, &[6, 20]), eighths::<f32>(&device, 2, &[20]));
        let tap = |row: usize, column: usize| {
            bias.0[column] + if (1..=6).contains(&row) { x.0[(row - 1) * 20 + column] } else { 0.0 }
        };
        let expected = table([6, 16], |[h, out]| sum(9, |at| tap(h + at / 3, out + at % 3)));
        assert_rounded(&raised(&x.1, &bias.1, 3).unwrap(), &expected);
    }
}

#[test]
fn a_weight_that_a_mask_hides_does_not_reach_the_gradient() {
    for device in crate::devices() {
        let (x, grad) = (eighths::<f32>(&device, 1, &[2, 10]), eighths::<f32>(&device, 2, &[2, 8]));
        let (weight, lens) = ([0.5, -1.0, 2.0, f64::NAN, f64::INFINITY, 1.0], [6, 0]);
        let found = ragged(&x.1, &upload(&device, &weight, &[2, 3]), &grad.1, &tensor(&device, &lens, &[2]));
        let term = |[b, n]: [usize; 2], tap: usize| {
            let out = n.checked_sub(tap).filter(|&out| out < lens[b] as usize);
            out.map_or(0.0, |out| weight[b * 3 + tap] * grad.0[b * 8 + out])
        };
        assert_rounded(&found.unwrap(), &table([2, 10], |at| sum(3, |tap| term(at, tap))));
    }
}

#[test]
fn an_infinite_weight_reaches_only_the_gradients_of_inputs_that_it_met() {
    for (device, case) in crate::devices().flat_map(|device| [0, 3, 10].map(|at| (device.clone(), CASES[at]))) {
        let ([[h, w], [kh, kw], ..], [oh, ow]) = (case.0, case.places());
        let [_, _, [sy, sx], [py, px], [dy, dx]] = case.0.map(|pair| pair.map(|number| number as u32));
        let (mut weight, grad) = (noise(1, CHANNELS * kh * kw), random(&device, 2, &[CHANNELS, oh, ow]));
        weight[0] = f64::INFINITY;
        let mut expected = vec![0.0; CHANNELS * h * w];
        for (out, tap, input) in case.taps() {
            input.into_iter().for_each(|at| expected[at] += weight[tap] * grad.0[out]);
        }
        let (x, weight) = (random(&device, 3, &[CHANNELS, h, w]).1, upload(&device, &weight, &[CHANNELS, kh, kw]));
        assert_close(&spread(&x, &weight, &grad.1, sy, sx, py, px, dy, dx).unwrap().0, &expected);
    }
}
