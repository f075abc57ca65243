//! Each rule of differentiation against finite differences, and the cases that those cannot see.

use kernova::prelude::*;

use crate::api::{layer_norm, layer_norm_f64};
use crate::data::*;

const SHAPE: [usize; 2] = [5, 6];

/// A loss of `x: [A, B]` and `y: [B]`, with its gradients.
type Differentiated<T> = fn(&Tensor<T>, &Tensor<T>) -> kernova::Result<(Tensor<T>, Tensor<T>, Tensor<T>)>;

/// Compares each device's gradients with central differences of the loss in `f64`.
fn check(narrow: Differentiated<f32>, wide: Differentiated<f64>) {
    let (inputs, cpu) = (noise(11, SHAPE[0] * SHAPE[1] + SHAPE[1]), Device::cpu());
    let loss = |at: usize, step: f64| {
        let mut inputs = inputs.clone();
        inputs[at] += step;
        let (x, y) = inputs.split_at(SHAPE[0] * SHAPE[1]);
        download(&wide(&upload(&cpu, x, &SHAPE), &upload(&cpu, y, &SHAPE[1..])).unwrap().0)[0]
    };
    let expected = table([inputs.len()], |[at]| (loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6);
    assert!(expected.iter().all(|slope| slope.is_finite()) && expected.iter().any(|slope| slope.abs() > 1e-3));
    for device in crate::devices() {
        let (x, y) = inputs.split_at(SHAPE[0] * SHAPE[1]);
        let (_, dx, dy) = narrow(&upload(&device, x, &SHAPE), &upload(&device, y, &SHAPE[1..])).unwrap();
        assert_within(&[download(&dx), download(&dy)].concat(), &expected, 1e-4);
    }
}

macro_rules! rules {
    ($($name:ident($x:ident, $y:ident) $loss:block)*) => {$(
        #[test]
        fn $name() {
            graph! {
                fn differentiated<T: Float>($x: T[A, B], $y: T[B]) -> (T[], T[A, B], T[B]) {
                    let loss = $loss;
                    (loss, loss.grad($x), loss.grad($y))
                }
            }
            check(|x, y| differentiated(x, y), |x, y| differentiated(x, y));
        }
    )*};
}

#[kernel]
fn piecewise<T: Float>(x: T, scale: T) -> T {
    let mut sum = T::ZERO;
    let mut powers = [T::ONE; 4];
    for at in 1..4 {
        powers[at] = powers[at - 1] * x;
    }
    for power in powers {
        sum = if power < T::ZERO { sum * scale - power } else { sum + (power * scale).sin() };
    }
    while sum.abs() > T::ONE {
        sum *= T::from_f32(0.5);
    }
    sum
}

#[kernel]
fn polar<T: Float>(x: T, y: T) -> (T, T) {
    (x.hypot(y), y.atan2(x))
}

rules! {
    arithmetic_matches_finite_differences(x, y) {
        (x * y - x / (y + 2.0) + (-x + y) * (x % (y.abs() + 0.3))).sum()
    }
    exponentials_match_finite_differences(x, y) {
        let positive = x.abs() + 0.5;
        let powers = positive.powf(y) + x.powi(3) + positive.sqrt() + positive.cbrt() + positive.recip();
        let logarithms = positive.ln() + positive.log2() + positive.log10() + positive.ln_1p() + positive.log(y + 3.0);
        (powers + logarithms + x.exp() * y.exp2() + x.exp_m1() + x.erf()).sum()
    }
    trigonometry_matches_finite_differences(x, y) {
        let circular = x.sin() * y.cos() + x.tan() + (0.5 * x).asin() + (0.25 * x).acos() + x.atan();
        (circular + x.sinh() * y.cosh() + x.tanh() + x.asinh() + (x + 3.0).acosh() + (0.5 * x).atanh()).sum()
    }
    piecewise_methods_match_finite_differences(x, y) {
        let steps = (3.0 * x).floor() + (3.0 * x).fract() * x.signum() + x.copysign(y);
        (x.max(y) + 2.0 * x.min(0.25) + x.clamp(-0.5, y.abs()) + steps + x.mul_add(y, x)).sum()
    }
    functions_with_loops_and_branches_match_finite_differences(x, y) {
        let (radius, angle) = polar(x, y);
        (piecewise(x, y) * radius + angle).sum()
    }
    branches_match_finite_differences(x, y) {
        let root = x.sqrt();
        (if x > 0.5 { root * y } else if x > 0.0 { root + x.ln() } else { x * y }).sum()
    }
    reductions_match_finite_differences(x, y) {
        (x.amax(A) * y + x.amin(A) + x.var(A).sqrt()).sum() + (x * y).mean(B).powi(2).sum()
    }
    softmaxes_match_finite_differences(x, y) {
        let masked = if B.index() <= A.index() { x * y } else { T::NEG_INFINITY };
        (masked.softmax(B) * y + x.log_softmax(A) * x).sum()
    }
    running_sums_match_finite_differences(x, y) {
        (x.cumsum(B) * y.cumsum(B) + x.cumsum(A).sin()).sum()
    }
    products_and_renames_match_finite_differences(x, y) {
        let gram = (x * (x * y).rename(A, Other)).sum(B);
        (gram.tanh() * x.sum(B).broadcast(Other)).sum()
    }
    slices_shifts_and_reversals_match_finite_differences(x, y) {
        let Half = dim(B.len() / 2);
        let reversed = x.gather(B, B.len() - 1 - B.index());
        let rolled = y.gather(B, (B.index() + 4) % B.len());
        (reversed * rolled).sin().sum() + (x.gather(B, 2 * Half.index() + 1) * x.gather(A, 2).gather(B, Half.index())).sum()
    }
    windows_and_heads_match_finite_differences(x, y) {
        let Tap = dim(2);
        let Out = dim((B.len() - Tap.len()) / 2 + 1);
        let pooled = (x * y).gather(B, Out.index() * 2 + Tap.index()).amax(Tap);
        let Head = dim(3);
        let Part = dim(B.len() / 3);
        let heads = x.gather(B, Head.index() * Part.len() + Part.index()).softmax(Part);
        let merged = heads.gather(Head, B.index() / Part.len()).gather(Part, B.index() % Part.len());
        pooled.sin().sum() + (merged * y).sum()
    }
    repeats_and_clamps_match_finite_differences(x, y) {
        let Long = dim(2 * B.len());
        let repeated = y.gather(B, Long.index() / 2) + y.gather(B, (Long.index() / 3) + 1);
        (x.gather(B, Long.index().min(B.len() - 1)) * repeated).sin().sum()
    }
    gathers_by_data_match_finite_differences(x, y) {
        let ids = (x * y).argmax(B);
        (x.gather(B, ids) * y.gather(B, ids)).sin().sum() + x.gather(A, x.argmax(A).rename(B, Pick)).powi(2).sum()
    }
    scatters_match_finite_differences(x, y) {
        let mut changed = x * x;
        changed.scatter(A, 3, y.sin());
        (changed * x).sum()
    }
    gradients_of_gradients_match_finite_differences(x, y) {
        let slope = (x * y).tanh().softmax(B).powi(2).sum().grad(x);
        (slope * slope).sum() * 100.0
    }
}

#[kernel]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

graph! {
    #[max_stages(1)]
    fn edge_slopes(x: f32[N]) -> (f32[N], f32[N], f32[N], f32[N], f32[N]) {
        let written_out = 1.0 / (1.0 + (-x).exp());
        let root = x.max(0.0).sqrt();
        let detached = x * x.detach();
        (sigmoid(x).sum().grad(x), written_out.sum().grad(x), x.abs().sum().grad(x), root.sum().grad(x), detached.sum().grad(x))
    }

    fn ties(x: f32[N]) -> f32[N] {
        x.amax().grad(x)
    }

    fn equal_values(x: f32[N]) -> (f32[N], f32[N]) {
        let (a, b) = (x * 2.0, x * 2.0);
        let loss = (a + 3.0 * b).sum();
        (loss.grad(a), loss.grad(b))
    }

    fn after_an_update(w: &mut f32[N]) -> f32[N] {
        let loss = (w * w).sum();
        *w = 100.0;
        loss.grad(w)
    }

    fn padded(x: f32[N], w: f32[N], ids: i32[N]) -> (f32[N], f32[N]) {
        let loss = (if ids >= 0 { x.gather(N, ids) * w } else { 0.0 }).sum();
        (loss.grad(x), loss.grad(w))
    }

    #[max_stages(3)]
    fn layer_norm_backward(x: f32[R, D], gamma: f32[D], beta: f32[D], dy: f32[R, D]) -> (f32[R, D], f32[D], f32[D]) {
        let loss = (layer_norm(x, gamma, beta, 1e-5) * dy).sum();
        (loss.grad(x), loss.grad(gamma), loss.grad(beta))
    }

    fn cross_entropy(logits: f32[B, V], labels: u32[B]) -> (f32[], f32[B, V]) {
        let loss = -logits.log_softmax(V).gather(V, labels).mean();
        (loss, loss.grad(logits))
    }
}

#[test]
fn slopes_at_the_edges_are_finite() {
    for device in crate::devices() {
        let (function, written_out, abs, root, detached) =
            edge_slopes(&tensor(&device, &[-90.0, 0.0, 4.0], &[3])).unwrap();
        let sigmoid = [0.0, 0.25, 0.017_662_706];
        assert_close(&function, &sigmoid);
        assert_close(&written_out, &sigmoid);
        assert_close(&abs, &[-1.0, 0.0, 1.0]);
        assert_close(&root, &[0.0, 0.0, 0.25]);
        assert_close(&detached, &[-90.0, 0.0, 4.0]);
    }
}

#[test]
fn ties_share_the_gradient_of_a_maximum() {
    for device in crate::devices() {
        assert_close(
            &ties(&tensor(&device, &[2.0, 1.0, 2.0, 2.0, 2.0], &[5])).unwrap(),
            &[0.25, 0.0, 0.25, 0.25, 0.25],
        );
    }
}

#[test]
fn a_gradient_is_for_the_value_that_was_named_and_read() {
    for device in crate::devices() {
        let mut x = tensor(&device, &[1.0, -3.0], &[2]);
        let (da, db) = equal_values(&x).unwrap();
        assert_eq!((download(&da), download(&db)), (vec![1.0; 2], vec![3.0; 2]));
        assert_close(&after_an_update(&mut x).unwrap(), &[2.0, -6.0]);
        assert_close(&x, &[100.0; 2]);
    }
}

#[test]
fn an_untaken_branch_has_no_gradient_and_no_fault() {
    for device in crate::devices() {
        let (x, w) = (tensor(&device, &[1.0, 2.0, 3.0], &[3]), tensor(&device, &[10.0, 20.0, 40.0], &[3]));
        let (dx, dw) = padded(&x, &w, &tensor(&device, &[2, -1, 2], &[3])).unwrap();
        assert_close(&dx, &[0.0, 0.0, 50.0]);
        assert_close(&dw, &[3.0, 0.0, 3.0]);
    }
}

#[test]
fn layer_norms_three_gradients_match_finite_differences() {
    let [rows, len] = [7, 12];
    let (inputs, dy) = (noise(1, (rows + 2) * len), noise(2, rows * len));
    let loss = |at: usize, step: f64| {
        let mut inputs = inputs.clone();
        inputs[at] += step;
        let y = layer_norm_f64(&inputs[..rows * len], &inputs[rows * len..][..len], &inputs[(rows + 1) * len..], 1e-5);
        sum(y.len(), |at| y[at] * dy[at])
    };
    let expected = table([inputs.len()], |[at]| (loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6);
    for device in crate::devices() {
        let x = upload(&device, &inputs[..rows * len], &[rows, len]);
        let [gamma, beta] = [rows, rows + 1].map(|row| upload(&device, &inputs[row * len..][..len], &[len]));
        let (dx, dgamma, dbeta) = layer_norm_backward(&x, &gamma, &beta, &upload(&device, &dy, &[rows, len])).unwrap();
        assert_within(&[dx, dgamma, dbeta].iter().flat_map(download).collect::<Vec<_>>(), &expected, 2e-5);
    }
}

#[test]
fn cross_entropys_gradient_is_the_softmax_less_the_label() {
    for device in crate::devices() {
        let ((x, logits), labels) = (random(&device, 1, &[3, 10]), [7, 0, 7]);
        let (loss, slopes) = cross_entropy(&logits, &tensor(&device, &labels, &[3])).unwrap();
        let probability = |b: usize, v: usize| softmax(&x[b * 10..][..10])[v];
        assert_close(&loss, &[-sum(3, |b| probability(b, labels[b] as usize).ln()) / 3.0]);
        assert_close(&slopes, &table([3, 10], |[b, v]| (probability(b, v) - f64::from(labels[b] as usize == v)) / 3.0));
    }
}
