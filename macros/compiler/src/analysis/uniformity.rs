//! Finds what is the same in all threads of a group, and where their paths part.
//!
//! A number is uniform if the threads that run its statement together agree on it, so uniform numbers
//! exist under varying conditions too. A failed check does not count as parting.

use std::collections::HashMap;

use proc_macro2::Span;

use super::divergence::{Cause, DECLARATION, Meeting, Parting, report};
use super::subgroups::Subgroup;
use crate::diagnostics::Result;
use crate::ir::flow::{Flow, Node};
use crate::ir::{
    Access, BarrierOrigin, Block, Body, Builtin, Collective, Label, Memory, Native, Op, Space, Stmt, Value, Variable,
};

#[derive(Clone, Debug)]
pub struct Uniformity {
    /// Varying things are reached.
    flow: Flow,
}

impl Uniformity {
    pub fn value(&self, value: Value) -> bool {
        !self.flow.reached(self.flow.value(value))
    }

    /// Holds for all of its life, and so for each `Get`.
    pub fn variable(&self, variable: Variable) -> bool {
        !self.flow.reached(self.flow.variable(variable))
    }

    /// Of a local array.
    pub fn array(&self, memory: Memory) -> bool {
        !self.flow.reached(self.flow.memory(memory))
    }
}

/// Fails if some threads of a group might miss a barrier or a collective.
pub(super) fn analyze(body: &Body) -> Result<Uniformity> {
    let Walker { flow, conditions, meetings, .. } = walk(body, None);
    let causes = meetings.into_iter().filter_map(|(meeting, frames)| {
        let frame = frames.into_iter().find(|frame| flow.reached(frame.missing))?;
        let (condition, is_range) = flow.path(frame.missing).find_map(|node| conditions.get(&node).copied())?;
        let source = source(body, &flow, frame.missing)?;
        Some(Cause { meeting, parting: frame.parting, condition, is_range, source })
    });
    report(body, causes)?;
    Ok(Uniformity { flow })
}

/// The value that makes a node vary. Beside fragments, the built-ins of subgroups have become values of their names.
pub(super) fn source(body: &Body, flow: &Flow, node: Node) -> Option<Value> {
    let mut values = flow.path(node).filter_map(|node| flow.as_value(node));
    let built_in = values.find(|&value| matches!(body[value].name.as_deref(), Some("subgroup_id" | "subgroup_lane")));
    built_in.or_else(|| flow.as_value(flow.path(node).last()?))
}

/// What varies among the threads that hold a fragment.
pub(super) fn within(body: &Body, subgroup: Subgroup) -> Flow {
    walk(body, Some(subgroup)).flow
}

fn walk(body: &Body, subgroup: Option<Subgroup>) -> Walker<'_> {
    let mut flow = Flow::new(body);
    for (index, info) in body.values.iter().enumerate() {
        if subgroup.map_or_else(|| is_source(body, &info.op), |_| Subgroup::is_source(&info.op)) {
            flow.source(flow.value(Value(index as u32)));
        }
    }
    let kernel = Frame { parting: Parting::Return, label: None, missing: flow.node(), pinned: false };
    let mut walker = Walker {
        body,
        subgroup,
        flow,
        frames: vec![kernel],
        depths: HashMap::new(),
        conditions: HashMap::new(),
        meetings: Vec::new(),
    };
    walker.block(&body.block);
    walker.flow.spread();
    walker
}

/// The result varies whatever the operands are.
fn is_source(body: &Body, op: &Op) -> bool {
    match *op {
        Op::Builtin(builtin) => {
            matches!(builtin, Builtin::GlobalId(_) | Builtin::LocalId(_) | Builtin::SubgroupId | Builtin::SubgroupLane)
        }
        Op::Load(access) => others_write(body, access),
        Op::Atomic(..) => true,
        Op::Collective(collective, _) => !matches!(collective, Collective::Group(_)),
        _ => false,
    }
}

fn others_write(body: &Body, access: Access) -> bool {
    matches!(body[access.memory].space, Space::Shared { .. } | Space::Buffer { writable: true, .. })
}

/// One way in which threads that entered an enclosing statement may be missing from the present one.
#[derive(Clone, Copy)]
struct Frame {
    parting: Parting,
    label: Option<Label>,
    missing: Node,
    /// A loop is open inside it. A jump out of that loop also affects the statements before the
    /// jump, in the next turn, so it must feed the node that they have used.
    pinned: bool,
}

struct Walker<'a> {
    body: &'a Body,
    /// It compares only the threads that hold one fragment.
    subgroup: Option<Subgroup>,
    flow: Flow,
    frames: Vec<Frame>,
    /// How many frames were open at the declaration of each variable and local array.
    depths: HashMap<Node, usize>,
    /// The span of each condition, and whether it is a loop's range.
    conditions: HashMap<Node, (Span, bool)>,
    meetings: Vec<(Meeting, Vec<Frame>)>,
}

impl Walker<'_> {
    fn block(&mut self, block: &Block) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Define(value) => self.define(value),
            Stmt::Declare(variable, value) => {
                self.depths.insert(self.flow.variable(variable), self.frames.len());
                self.feed(&[value], self.flow.variable(variable));
            }
            Stmt::DeclareArray(memory) => _ = self.depths.insert(self.flow.memory(memory), self.frames.len()),
            Stmt::Set(variable, value) => self.assign(self.flow.variable(variable), &[value]),
            Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => {
                self.assign(self.flow.memory(access.memory), &stmt.operands());
            }
            Stmt::LoadVector { access, ref values, .. } => {
                for &value in values {
                    self.feed(&[access.index], self.flow.value(value));
                    if self.subgroup.is_none() && others_write(self.body, access) {
                        self.flow.source(self.flow.value(value));
                    }
                }
            }
            // What is made of a fragment's numbers alone is the same function of them in each thread.
            Stmt::Native { ref operands, ref results, .. } if self.subgroup.is_some() => {
                results.iter().for_each(|&value| self.feed(operands, self.flow.value(value)));
            }
            Stmt::Native { op, ref results, span, .. } => {
                results.iter().for_each(|&value| self.flow.source(self.flow.value(value)));
                if op.is_collective() {
                    let name =
                        if matches!(op, Native::Fragment(_)) { "`Fragment` operation" } else { "subgroup operation" };
                    self.meetings.push((Meeting { name, span }, self.frames.clone()));
                }
            }
            Stmt::If { condition, ref then, ref otherwise, span } => self.branch(condition, then, otherwise, span),
            Stmt::Block { label, ref body } => self.labelled(Parting::Skip, label, body),
            Stmt::Loop { label, ref body } => self.repeat(label, None, body),
            Stmt::For { label, index, start, end, step, ref body, span } => {
                self.feed(&[start, step], self.flow.value(index));
                let range = self.condition(&[start, end, step], span, true);
                self.repeat(label, Some(range), body);
            }
            Stmt::Break(label) => self.jump(|frame| frame.label == Some(label) && frame.parting != Parting::Continue),
            Stmt::Continue(label) => {
                self.jump(|frame| frame.label == Some(label) && frame.parting == Parting::Continue)
            }
            Stmt::Return => self.jump(|frame| frame.parting == Parting::Return),
            Stmt::Barrier(BarrierOrigin { span, zeroes }) => {
                let name = if zeroes { DECLARATION } else { "barrier" };
                self.meetings.push((Meeting { name, span }, self.frames.clone()));
            }
            Stmt::Check { .. } | Stmt::Print { .. } => {}
        }
    }

    fn define(&mut self, value: Value) {
        let (info, node) = (&self.body[value], self.flow.value(value));
        match info.op {
            Op::Collective(collective, _) if self.subgroup.is_none() => {
                let name = match collective {
                    Collective::Group(_) | Collective::GroupPrefixSum => "group operation",
                    Collective::Subgroup(_) | Collective::Shuffle(_) | Collective::ShuffleXor(_) => {
                        "subgroup operation"
                    }
                };
                return self.meetings.push((Meeting { name, span: info.span }, self.frames.clone()));
            }
            Op::Get(variable) => self.flow.edge(self.flow.variable(variable), node),
            Op::Load(access) => self.flow.edge(self.flow.memory(access.memory), node),
            _ => {}
        }
        let operands = self.subgroup.map_or_else(|| info.op.operands(), |it| it.varying_operands(self.body, &info.op));
        self.feed(&operands, node);
    }

    /// Threads that went missing before the declaration never see the target, so they do not count.
    fn assign(&mut self, target: Node, values: &[Value]) {
        if let Some(&depth) = self.depths.get(&target) {
            self.feed(values, target);
            self.feed_frames(depth, target);
        }
    }

    fn branch(&mut self, condition: Value, then: &Block, otherwise: &Block, span: Span) {
        let missing = self.condition(&[condition], span, false);
        self.frames.push(Frame { parting: Parting::Branch, label: None, missing, pinned: false });
        let before = self.frames.clone();
        self.block(then);
        // Jumps in one branch take no thread from the other.
        let after = std::mem::replace(&mut self.frames, before);
        self.block(otherwise);
        self.frames.pop();
        for (frame, other) in self.frames.iter_mut().zip(after) {
            if frame.missing != other.missing {
                advance(&mut self.flow, frame);
                self.flow.edge(other.missing, frame.missing);
            }
        }
    }

    fn repeat(&mut self, label: Label, range: Option<Node>, body: &Block) {
        let newly_pinned = self.frames.iter().rposition(|frame| frame.pinned).map_or(0, |depth| depth + 1);
        for frame in &mut self.frames[newly_pinned..] {
            advance(&mut self.flow, frame);
            frame.pinned = true;
        }
        let breaks = self.flow.node();
        range.into_iter().for_each(|range| self.flow.edge(range, breaks));
        self.frames.push(Frame { parting: Parting::Break, label: Some(label), missing: breaks, pinned: true });
        self.labelled(Parting::Continue, label, body);
        self.frames.pop();
        self.frames[newly_pinned..].iter_mut().for_each(|frame| frame.pinned = false);
    }

    fn labelled(&mut self, parting: Parting, label: Label, body: &Block) {
        self.frames.push(Frame { parting, label: Some(label), missing: self.flow.node(), pinned: false });
        self.block(body);
        self.frames.pop();
    }

    fn jump(&mut self, is_target: impl Fn(&Frame) -> bool) {
        let depth = self.frames.iter().rposition(is_target).expect("a jump is inside its target");
        if !self.frames[depth].pinned {
            advance(&mut self.flow, &mut self.frames[depth]);
        }
        self.feed_frames(depth + 1, self.frames[depth].missing);
    }

    fn condition(&mut self, values: &[Value], span: Span, is_range: bool) -> Node {
        let node = self.flow.node();
        self.feed(values, node);
        self.conditions.insert(node, (span, is_range));
        node
    }

    fn feed(&mut self, values: &[Value], target: Node) {
        for &value in values {
            self.flow.edge(self.flow.value(value), target);
        }
    }

    fn feed_frames(&mut self, depth: usize, target: Node) {
        for frame in &self.frames[depth..] {
            self.flow.edge(frame.missing, target);
        }
    }
}

/// Gives a frame a new node, so that what feeds it from now on does not affect earlier statements.
fn advance(flow: &mut Flow, frame: &mut Frame) {
    let next = flow.node();
    flow.edge(frame.missing, next);
    frame.missing = next;
}
