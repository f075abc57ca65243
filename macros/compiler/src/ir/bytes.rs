//! What is known of the four bytes of a word, for the dot products that take them.
//!
//! The IR has no arrays of bytes. So a kernel takes a word apart to call `dot4_i8`, and the front end joins the parts.

use super::{Access, Binary, Body, Format, Op, Ty, Value};

/// How many operations are searched, which covers taking a word apart and joining it.
const DEEPEST: u32 = 20;
/// The same for bounds, whose search has more branches.
const DEEPEST_BOUND: u32 = 8;

/// Some bits of one byte of a word. The least significant byte has the position 0.
#[derive(Clone, Copy)]
struct Byte {
    source: (Value, u32),
    mask: u8,
}

impl Body {
    /// An earlier value from whose bytes `word` was joined, and the mask that gives it the same bits.
    pub(super) fn before_parting(&self, word: Value) -> Option<(Value, u32)> {
        let bytes = |word| [0, 1, 2, 3].map(|position| self.byte(word, position, DEEPEST));
        let own = bytes(word);
        let is_within = |(own, other): (&Byte, Byte)| own.mask & !other.mask == 0 && own.source == other.source;
        let mut words = own.iter().map(|byte| byte.source.0).filter(|&earlier| earlier != word);
        let earlier = words.find(|&it| own.iter().zip(bytes(it)).filter(|(own, _)| own.mask != 0).all(is_within))?;
        Some((earlier, u32::from_le_bytes(own.map(|byte| byte.mask))))
    }

    /// The loads of single bytes from which `word` was joined.
    pub fn loads_of_bytes(&self, word: Value) -> Option<[Access; 4]> {
        let [a, b, c, d] = [0, 1, 2, 3].map(|position| match self.byte(word, position, DEEPEST) {
            Byte { source: (value, 0), mask: 0xff } => match self[value].op {
                Op::Load(access) if matches!(access.format, Format::I8 | Format::U8) => Some(access),
                _ => None,
            },
            _ => None,
        });
        Some([a?, b?, c?, d?])
    }

    /// No byte of a `U32` exceeds this, as an unsigned number.
    pub fn greatest_byte(&self, word: Value) -> u8 {
        self.possible_ones(word, DEEPEST_BOUND).to_le_bytes().into_iter().fold(0, u8::max)
    }

    fn byte(&self, word: Value, position: u32, depth: u32) -> Byte {
        let itself = Byte { source: (word, position), mask: 0xff };
        let Some(depth) = depth.checked_sub(1) else { return itself };
        let of = |word, position| self.byte(word, position, depth);
        match self[word].op {
            Op::Cast(a) if self.is_word(a) => of(a, position),
            Op::Binary(Binary::Or, a, b) => match (of(a, position), of(b, position)) {
                (Byte { mask: 0, .. }, byte) | (byte, Byte { mask: 0, .. }) => byte,
                _ => itself,
            },
            Op::Binary(op, a, b) => match (op, self.constant(b).map(|bits| bits as u32)) {
                (Binary::And, Some(mask)) => match mask.to_le_bytes()[position as usize] {
                    0 => Byte { mask: 0, ..itself },
                    mask => {
                        let byte = of(a, position);
                        Byte { mask: byte.mask & mask, ..byte }
                    }
                },
                (Binary::Shl, Some(by @ (8 | 16 | 24))) => {
                    position.checked_sub(by / 8).map_or(Byte { mask: 0, ..itself }, |position| of(a, position))
                }
                (Binary::Shr, Some(by @ (8 | 16 | 24))) if position + by / 8 < 4 => of(a, position + by / 8),
                _ => itself,
            },
            _ => itself,
        }
    }

    fn possible_ones(&self, word: Value, depth: u32) -> u32 {
        let Some(depth) = depth.checked_sub(1) else { return u32::MAX };
        let of = |word| self.possible_ones(word, depth);
        match self[word].op {
            Op::Const(bits) => bits as u32,
            Op::Cast(a) if self.is_word(a) => of(a),
            Op::Binary(Binary::And, a, b) => of(a) & of(b),
            Op::Binary(Binary::Or | Binary::Xor, a, b) => of(a) | of(b),
            Op::Binary(op, a, b) => match (op, self.constant(b).map(|by| by as u32 % 32), self[a].ty) {
                (Binary::Shl, Some(by), _) => of(a) << by,
                (Binary::Shr, Some(by), Ty::U32) => of(a) >> by,
                (Binary::Shr, Some(by), _) => (of(a).cast_signed() >> by).cast_unsigned(),
                _ => u32::MAX,
            },
            _ => u32::MAX,
        }
    }

    fn is_word(&self, value: Value) -> bool {
        matches!(self[value].ty, Ty::I32 | Ty::U32)
    }
}
