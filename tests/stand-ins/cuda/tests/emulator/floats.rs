//! Rounding, conversions and half precision, against Rust and the `half` crate.

use half::{bf16, f16};

use crate::harness::{noise, open};

/// Code that sets `r` from the floats `a`, `b` and `c`, and the bits that it should give.
type Case = (&'static str, fn(f32, f32, f32) -> u64);

fn check(cases: &[Case]) {
    let Some(emulator) = open() else { return };
    let edges =
        [0.0, -0.0, 0.5, 1.5, -2.5, 1e-40, 3e-8, 65519.0, 65520.0, 3e9, -1e19, f32::MAX, f32::INFINITY, f32::NAN];
    let mut rows: Vec<_> = edges.iter().flat_map(|&a| edges.map(|b| [a, b, -a])).collect();
    let mut next = noise();
    rows.extend((0..1000).map(|_| [0; 3].map(|_| f32::from_bits(next() as u32))));
    rows.extend((0..1000).map(|_| [0; 3].map(|_| next() as i32 as f32 / 2f32.powi(next() as i32 & 63))));
    // Each case is PTX that leaves its result in the 16-, 32- or 64-bit register `h`, `w` or `%0`.
    let snippets = cases.iter().map(|(ptx, _)| {
        let widen = [(" h,", "cvt.u64.u16 %0, h;"), (" w,", "cvt.u64.u32 %0, w;")];
        let widen = widen.iter().find(|(register, _)| ptx.contains(register)).map_or("", |(_, code)| code);
        let ptx = format!("{{ .reg .b16 h, h<3>; .reg .b32 w, w<3>; {ptx} {widen} }}");
        format!(r#"asm({ptx:?} : "=l"(r) : "f"(a), "f"(b), "f"(c))"#)
    });
    for ((ptx, reference), results) in cases.iter().zip(emulator.table::<f32, u64>(&Vec::from_iter(snippets), &rows)) {
        for (&[a, b, c], found) in rows.iter().zip(results) {
            assert_eq!(found, reference(a, b, c), "{ptx} of {a:e}, {b:e}, {c:e}");
        }
    }
}

fn single(x: f32) -> u64 {
    if x.is_nan() { 0x7fff_ffff } else { x.to_bits().into() }
}

fn half(x: f32) -> u64 {
    if x.is_nan() { 0x7fff } else { f16::from_f32(x).to_bits().into() }
}

fn brain(x: f32) -> u64 {
    if x.is_nan() { 0x7fff } else { bf16::from_f32(x).to_bits().into() }
}

fn through_half(x: f32) -> f32 {
    f16::from_f32(x).to_f32()
}

fn flushed(x: f32) -> f32 {
    if x.is_subnormal() { 0f32.copysign(x) } else { x }
}

/// The largest `f32` that is not above `x`.
fn below(x: f64) -> f32 {
    if f64::from(x as f32) > x { (x as f32).next_down() } else { x as f32 }
}

#[test]
fn conversions_round_and_saturate() {
    check(&[
        ("cvt.rzi.s32.f32 w, %1;", |a, _, _| u64::from(a as i32 as u32)),
        ("cvt.rni.u32.f32 w, %1;", |a, _, _| u64::from(a.round_ties_even() as u32)),
        ("cvt.rmi.s16.f32 h, %1;", |a, _, _| u64::from(a.floor() as i16 as u16)),
        ("cvt.rpi.s64.f32 %0, %1;", |a, _, _| if a.is_nan() { 1 << 63 } else { a.ceil() as i64 as u64 }),
        ("cvt.sat.f32.f32 w, %1;", |a, _, _| single(if a > 0.0 { a.min(1.0) } else { 0.0 })),
        ("mov.b32 w0, %1; cvt.rn.f32.s32 w, w0;", |a, _, _| single(a.to_bits() as i32 as f32)),
        ("mov.b32 w0, %1; cvt.rz.f32.u32 w, w0;", |a, _, _| single(below(a.to_bits().into()))),
        ("cvt.rn.f16.f32 h, %1;", |a, _, _| half(a)),
        ("cvt.rn.bf16.f32 h, %1;", |a, _, _| brain(a)),
        ("cvt.rz.bf16.f32 h, %1;", |a, _, _| single(a) >> 16),
        ("cvt.rn.satfinite.f16.f32 h, %1;", |a, _, _| half(a.clamp(-65504.0, 65504.0))),
        ("cvt.rn.relu.f16.f32 h, %1;", |a, _, _| half(if a <= 0.0 { 0.0 } else { a })),
        ("cvt.rn.f16x2.f32 w, %1, %2;", |a, b, _| half(a) << 16 | half(b)),
        ("cvt.rn.bf16x2.f32 w, %1, %2;", |a, b, _| brain(a) << 16 | brain(b)),
        ("cvt.rn.f16.f32 h0, %1; cvt.f32.f16 w, h0;", |a, _, _| single(through_half(a))),
    ]);
}

#[test]
fn arithmetic_obeys_its_modifiers() {
    check(&[
        ("mul.rm.f32 w, %1, %2;", |a, b, _| single(below(f64::from(a) * f64::from(b)))),
        ("mul.rp.f32 w, %1, %2;", |a, b, _| single(-below(-f64::from(a) * f64::from(b)))),
        ("div.rm.f32 w, %1, %2;", |a, b, _| single(below(f64::from(a) / f64::from(b)))),
        ("fma.rn.ftz.f32 w, %1, %2, %3;", |a, b, c| single(flushed(flushed(a).mul_add(flushed(b), flushed(c))))),
        ("max.NaN.f32 w, %1, %2;", |a, b, _| {
            single(if a.is_nan() || b.is_nan() { f32::NAN } else { std::cmp::max_by(a, b, f32::total_cmp) })
        }),
        ("set.geu.f32.f32 w, %1, %2;", |a, b, _| single(if a < b { 0.0 } else { 1.0 })),
        ("cvt.rn.f16.f32 h0, %1; cvt.rn.f16.f32 h1, %2; mul.f16 h, h0, h1;", |a, b, _| {
            half(through_half(a) * through_half(b))
        }),
        ("cvt.rn.f16x2.f32 w0, %1, %2; cvt.rn.f16x2.f32 w1, %2, %3; sub.f16x2 w, w0, w1;", |a, b, c| {
            half(through_half(a) - through_half(b)) << 16 | half(through_half(b) - through_half(c))
        }),
    ]);
}
