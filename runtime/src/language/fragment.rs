//! A small matrix that a subgroup holds together.

use std::marker::PhantomData;

use super::Float;
use super::builtins::kernel_only;

/// A matrix of 16 × 16 numbers that a subgroup holds together, and that tensor cores multiply.
///
/// In a kernel that uses one, a subgroup is 32 neighbours along x on every device, so `group_size` is a multiple of 32.
/// Its operations are subgroup operations: the whole group must reach each together, and the threads of a subgroup must
/// give it the same arguments. Slices are of tensors or of shared memory, and are checked.
///
/// ```
/// use kernova::prelude::*;
///
/// /// Each group has one tile of `left` times the transpose of `right`.
/// #[kernel(groups = [cols / 16, left.len() / depth / 16], group_size = 32)]
/// fn dense(left: &[f16], right: &[f16], depth: usize, cols: usize, out: &mut [f32]) {
///     let (row, col) = (group_id_y() * 16, group_id() * 16);
///     let mut sum = Fragment::<f32>::zeros();
///     for k in (0..depth).step_by(16) {
///         let a = Fragment::<f16>::load(&left[row * depth + k..], depth);
///         let b = Fragment::<f16>::load_transposed(&right[col * depth + k..], depth);
///         sum = a.mul_add(b, sum);
///     }
///     sum.map(|value| value.max(0.0)).store(&mut out[row * cols + col..], cols);
/// }
///
/// let (ones, mut out) = (vec![f16::ONE; 16 * 32], vec![0.0; 16 * 16]);
/// dense(&ones, &ones, 32, 16, &mut out)?;
/// assert_eq!(out, [32.0; 16 * 16]);
/// # kernova::Result::<()>::Ok(())
/// ```
///
/// # Panics
///
/// Each function panics on the host. It works only inside a launched kernel.
#[derive(Clone, Copy)]
pub struct Fragment<T>(PhantomData<T>);

#[expect(unused_variables, reason = "the names are for the docs")]
impl<T: Float> Fragment<T> {
    /// All zeros.
    #[track_caller]
    pub fn zeros() -> Self {
        kernel_only("Fragment::zeros")
    }

    /// The matrix whose row `r` starts at `from[r * stride]`. With a stride of 0, all rows are the same.
    #[track_caller]
    pub fn load(from: &[T], stride: usize) -> Self {
        kernel_only("Fragment::load")
    }

    /// The matrix whose column `c` starts at `from[c * stride]`. With a stride of 0, all columns are the same.
    #[track_caller]
    pub fn load_transposed(from: &[T], stride: usize) -> Self {
        kernel_only("Fragment::load_transposed")
    }

    /// Writes row `r` from `to[r * stride]` on. The stride must be at least 16.
    #[track_caller]
    pub fn store(self, to: &mut [T], stride: usize) {
        kernel_only("Fragment::store")
    }

    /// The matrix product `self · right`, plus `sum`. It computes in `f32`, and the order of the sum depends on the device.
    #[must_use = "it gives the new sum, and changes nothing"]
    #[track_caller]
    pub fn mul_add(self, right: Self, sum: Fragment<f32>) -> Fragment<f32> {
        kernel_only("Fragment::mul_add")
    }

    /// Applies a function to each number. It can change the type, as `sum.map(f16::from_f32)` does.
    #[must_use = "it gives a new fragment, and changes nothing"]
    #[track_caller]
    pub fn map<U: Float>(self, f: impl Fn(T) -> U) -> Fragment<U> {
        kernel_only("Fragment::map")
    }

    /// Applies a function to each number and the one in the same place of `other`.
    #[must_use = "it gives a new fragment, and changes nothing"]
    #[track_caller]
    pub fn zip_with<U: Float, V: Float>(self, other: Fragment<U>, f: impl Fn(T, U) -> V) -> Fragment<V> {
        kernel_only("Fragment::zip_with")
    }
}
