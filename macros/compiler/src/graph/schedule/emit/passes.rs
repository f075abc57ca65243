//! The passes of a stage of reductions: one for each level of reduction, then one that stores.
//!
//! A *row* is one position along the kept dimensions. A [`ThreadMap`] says which rows and elements a thread has. When there
//! are too few rows to fill the device, the runtime splits each, and launches the kernel once for each pass. A pass then
//! ends by storing its partial results, and later launches combine those instead of repeating it.

use std::collections::HashMap;

use kernova_schedules::Schedule;

use super::{Axis, Cache, Emitter, Point, Target, Variant, Welford, split_axes};
use crate::graph::plan::MAX_WRITTEN;
use crate::graph::tensor::{Dim, Node, Reduction, includes};
use crate::ir::{GroupSize, Memory, Space, Ty, Value};

/// Some of a thread's rows.
pub(crate) struct Rows {
    pub points: Vec<Point>,
    /// The flat number of the first; the others follow it.
    pub first: Value,
    /// Their place in a strip of accumulators, or that of a batch's row in a [`Cache`].
    pub place: Value,
}

pub(crate) struct Element {
    /// Among the points of its [`Rows`].
    pub row: usize,
    pub point: Point,
    /// Its place in a [`Cache`].
    pub place: Value,
    /// If this is false, the point is that of another element, and must not count again.
    pub exists: Value,
}

impl Rows {
    /// The element of each row at one position.
    pub fn elements(&self, position: &Point, place: Value, exists: Value) -> Vec<Element> {
        let points = self.points.iter().enumerate();
        points.map(|(row, point)| Element { row, point: point.and(position), place, exists }).collect()
    }
}

pub(crate) type EachRow<'f> = &'f mut dyn FnMut(&mut Emitter, &Rows);
pub(crate) type EachElement<'f> = &'f mut dyn FnMut(&mut Emitter, &Rows, &[Element]);

/// Unless a map says otherwise, each thread has its rows to itself.
pub(crate) trait ThreadMap {
    /// The rows, if the thread has them all at once. Otherwise their accumulators lie in strips.
    fn resident(&self) -> Option<&Rows> {
        None
    }
    fn each_row(&self, e: &mut Emitter, body: EachRow) {
        body(e, self.resident().expect("a map with strips goes over them itself"));
    }
    /// How many elements a sum takes before it is added to its accumulator, which keeps both accurate. A
    /// map whose threads have only a few elements needs no blocks.
    fn block_len(&self, _: &mut Emitter) -> Option<Value> {
        None
    }
    /// `nodes` are what the body will compute. Given no elements, it only makes the rows' reductions known.
    fn each_element(&self, e: &mut Emitter, block: (Value, Value), nodes: &[Node], body: EachElement);
    /// The first of the partial results that this thread combines, and the step to its next.
    fn partials(&self, e: &mut Emitter) -> (Value, Value) {
        (e.b.u32(0), e.b.u32(1))
    }
    /// Combines the accumulators of the threads that share a row.
    fn across(&self, _: &mut Emitter, _: Reduction, value: Value) -> Value {
        value
    }
    /// The same, for an accumulator of each of a thread's rows.
    fn across_rows(&self, e: &mut Emitter, how: Reduction, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.across(e, how, value)).collect()
    }
    /// The same, for an accumulator that lies in a strip, where a row may have several places.
    fn across_strip(&self, _: &mut Emitter, _: Reduction, _: Node, _: Memory) {}
    /// This thread stores what a row has one of.
    fn is_writer(&self, e: &mut Emitter) -> Value {
        e.b.bool(true)
    }
    fn write_rows(&self, e: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        e.write(outputs, &rows.points);
    }
}

/// What is the same for all rows.
#[derive(Default)]
pub(crate) struct Passes {
    /// The reductions of each pass.
    pub phases: Vec<Vec<Node>>,
    /// For each reduction that shares its pass with a maximum that it needs, that maximum.
    pub leaders: HashMap<Node, Node>,
    /// The reductions of each pass that share it with the means that they need. They are not among the `phases`.
    pub welford: Vec<Welford>,
    /// The outputs that have a value for each element, and for each row.
    pub wide: Vec<(Node, usize)>,
    pub narrow: Vec<(Node, usize)>,
    /// The buffer of partial results for each type, and the reductions in it. Without any, rows are never split.
    pub partials: Vec<(Ty, Memory, Vec<Node>)>,
    /// The terms of the next stage's sums, which the last pass adds to these arrays.
    pub column_sums: Vec<(Node, Memory)>,
    /// The tensors whose rows go into the cache before any pass.
    pub loads: Vec<Node>,
}

/// The part of the work that one thread has, or those that share a row.
pub(crate) struct Share<'a> {
    pub map: &'a dyn ThreadMap,
    /// The positions that are the same for all of its rows.
    pub fixed: Point,
    pub split: Value,
    pub range: (Value, Value),
    pub cache: Option<&'a Cache>,
}

/// The elements that a thread sums by themselves, before it adds them to an accumulator.
pub(crate) const SUM_BLOCK: u32 = 128;
/// A row that is known to be no longer than this is never split.
const UNSPLIT: u32 = 1024;
/// The most rows that are loaded ahead, each of which takes an array of registers.
const MAX_LOADS: usize = 3;

impl Passes {
    /// On a GPU each pass reads memory again, so reductions follow their leaders. The CPU has its cache.
    pub fn new(e: &mut Emitter) -> Passes {
        Passes::splittable(e, false)
    }

    /// The same, with [Welford's method](super::welford). It takes several registers for each row, so a thread has one.
    pub fn with_welford(e: &mut Emitter) -> Passes {
        Passes::splittable(e, true)
    }

    fn splittable(e: &mut Emitter, has_welford: bool) -> Passes {
        let (graph, stage) = (e.graph, e.stage);
        let followers = stage.reductions(graph).filter(|_| e.target == Target::Gpu);
        let leaders = followers.filter_map(|reduction| Some((reduction, e.leader(reduction)?))).collect();
        let passes = Passes::following(e, leaders, has_welford);
        let ordinary =
            stage.reductions(graph).filter(|reduction| passes.phases.iter().any(|phase| phase.contains(reduction)));
        let mut by_type: Vec<(Ty, Vec<Node>)> = Vec::new();
        for reduction in ordinary.chain(passes.welford.iter().flat_map(Welford::partials)) {
            let ty = graph[reduction].prim.ty();
            match by_type.iter_mut().find(|reductions| reductions.0 == ty) {
                Some(reductions) => reductions.1.push(reduction),
                None => by_type.push((ty, vec![reduction])),
            }
        }
        let is_short = graph.fixed_count(&stage.over).is_some_and(|count| count <= UNSPLIT);
        if is_short || stage.writes.len() + by_type.len() > MAX_WRITTEN {
            by_type.clear();
        }
        let partials = by_type.into_iter().map(|(ty, reductions)| (ty, partials_buffer(e, ty), reductions)).collect();
        Passes { partials, ..passes }
    }

    /// For rows that are short enough never to be split, and whose passes cost no traffic.
    pub fn on_chip(e: &Emitter) -> Passes {
        Passes::following(e, HashMap::new(), false)
    }

    /// The same, for rows that are loaded first. A load that waited for a reduction, or for the branch in a
    /// division, would leave memory idle.
    pub fn in_registers(e: &Emitter) -> Passes {
        let (passes, stage) = (Passes::on_chip(e), e.stage);
        let is_whole = |&node: &Node| [&stage.dims, &stage.over].iter().all(|dims| includes(&e.graph[node].dims, dims));
        let loads = e.eager_reads(&passes.work(e).concat()).into_iter().filter(is_whole).take(MAX_LOADS).collect();
        Passes { loads, ..passes }
    }

    fn following(e: &Emitter, leaders: HashMap<Node, Node>, has_welford: bool) -> Passes {
        let (graph, stage) = (e.graph, e.stage);
        let (mut phases, mut levels) = (Vec::<Vec<Node>>::new(), HashMap::<Node, usize>::new());
        let mut welford = Vec::<Welford>::new();
        for reduction in stage.reductions(graph) {
            // A sum that follows a maximum has other terms until that is final.
            if let Some(factors @ [x, y]) = e.deviations(reduction).filter(|_| has_welford)
                && levels[&x.sum] == levels[&y.sum]
                && !(leaders.contains_key(&x.sum) || leaders.contains_key(&y.sum))
            {
                welford[levels[&x.sum] - 1].add(reduction, factors);
                levels.insert(reduction, levels[&x.sum]);
                continue;
            }
            let level = level(e, graph[*leaders.get(&reduction).unwrap_or(&reduction)].operands[0], &mut levels);
            levels.insert(reduction, level + 1);
            phases.resize(phases.len().max(level + 1), Vec::new());
            welford.resize_with(phases.len(), Welford::default);
            phases[level].push(reduction);
        }
        let is_narrow = |write: &(Node, usize)| stage.over.is_empty() || includes(&stage.dims, &graph[write.0].dims);
        let (narrow, wide) = stage.writes.iter().copied().partition(is_narrow);
        Passes { phases, leaders, welford, wide, narrow, ..Passes::default() }
    }

    /// The position of a reduction's leader, which comes before it.
    pub fn leader_among(&self, reductions: &[Node], reduction: Node) -> Option<usize> {
        reductions.iter().position(|other| Some(other) == self.leaders.get(&reduction))
    }

    /// What each pass over the elements computes.
    pub fn work(&self, e: &Emitter) -> Vec<Vec<Node>> {
        let sources = |phase: &Vec<Node>| phase.iter().map(|&reduction| e.graph[reduction].operands[0]).collect();
        let stored: Vec<Node> =
            self.wide.iter().map(|write| write.0).chain(self.column_sums.iter().map(|sum| sum.0)).collect();
        self.phases.iter().map(sources).chain((!stored.is_empty()).then_some(stored)).collect()
    }

    /// All that the stage computes.
    pub fn nodes(&self, e: &Emitter) -> Vec<Node> {
        self.work(e).into_iter().flatten().chain(self.narrow.iter().map(|write| write.0)).collect()
    }

    /// As [`Emitter::finish`], and tells the runtime of these passes.
    pub fn finish(
        &self,
        e: &mut Emitter,
        size: GroupSize,
        schedule: impl Schedule + 'static,
        extents: [&[Dim]; 4],
    ) -> Variant {
        let variant = e.finish(size, schedule, extents);
        let partials = self.partials.iter().map(|partial| (partial.0, partial.2.len() as u32)).collect();
        Variant { partials, passes: self.phases.len() as u32, stores_elements: !self.wide.is_empty(), ..variant }
    }
}

/// Cuts some axes before the last, as the extents of most schedules are.
pub(crate) fn outer_and_last(axes: &[Axis]) -> [Vec<Dim>; 2] {
    let (outer, last) = split_axes(axes);
    [outer.concat(), last.to_vec()]
}

pub(crate) fn partials_buffer(e: &mut Emitter, ty: Ty) -> Memory {
    e.array("partials", ty, Space::Buffer { writable: true, aligned: false })
}

/// How many passes must end before a node can be computed.
fn level(e: &Emitter, start: Node, levels: &mut HashMap<Node, usize>) -> usize {
    let mut pending = vec![start];
    while let Some(&node) = pending.last() {
        let operands = if e.stage.slot_of(node).is_some() { &[][..] } else { &e.graph[node].operands };
        let waiting = pending.len();
        if !levels.contains_key(&node) {
            pending.extend(operands.iter().filter(|operand| !levels.contains_key(operand)));
        }
        if pending.len() == waiting {
            let level = operands.iter().filter_map(|operand| levels.get(operand)).max().copied().unwrap_or(0);
            levels.entry(node).or_insert(level);
            pending.pop();
        }
    }
    levels[&start]
}
