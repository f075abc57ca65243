//! Attention and its gradients, whose scores are never stored.

use kernova::prelude::*;

use crate::api::causal_attention;
use crate::data::*;

graph! {
    /// Pairs of query heads share keys, whose positions come first, and the bias is a tensor.
    #[max_stages(1)]
    fn grouped<T: Float>(q: T[G, R, Q, D], k: T[K, G, D], v: T[G, E, K], bias: T[Q, K], out: &mut T[Q, G, R, E]) {
        *out += (v * ((k * q).sum(D) + bias).softmax(K)).sum(K);
    }

    #[max_stages(5)]
    fn gradients(
        g: f32[H, Q, E], q: f32[H, Q, D], k: f32[H, K, D], v: f32[H, K, E],
    ) -> (f32[H, Q, D], f32[H, K, D], f32[H, K, E]) {
        let loss = (causal_attention(q, k, v) * g).sum();
        (loss.grad(q), loss.grad(k), loss.grad(v))
    }

    fn with_counts(q: f32[Q, D], k: f32[K, D], v: f32[K, D], a: i32[Q, D], b: i32[K, D]) -> (f32[Q, D], i32[Q, D]) {
        let (weights, counts) = ((q * k).sum(D).softmax(K), (a * b).sum(D));
        ((weights * v).sum(K), ((if weights > 0.0 { counts } else { 0 }) * b).sum(K))
    }

    fn summed_twice(q: f32[Q, D], k: f32[H, K, D], v: f32[H, K, E = 3]) -> (f32[H, Q, E], f32[Q, E]) {
        let weights = (q * k).sum(D).softmax(K);
        ((weights * v).sum(K), (weights * v).sum(H, K))
    }

    fn paged<T: Float>(q: T[Q, D], pages: T[P, D], ids: u32[K], v: T[K, E]) -> T[Q, E] {
        let scores = (q * pages.gather(P, ids)).sum(D);
        ((if K.index() <= Q.index() { scores } else { f32::NEG_INFINITY }).softmax(K) * v).sum(K)
    }

    /// No matmul comes before the softmax, so its gradient has nothing to gain from the output.
    #[max_stages(2)]
    fn logit_gradient(x: f32[Q, K], v: f32[K, E], g: f32[Q, E]) -> f32[Q, K] {
        ((x.softmax(K) * v).sum(K) * g).sum().grad(x)
    }

    fn with_weights(q: f32[Q, D], k: f32[K, D], v: f32[K, D]) -> (f32[Q, D], f32[Q, K]) {
        let weights = (q * k).sum(D).softmax(K);
        ((weights * v).sum(K), weights)
    }
}

/// Queries, keys, and the widths of keys and of values: one row, several tiles of each, and empty.
const SIZES: [[usize; 4]; 8] = [
    [1, 300, 20, 9],
    [3, 5, 4, 520],
    [70, 100, 17, 70],
    [130, 130, 3, 5],
    [10, 12, 260, 260],
    [9, 0, 2, 3],
    [9, 9, 0, 3],
    [9, 9, 2, 0],
];

/// The causal weights of two heads, as `[H, Q, K]`.
fn weights(q: &[f64], k: &[f64], [queries, keys, width, _]: [usize; 4]) -> Vec<f64> {
    let scores = table([2, queries, keys], |[h, i, j]| match j + queries <= i + keys {
        true => {
            sum(width, |d| q[(h * queries + i) * width + d] * k[(h * keys + j) * width + d]) / (width as f64).sqrt()
        }
        false => f64::NEG_INFINITY,
    });
    scores.chunks(keys.max(1)).flat_map(softmax).collect()
}

#[test]
fn attention_and_its_gradients_match() {
    assert_eq!(stages(kernova::plan!(causal_attention)), 1);
    for device in crate::devices::with_baseline().chain(Device::open("sanitizer")) {
        // Scores of no width are NaN, which WGSL does not promise to keep.
        for sizes @ [queries, keys, width, wide] in SIZES.into_iter().filter(|sizes| sizes[2] > 0) {
            let shapes = [[2, queries, wide], [2, queries, width], [2, keys, width], [2, keys, wide]];
            let [g, q, k, v] = [0, 1, 2, 3].map(|at| random(&device, at as u64 + 1, &shapes[at]));
            let at = |input: usize, h: usize, row: usize, column: usize| {
                [&g.0, &q.0, &k.0, &v.0][input][(h * shapes[input][1] + row) * shapes[input][2] + column]
            };
            let place = |h: usize, i: usize, j: usize| (h * queries + i) * keys + j;
            let p = weights(&q.0, &k.0, sizes);
            let out = table(shapes[0], |[h, i, e]| sum(keys, |j| p[place(h, i, j)] * at(3, h, j, e)));
            assert_close(&causal_attention(&q.1, &k.1, &v.1).unwrap(), &out);

            let dp = table([2, queries, keys], |[h, i, j]| sum(wide, |e| at(0, h, i, e) * at(3, h, j, e)));
            let means = table([2, queries], |[h, i]| sum(keys, |j| p[place(h, i, j)] * dp[place(h, i, j)]));
            let ds =
                |h, i, j| p[place(h, i, j)] * (dp[place(h, i, j)] - means[h * queries + i]) / (width as f64).sqrt();
            let (dq, dk, dv) = gradients(&g.1, &q.1, &k.1, &v.1).unwrap();
            assert_close(&dq, &table(shapes[1], |[h, i, d]| sum(keys, |j| ds(h, i, j) * at(2, h, j, d))));
            assert_close(&dk, &table(shapes[2], |[h, j, d]| sum(queries, |i| ds(h, i, j) * at(1, h, i, d))));
            assert_close(&dv, &table(shapes[3], |[h, j, e]| sum(queries, |i| p[place(h, i, j)] * at(0, h, i, e))));
        }
    }
}

fn check_grouped<T: Float>(device: &Device, [queries, keys, width, wide]: [usize; 4], tolerance: f64) {
    let input = |seed, shape: &[usize], scale: f64| {
        let values: Vec<f64> = noise(seed, shape.iter().product()).iter().map(|value| value * scale).collect();
        let tensor = upload::<T>(device, &values, shape);
        (download(&tensor), tensor)
    };
    let (q, k) = (input(1, &[2, 2, queries, width], 1.0), input(2, &[keys, 2, width], 1.0));
    // Logits this large overflow unless the running maximum is right.
    let (v, bias) = (input(3, &[2, wide, keys], 1.0), input(4, &[queries, keys], 100.0));
    let (before, mut out) = input(5, &[queries, 2, 2, wide], 1.0);
    grouped(&q.1, &k.1, &v.1, &bias.1, &mut out).unwrap();
    let scores = table([queries, 2, 2, keys], |[i, g, r, j]| {
        bias.0[i * keys + j]
            + sum(width, |d| q.0[((g * 2 + r) * queries + i) * width + d] * k.0[(j * 2 + g) * width + d])
    });
    let p: Vec<f64> = scores.chunks(keys.max(1)).flat_map(softmax).collect();
    let expected = table([queries, 2, 2, wide], |[i, g, r, e]| {
        let row = (i * 2 + g) * 2 + r;
        before[row * wide + e] + sum(keys, |j| p[row * keys + j] * v.0[(g * wide + e) * keys + j])
    });
    assert_within(&download(&out), &expected, tolerance);
}

#[test]
fn other_layouts_and_types_match() {
    for device in crate::devices() {
        SIZES.into_iter().for_each(|sizes| check_grouped::<f32>(&device, sizes, 2e-5));
        for sizes in [[20, 72, 8, 8], [9, 0, 8, 8], [9, 9, 0, 0]] {
            check_grouped::<f16>(&device, sizes, 1e-3);
        }
        if device.info().features.f64 {
            check_grouped::<f64>(&device, [20, 40, 8, 8], 1e-12);
        }
    }
}

#[test]
fn memory_grows_with_the_length_and_not_its_square() {
    for device in crate::devices() {
        let [g, q, k, v] = [1, 2, 3, 4].map(|seed| random(&device, seed, &[1, 256, 4]).1);
        causal_attention(&q, &k, &v).unwrap();
        gradients(&g, &q, &k, &v).unwrap();
        let (peak, scores) = (device.stats().peak_bytes, 4 * 256 * 256);
        assert!(peak < scores / 4, "{peak} bytes");
    }
}

#[test]
fn a_hidden_nan_poisons_the_same_rows_as_it_would_unfused() {
    for device in ["cpu", "cuda"].into_iter().filter_map(crate::devices::device) {
        let ((mut values, q), k) = (random(&device, 1, &[1, 300, 2]), random(&device, 2, &[1, 300, 2]).1);
        values[599] = f64::NAN;
        let out = download(&causal_attention(&q, &k, &upload::<f32>(&device, &values, &[1, 300, 2])).unwrap());
        assert!(out.chunks(2).all(|row| row[0].is_finite() && row[1].is_nan()));
    }
}

#[test]
fn weights_that_are_returned_are_stored() {
    for device in crate::devices() {
        let [q, k, v] = [1, 2, 3].map(|seed| random(&device, seed, &[10, 3]));
        let scores = table([10, 10], |[i, j]| sum(3, |d| q.0[i * 3 + d] * k.0[j * 3 + d]));
        let p: Vec<f64> = scores.chunks(10).flat_map(softmax).collect();
        let (out, weights) = with_weights(&q.1, &k.1, &v.1).unwrap();
        assert_close(&weights, &p);
        assert_close(&out, &table([10, 3], |[i, d]| sum(10, |j| p[i * 10 + j] * v.0[j * 3 + d])));
    }
}

#[test]
fn other_uses_of_the_weights_keep_their_values() {
    for device in crate::devices() {
        let [q, k, v] = [1, 2, 3].map(|seed| random(&device, seed, &[10, 3]).1);
        let [a, b] = [2, 3].map(|number| tensor(&device, &[number; 30], &[10, 3]));
        assert_eq!(with_counts(&q, &k, &v, &a, &b).unwrap().1.to_vec().unwrap(), [10 * (3 * 2 * 3) * 3; 30]);

        let (k, ones) = (k.reshape([2, 5, 3]).unwrap(), tensor(&device, &[1.0; 30], &[2, 5, 3]));
        let (each, both) = summed_twice(&q, &k, &ones).unwrap();
        assert_close(&each, &[1.0; 60]);
        assert_close(&both, &[2.0; 30]);

        // Weights that add up to one give equal values no gradient.
        let ones = ones.reshape([3, 10]).unwrap();
        assert_close(&logit_gradient(&q, &ones, &random(&device, 4, &[10, 10]).1).unwrap(), &[0.0; 30]);
    }
}

fn check_bad_id<T: Float>(device: &Device) {
    let ([q, pages], v) = ([1, 2].map(|seed| eighths::<T>(device, seed, &[10, 8]).1), eighths(device, 3, &[200, 2]).1);
    let ids: Vec<u32> = (0..200).map(|key| if key == 199 { 10 } else { key % 10 }).collect();
    let result = paged(&q, &pages, &tensor(device, &ids, &[200]), &v).and_then(|out| out.to_vec()).map(drop);
    assert!(matches!(result, Err(kernova::Error::Fault { .. })), "{result:?}");
}

#[test]
fn a_bad_id_among_the_hidden_keys_is_a_fault() {
    crate::devices().for_each(|device| check_bad_id::<f32>(&device));
    crate::devices::device("cuda").iter().for_each(check_bad_id::<f16>);
}
