//! Borrowed parts of a tensor or of host memory.

use std::fmt;
use std::marker::PhantomData;

use super::methods::{debug_method, reading_methods, writing_methods};
use super::window::Window;
use super::{Region, Sealed, Shape};
use crate::Element;

/// A read-only part of a tensor or of host memory, such as [`Tensor::narrow`](crate::Tensor::narrow) gives.
///
/// Kernels and graphs take a view wherever they take a tensor. An [`NdSlice`](crate::NdSlice) uses any view in place.
/// Other parameters get a copy of one whose elements do not lie side by side in row-major order.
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
    window: Window<'a>,
    elements: PhantomData<&'a [T]>,
}

/// A writable part of a tensor or of host memory, such as [`Tensor::narrow_mut`](crate::Tensor::narrow_mut) gives.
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
    window: Window<'a>,
    elements: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> View<'a, T> {
    #[inline]
    pub(super) fn new(window: Window<'a>) -> Self {
        View { window, elements: PhantomData }
    }

    fn window(&self) -> &Window<'a> {
        &self.window
    }

    fn set_shape(&mut self, shape: Shape) {
        self.window.shape = shape;
    }

    reading_methods!('a);
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// The window's elements must be distinct, and borrowed exclusively for `'a`.
    #[inline]
    pub(super) fn new(window: Window<'a>) -> Self {
        ViewMut { window, elements: PhantomData }
    }

    fn window(&self) -> &Window<'_> {
        &self.window
    }

    fn set_shape(&mut self, shape: Shape) {
        self.window.shape = shape;
    }

    reading_methods!('_);
    writing_methods!();
}

macro_rules! sealed {
    ($($view:ty),*) => {$(
        impl<T> Sealed<T> for $view {
            #[inline]
            fn kernova_region(&self) -> Region<'_> {
                self.window.region()
            }

            #[inline]
            fn kernova_shape(&self) -> Option<&[usize]> {
                Some(&self.window.shape)
            }
        }
    )*};
}

sealed!(View<'_, T>, ViewMut<'_, T>);

impl<T: Element> fmt::Debug for View<'_, T> {
    debug_method!("View");
}

impl<T: Element> fmt::Debug for ViewMut<'_, T> {
    debug_method!("ViewMut");
}
