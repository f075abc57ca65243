//! Splits a graph and its gradients into a forward and a backward pass, and chooses what the first saves for the second.
//!
//! Each value that both need is either saved or computed again from others. The cheapest choice is a minimum cut
//! between the parameters and the backward pass.

use std::collections::{HashMap, HashSet, VecDeque};

use super::sharing::{LAUNCH, OPERATIONS_PER_ELEMENT, operations, size};
use crate::graph::tensor::{self, Ending, Graph, Node, Op, Param, find_attention, same_names};
use crate::scalar::Prim;

/// A saved element is written and read, and takes room meanwhile.
const SAVING: f64 = 3.0;
const SOURCE: usize = 0;
const SINK: usize = 1;

/// The first `results` and `params` of `joint` are those of the forward pass. The saved values follow the results of that,
/// and the parameters of the backward pass.
pub(crate) fn split(joint: &Graph, results: usize, params: usize, recomputes: bool) -> [Graph; 2] {
    let (outputs, gradients) = joint.results.split_at(results);
    let mut fused = joint.clone();
    find_attention(&mut fused);
    let saved = if recomputes { Vec::new() } else { choose(&fused, outputs, gradients) };
    let ending = |&value: &Node| {
        let info = &joint[value];
        // A value that is shaped like a parameter or a result will probably meet it.
        let layouts = joint.params.iter().filter_map(|param| param.axes.as_ref());
        let layout = layouts.filter(|_| info.element.is_none()).find(|layout| same_names(layout, &info.dims));
        let element = if let Op::Cast(narrow @ (Prim::F16 | Prim::BF16 | Prim::Param(_))) = info.op { narrow } else { info.prim };
        Ending { value, element: info.element.unwrap_or(element), axes: layout.unwrap_or(&info.dims).clone(), param: None }
    };
    let half = |suffix| {
        let mut half = joint.clone();
        (half.name, half.results) = (format!("{}_{suffix}", joint.name), Vec::new());
        half
    };
    let (mut forward, mut backward) = (half("forward"), half("backward"));
    forward.params.truncate(params);
    tensor::simplify(&mut forward, outputs.iter().chain(&saved).map(ending).collect());
    backward.effects.clear();
    for (position, Ending { value, element, axes, .. }) in saved.iter().map(ending).enumerate() {
        let is_free = |name: &String| backward.params.iter().all(|param| param.name != *name);
        let name = joint[value].name.clone().filter(is_free).unwrap_or_else(|| format!("saved{}", position + 1));
        let info = &mut backward.nodes[value.index()];
        (info.op, info.operands, info.element, info.dims) = (Op::Tensor(backward.params.len()), Vec::new(), Some(element), axes.clone());
        backward.params.push(Param { name, element, axes: Some(axes), is_saved: true });
    }
    let param = |node: Node| saved.iter().position(|&other| other == node).map(|position| joint.params.len() + position);
    backward.saved_softmaxes = fused.softmaxes.values().filter_map(|softmax| Some([param(softmax.peak)?, param(softmax.total)?])).collect();
    tensor::simplify(&mut backward, gradients.iter().map(ending).collect());
    [forward, backward]
}

fn choose(joint: &Graph, outputs: &[Node], gradients: &[Node]) -> Vec<Node> {
    let forward: HashSet<Node> = joint.ancestors(outputs.iter().copied()).into_iter().filter(|&node| joint[node].data).collect();
    let (shared, later): (Vec<Node>, Vec<Node>) = joint.ancestors(gradients.iter().copied()).into_iter().partition(|node| forward.contains(node));
    // Only the attention itself can work these out, so they are always saved.
    let statistics: HashSet<Node> = joint.softmaxes.values().flat_map(|softmax| [softmax.peak, softmax.total]).collect();

    // A node's first vertex is on the sink's side if it is computed again, and its second if it is needed at all.
    let vertices: HashMap<Node, usize> = shared.iter().enumerate().map(|(position, &node)| (node, 2 + 2 * position)).collect();
    let mut network = Network { edges: Vec::new(), leaving: vec![Vec::new(); 2 + 2 * shared.len()] };
    for &node in &shared {
        let (info, vertex, elements) = (&joint[node], vertices[&node], size(joint, node));
        let launch = if info.has_stage { LAUNCH } else { 0.0 };
        let operands = || info.operands.iter().map(|&operand| size(joint, operand));
        let work = match info.op {
            Op::Tensor(_) => f64::INFINITY,
            _ if statistics.contains(&node) => f64::INFINITY,
            Op::Entry(_) => 8.0 * operands().sum::<f64>() + launch,
            Op::Output(_) => 0.0,
            Op::Keep(_) | Op::Scatter(..) | Op::Scan { .. } => 2.0 * elements + launch,
            _ => f64::from(operations(joint, node)) * operands().fold(elements, f64::max) / OPERATIONS_PER_ELEMENT + launch,
        };
        let saving = match info.op {
            Op::Tensor(_) => elements,
            Op::Entry(_) => f64::INFINITY,
            _ if info.exposure > 0 || info.on_chip => f64::INFINITY,
            _ => SAVING * elements,
        };
        network.connect(SOURCE, vertex, work);
        network.connect(vertex, vertex + 1, saving);
        info.operands.iter().filter_map(|operand| vertices.get(operand)).for_each(|operand| network.connect(operand + 1, vertex, f64::INFINITY));
    }
    let needed = later.iter().flat_map(|&node| &joint[node].operands).chain(gradients);
    needed.filter_map(|node| vertices.get(node)).for_each(|vertex| network.connect(vertex + 1, SINK, f64::INFINITY));
    let reached = network.cut();
    let is_saved = |node: &Node| reached[vertices[node]] && !reached[vertices[node] + 1] && !matches!(joint[*node].op, Op::Tensor(_));
    shared.into_iter().filter(is_saved).collect()
}

struct Network {
    /// Where each leads, and what it can still carry. Each even one is followed by its reverse.
    edges: Vec<(usize, f64)>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    fn connect(&mut self, from: usize, to: usize, capacity: f64) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0.0)] {
            self.leaving[from].push(self.edges.len());
            self.edges.push((to, capacity));
        }
    }

    /// The vertices on the source's side of a minimum cut, by the method of Edmonds and Karp.
    fn cut(mut self) -> Vec<bool> {
        loop {
            let (mut through, mut pending) = (vec![None; self.leaving.len()], VecDeque::from([SOURCE]));
            while let Some(vertex) = pending.pop_front().filter(|_| through[SINK].is_none()) {
                for &edge in &self.leaving[vertex] {
                    let (to, room) = self.edges[edge];
                    if room > 0.0 && to != SOURCE && through[to].is_none() {
                        through[to] = Some(edge);
                        pending.push_back(to);
                    }
                }
            }
            let path = Vec::from_iter(std::iter::successors(through[SINK], |&edge: &usize| through[self.edges[edge ^ 1].0]));
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).reduce(f64::min) else {
                return through.iter().map(Option::is_some).collect();
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
        }
    }
}
