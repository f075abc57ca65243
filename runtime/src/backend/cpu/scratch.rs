//! A worker's own memory: shared memory, large local arrays, and what threads keep across barriers.
//!
//! Each host thread keeps it from one launch to the next. Its bytes are always initialised, and are
//! otherwise whatever an earlier launch left.

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};

use kernova_macros::inline_in_release;

use super::worker::Worker;

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
const SMALLEST_BLOCK: usize = 64 << 10;
/// More than this is given back after the launch.
const MOST_KEPT: usize = 16 << 20;

thread_local! {
    static KEPT: Cell<Scratch> = Cell::default();
}

/// A bump allocator whose blocks never move.
#[derive(Default)]
pub(super) struct Scratch {
    blocks: RefCell<Vec<Block>>,
    /// The bytes taken from the last block.
    used: Cell<usize>,
}

struct Block {
    start: *mut u8,
    layout: Layout,
}

impl Scratch {
    /// Lends this thread's memory for one launch.
    pub fn lend(work: impl FnOnce(&Scratch)) {
        // A launch from a thread-local destructor may find the memory gone.
        let mut scratch = KEPT.try_with(Cell::take).unwrap_or_default();
        work(&scratch);
        scratch.reset();
        let _ = KEPT.try_with(|kept| kept.set(scratch));
    }

    /// Leaves one block that would have served the whole launch.
    fn reset(&mut self) {
        let blocks = self.blocks.get_mut();
        let total: usize = blocks.iter().map(|block| block.layout.size()).sum();
        if total > MOST_KEPT {
            blocks.clear();
        } else if blocks.len() > 1 {
            blocks.clear();
            blocks.push(Block::new(total));
        }
        self.used.set(0);
    }

    pub fn take(&self, bytes: usize) -> *mut u8 {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let mut blocks = self.blocks.borrow_mut();
        if blocks.last().is_none_or(|block| block.layout.size() - self.used.get() < bytes) {
            blocks.push(Block::new(bytes.max(SMALLEST_BLOCK)));
            self.used.set(0);
        }
        let offset = self.used.replace(self.used.get() + bytes);
        blocks[blocks.len() - 1].start.wrapping_add(offset)
    }
}

impl Block {
    fn new(bytes: usize) -> Block {
        let layout = Layout::from_size_align(bytes, ALIGNMENT).expect("a kernel's own memory fits the address space");
        // SAFETY: no block is smaller than `SMALLEST_BLOCK`.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            alloc::handle_alloc_error(layout);
        }
        Block { start, layout }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) }
    }
}

/// A row of values in scratch memory, usually one for each vector of a group.
#[derive(Clone, Copy)]
pub struct Slots<T>(pub(super) *mut T);

#[inline_in_release]
impl Worker<'_> {
    /// `T` is a number, a vector or a mask.
    pub fn slots<T: Copy>(&self, count: usize) -> Slots<T> {
        Slots(self.scratch.take(count.saturating_mul(size_of::<T>())).cast())
    }
}

#[inline_in_release]
impl<T: Copy> Slots<T> {
    /// # Safety
    /// The slot exists and has been set.
    pub unsafe fn get(self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.0.add(index) }
    }

    /// # Safety
    /// The slot exists.
    pub unsafe fn set(self, index: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { *self.0.add(index) = value }
    }

    /// # Safety
    /// That many slots exist.
    pub unsafe fn fill(self, count: usize, value: T) {
        for index in 0..count {
            // SAFETY: the caller's promise.
            unsafe { self.set(index, value) }
        }
    }
}
