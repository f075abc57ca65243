//! Fusion: decides which values go through memory, and groups the work between them into stages.
//!
//! Any node can be computed at any position from the nodes before it, so element-wise work is by
//! default repeated in each stage that uses it. Only *roots* belong to a stage: reductions, results,
//! effects, and the shared values that the cost model finds cheaper to store than to repeat.

mod attention;
mod cone;
mod explain;
mod group;
mod layout;
mod saving;
mod sharing;
mod storage;

pub(crate) use attention::{Attention, Inner, Mask, Side};
pub(crate) use explain::{explain, over_limit};
pub(crate) use layout::{Factor, Footprint, Order, Sides};
pub(crate) use saving::split;
pub(crate) use storage::MAX_WRITTEN;

use super::tensor::{Dim, Graph, Node, Op};
use crate::scalar::Prim;

pub(crate) struct Plan {
    pub stages: Vec<Stage>,
    pub slots: Vec<Slot>,
    pub steps: Vec<Step>,
    /// The slot of each result.
    pub results: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Stage {
    pub kind: Kind,
    /// The dimensions that it keeps, and those that it reduces.
    pub dims: Vec<Dim>,
    pub over: Vec<Dim>,
    /// Its roots, each after those that it uses.
    pub members: Vec<Node>,
    /// The nodes that it loads and stores, each with its slot. An entry point has its operands here.
    pub reads: Vec<(Node, usize)>,
    pub writes: Vec<(Node, usize)>,
    /// Why it is no part of an earlier stage.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Map,
    /// Any number of reductions over the same dimensions, and the work around them.
    Reduce,
    Matmul(Node),
    Scan(Node),
    Scatter(Node),
    Entry(Node),
}

/// A tensor of the launcher.
pub(crate) struct Slot {
    pub name: String,
    pub param: Option<usize>,
    pub element: Prim,
    pub axes: Vec<Dim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Allocate { slot: usize, zeroed: bool },
    Copy { from: usize, to: usize },
    Run(usize),
    Free(usize),
}

/// Whether a node is a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Inline,
    /// A root only if it can join a stage that it depends on, which makes it free to store.
    Optional,
    Root,
}

/// Each pass of a stage is compiled in every variant, and one more stage costs little beside so many passes.
const MAX_PASSES: usize = 8;

/// Stages are made as long as they may be only if that is needed to stay within `max_stages`.
pub(crate) fn plan(graph: &Graph, max_stages: usize) -> Plan {
    let plan = plan_with(graph, MAX_PASSES);
    if plan.stages.len() <= max_stages { plan } else { plan_with(graph, usize::MAX) }
}

fn plan_with(graph: &Graph, max_passes: usize) -> Plan {
    let live = graph.live();
    let mut roles = vec![Role::Inline; graph.nodes.len()];
    live.iter().filter(|&&node| graph[node].has_stage).for_each(|node| roles[node.index()] = Role::Root);
    sharing::cut_long_chains(graph, &live, &mut roles);
    let mut groups = group::group(graph, &live, &mut roles, max_passes);
    // What is worth storing depends on the stages, and the stages on what is stored.
    let rules = [sharing::store_shared_work, sharing::store_finished_reductions, sharing::store_terms_of_rows];
    if rules.map(|store| store(graph, &live, &groups, &mut roles)).contains(&true) {
        groups = group::group(graph, &live, &mut roles, max_passes);
    }
    storage::assign(graph, groups, &roles)
}

/// A new tensor of zeros needs no stage.
fn is_zeros(graph: &Graph, node: Node) -> bool {
    graph[node].op == Op::Keep(None) && graph.literal(graph[node].operands[0]) == Some(0)
}

impl Stage {
    /// The reductions that its threads work out together.
    pub fn reductions<'a>(&'a self, graph: &'a Graph) -> impl Iterator<Item = Node> + 'a {
        self.members
            .iter()
            .copied()
            .filter(|&member| graph[member].has_stage && matches!(graph[member].op, Op::Reduce(..)))
    }

    pub fn slot_of(&self, read: Node) -> Option<usize> {
        self.reads.iter().find(|other| other.0 == read).map(|other| other.1)
    }
}
