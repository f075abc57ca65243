//! Finds flash attention: matmuls that reach other matmuls through a softmax, and need never be stored.
//!
//! Such an *inner* product has an element for each pair of a query and a key. It loses its stage, and each *outer* matmul
//! that uses it computes it again, a tile at a time. The first of those also works out the softmax's maximum and sum online,
//! so they need no pass of their own.

use std::collections::{HashMap, HashSet};

use super::{Dim, Graph, Node, Op, Reduction, includes, overlap, without};
use crate::ir::Binary;

/// Each takes a tile of registers. A gradient has two.
const MAX_INNER: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct Softmax {
    pub logits: Node,
    pub peak: Node,
    pub exponentials: Node,
    pub total: Node,
    scale: Node,
    result: Node,
}

/// Where element-wise work on a node leads.
#[derive(Default)]
struct Reach {
    work: Vec<Node>,
    /// Each matmul, with the position of the factor that is reached.
    matmuls: Vec<(Node, usize)>,
    others: Vec<Node>,
}

struct Finder<'a> {
    graph: &'a Graph,
    users: &'a HashMap<Node, Vec<Node>>,
}

pub(crate) fn find_attention(graph: &mut Graph) {
    let live = graph.live();
    if !live.iter().any(|&node| softmax(graph, node).is_some()) {
        return;
    }
    let mut users: HashMap<Node, Vec<Node>> = HashMap::new();
    for &node in &live {
        graph[node].operands.iter().for_each(|&operand| users.entry(operand).or_default().push(node));
    }
    let (finder, found) = (Finder { graph, users: &users }, live.iter().filter_map(|&node| softmax(graph, node)));
    graph.matvecs = found.filter_map(|found| finder.matvecs(found)).flatten().collect();
    let finder = Finder { graph, users: &users };
    let (mut owners, mut weighted) = (HashMap::new(), HashMap::new());
    for found in live.iter().filter_map(|&node| softmax(graph, node)) {
        let matmuls = finder.reach(found.result).matmuls;
        let is_saved = matches!(graph[found.peak].op, Op::Tensor(_));
        let owner = if is_saved { Some(found.peak) } else { finder.owner(found, &matmuls) };
        if let Some(owner) = owner.filter(|owner| !weighted.contains_key(owner)) {
            owners.extend([found.peak, found.total].map(|total| (total, (owner, found))));
            matmuls.into_iter().for_each(|(matmul, side)| _ = weighted.entry(matmul).or_insert(side));
        }
    }

    let (mut inner, mut on_chip, mut softmaxes, mut counts) = (Vec::new(), Vec::new(), HashMap::new(), HashMap::new());
    for &node in live.iter().filter(|&&node| graph.factors(node).is_some() && !weighted.contains_key(&node)) {
        let Reach { work, matmuls, others } = finder.reach(node);
        let fits = |&(outer, side): &(Node, usize)| {
            let has_room = counts.get(&outer).is_none_or(|&count| count < MAX_INNER);
            weighted.get(&outer) == Some(&side) && has_room && fits_inside(graph, node, outer, side)
        };
        if matmuls.is_empty() || !matmuls.iter().all(fits) || !others.iter().all(|other| owners.contains_key(other)) {
            continue;
        }
        matmuls.iter().for_each(|matmul| *counts.entry(matmul.0).or_insert(0) += 1);
        let saved = owners.values().filter(|(owner, softmax)| *owner == softmax.peak && work.contains(&softmax.logits));
        softmaxes.extend(others.iter().map(|other| owners[other]).chain(saved.copied()));
        on_chip.extend(work);
        inner.push(node);
    }
    on_chip.extend(softmaxes.values().map(|softmax| softmax.scale));
    on_chip.iter().for_each(|node| graph.nodes[node.index()].on_chip = true);
    inner.iter().for_each(|node| graph.nodes[node.index()].has_stage = false);
    // Those that nothing came of are faster as plain reductions.
    graph.matvecs.retain(|node| inner.contains(node) || softmaxes.contains_key(node));
    graph.softmaxes = softmaxes;
}

/// The softmax that a node is the result of. Nothing else builds a [`Reduction::Peak`].
fn softmax(graph: &Graph, result: Node) -> Option<Softmax> {
    let operands = |node: Node| &graph[node].operands[..];
    let (Op::Binary(Binary::Mul), &[weights, scale]) = (&graph[result].op, operands(result)) else { return None };
    let (&[shifted], &[total]) = (operands(weights), operands(scale)) else { return None };
    let &[logits, peak] = operands(shifted) else { return None };
    let is_peak = matches!(graph[peak].op, Op::Reduce(Reduction::Peak, _)) && graph[peak].has_stage;
    let is_saved = matches!((&graph[peak].op, &graph[total].op), (&Op::Tensor(a), &Op::Tensor(b)) if graph.saved_softmaxes.contains(&[a, b]));
    (is_saved || is_peak && operands(peak) == [logits] && operands(total) == [weights]).then_some(Softmax {
        logits,
        peak,
        exponentials: weights,
        total,
        scale,
        result,
    })
}

/// The dimensions that a reduction removes.
pub(crate) fn reduced(graph: &Graph, node: Node) -> &[Dim] {
    if let Op::Reduce(_, over) = &graph[node].op { over } else { &[] }
}

/// The inner product has one factor for the outer one's rows, and one for its depth.
fn fits_inside(graph: &Graph, inner: Node, outer: Node, side: usize) -> bool {
    let (Some([a, b]), Some(factors)) = (graph.factors(inner), graph.factors(outer)) else { return false };
    let (weights, depth) = (&graph[factors[side]].dims, reduced(graph, outer));
    let rows = without(&without(weights, depth), &graph[factors[1 - side]].dims);
    let splits = |a: Node, b: Node| !overlap(&graph[a].dims, depth) && !overlap(&graph[b].dims, &rows);
    graph[inner].prim == graph[outer].prim
        && graph.is_float(graph[outer].prim.ty())
        && includes(&graph[inner].dims, depth)
        && (rows.is_empty() || overlap(&graph[inner].dims, &rows))
        && !overlap(reduced(graph, inner), weights)
        && (splits(a, b) || splits(b, a))
}

impl Finder<'_> {
    fn users(&self, node: Node) -> &[Node] {
        self.users.get(&node).map_or(&[], Vec::as_slice)
    }

    fn reach(&self, start: Node) -> Reach {
        let (graph, mut reach) = (self.graph, Reach::default());
        let (mut pending, mut seen) = (vec![start], HashSet::new());
        while let Some(node) = pending.pop() {
            reach.work.push(node);
            for &user in self.users(node) {
                let sums = self.users(user);
                if !sums.is_empty() && sums.iter().all(|&sum| graph.factors(sum).is_some()) {
                    let side = usize::from(graph[user].operands[1] == node);
                    reach.work.push(user);
                    reach.matmuls.extend(sums.iter().map(|&sum| (sum, side)));
                } else if !graph[user].op.is_elementwise() {
                    reach.others.push(user);
                } else if seen.insert(user) {
                    pending.push(user);
                }
            }
        }
        reach
    }

    /// If a softmax's only use is as the vector in a product with a matrix: that product, and those of a vector and a
    /// matrix that lead to the logits. A gradient has other uses, and with one query it can afford to store the scores.
    fn matvecs(&self, softmax: Softmax) -> Option<Vec<Node>> {
        let (graph, &[terms]) = (self.graph, self.users(softmax.result)) else { return None };
        let &[outer] = self.users(terms) else { return None };
        let (factors, stand_out) = graph.summed_factors(outer)?;
        if stand_out != factors.map(|factor| factor != softmax.result) {
            return None;
        }
        let (mut found, mut pending, mut seen) = (vec![outer], vec![softmax.logits], HashSet::new());
        while let Some(node) = pending.pop() {
            if graph.summed_factors(node).is_some_and(|(_, stand_out)| stand_out[0] != stand_out[1]) {
                found.push(node);
            } else if graph[node].op.is_elementwise() && seen.insert(node) {
                pending.extend(&graph[node].operands);
            }
        }
        Some(found)
    }

    /// The matmul that can work out a softmax's maximum and sum, before anything else needs them.
    fn owner(&self, softmax: Softmax, matmuls: &[(Node, usize)]) -> Option<Node> {
        let (graph, &(first, side)) = (self.graph, matmuls.iter().min()?);
        let uses = |node: Node| self.users(node).iter().filter(|&&user| graph[user].op != Op::Keep(None)).count();
        let is_private = [softmax.peak, softmax.total].map(uses) == [1; 2] && self.users(softmax.scale).len() == 1;
        let is_factor = graph.factors(first)?[side] == softmax.result;
        (is_private && is_factor && reduced(graph, first) == reduced(graph, softmax.peak)).then_some(first)
    }
}
