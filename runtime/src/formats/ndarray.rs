//! `ndarray`'s arrays as arguments, and copies between them and tensors.

use ndarray::{ArrayBase, ArrayD, ArrayRef, Data, DataMut, Dimension};

use crate::tensor::{Region, Sealed, SealedMut, Strides};
use crate::{AsView, AsViewMut, Device, Element, Error, Result, Tensor, View, ViewMut};

fn region<'a, T>(first: *const T, sizes: &'a [usize], steps: &'a [isize]) -> Region<'a> {
    let (strides, len) = (Strides { sizes, steps: bytemuck::cast_slice(steps) }, sizes.iter().product());
    if strides.is_dense() {
        return Region::borrowed(first, len);
    }
    let (before, all) = strides.extent();
    Region { len, strides: Some(strides), ..Region::borrowed(first.wrapping_sub(before), all) }
}

macro_rules! arrays {
    ($([$($shared:tt)*] [$($exclusive:tt)*] $ty:ty;)*) => {$(
        impl<T, D: Dimension, $($shared)*> Sealed<T> for $ty {
            fn kernova_region(&self) -> Region<'_> {
                region(self.as_ptr(), self.shape(), self.strides())
            }

            fn kernova_shape(&self) -> Option<&[usize]> {
                Some(self.shape())
            }
        }

        impl<T, D: Dimension, $($exclusive)*> SealedMut for $ty {
            /// An array that shares its elements gets its own here.
            fn kernova_expose(&mut self) {
                self.as_mut_ptr().expose_provenance();
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, D: Dimension, $($shared)*> AsView<T> for $ty {}
        #[diagnostic::do_not_recommend]
        impl<T: Element, D: Dimension, $($exclusive)*> AsViewMut<T> for $ty {}
    )*};
}

arrays! {
    [S: Data<Elem = T>] [S: DataMut<Elem = T>] ArrayBase<S, D, T>;
    [] [] ArrayRef<T, D>;
}

impl<T: Element> Tensor<T> {
    /// Copies an array or a view of one, in any layout, to a new tensor of the same shape.
    ///
    /// ```
    /// use kernova::{Device, Tensor, ndarray::array};
    ///
    /// let tensor = Tensor::from_ndarray(&Device::cpu(), &array![[1, 2], [3, 4]].t())?;
    /// assert_eq!(tensor.to_vec()?, [1, 3, 2, 4]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn from_ndarray<D: Dimension>(device: &Device, array: &ArrayRef<T, D>) -> Result<Tensor<T>> {
        if let Some(elements) = array.as_slice() {
            return Tensor::from_slice(device, elements, array.shape());
        }
        // A broadcast view can be far larger than its memory, so the tensor is made first.
        let mut tensor = crate::tensor::uninit(device, array.shape())?;
        tensor.copy_from_slice(&array.iter().copied().collect::<Vec<_>>())?;
        Ok(tensor)
    }
}

macro_rules! to_ndarray {
    ($($ty:ty),*) => {$(
        impl<T: Element> $ty {
            /// Like [`to_vec`](Self::to_vec), into an array of the same shape.
            pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
                self.device().may_block("to_ndarray")?;
                array(self.shape(), self.to_vec()?)
            }

            /// Like [`to_ndarray`](Self::to_ndarray), without blocking.
            pub async fn to_ndarray_async(&self) -> Result<ArrayD<T>> {
                array(self.shape(), self.to_vec_async().await?)
            }
        }
    )*};
}

to_ndarray!(Tensor<T>, View<'_, T>, ViewMut<'_, T>);

fn array<T>(shape: &[usize], elements: Vec<T>) -> Result<ArrayD<T>> {
    ArrayD::from_shape_vec(shape, elements)
        .map_err(|error| Error::invalid_argument("to_ndarray", format!("ndarray refuses shape {shape:?}: {error}")))
}
