//! Reverse mode through an entry point. Its *adjoint* is a kernel for the same grid, in which each thread runs forward
//! again and then backward. It reads the outputs' gradients where the thread stored, and adds to the inputs' where it loaded.
//!
//! A *region* is the whole thread or one turn of a loop. Its forward run keeps in variables what the backward run needs
//! from inside its branches.

mod buffers;
mod checkpoints;
mod jumps;
mod loops;
mod needs;
mod tape;

use std::collections::{HashMap, HashSet};

use proc_macro2::{Span, TokenStream};

use self::buffers::Gradient;
use self::loops::{Plan, declared, label_of};
use self::needs::Needs;
use self::tape::Tape;
use super::bits::{self, Dependence};
use super::rules::{self, Activity, Holder, walk};
use crate::diagnostics::Failure;
use crate::ir::{
    Access, AtomicOp, Binary, Block, Body, Builder, Kernel, Label, Memory, MemoryInfo, Op, Space, Stmt, Ty, Unary,
    Value, Variable,
};

pub(crate) const DECLARE_IT: &str =
    "call the entry point from a graph that has a `#[backward(…)]`, or `detach` its result";

type Result<T> = std::result::Result<T, Failure>;

/// The part that a parameter of the entry point has in the gradient.
pub(super) struct Role<'a> {
    pub name: &'a str,
    pub is_buffer: bool,
    /// Its own gradient is asked for.
    pub is_active: bool,
    pub has_upstream: bool,
}

/// A buffer of the adjoint. A gradient starts as the upstream one, or else as zeros.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub param: usize,
    pub is_gradient: bool,
    pub is_written: bool,
}

struct Adjoint<'a> {
    /// It starts with the source's values, so those that no statement defines stand for themselves.
    b: Builder,
    source: &'a Body,
    private: &'a TokenStream,
    active: Activity,
    exits: HashMap<Label, Variable>,
    /// The parameter of each of the source's buffers.
    params: HashMap<Memory, usize>,
    bindings: Vec<Binding>,
    accumulators: Vec<usize>,

    /// The forward values that are visible here, and the order in which they became so.
    copies: HashMap<Value, Value>,
    copied: Vec<Value>,
    kept: HashMap<Value, Variable>,
    variables: HashMap<Variable, Variable>,
    memories: HashMap<Memory, Memory>,

    adjoints: HashMap<Holder, Variable>,
    gradients: HashMap<Memory, Gradient>,
    /// The loads whose gradients are summed in a variable until their loop ends.
    sums: HashMap<Value, Variable>,
    /// The values whose adjoints may be zero because a branch was not taken.
    conditional: HashSet<Value>,

    plans: HashMap<Label, Plan>,
    turns: HashMap<Label, Value>,
    recording: HashMap<Value, Tape>,
    tapes: HashMap<Value, Tape>,
}

fn refuse<T>(span: Span, why: String) -> Result<T> {
    Err(Failure::ours(span, format!("{why}; or {DECLARE_IT}")))
}

/// `is_flat` if the grid has only one axis.
pub(super) fn adjoint(
    mut kernel: Kernel,
    roles: &[Role],
    is_flat: bool,
    private: &TokenStream,
) -> Result<(Kernel, Vec<Binding>)> {
    crate::passes::propagate(&mut kernel);
    let exits = jumps::remove_jumps(&mut kernel.body, kernel.span);
    let (source, mut buffers) = (&kernel.body, kernel.body.buffers());
    let input = |name: &str| {
        let position = source.inputs.iter().position(|input| input.name == name && rules::is_float(input.ty));
        let found = source
            .values
            .iter()
            .position(|info| matches!(info.op, Op::Input(input) if Some(input.index()) == position));
        found.map(|value| Holder::Value(Value(value as u32)))
    };
    let holders = Vec::from_iter(
        roles.iter().map(|role| if role.is_buffer { buffers.next().map(Holder::Memory) } else { input(role.name) }),
    );
    let having = |has: fn(&Role) -> bool| {
        Vec::from_iter(roles.iter().zip(&holders).filter(|pair| has(pair.0)).filter_map(|pair| *pair.1))
    };
    let (sources, sinks) = (having(|role| role.is_active), having(|role| role.has_upstream));
    let found = bits::follow(source, sources.iter().map(|&holder| (holder, Dependence::MOVING)).collect());
    sinks.iter().filter_map(|sink| found.get(sink)).try_for_each(|dependence| dependence.check())?;

    let mut values = source.values.clone();
    values.iter_mut().filter(|info| !info.op.is_free()).for_each(|info| info.op = Op::Bound);
    let tables =
        Body { values, variables: Vec::new(), memories: Vec::new(), labels: 0, block: Vec::new(), ..source.clone() };
    let buffers = holders.iter().zip(0..).filter_map(|(holder, param)| {
        if let Some(Holder::Memory(memory)) = holder { Some((*memory, param)) } else { None }
    });
    let (bindings, accumulators, copies, copied, kept, variables, memories) = Default::default();
    let (adjoints, gradients, sums, conditional, plans, turns, recording, tapes) = Default::default();
    let (b, active, params) =
        (Builder::with_tables(tables, kernel.span), Activity::of(source, &sources, &sinks), buffers.collect());
    let mut adjoint = Adjoint {
        b,
        source,
        private,
        active,
        exits,
        params,
        bindings,
        accumulators,
        copies,
        copied,
        kept,
        variables,
        memories,
        adjoints,
        gradients,
        sums,
        conditional,
        plans,
        turns,
        recording,
        tapes,
    };
    adjoint.thread(roles, &holders, is_flat)?;
    let (mut body, bindings) = (Body { accumulators: adjoint.accumulators, ..adjoint.b.finish() }, adjoint.bindings);
    rules::drop_declarations(&mut body);
    Ok((Kernel { name: format!("{}_backward", kernel.name), body, ..kernel }, bindings))
}

impl Adjoint<'_> {
    fn thread(&mut self, roles: &[Role], holders: &[Option<Holder>], is_flat: bool) -> Result<()> {
        let (source, needs) = (self.source, self.needs(&self.source.block, |_, _| false));
        self.check_atomics(&needs)?;
        let mut scalars = Vec::new();
        for (param, &holder) in holders.iter().enumerate().filter_map(|(param, holder)| Some((param, holder.as_ref()?)))
        {
            match holder {
                _ if !self.active.has(holder) => {}
                Holder::Memory(memory) => self.bind_gradient(param, memory, roles[param].is_active, is_flat)?,
                Holder::Value(input) if matches!(source[input].ty, Ty::F32 | Ty::F64) => {
                    self.accumulators.push(self.bindings.len());
                    let (binding, name) =
                        (Binding { param, is_gradient: true, is_written: true }, format!("{}_grad", roles[param].name));
                    scalars.push((
                        self.bind(binding, name.clone(), Some(source[input].ty.format()), true),
                        self.declare_adjoint(holder, &name, source[input].ty),
                    ));
                }
                _ => {
                    return refuse(
                        self.b.span,
                        format!(
                            "the gradient of `{}` needs atomics, and so a type that is not generic",
                            roles[param].name
                        ),
                    );
                }
            }
        }
        self.region(&source.block, &needs)?;
        for (memory, adjoint) in scalars {
            let (first, sum) = (self.b.u32(0), self.b.get(adjoint));
            self.b.atomic(AtomicOp::Update(Binary::Add, sum), self.b.at(memory, first));
        }
        Ok(())
    }

    fn check_atomics(&self, needs: &Needs) -> Result<()> {
        for (info, value) in self.source.values.iter().zip((0..).map(Value)) {
            let Op::Atomic(op, access) = info.op else { continue };
            if needs.has_value(value) || self.active.has_value(value) {
                return refuse(
                    info.span,
                    "what an atomic gives depends on the order of the threads, so the gradient cannot use it"
                        .to_owned(),
                );
            } else if self.active.has(Holder::Memory(access.memory))
                && !matches!(op, AtomicOp::Update(Binary::Add | Binary::Sub, _))
            {
                return refuse(info.span, "of the atomics, only `fetch_add` and `fetch_sub` have gradients".to_owned());
            }
        }
        Ok(())
    }

    fn region(&mut self, block: &[Stmt], needs: &Needs) -> Result<()> {
        // The branches of a last `if` are regions themselves, so they keep nothing.
        let (head, last) = match block {
            [head @ .., Stmt::If { condition, then, otherwise, span }] => {
                (head, Some((*condition, [then, otherwise], *span)))
            }
            _ => (block, None),
        };
        self.prepare(head, block, needs, false)?;
        let inner = declared(block);
        self.forward(
            head,
            needs,
            &needs
                .reads
                .iter()
                .map(|read| read.1)
                .filter(|holder| matches!(holder, Holder::Variable(_)) && !inner.contains(holder))
                .collect(),
        );
        if let Some((condition, branches, span)) = last {
            let [first, second] = self.branch(condition, branches, span, |this, branch| this.region(branch, needs));
            first.and(second)?;
        }
        self.backward(head)
    }

    /// Declares all that the forward and the backward run of a region share.
    fn prepare(&mut self, block: &[Stmt], region: &[Stmt], needs: &Needs, is_in_branch: bool) -> Result<()> {
        let source = self.source;
        for stmt in block {
            match *stmt {
                Stmt::Define(value) => {
                    let (name, ty) = (source[value].name.as_deref().unwrap_or("value"), source[value].ty);
                    if is_in_branch && needs.has_value(value) && !self.is_recomputed(value) {
                        let variable = self.zeroed(name, ty);
                        self.kept.insert(value, variable);
                    }
                    if self.active.has_value(value) {
                        self.declare_adjoint(Holder::Value(value), &format!("{name}_grad"), ty);
                    }
                }
                Stmt::Declare(variable, _) => {
                    let (name, ty) = (&source[variable].name, source[variable].ty);
                    let copy = self.zeroed(name, ty);
                    self.variables.insert(variable, copy);
                    self.declare_adjoint(Holder::Variable(variable), &format!("{name}_grad"), ty);
                }
                Stmt::DeclareArray(memory) => {
                    self.memories.insert(memory, self.b.memory(source[memory].clone()));
                    if self.active.has(Holder::Memory(memory)) {
                        self.declare_array_gradient(memory);
                    }
                }
                Stmt::If { .. } => stmt.blocks().try_for_each(|branch| self.prepare(branch, region, needs, true))?,
                _ => {
                    if let Some((label, body)) = label_of(stmt) {
                        let plan = self.plan(stmt, body, region, needs)?;
                        self.plans.extend(plan.map(|plan| (label, plan)));
                    }
                }
            }
        }
        Ok(())
    }

    fn declare_array_gradient(&mut self, memory: Memory) {
        let info = &self.source[memory];
        let (&Space::Local { len }, Some(ty)) = (&info.space, info.format.map(|format| format.ty())) else { return };
        let gradient = self.b.memory(MemoryInfo {
            name: format!("{}_grad", info.name),
            format: Some(ty.format()),
            ..info.clone()
        });
        let (first, len, one, zero) = (self.b.u32(0), self.b.size(len), self.b.u32(1), self.b.constant(ty, 0));
        self.b.count(first, len, one, |b, index| b.store(b.at(gradient, index), zero));
        self.gradients.insert(memory, Gradient { memory: gradient, clears: true });
    }

    /// `outer` are the variables from outside the region, which its next turn may read.
    fn forward(&mut self, block: &[Stmt], needs: &Needs, outer: &HashSet<Holder>) {
        for stmt in block {
            match *stmt {
                Stmt::If { condition, ref then, ref otherwise, span } => {
                    self.branch(condition, [then, otherwise], span, |this, branch| this.forward(branch, needs, outer));
                }
                Stmt::For { label, .. } | Stmt::Loop { label, .. } => self.begin_loop(stmt, label, needs, outer),
                Stmt::Declare(variable, value) => self.copy(&[Stmt::Set(variable, value)], needs),
                Stmt::DeclareArray(_) => {}
                _ => self.copy(std::slice::from_ref(stmt), needs),
            }
            if let Stmt::Define(value) = stmt
                && let Some((&variable, &copy)) = self.kept.get(value).zip(self.copies.get(value))
            {
                self.b.set(variable, copy);
            }
        }
    }

    /// Repeats those of some statements that are needed.
    fn copy(&mut self, block: &[Stmt], needs: &Needs) {
        let source = self.source;
        for stmt in block {
            match *stmt {
                Stmt::Define(value) if needs.has_value(value) => {
                    let copy = self.compute(value);
                    if let Some(tape) = self.recording.get(&value).cloned() {
                        let place = self.on_tape(&tape);
                        self.b.store(place, copy);
                    }
                }
                Stmt::Declare(variable, value) if needs.has(Holder::Variable(variable)) => {
                    let first = self.primal(value);
                    self.variables.insert(variable, self.b.declare(&source[variable].name, first));
                }
                Stmt::Set(variable, value) if needs.has(Holder::Variable(variable)) => {
                    let value = self.primal(value);
                    self.b.set(self.variables[&variable], value);
                }
                Stmt::DeclareArray(memory) => _ = self.memories.insert(memory, self.b.memory(source[memory].clone())),
                Stmt::Store { access, value, span }
                    if needs.has(Holder::Memory(access.memory)) && !needs.skips(stmt) =>
                {
                    let (access, value) = (self.access(access), self.primal(value));
                    self.b.push(Stmt::Store { access, value, span });
                }
                Stmt::Check { .. } => {
                    let mut check = stmt.clone();
                    check.visit_operands(|operand| *operand = self.primal(*operand));
                    self.b.push(check);
                }
                Stmt::If { condition, ref then, ref otherwise, span } => {
                    self.branch(condition, [then, otherwise], span, |this, branch| this.copy(branch, needs));
                }
                Stmt::For { .. } | Stmt::Loop { .. } => self.repeat(stmt, |this, body| this.copy(body, needs)),
                _ => {}
            }
        }
    }

    fn backward(&mut self, block: &[Stmt]) -> Result<()> {
        for stmt in block.iter().rev() {
            match *stmt {
                Stmt::Define(value) => self.reverse_value(value),
                Stmt::Declare(variable, value) | Stmt::Set(variable, value)
                    if self.active.has(Holder::Variable(variable)) =>
                {
                    let (holder, zero) =
                        (self.adjoints[&Holder::Variable(variable)], self.b.constant(self.source[variable].ty, 0));
                    let adjoint = self.b.get(holder);
                    self.b.set(holder, zero);
                    self.add(Holder::Value(value), adjoint, true);
                }
                Stmt::Store { access, value, span } => {
                    self.b.span = span;
                    self.reverse_store(access)
                        .into_iter()
                        .for_each(|adjoint| self.add(Holder::Value(value), adjoint, self.is_local(access)));
                }
                Stmt::If { condition, ref then, ref otherwise, span } => {
                    let [first, second] = self.branch(condition, [then, otherwise], span, Self::backward);
                    first.and(second)?
                }
                Stmt::For { label, ref body, .. } | Stmt::Loop { label, ref body } => {
                    self.with_invariant_loads(stmt, |this| this.reverse_loop(stmt, label, body))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_local(&self, access: Access) -> bool {
        matches!(self.source[access.memory].space, Space::Local { .. })
    }

    fn reverse_value(&mut self, value: Value) {
        let (source, op) = (self.source, &self.source[value].op);
        self.b.span = source[value].span;
        if let &Op::Atomic(AtomicOp::Update(how, term), access) = op
            && let Some(adjoint) = self.reverse_store(access)
        {
            let adjoint = if how == Binary::Sub { self.b.unary(Unary::Neg, adjoint) } else { adjoint };
            return self.add(Holder::Value(term), adjoint, false);
        } else if !self.active.has_value(value) {
            return;
        }
        let (adjoint, is_conditional) =
            (self.b.get(self.adjoints[&Holder::Value(value)]), self.conditional.contains(&value));
        match *op {
            Op::Get(variable) => self.add(Holder::Variable(variable), adjoint, true),
            Op::Load(access) => match self.sums.get(&value) {
                Some(&sum) => self.accumulate(sum, adjoint),
                None => self.reverse_load(access, adjoint),
            },
            _ => {}
        }
        for (position, operand) in self.sloped(value) {
            let (read, mut own) = (self.read(value, position), op.clone());
            own.visit_operands(|operand| {
                *operand = if read.contains(operand) { self.primal(*operand) } else { *operand }
            });
            let result = match own {
                Op::Binary(Binary::Div, a, b) if position == 1 => {
                    let one = self.b.float(source[value].ty, 1.0);
                    let reciprocal = self.b.binary(Binary::Div, one, b);
                    self.b.mul(a, reciprocal)
                }
                _ if read.contains(&value) => self.primal(value),
                _ => value,
            };
            let mut share = rules::chain(&mut self.b, &own, result, position, adjoint);
            let chooses = matches!(op, Op::Select(..) | Op::Binary(Binary::Min | Binary::Max, ..));
            if is_conditional && !chooses && read.iter().any(|&factor| !source[factor].op.is_free()) {
                share = rules::unless_still(&mut self.b, adjoint, share);
            }
            let share = self.b.cast(share, source[operand].ty);
            self.add(Holder::Value(operand), share, is_conditional || chooses);
        }
    }

    /// The active operands of an active value.
    fn sloped(&self, value: Value) -> Vec<(usize, Value)> {
        let operands = if self.active.has_value(value) { rules::sloped(self.source, value) } else { Vec::new() };
        operands.into_iter().filter(|operand| self.active.has_value(operand.1)).collect()
    }

    fn add(&mut self, holder: Holder, share: Value, is_conditional: bool) {
        if let (Holder::Value(value), true) = (holder, is_conditional) {
            self.conditional.insert(value);
        }
        if let Some(&adjoint) = self.adjoints.get(&holder).filter(|_| self.active.has(holder)) {
            self.accumulate(adjoint, share);
        }
    }

    fn accumulate(&mut self, variable: Variable, share: Value) {
        let so_far = self.b.get(variable);
        let sum = self.b.add(share, so_far);
        self.b.set(variable, sum);
    }

    fn branch<T>(
        &mut self,
        condition: Value,
        branches: [&Block; 2],
        span: Span,
        mut build: impl FnMut(&mut Self, &[Stmt]) -> T,
    ) -> [T; 2] {
        let (condition, mut inner, mut used) = (self.primal(condition), HashSet::new(), Vec::new());
        for branch in branches {
            walk(branch, |stmt| match *stmt {
                Stmt::Define(value) => (_, _) = (inner.insert(value), used.extend(self.source[value].op.operands())),
                Stmt::Store { value, .. } => used.push(value),
                _ => {}
            });
        }
        self.conditional.extend(used.into_iter().filter(|value| !inner.contains(value)));
        let [(then, first), (otherwise, second)] = branches.map(|branch| self.nested(|this| build(this, branch)));
        self.b.push(Stmt::If { condition, then, otherwise, span });
        [first, second]
    }

    fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let visible = self.copied.len();
        self.b.open();
        let result = build(self);
        self.copied.drain(visible..).for_each(|value| _ = self.copies.remove(&value));
        (self.b.close(), result)
    }

    fn learn(&mut self, value: Value, copy: Value) {
        self.copies.insert(value, copy);
        self.copied.push(value);
    }

    /// A value of the forward run.
    fn primal(&mut self, value: Value) -> Value {
        match (self.copies.get(&value), self.kept.get(&value)) {
            _ if self.source[value].op.is_free() => value,
            (Some(&copy), _) => copy,
            (_, Some(&variable)) if !self.is_recomputed(value) => self.b.get(variable),
            _ => self.compute(value),
        }
    }

    fn compute(&mut self, value: Value) -> Value {
        let info = &self.source[value];
        let op = match (self.tapes.get(&value).cloned(), info.op.clone()) {
            (Some(tape), _) => Op::Load(self.on_tape(&tape)),
            (_, Op::Get(variable)) => Op::Get(self.variables[&variable]),
            (_, Op::Load(access)) => Op::Load(self.access(access)),
            (_, mut op) => {
                op.visit_operands(|operand| *operand = self.primal(*operand));
                op
            }
        };
        let copy = self.b.value_like(info, op);
        self.learn(value, copy);
        copy
    }

    /// Only the buffers that the forward run needs are bound. It writes to a copy of one that the entry point changes.
    fn access(&mut self, access: Access) -> Access {
        let info = &self.source[access.memory];
        let memory =
            self.memories.get(&access.memory).copied().unwrap_or_else(|| match self.params.get(&access.memory) {
                Some(&param) => self.bind(
                    Binding { param, is_gradient: false, is_written: !info.space.is_read_only() },
                    info.name.clone(),
                    info.format,
                    false,
                ),
                None => self.b.memory(info.clone()),
            });
        self.memories.insert(access.memory, memory);
        Access { memory, index: self.primal(access.index), ..access }
    }

    fn zeroed(&mut self, name: &str, ty: Ty) -> Variable {
        let zero = self.b.constant(ty, 0);
        self.b.declare(name, zero)
    }

    /// It starts as a negative zero, since adding that changes nothing and so costs nothing.
    fn declare_adjoint(&mut self, holder: Holder, name: &str, ty: Ty) -> Variable {
        let zero = if rules::is_float(ty) { self.b.float(ty, -0.0) } else { self.b.constant(ty, 0) };
        let variable = self.b.declare(name, zero);
        self.adjoints.insert(holder, variable);
        variable
    }
}
