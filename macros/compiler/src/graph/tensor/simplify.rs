//! Rebuilds the work that matters, without the marks that only differentiation needed.
//!
//! It also moves each rename towards the tensors that it comes from. A rename is free at a load,
//! but after a reduction it would keep the work that follows out of the reduction's stage.

use super::*;

/// A value that a graph returns, or leaves in a `&mut` parameter.
pub(crate) struct Ending {
    pub value: Node,
    pub element: Prim,
    pub axes: Vec<Dim>,
    pub param: Option<usize>,
}

/// The new name of each of a node's dimensions, in the node's order.
type Names = Vec<Dim>;

pub(crate) fn simplify(graph: &mut Graph, endings: Vec<Ending>) {
    let mut ends: Vec<Node> = endings.iter().map(|ending| ending.value).chain(graph.effects.clone()).collect();
    // Dropping the marks reveals equal work, whose users must be known together before names move.
    for moves_names in [false, true] {
        ends = rebuild(graph, &ends, moves_names);
    }
    graph.effects = ends.split_off(endings.len());
    graph.depth = 0;
    for (Ending { element, axes, param, .. }, value) in endings.into_iter().zip(ends) {
        graph.span = graph[value].span;
        let kept = graph.keep(value, element, &axes, param);
        match param {
            Some(param) if graph[kept].op == Op::Tensor(param) => {}
            Some(param) => graph.updates.push((param, kept)),
            None if graph.results.contains(&kept) => {
                let copy = graph.resident(Op::Keep(None), &[kept], element, axes);
                graph.results.push(copy);
            }
            None => graph.results.push(kept),
        }
    }
}

fn rebuild(graph: &mut Graph, ends: &[Node], moves_names: bool) -> Vec<Node> {
    let live = graph.ancestors(ends.iter().copied());
    let mut names: Vec<Option<Names>> = vec![None; graph.nodes.len()];
    let mut inner_names: HashMap<Node, Vec<(Dim, Dim)>> = HashMap::new();
    ends.iter().for_each(|&end| names[end.index()] = Some(graph[end].dims.clone()));
    let pinned = sharing_softmaxes(graph, &live);
    for &node in live.iter().rev() {
        let info = graph[node].clone();
        let can_move = info.op.is_elementwise() || matches!(info.op, Op::Rename(_) | Op::Reduce(..) | Op::Index(_));
        let can_move = can_move && !pinned.contains(&node);
        let own = names[node.index()].take().filter(|_| moves_names && can_move).unwrap_or_else(|| info.dims.clone());
        let pairs = operand_names(graph, &info, &own);
        for operand in &info.operands {
            let dims = &graph[*operand].dims;
            let wanted: Names = dims.iter().map(|&dim| renamed(dim, &pairs)).collect();
            // Users that disagree get the old names, and rename for themselves.
            let agreed = names[operand.index()].as_ref().is_none_or(|earlier| *earlier == wanted);
            names[operand.index()] = Some(if agreed { wanted } else { dims.clone() });
        }
        inner_names.insert(node, pairs);
        names[node.index()] = Some(own);
    }

    graph.known.clear();
    let mut copies = vec![Node(0); names.len()];
    for node in live {
        let (info, pairs) = (graph[node].clone(), &inner_names[&node]);
        (graph.span, graph.depth) = (info.span, info.depth);
        let operands = info.operands.iter().map(|&operand| {
            let given = names[operand.index()].iter().flatten().copied();
            let rest: Vec<_> = given.zip(graph[operand].dims.iter().map(|&dim| renamed(dim, pairs))).collect();
            graph.rename(copies[operand.index()], &rest)
        });
        let operands: Vec<Node> = operands.collect();
        let copy = copy(graph, &info, &operands, pairs);
        if let Some(name) = &info.name {
            graph.name(copy, name);
        }
        graph.nodes[copy.index()].skips_padding |= info.skips_padding;
        copies[node.index()] = copy;
    }
    ends.iter().map(|end| copies[end.index()]).collect()
}

/// The matmuls that share the weights of a softmax, as in the gradients of attention. If they wanted other names for
/// those, the weights would have to be stored.
fn sharing_softmaxes(graph: &Graph, live: &[Node]) -> HashSet<Node> {
    let (mut peaks, mut matmuls) = (HashMap::new(), HashMap::<Node, Vec<Node>>::new());
    for &node in live {
        let peak = graph[node].operands.iter().find_map(|operand| peaks.get(operand).copied());
        match (&graph[node].op, peak) {
            (Op::Reduce(Reduction::Peak, _), _) => _ = peaks.insert(node, node),
            (Op::Tensor(param), _) if graph.saved_softmaxes.iter().any(|saved| saved[0] == *param) => {
                _ = peaks.insert(node, node)
            }
            (op, Some(peak)) if op.is_elementwise() => _ = peaks.insert(node, peak),
            (_, Some(peak)) if graph.factors(node).is_some() => matmuls.entry(peak).or_default().push(node),
            _ => {}
        }
    }
    matmuls.into_values().filter(|matmuls| matmuls.len() > 1).flatten().collect()
}

/// How a node with the names `own` wants the dimensions of its operands to be named.
fn operand_names(graph: &mut Graph, info: &NodeInfo, own: &[Dim]) -> Vec<(Dim, Dim)> {
    let mut pairs: Vec<_> = info.dims.iter().copied().zip(own.iter().copied()).filter(|p| p.0 != p.1).collect();
    match &info.op {
        Op::Rename(own_pairs) => {
            let source = &graph[info.operands[0]].dims;
            return source.iter().map(|&dim| (dim, renamed(renamed(dim, own_pairs), &pairs))).collect();
        }
        Op::Reduce(_, over) => {
            for &captured in over.iter().filter(|dim| own.contains(dim)) {
                pairs.push((captured, graph.copy_dim(captured, &graph[captured].name.clone())));
            }
        }
        _ => {}
    }
    pairs
}

fn copy(graph: &mut Graph, info: &NodeInfo, operands: &[Node], pairs: &[(Dim, Dim)]) -> Node {
    match (&info.op, info.element) {
        (Op::Mark(_) | Op::Rename(_), _) => operands[0],
        (Op::Keep(home), Some(element)) => graph.keep(operands[0], element, &info.dims, *home),
        (op, Some(element)) => graph.resident(op.clone(), operands, element, info.dims.clone()),
        (Op::Index(dim), _) => graph.position(renamed(*dim, pairs)),
        (Op::Cast(to), _) => graph.cast(operands[0], *to),
        (Op::Gather(dim), _) => graph.gather(operands[0], *dim, operands[1]),
        (Op::Scan { dim, reverse }, _) => graph.scan(operands, *dim, *reverse),
        (Op::Reduce(how, over), _) => {
            let over: Vec<Dim> = over.iter().map(|&dim| renamed(dim, pairs)).collect();
            graph.reduce(*how, operands[0], &over)
        }
        (op, _) if op.is_elementwise() => graph.elementwise(op.clone(), operands, info.prim),
        (op, _) => graph.node(op.clone(), operands, info.prim, info.dims.clone()),
    }
}
