//! Keeps a gradient out of the branches that were not taken.

use crate::graph::tensor::{Dim, Graph, Node, Op};

/// A gradient that is `value` where `mask` holds and zero elsewhere. The mask is applied as late as
/// possible: a zero that was applied early would turn an untaken branch's infinite slope into NaN.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub mask: Option<Node>,
    pub value: Node,
}

pub(super) fn whole(value: Node) -> Term {
    Term { mask: None, value }
}

/// Builds nodes as if no branch enclosed them, since masks hold the conditions of all that do.
pub(super) fn outside<T>(graph: &mut Graph, build: impl FnOnce(&mut Graph) -> T) -> T {
    let depth = std::mem::take(&mut graph.depth);
    let built = build(graph);
    graph.depth = depth;
    built
}

pub(super) fn applied(graph: &mut Graph, term: Term) -> Node {
    let Some(mask) = term.mask else { return term.value };
    let zero = graph.zero(graph[term.value].prim);
    outside(graph, |graph| graph.select(mask, term.value, zero))
}

pub(super) fn narrowed(graph: &mut Graph, term: Term, condition: Node) -> Term {
    let mask = term.mask.map_or(condition, |mask| outside(graph, |graph| graph.and(mask, condition)));
    Term { mask: Some(mask), ..term }
}

/// A branch computes this node, and its gradient could fault or be NaN where that branch is not taken.
pub(super) fn needs_mask(graph: &Graph, node: Node) -> bool {
    let info = &graph[node];
    info.depth > 0
        && match info.op {
            Op::Gather(_) => graph[info.operands[1]].faults || needs_mask(graph, info.operands[0]),
            Op::Rename(_) => needs_mask(graph, info.operands[0]),
            _ => true,
        }
}

/// What is left of a mask for the gradient of `node`, once the positions along `over` have been mixed.
pub(super) fn across(graph: &mut Graph, mask: Option<Node>, over: &[Dim], node: Node) -> Option<Node> {
    let mask = mask.filter(|_| needs_mask(graph, node))?;
    let over = Vec::from_iter(over.iter().copied().filter(|dim| graph[mask].dims.contains(dim)));
    Some(if over.is_empty() { mask } else { outside(graph, |graph| graph.any(mask, &over)) })
}
