//! Accesses to records of `N` numbers that lie one after another, such as pixels, points and complex numbers.
//! They move whole vectors, and sort the fields in registers.
//!
//! As in [`memory`](super::memory), the index of each active lane must be in bounds.

use kernova_macros::inline_in_release;

use super::active::{Active, All, is_all};
use super::collective::shuffle;
use super::lanes::linear;
use super::memory::{Memory, READ_ONLY, Watch};
use super::simd::convert::{Stored, Wide};
use super::simd::one::One;
use super::simd::{Number, Simd, from_fn, lane, optimized, outlined};

#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    /// Lane `n` reads the number at `first + n * N`.
    pub unsafe fn load_field<S: Simd, A: Active<S>, const N: u32>(
        self,
        active: A,
        first: u32,
        watch: Watch,
    ) -> Wide<F, S> {
        self.debug_check_run::<S, A>(active, first, N);
        // SAFETY: each vector lies between the first lane's number and the last one's. Other threads may be writing
        // the fields between them, which these loads allow.
        unsafe {
            if const { S::LANES == 1 } {
                return self.load::<S, A, N>(active, first, 0, watch);
            } else if !is_all!(A, active) || may_wrap::<S>(first, N) {
                return self.get_some::<S>(active.mask(), linear(first, N));
            }
            optimized!(S, {
                let lanes = S::LANES as u32;
                let mut field = shuffle(Self::get_all::<S>(self.place(first, 0)), linear(0, N));
                for part in 1..N {
                    let start = (part * lanes).min((N - 1) * (lanes - 1));
                    let numbers = Self::get_all::<S>(self.place(first + start, 0));
                    let is_earlier = S::U32::less(linear(0, N), Number::splat(start));
                    field = Number::select(is_earlier, field, shuffle(numbers, linear(start.wrapping_neg(), N)));
                }
                field
            })
        }
    }

    /// Lane `n` writes its `N` fields from `first + n * N` on.
    pub unsafe fn store_record<S: Simd, A: Active<S>, const N: usize>(
        self,
        active: A,
        first: u32,
        fields: [Wide<F, S>; N],
        watches: [Watch; N],
    ) {
        self.debug_check_run::<S, A>(active, first, N as u32);
        self.debug_check_run::<S, A>(active, first.wrapping_add(N as u32 - 1), N as u32);
        // SAFETY: each path writes only the active lanes' records.
        unsafe {
            if const { S::LANES == 1 } {
                for kind in 0..N {
                    self.store::<S, A, 1>(active, first.wrapping_add(kind as u32), 0, fields[kind], watches[kind]);
                }
            } else if is_all!(A, active) && !may_wrap::<S>(first, N as u32) {
                // As a loop, this would work out the shuffles' indices as it ran.
                optimized!(S, self.store_part::<S, N, 0>(first, fields));
                optimized!(S, self.store_part::<S, N, 1>(first, fields));
                optimized!(S, self.store_part::<S, N, 2>(first, fields));
                optimized!(S, self.store_part::<S, N, 3>(first, fields));
            } else {
                outlined!(S, {
                    for (kind, field) in (0..).zip(fields) {
                        self.put_some::<S>(active.mask(), linear(first.wrapping_add(kind), N as u32), field);
                    }
                });
            }
        }
    }

    /// Writes one of the `N` vectors that the records fill.
    unsafe fn store_part<S: Simd, const N: usize, const PART: usize>(self, first: u32, fields: [Wide<F, S>; N]) {
        const { assert!(N <= 4) };
        if const { PART < N } {
            let owners: S::U32 = from_fn(|at| ((PART * S::LANES + at) / N) as u32);
            let kinds: S::U32 = from_fn(|at| ((PART * S::LANES + at) % N) as u32);
            let mut numbers = shuffle(fields[0], owners);
            for (kind, &field) in (1..).zip(&fields[1..]) {
                numbers = Number::select(Number::equal(kinds, Number::splat(kind)), shuffle(field, owners), numbers);
            }
            // SAFETY: the vector lies inside the lanes' records.
            unsafe { Self::put_all::<S>(self.place(first + (PART * S::LANES) as u32, 0), numbers) }
        }
    }
}

/// These read four bytes for each lane as one word, at any alignment. All lanes must be active.
#[inline_in_release]
impl<F: Stored> Memory<F, READ_ONLY> {
    /// Lane `n` reads the bytes from `first + 4 * n` on.
    pub unsafe fn load_words<S: Simd>(self, first: u32) -> S::U32 {
        self.debug_check_run::<S, _>(All, first.wrapping_add(3), 4);
        // SAFETY: the bytes are in bounds, and so their indices have not wrapped, since `u32::MAX` never is.
        let words = unsafe { self.place(first, 0).cast::<S::U32>().read_unaligned() };
        if const { cfg!(target_endian = "big") } { from_fn(|at| lane(words, at).swap_bytes()) } else { words }
    }

    pub unsafe fn gather_words<S: Simd>(self, index: S::U32) -> S::U32 {
        // SAFETY: as above.
        optimized!(S, from_fn(|at| unsafe { self.load_words::<One>(lane(index, at)) }))
    }
}

/// Whether the indices of records of this length may pass `u32::MAX`.
#[inline_in_release]
fn may_wrap<S: Simd>(first: u32, len: u32) -> bool {
    first > u32::MAX - len * S::LANES as u32
}
