//! Four lanes, on 64-bit Arm.

use std::arch::aarch64::*;
use std::arch::asm;
use std::mem::transmute;

use super::table::{associated, each_lane, halves, native, racy_by_size, racy_moves, rare_integer_operations, vectors};
use super::{Integer, Mask, Number, Real, Simd, reinterpret};

pub struct Neon;

vectors!(Neon, 4, U32(uint32x4_t), I32(int32x4_t), F32(float32x4_t), F64([float64x2_t; 2]));

impl Neon {
    pub(in super::super) fn is_detected() -> bool {
        std::arch::is_aarch64_feature_detected!("neon")
    }

    pub(in super::super) fn has_dots() -> bool {
        Self::is_detected() && std::arch::is_aarch64_feature_detected!("dotprod")
    }
}

/// Its intrinsic is newer than the oldest Rust that this crate supports.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn sdot(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function has the feature, and the instruction touches only these registers.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum,
            in(vreg) a,
            in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

racy_moves!("neon", load_4, store_4, f32, vreg, "ldr {value:s}, [{address}]", "str {value:s}, [{address}]");
racy_moves!("neon", load_8, store_8, f64, vreg, "ldr {value:d}, [{address}]", "str {value:d}, [{address}]");
racy_moves!("neon", load_16, store_16, float32x4_t, vreg, "ldr {value:q}, [{address}]", "str {value:q}, [{address}]");

impl Simd for Neon {
    associated!(4, uint32x4_t, "neon");
    racy_by_size!(load_4, load_8, load_16; store_4, store_8, store_16);

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn dot4<const DOTS: bool, const SMALL: bool>(a: U32, b: U32, [sum, other]: [I32; 2]) -> [I32; 2] {
        let (a, b): (int8x16_t, int8x16_t) = (reinterpret(a), reinterpret(b));
        // SAFETY: the instruction set has been detected, and its extension too if `DOTS`.
        let sum = unsafe {
            if const { DOTS } {
                sdot(sum.0, a, b)
            } else {
                let (low, high) = (vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
                vaddq_s32(sum.0, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)))
            }
        };
        [I32(sum), other]
    }

    native! {
        i32_to_f32(a: I32) -> F32 = vcvtq_f32_s32(a.0);
        f32_to_i32(a: F32) -> I32 = vcvtq_s32_f32(a.0);
        f32_to_f64(a: F32) -> F64 = [vcvt_f64_f32(vget_low_f32(a.0)), vcvt_high_f64_f32(a.0)];
        f64_to_f32(a: F64) -> F32 = vcvt_high_f32_f64(vcvt_f32_f64(a.0[0]), a.0[1]);
        // The intrinsics for halves are newer than the oldest Rust that this crate supports.
        f16_to_f32(a: [u16; 4]) -> F32 = {
            let (halves, floats): (uint16x4_t, float32x4_t);
            halves = reinterpret(a);
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) floats, in(vreg) halves, options(pure, nomem, nostack));
            floats
        };
        f32_to_f16(a: F32) -> [u16; 4] = {
            let halves: uint16x4_t;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) halves, in(vreg) a.0, options(pure, nomem, nostack));
            halves
        };
        widen_u16(a: [u16; 4]) -> U32 = vmovl_u16(reinterpret(a));
        narrow_u16(a: U32) -> [u16; 4] = vmovn_u32(a.0);
        widen_u8(a: [u8; 4]) -> U32 = vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(u32::from_ne_bytes(a).into()))));
        narrow_u8(a: U32) -> [u8; 4] = {
            let words = vmovn_u32(a.0);
            vget_lane_u32::<0>(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))))
        };
        mul_high(a: U32, b: U32) -> U32 = {
            let low = vmull_u32(vget_low_u32(a.0), vget_low_u32(b.0));
            vuzp2q_u32(vreinterpretq_u32_u64(low), vreinterpretq_u32_u64(vmull_high_u32(a.0, b.0)))
        };
    }
}

impl Mask for uint32x4_t {
    // SAFETY: any bits are a vector.
    const ALL: Self = unsafe { transmute([u32::MAX; 4]) };
    // SAFETY: any bits are a vector.
    const NONE: Self = unsafe { transmute([0u32; 4]) };

    native! {
        bits(a) -> u32 = vaddvq_u32(vandq_u32(a, reinterpret([1u32, 2, 4, 8])));
        from_bits(bits: u32) = vtstq_u32(vdupq_n_u32(bits), reinterpret([1u32, 2, 4, 8]));
        and(a, b) = vandq_u32(a, b);
        or(a, b) = vorrq_u32(a, b);
        xor(a, b) = veorq_u32(a, b);
    }
}

/// A shift's amount, as the signed number that the instruction takes.
#[inline]
#[target_feature(enable = "neon")]
fn amount(by: U32) -> int32x4_t {
    vreinterpretq_s32_u32(vandq_u32(by.0, vdupq_n_u32(31)))
}

impl Number for U32 {
    type Simd = Neon;
    type Scalar = u32;

    native! {
        splat(number: u32) = vdupq_n_u32(number);
        select(mask: uint32x4_t, a, b) = vbslq_u32(mask, a.0, b.0);
        add(a, b) = vaddq_u32(a.0, b.0);
        sub(a, b) = vsubq_u32(a.0, b.0);
        mul(a, b) = vmulq_u32(a.0, b.0);
        min(a, b) = vminq_u32(a.0, b.0);
        max(a, b) = vmaxq_u32(a.0, b.0);
        equal(a, b) -> uint32x4_t = vceqq_u32(a.0, b.0);
        less(a, b) -> uint32x4_t = vcltq_u32(a.0, b.0);
        less_equal(a, b) -> uint32x4_t = vcleq_u32(a.0, b.0);
    }
}

impl Integer for U32 {
    rare_integer_operations!();

    native! {
        and(a, b) = vandq_u32(a.0, b.0);
        or(a, b) = vorrq_u32(a.0, b.0);
        xor(a, b) = veorq_u32(a.0, b.0);
        shl(a, by: U32) = vshlq_u32(a.0, amount(by));
        shr(a, by: U32) = vshlq_u32(a.0, vnegq_s32(amount(by)));
    }
}

impl Number for I32 {
    type Simd = Neon;
    type Scalar = i32;

    native! {
        splat(number: i32) = vdupq_n_s32(number);
        select(mask: uint32x4_t, a, b) = vbslq_s32(mask, a.0, b.0);
        add(a, b) = vaddq_s32(a.0, b.0);
        sub(a, b) = vsubq_s32(a.0, b.0);
        mul(a, b) = vmulq_s32(a.0, b.0);
        neg(a) = vnegq_s32(a.0);
        abs(a) = vabsq_s32(a.0);
        min(a, b) = vminq_s32(a.0, b.0);
        max(a, b) = vmaxq_s32(a.0, b.0);
        equal(a, b) -> uint32x4_t = vceqq_s32(a.0, b.0);
        less(a, b) -> uint32x4_t = vcltq_s32(a.0, b.0);
        less_equal(a, b) -> uint32x4_t = vcleq_s32(a.0, b.0);
    }
}

impl Integer for I32 {
    rare_integer_operations!();

    native! {
        and(a, b) = vandq_s32(a.0, b.0);
        or(a, b) = vorrq_s32(a.0, b.0);
        xor(a, b) = veorq_s32(a.0, b.0);
        shl(a, by: U32) = vshlq_s32(a.0, amount(by));
        shr(a, by: U32) = vshlq_s32(a.0, vnegq_s32(amount(by)));
    }
}

impl Number for F32 {
    type Simd = Neon;
    type Scalar = f32;

    native! {
        splat(number: f32) = vdupq_n_f32(number);
        select(mask: uint32x4_t, a, b) = vbslq_f32(mask, a.0, b.0);
        add(a, b) = vaddq_f32(a.0, b.0);
        sub(a, b) = vsubq_f32(a.0, b.0);
        mul(a, b) = vmulq_f32(a.0, b.0);
        div(a, b) = vdivq_f32(a.0, b.0);
        neg(a) = vnegq_f32(a.0);
        abs(a) = vabsq_f32(a.0);
        // The instructions for these differ from the scalar's on zeros and on signalling NaNs.
        min(a, b) = Self::select(Mask::without(Self::equal(b, b), Self::less(a, b)), b, a);
        max(a, b) = Self::select(Mask::without(Self::equal(b, b), Self::less(b, a)), b, a);
        equal(a, b) -> uint32x4_t = vceqq_f32(a.0, b.0);
        less(a, b) -> uint32x4_t = vcltq_f32(a.0, b.0);
        less_equal(a, b) -> uint32x4_t = vcleq_f32(a.0, b.0);
    }
}

impl Real for F32 {
    native! {
        floor(a) = vrndmq_f32(a.0);
        ceil(a) = vrndpq_f32(a.0);
        trunc(a) = vrndq_f32(a.0);
        round_ties_even(a) = vrndnq_f32(a.0);
        sqrt(a) = vsqrtq_f32(a.0);
        mul_add(a, b, c) = vfmaq_f32(c.0, a.0, b.0);
        copysign(a, b) = vbslq_f32(vdupq_n_u32(1 << 31), b.0, a.0);
    }
}

/// Keeps 32 bits of each truth.
#[inline]
#[target_feature(enable = "neon")]
fn join(low: uint64x2_t, high: uint64x2_t) -> uint32x4_t {
    vcombine_u32(vmovn_u64(low), vmovn_u64(high))
}

impl Number for F64 {
    type Simd = Neon;
    type Scalar = f64;

    native! {
        splat(number: f64) = [vdupq_n_f64(number); 2];
        select(mask: uint32x4_t, a, b) = [
            vbslq_f64(vreinterpretq_u64_u32(vzip1q_u32(mask, mask)), a.0[0], b.0[0]),
            vbslq_f64(vreinterpretq_u64_u32(vzip2q_u32(mask, mask)), a.0[1], b.0[1]),
        ];
        equal(a, b) -> uint32x4_t = join(vceqq_f64(a.0[0], b.0[0]), vceqq_f64(a.0[1], b.0[1]));
        less(a, b) -> uint32x4_t = join(vcltq_f64(a.0[0], b.0[0]), vcltq_f64(a.0[1], b.0[1]));
        less_equal(a, b) -> uint32x4_t = join(vcleq_f64(a.0[0], b.0[0]), vcleq_f64(a.0[1], b.0[1]));
    }

    halves! {
        add(a, b) = vaddq_f64(a, b);
        sub(a, b) = vsubq_f64(a, b);
        mul(a, b) = vmulq_f64(a, b);
        div(a, b) = vdivq_f64(a, b);
        neg(a) = vnegq_f64(a);
        abs(a) = vabsq_f64(a);
        min(a, b) = vbslq_f64(vbicq_u64(vceqq_f64(b, b), vcltq_f64(a, b)), b, a);
        max(a, b) = vbslq_f64(vbicq_u64(vceqq_f64(b, b), vcltq_f64(b, a)), b, a);
    }
}

impl Real for F64 {
    each_lane! { Real: copysign(a, b); }

    halves! {
        floor(a) = vrndmq_f64(a);
        ceil(a) = vrndpq_f64(a);
        trunc(a) = vrndq_f64(a);
        round_ties_even(a) = vrndnq_f64(a);
        sqrt(a) = vsqrtq_f64(a);
        mul_add(a, b, c) = vfmaq_f64(c, a, b);
    }
}
