//! The lanes that are running, in types that say what the compiler knew about them.
//!
//! An access has a path for full vectors and others for masks. A path that a type rules out never reaches LLVM, which
//! would otherwise inline it at each access before it found it dead.

use kernova_macros::inline_in_release;

use super::simd::{Mask, Simd};

/// At least one lane is active.
pub trait Active<S: Simd>: Copy {
    const IS_ALL: bool = false;
    const IS_PREFIX: bool = false;

    fn mask(self) -> S::Mask;
}

#[derive(Clone, Copy)]
pub struct All;

/// The first lanes, as at the end of a row. They are seldom all, so that case has no path of its own.
#[derive(Clone, Copy)]
pub struct Prefix<M>(pub M);

/// Any of the lanes, or all.
#[derive(Clone, Copy)]
pub struct Masked<M>(pub M);

#[inline_in_release]
impl<S: Simd> Active<S> for All {
    const IS_ALL: bool = true;

    fn mask(self) -> S::Mask {
        Mask::ALL
    }
}

#[inline_in_release]
impl<S: Simd> Active<S> for Prefix<S::Mask> {
    const IS_PREFIX: bool = true;

    fn mask(self) -> S::Mask {
        self.0
    }
}

#[inline_in_release]
impl<S: Simd> Active<S> for Masked<S::Mask> {
    fn mask(self) -> S::Mask {
        self.0
    }
}

/// Whether every lane of `$active`, of type `$A`, is active. rustc prunes a branch only on a constant that stands in it.
macro_rules! is_all {
    ($A:ty, $active:expr) => {
        (const { <$A>::IS_ALL } || (const { !<$A>::IS_PREFIX } && super::simd::Mask::all($active.mask())))
    };
}
pub(super) use is_all;
