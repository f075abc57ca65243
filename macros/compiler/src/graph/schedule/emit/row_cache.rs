//! Keeps a row's values on chip from one pass to the next, when the row is short enough.

use std::collections::{HashMap, HashSet};

use super::{Element, Emitter, Passes};
use crate::graph::plan::Footprint;
use crate::graph::tensor::{Node, Op, overlap};
use crate::ir::{Memory, Space, Value};

const MAX_CACHED: usize = 4;

pub(crate) struct Cache {
    /// The row fits, and one launch runs all the passes.
    fits: Value,
    entries: Vec<Entry>,
    /// The memory of each entry.
    arrays: Vec<Memory>,
}

/// Passes count from the one that only [loads](Passes::loads).
struct Entry {
    node: Node,
    written_in: usize,
    read_in: Vec<usize>,
}

impl Cache {
    /// Caches the latest values that a pass shares with an earlier one, if they cost `least` or more.
    pub fn new(e: &mut Emitter, passes: &Passes, fits: Value, space: &Space, least: u32) -> Cache {
        let (graph, stage) = (e.graph, e.stage);
        let work = [vec![passes.loads.clone()], passes.work(e)].concat();
        let (mut entries, mut computed_in) = (Vec::<Entry>::new(), HashMap::new());
        // A pass that only loads hands its arrays on to the next.
        let most = MAX_CACHED + passes.loads.len();
        for (pass, nodes) in work.iter().enumerate() {
            // Each node, and whether it is needed only inside a branch.
            let (mut pending, mut seen) = (Vec::from_iter(nodes.iter().map(|&node| (node, false))), HashSet::new());
            while let Some((node, is_guarded)) = pending.pop() {
                let is_guarded = is_guarded && e.may_fault(node);
                if !graph[node].data || !overlap(&graph[node].dims, &stage.over) || !seen.insert((node, is_guarded)) {
                    continue;
                }
                let eager = e.eager_operands(node);
                let is_choice = graph[node].op == Op::Select && !eager.is_empty();
                let operands = if is_choice { &graph[node].operands } else { eager };
                let operands = operands.iter().enumerate().map(|(at, &each)| (each, is_guarded || at >= eager.len()));
                if is_guarded {
                    pending.extend(operands);
                    continue;
                }
                let written_in = *computed_in.entry(node).or_insert(pass);
                let cost = || Footprint::of_row(graph, stage, &e.plan.slots, node).cost;
                if let Some(entry) = entries.iter_mut().find(|entry| entry.node == node) {
                    entry.read_in.push(pass);
                } else if written_in < pass && entries.len() < most && (least == 0 || cost() >= least) {
                    entries.push(Entry { node, written_in, read_in: vec![pass] });
                } else {
                    pending.extend(operands);
                }
            }
        }
        // A pass reads an element before it writes any, so an entry can take over from one that ends there.
        entries.sort_by_key(|entry| entry.written_in);
        let mut held = Vec::<(Memory, &Entry)>::new();
        let arrays = entries.iter().map(|entry| {
            let prim = graph[entry.node].prim;
            let has_ended =
                |old: &Entry| graph[old.node].prim == prim && old.read_in.iter().all(|&pass| pass <= entry.written_in);
            let free = held.iter().position(|held| has_ended(held.1)).map(|at| held.remove(at).0);
            let memory = free.unwrap_or_else(|| e.array("row", prim.ty(), space.clone()));
            held.push((memory, entry));
            memory
        });
        Cache { fits, arrays: arrays.collect(), entries }
    }

    pub fn array_count(&self) -> usize {
        self.arrays.iter().collect::<HashSet<_>>().len()
    }

    fn entries(&self) -> impl Iterator<Item = (&Entry, Memory)> {
        self.entries.iter().zip(self.arrays.iter().copied())
    }

    /// Makes the cached values of these elements known.
    pub fn read(&self, e: &mut Emitter, pass: usize, elements: &[Element]) {
        let entries = self.entries().filter(|entry| entry.0.read_in.contains(&pass));
        let mut wanted = Vec::new();
        for entry in entries {
            wanted
                .extend(elements.iter().map(|each| (entry, each, e.zeroed("cached", e.graph[entry.0.node].prim.ty()))));
        }
        if wanted.is_empty() {
            return;
        }
        let recall = |e: &mut Emitter| wanted.iter().for_each(|&(entry, each, to)| e.set(to, entry.1.at(each.place)));
        e.if_else(self.fits, recall, |e| {
            for &((entry, _), element, variable) in &wanted {
                let value = e.value(entry.node, &element.point);
                e.set(variable, value);
            }
        });
        for ((entry, _), element, variable) in wanted {
            e.remember(entry.node, &element.point, variable);
        }
    }

    pub fn write(&self, e: &mut Emitter, pass: usize, elements: &[Element]) {
        let entries: Vec<_> = self.entries().filter(|entry| entry.0.written_in == pass).collect();
        if entries.is_empty() {
            return;
        }
        e.when(self.fits, |e| {
            for &(entry, memory) in &entries {
                elements.iter().for_each(|each| e.stash(&[(entry.node, memory)], &each.point, each.place));
            }
        });
    }
}
