//! Vectors of numbers, for each instruction set.
//!
//! Every operation has one meaning, which is that of the scalar in [`one`]. Most have a default that
//! works lane by lane, so an instruction set lists only what it does better. A vector has the layout of an
//! array of its lanes, and every bit pattern is a valid vector.
//!
//! The types of an instruction set are named only by code that runs after its detection. Their
//! functions rely on that, and an optimised build inlines them into the function that enables it.

#![cfg_attr(
    not(all(
        any(not(debug_assertions), feature = "debug-simd"),
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    allow(dead_code, reason = "a build with one lane uses no instruction set, but tests them all")
)]

pub(super) mod convert;
pub(super) mod one;
pub(super) mod twice;

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
pub(super) mod neon;
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")))]
mod table;
#[cfg(test)]
mod tests;

use std::mem::MaybeUninit;

use half::f16;
use kernova_macros::inline_in_release;
use one::One;

/// Evaluates an expression in a function of its own, which has the instruction set `$simd`.
///
/// LLVM copies an `inline(always)` function into each caller as it stands, with its loops over lanes and its vectors
/// in memory, and simplifies each copy. This function it simplifies once. It then inlines it if it is short, which is
/// up to about a hundred instructions. The expression should not branch on what a caller knows to be constant.
macro_rules! optimized {
    ($call:ident; $simd:ty, $value:expr) => {{
        #[allow(unused_unsafe, reason = "some callers are in an `unsafe` block")]
        // SAFETY: only code that runs after its detection names an instruction set.
        unsafe {
            <$simd as $crate::backend::cpu::simd::Simd>::$call(
                #[inline(always)]
                move || $value,
            )
        }
    }};
    ($simd:ty, $value:expr) => {
        $crate::backend::cpu::simd::optimized!(call; $simd, $value)
    };
}

/// As [`optimized`], but all kernels share one copy.
macro_rules! outlined {
    ($simd:ty, $value:expr) => {
        $crate::backend::cpu::simd::optimized!(call_outlined; $simd, $value)
    };
}
pub(super) use {optimized, outlined};

/// An instruction set.
#[inline_in_release]
pub trait Simd: Sized + 'static {
    /// A power of two, at most 16.
    const LANES: usize;
    type Mask: Mask;
    type U32: Integer<Simd = Self, Scalar = u32>;
    type I32: Integer<Simd = Self, Scalar = i32>;
    type U64: Integer<Simd = Self, Scalar = u64>;
    type I64: Integer<Simd = Self, Scalar = i64>;
    type F32: Real<Simd = Self, Scalar = f32>;
    type F64: Real<Simd = Self, Scalar = f64>;
    /// `[T; LANES]`.
    type Array<T: Copy>: Copy;

    /// Calls `code` from a function that has the instruction set, for the macro `optimized`.
    ///
    /// # Safety
    /// The processor has the instruction set.
    unsafe fn call<R>(code: impl FnOnce() -> R) -> R;

    /// The same, from a function that is never inlined.
    ///
    /// # Safety
    /// As above.
    unsafe fn call_outlined<R>(code: impl FnOnce() -> R) -> R;

    fn i32_to_f32(a: Self::I32) -> Self::F32 {
        from_fn(|at| lane(a, at) as f32)
    }

    fn f32_to_i32(a: Self::F32) -> Self::I32 {
        from_fn(|at| lane(a, at) as i32)
    }

    /// Both halves convert exactly, so only their sum rounds.
    fn u32_to_f32(a: Self::U32) -> Self::F32 {
        let high = Self::i32_to_f32(reinterpret(Integer::shr(a, Number::splat(16))));
        let low = Self::i32_to_f32(reinterpret(Integer::and(a, Number::splat(0xffff))));
        Number::add(Number::mul(high, Number::splat(65_536.0)), low)
    }

    fn f32_to_u32(a: Self::F32) -> Self::U32 {
        let (zero, half_range) = (Self::F32::splat(0.0), Self::F32::splat(2_147_483_648.0));
        let large = Number::less_equal(half_range, a);
        let rest = Number::select(large, Number::sub(a, half_range), Number::select(Number::less(zero, a), a, zero));
        let top_bit = Self::U32::select(large, Number::splat(1 << 31), Number::splat(0));
        Integer::or(reinterpret(Self::f32_to_i32(rest)), top_bit)
    }

    fn f32_to_f64(a: Self::F32) -> Self::F64 {
        from_fn(|at| f64::from(lane(a, at)))
    }

    fn f64_to_f32(a: Self::F64) -> Self::F32 {
        from_fn(|at| lane(a, at) as f32)
    }

    fn f16_to_f32(a: Self::Array<u16>) -> Self::F32 {
        from_fn(|at| f16::from_bits(item::<Self, _>(a, at)).to_f32())
    }

    fn f32_to_f16(a: Self::F32) -> Self::Array<u16> {
        array::<Self, _>(|at| f16::from_f32(lane(a, at)).to_bits())
    }

    fn widen_u16(a: Self::Array<u16>) -> Self::U32 {
        from_fn(|at| item::<Self, _>(a, at).into())
    }

    fn narrow_u16(a: Self::U32) -> Self::Array<u16> {
        array::<Self, _>(|at| lane(a, at) as u16)
    }

    fn widen_u8(a: Self::Array<u8>) -> Self::U32 {
        from_fn(|at| item::<Self, _>(a, at).into())
    }

    fn narrow_u8(a: Self::U32) -> Self::Array<u8> {
        array::<Self, _>(|at| lane(a, at) as u8)
    }

    fn mul_high(a: Self::U32, b: Self::U32) -> Self::U32 {
        from_fn(|at| ((u64::from(lane(a, at)) * u64::from(lane(b, at))) >> 32) as u32)
    }

    /// Adds the products of each lane's four signed bytes to two sums, in a form that only [`Simd::dot4_total`] reads.
    /// They start as any number and zero.
    ///
    /// `DOTS` is set only by code that has detected the extension for this. `SMALL` says that no byte of `a` is negative.
    /// The greatest bytes of all such operands that go into the same sums must add up to at most 128, where any
    /// other operand counts as 2.
    fn dot4<const DOTS: bool, const SMALL: bool>(a: Self::U32, b: Self::U32, sums: [Self::I32; 2]) -> [Self::I32; 2] {
        let bytes = |words: Self::U32, at| lane(words, at).to_le_bytes().map(u8::cast_signed);
        [Number::add(sums[0], from_fn(|at| crate::dot4_i8(bytes(a, at), bytes(b, at)))), sums[1]]
    }

    fn dot4_total<const DOTS: bool>(sums: [Self::I32; 2]) -> Self::I32 {
        sums[0]
    }

    /// Gives each lane the lane of `a` that `from` names, modulo the lane count.
    fn permute(a: Self::U32, from: Self::U32) -> Self::U32 {
        from_fn(|at| lane(a, lane(from, at) as usize))
    }

    /// Turns four numbers for each lane into four vectors.
    fn transpose(fours: Self::Array<[u32; 4]>) -> [Self::U32; 4] {
        let mut vectors = [Self::U32::splat(0); 4];
        for (step, vector) in vectors.iter_mut().enumerate() {
            *vector = from_fn(|at| item::<Self, _>(fours, at)[step]);
        }
        vectors
    }

    /// Starts to bring any address into the second cache.
    fn prefetch(_address: *const i8) {}

    /// Loads numbers that another thread may be writing.
    ///
    /// # Safety
    /// `from` is aligned for `T`, a number, and the lanes from there on are readable.
    unsafe fn load_racy<T: Copy>(from: *const T) -> Self::Array<T>;

    /// Stores numbers that another thread may be using.
    ///
    /// # Safety
    /// `to` is aligned for `T`, a number, and the lanes from there on are writable.
    unsafe fn store_racy<T: Copy>(to: *mut T, values: Self::Array<T>);

    /// Like [`Simd::store_racy`], but may go past the caches, which saves reading the line first.
    ///
    /// # Safety
    /// As there, and the thread calls `finish_streaming` before anything reads the numbers.
    unsafe fn store_streaming<T: Copy>(to: *mut T, values: Self::Array<T>) {
        // SAFETY: the caller's promise.
        unsafe { Self::store_racy(to, values) }
    }

    /// Loads the lanes of `mask`, which may race, and zeroes the rest.
    ///
    /// # Safety
    /// `from` is aligned, and the lanes of `mask` are readable.
    unsafe fn load_masked(from: *const u32, mask: Self::Mask) -> Self::U32 {
        // SAFETY: the caller vouches for these lanes.
        from_fn(|at| if has(mask, at) { unsafe { one::load_racy(from.wrapping_add(at)) } } else { 0 })
    }

    /// Stores the lanes of `mask`, which may race.
    ///
    /// # Safety
    /// `to` is aligned, and the lanes of `mask` are writable.
    unsafe fn store_masked(to: *mut u32, mask: Self::Mask, values: Self::U32) {
        for at in each(Mask::bits(mask)) {
            // SAFETY: the caller vouches for this lane.
            unsafe { one::store_racy(to.wrapping_add(at), lane(values, at)) };
        }
    }
}

/// Orders this thread's streaming stores before whatever it does next.
pub(super) fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    }
}

/// A truth for each lane.
#[inline_in_release]
pub trait Mask: Copy + 'static {
    const ALL: Self;
    const NONE: Self;

    /// Bit `n` is the truth of lane `n`.
    fn bits(a: Self) -> u32;
    /// Ignores the bits above the last lane.
    fn from_bits(bits: u32) -> Self;
    fn and(a: Self, b: Self) -> Self;
    fn or(a: Self, b: Self) -> Self;
    fn xor(a: Self, b: Self) -> Self;

    fn not(a: Self) -> Self {
        Self::xor(a, Self::ALL)
    }

    /// `a && !b`.
    fn without(a: Self, b: Self) -> Self {
        Self::and(a, Self::not(b))
    }

    fn select(mask: Self, a: Self, b: Self) -> Self {
        Self::or(Self::and(mask, a), Self::without(b, mask))
    }

    fn splat(truth: bool) -> Self {
        if truth { Self::ALL } else { Self::NONE }
    }

    fn any(a: Self) -> bool {
        Self::bits(a) != 0
    }

    fn all(a: Self) -> bool {
        Self::bits(a) == Self::bits(Self::ALL)
    }
}

pub type MaskOf<V> = <<V as Number>::Simd as Simd>::Mask;
pub type U32Of<V> = <<V as Number>::Simd as Simd>::U32;

/// Declares operations whose default applies the scalar's operation to each lane.
macro_rules! lane_by_lane {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*);)*) => {$(
        $(#[$doc])*
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn $name($($argument: Self),*) -> Self {
            from_fn(move |at| Self::Scalar::$name($(lane($argument, at)),*))
        }
    )*};
}

/// A vector of numbers. A scalar is a vector of one lane. No operation traps.
#[inline_in_release]
pub trait Number: Copy + 'static {
    type Simd: Simd;
    type Scalar: Scalar;

    lane_by_lane! {
        add(a, b);
        sub(a, b);
        mul(a, b);
        /// An integer division that Rust would refuse gives an unspecified number.
        div(a, b);
        neg(a);
        abs(a);
        /// Skips a NaN, and gives `b` for zeros of either sign.
        min(a, b);
        max(a, b);
    }

    fn splat(number: Self::Scalar) -> Self {
        from_fn(|_| number)
    }

    fn select(mask: MaskOf<Self>, a: Self, b: Self) -> Self {
        from_fn(|at| if has(mask, at) { lane(a, at) } else { lane(b, at) })
    }

    fn equal(a: Self, b: Self) -> MaskOf<Self> {
        mask_from_fn::<Self::Simd>(|at| lane(a, at) == lane(b, at))
    }

    fn less(a: Self, b: Self) -> MaskOf<Self> {
        mask_from_fn::<Self::Simd>(|at| lane(a, at) < lane(b, at))
    }

    fn less_equal(a: Self, b: Self) -> MaskOf<Self> {
        mask_from_fn::<Self::Simd>(|at| lane(a, at) <= lane(b, at))
    }
}

/// A vector of integers.
#[inline_in_release]
pub trait Integer: Number {
    fn and(a: Self, b: Self) -> Self;
    fn or(a: Self, b: Self) -> Self;
    fn xor(a: Self, b: Self) -> Self;
    fn rem(a: Self, b: Self) -> Self;
    /// These two mask the amount to the width.
    fn shl(a: Self, by: U32Of<Self>) -> Self;
    fn shr(a: Self, by: U32Of<Self>) -> Self;
    fn reverse_bits(a: Self) -> Self;
    fn count_ones(a: Self) -> U32Of<Self>;
    fn leading_zeros(a: Self) -> U32Of<Self>;
    fn trailing_zeros(a: Self) -> U32Of<Self>;

    fn not(a: Self) -> Self {
        Self::xor(a, Self::splat(Scalar::from_wide_bits(u64::MAX)))
    }
}

/// A vector of floats, with the functions that processors have an exact instruction for.
pub trait Real: Number {
    fn floor(a: Self) -> Self;
    fn ceil(a: Self) -> Self;
    fn trunc(a: Self) -> Self;
    fn round_ties_even(a: Self) -> Self;
    fn sqrt(a: Self) -> Self;
    fn mul_add(a: Self, b: Self, c: Self) -> Self;
    fn copysign(a: Self, b: Self) -> Self;
}

/// One of the six types in which kernels compute.
pub trait Scalar: Number<Simd = One, Scalar = Self> + PartialOrd {
    const KIND: Kind;
    /// The numbers that leave a sum, a minimum, a maximum and a product as they are.
    const NEUTRAL: [Self; 4];
    /// The vector of this type.
    type In<S: Simd>: Number<Simd = S, Scalar = Self>;

    /// Its bits, zero-extended.
    fn wide_bits(self) -> u64;
    fn from_wide_bits(bits: u64) -> Self;
    /// Rust's `as`.
    fn cast<To: Scalar>(self) -> To;
}

/// Lets generic code ask which [`Scalar`] it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

/// The same bits as another vector, array or number of that size.
#[inline_in_release]
pub(super) fn reinterpret<A: Copy, B: Copy>(a: A) -> B {
    union Bits<A: Copy, B: Copy> {
        from: A,
        to: B,
    }

    if const { size_of::<A>() != size_of::<B>() } {
        unreachable!()
    }
    // SAFETY: the sizes agree, and callers pass only numbers, for which any bits are valid.
    unsafe { Bits { from: a }.to }
}

/// Lane `at`, modulo the lane count.
#[inline_in_release]
pub fn lane<V: Number>(vector: V, at: usize) -> V::Scalar {
    // SAFETY: a vector is an array of its lanes.
    unsafe { *(&raw const vector).cast::<V::Scalar>().add(at % V::Simd::LANES) }
}

#[inline_in_release]
pub(super) fn from_fn<V: Number>(make: impl FnMut(usize) -> V::Scalar) -> V {
    if const { V::Simd::LANES == 1 } {
        return reinterpret(array::<V::Simd, _>(make));
    }
    optimized!(V::Simd, reinterpret(array::<V::Simd, _>(make)))
}

#[inline_in_release]
pub(super) fn item<S: Simd, T: Copy>(array: S::Array<T>, at: usize) -> T {
    // SAFETY: the array has `LANES` items.
    unsafe { *(&raw const array).cast::<T>().add(at % S::LANES) }
}

#[inline_in_release]
pub(super) fn array<S: Simd, T: Copy>(mut make: impl FnMut(usize) -> T) -> S::Array<T> {
    let mut array = MaybeUninit::<S::Array<T>>::uninit();
    let mut at = 0;
    while at < S::LANES {
        // SAFETY: the array has `LANES` items.
        unsafe { array.as_mut_ptr().cast::<T>().add(at).write(make(at)) };
        at += 1;
    }
    // SAFETY: the loop wrote them all.
    unsafe { array.assume_init() }
}

#[inline_in_release]
fn mask_from_fn<S: Simd>(mut holds: impl FnMut(usize) -> bool) -> S::Mask {
    let truths: S::U32 = from_fn(|at| if holds(at) { u32::MAX } else { 0 });
    Number::equal(truths, Number::splat(u32::MAX))
}

#[inline_in_release]
pub fn has<M: Mask>(mask: M, at: usize) -> bool {
    M::bits(mask) >> at & 1 != 0
}

/// The position of the lowest set bit.
#[inline_in_release]
pub fn first(bits: u32) -> usize {
    bits.trailing_zeros() as usize
}

/// The positions of the set bits, lowest first.
#[inline_in_release]
pub fn each(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then_some(first(bits));
        bits &= bits.wrapping_sub(1);
        at
    })
}
