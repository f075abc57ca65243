//! Rust's primitive types, and what their operators, casts, methods and constants mean in the IR.
//!
//! A value of a narrow type is held in its wide IR type and is always exactly representable: small
//! integers are zero- or sign-extended, and halves are rounded after each operation.

use crate::ir::{Binary, Builder, Format, Ty, Value};

/// A primitive type of the kernel language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Prim {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    Usize,
    Isize,
    F16,
    BF16,
    F32,
    F64,
    /// A type parameter of the launcher.
    Param(u8),
    /// The type in which a float type parameter is computed: `f32`, or `f64` for `f64`.
    Wide(u8),
}

const NAMES: [(Prim, &str); 15] = [
    (Prim::Bool, "bool"),
    (Prim::U8, "u8"),
    (Prim::I8, "i8"),
    (Prim::U16, "u16"),
    (Prim::I16, "i16"),
    (Prim::U32, "u32"),
    (Prim::I32, "i32"),
    (Prim::U64, "u64"),
    (Prim::I64, "i64"),
    (Prim::Usize, "usize"),
    (Prim::Isize, "isize"),
    (Prim::F16, "f16"),
    (Prim::BF16, "bf16"),
    (Prim::F32, "f32"),
    (Prim::F64, "f64"),
];

impl Prim {
    pub fn from_name(name: &str) -> Option<Prim> {
        NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    /// Its Rust name, unless it is a type parameter.
    pub fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|row| row.0 == self).map(|row| row.1)
    }

    /// The format that holds it. Small integers that no tensor can hold have their wide format.
    pub fn format(self) -> Format {
        match self {
            Prim::Bool => Format::Bool,
            Prim::U8 => Format::U8,
            Prim::U16 | Prim::U32 | Prim::Usize => Format::U32,
            Prim::I8 | Prim::I16 | Prim::I32 | Prim::Isize => Format::I32,
            Prim::U64 => Format::U64,
            Prim::I64 => Format::I64,
            Prim::F16 => Format::F16,
            Prim::BF16 => Format::BF16,
            Prim::F32 => Format::F32,
            Prim::F64 => Format::F64,
            Prim::Param(param) => Format::Param(param),
            Prim::Wide(param) => Format::Wide(param),
        }
    }

    pub fn ty(self) -> Ty {
        self.format().ty()
    }

    pub fn is_integer(self) -> bool {
        self.ty().is_integer()
    }

    pub fn is_signed_integer(self) -> bool {
        self.ty().is_signed_integer()
    }

    /// Type parameters count as floats.
    pub fn is_float(self) -> bool {
        matches!(self.ty(), Ty::F32 | Ty::F64 | Ty::Param(_))
    }
}

/// Rust's `a op b`, with the checks of a division. A shift's amount may have any integer type.
pub fn binary(builder: &mut Builder, op: Binary, _prim: Prim, a: Value, b: Value) -> Value {
    builder.binary(op, a, b)
}

pub fn negate(builder: &mut Builder, _prim: Prim, a: Value) -> Value {
    builder.unary(crate::ir::Unary::Neg, a)
}

pub fn not(builder: &mut Builder, _prim: Prim, a: Value) -> Value {
    builder.unary(crate::ir::Unary::Not, a)
}

/// Rust's `as`, extended to halves, float type parameters and `bool` to float.
pub fn cast(builder: &mut Builder, a: Value, _from: Prim, to: Prim) -> Value {
    builder.cast(a, to.ty())
}

/// An associated constant such as `f32::MAX`, `u8::BITS` or `T::ZERO`: its type and the bits of its
/// [`Op::Const`](crate::ir::Op::Const).
pub fn constant(_prim: Prim, _name: &str) -> Option<(Prim, u64)> {
    None
}

/// A method or an associated function of `prim`, such as `max` or `from_bits`.
pub fn method(_prim: Prim, _name: &str) -> Option<Method> {
    None
}

pub struct Method {
    /// The first parameter is `self`.
    pub has_receiver: bool,
    /// With `self`, if there is one.
    pub params: Vec<Prim>,
    pub output: Output,
    build: fn(&mut Builder, Prim, &[Value]) -> Vec<Value>,
    prim: Prim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    One(Prim),
    /// A tuple: two values.
    Pair(Prim, Prim),
    /// An `Option`: a `Bool` that is true for `Some`, and the value.
    Maybe(Prim),
    /// An array of this many `u8`s.
    Bytes(u32),
}

impl Method {
    /// Gives the values that [`Method::output`] describes.
    pub fn build(&self, builder: &mut Builder, arguments: &[Value]) -> Vec<Value> {
        (self.build)(builder, self.prim, arguments)
    }
}
