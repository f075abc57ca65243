//! The layers whose weight is one matrix.

use kernova::prelude::*;
use kernova::{AsView, Result};

use crate::shape::{blame, refuse};

graph! {
    /// `x` times the transpose of `weight`, plus `bias`. A graph.
    pub fn linear<T: Float>(x: T[.., In], weight: T[Out, In], bias: T[Out]) -> T[.., Out] {
        (x * weight).sum(In) + bias
    }

    /// [`linear`] without a bias. A graph.
    pub fn linear_no_bias<T: Float>(x: T[.., In], weight: T[Out, In]) -> T[.., Out] {
        (x * weight).sum(In)
    }

    /// The gradients of the input, weight and bias of [`linear`]. A graph.
    pub fn linear_backward<T: Float>(
        grad: T[.., Out], x: T[.., In], weight: T[Out, In],
    ) -> (T[.., In], T[Out, In], T[Out]) {
        ((grad * weight).sum(Out), (grad * x).sum(..), grad.sum(..))
    }

    /// The row of `weight` for each index. An index that is too large is a fault. A graph.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn;
    ///
    /// let device = Device::cpu();
    /// let weight = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let ids = Tensor::from_slice(&device, &[1, 0], [2])?;
    /// assert_eq!(nn::embedding(&ids, &weight)?.to_vec()?, [3.0, 4.0, 1.0, 2.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn embedding<T: Float>(ids: u32[..], weight: T[Vocabulary, D]) -> T[.., D] {
        weight.gather(Vocabulary, ids)
    }

    /// The gradient of the weight of [`embedding`]. The rows for a repeated index are added in no
    /// fixed order, so their last bits can change from run to run. A graph.
    pub fn embedding_backward<T: Float>(grad: T[.., D], ids: u32[..], weight: T[Vocabulary, D]) -> T[Vocabulary, D] {
        (embedding(ids, weight) * grad).sum().grad(weight)
    }
}

/// [`embedding_backward`] with PyTorch's `padding_idx`: that row of the weight gets no gradient. A negative one counts
/// from the end. The forward call is the same with it and without.
pub fn padded_embedding_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    ids: &(impl AsView<u32> + ?Sized),
    weight: &(impl AsView<T> + ?Sized),
    padding_idx: isize,
) -> Result<Tensor<T>> {
    const NAME: &str = "padded_embedding_backward";
    let mut grad_weight = embedding_backward(grad, ids, weight).map_err(blame(NAME))?;
    let rows = grad_weight.shape()[0];
    let Some(row) = (if padding_idx < 0 { rows } else { 0 }).checked_add_signed(padding_idx).filter(|&row| row < rows)
    else {
        return refuse(
            NAME,
            &format!("`padding_idx` is {padding_idx}, which is no row"),
            &[("weight", grad_weight.shape())],
        );
    };
    grad_weight.view_mut(row..=row)?.fill(T::ZERO)?;
    Ok(grad_weight)
}
