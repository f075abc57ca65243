//! Hands out one instruction's modifiers and operands, and checks that all of them were wanted.

use std::array::from_fn;

use super::Result;
use super::builder::{Builder, Symbol};
use crate::machine::{ALL_LANES, Fault, Op, Register, Row, Spaces, Warp, lanes};
use crate::ptx::{Instruction, Operand, Space, Type};
use crate::rounding::Rounding;

pub(super) struct Decoder<'d, 'a, 'g> {
    pub(super) builder: &'d mut Builder<'a, 'g>,
    /// The opcode without its modifiers.
    pub(super) name: &'a str,
    pub(super) guard: Option<(Register, bool)>,
    /// The registers that it has read so far.
    pub(super) reads: Vec<Register>,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
}

/// A memory operand.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) space: Space,
    base: Register,
    offset: u64,
    /// Shared addresses may be held in 32-bit registers, and then wrap at that width.
    mask: u64,
}

impl Address {
    #[inline]
    pub(super) fn in_each_lane(&self, warp: &Warp) -> Row {
        let base = &warp.registers[self.base];
        from_fn(|lane| base[lane].wrapping_add(self.offset) & self.mask)
    }
}

impl<'d, 'a, 'g> Decoder<'d, 'a, 'g> {
    pub(super) fn decode(
        builder: &'d mut Builder<'a, 'g>,
        instruction: &'a Instruction<'a>,
        decode: fn(&mut Decoder) -> Result,
    ) -> Result {
        let mut words = instruction.opcode.split('.');
        let (name, operands) = (words.next().unwrap_or_default(), &instruction.operands[..]);
        let mut decoder = Self { builder, name, guard: None, reads: Vec::new(), modifiers: words.collect(), operands };
        decoder.guard = match instruction.guard {
            None => None,
            Some(Operand::Not(name)) => Some((decoder.register_named(name)?, false)),
            Some(ref predicate) => Some((decoder.read(predicate, Type::PREDICATE)?, true)),
        };
        decode(&mut decoder)?;
        match decoder.modifiers.first() {
            Some(modifier) => Err(format!("unknown modifier `.{modifier}`")),
            None if decoder.has_operand() => Err("too many operands".into()),
            None => Ok(()),
        }
    }

    /// Takes the first modifier that `recognise` accepts.
    pub(super) fn take<T>(&mut self, recognise: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(at, word)| Some((at, recognise(word)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub(super) fn any_of(&mut self, words: &[&str]) -> Option<&'a str> {
        self.take(|word| words.contains(&word).then_some(word))
    }

    pub(super) fn one_of(&mut self, words: &[&str]) -> Result<&'a str> {
        self.any_of(words).ok_or_else(|| format!("only the forms with .{} are emulated", words.join(" or .")))
    }

    pub(super) fn flag(&mut self, word: &str) -> bool {
        self.any_of(&[word]).is_some()
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        self.take(Type::named).ok_or_else(|| "a type is missing or unknown".into())
    }

    pub(super) fn has_float_type(&self) -> bool {
        self.modifiers.iter().any(|word| Type::named(word).and_then(Type::format).is_some())
    }

    pub(super) fn space(&mut self) -> Space {
        self.take(Space::named).unwrap_or(Space::Generic)
    }

    /// Takes `.rn` and its kin, or with the suffix "i", `.rni` and its kin.
    pub(super) fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.take(|word| match word.strip_suffix(suffix)? {
            "rn" => Some(Rounding::NearestEven),
            "rna" => Some(Rounding::NearestAway),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub(super) fn has_operand(&self) -> bool {
        !self.operands.is_empty()
    }

    pub(super) fn operand(&mut self) -> Result<&'a Operand<'a>> {
        self.operands.split_off_first().ok_or_else(|| "too few operands".into())
    }

    /// The next operand's elements if it is a vector, and otherwise itself.
    pub(super) fn elements(&mut self) -> Result<&'a [Operand<'a>]> {
        Ok(match self.operand()? {
            Operand::List(elements) => elements,
            scalar => std::slice::from_ref(scalar),
        })
    }

    pub(super) fn destination(&mut self) -> Result<Register> {
        let operand = self.operand()?;
        self.written(operand)
    }

    /// The two of `a|b`. Without a `b`, the second is a register that nothing reads.
    pub(super) fn destination_pair(&mut self) -> Result<[Register; 2]> {
        Ok(match self.operand()? {
            Operand::Pair(pair) => [self.written(&pair[0])?, self.written(&pair[1])?],
            single => [self.written(single)?, self.builder.sink],
        })
    }

    pub(super) fn destination_vector(&mut self, len: usize) -> Result<Vec<Register>> {
        self.vector(len)?.iter().map(|element| self.written(element)).collect()
    }

    pub(super) fn source(&mut self, ty: Type) -> Result<Register> {
        let operand = self.operand()?;
        self.read(operand, ty)
    }

    pub(super) fn sources<const N: usize>(&mut self, ty: Type) -> Result<[Register; N]> {
        let mut registers = [0; N];
        for register in &mut registers {
            *register = self.source(ty)?;
        }
        Ok(registers)
    }

    pub(super) fn source_vector(&mut self, len: usize, ty: Type) -> Result<Vec<Register>> {
        self.vector(len)?.iter().map(|element| self.read(element, ty)).collect()
    }

    fn vector(&mut self, len: usize) -> Result<&'a [Operand<'a>]> {
        Some(self.elements()?).filter(|found| found.len() == len).ok_or_else(|| format!("expected a vector of {len}"))
    }

    pub(super) fn immediate(&mut self) -> Result<u64> {
        self.operand()?.literal(Type::U32).ok_or_else(|| "expected an integer".into())
    }

    pub(super) fn address(&mut self, space: Space) -> Result<Address> {
        let Operand::Address(inner) = self.operand()? else { return Err("expected an address".into()) };
        let &Operand::Name(name, offset) = &**inner else {
            return Ok(Address { space, base: self.read(inner, Type::U32)?, offset: 0, mask: u64::MAX });
        };
        let offset = offset as u64;
        match self.builder.look_up(name)? {
            Symbol::Register(base, bits) => Ok(Address { space, base, offset, mask: u64::MAX >> (64 - bits) }),
            Symbol::Variable(home, address)
                if space == home || space == Space::Generic || (space, home) == (Space::Param, Space::Local) =>
            {
                Ok(Address { space: home, base: self.builder.constant(address), offset, mask: u64::MAX })
            }
            _ => Err(format!("`{name}` is not in this state space")),
        }
    }

    pub(super) fn written(&mut self, operand: &'a Operand<'a>) -> Result<Register> {
        match *operand {
            Operand::Name("_", 0) => Ok(self.builder.sink),
            Operand::Name(name, 0) => self.register_named(name),
            _ => Err("a destination must be a register".into()),
        }
    }

    pub(super) fn read(&mut self, operand: &'a Operand<'a>, ty: Type) -> Result<Register> {
        match *operand {
            Operand::Name(name, offset) => match self.builder.look_up(name)? {
                Symbol::Register(_, bits) if bits < ty.bits => Err(format!("`{name}` has only {bits} bits")),
                Symbol::Register(register, _) if offset == 0 => {
                    self.reads.push(register);
                    Ok(register)
                }
                Symbol::Variable(_, address) => Ok(self.builder.constant(address.wrapping_add(offset as u64))),
                _ => Err(format!("`{name}` is no value")),
            },
            Operand::Not(name) => {
                let (predicate, negated) = (self.register_named(name)?, self.builder.register());
                self.compute([negated], [predicate], |[p]| [!p])?;
                Ok(negated)
            }
            _ => Ok(self.builder.constant(operand.literal(ty).ok_or("an operand has the wrong type")?)),
        }
    }

    fn register_named(&mut self, name: &'a str) -> Result<Register> {
        match self.builder.look_up(name)? {
            Symbol::Register(register, _) => Ok(register),
            _ => Err(format!("`{name}` is no register")),
        }
    }

    pub(super) fn emit(&mut self, op: Op) -> Result {
        let step = self.builder.kernel.steps.len();
        self.builder.sums.uses.extend(self.reads.iter().map(|register| (step, *register)));
        self.builder.push(op, self.guard);
        Ok(())
    }

    pub(super) fn effect(
        &mut self,
        effect: impl Fn(&mut Warp, &mut Spaces, u32) -> Result<(), Box<Fault>> + Send + Sync + 'static,
    ) -> Result {
        self.emit(Op::Effect(Box::new(effect)))
    }

    /// Emits the usual form: one destination, then `N` sources of one type.
    pub(super) fn map<const N: usize>(
        &mut self,
        ty: Type,
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Result {
        let (result, sources) = (self.destination()?, self.sources(ty)?);
        self.compute([result], sources, move |values| [function(values)])
    }

    /// Emits a function of each lane's own registers. The loop over a full warp is there to be vectorised.
    pub(super) fn compute<const N: usize, const M: usize>(
        &mut self,
        results: [Register; M],
        sources: [Register; N],
        function: impl Fn([u64; N]) -> [u64; M] + Send + Sync + 'static,
    ) -> Result {
        self.emit(Op::Compute(Box::new(move |registers, active| {
            if active == ALL_LANES {
                let inputs: [&Row; N] = from_fn(|index| &registers[sources[index]]);
                let mut outputs = [[0; 32]; M];
                for lane in 0..32 {
                    let values = function(from_fn(|index| inputs[index][lane]));
                    (0..M).for_each(|index| outputs[index][lane] = values[index]);
                }
                (0..M).for_each(|index| registers[results[index]] = outputs[index]);
            } else {
                for lane in lanes(active) {
                    let values = function(from_fn(|index| registers[sources[index]][lane]));
                    (0..M).for_each(|index| registers[results[index]][lane] = values[index]);
                }
            }
        })))
    }
}
