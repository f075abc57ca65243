//! The exclusive prefix sum, and the stream compaction that is built on it.

use std::any::TypeId;

use kernova::prelude::*;
use kernova::{AsView, Error, Result};

use crate::shape::{blame, refuse};

/// For each element of the flattened tensor, the sum of those before it. The result has one axis.
///
/// `T` is any number type. Integers wrap.
///
/// ```
/// use kernova_kernels::ops;
///
/// assert_eq!(ops::exclusive_scan(&[3u32, 1, 4, 1])?.to_vec()?, [0, 3, 4, 8]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn exclusive_scan<T: Element>(x: &(impl AsView<T> + ?Sized)) -> Result<Tensor<T>> {
    if TypeId::of::<T>() == TypeId::of::<bool>() {
        return Err(Error::invalid_argument(
            "exclusive_scan",
            "`bool` is not a number type; cast a mask to `u32` to count it",
        ));
    }
    sums_before(&x.as_view().reshape([x.len()])?).map_err(blame("exclusive_scan"))
}

/// The elements whose `mask` is true, in row-major order, as from PyTorch's `masked_select`. The result has one axis.
///
/// `mask` has the shape of `x`, or is flat and as long. The call waits for the device, which alone knows the result's length.
///
/// ```
/// use kernova_kernels::ops;
///
/// assert_eq!(ops::compact(&[3, 1, 4, 1], &[true, false, true, false])?.to_vec()?, [3, 4]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn compact<T: Element>(x: &(impl AsView<T> + ?Sized), mask: &(impl AsView<bool> + ?Sized)) -> Result<Tensor<T>> {
    let (x, mask) = (x.as_view(), mask.as_view());
    if mask.shape() != x.shape() && mask.shape() != [x.len()] {
        return refuse(
            "compact",
            "the mask needs one value for each element",
            &[("x", x.shape()), ("mask", mask.shape())],
        );
    }
    let run = || {
        let counts = counts_before(&mask.reshape([x.len()])?)?;
        let mut positions = Tensor::zeros(counts.device(), [counts.view(x.len()..)?.item()? as usize])?;
        list_positions(&counts, &mut positions)?;
        x.take(&positions)
    };
    run().map_err(blame("compact"))
}

graph! {
    fn sums_before<T: Element>(x: T[N]) -> T[N] {
        (if N.index() > 0 { x.gather(N, N.index() - 1) } else { 0 }).cumsum(N)
    }

    /// One more count follows the last element's.
    fn counts_before(mask: bool[N]) -> u32[Counts] {
        let Counts = dim(N.len() + 1);
        (if Counts.index() > 0 { mask.gather(N, Counts.index() - 1) as u32 } else { 0 }).cumsum(Counts)
    }
}

#[kernel(threads = counts.len() - 1)]
fn list_positions(counts: &[u32], positions: &mut [u32]) {
    let (before, after) = (counts[global_id()], counts[global_id() + 1]);
    if after > before {
        positions[before as usize] = global_id() as u32;
    }
}
