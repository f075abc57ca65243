//! Fragments, which lie in scratch memory row by row, in the type that kernels compute in.
//!
//! Every function here needs its fragments to lie in their arrays, and all the numbers that it moves to be in bounds.

use std::marker::PhantomData;

use kernova_macros::inline_in_release;
use kernova_schedules::{FRAGMENT_SIDE, FRAGMENT_THREADS};

use super::memory::{Memory, SHARED, Watch, debug_check};
use super::microkernel::tile;
use super::sanitizer::Use;
use super::simd::convert::{Stored, Wide};
use super::simd::{Scalar, Simd, array, outlined};
use super::worker::Worker;

const SIDE: usize = FRAGMENT_SIDE as usize;
const LEN: usize = SIDE * SIDE;

/// The threads that hold a fragment.
#[derive(Clone, Copy)]
pub struct Subgroup<S> {
    /// Its position in the group, and how many the group has.
    pub(super) number: u32,
    pub(super) count: u32,
    /// The position of its first thread in the grid.
    pub(super) origin: [u32; 3],
    pub(super) simd: PhantomData<S>,
}

#[inline_in_release]
impl Worker<'_> {
    /// Room for so many fragments of each subgroup.
    pub fn fragments<W>(&self, count: u32, [width, height, depth]: [u32; 3]) -> Memory<W, SHARED> {
        self.shared(count.saturating_mul(width * height * depth / FRAGMENT_THREADS * LEN as u32))
    }
}

#[inline_in_release]
impl<S: Simd> Subgroup<S> {
    /// Its first vector among those of the group.
    pub fn vector(&self) -> usize {
        (self.number * FRAGMENT_THREADS) as usize / S::LANES
    }

    pub fn fragment<W>(&self, array: Memory<W, SHARED>, place: u32) -> *mut W {
        let first = (place * self.count + self.number) * LEN as u32;
        debug_check(array.len, 1, first + LEN as u32 - 1, 0);
        array.start.wrapping_add(first as usize)
    }

    pub unsafe fn load<F: Stored, const SPACE: u8>(
        &self,
        to: *mut F::Wide,
        from: Memory<F, SPACE>,
        place: [u32; 2],
        watch: Watch,
    ) {
        let (first, stride) = self.rows(from, place, Use::Read, watch);
        outlined!(S, {
            for (row, column) in vectors::<S>() {
                // SAFETY: the caller's promise.
                unsafe {
                    let numbers = Memory::<F, SPACE>::get_all::<S>(first.add(row * stride + column));
                    to.add(row * SIDE + column).cast::<Wide<F, S>>().write_unaligned(numbers);
                }
            }
        });
    }

    pub unsafe fn load_transposed<F: Stored, const SPACE: u8>(
        &self,
        to: *mut F::Wide,
        from: Memory<F, SPACE>,
        place: [u32; 2],
        watch: Watch,
    ) {
        let mut rows = std::mem::MaybeUninit::<[F::Wide; LEN]>::uninit();
        // SAFETY: the caller's promise, and the load fills the rows.
        unsafe {
            self.load(rows.as_mut_ptr().cast(), from, place, watch);
            transpose::<S, F::Wide>(to, rows.as_ptr().cast());
        }
    }

    pub unsafe fn store<F: Stored, const SPACE: u8>(
        &self,
        from: *mut F::Wide,
        to: Memory<F, SPACE>,
        place: [u32; 2],
        watch: Watch,
    ) {
        let (first, stride) = self.rows(to, place, Use::Write, watch);
        outlined!(S, {
            for (row, column) in vectors::<S>() {
                // SAFETY: the caller's promise.
                unsafe {
                    let numbers = from.add(row * SIDE + column).cast::<Wide<F, S>>().read_unaligned();
                    Memory::<F, SPACE>::put_all::<S>(first.add(row * stride + column), numbers);
                }
            }
        });
    }

    /// The result may be the sum, but no factor.
    pub unsafe fn multiply<W: Scalar>(&self, result: *mut f32, left: *mut W, right: *mut W, sum: *mut f32) {
        // SAFETY: the caller's promise. A float of four bytes is an `f32`.
        unsafe {
            if result != sum {
                result.copy_from_nonoverlapping(sum, LEN);
            }
            if const { size_of::<W>() == 4 } {
                return add_product::<S>(result, left.cast(), right.cast());
            }
            let [mut left, mut right] =
                [left, right].map(|factor| (*factor.cast::<[W; LEN]>()).map(|number| number.cast::<f32>()));
            add_product::<S>(result, left.as_mut_ptr(), right.as_mut_ptr());
        }
    }

    /// The first number and the distance between rows.
    fn rows<F: Stored, const SPACE: u8>(
        &self,
        memory: Memory<F, SPACE>,
        [index, stride]: [u32; 2],
        kind: Use,
        watch: Watch,
    ) -> (*mut F, usize) {
        let place = |at: u32| index + at / FRAGMENT_SIDE * stride + at % FRAGMENT_SIDE;
        debug_check(memory.len, 1, place(LEN as u32 - 1), 0);
        if const { S::LANES == 1 }
            && let Some(sanitizer) = watch.0
        {
            sanitizer.switch_to_subgroup(self.origin);
            (0..LEN as u32).for_each(|at| memory.watch::<S>(place(at), kind, watch));
        }
        (memory.start.wrapping_add(index as usize), stride as usize)
    }
}

/// The row and the first column of each vector of a fragment.
#[inline_in_release]
fn vectors<S: Simd>() -> impl Iterator<Item = (usize, usize)> {
    (0..LEN / S::LANES).map(|at| (at * S::LANES / SIDE, at * S::LANES % SIDE))
}

#[inline_in_release]
unsafe fn transpose<S: Simd, W: Scalar>(to: *mut W, from: *const W) {
    // SAFETY: both are fragments.
    outlined!(S, unsafe {
        if const { size_of::<W>() != 4 } {
            return (0..LEN).for_each(|at| *to.add(at) = *from.add(at % SIDE * SIDE + at / SIDE));
        }
        for column in 0..SIDE / 4 {
            for row in 0..SIDE / S::LANES {
                let corner = from.add(row * S::LANES * SIDE + 4 * column);
                let vectors = S::transpose(array::<S, _>(|lane| *corner.add(lane * SIDE).cast()));
                for (step, vector) in vectors.into_iter().enumerate() {
                    to.add((4 * column + step) * SIDE + row * S::LANES).cast::<S::U32>().write_unaligned(vector);
                }
            }
        }
    });
}

/// Eight sums in registers keep two units busy that take four cycles each.
#[inline_in_release]
unsafe fn add_product<S: Simd>(sums: *mut f32, left: *mut f32, right: *mut f32) {
    // SAFETY: all three are fragments.
    outlined!(S, unsafe {
        let (height, width) = if const { S::LANES == SIDE } { (8, SIDE) } else { (4, 2 * S::LANES) };
        for at in 0..LEN / (height * width) {
            let (row, column) = (at * width / SIDE * height, at * width % SIDE);
            let (left, right, sums) =
                (left.add(row * SIDE), (right.add(column), SIDE), (sums.add(row * SIDE + column), SIDE));
            if const { S::LANES == SIDE } {
                tile::<S, f32, 8, 1, SIDE, 1>(left, right, sums, SIDE, false);
            } else {
                tile::<S, f32, 4, 2, SIDE, 1>(left, right, sums, SIDE, false);
            }
        }
    });
}
