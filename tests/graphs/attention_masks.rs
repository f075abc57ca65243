//! Attention in halves and under masks that hide whole tiles, with results in `f32` so that no rounding of
//! the weights can go unseen.

use kernova::prelude::*;

use crate::data::*;

graph! {
    /// Query heads share keys. A query sees the first keys, and the blocks of 16 in a window that ends at its own,
    /// apart from a gap.
    fn windowed<T: Float>(q: T[H, R, Q, D], k: T[H, K, D], v: T[H, K, E], window: i32) -> T[H, R, Q, E] {
        let own = Q.index() + K.len() - Q.len();
        let age = own as i32 - (K.index() / 16 * 16) as i32;
        let visible = K.index() < 2 || (K.index() <= own && !(age >= window) && K.index() / 64 != 4);
        let scores = (q * k).sum(D) / 3.0;
        ((if visible { scores } else { f32::NEG_INFINITY }).softmax(K) * v).sum(K)
    }

    fn with_gradients<T: Float>(
        g: T[H, R, Q, E], q: T[H, R, Q, D], k: T[H, K, D], v: T[H, K, E], window: i32,
    ) -> (f32[H, R, Q, E], f32[H, R, Q, D], f32[H, K, D], f32[H, K, E]) {
        let out = windowed(q, k, v, window);
        let loss = (out * g).sum();
        (out as f32, loss.grad(q) as f32, loss.grad(k) as f32, loss.grad(v) as f32)
    }

    /// The corners of a tile say nothing about this mask. The keys are transposed, the values are computed,
    /// and the bias could fault.
    fn striped(q: f16[Q, D], k: f16[D, K], v: f32[K, E], bias: f16[B]) -> f32[Q, E] {
        let hidden = (K.index() / 128 + Q.index() / 128) % 2 == 1;
        let scores = (q * k).sum(D) + bias.gather(B, Q.index() + K.index());
        ((if hidden { f32::NEG_INFINITY } else { scores }).softmax(K) * (v as f16)).sum(K) as f32
    }
}

const WINDOW: usize = 70;
const TOLERANCE: f64 = 2e-5;

/// The inputs of [`with_gradients`] in that order, for one head of keys and two of queries.
struct Case {
    /// Queries, keys, and the widths of keys and of values.
    sizes: [usize; 4],
    inputs: [Vec<f64>; 4],
}

impl Case {
    /// The inputs are exact in `T`.
    fn new<T: Float>(sizes: [usize; 4]) -> Case {
        let mut case = Case { sizes, inputs: Default::default() };
        for (at, shape) in case.shapes().iter().enumerate() {
            let values = noise(at as u64 + 1, shape.iter().product());
            case.inputs[at] = values.into_iter().map(|value| T::from_f64(value).to_f64()).collect();
        }
        case
    }

    fn shapes(&self) -> [Vec<usize>; 4] {
        let [queries, keys, width, wide] = self.sizes;
        [vec![1, 2, queries, wide], vec![1, 2, queries, width], vec![1, keys, width], vec![1, keys, wide]]
    }

    /// The output, and the three gradients.
    fn expected(&self) -> [Vec<f64>; 4] {
        let ([queries, keys, width, wide], [g, q, k, v]) = (self.sizes, &self.inputs);
        let rows = 2 * queries;
        let is_visible = |i: usize, j: usize| {
            let own = i % queries + keys - queries;
            j < 2 || (j <= own && own - j / 16 * 16 < WINDOW && j / 64 != 4)
        };
        let scores = table([rows, keys], |[i, j]| match is_visible(i, j) {
            true => sum(width, |d| q[i * width + d] * k[j * width + d]) / 3.0,
            false => f64::NEG_INFINITY,
        });
        let p: Vec<f64> = scores.chunks(keys).flat_map(softmax).collect();
        let out = table([rows, wide], |[i, e]| sum(keys, |j| p[i * keys + j] * v[j * wide + e]));
        let means = table([rows], |[i]| sum(wide, |e| g[i * wide + e] * out[i * wide + e]));
        let ds = table([rows, keys], |[i, j]| match is_visible(i, j) {
            true => p[i * keys + j] * (sum(wide, |e| g[i * wide + e] * v[j * wide + e]) - means[i]) / 3.0,
            false => 0.0,
        });
        [
            out,
            table([rows, width], |[i, d]| sum(keys, |j| ds[i * keys + j] * k[j * width + d])),
            table([keys, width], |[j, d]| sum(rows, |i| ds[i * keys + j] * q[i * width + d])),
            table([keys, wide], |[j, e]| sum(rows, |i| p[i * keys + j] * g[i * wide + e])),
        ]
    }

    fn found<T: Float>(&self, device: &Device) -> [Vec<f64>; 4] {
        let [g, q, k, v] = [0, 1, 2, 3].map(|at| upload::<T>(device, &self.inputs[at], &self.shapes()[at]));
        let (out, dq, dk, dv) = with_gradients(&g, &q, &k, &v, WINDOW as i32).unwrap();
        [out, dq, dk, dv].map(|result| download(&result))
    }

    fn check<T: Float>(&self, devices: impl Iterator<Item = Device>) {
        let expected = self.expected();
        for device in devices {
            let found = self.found::<T>(&device);
            found.iter().zip(&expected).for_each(|(found, expected)| assert_within(found, expected, TOLERANCE));
        }
    }
}

fn cuda() -> impl Iterator<Item = Device> {
    crate::devices::device("cuda").into_iter()
}

/// Long enough for a survey in a launch of its own, and for chunks that are hidden, partly hidden and clear.
const LONG: [usize; 4] = [150, 400, 8, 16];

#[test]
fn a_window_matches_on_every_device() {
    Case::new::<f32>(LONG).check::<f32>(crate::devices());
}

#[test]
fn halves_lose_nothing_to_the_tensor_cores() {
    // Each width of head, with whole vectors and without, and more columns than a tile has.
    for sizes in [LONG, [33, 70, 64, 5], [20, 70, 128, 72], [9, 33, 17, 136], [1, 300, 128, 132]] {
        Case::new::<f16>(sizes).check::<f16>(cuda());
    }
    Case::new::<bf16>(LONG).check::<bf16>(cuda());
}

#[test]
fn gradients_beyond_the_range_of_f16_keep_their_precision() {
    for scale in [2f64.powi(-11), 2f64.powi(12)] {
        let mut case = Case::new::<f16>([40, 90, 8, 16]);
        // The gradients of the scores grow with both of these.
        for input in [0, 3] {
            case.inputs[input].iter_mut().for_each(|value| *value = f16::from_f64(*value * scale).to_f64());
        }
        let unscaled = |values: &[f64]| values.iter().map(|value| value / scale / scale).collect::<Vec<_>>();
        for found in cuda().map(|device| case.found::<f16>(&device)) {
            (1..3).for_each(|at| assert_within(&unscaled(&found[at]), &unscaled(&case.expected()[at]), TOLERANCE));
        }
    }
}

#[test]
fn what_is_not_finite_poisons_the_same_results_as_it_would_unfused() {
    let [_, keys, width, wide] = LONG;
    // An infinite value gives infinities where it is seen and NaN where it is hidden. So does a gradient.
    // A query that is NaN makes even its hidden weights NaN.
    for (input, place, value, results) in [
        (3, (keys - 20) * wide + 1, f64::INFINITY, &[0][..]),
        (3, 100 * wide, f64::NAN, &[0, 1, 2, 3]),
        (0, 3, f64::NEG_INFINITY, &[3]),
        (1, 5 * width, f64::NAN, &[0, 1, 2, 3]),
        (2, 100 * width, f64::NAN, &[0, 1, 2, 3]),
    ] {
        let mut case = Case::new::<f16>(LONG);
        case.inputs[input][place] = value;
        let (expected, cpu) = (case.expected(), crate::devices::device("cpu").map(|cpu| case.found::<f32>(&cpu)));
        for found in cuda().flat_map(|device| [case.found::<f16>(&device), case.found::<f32>(&device)]).chain(cpu) {
            results.iter().for_each(|&at| assert_within(&found[at], &expected[at], TOLERANCE));
        }
    }
}

#[test]
fn any_mask_and_computed_factors_match() {
    for device in crate::devices() {
        for [queries, keys, width, wide] in [[140, 400, 5, 6], [140, 201, 8, 8], [2, 400, 8, 8]] {
            let (q, k) = (eighths::<f16>(&device, 1, &[queries, width]), eighths::<f16>(&device, 2, &[width, keys]));
            let ((values, v), bias) =
                (random(&device, 3, &[keys, wide]), eighths::<f16>(&device, 4, &[queries + keys - 1]));
            let scores = table([queries, keys], |[i, j]| match (i / 128 + j / 128) % 2 {
                0 => sum(width, |d| q.0[i * width + d] * k.0[d * keys + j]) + bias.0[i + j],
                _ => f64::NEG_INFINITY,
            });
            let p: Vec<f64> = scores.chunks(keys).flat_map(softmax).collect();
            let rounded = |at: usize| f16::from_f64(values[at]).to_f64();
            let expected = table([queries, wide], |[i, e]| sum(keys, |j| p[i * keys + j] * rounded(j * wide + e)));
            assert_close(&striped(&q.1, &k.1, &v, &bias.1).unwrap(), &expected);
        }
    }
}

graph! {
    fn over_frames(q: f32[F, H, W, D], k: f32[S, D], v: f32[S, E]) -> f32[F, H, W, E] {
        let visible = S.index() <= 16 * W.index() + F.index();
        ((if visible { (q * k).sum(D) } else { f32::NEG_INFINITY }).softmax(S) * v).sum(S)
    }

    fn filled(g: f32[Q, E], q: f32[Q, D], k: f32[K, D], v: f32[K, E], keep: u32[K], fill: f32) -> (f32[Q, D], f32[K, E]) {
        let masked = (if keep != 0 { (q * k).sum(D) } else { fill }) / (D.len() as f32).sqrt();
        let loss = ((masked.softmax(K) * v).sum(K) * g).sum();
        (loss.grad(q), loss.grad(v))
    }

    fn filled_and_scaled(g: f32[Q, E], q: f32[Q, D], k: f32[K, D], v: f32[K, E], keep: u32[K], fill: f32) -> (f32[Q, D], f32[K, E]) {
        let masked = (if keep != 0 { (q * k).sum(D) } else { fill }) * 0.35;
        let loss = ((masked.softmax(K) * v).sum(K) * g).sum();
        (loss.grad(q), loss.grad(v))
    }

    fn scaled(x: f32[Q, K], scale: f32) -> f32[Q, K] {
        (x * scale).softmax(K)
    }
}

#[test]
fn a_mask_over_several_axes_survives_one_of_size_one() {
    let ([frames, width, keys], depth) = ([4, 50, 800], 4);
    for device in crate::devices() {
        let q = random(&device, 1, &[frames, 1, width, depth]);
        let [k, v] = [2, 3].map(|seed| random(&device, seed, &[keys, depth]));
        let scores = table([frames * width, keys], |[i, j]| match j <= 16 * (i % width) + i / width {
            true => sum(depth, |d| q.0[i * depth + d] * k.0[j * depth + d]),
            false => f64::NEG_INFINITY,
        });
        let p: Vec<f64> = scores.chunks(keys).flat_map(softmax).collect();
        let expected = table([frames * width, depth], |[i, e]| sum(keys, |j| p[i * keys + j] * v.0[j * depth + e]));
        assert_close(&over_frames(&q.1, &k.1, &v.1).unwrap(), &expected);
    }
}

#[test]
fn a_row_that_a_finite_number_fills_has_equal_weights_in_its_gradients() {
    let (keys, depth, wide) = (16, 8, 4);
    for device in crate::devices() {
        for (queries, fill) in [(4, -1e9), (4, f32::MIN), (16, -1e9), (16, f32::MIN)] {
            let (g, q) = (random(&device, 4, &[queries, wide]), random(&device, 1, &[queries, depth]));
            let (k, v) = (random(&device, 2, &[keys, depth]), random(&device, 3, &[keys, wide]));
            for graph in [filled, filled_and_scaled] {
                let (dq, dv) = graph(&g.1, &q.1, &k.1, &v.1, &tensor(&device, &vec![0; keys], &[keys]), fill).unwrap();
                assert_close(&dq, &vec![0.0; queries * depth]);
                assert_close(&dv, &table([keys, wide], |[_, e]| sum(queries, |i| g.0[i * wide + e]) / keys as f64));
            }
        }
    }
}

#[test]
fn a_softmax_of_huge_products_picks_the_greatest() {
    for device in crate::devices() {
        for keys in [5, 20_000] {
            let x = random(&device, 1, &[3, keys]);
            let huge: Vec<f64> = x.0.iter().map(|&x| f64::from(x as f32 * 1.1e30)).collect();
            assert_close(&scaled(&x.1, 1.1e30).unwrap(), &Vec::from_iter(huge.chunks(keys).flat_map(softmax)));
        }
    }
}
