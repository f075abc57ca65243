//! Matrix products.

use kernova::prelude::*;
use kernova::{AsView, Result};

use super::broadcast_to;
use crate::shape::{self, blame, count, refuse};

graph! {
    /// The matrix product, by the rules of PyTorch's `matmul`.
    ///
    /// Axes before the last two are batches, and broadcast. A vector acts as one row on the left and
    /// as one column on the right, and the result lacks that axis.
    ///
    /// A graph, in which `b` is one matrix; see [`bmm`] for a batch.
    ///
    /// ```
    /// use kernova::prelude::*;
    /// use kernova_kernels::ops;
    ///
    /// let device = Device::cpu();
    /// let matrix = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let vector = Tensor::from_slice(&device, &[10.0, 1.0], [2])?;
    /// assert_eq!(ops::matmul(&matrix, &vector)?.to_vec()?, [12.0, 34.0]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    #[launcher(any_ranks)]
    pub fn matmul<T: Float>(a: T[.., K], b: T[K, N]) -> T[.., N] {
        (a * b).sum(K)
    }

    /// The products of two batches of matrices, whose leading axes are the same. A graph.
    pub fn bmm<T: Float>(a: T[.., M, K], b: T[.., K, N]) -> T[.., M, N] {
        (a * b).sum(K)
    }
}

fn any_ranks<T: Float>(a: &impl AsView<T>, b: &impl AsView<T>) -> Result<Tensor<T>> {
    let refuse = |reason: &str| refuse("matmul", reason, &[("a", a.shape()), ("b", b.shape())]);
    let (Some((&depth, a_outer)), false) = (a.shape().split_last(), b.shape().is_empty()) else {
        return refuse("each factor needs at least one axis");
    };
    // `rows` and `columns` are empty for a vector.
    let (a_batch, rows) = a_outer.split_at(a_outer.len().saturating_sub(1));
    let (b_batch, b_matrix) = b.shape().split_at(b.shape().len().saturating_sub(2));
    let (b_depth, columns) = (b_matrix[0], &b_matrix[1..]);
    if depth != b_depth {
        return refuse(&format!("the inner sizes are {depth} and {b_depth}"));
    }
    let Some(batch) = shape::broadcast(a_batch, b_batch) else { return refuse("the batch axes do not broadcast") };
    let (m, n) = (count(rows), count(columns));

    let product = if count(b_batch) == 1 {
        // One tall product reuses `b` better than many short ones.
        bmm(&a.as_view().reshape([count(a_outer), depth])?, &b.as_view().reshape([depth, n])?)
    } else {
        let (a_copy, b_copy) = (stretched(a, a_batch, &batch, [m, depth])?, stretched(b, b_batch, &batch, [depth, n])?);
        let a = a_copy.as_ref().map_or(a.as_view(), AsView::as_view).reshape([count(&batch), m, depth])?;
        let b = b_copy.as_ref().map_or(b.as_view(), AsView::as_view).reshape([count(&batch), depth, n])?;
        bmm(&a, &b)
    };
    product.map_err(blame("matmul"))?.reshape([&batch, rows, columns].concat())
}

/// A copy with a matrix for each place in `batch`, unless `x` has as many already.
fn stretched<T: Float>(
    x: &impl AsView<T>,
    own_batch: &[usize],
    batch: &[usize],
    matrix: [usize; 2],
) -> Result<Option<Tensor<T>>> {
    if count(own_batch) == count(batch) {
        return Ok(None);
    }
    broadcast_to(&x.as_view().reshape([own_batch, &matrix].concat())?, [batch, &matrix].concat()).map(Some)
}
