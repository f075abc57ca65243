//! The gradient of a gather whose ids can be [inverted](super::readers): each element of the source gathers from the
//! places that read it. That needs no atomics, and makes the gradient of a convolution another matmul.

use std::collections::HashSet;

use super::readers::{Readers, Unknowns, readers};
use super::{Term, applied, outside, whole};
use crate::graph::tensor::{Dim, Graph, Node, Op, Reduction};
use crate::graph::tensor::{includes, overlap, union};
use crate::ir::{Binary, Compare};

/// What the nodes of a gradient do not show of how they came about.
#[derive(Default)]
pub(super) struct Origins {
    /// These were worked out under a mask, which may hide a NaN in any of their operands.
    pub masked: HashSet<Node>,
    /// These are sums over one side of a window, whose other side is the gather that comes next.
    pub one_sided: HashSet<Node>,
    /// What the reduction that was passed last removes.
    pub reduced: Vec<Dim>,
}

/// The parts of a mask that differ among an element's readers, and those that do not. A test that the ids are in
/// bounds is in neither, since it holds for each reader. What is left of a padded window then slides like any other.
pub(super) fn split_mask(graph: &mut Graph, term: Term, ids: Node, dim: Dim, added: &[Dim]) -> [Option<Node>; 2] {
    let is_loose = |mask: &Node| graph[term.value].exposure == 0 && !graph[*mask].faults;
    let Some(mask) = term.mask.filter(is_loose) else { return [term.mask, None] };
    let (mut pending, mut seen, mut parts, len) = (vec![mask], HashSet::new(), [None, None], graph.len(dim));
    while let Some(truth) = pending.pop() {
        let info = &graph[truth];
        match (&info.op, &info.operands[..]) {
            _ if !seen.insert(truth) => {}
            (Op::Binary(Binary::And), &[a, b]) => pending.extend([b, a]),
            (Op::Compare(Compare::Lt), &[id, limit]) if [id, limit] == [ids, len] => {}
            _ => {
                let part = &mut parts[usize::from(!overlap(&info.dims, added) && !info.dims.contains(&dim))];
                *part = Some(part.map_or(truth, |earlier| outside(graph, |graph| graph.and(earlier, truth))));
            }
        }
    }
    parts
}

/// The sum of a term over the readers of each element, if ids that come from positions along `added` can be inverted.
pub(super) fn gathered(
    graph: &mut Graph,
    term: Term,
    ids: Node,
    dim: Dim,
    mut added: Vec<Dim>,
    origins: &Origins,
) -> Option<Node> {
    let (position, mut pairs) = (graph.position(dim), Vec::new());
    if let Some(same) = added.iter_mut().find(|added| **added == dim) {
        *same = graph.copy_dim(dim, &graph[dim].name.clone());
        pairs.push((dim, *same));
    }
    let term = Term { mask: term.mask.map(|mask| graph.rename(mask, &pairs)), value: graph.rename(term.value, &pairs) };
    let is_in_place = added.iter().any(|&added| graph.original(added) == graph.original(dim));
    let unknowns = Unknowns { dims: &added, source: dim, is_in_place, reduced: &origins.reduced };
    let readers = outside(graph, |graph| {
        let ids = graph.rename_ids(ids, &pairs);
        readers(graph, ids, position, unknowns)
    })?;
    if let Some((over, moving, still)) = split_product(graph, term, &readers, dim, &origins.masked) {
        let moved = read(graph, Term { value: moving, ..term }, &readers);
        let product = graph.mul(moved, still);
        let sum = graph.sum(product, &union(&over, &readers.free));
        graph.nodes[sum.index()].skips_padding = true;
        return Some(sum);
    }
    let is_one_window = origins.one_sided.contains(&term.value) || includes(&graph[term.value].dims, &added);
    if is_one_window && let Some((over, terms)) = split_readers(graph, term, &readers, &added, dim) {
        let moved = read(graph, whole(terms), &readers);
        return Some(graph.sum(moved, &union(&over, &readers.free)));
    }
    let moved = read(graph, term, &readers);
    Some(graph.sum(moved, &readers.free))
}

/// The summed dimensions and the factors of a product or a sum of products, if only the first factor changes
/// along the solved dimensions. Summing over the readers then extends that sum, and stores no windows.
fn split_product(
    graph: &mut Graph,
    term: Term,
    readers: &Readers,
    dim: Dim,
    masked: &HashSet<Node>,
) -> Option<(Vec<Dim>, Node, Node)> {
    let (value, pairs) = unrenamed(graph, term.value);
    let (over, product) = match &graph[value].op {
        Op::Reduce(Reduction::Sum, over) => (over.clone(), graph[value].operands[0]),
        _ => (Vec::new(), value),
    };
    if masked.contains(&product) {
        return None;
    }
    let product = graph[product].clone();
    let is_captured = readers.capture(graph, &over, dim) || pairs.iter().any(|pair| over.contains(&pair.1));
    if product.op != Op::Binary(Binary::Mul) || readers.free.is_empty() || product.exposure > 0 || is_captured {
        return None;
    }
    let [a, b] = [0, 1].map(|side| graph.rename(product.operands[side], &pairs));
    let moves = |node: Node| readers.moves(graph, node);
    let (moving, still) = if moves(a) { (a, b) } else { (b, a) };
    let pays = if over.is_empty() {
        // The still factor will meet zeros, so it may not be a slope that only a mask keeps from being infinite.
        is_weight(graph, still) && term.mask.is_none_or(moves)
    } else {
        // Storing sparse windows costs less than multiplying their gaps.
        !readers.is_sparse || graph.factors(value).is_none()
    };
    (moves(moving) && !moves(still) && pays).then_some((over, moving, still))
}

/// It is a tensor's elements, or sums of them.
fn is_weight(graph: &Graph, node: Node) -> bool {
    match graph[node].op {
        Op::Mark(_) | Op::Rename(_) | Op::Cast(_) | Op::Reduce(Reduction::Sum, _) => {
            is_weight(graph, graph[node].operands[0])
        }
        ref other => matches!(other, Op::Tensor(_)),
    }
}

/// The summed dimensions and the terms of a sum over the readers of another gather, as along the other side of a
/// window. One sum over both sides is as much work as the window was, and stores nothing.
fn split_readers(graph: &Graph, term: Term, readers: &Readers, added: &[Dim], dim: Dim) -> Option<(Vec<Dim>, Node)> {
    let sum = &graph[term.value];
    let (Op::Reduce(Reduction::Sum, over), None) = (&sum.op, term.mask) else { return None };
    let chosen = |&node: &Node| (graph[node].op == Op::Select).then(|| graph[node].operands[1]);
    let mut sides = std::iter::successors(Some(sum.operands[0]), chosen).skip(1);
    let is_read = sides.any(|side| matches!(graph[side].op, Op::Gather(_))) && graph[sum.operands[0]].exposure == 0;
    let is_window = !readers.solved.is_empty() && !readers.free.is_empty();
    (is_read && is_window && !readers.capture(graph, over, dim) && !overlap(over, added))
        .then(|| (over.clone(), sum.operands[0]))
}

/// The parts of `if key == tap { chosen } else { 0 }`, as in max pooling, where `tap` is a place in the window. The
/// other two are the same for each place, so reading them apart lets a schedule share them among the places.
fn split_choice(graph: &mut Graph, value: Node, readers: &Readers) -> Option<[Node; 3]> {
    let (Op::Select, &[test, chosen, otherwise]) = (&graph[value].op, &graph[value].operands[..]) else { return None };
    let (test, pairs) = unrenamed(graph, test);
    let (Op::Compare(Compare::Eq), &[a, b]) = (&graph[test].op, &graph[test].operands[..]) else { return None };
    let [key, tap] = if graph[a].data { [a, b] } else { [b, a] }.map(|node| graph.rename(node, &pairs));
    let is_tap = !graph[tap].data && !readers.moves(graph, tap) && overlap(&graph[tap].dims, &readers.free);
    let is_safe = [key, tap, chosen].iter().all(|&node| graph[node].exposure == 0);
    (is_tap && is_safe && graph.literal(otherwise) == Some(0)).then_some([key, tap, chosen])
}

/// What a node is a renamed view of, and the names that change.
fn unrenamed(graph: &Graph, node: Node) -> (Node, Vec<(Dim, Dim)>) {
    match &graph[node].op {
        Op::Rename(pairs) => (graph[node].operands[0], pairs.clone()),
        _ => (node, Vec::new()),
    }
}

/// The term at each reader, or zero where there is none.
fn read(graph: &mut Graph, term: Term, readers: &Readers) -> Node {
    let mut value = applied(graph, term);
    if let Some([key, tap, chosen]) = split_choice(graph, value, readers) {
        let [key, chosen] = [key, chosen].map(|node| read(graph, whole(node), readers));
        let is_chosen = graph.compare(Compare::Eq, key, tap);
        return applied(graph, Term { mask: Some(is_chosen), value: chosen });
    }
    // These gathers are in bounds only where `valid` holds.
    graph.depth += 1;
    for &(dim, position) in &readers.solved {
        if graph[value].dims.contains(&dim) {
            value = graph.gather(value, dim, position);
        }
    }
    graph.depth -= 1;
    applied(graph, Term { mask: Some(readers.valid), value })
}
