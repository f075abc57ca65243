//! Expressions. Each can stand as an operand or a receiver, and has its type whatever its context.

use super::number::{Ty, U32};
use super::{Callee, ROW, Target, Writer};

const SAME_TYPE: [&str; 9] = [
    "min",
    "max",
    "wrapping_add",
    "wrapping_sub",
    "wrapping_mul",
    "saturating_add",
    "saturating_sub",
    "saturating_mul",
    "midpoint",
];
const BY_AMOUNT: [&str; 6] =
    ["rotate_left", "rotate_right", "wrapping_shl", "wrapping_shr", "unbounded_shl", "unbounded_shr"];
const COUNTS: [&str; 6] =
    ["count_ones", "count_zeros", "leading_zeros", "trailing_zeros", "leading_ones", "trailing_ones"];

impl Writer {
    pub(super) fn expression(&mut self, ty: Ty, depth: usize) -> String {
        if depth == 0 || self.random.one_in(6) {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match (self.random.below(3), ty) {
            (0, _) => self.compound(ty, depth).unwrap_or_else(|| self.leaf(ty)),
            (_, Ty::Bool) => self.condition(depth),
            (_, Ty::Float(_)) => self.float(ty, depth),
            (_, Ty::Unsigned(_) | Ty::Signed(_)) => self.integer(ty, depth),
        }
    }

    /// For a place whose type is known, so that inference has work to do.
    pub(super) fn loose(&mut self, ty: Ty, depth: usize) -> String {
        if self.random.one_in(5) { ty.bare_literal(&mut self.random) } else { self.expression(ty, depth) }
    }

    fn leaf(&mut self, ty: Ty) -> String {
        match self.random.below(8) {
            0 => return ty.literal(&mut self.random),
            1 if self.scope.has_inputs => return self.input(ty),
            _ => {}
        }
        // `x - x` and the like would fold away all too often.
        let last = std::mem::take(&mut self.last_leaf);
        match self.place(|place| place.ty == ty && place.len.is_none() && place.path != last) {
            Some(place) => {
                self.last_leaf.clone_from(&place.path);
                place.path
            }
            None if self.scope.has_inputs => self.input(ty),
            None => ty.literal(&mut self.random),
        }
    }

    pub(super) fn input(&mut self, ty: Ty) -> String {
        let (a, b) = (self.random.below(ROW), self.random.below(ROW));
        match ty {
            Ty::Bool => format!("(bytes[at + {a}] % 2 == 0)"),
            // The first float of a row may be NaN or infinite.
            Ty::Float(_) => format!("(floats[at + {}] as {ty})", a.max(1)),
            _ if ty.bits() == 64 => format!("(((words[at + {a}] as u64) << 32 | words[at + {b}] as u64) as {ty})"),
            _ if ty.bits() == 8 => format!("(bytes[at + {a}] as {ty})"),
            _ => format!("(words[at + {a}] as {ty})"),
        }
    }

    /// A `usize` that is below `len`, unless the program may fault.
    pub(super) fn index(&mut self, len: usize, depth: usize) -> String {
        let number = self.frozen(|writer| writer.expression(U32, depth));
        match self.random.below(4) {
            _ if self.risks_fault() => format!("({number} % 61 / {}) as usize", 58 / len),
            0 => self.random.below(len).to_string(),
            1 => format!("({number} as usize).min({})", len - 1),
            _ => format!("{number} as usize % {len}"),
        }
    }

    /// The forms that give any type.
    fn compound(&mut self, ty: Ty, depth: usize) -> Option<String> {
        Some(match self.random.below(15) {
            12.. => self.with_types(ty, depth.min(1))?,
            0 | 1 => {
                let (condition, a, b) = (self.condition(depth), self.expression(ty, depth), self.loose(ty, depth));
                format!("(if {condition} {{ {a} }} else {{ {b} }})")
            }
            2 => format!("({})", self.matching(depth, |writer| writer.expression(ty, depth))),
            3 => self.scoped(|writer| format!("({{\n{}{} }})", writer.statements(1, 0), writer.expression(ty, depth))),
            4 => self.scoped(|writer| {
                let (label, first) = (writer.name("'b"), writer.expression(ty, depth));
                let condition = writer.condition(depth);
                writer.scope.targets.push(Target { label: label.clone(), is_loop: false, value: Some(ty) });
                let (body, last) = (writer.statements(1, 1), writer.expression(ty, depth));
                format!("({label}: {{ if {condition} {{ break {label} {first}; }}\n{body}{last} }})")
            }),
            5..8 => {
                let callee = self.random.pick_if_any(&self.scope.callees)?;
                convert(&self.call(&callee, depth)?, callee.result, ty)
            }
            8..10 => {
                let array = self.place(|place| place.ty == ty && place.len.is_some())?;
                format!("{}[{}]", array.path, self.index(array.len?, depth))
            }
            10 => self.reduction(ty, depth),
            _ => {
                let place = self.place(|place| place.ty == ty && place.mutable && place.len.is_none())?.path;
                let (a, b) = (self.leaf(ty), ty.literal(&mut self.random));
                format!(
                    "({{ let first = {a}; let mut swap = |new: {ty}| {{ let old = {place}; {place} = new; old }}; \
                     let old = swap(first); swap({b}); old }})"
                )
            }
        })
    }

    pub(super) fn matching(&mut self, depth: usize, mut arm: impl FnMut(&mut Self) -> String) -> String {
        let ty = self.integer_ty();
        let (number, flag) = (self.expression(ty, depth), self.random.one_in(4).then(|| self.condition(0)));
        let mut arms = String::new();
        for _ in 0..1 + self.random.below(3) {
            arms += &self.scoped(|writer| {
                let mut pattern = ty.pattern(&mut writer.random);
                if writer.random.one_in(4) {
                    pattern = format!("{} @ ({pattern})", writer.fresh(ty, false));
                }
                if flag.is_some() {
                    pattern = format!("({pattern}, {})", writer.random.pick(&["true", "false", "_"]));
                }
                if writer.random.one_in(4) {
                    pattern += &format!(" if {}", writer.frozen(|writer| writer.condition(0)));
                }
                format!("{pattern} => {},\n", arm(writer))
            });
        }
        let subject = flag.map_or(number.clone(), |flag| format!("({number}, {flag})"));
        format!("match {subject} {{\n{arms}_ => {},\n}}", arm(self))
    }

    pub(super) fn call(&mut self, callee: &Callee, depth: usize) -> Option<String> {
        let mut arguments: Vec<_> = callee.params.iter().map(|&ty| self.loose(ty, depth)).collect();
        if let Some(ty) = callee.changes {
            let place = self.place(|place| place.ty == ty && place.mutable)?;
            let index = place.len.map(|len| format!("[{}]", self.index(len, 0))).unwrap_or_default();
            arguments.push(format!("&mut {}{index}", place.path));
        }
        Some(format!("{}({})", callee.name, arguments.join(", ")))
    }

    pub(super) fn condition(&mut self, depth: usize) -> String {
        match self.random.below(12) {
            0..3 if depth > 0 => {
                let op = self.random.pick(&["&&", "&&", "||", "||", "&", "|", "^"]);
                format!("({} {op} {})", self.condition(depth - 1), self.expression(Ty::Bool, depth))
            }
            3 => format!("(!{})", self.expression(Ty::Bool, depth)),
            4 if self.scope.has_inputs => format!("floats[at].{}()", self.random.pick(&["is_nan", "is_finite"])),
            5..8 => {
                let ty = self.integer_ty();
                format!("({} & {} == 0)", self.expression(ty, depth), self.random.pick(&[1, 2, 3, 64]))
            }
            _ => {
                let (ty, op) = (self.ty(), self.random.pick(&["==", "!=", "<", "<=", ">", ">="]));
                format!("({} {op} {})", self.expression(ty, depth), self.loose(ty, depth))
            }
        }
    }

    pub(super) fn divisor(&mut self, ty: Ty, depth: usize) -> String {
        let number = self.expression(ty, depth);
        match self.random.below(3) {
            _ if self.risks_fault() => number,
            0 => self.random.pick(&["1", "2", "3", "7", "16", "127"]).to_owned(),
            // Never 0 or -1.
            _ => format!("({number} & !1 | 2)"),
        }
    }

    fn integer(&mut self, ty: Ty, depth: usize) -> String {
        let (choice, other) = (self.random.below(24), self.integer_ty());
        match choice {
            0..3 => {
                let from = self.ty();
                return convert(&self.expression(from, depth), from, ty);
            }
            3 if self.scope.has_inputs && self.random.one_in(2) => return format!("(floats[at] as {ty})"),
            3 => {
                let special = self.random.pick(&["NAN", "INFINITY", "NEG_INFINITY", "MAX", "MIN"]);
                return format!("(f32::{special} as {ty})");
            }
            4 => return format!("({}.{}() as {ty})", self.expression(other, depth), self.random.pick(&COUNTS)),
            _ => {}
        }
        let a = self.expression(ty, depth);
        match choice {
            5 | 6 => format!("({a} {} {})", self.random.pick(&["/", "%"]), self.divisor(ty, depth)),
            7 => format!("{a}.{}({})", self.random.pick(&["div_euclid", "rem_euclid"]), self.divisor(ty, depth)),
            8 | 9 => format!("({a} {} {})", self.random.pick(&["<<", ">>"]), self.expression(other, depth)),
            10 => format!("{a}.{}({})", self.random.pick(&BY_AMOUNT), self.loose(U32, depth)),
            11..14 => format!("{a}.{}({})", self.random.pick(&SAME_TYPE), self.loose(ty, depth)),
            14 => {
                let (op, b) = (self.random.pick(&["add", "sub", "mul", "div", "rem"]), self.loose(ty, depth));
                format!("{a}.checked_{op}({b}).unwrap_or({})", self.loose(ty, 0))
            }
            15 => match self.random.below(4) {
                0 => format!("{a}.pow({} % 5)", self.expression(U32, 0)),
                1 => format!("({a}.abs_diff({}) as {ty})", self.loose(ty, depth)),
                2 => format!("{a}.clamp(1, 100)"),
                _ => format!("({a}.overflowing_mul({}).1 as {ty})", self.loose(ty, depth)),
            },
            16 | 17 if matches!(ty, Ty::Signed(_)) => {
                self.random.pick(&["(-#)", "#.abs()", "#.signum()", "(!#)", "#.saturating_neg()"]).replace('#', &a)
            }
            16 | 17 => self.random.pick(&["(!#)", "#.reverse_bits()", "#.swap_bytes()", "#.isqrt()"]).replace('#', &a),
            _ => format!("({a} {} {})", self.random.pick(&["+", "+", "-", "*", "&", "|", "^"]), self.loose(ty, depth)),
        }
    }

    fn float(&mut self, ty: Ty, depth: usize) -> String {
        match self.random.below(8) {
            0 | 1 => {
                let from = self.ty();
                convert(&self.expression(from, depth), from, ty)
            }
            2 | 3 => {
                let method = self.random.pick(&["floor", "ceil", "trunc", "round", "round_ties_even", "abs"]);
                format!("{}.{method}()", self.expression(ty, depth))
            }
            4 => {
                let (a, method) = (self.expression(ty, depth), self.random.pick(&["min", "max"]));
                format!("(-{a}.{method}({}))", self.loose(ty, depth))
            }
            _ => {
                let (a, b) = (self.quarters(ty, depth), self.quarters(ty, depth));
                match self.random.below(5) {
                    0 => format!("({a} * {b} + 0.5)"),
                    1 => format!("{a}.mul_add({b}, -3.0)"),
                    2 => format!("({a} % 1.5 - {b})"),
                    _ => format!("({a} {} {b})", self.random.pick(&["+", "-"])),
                }
            }
        }
    }

    /// A small multiple of a quarter. Sums and products of these are exact, fused or not.
    pub(super) fn quarters(&mut self, ty: Ty, depth: usize) -> String {
        let from = if self.random.one_in(2) { ty } else { self.integer_ty() };
        format!("({} as i8 as {ty} / 4.0)", self.expression(from, depth))
    }
}

pub(super) fn convert(value: &str, from: Ty, to: Ty) -> String {
    match (from, to) {
        _ if from == to => value.to_owned(),
        (Ty::Float(_), Ty::Bool) => format!("({value} > 0.0)"),
        (_, Ty::Bool) => format!("({value} & 1 != 0)"),
        (Ty::Bool, Ty::Float(_)) => format!("({value} as u8 as {to})"),
        _ => format!("({value} as {to})"),
    }
}
