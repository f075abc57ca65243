// The helpers that CUDA and HIP share. `library.rs` explains the headings and the placeholders.
// `%W` is the size of a warp.

//: count_ones_{u32}
__device__ inline u32 kn_count_ones_u32(u32 a) { return __popc(a); }

//: count_ones_{u64}
__device__ inline u32 kn_count_ones_u64(u64 a) { return __popcll(a); }

//: leading_zeros_{u32}
__device__ inline u32 kn_leading_zeros_u32(u32 a) { return __clz(a); }

//: leading_zeros_{u64}
__device__ inline u32 kn_leading_zeros_u64(u64 a) { return __clzll(a); }

//: reverse_bits_{u32}
__device__ inline u32 kn_reverse_bits_u32(u32 a) { return __brev(a); }

//: reverse_bits_{u64}
__device__ inline u64 kn_reverse_bits_u64(u64 a) { return __brevll(a); }

//: to_bits_{f64}
__device__ inline u64 kn_to_bits_f64(f64 a) { return __double_as_longlong(a); }

//: from_bits_{f32}
__device__ inline f32 kn_from_bits_f32(u32 bits) { return __uint_as_float(bits); }

//: from_bits_{f64}
__device__ inline f64 kn_from_bits_f64(u64 bits) { return __longlong_as_double(bits); }

//: Vector
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) kn_Vector {
    T at[N];
};

//: atomic_load_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_atomic_load_%T(const %T* cell) { return *(const volatile %T*)cell; }

//: atomic_swap_{i32,u32,u64,f32}
__device__ inline %T kn_atomic_swap_%T(%T* cell, %T a) { return atomicExch(cell, a); }

//: atomic_swap_{i64,f64}
__device__ inline %T kn_atomic_swap_%T(%T* cell, %T a) { return kn_from_bits_%T(atomicExch((u64*)cell, kn_split_%T(a))); }

//: atomic_add_{i32,u32,u64,f32,f64}
__device__ inline %T kn_atomic_add_%T(%T* cell, %T a) { return atomicAdd(cell, a); }

//: atomic_add_{i64}
__device__ inline i64 kn_atomic_add_i64(i64* cell, i64 a) { return i64(atomicAdd((u64*)cell, u64(a))); }

//: atomic_sub_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_sub_%T(%T* cell, %T a) { return %T(atomicAdd((%U*)cell, 0u - %U(a))); }

//: atomic_sub_{f32,f64}
__device__ inline %T kn_atomic_sub_%T(%T* cell, %T a) { return atomicAdd(cell, -a); }

//: atomic_min_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_min_%T(%T* cell, %T a) { return atomicMin(cell, a); }

//: atomic_max_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_max_%T(%T* cell, %T a) { return atomicMax(cell, a); }

//: atomic_{min,max}_{f32,f64}
__device__ inline %T kn_atomic_%O_%T(%T* cell, %T a) {
    %U old = kn_atomic_load_%U((%U*)cell);
    while (true) {
        const %U desired = %U(kn_split_%T(f%O(kn_from_bits_%T(old), a)));
        const %U seen = desired == old ? old : atomicCAS((%U*)cell, old, desired);
        if (seen == old) {
            return kn_from_bits_%T(old);
        }
        old = seen;
    }
}

//: atomic_and_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_and_%T(%T* cell, %T a) { return %T(atomicAnd((%U*)cell, %U(a))); }

//: atomic_or_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_or_%T(%T* cell, %T a) { return %T(atomicOr((%U*)cell, %U(a))); }

//: atomic_xor_{i32,u32,i64,u64}
__device__ inline %T kn_atomic_xor_%T(%T* cell, %T a) { return %T(atomicXor((%U*)cell, %U(a))); }

//: atomic_compare_exchange_{i32,u32,u64}
__device__ inline %T kn_atomic_compare_exchange_%T(%T* cell, %T expected, %T desired) {
    return atomicCAS(cell, expected, desired);
}

//: atomic_compare_exchange_{i64,f32,f64}
__device__ inline %T kn_atomic_compare_exchange_%T(%T* cell, %T expected, %T desired) {
    return kn_from_bits_%T(atomicCAS((%U*)cell, %U(kn_split_%T(expected)), %U(kn_split_%T(desired))));
}

//: thread_number
// Counts the threads of the grid from 1, x fastest.
__device__ inline u32 kn_thread_number(%L launch) {
    const u32 x = (launch.first_group.x + blockIdx.x) * ${number size:0}u + threadIdx.x;
    const u32 y = (launch.first_group.y + blockIdx.y) * ${number size:1}u + threadIdx.y;
    const u32 z = (launch.first_group.z + blockIdx.z) * ${number size:2}u + threadIdx.z;
    return (z * launch.threads.y + y) * launch.threads.x + x + 1u;
}

//: THREADS
constexpr u32 kn_THREADS = ${number threads};

//: local_index
__device__ inline u32 kn_local_index() {
    return threadIdx.x${if spans:1 spans:2} + ${number size:0}u * (threadIdx.y + ${number size:1}u * threadIdx.z)${end};
}

//: lanes
// Only the last warp of a group can be partial.
__device__ inline u32 kn_lanes() {
    return kn_THREADS % %W == 0u ? %W : min(%W, kn_THREADS - kn_local_index() / %W * %W);
}

//: subgroup_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_subgroup_%O_%T(%T a) {
    const u32 lane = kn_local_index() % %W;
#pragma unroll
    for (u32 distance = %W / 2u; distance != 0u; distance /= 2u) {
        const %T other = kn_shuffle_xor_%T(a, distance);
        a = (lane ^ distance) < kn_lanes() ? kn_%O_%T(a, other) : a;
    }
    // In a partial warp, only the first lane has met all the others.
    return kn_THREADS % %W == 0u ? a : kn_shuffle_%T(a, 0u);
}

//: totals_{i32,u32,i64,u64,f32,f64}
__shared__ %T kn_totals_%T[${array 32 %B}];

//: group_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_group_%O_%T(%T a) {
    a = kn_subgroup_%O_%T(a);
    if (kn_THREADS > %W) {
        if (kn_local_index() % %W == 0u) {
            kn_totals_%T[kn_local_index() / %W] = a;
        }
        __syncthreads();
        a = kn_totals_%T[0];
#pragma unroll
        for (u32 warp = 1u; warp * %W < kn_THREADS; ++warp) {
            a = kn_%O_%T(a, kn_totals_%T[warp]);
        }
        __syncthreads();
    }
    return a;
}

//: group_prefix_sum_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_group_prefix_sum_%T(%T a) {
    const u32 lane = kn_local_index() % %W;
#pragma unroll
    for (u32 distance = 1u; distance < %W; distance *= 2u) {
        const %T other = kn_shuffle_%T(a, lane - distance);
        a = lane >= distance ? kn_add_%T(other, a) : a;
    }
    const %T previous = kn_shuffle_%T(a, lane - 1u);
    %T before = 0;
    if (kn_THREADS > %W) {
        if (lane + 1u == %W) {
            kn_totals_%T[kn_local_index() / %W] = a;
        }
        __syncthreads();
        for (u32 warp = 0u; warp < kn_local_index() / %W; ++warp) {
            before = kn_add_%T(before, kn_totals_%T[warp]);
        }
        __syncthreads();
    }
    return lane == 0u ? before : kn_add_%T(before, previous);
}

//: split_{f32}
__device__ inline u64 kn_split_f32(f32 a) { return __float_as_uint(a); }

//: split_{f64}
__device__ inline u64 kn_split_f64(f64 a) { return __double_as_longlong(a); }
