//! A graph along whose edges one property spreads, such as being varying or being needed.

use std::collections::VecDeque;

use super::{Body, Memory, Value, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node(usize);

/// Has a node for each value, variable and memory of a body, and any number of others.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    first_variable: usize,
    first_memory: usize,
    /// For each node, the latest of its edges.
    heads: Vec<Option<usize>>,
    /// Each edge's target, and the edge before it from the same node.
    edges: Vec<(Node, Option<usize>)>,
    /// For each node that has the property, the node that it came from; a source names itself.
    causes: Vec<Option<Node>>,
    pending: VecDeque<Node>,
}

impl Flow {
    pub(crate) fn new(body: &Body) -> Flow {
        let first_memory = body.values.len() + body.variables.len();
        let nodes = first_memory + body.memories.len();
        Flow {
            first_variable: body.values.len(),
            first_memory,
            heads: vec![None; nodes],
            edges: Vec::new(),
            causes: vec![None; nodes],
            pending: VecDeque::new(),
        }
    }

    pub(crate) fn value(&self, value: Value) -> Node {
        Node(value.index())
    }

    pub(crate) fn variable(&self, variable: Variable) -> Node {
        Node(self.first_variable + variable.index())
    }

    pub(crate) fn memory(&self, memory: Memory) -> Node {
        Node(self.first_memory + memory.index())
    }

    pub(crate) fn as_value(&self, node: Node) -> Option<Value> {
        (node.0 < self.first_variable).then_some(Value(node.0 as u32))
    }

    pub(crate) fn node(&mut self) -> Node {
        self.heads.push(None);
        self.causes.push(None);
        Node(self.heads.len() - 1)
    }

    pub(crate) fn edge(&mut self, from: Node, to: Node) {
        self.edges.push((to, self.heads[from.0].replace(self.edges.len())));
    }

    pub(crate) fn source(&mut self, node: Node) {
        self.reach(node, node);
    }

    /// Spreads the property from the sources, breadth first, so that each explanation is the shortest.
    pub(crate) fn spread(&mut self) {
        while let Some(node) = self.pending.pop_front() {
            let mut edge = self.heads[node.0];
            while let Some(index) = edge {
                let (target, earlier) = self.edges[index];
                self.reach(target, node);
                edge = earlier;
            }
        }
    }

    pub(crate) fn reached(&self, node: Node) -> bool {
        self.causes[node.0].is_some()
    }

    /// The nodes from this one back to its source.
    pub(crate) fn path(&self, node: Node) -> impl Iterator<Item = Node> + '_ {
        std::iter::successors(Some(node), |node| self.causes[node.0].filter(|cause| cause != node))
    }

    fn reach(&mut self, node: Node, cause: Node) {
        if self.causes[node.0].is_none() {
            self.causes[node.0] = Some(cause);
            self.pending.push_back(node);
        }
    }
}
