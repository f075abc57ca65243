//! The gradient of a gather, in time that is linear in its sizes: [another gather](super::window) where the ids can be
//! inverted, and a scatter elsewhere.

use super::readers::is_size_of;
use super::window::{Origins, gathered, split_mask};
use super::{Term, applied, narrowed, outside, whole};
use crate::graph::tensor::{Dim, Extent, Graph, Node, NodeInfo, Op, Scattering, includes, overlap, union, without};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

/// A gather, which need not be a node.
struct Gather {
    /// Those of its source, with `dim`.
    axes: Vec<Dim>,
    dim: Dim,
    ids: Node,
    is_in_branch: bool,
    follows_gather: bool,
}

/// The node that the gradient of `gather` goes to, the dimensions that were gathered from it, and that gradient.
pub(super) fn adjoint(
    graph: &mut Graph,
    gather: &NodeInfo,
    dim: Dim,
    term: Term,
    origins: &mut Origins,
) -> (Node, Vec<Dim>, Term) {
    let (source, picks) = coordinates(graph, gather, dim);
    let (dims, is_in_branch) = (Vec::from_iter(picks.iter().map(|pick| pick.0)), gather.depth > 0);
    let follows_gather = matches!(graph[source].op, Op::Gather(_));
    if let [(dim, ids)] = picks[..] {
        let own = Gather { axes: union(&graph[source].dims, &[dim]), dim, ids, is_in_branch, follows_gather };
        return (source, dims, along_one(graph, &own, term, origins));
    }
    // One at a time, these gathers would give each point a whole line. So they count as one, from a flattened source.
    let (count, ids) = (graph.count(&dims, Prim::U32), flat_ids(graph, &picks));
    let dim = graph.dim("Flat", Extent::Computed(count));
    let flat =
        Gather { axes: union(&without(&graph[source].dims, &dims), &[dim]), dim, ids, is_in_branch, follows_gather };
    let term = along_one(graph, &flat, term, origins);
    let value = outside(graph, |graph| {
        let positions: Vec<(Dim, Node)> = dims.iter().map(|&dim| (dim, graph.position(dim))).collect();
        let position = row_major(graph, &positions);
        graph.gather(term.value, dim, position)
    });
    (source, dims, Term { value, ..term })
}

/// The gathers that end with this one and together pick points, as in `image.gather(H, rows).gather(W, columns)` where
/// both ids have the same dimensions. Gives their source, and each one's dimension and ids.
fn coordinates(graph: &Graph, gather: &NodeInfo, dim: Dim) -> (Node, Vec<(Dim, Node)>) {
    let (mut source, mut picks) = (gather.operands[0], vec![(dim, gather.operands[1])]);
    while let (&Op::Gather(dim), &[inner, ids]) = (&graph[source].op, &graph[source].operands[..]) {
        let (dims, axes) = (Vec::from_iter(picks.iter().map(|pick| pick.0)), &graph[inner].dims);
        let (points, next) = (without(&graph[ids].dims, axes), &graph[picks[0].1].dims);
        let are_apart = !dims.contains(&dim) && !overlap(&graph[ids].dims, &union(&dims, &[dim]));
        let has_axes = includes(axes, &dims) && axes.contains(&dim);
        if !are_apart
            || !has_axes
            || !overlap(next, &points)
            || picks.iter().any(|pick| overlap(&graph[pick.1].dims, &dims))
        {
            break;
        }
        picks.insert(0, (dim, ids));
        source = inner;
    }
    // A quotient goes before its remainder.
    picks.sort_by_key(|pick| graph[pick.1].op == Op::Binary(Binary::Rem));
    (source, picks)
}

fn row_major(graph: &mut Graph, picks: &[(Dim, Node)]) -> Node {
    picks[1..].iter().fold(picks[0].1, |outer, &(dim, inner)| {
        let len = graph.len(dim);
        let start = graph.mul(outer, len);
        graph.add(start, inner)
    })
}

/// The position of each point in the flattened source. It is out of bounds if any coordinate is.
fn flat_ids(graph: &mut Graph, picks: &[(Dim, Node)]) -> Node {
    if let [(_, high), (dim, low)] = *picks
        && [&graph[high].op, &graph[low].op] == [&Op::Binary(Binary::Div), &Op::Binary(Binary::Rem)]
        && graph[high].operands == graph[low].operands
        && is_size_of(graph, graph[low].operands[1], dim)
    {
        return graph[low].operands[0];
    }
    picks.iter().fold(row_major(graph, picks), |flat, &(dim, ids)| {
        let (len, nowhere) = (graph.len(dim), graph.u32(u32::MAX));
        let is_inside = graph.compare(Compare::Lt, ids, len);
        graph.select(is_inside, flat, nowhere)
    })
}

fn along_one(graph: &mut Graph, gather: &Gather, term: Term, origins: &mut Origins) -> Term {
    let &Gather { dim, ids, .. } = gather;
    let added = without(&graph[ids].dims, &without(&gather.axes, &[dim]));
    if added.is_empty() {
        // The gather itself may be dead work, and a bad id must still be a fault.
        let position = graph.position(dim);
        let checked = graph.gather(position, dim, ids);
        let is_picked = graph.compare(Compare::Eq, checked, position);
        return narrowed(graph, term, is_picked);
    }
    if graph[ids].data {
        return whole(scattered(graph, gather, term));
    }
    let [inner, outer] = split_mask(graph, term, ids, dim, &added);
    let Some(value) = gathered(graph, Term { mask: inner, ..term }, ids, dim, added, origins) else {
        return whole(scattered(graph, gather, term));
    };
    if gather.follows_gather {
        origins.one_sided.insert(value);
    }
    Term { mask: outer, value }
}

fn scattered(graph: &mut Graph, gather: &Gather, term: Term) -> Node {
    let (&Gather { dim, mut ids, .. }, prim) = (gather, graph[term.value].prim);
    let (values, zero) = (applied(graph, term), graph.zero(prim));
    let base = graph.keep(zero, prim, &gather.axes, None);
    if let Some(mask) = term.mask {
        let nowhere = graph.u32(u32::MAX);
        ids = outside(graph, |graph| graph.select(mask, ids, nowhere));
    }
    let is_conditional = term.mask.is_some() || gather.is_in_branch;
    graph.scatter(base, dim, ids, values, if is_conditional { Scattering::AddInside } else { Scattering::Add })
}
