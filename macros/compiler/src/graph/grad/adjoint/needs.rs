//! What must be computed again before some statements can be reversed.

use std::collections::{HashMap, HashSet};

use super::Adjoint;
use crate::graph::grad::rules::{self, Holder, walk};
use crate::ir::{Binary, Op, Stmt, Value};

#[derive(Default)]
pub(super) struct Needs {
    holders: HashSet<Holder>,
    /// The needed values that these statements read from a variable or from memory, in order.
    pub reads: Vec<(Value, Holder)>,
    /// The stores that none of those reads can follow.
    dead_stores: HashSet<*const Stmt>,
}

impl Needs {
    pub fn has(&self, holder: Holder) -> bool {
        self.holders.contains(&holder)
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.has(Holder::Value(value))
    }

    pub fn skips(&self, stmt: &Stmt) -> bool {
        self.dead_stores.contains(&std::ptr::from_ref(stmt))
    }

    /// Goes backwards. `later` is what the statements after these read.
    fn find_dead_stores(&mut self, block: &[Stmt], reads: &HashMap<Value, Holder>, later: &mut HashSet<Holder>) {
        for stmt in block.iter().rev() {
            match stmt {
                Stmt::Store { access, .. } if !later.contains(&Holder::Memory(access.memory)) => {
                    self.dead_stores.insert(stmt);
                }
                Stmt::If { .. } => {}
                // In a loop, any read can follow any store.
                _ => stmt.walk(&mut |inner| {
                    later.extend(if let Stmt::Define(value) = inner { reads.get(value) } else { None })
                }),
            }
            stmt.blocks().for_each(|inner| self.find_dead_stores(inner, reads, later));
        }
    }
}

impl Adjoint<'_> {
    /// `is_given` says which reads need not be repeated, such as those that are on a tape.
    pub(super) fn needs(&self, block: &[Stmt], is_given: impl Fn(Value, Holder) -> bool) -> Needs {
        let (body, mut pending, mut sources) = (self.source, Vec::new(), HashMap::<Holder, Vec<Holder>>::new());
        let (values, mut reads) = (|values: Vec<Value>| values.into_iter().map(Holder::Value), Vec::new());
        walk(block, |stmt| {
            let (access, written) = (stmt.access(body).map(|access| access.0), Holder::written_by(body, stmt));
            pending.extend(
                access
                    .filter(|access| self.active.has(Holder::Memory(access.memory)))
                    .map(|access| Holder::Value(access.index)),
            );
            match (stmt, written) {
                (&Stmt::Define(value), _) => {
                    let (op, own) = (&body[value].op, Holder::Value(value));
                    for (position, _) in self.sloped(value) {
                        pending.extend(values(self.read(value, position)));
                    }
                    match Holder::read_by(op) {
                        Some(holder) if self.tapes.contains_key(&value) || is_given(value, holder) => {
                            reads.push((value, holder))
                        }
                        holder => {
                            reads.extend(holder.map(|holder| (value, holder)));
                            sources.entry(own).or_default().extend(values(op.operands()).chain(holder));
                        }
                    }
                }
                (_, Some((holder, _))) => sources.entry(holder).or_default().extend(values(stmt.operands())),
                (Stmt::Print { .. }, _) => {}
                (Stmt::For { label, .. } | Stmt::Loop { label, .. }, _) => {
                    pending.extend(
                        values(stmt.operands()).chain(self.exits.get(label).map(|&left| Holder::Variable(left))),
                    );
                }
                _ => pending.extend(values(stmt.operands())),
            }
        });
        let mut holders = HashSet::new();
        while let Some(holder) = pending.pop() {
            if holders.insert(holder) {
                pending.extend(sources.remove(&holder).into_iter().flatten());
            }
        }
        reads.retain(|read| holders.contains(&Holder::Value(read.0)) && !self.tapes.contains_key(&read.0));
        let by_value = reads.iter().copied().collect();
        let mut needs = Needs { holders, reads, dead_stores: HashSet::new() };
        needs.find_dead_stores(block, &by_value, &mut HashSet::new());
        needs
    }

    /// What the slope by an operand reads. A quotient comes from the reciprocal that its slopes share, and is not divided again.
    pub(super) fn read(&self, value: Value, position: usize) -> Vec<Value> {
        match self.source[value].op {
            Op::Binary(Binary::Div, a, b) if position == 1 => vec![a, b],
            _ => rules::read(self.source, value, position),
        }
    }

    /// A value that is cheap to compute again, and that the CPU's back end must see to choose the form of an access.
    pub(super) fn is_recomputed(&self, value: Value) -> bool {
        let info = &self.source[value];
        let is_fixed =
            info.op.is_pure() || matches!(info.op, Op::Load(access) if self.source[access.memory].space.is_read_only());
        self.tapes.contains_key(&value) || is_fixed && !rules::is_float(info.ty)
    }
}
