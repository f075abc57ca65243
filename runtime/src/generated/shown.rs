//! Formats what a kernel has recorded of a value whose type the host cannot build.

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

/// The name of a struct or a variant, and the label and value of each field.
type Variant<'a> = (&'static str, &'a [(&'static str, &'a dyn Debug)]);

/// Shows the variant at a position as `derive(Debug)` does.
pub struct Variants<'a>(pub u64, pub &'a [Variant<'a>]);

impl Debug for Variants<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Some(&(name, fields)) = self.1.get(self.0 as usize) else { return formatter.write_str("?") };
        if fields.first().is_some_and(|field| field.0 == "0") {
            fields.iter().fold(&mut formatter.debug_tuple(name), |all, field| all.field(field.1)).finish()
        } else {
            fields.iter().fold(&mut formatter.debug_struct(name), |all, field| all.field(field.0, field.1)).finish()
        }
    }
}
