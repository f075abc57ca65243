//! The graphs that introduce the language.

use kernova::prelude::*;

use crate::data::*;

#[kernel]
pub fn swish(x: f32) -> f32 {
    x / (1.0 + (-x).exp())
}

graph! {
    #[max_stages(1)]
    fn gate(x: f32[Rows, D], bias: f32[D]) -> f32[Rows, D] {
        swish(x + bias).softmax(D)
    }

    #[max_stages(1)]
    pub fn layer_norm<T: Float>(x: T[.., D], gamma: T[D], beta: T[D], eps: f32) -> T[.., D] {
        let centered = x - x.mean(D);
        centered / ((centered * centered).mean(D) + eps).sqrt() * gamma + beta
    }

    #[max_stages(1)]
    pub fn dense(x: f32[B, In], w: f32[In, Out], b: f32[Out]) -> f32[B, Out] {
        swish((x * w).sum(In) + b)
    }

    pub fn causal_attention(q: f32[H, Q, D], k: f32[H, K, D], v: f32[H, K, E]) -> f32[H, Q, E] {
        let scores = (q * k).sum(D) / (D.len() as f32).sqrt();
        let visible = K.index() + Q.len() <= Q.index() + K.len();
        let masked = if visible { scores } else { f32::NEG_INFINITY };
        (masked.softmax(K) * v).sum(K)
    }

    pub fn train_step(
        x: f32[B, In], target: f32[B, Out], w: &mut f32[In, Out], b: &mut f32[Out], lr: f32,
    ) -> f32[] {
        let error = dense(x, w, b) - target;
        let loss = (error * error).mean();
        let (dw, db) = (loss.grad(w), loss.grad(b));
        *w -= lr * dw;
        *b -= lr * db;
        loss
    }
}

pub fn swish_f64(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

pub fn layer_norm_f64(x: &[f64], gamma: &[f64], beta: &[f64], eps: f64) -> Vec<f64> {
    let len = gamma.len();
    let normalize = |row: &[f64]| {
        let mean = sum(len, |d| row[d]) / len as f64;
        let variance = sum(len, |d| (row[d] - mean).powi(2)) / len as f64;
        table([len], |[d]| (row[d] - mean) / (variance + eps).sqrt() * gamma[d] + beta[d])
    };
    x.chunks(len.max(1)).flat_map(normalize).collect()
}

#[test]
fn gate_is_one_launch() {
    for device in crate::devices() {
        for [rows, len] in [[2, 2], [1, 1], [0, 5], [3, 0], [7, 33], [5, 64], [3, 1031], [2, 2048], [300, 3]] {
            let ((x, x_tensor), (bias, bias_tensor)) = (random(&device, 1, &[rows, len]), random(&device, 2, &[len]));
            let launches = device.stats().launches;
            let y = gate(&x_tensor, &bias_tensor).unwrap();
            assert!(device.stats().launches <= launches + 1);
            let row = |row| softmax(&table([len], |[d]| swish_f64(x[row * len + d] + bias[d])));
            let scaled = |values: Vec<f64>| values.into_iter().map(|value| value * len as f64).collect::<Vec<_>>();
            assert_eq!(y.shape(), [rows, len]);
            assert_within(&scaled(download(&y)), &scaled((0..rows).flat_map(row).collect()), 2e-5);
        }
    }
}

#[test]
fn layer_norm_takes_any_leading_shape() {
    for device in crate::devices() {
        for shape in [&[19][..], &[3, 8], &[2, 3, 129], &[0, 4], &[2, 1, 1, 1, 1, 1, 2, 768], &[1, 5000]] {
            let len = shape[shape.len() - 1];
            let (x, gamma, beta) = (random(&device, 1, shape), random(&device, 2, &[len]), random(&device, 3, &[len]));
            let y = layer_norm(&x.1, &gamma.1, &beta.1, 1e-5).unwrap();
            assert_eq!(y.shape(), shape);
            assert_close(&y, &layer_norm_f64(&x.0, &gamma.0, &beta.0, 1e-5));
        }
    }
}

#[test]
fn dense_matches_for_odd_and_empty_sizes() {
    let sizes = [[1, 1, 1], [1, 300, 70], [5, 7, 1], [9, 0, 10], [0, 3, 4], [13, 17, 19], [70, 33, 65], [10, 270, 11]];
    for device in crate::devices() {
        for [batch, inner, out] in sizes {
            let (x, w, b) =
                (random(&device, 1, &[batch, inner]), random(&device, 2, &[inner, out]), random(&device, 3, &[out]));
            let element =
                |[row, o]: [usize; 2]| swish_f64(sum(inner, |i| x.0[row * inner + i] * w.0[i * out + o]) + b.0[o]);
            assert_close(&dense(&x.1, &w.1, &b.1).unwrap(), &table([batch, out], element));
        }
    }
}

#[test]
fn causal_attention_sees_only_the_past() {
    for device in crate::devices() {
        for [heads, queries, keys, depth, width] in [[2, 5, 5, 4, 3], [3, 1, 9, 8, 8], [2, 11, 20, 6, 10]] {
            let q = random(&device, 1, &[heads, queries, depth]);
            let (k, v) = (random(&device, 2, &[heads, keys, depth]), random(&device, 3, &[heads, keys, width]));
            let element = |[h, query, e]: [usize; 3]| {
                let score =
                    |key| sum(depth, |d| q.0[(h * queries + query) * depth + d] * k.0[(h * keys + key) * depth + d]);
                let visible = query + keys - queries + 1;
                let weights = softmax(&table([visible], |[key]| score(key) / (depth as f64).sqrt()));
                sum(visible, |key| weights[key] * v.0[(h * keys + key) * width + e])
            };
            assert_close(&causal_attention(&q.1, &k.1, &v.1).unwrap(), &table([heads, queries, width], element));
        }
    }
}

#[test]
fn train_step_follows_the_gradient() {
    for device in crate::devices() {
        for [batch, inner, out] in [[3, 2, 1], [17, 12, 10]] {
            let (x, target) = (random(&device, 1, &[batch, inner]), random(&device, 2, &[batch, out]));
            let (mut w, mut b) = (random(&device, 3, &[inner, out]), random(&device, 4, &[out]));
            for _ in 0..3 {
                let z =
                    table([batch, out], |[row, o]| sum(inner, |i| x.0[row * inner + i] * w.0[i * out + o]) + b.0[o]);
                let error = table([z.len()], |[at]| swish_f64(z[at]) - target.0[at]);
                let slope = |z: f64| (1.0 + z - swish_f64(z)) / (1.0 + (-z).exp());
                let dz = table([z.len()], |[at]| 2.0 * error[at] * slope(z[at]) / z.len() as f64);
                w.0 = table([inner, out], |[i, o]| {
                    w.0[i * out + o] - 0.5 * sum(batch, |row| x.0[row * inner + i] * dz[row * out + o])
                });
                b.0 = table([out], |[o]| b.0[o] - 0.5 * sum(batch, |row| dz[row * out + o]));
                let loss = train_step(&x.1, &target.1, &mut w.1, &mut b.1, 0.5).unwrap();
                assert_eq!(loss.shape(), [0; 0]);
                assert_close(&loss, &[sum(z.len(), |at| error[at] * error[at]) / z.len() as f64]);
                assert_close(&w.1, &w.0);
                assert_close(&b.1, &b.0);
            }
        }
    }
    assert!(stages(kernova::plan!(train_step)) <= 4, "{}", kernova::plan!(train_step));
}
