//! The types of values, and the formats in which memory holds them.

use super::SpecConstant;

/// The type of a value. Rust's `usize` is `U32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// The type in which a type parameter is computed: `Format::Param(n).ty()` once it is known.
    Param(u8),
}

/// How memory holds a number. Loads widen to [`Format::ty`]. Stores round floats to the nearest,
/// ties to even, and truncate integers. Private memories may keep the wide type instead, so front
/// ends store only values there that the format holds exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Format {
    /// Never in a buffer.
    Bool,
    /// The instance `bool` of a type parameter: a byte that is computed as a `U32`. Loads and stores turn all but 0 into 1.
    B8,
    U8,
    I8,
    U16,
    I16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// A type parameter itself.
    Param(u8),
    /// The type in which a type parameter is computed.
    Wide(u8),
}

/// A type parameter of the launcher. Its instance is a scalar `kernova::Element`.
#[derive(Clone, Debug)]
pub struct TypeParam {
    pub name: syn::Ident,
    /// The instance is `f16`, `bf16`, `f32` or `f64`, and every float operation applies. Otherwise
    /// values are only moved, compared, added, subtracted, multiplied and rounded, and the only
    /// literal is zero.
    pub float: bool,
}

/// A length that is known before any launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Literal(u32),
    /// Of type `U32`.
    SpecConstant(SpecConstant),
}

impl Ty {
    pub fn is_integer(self) -> bool {
        matches!(self, Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Ty::I32 | Ty::I64)
    }

    /// The format that holds this type exactly.
    pub fn format(self) -> Format {
        match self {
            Ty::Bool => Format::Bool,
            Ty::I32 => Format::I32,
            Ty::U32 => Format::U32,
            Ty::I64 => Format::I64,
            Ty::U64 => Format::U64,
            Ty::F32 => Format::F32,
            Ty::F64 => Format::F64,
            Ty::Param(param) => Format::Wide(param),
        }
    }
}

impl Format {
    /// The type of a value loaded from this format.
    pub fn ty(self) -> Ty {
        match self {
            Format::Bool => Ty::Bool,
            Format::B8 | Format::U8 | Format::U16 | Format::U32 => Ty::U32,
            Format::I8 | Format::I16 | Format::I32 => Ty::I32,
            Format::I64 => Ty::I64,
            Format::U64 => Ty::U64,
            Format::F16 | Format::BF16 | Format::F32 => Ty::F32,
            Format::F64 => Ty::F64,
            Format::Param(param) | Format::Wide(param) => Ty::Param(param),
        }
    }

    /// The size in bytes, unless it depends on a type parameter.
    pub fn size(self) -> Option<u32> {
        match self {
            Format::Bool | Format::B8 | Format::U8 | Format::I8 => Some(1),
            Format::U16 | Format::I16 | Format::F16 | Format::BF16 => Some(2),
            Format::I32 | Format::U32 | Format::F32 => Some(4),
            Format::I64 | Format::U64 | Format::F64 => Some(8),
            Format::Param(_) | Format::Wide(_) => None,
        }
    }
}
