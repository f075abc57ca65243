//! Gives each stored value a tensor, and lists the launcher's steps.
//!
//! A temporary is allocated just before its stage and freed after its last reader. A tensor that is
//! changed in place is first copied if its old value is still needed, so no plan can read too late.

use std::collections::{HashMap, HashSet};

use kernova_schedules::convention::PORTABLE_BINDINGS;

use super::cone::cone;
use super::group::Groups;
use super::{Kind, Order, Plan, Role, Slot, Stage, Step, is_zeros};
use crate::graph::tensor::{Dim, Graph, Node, Op, Passing, includes, same_names};
use crate::scalar::Prim;

/// Of the buffers that the smallest devices bind, one is for faults, and the runtime can gather all that
/// are only read into another.
pub(crate) const MAX_WRITTEN: usize = PORTABLE_BINDINGS - 2;

struct Storage<'a> {
    graph: &'a Graph,
    plan: Plan,
    location: HashMap<Node, usize>,
    /// The node that each slot holds now.
    occupant: Vec<Option<Node>>,
    /// The last stage that needs each node.
    last_use: HashMap<Node, usize>,
    /// The order of the axes of each parameter and result.
    layouts: Vec<&'a [Dim]>,
}

pub(super) fn assign(graph: &Graph, groups: Groups, roles: &[Role]) -> Plan {
    let stages = list_accesses(graph, groups, roles);
    let mut last_use = HashMap::new();
    for (index, stage) in stages.iter().enumerate() {
        last_use.extend(stage.reads.iter().map(|read| (read.0, index)));
    }
    let updates = graph.updates.iter().map(|update| &update.1);
    last_use.extend(graph.results.iter().chain(updates).map(|&end| (end, usize::MAX)));
    let params = graph.params.iter().filter_map(|param| param.axes.as_deref());
    let layouts = params.chain(graph.results.iter().map(|&result| &graph[result].dims[..])).collect();
    let plan = Plan { stages: Vec::new(), slots: Vec::new(), steps: Vec::new(), results: Vec::new() };
    let mut storage = Storage { graph, plan, location: HashMap::new(), occupant: Vec::new(), last_use, layouts };
    // A parameter's slot has the parameter's number.
    for (position, param) in graph.params.iter().enumerate() {
        let axes = param.axes.clone().unwrap_or_default();
        storage.plan.slots.push(Slot { name: param.name.clone(), param: Some(position), element: param.element, axes });
        storage.occupant.push(None);
    }
    for node in graph.live() {
        if let Op::Tensor(param) = graph[node].op {
            storage.put(node, param);
        }
    }
    stages.into_iter().for_each(|stage| storage.run(stage));
    storage.plan.results = graph.results.iter().map(|&result| storage.locate(result)).collect();
    for &(param, node) in &graph.updates {
        let from = storage.locate(node);
        storage.plan.steps.extend((from != param).then_some(Step::Copy { from, to: param }));
    }
    storage.plan
}

/// Lists what each stage reads and writes, with no slots yet, and splits one that writes too much.
fn list_accesses(graph: &Graph, groups: Groups, roles: &[Role]) -> Vec<Stage> {
    let mut needed_later = HashSet::new();
    let mut stages = Vec::new();
    for (index, stage) in groups.stages.iter().enumerate().rev() {
        let is_written = |member: &Node| {
            needed_later.contains(member) || matches!(graph[*member].op, Op::Keep(_) | Op::Scatter(..) | Op::Entry(_))
        };
        let written: Vec<Node> = stage.members.iter().copied().filter(is_written).collect();
        // A matmul always has a buffer of partial sums.
        let limit = MAX_WRITTEN - usize::from(matches!(stage.kind, Kind::Matmul(_)));
        let parts: Vec<_> = written.chunks(limit).collect();
        for (part, written) in parts.into_iter().enumerate().rev() {
            let (mut members, mut reads): (HashSet<Node>, _) = (written.iter().copied().collect(), Vec::new());
            for &member in stage.members.iter().rev() {
                if members.contains(&member) {
                    for used in cone(graph, member, |node| roles[node.index()] != Role::Inline).uses {
                        if groups.stage_of(used.node) == Some(index) {
                            members.insert(used.node);
                        } else {
                            reads.push((used.node, 0));
                        }
                    }
                }
            }
            reads.sort();
            reads.dedup();
            needed_later.extend(reads.iter().map(|read| read.0));
            let members = stage.members.iter().copied().filter(|member| members.contains(member)).collect();
            let mut stage =
                Stage { members, reads, writes: written.iter().map(|&node| (node, 0)).collect(), ..stage.clone() };
            if part > 0 {
                stage.reason = "the stage before it writes as many tensors as the smallest devices allow".to_owned();
            }
            stages.push(stage);
        }
    }
    stages.reverse();
    stages
}

impl Storage<'_> {
    fn put(&mut self, node: Node, slot: usize) {
        self.location.insert(node, slot);
        self.occupant[slot] = Some(node);
    }

    fn allocate(&mut self, node: Node, element: Prim, axes: Vec<Dim>, zeroed: bool) -> usize {
        let slot = self.plan.slots.len();
        let info = &self.graph[node];
        let value = if matches!(info.op, Op::Keep(_)) { &self.graph[info.operands[0]] } else { info };
        let name = match (self.graph.results.iter().position(|&result| result == node), &value.name) {
            (Some(_), _) if self.graph.results.len() == 1 => "result".to_owned(),
            (Some(position), _) => format!("result{}", position + 1),
            (None, Some(name)) if !self.plan.slots.iter().any(|slot| slot.name == *name) => name.clone(),
            (None, Some(name)) => format!("{name}_{}", slot - self.graph.params.len() + 1),
            (None, None) => format!("temporary{}", slot - self.graph.params.len() + 1),
        };
        self.plan.slots.push(Slot { name, param: None, element, axes });
        self.occupant.push(None);
        self.plan.steps.push(Step::Allocate { slot, zeroed });
        self.put(node, slot);
        slot
    }

    fn locate(&mut self, node: Node) -> usize {
        self.location.get(&node).copied().unwrap_or_else(|| {
            debug_assert!(is_zeros(self.graph, node));
            let info = &self.graph[node];
            self.allocate(node, info.element.unwrap_or(info.prim), info.dims.clone(), true)
        })
    }

    /// Makes a slot safe to overwrite, by moving its value if a later stage needs it or `is_read` says so.
    fn vacate(&mut self, slot: usize, is_read: impl FnOnce(Node) -> bool) {
        let Some(old) = self.occupant[slot].take() else { return };
        if self.last_use.get(&old).is_some_and(|&last| last > self.plan.stages.len()) || is_read(old) {
            let Slot { element, axes, .. } = &self.plan.slots[slot];
            let to = self.allocate(old, *element, axes.clone(), false);
            self.plan.steps.push(Step::Copy { from: slot, to });
        }
    }

    fn run(&mut self, mut stage: Stage) {
        let graph = self.graph;
        let needed: Vec<Node> = stage.reads.iter().map(|read| read.0).collect();
        let mut touched: Vec<usize> = needed.iter().map(|&node| self.locate(node)).collect();
        match stage.kind {
            Kind::Entry(entry) => self.pass_to_entry(&mut stage, entry),
            Kind::Scatter(scatter) => {
                let (base, operands) = (graph[scatter].operands[0], &graph[scatter].operands[1..]);
                let is_base = |operand: &Node| {
                    let uses_base =
                        || cone(graph, *operand, |node| needed.contains(&node)).uses.iter().any(|u| u.node == base);
                    *operand == base || (!needed.contains(operand) && uses_base())
                };
                let (slot, reads_base) = (self.location[&base], operands.iter().any(is_base));
                self.vacate(slot, |_| reads_base);
                stage.reads.retain(|read| read.0 != base || reads_base);
                stage.writes = vec![(scatter, slot)];
                self.locate_reads(&mut stage);
                self.put(scatter, slot);
            }
            _ => self.place_outputs(&mut stage),
        }
        self.plan.steps.push(Step::Run(self.plan.stages.len()));
        touched.extend(stage.reads.iter().chain(&stage.writes).map(|access| access.1));
        touched.sort();
        touched.dedup();
        for slot in touched.into_iter().filter(|&slot| self.plan.slots[slot].param.is_none_or(|param| graph.params[param].is_saved)) {
            let last_use = self.occupant[slot].and_then(|node| self.last_use.get(&node));
            if last_use.is_none_or(|&last| last <= self.plan.stages.len()) {
                self.plan.steps.push(Step::Free(slot));
            }
        }
        self.plan.stages.push(stage);
    }

    fn locate_reads(&self, stage: &mut Stage) {
        stage.reads.iter_mut().for_each(|read| read.1 = self.location[&read.0]);
    }

    fn pass_to_entry(&mut self, stage: &mut Stage, entry: Node) {
        let graph = self.graph;
        let (Op::Entry(index), operands) = (&graph[entry].op, &graph[entry].operands) else { return };
        let passing = &graph.entries[*index].arguments;
        let (mut reads, mut writes, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for (position, &operand) in operands.iter().enumerate() {
            match passing[position] {
                Passing::Scalar(_) => {}
                Passing::Read => reads.push((operand, 0)),
                Passing::Write => {
                    let slot = self.location[&operand];
                    let is_read = |other: usize| {
                        operands[other] == operand && (other > position || passing[other] == Passing::Read)
                    };
                    self.vacate(slot, |_| (0..operands.len()).any(is_read));
                    writes.push((operand, slot));
                    let is_output =
                        |node: &&Node| graph[**node].op == Op::Output(position) && graph[**node].operands == [entry];
                    outputs.extend(self.last_use.keys().find(is_output).map(|&output| (output, slot)));
                }
            }
        }
        (stage.reads, stage.writes) = (reads, writes);
        self.locate_reads(stage);
        outputs.into_iter().for_each(|(output, slot)| self.put(output, slot));
    }

    fn place_outputs(&mut self, stage: &mut Stage) {
        let graph = self.graph;
        let written: Vec<Node> = std::mem::take(&mut stage.writes).into_iter().map(|write| write.0).collect();
        let (kept, shared): (Vec<Node>, Vec<Node>) =
            written.into_iter().partition(|&node| graph[node].element.is_some());
        for &node in &kept {
            if let Op::Keep(Some(param)) = graph[node].op {
                self.vacate(param, |old| !can_overwrite(graph, stage, node, old));
            }
        }
        self.locate_reads(stage);
        for &node in &kept {
            let info = &graph[node];
            let slot = match info.op {
                Op::Keep(Some(param)) => param,
                _ => self.allocate(node, info.element.unwrap_or(info.prim), info.dims.clone(), false),
            };
            self.put(node, slot);
            stage.writes.push((node, slot));
        }
        let mut order: Option<Vec<Dim>> = None;
        for node in shared {
            let info = &graph[node];
            let holds_it = |keep: &&Node| {
                let keep_info = &graph[**keep];
                graph.results.contains(keep)
                    && keep_info.operands == [node]
                    && keep_info.element == Some(info.prim)
                    && keep_info.dims.len() == info.dims.len()
            };
            if let Some(keep) = kept.iter().find(holds_it) {
                self.location.insert(node, self.location[keep]);
                continue;
            }
            // A value that is shaped like a parameter or a result will probably meet it.
            let axes = match self.layouts.iter().find(|layout| same_names(layout, &info.dims)) {
                Some(layout) => layout.to_vec(),
                None => {
                    let order = order.get_or_insert_with(|| Order::of_storage(graph, stage, &self.plan.slots));
                    order.iter().copied().filter(|dim| info.dims.contains(dim)).collect()
                }
            };
            // Small integers and truths are stored in the words that they are computed in.
            let element = match info.prim {
                Prim::Bool | Prim::U8 | Prim::U16 => Prim::U32,
                Prim::I8 | Prim::I16 => Prim::I32,
                other => other,
            };
            let slot = self.allocate(node, element, axes, false);
            stage.writes.push((node, slot));
        }
    }
}

/// Each element of `old` is read only by the thread that then stores `new` over it.
fn can_overwrite(graph: &Graph, stage: &Stage, new: Node, old: Node) -> bool {
    let is_wide = |node: Node| {
        graph[node].has_stage && graph[node].element.is_none() || !includes(&stage.dims, &graph[node].dims)
    };
    let is_given =
        |node: Node| stage.slot_of(node).is_some() || (graph[node].has_stage && stage.members.contains(&node));
    stage.members.iter().all(|&member| {
        let cone = cone(graph, member, is_given);
        let used = cone.uses.iter().find(|used| used.node == old);
        // Every thread of a row reads a value of the row, but only one stores it.
        let is_shared = stage.kind == Kind::Reduce && is_wide(member) && !is_wide(new);
        used.is_none_or(|used| used.aligned && !is_shared)
    })
}
