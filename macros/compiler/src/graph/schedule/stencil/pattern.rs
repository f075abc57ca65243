//! Recognises a stencil: how the ids of a stage's windows move, and the tensors that they read.

use std::collections::HashSet;

use crate::graph::schedule::emit::{Argument, Axis, Job};
use crate::graph::tensor::{Dim, Graph, Node, Op, renamed};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

/// Ids that are `position * stride ± tap * dilation + offset`, or, as in a gradient,
/// `(position ± tap * dilation + offset) / stride`.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct StencilAxis {
    pub ids: Node,
    /// The ids before any division.
    pub sum: Node,
    /// The dimension that they pick from, and that of the position, as the ids name them.
    pub line: Dim,
    pub position: Dim,
    /// Without one it is 1.
    pub stride: Option<Node>,
    pub divides: bool,
    pub taps: Option<Taps>,
    /// All that the sum depends on, but for positions.
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Taps {
    /// As the ids name it, and as the stage does.
    pub own: Dim,
    pub dim: Dim,
    pub dilation: Option<Node>,
    pub go_back: bool,
}

/// What gives the position along one axis of a tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Dim(Dim),
    Down,
    Across,
}

/// A value that the windows go across.
#[derive(PartialEq, Eq)]
pub(super) struct Source {
    pub node: Node,
    pub places: Vec<(Dim, Place)>,
}

pub(super) struct Stencil {
    /// Without one, each line of results reads its own line.
    pub down: Option<StencilAxis>,
    pub across: StencilAxis,
    /// Their last axis is the one that the windows go across.
    pub tensors: Vec<Source>,
    /// The element-wise work on those that is the same for each tap which meets it.
    pub producers: Vec<Source>,
    /// The tensors that have one number for each window.
    pub plain: Vec<Source>,
    /// The weights, and whatever else is read through no ids, with the stage's dimension for each of theirs.
    pub others: Vec<(Node, Vec<[Dim; 2]>)>,
}

/// The positions that views have replaced, the latest last. Those that follow no simple rule have no place.
type View = Vec<(Dim, Option<Place>)>;

/// A dimension, its factor, and whether it is subtracted.
pub(super) type Term = (Dim, Option<Node>, bool);

/// Ids are short sums; the limit keeps a long shared one from taking exponential time.
const MAX_PARTS: usize = 32;

fn place(view: &View, dim: Dim) -> Option<Place> {
    view.iter().rev().find(|entry| entry.0 == dim).map_or(Some(Place::Dim(dim)), |entry| entry.1)
}

impl Stencil {
    /// For windows that lie along these two axes, and whose own dimensions are among `window`.
    pub fn of(job: Job, [down, across]: [&Axis; 2], window: &[Dim]) -> Option<Stencil> {
        let Job { graph, plan, stage } = job;
        let (mut stencil, mut views, mut others) = ([None, None], vec![View::new()], Vec::new());
        let ([mut tensors, mut producers, mut plain], mut seen) = ([(); 3].map(|()| Vec::new()), HashSet::new());
        let source_of = |node, dims, view: &View| Source::of(graph, node, dims, view, [window, across]);
        // Each node, its view, and whether it is part of a producer.
        let mut pending: Vec<_> =
            stage.reductions(graph).map(|reduction| (graph[reduction].operands[0], 0, false)).collect();
        while let Some((node, at, is_part)) = pending.pop() {
            let (info, view) = (&graph[node], &views[at]);
            if !info.data || !seen.insert((node, at, is_part)) {
                continue;
            }
            let is_short_sum = matches!(info.op, Op::Reduce(..)) && !info.has_stage && !info.faults;
            if is_short_sum || stage.slot_of(node).is_some() {
                let dims = info.dims.iter().map(|&dim| match place(view, dim)? {
                    Place::Dim(outer) => Some([dim, outer]),
                    Place::Down | Place::Across => None,
                });
                others.extend(dims.collect::<Option<_>>().map(|dims| (node, dims)));
            }
            if let Some(slot) = stage.slot_of(node) {
                let axes = &plan.slots[slot].axes[..];
                if let Some(&last) =
                    axes.last().filter(|&&last| place(view, last) == across.last().map(|&dim| Place::Dim(dim)))
                {
                    let source = source_of(node, axes, &[&view[..], &[(last, Some(Place::Across))]].concat());
                    plain.extend(source.filter(|source| source.places.iter().all(|at| at.1 != Place::Down)));
                }
                let source = source_of(node, axes, view);
                tensors.extend(source.filter(|source| matches!(source.places.last(), Some((_, Place::Across)))));
                continue;
            }
            let moved: View = match &info.op {
                Op::Gather(line) => {
                    let mut sides = stencil.iter_mut().zip([(down, Place::Down), (across, Place::Across)]);
                    let found = sides.find_map(|(first, (axis, place))| {
                        let motion = StencilAxis::of(graph, info.operands[1], [*line, *axis.last()?], view, window)?;
                        (*first.get_or_insert_with(|| motion.clone()) == motion).then_some(place)
                    });
                    vec![(*line, found)]
                }
                Op::Rename(pairs) => pairs.iter().map(|pair| (pair.0, place(view, renamed(pair.0, pairs)))).collect(),
                op if op.is_elementwise() => {
                    let source = source_of(node, &info.dims, view).filter(|_| !is_part && !info.faults);
                    pending.extend(info.operands.iter().map(|&operand| (operand, at, is_part || source.is_some())));
                    producers.extend(source);
                    continue;
                }
                _ => continue,
            };
            views.push([view.clone(), moved].concat());
            pending.push((info.operands[0], views.len() - 1, is_part));
        }
        // The lines of a tile are those of the stencil, if there is one.
        let stays = |source: &Source| source.places.iter().any(|at| down.iter().any(|&dim| at.1 == Place::Dim(dim)));
        let [tensors, producers] = [tensors, producers].map(|all| {
            all.into_iter().fold(Vec::new(), |mut kept, source| {
                if !kept.contains(&source) && (stencil[0].is_none() || !stays(&source)) {
                    kept.push(source);
                }
                kept
            })
        });
        let [down, across] = stencil;
        plain.dedup();
        across.map(|across| Stencil { down, across, tensors, producers, plain, others })
    }

    pub fn each(&self) -> impl Iterator<Item = &StencilAxis> {
        self.down.iter().chain([&self.across])
    }
}

impl Source {
    /// If the windows go across just one of the node's dimensions, and nothing else changes within a line of results.
    fn of(graph: &Graph, node: Node, dims: &[Dim], view: &View, moving: [&[Dim]; 2]) -> Option<Source> {
        let places = dims.iter().map(|&dim| match place(view, dim)? {
            Place::Dim(outer) if moving.iter().any(|dims| dims.contains(&outer)) => None,
            place => Some((dim, place)),
        });
        let places: Vec<_> = places.collect::<Option<_>>()?;
        let moves_once = places.iter().filter(|entry| entry.1 == Place::Across).count() == 1;
        (moves_once && graph[node].prim != Prim::Bool).then_some(Source { node, places })
    }
}

impl StencilAxis {
    /// If these ids move along the stage's dimension `along`.
    fn of(graph: &Graph, ids: Node, [line, along]: [Dim; 2], view: &View, window: &[Dim]) -> Option<StencilAxis> {
        let (sum, divisor) = quotient(graph, ids).map_or((ids, None), |[sum, divisor]| (sum, Some(divisor)));
        if graph[sum].prim != Prim::U32 || graph[sum].data || graph[sum].faults {
            return None;
        }
        let (mut own, mut taps) = (None, None);
        for (dim, factor, is_subtracted) in terms(graph, sum)? {
            match place(view, dim)? {
                Place::Dim(outer) if outer == along && own.is_none() && !is_subtracted => own = Some((dim, factor)),
                Place::Dim(outer) if window.contains(&outer) && taps.is_none() => {
                    taps = Some(Taps { own: dim, dim: outer, dilation: factor, go_back: is_subtracted });
                }
                _ => return None,
            }
        }
        let (position, factor) = own.filter(|own| own.1.is_none() || divisor.is_none())?;
        let is_side = |dim: Dim| window.iter().any(|&side| graph.original(side) == graph.original(dim));
        let mut arguments = Vec::new();
        for node in graph.ancestors([sum].into_iter().chain(divisor)) {
            match graph[node].op {
                Op::Scalar(param) if graph[node].prim == Prim::U32 => arguments.push(Argument::Scalar(param)),
                Op::Len(dim) if is_side(dim) || graph.fixed_size(dim).is_some() => {}
                Op::Const(_) | Op::Index(_) | Op::Binary(_) => {}
                _ => return None,
            }
        }
        Some(StencilAxis {
            ids,
            sum,
            line,
            position,
            stride: factor.or(divisor),
            divides: divisor.is_some(),
            taps,
            arguments,
        })
    }
}

/// The runtime knows its value.
fn is_number(graph: &Graph, node: Node) -> bool {
    matches!(graph[node].op, Op::Const(_) | Op::Scalar(_) | Op::Len(_))
}

/// The positions in a sum, each with at most one number for a factor.
pub(super) fn terms(graph: &Graph, sum: Node) -> Option<Vec<Term>> {
    let (mut pending, mut terms) = (vec![(sum, false)], Vec::new());
    for _ in 0..MAX_PARTS {
        let Some((node, is_subtracted)) = pending.pop() else { return Some(terms) };
        match (&graph[node].op, &graph[node].operands[..]) {
            _ if graph[node].dims.is_empty() => {}
            (&Op::Index(dim), _) => terms.push((dim, None, is_subtracted)),
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) => {
                pending.extend([(a, is_subtracted), (b, is_subtracted != (*op == Binary::Sub))]);
            }
            (Op::Binary(Binary::Mul), &[a, b]) => {
                let (position, factor) = if is_number(graph, a) { (b, a) } else { (a, b) };
                let (&Op::Index(dim), true) = (&graph[position].op, is_number(graph, factor)) else { return None };
                terms.push((dim, Some(factor), is_subtracted));
            }
            _ => return None,
        }
    }
    None
}

/// The dividend and the divisor of a division by a number. A gradient wraps its own in choices, for divisors that
/// are 1 or stand for negative numbers. Those make no difference for a stride, which is small.
fn quotient(graph: &Graph, node: Node) -> Option<[Node; 2]> {
    let operands = |node: Node, op: Op| (graph[node].op == op).then(|| &graph[node].operands[..]);
    // The tested number and the first side of `if number op literal { … }`.
    let choice = |node: Node, op: Compare, literal: u64| {
        let sides = operands(node, Op::Select)?;
        let test = operands(sides[0], Op::Compare(op))?;
        (graph.literal(test[1]) == Some(literal)).then_some([test[0], sides[1]])
    };
    let shortcut = choice(node, Compare::Eq, 1);
    let division = if shortcut.is_some() { graph[node].operands[2] } else { node };
    let &[dividend, divisor] = operands(division, Op::Binary(Binary::Div))? else { return None };
    let found = match [dividend, divisor].map(|signed| choice(signed, Compare::Lt, 1 << 31)) {
        [Some([first, sum]), Some([second, stride])] if first == stride && second == stride => [sum, stride],
        _ => [dividend, divisor],
    };
    (is_number(graph, found[1]) && shortcut.is_none_or(|pair| pair == [divisor, dividend])).then_some(found)
}
