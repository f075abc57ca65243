//! Expressions of Rust that have no effects, with C's conversions and operators.

use std::rc::Rc;

use super::memory::Root;
use super::types::Type;
use crate::syntax::Scalar::{self, *};
use crate::syntax::fold;

/// How tightly Rust binds a method call, a unary operator and a cast.
pub(super) const POSTFIX: u8 = 12;
pub(super) const PREFIX: u8 = 11;
const CAST: u8 = 10;

/// How little a value varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Known {
    Nothing,
    /// It is the same whenever a thread computes it in its scope.
    Invariant,
    /// It is also the same in the whole block, and cannot fault.
    Uniform,
    /// It is a constant expression, perhaps of a template's parameters.
    Constant,
}

#[derive(Clone, Debug)]
pub(super) struct Value {
    /// A pointer's is its offset.
    pub text: String,
    pub level: u8,
    pub ty: Type,
    pub known: Known,
    pub constant: Option<i128>,
    pub float: Option<f64>,
    /// What a pointer points into, unless it is null.
    pub root: Option<Rc<Root>>,
}

impl Known {
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Known {
        values.into_iter().map(|value| value.known).min().unwrap_or(Known::Constant)
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        self.text == other.text
    }
}

fn level(sign: &str) -> u8 {
    let levels: [&[&str]; 9] = [
        &["||"],
        &["&&"],
        &["==", "!=", "<", ">", "<=", ">="],
        &["|"],
        &["^"],
        &["&"],
        &["<<", ">>"],
        &["+", "-"],
        &["*", "/", "%"],
    ];
    levels.iter().position(|signs| signs.contains(&sign)).map_or(0, |at| at as u8 + 1)
}

pub(super) fn is_comparison(sign: &str) -> bool {
    level(sign) == level("==")
}

impl Value {
    pub fn new(text: impl Into<String>, ty: Type, known: Known) -> Value {
        Value { text: text.into(), level: POSTFIX, ty, known, constant: None, float: None, root: None }
    }

    pub fn integer(number: i128, ty: Scalar) -> Value {
        let unused = 128 - 8 * ty.bytes();
        let (number, text) = match ty {
            Bool => ((number != 0).into(), (number != 0).to_string()),
            _ => {
                let wrapped = if ty.is_signed() {
                    number << unused >> unused
                } else {
                    ((number << unused) as u128 >> unused) as i128
                };
                (wrapped, format!("{wrapped}{}", ty.rust()))
            }
        };
        let level = if number < 0 { PREFIX } else { POSTFIX };
        Value { level, constant: Some(number), ..Value::new(text, Type::Scalar(ty), Known::Constant) }
    }

    /// Of `f32` or `f64`.
    pub fn float(number: f64, ty: Scalar) -> Value {
        let number = if ty == F32 { f64::from(number as f32) } else { number };
        let text = match number {
            _ if number.is_nan() => format!("{}::NAN", ty.rust()),
            f64::INFINITY => format!("{}::INFINITY", ty.rust()),
            f64::NEG_INFINITY => format!("{}::NEG_INFINITY", ty.rust()),
            _ if ty == F32 => format!("{:?}f32", number as f32),
            _ => format!("{number:?}f64"),
        };
        let level = if text.starts_with('-') { PREFIX } else { POSTFIX };
        Value { level, float: Some(number), ..Value::new(text, Type::Scalar(ty), Known::Constant) }
    }

    pub fn offset(number: i128) -> Value {
        Value { constant: Some(number), ..Value::new(format!("{}usize", number as u32), Type::Offset, Known::Constant) }
    }

    /// The text for a place where Rust knows the type.
    pub fn bare(&self) -> &str {
        let is_literal = self.constant.is_some() || self.float.is_some();
        self.text.strip_suffix(&self.ty.rust()).filter(|_| is_literal).unwrap_or(&self.text)
    }

    /// The text for an operand that must bind so tightly.
    pub fn within(&self, level: u8) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    /// It is a name or a literal, so it can be repeated.
    pub fn is_simple(&self) -> bool {
        self.known == Known::Constant || self.text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
    }

    /// Rust's `as`.
    pub fn cast(&self, ty: Type) -> Value {
        Value { level: CAST, ..Value::new(format!("{} as {}", self.within(CAST), ty.rust()), ty, self.known) }
    }

    /// `pattern` has `{}` where this value goes, as the receiver of a method if it starts so.
    pub fn apply(&self, pattern: &str, ty: Scalar) -> Value {
        let own = if pattern.starts_with("{}") { self.within(POSTFIX) } else { self.text.clone() };
        Value::new(pattern.replacen("{}", &own, 1), Type::Scalar(ty), self.known.min(Known::Uniform))
    }

    /// C's conversion of a number.
    pub fn convert(self, to: Scalar) -> Value {
        let from = self.ty.scalar().unwrap_or(to);
        match (self.constant, self.float) {
            _ if from == to => self,
            (Some(0), _) if to.is_half() => {
                Value::new(format!("{}::ZERO", to.rust()), Type::Scalar(to), Known::Constant)
            }
            _ if to.is_half() && from == F64 => self.apply(&format!("{}::from_f64({{}})", to.rust()), to),
            _ if to.is_half() => self.convert(F32).apply(&format!("{}::from_f32({{}})", to.rust()), to),
            _ if from.is_half() => self.apply("{}.to_f32()", F32).convert(to),
            (Some(number), _) if to == F32 => Value::float((number as f32).into(), to),
            (Some(number), _) if to == F64 => Value::float(number as f64, to),
            (Some(number), _) => Value::integer(number, to),
            (_, Some(number)) if to.is_float() => Value::float(number, to),
            _ if to == Bool => self.operate("!=", &Type::Scalar(from).zero()),
            _ if from == Bool && to.is_float() => self.convert(U32).convert(to),
            // A GPU converts a float to 32 bits first.
            _ if from.is_float() && to < I32 => self.convert(if to.is_signed() { I32 } else { U32 }).convert(to),
            _ => self.cast(Type::Scalar(to)),
        }
    }

    /// The same bits as a number of another type and the same size.
    pub fn reinterpret(self, to: Scalar) -> Value {
        match self.ty.scalar().unwrap_or(to) {
            from if from == to => self,
            from if from.is_float() => self.apply("{}.to_bits()", from.bits()).reinterpret(to),
            _ if to.is_float() => self.convert(to.bits()).apply(&format!("{}::from_bits({{}})", to.rust()), to),
            _ => self.convert(to),
        }
    }

    pub fn prefix(&self, sign: &str) -> Value {
        Value { level: PREFIX, ..Value::new(format!("{sign}{}", self.within(POSTFIX)), self.ty.clone(), self.known) }
    }

    pub fn not(&self) -> Value {
        self.constant.map_or_else(|| self.prefix("!"), |truth| Value::integer((truth == 0).into(), Bool))
    }

    /// Rust's operator, for operands that have their types already.
    pub fn operate(&self, sign: &str, other: &Value) -> Value {
        let ty = if is_comparison(sign) { Type::Scalar(Bool) } else { self.ty.clone() };
        match (self.constant.zip(other.constant).and_then(|(a, b)| fold(sign, a, b)), ty.scalar()) {
            (Some(number), Some(scalar)) => return Value::integer(number, scalar),
            (Some(number), None) => return Value::offset(number),
            (None, _) => {}
        }
        let own = level(sign);
        // After a cast, `<` would open a list of types.
        let tightest = if sign.starts_with('<') && self.text.contains(" as ") {
            PREFIX
        } else {
            own + u8::from(is_comparison(sign))
        };
        let is_literal = |value: &Value| value.constant.is_some() || value.float.is_some();
        let left = if is_literal(self) && !is_literal(other) && own != level("<<") {
            self.bare().to_owned()
        } else {
            self.within(tightest)
        };
        let right = if is_literal(other) { other.bare().to_owned() } else { other.within(own + 1) };
        let may_fault = "/%".contains(sign) && other.known < Known::Constant;
        let is_const = !self.ty.scalar().is_some_and(Scalar::is_half);
        let most = if may_fault {
            Known::Invariant
        } else if is_const {
            Known::Constant
        } else {
            Known::Uniform
        };
        Value { level: own, ..Value::new(format!("{left} {sign} {right}"), ty, Known::of([self, other]).min(most)) }
    }

    /// The sum of two offsets.
    pub fn plus(&self, other: &Value) -> Value {
        let [a, b] = [self, other].map(|each| Value { ty: Type::Offset, root: None, ..each.clone() });
        match (a.constant, b.constant) {
            (Some(0), _) => b,
            (_, Some(0)) => a,
            (_, Some(back @ ..0)) => a.operate("-", &Value::offset(-back)),
            _ => a.operate("+", &b),
        }
    }

    pub fn times(&self, factor: &Value) -> Value {
        let own = Value { ty: Type::Offset, root: None, ..self.clone() };
        if factor.constant == Some(1) {
            own
        } else if own.constant == Some(1) {
            factor.clone()
        } else {
            own.operate("*", factor)
        }
    }

    pub fn choose(&self, then: &Value, otherwise: &Value) -> Value {
        let text = format!("if {} {{ {} }} else {{ {} }}", self.text, then.text, otherwise.bare());
        let root = then.root.clone();
        Value { level: 0, root, ..Value::new(text, then.ty.clone(), Known::of([self, then, otherwise])) }
    }

    pub fn array(items: &[Value], ty: Type) -> Value {
        let texts = items.iter().enumerate().map(|(at, item)| if at == 0 { &item.text } else { item.bare() });
        Value::new(format!("[{}]", Vec::from_iter(texts).join(", ")), ty, Known::of(items))
    }
}
