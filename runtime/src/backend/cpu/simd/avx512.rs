//! Sixteen lanes, on x86-64 processors with the five parts of AVX-512 that x86-64-v4 has.

use std::arch::asm;
use std::arch::x86_64::*;

use kernova_macros::inline_in_release;

use super::avx2::{Avx2, load_16, load_32, store_16, store_32, stream_32};
use super::one::rows;
use super::table::{
    associated, each_lane, halves, native, racy_by_size, racy_moves, streaming_by_size, vectors, x86_dots,
};
use super::twice::Twice;
use super::{Integer, Mask, Number, Real, Simd, reinterpret};

pub struct Avx512;

vectors!(Avx512, 16, U32(__m512i), I32(__m512i), F32(__m512), F64([__m512d; 2]));

impl Avx512 {
    pub(in super::super) fn is_detected() -> bool {
        Avx2::is_detected()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
    }

    pub(in super::super) fn has_dots() -> bool {
        Self::is_detected() && is_x86_feature_detected!("avx512vnni")
    }
}

const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
const TOWARD_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;

racy_moves!(
    "avx512f",
    load_64,
    store_64,
    __m512,
    zmm_reg,
    "vmovups {value}, [{address}]",
    "vmovups [{address}], {value}"
);
racy_moves!("avx512f", stream_64, __m512, zmm_reg, "vmovntps [{address}], {value}");

#[inline]
#[target_feature(enable = "avx512f")]
fn quarters(a: __m128, b: __m128, c: __m128, d: __m128) -> __m512 {
    _mm512_insertf32x4::<3>(_mm512_insertf32x4::<2>(_mm512_insertf32x4::<1>(_mm512_castps128_ps512(a), b), c), d)
}

/// Rows of 3,000 numbers, say, start half a vector apart.
#[inline_in_release]
unsafe fn stream_halves<T: Copy>(to: *mut T, values: [T; 16]) {
    // SAFETY: the caller's promise covers both halves.
    unsafe { Twice::<Avx2>::store_streaming(to, reinterpret(values)) }
}

impl Simd for Avx512 {
    associated!(16, u16, "avx512f,avx512bw,avx512cd,avx512dq,avx512vl");
    racy_by_size!(load_16, load_32, load_64; store_16, store_32, store_64);
    streaming_by_size!(stream_32, stream_64, stream_halves);
    x86_dots!(
        _mm512_dpbusd_epi32,
        _mm512_maddubs_epi16,
        _mm512_madd_epi16,
        _mm512_add_epi16,
        _mm512_sub_epi16,
        _mm512_abs_epi8,
        |bytes| _mm512_movm_epi8(_mm512_movepi8_mask(bytes))
    );

    native! {
        i32_to_f32(a: I32) -> F32 = _mm512_cvtepi32_ps(a.0);
        // The instruction gives `i32::MIN` for all that is out of range, and for NaN.
        f32_to_i32(a: F32) -> I32 = {
            let too_large = Number::less_equal(F32::splat(2_147_483_648.0), a);
            I32::select(too_large, I32::splat(i32::MAX), I32(_mm512_maskz_cvttps_epi32(Number::equal(a, a), a.0)))
        };
        u32_to_f32(a: U32) -> F32 = _mm512_cvtepu32_ps(a.0);
        // This one gives `u32::MAX` for those.
        f32_to_u32(a: F32) -> U32 = _mm512_maskz_cvttps_epu32(Number::less(F32::splat(0.0), a), a.0);
        f32_to_f64(a: F32) -> F64 = {
            let [low, high]: [__m256; 2] = reinterpret(a);
            [_mm512_cvtps_pd(low), _mm512_cvtps_pd(high)]
        };
        f64_to_f32(a: F64) -> F32 = [_mm512_cvtpd_ps(a.0[0]), _mm512_cvtpd_ps(a.0[1])];
        f16_to_f32(a: [u16; 16]) -> F32 = _mm512_cvtph_ps(reinterpret(a));
        f32_to_f16(a: F32) -> [u16; 16] = _mm512_cvtps_ph::<NEAREST>(a.0);
        widen_u16(a: [u16; 16]) -> U32 = _mm512_cvtepu16_epi32(reinterpret(a));
        narrow_u16(a: U32) -> [u16; 16] = _mm512_cvtepi32_epi16(a.0);
        widen_u8(a: [u8; 16]) -> U32 = _mm512_cvtepu8_epi32(reinterpret(a));
        narrow_u8(a: U32) -> [u8; 16] = _mm512_cvtepi32_epi8(a.0);
        mul_high(a: U32, b: U32) -> U32 = {
            let even = _mm512_srli_epi64::<32>(_mm512_mul_epu32(a.0, b.0));
            let odd = _mm512_mul_epu32(_mm512_srli_epi64::<32>(a.0), _mm512_srli_epi64::<32>(b.0));
            _mm512_mask_blend_epi32(0xaaaa, even, odd)
        };
        transpose(fours: [[u32; 4]; 16]) -> [U32; 4] = {
            let f: [__m128; 16] = reinterpret(fours);
            let (a, b) = (quarters(f[0], f[4], f[8], f[12]), quarters(f[1], f[5], f[9], f[13]));
            let (c, d) = (quarters(f[2], f[6], f[10], f[14]), quarters(f[3], f[7], f[11], f[15]));
            let early = [_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d)];
            let late = [_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d)];
            [
                _mm512_shuffle_ps::<0b01_00_01_00>(early[0], early[1]),
                _mm512_shuffle_ps::<0b11_10_11_10>(early[0], early[1]),
                _mm512_shuffle_ps::<0b01_00_01_00>(late[0], late[1]),
                _mm512_shuffle_ps::<0b11_10_11_10>(late[0], late[1]),
            ]
        };
        prefetch(address: *const i8) -> () = _mm_prefetch::<_MM_HINT_T1>(address);
        permute(a: U32, from: U32) -> U32 = _mm512_permutexvar_epi32(from.0, a.0);
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn load_masked(from: *const u32, mask: u16) -> U32 {
        let values;
        // SAFETY: the instruction leaves the other lanes' memory alone.
        unsafe {
            asm!(
                "vmovups {} {{{}}} {{z}}, [{}]",
                lateout(zmm_reg) values,
                in(kreg) mask,
                in(reg) from,
                options(pure, readonly, nostack, preserves_flags),
            );
        }
        U32(values)
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn store_masked(to: *mut u32, mask: u16, values: U32) {
        // SAFETY: the instruction leaves the other lanes' memory alone.
        unsafe {
            asm!(
                "vmovups [{}] {{{}}}, {}",
                in(reg) to,
                in(kreg) mask,
                in(zmm_reg) values.0,
                options(nostack, preserves_flags),
            );
        }
    }
}

impl Mask for u16 {
    const ALL: u16 = u16::MAX;
    const NONE: u16 = 0;

    rows! {
        bits(a) -> u32 = a.into();
        from_bits(bits: u32) = bits as u16;
        and(a, b) = a & b;
        or(a, b) = a | b;
        xor(a, b) = a ^ b;
    }
}

macro_rules! integers {
    ($name:ident, $scalar:ty, $shr:ident, { $($own:tt)* }) => {
        impl Number for $name {
            type Simd = Avx512;
            type Scalar = $scalar;

            native! {
                splat(number: $scalar) = _mm512_set1_epi32(reinterpret(number));
                select(mask: u16, a, b) = _mm512_mask_blend_epi32(mask, b.0, a.0);
                add(a, b) = _mm512_add_epi32(a.0, b.0);
                sub(a, b) = _mm512_sub_epi32(a.0, b.0);
                mul(a, b) = _mm512_mullo_epi32(a.0, b.0);
                neg(a) = _mm512_sub_epi32(_mm512_setzero_si512(), a.0);
                equal(a, b) -> u16 = _mm512_cmpeq_epi32_mask(a.0, b.0);
                $($own)*
            }
        }

        impl Integer for $name {
            each_lane! { Integer: rem(a, b); reverse_bits(a); leading_zeros(a) -> U32; trailing_zeros(a) -> U32; }

            native! {
                // A table has the count of each four bits, and two products add those of a lane.
                count_ones(a) -> U32 = {
                    let table = _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
                    let low = _mm512_shuffle_epi8(table, _mm512_and_si512(a.0, _mm512_set1_epi8(15)));
                    let high = _mm512_and_si512(_mm512_srli_epi32::<4>(a.0), _mm512_set1_epi8(15));
                    let bytes = _mm512_add_epi8(low, _mm512_shuffle_epi8(table, high));
                    _mm512_madd_epi16(_mm512_maddubs_epi16(bytes, _mm512_set1_epi8(1)), _mm512_set1_epi16(1))
                };
                and(a, b) = _mm512_and_si512(a.0, b.0);
                or(a, b) = _mm512_or_si512(a.0, b.0);
                xor(a, b) = _mm512_xor_si512(a.0, b.0);
                shl(a, by: U32) = _mm512_sllv_epi32(a.0, Integer::and(by, U32::splat(31)).0);
                shr(a, by: U32) = $shr(a.0, Integer::and(by, U32::splat(31)).0);
            }
        }
    };
}

integers!(U32, u32, _mm512_srlv_epi32, {
    min(a, b) = _mm512_min_epu32(a.0, b.0);
    max(a, b) = _mm512_max_epu32(a.0, b.0);
    less(a, b) -> u16 = _mm512_cmplt_epu32_mask(a.0, b.0);
    less_equal(a, b) -> u16 = _mm512_cmple_epu32_mask(a.0, b.0);
});

integers!(I32, i32, _mm512_srav_epi32, {
    abs(a) = _mm512_abs_epi32(a.0);
    min(a, b) = _mm512_min_epi32(a.0, b.0);
    max(a, b) = _mm512_max_epi32(a.0, b.0);
    less(a, b) -> u16 = _mm512_cmplt_epi32_mask(a.0, b.0);
    less_equal(a, b) -> u16 = _mm512_cmple_epi32_mask(a.0, b.0);
});

impl Number for F32 {
    type Simd = Avx512;
    type Scalar = f32;

    native! {
        splat(number: f32) = _mm512_set1_ps(number);
        select(mask: u16, a, b) = _mm512_mask_blend_ps(mask, b.0, a.0);
        add(a, b) = _mm512_add_ps(a.0, b.0);
        sub(a, b) = _mm512_sub_ps(a.0, b.0);
        mul(a, b) = _mm512_mul_ps(a.0, b.0);
        div(a, b) = _mm512_div_ps(a.0, b.0);
        neg(a) = _mm512_xor_si512(_mm512_castps_si512(a.0), _mm512_set1_epi32(i32::MIN));
        abs(a) = _mm512_abs_ps(a.0);
        // These instructions give `b` if either operand is a NaN.
        min(a, b) = _mm512_mask_min_ps(a.0, Self::equal(b, b), a.0, b.0);
        max(a, b) = _mm512_mask_max_ps(a.0, Self::equal(b, b), a.0, b.0);
        equal(a, b) -> u16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a.0, b.0);
        less(a, b) -> u16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a.0, b.0);
        less_equal(a, b) -> u16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a.0, b.0);
    }
}

impl Real for F32 {
    native! {
        floor(a) = _mm512_roundscale_ps::<DOWN>(a.0);
        ceil(a) = _mm512_roundscale_ps::<UP>(a.0);
        trunc(a) = _mm512_roundscale_ps::<TOWARD_ZERO>(a.0);
        round_ties_even(a) = _mm512_roundscale_ps::<NEAREST>(a.0);
        sqrt(a) = _mm512_sqrt_ps(a.0);
        mul_add(a, b, c) = _mm512_fmadd_ps(a.0, b.0, c.0);
        copysign(a, b) = U32::or(reinterpret(Self::abs(a)), U32::and(reinterpret(b), U32::splat(1 << 31)));
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn compare_f64<const PREDICATE: i32>(a: F64, b: F64) -> u16 {
    u16::from_le_bytes([
        _mm512_cmp_pd_mask::<PREDICATE>(a.0[0], b.0[0]),
        _mm512_cmp_pd_mask::<PREDICATE>(a.0[1], b.0[1]),
    ])
}

impl Number for F64 {
    type Simd = Avx512;
    type Scalar = f64;

    native! {
        splat(number: f64) = [_mm512_set1_pd(number); 2];
        select(mask: u16, a, b) = {
            let [low, high] = mask.to_le_bytes();
            [_mm512_mask_blend_pd(low, b.0[0], a.0[0]), _mm512_mask_blend_pd(high, b.0[1], a.0[1])]
        };
        equal(a, b) -> u16 = compare_f64::<_CMP_EQ_OQ>(a, b);
        less(a, b) -> u16 = compare_f64::<_CMP_LT_OQ>(a, b);
        less_equal(a, b) -> u16 = compare_f64::<_CMP_LE_OQ>(a, b);
    }

    halves! {
        add(a, b) = _mm512_add_pd(a, b);
        sub(a, b) = _mm512_sub_pd(a, b);
        mul(a, b) = _mm512_mul_pd(a, b);
        div(a, b) = _mm512_div_pd(a, b);
        neg(a) = _mm512_xor_si512(_mm512_castpd_si512(a), _mm512_set1_epi64(i64::MIN));
        abs(a) = _mm512_abs_pd(a);
        min(a, b) = _mm512_mask_min_pd(a, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), a, b);
        max(a, b) = _mm512_mask_max_pd(a, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), a, b);
    }
}

impl Real for F64 {
    each_lane! { Real: copysign(a, b); }

    halves! {
        floor(a) = _mm512_roundscale_pd::<DOWN>(a);
        ceil(a) = _mm512_roundscale_pd::<UP>(a);
        trunc(a) = _mm512_roundscale_pd::<TOWARD_ZERO>(a);
        round_ties_even(a) = _mm512_roundscale_pd::<NEAREST>(a);
        sqrt(a) = _mm512_sqrt_pd(a);
        mul_add(a, b, c) = _mm512_fmadd_pd(a, b, c);
    }
}
