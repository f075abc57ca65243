//! The built-ins of the kernel language, as rustc sees them.
//!
//! The macros lower calls to these by name. The definitions here give rustc their types, and give
//! editors their documentation.

mod atomic;
pub(crate) mod builtins;
mod float;
mod fragment;
mod nd_slice;

pub use atomic::Atomic;
pub use float::Float;
pub use fragment::Fragment;
pub use nd_slice::NdSlice;
