//! Scatters that add, as the gradient of a gather does. One that replaces is element-wise work.

pub(super) mod cpu_strips;
pub(super) mod gpu_atomic;
pub(super) mod serial;

use crate::graph::plan::Kind;
use crate::graph::schedule::emit::Job;
use crate::graph::tensor::{Dim, Node, Op};

/// The scatter, and the dimension that its ids pick from.
fn scatter_of(Job { graph, stage, .. }: Job) -> (Node, Dim) {
    let Kind::Scatter(node) = stage.kind else { unreachable!("the stage is a scatter") };
    let Op::Scatter(dim, _) = graph[node].op else { unreachable!("the stage's node is a scatter") };
    (node, dim)
}
