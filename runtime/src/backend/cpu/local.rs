//! A thread's own arrays, held as arrays of vectors.
//!
//! A short one lives on the stack, where the optimiser can turn it into registers. A long one, and
//! a short one while other threads have their turn, lives at its home in scratch memory.
//!
//! Every function here needs the index of each active lane to be in bounds, and a home to have room
//! for the array.

#![expect(clippy::missing_safety_doc, reason = "the module states the conditions")]

use std::mem::MaybeUninit;

use kernova_macros::inline_in_release;

use super::scratch::Slots;
use super::simd::{Mask, MaskOf, Number, Simd, U32Of, each, from_fn, has, lane};

/// Stack space for an array of at most `N` numbers.
pub struct Room<V, const N: usize>(MaybeUninit<[V; N]>);

#[derive(Clone, Copy)]
pub struct Local<V>(*mut V);

#[inline_in_release]
impl<V: Number, const N: usize> Room<V, N> {
    pub const EMPTY: Self = Room(MaybeUninit::uninit());

    /// An array of `N` zeros.
    pub fn start(&mut self) -> Local<V> {
        self.0 = MaybeUninit::zeroed();
        Local(self.0.as_mut_ptr().cast())
    }

    /// An array whose length only rustc knows, or that is too long for the stack.
    pub fn start_or(&mut self, home: Slots<V>, len: u32) -> Local<V> {
        if len as usize <= N { self.start() } else { Local(home.0) }
    }

    /// The array of vector number `index` of a group, to be put back by [`Room::suspend`].
    pub unsafe fn resume(&mut self, homes: Slots<V>, index: usize, len: u32) -> Local<V> {
        let (len, room) = (len as usize, self.0.as_mut_ptr().cast::<V>());
        // SAFETY: there is a home for each vector, and the room is large enough.
        unsafe {
            let home = homes.0.add(index * len);
            if len > N {
                return Local(home);
            }
            room.copy_from_nonoverlapping(home, len);
        }
        Local(room)
    }

    pub unsafe fn suspend(&mut self, homes: Slots<V>, index: usize, len: u32) {
        let len = len as usize;
        if len <= N {
            // SAFETY: as in `resume`.
            unsafe { homes.0.add(index * len).copy_from_nonoverlapping(self.0.as_ptr().cast(), len) }
        }
    }
}

#[inline_in_release]
impl<V: Number> Local<V> {
    pub unsafe fn load(self, index: u32) -> V {
        // SAFETY: in bounds.
        unsafe { *self.0.add(index as usize) }
    }

    pub unsafe fn store(self, mask: MaskOf<V>, index: u32, values: V) {
        // SAFETY: in bounds.
        unsafe { *self.0.add(index as usize) = V::select(mask, values, self.load(index)) }
    }

    /// These two are for an array that is the same in all lanes.
    pub unsafe fn read(self, index: u32) -> V::Scalar {
        // SAFETY: in bounds.
        unsafe { *(self.0.wrapping_add(index as usize) as *const V::Scalar) }
    }

    pub unsafe fn write(self, index: u32, values: V) {
        // SAFETY: in bounds.
        unsafe { *self.0.wrapping_add(index as usize) = values }
    }

    pub unsafe fn gather(self, mask: MaskOf<V>, index: U32Of<V>) -> V {
        // An array that an active lane can index has a first number.
        // SAFETY: in bounds.
        from_fn(|at| unsafe { *self.place(if has(mask, at) { lane(index, at) } else { 0 }, at) })
    }

    pub unsafe fn scatter(self, mask: MaskOf<V>, index: U32Of<V>, values: V) {
        for at in each(Mask::bits(mask)) {
            // SAFETY: in bounds.
            unsafe { *self.place(lane(index, at), at) = lane(values, at) }
        }
    }

    fn place(self, index: u32, at: usize) -> *mut V::Scalar {
        self.0.cast::<V::Scalar>().wrapping_add(index as usize * V::Simd::LANES + at)
    }
}
