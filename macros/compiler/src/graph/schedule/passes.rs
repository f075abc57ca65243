//! The passes of a stage of reductions: one for each level of totals, then one that stores.
//!
//! A *row* is one position along the kept dimensions. A [`Walker`] says which rows and elements a
//! thread has. When there are too few rows to fill the device, the runtime splits each into parts and
//! launches the kernel once for each pass: a pass then ends by storing its partial totals, and later
//! launches combine those instead of repeating it.

use std::collections::HashMap;

use super::cache::Cache;
use super::emitter::Emitter;
use super::loops::Point;
use super::moments::Moments;
use super::{Target, Variant};
use crate::graph::plan::MAX_WRITTEN;
use crate::graph::tensor::{Node, Reduction, includes};
use crate::ir::{Memory, Space, Ty, Value};

/// Some of a thread's rows.
pub(super) struct Rows {
    pub points: Vec<Point>,
    /// The flat number of the first; the others follow it.
    pub first: Value,
    /// Their place in a strip of totals, or that of a bunch's row in a [`Cache`].
    pub place: Value,
}

pub(super) struct Element {
    /// Among the points of its [`Rows`].
    pub row: usize,
    pub point: Point,
    /// Its place in a [`Cache`].
    pub place: Value,
    /// If this is false, the point is that of another element, and must not count again.
    pub exists: Value,
}

pub(super) type EachRow<'f> = &'f mut dyn FnMut(&mut Emitter, &Rows);
pub(super) type EachElement<'f> = &'f mut dyn FnMut(&mut Emitter, &Rows, &[Element]);

/// Unless a walker says otherwise, each thread has its rows to itself.
pub(super) trait Walker {
    /// The rows, if the thread has them all at once. Otherwise their totals lie in strips.
    fn resident(&self) -> Option<&Rows>;
    fn each_row(&self, emitter: &mut Emitter, body: EachRow) {
        body(emitter, self.resident().expect("a walker with strips goes over them itself"));
    }
    /// How many elements a sum takes before it is added to its total, which keeps both accurate. A
    /// walker whose threads have only a few elements needs no blocks.
    fn block_len(&self, _: &mut Emitter) -> Option<Value> {
        None
    }
    /// `nodes` are what the body will compute. Given no elements, it only makes the rows' totals known.
    fn each_element(&self, emitter: &mut Emitter, block: (Value, Value), nodes: &[Node], body: EachElement);
    /// The first of the partial totals that this thread combines, and the step to its next.
    fn partials(&self, emitter: &mut Emitter) -> (Value, Value) {
        (emitter.b.u32(0), emitter.b.u32(1))
    }
    /// Combines the totals of the threads that share a row.
    fn across(&self, _: &mut Emitter, _: Reduction, value: Value) -> Value {
        value
    }
    /// The same, for a total of each of a thread's rows.
    fn across_rows(&self, emitter: &mut Emitter, how: Reduction, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.across(emitter, how, value)).collect()
    }
    /// The same, for a total that lies in a strip, where a row may have several places.
    fn across_strip(&self, _: &mut Emitter, _: Reduction, _: Node, _: Memory) {}
    /// This thread stores what a row has one of.
    fn is_writer(&self, emitter: &mut Emitter) -> Value {
        emitter.b.bool(true)
    }
    fn write_rows(&self, emitter: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        emitter.write(outputs, &rows.points);
    }
}

/// What is the same for all rows.
pub(super) struct Passes {
    /// The totals of each pass.
    pub phases: Vec<Vec<Node>>,
    /// For each total that shares its pass with a maximum that it needs, that maximum.
    pub leaders: HashMap<Node, Node>,
    /// The totals of each pass that share it with the means that they need. They are not among the `phases`.
    pub moments: Vec<Moments>,
    /// The outputs that have a value for each element, and for each row.
    pub wide: Vec<(Node, usize)>,
    pub narrow: Vec<(Node, usize)>,
    /// The buffer of partial totals for each type, and the totals in it. Without any, rows are never split.
    pub partials: Vec<(Ty, Memory, Vec<Node>)>,
    /// The terms of the next stage's sums, which the last pass adds to these arrays.
    pub riders: Vec<(Node, Memory)>,
    /// The tensors whose rows go into the cache before any pass.
    pub loads: Vec<Node>,
}

/// The part of the work that one thread, or one team of them, has.
pub(super) struct Share<'a> {
    pub walker: &'a dyn Walker,
    /// The positions that are the same for all of its rows.
    pub fixed: Point,
    pub part: Value,
    pub range: (Value, Value),
    pub cache: Option<&'a Cache>,
}

/// The length of a strip of totals.
pub(super) const STRIP: u32 = 4096;
/// A row that is known to be no longer than this is never split.
const UNSPLIT: u32 = 1024;
/// The most rows that are loaded ahead, each of which takes an array of registers.
const MAX_LOADS: usize = 3;

impl Passes {
    /// On a GPU each pass reads memory again, so totals follow their leaders. The CPU has its cache.
    pub fn new(emitter: &mut Emitter) -> Passes {
        Passes::splittable(emitter, false)
    }

    /// The same, with [moments](super::moments). They take several registers for each row, so a thread has one.
    pub fn with_moments(emitter: &mut Emitter) -> Passes {
        Passes::splittable(emitter, true)
    }

    fn splittable(emitter: &mut Emitter, has_moments: bool) -> Passes {
        let (graph, stage) = (emitter.graph, emitter.stage);
        let followers = stage.reductions(graph).filter(|_| emitter.target == Target::Gpu);
        let leaders = followers.filter_map(|total| Some((total, emitter.leader(total)?))).collect();
        let passes = Passes::following(emitter, leaders, has_moments);
        let ordinary = stage.reductions(graph).filter(|total| passes.phases.iter().any(|phase| phase.contains(total)));
        let mut by_type: Vec<(Ty, Vec<Node>)> = Vec::new();
        for total in ordinary.chain(passes.moments.iter().flat_map(Moments::partials)) {
            let ty = graph[total].prim.ty();
            match by_type.iter_mut().find(|totals| totals.0 == ty) {
                Some(totals) => totals.1.push(total),
                None => by_type.push((ty, vec![total])),
            }
        }
        let is_short = graph.fixed_count(&stage.over).is_some_and(|count| count <= UNSPLIT);
        if is_short || stage.writes.len() + by_type.len() > MAX_WRITTEN {
            by_type.clear();
        }
        let partials = by_type.into_iter().map(|(ty, totals)| (ty, partials_buffer(emitter, ty), totals)).collect();
        Passes { partials, ..passes }
    }

    /// For rows that are short enough never to be split, and whose passes cost no traffic.
    pub fn on_chip(emitter: &Emitter) -> Passes {
        Passes::following(emitter, HashMap::new(), false)
    }

    /// The same, for rows that are loaded first. A load that waited for a total, or for the branch in a
    /// division, would leave memory idle.
    pub fn in_registers(emitter: &Emitter) -> Passes {
        let (passes, stage) = (Passes::on_chip(emitter), emitter.stage);
        let is_whole =
            |&node: &Node| [&stage.dims, &stage.over].iter().all(|dims| includes(&emitter.graph[node].dims, dims));
        let loads =
            emitter.eager_reads(&passes.work(emitter).concat()).into_iter().filter(is_whole).take(MAX_LOADS).collect();
        Passes { loads, ..passes }
    }

    fn following(emitter: &Emitter, leaders: HashMap<Node, Node>, has_moments: bool) -> Passes {
        let (graph, stage) = (emitter.graph, emitter.stage);
        let (mut phases, mut levels) = (Vec::<Vec<Node>>::new(), HashMap::<Node, usize>::new());
        let mut moments = Vec::<Moments>::new();
        for total in stage.reductions(graph) {
            // A sum that follows a maximum has other terms until that is final.
            if let Some(factors @ [x, y]) = emitter.deviations(total).filter(|_| has_moments)
                && levels[&x.sum] == levels[&y.sum]
                && !(leaders.contains_key(&x.sum) || leaders.contains_key(&y.sum))
            {
                moments[levels[&x.sum] - 1].add(total, factors);
                levels.insert(total, levels[&x.sum]);
                continue;
            }
            let level = level(emitter, graph[*leaders.get(&total).unwrap_or(&total)].operands[0], &mut levels);
            levels.insert(total, level + 1);
            phases.resize(phases.len().max(level + 1), Vec::new());
            moments.resize_with(phases.len(), Moments::default);
            phases[level].push(total);
        }
        let is_narrow = |write: &(Node, usize)| stage.over.is_empty() || includes(&stage.dims, &graph[write.0].dims);
        let (narrow, wide) = stage.writes.iter().copied().partition(is_narrow);
        Passes { phases, leaders, moments, wide, narrow, partials: Vec::new(), riders: Vec::new(), loads: Vec::new() }
    }

    /// The position of a total's leader, which comes before it.
    pub fn leader_among(&self, totals: &[Node], total: Node) -> Option<usize> {
        totals.iter().position(|other| Some(other) == self.leaders.get(&total))
    }

    /// What each pass over the elements computes.
    pub fn work(&self, emitter: &Emitter) -> Vec<Vec<Node>> {
        let sources = |phase: &Vec<Node>| phase.iter().map(|&total| emitter.graph[total].operands[0]).collect();
        let stored: Vec<Node> =
            self.wide.iter().map(|write| write.0).chain(self.riders.iter().map(|rider| rider.0)).collect();
        self.phases.iter().map(sources).chain((!stored.is_empty()).then_some(stored)).collect()
    }

    /// All that the stage computes.
    pub fn nodes(&self, emitter: &Emitter) -> Vec<Node> {
        self.work(emitter).into_iter().flatten().chain(self.narrow.iter().map(|write| write.0)).collect()
    }

    pub fn describe(&self, variant: Variant) -> Variant {
        let partials = self.partials.iter().map(|partial| (partial.0, partial.2.len() as u32)).collect();
        Variant { partials, phases: self.phases.len() as u32, stores_elements: !self.wide.is_empty(), ..variant }
    }
}

pub(super) fn partials_buffer(emitter: &mut Emitter, ty: Ty) -> Memory {
    emitter.array("partials", ty, Space::Buffer { writable: true, aligned: false })
}

/// How many passes must end before a node can be computed.
fn level(emitter: &Emitter, start: Node, levels: &mut HashMap<Node, usize>) -> usize {
    let mut pending = vec![start];
    while let Some(&node) = pending.last() {
        let operands = if emitter.stage.slot_of(node).is_some() { &[][..] } else { &emitter.graph[node].operands };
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
