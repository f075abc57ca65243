// The helpers of every C-like language. `library.rs` explains the headings and the placeholders.
// `%F` is what stands before a function, and `%G` before a pointer into a buffer. `%L` is the type
// that says where to report. `%X` and `%A` are the atomic compare-exchange and addition.

//: {add,sub,mul}_{i32,i64}
%F %T kn_%O_%T(%T a, %T b) { return %T(%U(a) %S %U(b)); }

//: {add,sub,mul}_{u32,u64,f32,f64}
%F %T kn_%O_%T(%T a, %T b) { return a %S b; }

//: neg_{i32,i64}
%F %T kn_neg_%T(%T a) { return %T(0u - %U(a)); }

//: abs_{i32,i64}
%F %T kn_abs_%T(%T a) { return a < 0 ? kn_neg_%T(a) : a; }

//: abs_{f32,f64}
%F %T kn_abs_%T(%T a) { return fabs(a); }

//: shl_{i32,i64}
%F %T kn_shl_%T(%T a, u32 b) { return %T(%U(a) << b); }

//: {div,rem}_{u32,u64}
%F %T kn_%O_%T(%T a, %T b) { return a %S (b == 0 ? 1 : b); }

//: div_{i32,i64}
%F %T kn_div_%T(%T a, %T b) { return b == 0 || b == -1 ? kn_neg_%T(a) : a / b; }

//: rem_{i32,i64}
%F %T kn_rem_%T(%T a, %T b) { return b == 0 || b == -1 ? 0 : a % b; }

//: {min,max}_{i32,u32,i64,u64}
%F %T kn_%O_%T(%T a, %T b) { return %O(a, b); }

//: {min,max}_{f32,f64}
%F %T kn_%O_%T(%T a, %T b) { return f%O(a, b); }

//: dot4_by_bytes_{i32}
%F i32 kn_dot4_by_bytes_i32(u32 a, u32 b, i32 sum) {
    i32 products = 0;
    for (u32 by = 0u; by < 32u; by += 8u) products += (i32(a << by) >> 24) * (i32(b << by) >> 24);
    return kn_add_i32(sum, products);
}

//: dot4_{i32}
%F i32 kn_dot4_i32(u32 a, u32 b, i32 sum) { return kn_dot4_by_bytes_i32(a, b, sum); }

//: trailing_zeros_{u32,u64}
%F u32 kn_trailing_zeros_%T(%T a) { return kn_leading_zeros_%T(kn_reverse_bits_%T(a)); }

//: is_nan_{f32,f64}
%F bool kn_is_nan_%T(%T a) { return a != a; }

//: is_finite_{f32,f64}
%F bool kn_is_finite_%T(%T a) { return isfinite(a); }

//: from_bits_{i32,i64}
%F %T kn_from_bits_%T(%U bits) { return %T(bits); }

//: {widen,narrow,round_to}_{i32,u32,i64,u64,f32,f64}
%F %T kn_%O_%T(%T a) { return a; }

//: widen_{u8,u16}
%F u32 kn_widen_%T(%T stored) { return stored; }

//: widen_{i8,i16}
%F i32 kn_widen_%T(%T stored) { return stored; }

//: widen_{b8}
%F u32 kn_widen_b8(b8 stored) { return stored != 0; }

//: narrow_{u8,u16}
%F %T kn_narrow_%T(u32 a) { return (%T)a; }

//: narrow_{i8,i16}
%F %T kn_narrow_%T(i32 a) { return (%T)a; }

//: narrow_{b8}
%F b8 kn_narrow_b8(u32 a) { return a != 0u; }

//: round_to_{b8,u8,u16}
%F u32 kn_round_to_%T(u32 a) { return kn_widen_%T(kn_narrow_%T(a)); }

//: round_to_{i8,i16}
%F i32 kn_round_to_%T(i32 a) { return kn_widen_%T(kn_narrow_%T(a)); }

//: round_to_{f16,bf16}
%F f32 kn_round_to_%T(f32 a) { return kn_widen_%T(kn_narrow_%T(a)); }

//: turns
%F u32 kn_turns(u32 start, u32 end, u32 step) {
    return start < end ? kn_div_u32(end - start - 1u, step) + 1u : 0u;
}

//: split_{bool,i32,u32,i64,u64}
%F u64 kn_split_%T(%T a) { return %U(a); }

//: i32_from_{f32,f64}
// These conversions saturate, and give 0 for NaN. A cast alone would be undefined out of range.
%F i32 kn_i32_from_%T(%T a) {
    return a != a ? 0 : a <= -0x1p31f ? -0x7fffffff - 1 : a >= 0x1p31f ? 0x7fffffff : i32(a);
}

//: i64_from_{f32,f64}
%F i64 kn_i64_from_%T(%T a) {
    const i64 most = i64(~u64(0) >> 1);
    return a != a ? 0 : a <= -0x1p63f ? -most - 1 : a >= 0x1p63f ? most : i64(a);
}

//: u32_from_{f32,f64}
%F u32 kn_u32_from_%T(%T a) { return a >= 0x1p32f ? ~0u : a >= 1.0f ? u32(a) : 0u; }

//: u64_from_{f32,f64}
%F u64 kn_u64_from_%T(%T a) { return a >= 0x1p64f ? ~u64(0) : a >= 1.0f ? u64(a) : 0u; }

//: widen_{bf16}
%F f32 kn_widen_bf16(bf16 stored) { return kn_from_bits_f32(u32(stored) << 16); }

//: narrow_{bf16}
%F bf16 kn_narrow_bf16(f32 a) {
    const u32 bits = u32(kn_split_f32(a));
    return bf16(a != a ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}

//: atomic64
// This kernel needs 64-bit atomics.${needs atomic64}

//: record
%F void kn_record(%L launch, u32 at, u64 bits) {
    launch.status[at] = u32(bits);
    launch.status[at + 1u] = u32(bits >> 32);
}

//: begin_fault
// Gives the position of the record's values, or 0 if another thread faulted first.
%F u32 kn_begin_fault(%L launch, u32 message, u32 count) {
    %Gu32* const record = launch.status + launch.fault;
    if (%X(record, 0u, kn_thread_number(launch)) != 0u) {
        return 0u;
    }
    record[1] = message;
    record[2] = count;
    return launch.fault + %Hu;
}

//: begin_print
// Gives the position of the record's values, or 0 if the log is full.
%F u32 kn_begin_print(%L launch, u32 message, u32 count) {
    %Gu32* const cursor = launch.status + launch.log;
    if (kn_atomic_load_u32(cursor) > launch.log_words) {
        return 0u;
    }
    const u32 start = 1u + %A(cursor, %Hu + 2u * count);
    if (start + %Hu > launch.log_words) {
        return 0u;
    }
    cursor[start] = launch.fault;
    cursor[start + 1u] = message;
    cursor[start + 2u] = count;
    return start + %Hu + 2u * count > launch.log_words ? 0u : launch.log + start + %Hu;
}
