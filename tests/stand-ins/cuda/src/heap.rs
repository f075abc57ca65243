//! The global memory of one context.
//!
//! Device addresses are made up: they lie far apart, are never reused, and are no valid host addresses. So an overrun
//! or a use after free cannot land in another allocation, and the host cannot read device memory by accident.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::POISON;
use crate::status::{Failure, Status};

/// The device's memory, in bytes.
pub(crate) const CAPACITY: usize = 8 << 30;
/// The driver promises this alignment, so addresses have no more than this.
const ALIGNMENT: usize = 256;
const FIRST_ADDRESS: u64 = 1 << 60;
const SPACING: u64 = 1 << 36;

/// Shared by all contexts, so that one's address means nothing in another.
static NEXT_ADDRESS: AtomicU64 = AtomicU64::new(FIRST_ADDRESS);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Device,
    /// A module's `.global` variable.
    Variable,
    /// A module's `.const` variable, which kernels cannot write.
    Constant,
    /// Page-locked host memory, which has the same address on the host and on the device.
    Pinned,
    Managed,
}

impl Kind {
    pub(crate) fn is_on_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Managed)
    }
}

/// Where an allocation lies. It is valid until the allocation is freed.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) address: u64,
    pub(crate) len: usize,
    pub(crate) kind: Kind,
    data: *mut u8,
}

impl Extent {
    pub(crate) const EMPTY: Self = Self { address: 0, len: 0, kind: Kind::Device, data: std::ptr::null_mut() };

    /// The host's pointer to `len` bytes at `address`, if they all lie inside.
    #[inline]
    pub(crate) fn pointer(&self, address: u64, len: usize) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.address) as usize;
        (offset < self.len && len <= self.len - offset).then(|| self.data.wrapping_add(offset))
    }
}

struct Allocation {
    extent: Extent,
    layout: Layout,
}

// SAFETY: an allocation owns its bytes, as a `Box` does.
unsafe impl Send for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `Heap::allocate` got this pointer from `alloc` with this layout.
        unsafe { dealloc(self.extent.data, self.layout) }
    }
}

#[derive(Default)]
pub(crate) struct Heap {
    allocations: BTreeMap<u64, Allocation>,
    used: usize,
}

impl Heap {
    pub(crate) fn available(&self) -> usize {
        CAPACITY - self.used
    }

    pub(crate) fn allocate(&mut self, len: usize, kind: Kind) -> Result<u64, Failure> {
        if len > self.available() {
            return Err(Status::OutOfMemory.into());
        }
        let layout = Layout::from_size_align(len.max(1), ALIGNMENT).map_err(|_| Status::OutOfMemory)?;
        // SAFETY: the layout's size is not zero.
        let data = unsafe { alloc(layout) };
        if data.is_null() {
            return Err(Status::OutOfMemory.into());
        }
        // SAFETY: `data` was just allocated with at least `len` bytes.
        unsafe { data.write_bytes(POISON, len) };
        let address = match kind.is_on_host() {
            true => data as u64,
            false => NEXT_ADDRESS.fetch_add(SPACING, Ordering::Relaxed) + SPACING / 2 + ALIGNMENT as u64,
        };
        self.allocations.insert(address, Allocation { extent: Extent { address, len, kind, data }, layout });
        self.used += len;
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, which must be of one of these kinds.
    pub(crate) fn free(&mut self, address: u64, kinds: &[Kind]) -> Result<(), Failure> {
        let Some(allocation) = self.allocations.get(&address).filter(|found| kinds.contains(&found.extent.kind)) else {
            let reason = format!("cannot free {address:#x}: no live allocation of that kind starts there");
            return Err(Status::InvalidValue.because(reason));
        };
        self.used -= allocation.extent.len;
        self.allocations.remove(&address);
        Ok(())
    }

    /// The allocation that holds this byte.
    pub(crate) fn holding(&self, address: u64) -> Option<Extent> {
        let extent = self.allocations.range(..=address).next_back()?.1.extent;
        extent.pointer(address, 1).map(|_| extent)
    }

    /// The allocation that holds all of `len` bytes at `address`, and the host's pointer to them.
    pub(crate) fn locate(&self, address: u64, len: usize) -> Result<(Extent, *mut u8), Failure> {
        let found = self.holding(address).and_then(|extent| Some((extent, extent.pointer(address, len)?)));
        found.ok_or_else(|| Status::IllegalAddress.because(self.explain(address, len)))
    }

    pub(crate) fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], Failure> {
        if len == 0 {
            return Ok(&mut []);
        }
        let (_, pointer) = self.locate(address, len)?;
        // SAFETY: `locate` checked the bounds, and the slice borrows the heap, which owns the bytes.
        Ok(unsafe { std::slice::from_raw_parts_mut(pointer, len) })
    }

    fn explain(&self, address: u64, len: usize) -> String {
        let was_allocated = (FIRST_ADDRESS..NEXT_ADDRESS.load(Ordering::Relaxed)).contains(&address);
        let slot = address / SPACING * SPACING;
        match was_allocated.then(|| self.allocations.range(slot..slot + SPACING).next()) {
            Some(Some((start, allocation))) => format!(
                "out of bounds: {len} bytes at offset {} of a global allocation of {} bytes",
                address.wrapping_sub(*start) as i64,
                allocation.extent.len
            ),
            Some(None) => format!("use after free: {address:#x} was freed, or belongs to another context"),
            None => format!("out of bounds: no allocation holds {len} bytes at {address:#x}"),
        }
    }
}
