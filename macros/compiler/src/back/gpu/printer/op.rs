//! Operations, each with Rust's meaning. What a language's operator would get wrong is a helper.

use super::literal::unsigned;
use super::{Expr, Printer};
use crate::back::gpu::template::type_name;
use crate::intrinsics::{Dialect, Math};
use crate::ir::{Binary, Collective, Compare, Op, Ty, Unary, Value};

impl Printer<'_> {
    /// Gives `None` for an operation that has no result, and has printed itself.
    pub(super) fn op(&mut self, value: Value) -> Option<Expr> {
        let (ty, op) = (self.body[value].ty, &self.body[value].op);
        Some(match *op {
            Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_) | Op::Bound => self.free(value),
            Op::CustomDerivative(_) => unreachable!("a checked kernel has none"),
            Op::Unary(op, a) => self.unary(op, a),
            Op::Binary(Binary::Div, a, b) if self.is_plain_reciprocal(a, b) => {
                let divisor = self.operand(b);
                self.call("plain_reciprocal", ty, [divisor])
            }
            Op::Binary(op, a, b) => self.binary(op, a, b),
            Op::Compare(op, a, b) => self.compare(op, a, b),
            Op::Select(condition, then, otherwise) => {
                let condition = self.first(condition, &[then, otherwise]);
                (self.syntax.select)(condition, self.operand(then), self.operand(otherwise))
            }
            Op::Cast(a) => {
                let text = self.first(a, &[]);
                self.cast(text, self.body[a].ty, ty)
            }
            Op::Bitcast(a) => {
                let text = self.first(a, &[]);
                self.bitcast(text, self.body[a].ty, ty)
            }
            Op::Round(format, a) if format == ty.format() => self.first(a, &[]),
            Op::Round(format, a) => Expr::call(&self.helper("round_to", format), [self.operand(a)]),
            Op::Pack(format, a) => convert(Ty::U32, Expr::call(&self.helper("narrow", format), [self.operand(a)])),
            Op::Unpack(format, a) => Expr::call(&self.helper("widen", format), [self.operand(a)]),
            Op::Math(Math::MulAdd, ref arguments)
                if self.syntax.dialect == Dialect::Wgsl && self.body.constant(arguments[2]) == Some(0) =>
            {
                let factors = [self.first(arguments[0], &arguments[1..2]), self.operand(arguments[1])];
                self.call("rounded_product", ty, factors)
            }
            Op::Math(function, ref arguments) => {
                let mut texts = vec![self.first(arguments[0], &arguments[1..])];
                texts.extend(arguments[1..].iter().map(|&argument| self.operand(argument)));
                Expr::call(&self.math[&(function, ty)], texts)
            }
            Op::Dot4 { a, b, sum } => {
                let operands = [a, b, sum].map(|operand| self.operand(operand));
                self.call("dot4", ty, operands)
            }
            Op::Get(variable) => Expr::tight(&self.variables[variable.index()]),
            Op::Load(access) => self.load(access),
            Op::Atomic(op, access) => return self.atomic(value, op, access),
            Op::Collective(collective, a) => self.collective(collective, a),
        })
    }

    /// The text of a value that no statement defines.
    pub(super) fn free(&mut self, value: Value) -> Expr {
        let info = &self.body[value];
        if let Op::Const(bits) = info.op {
            self.literal(info.ty, bits)
        } else if let Op::SpecConstant(spec_constant) = info.op {
            self.spec_constant(spec_constant)
        } else if let Op::Input(input) = info.op {
            self.input(input)
        } else if let Op::Builtin(builtin) = info.op {
            self.builtin(builtin)
        } else {
            unreachable!("{value:?} is used before it is defined")
        }
    }

    /// The first operand of an operation, kept from making a constant expression with the `others`.
    fn first(&mut self, value: Value, others: &[Value]) -> Expr {
        let text = self.operand(value);
        let are_literals = others.iter().chain([&value]).all(|&operand| self.body.constant(operand).is_some());
        if are_literals { self.opaque(self.body[value].ty, text) } else { text }
    }

    /// The operands of a binary operation, or without an `op` of a comparison.
    fn both(&mut self, op: Option<Binary>, a: Value, b: Value) -> (Expr, Expr) {
        let (first, second) = (self.first(a, &[b]), self.operand(b));
        match op {
            Some(Binary::Sub | Binary::Div) if a == b => (first, self.fence(second, b)),
            Some(Binary::Div) => (self.fenced(first, a, op, b), second),
            _ => (self.fenced(first, a, op, b), self.fenced(second, b, op, a)),
        }
    }

    fn unary(&mut self, op: Unary, a: Value) -> Expr {
        let (ty, a) = (self.body[a].ty, self.first(a, &[]));
        match op {
            Unary::Neg if self.may_overflow(ty) => self.call("neg", ty, [a]),
            Unary::Neg => Expr::prefix("-", a),
            Unary::Not => Expr::prefix(if ty == Ty::Bool { "!" } else { "~" }, a),
            Unary::Abs => self.call("abs", ty, [a]),
            Unary::CountOnes => self.on_bits("count_ones", ty, a),
            Unary::LeadingZeros => self.on_bits("leading_zeros", ty, a),
            Unary::TrailingZeros => self.on_bits("trailing_zeros", ty, a),
            Unary::ReverseBits => {
                let reversed = self.on_bits("reverse_bits", ty, a);
                self.cast(reversed, unsigned(ty), ty)
            }
            Unary::IsNan => self.call("is_nan", ty, [a]),
            Unary::IsFinite => self.call("is_finite", ty, [a]),
        }
    }

    fn on_bits(&mut self, stem: &str, ty: Ty, a: Expr) -> Expr {
        let bits = self.cast(a, ty, unsigned(ty));
        self.call(stem, unsigned(ty), [bits])
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Expr {
        let (ty, literal) = (self.body[a].ty, self.body.constant(b));
        let (a, mut b) = self.both(Some(op), a, b);
        let is_safe = self.syntax.integers_are_safe;
        let width: u64 = if unsigned(ty) == Ty::U64 { 64 } else { 32 };
        let is_positive =
            literal.is_some_and(|bits| bits != 0 && (!ty.is_signed_integer() || bits >> (width - 1) == 0));
        if matches!(op, Binary::Div | Binary::Rem) && ty.is_integer() && literal == Some(0) {
            b = self.opaque(ty, b);
        }
        if matches!(op, Binary::Shl | Binary::Shr) {
            // Drivers disagree on oversized shifts.
            b = match literal {
                Some(amount) => self.literal(Ty::U32, amount % width),
                None => Expr::infix(b, "&", self.literal(Ty::U32, width - 1)),
            };
        }
        // The operator, if it means what Rust's does.
        let symbol = match op {
            Binary::Add => (!self.may_overflow(ty)).then_some("+"),
            Binary::Sub if self.syntax.dialect == Dialect::Wgsl && self.may_be_u64(ty) => {
                return self.call("difference", ty, [a, b]);
            }
            Binary::Sub => (!self.may_overflow(ty)).then_some("-"),
            Binary::Mul => (!self.may_overflow(ty)).then_some("*"),
            Binary::Shl => (!self.may_overflow(ty)).then_some("<<"),
            Binary::Shr => Some(">>"),
            Binary::Div => (is_safe || is_positive || !ty.is_integer()).then_some("/"),
            // NVIDIA's Vulkan driver gets the remainder of negative numbers wrong.
            Binary::Rem if is_safe => (!ty.is_signed_integer()).then_some("%"),
            Binary::Rem => is_positive.then_some("%"),
            Binary::MulHigh | Binary::Min | Binary::Max => None,
            Binary::And => Some("&"),
            Binary::Or => Some("|"),
            Binary::Xor => Some(if ty == Ty::Bool { "!=" } else { "^" }),
        };
        match symbol {
            Some(symbol) => Expr::infix(a, symbol, b),
            None => self.call(stem(op), ty, [a, b]),
        }
    }

    fn may_be_u64(&self, ty: Ty) -> bool {
        ty == Ty::U64 || self.is_any_number(ty)
    }

    /// It is a type parameter that integers may fill.
    fn is_any_number(&self, ty: Ty) -> bool {
        matches!(ty, Ty::Param(param) if !self.body.type_params[usize::from(param)].float)
    }

    fn may_overflow(&self, ty: Ty) -> bool {
        !self.syntax.integers_are_safe && (ty.is_signed_integer() || self.is_any_number(ty))
    }

    fn compare(&mut self, op: Compare, a: Value, b: Value) -> Expr {
        let ty = self.body[a].ty;
        let (mut a, mut b) = self.both(None, a, b);
        if ty == Ty::Bool && !matches!(op, Compare::Eq | Compare::Ne) {
            (a, b) = (convert(Ty::U32, a), convert(Ty::U32, b));
        }
        let may_be_nan = !ty.is_integer() && ty != Ty::Bool;
        // The math functions deal with NaN themselves.
        let is_guarded = may_be_nan && self.syntax.dialect == Dialect::Wgsl && self.when.is_some();
        let symbol = match op {
            Compare::Lt if is_guarded => return self.call("less", ty, [a, b]),
            Compare::Gt if is_guarded => return self.call("less", ty, [b, a]),
            Compare::Le if is_guarded => return self.call("at_most", ty, [a, b]),
            Compare::Ge if is_guarded => return self.call("at_most", ty, [b, a]),
            Compare::Eq => "==",
            // On Vulkan, `!=` is false for a NaN.
            Compare::Ne if may_be_nan => return Expr::prefix("!", Expr::infix(a, "==", b)),
            Compare::Ne => "!=",
            Compare::Lt => "<",
            Compare::Le => "<=",
            Compare::Gt => ">",
            Compare::Ge => ">=",
        };
        Expr::infix(a, symbol, b)
    }

    fn cast(&mut self, a: Expr, from: Ty, to: Ty) -> Expr {
        if from == to {
            return a;
        }
        match (self.syntax.dialect, from, to) {
            (Dialect::Wgsl, Ty::U32 | Ty::F64 | Ty::Param(_), Ty::F32) => return self.call("f32_from", from, [a]),
            (Dialect::Wgsl, Ty::F64, Ty::Param(_)) => return self.call("from_f64", to, [a]),
            _ => {}
        }
        if !to.is_integer() || from == Ty::Bool {
            return convert(to, a);
        }
        if !from.is_integer() {
            return self.call(&format!("{}_from", type_name(to)), from, [a]);
        }
        // The width changes first, so that the source's sign decides how it is extended.
        let resized = match (from.is_signed_integer(), unsigned(to)) {
            (true, Ty::U64) => Ty::I64,
            (true, _) => Ty::I32,
            (false, unsigned) => unsigned,
        };
        let a = if resized == from { a } else { convert(resized, a) };
        if resized == to { a } else { convert(to, a) }
    }

    pub(super) fn bitcast(&mut self, a: Expr, from: Ty, to: Ty) -> Expr {
        let (a, from) = if from.is_integer() { (a, from) } else { (self.call("to_bits", from, [a]), unsigned(from)) };
        if to.is_integer() {
            return self.cast(a, from, to);
        }
        let bits = self.cast(a, from, unsigned(to));
        self.call("from_bits", to, [bits])
    }

    fn collective(&mut self, collective: Collective, a: Value) -> Expr {
        let (ty, a) = (self.body[a].ty, self.operand(a));
        let (stem, lane) = match collective {
            Collective::Group(op) => (format!("group_{}", stem(op)), None),
            Collective::GroupPrefixSum => ("group_prefix_sum".to_owned(), None),
            Collective::Subgroup(op) => (format!("subgroup_{}", stem(op)), None),
            Collective::Shuffle(lane) => ("shuffle".to_owned(), Some(self.operand(lane))),
            Collective::ShuffleXor(mask) => ("shuffle_xor".to_owned(), Some(self.operand(mask))),
        };
        let is_shuffle = lane.is_some();
        let others = lane.into_iter().chain(self.syntax.scratch.map(Expr::tight));
        if ty == Ty::Bool && is_shuffle {
            let number = self.call(&stem, Ty::U32, [convert(Ty::U32, a)].into_iter().chain(others));
            return Expr::infix(number, "!=", Expr::tight("0u"));
        }
        self.call(&stem, ty, [a].into_iter().chain(others))
    }
}

pub(super) fn convert(to: Ty, a: Expr) -> Expr {
    Expr::call(&type_name(to), [a])
}

/// What helpers call an operation.
pub(in crate::back::gpu) fn stem(op: Binary) -> &'static str {
    match op {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::Div => "div",
        Binary::Rem => "rem",
        Binary::MulHigh => "mul_high",
        Binary::Min => "min",
        Binary::Max => "max",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::Shr => "shr",
    }
}
