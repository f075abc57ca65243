//! The expression for each operation. A scalar is a vector of one lane, so one spelling serves both.

use super::regions::{Home, Item};
use super::shape::Shape;
use super::writer::{Writer, emit, format_type, from_numeric, scalar_type, shaped_type, to_numeric};
use crate::ir::{Binary, Collective, Compare, Op, Ty, Unary, Value};

impl Writer<'_> {
    pub fn define(&mut self, value: Value) {
        let name = self.name(Item::Value(value));
        if self.plan.home(value) == Home::Launch {
            self.bind(name, |writer| writer.expression(value));
        } else if !self.hoisted.contains(&value) && !self.define_from_origins(value) {
            let expression = self.expression(value);
            self.name_value(value, &expression);
        }
    }

    /// Binds a value's name, and leaves the value for later regions if they need it.
    pub fn name_value(&mut self, value: Value, expression: &str) {
        let name = self.name(Item::Value(value));
        emit!(self, "let {name} = {expression};");
        if self.plan.kept.contains(&Item::Value(value)) {
            let slots = self.slots(Item::Value(value));
            emit!(self, "{slots}.set(at.index, {name});");
        }
    }

    pub fn expression(&mut self, value: Value) -> String {
        let (ty, shape) = (self.body[value].ty, self.shapes.value(value));
        let simd = if shape == Shape::Varying { "S" } else { "One" };
        match self.body[value].op {
            Op::Const(_) | Op::SpecConstant(_) | Op::Input(_) | Op::Builtin(_) | Op::Bound => self.kept(value),
            Op::CustomDerivative(_) => unreachable!("a checked kernel has none"),
            Op::Unary(op, a) => format!("{}({})", unary(op, ty), self.shaped(a, shape)),
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b)
                if ty == Ty::U32 && shape == Shape::Varying && self.shapes.is_uniform(b) =>
            {
                let (divisor, (method, field)) =
                    (self.divisor(b), if op == Binary::Div { ("quotient", 0) } else { ("remainder", 1) });
                match self.shapes.value(a) {
                    Shape::Linear(1) => format!("{divisor}.of_run::<S>({}).{field}", self.kept(a)),
                    _ => format!("{divisor}.{method}::<S>({})", self.vector(a)),
                }
            }
            // LLVM moves a multiplication out of a loop with guards, but not a division.
            Op::Binary(op @ (Binary::Div | Binary::Rem), a, b)
                if self.shapes.guesses()
                    && shape != Shape::Varying
                    && (ty == Ty::U32 || !self.shapes.is_uniform(a)) =>
            {
                format!("({} as {})", self.divide_scalars(op, a, b), scalar_type(ty))
            }
            Op::Binary(op, a, b)
                if shape != Shape::Varying && !matches!(ty, Ty::Param(_)) && plain(op, ty).is_some() =>
            {
                let [open, middle, close] = plain(op, ty).unwrap_or_default();
                format!("{open}{}{middle}{}{close}", self.kept(a), self.kept(b))
            }
            Op::Binary(op, a, b) => {
                format!("{}({}, {})", binary(op, ty, simd), self.shaped(a, shape), self.shaped(b, shape))
            }
            Op::Compare(Compare::Lt, a, b) | Op::Compare(Compare::Gt, b, a)
                if shape == Shape::Varying
                    && self.body[a].ty == Ty::U32
                    && self.shapes.value(a) == Shape::Linear(1)
                    && self.shapes.is_uniform(b) =>
            {
                format!("below::<S>({}, {})", self.kept(a), self.kept(b))
            }
            Op::Compare(op, a, b) if shape == Shape::Uniform && !matches!(self.body[a].ty, Ty::Param(_)) => {
                let sign = ["==", "!=", "<", "<=", ">", ">="][op as usize];
                format!("({} {sign} {})", self.kept(a), self.kept(b))
            }
            Op::Compare(op, a, b) => compare(op, self.body[a].ty, &self.shaped(a, shape), &self.shaped(b, shape)),
            Op::Select(condition, a, b) => {
                let (truth, a, b) = (self.kept(condition), self.shaped(a, shape), self.shaped(b, shape));
                if self.shapes.is_uniform(condition) {
                    format!("if {truth} {{ {a} }} else {{ {b} }}")
                } else {
                    select(ty, &truth, &a, &b)
                }
            }
            Op::Cast(a) => {
                let is_generic = [ty, self.body[a].ty].iter().any(|ty| matches!(ty, Ty::Param(_)));
                let (to, a) = (scalar_type(ty), to_numeric(self.shaped(a, shape), self.body[a].ty, shape));
                if shape == Shape::Varying {
                    format!("cast::<{to}, _>({a})")
                } else if !is_generic {
                    format!("({a} as {to})")
                } else {
                    format!("Scalar::cast::<{to}>({a})")
                }
            }
            Op::Bitcast(a) => format!("bitcast::<{}, _>({})", scalar_type(ty), self.shaped(a, shape)),
            Op::Round(format, a) if format == ty.format() => self.shaped(a, shape),
            Op::Round(format, a) => format!("round_to::<{}, _>({})", format_type(format), self.shaped(a, shape)),
            Op::Pack(format, a) => format!("pack::<{}, {simd}>({})", format_type(format), self.shaped(a, shape)),
            Op::Unpack(format, a) => format!("unpack::<{}, {simd}>({})", format_type(format), self.shaped(a, shape)),
            Op::Math(function, ref arguments) => {
                let arguments: Vec<String> = arguments.iter().map(|&argument| self.shaped(argument, shape)).collect();
                let (name, own, arguments) = (function.name(), shaped_type(ty, shape), arguments.join(", "));
                match shape != Shape::Varying && !matches!(ty, Ty::Param(_)) && function.is_native_on_cpu() {
                    true => format!("{own}::{name}({arguments})"),
                    false => format!("math::{name}::<{own}>({arguments})"),
                }
            }
            Op::Dot4 { a, b, sum } => self.dot4(value, [a, b, sum]),
            Op::Get(variable) => self.name(Item::Variable(variable)),
            Op::Load(access) => self.load(access, 0, self.body[value].span),
            Op::Atomic(op, access) => self.atomic(op, access, self.body[value].span),
            Op::Collective(collective, a) => from_numeric(self.within_vector(collective, a), ty, shape),
        }
    }

    /// Of numbers that are not negative, as a `u32`.
    pub fn divide_scalars(&mut self, op: Binary, a: Value, b: Value) -> String {
        let method = if op == Binary::Div { "quotient" } else { "remainder" };
        format!("{}.{method}::<One>({} as u32)", self.divisor(b), self.kept(a))
    }

    /// Preparing a divisor costs a division, so that is done once if it can be.
    fn divisor(&mut self, value: Value) -> String {
        let prepared = format!("Divisor::new({} as u32)", self.kept(value));
        match self.plan.home(value) {
            Home::Launch => self.bind(format!("divisor{}", value.0), |_| prepared),
            Home::Group | Home::Vector => prepared,
        }
    }

    /// A collective of a group that is one vector.
    fn within_vector(&self, collective: Collective, a: Value) -> String {
        let operand = self.numeric_vector(a);
        match collective {
            Collective::Group(op) | Collective::Subgroup(op) => format!("{}::of_lanes({operand})", reduction(op)),
            Collective::GroupPrefixSum => format!("prefix_sum({operand})"),
            Collective::Shuffle(_) | Collective::ShuffleXor(_) => {
                format!("shuffle({operand}, {})", self.source_lanes(collective).unwrap_or_default())
            }
        }
    }

    pub fn numeric_vector(&self, value: Value) -> String {
        to_numeric(self.vector(value), self.body[value].ty, Shape::Varying)
    }

    /// The lanes that a shuffle reads.
    pub fn source_lanes(&self, collective: Collective) -> Option<String> {
        match collective {
            Collective::Shuffle(lane) => Some(self.vector(lane)),
            Collective::ShuffleXor(bits) => {
                Some(format!("Integer::xor(linear::<S::U32>(at.thread % subgroup_size, 1), {})", self.vector(bits)))
            }
            Collective::Group(_) | Collective::GroupPrefixSum | Collective::Subgroup(_) => None,
        }
    }
}

pub(super) fn select(ty: Ty, mask: &str, a: &str, b: &str) -> String {
    format!("{}::select({mask}, {a}, {b})", if ty == Ty::Bool { "Mask" } else { "Number" })
}

/// Truths are reduced as the numbers 0 and 1.
pub(super) fn reduction(op: Binary) -> &'static str {
    match op {
        Binary::Min | Binary::And => "Min",
        Binary::Max | Binary::Or => "Max",
        Binary::Add => "Sum",
        Binary::Mul => "Product",
        Binary::Sub | Binary::Div | Binary::Rem | Binary::MulHigh | Binary::Xor | Binary::Shl | Binary::Shr => {
            unreachable!("no collective reduces with {op:?}")
        }
    }
}

fn unary(op: Unary, ty: Ty) -> &'static str {
    match op {
        Unary::Neg => "Number::neg",
        Unary::Not if ty == Ty::Bool => "Mask::not",
        Unary::Not => "Integer::not",
        Unary::Abs => "Number::abs",
        Unary::CountOnes => "Integer::count_ones",
        Unary::LeadingZeros => "Integer::leading_zeros",
        Unary::TrailingZeros => "Integer::trailing_zeros",
        Unary::ReverseBits => "Integer::reverse_bits",
        Unary::IsNan => "is_nan",
        Unary::IsFinite => "is_finite",
    }
}

/// The text around and between the operands of a common operation on scalars, which rustc checks and inlines faster
/// than a trait's function.
fn plain(op: Binary, ty: Ty) -> Option<[&'static str; 3]> {
    Some(match (op, ty) {
        (Binary::Add, Ty::U32) => ["u32::wrapping_add(", ", ", ")"],
        (Binary::Sub, Ty::U32) => ["u32::wrapping_sub(", ", ", ")"],
        (Binary::Mul, Ty::U32) => ["u32::wrapping_mul(", ", ", ")"],
        (Binary::Add, Ty::I32) => ["i32::wrapping_add(", ", ", ")"],
        (Binary::Sub, Ty::I32) => ["i32::wrapping_sub(", ", ", ")"],
        (Binary::Mul, Ty::I32) => ["i32::wrapping_mul(", ", ", ")"],
        (Binary::Add, Ty::F32 | Ty::F64) => ["(", " + ", ")"],
        (Binary::Sub, Ty::F32 | Ty::F64) => ["(", " - ", ")"],
        (Binary::Mul, Ty::F32 | Ty::F64) => ["(", " * ", ")"],
        (Binary::Div, Ty::F32 | Ty::F64) => ["(", " / ", ")"],
        (Binary::And, _) => ["(", " & ", ")"],
        (Binary::Or, _) => ["(", " | ", ")"],
        _ => return None,
    })
}

fn binary(op: Binary, ty: Ty, simd: &str) -> String {
    let logic = if ty == Ty::Bool { "Mask" } else { "Integer" };
    let (owner, name) = match op {
        Binary::Add => ("Number", "add"),
        Binary::Sub => ("Number", "sub"),
        Binary::Mul => ("Number", "mul"),
        Binary::Div => ("Number", "div"),
        Binary::Min => ("Number", "min"),
        Binary::Max => ("Number", "max"),
        Binary::Rem => ("Integer", "rem"),
        Binary::MulHigh => (simd, "mul_high"),
        Binary::And => (logic, "and"),
        Binary::Or => (logic, "or"),
        Binary::Xor => (logic, "xor"),
        Binary::Shl => ("Integer", "shl"),
        Binary::Shr => ("Integer", "shr"),
    };
    format!("{owner}::{name}")
}

fn compare(op: Compare, ty: Ty, a: &str, b: &str) -> String {
    match (op, ty == Ty::Bool) {
        (Compare::Gt | Compare::Ge, _) => compare(op.swapped(), ty, b, a),
        (Compare::Eq, false) => format!("Number::equal({a}, {b})"),
        (Compare::Ne, false) => format!("Mask::not(Number::equal({a}, {b}))"),
        (Compare::Lt, false) => format!("Number::less({a}, {b})"),
        (Compare::Le, false) => format!("Number::less_equal({a}, {b})"),
        (Compare::Eq, true) => format!("Mask::not(Mask::xor({a}, {b}))"),
        (Compare::Ne, true) => format!("Mask::xor({a}, {b})"),
        (Compare::Lt, true) => format!("Mask::without({b}, {a})"),
        (Compare::Le, true) => format!("Mask::not(Mask::without({a}, {b}))"),
    }
}
