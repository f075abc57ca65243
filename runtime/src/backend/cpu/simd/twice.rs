//! An instruction set with each vector in two registers.
//!
//! A math function is one long chain of dependent instructions, and a processor cannot look far enough
//! ahead to start on the next vector meanwhile. Two chains side by side fill those gaps. AVX-512 goes
//! without: there it gains in the cache, but loses as much on data from memory.

use std::marker::PhantomData;

use kernova_macros::inline_in_release;

use super::one::rows;
use super::{Integer, Mask, MaskOf, Number, Real, Simd, U32Of};

pub struct Twice<S>(PhantomData<S>);

/// The low lanes and the high lanes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair<V>(V, V);

/// Defines functions that call the one of the same name for each half.
macro_rules! both {
    ($owner:ident: $($name:ident($($argument:ident $(: $ty:ty)?),*) $(-> $output:ty)?;)*) => {
        rows! {$(
            $name($($argument $(: $ty)?),*) $(-> $output)? =
                Pair($owner::$name($($argument.0),*), $owner::$name($($argument.1),*));
        )*}
    };
}

#[inline_in_release]
impl<S: Simd> Simd for Twice<S> {
    const LANES: usize = 2 * S::LANES;
    type Mask = Pair<S::Mask>;
    type U32 = Pair<S::U32>;
    type I32 = Pair<S::I32>;
    type U64 = Pair<S::U64>;
    type I64 = Pair<S::I64>;
    type F32 = Pair<S::F32>;
    type F64 = Pair<S::F64>;
    type Array<T: Copy> = Pair<S::Array<T>>;

    unsafe fn call<R>(code: impl FnOnce() -> R) -> R {
        // SAFETY: the caller makes the same promise.
        unsafe { S::call(code) }
    }

    unsafe fn call_outlined<R>(code: impl FnOnce() -> R) -> R {
        // SAFETY: the caller makes the same promise.
        unsafe { S::call_outlined(code) }
    }

    fn permute(a: Self::U32, from: Self::U32) -> Self::U32 {
        let half = S::U32::splat(S::LANES as u32);
        let is_high = Number::equal(Integer::and(from, Pair(half, half)), Pair(half, half));
        let low = Pair(S::permute(a.0, from.0), S::permute(a.0, from.1));
        Number::select(is_high, Pair(S::permute(a.1, from.0), S::permute(a.1, from.1)), low)
    }

    fn transpose(fours: Self::Array<[u32; 4]>) -> [Self::U32; 4] {
        let (low, high) = (S::transpose(fours.0), S::transpose(fours.1));
        [Pair(low[0], high[0]), Pair(low[1], high[1]), Pair(low[2], high[2]), Pair(low[3], high[3])]
    }

    fn dot4<const DOTS: bool, const SMALL: bool>(a: Self::U32, b: Self::U32, sums: [Self::I32; 2]) -> [Self::I32; 2] {
        let low = S::dot4::<DOTS, SMALL>(a.0, b.0, [sums[0].0, sums[1].0]);
        let high = S::dot4::<DOTS, SMALL>(a.1, b.1, [sums[0].1, sums[1].1]);
        [Pair(low[0], high[0]), Pair(low[1], high[1])]
    }

    fn dot4_total<const DOTS: bool>([a, b]: [Self::I32; 2]) -> Self::I32 {
        Pair(S::dot4_total::<DOTS>([a.0, b.0]), S::dot4_total::<DOTS>([a.1, b.1]))
    }

    fn prefetch(address: *const i8) {
        S::prefetch(address);
    }

    unsafe fn load_racy<T: Copy>(from: *const T) -> Self::Array<T> {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(S::load_racy(from), S::load_racy(from.add(S::LANES))) }
    }

    unsafe fn store_racy<T: Copy>(to: *mut T, values: Self::Array<T>) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            S::store_racy(to, values.0);
            S::store_racy(to.add(S::LANES), values.1);
        }
    }

    unsafe fn store_streaming<T: Copy>(to: *mut T, values: Self::Array<T>) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            S::store_streaming(to, values.0);
            S::store_streaming(to.add(S::LANES), values.1);
        }
    }

    unsafe fn load_masked(from: *const u32, mask: Self::Mask) -> Self::U32 {
        // SAFETY: the caller vouches for both halves.
        unsafe { Pair(S::load_masked(from, mask.0), S::load_masked(from.wrapping_add(S::LANES), mask.1)) }
    }

    unsafe fn store_masked(to: *mut u32, mask: Self::Mask, values: Self::U32) {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            S::store_masked(to, mask.0, values.0);
            S::store_masked(to.wrapping_add(S::LANES), mask.1, values.1);
        }
    }

    both! { S:
        i32_to_f32(a: Self::I32) -> Self::F32;
        f32_to_i32(a: Self::F32) -> Self::I32;
        f32_to_f64(a: Self::F32) -> Self::F64;
        f64_to_f32(a: Self::F64) -> Self::F32;
        f16_to_f32(a: Self::Array<u16>) -> Self::F32;
        f32_to_f16(a: Self::F32) -> Self::Array<u16>;
        widen_u16(a: Self::Array<u16>) -> Self::U32;
        narrow_u16(a: Self::U32) -> Self::Array<u16>;
        widen_u8(a: Self::Array<u8>) -> Self::U32;
        narrow_u8(a: Self::U32) -> Self::Array<u8>;
        mul_high(a: Self::U32, b: Self::U32) -> Self::U32;
    }
}

impl<M: Mask> Mask for Pair<M> {
    const ALL: Self = Pair(M::ALL, M::ALL);
    const NONE: Self = Pair(M::NONE, M::NONE);

    rows! {
        bits(a) -> u32 = M::bits(a.0) | M::bits(a.1) << M::bits(M::ALL).count_ones();
        from_bits(bits: u32) = Pair(M::from_bits(bits), M::from_bits(bits >> M::bits(M::ALL).count_ones()));
        any(a) -> bool = M::any(M::or(a.0, a.1));
        all(a) -> bool = M::all(M::and(a.0, a.1));
    }

    both! { M: and(a, b); or(a, b); xor(a, b); }
}

impl<V: Number> Number for Pair<V> {
    type Simd = Twice<V::Simd>;
    type Scalar = V::Scalar;

    rows! { splat(number: V::Scalar) = Pair(V::splat(number), V::splat(number)); }

    both! { V:
        add(a, b); sub(a, b); mul(a, b); div(a, b); neg(a); abs(a); min(a, b); max(a, b);
        select(mask: MaskOf<Self>, a, b);
        equal(a, b) -> MaskOf<Self>; less(a, b) -> MaskOf<Self>; less_equal(a, b) -> MaskOf<Self>;
    }
}

impl<V: Integer> Integer for Pair<V> {
    both! { V:
        and(a, b); or(a, b); xor(a, b); rem(a, b); reverse_bits(a);
        shl(a, by: U32Of<Self>); shr(a, by: U32Of<Self>);
        count_ones(a) -> U32Of<Self>; leading_zeros(a) -> U32Of<Self>; trailing_zeros(a) -> U32Of<Self>;
    }
}

impl<V: Real> Real for Pair<V> {
    both! { V: floor(a); ceil(a); trunc(a); round_ties_even(a); sqrt(a); mul_add(a, b, c); copysign(a, b); }
}
