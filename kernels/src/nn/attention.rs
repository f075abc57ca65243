//! Causal attention, as a graph that others can call.

use kernova::prelude::*;

use crate::count::as_float;

graph! {
    /// Attention in which each query sees only the keys up to its own position.
    ///
    /// With fewer queries than keys, the queries are the last positions, as they are with a cache of
    /// keys and values. That is PyTorch's `causal_lower_right`; with as many, it is `is_causal=True`.
    /// A query that comes before every key gives NaN. The scores are never stored. A graph.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::nn;
    ///
    /// // Each is `[heads, length, width]`. Equal scores make each position the mean of the values so far.
    /// let device = Device::cpu();
    /// let zeros = Tensor::<f32>::zeros(&device, [1, 2, 4])?;
    /// let value = Tensor::from_slice(&device, &[2.0, 6.0], [1, 2, 1])?;
    /// assert_eq!(nn::causal_attention(&zeros, &zeros, &value)?.to_vec()?, [2.0, 4.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn causal_attention<T: Float>(query: T[.., Q, D], key: T[.., K, D], value: T[.., K, E]) -> T[.., Q, E] {
        let scores = (query * key).sum(D) / as_float::<T>(D.len()).sqrt();
        let visible = K.index() + Q.len() <= Q.index() + K.len();
        let masked = if visible { scores } else { f32::NEG_INFINITY };
        (masked.softmax(K) * value).sum(K)
    }

    /// The gradients of the query, key and value of [`causal_attention`]. A graph.
    pub fn causal_attention_backward<T: Float>(
        grad: T[.., Q, E], query: T[.., Q, D], key: T[.., K, D], value: T[.., K, E],
    ) -> (T[.., Q, D], T[.., K, D], T[.., K, E]) {
        let loss = (causal_attention(query, key, value) * grad).sum();
        (loss.grad(query), loss.grad(key), loss.grad(value))
    }
}
