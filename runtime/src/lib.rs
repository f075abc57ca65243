//! GPU and SIMD kernels written in stable Rust.

mod backend;
mod descriptor;
mod device;
mod element;
mod error;
mod launch;
mod source;
mod tensor;

pub use device::{BackendKind, Device, DeviceInfo, Features, Limits, Stats};
pub use element::Element;
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use tensor::{AsView, AsViewMut, Tensor, View, ViewMut};

/// The names that most programs need: `use kernova::prelude::*;`.
pub mod prelude {
    pub use crate::{Device, Element, Tensor, bf16, f16};
}

/// What generated code calls. None of it is public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::__kernova_element as element;
    pub use crate::descriptor::*;
    pub use crate::element::{Layout, format_of, from_bits, smallest, to_bits};
    pub use crate::launch::*;
    pub use crate::tensor::uninit;

    pub mod cpu {
        pub use crate::backend::cpu::generated::*;
    }

    pub mod source {
        pub use crate::source::*;
    }
}
