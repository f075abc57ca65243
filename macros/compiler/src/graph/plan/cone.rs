//! Finds what computing a node involves, down to the nodes that are taken as given.

use std::collections::HashSet;

use crate::graph::tensor::{Dim, Graph, Node, Op, Passing, union};

pub(super) struct Cone {
    /// Each given node that is used, once.
    pub uses: Vec<Use>,
    /// The nodes that are computed on the way.
    pub inner: Vec<Node>,
}

#[derive(Clone, Copy)]
pub(super) struct Use {
    pub node: Node,
    /// It is only ever needed at the position that is being computed.
    pub aligned: bool,
}

/// The cone of `start`, whose own operands are looked at even if it is given. A reduction's position
/// includes the dimensions that it reduces, except in a matmul, which has none of its own.
pub(super) fn cone(graph: &Graph, start: Node, is_given: impl Fn(Node) -> bool) -> Cone {
    let info = &graph[start];
    let mut pending: Vec<(Node, Vec<Dim>)> = Vec::new();
    let mut is_aligned = true;
    match info.op {
        Op::Entry(entry) => {
            let passed = info.operands.iter().zip(&graph.entries[entry].arguments);
            let tensors = passed.filter(|(_, how)| !matches!(how, Passing::Scalar(_)));
            pending.extend(tensors.map(|(&operand, _)| (operand, Vec::new())));
            is_aligned = false;
        }
        Op::Scatter(..) | Op::Reduce(..) | Op::Scan { .. } if info.has_stage => {
            pending.extend(info.operands.iter().map(|&operand| (operand, Vec::new())));
            is_aligned = !matches!(info.op, Op::Scatter(..)) && graph.factors(start).is_none();
        }
        _ => push_operands(graph, start, &[], &mut pending),
    }
    let mut cone = Cone { uses: Vec::new(), inner: Vec::new() };
    let mut seen = HashSet::new();
    while let Some((node, moved)) = pending.pop() {
        if is_given(node) {
            cone.uses.push(Use { node, aligned: is_aligned && moved.is_empty() });
        } else if seen.insert((node, moved.clone())) {
            cone.inner.push(node);
            push_operands(graph, node, &moved, &mut pending);
        }
    }
    cone.uses.sort_by_key(|used| (used.node, used.aligned));
    cone.uses.dedup_by_key(|used| used.node);
    cone
}

/// `moved` are the node's dimensions along which it is needed at some other position.
fn push_operands(graph: &Graph, node: Node, moved: &[Dim], pending: &mut Vec<(Node, Vec<Dim>)>) {
    let info = &graph[node];
    for (position, &operand) in info.operands.iter().enumerate() {
        let mut moved = match &info.op {
            Op::Gather(dim) if position == 0 => union(moved, &[*dim]),
            Op::Scan { dim, .. } => union(moved, &[*dim]),
            Op::Reduce(_, over) => union(moved, over),
            Op::Rename(pairs) => union(moved, &pairs.iter().map(|pair| pair.0).collect::<Vec<_>>()),
            _ => moved.to_vec(),
        };
        moved.retain(|dim| graph[operand].dims.contains(dim));
        moved.sort();
        pending.push((operand, moved));
    }
}
