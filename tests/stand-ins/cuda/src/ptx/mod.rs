//! The syntax of PTX. Nothing here knows what an instruction means.

mod lexer;
mod parser;

pub(crate) use parser::parse;

use crate::rounding::Format;

pub(crate) struct Module<'a> {
    /// 80 for `.target sm_80`.
    pub(crate) target: u32,
    /// Whether it ends in `a`, as `sm_90a` does. Such a module runs on no later device.
    pub(crate) exact_target: bool,
    pub(crate) variables: Vec<Variable<'a>>,
    pub(crate) functions: Vec<Function<'a>>,
}

#[derive(Default)]
pub(crate) struct Function<'a> {
    pub(crate) name: &'a str,
    pub(crate) is_kernel: bool,
    pub(crate) results: Vec<Variable<'a>>,
    pub(crate) parameters: Vec<Variable<'a>>,
    pub(crate) max_threads: Option<u32>,
    pub(crate) required_threads: Option<[u32; 3]>,
    pub(crate) body: Vec<Statement<'a>>,
}

pub(crate) struct Variable<'a> {
    pub(crate) space: Space,
    pub(crate) name: &'a str,
    pub(crate) element: Type,
    pub(crate) alignment: usize,
    /// In bytes. It is zero for `name[]` without values, which is how dynamic shared memory is declared.
    pub(crate) size: usize,
    pub(crate) values: Vec<Operand<'a>>,
}

pub(crate) enum Statement<'a> {
    Block(Vec<Statement<'a>>),
    Label(&'a str),
    BranchTargets(&'a str, Vec<Operand<'a>>),
    /// One register, or with a count, `name0` and those after it.
    Registers {
        name: &'a str,
        count: Option<u32>,
        bits: u32,
    },
    Variable(Variable<'a>),
    Instruction(Instruction<'a>),
}

pub(crate) struct Instruction<'a> {
    pub(crate) guard: Option<Operand<'a>>,
    /// With its modifiers, as in `ld.global.f32`.
    pub(crate) opcode: &'a str,
    pub(crate) operands: Vec<Operand<'a>>,
    pub(crate) line: u32,
}

#[derive(Debug)]
pub(crate) enum Operand<'a> {
    /// A register, label or variable, plus an offset.
    Name(&'a str, i64),
    Not(&'a str),
    Integer(i64),
    F32(u32),
    F64(u64),
    /// `[base+offset]`
    Address(Box<Operand<'a>>),
    /// `{a, b}` or `(a, b)`
    List(Vec<Operand<'a>>),
    /// `a|b`
    Pair(Box<[Operand<'a>; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    Generic,
    Global,
    Const,
    Shared,
    Local,
    Param,
}

impl Space {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Param,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Predicate,
    /// The `.u` and the `.b` types.
    Unsigned,
    Signed,
    Float(Format),
    /// Two 16-bit floats.
    Packed(Format),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Type {
    pub(crate) class: Class,
    pub(crate) bits: u32,
}

impl Type {
    pub(crate) const PREDICATE: Self = Self { class: Class::Predicate, bits: 1 };
    pub(crate) const U32: Self = Self { class: Class::Unsigned, bits: 32 };
    pub(crate) const U64: Self = Self { class: Class::Unsigned, bits: 64 };
    pub(crate) const F32: Self = Self { class: Class::Float(Format::F32), bits: 32 };
    pub(crate) const F64: Self = Self { class: Class::Float(Format::F64), bits: 64 };

    pub(crate) fn named(name: &str) -> Option<Self> {
        let (class, bits) = match name {
            "pred" => (Class::Predicate, 1),
            "f16" => (Class::Float(Format::F16), 16),
            "bf16" => (Class::Float(Format::BF16), 16),
            "tf32" => (Class::Float(Format::TF32), 32),
            "f32" => (Class::Float(Format::F32), 32),
            "f64" => (Class::Float(Format::F64), 64),
            "f16x2" => (Class::Packed(Format::F16), 32),
            "bf16x2" => (Class::Packed(Format::BF16), 32),
            _ => match name.split_at_checked(1)? {
                ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => (Class::Unsigned, bits.parse().ok()?),
                ("s", bits @ ("8" | "16" | "32" | "64")) => (Class::Signed, bits.parse().ok()?),
                _ => return None,
            },
        };
        Some(Self { class, bits })
    }

    pub(crate) fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    pub(crate) fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub(crate) fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) | Class::Packed(format) => Some(format),
            Class::Predicate | Class::Unsigned | Class::Signed => None,
        }
    }

    #[inline]
    pub(crate) fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// Extends the low bits of a register to 64, with the sign if the type has one.
    #[inline]
    pub(crate) fn extend(self, register: u64) -> u64 {
        let sign = u64::from(self.is_signed()) << (self.bits - 1);
        ((register & self.mask()) ^ sign).wrapping_sub(sign)
    }

    /// Maps a register to a number whose unsigned order is this integer type's order.
    #[inline]
    pub(crate) fn rank(self, register: u64) -> u64 {
        (register & self.mask()) ^ (u64::from(self.is_signed()) << (self.bits - 1))
    }

    #[inline]
    pub(crate) fn integer(self, register: u64) -> i128 {
        if self.is_signed() { i128::from(self.extend(register) as i64) } else { i128::from(self.extend(register)) }
    }

    /// The value of this integer type that is nearest to `x`.
    pub(crate) fn saturate(self, x: i128) -> u64 {
        let lowest = if self.is_signed() { -(1 << (self.bits - 1)) } else { 0 };
        x.clamp(lowest, lowest + i128::from(self.mask())) as u64
    }
}

impl Operand<'_> {
    /// The bits of a literal that is used as this type.
    pub(crate) fn literal(&self, ty: Type) -> Option<u64> {
        Some(match (self, ty) {
            (&Self::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (&Self::F64(bits), Type::F32) => u64::from((f64::from_bits(bits) as f32).to_bits()),
            (&Self::Integer(value), Type::PREDICATE) => u64::from(value != 0),
            (&Self::Integer(value), _) if ty.format().is_none() || value == 0 => value as u64,
            (&Self::F32(bits), _) if ty.bits == 32 => u64::from(bits),
            (&Self::F64(bits), _) if ty.bits == 64 => bits,
            _ => return None,
        })
    }
}
