//! The portable bodies as rustc compiles them, with nothing fused. A failure here lies in a body,
//! and not in a back end.

use super::Mismatches;
use super::reference::{arguments, measure};

macro_rules! bodies {
    ($($module:ident),*) => {$(
        #[allow(clippy::approx_constant, reason = "a body can name no constant of `std`")]
        #[allow(clippy::unnecessary_cast, reason = "the other width needs the cast")]
        mod $module {
            use super::*;

            bodies!(@include $module, exact, exponential, logarithm, trigonometry);

            #[test]
            fn the_bodies_keep_their_bounds() {
                let (x, y) = arguments::<Real>();
                let mut mismatches = Mismatches::default();
                let mut check = |function: &str, body: &dyn Fn(Real, Real) -> Real| {
                    let results = x.iter().zip(&y).map(|(&x, &y)| body(x, y));
                    measure("rustc", false, function, (&x, &y), results, &mut mismatches);
                };
                bodies!(@unary check: floor ceil trunc round round_ties_even cbrt exp exp2 exp_m1 ln ln_1p log2 log10);
                bodies!(@unary check: sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf);
                check("copysign", &copysign);
                check("%", &rem);
                check("hypot", &hypot);
                check("powf", &powf);
                check("atan2", &atan2);
                mismatches.assert_none();
            }
        }
    )*};
    (@include $($file:ident),*) => {$(
        include!(concat!("../../../macros/compiler/src/intrinsics/portable/bodies/", stringify!($file), ".rs"));
    )*};
    (@unary $check:ident: $($body:ident)*) => {$(
        $check(stringify!($body), &|x, _| $body(x));
    )*};
}

bodies!(single, double);
