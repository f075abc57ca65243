//! Graphs that call graphs and entry points.

use kernova::prelude::*;

use crate::api::{causal_attention, dense, layer_norm, layer_norm_f64, swish_f64};
use crate::data::*;

#[kernel]
fn blur(x: &[f32], weight: f32, y: &mut [f32]) {
    let i = global_id();
    y[i] += x[i] + if i > 0 { weight * x[i - 1] } else { 0.0 };
}

#[kernel(threads = x.len())]
fn count_into<T: Float>(x: &[T], bins: &[Atomic<u32>]) {
    bins[x[global_id()].to_f32() as usize].fetch_add(1);
}

graph! {
    #[max_stages(2)]
    fn two_layers(x: f32[N, A], w1: f32[A, H], b1: f32[H], w2: f32[H, C], b2: f32[C]) -> f32[N, C] {
        dense(dense(x, w1, b1), w2, b2)
    }

    fn self_attention(x: f32[Heads, T, D]) -> f32[Heads, T, D] {
        causal_attention(x, x, x)
    }

    #[max_stages(1)]
    fn normalize_tokens(x: f32[B, T, D], scale: f32[D]) -> f32[B, T, D] {
        x + layer_norm(x, scale, scale, 0.25)
    }

    fn around_an_entry_point(x: f32[N], weight: f32) -> f32[N] {
        let mut y: f32[N] = zeros();
        blur(x * 2.0, weight / N.len() as f32, &mut y);
        y + 1.0
    }

    fn blur_in_place(x: &mut f32[N]) -> f32[N] {
        let before = x;
        blur(x, 1.0, x);
        x - before
    }

    #[max_stages(1)]
    fn histogram<T: Float>(x: T[N], bins: u32) -> u32[Bins] {
        let Bins = dim(bins);
        let mut counts: u32[Bins] = zeros();
        count_into(x, &mut counts);
        counts
    }

    fn decay(w: &mut f32[N], rate: f32) {
        *w *= 1.0 - rate;
    }

    #[max_stages(1)]
    fn decay_twice(a: &mut f32[M]) -> f32[M] {
        decay(a, 0.5);
        let halfway = a;
        decay(&mut a, 0.75);
        halfway
    }

    fn from_another_crate(x: f32[A, B]) -> f32[A] {
        linking_provider::mirrored(x).sum(B)
    }

    fn inlined_constants(x: f32[N, Two]) -> f32[N, Two] {
        crate::types::constants::<_, 1>(x, 0.0).0
    }
}

#[test]
fn a_callees_names_are_its_own() {
    for device in crate::devices() {
        let [x, w1, b1, w2, b2] =
            [&[9, 4][..], &[4, 12], &[12], &[12, 10], &[10]].map(|shape| random(&device, shape[0] as u64, shape));
        let hidden = table([9, 12], |[n, h]| swish_f64(sum(4, |a| x.0[n * 4 + a] * w1.0[a * 12 + h]) + b1.0[h]));
        let expected = table([9, 10], |[n, c]| swish_f64(sum(12, |h| hidden[n * 12 + h] * w2.0[h * 10 + c]) + b2.0[c]));
        assert_close(&two_layers(&x.1, &w1.1, &b1.1, &w2.1, &b2.1).unwrap(), &expected);
    }
}

#[test]
fn one_dimension_can_stand_for_two_of_a_callees() {
    for device in crate::devices() {
        let (x, tensor) = random(&device, 1, &[1, 10, 9]);
        let element = |[query, e]: [usize; 2]| {
            let weights = softmax(&table([query + 1], |[key]| sum(9, |d| x[query * 9 + d] * x[key * 9 + d]) / 3.0));
            sum(query + 1, |key| weights[key] * x[key * 9 + e])
        };
        assert_close(&self_attention(&tensor).unwrap(), &table([10, 9], element));
    }
}

#[test]
fn a_leading_shape_binds_to_several_names() {
    for device in crate::devices() {
        let (x, scale) = (random(&device, 1, &[2, 3, 8]), random(&device, 2, &[8]));
        let normalized = layer_norm_f64(&x.0, &scale.0, &scale.0, 0.25);
        assert_close(&normalize_tokens(&x.1, &scale.1).unwrap(), &table([48], |[at]| x.0[at] + normalized[at]));
    }
}

#[test]
fn an_entry_point_runs_as_a_stage() {
    assert_eq!(stages(kernova::plan!(around_an_entry_point)), 3);
    for device in crate::devices() {
        let mut x = tensor(&device, &[1.0, 2.0, 4.0, 8.0], &[4]);
        assert_close(&around_an_entry_point(&x, 2.0).unwrap(), &[3.0, 6.0, 11.0, 21.0]);
        assert_eq!(histogram(&x.view(..3).unwrap(), 5).unwrap().to_vec().unwrap(), [0, 1, 1, 0, 1]);
        assert_close(&blur_in_place(&mut x).unwrap(), &[1.0, 3.0, 6.0, 12.0]);
        assert_close(&x, &[2.0, 5.0, 10.0, 20.0]);
    }
}

#[test]
fn a_callee_updates_its_callers_parameter() {
    for device in crate::devices() {
        let mut a = tensor(&device, &[8.0, 16.0], &[2]);
        assert_close(&decay_twice(&mut a).unwrap(), &[4.0, 8.0]);
        assert_close(&a, &[1.0, 2.0]);
    }
}

#[test]
fn a_callee_brings_its_private_constants() {
    for device in crate::devices() {
        let y = inlined_constants(&tensor(&device, &[2.0, 0.0], &[1, 2])).unwrap();
        assert_close(&y, &[9.0, 3.0].map(|value| value + std::f64::consts::PI));
        assert!(
            inlined_constants(&tensor(&device, &[2.0], &[1, 1])).unwrap_err().to_string().contains("dimension `Two`")
        );
    }
}

#[test]
fn a_graph_from_another_crate_is_inlined_with_its_private_items() {
    assert_eq!(stages(kernova::plan!(from_another_crate)), 2);
    for device in crate::devices() {
        let x = tensor(&device, &[1.0, 2.0, -3.0, 4.0], &[2, 2]);
        assert_close(&linking_provider::mirrored(&x).unwrap(), &[80.5, -1.0, 40.5, 20.5]);
        assert_close(&from_another_crate(&x).unwrap(), &[79.5, 61.0]);
    }
}

#[kernel]
mod tones {
    pub struct Tone;

    impl Tone {
        const GAIN: f32 = 3.0;

        pub fn curve(x: f32) -> f32 {
            Self::GAIN * x * x
        }
    }
}

graph! {
    fn toned(x: f32[N]) -> f32[N] {
        tones::Tone::curve(x) + tones::Tone::curve(x).sum().grad(x)
    }
}

#[test]
fn a_graph_calls_an_associated_function() {
    for device in crate::devices() {
        let x = Tensor::from_slice(&device, &[1.0, -2.0, 0.5], [3]).unwrap();
        assert_eq!(toned(&x).unwrap().to_vec().unwrap(), [9.0, 0.0, 3.75]);
    }
}
