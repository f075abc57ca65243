//! GPU and SIMD kernels written in stable Rust.

mod backend;
mod descriptor;
mod source;

/// What generated code calls. None of it is public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::descriptor::*;

    pub mod cpu {
        pub use crate::backend::cpu::generated::*;
    }

    pub mod source {
        pub use crate::source::*;
    }
}
