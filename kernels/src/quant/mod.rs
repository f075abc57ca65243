//! Matrices of weights in ggml's formats, as GGUF files hold them, for inference.
//!
//! ```
//! use kernova::prelude::*;
//! use kernova_kernels::quant::{self, Format, Matrix};
//!
//! // One block of Q8_0 is a scale, and then 32 signed bytes.
//! let bytes = [&f16::from_f32(0.5).to_le_bytes()[..], &[4; 32]].concat();
//! let device = Device::cpu();
//! let matrix = Matrix::from_ggml(&device, Format::Q8_0, &bytes, [1, 32])?;
//! assert_eq!(matrix.dequantize()?.to_vec()?, [2.0; 32]);
//!
//! let x = Tensor::full(&device, [32], 127.0)?;
//! assert_eq!(quant::linear(&x, &matrix)?.to_vec()?, [32.0 * 2.0 * 127.0]);
//! # kernova::Result::<()>::Ok(())
//! ```

mod blocks;
mod floats;
mod format;
mod linear;
mod matrix;
mod repack;

pub use format::Format;
pub use linear::linear;
pub use matrix::Matrix;
