//! Prefix sums. The first extent counts the lines, and the last is their length.

use crate::{GPU_GROUP, Grid, MOST_LANES, Problem, Schedule};

/// A thread goes along each line.
#[derive(Debug)]
pub struct SerialScan;

impl Schedule for SerialScan {
    fn grid(&self, &Problem { extents: [lines, .., len], .. }: &Problem) -> Option<Grid> {
        Some(Grid::whole(lines, len))
    }
}

/// On the CPU, a vector goes along each line of a batch.
#[derive(Debug)]
pub struct SimdScan;

impl Schedule for SimdScan {
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[3] >= MOST_LANES.into()
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        let [lines, .., len] = problem.extents;
        Some(Grid::whole(lines, len).batched(problem, problem.work(lines, len)))
    }
}

/// On a GPU, a group goes along each line.
#[derive(Debug)]
pub struct GroupScan;

impl Schedule for GroupScan {
    fn pays(&self, problem: &Problem) -> bool {
        problem.extents[3] >= GPU_GROUP.into()
    }

    fn grid(&self, problem: &Problem) -> Option<Grid> {
        SerialScan.grid(problem)
    }
}
