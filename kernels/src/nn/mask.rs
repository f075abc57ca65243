//! The masks of attention. A causal one is a test of positions, by which whole tiles are skipped. Any other becomes a
//! matrix of biases, from which each query takes a row.

use kernova::prelude::*;
use kernova::{AsView, Result, View};

use super::masked_attention::NAME;
use crate::ops::{broadcast_to, max_dim, mul};
use crate::shape::{self, count, refuse};

/// Which keys each query of [`scaled_dot_product_attention`](super::scaled_dot_product_attention) sees.
///
/// A tensor must broadcast to `[.., Heads, Q, K]`.
#[derive(Clone)]
pub enum Mask<'a, T> {
    /// All of them.
    None,
    /// Query `i` sees the keys up to `i`, as with PyTorch's `is_causal=True`.
    Causal,
    /// The same with the queries as the last positions, as they are with a cache. There must be no more than there are keys.
    CausalLowerRight,
    /// Those where this is true.
    Visible(View<'a, bool>),
    /// This is added to the scores, and `-inf` hides a key.
    Bias(View<'a, T>),
}

/// A mask as the graphs take it.
pub(super) struct Biases<T> {
    pub rows: Tensor<T>,
    /// How many rows lie between those of neighbouring samples, heads and queries.
    pub steps: [u32; 3],
    /// A query sees the keys up to this far past its own position.
    pub reach: u32,
    /// Zero for each query that is *blind*, since its mask hides every key, and otherwise one. Such a query has
    /// biases of zero, so that no NaN arises.
    sees: Option<Tensor<T>>,
}

impl<T: Float> Biases<T> {
    /// For attention over so many keys, with a result of this shape.
    pub fn new(mask: &Mask<T>, device: &Device, result: &[usize], keys: usize) -> Result<Self> {
        let (queries, scores) = (result[result.len() - 2], [&result[..result.len() - 1], &[keys]].concat());
        let reach = match mask {
            Mask::Bias(biases) => return Biases::broadcast(biases.clone(), &scores),
            Mask::Visible(visible) => {
                let mut biases = Tensor::zeros(device, visible.shape())?;
                hide(visible, &mut biases)?;
                return Biases::broadcast(biases.as_view(), &scores);
            }
            Mask::None => keys,
            Mask::Causal => 0,
            Mask::CausalLowerRight if queries <= keys => keys - queries,
            Mask::CausalLowerRight => {
                return refuse(
                    NAME,
                    &format!("{queries} queries cannot be the last of {keys} keys"),
                    &[("scores", &scores)],
                );
            }
        };
        Ok(Biases { rows: Tensor::zeros(device, [1, keys])?, steps: [0; 3], reach: reach as u32, sees: None })
    }

    /// The rows are repeated in memory only if they lack the keys, or have just a part of the batch.
    fn broadcast(given: View<T>, scores: &[usize]) -> Result<Self> {
        if shape::broadcast(given.shape(), scores).as_deref() != Some(scores) {
            return refuse(
                NAME,
                "the mask does not broadcast to the scores",
                &[("mask", given.shape()), ("scores", scores)],
            );
        }
        let (rank, keys) = (scores.len().max(3), scores[scores.len() - 1]);
        let mut shape = [&vec![1; rank - given.shape().len()], given.shape()].concat();
        if count(&shape[..rank - 3]) != 1 {
            shape[..rank - 3].copy_from_slice(&scores[..rank - 3]);
        }
        shape[rank - 1] = keys;
        let copy = if count(&shape) == given.len() { given.try_clone() } else { broadcast_to(&given, &shape) };
        let sizes = [count(&shape[..rank - 3]), shape[rank - 3], shape[rank - 2]];
        let mut rows = copy?.reshape([count(&sizes), keys])?;
        shape[rank - 1] = 1;
        let mut sees = Tensor::zeros(rows.device(), &shape[rank - scores.len()..])?;
        if keys > 0 {
            clear_blind(&max_dim(&rows, 1, false)?, &mut rows, &mut sees)?;
        }
        let steps = shape::strides(&sizes, 3);
        Ok(Biases { rows, steps: [0, 1, 2].map(|axis| steps[axis] as u32), reach: keys as u32, sees: Some(sees) })
    }

    /// A copy of the result or of its gradient with zeros for the blind queries, if there can be any.
    pub fn without_blind(&self, by_query: &impl AsView<T>) -> Result<Option<Tensor<T>>> {
        self.sees.as_ref().map(|sees| mul(by_query, sees)).transpose()
    }
}

#[kernel]
fn hide<T: Float>(visible: &[bool], biases: &mut [T]) {
    biases[global_id()] = if visible[global_id()] { T::ZERO } else { T::NEG_INFINITY };
}

/// `peaks` has the greatest bias of each row. Few rows are blind, so a thread may walk its own.
#[kernel(threads = peaks.len())]
fn clear_blind<T: Float>(peaks: &[T], rows: &mut [T], sees: &mut [T]) {
    let (row, keys) = (global_id(), rows.len() / peaks.len());
    if peaks[row].is_infinite() & peaks[row].is_sign_negative() {
        rows[row * keys..][..keys].fill(T::ZERO);
    } else {
        sees[row] = T::ONE;
    }
}
