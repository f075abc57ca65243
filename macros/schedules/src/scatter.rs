//! Scatters that add. Unless a schedule says otherwise, the first extent counts the threads.

use crate::grid::whole_vectors;
use crate::{Grid, Problem, Schedule};

const SHORTEST_STRIP: u64 = 512;

/// On the CPU, a group adds all that lands in a strip of `width` of the output's last axis, at `batch` positions along its
/// other axes. The extents are those axes, the last, one, and the values for each element of them.
#[derive(Debug)]
pub struct StripScatter;

impl Schedule for StripScatter {
    /// Cores fetch beyond their own strip, and so take lines from each other. So strips are few and long.
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [lines, len, _, count] = problem.extents;
        let groups = problem.cpu_groups(problem.work(lines * len, count));
        let strips = if groups > lines {
            groups.min(problem.cpu_threads()).div_ceil(lines).min(len.div_ceil(SHORTEST_STRIP))
        } else {
            1
        };
        Some(Grid::of_tiles([1, lines, len, 1], [lines.div_ceil(groups), whole_vectors(len.div_ceil(strips)).min(len)]))
    }
}

/// A thread adds all that lands in its own line of the output. The last extent counts those values.
#[derive(Debug)]
pub struct SerialScatter;

impl Schedule for SerialScatter {
    fn grid(&self, &Problem { extents: [lines, .., len], .. }: &Problem) -> Option<Grid> {
        Some(Grid::whole(lines, len))
    }
}

/// On a GPU, a thread adds one value with an atomic.
#[derive(Debug)]
pub struct AtomicScatter;

impl Schedule for AtomicScatter {
    fn grid(&self, problem: &Problem) -> Option<Grid> {
        Some(Grid::whole(problem.extents[0], 1))
    }
}
