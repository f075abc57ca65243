// The helpers of OpenCL C alone. `library.rs` explains the headings and the placeholders.

//: count_ones_{u32,u64}
static inline u32 kn_count_ones_%T(%T a) { return u32(popcount(a)); }

//: leading_zeros_{u32,u64}
static inline u32 kn_leading_zeros_%T(%T a) { return u32(clz(a)); }

//: trailing_zeros_{u32,u64}
static inline u32 kn_trailing_zeros_%T(%T a) { return u32(popcount(~a & (a - 1u))); }

//: reverse_bits_{u32}
static inline u32 kn_reverse_bits_u32(u32 a) {
    a = (a >> 1 & 0x55555555u) | (a & 0x55555555u) << 1;
    a = (a >> 2 & 0x33333333u) | (a & 0x33333333u) << 2;
    a = (a >> 4 & 0x0f0f0f0fu) | (a & 0x0f0f0f0fu) << 4;
    return as_uint(as_uchar4(a).wzyx);
}

//: reverse_bits_{u64}
static inline u64 kn_reverse_bits_u64(u64 a) {
    return upsample(kn_reverse_bits_u32(u32(a)), kn_reverse_bits_u32(u32(a >> 32)));
}

//: from_bits_{f32}
static inline f32 kn_from_bits_f32(u32 bits) { return as_float(bits); }

//: from_bits_{f64}
static inline f64 kn_from_bits_f64(u64 bits) { return as_double(bits); }

//: widen_{f16}
// Every device has these two conversions, even without arithmetic on halves.
static inline f32 kn_widen_f16(f16 stored) { return vload_half(0, (const half*)&stored); }

//: narrow_{f16}
static inline f16 kn_narrow_f16(f32 a) {
    f16 stored;
    vstore_half_rte(a, 0, (half*)&stored);
    return stored;
}

//: atomic_{add,sub,min,max}_{global,local}
// Floats have no atomics of their own.
static inline f32 kn_atomic_%O_%T(volatile __%T u32* cell, f32 a) {
    u32 old, seen = atomic_or(cell, 0u);
    do {
        old = seen;
        seen = atomic_cmpxchg(cell, old, as_uint(kn_%O_f32(as_float(old), a)));
    } while (seen != old);
    return as_float(old);
}

//: atomic64
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable${needs atomic64}
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

//: atom_{add,sub,min,max}_{global,local}
static inline f64 kn_atom_%O_%T(volatile __%T u64* cell, f64 a) {
    u64 old, seen = atom_or(cell, 0ul);
    do {
        old = seen;
        seen = atom_cmpxchg(cell, old, as_ulong(kn_%O_f64(as_double(old), a)));
    } while (seen != old);
    return as_double(old);
}

//: thread_number
// Counts the threads of the grid from 1, x fastest.
static inline u32 kn_thread_number(%L launch) {
    const u32 x = (launch.first_group.x + u32(get_group_id(0))) * ${number size:0}u + u32(get_local_id(0));
    const u32 y = (launch.first_group.y + u32(get_group_id(1))) * ${number size:1}u + u32(get_local_id(1));
    const u32 z = (launch.first_group.z + u32(get_group_id(2))) * ${number size:2}u + u32(get_local_id(2));
    return (z * launch.threads.y + y) * launch.threads.x + x + 1u;
}

//: THREADS
#define kn_THREADS ${number threads}u

//: local_index
static inline u32 kn_local_index(void) {
    return u32(get_local_id(0)${if spans:1 spans:2} + ${number size:0}u * (get_local_id(1) + ${number size:1}u * get_local_id(2))${end});
}

//: publish_{i32,u32,i64,u64,f32,f64}
// Gives what each thread of the group passed. A barrier must follow the last use of it.
static inline __local %T* kn_publish_%T(%T a, __local void* scratch) {
    __local %T* const entries = (__local %T*)scratch;
    entries[kn_local_index()] = a;
    barrier(CLK_LOCAL_MEM_FENCE);
    return entries;
}

//: shuffle_{i32,u32,i64,u64,f32,f64}
static inline %T kn_shuffle_%T(%T a, u32 lane, __local void* scratch) {
    const %T other = kn_publish_%T(a, scratch)[min(kn_local_index() / 32u * 32u + lane % 32u, kn_THREADS - 1u)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return other;
}

//: shuffle_xor_{i32,u32,i64,u64,f32,f64}
static inline %T kn_shuffle_xor_%T(%T a, u32 mask, __local void* scratch) {
    return kn_shuffle_%T(a, kn_local_index() ^ mask, scratch);
}

//: gather_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
// Leaves each subgroup's total in the entry of its first thread.
static inline __local %T* kn_gather_%O_%T(%T a, __local void* scratch) {
    __local %T* const entries = kn_publish_%T(a, scratch);
    const u32 thread = kn_local_index();
    if (thread % 32u == 0u) {
        for (u32 other = thread + 1u; other < min(thread + 32u, kn_THREADS); ++other) {
            a = kn_%O_%T(a, entries[other]);
        }
        entries[thread] = a;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return entries;
}

//: subgroup_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
static inline %T kn_subgroup_%O_%T(%T a, __local void* scratch) {
    const %T total = kn_gather_%O_%T(a, scratch)[kn_local_index() / 32u * 32u];
    barrier(CLK_LOCAL_MEM_FENCE);
    return total;
}

//: group_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
static inline %T kn_group_%O_%T(%T a, __local void* scratch) {
    __local %T* const entries = kn_gather_%O_%T(a, scratch);
    %T total = entries[0];
    for (u32 first = 32u; first < kn_THREADS; first += 32u) {
        total = kn_%O_%T(total, entries[first]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return total;
}

//: group_or_{bool}
// A vote needs only the first entry.
static inline bool kn_group_or_bool(bool a, __local void* scratch) {
    __local u32* const vote = (__local u32*)scratch;
    if (kn_local_index() == 0u) {
        *vote = 0u;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (a) {
        atomic_or(vote, 1u);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool any_holds = *vote != 0u;
    barrier(CLK_LOCAL_MEM_FENCE);
    return any_holds;
}

//: group_and_{bool}
static inline bool kn_group_and_bool(bool a, __local void* scratch) { return !kn_group_or_bool(!a, scratch); }

//: group_prefix_sum_{i32,u32,i64,u64,f32,f64}
static inline %T kn_group_prefix_sum_%T(%T a, __local void* scratch) {
    __local %T* const entries = kn_publish_%T(a, scratch);
    const u32 thread = kn_local_index();
    // Each entry becomes the sum before it in its subgroup, and the first becomes the total.
    if (thread % 32u == 0u) {
        for (u32 other = thread + 1u; other < min(thread + 32u, kn_THREADS); ++other) {
            const %T next = kn_add_%T(a, entries[other]);
            entries[other] = a;
            a = next;
        }
        entries[thread] = a;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    %T before = 0;
    for (u32 first = 0u; first + 32u <= thread; first += 32u) {
        before = kn_add_%T(before, entries[first]);
    }
    before = thread % 32u == 0u ? before : kn_add_%T(before, entries[thread]);
    barrier(CLK_LOCAL_MEM_FENCE);
    return before;
}

//: split_{f32}
static inline u64 kn_split_f32(f32 a) { return as_uint(a); }

//: split_{f64}
static inline u64 kn_split_f64(f64 a) { return as_ulong(a); }

//: atomic_load_{u32}
static inline u32 kn_atomic_load_u32(__global u32* cell) { return atomic_or(cell, 0u); }
