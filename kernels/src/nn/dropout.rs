//! Dropout. Its mask is a function of the generator, so the backward draws it again and nothing is stored.

use kernova::prelude::*;
use kernova::{AsView, Result};

use crate::ops::{Generator, threefry};
use crate::options::require;
use crate::shape::blame;

/// Zeroes each element with probability `p`, and divides the others by `1 - p`. Every device drops the same elements.
///
/// ```
/// use kernova_kernels::nn::{dropout, dropout_backward};
/// use kernova_kernels::ops::Generator;
///
/// let mut generator = Generator::new(1);
/// let before = generator.clone();
/// let y = dropout(&[1.0f32; 8], 0.5, &mut generator)?.to_vec()?;
/// assert!(y.iter().all(|&y| y == 0.0 || y == 2.0));
/// assert_eq!(dropout_backward(&[1.0f32; 8], 0.5, &before)?.to_vec()?, y);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn dropout<T: Float>(
    x: &(impl AsView<T> + ?Sized),
    p: impl Into<f64>,
    generator: &mut Generator,
) -> Result<Tensor<T>> {
    let (x, p): (_, f64) = (x.as_view(), p.into());
    require("dropout", "p", p, (0.0..=1.0).contains(&p), "from 0 to 1")?;
    let (threshold, scale) = ((p * 2f64.powi(32)) as u32, if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 });
    let (key0, key1) = generator.next_key();
    drop_some(&x.clone().reshape([x.len()])?, key0, key1, threshold, scale)
        .map_err(blame("dropout"))?
        .reshape(x.shape())
}

/// The gradient of the input of [`dropout`]. `generator` is a clone from just before that call.
pub fn dropout_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    p: impl Into<f64>,
    generator: &Generator,
) -> Result<Tensor<T>> {
    dropout(grad, p, &mut generator.clone()).map_err(blame("dropout_backward"))
}

#[kernel]
fn random_word(key0: u32, key1: u32, position: u32) -> u32 {
    threefry(key0, key1, position, 0).0
}

graph! {
    fn drop_some<T: Float>(x: T[N], key0: u32, key1: u32, threshold: u32, scale: impl Into<f64>) -> T[N] {
        // As in PyTorch, a NaN that is dropped stays one.
        if random_word(key0, key1, N.index()) >= threshold { x * scale } else { x * 0.0 }
    }
}
