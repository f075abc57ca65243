//! Attention without an axis of queries, and the agreement of a gradient's stages about large scores.

use kernova::prelude::*;

use crate::data::*;

graph! {
    #[max_stages(1)]
    fn one_query(q: f32[H, D], k: f32[H, S, D], v: f32[H, S, D]) -> f32[H, D] {
        ((q * k).sum(D).softmax(S) * v).sum(S)
    }

    /// Its only batch is that of the values.
    #[max_stages(1)]
    fn masked(q: f32[D], k: f32[S, D], v: f32[H, S, E], seen: u32) -> f32[H, E] {
        let scores = (k * q).sum(D) / (D.len() as f32).sqrt();
        (v * (if S.index() < seen { scores } else { f32::NEG_INFINITY }).softmax(S)).sum(S)
    }

    /// The query comes from a matmul, and the result goes into one.
    #[max_stages(3)]
    fn decode<T: Float>(x: T[C], wq: T[H, D, C], k: T[H, S, D], v: T[H, S, D], wo: T[C, H, D]) -> T[C] {
        ((((x * wq).sum(C) * k).sum(D).softmax(S) * v).sum(S) * wo).sum(H, D)
    }

    /// With the gradient of the values alone, the scores would be stored.
    fn gradients<T: Float>(g: T[Q, E], q: T[Q, D], k: T[K, D], v: T[K, E], bias: T[K]) -> (T[K, E], T[Q, D]) {
        let loss = ((((q * k).sum(D) * 0.3 + bias).softmax(K) * v).sum(K) * g).sum();
        (loss.grad(v), loss.grad(q))
    }

    /// The upstream gradient is no half, so only the forward stage could run on tensor cores.
    fn mixed(g: f32[Q, E], q: f16[Q, D], k: f16[K, D], v: f16[K, E]) -> (f32[K, E], f32[Q, D]) {
        let (q, v) = (q as f32, v as f32);
        let loss = (((q * k as f32).sum(D).softmax(K) * v).sum(K) * g).sum();
        (loss.grad(v), loss.grad(q))
    }
}

#[test]
fn attention_without_an_axis_of_queries_is_one_stage() {
    for device in crate::devices() {
        for [heads, keys, width] in [[3, 5, 6], [2, 700, 16], [1, 9, 131], [2, 0, 4]] {
            let [k, v] = [1, 2].map(|seed| random(&device, seed, &[heads, keys, width]));
            let q = random(&device, 3, &[heads, width]);
            let score = |h: usize, s: usize| sum(width, |d| q.0[h * width + d] * k.0[(h * keys + s) * width + d]);
            let expected = |scores: Vec<f64>| {
                let p: Vec<f64> = scores.chunks(keys.max(1)).flat_map(softmax).collect();
                table([heads, width], |[h, d]| sum(keys, |s| p[h * keys + s] * v.0[(h * keys + s) * width + d]))
            };
            let plain = table([heads, keys], |[h, s]| score(h, s));
            assert_close(&one_query(&q.1, &k.1, &v.1).unwrap(), &expected(plain));

            let (seen, root) = (keys.div_ceil(2), (width as f64).sqrt());
            let scores = table([heads, keys], |[_, s]| if s < seen { score(0, s) / root } else { f64::NEG_INFINITY });
            let (q, k) =
                (upload(&device, &q.0[..width], &[width]), upload(&device, &k.0[..keys * width], &[keys, width]));
            assert_close(&masked(&q, &k, &v.1, seen as u32).unwrap(), &expected(scores));
        }
    }
}

#[test]
fn it_is_one_stage_between_other_matmuls() {
    for device in crate::devices() {
        let [x, wq, k, v, wo] = [&[5][..], &[2, 8, 5], &[2, 7, 8], &[2, 7, 8], &[5, 2, 8]]
            .map(|shape| eighths::<f16>(&device, shape[0] as u64, shape));
        let q = table([16], |[at]| sum(5, |c| x.0[c] * wq.0[at * 5 + c]));
        let scores = table([2, 7], |[h, s]| sum(8, |d| q[h * 8 + d] * k.0[(h * 7 + s) * 8 + d]));
        let p: Vec<f64> = scores.chunks(7).flat_map(softmax).collect();
        let heads = table([2, 8], |[h, d]| sum(7, |s| p[h * 7 + s] * v.0[(h * 7 + s) * 8 + d]));
        let found = download(&decode(&x.1, &wq.1, &k.1, &v.1, &wo.1).unwrap());
        assert_within(&found, &table([5], |[c]| sum(16, |at| heads[at] * wo.0[c * 16 + at])), 1e-3);
    }
}

/// The weights of each query add up to one, so with an upstream gradient of ones each column of the values' gradient
/// adds up to the count of queries. The sizes have few queries, few keys, both and neither.
fn check_columns<T: Float>(
    device: &Device,
    tolerance: f64,
    gradient: impl Fn([usize; 2], [&Tensor<T>; 4]) -> Vec<f64>,
) {
    for ([queries, keys], scale) in
        [[1, 40], [40, 3], [2, 2], [12, 70]].into_iter().flat_map(|n| [(n, 1024.0), (n, 6e4)])
    {
        let large = |seed, rows: usize| {
            let values: Vec<f64> = noise(seed, rows * 64).iter().map(|value| value * scale).collect();
            upload::<T>(device, &values, &[rows, 64])
        };
        let (v, bias) = (eighths(device, 3, &[keys, 8]).1, eighths(device, 4, &[keys]).1);
        let dv = gradient([queries, 8], [&large(1, queries), &large(2, keys), &v, &bias]);
        assert_within(&table([8], |[e]| sum(keys, |key| dv[key * 8 + e])), &[queries as f64; 8], tolerance);
    }
}

fn ones<T: Float>(device: &Device, shape: [usize; 2]) -> Tensor<T> {
    upload(device, &vec![1.0; shape[0] * shape[1]], &shape)
}

fn check_gradients<T: Float>(device: &Device, tolerance: f64) {
    check_columns::<T>(device, tolerance, |shape, [q, k, v, bias]| {
        download(&gradients(&ones(device, shape), q, k, v, bias).unwrap().0)
    });
}

#[test]
fn the_backward_pass_sees_the_same_scores_as_the_forward_pass() {
    assert_eq!(kernova::plan!(gradients::<f32>).matches("with its scores on chip").count(), 3);
    crate::devices().for_each(|device| check_gradients::<f32>(&device, 1e-5));
}

#[test]
fn it_does_so_where_tensor_cores_could_take_all_stages_or_only_some() {
    let Some(cuda) = crate::devices::device("cuda") else { return };
    check_gradients::<f16>(&cuda, 1e-3);
    check_columns::<f16>(&cuda, 1e-5, |shape, [q, k, v, _]| download(&mixed(&ones(&cuda, shape), q, k, v).unwrap().0));
}
