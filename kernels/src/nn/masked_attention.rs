//! Attention with any mask or none, and with grouped queries.
//!
//! One graph serves all masks, since attention is costly to build.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use super::mask::{Biases, Mask};
use crate::ops::{broadcast_to, sum_dim};
use crate::shape::{blame, count, refuse, require_grad};

/// The mean of the values, weighted by the softmax of each query's products with the keys. The scores are never stored.
///
/// `query` is `[.., Heads, Q, D]`, `key` is `[.., KeyHeads, K, D]` and `value` is `[.., KeyHeads, K, E]`. With fewer heads of
/// keys, each serves a run of query heads, as with PyTorch's `enable_gqa`. The products are multiplied by `scale`, which
/// is `1 / sqrt(D)` by default. A query that sees no key gives zeros.
///
/// ```
/// use kernova::AsView;
/// use kernova::prelude::*;
/// use kernova_kernels::nn::{Mask, scaled_dot_product_attention};
///
/// // Two heads of one query share three keys. Equal scores give the mean of the values that are visible.
/// let device = Device::cpu();
/// let (query, key) = (Tensor::<f32>::zeros(&device, [2, 1, 4])?, Tensor::zeros(&device, [1, 3, 4])?);
/// let value = Tensor::from_slice(&device, &[2.0, 6.0, 99.0], [1, 3, 1])?;
/// let mask = Mask::Visible([true, true, false].as_view());
/// assert_eq!(scaled_dot_product_attention(&query, &key, &value, &mask, None)?.to_vec()?, [4.0, 4.0]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn scaled_dot_product_attention<T: Float>(
    query: &(impl AsView<T> + ?Sized),
    key: &(impl AsView<T> + ?Sized),
    value: &(impl AsView<T> + ?Sized),
    mask: &Mask<T>,
    scale: Option<f64>,
) -> Result<Tensor<T>> {
    let run = || {
        let Inputs { query, key, value, result } = Inputs::new(query.as_view(), key.as_view(), value.as_view())?;
        let biases = Biases::new(mask, key.device(), &result, key.shape()[2])?;
        let Biases { steps: [batch, head, row], reach, .. } = biases;
        let means = attend(&query, &key, &value, &biases.rows, batch, head, row, reach, scale_for(&query, scale))?;
        let means = means.reshape(&result)?;
        Ok(biases.without_blind(&means)?.unwrap_or(means))
    };
    run().map_err(blame(NAME))
}

/// The gradients of the query, key and value of [`scaled_dot_product_attention`]. A bias gets none.
pub fn scaled_dot_product_attention_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    query: &(impl AsView<T> + ?Sized),
    key: &(impl AsView<T> + ?Sized),
    value: &(impl AsView<T> + ?Sized),
    mask: &Mask<T>,
    scale: Option<f64>,
) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
    let (grad, given) = (grad.as_view(), [query.as_view(), key.as_view(), value.as_view()]);
    let run = || {
        let Inputs { query, key, value, result } = Inputs::new(given[0].clone(), given[1].clone(), given[2].clone())?;
        require_grad(NAME, grad.shape(), &result, given[0].shape())?;
        let biases = Biases::new(mask, key.device(), &result, key.shape()[2])?;
        let Biases { steps: [batch, head, row], reach, .. } = biases;
        let (seen, scale) = (biases.without_blind(&grad)?, scale_for(&query, scale));
        let &[batches, key_heads, group, queries, width] = query.shape() else { unreachable!("it was reshaped") };
        let heads = key_heads * group;
        let grad = seen.as_ref().map_or(grad, AsView::as_view).reshape([batches, heads, queries, value.shape()[3]])?;
        let query = query.reshape([batches, heads, queries, width])?;
        let (all_keys, all_values) = (repeated(&key, group)?, repeated(&value, group)?);
        let (key, value) =
            (all_keys.as_ref().map_or(key, AsView::as_view), all_values.as_ref().map_or(value, AsView::as_view));
        let (query, key, value) =
            attend_backward(&grad, &query, &key, &value, &biases.rows, batch, head, row, reach, scale)?;
        let shared = |grad: Tensor<T>, shape: &[usize]| match group {
            1 => grad.reshape(shape),
            _ => sum_dim(&grad.reshape([batches * key_heads, group, count(&shape[shape.len() - 2..])])?, 1, false)?
                .reshape(shape),
        };
        Ok((query.reshape(given[0].shape())?, shared(key, given[1].shape())?, shared(value, given[2].shape())?))
    };
    run().map_err(blame("scaled_dot_product_attention_backward"))
}

pub(super) const NAME: &str = "scaled_dot_product_attention";

/// The tensors in the shapes that the graphs take, and the shape of the result for the caller.
struct Inputs<'a, T> {
    query: View<'a, T>,
    key: View<'a, T>,
    value: View<'a, T>,
    result: Vec<usize>,
}

impl<'a, T: Float> Inputs<'a, T> {
    fn new(query: View<'a, T>, key: View<'a, T>, value: View<'a, T>) -> Result<Self> {
        let shapes = [("query", query.shape()), ("key", key.shape()), ("value", value.shape())];
        let [Some((batch, [heads, queries, width])), Some(of_key), Some(of_value)] = shapes.map(|it| by_heads(it.1))
        else {
            return refuse(NAME, "each needs at least two axes", &shapes);
        };
        let [key_heads, keys, value_width] = of_value.1;
        if (of_key, of_value.0) != ((batch, [key_heads, keys, width]), batch) {
            return refuse(NAME, "expected [.., Heads, Q, D], [.., KeyHeads, K, D] and [.., KeyHeads, K, E]", &shapes);
        } else if !heads.is_multiple_of(key_heads) {
            return refuse(NAME, &format!("{heads} heads of queries cannot share {key_heads} of keys"), &shapes);
        }
        let (batch, result) = (count(batch), [&query.shape()[..query.shape().len() - 1], &[value_width]].concat());
        Ok(Inputs {
            query: query.reshape([batch, key_heads, heads / key_heads.max(1), queries, width])?,
            key: key.reshape([batch, key_heads, keys, width])?,
            value: value.reshape([batch, key_heads, keys, value_width])?,
            result,
        })
    }
}

/// The batch axes, and the last three. A matrix is one head.
fn by_heads(shape: &[usize]) -> Option<(&[usize], [usize; 3])> {
    match *shape {
        [len, width] => Some((&[], [1, len, width])),
        _ => shape.split_last_chunk().map(|(batch, &last)| (batch, last)),
    }
}

/// A copy of the keys or values with a head for each of the queries, unless they have that. The gradient of a shared head
/// would sum over its whole group at once, and could then skip no masked tile.
fn repeated<T: Float>(x: &View<T>, group: usize) -> Result<Option<Tensor<T>>> {
    let &[batches, heads, keys, width] = x.shape() else { unreachable!("it was reshaped") };
    let repeat = || {
        let copy = broadcast_to(
            &x.clone().reshape([batches * heads, 1, keys * width])?,
            [batches * heads, group, keys * width],
        );
        copy?.reshape([batches, heads * group, keys, width])
    };
    (group != 1).then(repeat).transpose()
}

fn scale_for<T: Float>(query: &View<T>, scale: Option<f64>) -> f64 {
    scale.unwrap_or(1.0 / (query.shape()[4].max(1) as f64).sqrt())
}

graph! {
    fn attend<T: Float>(
        query: T[B, H, G, Q, D], key: T[B, H, K, D], value: T[B, H, K, E], biases: T[Rows, K],
        batch_step: u32, head_step: u32, query_step: u32, reach: u32, scale: impl Into<f64>,
    ) -> T[B, H, G, Q, E] {
        let row = B.index() * batch_step + (H.index() * G.len() + G.index()) * head_step + Q.index() * query_step;
        let scores = (query * key).sum(D) * scale + biases.gather(Rows, row);
        let masked = if K.index() <= Q.index() + reach { scores } else { f32::NEG_INFINITY };
        (masked.softmax(K) * value).sum(K)
    }

    fn attend_backward<T: Float>(
        grad: T[B, H, Q, E], query: T[B, H, Q, D], key: T[B, H, K, D], value: T[B, H, K, E], biases: T[Rows, K],
        batch_step: u32, head_step: u32, query_step: u32, reach: u32, scale: impl Into<f64>,
    ) -> (T[B, H, Q, D], T[B, H, K, D], T[B, H, K, E]) {
        let row = B.index() * batch_step + H.index() * head_step + Q.index() * query_step;
        let scores = (query * key).sum(D) * scale + biases.gather(Rows, row);
        let masked = if K.index() <= Q.index() + reach { scores } else { f32::NEG_INFINITY };
        let loss = ((masked.softmax(K) * value).sum(K) * grad).sum();
        (loss.grad(query), loss.grad(key), loss.grad(value))
    }
}
