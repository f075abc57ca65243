//! Enums as locals, arguments, constants and elements.

use kernova::Error;
use kernova::prelude::*;

const FIRST_CODE: u8 = 200;

#[kernel]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Off = -1,
    #[default]
    Low = 4,
    High,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Code {
    Start = FIRST_CODE,
    Stop,
}

#[kernel]
mod shapes {
    use Token::*;

    #[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
    pub enum Token {
        End,
        Number(i32),
        Span { from: i32, to: i16 },
    }

    pub const SCRIPT: [Token; 3] = [Number(6), End, Span { from: 2, to: -5 }];

    impl Token {
        pub fn of(a: i32, b: i32) -> Self {
            match a.rem_euclid(3) {
                0 => End,
                1 => Self::Number(b),
                _ => Span { from: a, to: b as i16 },
            }
        }

        pub fn value(&self) -> i32 {
            match *self {
                End => -1,
                Number(0) | Span { to: 0, .. } => 1000,
                Number(n) if n < 0 => -n,
                Number(n) | Span { from: n, to: 1 } => n,
                Self::Span { from, to } => from * 50 + to as i32,
            }
        }

        pub fn bump(&mut self) {
            match self {
                End => *self = SCRIPT[2],
                Number(n) => *n += 1,
                Span { from, .. } => *from *= 2,
            }
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    pub enum Axis {
        X,
        Y,
    }

    impl Axis {
        pub fn other(self) -> Axis {
            use Axis::*;
            if matches!(self, X) { Y } else { X }
        }
    }

    pub enum Either<L, R> {
        Left(L),
        Right(R),
    }

    pub enum Source<'a> {
        Table(&'a [i32]),
        Constant(i32),
    }

    #[derive(Clone, Copy)]
    pub struct TooBig(pub i32);

    pub enum Failure {
        Negative,
        Big(TooBig),
    }

    impl From<TooBig> for Failure {
        fn from(error: TooBig) -> Self {
            Failure::Big(error)
        }
    }

    fn small(a: i32) -> Result<i32, TooBig> {
        if a > 5 { Err(TooBig(a)) } else { Ok(a) }
    }

    pub fn checked(a: i32, b: i32) -> Result<i32, Failure> {
        if b < 0 { Err(Failure::Negative) } else { Ok(small(a)? + small(b)?) }
    }
}

use shapes::{Either, Failure, Source, Token};

const FALLBACK: Option<Mode> = Some(Mode::High);

agree! {
    fn a_tag_is_its_discriminant(a: i32, b: i32) {
        let mode = if a < 0 { Mode::Off } else if a == b { Mode::default() } else { Mode::High };
        let code = if b > 1 { Code::Stop } else { Code::Start };
        let fallback: Option<Mode> = FALLBACK;
        mode as i32 + 10 * code as i32 + (mode > Mode::Low) as i32 + fallback.map_or(0, |other| other.min(mode) as i32)
    }

    fn patterns_choose_a_variant(a: i32, b: i32) {
        let mut token = Token::of(a, b);
        let before = token.value();
        token.bump();
        let Token::Span { from, .. } = token else { return before + matches!(token, Token::Number(2..=5)) as i32 };
        before + 7 * from
    }

    fn variants_are_compared_by_tag_and_then_by_fields(a: i32, b: i32) {
        let (p, q) = (Token::of(a, b), Token::of(b, a));
        let results: (Result<i32, i32>, Result<i32, i32>) = (if a > 1 { Ok(b) } else { Err(b) }, if b > 1 { Ok(a) } else { Err(a) });
        let others = (results.0 < results.1) as i32 + 2 * (a.checked_div(b) >= Some(1)) as i32 + 4 * ([a, 1] < [b, 2]) as i32;
        (p == q) as i32 + 2 * (p < q) as i32 + 4 * (p >= q) as i32 + 8 * p.partial_cmp(&q).map_or(5, |order| order as i32) + 64 * others
    }

    fn arrays_and_constants_hold_enums(a: i32, b: i32) {
        let mut tokens = [Token::End; 6];
        tokens[a.rem_euclid(6) as usize] = Token::of(b, a);
        tokens.iter_mut().for_each(Token::bump);
        let script: [Token; 3] = shapes::SCRIPT;
        tokens.iter().map(Token::value).sum::<i32>() + script[b.rem_euclid(3) as usize].value() + [a].map(Token::Number)[0].value()
    }

    fn enums_may_be_generic_and_hold_references(a: i32, b: i32) {
        let either = if a > b { Either::Left(a as f32 * 0.5) } else { Either::Right((a, b)) };
        let table = [a, b, 5];
        let source = if b > 0 { Source::Table(&table[1..]) } else { Source::Constant(9) };
        let first = match either { Either::Left(half) => half as i32, Either::Right((_, b)) => b };
        first + 100 * match source { Source::Table(table) => table[0] + table.len() as i32, Source::Constant(n) => n }
    }

    fn variants_may_have_names_in_capitals(a: i32, b: i32) {
        let axis = if a > b { shapes::Axis::X } else { shapes::Axis::Y };
        axis as i32 + 2 * (axis == shapes::Axis::X) as i32
    }

    fn a_body_may_import_names(a: i32, b: i32) {
        use std::f32::consts::PI;
        use shapes::Axis::{self, Y};
        use shapes::Token::{End, Number as Plain};
        let mut slot = Some(if a > 0 { Plain(b) } else { End });
        if let Some(Plain(n)) = slot.as_mut() { *n += 1 }
        let axis: Axis = Y;
        slot.ok_or(3).map(|token| token.value()).map_or(0, |n| n + (a as f32 * PI) as i32) + axis.other() as i32
    }

    fn the_question_mark_converts_its_error(a: i32, b: i32) {
        match shapes::checked(a, b) {
            Ok(sum) => sum,
            Err(Failure::Negative) => -100,
            Err(Failure::Big(error)) => 100 * error.0,
        }
    }
}

/// Its variants overlap with numbers of every size.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Empty,
    Flag(bool, i8, Code),
    Half(f16, [i16; 2]),
    Wide { weight: f32, count: i64 },
    Nested(Token, Mode),
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, u8)]
enum Tagged {
    Byte(u8),
    Word(u32),
}

#[kernel]
fn next(cell: Cell, tagged: Tagged) -> (Cell, Tagged) {
    let number = match tagged {
        Tagged::Byte(byte) => byte as i32,
        Tagged::Word(word) => word as i32,
    };
    let cell = match cell {
        Cell::Empty => Cell::Flag(true, -3, Code::Stop),
        Cell::Flag(flag, small, code) => Cell::Half(f16::from_f32(small as f32), [flag as i16, -(code as i16)]),
        Cell::Half(half, pair) => Cell::Wide { weight: half.to_f32(), count: pair[1] as i64 * (1 << 33) },
        Cell::Wide { weight, count } => Cell::Nested(Token::of((count >> 33) as i32, weight as i32), Mode::Off),
        Cell::Nested(token, mode) if token.value() < mode as i32 => Cell::Empty,
        Cell::Nested(token, _) => Cell::Wide { weight: 0.5, count: token.value().into() },
    };
    (cell, if number % 2 == 0 { Tagged::Byte(number as u8 + 1) } else { Tagged::Word(number as u32 * 3 + 1) })
}

#[kernel]
fn advance(extra: Cell, cells: &mut [Cell], tagged: &mut [Tagged]) {
    let i = global_id();
    (cells[i], tagged[i]) = next(if i == 0 { extra } else { cells[i] }, tagged[i]);
}

#[test]
fn tensors_and_arguments_hold_enums() {
    for device in crate::devices().filter(|device| device.info().features.i64) {
        let mut host = (vec![Cell::Empty; 7], Vec::from_iter((0..7).map(Tagged::Byte)));
        host.0[1..4].copy_from_slice(&[
            Cell::Flag(false, 9, Code::Start),
            Cell::Wide { weight: 2.0, count: 5 << 33 },
            Cell::Nested(Token::End, Mode::High),
        ]);
        let (mut cells, mut tagged) =
            (Tensor::from_slice(&device, &host.0, [7]).unwrap(), Tensor::from_slice(&device, &host.1, [7]).unwrap());
        for _ in 0..6 {
            host.0[0] = host.0[1];
            advance(host.0[0], &mut cells, &mut tagged).unwrap();
            host = host.0.iter().zip(&host.1).map(|(&cell, &tagged)| next(cell, tagged)).unzip();
            assert_eq!((cells.to_vec().unwrap(), tagged.to_vec().unwrap()), host);
        }
    }
}

#[test]
fn bytes_that_are_no_value_are_an_error() {
    #[kernel]
    fn codes(modes: &[Mode], out: &mut [i32]) {
        out[global_id()] = modes[global_id()] as i32;
    }

    for device in crate::devices() {
        // No variant has the tag 0.
        let (modes, mut out) = (Tensor::<Mode>::zeros(&device, [3]).unwrap(), Tensor::zeros(&device, [3]).unwrap());
        assert!(matches!(modes.to_vec(), Err(Error::InvalidElement { position: 0, .. })));
        let fault = codes(&modes, &mut out).and_then(|()| device.synchronize()).unwrap_err();
        assert!(fault.to_string().ends_with("these bytes are no value of `Mode`"), "{fault}");
    }
}
