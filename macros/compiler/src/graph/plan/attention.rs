//! The layout of flash attention: a matmul whose left factor is made from other matmuls on chip.

use std::collections::BTreeSet;

use super::layout::{Factor, Footprint};
use super::{Slot, Stage};
use crate::graph::tensor::{Dim, Graph, Node, Op, Softmax, overlap, reduced, union, without};
use crate::ir::Ty;

/// `weights[batch, rows, depth] * values[batch, depth, columns]`.
pub(crate) struct Attention {
    pub matmul: Node,
    pub batch: Vec<Dim>,
    pub rows: Vec<Dim>,
    pub columns: Vec<Dim>,
    pub depth: Vec<Dim>,
    /// The left factor, or its logits if the stage has the softmax.
    pub weights: Node,
    pub softmax: Option<Softmax>,
    pub mask: Option<Mask>,
    pub values: Factor,
    pub inner: Vec<Inner>,
    /// Of the whole stage.
    pub footprint: Footprint,
}

/// A condition on positions alone, and the truth without which a weight needs no inner product.
#[derive(Clone, Copy)]
pub(crate) struct Mask {
    pub condition: Node,
    pub truth: bool,
    /// In a softmax a hidden logit is minus infinity. Elsewhere a hidden weight is probably zero, but it
    /// may depend on this side, as a gradient's does on the softmax's maximum and sum.
    pub leftover: Option<Side>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Rows,
    Keys,
}

pub(crate) struct Inner {
    pub node: Node,
    pub over: Vec<Dim>,
    /// The factor that has the attention's rows, and the one that has its depth.
    pub factors: [Factor; 2],
}

impl Attention {
    /// Nothing, for an ordinary matmul.
    pub fn of(graph: &Graph, stage: &Stage, slots: &[Slot], matmul: Node) -> Option<Attention> {
        let [a, b] = graph.factors(matmul)?;
        let (left, right) = [(a, b), (b, a)].into_iter().find(|pair| graph[pair.0].on_chip)?;
        let footprint = Footprint::of_stage(graph, stage, slots, None);
        let own = |other: Node| footprint.order(&without(&stage.dims, &graph[other].dims), None);
        let (rows, columns, depth) = (own(right), own(left), footprint.order(&stage.over, None));
        let factor = |node, own: &[Dim], depth: &[Dim]| Factor::of(graph, stage, slots, node, own, depth);
        let inner = inner_products(graph, left).into_iter().filter_map(|node| {
            let ([mut a, mut b], summed) = (graph.factors(node)?, reduced(graph, node));
            // The order decides how the sum rounds, so it may not depend on the stage.
            let own = graph[a].dims.iter().copied().filter(|dim| summed.contains(dim));
            let over = union(&own.collect::<Vec<_>>(), summed);
            if overlap(&graph[a].dims, &depth) || overlap(&graph[b].dims, &rows) {
                (a, b) = (b, a);
            }
            Some(Inner { node, factors: [factor(a, &rows, &over), factor(b, &depth, &over)], over })
        });
        let inner: Vec<Inner> = inner.collect();
        let softmax = graph.softmaxes.get(&matmul).copied();
        // Skipping hidden keys must not skip their faults.
        let faults =
            |inner: &Inner| inner.factors.iter().any(|f| graph[f.node].faults && stage.slot_of(f.node).is_none());
        let mask = match softmax {
            _ if inner.iter().any(faults) => None,
            Some(softmax) => mask(graph, softmax.logits),
            None => mask_of_weights(graph, left, [&rows, &depth]),
        };
        (!inner.is_empty()).then(|| Attention {
            matmul,
            batch: footprint.order(&without(&stage.dims, &union(&rows, &columns)), None),
            weights: softmax.map_or(left, |softmax| softmax.logits),
            mask,
            values: factor(right, &columns, &depth),
            softmax,
            inner,
            rows,
            columns,
            depth,
            footprint,
        })
    }

    /// The dimensions of the width of each inner product, and of the values.
    pub fn widths(&self) -> impl Iterator<Item = &Vec<Dim>> {
        self.inner.iter().map(|inner| &inner.over).chain([&self.columns])
    }
}

/// The work on chip that a node needs and what that reads, if a condition is known to have this truth.
fn reach(graph: &Graph, start: Node, known: Option<(Node, bool)>) -> BTreeSet<Node> {
    let (mut pending, mut seen) = (vec![start], BTreeSet::new());
    while let Some(node) = pending.pop() {
        let info = &graph[node];
        if seen.insert(node) && is_work(graph, node) {
            match known.filter(|known| info.op == Op::Select && info.operands[0] == known.0) {
                Some((_, truth)) => pending.push(info.operands[if truth { 1 } else { 2 }]),
                None => pending.extend(&info.operands),
            }
        }
    }
    seen
}

fn is_work(graph: &Graph, node: Node) -> bool {
    graph[node].on_chip && graph[node].op.is_elementwise()
}

fn inner_products(graph: &Graph, start: Node) -> Vec<Node> {
    reach(graph, start, None).into_iter().filter(|&node| graph[node].on_chip && graph.factors(node).is_some()).collect()
}

fn is_positional(graph: &Graph, condition: Node) -> bool {
    !graph[condition].data && !graph[condition].faults
}

/// A mask under which the weights depend on only one of the sides. An inner product has both.
fn mask_of_weights(graph: &Graph, weights: Node, sides: [&[Dim]; 2]) -> Option<Mask> {
    let is_choice = |&node: &Node| is_work(graph, node) && graph[node].op == Op::Select && !graph[weights].faults;
    let conditions = reach(graph, weights, None).into_iter().filter(is_choice).map(|node| graph[node].operands[0]);
    let mut candidates =
        conditions.filter(|&node| is_positional(graph, node)).flat_map(|node| [(node, true), (node, false)]);
    candidates.find_map(|(condition, truth)| {
        let read = reach(graph, weights, Some((condition, !truth)));
        let has = |dims| read.iter().any(|&node| !is_work(graph, node) && overlap(&graph[node].dims, dims));
        let side = match sides.map(has) {
            [true, true] => return None,
            [true, false] => Side::Rows,
            [false, _] => Side::Keys,
        };
        Some(Mask { condition, truth, leftover: Some(side) })
    })
}

fn mask(graph: &Graph, logits: Node) -> Option<Mask> {
    let (Op::Select, &[condition, then, otherwise]) = (&graph[logits].op, &graph[logits].operands[..]) else {
        return None;
    };
    let truth =
        [true, false].into_iter().find(|&truth| is_minus_infinity(graph, if truth { otherwise } else { then }))?;
    is_positional(graph, condition).then_some(Mask { condition, truth, leftover: None })
}

fn is_minus_infinity(graph: &Graph, node: Node) -> bool {
    match graph[node].op {
        Op::Cast(_) => is_minus_infinity(graph, graph[node].operands[0]),
        Op::Const(bits) if graph[node].prim.ty() == Ty::F32 => bits == f32::NEG_INFINITY.to_bits().into(),
        Op::Const(bits) => graph[node].prim.is_float() && bits == f64::NEG_INFINITY.to_bits(),
        _ => false,
    }
}
