//! The parts of the gradients of products and of linear recurrences. They hold where a factor is zero, too.

use crate::graph::tensor::{Dim, Graph, Node, Reduction};
use crate::ir::{Binary, Compare};

/// For each factor, the product of the others.
pub(super) fn of_others(graph: &mut Graph, factors: Node, over: &[Dim]) -> Node {
    let prim = graph[factors].prim;
    let (zero, one) = (graph.zero(prim), graph.float(prim, 1.0));
    let is_zero = graph.compare(Compare::Eq, factors, zero);
    let divisors = graph.select(is_zero, one, factors);
    let product = graph.reduce(Reduction::Product, divisors, over);
    let mut sum_of_others = |value: Node| {
        let own = graph.select(is_zero, value, zero);
        let all = graph.sum(own, over);
        graph.sub(all, own)
    };
    // A single other zero stays a factor, since the second derivative depends on it.
    let (count, other) = (sum_of_others(one), sum_of_others(factors));
    let (has_none, has_one) = (graph.compare(Compare::Eq, count, zero), graph.compare(Compare::Eq, count, one));
    let rest = graph.div(product, divisors);
    let with_other = graph.mul(rest, other);
    let with_zeros = graph.select(has_one, with_other, zero);
    graph.select(has_none, rest, with_zeros)
}

/// Whether a scan in this direction has a step before each position.
pub(super) fn has_earlier(graph: &mut Graph, dim: Dim, reverse: bool) -> Node {
    let (position, len, one) = (graph.position(dim), graph.len(dim), graph.u32(1));
    let first = if reverse { graph.sub(len, one) } else { graph.u32(0) };
    graph.compare(Compare::Ne, position, first)
}

/// The value at the step before each position, or at the first step its own.
pub(super) fn shifted(graph: &mut Graph, value: Node, dim: Dim, reverse: bool) -> Node {
    if !graph[value].dims.contains(&dim) {
        return value;
    }
    let (position, one) = (graph.position(dim), graph.u32(1));
    let before = graph.binary(if reverse { Binary::Add } else { Binary::Sub }, position, one);
    let has_earlier = has_earlier(graph, dim, reverse);
    let ids = graph.select(has_earlier, before, position);
    graph.gather(value, dim, ids)
}
