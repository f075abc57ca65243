//! What lets rustc confirm that a name in a kernel means what the macros took it for.

use std::cmp::Ordering;

use half::{bf16, f16};

#[diagnostic::on_unimplemented(
    message = "in a kernel this name means `{Known}`, but here it means something else",
    label = "this is `{Self}`; give it another name"
)]
pub trait Is<Known: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Is<T> for T {}

pub const fn same_type<Found: Is<Known> + ?Sized, Known: ?Sized>() {}

/// As a pair they get this message, and not that of mismatched arguments.
pub const fn same_function(_: impl Same) {}

#[diagnostic::on_unimplemented(
    message = "in a kernel this name means the function of Kernova or `std`, but here it means another",
    label = "rename that function, or import it under another name"
)]
pub trait Same: Copy {}

#[diagnostic::do_not_recommend]
impl<T: Copy> Same for (T, T) {}

pub const fn same_constant<T: Unpadded>((found, known): (T, T)) {
    let mut at = 0;
    while at < size_of::<T>() {
        // SAFETY: the type has no padding.
        let same = unsafe { *(&raw const found).cast::<u8>().add(at) == *(&raw const known).cast::<u8>().add(at) };
        assert!(same, "in a kernel this name means the constant of `std`, but here it has another value; rename it");
        at += 1;
    }
}

/// # Safety
///
/// All the bytes of a value are initialised.
pub unsafe trait Unpadded: Copy {}

macro_rules! unpadded {
    ($($ty:ty),*) => {$(
        // SAFETY: it is one number, or one tag.
        unsafe impl Unpadded for $ty {}
    )*};
}

unpadded!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f16, bf16, f32, f64, Option<()>, Ordering);

/// What the blanket method of a probe returns.
pub struct OfStd;

/// Takes what a name of a type means, and the function of a probe's trait, which it is unless the type has its own.
pub const fn no_inherent(_: impl NotInherent) {}

#[diagnostic::on_unimplemented(
    message = "this is an item of an `impl` that kernels cannot see, and it hides the trait's",
    label = "move that `impl` into the `#[kernel] mod` of its type"
)]
pub trait NotInherent: Copy {}

#[diagnostic::do_not_recommend]
impl<T: Copy> NotInherent for (T, T) {}
