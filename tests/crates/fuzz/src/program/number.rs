//! The primitive types of generated programs, and their literals.

use std::fmt;

use crate::random::Random;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ty {
    Bool,
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

pub(super) const U32: Ty = Ty::Unsigned(32);

/// Finite and normal, since devices may differ on the others.
const FLOATS: [&str; 16] = [
    "0.0",
    "1.0",
    "-1.0",
    "0.5",
    "-0.5",
    "2.5",
    "-1.5",
    "0.49999997",
    "255.5",
    "-128.75",
    "65536.0",
    "8388609.0",
    "2147483648.0",
    "4294967296.0",
    "-9.3e18",
    "1e20",
];

impl Ty {
    pub(super) fn is_integer(self) -> bool {
        matches!(self, Ty::Unsigned(_) | Ty::Signed(_))
    }

    pub(super) fn bits(self) -> u32 {
        match self {
            Ty::Bool => 1,
            Ty::Unsigned(bits) | Ty::Signed(bits) | Ty::Float(bits) => bits,
        }
    }

    /// Edges of this type and of the narrower ones are far likelier than other numbers.
    fn integer(self, random: &mut Random) -> i128 {
        let edge = 1i128 << random.pick(&[7, 8, 15, 16, 31, 32, self.bits() - 1, self.bits()]);
        let number = match random.below(6) {
            0 | 1 => edge - 1 + random.below(3) as i128,
            2 => random.bits().into(),
            _ => random.below(12) as i128 - 3,
        };
        let unused = 128 - self.bits();
        if matches!(self, Ty::Signed(_)) { number << unused >> unused } else { number & ((1 << self.bits()) - 1) }
    }

    /// With no suffix, so its context must give its type.
    pub(super) fn bare_literal(self, random: &mut Random) -> String {
        match self {
            Ty::Bool => random.one_in(2).to_string(),
            Ty::Float(_) => random.pick(&FLOATS).to_owned(),
            Ty::Unsigned(_) | Ty::Signed(_) => self.integer(random).to_string(),
        }
    }

    pub(super) fn literal(self, random: &mut Random) -> String {
        match self.bare_literal(random) {
            text if self == Ty::Bool => text,
            _ if self.is_integer() && random.one_in(8) => format!("{self}::{}", random.pick(&["MIN", "MAX"])),
            text if text.starts_with('-') => format!("({text}{self})"),
            text => format!("{text}{self}"),
        }
    }

    /// A pattern that some common integers match.
    pub(super) fn pattern(self, random: &mut Random) -> String {
        let (a, b) = (self.integer(random), self.integer(random));
        match random.below(5) {
            0 => format!("{a} | {b}"),
            1 | 2 => format!("{}..={}", a.min(b), a.max(b)),
            3 => format!("{a}.."),
            _ => a.to_string(),
        }
    }

    /// A `u32` that depends on all of `value`, except for the sign of a float zero.
    pub(super) fn digest(self, value: &str) -> String {
        match self {
            Ty::Float(bits) => {
                let digest = Ty::Unsigned(bits).digest("x.to_bits()");
                format!("({{ let x = {value}; if x == 0.0 {{ 0 }} else {{ {digest} }} }})")
            }
            _ if self.bits() == 64 => format!("({{ let y = {value}; y as u32 ^ (y >> 32) as u32 * 3 }})"),
            _ => format!("({value} as u32)"),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ty::Bool => write!(formatter, "bool"),
            Ty::Unsigned(bits) => write!(formatter, "u{bits}"),
            Ty::Signed(bits) => write!(formatter, "i{bits}"),
            Ty::Float(bits) => write!(formatter, "f{bits}"),
        }
    }
}
