//! Accesses at an index that may be anything in each lane: a scalar base plus a vector of offsets.
//!
//! As in [`memory`](super::memory), the index of each active lane must be in bounds.

use kernova_macros::inline_in_release;

use super::active::{Active, All, Masked, is_all};
use super::lanes::{linear, may_wrap, opaque, unlikely};
use super::memory::{LINE, Memory, READ_ONLY, SHARED, UNWATCHED, WRITABLE, Watch};
use super::simd::convert::{Stored, Wide, widen_one};
use super::simd::{Mask, Number, Simd, array, first, item, lane, optimized, outlined, reinterpret};

/// How far ahead a strided read fetches: past the band of an image that is being read down its columns.
const NEAR_FETCH: u32 = 8192;
/// The same for a gather of consecutive numbers, in bytes.
const RUN_FETCH: usize = 4 * LINE;

#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    /// Indices such as `i % width` and `i / width` are mostly consecutive or equal, and testing for that costs far
    /// less than reading lane by lane. No test depends on `base`, so they all leave a loop in which only that changes.
    pub unsafe fn gather<S: Simd, A: Active<S>>(
        self,
        active: A,
        base: u32,
        offsets: S::U32,
        watch: Watch,
    ) -> Wide<F, S> {
        // SAFETY: each path reads only the active lanes' numbers.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(base.wrapping_add(lane(offsets, 0)), 0, watch));
            }
            let mask = active.mask();
            self.debug_check_each::<S>(mask, base, offsets);
            // Where the vector would start, by the first active lane, if it were a run.
            let (start, led, is_run) = optimized!(S, {
                let (leader, starts) = (leader::<S, A>(active), Number::sub(offsets, linear(0, 1)));
                let start = S::permute(starts, leader);
                (lane(start, 0), Number::add(start, leader), agree::<S>(active.mask(), starts, start))
            });
            let first = base.wrapping_add(start);
            if !unlikely(!is_run | !is_all!(A, active)) {
                self.fetch_next::<S>(first);
                Self::get_all::<S>(self.place(first, 0))
            } else if const { !A::IS_ALL && size_of::<F>() == 4 } && is_run && !may_wrap::<S>(first) {
                self.fetch_next::<S>(first);
                Self::get_masked::<S>(self.place(first, 0), mask)
            } else if optimized!(S, agree::<S>(active.mask(), offsets, led)) {
                optimized!(S, Number::splat(widen_one(self.get(base.wrapping_add(lane(led, 0))))))
            } else if const { SPACE == READ_ONLY && size_of::<F::Wide>() == 4 }
                && optimized!(S, self.are_near::<S>(active.mask(), first, Number::sub(offsets, Number::splat(start))))
            {
                optimized!(S, self.near::<S>(first, Number::sub(offsets, Number::splat(start))))
            } else {
                optimized!(S, {
                    let offsets = Number::select(active.mask(), offsets, led);
                    F::widen::<S>(array::<S, _>(|at| self.get(base.wrapping_add(lane(offsets, at)))))
                })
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

    /// Whether each lane's number is in the two vectors at `first`, as with a stride of two.
    fn are_near<S: Simd>(self, mask: S::Mask, first: u32, steps: S::U32) -> bool {
        let is_near = Number::less(steps, Number::splat(2 * S::LANES as u32));
        !Mask::any(Mask::without(mask, is_near)) && first as usize + 2 * S::LANES <= self.len
    }

    /// Picks from those vectors. It reads the numbers between the lanes' too, so nothing may be writing those.
    unsafe fn near<S: Simd>(self, first: u32, steps: S::U32) -> Wide<F, S> {
        self.prefetch::<S>(first, NEAR_FETCH);
        // SAFETY: both vectors are inside the buffer, and the numbers of each have 32 bits.
        unsafe {
            let low = reinterpret(Self::get_all::<S>(self.place(first, 0)));
            let high = reinterpret(Self::get_all::<S>(self.place(first + S::LANES as u32, 0)));
            let is_low = Number::less(steps, Number::splat(S::LANES as u32));
            reinterpret(Number::select(is_low, S::permute(low, steps), S::permute(high, steps)))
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

#[inline_in_release]
fn agree<S: Simd>(mask: S::Mask, a: S::U32, b: S::U32) -> bool {
    !Mask::any(Mask::without(mask, Number::equal(a, b)))
}
