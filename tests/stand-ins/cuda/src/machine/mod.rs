//! Runs decoded kernels: one group after another, and in a group one warp at a time, up to its next barrier.
//!
//! A run is deterministic. A warp gets as far ahead of the others as it may, so a missing barrier shows.

mod counters;
mod kernel;
mod spaces;
mod warp;
mod warpgroup;

pub(crate) use counters::Counters;
pub(crate) use kernel::{ALL_LANES, Effect, Kernel, Members, Op, Reduction, Register, Row, Special, Step, lanes};
pub(crate) use spaces::{Access, Frame, Spaces, window};
pub(crate) use warp::{PendingCopy, Warp};
pub(crate) use warpgroup::{PIECE, Warpgroups, Write};

use crate::heap::Heap;
use crate::status::{Failure, Status};
use warp::Stop;

/// A group times out after this many turns of its warps, which together make about 270 million trips round loops.
const MAX_TURNS: u32 = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) dynamic_shared: u32,
}

impl Shape {
    pub(crate) fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }
}

/// Which warp of a launch this is.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) shape: Shape,
    pub(crate) group: [u32; 3],
    pub(crate) warp: u32,
}

impl Position {
    pub(crate) fn thread(&self, lane: u32) -> [u32; 3] {
        let (index, [width, height, _]) = (self.warp * 32 + lane, self.shape.block);
        if index < width { [index, 0, 0] } else { [index % width, index / width % height, index / width / height] }
    }
}

/// What one lane did wrong.
pub(crate) struct Fault {
    lane: usize,
    failure: Failure,
}

impl Fault {
    #[cold]
    pub(crate) fn new(lane: usize, status: Status, reason: String) -> Box<Self> {
        Box::new(Self { lane, failure: status.because(reason) })
    }
}

pub(crate) fn run(
    kernel: &Kernel,
    shape: Shape,
    parameters: Vec<u8>,
    heap: &mut Heap,
    counters: Option<&mut Counters>,
) -> Result<(), Failure> {
    let mut spaces = Spaces::new(kernel, shape, parameters, heap, counters);
    let mut idle = Vec::new();
    for z in 0..shape.grid[2] {
        for y in 0..shape.grid[1] {
            for x in 0..shape.grid[0] {
                run_group(kernel, Position { shape, group: [x, y, z], warp: 0 }, &mut spaces, &mut idle)?;
            }
        }
    }
    Ok(())
}

/// Finished warps go to `idle` for reuse, so a kernel without barriers needs only one set of registers.
fn run_group(kernel: &Kernel, first: Position, spaces: &mut Spaces, idle: &mut Vec<Warp>) -> Result<(), Failure> {
    spaces.start_group();
    let mut unfinished = Vec::new();
    for index in 0..first.shape.threads().div_ceil(32) {
        let mut warp = idle.pop().unwrap_or_else(|| Warp::new(kernel, first));
        warp.start(kernel, Position { warp: index, ..first });
        match warp.run(kernel, spaces)? {
            Stop::Finished => idle.push(warp),
            stop => unfinished.push((warp, stop)),
        }
    }
    let mut turns = 0;
    while !unfinished.is_empty() {
        let looping = unfinished.iter().filter(|(_, stop)| *stop == Stop::Looping);
        turns += looping.clone().count() as u32;
        match looping.clone().next() {
            Some((warp, _)) if turns > MAX_TURNS => {
                return Err(warp.blame(kernel, Status::LaunchTimeout, "this loop does not seem to end".into()));
            }
            Some(_) => {}
            None => pass_barrier(kernel, first.shape.threads(), &mut unfinished)?,
        }
        for (warp, stop) in &mut unfinished {
            *stop = warp.run(kernel, spaces)?;
        }
        idle.extend(unfinished.extract_if(.., |(_, stop)| *stop == Stop::Finished).map(|(warp, _)| warp));
    }
    Ok(())
}

/// Every warp waits at a barrier. Hardware forgives threads that have exited or wait at another one; this does not.
fn pass_barrier(kernel: &Kernel, threads: u32, warps: &mut [(Warp, Stop)]) -> Result<(), Failure> {
    let step = warps[0].0.first_step();
    let arrived: u32 = warps.iter().map(|(warp, _)| warp.lanes_at(step).count_ones()).sum();
    if arrived != threads {
        let reason = format!("divergent barrier: only {arrived} of the group's {threads} threads reach it");
        return Err(warps[0].0.blame(kernel, Status::LaunchFailed, reason));
    }
    if let Op::Barrier(Some(Reduction { result, predicate, combine })) = kernel.steps[step].op {
        let votes = warps.iter().map(|(warp, _)| (warp.true_lanes(predicate) & warp.lanes_at(step)).count_ones());
        let value = combine(votes.sum(), threads);
        warps.iter_mut().for_each(|(warp, _)| warp.registers[result] = [value; 32]);
    }
    warps.iter_mut().for_each(|(warp, _)| warp.leave_barrier());
    Ok(())
}
