//! Sorting and top-k.
//!
//! Each number becomes [an unsigned key](keys), so the algorithms exist once for all types. They find positions,
//! at which the elements are then taken with their bits unchanged. No group ever waits for another.

mod keys;
mod radix;
mod radix_cpu;
mod radix_gpu;
mod tournament;

use kernova::prelude::*;
use kernova::{AsView, AsViewMut, Result, View};

use crate::shape::{blame, refuse};
use keys::{Keys, is};

/// Each row of the last axis in order, and the position that each element had in its row.
///
/// `T` is any number type. Equal elements keep their order, -0 equals 0, and NaN is the greatest.
///
/// ```
/// use kernova_kernels::ops;
///
/// let (values, positions) = ops::sort(&[3, -1, 4, -1], false)?;
/// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![-1, -1, 3, 4], vec![1, 3, 0, 2]));
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn sort<T: Element>(x: &(impl AsView<T> + ?Sized), descending: bool) -> Result<(Tensor<T>, Tensor<u32>)> {
    let x = x.as_view();
    first_of_rows(&x, row_len(x.shape()), descending).map_err(blame("sort"))
}

/// The `k` greatest elements of each row of the last axis, and their positions in it: the start of a descending [`sort`].
///
/// ```
/// use kernova_kernels::ops;
///
/// let (values, positions) = ops::topk(&[0.5f32, 2.0, -1.0, 2.0, 1.0], 3)?;
/// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![2.0, 2.0, 1.0], vec![1, 3, 4]));
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn topk<T: Element>(x: &(impl AsView<T> + ?Sized), k: usize) -> Result<(Tensor<T>, Tensor<u32>)> {
    let x = x.as_view();
    if k > row_len(x.shape()) {
        return refuse("topk", &format!("`k` is {k}, which is more than the last axis has"), &[("x", x.shape())]);
    }
    first_of_rows(&x, k, true).map_err(blame("topk"))
}

/// Puts all of `keys` in ascending order, as [`sort`] would one row, and moves each of `values` with its key.
///
/// The values can be of any element type, and there must be as many as there are keys.
///
/// ```
/// use kernova_kernels::ops;
///
/// let (mut depths, mut colours) = ([0.7f32, 0.2], [[255u8, 0, 0], [0, 0, 255]]);
/// ops::sort_by_key(&mut depths, &mut colours)?;
/// assert_eq!((depths, colours), ([0.2, 0.7], [[0, 0, 255], [255, 0, 0]]));
/// # kernova::Result::<()>::Ok(())
/// ```
pub fn sort_by_key<K: Element, V: Element>(
    keys: &mut (impl AsViewMut<K> + ?Sized),
    values: &mut (impl AsViewMut<V> + ?Sized),
) -> Result<()> {
    let (mut keys, mut values) = (keys.as_view_mut(), values.as_view_mut());
    if keys.len() != values.len() {
        return refuse(
            "sort_by_key",
            "each key needs one value",
            &[("keys", keys.shape()), ("values", values.shape())],
        );
    }
    let mut run = || {
        if let Some(words) = words_to_carry(&keys.as_view(), &values.as_view()) {
            let (sorted, words) =
                radix::sort::<K>(Keys::new(&keys.as_view(), false)?.high_words()?, words?, keys.len())?;
            // An integer's key differs from it by a flip, which a second one undoes.
            let numbers = Keys::new(&sorted.reinterpret::<K>()?, false)?.high_words()?;
            keys.copy_from(&numbers.reinterpret()?)?;
            return values.copy_from(&words.reinterpret()?);
        }
        let positions = least(&keys.as_view(), keys.len(), keys.len(), false)?;
        // Both are taken first, so that a refused call changes neither.
        let sorted = (keys.take(&positions)?, values.take(&positions)?);
        keys.copy_from(&sorted.0)?;
        values.copy_from(&sorted.1)
    };
    run().map_err(blame("sort_by_key"))
}

/// A copy of the values, if the sort can carry them in place of positions. Taking both sides at scattered positions
/// afterwards would cost a quarter of the time.
fn words_to_carry<K: Element, V: Element>(keys: &View<K>, values: &View<V>) -> Option<Result<Tensor<u32>>> {
    let words = values.reinterpret::<u32>().ok().filter(|words| words.reinterpret::<V>().is_ok())?;
    (is!(K: u32, i32) && !keys.is_empty()).then(|| words.try_clone())
}

/// One value acts as a row.
fn row_len(shape: &[usize]) -> usize {
    shape.last().copied().unwrap_or(1)
}

fn first_of_rows<T: Element>(x: &View<T>, k: usize, descending: bool) -> Result<(Tensor<T>, Tensor<u32>)> {
    let (len, mut shape) = (row_len(x.shape()), x.shape().to_vec());
    match shape.last_mut() {
        Some(last) => *last = k,
        None if k == 0 => shape.push(0),
        None => {}
    }
    let mut positions = least(x, len, k, descending)?.reshape(shape)?;
    let values = x.take(&positions)?;
    if x.len() > len {
        within_rows(len as u32, &mut positions)?;
    }
    Ok((values, positions))
}

/// The flat positions of the `k` least keys of each row of `len`, in order.
fn least<T: Element>(x: &View<T>, len: usize, k: usize, descending: bool) -> Result<Tensor<u32>> {
    let keys = Keys::new(x, descending)?;
    if x.is_empty() || k == 0 {
        return Tensor::zeros(x.device(), [0]);
    }
    let high = keys.high_words()?;
    match keys.low_words()? {
        None => tournament::least::<T>(high, len, k),
        Some(low) => {
            let by_low = radix::order::<T>(low, len)?;
            radix::starts(radix::sort::<T>(high.take(&by_low)?, by_low, len)?.1, len, k)
        }
    }
}

#[kernel]
fn within_rows(len: u32, positions: &mut [u32]) {
    positions[global_id()] %= len;
}
