//! GPU and SIMD kernels written in stable Rust.
//!
//! `cargo build` turns each kernel into CUDA C, WGSL and vector code for the CPU. Your program picks the
//! device when it runs.
//!
//! # Kernels
//!
//! A [`#[kernel]`](kernel) function says what one thread does. Calling it launches a thread for each
//! element of its `&mut` slice, and you pass a [`Tensor`] for each slice.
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
//!     let device = Device::best()?; // a GPU if there is one, and otherwise the CPU
//!     let mut values = Tensor::from_slice(&device, &[1.0, 2.0, 3.0], [3])?;
//!     square(&mut values)?;
//!     assert_eq!(values.to_vec()?, [1.0, 4.0, 9.0]);
//!     Ok(())
//! }
//! ```
//!
//! # Graphs
//!
//! A [`graph!`] function works on whole tensors, whose dimensions have names. Kernova fuses it into
//! kernels, and can differentiate it.
//!
//! ```
//! use kernova::prelude::*;
//!
//! graph! {
//!     fn descend(x: &mut f32[N], rate: f32) {
//!         let loss = (x * x).sum(N);
//!         *x -= rate * loss.grad(x);
//!     }
//! }
//!
//! fn main() -> kernova::Result<()> {
//!     let mut x = Tensor::from_slice(&Device::best()?, &[2.0, -4.0], [2])?;
//!     descend(&mut x, 0.25)?;
//!     assert_eq!(x.to_vec()?, [1.0, -2.0]);
//!     Ok(())
//! }
//! ```
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | Choose a device, and move data | [`Device`], [`Tensor`], [`View`] |
//! | Make threads cooperate | [`shared`], [`barrier`], [`group_sum`], [`Atomic`] |
//! | Write one kernel for all float types | [`Float`] |
//! | Find a bug | [`Error`], and the `sanitizer` device of [`Device::open`] |
//! | Make it fast | [`Profiler`], [`plan!`], [`Device::tune`] |
//! | Read the generated code | [`cuda_source!`], [`wgsl_source!`] |
//! | Use ready-made layers and optimizers | The `kernova-kernels` crate |
//!
//! The repository has a guide, which starts at `docs/guide/first-kernel.md`.
//!
//! # Cargo features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cuda` (default) | NVIDIA GPUs. The driver and NVRTC are loaded at run time. |
//! | `wgpu` (default) | Vulkan, Metal and DirectX 12, and WebGPU in a browser. |
//! | `hip` | AMD GPUs, through ROCm. HIP and hiprtc are loaded at run time. |
//! | `opencl` | Devices of OpenCL 1.2 or later. The library is loaded at run time. |
//! | `cuda-backend` | Like `cuda`, for a program that sets cudarc's version and linking features itself. |
//! | `dlpack` | `Tensor::into_dlpack`, `Tensor::from_dlpack` and `Imported`, on the CPU and on CUDA. |
//! | `glam` | `kernova::glam`: glam's vectors, matrices and quaternions, in kernels and as elements. |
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
#[cfg(feature = "glam")]
pub mod glam;
mod gradcheck;
#[allow(missing_docs, reason = "only generated code uses it")]
mod graph;
mod language;
#[allow(missing_docs, reason = "only generated code uses it")]
mod launch;
mod macros;
mod profile;
#[allow(missing_docs, reason = "only generated code uses it")]
mod proof;
#[cfg(any(feature = "dlpack", all(feature = "cuda-backend", not(target_family = "wasm"))))]
mod refused;
#[allow(missing_docs, reason = "only generated code uses it")]
mod source;
mod tensor;
mod tune;

#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
pub use backend::cuda::CudaKernel;
#[cfg(feature = "__interop")]
pub use backend::gpu::KernelArgument;
#[cfg(feature = "wgpu")]
pub use backend::wgpu::WgslKernel;
pub use cache::{DiskCache, DiskCacheStats};
pub use device::{BackendKind, Device, DeviceInfo, Features, Limits, Options, Stats};
pub use element::{Element, Flatten};
pub use error::{CallSite, Error, Result};
#[cfg(feature = "safetensors")]
pub use formats::safetensors::{SafetensorsReader, SafetensorsWriter};
pub use gradcheck::check_gradients;
pub use graph::Saved;
pub use half::{bf16, f16};
/// Compiles a function or a type for devices.
///
/// ```
/// use kernova::prelude::*;
///
/// // It returns a value, so kernels, graphs and the host can all call it.
/// #[kernel]
/// fn lerp(a: f32, b: f32, t: f32) -> f32 {
///     a + (b - a) * t
/// }
///
/// // It returns nothing, so it is an entry point, with a thread for each element of `y`.
/// #[kernel]
/// fn fade(t: f32, x: &[f32], y: &mut [f32]) {
///     let i = global_id();
///     y[i] = lerp(y[i], x[i], t);
/// }
///
/// // This one states its grid.
/// #[kernel(threads = [width, image.len() / width])]
/// fn checkerboard(width: usize, image: &mut [u8]) {
///     let (x, y) = (global_id(), global_id_y());
///     image[y * width + x] = ((x + y) % 2) as u8;
/// }
///
/// let device = Device::cpu();
/// let x = Tensor::from_slice(&device, &[4.0, 8.0], [2])?;
/// let mut y = Tensor::zeros(&device, [2])?;
/// fade(0.25, &x, &mut y)?;
/// assert_eq!(y.to_vec()?, [lerp(0.0, 4.0, 0.25), 2.0]);
///
/// let mut image = Tensor::zeros(&device, [2, 2])?;
/// checkerboard(2, &mut image)?;
/// assert_eq!(image.to_vec()?, [0, 1, 1, 0]);
/// # kernova::Result::<()>::Ok(())
/// ```
///
pub use kernova_macros::kernel;
pub use language::builtins::*;
pub use language::{Atomic, Float, Fragment, NdSlice};
pub use profile::{Clock, KernelTime, LaunchTime, Profile, Profiler};
#[cfg(any(feature = "dlpack", all(feature = "cuda-backend", not(target_family = "wasm"))))]
pub use refused::Refused;
#[cfg(feature = "dlpack")]
pub use tensor::Imported;
pub use tensor::{AsView, AsViewMut, NamedTensors, Parameters, Tensor, TensorSource, TensorVisitor, View, ViewMut};
pub use tune::TuneOutputs;

// The crates whose types are in the API, at the versions that Kernova was built with.
#[cfg(all(feature = "cuda-backend", not(target_family = "wasm")))]
pub use cudarc;
#[cfg(feature = "dlpack")]
pub use dlpark;
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "wgpu")]
pub use wgpu;

/// The names that most programs need: `use kernova::prelude::*;`.
pub mod prelude {
    pub use crate::{
        Atomic, Device, Element, Float, Fragment, NdSlice, Parameters as _, Tensor, bf16, f16, graph, kernel,
    };
    pub use crate::{barrier, dot4_i8, shared, shared_slice};
    pub use crate::{global_id, global_id_y, global_id_z, global_index, local_id, local_id_y, local_id_z};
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
    #[cfg(feature = "cuda-import")]
    pub use kernova_macros::include_cuda;
    pub use kernova_macros::{describe, graph, link};
    pub use kernova_schedules as schedules;

    pub use crate::descriptor::*;
    pub use crate::element::{Layout, format_of, from_bits, smallest, to_bits};
    pub use crate::generated::adt::next_field;
    pub use crate::generated::arguments::{Argument, Scalars};
    pub use crate::generated::attributes::{Arithmetic, Attribute, group_axis};
    pub use crate::generated::keys::*;
    pub use crate::generated::shown::{Shown, Variants};
    #[cfg(feature = "glam")]
    pub use crate::glam;
    pub use crate::launch::*;
    pub use crate::tensor::{Staged, uninit};
    pub use crate::{__kernova_adt as adt, __kernova_enumeration as enumeration, __kernova_structure as structure};
    pub use crate::{Atomic, Float, Fragment, NdSlice, Result, Tensor};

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
