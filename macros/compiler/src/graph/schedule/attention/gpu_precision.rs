//! Brings weights in `f32` to the tensor cores, which multiply only halves.
//!
//! A graph rounds only where it says so, so each weight becomes a high and a low half, and both are
//! multiplied. Those hold 22 bits in `f16` and 16 in `bf16`. A row is first scaled by a power of two that puts
//! its greatest weight so far near the top of the range of `f16`, and its sums follow each change of scale.

use std::f64::consts::LOG2_E;

use crate::graph::schedule::emit::{Emitter, native};
use crate::intrinsics::Math;
use crate::ir::{Compare, Format, Native, Ty, Unary, Value};

const MANTISSA_BITS: u32 = 23;
const BIAS: u32 = 127;
/// Rows of smaller weights are scaled as if they had one this large, so that each scale is a normal number.
pub(super) const LEAST_PEAK: f64 = 1e-30;

/// All of its values are `F32`s, apart from the headroom.
pub(super) struct Splitter {
    format: Format,
    /// The scaled weights are at most two to this power.
    headroom: Value,
    /// The least number whose two halves are both sure not to be zero.
    floor: Value,
}

/// `e` to a power, times two to the power of `lift`.
pub(super) fn quick_exp(e: &mut Emitter, power: Value, lift: Value) -> Value {
    let (ty, power, ratio) = (e.b.ty(power), e.cast(power, Ty::F32), e.b.float(Ty::F32, LOG2_E));
    let power = e.b.math(Math::MulAdd, &[power, ratio, lift]);
    let result = native(e, Native::Exp2, &[power], &[Ty::F32])[0];
    e.cast(result, ty)
}

/// Two to the power of `plus - minus`, which is within the normal range.
fn power_of_two(e: &mut Emitter, plus: Value, minus: Value) -> Value {
    let bits = e.eval((plus + BIAS - minus) << MANTISSA_BITS);
    e.b.bitcast(bits, Ty::F32)
}

/// The biased exponent of a number that is not negative.
fn exponent(e: &mut Emitter, number: Value) -> Value {
    let bits = e.b.bitcast(number, Ty::U32);
    e.eval(bits >> MANTISSA_BITS)
}

impl Splitter {
    pub fn new(e: &mut Emitter, format: Format) -> Splitter {
        // The format may be a parameter. `bf16` needs no lift, and its values leave little room for one.
        let large = e.b.float(format.ty(), 1e6);
        let large = e.b.round(format, large);
        let has_range = e.b.unary(Unary::IsFinite, large);
        let [wide, narrow] =
            [(3, 1e-30), (14, 2f64.powi(-16))].map(|(bits, floor)| (e.b.u32(bits), e.b.float(Ty::F32, floor)));
        let (headroom, floor) = (e.select(has_range, wide.0, narrow.0), e.select(has_range, wide.1, narrow.1));
        Splitter { format, headroom, floor }
    }

    /// For [`quick_exp`], to scale a softmax's weights.
    pub fn lift(&self, e: &mut Emitter) -> Value {
        e.cast(self.headroom, Ty::F32)
    }

    /// The factor that undoes [`Splitter::lift`].
    pub fn unlift(&self, e: &mut Emitter) -> Value {
        let zero = e.b.u32(0);
        power_of_two(e, zero, self.headroom)
    }

    /// The scale for other weights whose greatest magnitude is `peak`, and its reciprocal.
    pub fn scales(&self, e: &mut Emitter, peak: Value) -> [Value; 2] {
        let (wanted, found) = (e.eval(self.headroom + (BIAS - 1)), exponent(e, peak));
        [power_of_two(e, wanted, found), power_of_two(e, found, wanted)]
    }

    /// The factor for a row's sums when that magnitude has risen. It is never zero, so an infinity stays one.
    pub fn rescale(&self, e: &mut Emitter, earlier: Value, peak: Value) -> Value {
        let (from, to, zero) = (exponent(e, earlier), exponent(e, peak), e.b.u32(0));
        let rise = e.eval((to - from).at_most(BIAS - 1));
        power_of_two(e, zero, rise)
    }

    /// The high and the low halves of two scaled weights, each as a lane's part of a fragment.
    ///
    /// A low half may be zero or have the other sign, and then an infinite value gives NaN. With care, which is
    /// slower and costs a few bits, both halves have their weight's sign and are zero only if it is.
    pub fn split(&self, e: &mut Emitter, mut weights: [Value; 2], with_care: bool) -> [Value; 2] {
        let mut rough = weights;
        if with_care {
            let (zero, most) = (e.b.float(Ty::F32, 0.0), e.b.float(Ty::F32, 127.0 / 128.0));
            weights = weights.map(|weight| {
                let size = e.b.unary(Unary::Abs, weight);
                let (is_small, is_some) = (e.eval(size.below(self.floor)), e.b.compare(Compare::Ne, weight, zero));
                let (is_raised, raised) = (e.eval(is_small & is_some), e.b.math(Math::Copysign, &[self.floor, weight]));
                e.select(is_raised, raised, weight)
            });
            rough = weights.map(|weight| e.eval(weight * most));
        }
        let high = native(e, Native::Pack(self.format), &rough, &[Ty::U32])[0];
        let taken = native(e, Native::Unpack(self.format), &[high], &[Ty::F32; 2]);
        let rest = [0, 1].map(|at| {
            let rest = e.eval(weights[at] - taken[at]);
            let is_finite = if with_care { e.b.unary(Unary::IsFinite, weights[at]) } else { e.b.bool(true) };
            e.select(is_finite, rest, weights[at])
        });
        [high, native(e, Native::Pack(self.format), &rest, &[Ty::U32])[0]]
    }
}
