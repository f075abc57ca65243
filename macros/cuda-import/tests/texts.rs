//! What is refused, what changes nothing, and that no text makes the translator panic.

use std::path::Path;

use kernova_cuda_import::{Translation, translate};

const SAMPLES: [&str; 5] = [
    include_str!("../../../tests/import/kernels/layers.cu"),
    include_str!("../../../tests/import/kernels/science.cu"),
    include_str!("../../../tests/import/kernels/warps.cu"),
    include_str!("../../../tests/import/kernels/toolkit.cu"),
    include_str!("../../../tests/import/kernels/language.cu"),
];

const GROUPS: &str = "namespace cg = cooperative_groups;";

fn translated(text: impl AsRef<[u8]>) -> Translation {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("common.cuh"), include_str!("../../../tests/import/kernels/common.cuh")).unwrap();
    std::fs::write(folder.path().join("k.cu"), text).unwrap();
    translate(folder.path(), Path::new("k.cu"))
}

#[track_caller]
fn assert_refused(text: &str, line: u32, reason: &str) {
    let errors = translated(text).errors;
    let is_it = |error: &String| error.starts_with(&format!("k.cu:{line}: ")) && error.contains(reason);
    assert!(errors.first().is_some_and(is_it), "{text:.200}: {errors:?}");
}

#[test]
fn what_has_no_translation_is_refused_on_its_line() {
    for (items, statement, reason) in [
        ("", r#"asm volatile("membar.gl;");"#, "PTX"),
        ("", "x[0] = tex1Dfetch<float>(n, 0);", "texture"),
        ("__global__ void child() {}", "child<<<1, 1>>>();", "launch"),
        ("", "goto end;", "goto"),
        ("", "volatile float* seen = x;", "volatile"),
        ("", "__threadfence();", "fences"),
        ("", "float* p = n ? x : y;", "one array"),
        ("", "float** p = &x;", "pointer to a pointer"),
        ("", "x = (float*)malloc(4);", "allocate"),
        ("", "static int calls;", "static"),
        ("", "x[0] = missing(1);", "`missing` is not known"),
        ("", r#"printf("%g", x[0]);"#, "%g"),
        ("", "x[0] = x[1] % 2;", "needs integers"),
        ("", "for (float v : x) y[0] += v;", "needs an array"),
        ("", "extern __shared__ float all[]; for (float v : all) y[0] += v;", "length is known"),
        ("", "x[0] = std::numeric_limits<half>::max();", "numeric_limits"),
        ("", "float2 a = {1, 2}; a = a + a;", "there is no `+`"),
        ("", "x[0] = ((half*)y)[0];", "cannot be accessed as"),
        ("", "x[0] = n.size();", "methods"),
        (GROUPS, "cg::grid_group grid = cg::this_grid();", "blocks cannot wait"),
        (GROUPS, "cg::this_grid().sync();", "blocks cannot wait"),
        ("using namespace cooperative_groups;", "auto active = coalesced_threads();", "`coalesced_threads` cannot"),
        (GROUPS, "auto tile = cg::tiled_partition<64>(cg::this_thread_block());", "32 threads"),
        (
            GROUPS,
            "auto tile = cg::tiled_partition<4>(cg::tiled_partition<32>(cg::this_thread_block()));",
            "only a block",
        ),
        (GROUPS, "x[0] = cg::tiled_partition<32>(cg::this_thread_block()).match_any(n);", "`match_any` of a tile"),
        (
            GROUPS,
            "n = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), n, cg::bit_or<int>());",
            "only the groups' own",
        ),
        (
            GROUPS,
            "n = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), n, mine::plus<int>());",
            "only the groups' own",
        ),
        (
            GROUPS,
            "n = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), n, cg::plus<float>());",
            "type that its operation names",
        ),
        ("__device__ int f(int a) { return a; }", "x[0] = f(1, 2);", "no function `f`"),
        ("", "x[0] = fast::sqrt(2.0f);", "`fast::sqrt` is not known"),
        ("", "memcpy(x, y, 4);", "`memcpy`"),
        ("", "float& r = n ? x[0] : n;", "one variable"),
        ("", "float* p = &(n ? x[0] : y[0]);", "one array"),
        ("", "make_float2(1, 2).x = 3;", "not a variable"),
        ("", "x += n; if (x) y[0] = 1;", "tested for null"),
        ("", "dim3 sizes[2] = {{4}, {2}};", "all three numbers"),
        ("", "n = std::is_same_v<long, long long>;", "several types"),
        ("struct __attribute__((packed)) P { char c; int i; };", "n = sizeof(P);", "packed"),
        (r#"_Pragma("pack(1)") struct P { char c; int i; };"#, "n = sizeof(P[2]);", "packed"),
        ("struct P { char c; alignas(8) int i; };", "n = sizeof(P);", "aligned field"),
        ("enum E { A }; __device__ void f(E) {} __device__ void f(float) {}", "f(n);", "of an `enum`"),
        ("__device__ void f(int&) {} __device__ void f(double) {}", "f(n);", "is `const`"),
        ("__device__ void operator++(int2&) {}", "int2 pair; ++pair;", "own `++`"),
    ] {
        assert_refused(
            &format!("{items}\n__global__ void k(float* x, float* y, int n) {{\n{statement}\n}}"),
            3,
            reason,
        );
    }
    assert_refused(
        "\n__device__ int f(int a) { return a ? f(a - 1) : 0; }\n__global__ void k(int* x) { *x = f(3); }",
        2,
        "recursion",
    );
    for (items, statement, reason) in [
        (
            "template <class T> __device__ int f(T) { return 1; } template <> __device__ int f(int) { return 2; }",
            "f(1)",
            "specialization",
        ),
        ("enum E { A }; __device__ E operator+(E e, int) { return e; }", "A + 1", "operator for an `enum`"),
        ("template <class T> struct V { T x; };", "V<int> v", "only functions can be templates"),
        ("const int N = 1; namespace a { const Big N = 2; __device__ int f() { return N; } }", "a::f()", "`Big`"),
        ("__device__ int& f(int* x) { if (*x) return x[1]; return x[2]; }", "f(x)", "last statement"),
        ("template <class T> __device__ int f(T*) { return std::is_same_v<T, int>; }", "f(x)", "deduced"),
    ] {
        assert_refused(&format!("{items}\n__global__ void k(int* x) {{ {statement}; }}"), 1, reason);
    }
    assert_refused("\n#if __has_include(<optional>)\n#endif", 2, "search path");
    assert_refused("\n#include \"absent.h\"", 2, "absent.h");
    assert_refused("#if 1\n#error not here\n#endif", 2, "not here");
    assert_refused("\n\n#ifdef A", 3, "no `#endif`");
    assert_refused("\n/* open", 2, "no end");
    assert_refused("\n__global__ void k() {", 2, "never closed");
}

#[test]
fn a_headers_variables_are_passed_where_it_is_included() {
    let folder = tempfile::tempdir().unwrap();
    let text = "__device__ int a;\n#include \"b.h\"\n__device__ int c, d;\n__global__ void k() { d = c + b + a; }";
    std::fs::write(folder.path().join("b.h"), "__device__ int b;").unwrap();
    std::fs::write(folder.path().join("k.cu"), text).unwrap();
    let rust = translate(folder.path(), Path::new("k.cu")).rust;
    assert!(rust.contains("a: &[i32], b: &[i32], c: &[i32], d: &mut [i32]"), "{rust}");
}

#[test]
fn a_refused_kernel_leaves_the_others() {
    let translation = translated("__global__ void a() { goto end; }\n__global__ void b(int* x) { *x = 1; }");
    assert_eq!((translation.errors.len(), &translation.exports[..]), (1, &["b".to_owned()][..]));
}

#[test]
fn huge_and_deep_texts_are_refused() {
    let body = |text: String| format!("__global__ void k(int* x) {{ {text}; }}");
    let doubling = |line: fn(usize) -> String| (1..60).map(line).collect::<String>();
    for (text, reason) in [
        (body(format!("*x = {}1{}", "(".repeat(100_000), ")".repeat(100_000))), "too deeply"),
        (body(format!("{}{}", "{".repeat(100_000), "}".repeat(100_000))), "too deeply"),
        (body(format!("*x = 1{}", " + *x".repeat(100_000))), "too many operators"),
        (body(format!("*x = {}1", "- ".repeat(100_000))), "too deeply"),
        (body("if (*x) ".repeat(50_000)), "too deeply"),
        (" ".repeat(5 << 20), "4 MiB"),
        ("#include \"k.cu\"".to_owned(), "nested"),
        (doubling(|n| format!("#define M{n} M{0} M{0}\n", n - 1)) + "M59", "8 MiB"),
        (
            "__device__ void f0(int* x) { ++*x; }".to_owned()
                + &doubling(|n| format!("__device__ void f{n}(int* x) {{ f{0}(x); f{0}(x); }}", n - 1))
                + &body("f59(x)".to_owned()),
            "too much code",
        ),
    ] {
        let errors = translated(&text).errors;
        assert!(errors.iter().any(|error| error.contains(reason)), "{text:.100}: {errors:?}");
    }
}

#[test]
fn line_ends_a_byte_order_mark_and_latin_1_comments_change_nothing() {
    let clean = translated(SAMPLES[0]);
    assert!(clean.errors.is_empty(), "{:?}", clean.errors);
    let windows = format!("\u{feff}{}", SAMPLES[0].replace('\n', "\r\n")).into_bytes();
    for saved in [windows, [b"/* caf\xe9 */", SAMPLES[0].as_bytes()].concat()] {
        let saved = translated(saved);
        assert_eq!((&saved.rust, &saved.lines), (&clean.rust, &clean.lines));
    }
    let wide = Vec::from_iter(SAMPLES[0].encode_utf16().flat_map(u16::to_le_bytes));
    assert!(translated(wide).errors[0].contains("UTF-16"));
}

/// `KERNOVA_FUZZ_CASES` asks for more.
#[test]
fn mutated_files_give_rust_or_an_error() {
    let cases = std::env::var("KERNOVA_FUZZ_CASES").map_or(100, |cases| cases.parse().unwrap());
    let cut =
        |text| Vec::from_iter(str::split_inclusive(text, |letter: char| !letter.is_alphanumeric() && letter != '_'));
    let (samples, extra) = (
        SAMPLES.map(cut),
        cut("#define #if #else\n#endif\n## \\\n/* \" ' 0x 1e999 99999999999999999999 <<< é \0 ... 0 -1 "),
    );
    for seed in 0..cases {
        let mut state = seed * 2 + 1u64;
        let mut below = |len: usize| {
            state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
            (state >> 33) as usize % len
        };
        let mut pieces = samples[below(SAMPLES.len())].clone();
        for _ in 0..=below(6) {
            let (at, other) = (below(pieces.len()), below(pieces.len()));
            match below(5) {
                0 => _ = pieces.remove(at),
                1 => pieces.swap(at, other),
                2 => pieces.insert(at, extra[below(extra.len())]),
                // A piece with the same ending keeps the brackets matched, so the text gets further.
                _ => {
                    pieces[at] = pieces[other..]
                        .iter()
                        .find(|piece| piece.bytes().last() == pieces[at].bytes().last())
                        .unwrap_or(&pieces[at])
                }
            }
        }
        let translation =
            std::panic::catch_unwind(|| translated(pieces.concat())).unwrap_or_else(|_| panic!("seed {seed}"));
        assert!(!translation.exports.is_empty() || !translation.errors.is_empty(), "seed {seed}");
        if let Some(error) = syn::parse_file(&translation.rust).err().filter(|_| !translation.exports.is_empty()) {
            panic!(
                "seed {seed}: {error}: {:?}",
                translation.rust.lines().nth(error.span().start().line.saturating_sub(1))
            );
        }
    }
}
