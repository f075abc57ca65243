//! `wgmma`, against a plain product, and with planted mistakes.

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::{DriverError, LaunchConfig};
use half::{bf16, f16};

use crate::counting::count_during;
use crate::failures::check_on;
use crate::harness::{Emulator, compile_for, groups, in_child, noise};

const PRELUDE: &str = r#"
    #define PTX(text) asm volatile(text ";" ::: "memory")
    __device__ u32 shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }
    __device__ u64 start(const void* pointer) { return (shared(pointer) & 0x3ffff) >> 4; }
    template<int N> __device__ void pin(float (&d)[N]) {
        _Pragma("unroll") for (int r = 0; r < N; r++) asm volatile("" : "+f"(d[r]) :: "memory");
    }
    template<int N> __device__ void put(float* y, float (&d)[N]) {
        u32 row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
        _Pragma("unroll") for (int r = 0; r < N; r++) y[(row + r / 2 % 2 * 8) * 2 * N + r / 4 * 8 + column + r % 2] = d[r];
    }"#;

/// Multiplies by the descriptors `a` and `b` into `d`. The predicate `p` holds if `keep` does.
fn wgmma(columns: usize, format: &str, options: &str) -> String {
    let count = columns / 2;
    let names = Vec::from_iter((0..count).map(|at| format!("%{at}"))).join(", ");
    let sums = Vec::from_iter((0..count).map(|at| format!("\"+f\"(d[{at}])"))).join(", ");
    let [a, b, keep] = [count, count + 1, count + 2];
    format!(
        r#"asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{keep}, 0;\n"
            "wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{format}.{format} {{{names}}}, %{a}, %{b}, {options}; }}"
            : {sums} : "l"(a), "l"(b), "r"(keep));"#
    )
}

/// Small integers keep every sum exact, in any order and format.
fn integers(count: usize) -> Vec<f64> {
    let mut next = noise();
    (0..count).map(|_| (next() % 31) as f64 - 15.0).collect()
}

/// `a` has a row, and `b` a column, in each `depth` values.
fn plain_product(a: &[f64], b: &[f64], depth: usize) -> Vec<f64> {
    let dot = |row: &[f64], column: &[f64]| row.iter().zip(column).map(|(a, b)| a * b).sum();
    a.chunks(depth).flat_map(|row| b.chunks(depth).map(move |column| dot(row, column))).collect()
}

fn widen(values: Vec<f32>) -> Vec<f64> {
    values.into_iter().map(f64::from).collect()
}

/// The elements that each factor has to itself.
const ROOM: usize = 1 << 15;

/// Lays a factor out as the ISA draws it: in atoms of eight lines of `width` bytes, where each 128 bytes swap their
/// pieces in their own way. Gives the descriptor's other fields too.
fn lay_out(values: &[u16], width: usize, transposed: bool) -> (Vec<u16>, u64) {
    let (mut image, per_line) = (vec![u16::MAX; ROOM], width / 2);
    let (along_k, along_rows) = (8 * width, 16 * width);
    for (at, value) in values.iter().enumerate() {
        let (row, k) = (at / 16, at % 16);
        let (atom, line, place) = match transposed {
            false => (row / 8 * along_rows + k / per_line * along_k, row % 8, k % per_line),
            true => (row / per_line * along_rows + k / 8 * along_k, k % 8, row % per_line),
        };
        image[atom / 2 + line * per_line + ((place / 8) ^ (line * width / 128)) * 8 + place % 8] = *value;
    }
    let (leading, stride) = if transposed && width > 16 { (along_rows, along_k) } else { (along_k, along_rows) };
    let mode = [16, 128, 64, 32].iter().position(|known| *known == width).unwrap();
    (image, (leading << 12 | stride << 28 | mode << 62) as u64)
}

/// Runs one product for each N, on sums that start as 1, in every swizzle. `options` are scale-d, -a and -b.
fn check_products(emulator: &Emulator, all_columns: &[usize], format: &str, options: [i32; 3], transposed: [bool; 2]) {
    let ([keep, scale_a, scale_b], [across_a, across_b]) = (options, transposed.map(u8::from));
    let options = format!("{keep}, {scale_a}, {scale_b}, {across_a}, {across_b}");
    let mut body = format!(
        "extern __shared__ __align__(1024) uint4 s[];
        for (u32 at = i; at < {ROOM} / 4; at += 128) s[at] = ((const uint4*)x)[at + 1];
        PTX(\"fence.proxy.async\");
        __syncthreads();
        u64 a = start(s) | ((const u64*)x)[0], b = start(s + {ROOM} / 8) | ((const u64*)x)[1];
        u32 keep = 0;"
    );
    for columns in all_columns {
        body += &format!(
            r#"{{ float d[{columns} / 2];
            _Pragma("unroll") for (float& sum : d) sum = 1;
            PTX("wgmma.fence.sync.aligned");
            {}
            PTX("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0");
            pin(d); put(y, d); y += 64 * {columns}; }}"#,
            wgmma(*columns, format, &options)
        );
    }
    let values = integers((64 + 256) * 16);
    let encode = |x: &f64| if format == "f16" { f16::from_f64(*x).to_bits() } else { bf16::from_f64(*x).to_bits() };
    let bits = Vec::from_iter(values.iter().map(encode));
    let products = all_columns.iter().flat_map(|n| plain_product(&values[..1024], &values[1024..][..16 * n], 16));
    let wanted = Vec::from_iter(products.map(|sum| f64::from(keep) + f64::from(scale_a * scale_b) * sum));
    let function = emulator.load(compile_for("90a", "u16", "float", PRELUDE, &body)).unwrap();
    let config = LaunchConfig { shared_mem_bytes: 4 * ROOM as u32, ..groups(1, 128) };
    function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 4 * ROOM as i32).unwrap();
    for width in [16, 32, 64, 128] {
        let (a, b) = (lay_out(&bits[..1024], width, transposed[0]), lay_out(&bits[1024..], width, transposed[1]));
        let fields = [a.1, b.1].into_iter().flat_map(|fields| [0, 16, 32, 48].map(|shift| (fields >> shift) as u16));
        let x = Vec::from_iter(fields.chain(a.0).chain(b.0));
        let found = widen(emulator.launch(&function, config, &x, wanted.len()).unwrap());
        assert!(found == wanted, "{format} with {options}, in lines of {width} bytes");
    }
}

#[test]
fn every_shape_matches_a_plain_product() {
    let columns = Vec::from_iter((8..=256).step_by(8));
    in_child("90", |emulator| check_products(emulator, &columns, "f16", [1, 1, 1], [false, true]));
}

#[test]
fn every_layout_format_and_scale_matches_a_plain_product() {
    in_child("90", |emulator| {
        check_products(emulator, &[136], "bf16", [1, 1, 1], [false, false]);
        check_products(emulator, &[136], "f16", [0, -1, 1], [true, false]);
        check_products(emulator, &[136], "bf16", [1, -1, -1], [true, true]);
        check_products(emulator, &[136], "f16", [1, 1, -1], [false, false]);
    });
}

const SIDE: usize = 128;
const DEPTH: usize = 320;

/// Two warpgroups multiply a row-major 128 × 320 by a row-major 320 × 128, through three stages of 64 along K. One
/// turn's products run on while the next turn's copies arrive. A static variable lies before the stages.
const PIPELINE: &str = r#"
    __shared__ volatile u32 before[3];
    extern __shared__ __align__(1024) u16 stages[][2][8192];
    u32 t = threadIdx.x;
    auto copy = [](u16* to, const u16* from) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared(to)), "l"(from) : "memory");
    };
    auto fill = [&](u32 turn) {
        for (u32 at = t; at < 1024; at += 256) {
            u32 line = at / 8, piece = at % 8, place = line * 64 + (piece ^ line % 8) * 8;
            copy(&stages[turn % 3][0][place], x + line * 320 + turn * 64 + piece * 8);
            copy(&stages[turn % 3][1][place], x + (320 + turn * 64 + line % 64) * 128 + line / 64 * 64 + piece * 8);
        }
        PTX("cp.async.commit_group");
    };
    before[t % 3] = 0;
    float d[64];
    _Pragma("unroll") for (float& sum : d) sum = 7;
    fill(0);
    _Pragma("unroll 1") for (u32 turn = 0; turn < 5; turn++) {
        PTX("cp.async.wait_group 0");
        PTX("fence.proxy.async.shared::cta"); __syncthreads();
        PTX("wgmma.fence.sync.aligned");
        _Pragma("unroll") for (u32 step = 0; step < 4; step++) {
            u64 fields = 512ull << 16 | 64ull << 32 | 1ull << 62;
            u64 a = fields | start(&stages[turn % 3][0][t / 128 * 4096 + step * 16]);
            u64 b = fields | start(&stages[turn % 3][1][step * 1024]);
            u32 keep = turn + step;
            PRODUCT
        }
        PTX("wgmma.commit_group.sync.aligned");
        if (turn < 4) fill(turn + 1);
        PTX("wgmma.wait_group.sync.aligned 1");
    }
    PTX("wgmma.wait_group.sync.aligned 0"); pin(d); put(y, d);"#;

/// Runs two groups of the pipeline, after one change to its text.
fn pipeline(emulator: &Emulator, target: &str, threads: u32, [old, new]: [&str; 2]) -> Result<(), DriverError> {
    let body = PIPELINE.replace("PRODUCT", &format!("{{ {} }}", wgmma(SIDE, "f16", "p, 1, 1, 0, 1")));
    assert!(body.contains(old), "the pipeline has no `{old}`");
    let function = emulator.load(compile_for(target, "u16", "float", PRELUDE, &body.replace(old, new)))?;
    function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 96 << 10)?;
    let values = integers(2 * SIDE * DEPTH);
    let (a, b) = values.split_at(SIDE * DEPTH);
    let rows_of_b = (0..SIDE * DEPTH).map(|at| &b[at % SIDE * DEPTH + at / SIDE]);
    let x = Vec::from_iter(a.iter().chain(rows_of_b).map(|x| f16::from_f64(*x).to_bits()));
    let config = LaunchConfig { shared_mem_bytes: 96 << 10, ..groups(2, threads) };
    assert!(widen(emulator.launch(&function, config, &x, SIDE * SIDE)?) == plain_product(a, b, DEPTH));
    Ok(())
}

const UNCHANGED: [&str; 2] = [""; 2];

#[test]
fn a_pipeline_matches_a_plain_product_and_has_no_bank_conflicts() {
    in_child("90", |emulator| {
        let [.., requests, conflicts] = count_during(|| pipeline(emulator, "90a", 256, UNCHANGED).unwrap());
        // Each of 16 warps stores once, and in each of five turns makes eight copies and four products.
        assert_eq!((requests, conflicts), (16 * (1 + 5 * (8 + 4)), 0));
    });
}

/// Moves a sum to another register, which is all that NVRTC does to some at the end of a loop.
const MOVE: &str = r#"asm volatile("mov.f32 %0, %1;" : "=f"(d[5]) : "f"(d[5]));"#;
const END_OF_TURN: &str = "if (turn < 4)";

#[test]
fn an_unfinished_sum_may_move() {
    in_child("90", |emulator| pipeline(emulator, "90a", 256, [END_OF_TURN, &format!("{MOVE} {END_OF_TURN}")]).unwrap());
}

macro_rules! planted {
    ($($name:ident: $old:expr, $new:expr => $status:ident, $message:literal;)*) => {$(
        #[test]
        fn $name() {
            check_on("90", $status, $message, |emulator| pipeline(emulator, "90a", 256, [$old, $new]));
        }
    )*};
}

planted! {
    a_copy_over_an_unfinished_factor_fails: "turn % 3", "turn % 2"
        => CUDA_ERROR_LAUNCH_FAILED, "an unfinished wgmma of warp 0 still reads shared offset 1024";
    a_store_over_another_warps_unfinished_factor_fails:
        END_OF_TURN, "if (t == 0 && turn == 1) stages[0][0][4096] = 0; if (turn < 4)"
        => CUDA_ERROR_LAUNCH_FAILED, "an unfinished wgmma of warp 4 still reads shared offset 9216";
    an_atomic_over_an_unfinished_factor_fails: END_OF_TURN, "atomicAdd((u32*)stages, 0); if (turn < 4)"
        => CUDA_ERROR_LAUNCH_FAILED, "an unfinished wgmma of warp 0 still reads";
    a_wait_does_not_finish_what_was_not_committed: r#"PTX("wgmma.commit_group.sync.aligned");"#, ""
        => CUDA_ERROR_LAUNCH_FAILED, "still reads shared offset";
    a_factor_that_is_still_being_copied_fails: "cp.async.wait_group 0", "cp.async.wait_group 1"
        => CUDA_ERROR_LAUNCH_FAILED, "the cp.async to shared offset 1024 has not been waited for";
    a_copied_factor_needs_a_proxy_fence: "fence.proxy.async.shared::cta", "fence.proxy.async.global"
        => CUDA_ERROR_LAUNCH_FAILED, "thread 0 has run no fence.proxy.async since it wrote shared offset 1024";
    a_proxy_fence_covers_only_its_own_thread: r#"PTX("fence.proxy"#, r#"if (t != 77) PTX("fence.proxy"#
        => CUDA_ERROR_LAUNCH_FAILED, "thread 77 has run no fence.proxy.async";
    a_store_after_the_proxy_fence_fails: "__syncthreads();", "if (t == 200) stages[0][1][3] = 0; __syncthreads();"
        => CUDA_ERROR_LAUNCH_FAILED, "thread 200 has run no fence.proxy.async";
    a_product_needs_a_wgmma_fence: r#"PTX("wgmma.fence.sync.aligned");"#, ""
        => CUDA_ERROR_LAUNCH_FAILED, "a wgmma.fence must come before";
    an_exit_with_an_unfinished_product_fails: r#"PTX("wgmma.wait_group.sync.aligned 0"); pin(d); put(y, d);"#, ""
        => CUDA_ERROR_LAUNCH_FAILED, "exits with an unfinished wgmma";
    a_store_of_an_unfinished_sum_fails: "wait_group.sync.aligned 0", "wait_group.sync.aligned 1"
        => CUDA_ERROR_LAUNCH_FAILED, "uses the sum of an unfinished wgmma";
    arithmetic_on_an_unfinished_sum_fails_after_a_move: END_OF_TURN, &format!("{MOVE} d[5] *= 3; {END_OF_TURN}")
        => CUDA_ERROR_LAUNCH_FAILED, "uses the sum of an unfinished wgmma";
    a_factor_past_the_end_fails: "512ull << 16", "8192ull << 16"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "of shared `dynamic memory`, which has 98304 bytes";
    a_factor_cannot_spill_into_the_next_variable: "u64 b = fields |", "u64 b = fields | 0 *"
        => CUDA_ERROR_ILLEGAL_ADDRESS, "which has 12 bytes";
    a_swizzled_factor_must_be_aligned: "__align__(1024)", "__align__(128)"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "does not start in the first 128 of the 1024 bytes";
    a_base_offset_is_refused: "1ull << 62", "1ull << 62 | 1ull << 49"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "a base offset, which is not emulated";
    a_product_that_some_lanes_skip_fails: "turn + step;", "turn + step; if (t % 32 < 31)"
        => CUDA_ERROR_ILLEGAL_INSTRUCTION, "absent lanes: 0x80000000";
    a_product_that_one_warp_skips_fails: "turn + step;", "turn + step; if (t / 32 != 2)"
        => CUDA_ERROR_LAUNCH_FAILED, "divergent warpgroup: another of its warps ran line";
    a_wait_that_the_first_warp_skips_fails: "put(y, d);", r#"if (t >= 32) PTX("wgmma.wait_group.sync.aligned 0");"#
        => CUDA_ERROR_LAUNCH_FAILED, "divergent warpgroup: another of its warps exited";
    a_wait_that_only_the_first_warp_runs_fails: "put(y, d);", r#"if (t < 32) PTX("wgmma.wait_group.sync.aligned 0");"#
        => CUDA_ERROR_LAUNCH_FAILED, "divergent warpgroup: another of its warps ran line";
    the_lanes_must_agree_on_a_descriptor: "t / 128 * 4096", "t % 2 * 4096"
        => CUDA_ERROR_LAUNCH_FAILED, "the lanes give different operands";
    the_warps_must_agree_on_a_descriptor: "t / 128 * 4096", "t / 32 * 1024"
        => CUDA_ERROR_LAUNCH_FAILED, "another of its warps gave other operands";
    other_types_are_refused: "f32.f16.f16", "f16.f16.f16" => CUDA_ERROR_INVALID_PTX, "only .f32.f16.f16";
    other_shapes_are_refused: "n128k16", "n128k8" => CUDA_ERROR_INVALID_PTX, "only the shapes m64nNk16";
    a_factor_in_registers_is_refused: "}, %64,", "}, {%66, %66, %66, %66},"
        => CUDA_ERROR_INVALID_PTX, "a factor in registers is not emulated";
}

#[test]
fn a_group_must_consist_of_whole_warpgroups() {
    check_on("90", CUDA_ERROR_LAUNCH_FAILED, "the group has 160", |emulator| pipeline(emulator, "90a", 160, UNCHANGED));
}

#[test]
fn wgmma_is_refused_in_another_target() {
    check_on("90", CUDA_ERROR_INVALID_PTX, "needs `.target sm_90a`", |emulator| {
        pipeline(emulator, "90", 256, UNCHANGED)
    });
}

#[test]
fn sm_90a_loads_on_no_later_device() {
    let message = "the PTX is for sm_90a, but the device is sm_100";
    check_on("100", CUDA_ERROR_INVALID_PTX, message, |emulator| pipeline(emulator, "90a", 256, UNCHANGED));
}
