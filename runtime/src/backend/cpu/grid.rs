//! The two orders in which workers walk a grid, a vector of threads at a time.
//!
//! A vector holds consecutive threads along x, so y and z are the same in all its lanes. The last
//! vector of a row may be partial.

use std::marker::PhantomData;

use kernova_macros::inline_in_release;
use kernova_schedules::FRAGMENT_THREADS;

use super::fragment::Subgroup;
use super::lanes::first_lanes;
use super::memory::LINE;
use super::simd::{Mask, Simd};
use super::worker::Worker;
use crate::backend::host::HostBuffer;
use crate::descriptor::Launch;

/// The threads of a row that workers claim as one unit. Every lane count divides it.
const ROW_UNIT: u32 = kernova_schedules::MOST_LANES;

/// A row that is shorter than this gains less from aligned vectors than a second partial one costs.
const SHORTEST_SKEWED: u32 = 1024;

/// The size of a subgroup when there is one lane. Programs may count on four threads or more.
pub(super) const EMULATED_SUBGROUP: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// Along whole rows of the grid, for a kernel that cannot tell where its groups are.
    Rows,
    /// Group by group.
    Groups,
}

/// By how many threads the first unit of each row is short, so that the others start at a cache line of the last buffer,
/// if that has a number for each thread. A `Vec` is aligned to 16 bytes only, and vectors that straddle lines are slow.
pub(super) fn skew(launch: &Launch<'_>, buffers: &[HostBuffer]) -> u32 {
    let [width, height, depth] = launch.threads;
    let Some(last) = buffers.last().filter(|_| (SHORTEST_SKEWED..=u32::MAX - ROW_UNIT).contains(&width)) else {
        return 0;
    };
    let size = [width, height, depth].iter().fold(last.bytes, |bytes, &threads| bytes / threads.max(1) as usize);
    (last.address.addr() % LINE).checked_div(size).map_or(0, |before| before as u32 % ROW_UNIT)
}

/// How many pieces of work a launch has.
pub(super) fn units(walk: Walk, launch: &Launch<'_>, skew: u32) -> u32 {
    let [x, y, z] = match (walk, launch.threads) {
        (Walk::Rows, [width, height, depth]) => [(width + skew).div_ceil(ROW_UNIT), height, depth],
        (Walk::Groups, _) => launch.groups,
    };
    x * y * z
}

/// The position of item `index` in a box, x fastest.
pub(super) fn position(index: u32, [width, height, depth]: [u32; 3]) -> [u32; 3] {
    if (height, depth) == (1, 1) {
        [index, 0, 0]
    } else {
        [index % width, index / width % height, index / width / height]
    }
}

#[inline_in_release]
pub(super) fn flat([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> u32 {
    (z * height + y) * width + x
}

impl Worker<'_> {
    /// The first thread of the next chunk of a row, and the x at which it ends.
    pub fn next_chunk(&self) -> Option<([u32; 3], u32)> {
        let [width, height, depth] = self.job.launch.threads;
        let skew = self.job.skew;
        let size = [(width + skew).div_ceil(ROW_UNIT), height, depth];
        let units = self.take(|first| match position(first, size)[0] {
            0 if skew > 0 => 1,
            x => size[0] - x,
        })?;
        let [x, y, z] = position(units.start, size);
        let thread = |unit: u32| unit.saturating_mul(ROW_UNIT).saturating_sub(skew).min(width);
        Some(([thread(x), y, z], thread(x + (units.end - units.start))))
    }

    pub fn next_group(&self) -> Option<[u32; 3]> {
        let index = self.take(|_| 1)?.start;
        if let Some(sanitizer) = self.sanitizer {
            sanitizer.start_group();
        }
        Some(position(index, self.job.launch.groups))
    }
}

/// How many vectors a group of this size takes.
#[inline_in_release]
pub fn vector_count<S: Simd>([width, height, depth]: [u32; 3]) -> usize {
    (width.div_ceil(S::LANES as u32) * height * depth) as usize
}

#[inline_in_release]
pub fn subgroup_lanes<S: Simd>() -> u32 {
    if S::LANES == 1 { EMULATED_SUBGROUP } else { S::LANES as u32 }
}

/// The group that a worker is running. Its size is usually a constant, which the optimiser follows.
pub struct Group<'a, S> {
    worker: &'a Worker<'a>,
    /// The position of its first thread in the grid.
    origin: [u32; 3],
    size: [u32; 3],
    /// The part of it that is in the grid.
    extent: [u32; 3],
    simd: PhantomData<S>,
}

/// One vector of a group.
#[derive(Clone, Copy)]
pub struct Place<M> {
    /// Counts the group's vectors.
    pub index: usize,
    pub mask: M,
    /// These three are of the first lane.
    pub local: [u32; 3],
    pub global: [u32; 3],
    /// Counts the group's threads.
    pub thread: u32,
}

#[inline_in_release]
impl<'a, S: Simd> Group<'a, S> {
    pub fn new(worker: &'a Worker<'a>, id: [u32; 3], size: [u32; 3]) -> Self {
        let origin = [id[0] * size[0], id[1] * size[1], id[2] * size[2]];
        Group { worker, origin, size, extent: size, simd: PhantomData }
    }

    /// Leaves out the threads past the end of the grid.
    pub fn clipped(mut self) -> Self {
        for (axis, extent) in self.extent.iter_mut().enumerate() {
            *extent = (*extent).min(self.worker.job.launch.threads[axis] - self.origin[axis]);
        }
        self
    }

    pub(super) fn threads(&self) -> usize {
        (self.size[0] * self.size[1] * self.size[2]) as usize
    }

    pub fn vectors(&self) -> Vectors<'_, S> {
        Vectors { group: self, index: 0, local: [0; 3] }
    }

    /// In a kernel with fragments.
    pub fn subgroups(&self) -> impl Iterator<Item = Subgroup<S>> {
        let (count, origin, size) = (self.threads() as u32 / FRAGMENT_THREADS, self.origin, self.size);
        (0..count).map(move |number| {
            let local = position(number * FRAGMENT_THREADS, size);
            Subgroup { number, count, origin: [0, 1, 2].map(|axis| origin[axis] + local[axis]), simd: PhantomData }
        })
    }

    /// Each chunk between barriers runs for all vectors in turn, so only the sanitizer cares.
    pub fn barrier(&self) {
        if const { S::LANES == 1 }
            && let Some(sanitizer) = self.worker.sanitizer
        {
            sanitizer.barrier();
        }
    }
}

/// The vectors of a group, x fastest.
pub struct Vectors<'a, S> {
    group: &'a Group<'a, S>,
    index: usize,
    local: [u32; 3],
}

#[inline_in_release]
impl<S: Simd> Iterator for Vectors<'_, S> {
    type Item = Place<S::Mask>;

    fn next(&mut self) -> Option<Place<S::Mask>> {
        let Group { worker, origin, size, extent: [width, height, depth], .. } = *self.group;
        let (lanes, index, local @ [x, y, z]) = (S::LANES as u32, self.index, self.local);
        let is_row = height == 1 && depth == 1;
        if if is_row { x >= width } else { z == depth } {
            return None;
        }
        self.index += 1;
        self.local = match () {
            () if is_row || x + lanes < width => [x + lanes, y, z],
            () if y + 1 < height => [0, y + 1, z],
            () => [0, 0, z + 1],
        };
        let global = [origin[0] + x, origin[1] + y, origin[2] + z];
        if const { S::LANES == 1 }
            && let Some(sanitizer) = worker.sanitizer
        {
            sanitizer.switch_to(global);
        }
        let mask = if width % lanes == 0 { Mask::ALL } else { first_lanes::<S>(width - x) };
        Some(Place { index, mask, local, global, thread: flat(local, size) })
    }
}
