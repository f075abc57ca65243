//! Keeps a row's values on chip from one pass to the next, when the row is short enough.

use std::collections::{HashMap, HashSet};

use super::emitter::Emitter;
use super::passes::Element;
use crate::graph::plan::Footprint;
use crate::graph::tensor::{Node, overlap};
use crate::ir::{Memory, Space, Value};

const MAX_CACHED: usize = 4;

pub(super) struct Cache {
    /// The row fits, and one launch runs all the passes.
    fits: Value,
    entries: Vec<Entry>,
}

struct Entry {
    node: Node,
    memory: Memory,
    written_in: usize,
    read_in: Vec<usize>,
}

impl Cache {
    /// Caches the latest values that a pass shares with an earlier one, if they cost `least` or more.
    pub fn new(emitter: &mut Emitter, work: &[Vec<Node>], fits: Value, space: &Space, least: u32) -> Cache {
        let (graph, stage) = (emitter.graph, emitter.stage);
        let (mut entries, mut computed_in) = (Vec::<Entry>::new(), HashMap::new());
        for (pass, nodes) in work.iter().enumerate() {
            let (mut pending, mut seen) = (nodes.clone(), HashSet::new());
            while let Some(node) = pending.pop() {
                if !graph[node].data || !overlap(&graph[node].dims, &stage.over) || !seen.insert(node) {
                    continue;
                }
                let written_in = *computed_in.entry(node).or_insert(pass);
                let cost = || Footprint::of_row(graph, stage, &emitter.plan.slots, node).cost;
                if let Some(entry) = entries.iter_mut().find(|entry| entry.node == node) {
                    entry.read_in.push(pass);
                } else if written_in < pass && entries.len() < MAX_CACHED && (least == 0 || cost() >= least) {
                    let memory = emitter.array("row", graph[node].prim.ty(), space.clone());
                    entries.push(Entry { node, memory, written_in, read_in: vec![pass] });
                } else {
                    pending.extend(emitter.eager_operands(node));
                }
            }
        }
        Cache { fits, entries }
    }

    /// Makes the cached values of these elements known.
    pub fn read(&self, emitter: &mut Emitter, pass: usize, elements: &[Element]) {
        let entries = self.entries.iter().filter(|entry| entry.read_in.contains(&pass));
        let wanted =
            entries.flat_map(|entry| elements.iter().map(move |element| (entry, element))).map(|(entry, element)| {
                let zero = emitter.b.constant(emitter.graph[entry.node].prim.ty(), 0);
                (entry, element, emitter.b.declare("cached", zero))
            });
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return;
        }
        let [recall, repeat] = [true, false].map(|is_cached| {
            let wanted = &wanted;
            move |emitter: &mut Emitter| {
                for &(entry, element, variable) in wanted {
                    let value = match is_cached {
                        true => emitter.load(entry.memory, element.place),
                        false => emitter.value(entry.node, &element.point),
                    };
                    emitter.b.set(variable, value);
                }
            }
        });
        emitter.if_else(self.fits, recall, repeat);
        for (entry, element, variable) in wanted {
            let value = emitter.b.get(variable);
            emitter.remember(emitter.key(entry.node, &element.point), value);
        }
    }

    pub fn write(&self, emitter: &mut Emitter, pass: usize, elements: &[Element]) {
        let entries: Vec<&Entry> = self.entries.iter().filter(|entry| entry.written_in == pass).collect();
        if entries.is_empty() {
            return;
        }
        emitter.when(self.fits, |emitter| {
            for (entry, element) in
                entries.iter().flat_map(|entry| elements.iter().map(move |element| (entry, element)))
            {
                let value = emitter.value(entry.node, &element.point);
                emitter.store(entry.memory, element.place, value);
            }
        });
    }
}
