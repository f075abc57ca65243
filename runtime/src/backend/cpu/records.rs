//! Accesses to records of `N` numbers that lie one after another, such as pixels, points and complex numbers.
//! They move whole vectors, and sort the fields in registers.
//!
//! As in [`memory`](super::memory), the index of each active lane must be in bounds.

use kernova_macros::inline_in_release;

use super::collective::shuffle;
use super::lanes::linear;
use super::memory::Memory;
use super::simd::convert::{Stored, Wide};
use super::simd::{Mask, Number, Simd, from_fn};

#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<'_, F, SPACE> {
    /// Lane `n` reads the number at `first + n * N`.
    pub unsafe fn load_field<S: Simd, const N: usize>(self, mask: S::Mask, first: u32, site: u32) -> Wide<F, S> {
        let (lanes, stride) = (S::LANES as u32, N as u32);
        self.debug_check_run::<S>(mask, first, stride);
        // SAFETY: each vector lies between the first lane's number and the last one's. Other threads may be writing
        // the fields between them, which these loads allow.
        unsafe {
            if const { S::LANES == 1 } {
                return self.load::<S>(mask, first, stride, site);
            } else if !are_whole::<S, N>(mask, first) {
                return F::widen::<S>(Self::get_some::<S>(self.start, Mask::bits(mask), linear(first, stride)));
            }
            let mut field = shuffle(F::widen::<S>(self.get_all::<S>(first)), linear(0, stride));
            for part in 1..stride {
                let start = (part * lanes).min((stride - 1) * (lanes - 1));
                let numbers = F::widen::<S>(self.get_all::<S>(first + start));
                let is_earlier = S::U32::less(linear(0, stride), Number::splat(start));
                field = Number::select(is_earlier, field, shuffle(numbers, linear(start.wrapping_neg(), stride)));
            }
            field
        }
    }

    /// Lane `n` writes its `N` fields from `first + n * N` on.
    pub unsafe fn store_record<S: Simd, const N: usize>(
        self,
        mask: S::Mask,
        first: u32,
        fields: [Wide<F, S>; N],
        sites: [u32; N],
    ) {
        self.debug_check_run::<S>(mask, first, N as u32);
        self.debug_check_run::<S>(mask, first.wrapping_add(N as u32 - 1), N as u32);
        // SAFETY: each path writes only the active lanes' records.
        unsafe {
            if const { S::LANES > 1 } && are_whole::<S, N>(mask, first) {
                // As a loop, this would work out the shuffles' indices as it ran.
                self.store_part::<S, N, 0>(first, fields);
                self.store_part::<S, N, 1>(first, fields);
                self.store_part::<S, N, 2>(first, fields);
                return self.store_part::<S, N, 3>(first, fields);
            }
            for kind in 0..N {
                let first = first.wrapping_add(kind as u32);
                if const { S::LANES == 1 } {
                    self.store::<S>(mask, first, N as u32, fields[kind], sites[kind]);
                } else {
                    Self::put_some::<S>(
                        self.start,
                        Mask::bits(mask),
                        linear(first, N as u32),
                        F::narrow::<S>(fields[kind]),
                    );
                }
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
            unsafe { self.put_all::<S>(first + (PART * S::LANES) as u32, F::narrow::<S>(numbers)) }
        }
    }
}

/// Every lane is active, and no index has wrapped.
#[inline_in_release]
fn are_whole<S: Simd, const N: usize>(mask: S::Mask, first: u32) -> bool {
    Mask::all(mask) && first <= u32::MAX - (N * S::LANES) as u32
}
