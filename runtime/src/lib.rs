//! GPU and SIMD kernels written in stable Rust.
//!
//! [`#[kernel]`](kernel) functions and [`graph!`] blocks are lowered during the build to CUDA C, WGSL
//! and vector code for the CPU. They run on the [`Device`] of their [`Tensor`]s.
//!
//! ```
//! use kernova::prelude::*;
//!
//! #[kernel]
//! fn square(values: &mut [f32]) {
//!     let i = global_id();
//!     values[i] *= values[i];
//! }
//!
//! fn main() -> kernova::Result<()> {
//!     let mut values = Tensor::from_slice(&Device::best()?, &[1.0, 2.0, 3.0], [3])?;
//!     square(&mut values)?;
//!     assert_eq!(values.to_string(), "[1, 4, 9]");
//!     Ok(())
//! }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda` (default) | NVIDIA GPUs. The driver and NVRTC are loaded at run time. |
//! | `wgpu` (default) | Vulkan, Metal and DirectX 12, and WebGPU in a browser. |
//! | `hip` | AMD GPUs, through ROCm. HIP and hiprtc are loaded at run time. |
//! | `opencl` | Devices of OpenCL 1.2 or later. The library is loaded at run time. |
//! | `cuda-backend` | Like `cuda`, for a program that sets cudarc's version and linking features itself. |
//! | `ndarray` | `Tensor::from_ndarray` and `to_ndarray`. |
//! | `safetensors` | `SafetensorsReader` and `SafetensorsWriter`. |

#![warn(missing_docs)]
#![cfg_attr(
    target_family = "wasm",
    allow(dead_code, unused_imports, reason = "features may ask for back ends that are left out there")
)]

// Its macros reach only the modules after it.
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
#[macro_use]
mod web;

mod backend;
mod cache;
#[allow(missing_docs, reason = "only generated code uses it")]
mod descriptor;
mod device;
mod element;
mod error;
mod formats;
#[allow(missing_docs, reason = "only generated code uses it")]
mod generated;
#[allow(missing_docs, reason = "only generated code uses it")]
mod graph;
mod language;
#[allow(missing_docs, reason = "only generated code uses it")]
mod launch;
mod macros;
mod profile;
#[allow(missing_docs, reason = "only generated code uses it")]
mod proof;
#[allow(missing_docs, reason = "only generated code uses it")]
mod source;
mod tensor;
mod tune;

#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
pub use backend::cuda::{CudaKernel, Refused};
#[cfg(feature = "__interop")]
pub use backend::gpu::KernelArgument;
#[cfg(feature = "wgpu")]
pub use backend::wgpu::WgslKernel;
pub use cache::{DiskCache, DiskCacheStats};
pub use device::{BackendKind, Device, DeviceInfo, Features, Limits, Options, Stats};
pub use element::Element;
pub use error::{Error, Result};
#[cfg(feature = "safetensors")]
pub use formats::safetensors::{SafetensorsReader, SafetensorsWriter};
pub use half::{bf16, f16};
pub use kernova_macros::kernel;
pub use language::builtins::*;
pub use language::{Atomic, Float};
pub use profile::{Clock, KernelTime, LaunchTime, Profile, Profiler};
pub use tensor::{AsView, AsViewMut, Tensor, View, ViewMut};
pub use tune::TuneOutputs;

// The crates whose types are in the API, at the versions that Kernova was built with.
#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
pub use cudarc;
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "wgpu")]
pub use wgpu;

/// The names that most programs need: `use kernova::prelude::*;`.
pub mod prelude {
    pub use crate::{Atomic, Device, Element, Float, Tensor, bf16, f16, graph, kernel};
    pub use crate::{barrier, shared, shared_slice};
    pub use crate::{global_id, global_id_y, global_id_z, local_id, local_id_y, local_id_z};
    pub use crate::{group_all, group_any, group_max, group_min, group_prefix_sum, group_sum};
    pub use crate::{group_count, group_count_y, group_count_z, group_size, group_size_y, group_size_z};
    pub use crate::{group_id, group_id_y, group_id_z};
    pub use crate::{subgroup_count, subgroup_id, subgroup_lane, subgroup_size};
    pub use crate::{subgroup_max, subgroup_min, subgroup_shuffle, subgroup_shuffle_xor, subgroup_sum};
}

/// What generated code calls. None of it is public API.
#[doc(hidden)]
pub mod __private {
    pub use ::std::{self, format};

    pub use half::{bf16, f16};
    pub use kernova_macros::{describe, graph, link};

    pub use crate::__kernova_element as element;
    pub use crate::descriptor::*;
    pub use crate::element::{Layout, format_of, from_bits, smallest, to_bits};
    pub use crate::generated::arguments::{Argument, Scalars};
    pub use crate::generated::attributes::{Arithmetic, Attribute, group_axis};
    pub use crate::generated::keys::*;
    pub use crate::generated::shown::Shown;
    pub use crate::launch::*;
    pub use crate::tensor::uninit;
    pub use crate::{Atomic, Float, Result, Tensor};

    pub mod constant {
        pub use crate::generated::constant::*;
    }

    pub mod cpu {
        pub use crate::backend::cpu::generated::*;
    }

    pub mod graph {
        pub use crate::graph::*;
    }

    pub mod names {
        pub use crate::generated::names::*;
    }

    pub mod proof {
        pub use crate::proof::*;
    }

    pub mod source {
        pub use crate::source::*;
    }
}
