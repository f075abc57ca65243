//! Optimizers and gradient clipping. Nothing here waits for the device, except reading a state out.
//!
//! A list of parameters or gradients is a slice of tensors, of views, or of references to either.
//!
//! ```
//! use kernova::prelude::*;
//! use kernova_kernels::optim::{AdamW, AdamWOptions, clip_grad_norm};
//!
//! let device = Device::cpu();
//! let mut weight = Tensor::from_slice(&device, &[1.0f32], [1])?;
//! let mut adamw = AdamW::new(&[&weight], AdamWOptions::default().lr(0.1))?;
//!
//! let mut grad = Tensor::from_slice(&device, &[3.0], [1])?;
//! clip_grad_norm(&mut [&mut grad], 1.0)?;
//! adamw.step(&mut [&mut weight], &[&grad])?;
//! assert!((weight.to_vec()?[0] - 0.899).abs() < 1e-6);
//! # kernova::Result::<()>::Ok(())
//! ```

mod adagrad;
mod adam;
mod clip;
mod optimizer;
mod rmsprop;
mod rule;
mod sgd;

pub use adagrad::{Adagrad, AdagradOptions};
pub use adam::{Adam, AdamOptions, AdamW, AdamWOptions};
pub use clip::{clip_grad_norm, clip_grad_value};
pub use optimizer::{Optimizer, StateDict};
pub use rmsprop::{RmsProp, RmsPropOptions};
pub use rule::Algorithm;
pub use sgd::{Sgd, SgdOptions};
