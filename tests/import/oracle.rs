//! Runs each kernel on every device, and compares it with the original text as NVRTC compiles it, if there is a CUDA device.

use kernova::prelude::*;
use kernova::{CudaKernel, Error, KernelArgument, Result};

kernova::include_cuda!("tests/import/kernels/layers.cu");
kernova::include_cuda!("tests/import/kernels/science.cu");
kernova::include_cuda!("tests/import/kernels/warps.cu");
kernova::include_cuda!("tests/import/kernels/language.cu");

const TEXTS: [&str; 5] = [
    include_str!("kernels/common.cuh"),
    include_str!("kernels/layers.cu"),
    include_str!("kernels/science.cu"),
    include_str!("kernels/warps.cu"),
    include_str!("kernels/language.cu"),
];

fn ints(len: usize) -> Vec<i32> {
    (0..len as u32).map(|at| (((at + len as u32).wrapping_mul(0x9E37_79B9) >> 12) % 101) as i32).collect()
}

/// Sixty-fourths between -1 and 1.
fn floats(len: usize) -> Vec<f32> {
    ints(len).into_iter().map(|number| (number - 50) as f32 / 64.0).collect()
}

fn mapped<T>(len: usize, map: impl Fn(i32) -> T) -> Vec<T> {
    ints(len).into_iter().map(map).collect()
}

/// All the numbers of a tensor of any type. Only floats have a point.
fn numbers<T: Element + std::fmt::Debug>(tensor: &Tensor<T>) -> Result<Vec<String>> {
    let text = format!("{:?}", tensor.to_vec()?);
    Ok(text.split(['[', ']', ',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect())
}

fn agree(found: &str, expected: &str) -> bool {
    let floats = found.parse::<f64>().ok().zip(expected.parse::<f64>().ok()).filter(|_| expected.contains(['.', 'e']));
    found == expected
        || floats.is_some_and(|(found, expected)| (found - expected).abs() <= 2e-5 * expected.abs().max(1.0))
}

/// `run` launches the original if it is given one.
fn compare(entry: &str, run: impl Fn(&Device, Option<&CudaKernel>) -> Result<Vec<String>>) {
    let sanitized = run(&Device::open("sanitizer").unwrap(), None).unwrap();
    let expected = crate::devices::device("cuda").map_or(sanitized.clone(), |device| {
        let source = TEXTS.concat().replace("#include \"common.cuh\"", "").replace("#pragma once", "");
        run(&device, Some(&CudaKernel::compile(&device, &source, entry).unwrap())).unwrap()
    });
    let results = crate::devices().filter_map(|device| match run(&device, None) {
        Err(Error::Unsupported { .. }) if !device.info().features.f64 => None,
        result => Some(result.unwrap()),
    });
    for found in results.chain([sanitized]) {
        assert_eq!(found.len(), expected.len());
        for (at, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert!(agree(found, expected), "number {at} is {found}, not {expected}");
        }
    }
}

/// What becomes of an argument that is read, written or passed by value.
macro_rules! argument {
    (upload val $device:ident $value:expr) => {
        $value
    };
    (upload $kind:ident $device:ident $value:expr) => {
        Tensor::from_slice($device, &$value, [$value.len()])?
    };
    (ours val $name:ident) => {
        $name
    };
    (ours read $name:ident) => {
        &$name
    };
    (ours write $name:ident) => {
        &mut $name
    };
    (theirs val $name:ident) => {
        KernelArgument::value(&$name)
    };
    (theirs read $name:ident) => {
        KernelArgument::input(&$name)
    };
    (theirs write $name:ident) => {
        KernelArgument::output(&mut $name)
    };
    (result write $name:ident) => {
        numbers(&$name)?
    };
    (result $kind:ident $name:ident) => {
        Vec::new()
    };
}

macro_rules! cases {
    ($($test:ident: $kernel:ident $(as $entry:literal)? <$x:literal, $y:literal $(; $shared:literal)? $(, $more:tt)*> $grid:tt
        ($($kind:ident $name:ident = $value:expr),*);)*) => {$(
        #[test]
        fn $test() {
            compare([$($entry,)? stringify!($kernel)][0], |device, original| {
                $(#[allow(unused_mut)] let mut $name = argument!(upload $kind device $value);)*
                match original {
                    // SAFETY: the translated kernel, which checks its accesses, has run with these arguments.
                    Some(kernel) => unsafe { kernel.launch($grid, [$x, $y, 1], [$($shared,)? 0][0], &[$(argument!(theirs $kind $name)),*]) }?,
                    None => $kernel::<$x, $y, 1 $(, $shared)? $(, $more)*>($grid, $(argument!(ours $kind $name)),*)?,
                }
                Ok([$(argument!(result $kind $name)),*].concat())
            });
        }
    )*};
}

cases! {
    vectors_add: vector_add<64, 1> [3, 1, 1] (read a = floats(150), read b = floats(151), write c = floats(160), val n = 150);
    a_naive_matmul: naive_matmul<8, 4> [2, 3, 1]
        (read a = floats(70), read b = floats(91), write c = floats(130), val m = 10, val n = 13, val k = 7);
    a_tiled_matmul: tiled_matmul<8, 8> [2, 2, 1]
        (read a = floats(190), read b = floats(247), write c = floats(130), val m = 10, val n = 13, val k = 19);
    a_matmul_with_a_template_of_integers: blocked_matmul as "_Z14blocked_matmulILi8ELi2ELb1EEvPKfS1_Pfi" <4, 4, 8, 2, true> [2, 2, 1]
        (read a = floats(256), read b = floats(257), write c = floats(258), val n = 16);
    activations_in_a_switch: activations<32, 1> [2, 1, 1] (read x = floats(200), write y = floats(200), val n = 200);
    a_direct_convolution: convolve<4, 4> [2, 2, 2]
        (read x = floats(126), read w = floats(54), write y = floats(84), val c = 3, val height = 6, val width = 7, val size = 3);
    a_dense_layer: dense_forward<8, 1> [3, 1, 1]
        (read x = floats(27), read w = floats(45), read bias = floats(5), write y = floats(15), val inputs = 9, val outputs = 5);
    a_dense_layers_gradients: dense_backward<16, 1> [3, 1, 1]
        (read x = floats(27), read w = floats(45), read dy = floats(15), write dx = floats(27), write dw = floats(45),
         write db = floats(5), val inputs = 9, val outputs = 5);
    sgd_through_a_reference: sgd<32, 1> [2, 1, 1]
        (write w = floats(100), read g = floats(101), write v = floats(102), val rate = 0.1f32, val momentum = 0.9f32, val n = 100u32);
    an_adam_step: adam<32, 1> [2, 1, 1]
        (write w = floats(100), read g = floats(101), write m = floats(102), write v = floats(103), val rate = 0.01f32, val step = 300, val n = 100);
    pooling_with_its_choices: max_pool<5, 1> [3, 1, 1] (read x = floats(60), write y = floats(15), write chosen = ints(15), val width = 10);
    loads_of_four: scale_fours<8, 1> [1, 1, 1] (read x = floats(84), write y = floats(84), val by = 3.0f32, val n = 83);

    a_sum_by_shuffles: shuffle_sum<96, 1> [2, 1, 1] (read x = floats(500), write total = floats(1), val n = 500);
    warps_that_return_before_others_shuffle: warp_softmax<64, 1> [2, 1, 1]
        (read x = floats(150), write y = floats(151), val rows = 3, val width = 50);
    warps_that_loop_by_themselves: rows_by_warps<96, 1> [1, 1, 1] (read x = floats(320), write sums = floats(10), val rows = 10);
    ballots_and_counts: votes<64, 1> [1, 1, 1] (read x = ints(64), write out = [0u32; 192]);
    references_and_repeated_calls_in_a_warps_branch: one_warp_only<64, 1> [1, 1, 1] (write x = ints(32));
    shuffles_within_segments: segmented_scan<64, 1> [1, 1, 1] (write x = ints(64));
    a_scan_in_dynamic_shared_memory: block_scan<32, 1; 256> [1, 1, 1] (read x = ints(32), write y = ints(33));
    a_bitonic_sort: bitonic_sort<64, 1> [1, 1, 1] (write keys = ints(64));
    a_histogram: histogram<32, 1> [3, 1, 1] (read bytes = mapped(400, |x| (x * 5) as u8), write counts = [1u32; 16], val n = 400);
    atomics_of_every_kind: extremes<32, 1> [1, 1, 1] (read x = floats(32), write peak = [0.0f32], write least = [0], write counter = [3u32; 2]);
    a_transpose: transpose<8, 8> [2, 2, 1] (read x = floats(256), write y = floats(257), val side = 16);
    a_template_for_floats: tree_sum as "_Z8tree_sumIfLj32EEvPKT_PS0_S0_i" <32, 1; 256, f32, 32> [3, 1, 1]
        (read x = floats(70), write sums = floats(3), val scale = 7.0f32, val n = 70);
    a_template_for_integers: tree_sum as "_Z8tree_sumIiLj32EEvPKT_PS0_S0_i" <32, 1; 256, i32, 32> [3, 1, 1]
        (read x = ints(70), write sums = ints(3), val scale = 7, val n = 70);

    a_blur_with_a_table: blur<4, 4> [3, 2, 1]
        (read image = mapped(70, |x| (x * 2) as u8), write blurred = [0u8; 70], val width = 10, val height = 7);
    a_stencil_of_doubles: jacobi<4, 4> [3, 3, 1] (val n = 10, read a = mapped(100, f64::from), write b = [0.5f64; 100]);
    indices_of_64_bits: atax<8, 1> [2, 1, 1] (read a = floats(144), read x = floats(12), write product = floats(13), val n = 12u64);
    vectors_with_operators: bodies<16, 1> [2, 1, 1]
        (read positions = floats(128).as_chunks::<4>().0, write pulls = [[0.0f32; 3]; 32], val n = 32);
    structs_behind_pointers: particles<32, 1> [1, 1, 1] (read starts = floats(32), write ends = floats(33), val low = -0.5f32, val high = 0.75f32);
    a_step_of_a_search: frontier<32, 1> [1, 1, 1]
        (read edges = ints(60), read is_open = Vec::from_iter((0..30).map(|at| at % 3 == 0)), write depths = [0; 30], write goes_on = [false], val n = 30);
    dynamic_programming: pathfinder<32, 1> [1, 1, 1] (read wall = ints(192), write costs = ints(32), val rows = 6);
    a_loop_that_tests_last: mandelbrot<24, 1> [4, 1, 1] (write counts = [0i16; 96], val limit = 9);
    math_in_both_precisions: black_scholes<32, 1> [1, 1, 1] (read x = floats(32), write prices = floats(33));
    promotions_and_effects: conversions<64, 1> [1, 1, 1] (read x = ints(64), write out = ints(768));
    loops_over_arrays: ranges<32, 1> [1, 1, 1] (read x = floats(32), write y = floats(33));
    accesses_with_cache_hints: hinted<8, 1> [1, 1, 1] (read x = floats(32), write y = floats(64));
    variables_as_smaller_numbers: puns<8, 1> [1, 1, 1] (read x = floats(32), write out = ints(64));
    bytes_as_words: pack_bytes<8, 1> [1, 1, 1] (read bytes = mapped(32, |x| (x * 7) as u8), write swapped = [0u8; 32]);

    namespaces_enums_and_directives: names<1, 1> [1, 1, 1] (read x = [0, 1, 2, 3, 4, 5], write out = [0; 32]);
    overloads_references_and_pointers_to_fields: calls<1, 1> [1, 1, 1] (read x = [0, 1, 2, 3, 4, 5], write out = [0; 32]);
    loops_and_the_order_of_effects: order<1, 1> [1, 1, 1] (read x = [0, 1, 2, 3, 4, 5], write out = [0; 32]);
    atomics_on_vectors: add_to_vectors<8, 1> [1, 1, 1] (write forces = [[0.5f32; 3]; 3]);
}
