//! Accesses at an index that may be anything in each lane: a scalar base plus a vector of offsets.
//!
//! As in [`memory`](super::memory), the index of each active lane must be in bounds.

use kernova_macros::inline_in_release;

use super::active::{Active, All, Masked, is_all};
use super::lanes::{linear, opaque, unlikely};
use super::memory::{LINE, Memory, READ_ONLY, SHARED, UNWATCHED, WRITABLE, Watch};
use super::simd::convert::{Stored, Wide, widen_one};
use super::simd::{Mask, Number, Simd, array, first, item, lane, optimized, outlined, reinterpret};

/// How far ahead a strided read fetches: past the band of an image that is being read down its columns.
const NEAR_FETCH: u32 = 8192;
/// The same for a gather of consecutive numbers, in bytes.
const RUN_FETCH: usize = 4 * LINE;

#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    /// Indices such as `i % width` and `i / width` are mostly consecutive or close, and testing for that costs far less
    /// than reading lane by lane. No vector test depends on `base` or on the mask, so they all leave a loop in which only those change.
    pub unsafe fn gather<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        watch: Watch,
    ) -> Wide<F, S> {
        // SAFETY: each path reads inside the buffer. Where others may write, it reads only the active lanes' numbers and the first.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(base.wrapping_add(lane(offsets, 0)), 0, watch));
            }
            self.debug_check_each::<S>(active.mask(), base, offsets);
            let (first, is_run) = (base.wrapping_add(lane(offsets, 0)), is_run::<S>(offsets));
            let has_room = |vectors: u32| first as usize + vectors as usize * S::LANES <= self.len;
            if !unlikely(!is_run | !is_all!(A, active)) {
                self.fetch_next::<S>(first);
                return Self::get_all::<S>(self.place(first, 0));
            }
            let (steps, last, rise) = optimized!(S, {
                let steps = Number::sub(offsets, Number::splat(lane(offsets, 0)));
                let last = lane(steps, S::LANES - 1);
                (steps, last, Mask::all(Number::less_equal(steps, Number::splat(last))))
            });
            let vectors = (last / S::LANES as u32 + 1).max(2);
            if const { SPACE != WRITABLE && !A::IS_ALL } && is_run & has_room(1) {
                self.fetch_next::<S>(first);
                Self::get_all::<S>(self.place(first, 0))
            } else if rise & (last == 0) {
                optimized!(S, Number::splat(widen_one(self.get(first))))
            } else if const { SPACE != WRITABLE && size_of::<F::Wide>() == 4 }
                && rise & (vectors <= 3) & has_room(vectors)
            {
                optimized!(S, self.near::<S>(first, vectors, steps))
            } else if const { A::IS_ALL } {
                optimized!(S, F::widen::<S>(array::<S, _>(|at| self.get(base.wrapping_add(lane(offsets, at))))))
            } else {
                self.gather_apart::<S, A>(active, Number::add(Number::splat(base), offsets), UNWATCHED)
            }
        }
    }

    /// The same without those tests, for an index that comes from data.
    pub unsafe fn gather_apart<S: Simd, A: Active<S>>(self, active: A, index: S::U32, watch: Watch) -> Wide<F, S> {
        // SAFETY: inactive lanes read the first number, which exists since some lane is active.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(lane(index, 0), 0, watch));
            }
            self.debug_check_each::<S>(active.mask(), 0, index);
            optimized!(S, {
                let index = Number::select(active.mask(), index, Number::splat(0));
                // Loading each lane from the stack is faster than extracting it, which LLVM would do if it saw the address.
                let lanes = (&raw const index).map_addr(|address| opaque(address as u64) as usize).cast::<u32>();
                F::widen::<S>(array::<S, _>(|at| self.get(*lanes.add(at))))
            })
        }
    }

    /// The same for code that is rare or long, where all but a whole run takes a call.
    pub unsafe fn gather_outlined<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        watch: Watch,
    ) -> Wide<F, S> {
        // SAFETY: the caller makes the same promise.
        unsafe {
            if const { S::LANES == 1 } {
                return self.gather::<S, A>(active, base, offsets, watch);
            }
            if is_all!(A, active) && is_run::<S>(offsets) {
                return self.load::<S, _, 1>(All, base.wrapping_add(lane(offsets, 0)), 0, watch);
            }
            outlined!(S, self.gather::<S, A>(active, base, offsets, UNWATCHED))
        }
    }

    /// Such runs often come from many lines in turn, as from a convolution's channels, which the processor cannot follow.
    fn fetch_next<S: Simd>(self, first: u32) {
        if const { SPACE == READ_ONLY } {
            S::prefetch(self.place(first, 0).wrapping_byte_add(RUN_FETCH).cast());
        }
    }

    /// Picks from two or three vectors at `first`, as for a stride of two or three. It reads the numbers between the lanes' too.
    unsafe fn near<S: Simd>(self, first: u32, vectors: u32, steps: S::U32) -> Wide<F, S> {
        self.prefetch::<S>(first, NEAR_FETCH);
        // SAFETY: the vectors are inside the buffer, and the numbers of each have 32 bits.
        unsafe {
            let place = self.place(first, 0);
            let low = S::permute(reinterpret(Self::get_all::<S>(place)), steps);
            let high = S::permute(reinterpret(Self::get_all::<S>(place.add(S::LANES))), steps);
            let mut picked = Number::select(Number::less(steps, Number::splat(S::LANES as u32)), low, high);
            if vectors > 2 {
                let third = S::permute(reinterpret(Self::get_all::<S>(place.add(2 * S::LANES))), steps);
                picked = Number::select(Number::less(steps, Number::splat(2 * S::LANES as u32)), picked, third);
            }
            reinterpret(picked)
        }
    }

    /// Four gathers, from `base` and from the three numbers after it, which each lane reads at once.
    pub unsafe fn gather_fours<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        watch: Watch,
    ) -> [Wide<F, S>; 4] {
        // SAFETY: inactive lanes repeat an active one, whose four numbers are in bounds.
        unsafe {
            if const { S::LANES == 1 || size_of::<F>() != 4 || SPACE == WRITABLE } {
                let mut fours = [self.gather::<S, A>(active, base, offsets, watch); 4];
                for (step, four) in fours.iter_mut().enumerate().skip(1) {
                    *four = self.gather::<S, A>(active, base.wrapping_add(step as u32), offsets, watch);
                }
                return fours;
            }
            self.debug_check_each::<S>(active.mask(), base, offsets);
            self.debug_check_each::<S>(active.mask(), base.wrapping_add(3), offsets);
            optimized!(S, {
                let led = S::permute(offsets, leader::<S, A>(active));
                let offsets = Number::select(active.mask(), offsets, led);
                // Shared memory is too short for a distance to wrap, so constant ones become displacements.
                let (leader, distances) = (self.place(base.wrapping_add(lane(led, 0)), 0), Number::sub(offsets, led));
                let [a, b, c, d] = S::transpose(array::<S, _>(|at| match SPACE {
                    SHARED => *leader.offset(lane(distances, at) as i32 as isize).cast(),
                    _ => *self.place(base.wrapping_add(lane(offsets, at)), 0).cast(),
                }));
                [
                    F::widen::<S>(reinterpret(a)),
                    F::widen::<S>(reinterpret(b)),
                    F::widen::<S>(reinterpret(c)),
                    F::widen::<S>(reinterpret(d)),
                ]
            })
        }
    }

    pub unsafe fn scatter<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        values: Wide<F, S>,
        watch: Watch,
    ) {
        let first = base.wrapping_add(lane(offsets, 0));
        // SAFETY: each path writes only the active lanes' numbers.
        unsafe {
            if const { S::LANES == 1 } {
                return self.write::<S>(first, 0, reinterpret(values), watch);
            }
            self.debug_check_each::<S>(active.mask(), base, offsets);
            if !is_all!(A, active) {
                self.put_some::<S>(active.mask(), Number::add(Number::splat(base), offsets), values);
            } else if is_run::<S>(offsets) {
                Self::put_all::<S>(self.place(first, 0), values);
            } else {
                optimized!(S, {
                    let stored = F::narrow::<S>(values);
                    for at in 0..S::LANES {
                        self.put(base.wrapping_add(lane(offsets, at)), item::<S, _>(stored, at));
                    }
                });
            }
        }
    }

    /// The same as a call, for code that is rare or long.
    pub unsafe fn scatter_outlined<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        values: Wide<F, S>,
        watch: Watch,
    ) {
        // SAFETY: the caller makes the same promise.
        unsafe {
            if const { S::LANES == 1 } {
                return self.scatter::<S, A>(active, base, offsets, values, watch);
            }
            outlined!(S, self.scatter::<S, _>(Masked(active.mask()), base, offsets, values, UNWATCHED));
        }
    }
}

/// The number of the first active lane, in all lanes.
#[inline_in_release]
fn leader<S: Simd, A: Active<S>>(active: A) -> S::U32 {
    Number::splat(if const { A::IS_ALL || A::IS_PREFIX } { 0 } else { first(Mask::bits(active.mask())) as u32 })
}

#[inline_in_release]
fn is_run<S: Simd>(offsets: S::U32) -> bool {
    optimized!(S, Mask::all(Number::equal(offsets, linear(lane(offsets, 0), 1))))
}
