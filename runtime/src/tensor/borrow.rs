//! The traits through which launchers take tensors, views, and pointers to either.

use std::cell::{Ref, RefMut};
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::{Region, Shape, Tensor, View, ViewMut};
use crate::{Device, Element};

/// Anything that a kernel can read as a `&[T]`: a [`Tensor`], a [`View`], a [`ViewMut`], or a
/// reference, smart pointer or lock guard of one. The trait is sealed.
///
/// ```
/// use kernova::{AsView, Device, Tensor};
///
/// fn first_row(matrix: &impl AsView<f32>) -> kernova::Result<Vec<f32>> {
///     matrix.as_view().view(0..1)?.to_vec()
/// }
///
/// let matrix = Tensor::from_slice(&Device::cpu(), &[1.0, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(first_row(&matrix)?, [1.0, 2.0]);
/// assert_eq!(first_row(&matrix.view(1..)?)?, [3.0, 4.0]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor of `{T}`",
    label = "expected a reference to a `Tensor<{T}>`, or to a view of one",
    note = "`Tensor::from_slice` makes a tensor from host data"
)]
pub trait AsView<T: Element>: Sealed<T> {
    /// A view of all of it.
    fn as_view(&self) -> View<'_, T> {
        View::new(self.kernova_region(), self.kernova_shape().clone())
    }

    /// The size of each axis, outermost first.
    #[inline]
    fn shape(&self) -> &[usize] {
        self.kernova_shape()
    }

    /// The number of elements.
    #[inline]
    fn len(&self) -> usize {
        self.kernova_region().len
    }

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds it.
    #[inline]
    fn device(&self) -> &Device {
        self.kernova_region().device
    }
}

/// Anything that a kernel can write as a `&mut [T]`: a [`Tensor`], a [`ViewMut`], or a mutable
/// reference, box or lock guard of one. The trait is sealed.
///
/// ```
/// use kernova::{AsViewMut, Device, Tensor};
///
/// fn reset(values: &mut impl AsViewMut<u32>) -> kernova::Result<()> {
///     values.as_view_mut().fill(0)
/// }
///
/// let mut values = Tensor::from_slice(&Device::cpu(), &[1, 2, 3], [3])?;
/// reset(&mut values.view_mut(..2)?)?;
/// assert_eq!(values.to_vec()?, [0, 0, 3]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable tensor of `{T}`",
    label = "expected a mutable reference to a `Tensor<{T}>`, or to a view from `view_mut`"
)]
pub trait AsViewMut<T: Element>: AsView<T> + SealedMut {
    /// A mutable view of all of it.
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.kernova_region(), self.kernova_shape().clone())
    }
}

/// Its methods are in scope wherever a user names a bound above, hence their prefix.
pub trait Sealed<T> {
    #[doc(hidden)]
    fn kernova_region(&self) -> Region<'_>;
    #[doc(hidden)]
    fn kernova_shape(&self) -> &Shape;
}

/// Keeps other crates from making a [`View`] writable.
pub trait SealedMut {}

impl<T: Element> SealedMut for Tensor<T> {}
impl<T: Element> SealedMut for ViewMut<'_, T> {}

impl<T: Element> AsView<T> for Tensor<T> {}
impl<T: Element> AsView<T> for View<'_, T> {}
impl<T: Element> AsView<T> for ViewMut<'_, T> {}
impl<T: Element> AsViewMut<T> for Tensor<T> {}
impl<T: Element> AsViewMut<T> for ViewMut<'_, T> {}

macro_rules! pointers {
    (shared: $($shared:ty),*; exclusive: $($exclusive:ty),*;) => {
        $(pointers!($shared);)*
        $(
            pointers!($exclusive);

            impl<A: SealedMut> SealedMut for $exclusive {}

            #[diagnostic::do_not_recommend]
            impl<T: Element, A: AsViewMut<T>> AsViewMut<T> for $exclusive {}
        )*
    };
    ($pointer:ty) => {
        impl<T, A: Sealed<T>> Sealed<T> for $pointer {
            #[inline]
            fn kernova_region(&self) -> Region<'_> {
                A::kernova_region(self)
            }

            #[inline]
            fn kernova_shape(&self) -> &Shape {
                A::kernova_shape(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, A: AsView<T>> AsView<T> for $pointer {}
    };
}

pointers! {
    shared: &A, Arc<A>, Rc<A>, Ref<'_, A>, RwLockReadGuard<'_, A>;
    exclusive: &mut A, Box<A>, RefMut<'_, A>, MutexGuard<'_, A>, RwLockWriteGuard<'_, A>;
}
