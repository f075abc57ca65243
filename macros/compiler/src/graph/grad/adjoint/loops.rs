//! Reverses loops. Each turn runs forward again and then backward.
//!
//! If a loop only accumulates, the order of its turns does not matter, so they keep it. Otherwise the last comes first,
//! and what a turn read of earlier ones comes from a [tape](super::tape), or else from [checkpoints](super::checkpoints).

use std::collections::{HashMap, HashSet};

use super::checkpoints::Checkpoints;
use super::needs::Needs;
use super::tape::Tape;
use super::{Adjoint, Result};
use crate::graph::grad::rules::{Holder, walk};
use crate::ir::{Binary, Compare, Label, Math, Op, Stmt, Ty, Value, Variable};

pub(super) struct Plan {
    keeps_order: bool,
    /// The variables from outside that it reads, each with a copy of its first value.
    snapshots: Vec<(Variable, Variable)>,
    tapes: HashMap<Value, Tape>,
    /// What its turns carry, if they have no tapes.
    state: Vec<Checkpoints>,
    /// Counts the turns, if they are reversed and any may be the last.
    turns: Option<Variable>,
}

pub(super) fn label_of(stmt: &Stmt) -> Option<(Label, &[Stmt])> {
    if let Stmt::For { label, body, .. } | Stmt::Loop { label, body } = stmt { Some((*label, body)) } else { None }
}

impl Adjoint<'_> {
    /// What these statements write and do not declare.
    fn written(&self, block: &[Stmt]) -> impl Iterator<Item = Holder> + use<> {
        let (mut written, declared) = (HashSet::new(), declared(block));
        walk(block, |stmt| written.extend(Holder::written_by(self.source, stmt).map(|write| write.0)));
        written.into_iter().filter(move |holder| !declared.contains(holder))
    }

    /// Nothing, if it has no part in any gradient. `region` is the block whose forward run has ended when the loop is reversed.
    pub(super) fn plan(&mut self, stmt: &Stmt, body: &[Stmt], region: &[Stmt], around: &Needs) -> Result<Option<Plan>> {
        let mut changed: HashSet<Holder> = self.written(body).collect();
        let (inner, is_active) = (declared(body), changed.iter().any(|&holder| self.active.has(holder)));
        let mut has_begun = false;
        walk(region, |later| {
            has_begun |= std::ptr::eq(later, stmt);
            let written = Holder::written_by(self.source, later).filter(|_| !around.skips(later)).map(|write| write.0);
            changed.extend(
                written.filter(|holder| has_begun && matches!(holder, Holder::Memory(_)) && !inner.contains(holder)),
            );
        });
        if !is_active {
            return Ok(None);
        }
        let whole = self.needs(std::slice::from_ref(stmt), |_, _| false);
        let keeps_order = self.only_accumulates(body)
            && !whole.reads.iter().any(|read| matches!(read.1, Holder::Memory(_)) && changed.contains(&read.1));
        let from_outside =
            |needs: &Needs| Vec::from_iter(needs.reads.iter().copied().filter(|read| !inner.contains(&read.1)));
        let (mut reads, mut tapes, mut state) = (from_outside(&whole), HashMap::new(), Vec::<Checkpoints>::new());
        if !keeps_order {
            let (carried, fixed): (Vec<_>, _) = from_outside(&self.needs(body, |_, holder| changed.contains(&holder)))
                .into_iter()
                .partition(|read| changed.contains(&read.1));
            match carried.iter().map(|&(value, holder)| Ok((value, self.tape(stmt, value, holder)?))).collect() {
                Ok(all) => (reads, tapes) = (fixed, all),
                Err(refusal) => {
                    for &(_, holder) in reads.iter().filter(|read| changed.contains(&read.1)) {
                        if state.iter().all(|known| known.holder != holder) {
                            let Some(checkpoints) = self.checkpoints(holder) else { return Err(refusal) };
                            state.push(checkpoints);
                        }
                    }
                }
            }
        }
        let mut snapshots = Vec::<(Variable, Variable)>::new();
        for (_, holder) in reads {
            if let Holder::Variable(variable) = holder
                && snapshots.iter().all(|known| known.0 != variable)
            {
                let info = &self.source[variable];
                snapshots.push((variable, self.zeroed(&format!("{}_before", info.name), info.ty)));
            }
        }
        let has_exit = label_of(stmt).is_some_and(|own| self.exits.contains_key(&own.0));
        Ok(Some(Plan {
            keeps_order,
            snapshots,
            tapes,
            state,
            turns: (!keeps_order && has_exit).then(|| self.zeroed("turns", Ty::U32)),
        }))
    }

    /// Each turn adds something to the active numbers from outside that it writes, and no other slope depends on them.
    fn only_accumulates(&self, body: &[Stmt]) -> bool {
        let sums: HashSet<Holder> = self.written(body).filter(|&holder| self.active.has(holder)).collect();
        // For each value that is such a number plus something: which, and its index.
        let (mut roots, mut holds) = (HashMap::<Value, (Holder, Option<Value>)>::new(), true);
        walk(body, |stmt| {
            let index = stmt.access(self.source).map(|access| access.0.index);
            if let Some((holder, value)) = Holder::written_by(self.source, stmt) {
                let is_sum = sums.contains(&holder) && !matches!(stmt, Stmt::Define(_));
                holds &= roots.get(&value).copied() == is_sum.then_some((holder, index)) || !self.active.has(holder);
            } else if let &Stmt::Define(value) = stmt {
                let (op, sloped) = (&self.source[value].op, self.sloped(value));
                let rooted =
                    Vec::from_iter(sloped.iter().filter_map(|operand| Some((operand.0, *roots.get(&operand.1)?))));
                let root = match (op, &rooted[..]) {
                    (_, []) => Holder::read_by(op).filter(|holder| sums.contains(holder)).map(|holder| (holder, index)),
                    (Op::Binary(Binary::Add, ..) | Op::Round(..), &[(_, root)])
                    | (Op::Binary(Binary::Sub, ..), &[(0, root)])
                    | (Op::Math(Math::MulAdd, _), &[(2, root)]) => Some(root),
                    (Op::Select(..), &[(_, a), (_, b)]) if a == b => Some(a),
                    _ => return holds = false,
                };
                roots.extend(root.map(|root| (value, root)));
            }
        });
        holds
    }

    /// A loop's part in the forward run of its region.
    pub(super) fn begin_loop(&mut self, stmt: &Stmt, label: Label, needs: &Needs, outer: &HashSet<Holder>) {
        let (mut tapes, mut turns) = (HashMap::new(), None);
        if let Some(plan) = self.plans.get(&label) {
            for &(variable, snapshot) in &plan.snapshots {
                let value = self.b.get(self.variables[&variable]);
                self.b.set(snapshot, value);
            }
            (tapes, turns) = (plan.tapes.clone(), plan.turns);
            let (state, first) = (plan.state.clone(), self.b.u32(0));
            self.save(&state, first);
        }
        let (mut inside, whole) = (HashSet::new(), std::slice::from_ref(stmt));
        walk(whole, |stmt| inside.extend(if let Stmt::Define(value) = stmt { Some(*value) } else { None }));
        let is_read = |holder| {
            // No statement reads the flag that ends a loop around this one.
            self.exits.values().any(|&left| holder == Holder::Variable(left))
                || outer.contains(&holder)
                || needs.reads.iter().any(|read| read.1 == holder && !inside.contains(&read.0))
        };
        if turns.is_some()
            || !tapes.is_empty()
            || self.written(whole).any(|holder| needs.has(holder) && is_read(holder))
            || !self.plans.contains_key(&label)
        {
            self.recording = tapes;
            self.repeat(stmt, |this, body| {
                this.copy(body, needs);
                if let Some(turns) = turns {
                    let (so_far, one) = (this.b.get(turns), this.b.u32(1));
                    let more = this.b.add(so_far, one);
                    this.b.set(turns, more);
                }
            });
            self.recording.clear();
        }
    }

    /// Runs a loop's turns in their own order.
    pub(super) fn repeat<T>(&mut self, stmt: &Stmt, turn: impl FnOnce(&mut Self, &[Stmt]) -> T) -> T {
        let (own, statements) = label_of(stmt).expect("it is a loop");
        let (label, index) = (self.b.label(), self.b.value(Ty::U32, Op::Bound));
        let range = if let &Stmt::For { index, start, end, step, span, .. } = stmt {
            Some((index, [start, end, step].map(|bound| self.primal(bound)), span))
        } else {
            None
        };
        let (body, result) = self.nested(|this| {
            if let Some((old, [start, _, step], _)) = range {
                let passed = this.b.sub(index, start);
                this.turns.insert(own, this.b.binary(Binary::Div, passed, step));
                this.learn(old, index);
            }
            let result = turn(this, statements);
            if let Some(left) = this.exits.get(&own).map(|left| this.b.get(this.variables[left])) {
                this.b.when(left, |b| b.push(Stmt::Break(label)));
            }
            result
        });
        self.b.push(match range {
            Some((_, [start, end, step], span)) => Stmt::For { label, index, start, end, step, body, span },
            None => Stmt::Loop { label, body },
        });
        result
    }

    pub(super) fn reverse_loop(&mut self, stmt: &Stmt, label: Label, body: &[Stmt]) -> Result<()> {
        let Some(Plan { keeps_order, snapshots, tapes, state, turns }) = self.plans.remove(&label) else {
            return Ok(());
        };
        let outer = Vec::from_iter(
            snapshots.into_iter().map(|(variable, snapshot)| (variable, self.variables.insert(variable, snapshot))),
        );
        let taped = Vec::from_iter(tapes.keys().copied());
        self.tapes.extend(tapes);
        // The turns that are repeated must leave the arrays as the rest of the region knows them.
        let arrays =
            state.iter().filter_map(|kept| if let Holder::Memory(array) = kept.holder { Some(array) } else { None });
        let arrays = Vec::from_iter(
            arrays.map(|array| (array, self.memories.insert(array, self.b.memory(self.source[array].clone())))),
        );
        let needs =
            self.needs(if keeps_order || !state.is_empty() { std::slice::from_ref(stmt) } else { body }, |_, _| false);
        if keeps_order {
            self.repeat(stmt, |this, body| this.region(body, &needs))?;
        } else {
            let range = if let &Stmt::For { index, start, end, step, .. } = stmt {
                Some((index, [start, end, step].map(|bound| self.primal(bound))))
            } else {
                None
            };
            let (zero, one) = (self.b.u32(0), self.b.u32(1));
            let end =
                turns.map(|turns| self.b.get(turns)).or_else(|| range.map(|range| self.count(range.1))).unwrap_or(zero);
            let last = self.b.sub(end, one);
            let enter = |this: &mut Self, turn| {
                this.turns.insert(label, turn);
                if let Some((old, [start, _, step])) = range {
                    let passed = this.b.mul(turn, step);
                    let position = this.b.add(start, passed);
                    this.learn(old, position);
                }
            };
            self.each(zero, end, |this, index| {
                let turn = this.b.sub(last, index);
                if !state.is_empty() {
                    let known = this.restore(&state, turn, last);
                    this.each(known, turn, |this, earlier| {
                        enter(this, earlier);
                        this.copy(body, &needs);
                        let next = this.b.add(earlier, one);
                        this.save(&state, next);
                    });
                }
                enter(this, turn);
                this.region(body, &needs)
            })?;
        }
        self.memories.extend(arrays.into_iter().filter_map(|(array, copy)| Some((array, copy?))));
        taped.iter().for_each(|value| _ = self.tapes.remove(value));
        self.variables.extend(outer.into_iter().filter_map(|(variable, copy)| Some((variable, copy?))));
        Ok(())
    }

    fn each<T>(&mut self, start: Value, end: Value, turn: impl FnOnce(&mut Self, Value) -> T) -> T {
        let (label, index, step, span) = (self.b.label(), self.b.value(Ty::U32, Op::Bound), self.b.u32(1), self.b.span);
        let (body, result) = self.nested(|this| turn(this, index));
        self.b.push(Stmt::For { label, index, start, end, step, body, span });
        result
    }

    fn count(&mut self, [start, end, step]: [Value; 3]) -> Value {
        let (zero, one, span) = (self.b.u32(0), self.b.u32(1), self.b.sub(end, start));
        let last = self.b.sub(span, one);
        let (steps, has_any) = (self.b.binary(Binary::Div, last, step), self.b.compare(Compare::Lt, start, end));
        let count = self.b.add(steps, one);
        self.b.select(has_any, count, zero)
    }
}

pub(super) fn declared(block: &[Stmt]) -> HashSet<Holder> {
    let mut declared = HashSet::new();
    walk(block, |stmt| match *stmt {
        Stmt::Declare(variable, _) => _ = declared.insert(Holder::Variable(variable)),
        Stmt::DeclareArray(memory) => _ = declared.insert(Holder::Memory(memory)),
        _ => {}
    });
    declared
}
