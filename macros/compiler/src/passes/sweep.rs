//! Removes whatever no effect depends on, and renumbers what remains.
//!
//! Inputs, buffers and shared memory stay. So does a `Loop`, which may never end, and a collective,
//! whose place the uniformity analysis has yet to judge.

use crate::ir::flow::{Flow, Node};
use crate::ir::{Block, Body, Memory, Op, Size, Space, Stmt, Value, Variable};

pub(super) fn sweep(body: &mut Body, results: &mut [Value], sizes: &mut [Size]) {
    let mut flow = Flow::new(body);
    let root = flow.node();
    let mut marker = Marker { body, flow, root, stmts: Vec::new() };
    marker.block(&body.block, root);
    marker.needs(root, results);
    let Marker { mut flow, stmts, .. } = marker;
    flow.source(root);
    flow.spread();

    let values = Numbering::of(&mut body.values, |index, _| flow.reached(flow.value(Value(index))));
    let variables = Numbering::of(&mut body.variables, |index, _| flow.reached(flow.variable(Variable(index))));
    let memories = Numbering::of(&mut body.memories, |index, info| {
        matches!(info.space, Space::Buffer { .. } | Space::Shared { .. }) || flow.reached(flow.memory(Memory(index)))
    });
    for info in &mut body.values {
        info.op.visit_operands(|operand| values.update(&mut operand.0));
        match &mut info.op {
            Op::Get(variable) => variables.update(&mut variable.0),
            Op::Load(access) | Op::Atomic(_, access) => memories.update(&mut access.memory.0),
            _ => {}
        }
    }
    results.iter_mut().for_each(|result| values.update(&mut result.0));
    let needed = stmts.into_iter().map(|node| flow.reached(node)).collect::<Vec<_>>().into_iter();
    let mut sweeper = Sweeper { needed, values, variables, memories, messages: Vec::new() };
    sweeper.block(&mut body.block);
    body.messages = sweeper.messages.iter().map(|&old| body.messages[old as usize].clone()).collect();
    sweep_spec_constants(body, sizes);
}

fn sweep_spec_constants(body: &mut Body, sizes: &mut [Size]) {
    let in_values = body
        .values
        .iter_mut()
        .filter_map(|info| if let Op::SpecConstant(spec_constant) = &mut info.op { Some(spec_constant) } else { None });
    let sizes = body.memories.iter_mut().filter_map(|info| info.space.len_mut()).chain(sizes);
    let in_sizes =
        sizes.filter_map(|size| if let Size::SpecConstant(spec_constant) = size { Some(spec_constant) } else { None });
    let uses: Vec<_> = in_values.chain(in_sizes).collect();
    let mut used = vec![false; body.spec_constants.len()];
    uses.iter().for_each(|spec_constant| used[spec_constant.index()] = true);
    let spec_constants = Numbering::of(&mut body.spec_constants, |index, _| used[index as usize]);
    uses.into_iter().for_each(|spec_constant| spec_constants.update(&mut spec_constant.0));
}

/// Draws an edge from each thing to what it needs.
struct Marker<'a> {
    body: &'a Body,
    flow: Flow,
    root: Node,
    /// The node of each statement, in the order of [`Stmt::walk`].
    stmts: Vec<Node>,
}

impl Marker<'_> {
    fn block(&mut self, block: &Block, parent: Node) {
        for stmt in block {
            let node = match *stmt {
                Stmt::Define(value) => self.flow.value(value),
                _ => self.flow.node(),
            };
            self.stmts.push(node);
            self.flow.edge(node, parent);
            self.stmt(stmt, node);
            stmt.blocks().for_each(|inner| self.block(inner, node));
        }
    }

    fn stmt(&mut self, stmt: &Stmt, node: Node) {
        let flow = &mut self.flow;
        match *stmt {
            Stmt::Define(value) => {
                let op = &self.body[value].op;
                match *op {
                    Op::Get(variable) => flow.edge(node, flow.variable(variable)),
                    Op::Load(access) => flow.edge(node, flow.memory(access.memory)),
                    Op::Atomic(_, access) => {
                        flow.edge(node, flow.memory(access.memory));
                        flow.edge(self.root, node);
                    }
                    Op::Collective(..) => flow.edge(self.root, node),
                    _ => {}
                }
                return self.needs(node, &op.operands());
            }
            Stmt::Declare(variable, _) | Stmt::Set(variable, _) => flow.edge(flow.variable(variable), node),
            Stmt::DeclareArray(memory) => flow.edge(flow.memory(memory), node),
            Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => {
                let is_local = matches!(self.body[access.memory].space, Space::Local { .. });
                flow.edge(if is_local { flow.memory(access.memory) } else { self.root }, node);
            }
            Stmt::LoadVector { access, ref values, .. } => {
                flow.edge(node, flow.memory(access.memory));
                values.iter().for_each(|&value| flow.edge(flow.value(value), node));
                self.needs(node, values);
            }
            Stmt::Native { mut op, ref results, .. } => {
                op.visit_memories(|memory| flow.edge(node, flow.memory(*memory)));
                flow.edge(self.root, node);
                self.needs(node, results);
            }
            Stmt::For { index, .. } => self.needs(node, &[index]),
            Stmt::If { .. } | Stmt::Block { .. } => {}
            Stmt::Loop { .. } | Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return => flow.edge(self.root, node),
            Stmt::Barrier(_) | Stmt::Check { .. } | Stmt::Print { .. } => flow.edge(self.root, node),
        }
        self.needs(node, &stmt.operands());
    }

    fn needs(&mut self, node: Node, values: &[Value]) {
        for &value in values {
            self.flow.edge(node, self.flow.value(value));
        }
    }
}

/// The new position of each entry of a list.
struct Numbering(Vec<u32>);

impl Numbering {
    /// Removes the entries that are not to be kept.
    fn of<T>(list: &mut Vec<T>, keep: impl Fn(u32, &T) -> bool) -> Numbering {
        let (mut positions, mut kept) = (Vec::with_capacity(list.len()), 0);
        list.retain(|entry| {
            let keep = keep(positions.len() as u32, entry);
            positions.push(kept);
            kept += u32::from(keep);
            keep
        });
        Numbering(positions)
    }

    fn update(&self, position: &mut u32) {
        *position = self.0[*position as usize];
    }
}

struct Sweeper {
    /// Whether each statement stays, in the order of [`Stmt::walk`].
    needed: std::vec::IntoIter<bool>,
    values: Numbering,
    variables: Numbering,
    memories: Numbering,
    /// The old position of each message that stays.
    messages: Vec<u32>,
}

impl Sweeper {
    fn block(&mut self, block: &mut Block) {
        block.retain_mut(|stmt| {
            let needed = self.needed.next() == Some(true);
            if needed {
                self.renumber(stmt);
            }
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            needed
        });
    }

    fn renumber(&mut self, stmt: &mut Stmt) {
        stmt.visit_operands(|operand| self.values.update(&mut operand.0));
        match stmt {
            Stmt::Define(value) | Stmt::For { index: value, .. } => self.values.update(&mut value.0),
            Stmt::Declare(variable, _) | Stmt::Set(variable, _) => self.variables.update(&mut variable.0),
            Stmt::DeclareArray(memory) => self.memories.update(&mut memory.0),
            Stmt::Store { access, .. } | Stmt::StoreVector { access, .. } => self.memories.update(&mut access.memory.0),
            Stmt::LoadVector { access, values, .. } => {
                self.memories.update(&mut access.memory.0);
                values.iter_mut().for_each(|value| self.values.update(&mut value.0));
            }
            Stmt::Native { op, results, .. } => {
                op.visit_memories(|memory| self.memories.update(&mut memory.0));
                results.iter_mut().for_each(|value| self.values.update(&mut value.0));
            }
            Stmt::Check { message, .. } | Stmt::Print { message, .. } => {
                self.messages.push(message.0);
                message.0 = self.messages.len() as u32 - 1;
            }
            Stmt::If { .. } | Stmt::Block { .. } | Stmt::Loop { .. } => {}
            Stmt::Break(_) | Stmt::Continue(_) | Stmt::Return | Stmt::Barrier(_) => {}
        }
    }
}
