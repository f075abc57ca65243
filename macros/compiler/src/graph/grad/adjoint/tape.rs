//! A thread's own array that keeps one value of each turn of some loops, whose bounds must therefore be constants.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::checkpoints::LONGEST;
use super::{Adjoint, Result, refuse};
use crate::graph::grad::rules::Holder;
use crate::ir::{
    Access, Binary, Body, Compare, Label, Memory, MemoryInfo, Op, Size, Space, SpecConstantInfo, Stmt, Ty, Value,
};

/// That of any array of a thread.
const MAX_LEN: u64 = 16_384;
/// How deep into a bound constants are followed.
const DEEPEST: u32 = 8;

#[derive(Clone)]
pub(super) struct Tape {
    memory: Memory,
    /// From the outermost, each with the most turns that it can take.
    loops: Vec<(Label, Size)>,
}

/// A number that is known at build time, if only to rustc.
#[derive(Clone)]
struct Constant {
    literal: Option<u64>,
    /// Of type `u64`.
    bits: TokenStream,
    is_generic: bool,
}

impl Constant {
    fn literal(number: u64) -> Constant {
        Constant { literal: Some(number), bits: quote!(#number), is_generic: false }
    }

    fn with(&self, other: &Constant, fold: fn(u64, u64) -> u64, method: TokenStream) -> Constant {
        let (a, b) = (&self.bits, &other.bits);
        let literal = self.literal.zip(other.literal).map(|(a, b)| fold(a, b));
        Constant { literal, bits: quote!(u64::#method(#a, #b)), is_generic: self.is_generic || other.is_generic }
    }

    /// Of 32 bits, or a truth.
    fn of(body: &Body, value: Value, depth: u32) -> Option<Constant> {
        let (op, ty) = (&body[value].op, body[value].ty);
        let operands = op
            .operands()
            .into_iter()
            .map(|operand| Constant::of(body, operand, depth.checked_sub(1)?))
            .collect::<Option<Vec<_>>>()?;
        let typed =
            op.operands().into_iter().zip(&operands).map(|(operand, Constant { bits, .. })| match body[operand].ty {
                Ty::I32 => quote!((#bits as i32)),
                _ => quote!((#bits as u32)),
            });
        let number = match (op, &Vec::from_iter(typed)[..]) {
            _ if !matches!(ty, Ty::U32 | Ty::I32 | Ty::Bool) => return None,
            (&Op::Const(number), _) => return Some(Constant::literal(number)),
            (&Op::SpecConstant(constant), _) => {
                let SpecConstantInfo { bits, generic, .. } = &body[constant];
                return Some(Constant { literal: None, bits: quote!((#bits)), is_generic: *generic });
            }
            (Op::Cast(_) | Op::Bitcast(_), [a]) => quote!(#a),
            (Op::Unary(crate::ir::Unary::Neg, _), [a]) => quote!(#a.wrapping_neg()),
            (
                Op::Binary(
                    op @ (Binary::Add
                    | Binary::Sub
                    | Binary::Mul
                    | Binary::Div
                    | Binary::Rem
                    | Binary::Shl
                    | Binary::Shr),
                    ..,
                ),
                [a, b],
            ) => {
                let method = format_ident!("wrapping_{}", format!("{op:?}").to_lowercase());
                quote!(#a.#method(#b))
            }
            (Op::Binary(Binary::And, ..), [a, b]) => quote!(#a & #b),
            (Op::Binary(Binary::Min, ..), [a, b]) => quote!(if #a < #b { #a } else { #b }),
            (Op::Binary(Binary::Max, ..), [a, b]) => quote!(if #a < #b { #b } else { #a }),
            (Op::Compare(Compare::Lt, ..), [a, b]) | (Op::Compare(Compare::Gt, ..), [b, a]) => quote!(#a < #b),
            (Op::Compare(Compare::Le, ..), [a, b]) | (Op::Compare(Compare::Ge, ..), [b, a]) => quote!(#a <= #b),
            (Op::Select(..), [condition, a, b]) => quote!(if #condition != 0 { #a } else { #b }),
            _ => return None,
        };
        Some(Constant {
            literal: None,
            bits: quote!(((#number) as u32 as u64)),
            is_generic: operands.iter().any(|operand| operand.is_generic),
        })
    }

    /// At least `end - start`.
    fn span(body: &Body, start: Value, end: Value) -> Option<Constant> {
        let constant = |value| Constant::of(body, value, DEEPEST);
        match (constant(start), constant(end), &body[end].op) {
            (Some(start), Some(end), _) => Some(end.with(&start, u64::saturating_sub, quote!(saturating_sub))),
            (_, Some(end), _) => Some(end),
            (_, _, &Op::Binary(Binary::Min, a, b)) => {
                Constant::span(body, start, b).or_else(|| Constant::span(body, start, a))
            }
            (_, _, &Op::Binary(Binary::Add, from, len)) if from == start => constant(len),
            _ => None,
        }
    }
}

impl Adjoint<'_> {
    /// A new one, for what `value` reads from `holder` inside a loop.
    pub(super) fn tape(&mut self, outermost: &Stmt, value: Value, holder: Holder) -> Result<Tape> {
        let (body, mut loops, mut len, mut around) = (self.source, Vec::new(), Constant::literal(1), Some(outermost));
        let name = match holder {
            Holder::Variable(variable) => &body[variable].name,
            Holder::Memory(memory) => &body[memory].name,
            Holder::Value(_) => "value",
        };
        let holds_it = |stmt: &&Stmt| {
            let mut found = false;
            stmt.walk(&mut |inner| found |= matches!(inner, Stmt::Define(own) if *own == value));
            found
        };
        while let Some(stmt) = around {
            around = stmt.blocks().flatten().find(holds_it);
            let why = format!(
                "the gradient needs `{name}` as it was in each turn of this loop. A loop that changes a slice, or an array of \
                 over {LONGEST} numbers, that the gradient needs must be a `for` with a constant bound"
            );
            match *stmt {
                Stmt::For { label, start, end, step, span, .. } => {
                    let Some(most) = Constant::span(body, start, end) else { return refuse(span, why) };
                    let most = most.with(
                        &Constant::literal(body.constant(step).unwrap_or(1).max(1)),
                        u64::div_ceil,
                        quote!(div_ceil),
                    );
                    len = len.with(&most, u64::saturating_mul, quote!(saturating_mul));
                    if len.literal.is_some_and(|len| len > MAX_LEN) {
                        return refuse(
                            span,
                            format!(
                                "the gradient needs `{name}` as it was in each turn, and a thread can keep at most {MAX_LEN} turns"
                            ),
                        );
                    }
                    loops.push((label, self.size(&most)));
                }
                Stmt::Loop { .. } => return refuse(body[value].span, why),
                _ => {}
            }
        }
        let (private, bits) = (self.private, &len.bits);
        let len = Constant {
            literal: len.literal.map(|len| len.max(1)),
            bits: quote!(#private::constant::allocated(#bits, #MAX_LEN)),
            ..len
        };
        let (space, format) = (Space::Local { len: self.size(&len) }, Some(body[value].ty.format()));
        Ok(Tape {
            memory: self.b.memory(MemoryInfo { name: format!("{name}_tape"), space, format, atomic: false }),
            loops,
        })
    }

    fn size(&mut self, Constant { literal, bits, is_generic }: &Constant) -> Size {
        let info = SpecConstantInfo {
            name: "TURNS".to_owned(),
            ty: Ty::U32,
            bits: bits.clone(),
            generic: *is_generic,
            input: None,
        };
        literal.map_or_else(|| Size::SpecConstant(self.b.spec_constant(info)), |number| Size::Literal(number as u32))
    }

    /// The place of the current turn.
    pub(super) fn on_tape(&mut self, tape: &Tape) -> Access {
        let first = self.b.u32(0);
        let index = tape.loops.iter().fold(first, |outer, &(label, most)| {
            let most = self.b.size(most);
            let start = self.b.mul(outer, most);
            self.b.add(start, self.turns[&label])
        });
        self.b.at(tape.memory, index)
    }
}
