//! Literals and specialization constants, in forms that every compiler reads as exactly the right bits.

use super::{Expr, Printer};
use crate::back::gpu::library::PREFIX;
use crate::back::gpu::template::{self, When, type_name};
use crate::ir::{SpecConstant, Ty};

impl Printer<'_> {
    pub(super) fn literal(&mut self, ty: Ty, bits: u64) -> Expr {
        let Ty::Param(_) = ty else { return self.concrete_literal(ty, bits, When::ALWAYS) };
        let number = f64::from_bits(bits);
        if bits == 0 {
            return Expr::tight(format!("{}(0)", type_name(ty)));
        }
        if (number as f32).is_normal() && number.abs() < 1e38 {
            return Expr::tight(format!("{}({number:?})", type_name(ty)));
        }
        Expr::tight(template::by_instance(self.body, ty.format(), |when, format| {
            let bits = if format.ty() == Ty::F64 { bits } else { (number as f32).to_bits().into() };
            self.concrete_literal(format.ty(), bits, when).enclosed()
        }))
    }

    pub(super) fn spec_constant(&mut self, spec_constant: SpecConstant) -> Expr {
        let info = &self.body[spec_constant];
        self.preset(&format!("spec_constant {}", spec_constant.0), &info.name, info.ty, |printer| {
            let digits = match info.ty {
                Ty::F32 | Ty::F64 | Ty::Param(_) => format!("0x${{hex spec_constant:{}}}", spec_constant.0),
                Ty::Bool | Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64 => {
                    format!("${{number spec_constant:{}}}", spec_constant.0)
                }
            };
            let note = info.input.map(|input| format!(" /* stands for the argument {} */", printer.body[input].name));
            let bits = Expr::tight(digits + (printer.syntax.suffix)(unsigned(info.ty)) + &note.unwrap_or_default());
            match info.ty {
                Ty::Bool => Expr::infix(bits, "!=", Expr::tight("0u")),
                Ty::U32 | Ty::U64 => printer.opaque(info.ty, bits),
                Ty::I32 | Ty::I64 | Ty::F32 | Ty::F64 | Ty::Param(_) => {
                    Expr::call(&printer.helper("from_bits", info.ty.format()), [bits])
                }
            }
        })
    }

    /// Hides a constant from a compiler that would fold it and then complain of the result.
    pub(super) fn opaque(&mut self, ty: Ty, constant: Expr) -> Expr {
        if self.syntax.checks_constants { self.call("opaque", ty, [constant]) } else { constant }
    }

    fn concrete_literal(&mut self, ty: Ty, bits: u64, when: When) -> Expr {
        let suffix = (self.syntax.suffix)(ty);
        let digits = match ty {
            Ty::Bool => Some((bits != 0).to_string()),
            // Masks and bit patterns are what large numbers usually are.
            Ty::U32 | Ty::U64 if bits > 0xff_ffff => Some(format!("{bits:#x}")),
            Ty::U32 | Ty::U64 => Some(bits.to_string()),
            // The least integer is no literal, but the negation of one that is too large.
            Ty::I32 => Some(bits as i32).filter(|&number| number != i32::MIN).map(|number| number.to_string()),
            Ty::I64 => Some(bits as i64).filter(|&number| number != i64::MIN).map(|number| number.to_string()),
            Ty::F32 => f32_digits(f32::from_bits(bits as u32)),
            Ty::F64 | Ty::Param(_) => {
                Some(f64::from_bits(bits)).filter(|number| bits == 0 || number.is_normal()).map(|x| format!("{x:?}"))
            }
        };
        match digits {
            Some(digits) if digits.starts_with('-') => Expr::loose(digits + suffix),
            Some(digits) => Expr::tight(digits + suffix),
            None => {
                // Always the helper: the language's own function would be folded.
                let helper = format!("{PREFIX}from_bits_{}", type_name(ty));
                self.require(&helper, when);
                Expr::tight(format!("{helper}({bits:#x}{})", (self.syntax.suffix)(unsigned(ty))))
            }
        }
    }
}

/// Gives `None` where compilers refuse a decimal, or may flush it or drop its sign.
fn f32_digits(number: f32) -> Option<String> {
    if number.to_bits() != 0 && !number.is_normal() {
        return None;
    }
    // Some compilers read an `f64` and round again, and Chrome refuses one above `f32::MAX`.
    let shortest = format!("{number:?}");
    let is_safe = shortest.parse::<f64>().is_ok_and(|wide| wide as f32 == number && wide.abs() <= f32::MAX.into());
    Some(if is_safe { shortest } else { format!("{:?}", f64::from(number)) })
}

/// The unsigned integer that holds the bits of a type.
pub(super) fn unsigned(ty: Ty) -> Ty {
    match ty {
        Ty::Bool | Ty::I32 | Ty::U32 | Ty::F32 | Ty::Param(_) => Ty::U32,
        Ty::I64 | Ty::U64 | Ty::F64 => Ty::U64,
    }
}
