//! Constant folding, and the identities that hold for every operand, NaN and negative zero included.
//!
//! A rule may return an operand of an operand: whatever a visible value reads is visible too.

use super::evaluate::{Number, all_ones, evaluate};
use super::{Binary, Body, Builder, Builtin, Compare, Condition, Op, Ty, Unary, Value};

impl Builder {
    /// A simpler value that equals `op`, if there is one.
    pub(super) fn fold(&mut self, ty: Ty, op: &Op) -> Option<Value> {
        if op.is_free() || !op.is_pure() {
            return None;
        }
        let body = self.body();
        if let Some(bits) = evaluate(body, ty, op, |value| body.constant(value)) {
            return Some(self.constant(ty, bits));
        }
        match *op {
            Op::Unary(op, a) => self.fold_unary(op, a),
            Op::Binary(Binary::Add, x, y) if [x, y].iter().any(|&term| self.lone_dot4(term).is_some()) => {
                let ([a, b], sum) = self.lone_dot4(y).zip(Some(x)).or(self.lone_dot4(x).zip(Some(y)))?;
                Some(self.value(ty, Op::Dot4 { a, b, sum }))
            }
            Op::Dot4 { a, b, sum } => {
                let words = [a, b].map(|word| self.whole_word(word));
                (words != [a, b]).then(|| self.value(ty, Op::Dot4 { a: words[0], b: words[1], sum }))
            }
            Op::Binary(op, a, b) if ty.is_integer() || ty == Ty::Bool => self.fold_integer(ty, op, a, b),
            Op::Binary(op, a, b) => self.fold_float(ty, op, a, b),
            Op::Compare(op, a, b) => self.fold_compare(op, a, b),
            Op::Select(condition, a, b) => self.fold_select(condition, a, b),
            Op::Cast(a) | Op::Bitcast(a) if body[a].ty == ty => Some(a),
            Op::Cast(a) => match body[a].op {
                Op::Cast(inner) if body[inner].ty == ty && holds_all_bits(body[a].ty, ty) => Some(inner),
                _ if !(is_32_bits(ty) && matches!(body[a].ty, Ty::I64 | Ty::U64)) => None,
                Op::Cast(inner) if is_32_bits(body[inner].ty) => Some(self.cast(inner, ty)),
                // The low half needs only the operands' low halves, and so an index stays one that the analyses follow.
                Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), x, y) if is_shallow(body, a, 6) => {
                    let (x, y) = (self.cast(x, ty), self.cast(y, ty));
                    Some(self.binary(op, x, y))
                }
                _ => None,
            },
            Op::Bitcast(a) => match body[a].op {
                Op::Bitcast(inner) => Some(self.bitcast(inner, ty)),
                _ => None,
            },
            Op::Round(format, a) => match body[a].op {
                Op::Round(inner, _) | Op::Unpack(inner, _) if inner == format => Some(a),
                Op::Load(access) if access.format == format => Some(a),
                _ => None,
            },
            _ => None,
        }
    }

    /// The operands of a dot product that adds to nothing yet.
    fn lone_dot4(&self, value: Value) -> Option<[Value; 2]> {
        match self.body()[value].op {
            Op::Dot4 { a, b, sum } if self.body().constant(sum) == Some(0) => Some([a, b]),
            _ => None,
        }
    }

    fn whole_word(&mut self, word: Value) -> Value {
        let Some((earlier, mask)) = self.body().before_parting(word) else { return word };
        let (earlier, mask) = (self.cast(earlier, Ty::U32), self.u32(mask));
        let whole = self.binary(Binary::And, earlier, mask);
        // An equal value that is new would be folded again.
        if self.body()[whole].op == self.body()[word].op { word } else { whole }
    }

    pub(super) fn plainly_holds(&self, condition: Condition) -> bool {
        let body = self.body();
        match condition {
            Condition::Holds(truth) => body.constant(truth) == Some(1),
            Condition::Below { index, len } => body.constant(index).zip(body.constant(len)).is_some_and(|(i, n)| i < n),
        }
    }

    fn fold_unary(&mut self, op: Unary, a: Value) -> Option<Value> {
        match (op, &self.body()[a].op) {
            (Unary::Neg, &Op::Unary(Unary::Neg, inner)) | (Unary::Not, &Op::Unary(Unary::Not, inner)) => Some(inner),
            (Unary::Abs, Op::Unary(Unary::Abs, _)) => Some(a),
            // With a NaN, `!(x < y)` is not `x >= y`.
            (Unary::Not, &Op::Compare(compare, x, y))
                if self.ty(x).is_integer() || matches!(compare, Compare::Eq | Compare::Ne) =>
            {
                Some(self.compare(compare.negated(), x, y))
            }
            _ => None,
        }
    }

    fn fold_integer(&mut self, ty: Ty, op: Binary, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let body = self.body();
        match (body.constant(a), body.constant(b)) {
            (_, Some(bits)) => return self.fold_literal_operand(ty, op, a, b, bits),
            (Some(_), None) if matches!(op, Add | Mul | Min | Max | And | Or | Xor) => {
                return Some(self.binary(op, b, a));
            }
            (Some(0), None) if matches!(op, Shl | Shr) => return Some(a),
            _ => {}
        }
        match (op, &body[a].op) {
            (Min | Max | And | Or, _) if a == b => Some(a),
            (Sub | Xor, _) if a == b => Some(self.constant(ty, 0)),
            (Sub, &Op::Binary(Add, x, y)) if x == b => Some(y),
            (Sub, &Op::Binary(Add, x, y)) | (Add, &Op::Binary(Sub, x, y)) if y == b => Some(x),
            _ => None,
        }
    }

    /// `a op b`, where `b` is the literal `bits`.
    fn fold_literal_operand(&mut self, ty: Ty, op: Binary, a: Value, b: Value, bits: u64) -> Option<Value> {
        use Binary::*;
        let (ones, unsigned) = (all_ones(ty), !ty.is_signed_integer());
        match (op, bits) {
            (Add | Sub | Or | Xor | Shl | Shr, 0) | (Mul | Div, 1) => Some(a),
            (Mul | MulHigh | And, 0) | (Rem, 1) => Some(self.constant(ty, 0)),
            (Max, 0) if unsigned => Some(a),
            (Min, 0) if unsigned => Some(b),
            (And, _) if bits == ones => Some(a),
            (Or, _) if bits == ones => Some(b),
            (Xor, _) if bits == ones => Some(self.unary(Unary::Not, a)),
            (Div, _) if unsigned && bits.is_power_of_two() => {
                let amount = self.u32(bits.trailing_zeros());
                Some(self.binary(Shr, a, amount))
            }
            (Rem, _) if unsigned && bits.is_power_of_two() => {
                let mask = self.constant(ty, bits - 1);
                Some(self.binary(And, a, mask))
            }
            (Shl | Shr, _) if bits >= ones.count_ones().into() => {
                let amount = self.u32(bits as u32 % ones.count_ones());
                Some(self.binary(op, a, amount))
            }
            (Add | Mul | Min | Max | And | Or | Xor, _) => match self.body()[a].op {
                Op::Binary(inner, x, y) if inner == op && self.body().constant(y).is_some() => {
                    let both = self.binary(op, y, b);
                    Some(self.binary(op, x, both))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn fold_float(&mut self, ty: Ty, op: Binary, a: Value, b: Value) -> Option<Value> {
        let literal = |value| {
            let bits = self.body().constant(value)?;
            Some(if ty == Ty::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
        };
        if op == Binary::Mul && literal(a) == Some(1.0) {
            return Some(b);
        }
        let number: f64 = literal(b)?;
        match op {
            Binary::Mul | Binary::Div if number == 1.0 => Some(a),
            // Adding a positive zero would change a negative one.
            Binary::Add if number == 0.0 && number.is_sign_negative() => Some(a),
            Binary::Sub if number == 0.0 && number.is_sign_positive() => Some(a),
            // The reciprocal of a power of two is exact, and within these limits no type flushes it.
            Binary::Div if number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs()) => {
                let reciprocal = self.float(ty, number.recip());
                Some(self.mul(a, reciprocal))
            }
            _ => None,
        }
    }

    fn fold_compare(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        let (body, ty) = (self.body(), self.ty(a));
        if !ty.is_integer() && ty != Ty::Bool {
            return None;
        }
        if a == b {
            return Some(self.bool(matches!(op, Compare::Eq | Compare::Le | Compare::Ge)));
        }
        if body.constant(a).is_some() {
            return Some(self.compare(op.swapped(), b, a));
        }
        // A position in the grid is below `u32::MAX`.
        if let (Op::Cast(position), Ty::U64) = (&body[a].op, ty)
            && matches!(body[*position].op, Op::Builtin(Builtin::GlobalId(_)))
        {
            let (position, most) = (*position, self.constant(ty, u32::MAX.into()));
            let limit = self.binary(Binary::Min, b, most);
            let limit = self.cast(limit, Ty::U32);
            return Some(self.compare(op, position, limit));
        }
        let number = Number::decode(ty, body.constant(b)?)?.integer()?;
        let ones = i128::from(all_ones(ty));
        let (least, most) = if ty.is_signed_integer() { (-(ones / 2) - 1, ones / 2) } else { (0, ones) };
        match op {
            Compare::Lt | Compare::Ge if number == least => Some(self.bool(op == Compare::Ge)),
            Compare::Gt | Compare::Le if number == most => Some(self.bool(op == Compare::Le)),
            Compare::Eq | Compare::Ne if ty == Ty::Bool => {
                Some(if (op == Compare::Eq) == (number == 1) { a } else { self.unary(Unary::Not, a) })
            }
            _ => None,
        }
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        let body = self.body();
        match body[condition].op {
            Op::Const(truth) => return Some(if truth != 0 { a } else { b }),
            _ if a == b => return Some(a),
            Op::Unary(Unary::Not, inner) => return Some(self.select(inner, b, a)),
            _ if body[a].ty != Ty::Bool => return None,
            _ => {}
        }
        // These are the shapes of `&&` and `||`, which the range analysis reads as logic.
        let (op, negate, other) = match (body.constant(a), body.constant(b)) {
            (_, Some(0)) => (Binary::And, false, a),
            (Some(1), _) => (Binary::Or, false, b),
            (Some(_), _) => (Binary::And, true, b),
            (_, Some(_)) => (Binary::Or, true, a),
            _ if b == condition => (Binary::And, false, a),
            _ if a == condition => (Binary::Or, false, b),
            _ if body.are_opposite(b, condition) => (Binary::Or, true, a),
            _ if body.are_opposite(a, condition) => (Binary::And, true, b),
            _ => return None,
        };
        let condition = if negate { self.unary(Unary::Not, condition) } else { condition };
        Some(self.binary(op, condition, other))
    }
}

fn is_32_bits(ty: Ty) -> bool {
    matches!(ty, Ty::I32 | Ty::U32)
}

/// Its sums and products are nested at most so deep.
fn is_shallow(body: &Body, value: Value, depth: u32) -> bool {
    match body[value].op {
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b) => {
            depth > 0 && [a, b].iter().all(|&each| is_shallow(body, each, depth - 1))
        }
        _ => true,
    }
}

/// A cast from `narrow` to `wide` and back changes nothing.
fn holds_all_bits(wide: Ty, narrow: Ty) -> bool {
    (wide.is_integer() && narrow.is_integer() && all_ones(wide) >= all_ones(narrow))
        || (wide, narrow) == (Ty::F64, Ty::F32)
}
