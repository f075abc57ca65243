//! Formats a value of a type parameter that a kernel has recorded.

use std::fmt::{self, Debug, Display, Formatter};

use crate::descriptor::Format;

/// The bits of a value, with the format of its type.
pub struct Shown(pub Format, pub u64);

macro_rules! formats {
    ($($kind:ident)*) => {$(
        impl $kind for Shown {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                let Shown(format, bits) = *self;
                match format {
                    Format::Bool => $kind::fmt(&(bits != 0), formatter),
                    Format::U8 | Format::U16 | Format::U32 | Format::U64 => $kind::fmt(&bits, formatter),
                    Format::I8 | Format::I16 | Format::I32 => $kind::fmt(&(bits as i32), formatter),
                    Format::I64 => $kind::fmt(&(bits as i64), formatter),
                    Format::F16 | Format::BF16 | Format::F32 => $kind::fmt(&f32::from_bits(bits as u32), formatter),
                    Format::F64 => $kind::fmt(&f64::from_bits(bits), formatter),
                }
            }
        }
    )*};
}

formats!(Display Debug);
