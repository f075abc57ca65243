//! Tensor operations, neural-network layers and optimizers for [`kernova`], with PyTorch's names,
//! defaults and edge cases.
//!
//! All arithmetic is generic over [`Float`](kernova::Float). Everything runs on every device, and is written with
//! nothing but `#[kernel]` and `graph!`.
//!
//! | Module | Has |
//! |---|---|
//! | [`ops`] | Arithmetic, reductions, matmul, layout, sorting, scans and random numbers |
//! | [`nn`] | Layers and losses, each with a backward function, and a ready-made [`Mlp`](nn::Mlp) |
//! | [`optim`] | Optimizers and gradient clipping |
//! | [`amp`] | Training in mixed precision |
//! | [`quant`] | Quantized weights, for inference |
//!
//! You can call each function from the host, with tensors or views. If its description says "A graph", you
//! can also call it inside your own `graph!`. There it is fused with the work around it, and `grad` can
//! differentiate it.
//!
//! ```
//! use kernova::prelude::*;
//! use kernova_kernels::{nn, ops};
//!
//! graph! {
//!     #[max_stages(1)]
//!     fn expand(x: f32[B, In], weight: f32[Out, In], bias: f32[Out]) -> f32[B, Out] {
//!         nn::relu(nn::linear(x, weight, bias))
//!     }
//! }
//!
//! # fn main() -> kernova::Result<()> {
//! let device = Device::cpu();
//! let x = Tensor::from_slice(&device, &[1.0f32, 2.0], [1, 2])?;
//! let weight = Tensor::from_slice(&device, &[1.0, 1.0, 1.0, -1.0], [2, 2])?;
//! let bias = Tensor::from_slice(&device, &[0.5, 0.5], [2])?;
//! let y = expand(&x, &weight, &bias)?;
//! assert_eq!(ops::add(&y, &bias)?.to_vec()?, [4.0, 0.5]);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod amp;
pub mod nn;
pub mod ops;
pub mod optim;
pub mod quant;

mod count;
mod options;
mod shape;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/library.md")]
struct Guide;
