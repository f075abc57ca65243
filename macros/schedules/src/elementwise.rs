//! Schedules in which neighbouring threads have neighbouring outputs: element-wise work, and reductions along an outer axis.

use crate::grid::whole_vectors;
use crate::{Grid, MOST_LANES, Problem, Schedule};

/// The longest strip whose accumulators a group on the CPU can hold. One pass reads memory best in such.
pub const LONGEST_STRIP: u32 = 4096;
/// The longest strip that is flat, or is read more than once.
pub const SHORT_STRIP: u32 = 1024;
/// The longest line of which a flat strip has several. It has enough of them to fill whole vectors.
pub const SHORT_LINE: u32 = SHORT_STRIP / MOST_LANES;

/// On the CPU, a group takes strips of the last axis, each `width` long. The extents are the outer axes of the outputs,
/// their last axis, and the reduction.
#[derive(Debug)]
pub struct Strips;

impl Schedule for Strips {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let (Problem { variant, extents: [outer, inner, len, _], .. }, short) = (*problem, u64::from(SHORT_STRIP));
        let (rows, reduces) = (outer * inner, variant.passes > 0);
        let (filling, shortest) = match outer {
            // The second row of a matmul finds a split of the other factor still in the cache.
            2 if inner >= short && variant.has_one_pass() => (256, ((1 << 18) / inner).max(64)),
            _ => (32 / rows.div_ceil(16), ((1 << 17) / rows).max(512)),
        };
        let (grid, work) = (Grid::split(problem, [rows, len], filling, [shortest, 1 << 15]), problem.work(rows, len));
        let longest = if variant.has_one_pass() { LONGEST_STRIP.into() } else { short };
        let (lines, groups) = (outer * grid.tuning.splits, problem.cpu_groups(work));
        let mut strips = if reduces { inner.div_ceil(longest) } else { 1 };
        if lines < groups {
            // A reduction reads memory best in long strips, so it gets only as many as there are threads.
            let wanted = if reduces { problem.cpu_threads() } else { groups };
            strips = strips.next_multiple_of(wanted.div_ceil(lines));
        }
        let width = whole_vectors(inner.div_ceil(strips)).min(inner);
        Some(grid.with_width(width).with_items(outer * inner.div_ceil(width)).batched(problem, work))
    }
}

/// On the CPU, the lanes run on across the ends of a short last axis. The extents are the batches, the axes between the
/// lines and the tail, the lines, and the tail. A reduction is over the last two. A strip has `width` of the second.
#[derive(Debug)]
pub struct FlatStrips {
    pub has_tail: bool,
}

impl Schedule for FlatStrips {
    /// There must be enough work to pay for its tables. Making one costs about as much as four lines do.
    fn pays(&self, &Problem { extents: [_, middle, lines, tail], .. }: &Problem) -> bool {
        let is_narrow = if self.has_tail { tail <= 4 * lines + 4 } else { lines >= 256 };
        is_narrow && middle.saturating_mul(lines).saturating_mul(tail) >= SHORT_STRIP.into()
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let ([batches, middle, lines, tail], reduces) = (problem.extents, problem.variant.passes > 0);
        if lines == 0 || tail == 0 {
            return None;
        }
        let (rows, is_short) = (batches * middle, middle * tail <= SHORT_LINE.into());
        let (filling, lengths) = match is_short {
            // A strip has at least sixteen accumulators for each row, and each later pass combines the splits of all.
            true => (8 * middle / rows, [(1 << 17) / (middle * tail), 1 << 19]),
            false => (32 / rows.saturating_mul(tail).div_ceil(16), [512, 1 << 15]),
        };
        let mut grid = Grid::split(problem, [rows, lines], filling, lengths);
        let work = problem.work(rows, lines).saturating_mul(tail);
        let (groups, most, lanes) = (problem.cpu_groups(work), u64::from(SHORT_STRIP) / tail, u64::from(MOST_LANES));
        let mut strips = middle.div_ceil(if most >= lanes { most / lanes * lanes } else { most });
        if reduces && !is_short && batches * grid.tuning.splits < groups {
            strips = strips.next_multiple_of(problem.cpu_threads().div_ceil(batches * grid.tuning.splits));
        }
        // A short line must stay whole.
        let width = if is_short { middle } else { whole_vectors(middle.div_ceil(strips)).min(most).min(middle) };
        let items = batches * middle.div_ceil(width);
        if !reduces {
            // Each split makes its tables again, so there are only as many as the threads need.
            let splits = groups.min(2 * problem.cpu_threads()).div_ceil(items);
            grid = Grid::in_chunks(rows, lines, whole_vectors(lines.div_ceil(splits)).min(lines));
        }
        Some(grid.with_width(width).with_items(items).batched(problem, work))
    }
}

/// On a GPU, a thread has so many neighbouring outputs to itself. The extents are those of [`Strips`].
#[derive(Debug)]
pub struct ThreadPerOutput {
    pub width: u32,
}

impl Schedule for ThreadPerOutput {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [outer, inner, len, _] = problem.extents;
        let rows = outer * inner;
        // Each thread of a later pass combines all the splits, so there are no more than their length.
        let filling = if len >= 1024 { ((1 << 16) / rows).min(len.isqrt()) } else { 1 };
        let grid = Grid::split(problem, [rows, len], filling, [32, 1 << 15]);
        problem.has_vectors(self.width, inner).then(|| grid.with_items(rows / u64::from(self.width)))
    }
}
