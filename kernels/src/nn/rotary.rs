//! Rotary position embeddings (RoPE).

use std::ops::Range;

use kernova::prelude::*;
use kernova::{AsView, Error, Result, View};

use crate::options::require;
use crate::shape::{blame, count, refuse};

/// Which two elements of a row turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RotaryPairs {
    /// One of the first half and one of the second, as in GPT-NeoX and Hugging Face's Llama.
    Halves,
    /// Neighbours, as in GPT-J and Meta's Llama.
    Interleaved,
}

/// The cosines and sines for [`rotary_embedding`], each `[positions, width / 2]`.
///
/// Pair `i` at position `p` turns by `p * base^(-2 i / width)`, which the host computes in `f64`. The usual base is 10,000.
pub fn rotary_tables<T: Float>(
    device: &Device,
    positions: Range<usize>,
    width: usize,
    base: impl Into<f64>,
) -> Result<(Tensor<T>, Tensor<T>)> {
    const NAME: &str = "rotary_tables";
    let base: f64 = base.into();
    require(NAME, "base", base, base > 0.0, "positive")?;
    if !width.is_multiple_of(2) {
        return Err(Error::invalid_argument(NAME, format!("`width` must be even, but is {width}")));
    }
    let table = |function: fn(f64) -> f64| {
        let mut table = Tensor::zeros(device, [positions.len(), width / 2])?;
        let speeds =
            Vec::from_iter((0..table.len().min(width / 2)).map(|pair| base.powf(-2.0 * pair as f64 / width as f64)));
        let angle = |at: usize| (positions.start + at / speeds.len()) as f64 * speeds[at % speeds.len()];
        table.copy_from_slice(&Vec::from_iter((0..table.len()).map(|at| T::from_f64(function(angle(at))))))?;
        Ok(table)
    };
    table(f64::cos).and_then(|cos| Ok((cos, table(f64::sin)?))).map_err(blame(NAME))
}

/// Turns each pair of elements in a row by an angle that depends on the row's position.
///
/// `x` is `[.., L, D]`, and `cos` and `sin` are `[L, D / 2]`. For later positions, pass views of longer tables.
///
/// ```
/// use kernova::prelude::*;
/// use kernova_kernels::nn::{RotaryPairs, rotary_embedding, rotary_tables};
///
/// let device = Device::cpu();
/// let (cos, sin) = rotary_tables::<f32>(&device, 0..100, 2, 10_000.0)?;
/// let query = Tensor::from_slice(&device, &[1.0, 0.0], [1, 2])?;
/// let at_3 = rotary_embedding(&query, &cos.view(3..4)?, &sin.view(3..4)?, RotaryPairs::Halves)?;
/// assert_eq!(at_3.to_vec()?, [3f64.cos() as f32, 3f64.sin() as f32]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn rotary_embedding<T: Float>(
    x: &(impl AsView<T> + ?Sized),
    cos: &(impl AsView<T> + ?Sized),
    sin: &(impl AsView<T> + ?Sized),
    pairs: RotaryPairs,
) -> Result<Tensor<T>> {
    turn("rotary_embedding", x.as_view(), cos.as_view(), sin.as_view(), pairs, 1.0)
}

/// The gradient of the input of [`rotary_embedding`], which is `grad` turned back.
pub fn rotary_embedding_backward<T: Float>(
    grad: &(impl AsView<T> + ?Sized),
    cos: &(impl AsView<T> + ?Sized),
    sin: &(impl AsView<T> + ?Sized),
    pairs: RotaryPairs,
) -> Result<Tensor<T>> {
    turn("rotary_embedding_backward", grad.as_view(), cos.as_view(), sin.as_view(), pairs, -1.0)
}

fn turn<T: Float>(
    operation: &'static str,
    x: View<T>,
    cos: View<T>,
    sin: View<T>,
    pairs: RotaryPairs,
    direction: f32,
) -> Result<Tensor<T>> {
    let (batch, len, half) = match (x.shape(), cos.shape()) {
        ([batch @ .., len, width], table) if width % 2 == 0 && table == [*len, width / 2] && table == sin.shape() => {
            (count(batch), *len, width / 2)
        }
        _ => {
            let shapes = [("x", x.shape()), ("cos", cos.shape()), ("sin", sin.shape())];
            return refuse(
                operation,
                "expected `x` as [.., L, D] with an even D, and the tables as [L, D / 2]",
                &shapes,
            );
        }
    };
    let table @ [outer, inner] = match pairs {
        RotaryPairs::Halves => [len, half],
        RotaryPairs::Interleaved => [len * half, 1],
    };
    let turned =
        rotate(&x.clone().reshape([batch, outer, 2, inner])?, &cos.reshape(table)?, &sin.reshape(table)?, direction);
    turned.map_err(blame(operation))?.reshape(x.shape())
}

graph! {
    fn rotate<T: Float>(
        x: T[Batch, Outer, Side = 2, Inner], cos: T[Outer, Inner], sin: T[Outer, Inner], direction: f32,
    ) -> T[Batch, Outer, Side, Inner] {
        let sign = if Side.index() == 0 { -direction } else { direction };
        x * cos + x.gather(Side, 1 - Side.index()) * sin * sign
    }
}
