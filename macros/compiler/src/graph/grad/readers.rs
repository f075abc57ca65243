//! Inverts the ids of a gather that come from positions.
//!
//! Each element of the source tries all positions along the dimensions that are left free. So ids count as
//! inverted only if the work stays in proportion to the gather's own.

use crate::graph::tensor::{Affine, Dim, Extent, Graph, Node, Op, overlap};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

/// A window at a stride has a reader at only one in so many of its taps. Beyond this, a scatter is faster.
const LONGEST_STRIDE: u64 = 16;
/// A free dimension of a literal size up to this costs only a constant factor.
const LONGEST_FREE: u32 = 16;

/// The places whose id has some value: one for each position along `free`, where `valid` holds.
pub(super) struct Readers {
    /// The position along each of the other dimensions.
    pub solved: Vec<(Dim, Node)>,
    pub free: Vec<Dim>,
    pub valid: Node,
    /// A stride is known to leave most positions along `free` without a reader.
    pub is_sparse: bool,
}

impl Readers {
    /// The node changes along the solved dimensions.
    pub fn moves(&self, graph: &Graph, node: Node) -> bool {
        self.solved.iter().any(|solved| graph[node].dims.contains(&solved.0))
    }

    /// Reading inside a sum over these dimensions would mistake one of them for its own.
    pub fn capture(&self, graph: &Graph, over: &[Dim], dim: Dim) -> bool {
        let is_solved = self.solved.iter().any(|solved| over.contains(&solved.0));
        is_solved || over.contains(&dim) || overlap(over, &graph[self.valid].dims)
    }
}

/// The dimensions to solve for, and what is known of the gather.
#[derive(Clone, Copy)]
pub(super) struct Unknowns<'a> {
    pub dims: &'a [Dim],
    /// The dimension of the source, and whether one of `dims` is known to have its size.
    pub source: Dim,
    pub is_in_place: bool,
    /// What the nearest reduction after the gather removes.
    pub reduced: &'a [Dim],
}

/// Solves `ids == target`.
pub(super) fn readers(graph: &mut Graph, ids: Node, target: Node, unknowns: Unknowns) -> Option<Readers> {
    let info = graph[ids].clone();
    let varies = |graph: &Graph, node: Node| overlap(&graph[node].dims, unknowns.dims);
    match (graph.affine(ids), &info.op, &info.operands[..]) {
        (Some(affine), ..) if varies(graph, ids) => affine_readers(graph, affine, target, unknowns),
        _ if info.prim != Prim::U32 => None,
        (None, Op::Binary(Binary::Div), &[dividend, divisor]) if graph.is_scalar(divisor) => {
            let count = match graph[dividend].op {
                Op::Index(dim) if graph.literal(divisor).is_none_or(|divisor| divisor > LONGEST_FREE.into()) => {
                    let len = graph.len(dim);
                    graph.apply("min", &[divisor, len])
                }
                _ => divisor,
            };
            let remainder = graph.dim("Remainder", Extent::Computed(count));
            // In place, only the start of the source is read, and the rest would try each remainder in vain.
            if unknowns.is_in_place && !is_short(graph, remainder) {
                return None;
            }
            let (start, offset) = (graph.mul(target, divisor), graph.position(remainder));
            let whole = graph.add(start, offset);
            let mut readers = readers(graph, dividend, whole, unknowns)?;
            if !is_short(graph, remainder) {
                // A dividend that has wrapped around gives another quotient.
                let (largest, divisor) = (graph.u32(u32::MAX), at_least_one(graph, divisor));
                let most = graph.div(largest, divisor);
                for fits in [graph.compare(Compare::Le, target, most), graph.compare(Compare::Le, start, whole)] {
                    readers.valid = graph.and(fits, readers.valid);
                }
            }
            readers.free.push(remainder);
            Some(readers)
        }
        (None, Op::Binary(Binary::Rem), &[dividend, period]) if is_size_of(graph, period, unknowns.source) => {
            periodic_readers(graph, dividend, period, target, unknowns.dims)
        }
        (None, Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) if !varies(graph, b) => {
            let target = graph.binary(if *op == Binary::Add { Binary::Sub } else { Binary::Add }, target, b);
            shifted_readers(graph, a, target, unknowns)
        }
        _ => None,
    }
}

fn is_short(graph: &Graph, dim: Dim) -> bool {
    graph.fixed_size(dim).is_some_and(|size| size <= LONGEST_FREE)
}

pub(super) fn is_size_of(graph: &Graph, node: Node, dim: Dim) -> bool {
    let dim = graph.original(dim);
    graph[node].op == Op::Len(dim) || graph[dim].size == Extent::Computed(node)
}

/// Like [`readers`], for a target that may have wrapped below zero.
fn shifted_readers(graph: &mut Graph, ids: Node, target: Node, unknowns: Unknowns) -> Option<Readers> {
    let mut readers = readers(graph, ids, target, unknowns)?;
    let limit = graph.u32(1 << 31);
    let is_positive = graph.compare(Compare::Lt, target, limit);
    readers.valid = graph.and(is_positive, readers.valid);
    Some(readers)
}

/// Solves for the longest dimension, and for a second one if the two count like digits.
fn affine_readers(graph: &mut Graph, affine: Affine, target: Node, unknowns: Unknowns) -> Option<Readers> {
    let Unknowns { dims, source, .. } = unknowns;
    let mut unknown: Vec<(Dim, Node)> = affine.terms.iter().copied().filter(|term| dims.contains(&term.0)).collect();
    let rank = |graph: &Graph, dim: Dim| (graph.original(dim) != graph.original(source), graph.shortness(dim));
    unknown.sort_by_key(|term| rank(graph, term.0));
    let mut pairs = unknown.iter().flat_map(|&high| unknown.iter().map(move |&low| (high, low)));
    let digits = pairs.find(|(high, low)| high.0 != low.0 && graph.is_one(low.1) && is_size_of(graph, high.1, low.0));
    let (high, factor) = digits.map_or(unknown[0], |digits| digits.0);
    let low = digits.map(|digits| digits.1.0);

    let is_open = |&dim: &Dim| dim != high && Some(dim) != low && !is_short(graph, dim);
    let is_cheap = match unknown.iter().map(|term| term.0).filter(is_open).collect::<Vec<_>>()[..] {
        [] => true,
        // Only the taps of a window may stay open. Where the sizes do not say which they are, the sum over them does.
        [taps] if low.is_none() => {
            let is_long = |dim: Dim| rank(graph, dim) < (true, 1);
            let is_summed = unknowns.reduced.contains(&taps) && !unknowns.reduced.contains(&high);
            ((is_long(high) && !is_long(taps)) || is_summed)
                && graph.literal(factor).is_none_or(|stride| stride <= LONGEST_STRIDE)
        }
        _ => false,
    };
    let is_reversed = match graph[factor].operands[..] {
        [a, b] => graph[factor].op == Op::Binary(Binary::Sub) && graph.literal(a) == Some(0) && graph.is_one(b),
        _ => false,
    };
    // In place, a scalar stride leaves most of the source unread, and may be zero.
    let is_unit = graph.is_one(factor) || is_reversed;
    if !is_cheap || (!is_unit && low.is_none() && graph.literal(factor).map_or(unknowns.is_in_place, |n| n == 0)) {
        return None;
    }

    let mut rest = graph.sub(target, affine.offset);
    for &(dim, factor) in affine.terms.iter().filter(|term| term.0 != high && Some(term.0) != low) {
        let position = graph.position(dim);
        let term = graph.mul(position, factor);
        rest = graph.sub(rest, term);
    }
    let (solved, exact) = match low {
        Some(low) => {
            let base = at_least_one(graph, factor);
            (vec![(high, graph.div(rest, base)), (low, graph.binary(Binary::Rem, rest, base))], None)
        }
        None if graph.is_one(factor) => (vec![(high, rest)], None),
        None if is_reversed => (vec![(high, graph.mul(rest, factor))], None),
        None => {
            let quotient = quotient(graph, rest, factor);
            let back = graph.mul(quotient, factor);
            (vec![(high, quotient)], Some(graph.compare(Compare::Eq, back, rest)))
        }
    };
    let is_sparse = exact.is_some() && graph.literal(factor).is_some();
    Some(Readers { is_sparse, ..inside(graph, solved, exact, dims) })
}

/// `rest / factor`, where both may stand for negative numbers.
fn quotient(graph: &mut Graph, rest: Node, factor: Node) -> Node {
    let (zero, one, limit) = (graph.u32(0), graph.u32(1), graph.u32(1 << 31));
    let is_positive = graph.compare(Compare::Lt, factor, limit);
    let [dividend, divisor] = [rest, factor].map(|number| {
        let negated = graph.sub(zero, number);
        graph.select(is_positive, number, negated)
    });
    // A stride is usually one, and a division for each element is slow.
    let (is_one, quotient) = (graph.compare(Compare::Eq, divisor, one), graph.div(dividend, divisor));
    graph.select(is_one, dividend, quotient)
}

/// Solves `(position + offset) % period == target`.
fn periodic_readers(graph: &mut Graph, dividend: Node, period: Node, target: Node, dims: &[Dim]) -> Option<Readers> {
    let Affine { terms, offset } = graph.affine(dividend)?;
    let &[(dim, factor)] = &terms[..] else { return None };
    if !graph.is_one(factor) || !dims.contains(&dim) {
        return None;
    }
    // An offset may stand for a negative number. The sum then wraps around, which starts a period early.
    let may_wrap = graph.literal(offset).is_none_or(|offset| offset >= 1 << 31);
    let (is_one_turn, zero, one) = (is_size_of(graph, period, dim), graph.u32(0), graph.u32(1));
    let (period, len) = (at_least_one(graph, period), graph.len(dim));
    let turns = match (is_one_turn, may_wrap) {
        (true, _) => graph.u32(1 + u32::from(may_wrap)),
        (false, _) => {
            let whole = graph.apply("div_ceil", &[len, period]);
            graph.add(whole, if may_wrap { one } else { zero })
        }
    };
    let turn = graph.dim("Turn", Extent::Computed(turns));
    let (lifted, phase) = (graph.add(target, period), graph.binary(Binary::Rem, offset, period));
    let ahead = graph.sub(lifted, phase);
    let (first, turn_index) = (graph.binary(Binary::Rem, ahead, period), graph.position(turn));
    let skipped = graph.mul(turn_index, period);
    let mut position = graph.add(first, skipped);
    if may_wrap {
        // `last` is the position before the wrap. The readers after it count from there, in the turns that are left.
        let last = graph.not(offset);
        let (lifted, is_before) = (graph.add(last, period), graph.compare(Compare::Le, position, last));
        let span = graph.sub(lifted, first);
        let spare = graph.binary(Binary::Rem, span, period);
        let (used, wrap) = (graph.sub(span, spare), graph.sub(target, offset));
        let later = graph.sub(skipped, used);
        let after = graph.add(wrap, later);
        position = graph.select(is_before, position, after);
    }
    let is_reached = graph.compare(Compare::Lt, target, period);
    let mut readers = inside(graph, vec![(dim, position)], Some(is_reached), dims);
    readers.free.push(turn);
    Some(readers)
}

fn at_least_one(graph: &mut Graph, size: Node) -> Node {
    let one = graph.u32(1);
    if graph.literal(size).is_some_and(|size| size > 0) { size } else { graph.apply("max", &[size, one]) }
}

/// The readers at these positions, where each is in bounds and `condition` holds.
fn inside(graph: &mut Graph, solved: Vec<(Dim, Node)>, condition: Option<Node>, dims: &[Dim]) -> Readers {
    let mut valid = condition.unwrap_or_else(|| graph.constant(Prim::Bool, 1));
    for &(dim, position) in &solved {
        let len = graph.len(dim);
        let is_inside = graph.compare(Compare::Lt, position, len);
        valid = graph.binary(Binary::And, valid, is_inside);
    }
    let free = dims.iter().copied().filter(|dim| !solved.iter().any(|solved| solved.0 == *dim)).collect();
    Readers { solved, free, valid, is_sparse: false }
}
