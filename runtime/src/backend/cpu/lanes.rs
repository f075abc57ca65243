//! Arithmetic on positions: values that rise by a fixed stride from lane to lane, and are kept as
//! their first lane alone.

use std::hint::select_unpredictable;

use kernova_macros::inline_in_release;

use super::simd::one::One;
use super::simd::{Integer, Mask, Number, Scalar, Simd, from_fn, optimized, reinterpret};

/// The vector whose lane `n` is `first + n * stride`, wrapping.
#[inline_in_release]
pub fn linear<V: Number>(first: V::Scalar, stride: u32) -> V {
    if const { V::Simd::LANES == 1 } {
        return reinterpret(first);
    }
    optimized!(V::Simd, V::add(V::splat(first), V::mul(from_fn(|at| (at as u32).cast()), V::splat(stride.cast()))))
}

/// The first `count` lanes, or all.
#[inline_in_release]
pub fn first_lanes<S: Simd>(count: u32) -> S::Mask {
    optimized!(S, S::I32::less(linear(0, 1), Number::splat(count.min(S::LANES as u32) as i32)))
}

/// The lanes of a run of consecutive numbers that are below `limit`. In a tree of barriers most vectors
/// have none, and find that out without vector code.
#[inline_in_release]
pub fn below<S: Simd>(first: u32, limit: u32) -> S::Mask {
    if first >= limit && !may_wrap::<S>(first) {
        Mask::NONE
    } else {
        optimized!(S, S::U32::less(linear(first, 1), Number::splat(limit)))
    }
}

/// Whether consecutive lanes may pass `u32::MAX`, as those of `i - 1` do in the first vector.
#[inline_in_release]
pub(super) fn may_wrap<S: Simd>(first: u32) -> bool {
    first > u32::MAX - S::LANES as u32
}

/// A bit for each active lane of a linear index that is not below `len`.
#[inline_in_release]
pub fn out_of_bounds<S: Simd>(mask: S::Mask, first: u32, stride: u32, len: u32) -> u32 {
    if first as u64 + (S::LANES as u64 - 1) * (stride as u64) < len as u64 {
        return 0;
    }
    optimized!(S, Mask::bits(Mask::without(mask, S::U32::less(linear(first, stride), Number::splat(len)))))
}

/// A `for` loop whose lanes start at consecutive numbers, run one turn at a time for all vectors of a group.
pub struct Stride {
    step: u32,
    /// How far this turn is from the start.
    offset: u64,
    /// Some vector may have a turn after this one.
    continues: bool,
}

#[inline_in_release]
impl Stride {
    pub fn new(step: u32) -> Stride {
        Stride { step, offset: (step as u64).wrapping_neg(), continues: true }
    }

    /// Goes to the next turn, if there is one.
    pub fn advance(&mut self) -> bool {
        self.offset = self.offset.wrapping_add(self.step as u64);
        std::mem::take(&mut self.continues)
    }

    /// The index of this turn, in a lane that started at `start`.
    pub fn index(&self, start: u32) -> u32 {
        start.wrapping_add(self.offset as u32)
    }

    /// Takes this turn for a vector whose first lane started at `start`, if all its lanes have one.
    pub fn takes_all<S: Simd>(&mut self, start: u32, end: u32) -> bool {
        let index = start as u64 + self.offset;
        if unlikely(index + S::LANES as u64 > end as u64) {
            return false;
        }
        self.continues |= index + (self.step as u64) < end as u64;
        true
    }

    /// Takes it for those lanes of `mask` that have one, and gives them.
    pub fn takes_some<S: Simd>(&mut self, mask: S::Mask, start: u32, end: u32) -> S::Mask {
        let limit = S::U32::splat((end as u64).saturating_sub(self.offset) as u32);
        let mask = Mask::and(mask, Number::less(linear(start, 1), limit));
        self.continues |= Mask::any(mask);
        mask
    }
}

/// A fetch that is less far ahead would come too late, and one further would not stay in the cache.
const NEAREST_FETCH: u32 = 1 << 9;
const FURTHEST_FETCH: u32 = 1 << 14;
/// A row that is taken in blocks is being reduced. For its light passes, even the last cache is better than memory.
const FURTHEST_ROW: u32 = 1 << 18;

/// How far ahead a loop of `len` numbers that computes a lot should fetch. The next group usually starts
/// where this one ends, and often with a light loop, such as a row's maximum, that would have nothing
/// to do while it waited for memory.
#[inline_in_release]
pub fn lookahead(len: u32, is_in_blocks: bool) -> u32 {
    let furthest = if is_in_blocks { FURTHEST_ROW } else { FURTHEST_FETCH };
    select_unpredictable(len.wrapping_sub(NEAREST_FETCH) <= furthest - NEAREST_FETCH, len, NEAREST_FETCH)
}

/// The same for a loop over a piece of one line of a matrix, whose lines are `stride` apart.
#[inline_in_release]
pub fn lines_ahead(len: u32, stride: u32) -> u32 {
    let lines = 1 + 2 * u32::from(len < 768) + 5 * u32::from(len < 192);
    select_unpredictable(len <= FURTHEST_FETCH, stride.wrapping_mul(lines), NEAREST_FETCH)
}

/// The same number, of which LLVM then knows nothing. It neither analyses nor unrolls a loop with such a counter.
#[inline_in_release]
pub fn opaque(#[allow(unused_mut, reason = "some architectures have no assembly")] mut counter: u64) -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it has no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) counter, options(pure, nomem, nostack, preserves_flags));
    }
    counter
}

/// The same, worked out where it stands. If an inner loop's bounds were the same on each turn of an outer one, LLVM would
/// copy the outer one for each way in which the inner one can go.
#[inline_in_release]
pub fn opaque_here(#[allow(unused_mut, reason = "some architectures have no assembly")] mut start: u64) -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it has no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) start, options(nomem, nostack, preserves_flags));
    }
    start
}

#[cold]
pub fn never() -> ! {
    unreachable!("an opaque zero is zero")
}

/// Keeps the code for when `truth` holds out of the way of the rest.
#[inline_in_release]
pub fn unlikely(truth: bool) -> bool {
    #[cold]
    #[inline]
    fn cold() {}

    if truth {
        cold();
    }
    truth
}

/// Whether `index + step` is still below `end`, where `index` is. The sum itself might wrap.
#[inline_in_release]
pub fn has_next<S: Simd>(index: S::U32, end: S::U32, step: S::U32) -> S::Mask {
    Number::less(step, Number::sub(end, index))
}

/// Divides vectors by one `u32` with a multiplication, since no instruction set divides integers.
/// The method is that of Granlund and Montgomery.
#[derive(Clone, Copy)]
pub struct Divisor {
    divisor: u32,
    multiplier: u32,
    shifts: [u32; 2],
}

#[inline_in_release]
impl Divisor {
    /// Dividing by zero gives an unspecified number.
    pub fn new(divisor: u32) -> Divisor {
        let divisor = divisor.max(1);
        let bits = u32::BITS - (divisor - 1).leading_zeros();
        let multiplier = (((1 << bits) - divisor as u64) << 32) / divisor as u64 + 1;
        Divisor { divisor, multiplier: multiplier as u32, shifts: [bits.min(1), bits.saturating_sub(1)] }
    }

    pub fn quotient<S: Simd>(self, a: S::U32) -> S::U32 {
        optimized!(S, {
            let high = S::mul_high(a, Number::splat(self.multiplier));
            let rest = Integer::shr(Number::sub(a, high), Number::splat(self.shifts[0]));
            Integer::shr(Number::add(high, rest), Number::splat(self.shifts[1]))
        })
    }

    pub fn remainder<S: Simd>(self, a: S::U32) -> S::U32 {
        Number::sub(a, Number::mul(self.quotient::<S>(a), Number::splat(self.divisor)))
    }

    /// The quotients and remainders of consecutive numbers. Most such runs have one quotient.
    pub fn of_run<S: Simd>(self, first: u32) -> (S::U32, S::U32) {
        let (quotient, remainder) = (self.quotient::<One>(first), self.remainder::<One>(first));
        if unlikely(self.divisor - remainder < S::LANES as u32 || may_wrap::<S>(first)) {
            return (self.quotient::<S>(linear(first, 1)), self.remainder::<S>(linear(first, 1)));
        }
        (Number::splat(quotient), linear(remainder, 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn divisors_agree_with_division_around_every_power_of_two() {
        let numbers: Vec<u32> = (0..32)
            .flat_map(|bit| [-1, 0, 1, 7].map(|by| (1u32 << bit).wrapping_add_signed(by)))
            .chain([u32::MAX])
            .collect();
        for &b in numbers.iter().filter(|&&b| b != 0) {
            for &a in &numbers {
                assert_eq!(
                    (Divisor::new(b).quotient::<One>(a), Divisor::new(b).remainder::<One>(a)),
                    (a / b, a % b),
                    "{a} / {b}"
                );
            }
        }
    }
}
