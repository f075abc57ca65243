// The helpers of CUDA alone. `library.rs` explains the headings and the placeholders.

//: i32_from_{f32}
// These conversions saturate, and give 0 for NaN. A cast would be undefined out of range.
__device__ inline i32 kn_i32_from_f32(f32 a) { return __float2int_rz(a); }

//: u32_from_{f32}
__device__ inline u32 kn_u32_from_f32(f32 a) { return __float2uint_rz(a); }

//: i64_from_{f32}
__device__ inline i64 kn_i64_from_f32(f32 a) { return a != a ? 0 : __float2ll_rz(a); }

//: u64_from_{f32}
__device__ inline u64 kn_u64_from_f32(f32 a) { return a != a ? 0 : __float2ull_rz(a); }

//: i32_from_{f64}
__device__ inline i32 kn_i32_from_f64(f64 a) { return a != a ? 0 : __double2int_rz(a); }

//: u32_from_{f64}
__device__ inline u32 kn_u32_from_f64(f64 a) { return a != a ? 0 : __double2uint_rz(a); }

//: i64_from_{f64}
__device__ inline i64 kn_i64_from_f64(f64 a) { return a != a ? 0 : __double2ll_rz(a); }

//: u64_from_{f64}
__device__ inline u64 kn_u64_from_f64(f64 a) { return a != a ? 0 : __double2ull_rz(a); }

//: dot4_{i32}
__device__ inline i32 kn_dot4_i32(u32 a, u32 b, i32 sum) {
#if __CUDA_ARCH__ >= 610
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    return kn_dot4_by_bytes_i32(a, b, sum);
#endif
}

//: widen_{f16}
__device__ inline f32 kn_widen_f16(f16 stored) {
    f32 a;
    asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(stored));
    return a;
}

//: narrow_{f16}
__device__ inline f16 kn_narrow_f16(f32 a) {
    f16 stored;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(a));
    return stored;
}

//: widen_{bf16}
// A shift would take two instructions for the upper half of a word.
__device__ inline f32 kn_widen_bf16(bf16 stored) {
    f32 a;
    asm("mov.b32 %0, {0, %1};" : "=f"(a) : "h"(stored));
    return a;
}

//: narrow_{bf16}
__device__ inline bf16 kn_narrow_bf16(f32 a) {
#if __CUDA_ARCH__ >= 800
    bf16 stored;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(stored) : "f"(a));
    return stored;
#else
    const u32 bits = __float_as_uint(a);
    return bf16(a != a ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
#endif
}

//: plain_reciprocal_{f32}
// The steps of a correctly rounded reciprocal, without its test for arguments far from one.
__device__ inline f32 kn_plain_reciprocal_f32(f32 a) {
    f32 rough;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(a));
    return fmaf(rough, fmaf(-a, rough, 1.0f), rough);
}

//: plain_reciprocal_{f64}
__device__ inline f64 kn_plain_reciprocal_f64(f64 a) { return 1.0 / a; }

//: erf_{f32}
// Working out both series takes fewer instructions than choosing each coefficient, as `erff` does.
__device__ inline f32 kn_erf_f32(f32 x) {
    const f32 a = fabsf(x), z = x * x;
    const f32 slope = fmaf(fmaf(fmaf(fmaf(0.0041647456f, z, -0.026367761f), z, 0.11274053f), z, -0.3761198f), z, 1.1283791f);
    f32 rest = fmaf(fmaf(fmaf(-0.0020338846f, a, 0.024169447f), a, -0.13632114f), a, -0.93201655f);
    rest = fmaf(fmaf(rest, a, -1.6207364f), a, -0.0014786395f);
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(rest));
    return a >= 0.75f ? copysignf(1.0f - rest, x) : slope * x;
}

//: store_{global,shared}
// NVRTC splits a plain assignment into its numbers, and inside loops often fails to join them again.
template <typename T, int N>
__device__ inline void kn_store_%T(T* to, kn_Vector<T, N> vector) {
    u32 words[(sizeof(vector) + 3) / 4];
    memcpy(words, &vector, sizeof(vector));
    if constexpr (sizeof(vector) >= 16) {
#pragma unroll
        for (u32 at = 0u; at < sizeof(vector) / 4; at += 4u) {
            asm volatile("st.%T.v4.b32 [%0], {%1, %2, %3, %4};" :: "l"(__cvta_generic_to_%T(to) + 4u * at),
                "r"(words[at]), "r"(words[at + 1u]), "r"(words[at + 2u]), "r"(words[at + 3u]) : "memory");
        }
    } else if constexpr (sizeof(vector) == 8) {
        asm volatile("st.%T.v2.b32 [%0], {%1, %2};"
            :: "l"(__cvta_generic_to_%T(to)), "r"(words[0]), "r"(words[1]) : "memory");
    } else {
        *(kn_Vector<T, N>*)to = vector;
    }
}

//: shared_at
// Only in an address of 32 bits does a constant part of the index become the instruction's offset.
template <typename T>
__device__ inline const T* kn_shared_at(const T* array, u32 index) {
    return (const T*)__cvta_shared_to_generic(u32(__cvta_generic_to_shared(array)) + u32(sizeof(T)) * index);
}

//: copy_async
__device__ inline void kn_copy_async(void* to, const void* from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
        :: "r"(u32(__cvta_generic_to_shared(to))), "l"(__cvta_generic_to_global(from)), "r"(exists ? 16 : 0) : "memory");
}

//: commit_copies
__device__ inline void kn_commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

//: await_copies
template <int PENDING>
__device__ inline void kn_await_copies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}

//: load_fragments
// Only in an address of 32 bits does a constant part of the index become the instruction's offset.
__device__ inline kn_Vector<u32, 4> kn_load_fragments(const void* halves, u32 row) {
    kn_Vector<u32, 4> fragments;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(fragments.at[0]), "=r"(fragments.at[1]), "=r"(fragments.at[2]), "=r"(fragments.at[3])
        : "r"(u32(__cvta_generic_to_shared(halves)) + 2u * row) : "memory");
    return fragments;
}

//: load_fragments_transposed
__device__ inline kn_Vector<u32, 4> kn_load_fragments_transposed(const void* halves, u32 row) {
    kn_Vector<u32, 4> fragments;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(fragments.at[0]), "=r"(fragments.at[1]), "=r"(fragments.at[2]), "=r"(fragments.at[3])
        : "r"(u32(__cvta_generic_to_shared(halves)) + 2u * row) : "memory");
    return fragments;
}

//: mma_{f16,bf16}
__device__ inline kn_Vector<f32, 4> kn_mma_%T(
    u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, f32 sum0, f32 sum1, f32 sum2, f32 sum3
) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.%T.%T.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum0), "+f"(sum1), "+f"(sum2), "+f"(sum3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
    return {{sum0, sum1, sum2, sum3}};
}

//: is_aligned
__device__ inline kn_Vector<bool, 1> kn_is_aligned(const void* buffer) { return {{u64(buffer) % 16u == 0u}}; }

//: load_bits
__device__ inline kn_Vector<u32, 1> kn_load_bits(const unsigned short* half) { return {{*half}}; }

//: publish
__device__ inline void kn_publish() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

//: describe
// In units of 16 bytes: where the panels start, the step from one to the next, and that from eight lines
// to the next eight. The last field says that lines of 128 bytes are swizzled.
__device__ inline u64 kn_describe(const void* panels) {
    return (u32(__cvta_generic_to_shared(panels)) & 0x3ffffu) >> 4 | 512ull << 16 | 64ull << 32 | 1ull << 62;
}

//: start_product_{f16,bf16}
#define SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SUMS_16(at) SUMS_4(at), SUMS_4(at + 4), SUMS_4(at + 8), SUMS_4(at + 12)
#define SUMS_32(at) SUMS_16(at), SUMS_16(at + 16)
// `LEFT` and `RIGHT` say which blocks are transposed.
template <bool LEFT, bool RIGHT, int SUMS>
__device__ inline void kn_start_product_%T(const %T* left, const %T* right, f32 (&sums)[SUMS]) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (u32 depth = 0u; depth < 64u; depth += 16u) {
        const u64 a = kn_describe(left) + (LEFT ? 8u * depth : depth / 8u);
        const u64 b = kn_describe(right) + (RIGHT ? 8u * depth : depth / 8u);
        if constexpr (SUMS == 64) {
            asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.%T.%T {"
                "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
                "%64, %65, 1, 1, 1, %66, %67;"
                : SUMS_32(0), SUMS_32(32)
                : "l"(a), "l"(b), "n"(int(LEFT)), "n"(int(RIGHT)) : "memory");
        } else {
            asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.%T.%T {"
                "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
                "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
                "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "
                "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "
                "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
                "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, "
                "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127}, "
                "%128, %129, 1, 1, 1, %130, %131;"
                : SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96)
                : "l"(a), "l"(b), "n"(int(LEFT)), "n"(int(RIGHT)) : "memory");
        }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
#undef SUMS_4
#undef SUMS_16
#undef SUMS_32

//: await_products
template <int UNFINISHED, int SUMS>
__device__ inline void kn_await_products(f32 (&sums)[SUMS]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(UNFINISHED) : "memory");
    // Nothing else tells the compiler that the sums may not be read any sooner.
#pragma unroll
    for (int at = 0; at < (UNFINISHED == 0 ? SUMS : 0); at += 1) {
        asm volatile("" : "+f"(sums[at]) :: "memory");
    }
}

//: pack_pair_{f16,bf16}
__device__ inline kn_Vector<u32, 1> kn_pack_pair_%T(f32 first, f32 second) {
    u32 pair;
    asm("cvt.rn.%Tx2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return {{pair}};
}

//: unpack_pair_{f16}
__device__ inline kn_Vector<f32, 2> kn_unpack_pair_f16(u32 pair) {
    f16 first, second;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(first), "=h"(second) : "r"(pair));
    return {{kn_widen_f16(first), kn_widen_f16(second)}};
}

//: unpack_pair_{bf16}
__device__ inline kn_Vector<f32, 2> kn_unpack_pair_bf16(u32 pair) {
    return {{__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)}};
}

//: quick_exp2
__device__ inline kn_Vector<f32, 1> kn_quick_exp2(f32 a) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
    return {{a}};
}

//: shuffle_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_shuffle_%T(%T a, u32 lane) {
    return __shfl_sync(0xffffffffu >> (32u - kn_lanes()), a, min(lane % 32u, kn_lanes() - 1u));
}

//: shuffle_xor_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_shuffle_xor_%T(%T a, u32 mask) {
    return kn_THREADS % 32u == 0u ? __shfl_xor_sync(0xffffffffu, a, mask % 32u) : kn_shuffle_%T(a, kn_local_index() ^ mask);
}
