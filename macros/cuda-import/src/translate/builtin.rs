//! CUDA's built-in variables and functions. Most of the functions are rows of `functions.txt`.

use super::types::Type;
use super::value::{Known, POSTFIX, Value};
use super::{Symbol, Translator};
use crate::namespaces::of_toolkit;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Expr, ExprKind, Name};
use crate::{Error, Result};

const POSITIONS: [(&str, &str, Known); 4] = [
    ("threadIdx", "local_id", Known::Invariant),
    ("blockIdx", "group_id", Known::Uniform),
    ("blockDim", "group_size", Known::Uniform),
    ("gridDim", "group_count", Known::Uniform),
];
const AXES: [(&str, &str); 3] = [("x", ""), ("y", "_y"), ("z", "_z")];
const ATOMICS: [&str; 11] = ["Add", "Sub", "Exch", "Min", "Max", "Inc", "Dec", "CAS", "And", "Or", "Xor"];

fn position(function: &str, suffix: &str, known: Known) -> Value {
    Value::new(format!("{function}{suffix}()"), Type::Offset, known).cast(Type::Scalar(U32))
}

fn positions(function: &str, known: Known) -> Value {
    Value::array(&AXES.map(|axis| position(function, axis.1, known)), Type::Vector(U32, 3))
}

/// The three axes of one of the [`POSITIONS`].
pub(super) fn axes(at: usize) -> [Value; 3] {
    AXES.map(|axis| position(POSITIONS[at].1, axis.1, POSITIONS[at].2))
}

/// One axis of a built-in position, if this is one.
pub(super) fn component(vector: &Value, name: &str) -> Option<Value> {
    let (_, function, known) = POSITIONS.into_iter().find(|own| positions(own.1, own.2) == *vector)?;
    Some(position(function, AXES.iter().find(|axis| axis.0 == name)?.1, known))
}

/// `blockIdx.x * blockDim.x + threadIdx.x` in any order, as the built-in that Kernova optimizes best.
pub(super) fn global_id(sum: &Value) -> Option<Value> {
    AXES.into_iter().filter(|_| sum.text.contains("local_id")).find_map(|(_, suffix)| {
        let ty = sum.ty.scalar().filter(|ty| [U32, I64, U64].contains(ty))?;
        let [thread, block, size] = [0, 1, 2].map(|at| position(POSITIONS[at].1, suffix, sum.known).convert(ty));
        let products = [block.operate("*", &size), size.operate("*", &block)];
        let is_same = |product: &Value| [product.operate("+", &thread), thread.operate("+", product)].contains(sum);
        products.iter().any(is_same).then(|| position("global_id", suffix, Known::Invariant).convert(ty))
    })
}

/// The types and the Rust of a function, and the float that its name asks for.
fn row(name: &str) -> Option<([&'static str; 3], Option<Scalar>)> {
    let find = |name: &str| {
        let mut rows =
            include_str!("functions.txt").lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let (params, rest) = rows.next()?.split_once(' ')?;
        rest.split_once(' ').map(|(result, rust)| [params.trim_matches('-'), result, rust])
    };
    let generic = |name: Option<&str>| find(name?).filter(|row| row[0].starts_with('x'));
    let plain = name.trim_start_matches("__");
    let single = || generic(plain.strip_suffix('f')).map(|row| (row, Some(F32)));
    find(name)
        .map(|row| (row, None))
        .or_else(single)
        .or_else(|| generic(plain.strip_prefix('h')).map(|row| (row, None)))
}

pub(super) fn is_builtin(name: &str) -> bool {
    name == "abs" || row(name).is_some()
}

/// The toolkit has a function of this name that is no template, and takes this type for each parameter.
pub(super) fn takes_exactly(name: &str, ty: Scalar) -> bool {
    let takes = |([params, ..], float): ([&str; 3], Option<Scalar>)| match params.as_bytes().first() {
        Some(b'n') => ty >= I32 && !ty.is_half(),
        Some(b'x') => float.map_or(ty >= F32, |float| float == ty),
        _ => false,
    };
    row(if name == "abs" { "max" } else { name }).is_some_and(takes)
}

/// A row's Rust binds as tightly as a call unless it has an operator outside its brackets.
fn level(rust: &str) -> u8 {
    let mut depth = 0;
    let has_operator = rust.chars().any(|letter| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        depth == 0 && " -".contains(letter)
    });
    if has_operator { 0 } else { POSTFIX }
}

impl Translator<'_> {
    pub fn unknown(&self, path: &str) -> Error {
        let name = of_toolkit(path);
        let reason = match name {
            "memcpy" | "memset" | "memmove" => format!("`{name}` cannot be translated; assign the elements in a loop"),
            "malloc" | "free" | "new" => "a kernel cannot allocate".to_owned(),
            _ if name.starts_with("__threadfence") => {
                "fences cannot be translated, since blocks cannot wait for each other on every device".to_owned()
            }
            _ => format!("`{name}` is not known in device code, or cannot be translated"),
        };
        path.rsplit("::").find_map(|part| self.program.failures.get(part)).cloned().unwrap_or(Error(self.at, reason))
    }

    pub fn builtin_variable(&self, name: &Name) -> Result<Symbol> {
        let found = POSITIONS.into_iter().find(|own| own.0 == of_toolkit(name)).map(|own| positions(own.1, own.2));
        found
            .or((of_toolkit(name) == "warpSize").then(|| Value::integer(32, I32)))
            .map(Symbol::Constant)
            .ok_or_else(|| self.unknown(name))
    }

    /// A function of `std::numeric_limits`.
    pub fn limit(&self, name: &str, template: &[Symbol]) -> Result<Value> {
        let at = ["max", "lowest", "min", "epsilon", "infinity"].iter().position(|own| *own == name);
        match (at, template) {
            (Some(at), &[Symbol::Type(Type::Scalar(ty))]) if !ty.is_half() => Ok(match ty {
                F32 => Value::float([f32::MAX, f32::MIN, f32::MIN_POSITIVE, f32::EPSILON, f32::INFINITY][at].into(), ty),
                F64 => Value::float([f64::MAX, f64::MIN, f64::MIN_POSITIVE, f64::EPSILON, f64::INFINITY][at], ty),
                _ => {
                    let least = if ty.is_signed() { -1 << (8 * ty.bytes() - 1) } else { 0 };
                    Value::integer([!least, least, least, 0, 0][at], ty)
                }
            }),
            _ => self.fail("`numeric_limits` has only `max`, `lowest`, `min`, `epsilon` and `infinity`, of integers, `float` and `double`"),
        }
    }

    /// `std::is_same`. Types that differ here do so in C++, but some that are one type here are two there.
    pub fn is_same(&self, template: &[Symbol]) -> Result<Value> {
        match template {
            [Symbol::Type(a), Symbol::Type(b)] if a != b => Ok(Value::integer(0, Bool)),
            [Symbol::Type(ty), Symbol::Type(_)] if matches!(ty, Type::Pointer(_)) || ty.has_triple() || matches!(ty.element(), Type::Scalar(I8 | I64 | U64)) => {
                self.fail(format!("`is_same` cannot be translated for {}, which stands for several types of C++", ty.describe()))
            }
            _ if self.calls.iter().any(|call| call.1) => self.fail(
                "`is_same` cannot tell whether a type that is deduced from a pointer or a reference is `const`; give the template's argument in the call",
            ),
            [Symbol::Type(_), Symbol::Type(_)] => Ok(Value::integer(1, Bool)),
            _ => self.fail("`is_same` takes two types"),
        }
    }

    /// `std::min` or `std::max`, which give their first argument if either is a NaN.
    pub fn extreme(&mut self, name: &Name, template: &[Symbol], mut arguments: Vec<Value>) -> Result<Value> {
        if let [Symbol::Type(ty)] = template {
            arguments = arguments.into_iter().map(|argument| self.convert(argument, ty)).collect::<Result<_>>()?;
        }
        match &arguments[..] {
            [a, b] if a.ty == b.ty && a.ty.scalar().is_some_and(Scalar::is_float) => {
                let [a, b] = [a, b].map(|each| self.spill(each.clone(), "argument"));
                Ok(b.operate(if &**name == "min" { "<" } else { ">" }, &a).choose(&b, &a))
            }
            [a, b] if a.ty == b.ty => {
                let ty = a.ty.clone();
                self.tabled(name, arguments).and_then(|value| self.convert(value, &ty))
            }
            _ => self.tabled(name, arguments),
        }
    }

    /// For the functions whose arguments are not plain values.
    pub fn special_form(&mut self, name: &str, arguments: &[Expr]) -> Result<bool> {
        match (name, arguments) {
            ("printf", [Expr { kind: ExprKind::String(format), .. }, rest @ ..]) => self.printf(format, rest)?,
            ("assert" | "static_assert", [condition, rest @ ..]) => {
                // `assert(holds && "text")` is a custom.
                let (condition, rest) = match &condition.kind {
                    ExprKind::Binary("&&", holds, text) if matches!(text.kind, ExprKind::String(_)) => {
                        (&**holds, Some(&**text))
                    }
                    _ => (condition, rest.first()),
                };
                let text = if let Some(Expr { kind: ExprKind::String(text), .. }) = rest {
                    format!(": {text}")
                } else {
                    String::new()
                };
                let (holds, message) = (self.truth(condition)?, format!("assertion failed{text}"));
                match holds.constant {
                    Some(0) if name == "static_assert" => return self.fail(message),
                    Some(1) => {}
                    _ => self.line(format!("assert!({}, {:?});", holds.text, escaped(&message))),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn builtin(&mut self, name: &Name, arguments: Vec<Value>) -> Result<Value> {
        let vector = name.strip_prefix("make_").and_then(crate::parser::builtin_type);
        let atomic = name
            .strip_prefix("atomic")
            .map(|rest| rest.trim_end_matches("_block"))
            .filter(|rest| ATOMICS.contains(rest));
        match (&**name, &arguments[..], vector, atomic) {
            (.., Some(operation)) => self.atomic(operation, arguments),
            (_, _, Some(crate::syntax::Written::Vector(scalar, len)), _) if arguments.len() == len as usize => {
                let numbers: Result<Vec<Value>> =
                    arguments.into_iter().map(|each| self.convert(each, &Type::Scalar(scalar))).collect();
                Ok(Value::array(&numbers?, Type::Vector(scalar, len)))
            }
            ("__builtin_inff", [], ..) => Ok(Value::float(f64::INFINITY, F32)),
            ("__builtin_nanf", [], ..) => Ok(Value::float(f64::NAN, F32)),
            ("abs", [value @ Value { ty: Type::Scalar(ty), .. }], ..) => Ok(match ty.common(*ty) {
                U32 | U64 => value.clone(),
                ty => value.clone().convert(ty).apply(if ty.is_float() { "{}.abs()" } else { "{}.wrapping_abs()" }, ty),
            }),
            ("sincos" | "sincosf" | "__sincosf", [angle, sine, cosine], ..) => {
                let (angle, suffix) = (self.spill(angle.clone(), "angle"), if name.ends_with('f') { "f" } else { "" });
                for (function, pointer) in [("sin", sine), ("cos", cosine)] {
                    let (place, value) = (
                        self.dereference(pointer.clone())?,
                        self.builtin(&format!("{function}{suffix}").into(), vec![angle.clone()])?,
                    );
                    self.convert(value, &place.ty).and_then(|value| self.store(&place, value))?;
                }
                Ok(Type::Void.zero())
            }
            _ => self.tabled(name, arguments),
        }
    }

    fn tabled(&mut self, name: &Name, arguments: Vec<Value>) -> Result<Value> {
        let ([params, result, rust], float) = row(name).ok_or_else(|| self.unknown(name))?;
        if params.len() != arguments.len() {
            return self.fail(format!("`{name}` takes {} arguments, and has {}", params.len(), arguments.len()));
        }
        let common = arguments.iter().filter_map(|argument| argument.ty.scalar()).reduce(Scalar::common).unwrap_or(I32);
        if name.starts_with("__h") && params.starts_with('x') && !common.is_half() {
            return self.fail(format!("`{name}` needs numbers of half precision"));
        }
        // An integer counts as a `double`, but CUDA has a `pow` of a `float` and an `int`.
        let types = Vec::from_iter(arguments.iter().filter_map(|argument| argument.ty.scalar()));
        let has_integer = types.iter().any(|ty| !ty.is_float()) && !(&**name == "pow" && types == [F32, I32]);
        let float = float.unwrap_or(if common.is_half() || common.is_float() && !has_integer { common } else { F64 });
        let part = if arguments.iter().any(|argument| argument.ty == Type::Vector(BF16, 2)) { BF16 } else { F16 };
        let type_of = |letter: char| match letter {
            'v' => Type::Void,
            'H' => Type::Vector(F16, 2),
            'B' => Type::Vector(BF16, 2),
            'P' => Type::Vector(part, 2),
            'F' => Type::Vector(F32, 2),
            _ => Type::Scalar(
                "xnfdhbiulUSt"
                    .find(letter)
                    .map_or(I32, |at| [float, common, F32, F64, F16, BF16, I32, U32, I64, U64, U16, Bool][at]),
            ),
        };
        let [zero, ten] = [0, 10].map(|number| Value::integer(number, I32).convert(float).text);
        let (mut text, mut known) = (rust.replace("{zero}", &zero).replace("{ten}", &ten), Known::Uniform);
        let mut converted = Vec::new();
        for ((at, letter), argument) in params.chars().enumerate().zip(arguments) {
            let (mut value, hole) = (self.convert(argument, &type_of(letter))?, format!("{{{at}}}"));
            if rust.matches(&hole).count() > 1 {
                value = self.spill(value, "argument");
            }
            // The holes are marked first, since an argument's text may have braces.
            text = text.replace(&hole, &char::from(at as u8).to_string());
            known = known.min(value.known);
            converted.push(value);
        }
        let ty = type_of(result.chars().next().unwrap_or('v'));
        if let ([Some(a), Some(b)], "n", Some(scalar)) =
            (&Vec::from_iter(converted.iter().map(|each| each.constant))[..], result, ty.scalar())
        {
            return Ok(Value::integer(if &**name == "min" { *a.min(b) } else { *a.max(b) }, scalar));
        }
        for (at, value) in converted.iter().enumerate() {
            let hole = char::from(at as u8);
            text =
                text.replace(&format!("({hole})"), &format!("({})", value.text)).replace(hole, &value.within(POSTFIX));
        }
        let value = Value { level: level(rust), ..Value::new(text, ty, known) };
        Ok(match result {
            "v" => (self.line(format!("{};", value.text)), Type::Void.zero()).1,
            _ if rust.contains("barrier") => self.spill(Value { known: Known::Nothing, ..value }, "vote"),
            _ => value,
        })
    }

    fn printf(&mut self, mut format: &str, arguments: &[Expr]) -> Result<()> {
        let (mut text, mut values, mut arguments) = (String::new(), String::new(), arguments.iter());
        while let Some((before, after)) = format.split_once('%') {
            text += &escaped(before);
            let (spec, rest) =
                after.split_at(after.find(|letter: char| !"-+0123456789.hlz".contains(letter)).unwrap_or(after.len()));
            let conversion = rest.chars().next().unwrap_or(' ');
            format = rest.get(conversion.len_utf8()..).unwrap_or_default();
            if conversion == '%' {
                text.push('%');
                continue;
            }
            let (shape, size) = spec.split_at(spec.find(['h', 'l', 'z']).unwrap_or(spec.len()));
            let (flags, shape) = shape.split_at(shape.find(|letter| !"-+0".contains(letter)).unwrap_or(shape.len()));
            let flag = |letter: char, rust: &'static str| if flags.contains(letter) { rust } else { "" };
            let sign = if "uxX".contains(conversion) { "" } else { flag('+', "+") };
            let flags = [flag('-', "<"), sign, if flags.contains('-') { "" } else { flag('0', "0") }].concat();
            let is_plain = shape.len() <= 5
                && shape.chars().all(|letter| letter.is_ascii_digit() || letter == '.' && conversion == 'f')
                && shape.matches('.').count() <= 1;
            let Some(argument) = arguments.next() else { return self.fail("`printf` has too few arguments") };
            if let ('s', "", ExprKind::String(string)) = (conversion, spec, &argument.kind) {
                text += &escaped(string);
                continue;
            }
            let value = self.value(argument)?;
            let integer = |types: [Scalar; 2]| types[usize::from(size.contains(['l', 'z']))];
            let (ty, ending) = match (conversion, value.ty.scalar().filter(|_| is_plain && !size.contains('h')).map(Scalar::is_float)) {
                ('f', Some(true)) => (value.ty.scalar().unwrap_or(F32).max(F32), if shape.ends_with('.') { "0" } else if shape.contains('.') { "" } else { ".6" }),
                ('d' | 'i', Some(false)) => (integer([I32, I64]), ""),
                ('u', Some(false)) => (integer([U32, U64]), ""),
                ('x', Some(false)) => (integer([U32, U64]), "x"),
                ('X', Some(false)) => (integer([U32, U64]), "X"),
                _ => return self.fail(format!("`%{spec}{conversion}` of {} cannot be translated; `printf` has `%d`, `%u`, `%x`, `%f` and `%s` of a literal", value.ty.describe())),
            };
            text += &format!("{{:{flags}{shape}{ending}}}").replace("{:}", "{}");
            values += &format!(", {}", value.convert(ty).text);
        }
        text += &escaped(format);
        let (name, text) = text.strip_suffix('\n').map_or(("print", &text[..]), |line| ("println", line));
        self.line(format!("{name}!({text:?}{values});"));
        Ok(())
    }
}

/// Text as part of a format string.
fn escaped(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
