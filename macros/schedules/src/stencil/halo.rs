//! Picks how many windows a thread takes on a GPU, where it keeps their tile of the input and its halo in registers.
//!
//! The tuning's `batch` is the lines of results that a thread takes, and its `chunk` the room for one tile.

use super::{MAX_SIDE, can_unroll};
use crate::grid::{MAX_PARTIALS, volume};
use crate::{Grid, Problem, Schedule};

/// The most lines of results that a thread takes, and of input unless one line of results needs more.
const MAX_STACK: u64 = 8;
const MAX_LINES: u64 = 10;
/// The most numbers in a thread's tiles, together with a weight for each tap.
const MAX_KEPT: u64 = 120;
/// Below this length, no id that has wrapped below zero is in bounds after a division.
const LONGEST: u64 = 1 << 26;

/// Reduces each window.
#[derive(Debug)]
pub struct HaloStencil(pub Windows);

impl Schedule for HaloStencil {
    fn results(&self, extents: [u64; 4]) -> u64 {
        volume(extents)
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        self.0.grid(problem, self.0.steps(problem)?, problem.extents[3])
    }
}

/// Keeps the taps, and sums over the windows. The last extent counts the results. Each group leaves one split of each
/// sum of its channel.
#[derive(Debug)]
pub struct HaloFilterGradient(pub Windows);

impl Schedule for HaloFilterGradient {
    fn results(&self, extents: [u64; 4]) -> u64 {
        extents[3]
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let (steps, results) = (self.0.steps(problem)?, problem.extents[3]);
        let taps = steps[0].taps * steps[1].taps;
        let grid = self.0.grid(problem, steps, taps)?;
        let fits = grid.items.saturating_mul(results) <= MAX_PARTIALS;
        fits.then(|| Grid { rows: results, items: results / taps, ..grid.with_splits(grid.items) })
    }
}

/// How a stage's windows move, and what a thread keeps for them.
#[derive(Debug)]
pub struct Windows {
    /// The numbers of a vector.
    pub width: u32,
    /// The tensors that the windows move over, and those that have a number for each window.
    pub tensors: [u32; 2],
    /// Down and across.
    pub axes: [WindowAxis; 2],
}

#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    /// The stride, the dilation, the taps, and the length of the line that they read.
    pub numbers: [Number; 4],
    /// Positions are divided by the stride, as in a gradient.
    pub divides: bool,
}

/// A number of a graph, which may be among the scalars of a launch.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Literal(u32),
    Scalar(u16),
}

impl Windows {
    /// The threads of a group.
    pub const THREADS: u32 = 128;

    fn steps(&self, problem: &Problem) -> Option<[Steps; 2]> {
        Some([Steps::of(self.axes[0], problem.scalars)?, Steps::of(self.axes[1], problem.scalars)?])
    }

    /// A thread takes a run of neighbouring windows in each of a stack of lines.
    fn grid(&self, problem: &Problem, [down, across]: [Steps; 2], taps: u64) -> Option<Grid> {
        let ([outer, height, len, _], width) = (problem.extents, u64::from(self.width));
        let (run, vector) = (if across.factor.is_multiple_of(2) { width / 2 } else { width }, width / across.divisor);
        let is_small = can_unroll(problem, taps) && height.max(len) <= LONGEST && !problem.extents.contains(&0);
        let is_whole = across.divisor <= 2 && len.is_multiple_of(run) && across.line.is_multiple_of(vector);
        if !(is_small && is_whole && problem.is_aligned && problem.gpu.has_subgroups) {
            return None;
        }
        let (span, [windowed, plain]) = (run * across.factor / across.divisor, self.tensors.map(u64::from));
        let fits = |&stack: &u64| {
            let kept = windowed * down.cover(stack) * across.cover(run).max(span) + plain * stack * run;
            kept + taps <= MAX_KEPT && (stack == 1 || down.cover(stack) <= MAX_LINES)
        };
        // Finding its place costs a thread about as much as one more line.
        let work = |&stack: &u64| height.div_ceil(stack) * (down.cover(stack) + 1);
        let stack = (1..=MAX_STACK).filter(|stack| stack.is_multiple_of(down.divisor)).filter(fits).min_by_key(work)?;
        let threads = outer.saturating_mul(height.div_ceil(stack)).saturating_mul(len / run);
        // The thread's own vectors start up to one of them into a line of its tile.
        let room = (down.cover(stack) * across.cover(run).max(span + vector - 1)).max(stack * run);
        let mut grid = Grid::whole(threads.div_ceil(Self::THREADS.into()), room);
        grid.tuning.batch = stack;
        Some(grid)
    }
}

/// A [`WindowAxis`] for one launch.
struct Steps {
    factor: u64,
    divisor: u64,
    taps: u64,
    /// From the first tap to the last.
    reach: u64,
    line: u64,
}

impl Steps {
    fn of(axis: WindowAxis, scalars: &[u64]) -> Option<Steps> {
        let [stride, dilation, taps, line] = axis.numbers.map(|number| match number {
            Number::Literal(literal) => literal.into(),
            Number::Scalar(at) => scalars[usize::from(at)],
        });
        let is_small = [stride, dilation, taps].iter().all(|number| (1..=MAX_SIDE.into()).contains(number));
        let (factor, divisor) = if axis.divides { (1, stride) } else { (stride, 1) };
        (is_small && line <= LONGEST).then(|| Steps { factor, divisor, taps, reach: (taps - 1) * dilation, line })
    }

    /// The most ids that so many neighbouring results read.
    fn cover(&self, results: u64) -> u64 {
        ((results - 1) * self.factor + self.reach) / self.divisor + 1
    }
}
