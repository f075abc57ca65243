//! Buffers that a kernel only adds floats to. Atomics would be many times slower than the rest of such a kernel, so each
//! worker adds to a copy of its own, and the copies are summed at the end.

use std::ops::AddAssign;
use std::sync::{Mutex, PoisonError};

use kernova_macros::inline_in_release;

use super::collective::{Reduction, Sum, shuffle};
use super::lanes::linear;
use super::memory::Memory;
use super::pool::share_range;
use super::simd::convert::Stored;
use super::simd::{Mask, Number, Scalar, Simd, lane};
use crate::backend::host::HostBuffer;

/// Beyond that of a vector of four, a lane at a time is as fast.
const MAX_STRIDE: u32 = 4;
/// Those of two of the widest vectors, side by side.
const MOST_LANES: usize = 32;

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

    /// It adds to whole, aligned vectors, with zeros between the terms. A load that overlapped only a part of a recent
    /// store, as those of a stencil's neighbours would, has to wait for it.
    ///
    /// # Safety
    /// As above.
    pub unsafe fn add_strided<S: Simd, const STRIDE: u32>(
        self,
        mask: S::Mask,
        first: u32,
        terms: W::In<S>,
    ) -> W::In<S> {
        let (offset, vectors) = (first as usize % S::LANES, STRIDE as usize + 1);
        let start = first as usize - offset;
        if const { S::LANES == 1 || STRIDE > MAX_STRIDE } || start + vectors * S::LANES > self.len {
            // SAFETY: the caller's promise.
            return unsafe { self.add_each::<S>(mask, linear(first, STRIDE), terms) };
        }
        let (zero, lanes) = (Number::splat(W::from_wide_bits(0)), const { &source_lanes(STRIDE, S::LANES) });
        let kept = Number::select(mask, terms, zero);
        // SAFETY: each vector lies inside the memory or the table, and no other thread uses this memory.
        unsafe {
            if STRIDE == 1 && offset == 0 {
                self.add_vector::<S>(start, kept);
            } else if STRIDE == 1 {
                // The lanes that wrap round belong to the next vector.
                let from: S::U32 = linear((offset as u32).wrapping_neg(), 1);
                let (rotated, stays) = (shuffle(kept, from), Number::less(from, Number::splat(S::LANES as u32)));
                self.add_vector::<S>(start, Number::select(stays, rotated, zero));
                self.add_vector::<S>(start + S::LANES, Number::select(stays, zero, rotated));
            } else {
                for at in (0..vectors).map(|vector| vector * S::LANES) {
                    let from = lanes.as_ptr().add(S::LANES - offset + at).cast::<S::U32>().read_unaligned();
                    let is_gap = Number::equal(from, Number::splat(u32::MAX));
                    self.add_vector::<S>(start + at, Number::select(is_gap, zero, shuffle(kept, from)));
                }
            }
        }
        terms
    }

    unsafe fn add_vector<S: Simd>(self, at: usize, terms: W::In<S>) {
        // SAFETY: the caller's promise.
        unsafe {
            let place = self.start.add(at).cast::<W::In<S>>();
            place.write_unaligned(Number::add(place.read_unaligned(), terms));
        }
    }

    /// # Safety
    /// As above.
    pub unsafe fn add_sum<S: Simd>(self, mask: S::Mask, index: u32, terms: W::In<S>) -> W::In<S> {
        if Mask::bits(mask) != 0 {
            self.debug_check_each::<S>(mask, 0, Number::splat(index));
            // SAFETY: the caller's promise.
            let place = unsafe { &mut *self.start.add(index as usize) };
            *place = W::add(*place, Sum::of_lanes(Number::select(mask, terms, Number::splat(W::from_wide_bits(0)))));
        }
        terms
    }
}

/// From one vector before the first term on, the lane whose term goes to each place, if any does.
const fn source_lanes(stride: u32, lanes: usize) -> [u32; (MAX_STRIDE as usize + 2) * MOST_LANES] {
    let (mut table, mut lane) = ([u32::MAX; (MAX_STRIDE as usize + 2) * MOST_LANES], 0);
    while lane < lanes && stride <= MAX_STRIDE {
        table[lanes + lane * stride as usize] = lane as u32;
        lane += 1;
    }
    table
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
        let zeros = || {
            self.accumulators.iter().map(|&(position, _)| vec![0; self.buffers[position].bytes.div_ceil(8)]).collect()
        };
        let used = idle().pop();
        let (mut copies, mut buffers): (Vec<Vec<u64>>, _) = (used.unwrap_or_else(zeros), self.buffers.to_vec());
        self.accumulators
            .iter()
            .zip(&mut copies)
            .for_each(|(&(position, _), copy)| buffers[position].address = copy.as_mut_ptr().cast());
        work(&buffers);
        idle().push(copies);
    }

    /// # Safety
    /// The accumulators hold floats of their types, and nothing else is using them.
    pub unsafe fn finish(self) {
        unsafe fn add<W: AddAssign + Copy>(buffer: HostBuffer, copies: &[&Vec<u64>]) {
            let buffer = &buffer;
            share_range(buffer.bytes / size_of::<W>(), size_of::<W>() * copies.len(), &|part| {
                for copy in copies {
                    let (sums, terms) = (buffer.address.cast::<W>(), copy.as_ptr().cast::<W>());
                    // SAFETY: the caller's promise. The copy is as long, and no other thread has this part.
                    part.clone().for_each(|at| unsafe { *sums.add(at) += *terms.add(at) });
                }
            });
        }
        let helpers = self.idle.into_inner().unwrap_or_else(PoisonError::into_inner);
        for (at, &(position, is_double)) in self.accumulators.iter().enumerate() {
            let copies = Vec::from_iter(helpers.iter().map(|copies| &copies[at]));
            // SAFETY: the caller's promise.
            unsafe { (if is_double { add::<f64> } else { add::<f32> })(self.buffers[position], &copies) }
        }
    }
}
