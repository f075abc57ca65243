//! Makes faults safe in a kernel with collectives, where a thread that returned would leave its
//! group waiting.
//!
//! A thread that faults clears its `alive` flag and from then on runs only the [`Lockstep`]
//! statements. Each stretch of other work becomes a region that it skips, and that a failed check
//! leaves at once, so loops inside a region end and hold no guards. Lockstep accesses may follow a
//! failed check, so they test the real size of their memory, which keeps them uniform. Lockstep loops
//! ask now and then whether any thread has faulted, and the whole group returns if one has.

use std::collections::HashSet;

use proc_macro2::Span;

use super::lockstep::Lockstep;
use super::{contains, is_check};
use crate::ir::{
    Access, Binary, Block, Body, Builtin, Collective, Compare, Cores, Format, Input, InputInfo, Label, Memory, Native,
    Op, Size, Space, Stmt, Ty, Unary, Value, ValueInfo, Variable, VariableInfo,
};

/// Rare enough that the vote's barriers cost nothing.
const TURNS_BETWEEN_VOTES: u32 = 256;

/// What the printer must know about a guarded body.
pub(in crate::back::gpu) struct Guards {
    pub alive: Variable,
    /// A check that fails inside one of these blocks clears `alive` and leaves the block. Any other
    /// check has no collective after it, and returns.
    pub regions: HashSet<Label>,
    /// Inputs that were added: how many numbers of a format a buffer holds.
    pub capacities: Vec<(Input, Memory, Format)>,
}

pub(super) fn guard(body: &mut Body) -> Guards {
    let lockstep = Lockstep::of(body);
    let counters = counters(body);
    let block = std::mem::take(&mut body.block);
    let last_use = LastUse::of(body, &block);
    let renamed = (0..body.values.len() as u32).map(Value).collect();
    let alive = variable(body, "alive", Ty::Bool);
    let guards = Guards { alive, regions: HashSet::new(), capacities: Vec::new() };
    let mut rewriter = Rewriter {
        body,
        lockstep,
        last_use,
        renamed,
        guards,
        position: 0,
        may_have_faulted: false,
        turns: None,
        counters,
    };

    let mut guarded = rewriter.block(&block, true);
    let mut start = Vec::new();
    if !rewriter.guards.regions.is_empty() {
        start.push(Stmt::Declare(alive, rewriter.free(Ty::Bool, Op::Const(1))));
    }
    if let Some(turns) = rewriter.turns {
        start.push(Stmt::Declare(turns, rewriter.free(Ty::U32, Op::Const(0))));
    }
    start.append(&mut guarded);
    rewriter.body.block = start;
    rewriter.guards
}

fn counters(body: &Body) -> HashSet<Value> {
    let mut counters = HashSet::new();
    let mut visit = |stmt: &Stmt| {
        if let Stmt::For { label, index, .. } = *stmt
            && body.unrolled.iter().any(|unrolled| unrolled.0 == label)
        {
            counters.insert(index);
        }
    };
    if body.cores() != Cores::None || body.fragments.is_some() {
        body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
    }
    counters
}

/// The position of the last statement that names each value and variable, counting in order.
struct LastUse {
    values: Vec<usize>,
    variables: Vec<usize>,
}

impl LastUse {
    fn of(body: &Body, block: &[Stmt]) -> Self {
        let mut last = LastUse { values: vec![0; body.values.len()], variables: vec![0; body.variables.len()] };
        let mut position = 0;
        let mut visit = |stmt: &Stmt| {
            position += 1;
            let mut operands = stmt.operands();
            if let Stmt::Define(value) = stmt {
                operands = body[*value].op.operands();
                if let Op::Get(variable) = body[*value].op {
                    last.variables[variable.index()] = position;
                }
            } else if let Stmt::Set(variable, _) = stmt {
                last.variables[variable.index()] = position;
            }
            operands.into_iter().for_each(|operand| last.values[operand.index()] = position);
        };
        block.iter().for_each(|stmt| stmt.walk(&mut visit));
        last
    }
}

struct Rewriter<'a> {
    body: &'a mut Body,
    lockstep: Lockstep,
    last_use: LastUse,
    /// What stands for each value, once it has been carried out of its region.
    renamed: Vec<Value>,
    guards: Guards,
    /// How many of the original statements have been copied.
    position: usize,
    may_have_faulted: bool,
    turns: Option<Variable>,
    /// In a kernel for tensor cores, the indices of the loops that its schedule unrolls.
    counters: HashSet<Value>,
}

impl Rewriter<'_> {
    /// `is_last` says that no lockstep statement can run after this block.
    fn block(&mut self, block: &[Stmt], is_last: bool) -> Block {
        let mut out = Vec::new();
        let end = block.iter().rposition(|stmt| self.lockstep.contains(stmt)).map_or(0, |last| last + 1);
        let mut start = 0;
        for (at, stmt) in block[..end].iter().enumerate() {
            if self.lockstep.contains(stmt) {
                self.region(&block[start..at], &mut out);
                self.in_lockstep(stmt, is_last && at + 1 == end, &mut out);
                start = at + 1;
            }
        }
        if is_last {
            self.tail(&block[end..], &mut out);
        } else {
            self.region(&block[end..], &mut out);
        }
        out
    }

    fn in_lockstep(&mut self, stmt: &Stmt, is_last: bool, out: &mut Block) {
        if let Some((access, count)) = stmt.access(self.body).filter(|_| self.may_have_faulted) {
            let in_range = self.in_range(access, count, out);
            let inner = self.hoist(std::slice::from_ref(stmt), out);
            return inner.wrap(out, |block| vec![when(in_range, block)]);
        }
        let is_loop = matches!(stmt, Stmt::Loop { .. } | Stmt::For { .. });
        self.may_have_faulted |= is_loop && contains(std::slice::from_ref(stmt), is_check);
        let mut copy = self.copy_shallow(stmt);
        for (new, old) in copy.blocks_mut().zip(stmt.blocks()) {
            if is_loop && self.may_have_faulted && !self.is_short(stmt) {
                self.vote(new);
            }
            new.append(&mut self.block(old, is_last && !is_loop));
        }
        out.push(copy);
    }

    /// Work with no collective after it, so that a faulted thread is free to return.
    fn tail(&mut self, stmts: &[Stmt], out: &mut Block) {
        if self.may_have_faulted && !stmts.iter().all(|stmt| self.is_harmless(stmt)) {
            let faulted = self.faulted(out);
            out.push(when(faulted, vec![Stmt::Return]));
        }
        out.extend(self.copy(stmts));
    }

    fn region(&mut self, stmts: &[Stmt], out: &mut Block) {
        let start = stmts.iter().position(|stmt| !self.is_harmless(stmt)).unwrap_or(stmts.len());
        let end = stmts.iter().rposition(|stmt| !self.is_harmless(stmt)).map_or(start, |last| last + 1);
        let has_checks = contains(&stmts[start..end], is_check);
        if start == end || !(has_checks || self.may_have_faulted) {
            return out.extend(self.copy(stmts));
        }
        out.extend(self.copy(&stmts[..start]));
        let alive = self.may_have_faulted.then(|| self.define(Ty::Bool, Op::Get(self.guards.alive), out));
        let label = has_checks.then(|| self.body.add_label());
        self.guards.regions.extend(label);
        self.may_have_faulted = true;
        self.hoist(&stmts[start..end], out).wrap(out, |mut block| {
            if let Some(label) = label {
                block = vec![Stmt::Block { label, body: block }];
            }
            match alive {
                Some(alive) => vec![when(alive, block)],
                None => block,
            }
        });
        out.extend(self.copy(&stmts[end..]));
    }

    /// Copies statements that will be wrapped in a block, declaring before it what is used after it.
    fn hoist(&mut self, stmts: &[Stmt], out: &mut Block) -> Hoisted {
        let (mut inner, mut carried) = (Vec::new(), Vec::new());
        for stmt in self.copy(stmts) {
            let given = if let Stmt::Define(value) = stmt {
                vec![value]
            } else if let Stmt::LoadVector { values, .. } | Stmt::Native { results: values, .. } = &stmt {
                values.clone()
            } else {
                Vec::new()
            };
            if let Stmt::Declare(variable, first) = stmt
                && self.last_use.variables[variable.index()] > self.position
            {
                out.push(Stmt::Declare(variable, self.free(self.body[variable].ty, Op::Const(0))));
                inner.push(Stmt::Set(variable, first));
            } else if matches!(stmt, Stmt::DeclareArray(_)) {
                out.push(stmt);
            } else {
                inner.push(stmt);
            }
            for value in given {
                if self.last_use.values[value.index()] > self.position {
                    let (ty, name) = (self.body[value].ty, self.body[value].name.take());
                    let carrier = variable(self.body, name.as_deref().unwrap_or("kept"), ty);
                    out.push(Stmt::Declare(carrier, self.free(ty, Op::Const(0))));
                    inner.push(Stmt::Set(carrier, value));
                    self.renamed[value.index()] = self.define(ty, Op::Get(carrier), &mut carried);
                }
            }
        }
        Hoisted { inner, carried }
    }

    /// Appends `turns += 1; if turns % N == 0 && group_any(!alive) { return; }`.
    fn vote(&mut self, out: &mut Block) {
        let turns = *self.turns.get_or_insert_with(|| variable(self.body, "turns", Ty::U32));
        let [zero, one, period] =
            [0, 1, TURNS_BETWEEN_VOTES].map(|number| self.free(Ty::U32, Op::Const(number.into())));
        let before = self.define(Ty::U32, Op::Get(turns), out);
        let after = self.define(Ty::U32, Op::Binary(Binary::Add, before, one), out);
        out.push(Stmt::Set(turns, after));
        let now = self.define(Ty::U32, Op::Get(turns), out);
        let phase = self.define(Ty::U32, Op::Binary(Binary::Rem, now, period), out);
        let is_due = self.define(Ty::Bool, Op::Compare(Compare::Eq, phase, zero), out);
        let mut ballot = Vec::new();
        let faulted = self.faulted(&mut ballot);
        let any = self.define(Ty::Bool, Op::Collective(Collective::Group(Binary::Or), faulted), &mut ballot);
        self.body[any].name = Some("any_faulted".to_owned());
        ballot.push(when(any, vec![Stmt::Return]));
        out.push(when(is_due, ballot));
    }

    fn faulted(&mut self, out: &mut Block) -> Value {
        let alive = self.define(Ty::Bool, Op::Get(self.guards.alive), out);
        self.define(Ty::Bool, Op::Unary(Unary::Not, alive), out)
    }

    fn in_range(&mut self, access: Access, count: usize, out: &mut Block) -> Value {
        let len = match self.body[access.memory].space {
            Space::Buffer { .. } => Op::Input(self.capacity(access)),
            Space::Shared { len } | Space::Local { len } | Space::Table { len, .. } => match len {
                Size::Literal(len) => Op::Const(len.into()),
                Size::SpecConstant(spec_constant) => Op::SpecConstant(spec_constant),
            },
        };
        let len = self.free(Ty::U32, len);
        let mut last = self.renamed[access.index.index()];
        if count > 1 {
            // The index is a multiple of the count, so this adds without wrapping.
            let rest = self.free(Ty::U32, Op::Const(count as u64 - 1));
            last = self.define(Ty::U32, Op::Binary(Binary::Or, last, rest), out);
        }
        self.define(Ty::Bool, Op::Compare(Compare::Lt, last, len), out)
    }

    fn capacity(&mut self, Access { memory, format, .. }: Access) -> Input {
        if let Some(known) = self.guards.capacities.iter().find(|known| (known.1, known.2) == (memory, format)) {
            return known.0;
        }
        let input = Input(self.body.inputs.len() as u32);
        self.body.inputs.push(InputInfo {
            name: format!("{}_capacity", self.body[memory].name),
            ty: Ty::U32,
            is_mostly_one: false,
        });
        self.guards.capacities.push((input, memory, format));
        input
    }

    /// A faulted thread can run it: it touches no memory, and it ends.
    fn is_harmless(&self, stmt: &Stmt) -> bool {
        matches!(stmt, Stmt::Declare(..) | Stmt::Set(..) | Stmt::DeclareArray(_))
            || matches!(stmt, Stmt::Define(value) if !matches!(self.body[*value].op, Op::Load(_) | Op::Atomic(..)))
            || matches!(
                stmt,
                Stmt::Native { op: Native::Pack(_) | Native::Unpack(_) | Native::Exp2 | Native::IsAligned(_), .. }
            )
            || stmt.is_jump()
            || stmt.access(self.body).is_some_and(|(access, count)| count == 1 && self.is_register(access))
    }

    /// An entry of a local array that unrolling fixes. A guard would hide that, and put the array in memory.
    fn is_register(&self, access: Access) -> bool {
        let Space::Local { len: Size::Literal(len) } = self.body[access.memory].space else { return false };
        !self.counters.is_empty()
            && self.body.constant(access.index).map_or_else(|| self.is_counted(access.index), |at| at < len.into())
    }

    fn is_counted(&self, value: Value) -> bool {
        match self.body[value].op {
            Op::Const(_) => true,
            Op::Binary(_, a, b) => self.is_counted(a) && self.is_counted(b),
            _ => self.counters.contains(&value),
        }
    }

    /// The loop ends soon, whatever a fault has done to its variables.
    fn is_short(&self, stmt: &Stmt) -> bool {
        let Stmt::For { end, step, .. } = stmt else { return false };
        // A step that is computed may be zero, with only a failed check to say so.
        [end, step]
            .iter()
            .all(|&&value| matches!(self.body[value].op, Op::Const(1..=4096) | Op::Builtin(Builtin::GroupSize(_))))
    }

    fn copy(&mut self, stmts: &[Stmt]) -> Block {
        let copy_one = |stmt: &Stmt| {
            let mut copy = self.copy_shallow(stmt);
            copy.blocks_mut().zip(stmt.blocks()).for_each(|(new, old)| *new = self.copy(old));
            copy
        };
        stmts.iter().map(copy_one).collect()
    }

    fn copy_shallow(&mut self, stmt: &Stmt) -> Stmt {
        self.position += 1;
        let rename = |operand: &mut Value| *operand = self.renamed[operand.index()];
        let mut copy = stmt.without_blocks();
        copy.visit_operands(rename);
        if let Stmt::Define(value) = copy {
            self.body[value].op.visit_operands(rename);
        }
        copy
    }

    fn free(&mut self, ty: Ty, op: Op) -> Value {
        self.body.add_value(ValueInfo { ty, op, name: None, span: Span::call_site() })
    }

    fn define(&mut self, ty: Ty, op: Op, out: &mut Block) -> Value {
        let value = self.free(ty, op);
        out.push(Stmt::Define(value));
        value
    }
}

struct Hoisted {
    inner: Block,
    /// Reads back the values that are used later.
    carried: Block,
}

impl Hoisted {
    fn wrap(self, out: &mut Block, wrap: impl FnOnce(Block) -> Block) {
        out.extend(wrap(self.inner));
        out.extend(self.carried);
    }
}

fn variable(body: &mut Body, name: &str, ty: Ty) -> Variable {
    body.variables.push(VariableInfo { name: name.to_owned(), ty });
    Variable(body.variables.len() as u32 - 1)
}

fn when(condition: Value, then: Block) -> Stmt {
    Stmt::If { condition, then, otherwise: Vec::new(), span: Span::call_site() }
}
