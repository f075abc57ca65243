//! Loads and stores of buffers, tables and shared memory.
//!
//! There is a form for each shape of index: the same in all lanes, linear, or anything. A mask always
//! has an active lane. The memory of the inactive ones is left alone, except in shared memory, which
//! is padded and belongs to one worker.
//!
//! Every function here needs the index of each active lane to be in bounds. That is their one
//! condition for safety, and the kernel's checks, or the user's `unsafe`, establish it. A build with debug
//! assertions checks it too, which is how tests watch the kernels of graphs, whose indices have no checks.

use kernova_macros::inline_in_release;

use super::lanes::{linear, may_wrap, unlikely};
use super::sanitizer::{Sanitizer, Use};
use super::simd::convert::{Stored, Wide, narrow_one, widen_one};
use super::simd::{Mask, Number, Scalar, Simd, array, each, first, from_fn, item, lane, one, reinterpret};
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
const LINE: usize = 64;
/// How far ahead a strided read fetches: past the band of an image that is being read down its columns.
const NEAR_FETCH: u32 = 8192;
/// The same for a gather of consecutive numbers, in bytes.
const RUN_FETCH: usize = 4 * LINE;

/// Numbers of the format `F`, in one of the three spaces above.
#[derive(Clone, Copy)]
pub struct Memory<'a, F, const SPACE: u8> {
    pub(super) start: *mut F,
    sanitizer: Option<&'a Sanitizer>,
    /// How many numbers are worth fetching ahead: all of a buffer, and none of the others.
    fetchable: usize,
    /// Only debug assertions read it.
    len: usize,
    /// See [`Memory::plus`].
    constant: u32,
}

/// Stops the build unless shared memory of this length can be indexed with an `i32`.
pub const fn limit_shared(len: u64) {
    assert!(len <= MOST_SHARED as u64, "a shared array can hold at most 2^28 numbers");
}

#[inline_in_release]
impl<'a> Worker<'a> {
    pub fn buffer<F, const SPACE: u8>(&self, position: usize) -> Memory<'a, F, SPACE> {
        let HostBuffer { address, bytes } = self.job.buffers[position];
        let len = bytes / size_of::<F>();
        Memory { start: address.cast(), sanitizer: self.sanitizer, fetchable: len, len, constant: 0 }
    }

    pub fn shared<F>(&self, len: u32) -> Memory<'a, F, SHARED> {
        let block = self.scratch.take((len as usize).saturating_mul(size_of::<F>()).saturating_add(2 * PADDING));
        let (start, len) = (block.wrapping_add(PADDING).cast(), len as usize);
        Memory { start, sanitizer: self.sanitizer, fetchable: 0, len, constant: 0 }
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
pub fn table<W: Scalar>(entries: &'static [u64]) -> Memory<'static, Encoded<W>, READ_ONLY> {
    Memory { start: entries.as_ptr().cast_mut().cast(), sanitizer: None, fetchable: 0, len: entries.len(), constant: 0 }
}

#[inline_in_release]
impl<F: Stored, const SPACE: u8> Memory<'_, F, SPACE> {
    /// Says that the next index into shared memory is a sum with this term in it, which changes no
    /// result. A sum that may wrap takes an instruction of its own, but this one cannot, so the term
    /// can go into the access's displacement, or into a pointer that a loop moves on.
    pub fn plus(self, constant: u32) -> Self {
        Memory { constant: constant % MOST_SHARED, ..self }
    }

    /// Asks for the line that is `ahead` of an index. Past the end that would be harmless but slow,
    /// since each request for an unmapped page walks the page tables.
    pub fn prefetch<S: Simd>(self, index: u32, ahead: u32) {
        let index = (index as usize).wrapping_add(ahead as usize);
        if const { S::LANES > 1 } {
            S::prefetch(self.start.wrapping_add(index.min(self.fetchable.saturating_sub(1))).cast());
        }
    }

    /// All lanes read one number.
    pub unsafe fn read<S: Simd>(self, index: u32, site: u32) -> F::Wide {
        debug_check(self.len, 1, index, 0);
        self.watch::<S>(index, Use::Read, site);
        // SAFETY: in bounds.
        widen_one(unsafe { self.get(index) })
    }

    /// All lanes write one number.
    pub unsafe fn write<S: Simd>(self, index: u32, value: F::Wide, site: u32) {
        debug_check(self.len, 1, index, 0);
        self.watch::<S>(index, Use::Write, site);
        // SAFETY: in bounds.
        unsafe { self.put(index, narrow_one(value)) }
    }

    /// Lane `n` reads the number at `first + n * stride`.
    pub unsafe fn load<S: Simd>(self, mask: S::Mask, first: u32, stride: u32, site: u32) -> Wide<F, S> {
        // SAFETY: each path reads only the active lanes' numbers, or padding. With every lane in
        // bounds no index has wrapped, since `u32::MAX` is never in bounds.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(first, site));
            }
            self.debug_check_run::<S>(mask, first, stride);
            F::widen::<S>(if stride == 1 && SPACE == SHARED {
                self.place(first).cast::<S::Array<F>>().read()
            } else if Mask::all(mask) {
                match stride {
                    1 => self.get_all::<S>(first),
                    _ => array::<S, _>(|at| self.get(first.wrapping_add(stride.wrapping_mul(at as u32)))),
                }
            } else if stride == 1 && size_of::<F>() == 4 && !may_wrap::<S>(first) {
                reinterpret(S::load_masked(self.place(first).cast(), mask))
            } else {
                // The call's result is in memory, and joining it here would put the others there too.
                return F::widen::<S>(Self::get_some::<S>(self.start, Mask::bits(mask), linear(first, stride)));
            })
        }
    }

    /// Lane `n` writes the number at `first + n * stride`.
    pub unsafe fn store<S: Simd>(self, mask: S::Mask, first: u32, stride: u32, values: Wide<F, S>, site: u32) {
        // SAFETY: as in `load`. What is stored over an inactive lane's shared memory was just there.
        unsafe {
            if const { S::LANES == 1 } {
                return self.write::<S>(first, reinterpret(values), site);
            }
            self.debug_check_run::<S>(mask, first, stride);
            let stored = F::narrow::<S>(values);
            if stride == 1 && Mask::all(mask) {
                self.put_all::<S>(first, stored);
            } else if Mask::all(mask) {
                for at in 0..S::LANES {
                    self.put(first.wrapping_add(stride.wrapping_mul(at as u32)), item::<S, _>(stored, at));
                }
            } else if stride == 1 && size_of::<F>() == 4 && SPACE == SHARED {
                let place = self.place(first).cast::<S::U32>();
                place.write_unaligned(Number::select(mask, reinterpret(stored), place.read_unaligned()));
            } else if stride == 1 && size_of::<F>() == 4 && !may_wrap::<S>(first) {
                S::store_masked(self.place(first).cast(), mask, reinterpret(stored));
            } else {
                Self::put_some::<S>(self.start, Mask::bits(mask), linear(first, stride), stored);
            }
        }
    }

    /// Whether a run of this many numbers, in a buffer that the kernel never reads, should be stored
    /// past the caches. The ends of a run share lines with ordinary stores, which is slow.
    pub fn streams<S: Simd>(self, first: u32, run: u32) -> bool {
        let shortest =
            if (run as usize * size_of::<F>()).is_multiple_of(LINE) { SHORTEST_STREAM } else { SHORTEST_RAGGED_STREAM };
        let is_worth_it = self.fetchable * size_of::<F>() >= LARGER_THAN_CACHES && run >= shortest;
        S::LANES > 1 && is_worth_it && self.place(first).addr().is_multiple_of(size_of::<S::Array<F>>().min(32))
    }

    /// A store of consecutive numbers, for which [`Memory::streams`] holds.
    pub unsafe fn stream<S: Simd>(self, mask: S::Mask, first: u32, values: Wide<F, S>, site: u32) {
        // SAFETY: as in `store`. The kernel never reads the buffer, and each worker ends with the fence.
        unsafe {
            if Mask::all(mask) {
                self.debug_check_run::<S>(mask, first, 1);
                S::store_streaming(self.place(first), F::narrow::<S>(values));
            } else {
                self.store::<S>(mask, first, 1, values, site);
            }
        }
    }

    /// Each lane reads at `base` plus its own offset. Indices such as `i % width` and `i / width` are
    /// mostly consecutive or equal, and testing for that costs far less than reading lane by lane. No
    /// test depends on `base`, so they all leave a loop in which only that changes.
    pub unsafe fn gather<S: Simd>(self, mask: S::Mask, base: u32, offsets: S::U32, site: u32) -> Wide<F, S> {
        // SAFETY: each path reads only the active lanes' numbers.
        unsafe {
            if const { S::LANES == 1 } {
                return reinterpret(self.read::<S>(base.wrapping_add(lane(offsets, 0)), site));
            }
            self.debug_check_each::<S>(mask, base, offsets);
            // Where the vector would start, by the first active lane, if it were a run.
            let (leader, starts) = (Number::splat(first(Mask::bits(mask)) as u32), Number::sub(offsets, linear(0, 1)));
            let start = S::permute(starts, leader);
            let (is_run, first) = (agree::<S>(mask, starts, start), base.wrapping_add(lane(start, 0)));
            let led = Number::add(start, leader);
            let is_scattered = unlikely(!is_run | !Mask::all(mask));
            F::widen::<S>(if !is_scattered {
                self.fetch_next::<S>(first);
                self.get_all::<S>(first)
            } else if is_run && size_of::<F>() == 4 && !may_wrap::<S>(first) {
                self.fetch_next::<S>(first);
                reinterpret(S::load_masked(self.place(first).cast(), mask))
            } else if agree::<S>(mask, offsets, led) {
                return Number::splat(widen_one(self.get(base.wrapping_add(lane(led, 0)))));
            } else if let Some(values) = self.near::<S>(mask, first, Number::sub(offsets, start)) {
                return values;
            } else {
                let offsets = Number::select(mask, offsets, led);
                array::<S, _>(|at| self.get(base.wrapping_add(lane(offsets, at))))
            })
        }
    }

    /// Such runs often come from many lines in turn, as from a convolution's channels, which the processor cannot follow.
    fn fetch_next<S: Simd>(self, first: u32) {
        if const { SPACE == READ_ONLY } {
            S::prefetch(self.place(first).wrapping_byte_add(RUN_FETCH).cast());
        }
    }

    /// Picks each lane's number from the two vectors at `first`, if all are there, as with a stride of two. It
    /// reads the numbers between them too, so nothing may be writing those.
    fn near<S: Simd>(self, mask: S::Mask, first: u32, steps: S::U32) -> Option<Wide<F, S>> {
        if const { SPACE != READ_ONLY || size_of::<F::Wide>() != 4 } {
            return None;
        }
        let is_near = Number::less(steps, Number::splat(2 * S::LANES as u32));
        if Mask::any(Mask::without(mask, is_near)) || first as usize + 2 * S::LANES > self.fetchable {
            return None;
        }
        self.prefetch::<S>(first, NEAR_FETCH);
        // SAFETY: both vectors are inside the buffer, and the numbers of each have 32 bits.
        unsafe {
            let low = reinterpret(F::widen::<S>(self.get_all::<S>(first)));
            let high = reinterpret(F::widen::<S>(self.get_all::<S>(first + S::LANES as u32)));
            let is_low = Number::less(steps, Number::splat(S::LANES as u32));
            Some(reinterpret(Number::select(is_low, S::permute(low, steps), S::permute(high, steps))))
        }
    }

    /// Four gathers, from `base` and from the three numbers after it, which each lane reads at once.
    pub unsafe fn gather_fours<S: Simd>(self, mask: S::Mask, base: u32, offsets: S::U32, site: u32) -> [Wide<F, S>; 4] {
        // SAFETY: inactive lanes repeat an active one, whose four numbers are in bounds.
        unsafe {
            if const { S::LANES == 1 || size_of::<F>() != 4 || SPACE == WRITABLE } {
                let mut fours = [self.gather::<S>(mask, base, offsets, site); 4];
                for (step, four) in fours.iter_mut().enumerate().skip(1) {
                    *four = self.gather::<S>(mask, base.wrapping_add(step as u32), offsets, site);
                }
                return fours;
            }
            self.debug_check_each::<S>(mask, base, offsets);
            self.debug_check_each::<S>(mask, base.wrapping_add(3), offsets);
            let led = S::permute(offsets, Number::splat(first(Mask::bits(mask)) as u32));
            let offsets = Number::select(mask, offsets, led);
            // Shared memory is too short for a distance to wrap, so constant ones become displacements.
            let (leader, distances) = (self.place(base.wrapping_add(lane(led, 0))), Number::sub(offsets, led));
            let [a, b, c, d] = S::transpose(array::<S, _>(|at| match SPACE {
                SHARED => *leader.offset(lane(distances, at) as i32 as isize).cast(),
                _ => *self.place(base.wrapping_add(lane(offsets, at))).cast(),
            }));
            [
                F::widen::<S>(reinterpret(a)),
                F::widen::<S>(reinterpret(b)),
                F::widen::<S>(reinterpret(c)),
                F::widen::<S>(reinterpret(d)),
            ]
        }
    }

    /// Each lane writes at `base` plus its own offset.
    pub unsafe fn scatter<S: Simd>(self, mask: S::Mask, base: u32, offsets: S::U32, values: Wide<F, S>, site: u32) {
        let first = base.wrapping_add(lane(offsets, 0));
        // SAFETY: each path writes only the active lanes' numbers.
        unsafe {
            if const { S::LANES == 1 } {
                return self.write::<S>(first, reinterpret(values), site);
            }
            self.debug_check_each::<S>(mask, base, offsets);
            let stored = F::narrow::<S>(values);
            if !Mask::all(mask) {
                Self::put_some::<S>(self.start, Mask::bits(mask), Number::add(Number::splat(base), offsets), stored);
            } else if Mask::all(Number::equal(offsets, linear(lane(offsets, 0), 1))) {
                self.put_all::<S>(first, stored);
            } else {
                for at in 0..S::LANES {
                    self.put(base.wrapping_add(lane(offsets, at)), item::<S, _>(stored, at));
                }
            }
        }
    }

    pub(super) fn debug_check_run<S: Simd>(self, mask: S::Mask, first: u32, stride: u32) {
        if const { cfg!(debug_assertions) } {
            debug_check(self.len, Mask::bits(mask), first, stride);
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
    pub(super) fn watch<S: Simd>(self, index: u32, kind: Use, site: u32) {
        if const { S::LANES == 1 && SPACE != READ_ONLY }
            && let Some(sanitizer) = self.sanitizer
        {
            sanitizer.access(self.start.addr(), size_of::<F>(), index, SPACE == SHARED, kind, site);
        }
    }

    /// An index into shared memory is signed, since an inactive first lane may be in the padding.
    fn place(self, index: u32) -> *mut F {
        if SPACE == SHARED {
            self.start
                .wrapping_offset(index.wrapping_sub(self.constant) as i32 as isize)
                .wrapping_add(self.constant as usize)
        } else {
            self.start.wrapping_add(index as usize)
        }
    }

    unsafe fn get(self, index: u32) -> F {
        // SAFETY: in bounds.
        unsafe {
            let place = self.place(index);
            if SPACE == WRITABLE { one::load_racy(place) } else { *place }
        }
    }

    unsafe fn put(self, index: u32, value: F) {
        // SAFETY: in bounds.
        unsafe {
            let place = self.place(index);
            if SPACE == WRITABLE { one::store_racy(place, value) } else { *place = value }
        }
    }

    pub(super) unsafe fn get_all<S: Simd>(self, first: u32) -> S::Array<F> {
        // SAFETY: in bounds.
        unsafe {
            let place = self.place(first);
            if SPACE == WRITABLE { S::load_racy(place) } else { *place.cast() }
        }
    }

    pub(super) unsafe fn put_all<S: Simd>(self, first: u32, values: S::Array<F>) {
        // SAFETY: in bounds.
        unsafe {
            let place = self.place(first);
            if SPACE == WRITABLE { S::store_racy(place, values) } else { *place.cast() = values }
        }
    }
}

/// With debug assertions, ends the process unless `first + n * stride` is in bounds for each active lane `n`, as
/// `get_unchecked` does in plain Rust. The indices are in a line, so the outermost lanes speak for all.
#[inline_in_release]
pub(super) fn debug_check(len: usize, active: u32, first: u32, stride: u32) {
    if cfg!(debug_assertions) {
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

#[inline_in_release]
fn agree<S: Simd>(mask: S::Mask, a: S::U32, b: S::U32) -> bool {
    !Mask::any(Mask::without(mask, Number::equal(a, b)))
}

/// These serve the ragged ends of rows, and are out of line to keep kernels small. They take only the address,
/// since a whole `Memory` would be copied to the stack even on the paths that do not call them.
impl<F: Stored, const SPACE: u8> Memory<'_, F, SPACE> {
    fn at(start: *mut F) -> Self {
        Memory { start, sanitizer: None, fetchable: 0, len: 0, constant: 0 }
    }

    /// Inactive lanes repeat an active one.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn get_some<S: Simd>(start: *mut F, active: u32, index: S::U32) -> S::Array<F> {
        let spare = active.trailing_zeros() as usize;
        // SAFETY: in bounds.
        array::<S, _>(|at| unsafe { Self::at(start).get(lane(index, if active >> at & 1 != 0 { at } else { spare })) })
    }

    #[cold]
    #[inline(never)]
    pub(super) unsafe fn put_some<S: Simd>(start: *mut F, active: u32, index: S::U32, values: S::Array<F>) {
        for at in each(active) {
            // SAFETY: in bounds.
            unsafe { Self::at(start).put(lane(index, at), item::<S, _>(values, at)) }
        }
    }
}
