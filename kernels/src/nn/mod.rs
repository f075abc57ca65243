//! The layers of neural networks, as functions, each with its backward.
//!
//! A backward takes the gradient of the layer's output, then the layer's own arguments except for a
//! bias, and returns the gradient of each input and weight, in the order in which the layer takes
//! them. Nothing is kept from the forward call.
//!
//! ```
//! use kernova::prelude::*;
//! use kernova_kernels::{nn, ops};
//!
//! let device = Device::cpu();
//! let x = Tensor::from_slice(&device, &[-1.0f32, 3.0], [1, 2])?;
//! let target = Tensor::from_slice(&device, &[0.0, 1.0], [1, 2])?;
//!
//! let y = nn::relu(&x)?;
//! assert_eq!(nn::mse_loss(&y, &target)?.to_vec()?, [2.0]);
//!
//! // The backward pass starts from 1, and takes the layers in reverse.
//! let grad_y = nn::mse_loss_backward(&ops::full(&device, [], 1.0)?, &y, &target)?;
//! assert_eq!(nn::relu_backward(&grad_y, &x)?.to_vec()?, [0.0, 2.0]);
//! # kernova::Result::<()>::Ok(())
//! ```

mod activation;
mod attention;
mod convolution;
mod dropout;
mod group_norm;
mod linear;
mod loss;
mod loss_options;
mod mask;
mod masked_attention;
mod mlp;
mod norm;
mod pool;
mod rotary;
pub mod scalar;
mod softmax;
mod window;

pub use activation::{gelu, gelu_backward, gelu_tanh, gelu_tanh_backward, silu, silu_backward};
pub use activation::{leaky_relu, leaky_relu_backward, relu, relu_backward};
pub use activation::{sigmoid, sigmoid_backward, tanh, tanh_backward};
pub use attention::{causal_attention, causal_attention_backward};
pub use convolution::*;
pub use dropout::{dropout, dropout_backward};
pub use group_norm::{group_norm, group_norm_backward};
pub use linear::{embedding, embedding_backward, linear, linear_backward, linear_no_bias, padded_embedding_backward};
pub use loss::{IGNORE_INDEX, cross_entropy, cross_entropy_backward, mse_loss, mse_loss_backward};
pub use loss_options::{CrossEntropyOptions, Reduction, mse_loss_with, mse_loss_with_backward};
pub use loss_options::{
    cross_entropy_with, cross_entropy_with_backward, soft_cross_entropy, soft_cross_entropy_backward,
};
pub use mask::Mask;
pub use masked_attention::{scaled_dot_product_attention, scaled_dot_product_attention_backward};
pub use mlp::{Mlp, MlpTrace};
pub use norm::{batch_norm, batch_norm_backward, batch_norm_train, batch_norm_train_backward};
pub use norm::{layer_norm, layer_norm_backward, rms_norm, rms_norm_backward};
pub use pool::*;
pub use rotary::{RotaryPairs, rotary_embedding, rotary_embedding_backward, rotary_tables};
pub use softmax::{log_softmax, log_softmax_backward, softmax, softmax_backward};
pub use softmax::{log_softmax_dim, log_softmax_dim_backward, softmax_dim, softmax_dim_backward};

/// The layers that take options, as graphs, which take only tensors and numbers.
///
/// Each number applies to both the height and the width.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::nn;
///
/// graph! {
///     #[launcher(none)]
///     fn downsample(x: f32[N, C, H, W]) -> f32[N, C, OH, OW] {
///         // The window's size, the stride and the padding.
///         nn::graphs::max_pool2d(nn::relu(x), 3, 2, 1)
///     }
/// }
/// ```
pub mod graphs {
    pub use super::convolution::fusing::{conv2d, depthwise_conv2d};
    pub use super::pool::fusing::{avg_pool2d, max_pool2d};
}
