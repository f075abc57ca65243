//! Forward-mode differentiation of a scalar function. Each float gets a tangent that is computed
//! beside it, so branches and loops need no tape.

use std::collections::HashMap;

use super::rules::{self, Activity, Holder};
use crate::graph::tensor::{Graph, Node};
use crate::ir::{Access, Block, Body, Builder, Compare, Function, Memory, Op, Space, Stmt, Value, Variable};

/// `gradient` times the slope of one result of a callee by one of its arguments.
pub(super) fn chain(
    graph: &mut Graph,
    callee: usize,
    result: usize,
    arguments: &[Node],
    by: usize,
    gradient: Node,
) -> Node {
    let key = format!("{callee}'{by}");
    let slopes = graph.find_callee(&key).unwrap_or_else(|| {
        let own = &graph.callees[callee];
        let (derived, results) = (derive(own.differentiable(), by), own.results.clone());
        let declared = own.declared.as_ref().map(|_| derived.clone());
        let mut plain = derived;
        rules::drop_declarations(&mut plain.body);
        crate::passes::simplify_function(&mut plain);
        let slopes = graph.add_callee(key, plain, results);
        graph.callees[slopes].declared = declared;
        slopes
    });
    let (prim, function) = (graph[arguments[by]].prim, &graph.callees[slopes].function);
    if function.body.constant(function.results[result]) == Some(0) {
        return graph.zero(prim);
    }
    let has_cases = !function.body.variables.is_empty()
        || function.body.values.iter().any(|value| matches!(value.op, Op::Select(..)));
    let slope = graph.call(slopes, result, arguments);
    let mut product = graph.mul(gradient, slope);
    if has_cases {
        // Where the function is flat, an infinite gradient of its result must not become NaN.
        let zero = graph.zero(graph[slope].prim);
        let is_flat = graph.compare(Compare::Eq, slope, zero);
        product = graph.select(is_flat, zero, product);
    }
    graph.cast(product, prim)
}

/// A function of the same arguments that gives the slope of each result by the argument `by`.
fn derive(function: &Function, by: usize) -> Function {
    let source = &function.body;
    let span = source.values.first().map_or_else(proc_macro2::Span::call_site, |value| value.span);
    let is_argument = |value: &Value| matches!(source[*value].op, Op::Input(input) if input.index() == by);
    let arguments = Vec::from_iter((0..source.values.len() as u32).map(Value).filter(is_argument).map(Holder::Value));
    let mut forward = Forward {
        builder: Builder::with_tables(Body { block: Vec::new(), ..source.clone() }, span),
        source,
        active: Activity::of(source, &arguments, &Vec::from_iter(function.results.iter().copied().map(Holder::Value))),
        tangents: HashMap::new(),
        variables: HashMap::new(),
        arrays: HashMap::new(),
    };
    source.block.iter().for_each(|stmt| forward.stmt(stmt));
    let results = function.results.iter().map(|&result| forward.tangent(result)).collect();
    Function { name: format!("{}_slope", function.name), body: forward.builder.finish(), results }
}

struct Forward<'a> {
    /// It starts with the source's tables, so the source's statements can be pushed as they are.
    builder: Builder,
    source: &'a Body,
    active: Activity,
    tangents: HashMap<Value, Value>,
    variables: HashMap<Variable, Variable>,
    arrays: HashMap<Memory, Memory>,
}

impl Forward<'_> {
    fn tangent(&mut self, value: Value) -> Value {
        self.moving(value).unwrap_or_else(|| self.builder.constant(self.source[value].ty, 0))
    }

    /// The tangent, unless it is zero everywhere.
    fn moving(&mut self, value: Value) -> Option<Value> {
        match self.source[value].op {
            Op::Input(_) if self.active.has_value(value) => Some(self.builder.float(self.source[value].ty, 1.0)),
            _ => self.tangents.get(&value).copied(),
        }
    }

    fn block(&mut self, block: &Block) -> Block {
        self.builder.open();
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.builder.close()
    }

    fn stmt(&mut self, stmt: &Stmt) {
        if matches!(stmt, Stmt::Print { .. }) {
            return;
        }
        let mut copy = stmt.without_blocks();
        copy.blocks_mut().zip(stmt.blocks()).for_each(|(to, from)| *to = self.block(from));
        self.builder.push(copy);
        match *stmt {
            Stmt::Define(value) if self.active.has_value(value) => {
                self.builder.span = self.source[value].span;
                let tangent = self.define(value);
                self.tangents.extend(tangent.map(|tangent| (value, tangent)));
            }
            Stmt::Declare(variable, value) if self.active.has(Holder::Variable(variable)) => {
                let (name, first) = (format!("{}_slope", self.source[variable].name), self.tangent(value));
                self.variables.insert(variable, self.builder.declare(&name, first));
            }
            Stmt::Set(variable, value) if self.active.has(Holder::Variable(variable)) => {
                let tangent = self.tangent(value);
                self.builder.set(self.variables[&variable], tangent);
            }
            Stmt::DeclareArray(memory) if self.active.has(Holder::Memory(memory)) => {
                let mut info = self.source[memory].clone();
                debug_assert!(matches!(info.space, Space::Local { .. }));
                info.name.push_str("_slope");
                info.format = info.format.map(|format| format.ty().format());
                self.arrays.insert(memory, self.builder.memory(info));
            }
            Stmt::Store { access, value, .. } if self.active.has(Holder::Memory(access.memory)) => {
                let tangent = self.tangent(value);
                self.builder.store(self.beside(access), tangent);
            }
            _ => {}
        }
    }

    fn beside(&self, access: Access) -> Access {
        Access { memory: self.arrays[&access.memory], format: access.format.ty().format(), ..access }
    }

    fn define(&mut self, value: Value) -> Option<Value> {
        let (op, ty) = (&self.source[value].op, self.source[value].ty);
        match *op {
            Op::Get(variable) => return Some(self.builder.get(self.variables[&variable])),
            Op::Load(access) => return Some(self.builder.load(self.beside(access))),
            Op::Select(condition, a, b) => {
                let (a, b) = (self.tangent(a), self.tangent(b));
                return Some(self.builder.select(condition, a, b));
            }
            _ => {}
        }
        let mut sum = None;
        for (position, operand) in rules::sloped(self.source, value) {
            let Some(tangent) = self.moving(operand) else { continue };
            let mut term = rules::chain(&mut self.builder, op, value, position, tangent);
            if matches!(op, Op::Math(..) | Op::CustomDerivative(_)) && self.builder.body().constant(tangent).is_none() {
                term = rules::unless_still(&mut self.builder, tangent, term);
            }
            let term = self.builder.cast(term, ty);
            sum = Some(sum.map_or(term, |sum| self.builder.add(sum, term)));
        }
        sum
    }
}
