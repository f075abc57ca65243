//! Rust's primitive types, and what their operators, casts, methods and constants mean in the IR.
//!
//! A value of a narrow type is held in its wide IR type and is always exactly representable: small
//! integers are zero- or sign-extended, and halves are rounded after each operation.

#[macro_use]
mod method;

mod constant;
mod float;
mod integer;
mod num;
mod operator;
mod overflow;

pub use constant::constant;
pub(crate) use float::power;
pub use method::{Method, Output, method, method_names};
pub(crate) use num::Num;
pub use operator::{binary, cast, negate, not};

use crate::ir::{Format, Ty};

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

    /// The format that holds it.
    pub fn format(self) -> Format {
        match self {
            Prim::Bool => Format::Bool,
            Prim::U8 => Format::U8,
            Prim::I8 => Format::I8,
            Prim::U16 => Format::U16,
            Prim::I16 => Format::I16,
            Prim::U32 | Prim::Usize => Format::U32,
            Prim::I32 | Prim::Isize => Format::I32,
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

    /// The format that holds it in a buffer. There a `bool` is a byte, which is true unless it is zero.
    pub fn buffer_format(self) -> Format {
        if self == Prim::Bool { Format::U8 } else { self.format() }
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

    pub fn can_be_atomic(self) -> bool {
        matches!(self, Prim::U32 | Prim::I32 | Prim::F32 | Prim::U64 | Prim::I64 | Prim::F64)
    }

    /// Type parameters count as floats.
    pub fn is_float(self) -> bool {
        matches!(self.ty(), Ty::F32 | Ty::F64 | Ty::Param(_))
    }

    /// The width in bits, or that of the IR type for `bool`. Type parameters have none.
    fn bits(self) -> u32 {
        match self {
            Prim::U8 | Prim::I8 => 8,
            Prim::U16 | Prim::I16 | Prim::F16 | Prim::BF16 => 16,
            Prim::U64 | Prim::I64 | Prim::F64 => 64,
            _ => 32,
        }
    }

    /// The type that holds every value of this IR type.
    pub fn of(ty: Ty) -> Prim {
        match ty {
            Ty::Bool => Prim::Bool,
            Ty::I32 => Prim::I32,
            Ty::U32 => Prim::U32,
            Ty::I64 => Prim::I64,
            Ty::U64 => Prim::U64,
            Ty::F32 => Prim::F32,
            Ty::F64 => Prim::F64,
            Ty::Param(param) => Prim::Wide(param),
        }
    }

    /// The unsigned integer of the same width.
    fn unsigned(self) -> Prim {
        match (self, self.bits()) {
            (Prim::Usize | Prim::Isize, _) => Prim::Usize,
            (_, 8) => Prim::U8,
            (_, 16) => Prim::U16,
            (_, 32) => Prim::U32,
            _ => Prim::U64,
        }
    }

    /// The signed integer of the same width.
    fn signed(self) -> Prim {
        match (self, self.bits()) {
            (Prim::Usize | Prim::Isize, _) => Prim::Isize,
            (_, 8) => Prim::I8,
            (_, 16) => Prim::I16,
            (_, 32) => Prim::I32,
            _ => Prim::I64,
        }
    }

    /// The least value of an integer type.
    fn lowest(self) -> i128 {
        if self.is_signed_integer() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    /// The greatest value of an integer type.
    fn highest(self) -> i128 {
        self.lowest() + (1 << self.bits()) - 1
    }

    /// `number` wrapped into an integer type.
    fn wrap(self, number: i128) -> i128 {
        (number - self.lowest()).rem_euclid(1 << self.bits()) + self.lowest()
    }
}
