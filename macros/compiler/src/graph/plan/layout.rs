//! How a stage goes through memory: the order of its loops, the dimension that neighbouring threads run
//! along, and the dimensions that can be looped over as one.

use std::collections::HashSet;

use super::{Kind, Slot, Stage};
use crate::graph::tensor::{Dim, Graph, Node, Op, includes, overlap, renamed, union, without};

/// The memory that computing some nodes touches.
pub(crate) struct Footprint {
    touches: Vec<Touch>,
    /// The dimensions whose positions matter in themselves, and not only as parts of addresses.
    pinned: Vec<Dim>,
    /// About how many simple operations one position takes.
    pub cost: u32,
    /// A dimension that is taken to have size one, and so moves no address.
    unit: Option<Dim>,
}

/// How one tensor's address, or the position along one axis, follows the stage's dimensions.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Touch {
    /// For each axis, the dimension that is its position, if any is.
    axes: Vec<Option<Dim>>,
    /// Those along which it moves little, the longest first.
    close: Vec<Dim>,
    /// All that move it.
    moving: Vec<Dim>,
}

/// The positions that views have replaced.
type View = Vec<(Dim, Touch)>;

fn position(view: &View, dim: Dim) -> Touch {
    match view.iter().find(|replaced| replaced.0 == dim) {
        Some(replaced) => replaced.1.clone(),
        None => Touch { axes: vec![Some(dim)], close: vec![dim], moving: vec![dim] },
    }
}

fn address(view: &View, axes: &[Dim]) -> Touch {
    axes.iter().map(|&axis| position(view, axis)).fold(Touch::default(), |outer, inner| Touch {
        axes: [outer.axes, inner.axes].concat(),
        close: inner.close,
        moving: union(&outer.moving, &inner.moving),
    })
}

fn replaced(view: &View, positions: impl IntoIterator<Item = (Dim, Touch)>) -> View {
    positions.into_iter().chain(view.iter().cloned()).collect()
}

impl Footprint {
    /// All that a stage computes and stores, except what only `skipped` needs.
    pub fn of_stage(graph: &Graph, stage: &Stage, slots: &[Slot], skipped: Option<Node>) -> Footprint {
        let written: Vec<Node> = stage.writes.iter().map(|write| write.0).collect();
        let starts = stage.members.iter().filter(|member| graph[**member].has_stage).chain(&written);
        let mut footprint = Footprint::of(graph, stage, slots, starts.copied(), |node| Some(node) == skipped);
        for &(node, slot) in &stage.writes {
            let view = match graph[node].op {
                Op::Scatter(dim, _) => vec![(dim, footprint.ids(graph, &Vec::new(), dim, graph[node].operands[1]))],
                _ => Vec::new(),
            };
            footprint.touches.push(address(&view, &slots[slot].axes));
        }
        footprint
    }

    /// What one element of a row takes, once the row's own values are known.
    pub fn of_row(graph: &Graph, stage: &Stage, slots: &[Slot], node: Node) -> Footprint {
        let is_of_row = |node: Node| includes(&stage.dims, &graph[node].dims);
        Footprint::of(graph, stage, slots, [node].into_iter(), is_of_row)
    }

    fn of(
        graph: &Graph,
        stage: &Stage,
        slots: &[Slot],
        starts: impl Iterator<Item = Node>,
        is_skipped: impl Fn(Node) -> bool,
    ) -> Footprint {
        let mut footprint = Footprint { touches: Vec::new(), pinned: Vec::new(), cost: 0, unit: None };
        let mut views: Vec<View> = vec![Vec::new()];
        let (mut pending, mut seen): (Vec<_>, _) = (starts.map(|start| (start, 0)).collect(), HashSet::new());
        while let Some((node, view)) = pending.pop() {
            if is_skipped(node) || !seen.insert((node, view)) {
                continue;
            }
            if let Some(slot) = stage.slot_of(node) {
                footprint.touches.push(address(&views[view], &slots[slot].axes));
                continue;
            }
            let info = &graph[node];
            let (mut operands, mut positions) = (&info.operands[..], Vec::new());
            let hidden = |dim: &Dim| (*dim, Touch { axes: vec![None], ..Touch::default() });
            match &info.op {
                Op::Index(dim) => footprint.pinned.push(*dim),
                Op::Gather(dim) => positions.push((*dim, footprint.ids(graph, &views[view], *dim, operands[1]))),
                Op::Rename(pairs) => {
                    footprint.pinned.extend(pairs.iter().flat_map(|pair| [pair.0, pair.1]));
                    positions.extend(pairs.iter().map(|pair| (pair.0, position(&views[view], renamed(pair.0, pairs)))));
                }
                Op::Reduce(_, over) if !info.has_stage => positions.extend(over.iter().map(hidden)),
                Op::Scan { dim, .. } if !info.has_stage => positions.push(hidden(dim)),
                Op::Scan { dim, .. } => footprint.pinned.push(*dim),
                Op::Scatter(..) => operands = &operands[1..],
                _ => {}
            }
            let operations = if let Op::Call { callee, .. } = info.op { graph.callees[callee].cost } else { 1 };
            footprint.cost = footprint.cost.saturating_add(if info.dims.is_empty() { 0 } else { operations });
            footprint.pinned.extend(positions.iter().map(|position| position.0));
            // The first operand of a view is its source.
            let is_reduction = info.has_stage && info.element.is_none();
            let source_view = if positions.is_empty() {
                if is_reduction { 0 } else { view }
            } else {
                views.push(replaced(&views[view], positions));
                views.len() - 1
            };
            pending.extend(
                operands.iter().enumerate().map(|(at, &operand)| (operand, if at == 0 { source_view } else { view })),
            );
        }
        footprint
    }

    fn ids(&mut self, graph: &Graph, view: &View, dim: Dim, ids: Node) -> Touch {
        self.pinned.push(dim);
        let close = graph.close_dims(ids).into_iter().flat_map(|dim| position(view, dim).close).collect();
        Touch { axes: vec![None], close, moving: address(view, &graph[ids].dims).moving }
    }

    /// What this would be if `dim` had size one, unless its position matters in itself.
    pub fn without(&self, dim: Dim) -> Option<Footprint> {
        let touches = self.touches.iter().map(|touch| {
            let axes: Vec<Option<Dim>> = touch.axes.iter().copied().filter(|&axis| axis != Some(dim)).collect();
            let is_last = touch.axes.last() == Some(&Some(dim));
            let close =
                if is_last { Vec::from_iter(axes.last().copied().flatten()) } else { without(&touch.close, &[dim]) };
            Touch { axes, close, moving: without(&touch.moving, &[dim]) }
        });
        let (touches, pinned) = (touches.collect(), self.pinned.clone());
        (!pinned.contains(&dim)).then_some(Footprint { touches, pinned, cost: self.cost, unit: Some(dim) })
    }

    /// The dimension along which the most accesses are neighbours. The last wins a tie.
    pub fn lane(&self, graph: &Graph, candidates: &[Dim], avoids_short: bool) -> Option<Dim> {
        let score = |dim: Dim| -> i64 {
            let is_short = avoids_short && graph.fixed_size(dim).is_some_and(|size| size < 8);
            let each = self.touches.iter().map(|touch| {
                let closeness = match touch.close.iter().position(|&close| close == dim) {
                    _ if is_short => -12,
                    Some(0) => 1,
                    Some(_) => -5,
                    None if touch.moving.contains(&dim) => -10,
                    None => 0,
                };
                // A tensor with more dimensions is larger.
                closeness * (touch.moving.len() as i64).pow(2)
            });
            each.sum()
        };
        candidates.iter().copied().filter(|&dim| Some(dim) != self.unit).max_by_key(|&dim| score(dim))
    }

    /// The dimensions in the order of the largest tensor that has them, with `lane` last.
    pub fn order(&self, dims: &[Dim], lane: Option<Dim>) -> Vec<Dim> {
        let among = |touch: &Touch| touch.moving.iter().copied().filter(|dim| dims.contains(dim)).collect::<Vec<_>>();
        let widest = self.touches.iter().map(among).max_by_key(Vec::len).unwrap_or_default();
        let mut order = union(&without(dims, &widest), &widest);
        order.sort_by_key(|&dim| Some(dim) == lane);
        order
    }

    /// Joins neighbours in `order` that every address treats as one dimension.
    pub fn axes(&self, order: &[Dim]) -> Vec<Vec<Dim>> {
        let joins = |outer: &Dim, inner: &Dim| {
            if let Some(unit) = self.unit.filter(|unit| [outer, inner].contains(&unit)) {
                return unit == *outer && !self.pinned.contains(inner);
            }
            let are_one = |touch: &Touch| {
                !overlap(&touch.moving, &[*outer, *inner])
                    || touch.axes.windows(2).any(|pair| pair == [Some(*outer), Some(*inner)])
            };
            !overlap(&self.pinned, &[*outer, *inner]) && self.touches.iter().all(are_one)
        };
        order.chunk_by(joins).map(<[Dim]>::to_vec).collect()
    }

    /// Some tensor has `dim` as its last axis.
    pub fn is_contiguous(&self, dim: Dim) -> bool {
        self.touches.iter().any(|touch| touch.axes.last() == Some(&Some(dim)))
    }

    /// Each tensor whose last axis is the last of these has exactly these axes.
    pub fn has_one_layout(&self, axes: &[Dim]) -> bool {
        let axes: Vec<Option<Dim>> = axes.iter().copied().map(Some).collect();
        self.touches.iter().all(|touch| touch.axes.last() != axes.last() || touch.axes == axes)
    }

    /// For each tensor that moves along `outer`, whether it ends with the axes of `run`.
    pub fn end_with(&self, outer: &[Dim], run: &[Dim]) -> Vec<bool> {
        let run: Vec<Option<Dim>> = run.iter().copied().map(Some).collect();
        let moving = self.touches.iter().filter(|touch| overlap(&touch.moving, outer));
        moving.map(|touch| touch.axes.ends_with(&run)).collect()
    }

    /// Some tensor is read through ids that move along `dim`.
    pub fn has_window_along(&self, dim: Dim) -> bool {
        self.touches.iter().any(|touch| touch.axes.last() == Some(&None) && touch.close.contains(&dim))
    }
}

/// The loops of a stage, outermost first.
pub(crate) struct Order {
    pub dims: Vec<Dim>,
    pub over: Vec<Dim>,
    /// Neighbouring threads run along the last of `over`, not along the last of `dims`.
    pub along_rows: bool,
}

impl Order {
    pub fn of(graph: &Graph, stage: &Stage, footprint: &Footprint) -> Order {
        let all = [footprint.order(&stage.over, None), footprint.order(&stage.dims, None)].concat();
        let lane = footprint.lane(graph, &all, !stage.over.is_empty());
        let along_rows =
            lane.is_some_and(|lane| stage.over.contains(&lane)) || (stage.dims.is_empty() && !all.is_empty());
        Order { dims: footprint.order(&stage.dims, lane), over: footprint.order(&stage.over, lane), along_rows }
    }

    /// The order in which a stage would like to store its values.
    pub(super) fn of_storage(graph: &Graph, stage: &Stage, slots: &[Slot]) -> Vec<Dim> {
        if let Kind::Matmul(_) = stage.kind {
            let Sides { batch, rows, columns, .. } = Sides::of(graph, stage, slots);
            return [batch, rows, columns].concat();
        }
        let order = Order::of(graph, stage, &Footprint::of_stage(graph, stage, slots, None));
        if order.along_rows { [order.dims, order.over].concat() } else { [order.over, order.dims].concat() }
    }
}

/// A matmul, as `left[batch, rows, depth] * right[batch, depth, columns]`.
pub(crate) struct Sides {
    pub matmul: Node,
    pub batch: Vec<Dim>,
    pub rows: Vec<Dim>,
    pub columns: Vec<Dim>,
    pub depth: Vec<Dim>,
    /// The left and the right factor.
    pub factors: [Factor; 2],
    pub epilogue: Footprint,
}

pub(crate) struct Factor {
    pub node: Node,
    pub footprint: Footprint,
    /// Its neighbouring elements lie along the depth, not along its own side.
    pub along_depth: bool,
    lane: Option<Dim>,
}

impl Factor {
    pub fn of(graph: &Graph, stage: &Stage, slots: &[Slot], node: Node, own: &[Dim], depth: &[Dim]) -> Factor {
        let footprint = Footprint::of(graph, stage, slots, [node].into_iter(), |_| false);
        let lane = footprint.lane(graph, &[footprint.order(own, None), footprint.order(depth, None)].concat(), true);
        Factor { node, footprint, along_depth: lane.is_some_and(|lane| depth.contains(&lane)), lane }
    }
}

impl Sides {
    pub fn of(graph: &Graph, stage: &Stage, slots: &[Slot]) -> Sides {
        let Kind::Matmul(matmul) = stage.kind else { unreachable!("only a matmul has sides") };
        let nodes = graph.factors(matmul).expect("a matmul has factors");
        let epilogue = Footprint::of_stage(graph, stage, slots, Some(matmul));
        let [mut left, mut right] = [(nodes[0], nodes[1]), (nodes[1], nodes[0])].map(|(node, other)| {
            let own = without(&stage.dims, &graph[other].dims);
            let factor = Factor::of(graph, stage, slots, node, &own, &stage.over);
            let (own, lane) = (factor.footprint.order(&own, None), factor.lane);
            (factor, own, lane)
        });
        // Vectors of results run along the columns, so those should be neighbours in the output.
        let output = epilogue.touches.iter().any(|touch| touch.moving.len() == stage.dims.len());
        let output = epilogue.lane(graph, &[&left.1[..], &right.1].concat(), false).filter(|_| output);
        // Without an output to suit, they run along an image rather than along its windows.
        let is_image = |lane: Option<Dim>| lane.is_some_and(|lane| graph.shortness(lane) == 0);
        let rank = |factor: &Factor| (factor.along_depth, !factor.along_depth && !is_image(factor.lane));
        if output.map_or(rank(&left.0) < rank(&right.0), |lane| left.1.contains(&lane)) {
            std::mem::swap(&mut left, &mut right);
        }
        let leader = if right.0.along_depth { &right } else { &left };
        Sides {
            matmul,
            batch: epilogue.order(&without(&stage.dims, &union(&left.1, &right.1)), None),
            rows: left.0.footprint.order(&left.1, left.2),
            columns: right.0.footprint.order(&right.1, output.or(right.2)),
            depth: leader.0.footprint.order(&stage.over, leader.2),
            factors: [left.0, right.0],
            epilogue,
        }
    }

    /// The same matmul, transposed.
    pub fn swapped(self) -> Sides {
        let [left, right] = self.factors;
        Sides { rows: self.columns, columns: self.rows, factors: [right, left], ..self }
    }
}
