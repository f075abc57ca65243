//! The float functions. `intrinsics` has the rest that is known about each.

macro_rules! functions {
    ($($variant:ident $name:ident $arity:literal,)*) => {
        /// A float function whose arguments and result have one type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Math {
            $($variant),*
        }

        impl Math {
            pub const ALL: &[Math] = &[$(Math::$variant),*];

            /// Its name as a Rust method.
            pub fn name(self) -> &'static str {
                match self {
                    $(Math::$variant => stringify!($name)),*
                }
            }

            pub fn arity(self) -> usize {
                match self {
                    $(Math::$variant => $arity),*
                }
            }
        }
    };
}

functions! {
    Floor floor 1,
    Ceil ceil 1,
    Trunc trunc 1,
    Round round 1,
    RoundTiesEven round_ties_even 1,
    Copysign copysign 2,
    MulAdd mul_add 3,
    Rem rem 2,
    Sqrt sqrt 1,
    Cbrt cbrt 1,
    Hypot hypot 2,
    Powf powf 2,
    Exp exp 1,
    Exp2 exp2 1,
    ExpM1 exp_m1 1,
    Ln ln 1,
    Ln1p ln_1p 1,
    Log2 log2 1,
    Log10 log10 1,
    Sin sin 1,
    Cos cos 1,
    Tan tan 1,
    Asin asin 1,
    Acos acos 1,
    Atan atan 1,
    Atan2 atan2 2,
    Sinh sinh 1,
    Cosh cosh 1,
    Tanh tanh 1,
    Asinh asinh 1,
    Acosh acosh 1,
    Atanh atanh 1,
    Erf erf 1,
}
