//! The state spaces that a running kernel sees. Every access is checked against the one variable or allocation that
//! its address belongs to.

use super::{Counters, Fault, Kernel, PIECE, Position, Row, Shape, Warpgroups, Write, lanes};
use crate::POISON;
use crate::heap::{Extent, Heap, Kind};
use crate::ptx::Space;
use crate::status::Status;

/// Each variable of a frame has a range of addresses of this many bits to itself.
const VARIABLE_BITS: u32 = 20;
const WINDOW_BITS: u32 = 56;

/// Where a space lies among the generic addresses.
pub(crate) fn window(space: Space) -> u64 {
    match space {
        Space::Generic | Space::Global | Space::Const => 0,
        Space::Shared => 1 << WINDOW_BITS,
        Space::Local => 2 << WINDOW_BITS,
        Space::Param => 3 << WINDOW_BITS,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Load,
    Store,
    Atomic,
}

/// The layout of the parameters, the shared memory or a thread's local memory.
#[derive(Clone, Default)]
pub(crate) struct Frame {
    pub(crate) size: usize,
    pub(crate) variables: Vec<Placed>,
}

#[derive(Clone)]
pub(crate) struct Placed {
    name: String,
    address: u64,
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

impl Placed {
    /// Its address, and its part of the frame's memory.
    fn within<'m>(&self, memory: &'m mut [u8]) -> (u64, &'m mut [u8]) {
        (self.address, &mut memory[self.offset..self.offset + self.len])
    }
}

impl Frame {
    /// Adds a variable and gives its address. Addresses lie far apart, but agree with offsets in their low bits, which
    /// decide alignment and banks, and are all that a matrix descriptor holds.
    pub(crate) fn place(&mut self, name: &str, len: usize, alignment: usize) -> Result<u64, String> {
        let offset = self.size.next_multiple_of(alignment);
        self.size = offset.saturating_add(len);
        if self.size >= 1 << VARIABLE_BITS {
            return Err(format!("`{name}` is too large for its state space"));
        }
        let address = ((self.variables.len() as u64 + 1) << VARIABLE_BITS) + offset as u64;
        self.variables.push(Placed { name: name.into(), address, offset, len });
        Ok(address)
    }

    /// Moves the first variable, which is empty, to this offset, and gives its address.
    pub(crate) fn move_first(&mut self, offset: usize) -> u64 {
        let first = &mut self.variables[0];
        (first.address, first.offset) = ((1 << VARIABLE_BITS) + offset as u64, offset);
        first.address
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.variables.iter().find(|variable| variable.name == name).map(|variable| variable.address)
    }

    #[inline]
    fn variable(&self, address: u64) -> Option<&Placed> {
        self.variables.get(((address >> VARIABLE_BITS) as usize).wrapping_sub(1))
    }

    #[inline]
    fn offset(&self, address: u64, len: usize) -> Option<usize> {
        let variable = self.variable(address)?;
        let within = address.wrapping_sub(variable.address) as usize;
        (within < variable.len && len <= variable.len - within).then(|| variable.offset + within)
    }

    #[cold]
    fn out_of_bounds(&self, space: Space, address: u64, len: usize, lane: usize) -> Box<Fault> {
        let space = format!("{space:?}").to_lowercase();
        let reason = match self.variables.iter().min_by_key(|variable| variable.address.abs_diff(address)) {
            Some(nearest) => format!(
                "out of bounds: {len} bytes at offset {} of {space} `{}`, which has {} bytes",
                address.wrapping_sub(nearest.address) as i64,
                nearest.name,
                nearest.len
            ),
            None => format!("out of bounds: the kernel has no {space} memory"),
        };
        Fault::new(lane, Status::IllegalAddress, reason)
    }
}

pub(crate) struct Spaces<'a> {
    kernel: &'a Kernel,
    heap: &'a mut Heap,
    /// The allocation of the last global access, which the next lane nearly always wants too.
    recent: Extent,
    shared_frame: Frame,
    shared: Vec<u8>,
    parameters: Vec<u8>,
    counters: Option<&'a mut Counters>,
    /// Empty unless the kernel has any.
    pub(crate) warpgroups: Warpgroups,
}

impl<'a> Spaces<'a> {
    pub(super) fn new(
        kernel: &'a Kernel,
        shape: Shape,
        parameters: Vec<u8>,
        heap: &'a mut Heap,
        counters: Option<&'a mut Counters>,
    ) -> Self {
        let mut shared_frame = kernel.shared.clone();
        shared_frame.variables[0].len = shape.dynamic_shared as usize;
        let shared = vec![POISON; kernel.shared.size + shape.dynamic_shared as usize];
        let (bytes, threads) = if kernel.has_warpgroups { (shared.len(), shape.threads()) } else { (0, 0) };
        let warpgroups = Warpgroups::new(bytes, threads as usize);
        Self { kernel, heap, recent: Extent::EMPTY, shared_frame, shared, parameters, counters, warpgroups }
    }

    pub(super) fn start_group(&mut self) {
        self.shared.fill(POISON);
        self.warpgroups.start_group();
    }

    /// The space that a possibly generic address lies in, and its address there.
    #[inline]
    pub(crate) fn resolve(space: Space, address: u64) -> (Space, u64) {
        let space = match (space, address >> WINDOW_BITS) {
            (Space::Generic, 1) => Space::Shared,
            (Space::Generic, 2) => Space::Local,
            (Space::Generic, 3) => Space::Param,
            (Space::Generic, _) => Space::Global,
            _ => return (space, address),
        };
        (space, address - window(space))
    }

    /// Checks a whole warp's accesses at once, in the usual case that all are aligned and lie in one variable or
    /// allocation. Gives its bytes and each lane's offset, which for an inactive lane is that of an active one.
    #[inline(always)]
    pub(crate) fn together(
        &mut self,
        space: Space,
        addresses: &Row,
        len: usize,
        access: Access,
        active: u32,
    ) -> Option<(&mut [u8], Row)> {
        let first = addresses[lanes(active).next()?];
        let (space, within) = Self::resolve(space, first);
        let (start, bytes) = match space {
            Space::Generic | Space::Global | Space::Const => {
                self.global(first, len, access, 0).ok()?;
                let Extent { address, len, .. } = self.recent;
                (address, self.global(address, len, access, 0).ok()?)
            }
            Space::Shared => self.shared_frame.variable(within)?.within(&mut self.shared),
            Space::Param if access == Access::Load => {
                self.kernel.parameters.variable(within)?.within(&mut self.parameters)
            }
            Space::Param | Space::Local => return None,
        };
        let (start, last) = (start + (first - within), bytes.len().checked_sub(len)? as u64);
        let mut offsets = *addresses;
        lanes(!active).for_each(|lane| offsets[lane] = first);
        // An offset outside `0..=last` sets the top bit of itself or of its distance from `last`.
        let (mut outside, mut low_bits) = (0, 0);
        for offset in &mut offsets {
            low_bits |= *offset;
            *offset = offset.wrapping_sub(start);
            outside |= *offset | last.wrapping_sub(*offset);
        }
        (outside >> 63 == 0 && low_bits & (len as u64 - 1) == 0).then_some((bytes, offsets))
    }

    /// The `len` bytes that one lane accesses, where `len` is a power of two. `local` is the warp's local memory.
    #[inline(always)]
    pub(crate) fn aligned<'b>(
        &'b mut self,
        local: &'b mut [u8],
        (space, address): (Space, u64),
        len: usize,
        access: Access,
        lane: usize,
    ) -> Result<&'b mut [u8], Box<Fault>> {
        Self::check_alignment(address, len, lane)?;
        self.bytes(local, (space, address), len, access, lane)
    }

    #[inline(always)]
    pub(crate) fn check_alignment(address: u64, len: usize, lane: usize) -> Result<(), Box<Fault>> {
        if address & (len as u64 - 1) == 0 { Ok(()) } else { Err(misaligned(address, len, lane)) }
    }

    #[inline(always)]
    pub(crate) fn bytes<'b>(
        &'b mut self,
        local: &'b mut [u8],
        (space, address): (Space, u64),
        len: usize,
        access: Access,
        lane: usize,
    ) -> Result<&'b mut [u8], Box<Fault>> {
        let (space, address) = Self::resolve(space, address);
        let (frame, memory) = match space {
            Space::Generic | Space::Global | Space::Const => return self.global(address, len, access, lane),
            Space::Shared => (&self.shared_frame, &mut self.shared[..]),
            Space::Local => (&self.kernel.local, &mut local[lane * self.kernel.local.size..]),
            Space::Param if access == Access::Load => (&self.kernel.parameters, &mut self.parameters[..]),
            Space::Param => return Err(read_only(lane)),
        };
        let offset = frame.offset(address, len).ok_or_else(|| frame.out_of_bounds(space, address, len, lane))?;
        Ok(&mut memory[offset..offset + len])
    }

    #[inline(always)]
    fn global(&mut self, address: u64, len: usize, access: Access, lane: usize) -> Result<&mut [u8], Box<Fault>> {
        let pointer = match self.recent.pointer(address, len) {
            Some(pointer) => pointer,
            None => self.look_up(address, len, lane)?,
        };
        if access != Access::Load && self.recent.kind == Kind::Constant {
            return Err(read_only(lane));
        }
        // SAFETY: the extent checked the bounds. It is live, and the slice is the only one, because `self` holds the
        // heap exclusively and the slice borrows `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(pointer, len) })
    }

    #[inline(never)]
    fn look_up(&mut self, address: u64, len: usize, lane: usize) -> Result<*mut u8, Box<Fault>> {
        let (extent, pointer) = self.heap.locate(address, len).map_err(|failure| Box::new(Fault { lane, failure }))?;
        self.recent = extent;
        Ok(pointer)
    }

    pub(crate) fn shared(&self) -> &[u8] {
        &self.shared
    }

    /// Checks that the pieces from one offset in shared memory to another lie in one variable.
    pub(crate) fn check_factor(&self, first: usize, last: usize) -> Result<(), Box<Fault>> {
        let frame = &self.shared_frame;
        let begun = frame.variables.iter().filter(|variable| variable.offset <= first);
        let home = begun.max_by_key(|variable| (variable.len > 0, variable.offset)).unwrap_or(&frame.variables[0]);
        let address = home.address - home.offset as u64 + last as u64;
        if last + PIECE <= home.offset + home.len {
            return Ok(());
        }
        Err(frame.out_of_bounds(Space::Shared, address, PIECE, 0))
    }

    /// Notes the writes that these lanes are about to make, for `wgmma`. Those out of bounds fail when they are made.
    #[inline]
    pub(crate) fn note_writes(
        &mut self,
        at: &Position,
        space: Space,
        addresses: impl IntoIterator<Item = (usize, u64)>,
        len: usize,
        write: Write,
    ) -> Result<(), Box<Fault>> {
        if !self.kernel.has_warpgroups {
            return Ok(());
        }
        for (lane, address) in addresses {
            if let (Space::Shared, address) = Self::resolve(space, address)
                && let Some(offset) = self.shared_frame.offset(address, len)
            {
                self.warpgroups.write(at, lane, offset..offset + len, write)?;
            }
        }
        Ok(())
    }

    /// Notes one warp's part in a `wgmma`, if a test is counting.
    pub(crate) fn count_product(&mut self) {
        self.counters.iter_mut().for_each(|counters| counters.shared_requests += 1);
    }

    /// Notes one request of a warp, if a test is counting.
    pub(crate) fn count(&mut self, space: Space, addresses: &Row, len: usize, access: Access, active: u32) {
        let Some(counters) = &mut self.counters else { return };
        let within = |wanted: Space| {
            let resolved = lanes(active).map(|lane| (lane, Self::resolve(space, addresses[lane])));
            resolved.filter(|(_, (space, _))| *space == wanted).map(|(lane, (_, address))| (lane, address)).collect()
        };
        counters.global_request(within(Space::Global), access);
        counters.shared_request(within(Space::Shared), len);
    }
}

#[cold]
fn misaligned(address: u64, len: usize, lane: usize) -> Box<Fault> {
    Fault::new(lane, Status::MisalignedAddress, format!("misaligned access: {len} bytes at {address:#x}"))
}

#[cold]
fn read_only(lane: usize) -> Box<Fault> {
    Fault::new(lane, Status::IllegalAddress, "a write to read-only memory".into())
}
