//! Loads and stores of buffers, tables and shared memory.
//!
//! These are for an index that is the same in all lanes, or linear; [`gather`](super::gather) has the rest. The memory
//! of inactive lanes is left alone, except in shared memory, which is padded and belongs to one worker.
//!
//! Every function here needs the index of each active lane to be in bounds. That is their one
//! condition for safety, and the kernel's checks, or the user's `unsafe`, establish it. A build with debug
//! assertions checks it too, which is how tests watch the kernels of graphs, whose indices have no checks.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kernova_macros::inline_in_release;

use super::active::{Active, All, is_all};
use super::lanes::{linear, may_wrap, opaque};
use super::sanitizer::{Sanitizer, Use};
use super::simd::convert::{Stored, Wide, narrow_one, widen_one};
use super::simd::{Mask, Number, Scalar, Simd, array, each, from_fn, item, lane, one, optimized, reinterpret};
use super::worker::Worker;
use crate::backend::host::HostBuffer;

/// Nothing writes it during the launch.
pub const READ_ONLY: u8 = 0;
/// Other workers may write it at any time.
pub const WRITABLE: u8 = 1;
pub const SHARED: u8 = 2;

/// The bytes on each side of shared memory: one vector of the widest kind.
const PADDING: usize = 128;
const MOST_SHARED: u32 = 1 << 28;
/// A result of this many bytes, with its inputs, would leave a last-level cache before its next use.
const LARGER_THAN_CACHES: usize = 16 << 20;
/// The shortest runs that are stored past the caches: of whole lines, and of any length.
const SHORTEST_STREAM: u32 = 64;
const SHORTEST_RAGGED_STREAM: u32 = 4096;
pub(super) const LINE: usize = 64;
/// About how many numbers of the rows that ids pick are being fetched at a time.
const ROWS_AHEAD: u32 = 2048;
const LONGEST_FETCHED_ROW: u32 = 1024;

/// Numbers of the format `F`, in one of the three spaces above. With two fields it travels in registers.
#[derive(Clone, Copy)]
pub struct Memory<F, const SPACE: u8> {
    pub(super) start: *mut F,
    pub(super) len: usize,
}

/// The sanitizer, if it is on, and the number by which it knows an access.
pub type Watch<'a> = (Option<&'a Sanitizer>, u32);
pub const UNWATCHED: Watch = (None, 0);

/// Stops the build unless shared memory of this length can be indexed with an `i32`.
pub const fn limit_shared(len: u64) {
    assert!(len <= MOST_SHARED as u64, "a shared array can hold at most 2^28 numbers");
}

#[inline_in_release]
pub fn buffer<F, const SPACE: u8>(HostBuffer { address, bytes }: HostBuffer) -> Memory<F, SPACE> {
    Memory { start: address.cast(), len: bytes / size_of::<F>() }
}

#[inline_in_release]
impl Worker<'_> {
    pub fn shared<F>(&self, len: u32) -> Memory<F, SHARED> {
        let block = self.scratch.take((len as usize).saturating_mul(size_of::<F>()).saturating_add(2 * PADDING));
        Memory { start: block.wrapping_add(PADDING).cast(), len: len as usize }
    }
}

/// An entry of a table: a number in the low bits of a `u64`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Encoded<W>(u64, std::marker::PhantomData<W>);

#[inline_in_release]
impl<W: Scalar + Stored<Wide = W>> Stored for Encoded<W> {
    type Wide = W;

    fn widen<S: Simd>(stored: S::Array<Self>) -> W::In<S> {
        from_fn(|at| W::from_wide_bits(item::<S, _>(stored, at).0))
    }

    fn narrow<S: Simd>(wide: W::In<S>) -> S::Array<Self> {
        array::<S, _>(|at| Encoded(lane(wide, at).wide_bits(), std::marker::PhantomData))
    }
}

#[inline_in_release]
pub fn table<W: Scalar>(entries: &'static [u64]) -> Memory<Encoded<W>, READ_ONLY> {
    Memory { start: entries.as_ptr().cast_mut().cast(), len: entries.len() }
}

/// Each call is slow in an unoptimised build, so there the commonest accesses make few.
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    const IS_DIRECT: bool = cfg!(debug_assertions) && size_of::<F>() == size_of::<F::Wide>();

    /// All lanes read one number.
    #[inline(always)]
    pub unsafe fn read<S: Simd>(self, index: u32, term: u32, watch: Watch) -> F::Wide {
        // SAFETY: in bounds.
        unsafe {
            if const { Self::IS_DIRECT && SPACE == READ_ONLY } && (index as usize) < self.len {
                return *(self.start as *const F::Wide).wrapping_add(index as usize);
            }
            self.read_any::<S>(index, term, watch)
        }
    }

    /// All lanes write one number.
    #[inline_in_release]
    pub unsafe fn write<S: Simd>(self, index: u32, term: u32, value: F::Wide, watch: Watch) {
        // SAFETY: in bounds, and the atomic has the number's size.
        unsafe {
            if const { Self::IS_DIRECT && size_of::<F>() == 4 }
                && (index as usize) < self.len
                && matches!(watch, (None, _))
            {
                let place = (self.start as *const AtomicU32).wrapping_add(index as usize);
                return (*place).store(*(&raw const value as *const u32), Relaxed);
            }
            self.write_any::<S>(index, term, value, watch);
        }
    }
}

/// A `term` is a part of the index that is constant, or a fixed step for each turn of a loop. It changes no result.
#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    /// Asks for the line that is `ahead` of an index. Past the end that is harmless but slow, since each request for an
    /// unmapped page walks the page tables. So it looks no further than a small part of the buffer.
    pub fn prefetch<S: Simd>(self, index: u32, ahead: u32) {
        if const { S::LANES > 1 } {
            S::prefetch(
                self.start.wrapping_add((ahead as usize).min(self.len / 16)).wrapping_add(index as usize).cast(),
            );
        }
    }

    unsafe fn read_any<S: Simd>(self, index: u32, term: u32, watch: Watch) -> F::Wide {
        debug_check(self.len, 1, index, 0);
        self.watch::<S>(index, Use::Read, watch);
        // SAFETY: in bounds.
        widen_one(unsafe { Self::get_at(self.place(index, term)) })
    }

    unsafe fn write_any<S: Simd>(self, index: u32, term: u32, value: F::Wide, watch: Watch) {
        debug_check(self.len, 1, index, 0);
        self.watch::<S>(index, Use::Write, watch);
        // SAFETY: in bounds.
        unsafe { Self::put_at(self.place(index, term), narrow_one(value)) }
    }

    /// Lane `n` reads the number at `first + n * STRIDE`.
    pub unsafe fn load<S: Simd, A: Active<S>, const STRIDE: u32>(
        self,
        active: A,
        first: u32,
        term: u32,
        watch: Watch,
    ) -> Wide<F, S> {
        // SAFETY: each path reads only the active lanes' numbers, or padding. Among lanes that are all in
        // bounds, and next to each other, no index has wrapped, since `u32::MAX` is never in bounds.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(first, term, watch));
            }
            self.debug_check_run::<S, A>(active, first, STRIDE);
            if const { STRIDE == 1 && SPACE == SHARED } || (const { STRIDE == 1 } && is_all!(A, active)) {
                Self::get_all::<S>(self.place(first, term))
            } else if const { STRIDE != 1 } && is_all!(A, active) {
                optimized!(
                    S,
                    F::widen::<S>(array::<S, _>(|at| self.get(first.wrapping_add(STRIDE.wrapping_mul(at as u32)))))
                )
            } else if const { STRIDE == 1 && size_of::<F>() == 4 } && (const { A::IS_PREFIX } || !may_wrap::<S>(first))
            {
                Self::get_masked::<S>(self.place(first, term), active.mask())
            } else {
                self.get_some::<S>(active.mask(), linear(first, STRIDE))
            }
        }
    }

    /// Lane `n` writes the number at `first + n * STRIDE`.
    pub unsafe fn store<S: Simd, A: Active<S>, const STRIDE: u32>(
        self,
        active: A,
        first: u32,
        term: u32,
        values: Wide<F, S>,
        watch: Watch,
    ) {
        // SAFETY: as in `load`. What is stored over an inactive lane's shared memory was just there.
        unsafe {
            if const { S::LANES == 1 } {
                return self.write::<S>(first, term, reinterpret(values), watch);
            }
            self.debug_check_run::<S, A>(active, first, STRIDE);
            if const { STRIDE == 1 } && is_all!(A, active) {
                Self::put_all::<S>(self.place(first, term), values);
            } else if const { STRIDE != 1 } && is_all!(A, active) {
                optimized!(S, {
                    let stored = F::narrow::<S>(values);
                    for at in 0..S::LANES {
                        self.put(first.wrapping_add(STRIDE.wrapping_mul(at as u32)), item::<S, _>(stored, at));
                    }
                });
            } else if const { STRIDE == 1 && size_of::<F>() == 4 && SPACE == SHARED } {
                let place = self.place(first, term).cast::<S::U32>();
                optimized!(S, {
                    let stored = reinterpret(F::narrow::<S>(values));
                    // If LLVM saw one address it would make a masked store of this, which is slow on AMD's processors.
                    let earlier = place.map_addr(|address| opaque(address as u64) as usize).read_unaligned();
                    place.write_unaligned(Number::select(active.mask(), stored, earlier));
                });
            } else if const { STRIDE == 1 && size_of::<F>() == 4 } && (const { A::IS_PREFIX } || !may_wrap::<S>(first))
            {
                let place = self.place(first, term).cast();
                optimized!(S, S::store_masked(place, active.mask(), reinterpret(F::narrow::<S>(values))));
            } else {
                self.put_some::<S>(active.mask(), linear(first, STRIDE), values);
            }
        }
    }

    /// Whether a run of this many numbers, in a buffer that the kernel never reads, should be stored
    /// past the caches. The ends of a run share lines with ordinary stores, which is slow, and so
    /// are streams that leave lines half full between turns.
    pub fn streams<S: Simd, A: Active<S>>(self, active: A, first: u32, run: u32) -> bool {
        (const { S::LANES > 1 })
            && is_all!(A, active)
            && optimized!(S, {
                let is_whole_lines = (run as usize * size_of::<F>()).is_multiple_of(LINE);
                let shortest = if is_whole_lines { SHORTEST_STREAM } else { SHORTEST_RAGGED_STREAM };
                let is_worth_it = (self.len * size_of::<F>() >= LARGER_THAN_CACHES) & (run >= shortest);
                is_worth_it && self.place(first, 0).addr().is_multiple_of(size_of::<S::Array<F>>().min(LINE))
            })
    }

    /// A store of consecutive numbers, for which [`Memory::streams`] holds.
    pub unsafe fn stream<S: Simd>(self, first: u32, values: Wide<F, S>) {
        self.debug_check_run::<S, _>(All, first, 1);
        let place = self.place(first, 0);
        // SAFETY: as in `store`. The kernel never reads the buffer, and each worker ends with the fence.
        optimized!(S, unsafe { S::store_streaming(place, F::narrow::<S>(values)) });
    }

    pub(super) fn debug_check_run<S: Simd, A: Active<S>>(self, active: A, first: u32, stride: u32) {
        if const { cfg!(debug_assertions) } {
            debug_check(self.len, Mask::bits(active.mask()), first, stride);
        }
    }

    pub(super) fn debug_check_each<S: Simd>(self, mask: S::Mask, base: u32, offsets: S::U32) {
        if const { cfg!(debug_assertions) } {
            for at in each(Mask::bits(mask)) {
                debug_check(self.len, 1, base.wrapping_add(lane(offsets, at)), 0);
            }
        }
    }

    /// Only the one-lane instance is ever watched, so the others pay nothing.
    pub(super) fn watch<S: Simd>(self, index: u32, kind: Use, (sanitizer, site): Watch) {
        if const { S::LANES == 1 && SPACE != READ_ONLY }
            && let Some(sanitizer) = sanitizer
        {
            sanitizer.access(self.start.addr(), size_of::<F>(), index, SPACE == SHARED, kind, site);
        }
    }

    /// An index into shared memory is signed, since an inactive first lane may be in the padding. A sum that may wrap
    /// takes an instruction of its own, but adding the term cannot, so it goes into the access's displacement, or
    /// into a pointer that a loop moves on.
    pub(super) fn place(self, index: u32, term: u32) -> *mut F {
        if const { SPACE == SHARED } {
            let term = term % MOST_SHARED;
            self.start.wrapping_offset(index.wrapping_sub(term) as i32 as isize).wrapping_add(term as usize)
        } else {
            self.start.wrapping_add(index as usize)
        }
    }

    unsafe fn get_at(place: *mut F) -> F {
        // SAFETY: in bounds.
        unsafe { if const { SPACE == WRITABLE } { one::load_racy(place) } else { *place } }
    }

    unsafe fn put_at(place: *mut F, value: F) {
        // SAFETY: in bounds.
        unsafe { if const { SPACE == WRITABLE } { one::store_racy(place, value) } else { *place = value } }
    }

    pub(super) unsafe fn get(self, index: u32) -> F {
        // SAFETY: in bounds.
        unsafe { Self::get_at(self.place(index, 0)) }
    }

    pub(super) unsafe fn put(self, index: u32, value: F) {
        // SAFETY: in bounds.
        unsafe { Self::put_at(self.place(index, 0), value) }
    }

    pub(super) unsafe fn get_all<S: Simd>(place: *mut F) -> Wide<F, S> {
        // SAFETY: in bounds.
        optimized!(S, F::widen::<S>(unsafe { if SPACE == WRITABLE { S::load_racy(place) } else { *place.cast() } }))
    }

    pub(super) unsafe fn put_all<S: Simd>(place: *mut F, values: Wide<F, S>) {
        optimized!(S, {
            let stored = F::narrow::<S>(values);
            // SAFETY: in bounds.
            unsafe { if SPACE == WRITABLE { S::store_racy(place, stored) } else { *place.cast() = stored } }
        });
    }

    /// `F` has 32 bits.
    pub(super) unsafe fn get_masked<S: Simd>(place: *mut F, mask: S::Mask) -> Wide<F, S> {
        // SAFETY: in bounds.
        optimized!(S, F::widen::<S>(reinterpret(unsafe { S::load_masked(place.cast(), mask) })))
    }

    /// Reads lane by lane. Inactive lanes repeat an active one.
    pub(super) unsafe fn get_some<S: Simd>(self, mask: S::Mask, index: S::U32) -> Wide<F, S> {
        // SAFETY: the caller makes the same promise.
        optimized!(S, F::widen::<S>(unsafe { self.get_each::<S>(Mask::bits(mask), index) }))
    }

    pub(super) unsafe fn put_some<S: Simd>(self, mask: S::Mask, index: S::U32, values: Wide<F, S>) {
        // SAFETY: the caller makes the same promise.
        optimized!(S, unsafe { self.put_each::<S>(Mask::bits(mask), index, F::narrow::<S>(values)) });
    }
}

#[inline_in_release]
impl Memory<u32, READ_ONLY> {
    /// How much a later id exceeds the one at `index`, if rows of this length are too short for the processor to fetch.
    pub fn distance_to_later(self, index: u32, row_len: u32) -> u32 {
        // SAFETY: a read-only buffer has this many numbers.
        let ids = unsafe { std::slice::from_raw_parts(self.start, self.len) };
        let ahead = (ROWS_AHEAD >> row_len.max(128).ilog2()).max(4);
        match (ids.get(index as usize), ids.get(index as usize + ahead as usize)) {
            (Some(&id), Some(later)) if row_len <= LONGEST_FETCHED_ROW => later.wrapping_sub(id),
            _ => 0,
        }
    }
}

/// With debug assertions, ends the process unless `first + n * stride` is in bounds for each active lane `n`, as
/// `get_unchecked` does in plain Rust. The indices are in a line, so the outermost lanes speak for all.
#[inline_in_release]
pub(super) fn debug_check(len: usize, active: u32, first: u32, stride: u32) {
    if const { cfg!(debug_assertions) } {
        let low = first.wrapping_add(stride.wrapping_mul(active.trailing_zeros()));
        let high = first.wrapping_add(stride.wrapping_mul(31u32.wrapping_sub(active.leading_zeros())));
        if active != 0 && (low as usize >= len || high as usize >= len) {
            eprintln!(
                "kernova: an unchecked access is out of bounds: the len is {len} but the index is {}",
                low.max(high)
            );
            std::process::abort();
        }
    }
}

/// These serve the ragged ends of rows, and are out of line to keep kernels small.
impl<F: Stored, const SPACE: u8> Memory<F, SPACE> {
    #[cold]
    #[inline(never)]
    unsafe fn get_each<S: Simd>(self, active: u32, index: S::U32) -> S::Array<F> {
        let spare = active.trailing_zeros() as usize;
        // SAFETY: in bounds.
        array::<S, _>(|at| unsafe { self.get(lane(index, if active >> at & 1 != 0 { at } else { spare })) })
    }

    #[cold]
    #[inline(never)]
    unsafe fn put_each<S: Simd>(self, active: u32, index: S::U32, values: S::Array<F>) {
        for at in each(active) {
            // SAFETY: in bounds.
            unsafe { self.put(lane(index, at), item::<S, _>(values, at)) }
        }
    }
}
