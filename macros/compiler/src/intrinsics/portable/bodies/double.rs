// What the bodies need to know about `f64`.
//
// Each series is the polynomial with the least greatest error in the function's result, on the range
// that its comment gives, as `tools/fit_series.py` finds it.

type Real = f64;
type Bits = u64;
type Signed = i64;

const WORD_BITS: u32 = 64;
const WORD_BITS_LESS_2: u32 = 62;
const HALF_WORD_BITS: u32 = 32;
const FRACTION_BITS: u32 = 52;
const HALF_WORD: Bits = 0x0000_0000_FFFF_FFFF;
const SIGN: Bits = 0x8000_0000_0000_0000;
const FRACTION: Bits = 0x000F_FFFF_FFFF_FFFF;
const HEAD: Bits = 0xFFFF_FFFF_F800_0000;
const FENCE: Bits = 0xFFFF_FFFF_FFFF_FFFE;
const LEAST_NORMAL_BITS: Bits = 0x0010_0000_0000_0000;
const SQRT_HALF_BITS: Bits = 0x3FE6_A09E_667F_3BCD;
const INFINITY_BITS: Bits = 0x7FF0_0000_0000_0000;
const NORMAL_COUNT: Bits = 0x7FE0_0000_0000_0000;
const LEAST_EXPONENT: Real = -1074.0;
const GREATEST_EXPONENT: Real = 1023.0;
const LEAST_WHOLE: Real = 4503599627370496.0;
const BELOW_HALF: Real = 0.49999999999999994;

/// Adding it rounds to an integer, which is then in the low bits.
const SHIFTER: Real = 6755399441055744.0;
/// The same, plus the exponent's bias.
const BIASED_SHIFTER: Real = 6755399441056767.0;
/// Adding it rounds to a multiple of 2^-11.
const COARSE_SHIFTER: Real = 3298534883328.0;

/// Between these two, a square is finite and its last bit is normal. The scales are powers of two
/// that bring other numbers there.
const SQUARE_MIN: Real = 1e-140;
const SQUARE_MAX: Real = 1e150;
const SCALE_UP: Real = 4.149515568880993e180;
const SCALE_DOWN: Real = 2.409919865102884e-181;
/// A quotient of about this many bits times half a significand is exact.
const REM_STEP: Real = 23.0;

/// The results are normal between these limits.
const EXP_MIN: Real = -708.3964185322641;
const EXP_MAX: Real = 709.782712893384;
const EXP2_MIN: Real = -1022.0;
const EXP2_MAX: Real = 1024.0;
/// Past these, the result no longer changes.
const HALF_EXP_CAP: Real = 710.5;
const POWER_MAX: Real = 1200.0;
const ERF_MAX: Real = 6.0;

const THIRD: Real = 0.3333333333333333;
const PI: Real = 3.141592653589793;
const FRAC_PI_2: Real = 1.5707963267948966;
const FRAC_2_PI: Real = 0.6366197723675814;
const LN_2: Real = 0.6931471805599453;
const LOG2_E: Real = 1.4426950408889634;
const LOG10_E: Real = 0.4342944819032518;
const TWO_LOG2_E: Real = 2.8853900817779268;
const TWO_THIRDS_LOG2_E: Real = 0.9617966939259756;

/// Each head is short enough for its products to be exact, and the tail makes up the rest.
const LN_2_HEAD: Real = 0.6931471805601177;
const LN_2_TAIL: Real = -1.7239444525614835e-13;
const LOG10_2_HEAD: Real = 0.30102999566383914;
const LOG10_2_TAIL: Real = 1.42050232272661e-13;
const TWO_THIRDS_LOG2_E_HEAD: Real = 0.9617967009544373;
const TWO_THIRDS_LOG2_E_TAIL: Real = -7.028461650952758e-9;
const COARSE_LN_2: Real = 0.693115234375;

/// π/2 in four parts. The first three have exact products for angles up to `QUARTER_MAX`.
const QUARTER_1: Real = 1.5707963267341256;
const QUARTER_2: Real = 6.077100506303966e-11;
const QUARTER_3: Real = 2.0222662487111665e-21;
const QUARTER_4: Real = 8.4784276603689e-32;
const QUARTER_MAX: Real = 1600000.0;
/// 2^-64, and π/2 times that.
const WORD_UNIT: Real = 5.421010862427522e-20;
const QUARTER_UNIT: Real = 8.515303950216386e-20;
/// The exponent field less this is the first bit of `two_over_pi` that matters.
const WINDOW_BIAS: u32 = 1013;

/// Four words of the fraction 2/π, which has one word of zeros in front.
fn two_over_pi(first: usize) -> (Bits, Bits, Bits, Bits) {
    let words: [Bits; 20] = [
        0,
        0xA2F9_836E_4E44_1529,
        0xFC27_57D1_F534_DDC0,
        0xDB62_9599_3C43_9041,
        0xFE51_63AB_DEBB_C561,
        0xB724_6E3A_424D_D2E0,
        0x0649_2EEA_09D1_921C,
        0xFE1D_EB1C_B129_A73E,
        0xE882_35F5_2EBB_4484,
        0xE99C_7026_B45F_7E41,
        0x3991_D639_8353_39F4,
        0x9C84_5F8B_BDF9_283B,
        0x1FF8_97FF_DE05_980F,
        0xEF2F_118B_5A0A_6D1F,
        0x6D36_7ECF_27CB_09B7,
        0x4F46_3F66_9E5F_EA2D,
        0x7527_BAC7_EBE5_F17B,
        0x3D07_39F7_8A52_92EA,
        0x6BFB_5FB1_1F8D_5D08,
        0x5603_3046_FC7B_6BAB,
    ];
    (words[first], words[first + 1], words[first + 2], words[first + 3])
}

/// For `m` between √½ and √2.
fn ln_near_one(m: Real) -> Real {
    let f = fence(m - 1.0);
    // ln(m) = 2 atanh(s), and 2s = f - sf.
    let s = f / (f + 2.0);
    let z = s * s;
    f - s * (f - 2.0 * z * atanh_series(z))
}

/// `(e^r - 1) / r`, for `|r| ≤ ln(2) / 2`.
fn exp_series(r: Real) -> Real {
    let p =
        ((2.5001242745110202e-8 * r + 2.7630207471970183e-7) * r + 2.755757758282669e-6) * r + 2.4801493219273425e-5;
    let p = ((p * r + 0.0001984126952598676) * r + 0.0013888888943571604) * r + 0.00833333333347758;
    let p = ((p * r + 0.04166666666652947) * r + 0.16666666666666463) * r + 0.5000000000000011;
    p * r + 1.0
}

/// `(e^r - 1 - r) / r²`, for `|r| ≤ ln(2) / 2`.
fn exp_m1_series(r: Real) -> Real {
    let p =
        ((2.0892238515360065e-9 * r + 2.5108627077725514e-8) * r + 2.755733285226689e-7) * r + 2.7557245309993015e-6;
    let p = ((p * r + 2.4801587278272377e-5) * r + 0.000198412698852289) * r + 0.00138888888888925;
    let p = ((p * r + 0.00833333333332181) * r + 0.041666666666666685) * r + 0.16666666666666677;
    p * r + 0.5
}

/// `(2^r - 1) / r`, for `|r| ≤ ½`, to be added to one.
fn exp2_series(r: Real) -> Real {
    let p =
        ((4.4389231502589306e-10 * r + 7.073233714503145e-9) * r + 1.0178159627518128e-7) * r + 1.3215438831577328e-6;
    let p = ((p * r + 1.5252733635018651e-5) * r + 0.00015403530449045082) * r + 0.0013333558146545195;
    let p = ((p * r + 0.009618129107601599) * r + 0.05550410866482173) * r + 0.24022650695910108;
    p * r + 0.6931471805599453
}

/// `(2^r - 1) / r`, for `|r| ≤ ½`, to stand alone.
fn exp2_m1_series(r: Real) -> Real {
    let p =
        ((4.467219085723954e-10 * r + 7.070663838110846e-9) * r + 1.0177951331344196e-7) * r + 1.3215453659644047e-6;
    let p = ((p * r + 1.525273418362797e-5) * r + 0.00015403530420376443) * r + 0.0013333558145942614;
    let p = ((p * r + 0.009618129107622183) * r + 0.05550410866482399) * r + 0.2402265069591007;
    p * r + 0.6931471805599453
}

/// `(2^r - 1) / r - COARSE_LN_2`, for `|r| ≤ ½`.
fn exp2_tail_series(r: Real) -> Real {
    let p =
        ((2.5326750647931853e-11 * r + 4.456734633051546e-10) * r + 7.055193690091433e-9) * r + 1.0178050880336704e-7;
    let p = ((p * r + 1.3215485998587694e-6) * r + 1.5252733856721463e-5) * r + 0.00015403530394373892;
    let p = ((p * r + 0.0013333558146390475) * r + 0.009618129107627937) * r + 0.055504108664821694;
    (p * r + 0.24022650695910072) * r + 3.194618494530853e-5
}

/// `log2(1 - erf(a)) / a`, up to `ERF_MAX`.
fn erf_series(a: Real) -> Real {
    let p =
        ((-8.63098543801262e-15 * a + 3.6362005648139287e-13) * a - 6.868837690969068e-12) * a + 7.572711104411946e-11;
    let p = ((p * a - 5.2070311141786e-10) * a + 2.0452613261900305e-9) * a - 9.987078792805169e-10;
    let p = ((p * a - 4.42612171115316e-8) * a + 3.30174410294163e-7) * a - 1.3840711024617655e-6;
    let p = ((p * a + 3.7370734770572065e-6) * a - 5.419540796484653e-6) * a - 3.77490253830968e-6;
    let p = ((p * a + 4.2117686199420646e-5) * a - 9.264741792969912e-5) * a - 3.748821144154189e-5;
    let p = ((p * a + 0.0008514147322925015) * a - 0.002447117218988741) * a + 0.0003018052954320665;
    let p = ((p * a + 0.0275965155421625) * a - 0.14826952511887112) * a - 0.9184481885266376;
    p * a - 1.6279070286111148
}

/// `(sinh(s) - s) / s³`, for `z = s² ≤ 1`.
fn sinh_series(z: Real) -> Real {
    let p =
        ((7.776565904625147e-13 * z + 1.6056660043047978e-10) * z + 2.5052130990697405e-8) * z + 2.7557319106787665e-6;
    ((p * z + 0.0001984126984159337) * z + 0.008333333333332912) * z + 0.16666666666666669
}

/// `(atanh(s) - s) / s³`, for `z = s² ≤ 0.0295`.
fn atanh_series(z: Real) -> Real {
    let p = ((0.06617881032304418 * z + 0.06626023279230821) * z + 0.07693496493454867) * z + 0.0909088913563506;
    let p = ((p * z + 0.1111111130392644) * z + 0.14285714284703346) * z + 0.20000000000002466;
    p * z + 0.3333333333333333
}

/// `(3 atanh(s) - 3s - s³) / s⁵`, for `z = s² ≤ 0.0295`.
fn atanh_tail_series(z: Real) -> Real {
    let p = ((0.19796445146489747 * z + 0.1988502151595189) * z + 0.23080144570494363) * z + 0.27272676369842663;
    ((p * z + 0.33333333781889685) * z + 0.42857142855138464) * z + 0.6000000000000341
}

/// `(sin(s) - s) / s³`, for `z = s² ≤ (π/4)²`.
fn sin_series(z: Real) -> Real {
    let p =
        ((1.589542913467456e-10 * z - 2.505073429923266e-8) * z + 2.7557313537885096e-6) * z - 0.00019841269829356763;
    (p * z + 0.008333333333321839) * z - 0.1666666666666663
}

/// `(cos(s) - 1) / s²`, for `z = s² ≤ (π/4)²`.
fn cos_series(z: Real) -> Real {
    let p =
        ((-1.135734006812315e-11 * z + 2.087567814230534e-9) * z - 2.7557314015479816e-7) * z + 2.4801587288296335e-5;
    ((p * z - 0.0013888888888872186) * z + 0.04166666666666659) * z - 0.5
}

/// `(asin(s) - s) / s³`, for `z = s² ≤ ¼`.
fn asin_series(z: Real) -> Real {
    let p = ((0.03191577767474701 * z - 0.016229352625148005) * z + 0.01953150081733413) * z + 0.006526800026103816;
    let p = ((p * z + 0.012169481036153952) * z + 0.01388519496979664) * z + 0.01735970878013125;
    let p = ((p * z + 0.0223717577926042) * z + 0.030381959147166102) * z + 0.04464285682810245;
    (p * z + 0.07500000000337242) * z + 0.16666666666665408
}

/// `(atan(s) - s) / s³`, for `z = s² ≤ 1`.
fn atan_series(z: Real) -> Real {
    let p =
        ((1.3230611906043544e-5 * z - 0.00015221719675679918) * z + 0.0008315872693334408) * z - 0.002885686932037686;
    let p = ((p * z + 0.007198033014927823) * z - 0.013902780110432994) * z + 0.021987282727355513;
    let p = ((p * z - 0.029905904195415292) * z + 0.03664325170937859) * z - 0.04219247698557333;
    let p = ((p * z + 0.047223497792758466) * z - 0.05253527150498004) * z + 0.05880529879621369;
    let p = ((p * z - 0.06666404433296128) * z + 0.07692279889850503) * z - 0.09090907007851037;
    let p = ((p * z + 0.1111111100734313) * z - 0.14285714282588058) * z + 0.19999999999951748;
    p * z - 0.3333333333333307
}
