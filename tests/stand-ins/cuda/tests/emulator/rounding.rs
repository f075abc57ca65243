//! The emulator's software arithmetic against the host's, without a driver in between.

#[allow(dead_code)]
#[path = "../../src/rounding.rs"]
mod software;

use software::{Format, Rounding};

use crate::harness::noise;

#[test]
fn rounding_to_nearest_matches_the_host_at_every_magnitude() {
    let mut next = noise();
    for round in 0..50_000 {
        let [a, b, far] = [0; 3].map(|_| f64::from_bits(next() >> (round % 3 * 5) | next() << 63));
        // An addend close to the product cancels most of its digits.
        let c = if round % 2 == 0 { far } else { -f64::from_bits((a * b).to_bits() ^ (next() >> (round % 64))) };
        let (format, nearest) = (Format::F64, Rounding::NearestEven);
        let found =
            [format.multiply_add(a, b, c, nearest), format.divide(a, b, nearest), format.square_root(a, nearest)];
        assert_eq!(found, [a.mul_add(b, c), a / b, a.sqrt()].map(|x| format.round(x, nearest)), "{a:e} {b:e} {c:e}");
        let integer = next() >> (round % 64);
        assert_eq!(Format::F32.round_integer(integer.into(), nearest), u64::from((integer as f32).to_bits()));
    }
}

#[test]
fn directed_rounding_follows_the_sign_of_the_residual() {
    let mut next = noise();
    for _ in 0..20_000 {
        let [a, b] = [0; 2].map(|_| next() as i64 as f64 * 2f64.powi(next() as i32 % 50));
        let (sum, product, quotient, root) = (a + b, a * b, a / b, a.abs().sqrt());
        // Each of these residuals is exact.
        let residuals = [
            (sum, (a - (sum - (sum - a))) + (b - (sum - a))),
            (product, a.mul_add(b, -product)),
            (quotient, (-quotient).mul_add(b, a) * b.signum()),
            (root, (-root).mul_add(root, a.abs())),
        ];
        for rounding in [Rounding::Down, Rounding::Up, Rounding::Zero] {
            let format = Format::F64;
            let found = [
                format.multiply_add(a, 1.0, b, rounding),
                format.multiply(a, b, rounding),
                format.divide(a, b, rounding),
                format.square_root(a.abs(), rounding),
            ];
            let wanted = residuals.map(|(nearest, residual)| {
                match rounding == Rounding::Up || (rounding == Rounding::Zero && nearest < 0.0) {
                    true if residual > 0.0 => nearest.next_up(),
                    false if residual < 0.0 => nearest.next_down(),
                    _ => nearest,
                }
            });
            assert_eq!(found.map(f64::from_bits), wanted, "{a:e} {b:e} {rounding:?}");
        }
    }
}
