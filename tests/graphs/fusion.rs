//! What the planner fuses, stores and drops.

use kernova::prelude::*;

use crate::data::*;

#[kernel]
fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
}

graph! {
    #[max_stages(1)]
    fn bias_gelu_residual(x: f32[.., D], bias: f32[D], residual: f32[.., D]) -> f32[.., D] {
        gelu(x + bias) + residual
    }

    #[max_stages(1)]
    fn gated_rms_norm(gate: f32[R, D], up: f32[R, D], scale: f32[D]) -> f32[R, D] {
        let x = crate::api::swish(gate) * up;
        x / ((x * x).mean(D) + 1e-6).sqrt() * scale
    }

    #[max_stages(1)]
    fn dead_and_repeated_work(x: f32[R, C]) -> f32[R] {
        let _unused = x.sum(R).softmax(C);
        x.exp().sum(C) + x.exp().sum(C)
    }

    fn both_ways(x: f32[R, C]) -> f32[R, C] {
        let rows = x.sum(C);
        let columns = (x / rows).amax(R);
        x - columns
    }

    #[max_stages(1)]
    fn twelve_inputs(
        a: f32[N], b: f32[N], c: f32[N], d: f32[N], e: f32[N], f: f32[N],
        g: f32[N], h: f32[N], i: f32[N], j: f32[N], k: f32[N], l: f32[N],
    ) -> f32[N] {
        a + b + c + d + e + f + g + h + i + j + k - l
    }

    fn nine_results(x: f32[N]) -> (f32[N], f32[N], f32[N], f32[N], f32[N], f32[N], f32[N], f32[N], f32[N]) {
        (x, x, x * 2.0, x * 3.0, x * 4.0, x * 5.0, x * 6.0, x * 7.0, x * 8.0)
    }

    fn smooth(x: f32[N]) -> f32[N] {
        let (left, right) = (N.index().max(1) - 1, (N.index() + 1).min(N.len() - 1));
        (x.gather(N, left) + x + x.gather(N, right)) / 3.0
    }

    fn smooth_nine_times(x: f32[N]) -> f32[N] {
        smooth(smooth(smooth(smooth(smooth(smooth(smooth(smooth(smooth(x)))))))))
    }

    fn turns(x: f32[R, C]) -> f32[R, C] {
        x.softmax(R).softmax(C).softmax(R).softmax(C)
    }
}

#[test]
fn element_wise_work_and_chained_reductions_are_one_launch() {
    for device in crate::devices() {
        for shape @ [rows, len] in [[3, 7], [5, 1028]] {
            let [a, b, scale] = [&shape[..], &shape, &[len]].map(|shape| random(&device, shape.len() as u64, shape));
            let launches = device.stats().launches;
            let gelu =
                |x: f64| 0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh());
            let expected = table(shape, |[r, d]| gelu(a.0[r * len + d] + scale.0[d]) + b.0[r * len + d]);
            assert_close(&bias_gelu_residual(&a.1, &scale.1, &b.1).unwrap(), &expected);
            let x = table([rows * len], |[at]| crate::api::swish_f64(a.0[at]) * b.0[at]);
            let norms = table([rows], |[r]| (sum(len, |d| x[r * len + d].powi(2)) / len as f64 + 1e-6).sqrt());
            assert_close(
                &gated_rms_norm(&a.1, &b.1, &scale.1).unwrap(),
                &table(shape, |[r, d]| x[r * len + d] / norms[r] * scale.0[d]),
            );
            assert_close(
                &dead_and_repeated_work(&a.1).unwrap(),
                &table([rows], |[r]| 2.0 * sum(len, |d| a.0[r * len + d].exp())),
            );
            assert_eq!(device.stats().launches, launches + 3);
        }
    }
    assert!(kernova::plan!(dead_and_repeated_work).contains("1 reduction over [C]"));
}

#[test]
fn a_plan_explains_each_boundary_in_the_users_names() {
    const PLAN: &str = kernova::plan!(both_ways);
    let expected = "\
both_ways: 2 stages, 1 temporary
new rows: f32[R]
stage 1: 1 reduction over [C] for each of [R]
    reads x
    writes rows
    CPU schedules: lane_per_row, vector_per_row
    GPU schedules: looped_rows
stage 2: 1 reduction over [R] for each of [C]
    reads x, rows
    writes result
    separate because `columns` (the maximum over `R`) runs over [C] reducing [R], but needs `rows` (the sum over `C`) \
from a stage over [R] reducing [C]
    CPU schedules: flat_strips, strips
    GPU schedules: column_reduction
free rows
";
    assert_eq!(PLAN, expected);
    for device in crate::devices() {
        assert_close(&both_ways(&tensor(&device, &[1.0, 3.0, 1.0, 1.0], &[2, 2])).unwrap(), &[0.5, 2.25, 0.5, 0.25]);
    }
}

#[test]
fn more_tensors_than_a_device_can_bind_still_run() {
    for device in crate::devices().chain(crate::devices::baseline()) {
        for len in [5, 8] {
            let inputs: [_; 12] = std::array::from_fn(|at| random(&device, at as u64, &[len]));
            let [a, b, c, d, e, f, g, h, i, j, k, l] = inputs.each_ref().map(|input| &input.1);
            let expected = table([len], |[n]| sum(11, |at| inputs[at].0[n]) - inputs[11].0[n]);
            assert_close(&twelve_inputs(a, b, c, d, e, f, g, h, i, j, k, l).unwrap(), &expected);
            let results: [_; 9] = nine_results(a).unwrap().into();
            for (result, factor) in results.iter().zip([1, 1, 2, 3, 4, 5, 6, 7, 8]) {
                assert_close(result, &table([len], |[n]| inputs[0].0[n] * f64::from(factor)));
            }
        }
    }
}

graph! {
    #[launcher(none)]
    fn sharpen(h: f32[A, B], x: f32[A, B]) -> f32[A, B] { (h.softmax(B) + x).softmax(B) + x }

    fn six_softmaxes(x: f32[A, B]) -> f32[A, B] { sharpen(sharpen(sharpen(x, x), x), x) }

    #[launcher(none)]
    #[max_stages(1)]
    fn six_softmaxes_in_one_stage(x: f32[A, B]) -> f32[A, B] { six_softmaxes(x) }
}

#[test]
fn a_stage_of_many_passes_is_cut_at_one_tensor_unless_that_breaks_a_limit() {
    assert!(kernova::plan!(six_softmaxes).starts_with("six_softmaxes: 2 stages, 1 temporary"));
    assert_eq!(stages(kernova::plan!(six_softmaxes_in_one_stage)), 1);
    for device in crate::devices() {
        let (x, tensor) = random(&device, 1, &[3, 20]);
        let step = |h: Vec<f64>, _| h.chunks(20).flat_map(softmax).zip(&x).map(|(h, x)| h + x).collect();
        assert_close(&six_softmaxes(&tensor).unwrap(), &(0..6).fold(x.clone(), step));
    }
}

#[test]
fn a_chain_of_stencils_is_cut_before_it_explodes() {
    assert!((2..=5).contains(&stages(kernova::plan!(smooth_nine_times))), "{}", kernova::plan!(smooth_nine_times));
    for device in crate::devices() {
        let (mut x, tensor) = random(&device, 1, &[30]);
        for _ in 0..9 {
            x = table([30], |[n]| (x[n.max(1) - 1] + x[n] + x[(n + 1).min(29)]) / 3.0);
        }
        assert_close(&smooth_nine_times(&tensor).unwrap(), &x);
    }
}

#[test]
fn temporaries_return_to_the_pool_and_results_repeat_exactly() {
    for device in crate::devices::pooled() {
        let (_, x) = random(&device, 1, &[50, 70]);
        let (held, first) = (device.stats().bytes_in_use, download(&turns(&x).unwrap()));
        let allocations = device.stats().allocations;
        assert_eq!(download(&turns(&x).unwrap()), first);
        assert_eq!((device.stats().allocations, device.stats().bytes_in_use), (allocations, held));
    }
}

#[test]
fn the_sources_of_a_graph_are_constants() {
    const WGSL: &str = kernova::wgsl_source!(both_ways);
    const CUDA: &str = kernova::cuda_source!(crate::api::layer_norm::<f16>);
    assert!(WGSL.contains("@compute") && WGSL.contains("both_ways"));
    assert!(CUDA.contains("__global__") && CUDA.contains("layer_norm"));
}
