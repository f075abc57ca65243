//! Forward-mode differentiation of a scalar function. Each float gets a tangent that is computed
//! beside it, so branches and loops need no tape.

use std::collections::{HashMap, HashSet};

use crate::graph::tensor::{Graph, Node};
use crate::ir::{Access, Binary, Block, Body, Builder, Compare, Function, Memory, Op, Space, Stmt, Ty, Unary};
use crate::ir::{Value, Variable};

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
        graph.add_callee(key, derive(&own.function, by), own.results.clone())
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
    let mut forward = Forward {
        builder: Builder::with_tables(Body { block: Vec::new(), ..source.clone() }, span),
        source,
        active: Activity::of(source, by),
        tangents: HashMap::new(),
        variables: HashMap::new(),
        arrays: HashMap::new(),
    };
    source.block.iter().for_each(|stmt| forward.stmt(stmt));
    let results = function.results.iter().map(|&result| forward.tangent(result)).collect();
    let mut derived = Function { name: format!("{}_slope", function.name), body: forward.builder.finish(), results };
    crate::passes::simplify_function(&mut derived);
    derived
}

/// What depends on the argument.
#[derive(Default)]
struct Activity {
    values: HashSet<Value>,
    variables: HashSet<Variable>,
    arrays: HashSet<Memory>,
}

impl Activity {
    fn of(body: &Body, by: usize) -> Activity {
        let mut active = Activity::default();
        let is_argument = |value: &Value| matches!(body[*value].op, Op::Input(input) if input.index() == by);
        active.values.extend((0..body.values.len() as u32).map(Value).filter(is_argument));
        // A loop can carry a dependence back to an earlier statement.
        loop {
            let known = active.variables.len() + active.arrays.len();
            body.block.iter().for_each(|stmt| stmt.walk(&mut |stmt| active.visit(body, stmt)));
            if active.variables.len() + active.arrays.len() == known {
                return active;
            }
        }
    }

    fn visit(&mut self, body: &Body, stmt: &Stmt) {
        match stmt {
            Stmt::Define(value) if matches!(body[*value].ty, Ty::F32 | Ty::F64 | Ty::Param(_)) => {
                let depends = match &body[*value].op {
                    Op::Get(variable) => self.variables.contains(variable),
                    Op::Load(access) => self.arrays.contains(&access.memory),
                    op => op.operands().iter().any(|operand| self.values.contains(operand)),
                };
                self.values.extend(depends.then_some(*value));
            }
            Stmt::Declare(variable, value) | Stmt::Set(variable, value) if self.values.contains(value) => {
                self.variables.insert(*variable);
            }
            Stmt::Store { access, value, .. } if self.values.contains(value) => {
                self.arrays.insert(access.memory);
            }
            _ => {}
        }
    }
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
            Op::Input(_) if self.active.values.contains(&value) => Some(self.builder.float(self.source[value].ty, 1.0)),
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
            Stmt::Define(value) if self.active.values.contains(&value) => {
                self.builder.span = self.source[value].span;
                let tangent = self.define(value);
                self.tangents.extend(tangent.map(|tangent| (value, tangent)));
            }
            Stmt::Declare(variable, value) if self.active.variables.contains(&variable) => {
                let (name, first) = (format!("{}_slope", self.source[variable].name), self.tangent(value));
                self.variables.insert(variable, self.builder.declare(&name, first));
            }
            Stmt::Set(variable, value) if self.active.variables.contains(&variable) => {
                let tangent = self.tangent(value);
                self.builder.set(self.variables[&variable], tangent);
            }
            Stmt::DeclareArray(memory) if self.active.arrays.contains(&memory) => {
                let mut info = self.source[memory].clone();
                debug_assert!(matches!(info.space, Space::Local { .. }));
                info.name.push_str("_slope");
                info.format = info.format.map(|format| format.ty().format());
                self.arrays.insert(memory, self.builder.memory(info));
            }
            Stmt::Store { access, value, .. } if self.active.arrays.contains(&access.memory) => {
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
        let ty = self.source[value].ty;
        let zero = self.builder.constant(ty, 0);
        Some(match self.source[value].op {
            Op::Get(variable) => self.builder.get(self.variables[&variable]),
            Op::Load(access) => self.builder.load(self.beside(access)),
            Op::Cast(a) | Op::Round(_, a) => {
                let tangent = self.moving(a)?;
                self.builder.cast(tangent, ty)
            }
            Op::Unary(op, a) => {
                let tangent = self.moving(a)?;
                let negated = self.builder.unary(Unary::Neg, tangent);
                if op == Unary::Neg {
                    return Some(negated);
                }
                let [above, below] = [Compare::Gt, Compare::Lt].map(|side| self.builder.compare(side, a, zero));
                let falling = self.builder.select(below, negated, zero);
                self.builder.select(above, tangent, falling)
            }
            Op::Binary(op, a, b) => return self.binary(op, a, b, value),
            Op::Select(condition, a, b) => {
                let (a, b) = (self.tangent(a), self.tangent(b));
                self.builder.select(condition, a, b)
            }
            Op::Math(function, ref arguments) => {
                let mut sum = None;
                for (by, &argument) in arguments.iter().enumerate() {
                    let Some(tangent) = self.moving(argument) else { continue };
                    let Some(slope) = function.derivative(&mut self.builder, arguments, value, by) else { continue };
                    let mut term = self.builder.mul(tangent, slope);
                    if self.builder.body().constant(tangent).is_none() {
                        // An argument that does not move has no effect, even where the slope is infinite.
                        let is_still = self.builder.compare(Compare::Eq, tangent, zero);
                        term = self.builder.select(is_still, zero, term);
                    }
                    sum = self.sum(sum, Some(term));
                }
                return sum;
            }
            _ => return None,
        })
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value, result: Value) -> Option<Value> {
        let (da, db) = (self.moving(a), self.moving(b));
        let builder = &mut self.builder;
        match op {
            Binary::Add => self.sum(da, db),
            Binary::Sub => {
                let db = db.map(|db| builder.unary(Unary::Neg, db));
                self.sum(da, db)
            }
            Binary::Mul => {
                let terms = (da.map(|da| builder.mul(da, b)), db.map(|db| builder.mul(a, db)));
                self.sum(terms.0, terms.1)
            }
            Binary::Div => {
                let ratio = builder.binary(Binary::Div, result, b);
                let falling = builder.unary(Unary::Neg, ratio);
                let terms = (da.map(|da| builder.binary(Binary::Div, da, b)), db.map(|db| builder.mul(falling, db)));
                self.sum(terms.0, terms.1)
            }
            _ => Some(self.extreme(a, b, result)),
        }
    }

    /// `min` or `max`. A tie is shared, except with a literal, so `x.max(0.0)` is flat at zero.
    fn extreme(&mut self, a: Value, b: Value, result: Value) -> Value {
        let (da, db, ty) = (self.tangent(a), self.tangent(b), self.source[result].ty);
        let is_clipping = self.source.constant(a).or(self.source.constant(b)).is_some();
        let builder = &mut self.builder;
        let (both, half) = (builder.add(da, db), builder.float(ty, 0.5));
        let tie = if is_clipping { builder.constant(ty, 0) } else { builder.mul(both, half) };
        let [not_a, not_b] = [a, b].map(|operand| builder.compare(Compare::Ne, result, operand));
        let otherwise = builder.select(not_a, db, tie);
        builder.select(not_b, da, otherwise)
    }

    fn sum(&mut self, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.builder.add(a, b)),
            (a, b) => a.or(b),
        }
    }
}
