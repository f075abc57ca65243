//! The constants that a graph names. Each is published as its kind and its bits, because the type
//! that it is needed as depends on the graph that inlines it.

use crate::descriptor::Format;
use crate::generated::constant::{Scalar, bits, read};

const UNSIGNED: u64 = 0;
const SIGNED: u64 = 1;
const SINGLE: u64 = 2;
const DOUBLE: u64 = 3;

/// The types that a use of a constant accepts.
pub mod class {
    pub struct Float;
    pub struct Integer;
    pub struct Truth;
    pub struct Any;
}

#[diagnostic::on_unimplemented(
    message = "this constant is `{Self}`, which the graph cannot use here",
    label = "integers meet floats through `as`, and conditions are `bool`"
)]
pub trait Constant<Class>: Scalar {
    const KIND: u64;
}

macro_rules! constants {
    ($($class:ident $kind:ident: $($ty:ty)*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Constant<class::$class> for $ty {
            const KIND: u64 = $kind;
        }

        #[diagnostic::do_not_recommend]
        impl Constant<class::Any> for $ty {
            const KIND: u64 = $kind;
        }
    )*)*};
}

constants! {
    Truth UNSIGNED: bool;
    Integer UNSIGNED: u8 u16 u32 u64 usize;
    Integer SIGNED: i8 i16 i32 i64 isize;
    Float SINGLE: f32 half::f16 half::bf16;
    Float DOUBLE: f64;
}

pub const fn constant<Class, T: Constant<Class>>(value: T) -> (u64, u64) {
    let kind = <T as Constant<Class>>::KIND;
    (kind, if kind == SINGLE { bits(value) } else { read(value) as u64 })
}

/// The bits of `constant as to`. Unless the graph wrote that `as`, an integer must keep its value.
pub const fn convert(kind: u64, bits: u64, to: Format, exact: bool) -> u64 {
    macro_rules! cast {
        ($ty:ty) => {
            match kind {
                UNSIGNED => bits as $ty,
                SIGNED => bits as i64 as $ty,
                SINGLE => f32::from_bits(bits as u32) as $ty,
                _ => f64::from_bits(bits) as $ty,
            }
        };
    }
    let (value, converted) = match to {
        Format::F16 | Format::BF16 | Format::F32 => return cast!(f32).to_bits() as u64,
        Format::F64 => return cast!(f64).to_bits(),
        Format::Bool | Format::U8 => (cast!(u8) as i128, cast!(u8) as u64),
        Format::I8 => (cast!(i8) as i128, cast!(i8) as u32 as u64),
        Format::U16 => (cast!(u16) as i128, cast!(u16) as u64),
        Format::I16 => (cast!(i16) as i128, cast!(i16) as u32 as u64),
        Format::I32 => (cast!(i32) as i128, cast!(i32) as u32 as u64),
        Format::U32 => (cast!(u32) as i128, cast!(u32) as u64),
        Format::I64 => (cast!(i64) as i128, cast!(i64) as u64),
        Format::U64 => (cast!(u64) as i128, cast!(u64)),
    };
    assert!(!exact || value == cast!(i128), "a constant does not fit the type that a graph uses it as; add `as`");
    converted
}
