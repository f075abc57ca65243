//! Scaled dot-product attention.

use kernova::prelude::*;

use crate::count::as_float;

graph! {
    /// Attention in which each query sees only the keys up to its own position.
    ///
    /// With fewer queries than keys, the queries are the last positions, as they are with a cache of
    /// keys and values. That is PyTorch's `causal_lower_right`; with as many, it is `is_causal=True`.
    /// A query that comes before every key gives NaN. The scores are never stored. A graph.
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
