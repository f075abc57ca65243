//! The gradients of an entry point's tensors, and whether threads can add to them without atomics.

use std::collections::HashSet;

use super::{Adjoint, Binding, Result, refuse};
use crate::graph::grad::rules::{Holder, walk};
use crate::ir::{
    Access, AtomicOp, Axis, Binary, Body, Builtin, Compare, Memory, MemoryInfo, Op, Space, Stmt, Ty, Value,
};

/// How deep into an index its sums and products are followed.
const DEEPEST: u32 = 12;

#[derive(Clone, Copy)]
pub(super) struct Gradient {
    pub memory: Memory,
    /// A store takes away the gradient of its element, since that of an earlier value is still to come.
    pub clears: bool,
}

/// An index as a value and a literal that is added to it.
fn split(body: &Body, index: Value) -> (Value, u64) {
    match body[index].op {
        Op::Binary(Binary::Add, base, offset) => body.constant(offset).map_or((index, 0), |offset| (base, offset)),
        _ => (index, 0),
    }
}

/// The `n` of an index `n * global_id() + k`, if `k` is less than that.
fn own_stride(body: &Body, index: Value) -> Option<u64> {
    let ((base, offset), position) = (split(body, index), Op::Builtin(Builtin::GlobalId(Axis::X)));
    match body[base].op {
        Op::Binary(Binary::Mul, id, stride) if body[id].op == position => body.constant(stride),
        ref other => (*other == position).then_some(1),
    }
    .filter(|&stride| offset < stride)
}

/// Whether an index uses the thread's position, if it is made of sums and products. Threads that stored at the same one
/// would race.
fn uses_position(body: &Body, index: Value, depth: u32) -> Option<bool> {
    match body[index].op {
        Op::Builtin(builtin) => Some(matches!(builtin, Builtin::GlobalId(_) | Builtin::LocalId(_))),
        Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Bound => Some(false),
        Op::Cast(_) | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, ..)
            if body[index].ty.is_integer() =>
        {
            body[index]
                .op
                .operands()
                .into_iter()
                .try_fold(false, |any, operand| Some(uses_position(body, operand, depth.checked_sub(1)?)? || any))
        }
        _ => None,
    }
}

/// Whether an index is made of sums and products of what is not defined `inside` a loop.
fn is_invariant(body: &Body, index: Value, inside: &HashSet<Value>, depth: u32) -> bool {
    let op = &body[index].op;
    !inside.contains(&index)
        || matches!(op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl, ..))
            && depth > 0
            && op.operands().into_iter().all(|operand| is_invariant(body, operand, inside, depth - 1))
}

impl Adjoint<'_> {
    pub(super) fn bind(
        &mut self,
        binding: Binding,
        name: String,
        format: Option<crate::ir::Format>,
        atomic: bool,
    ) -> Memory {
        self.bindings.push(binding);
        self.b.memory(MemoryInfo {
            name,
            space: Space::Buffer { writable: binding.is_written, aligned: false },
            format,
            atomic,
        })
    }

    /// Adds a buffer for the gradient of a parameter. `is_wanted` if that of its first contents is asked for.
    pub(super) fn bind_gradient(&mut self, param: usize, memory: Memory, is_wanted: bool, is_flat: bool) -> Result<()> {
        let (body, mut loads, mut stores, mut repeats) = (self.source, Vec::new(), Vec::new(), false);
        walk(&body.block, |stmt| match *stmt {
            Stmt::Store { access, .. } if access.memory == memory => stores.push(access.index),
            Stmt::Define(value) if self.active.has_value(value) => {
                loads.extend(if let Op::Load(access) = body[value].op {
                    (access.memory == memory).then_some((access.index, body[value].span))
                } else {
                    None
                });
            }
            Stmt::For { body: ref inner, .. } | Stmt::Loop { body: ref inner, .. } => {
                walk(inner, |stmt| repeats |= matches!(stmt, Stmt::Store { access, .. } if access.memory == memory));
            }
            _ => {}
        });
        let parts = Vec::from_iter(stores.iter().map(|&index| split(body, index)));
        let are_apart = parts
            .iter()
            .enumerate()
            .all(|(at, own)| parts[..at].iter().all(|other| other.0 == own.0 && other.1 != own.1));
        let are_own = stores.iter().all(|&index| uses_position(body, index, DEEPEST) == Some(true));
        let clears = !stores.is_empty() && (is_wanted || repeats || !loads.is_empty() || !are_apart || !are_own);
        let strides = Vec::from_iter(
            loads.iter().map(|load| load.0).chain(stores.iter().copied()).map(|index| own_stride(body, index)),
        );
        let is_exclusive = is_flat && strides.iter().all(|stride| stride.is_some() && *stride == strides[0])
            || are_own && loads.iter().all(|load| stores.contains(&load.0));
        let (ty, is_written) = (body[memory].format.map_or(Ty::F32, |format| format.ty()), clears || !loads.is_empty());
        if !is_exclusive && matches!(ty, Ty::Param(_)) {
            let span = loads.first().map_or(self.b.span, |load| load.1);
            return refuse(
                span,
                format!(
                    "several threads add to the gradient of `{}`, which needs atomics, and so a type that is not generic",
                    body[memory].name
                ),
            );
        }
        let (binding, name) = (Binding { param, is_gradient: true, is_written }, format!("{}_grad", body[memory].name));
        self.accumulators.extend((!is_exclusive && stores.is_empty()).then_some(self.bindings.len()));
        let gradient = Gradient { memory: self.bind(binding, name, Some(ty.format()), !is_exclusive), clears };
        self.gradients.insert(memory, gradient);
        Ok(())
    }

    fn beside(&mut self, access: Access) -> (Access, Gradient, bool) {
        let (gradient, index) = (self.gradients[&access.memory], self.primal(access.index));
        (self.b.at(gradient.memory, index), gradient, self.b.body()[gradient.memory].atomic)
    }

    pub(super) fn reverse_load(&mut self, access: Access, adjoint: Value) {
        match self.beside(access) {
            (place, _, true) => _ = self.b.atomic(AtomicOp::Update(Binary::Add, adjoint), place),
            (place, _, false) => {
                let so_far = self.b.load(place);
                let sum = self.b.add(so_far, adjoint);
                self.b.store(place, sum);
            }
        }
    }

    /// Reverses a loop. The gradient of an input's element that every turn loads is added to memory once, afterwards.
    pub(super) fn with_invariant_loads<T>(&mut self, whole: &Stmt, reverse: impl FnOnce(&mut Self) -> T) -> T {
        let (body, mut inside, mut loads) = (self.source, HashSet::new(), Vec::new());
        whole.walk(&mut |stmt| {
            let (&Stmt::Define(value) | &Stmt::For { index: value, .. }) = stmt else { return };
            inside.insert(value);
            if let Op::Load(access) = body[value].op
                && matches!(body[access.memory].space, Space::Buffer { writable: false, .. })
                && self.active.has_value(value)
                && !self.sums.contains_key(&value)
                && is_invariant(body, access.index, &inside, DEEPEST)
            {
                loads.push((value, access));
            }
        });
        for &(value, _) in &loads {
            let sum = self.zeroed("sum", body[value].ty);
            self.sums.insert(value, sum);
        }
        let result = reverse(self);
        for (value, access) in loads {
            // If no turn has come to the load, its index may be out of bounds.
            let (sum, zero, span) =
                (self.b.get(self.sums[&value]), self.b.constant(body[value].ty, 0), body[value].span);
            let condition = self.b.compare(Compare::Ne, sum, zero);
            let (then, ()) = self.nested(|this| this.reverse_load(access, sum));
            self.b.push(Stmt::If { condition, then, otherwise: Vec::new(), span });
        }
        result
    }

    /// The gradient of what is stored, or only added.
    pub(super) fn reverse_store(&mut self, access: Access) -> Option<Value> {
        if !self.active.has(Holder::Memory(access.memory)) {
            return None;
        }
        let (place, gradient, is_atomic) = self.beside(access);
        let zero = self.b.constant(place.format.ty(), 0);
        if is_atomic {
            return Some(self.b.atomic(AtomicOp::Swap(zero), place));
        }
        let adjoint = self.b.load(place);
        if gradient.clears {
            self.b.store(place, zero);
        }
        Some(adjoint)
    }
}
