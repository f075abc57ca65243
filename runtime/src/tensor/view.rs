//! Borrowed ranges of a tensor's first axis.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::methods::{debug_method, reading_methods, writing_methods};
use super::{Region, Sealed, Shape};
use crate::{Element, Result};

/// A read-only range of a tensor's first axis, from [`Tensor::view`](crate::Tensor::view).
///
/// Kernels and graphs take a view wherever they take a tensor.
///
/// ```
/// use kernova::{Device, Tensor};
///
/// let matrix = Tensor::from_slice(&Device::cpu(), &[1, 2, 3, 4, 5, 6], [3, 2])?;
/// let rows = matrix.view(1..)?;
/// assert_eq!(rows.shape(), [2, 2]);
/// assert_eq!(rows.to_vec()?, [3, 4, 5, 6]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct View<'a, T> {
    region: Region<'a>,
    shape: Shape,
    elements: PhantomData<&'a [T]>,
}

/// A writable range of a tensor's first axis, from [`Tensor::view_mut`](crate::Tensor::view_mut).
///
/// ```
/// use kernova::{Device, Tensor};
///
/// let mut matrix = Tensor::zeros(&Device::cpu(), [2, 2])?;
/// matrix.view_mut(1..)?.copy_from_slice(&[3, 4])?;
/// assert_eq!(matrix.to_vec()?, [0, 0, 3, 4]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub struct ViewMut<'a, T> {
    region: Region<'a>,
    shape: Shape,
    elements: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> View<'a, T> {
    pub(super) fn new(region: Region<'a>, shape: Shape) -> Self {
        View { region, shape, elements: PhantomData }
    }

    reading_methods!();

    /// Borrows a range of this view's first axis.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'a, T>> {
        let (shape, elements) = self.shape.rows("view", range)?;
        Ok(View::new(self.region.slice::<T>(elements), shape))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// The region's tensor must be borrowed exclusively for `'a`.
    pub(super) fn new(region: Region<'a>, shape: Shape) -> Self {
        ViewMut { region, shape, elements: PhantomData }
    }

    reading_methods!();
    writing_methods!();
}

impl<T> Sealed<T> for View<'_, T> {
    #[inline]
    fn kernova_region(&self) -> Region<'_> {
        self.region
    }

    #[inline]
    fn kernova_shape(&self) -> &Shape {
        &self.shape
    }
}

impl<T> Sealed<T> for ViewMut<'_, T> {
    #[inline]
    fn kernova_region(&self) -> Region<'_> {
        self.region
    }

    #[inline]
    fn kernova_shape(&self) -> &Shape {
        &self.shape
    }
}

impl<T: Element> fmt::Debug for View<'_, T> {
    debug_method!("View");
}

impl<T: Element> fmt::Debug for ViewMut<'_, T> {
    debug_method!("ViewMut");
}
