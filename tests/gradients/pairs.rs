//! `#[differentiable]`.

use kernova::prelude::*;
use kernova::{check_gradients, plan};

use crate::structs::layers::dense;
use crate::structs::{layer, net, network};
use crate::{assert_close, devices, on_cpu, random, weighted};

graph! {
    #[differentiable(recompute)]
    fn frugal(x: f32[B, In], layer: crate::structs::layers::Layer) -> f32[B, Out] { dense(x, layer) }

    #[differentiable]
    fn attend(x: f32[T, D], w: f32[D, E], scale: f32) -> f32[T, E] {
        let q = (x * w).sum(D);
        let k = q.rename(T, S);
        let scores = if S.index() <= T.index() { (q * k).sum(E) * scale } else { f32::NEG_INFINITY };
        (scores.softmax(S) * k).sum(S).sin()
    }

    #[differentiable]
    fn halves<T: Float>(x: T[.., N], unused: T[K], count: u32) -> (T[.., Half], u32[..], T[]) {
        let Half = dim(N.len() / count);
        let weights = x.softmax(N);
        (weights.gather(N, count * Half.index()), x.argmax(N), weights.amax(N).sum())
    }
}

#[test]
fn gradients_of_nested_structs_agree_with_finite_differences() {
    for device in devices() {
        let (inputs, upstream) = ((random(&device, &[4, 5], 0), net(&device)), random(&device, &[4, 3], 3));
        let (y, saved) = network::forward(&inputs.0, &inputs.1).unwrap();
        assert_close(&y, network(&inputs.0, &inputs.1).unwrap().to_vec().unwrap());
        let gradients = network::backward(&upstream, &inputs.0, &inputs.1, saved).unwrap();
        assert_eq!(gradients.1.order.to_vec().unwrap(), [0; 3]);
        check_gradients(&mut (on_cpu(&inputs.0), net(&Device::cpu())), &gradients, 2e-3, |(x, net)| weighted(&network(x, net)?, &upstream)).unwrap();
    }
}

#[test]
fn a_matmul_is_saved_unless_all_is_to_be_computed_again() {
    let device = Device::cpu();
    let (x, layer, upstream) = (random(&device, &[4, 5], 0), layer(&device, 3, 5), random(&device, &[4, 3], 3));
    let (saved, nothing) = (dense::forward(&x, &layer).unwrap().1, frugal::forward(&x, &layer).unwrap().1);
    assert_eq!((saved.bytes(), nothing.bytes()), (4 * 3 * 4, 0));
    let (first, second) = (dense::backward(&upstream, &x, &layer, saved).unwrap(), frugal::backward(&upstream, &x, &layer, nothing).unwrap());
    first.tensors().iter().zip(second.tensors()).for_each(|(a, b)| assert_close(a, b.to_vec().unwrap()));
    let matmuls = |plan: &str| plan.split("_backward").last().unwrap().matches("a matmul").count();
    assert_eq!((matmuls(plan!(dense)), matmuls(plan!(frugal))), (2, 3), "{}", plan!(dense));
    assert!(plan!(dense).contains("saved saved1: f32[B, Out]"), "{}", plan!(dense));
}

#[test]
fn attention_saves_no_scores() {
    for device in devices() {
        let (inputs, upstream) = ((random(&device, &[70, 3], 0), random(&device, &[3, 4], 1)), random(&device, &[70, 4], 2));
        let saved = attend::forward(&inputs.0, &inputs.1, 0.5).unwrap().1;
        assert!(saved.bytes() <= 70 * 12 * 4 && plan!(attend).matches("scores on chip").count() == 5, "{}", plan!(attend));
        let gradients = attend::backward(&upstream, &inputs.0, &inputs.1, 0.5, saved).unwrap();
        check_gradients(&mut (on_cpu(&inputs.0), on_cpu(&inputs.1)), &gradients, 5e-3, |(x, w)| weighted(&attend(x, w, 0.5)?, &upstream)).unwrap();
    }
}

#[test]
fn each_float_result_has_an_upstream_gradient() {
    let device = Device::cpu();
    let double = |shape: &[usize], seed| Tensor::from_vec(&device, random(&device, shape, seed).to_vec().unwrap().into_iter().map(f64::from).collect(), shape).unwrap();
    let (mut inputs, first, second) = ((double(&[2, 3, 6], 0), double(&[2], 1)), double(&[2, 3, 3], 2), double(&[], 3));
    let (_, saved) = halves::forward(&inputs.0, &inputs.1, 2).unwrap();
    let gradients = halves::backward(&first, &second, &inputs.0, &inputs.1, 2, saved).unwrap();
    let loss = |(x, unused): &(Tensor<f64>, Tensor<f64>)| {
        let (picked, _, peaks) = halves(x, unused, 2)?;
        Ok(picked.to_vec()?.iter().zip(first.to_vec()?).map(|(a, b)| a * b).sum::<f64>() + peaks.item()? * second.item()?)
    };
    check_gradients(&mut inputs, &gradients, 1e-7, loss).unwrap();
    let wrong = (double(&[2, 3, 6], 4), gradients.1);
    assert!(check_gradients(&mut inputs, &wrong, 1e-2, loss).unwrap_err().to_string().contains("of tensor 0 has the gradient"));
}

#[test]
fn saved_values_of_another_call_are_refused() {
    let cpu = Device::cpu();
    let (x, w, upstream) = (random(&cpu, &[6, 3], 0), random(&cpu, &[3, 4], 1), random(&cpu, &[6, 4], 2));
    let refusal = |device: &Device, rows, scale, upstream: &Tensor<f32>| {
        let saved = attend::forward(&random(device, &[rows, 3], 0), &random(device, &[3, 4], 1), scale).unwrap().1;
        attend::backward(upstream, &x, &w, 0.5, saved).unwrap_err().to_string()
    };
    assert!(refusal(&cpu, 5, 0.5, &upstream).contains("`x` has shape [6, 3], but the saved values are for [5, 3]"));
    assert!(refusal(&cpu, 6, 0.25, &upstream).contains("another `scale`"));
    assert!(refusal(&cpu, 6, 0.5, &w).contains("dimension `T` is 3 in `grad_output`"));
    for gpu in devices().filter(|device| !device.mixes_with(&cpu)) {
        assert!(refusal(&gpu, 6, 0.5, &upstream).contains("`saved`"));
    }
}
