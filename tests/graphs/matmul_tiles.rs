//! Each tiling of a matmul, in each layout and at the sizes that choose it.
//!
//! The data are eighths, so every sum is exact in any order, and results must equal the rounded reference.

use kernova::prelude::*;

use crate::child;
use crate::data::*;
use crate::devices::{device, with_baseline};
use crate::matmul::matmul;

graph! {
    #[max_stages(1)]
    fn dense<T: Float>(x: T[Batch, M, K], w: T[Batch, N, K], bias: T[N]) -> T[Batch, M, N] {
        ((x * w).sum(K) + bias).max(0.0)
    }

    #[max_stages(1)]
    fn widened(a: bf16[K, M], b: bf16[K, N], residual: f32[N, M]) -> f32[N, M] {
        (a * b).sum(K) as f32 + residual
    }

    #[max_stages(1)]
    fn gram(x: f16[K, M]) -> f32[M, N] {
        (x * x.rename(M, N)).sum(K) as f32
    }

    #[max_stages(1)]
    fn rounded_producer(a: f32[K, M], b: f16[N, K]) -> f32[M, N] {
        (((a + 0.0001) as f16) * b).sum(K) as f32
    }

    #[max_stages(1)]
    fn exact_producer(a: f16[K, M], b: f16[N, K]) -> f32[M, N] {
        ((a + 0.000244140625) * b).sum(K) as f32
    }

    #[max_stages(1)]
    fn looked_up(table: f16[V, K], ids: u32[M], b: f16[K, N]) -> f32[M, N] {
        (table.gather(V, ids) * b).sum(K) as f32
    }

    #[max_stages(1)]
    fn slide<T: Float>(x: T[B, Ci, L], w: T[Co, Ci, Tap]) -> T[B, Co, Place] {
        let Place = dim(L.len());
        let at = Place.index() + Tap.index() - 1;
        let windows = if at < L.len() { x.gather(L, at) } else { 0.0 };
        (windows * w).sum(Ci, Tap)
    }

    fn wrapping(a: u32[M, K], b: u32[K, N]) -> u32[M, N] {
        (a * b).sum(K)
    }
}

/// Rows, depth and columns: whole vectors, each size ragged in turn, several tiles, a split depth, no
/// depth, and one row.
const SIZES: [[usize; 3]; 9] = [
    [24, 40, 16],
    [13, 72, 24],
    [16, 21, 40],
    [40, 32, 11],
    [136, 296, 144],
    [16, 2088, 24],
    [9, 2055, 10],
    [16, 0, 16],
    [1, 264, 72],
];
/// Large tiles need dozens of groups. The last ribbon of tiles is short, and the last tiles are partial.
const LARGE: [usize; 3] = [1140, 20, 636];

/// Compares every element, or an odd stride of a large matmul's.
#[track_caller]
fn check<T: Float>(found: kernova::Result<Tensor<T>>, [m, k, n]: [usize; 3], element: impl Fn(usize, usize) -> f64) {
    let found = found.unwrap().to_vec().unwrap();
    assert_eq!(found.len(), m * n);
    for at in (0..m * n).step_by((m * n * k / 3_000_000) | 1) {
        let expected = T::from_f64(element(at / n, at % n)).to_f64();
        assert_eq!(found[at].to_f64(), expected, "at {:?} for sizes {:?}", [at / n, at % n], [m, k, n]);
    }
}

fn check_matmul<T: Float>(device: &Device, sizes @ [m, k, n]: [usize; 3]) {
    let (a, b) = (eighths::<T>(device, 1, &[m, k]), eighths::<T>(device, 2, &[k, n]));
    check(matmul(&a.1, &b.1), sizes, |i, j| sum(k, |at| a.0[i * k + at] * b.0[at * n + j]));
}

fn check_dense<T: Float>(device: &Device, batches: usize, [m, k, n]: [usize; 3]) {
    let (x, w) = (eighths::<T>(device, 3, &[batches, m, k]), eighths::<T>(device, 4, &[batches, n, k]));
    let bias = eighths::<T>(device, 5, &[n]);
    check(dense(&x.1, &w.1, &bias.1), [batches * m, k, n], |i, j| {
        (sum(k, |at| x.0[i * k + at] * w.0[(i / m * n + j) * k + at]) + bias.0[j]).max(0.0)
    });
}

fn check_widened(device: &Device, [m, k, n]: [usize; 3]) {
    let (a, b, residual) = (eighths(device, 6, &[k, m]), eighths(device, 7, &[k, n]), eighths(device, 8, &[n, m]));
    check(widened(&a.1, &b.1, &residual.1), [n, k, m], |j, i| {
        sum(k, |at| a.0[at * m + i] * b.0[at * n + j]) + residual.0[j * m + i]
    });
}

fn check_slide<T: Float>(device: &Device, [batches, inputs, outputs, len]: [usize; 4]) {
    let (x, w) = (eighths::<T>(device, 9, &[batches, inputs, len]), eighths::<T>(device, 10, &[outputs, inputs, 3]));
    check(slide(&x.1, &w.1), [batches * outputs, 3 * inputs, len], |line, place| {
        sum(3 * inputs, |tap| {
            let (at, plane) = ((place + tap % 3).wrapping_sub(1), line / outputs * inputs + tap / 3);
            if at < len { x.0[plane * len + at] * w.0[line % outputs * 3 * inputs + tap] } else { 0.0 }
        })
    });
}

#[test]
fn half_precision_matmuls_match_in_every_layout() {
    for device in crate::devices() {
        for sizes @ [m, k, _] in SIZES {
            check_matmul::<f16>(&device, sizes);
            check_dense::<bf16>(&device, 2, sizes);
            check_widened(&device, sizes);
            let x = eighths(&device, 1, &[k, m]);
            check(gram(&x.1), [m, k, m], |i, j| sum(k, |at| x.0[at * m + i] * x.0[at * m + j]));
        }
    }
}

#[test]
fn matmuls_of_wider_floats_match() {
    for device in with_baseline() {
        for sizes in SIZES {
            check_dense::<f32>(&device, 2, sizes);
            if device.info().features.f64 {
                check_matmul::<f64>(&device, sizes);
            }
        }
    }
}

#[test]
fn large_matmuls_match_in_every_layout() {
    for device in with_baseline().filter(|device| device.info().id != "cpu") {
        check_matmul::<f32>(&device, LARGE);
        check_widened(&device, LARGE);
        check_dense::<f32>(&device, 25, [120, 12, 228]);
        check_slide::<f32>(&device, [31, 4, 100, 196]);
    }
}

#[test]
fn large_tiles_split_their_depth() {
    // Hundreds of millions of products would take an unoptimised CPU too long.
    for device in ["cuda", "wgpu"].into_iter().filter_map(device) {
        check_dense::<f32>(&device, 24, [68, 1028, 68]);
    }
}

#[test]
fn large_matmuls_of_integers_wrap() {
    let [m, k, n] = LARGE;
    let numbers = |len: usize, seed: u32| (0..len as u32).map(|at| at.wrapping_mul(seed)).collect::<Vec<_>>();
    let (a, b) = (numbers(m * k, 0x9E37_79B9), numbers(k * n, 0x85EB_CA6B));
    for device in ["cuda", "wgpu"].into_iter().filter_map(device) {
        let found = wrapping(&tensor(&device, &a, &[m, k]), &tensor(&device, &b, &[k, n])).unwrap().to_vec().unwrap();
        for at in (0..m * n).step_by(7) {
            let terms = (0..k).map(|depth| a[at / n * k + depth].wrapping_mul(b[depth * n + at % n]));
            assert_eq!(found[at], terms.fold(0, u32::wrapping_add), "at {at}");
        }
    }
}

#[test]
fn factors_at_unaligned_addresses_match() {
    for device in crate::devices() {
        let sizes @ [m, k, n] = SIZES[0];
        let (a, b) = (eighths::<f16>(&device, 1, &[1 + m * k]), eighths::<f16>(&device, 2, &[k, n]));
        let shifted = a.1.view(1..).unwrap().reshape([m, k]).unwrap();
        check(matmul(&shifted, &b.1), sizes, |i, j| sum(k, |at| a.0[1 + i * k + at] * b.0[at * n + j]));
    }
}

#[test]
fn half_precision_convolutions_match() {
    for device in crate::devices() {
        check_slide::<f16>(&device, [3, 16, 24, 56]);
        check_slide::<f16>(&device, [2, 5, 9, 71]);
    }
}

#[test]
fn a_factor_is_rounded_only_where_the_graph_says_so() {
    assert!(kernova::cuda_source!(rounded_producer).contains("mma.sync"));
    assert!(!kernova::cuda_source!(exact_producer).contains("mma.sync"));
    assert!(!kernova::cuda_source!(matmul::<f32>).contains("mma.sync"));
    for device in crate::devices() {
        for sizes @ [m, k, n] in [SIZES[0], SIZES[2]] {
            let (a, b) = (eighths::<f16>(&device, 1, &[k, m]), eighths(&device, 2, &[n, k]));
            let product = |i: usize, j: usize, producer: &dyn Fn(f64) -> f64| {
                sum(k, |at| producer(a.0[at * m + i]) * b.0[j * k + at])
            };
            check(exact_producer(&a.1, &b.1), sizes, |i, j| product(i, j, &|a| a + 0.5f64.powi(12)));
            let rounded = table([m, n], |[i, j]| product(i, j, &|a| f16::from_f64(a + 0.0001).to_f64()));
            let found = rounded_producer(&upload(&device, &a.0, &[k, m]), &b.1).unwrap();
            assert_within(&download(&found), &rounded, 1e-5);
        }
    }
}

#[test]
fn a_bad_id_in_a_factor_faults_and_a_good_one_is_followed() {
    for device in crate::devices() {
        let sizes @ [m, k, n] = SIZES[0];
        let (rows, b) = (eighths(&device, 1, &[7, k]), eighths(&device, 2, &[k, n]));
        let mut ids: Vec<u32> = (0..m as u32).map(|at| at * 3 % 7).collect();
        let run = |ids: &[u32]| looked_up(&rows.1, &tensor(&device, ids, &[m]), &b.1);
        check(run(&ids), sizes, |i, j| sum(k, |at| rows.0[ids[i] as usize * k + at] * b.0[at * n + j]));
        ids[5] = 7;
        let error = run(&ids).and_then(|found| found.to_vec()).unwrap_err().to_string();
        assert!(error.contains("the len is 7 but the index is 7"), "{error}");
    }
}

/// The emulator takes its architecture from the environment, so this needs a process of its own.
#[test]
fn half_precision_matmuls_match_in_warpgroups() {
    let Some(device) = device("cuda") else { return };
    if std::env::var_os("KERNOVA_CUDA_EMULATED").is_some() && child::role().is_none() {
        child::run("sm_90", &[("KERNOVA_EMULATOR_SM", &"90"), ("KERNOVA_TEST_DEVICES", &"cuda")]);
        return;
    }
    if child::role().is_some() {
        half_precision_matmuls_match_in_every_layout();
        half_precision_convolutions_match();
        a_bad_id_in_a_factor_faults_and_a_good_one_is_followed();
    }
    for (max_registers, debug_info) in [(Some(64), false), (None, true)] {
        let mut options = kernova::Options::default();
        (options.max_registers, options.debug_info, options.disk_cache) = (max_registers, debug_info, None);
        check_matmul::<f16>(&Device::open_with("cuda", &options).unwrap(), SIZES[0]);
    }
    // Wide tiles need to be many, and deep. The last of them are partial each way.
    let wide = [1032, 520, 1816];
    check_dense::<f16>(&device, 1, wide);
    check_widened(&device, wide);
}

#[cfg(feature = "cuda")]
#[test]
fn exported_source_has_no_kernel_that_its_target_cannot_run() {
    use kernova::cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
    let Some(_) = device("cuda") else { return };
    let source = kernova::cuda_source!(rounded_producer);
    let compile = |options: &[&str]| {
        let options =
            CompileOptions { options: options.iter().map(|&flag| flag.into()).collect(), ..Default::default() };
        compile_ptx_with_opts(source, options).map(|ptx| ptx.to_src()).map_err(|error| error.to_string())
    };
    assert!(compile(&["-arch=compute_75"]).unwrap_err().contains("need compute capability 8.0"));
    let kernels = |options| compile(options).unwrap().matches(".entry ").count();
    let counts =
        [&["-arch=compute_75", "-DKERNOVA_NO_TENSOR_CORES"][..], &["-arch=compute_80"], &["-arch=compute_90a"]]
            .map(kernels);
    assert!(
        counts[0] < counts[1] && counts[1] < counts[2] && counts[2] == source.matches("__global__").count(),
        "{counts:?}"
    );
}

#[test]
fn an_older_target_than_the_gpu_gets_only_its_own_instructions() {
    let Some(capability) = device("cuda").and_then(|device| device.info().compute_capability) else { return };
    for (target, least) in [("compute_75", (7, 5)), ("compute_80", (8, 0))] {
        let mut options = kernova::Options::default();
        (options.architecture, options.disk_cache) = (Some(target.into()), None);
        if capability >= least {
            let device = Device::open_with("cuda", &options).unwrap();
            [SIZES[2], SIZES[4]].into_iter().for_each(|sizes| check_matmul::<f16>(&device, sizes));
        }
    }
}
