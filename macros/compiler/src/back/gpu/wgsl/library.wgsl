// The helpers of generated WGSL. `library.rs` explains the headings and the placeholders.

//: opaque_{bool,i32,u32,i64,u64,f32,f64}
fn kn_opaque_%T(a: %T) -> %T { return a; }

//: difference_{i32,u32,i64,f32,f64}
fn kn_difference_%T(a: %T, b: %T) -> %T { return a - b; }

//: difference_{u64}
// NVIDIA's driver finds a saturating subtraction in a choice between this and zero, and gets its upper half wrong.
fn kn_difference_u64(a: u64, b: u64) -> u64 {
    return kn_whole(kn_halves(a) - kn_halves(b) - vec2(0u, u32(u32(a) < u32(b))));
}

//: {add,sub,mul}_{i32,u32,i64,u64,f32,f64}
fn kn_%O_%T(a: %T, b: %T) -> %T { return a %S b; }

//: rounded_product_{f32}
// A driver would drop the zero of `fma(a, b, 0)`, and fuse the product with a later sum instead.
fn kn_rounded_product_f32(a: f32, b: f32) -> f32 { return bitcast<f32>(min(bitcast<u32>(a * b), 0xfffffffeu)); }

//: rounded_product_{f64}
fn kn_rounded_product_f64(a: f64, b: f64) -> f64 { return bitcast<f64>(min(bitcast<u64>(a * b), 0xfffffffffffffffelu)); }

//: rem_{i32,i64}
fn kn_rem_%T(a: %T, b: %T) -> %T { return a - a / b * b; }

//: dot4_{i32}
fn kn_dot4_i32(a: u32, b: u32, sum: i32) -> i32 { return dot4I8Packed(a, b) + sum; }

//: mul_high_{u32}
fn kn_mul_high_u32(a: u32, b: u32) -> u32 {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let middle = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let other_middle = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other_middle >> 16u);
}

//: {min,max}_{i32,u32,i64,u64}
fn kn_%O_%T(a: %T, b: %T) -> %T { return %O(a, b); }

//: {min,max}_{f32,f64}
fn kn_%O_%T(a: %T, b: %T) -> %T { return select(select(%O(a, b), a, kn_is_nan_%T(b)), b, kn_is_nan_%T(a)); }

//: less_{i32,u32,i64,u64}
fn kn_less_%T(a: %T, b: %T) -> bool { return a < b; }

//: at_most_{i32,u32,i64,u64}
fn kn_at_most_%T(a: %T, b: %T) -> bool { return a <= b; }

//: less_{f32,f64}
// NVIDIA's driver turns a choice by a bare comparison into a minimum or a maximum, which loses a NaN.
fn kn_less_%T(a: %T, b: %T) -> bool { return (a < b) & !(kn_is_nan_%T(a) | kn_is_nan_%T(b)); }

//: at_most_{f32,f64}
fn kn_at_most_%T(a: %T, b: %T) -> bool { return (a <= b) & !(kn_is_nan_%T(a) | kn_is_nan_%T(b)); }

//: halves
fn kn_halves(a: u64) -> vec2<u32> { return vec2(u32(a), u32(a >> 32u)); }

//: whole
fn kn_whole(halves: vec2<u32>) -> u64 { return u64(halves.x) | (u64(halves.y) << 32u); }

//: count_ones_{u64}
fn kn_count_ones_u64(a: u64) -> u32 {
    let counts = countOneBits(kn_halves(a));
    return counts.x + counts.y;
}

//: leading_zeros_{u64}
fn kn_leading_zeros_u64(a: u64) -> u32 {
    let counts = countLeadingZeros(kn_halves(a));
    return counts.y + select(0u, counts.x, counts.y == 32u);
}

//: trailing_zeros_{u64}
fn kn_trailing_zeros_u64(a: u64) -> u32 {
    let counts = countTrailingZeros(kn_halves(a));
    return counts.x + select(0u, counts.y, counts.x == 32u);
}

//: reverse_bits_{u64}
fn kn_reverse_bits_u64(a: u64) -> u64 { return kn_whole(reverseBits(kn_halves(a)).yx); }

//: is_nan_{f32}
// Drivers may assume that no float is NaN, but not that of its bits.
fn kn_is_nan_f32(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) > 0x7f800000u; }

//: is_nan_{f64}
fn kn_is_nan_f64(a: f64) -> bool {
    let bits = kn_split_f64(a);
    return ((bits.y & 0x7fffffffu) | u32(bits.x != 0u)) > 0x7ff00000u;
}

//: is_finite_{f32}
fn kn_is_finite_f32(a: f32) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) < 0x7f800000u; }

//: is_finite_{f64}
fn kn_is_finite_f64(a: f64) -> bool { return (kn_split_f64(a).y & 0x7fffffffu) < 0x7ff00000u; }

//: from_bits_{f32,f64}
// No compiler can see that this shift gives zero, so none has a constant infinity to refuse or to fold wrongly.
fn kn_from_bits_%T(bits: %U) -> %T { return bitcast<%T>(bits ^ %U(kn_launch.log_words >> 31u)); }

//: from_bits_{i32,i64}
fn kn_from_bits_%T(bits: %U) -> %T { return bitcast<%T>(bits); }

//: fence_{f32,f64}
// Hides how a number was computed, so that a driver cannot reassociate sums.
fn kn_fence_%T(a: %T) -> %T { return kn_from_bits_%T(bitcast<%U>(a)); }

//: fence_{i32,u32,i64,u64}
fn kn_fence_%T(a: %T) -> %T { return a; }

//: f32_from_u32
fn kn_f32_from_u32(a: u32) -> f32 {
    // A driver may round to either neighbour. Both halves convert exactly, so only their sum rounds.
    return f32(a >> 16u) * 65536.0 + f32(a & 0xffffu);
}

//: f32_from_f32
fn kn_f32_from_f32(a: f32) -> f32 { return a; }

//: f32_from_f64
fn kn_f32_from_f64(a: f64) -> f32 {
    // Drivers would cancel this rounding against a later widening, if they could see it.
    return bitcast<f32>(min(bitcast<u32>(f32(a)), 0xfffffffeu));
}

//: from_f64_f32
fn kn_from_f64_f32(a: f64) -> f32 { return kn_f32_from_f64(a); }

//: from_f64_f64
fn kn_from_f64_f64(a: f64) -> f64 { return a; }

//: i32_from_{f32,f64}
fn kn_i32_from_%T(a: %T) -> i32 {
    let inside = select(i32(a), -2147483647i - 1i, a <= -2147483648.0);
    return select(select(inside, 2147483647i, a >= 2147483648.0), 0i, kn_is_nan_%T(a));
}

//: u32_from_{f32,f64}
fn kn_u32_from_%T(a: %T) -> u32 {
    return select(select(u32(a), 0xffffffffu, a >= 4294967296.0), 0u, (a < 1.0) | kn_is_nan_%T(a));
}

//: i64_from_{f32,f64}
fn kn_i64_from_%T(a: %T) -> i64 {
    let inside = select(i64(a), -9223372036854775807li - 1li, a <= -9223372036854775808.0);
    return select(select(inside, 9223372036854775807li, a >= 9223372036854775808.0), 0li, kn_is_nan_%T(a));
}

//: u64_from_{f32,f64}
fn kn_u64_from_%T(a: %T) -> u64 {
    return select(select(u64(a), 0xfffffffffffffffflu, a >= 18446744073709551616.0), 0lu, (a < 1.0) | kn_is_nan_%T(a));
}

//: round_to_{i32,u32,i64,u64,f32,f64}
fn kn_round_to_%T(a: %T) -> %T { return a; }

//: round_to_{i8,i16}
fn kn_round_to_%T(a: i32) -> i32 { return kn_widen_%T(kn_narrow_%T(a)); }

//: round_to_{f16,bf16}
fn kn_round_to_%T(a: f32) -> f32 { return kn_widen_%T(kn_narrow_%T(a)); }

//: {widen,narrow,round_to}_{u8}
fn kn_%O_u8(a: u32) -> u32 { return a & 0xffu; }

//: {widen,narrow,round_to}_{u16}
fn kn_%O_u16(a: u32) -> u32 { return a & 0xffffu; }

//: {narrow,round_to}_{b8}
fn kn_%O_b8(a: u32) -> u32 { return min(a, 1u); }

//: widen_{b8}
fn kn_widen_b8(stored: u32) -> u32 { return min(stored & 0xffu, 1u); }

//: widen_{i8}
fn kn_widen_i8(stored: u32) -> i32 { return bitcast<i32>(stored << 24u) >> 24u; }

//: narrow_{i8}
fn kn_narrow_i8(a: i32) -> u32 { return bitcast<u32>(a) & 0xffu; }

//: widen_{i16}
fn kn_widen_i16(stored: u32) -> i32 { return bitcast<i32>(stored << 16u) >> 16u; }

//: narrow_{i16}
fn kn_narrow_i16(a: i32) -> u32 { return bitcast<u32>(a) & 0xffffu; }

//: widen_{f16}
${if halves}${needs halves}// The device would make a NaN quiet.
fn kn_widen_f16(stored: u32) -> f32 {
    let native = bitcast<u32>(f32(bitcast<f16>(u16(stored & 0xffffu))));
    let special = bitcast<u32>(bitcast<i32>(stored << 16u) >> 3u) | 0x7f800000u;
    return bitcast<f32>(select(native, special, (stored & 0x7c00u) == 0x7c00u));
}${else}// `unpack2x16float` is optional, and may flush subnormals.
fn kn_widen_f16(stored: u32) -> f32 {
    let size = stored & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(((stored & 0x8000u) << 16u) | select(normal, subnormal, size < 0x400u));
}${end}

//: narrow_{f16}
${if halves}${needs halves}// Its bits keep a driver from cancelling this rounding against a later widening.
fn kn_narrow_f16(a: f32) -> u32 {
    let bits = bitcast<u32>(a);
    let nan = ((bits >> 16u) & 0x8000u) | 0x7e00u | ((bits >> 13u) & 0x3ffu);
    return select(u32(bitcast<u16>(f16(a))), nan, (bits & 0x7fffffffu) > 0x7f800000u);
}${else}// `pack2x16float` may round either way, and is unspecified on overflow.
fn kn_narrow_f16(a: f32) -> u32 {
    let bits = bitcast<u32>(a);
    let size = bits & 0x7fffffffu;
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let digits = (size & 0x7fffffu) | 0x800000u;
    let lost = min(126u - min(size >> 23u, 112u), 25u);
    let subnormal = (digits + (1u << (lost - 1u)) - 1u + ((digits >> lost) & 1u)) >> lost;
    let nan = 0x7e00u | ((size >> 13u) & 0x3ffu);
    return ((bits >> 16u) & 0x8000u) | select(select(normal, subnormal, size < 0x38800000u), nan, size > 0x7f800000u);
}${end}

//: widen_{bf16}
fn kn_widen_bf16(stored: u32) -> f32 { return bitcast<f32>(stored << 16u); }

//: narrow_{bf16}
fn kn_narrow_bf16(a: f32) -> u32 {
    let bits = bitcast<u32>(a);
    return select((bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u, (bits >> 16u) | 0x40u, kn_is_nan_f32(a));
}

//: split_{bool}
fn kn_split_bool(a: bool) -> vec2<u32> { return vec2(u32(a), 0u); }

//: split_{i32,u32,f32}
fn kn_split_%T(a: %T) -> vec2<u32> { return vec2(bitcast<u32>(a), 0u); }

//: split_{i64,u64,f64}
fn kn_split_%T(a: %T) -> vec2<u32> { return kn_halves(bitcast<u64>(a)); }

//: thread
// The thread's position in its group, and the size of its subgroup.
var<private> kn_thread: u32;
var<private> kn_width: u32;

//: THREADS
const kn_THREADS = ${number threads}u;

//: TILES
// A fragment is one cooperative matrix, or four.${needs matrices}
const kn_SIDE = ${number matrix}u;
const kn_ACROSS = 16u / kn_SIDE;
const kn_TILES = kn_ACROSS * kn_ACROSS;

//: scratch_{i32,u32,i64,u64,f32,f64}
var<workgroup> kn_scratch_%T: array<%T, ${array threads %B}>;

//: group_or_{bool}
var<workgroup> kn_vote: array<atomic<u32>, ${array 1 4}>;
// Firefox has no uniform load of an atomic.
var<workgroup> kn_voted: array<u32, ${array 1 4}>;

fn kn_group_or_bool(a: bool) -> bool {
    if (kn_thread == 0u) {
        atomicStore(&kn_vote[0], 0u);
        kn_voted[0] = 0u;
    }
    workgroupBarrier();
    if (a && atomicExchange(&kn_vote[0], 1u) == 0u) {
        kn_voted[0] = 1u;
    }
    return workgroupUniformLoad(&kn_voted[0]) != 0u;
}

//: group_and_{bool}
fn kn_group_and_bool(a: bool) -> bool { return !kn_group_or_bool(!a); }

//: shuffle_{i32,u32,f32} if subgroups
fn kn_shuffle_%T(a: %T, lane: u32) -> %T { return subgroupShuffle(a, lane & (kn_width - 1u)); }

//: shuffle_{i64,u64,f64} if subgroups
fn kn_shuffle_%T(a: %T, lane: u32) -> %T {
    return bitcast<%T>(kn_whole(subgroupShuffle(kn_split_%T(a), lane & (kn_width - 1u))));
}

//: shuffle_{i32,u32,i64,u64,f32,f64}
fn kn_shuffle_%T(a: %T, lane: u32) -> %T {
    kn_scratch_%T[kn_thread] = a;
    workgroupBarrier();
    let other = kn_scratch_%T[min(kn_thread - kn_thread % kn_width + lane % kn_width, kn_THREADS - 1u)];
    workgroupBarrier();
    return other;
}

//: shuffle_xor_{i32,u32,i64,u64,f32,f64}
fn kn_shuffle_xor_%T(a: %T, mask: u32) -> %T { return kn_shuffle_%T(a, kn_thread ^ mask); }

//: ordered
// Integers that are in the order of the floats, since drivers differ on NaN and infinity.
fn kn_ordered(a: f32, for_nan: u32) -> u32 {
    let bits = bitcast<u32>(a);
    return select(select(bits | 0x80000000u, ~bits, bits >= 0x80000000u), for_nan, kn_is_nan_f32(a));
}

//: unordered
fn kn_unordered(key: u32) -> f32 { return bitcast<f32>(select(~key, key & 0x7fffffffu, key >= 0x80000000u)); }

//: subgroup_add_{i32,u32,f32} if subgroups
fn kn_subgroup_add_%T(a: %T) -> %T { return subgroupAdd(a); }

//: subgroup_mul_{i32,u32,f32} if subgroups
fn kn_subgroup_mul_%T(a: %T) -> %T { return subgroupMul(a); }

//: subgroup_min_{i32,u32} if subgroups
fn kn_subgroup_min_%T(a: %T) -> %T { return subgroupMin(a); }

//: subgroup_max_{i32,u32} if subgroups
fn kn_subgroup_max_%T(a: %T) -> %T { return subgroupMax(a); }

//: subgroup_min_{f32} if subgroups
fn kn_subgroup_min_f32(a: f32) -> f32 { return kn_unordered(subgroupMin(kn_ordered(a, 0xffffffffu))); }

//: subgroup_max_{f32} if subgroups
fn kn_subgroup_max_f32(a: f32) -> f32 { return kn_unordered(subgroupMax(kn_ordered(a, 0u))); }

//: subgroup_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
fn kn_subgroup_%O_%T(a: %T) -> %T {
    kn_gather_%O_%T(a);
    let total = kn_scratch_%T[kn_thread - kn_thread % kn_width];
    workgroupBarrier();
    return total;
}

//: gather_{add,mul,min,max}_{i32,u32,f32} if subgroups
// Leaves each subgroup's total in the scratch entry of its first thread.
fn kn_gather_%O_%T(a: %T) {
    let total = kn_subgroup_%O_%T(a);
    if (kn_thread % kn_width == 0u) {
        kn_scratch_%T[kn_thread] = total;
    }
    workgroupBarrier();
}

//: gather_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
// Leaves each subgroup's total in the scratch entry of its first thread.
fn kn_gather_%O_%T(a: %T) {
    kn_scratch_%T[kn_thread] = a;
    workgroupBarrier();
    if (kn_thread % kn_width == 0u) {
        var total = a;
        for (var other = kn_thread + 1u; other < min(kn_thread + kn_width, kn_THREADS); other += 1u) {
            total = kn_%O_%T(total, kn_scratch_%T[other]);
        }
        kn_scratch_%T[kn_thread] = total;
    }
    workgroupBarrier();
}

//: group_{add,mul,min,max}_{i32,u32,i64,u64,f32,f64}
fn kn_group_%O_%T(a: %T) -> %T {
    kn_gather_%O_%T(a);
    if (kn_thread == 0u) {
        var total = kn_scratch_%T[0];
        for (var first = kn_width; first < kn_THREADS; first += kn_width) {
            total = kn_%O_%T(total, kn_scratch_%T[first]);
        }
        kn_scratch_%T[0] = total;
    }
    return workgroupUniformLoad(&kn_scratch_%T[0]);
}

//: scan_{i32,u32,f32} if subgroups
// The exclusive sum within a subgroup. Its total is left in the scratch entry of its first thread.
fn kn_scan_%T(a: %T) -> %T {
    let before = subgroupExclusiveAdd(a);
    kn_gather_add_%T(a);
    return before;
}

//: scan_{i32,u32,i64,u64,f32,f64}
// The exclusive sum within a subgroup. Its total is left in the scratch entry of its first thread.
fn kn_scan_%T(a: %T) -> %T {
    kn_scratch_%T[kn_thread] = a;
    workgroupBarrier();
    let is_first = kn_thread % kn_width == 0u;
    if (is_first) {
        var total = a;
        for (var other = kn_thread + 1u; other < min(kn_thread + kn_width, kn_THREADS); other += 1u) {
            let next = total + kn_scratch_%T[other];
            kn_scratch_%T[other] = total;
            total = next;
        }
        kn_scratch_%T[kn_thread] = total;
    }
    workgroupBarrier();
    return select(kn_scratch_%T[kn_thread], %T(0), is_first);
}

//: group_prefix_sum_{i32,u32,i64,u64,f32,f64}
fn kn_group_prefix_sum_%T(a: %T) -> %T {
    let within = kn_scan_%T(a);
    var before = %T(0);
    for (var first = 0u; first + kn_width <= kn_thread; first += kn_width) {
        before += kn_scratch_%T[first];
    }
    workgroupBarrier();
    return before + within;
}

//: status
@group(0) @binding(%Z) var<storage, read_write> kn_status: array<atomic<u32>>;

//: atomic64
// This kernel needs 64-bit atomics.${needs atomic64}

//: record
fn kn_record(at: u32, bits: vec2<u32>) {
    atomicStore(&kn_status[at], bits.x);
    atomicStore(&kn_status[at + 1u], bits.y);
}

//: own_group
var<private> kn_own_group: vec3<u32>;

//: own_local
var<private> kn_own_local: vec3<u32>;

//: begin_fault
// Gives the position of the record's values, or 0 if another thread faulted first.
fn kn_begin_fault(message: u32, count: u32) -> u32 {
    let size = vec3(${number size:0}u, ${number size:1}u, ${number size:2}u);
    let id = (kn_launch.first_group + kn_own_group) * size + kn_own_local;
    let tag = (id.z * kn_launch.threads.y + id.y) * kn_launch.threads.x + id.x + 1u;
    let claim = atomicCompareExchangeWeak(&kn_status[kn_launch.fault], 0u, tag);
    // A spurious failure must not lose the fault, and a loop at every check would be slow to compile.
    if (!claim.exchanged && (claim.old_value != 0u || atomicExchange(&kn_status[kn_launch.fault], tag) != 0u)) {
        return 0u;
    }
    kn_record(kn_launch.fault + 1u, vec2(message, count));
    return kn_launch.fault + %Hu;
}

//: begin_print
// Gives the position of the record's values, or 0 if the log is full.
fn kn_begin_print(message: u32, count: u32) -> u32 {
    if (atomicLoad(&kn_status[kn_launch.log]) > kn_launch.log_words) {
        return 0u;
    }
    let start = 1u + atomicAdd(&kn_status[kn_launch.log], %Hu + 2u * count);
    if (start + %Hu > kn_launch.log_words) {
        return 0u;
    }
    let at = kn_launch.log + start;
    atomicStore(&kn_status[at], kn_launch.fault);
    kn_record(at + 1u, vec2(message, count));
    return select(at + %Hu, 0u, start + %Hu + 2u * count > kn_launch.log_words);
}
