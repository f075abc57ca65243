//! The traits through which an item publishes what only rustc knows about it.
//!
//! Each takes a marker type of the publishing crate, which satisfies the orphan rule. Readers write
//! `_` for it, and so need no path to the item.

use std::any::TypeId;
use std::marker::PhantomData;

use crate::__private::invalid;
use crate::Result;
use crate::descriptor::Kernel;

/// Stands for one instance of the item with this id.
pub struct Key<const ID: u64, Generics>(PhantomData<Generics>);

#[diagnostic::on_unimplemented(
    message = "this uses a function or type that is not marked `#[kernel]`, or that leads back here",
    label = "kernels can use only marked items, and those that use each other must be in one `#[kernel] mod`",
    note = "add `#[kernel]` to the item named in the \"cannot find macro\" error, or move it into a `#[kernel] mod`",
    note = "import glam's types from `kernova::glam`; in place of another crate's type, use a marked one of your own"
)]
pub trait Linked<Marker> {
    fn identity() -> TypeId;
    /// Fails if a path that the item names led rustc and the macros to different items.
    fn check() -> Result<()>;
}

/// Names a struct or an enum where its path is not known.
pub trait Named<Marker> {
    type Is;
}

pub trait Consts<Marker> {
    const VALUES: &'static [u64];
    const TABLES: &'static [&'static [u64]];
}

pub trait GenericConsts<Marker> {
    const VALUES: &'static [u64];
}

pub trait Kernels<Marker> {
    const KERNELS: &'static [&'static Kernel];
    const PLAN: &'static str;
}

/// The body of a launcher.
#[diagnostic::on_unimplemented(
    message = "this uses a function or type that is not marked `#[kernel]`, or that leads back here",
    label = "kernels can use only marked items, and those that use each other must be in one `#[kernel] mod`",
    note = "add `#[kernel]` to the item named in the \"cannot find macro\" error, or move it into a `#[kernel] mod`",
    note = "import glam's types from `kernova::glam`; in place of another crate's type, use a marked one of your own"
)]
pub trait Call<Marker, Arguments, Output> {
    fn call(arguments: Arguments) -> Result<Output>;

    /// For an entry point: the same, unless its adjoint is to run instead.
    fn launch(arguments: Arguments, _: crate::launch::Adjoint<'_>) -> Result<Output> {
        Self::call(arguments)
    }
}

pub const fn linked<K: Linked<Marker>, Marker>() {}

#[inline]
pub fn same_item(found: TypeId, linked: TypeId, user: &'static str, path: &str) -> Result<()> {
    if found == linked { Ok(()) } else { Err(unmarked(user, path)) }
}

#[cold]
fn unmarked(user: &'static str, path: &str) -> crate::Error {
    let reason = format!("`{path}` is not marked `#[kernel]`, and hides an imported `{path}` that is; rename it");
    invalid(user, reason)
}

/// The result of a launcher that did not compile.
pub fn broken<T>() -> Result<T> {
    Err(invalid("kernel", "it did not compile".to_owned()))
}

#[inline]
pub fn type_of<T: 'static>(_: &T) -> TypeId {
    TypeId::of::<T>()
}

/// Gives a type to an argument of a call that is never made.
pub fn any<T>() -> T {
    unreachable!("only its type is used")
}
