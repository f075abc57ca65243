//! Finds the stages whose innermost axis may be too short to fill vectors. A variant is in every build of its stage, so
//! only these get the variants for short axes.

use kernova_schedules::elementwise::SHORT_LINE;

use super::{Axis, Job, split_axes};
use crate::graph::plan::{Footprint, Kind, Order};
use crate::graph::tensor::Dim;

/// A stage whose large tensors can be seen as `[batch, line, middle, tail]`. A reduction is over the line and the tail.
pub(crate) struct Flattening {
    pub batch: Vec<Axis>,
    pub line: Axis,
    pub middle: Vec<Axis>,
    pub tail: Axis,
}

impl Flattening {
    /// Nothing, if no tensor has its numbers in this order, or if the innermost axis is known to be long.
    pub fn of(job: Job, footprint: &Footprint, order: &Order) -> Option<Flattening> {
        let (dims, over) = (footprint.axes(&order.dims), footprint.axes(&order.over));
        let (outer, last) = (split_axes(&dims).0, dims.last()?.clone());
        let along = |line: &Axis, tail| Flattening {
            batch: outer.to_vec(),
            line: line.clone(),
            middle: vec![last.clone()],
            tail,
        };
        let flattening = match (job.stage.kind, &over[..], order.along_rows) {
            (Kind::Map, [], _) => {
                let (line, middle) = outer.split_first()?;
                Flattening { batch: Vec::new(), line: line.clone(), middle: middle.to_vec(), tail: last.clone() }
            }
            (Kind::Reduce, [line], false) => along(line, Vec::new()),
            (Kind::Reduce, [line, tail], true) => along(line, tail.clone()),
            _ => return None,
        };
        let (innermost, is_whole) = (flattening.innermost(), footprint.end_with(&flattening.line, &flattening.dims()));
        let is_long = job.graph.fixed_count(innermost).is_some_and(|count| count > SHORT_LINE);
        (!is_long && !has_window(footprint, innermost) && is_whole.contains(&true)).then_some(flattening)
    }

    pub fn innermost(&self) -> &[Dim] {
        if self.tail.is_empty() { &self.middle[0] } else { &self.tail }
    }

    pub fn dims(&self) -> Vec<Dim> {
        [&self.line[..], &self.middle.concat(), &self.tail].concat()
    }
}

/// Stencils have schedules of their own.
pub(crate) fn has_window(footprint: &Footprint, dims: &[Dim]) -> bool {
    dims.iter().any(|&dim| footprint.has_window_along(dim))
}
