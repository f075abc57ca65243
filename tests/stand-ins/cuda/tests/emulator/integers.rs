//! Integer instructions against Rust's operators.

use crate::harness::{Scalar, noise, open};

type Case<T> = (&'static str, fn(T, T, T) -> T);

/// Runs each case, which is PTX with the result `%0` and the operands `%1` to `%3`.
fn check<T: Scalar + PartialEq + std::fmt::LowerHex>(constraint: char, narrow: fn(u64) -> T, cases: &[Case<T>]) {
    let Some(emulator) = open() else { return };
    let bits = 8 * size_of::<T>() as u64;
    let edges = [0, 1, 5, bits - 1, bits, bits + 1, (1 << (bits - 1)) - 1, 1 << (bits - 1), u64::MAX];
    let mut rows: Vec<_> =
        edges.iter().flat_map(|&a| edges.iter().flat_map(move |&b| edges.map(|c| [a, b, c]))).collect();
    let mut next = noise();
    rows.extend((0..300).map(|_| [next(), next(), next()]));
    rows.extend((0..300).map(|_| [next(), next() % 70, next() % 70]));
    let rows: Vec<_> = rows.iter().map(|row| row.map(narrow)).collect();
    let operands = format!(r#""={constraint}"(r) : "{constraint}"(a), "{constraint}"(b), "{constraint}"(c)"#);
    let snippets: Vec<_> = cases.iter().map(|(ptx, _)| format!("asm({ptx:?} : {operands})")).collect();
    for ((ptx, reference), results) in cases.iter().zip(emulator.table::<T, T>(&snippets, &rows)) {
        for (&[a, b, c], found) in rows.iter().zip(results) {
            assert!(found == reference(a, b, c), "{ptx} gives {found:#x} for {a:#x}, {b:#x}, {c:#x}");
        }
    }
}

fn from_bits(bit: impl Fn(u32) -> bool) -> u32 {
    (0..32).map(|place| u32::from(bit(place)) << place).sum()
}

/// `bfe`, a bit at a time, as the ISA defines it.
fn extract(a: u32, start: u32, len: u32, signed: bool) -> u32 {
    let sign = signed && len > 0 && a >> (start + len - 1).min(31) & 1 == 1;
    from_bits(|place| if place < len && start + place < 32 { a >> (start + place) & 1 == 1 } else { sign })
}

fn permute(a: u32, b: u32, selector: u32) -> u32 {
    let bytes = [a.to_le_bytes(), b.to_le_bytes()].concat();
    u32::from_le_bytes([0, 4, 8, 12].map(|shift| match selector as usize >> shift & 15 {
        choice @ ..8 => bytes[choice],
        choice => (bytes[choice - 8] as i8 >> 7) as u8,
    }))
}

#[test]
fn instructions_on_16_bits_match_rust() {
    check::<u16>(
        'h',
        |value| value as u16,
        &[
            ("mad.lo.s16 %0, %1, %2, %3;", |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
            ("mul.hi.s16 %0, %1, %2;", |a, b, _| ((i32::from(a as i16) * i32::from(b as i16)) >> 16) as u16),
            ("{ .reg .b16 t; add.u16 t, %1, %2; shr.u16 %0, t, 3; }", |a, b, _| a.wrapping_add(b) >> 3),
            ("shr.s16 %0, %1, 20;", |a, _, _| (a as i16 >> 15) as u16),
            ("min.s16 %0, %1, %2;", |a, b, _| (a as i16).min(b as i16) as u16),
            ("abs.s16 %0, %1;", |a, _, _| (a as i16).unsigned_abs()),
            ("cvt.s16.s8 %0, %1;", |a, _, _| a as i8 as u16),
            ("cvt.sat.u8.s16 %0, %1;", |a, _, _| (a as i16).clamp(0, 255) as u16),
        ],
    );
}

#[test]
fn instructions_on_32_bits_match_rust() {
    check::<u32>(
        'r',
        |value| value as u32,
        &[
            ("add.sat.s32 %0, %1, %2;", |a, b, _| (a as i32).saturating_add(b as i32) as u32),
            ("mul.hi.u32 %0, %1, %2;", |a, b, _| ((u64::from(a) * u64::from(b)) >> 32) as u32),
            ("mul.hi.s32 %0, %1, %2;", |a, b, _| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
            ("mul24.lo.u32 %0, %1, %2;", |a, b, _| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff)),
            ("div.s32 %0, %1, %2;", |a, b, _| if b == 0 { u32::MAX } else { (a as i32).wrapping_div(b as i32) as u32 }),
            ("rem.s32 %0, %1, %2;", |a, b, _| if b == 0 { u32::MAX } else { (a as i32).wrapping_rem(b as i32) as u32 }),
            ("sad.s32 %0, %1, %2, %3;", |a, b, c| (a as i32).abs_diff(b as i32).wrapping_add(c)),
            ("max.s32 %0, %1, %2;", |a, b, _| (a as i32).max(b as i32) as u32),
            ("min.u32 %0, %1, %2;", |a, b, _| a.min(b)),
            ("shl.b32 %0, %1, %2;", |a, b, _| a.unbounded_shl(b)),
            ("shr.u32 %0, %1, %2;", |a, b, _| a.unbounded_shr(b)),
            ("shr.s32 %0, %1, %2;", |a, b, _| (a as i32).unbounded_shr(b) as u32),
            ("shf.l.wrap.b32 %0, %1, %1, %2;", |a, b, _| a.rotate_left(b)),
            ("shf.r.clamp.b32 %0, %1, %2, %3;", |a, b, c| a.unbounded_shr(c) | b.unbounded_shl(32 - c.min(32))),
            ("popc.b32 %0, %1;", |a, _, _| a.count_ones()),
            ("clz.b32 %0, %1;", |a, _, _| a.leading_zeros()),
            ("brev.b32 %0, %1;", |a, _, _| a.reverse_bits()),
            ("bfind.u32 %0, %1;", |a, _, _| 31u32.wrapping_sub(a.leading_zeros())),
            ("bfind.s32 %0, %1;", |a, _, _| 31u32.wrapping_sub(a.leading_zeros().max(a.leading_ones()))),
            ("bfind.shiftamt.u32 %0, %1;", |a, _, _| if a == 0 { u32::MAX } else { a.leading_zeros() }),
            ("bfe.u32 %0, %1, %2, %3;", |a, b, c| extract(a, b & 255, c & 255, false)),
            ("bfe.s32 %0, %1, %2, %3;", |a, b, c| extract(a, b & 255, c & 255, true)),
            ("bfi.b32 %0, %1, %2, 28, 9;", |a, b, _| a << 28 | (b & 0x0fff_ffff)),
            ("prmt.b32 %0, %1, %2, %3;", permute),
            ("prmt.b32.f4e %0, %1, %2, %3;", |a, b, c| ((u64::from(b) << 32 | u64::from(a)) >> (c % 4 * 8)) as u32),
            ("lop3.b32 %0, %1, %2, %3, 0x1a;", |a, b, c| ((a & b) | c) ^ a),
            ("set.lt.u32.s32 %0, %1, %2;", |a, b, _| if (a as i32) < b as i32 { u32::MAX } else { 0 }),
            ("slct.u32.s32 %0, %1, %2, %3;", |a, b, c| if c as i32 >= 0 { a } else { b }),
            (
                "{ .reg .pred p, q; setp.ne.u32 p, %3, 0; setp.lo.and.u32 p|q, %1, %2, !p; selp.u32 %0, 1, 0, q; }",
                |a, b, c| u32::from(a >= b && c == 0),
            ),
            ("dp2a.hi.u32.s32 %0, %1, %2, %3;", |a, b, c| {
                let pairs = [a as u16, (a >> 16) as u16].into_iter().zip(b.to_le_bytes().into_iter().skip(2));
                c.wrapping_add_signed(pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum())
            }),
            ("dp4a.s32.u32 %0, %1, %2, %3;", |a, b, c| {
                let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
                c.wrapping_add_signed(pairs.map(|(a, b)| i32::from(a as i8) * i32::from(b)).sum())
            }),
        ],
    );
}

#[test]
fn instructions_on_64_bits_match_rust() {
    check::<u64>(
        'l',
        |value| value,
        &[
            ("mul.hi.u64 %0, %1, %2;", |a, b, _| ((u128::from(a) * u128::from(b)) >> 64) as u64),
            ("mul.hi.s64 %0, %1, %2;", |a, b, _| ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64),
            ("div.u64 %0, %1, %2;", |a, b, _| a.checked_div(b).unwrap_or(u64::MAX)),
            ("max.s64 %0, %1, %2;", |a, b, _| (a as i64).max(b as i64) as u64),
            ("brev.b64 %0, %1;", |a, _, _| a.reverse_bits()),
            ("bfe.s64 %0, %1, 60, 9;", |a, _, _| (a as i64 >> 60) as u64),
            ("cvt.sat.s32.s64 %0, %1;", |a, _, _| (a as i64).clamp(i32::MIN.into(), i32::MAX.into()) as u64),
            ("{ .reg .b32 l, h; mov.b64 {l, h}, %1; mad.wide.s32 %0, l, h, %2; }", |a, b, _| {
                b.wrapping_add_signed(i64::from(a as i32) * (a as i64 >> 32))
            }),
            ("{ .reg .b64 t; add.cc.u64 t, %1, %2; addc.u64 %0, %3, 0; }", |a, b, c| {
                c.wrapping_add(a.overflowing_add(b).1.into())
            }),
            ("{ .reg .b64 t; sub.cc.u64 t, %1, %2; subc.u64 %0, %3, 0; }", |a, b, c| c.wrapping_sub((a < b).into())),
            ("{ .reg .b64 t; mad.lo.cc.u64 t, %1, %2, %3; madc.hi.u64 %0, %1, %2, 0; }", |a, b, c| {
                ((u128::from(a) * u128::from(b) + u128::from(c)) >> 64) as u64
            }),
        ],
    );
}
