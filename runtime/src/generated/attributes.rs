//! Evaluates the values of `threads`, `groups` and `group_size`. Arithmetic that would panic on bad
//! arguments gives an error instead.

use super::constant::{Scalar, read};
use crate::__private::invalid;
use crate::{Error, Result};

/// One number, or an array of up to three.
///
/// # Safety
///
/// The type is `RANK` consecutive `Number`s.
#[diagnostic::on_unimplemented(
    message = "a grid or group size is one integer, or an array of two or three, not `{Self}`"
)]
pub unsafe trait Axes: Copy {
    type Number: Scalar;
    const RANK: usize;
}

macro_rules! axes {
    ($($ty:ty)*) => {$(
        axes!(@ $ty, $ty, 1);
        axes!(@ [$ty; 1], $ty, 1);
        axes!(@ [$ty; 2], $ty, 2);
        axes!(@ [$ty; 3], $ty, 3);
    )*};
    (@ $ty:ty, $number:ty, $rank:literal) => {
        // SAFETY: the type is the number, or an array of that many.
        #[diagnostic::do_not_recommend]
        unsafe impl Axes for $ty {
            type Number = $number;
            const RANK: usize = $rank;
        }
    };
}

axes!(usize u32 i32 u64 i64);

#[inline]
const fn axis<A: Axes>(axes: A, axis: usize) -> i128 {
    if axis >= A::RANK {
        return 1;
    }
    // SAFETY: `Axes` promises `RANK` numbers.
    read(unsafe { (&raw const axes).cast::<A::Number>().add(axis).read() })
}

/// One axis of a `group_size`.
pub const fn group_axis<A: Axes>(size: A, along: usize) -> u64 {
    let threads = axis(size, along);
    assert!(threads >= 1, "`group_size` must be at least 1 along each axis");
    assert!(threads <= u32::MAX as i128, "`group_size` is larger than any device allows");
    threads as u64
}

/// The attribute that is being evaluated.
#[derive(Clone, Copy)]
pub struct Attribute {
    pub kernel: &'static str,
    pub name: &'static str,
}

impl Attribute {
    #[inline]
    pub fn grid(self, value: impl Axes) -> Result<[usize; 3]> {
        let along = |index| {
            let count = axis(value, index);
            usize::try_from(count).map_err(|_| self.error(format_args!("is {count}, which is not a count")))
        };
        Ok([along(0)?, along(1)?, along(2)?])
    }

    /// The result of a checked operation, which is written as `text`.
    #[inline]
    pub fn checked<T>(self, result: Option<T>, text: &str, trouble: &str) -> Result<T> {
        result.ok_or_else(|| self.error(format_args!("cannot be computed, because `{text}` {trouble}")))
    }

    #[cold]
    fn error(self, reason: std::fmt::Arguments<'_>) -> Error {
        invalid(self.kernel, format!("`{}` {reason}", self.name))
    }
}

/// Operators that give `None` where Rust's would panic.
pub trait Arithmetic: Sized {
    fn add(self, other: Self) -> Option<Self>;
    fn sub(self, other: Self) -> Option<Self>;
    fn mul(self, other: Self) -> Option<Self>;
    fn div(self, other: Self) -> Option<Self>;
    fn rem(self, other: Self) -> Option<Self>;
}

macro_rules! arithmetic {
    (@ $ty:ty: |$a:ident, $b:ident| $($name:ident $result:expr,)*) => {
        impl Arithmetic for $ty {$(
            #[inline]
            fn $name(self, other: Self) -> Option<Self> {
                let ($a, $b) = (self, other);
                $result
            }
        )*}
    };
    ($($integer:ty)*, $($float:ty)*) => {
        $(arithmetic!(@ $integer: |a, b|
            add a.checked_add(b), sub a.checked_sub(b), mul a.checked_mul(b), div a.checked_div(b), rem a.checked_rem(b),);)*
        $(arithmetic!(@ $float: |a, b| add Some(a + b), sub Some(a - b), mul Some(a * b), div Some(a / b), rem Some(a % b),);)*
    };
}

arithmetic!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize u128 i128, f32 f64);
