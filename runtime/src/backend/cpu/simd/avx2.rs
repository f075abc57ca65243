//! Eight lanes, on x86-64 processors with AVX2, FMA and F16C.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::table::{
    associated, each_lane, halves, native, racy_by_size, racy_moves, rare_integer_operations, streaming_by_size,
    vectors, x86_dots,
};
use super::{Integer, Mask, Number, Real, Simd, reinterpret};

pub struct Avx2;

vectors!(Avx2, 8, U32(__m256i), I32(__m256i), F32(__m256), F64([__m256d; 2]));

impl Avx2 {
    pub(in super::super) fn is_detected() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
    }

    pub(in super::super) fn has_dots() -> bool {
        Self::is_detected() && is_x86_feature_detected!("avxvnni")
    }
}

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const TOWARD_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;

racy_moves!("avx2", load_8, store_8, f64, xmm_reg, "vmovq {value}, [{address}]", "vmovq [{address}], {value}");
racy_moves!("avx2", load_16, store_16, __m128, xmm_reg, "vmovups {value}, [{address}]", "vmovups [{address}], {value}");
racy_moves!("avx2", load_32, store_32, __m256, ymm_reg, "vmovups {value}, [{address}]", "vmovups [{address}], {value}");
racy_moves!("avx2", stream_16, __m128, xmm_reg, "vmovntps [{address}], {value}");
racy_moves!("avx2", stream_32, __m256, ymm_reg, "vmovntps [{address}], {value}");

impl Simd for Avx2 {
    associated!(8, __m256i, "avx2,fma,f16c");
    racy_by_size!(load_8, load_16, load_32; store_8, store_16, store_32);
    streaming_by_size!(stream_16, stream_32, Self::store_racy);
    x86_dots!(
        _mm256_dpbusd_avx_epi32,
        _mm256_maddubs_epi16,
        _mm256_madd_epi16,
        _mm256_add_epi16,
        _mm256_sub_epi16,
        _mm256_abs_epi8,
        |bytes| _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes)
    );

    native! {
        i32_to_f32(a: I32) -> F32 = _mm256_cvtepi32_ps(a.0);
        // The instruction gives `i32::MIN` for all that is out of range, and for NaN.
        f32_to_i32(a: F32) -> I32 = {
            let too_large = Number::less_equal(F32::splat(2_147_483_648.0), a);
            _mm256_and_si256(_mm256_xor_si256(_mm256_cvttps_epi32(a.0), too_large), Number::equal(a, a))
        };
        f32_to_f64(a: F32) -> F64 =
            [_mm256_cvtps_pd(_mm256_castps256_ps128(a.0)), _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(a.0))];
        f64_to_f32(a: F64) -> F32 = _mm256_set_m128(_mm256_cvtpd_ps(a.0[1]), _mm256_cvtpd_ps(a.0[0]));
        f16_to_f32(a: [u16; 8]) -> F32 = _mm256_cvtph_ps(reinterpret(a));
        f32_to_f16(a: F32) -> [u16; 8] = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a.0);
        widen_u16(a: [u16; 8]) -> U32 = _mm256_cvtepu16_epi32(reinterpret(a));
        narrow_u16(a: U32) -> [u16; 8] = {
            let low = _mm256_and_si256(a.0, _mm256_set1_epi32(0xffff));
            _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low))
        };
        widen_u8(a: [u8; 8]) -> U32 = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_ne_bytes(a)));
        narrow_u8(a: U32) -> [u8; 8] = {
            let words = reinterpret(Self::narrow_u16(Integer::and(a, U32::splat(0xff))));
            _mm_cvtsi128_si64(_mm_packus_epi16(words, words))
        };
        mul_high(a: U32, b: U32) -> U32 = {
            let even = _mm256_srli_epi64::<32>(_mm256_mul_epu32(a.0, b.0));
            let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(a.0), _mm256_srli_epi64::<32>(b.0));
            _mm256_blend_epi32::<0b1010_1010>(even, odd)
        };
        transpose(fours: [[u32; 4]; 8]) -> [U32; 4] = {
            let f: [__m128; 8] = reinterpret(fours);
            let (a, b) = (_mm256_set_m128(f[4], f[0]), _mm256_set_m128(f[5], f[1]));
            let (c, d) = (_mm256_set_m128(f[6], f[2]), _mm256_set_m128(f[7], f[3]));
            let (early, late) = ([_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)], [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)]);
            [
                _mm256_shuffle_ps::<0b01_00_01_00>(early[0], early[1]),
                _mm256_shuffle_ps::<0b11_10_11_10>(early[0], early[1]),
                _mm256_shuffle_ps::<0b01_00_01_00>(late[0], late[1]),
                _mm256_shuffle_ps::<0b11_10_11_10>(late[0], late[1]),
            ]
        };
        prefetch(address: *const i8) -> () = _mm_prefetch::<_MM_HINT_T1>(address);
        permute(a: U32, from: U32) -> U32 = _mm256_permutevar8x32_epi32(a.0, from.0);
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn load_masked(from: *const u32, mask: __m256i) -> U32 {
        let values;
        // SAFETY: the instruction leaves the other lanes' memory alone.
        unsafe {
            asm!(
                "vmaskmovps {}, {}, [{}]",
                lateout(ymm_reg) values,
                in(ymm_reg) mask,
                in(reg) from,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        U32(values)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn store_masked(to: *mut u32, mask: __m256i, values: U32) {
        // SAFETY: the instruction leaves the other lanes' memory alone.
        unsafe {
            asm!(
                "vmaskmovps [{}], {}, {}",
                in(reg) to,
                in(ymm_reg) mask,
                in(ymm_reg) values.0,
                options(nostack, preserves_flags),
            );
        }
    }
}

impl Mask for __m256i {
    // SAFETY: any bits are a vector.
    const ALL: Self = unsafe { transmute([u32::MAX; 8]) };
    // SAFETY: any bits are a vector.
    const NONE: Self = unsafe { transmute([0u32; 8]) };

    native! {
        bits(a) -> u32 = _mm256_movemask_ps(_mm256_castsi256_ps(a));
        from_bits(bits: u32) = {
            let own = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
            _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(bits as i32), own), own)
        };
        and(a, b) = _mm256_and_si256(a, b);
        or(a, b) = _mm256_or_si256(a, b);
        xor(a, b) = _mm256_xor_si256(a, b);
    }
}

macro_rules! integers {
    ($name:ident, $scalar:ty, $min:ident, $max:ident, $shr:ident, { $($own:tt)* }) => {
        impl Number for $name {
            type Simd = Avx2;
            type Scalar = $scalar;

            native! {
                splat(number: $scalar) = _mm256_set1_epi32(reinterpret(number));
                select(mask: __m256i, a, b) = F32::select(mask, reinterpret(a), reinterpret(b));
                add(a, b) = _mm256_add_epi32(a.0, b.0);
                sub(a, b) = _mm256_sub_epi32(a.0, b.0);
                mul(a, b) = _mm256_mullo_epi32(a.0, b.0);
                neg(a) = _mm256_sub_epi32(_mm256_setzero_si256(), a.0);
                min(a, b) = $min(a.0, b.0);
                max(a, b) = $max(a.0, b.0);
                equal(a, b) -> __m256i = _mm256_cmpeq_epi32(a.0, b.0);
                $($own)*
            }
        }

        impl Integer for $name {
            rare_integer_operations!();

            native! {
                and(a, b) = _mm256_and_si256(a.0, b.0);
                or(a, b) = _mm256_or_si256(a.0, b.0);
                xor(a, b) = _mm256_xor_si256(a.0, b.0);
                shl(a, by: U32) = _mm256_sllv_epi32(a.0, Integer::and(by, U32::splat(31)).0);
                shr(a, by: U32) = $shr(a.0, Integer::and(by, U32::splat(31)).0);
            }
        }
    };
}

integers!(U32, u32, _mm256_min_epu32, _mm256_max_epu32, _mm256_srlv_epi32, {
    less(a, b) -> __m256i = Mask::not(Self::less_equal(b, a));
    less_equal(a, b) -> __m256i = Self::equal(Number::min(a, b), a);
});

integers!(I32, i32, _mm256_min_epi32, _mm256_max_epi32, _mm256_srav_epi32, {
    abs(a) = _mm256_abs_epi32(a.0);
    less(a, b) -> __m256i = _mm256_cmpgt_epi32(b.0, a.0);
    less_equal(a, b) -> __m256i = Mask::not(Self::less(b, a));
});

impl Number for F32 {
    type Simd = Avx2;
    type Scalar = f32;

    native! {
        splat(number: f32) = _mm256_set1_ps(number);
        select(mask: __m256i, a, b) = _mm256_blendv_ps(b.0, a.0, _mm256_castsi256_ps(mask));
        add(a, b) = _mm256_add_ps(a.0, b.0);
        sub(a, b) = _mm256_sub_ps(a.0, b.0);
        mul(a, b) = _mm256_mul_ps(a.0, b.0);
        div(a, b) = _mm256_div_ps(a.0, b.0);
        neg(a) = _mm256_xor_ps(a.0, _mm256_set1_ps(-0.0));
        abs(a) = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a.0);
        // These instructions give `b` if either operand is a NaN.
        min(a, b) = Self::select(Self::equal(b, b), F32(_mm256_min_ps(a.0, b.0)), a);
        max(a, b) = Self::select(Self::equal(b, b), F32(_mm256_max_ps(a.0, b.0)), a);
        equal(a, b) -> __m256i = _mm256_cmp_ps::<_CMP_EQ_OQ>(a.0, b.0);
        less(a, b) -> __m256i = _mm256_cmp_ps::<_CMP_LT_OQ>(a.0, b.0);
        less_equal(a, b) -> __m256i = _mm256_cmp_ps::<_CMP_LE_OQ>(a.0, b.0);
    }
}

impl Real for F32 {
    native! {
        floor(a) = _mm256_floor_ps(a.0);
        ceil(a) = _mm256_ceil_ps(a.0);
        trunc(a) = _mm256_round_ps::<TOWARD_ZERO>(a.0);
        round_ties_even(a) = _mm256_round_ps::<NEAREST>(a.0);
        sqrt(a) = _mm256_sqrt_ps(a.0);
        mul_add(a, b, c) = _mm256_fmadd_ps(a.0, b.0, c.0);
        copysign(a, b) = _mm256_or_ps(Self::abs(a).0, _mm256_and_ps(b.0, _mm256_set1_ps(-0.0)));
    }
}

/// Compares both halves, and keeps 32 bits of each truth.
#[inline]
#[target_feature(enable = "avx2")]
fn compare_f64<const PREDICATE: i32>(a: F64, b: F64) -> __m256d {
    let low = _mm256_castpd_ps(_mm256_cmp_pd::<PREDICATE>(a.0[0], b.0[0]));
    let high = _mm256_castpd_ps(_mm256_cmp_pd::<PREDICATE>(a.0[1], b.0[1]));
    _mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(_mm256_shuffle_ps::<0b10_00_10_00>(low, high)))
}

impl Number for F64 {
    type Simd = Avx2;
    type Scalar = f64;

    native! {
        splat(number: f64) = [_mm256_set1_pd(number); 2];
        select(mask: __m256i, a, b) = {
            let low = _mm256_castsi256_pd(_mm256_cvtepi32_epi64(_mm256_castsi256_si128(mask)));
            let high = _mm256_castsi256_pd(_mm256_cvtepi32_epi64(_mm256_extracti128_si256::<1>(mask)));
            [_mm256_blendv_pd(b.0[0], a.0[0], low), _mm256_blendv_pd(b.0[1], a.0[1], high)]
        };
        equal(a, b) -> __m256i = compare_f64::<_CMP_EQ_OQ>(a, b);
        less(a, b) -> __m256i = compare_f64::<_CMP_LT_OQ>(a, b);
        less_equal(a, b) -> __m256i = compare_f64::<_CMP_LE_OQ>(a, b);
    }

    halves! {
        add(a, b) = _mm256_add_pd(a, b);
        sub(a, b) = _mm256_sub_pd(a, b);
        mul(a, b) = _mm256_mul_pd(a, b);
        div(a, b) = _mm256_div_pd(a, b);
        neg(a) = _mm256_xor_pd(a, _mm256_set1_pd(-0.0));
        abs(a) = _mm256_andnot_pd(_mm256_set1_pd(-0.0), a);
        min(a, b) = _mm256_blendv_pd(_mm256_min_pd(a, b), a, _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
        max(a, b) = _mm256_blendv_pd(_mm256_max_pd(a, b), a, _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
    }
}

impl Real for F64 {
    each_lane! { Real: copysign(a, b); }

    halves! {
        floor(a) = _mm256_floor_pd(a);
        ceil(a) = _mm256_ceil_pd(a);
        trunc(a) = _mm256_round_pd::<TOWARD_ZERO>(a);
        round_ties_even(a) = _mm256_round_pd::<NEAREST>(a);
        sqrt(a) = _mm256_sqrt_pd(a);
        mul_add(a, b, c) = _mm256_fmadd_pd(a, b, c);
    }
}
