//! Finds slopes that are lost in a float's bits. Integers have no slope, so a fast `exp` would silently have none.
//!
//! Work on the sign and the exponent alone is a step function, whose slope really is zero.

use std::collections::{HashMap, HashSet};

use proc_macro2::Span;

use super::rules::{Holder, is_float, sloped, walk};
use crate::diagnostics::Failure;
use crate::graph::tensor::{Graph, Node, Op as TensorOp, Rule};
use crate::ir::{Binary, Body, Op, Stmt, Ty};

/// How a number depends on the variables.
#[derive(Clone, Copy, Default)]
pub(super) struct Dependence {
    /// For a float.
    moves: bool,
    /// Where a part of its slope has been lost.
    lost: Option<Span>,
    /// The bits of an integer that come from the mantissa of a float that moves, and those that come from its rounded value.
    mantissa: u64,
    rounded: u64,
}

impl Dependence {
    pub const MOVING: Dependence = Dependence { moves: true, lost: None, mantissa: 0, rounded: 0 };

    fn or(self, other: Dependence) -> Dependence {
        let (mantissa, rounded) = (self.mantissa | other.mantissa, self.rounded | other.rounded);
        Dependence { moves: self.moves || other.moves, lost: self.lost.or(other.lost), mantissa, rounded }
    }

    fn map(self, change: impl Fn(u64) -> u64) -> Dependence {
        Dependence { mantissa: change(self.mantissa), rounded: change(self.rounded), ..self }
    }

    fn lost_if(is_lost: bool, span: Span) -> Dependence {
        Dependence { moves: is_lost, lost: is_lost.then_some(span), ..Dependence::default() }
    }

    fn cast(self, from: Ty, to: Ty, span: Span) -> Dependence {
        match (is_float(from), is_float(to)) {
            (true, false) => Dependence { rounded: if self.moves { u64::MAX } else { 0 }, ..Dependence::default() },
            (false, true) => Dependence::lost_if(self.mantissa != 0, span),
            _ => self,
        }
    }

    /// Between an integer and a float whose mantissa has these bits.
    fn reinterpret(self, to: Ty, mantissa: u64, span: Span) -> Dependence {
        match is_float(to) {
            true => Dependence::lost_if((self.mantissa | self.rounded) & mantissa != 0, span),
            false => Dependence { mantissa: if self.moves { mantissa } else { 0 }, ..Dependence::default() },
        }
    }

    /// Of integers, of which the second may be a literal.
    fn binary(self, op: Binary, other: Dependence, literal: Option<u64>) -> Dependence {
        let with_carries = |bits: u64| bits | bits.wrapping_neg();
        match (op, literal) {
            (Binary::And, Some(mask)) => self.map(|bits| bits & mask),
            (Binary::Shl, Some(by)) => self.map(|bits| bits.wrapping_shl(by as u32)),
            (Binary::Shr, Some(by)) => self.map(|bits| bits.wrapping_shr(by as u32)),
            (Binary::Mul, Some(by)) => self.map(|bits| with_carries(bits.wrapping_shl(by.trailing_zeros()))),
            (Binary::And | Binary::Or | Binary::Xor | Binary::Min | Binary::Max, _) => self.or(other),
            (Binary::Add | Binary::Sub | Binary::Mul, _) => self.or(other).map(with_carries),
            _ => self.or(other).map(|bits| if bits == 0 { 0 } else { u64::MAX }),
        }
    }

    pub fn check(self) -> Result<(), Failure> {
        let message = "the gradient would be lost in a float's bits here; put this in a function with `#[kernel(derivative = …)]`, or `detach` its argument";
        self.lost.map_or(Ok(()), |span| Err(Failure::ours(span, message)))
    }
}

/// That of all in a body, given that of some of its inputs or buffers.
pub(super) fn follow(body: &Body, mut known: HashMap<Holder, Dependence>) -> HashMap<Holder, Dependence> {
    let mut is_changed = true;
    // A loop can carry a dependence back to an earlier statement.
    while std::mem::take(&mut is_changed) {
        walk(&body.block, |stmt| {
            let held = |holder| known.get(&holder).copied().unwrap_or_default();
            let of = |value| held(Holder::Value(value));
            let (holder, new) = match (stmt, Holder::written_by(body, stmt)) {
                (_, Some((holder, value))) => (holder, of(value)),
                (&Stmt::Define(value), None) => {
                    let (ty, span) = (body[value].ty, body[value].span);
                    let new = match body[value].op {
                        Op::Get(_) | Op::Load(_) => Holder::read_by(&body[value].op).map(held).unwrap_or_default(),
                        Op::Cast(a) => of(a).cast(body[a].ty, ty, span),
                        Op::Bitcast(a) if is_float(ty) != is_float(body[a].ty) => {
                            of(a).reinterpret(ty, if [ty, body[a].ty].contains(&Ty::F64) { (1 << 52) - 1 } else { (1 << 23) - 1 }, span)
                        }
                        Op::Pack(_, a) | Op::Unpack(_, a) => of(a).reinterpret(ty, (1 << 7) - 1, span),
                        Op::Binary(op, a, b) if ty.is_integer() => of(a).binary(op, of(b), body.constant(b)),
                        ref op if ty.is_integer() => op.operands().into_iter().map(of).fold(Dependence::default(), Dependence::or),
                        _ => sloped(body, value).into_iter().map(|operand| of(operand.1)).fold(Dependence::default(), Dependence::or),
                    };
                    (Holder::Value(value), new)
                }
                _ => return,
            };
            let (old, outline) = (held(holder), |it: Dependence| (it.moves, it.lost.is_some(), it.mantissa, it.rounded));
            is_changed |= outline(old.or(new)) != outline(old);
            known.insert(holder, old.or(new));
        });
    }
    known
}

/// Fails if a part of the slope of some `ends` by the `variables` is lost.
pub(crate) fn check_bits(graph: &Graph, ends: &[Node], variables: &HashSet<Node>) -> Result<(), Failure> {
    let mut known: HashMap<Node, Dependence> = HashMap::new();
    for node in graph.ancestors(ends.iter().copied()) {
        let info = &graph[node];
        let operands = Vec::from_iter(info.operands.iter().map(|operand| known.get(operand).copied().unwrap_or_default()));
        let (ty, mut all) = (info.prim.ty(), operands.iter().copied().fold(Dependence::default(), Dependence::or));
        all.moves |= variables.contains(&node);
        if !all.moves && all.mantissa | all.rounded == 0 {
            continue;
        }
        let own = match info.op {
            _ if variables.contains(&node) => Dependence::MOVING.or(all),
            TensorOp::Compare(_) | TensorOp::Mark(Rule::Detach) => continue,
            TensorOp::Cast(_) => all.cast(graph[info.operands[0]].prim.ty(), ty, info.span),
            TensorOp::Binary(op) if ty.is_integer() => operands[0].binary(op, operands[1], graph.literal(info.operands[1])),
            TensorOp::Gather(_) => operands[0],
            TensorOp::Mark(Rule::Result(_)) => operands[1],
            TensorOp::Call { callee, result } => {
                let function = graph.callees[callee].differentiable();
                let inputs = function.body.values.iter().zip(0..).filter_map(|(info, value)| match info.op {
                    Op::Input(input) => Some((Holder::Value(crate::ir::Value(value)), operands[input.index()])),
                    _ => None,
                });
                let found = follow(&function.body, inputs.collect()).remove(&Holder::Value(function.results[result])).unwrap_or_default();
                // A method is built once for all its calls.
                Dependence { lost: if graph.callees[callee].is_method { all.lost.or(found.lost.map(|_| info.span)) } else { found.lost }, ..found }
            }
            _ => all,
        };
        let is_call = matches!(info.op, TensorOp::Entry(_) | TensorOp::Mark(Rule::Call(_)));
        known.insert(node, if is_float(ty) || is_call { own.map(|_| 0) } else { Dependence { moves: false, lost: None, ..own } });
    }
    ends.iter().filter_map(|end| known.get(end)).try_for_each(|dependence| dependence.check())
}
