//! Scatters that add. The first extent counts the threads.

use crate::{Grid, Problem, Schedule};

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
