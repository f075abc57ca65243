//! Buffers that a kernel only adds floats to. Atomics would be many times slower than the rest of such a kernel, so each
//! worker adds to a copy of its own, and the copies are summed at the end.

use std::ops::AddAssign;
use std::sync::{Mutex, PoisonError};

use kernova_macros::inline_in_release;

use super::active::Active;
use super::memory::{Memory, UNWATCHED};
use super::simd::convert::Stored;
use super::simd::{Mask, Number, Scalar, Simd, lane};
use crate::backend::host::HostBuffer;

/// Each gives its terms back, in place of the unused result of an atomic.
#[inline_in_release]
impl<W: Scalar + Stored<Wide = W>, const SPACE: u8> Memory<W, SPACE> {
    /// # Safety
    /// For all three, the index of each active lane is in bounds, and no other thread uses this memory.
    pub unsafe fn add_each<S: Simd>(self, mask: S::Mask, index: S::U32, terms: W::In<S>) -> W::In<S> {
        self.debug_check_each::<S>(mask, 0, index);
        let mut active = Mask::bits(mask);
        while active != 0 {
            let at = active.trailing_zeros() as usize;
            // SAFETY: the caller's promise.
            let place = unsafe { &mut *self.start.add(lane(index, at) as usize) };
            (*place, active) = (W::add(*place, lane(terms, at)), active & (active - 1));
        }
        terms
    }

    /// # Safety
    /// As above.
    pub unsafe fn add_strided<S: Simd, A: Active<S>, const STRIDE: u32>(self, active: A, first: u32, terms: W::In<S>) -> W::In<S> {
        // SAFETY: the caller's promise. Lanes with a stride have distinct indices, or all but the first are out of bounds.
        unsafe {
            let sums = Number::add(self.load::<S, A, STRIDE>(active, first, 0, UNWATCHED), terms);
            self.store::<S, A, STRIDE>(active, first, 0, sums, UNWATCHED);
        }
        terms
    }

    /// # Safety
    /// As above.
    pub unsafe fn add_sum<S: Simd>(self, mask: S::Mask, index: u32, terms: W::In<S>) -> W::In<S> {
        let zero = W::from_wide_bits(0);
        let kept = Number::select(mask, terms, Number::splat(zero));
        let mut sums = super::simd::array::<S, W>(|at| lane(kept, at));
        // SAFETY: the array has a number for each lane.
        let sums = unsafe { std::slice::from_raw_parts_mut((&raw mut sums).cast::<W>(), S::LANES) };
        for half in (0..S::LANES.ilog2()).rev().map(|level| 1 << level) {
            (0..half).for_each(|at| sums[at] = W::add(sums[at], sums[at + half]));
        }
        if Mask::bits(mask) != 0 {
            // SAFETY: the caller's promise.
            unsafe { self.write::<S>(index, 0, W::add(self.read::<S>(index, 0, UNWATCHED), sums[0]), UNWATCHED) };
        }
        terms
    }
}

/// The helpers' copies of a launch's accumulators.
pub(super) struct Copies<'a> {
    /// The position of each, and whether it holds `f64`.
    accumulators: &'a [(usize, bool)],
    buffers: &'a [HostBuffer],
    /// Those that no helper is using.
    idle: Mutex<Vec<Vec<Vec<u64>>>>,
}

impl<'a> Copies<'a> {
    pub fn new(accumulators: &'a [(usize, bool)], buffers: &'a [HostBuffer]) -> Self {
        Copies { accumulators, buffers, idle: Mutex::default() }
    }

    /// More would take longer to sum than they save.
    pub fn most_workers(&self, operations: u64) -> usize {
        let bytes: usize = self.accumulators.iter().map(|&(position, _)| self.buffers[position].bytes).sum();
        (operations * 16).checked_div(bytes as u64).map_or(usize::MAX, |ratio| ratio.isqrt().max(1) as usize)
    }

    /// Calls `work` with the launch's buffers, of which the accumulators are copies.
    pub fn lend(&self, work: impl FnOnce(&[HostBuffer])) {
        if self.accumulators.is_empty() {
            return work(self.buffers);
        }
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let zeros = || self.accumulators.iter().map(|&(position, _)| vec![0; self.buffers[position].bytes.div_ceil(8)]).collect();
        let used = idle().pop();
        let (mut copies, mut buffers): (Vec<Vec<u64>>, _) = (used.unwrap_or_else(zeros), self.buffers.to_vec());
        self.accumulators.iter().zip(&mut copies).for_each(|(&(position, _), copy)| buffers[position].address = copy.as_mut_ptr().cast());
        work(&buffers);
        idle().push(copies);
    }

    /// # Safety
    /// The accumulators hold floats of their types, and nothing else is using them.
    pub unsafe fn finish(self) {
        unsafe fn add<W: AddAssign + Copy>(HostBuffer { address, bytes }: HostBuffer, copy: &[u64]) {
            // SAFETY: the caller's promise, and the copy is as long.
            (0..bytes / size_of::<W>()).for_each(|at| unsafe { *address.cast::<W>().add(at) += *copy.as_ptr().cast::<W>().add(at) });
        }
        for copies in self.idle.into_inner().unwrap_or_else(PoisonError::into_inner) {
            for (&(position, is_double), copy) in self.accumulators.iter().zip(copies) {
                // SAFETY: the caller's promise.
                unsafe { (if is_double { add::<f64> } else { add::<f32> })(self.buffers[position], &copy) }
            }
        }
    }
}
