//! Reverse-mode differentiation. A gradient is made of ordinary nodes, so it is fused like any other
//! work, and can be differentiated again.

mod adjoint;
mod bits;
mod entry;
mod forward;
mod gather;
mod masks;
mod product;
mod readers;
mod rules;
mod window;

use std::collections::{HashMap, HashSet};

pub(crate) use self::adjoint::DECLARE_IT;
pub(crate) use self::bits::check_bits;
pub(crate) use self::entry::through_entry;
use self::masks::{Term, across, applied, narrowed, needs_mask, outside, whole};
use super::tensor::{Dim, Graph, Node, NodeInfo, Op, Reduction, Rule, Scattering, overlap, reduced, union, without};
use crate::diagnostics::Failure;
use crate::ir::{Binary, Compare};

/// The gradients of one loss.
pub(crate) struct Gradients {
    variables: HashSet<Node>,
    found: HashMap<Node, Node>,
    /// For each node whose effect on the loss passes through a call that has no gradient, why it has none.
    blocked: HashMap<Node, Failure>,
    loss: Node,
}

/// A gradient for each point of some dimensions, to be summed over those that its node lacks.
#[derive(Clone)]
pub(crate) struct Share {
    pub value: Node,
    pub dims: Vec<Dim>,
}

/// A call of an entry point, or of a graph whose gradient is declared.
pub(crate) struct Call {
    pub node: Node,
    /// The gradient of each of its outputs that has one.
    pub upstream: HashMap<usize, Node>,
    /// Whether each operand depends on a variable.
    pub is_active: Vec<bool>,
}

/// Gives the gradient of each operand of a call.
pub(crate) type Through<C> = fn(&mut C, Call) -> Result<Vec<Option<Share>>, Failure>;

impl Gradients {
    /// [`Gradients::of`] knows the answer for this node.
    pub fn covers(&self, node: Node) -> bool {
        node > self.loss || self.variables.contains(&node)
    }

    /// Nothing, if the loss does not depend on it.
    pub fn of(&self, node: Node) -> Result<Option<Node>, Failure> {
        self.blocked.get(&node).map_or(Ok(self.found.get(&node).copied()), |failure| Err(failure.clone()))
    }
}

struct Reverse<'a> {
    graph: &'a mut Graph,
    /// The nodes that depend on a variable.
    active: &'a HashSet<Node>,
    terms: &'a mut HashMap<Node, Term>,
    origins: &'a mut window::Origins,
}

/// `seeds` are the ends, each with its own gradient.
pub(crate) fn differentiate<C: AsMut<Graph>>(
    context: &mut C,
    seeds: &[(Node, Share)],
    variables: &HashSet<Node>,
    through: Through<C>,
) -> Gradients {
    let graph = context.as_mut();
    let outer = (graph.span, graph.depth);
    let mut ancestors = graph.ancestors(seeds.iter().map(|seed| seed.0));
    let mut active = HashSet::new();
    ancestors.retain(|&node| {
        let info = &graph[node];
        let carries = (info.prim.is_float() || is_call(&info.op)) && info.op != Op::Mark(Rule::Detach);
        let depends = carries && info.operands.iter().any(|operand| active.contains(operand));
        (variables.contains(&node) || depends) && active.insert(node)
    });
    let (mut terms, mut origins, mut upstreams) =
        (HashMap::new(), Default::default(), HashMap::<Node, HashMap<usize, Node>>::new());
    let (mut found, mut blocked) = (HashMap::new(), HashMap::<Node, Failure>::new());
    let mut shares = seeds.to_vec();
    for &node in ancestors.iter().rev() {
        let mut reverse =
            Reverse { graph: context.as_mut(), active: &active, terms: &mut terms, origins: &mut origins };
        shares.drain(..).for_each(|(operand, share)| reverse.add(operand, &share.dims, whole(share.value)));
        let info = reverse.graph[node].clone();
        (reverse.graph.span, reverse.graph.depth) = (info.span, if is_call(&info.op) { 0 } else { info.depth });
        let output = match info.op {
            Op::Output(position) => Some((info.operands[0], position)),
            Op::Mark(Rule::Result(position)) => Some((info.operands[1], position)),
            _ => None,
        };
        if let Some(term) = reverse.terms.remove(&node) {
            found.extend(variables.contains(&node).then(|| (node, applied(reverse.graph, term))));
            match output {
                Some((call, position)) => {
                    _ = upstreams.entry(call).or_default().insert(position, applied(reverse.graph, term))
                }
                None => reverse.propagate(node, &info, term),
            }
        } else if let Some(upstream) = upstreams.remove(&node) {
            match through(
                context,
                Call {
                    node,
                    upstream,
                    is_active: info.operands.iter().map(|operand| active.contains(operand)).collect(),
                },
            ) {
                Ok(own) => {
                    shares.extend(info.operands.iter().zip(own).filter_map(|(&operand, share)| Some((operand, share?))))
                }
                Err(failure) => _ = blocked.insert(node, failure),
            }
        }
        if let Some(failure) = blocked.get(&node).cloned().filter(|_| info.op != Op::Mark(Rule::Detach)) {
            blocked.extend(info.operands.iter().map(|&operand| (operand, failure.clone())));
        }
    }
    (context.as_mut().span, context.as_mut().depth) = outer;
    Gradients {
        variables: variables.clone(),
        found,
        blocked,
        loss: seeds.iter().map(|seed| seed.0).max().unwrap_or(Node(0)),
    }
}

fn is_call(op: &Op) -> bool {
    matches!(op, Op::Entry(_) | Op::Mark(Rule::Call(_)))
}

/// The sum of `g * weights` along `dim`. In attention `g` is a product of the output's gradient and the
/// values, and summing in the other order uses the output, where this order would use all the scores.
fn weighted_mean(graph: &mut Graph, g: Node, weights: Node, dim: Dim) -> Node {
    let over = reduced(graph, g).to_vec();
    let has_dim = |factor: Node| graph[factor].dims.contains(&dim);
    let factors = graph.factors(g).filter(|&[a, b]| has_dim(a) != has_dim(b) && !overlap(&graph[weights].dims, &over));
    let factors = factors.filter(|_| follows_product(graph, graph[weights].operands[1]));
    let Some([outer, values]) = factors.map(|[a, b]| if has_dim(a) { [b, a] } else { [a, b] }) else {
        let weighted = graph.mul(g, weights);
        return graph.sum(weighted, &[dim]);
    };
    let weighted = graph.mul_either_way(weights, values);
    let output = graph.sum(weighted, &[dim]);
    let terms = graph.mul(outer, output);
    graph.sum(terms, &over)
}

/// Only element-wise work lies between some matmul and this node.
fn follows_product(graph: &Graph, node: Node) -> bool {
    let (mut pending, mut seen) = (vec![node], HashSet::new());
    while let Some(node) = pending.pop() {
        let info = &graph[node];
        if graph.factors(node).is_some() {
            return true;
        } else if seen.insert(node) && (info.op.is_elementwise() || matches!(info.op, Op::Mark(_) | Op::Rename(_))) {
            pending.extend(&info.operands);
        }
    }
    false
}

impl Reverse<'_> {
    fn propagate(&mut self, node: Node, info: &NodeInfo, term: Term) {
        let (g, operands) = (term.value, &info.operands[..]);
        if let Op::Reduce(_, over) = &info.op {
            self.origins.reduced.clone_from(over);
        }
        match &info.op {
            Op::Neg => self.pass(info, 0, term, |graph| graph.neg(g)),
            Op::Binary(op) => self.binary(*op, node, info, term),
            Op::Cast(_) => self.pass(info, 0, term, |graph| graph.cast(g, graph[operands[0]].prim)),
            Op::Keep(_) | Op::Mark(Rule::Variable) => self.pass(info, 0, term, |_| g),
            Op::Select => {
                let otherwise = self.graph.not(operands[0]);
                for (position, condition) in [(1, operands[0]), (2, otherwise)] {
                    let term = narrowed(self.graph, term, condition);
                    self.pass(info, position, term, |_| g);
                }
            }
            Op::Call { callee, result } => {
                for position in 0..operands.len() {
                    self.pass(info, position, term, |graph| {
                        forward::chain(graph, *callee, *result, operands, position, g)
                    });
                }
            }
            Op::Rename(pairs) => {
                let back: Vec<(Dim, Dim)> = pairs.iter().map(|&(old, new)| (new, old)).collect();
                let mask = term.mask.map(|mask| self.graph.rename(mask, &back));
                let term = Term { mask, value: self.graph.rename(g, &back) };
                self.add(operands[0], &[], term);
            }
            Op::Gather(dim) => {
                let (source, dims, mut spread) = gather::adjoint(self.graph, info, *dim, term, self.origins);
                if term.mask.is_some() && needs_mask(self.graph, source) {
                    // The gradient of a sum counts the readers of each element.
                    let (one, zero) = (self.graph.float(info.prim, 1.0), self.graph.zero(info.prim));
                    let readers = gather::adjoint(self.graph, info, *dim, Term { value: one, ..term }, self.origins).2;
                    let readers = applied(self.graph, readers);
                    spread.mask = Some(self.graph.compare(Compare::Ne, readers, zero));
                }
                self.add(source, &dims, spread);
            }
            Op::Reduce(Reduction::Sum, _) => match self.graph.factors(node) {
                Some(factors) if term.mask.is_some() && info.depth > 0 => self.matmul_in_branch(node, factors, term),
                // The gradients of a matmul must be matmuls, so the mask goes on now.
                Some(_) => {
                    let g = applied(self.graph, term);
                    self.add(operands[0], &[], whole(g));
                }
                None => self.add(operands[0], &[], term),
            },
            Op::Reduce(Reduction::Product, over) => {
                let others = product::of_others(self.graph, operands[0], over);
                let value = self.graph.mul(g, others);
                self.origins.masked.extend(term.mask.map(|_| value));
                self.add(operands[0], over, Term { value, ..term });
            }
            Op::Reduce(_, over) => {
                let is_extreme = self.graph.compare(Compare::Eq, operands[0], node);
                let ones = self.graph.cast(is_extreme, info.prim);
                let ties = self.graph.sum(ones, over);
                let share = Term { value: self.graph.div(g, ties), ..term };
                let term = narrowed(self.graph, share, is_extreme);
                self.add(operands[0], over, term);
            }
            Op::Scan { dim, reverse } => {
                let g = applied(self.graph, term);
                let factors = operands.get(1).map(|&factors| product::shifted(self.graph, factors, *dim, !reverse));
                let sums = self.graph.scan(&[g].into_iter().chain(factors).collect::<Vec<_>>(), *dim, !reverse);
                let term = Term { mask: across(self.graph, term.mask, &[*dim], node), value: sums };
                self.pass(info, 0, term, |_| sums);
                if factors.is_some() {
                    let has_earlier = product::has_earlier(self.graph, *dim, *reverse);
                    let term = narrowed(self.graph, term, has_earlier);
                    self.pass(info, 1, term, |graph| {
                        let earlier = product::shifted(graph, node, *dim, *reverse);
                        graph.mul(sums, earlier)
                    });
                }
            }
            Op::Mark(Rule::Softmax(dim)) => {
                let (g, mask) = (applied(self.graph, term), across(self.graph, term.mask, &[*dim], node));
                self.pass(info, 1, Term { mask, value: g }, |graph| {
                    let mean = weighted_mean(graph, g, node, *dim);
                    let centered = graph.sub(g, mean);
                    graph.mul(node, centered)
                });
            }
            Op::Mark(Rule::LogSoftmax(dim)) => {
                let (g, mask) = (applied(self.graph, term), across(self.graph, term.mask, &[*dim], node));
                self.pass(info, 1, Term { mask, value: g }, |graph| {
                    let (total, probability) = (graph.sum(g, &[*dim]), graph.apply("exp", &[node]));
                    let share = graph.mul(probability, total);
                    graph.sub(g, share)
                });
            }
            Op::Scatter(dim, how) => self.scatter(node, info, *dim, *how, term),
            Op::Tensor(_) | Op::Scalar(_) | Op::Const(_) | Op::SpecConstant(_) | Op::Len(_) | Op::Index(_) => {}
            Op::Not | Op::Compare(_) | Op::Entry(_) | Op::Output(_) => {}
            Op::Mark(Rule::Detach | Rule::Call(_) | Rule::Result(_)) => {}
        }
    }

    /// Its gradients stay matmuls. So the mask goes on both of their factors, either of which may be NaN where it is false.
    fn matmul_in_branch(&mut self, node: Node, [a, b]: [Node; 2], term: Term) {
        let (g, dims) = (applied(self.graph, term), union(&self.graph[a].dims, &self.graph[b].dims));
        for (own, other) in [(a, b), (b, a)].into_iter().filter(|pair| self.active.contains(&pair.0)) {
            let graph = &mut *self.graph;
            let [summed, absent] = [own, other].map(|factor| without(&dims, &graph[factor].dims));
            let is_mixed = term.mask.is_some_and(|mask| overlap(&graph[mask].dims, &summed));
            let used = across(graph, term.mask.filter(|_| is_mixed), &absent, node);
            let other = applied(graph, Term { mask: used, value: other });
            let product = graph.mul(g, other);
            let value = graph.sum(product, &summed);
            let mask = across(graph, term.mask, &summed, if is_mixed { own } else { node });
            self.add(own, &[], Term { mask, value });
        }
    }

    fn binary(&mut self, op: Binary, node: Node, info: &NodeInfo, term: Term) {
        let (g, a, b) = (term.value, info.operands[0], info.operands[1]);
        self.pass(info, 0, term, |graph| match op {
            Binary::Mul => graph.mul(g, b),
            Binary::Div => graph.div(g, b),
            _ => g,
        });
        self.pass(info, 1, term, |graph| match op {
            Binary::Sub => graph.neg(g),
            Binary::Mul => graph.mul(g, a),
            Binary::Div => {
                // Dividing by `b * b` would overflow sooner.
                let scaled = graph.div(g, b);
                let slope = graph.mul(scaled, node);
                graph.neg(slope)
            }
            Binary::Rem => {
                let quotient = graph.div(a, b);
                let turns = graph.apply("trunc", &[quotient]);
                let slope = graph.mul(g, turns);
                graph.neg(slope)
            }
            _ => g,
        });
    }

    fn scatter(&mut self, node: Node, info: &NodeInfo, dim: Dim, how: Scattering, term: Term) {
        let (g, ids, zero) = (applied(self.graph, term), info.operands[1], self.graph.zero(info.prim));
        self.pass(info, 0, whole(g), |graph| match how {
            Scattering::Add | Scattering::AddInside => g,
            Scattering::Replace => {
                let base = graph.resident(Op::Keep(None), &[g], info.prim, info.dims.clone());
                graph.scatter(base, dim, ids, zero, how)
            }
        });
        let mut picked = whole(self.graph.gather(g, dim, ids));
        if how == Scattering::AddInside {
            let len = self.graph.len(dim);
            picked.mask = Some(self.graph.compare(Compare::Lt, ids, len));
        }
        self.add(info.operands[2], &self.graph.scattered_dims(node), picked);
    }

    /// Gives an operand the share of `term` that `share` builds, under the same mask.
    fn pass(&mut self, info: &NodeInfo, position: usize, term: Term, share: impl FnOnce(&mut Graph) -> Node) {
        if self.active.contains(&info.operands[position]) {
            let value = share(self.graph);
            if term.mask.is_some() && value != term.value {
                self.origins.masked.insert(value);
            }
            self.add(info.operands[position], &info.dims, Term { value, ..term });
        }
    }

    /// Adds a term to a node's gradient, summed over those of `dims` that the node was repeated along.
    fn add(&mut self, node: Node, dims: &[Dim], mut term: Term) {
        if !self.active.contains(&node) {
            return;
        }
        let graph = &mut *self.graph;
        let repeated = without(dims, &graph[node].dims);
        if !repeated.is_empty() {
            if graph[term.value].exposure > 0 || term.mask.is_some_and(|mask| overlap(&graph[mask].dims, &repeated)) {
                term = Term { value: applied(graph, term), mask: across(graph, term.mask, &repeated, node) };
            }
            term.value = graph.sum(term.value, &repeated);
        }
        debug_assert_eq!(union(&graph[node].dims, &graph[term.value].dims), graph[node].dims);
        let sum = match self.terms.get(&node) {
            None => term,
            Some(&earlier) if earlier.mask == term.mask => Term { value: graph.add(earlier.value, term.value), ..term },
            Some(&earlier) => {
                let both = (applied(graph, earlier), applied(graph, term));
                let masks = earlier.mask.zip(term.mask).filter(|&(a, b)| graph.not(a) != b);
                Term { mask: masks.map(|(a, b)| graph.or(a, b)), value: graph.add(both.0, both.1) }
            }
        };
        self.terms.insert(node, sum);
    }
}
