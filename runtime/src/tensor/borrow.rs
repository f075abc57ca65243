//! The traits through which launchers take tensors, views, host memory, and pointers to these.

use std::cell::{Ref, RefMut};
use std::rc::Rc;
use std::sync::{Arc, MutexGuard, RwLockReadGuard, RwLockWriteGuard};

use super::window::Window;
use super::{Region, Shape, Tensor, View, ViewMut};
use crate::{Device, Element};

/// Anything that a kernel can read as a `&[T]`: a [`Tensor`], a [`View`], a [`ViewMut`], a slice, an array, a `Vec`,
/// an array of ndarray, or a reference, smart pointer or lock guard of one. The trait is sealed.
///
/// A parameter with this bound also has the methods `len` and `is_empty`. Add `?Sized` to take a bare slice too, and
/// then ask its view for the shape.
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
    label = "expected a reference to a `Tensor<{T}>`, a view, a slice or a `Vec`"
)]
pub trait AsView<T: Element>: Length<T> {
    /// A view of all of it.
    #[inline]
    fn as_view(&self) -> View<'_, T> {
        View::new(window(self))
    }

    /// The size of each axis, outermost first.
    #[inline]
    fn shape(&self) -> &[usize]
    where
        Self: Shaped,
    {
        self.kernova_shape().expect("only a slice has no place for its shape")
    }

    /// The device that holds it.
    #[inline]
    fn device(&self) -> &Device {
        self.kernova_region().device
    }
}

/// It has a place from which to lend its shape, which a bare slice lacks.
#[diagnostic::on_unimplemented(
    message = "`{Self}` may be a slice, which cannot lend its shape",
    label = "call `as_view` first"
)]
pub trait Shaped {}

impl<A> Shaped for A {}
#[cfg(feature = "ndarray")]
impl<T, D> Shaped for ndarray::ArrayRef<T, D> {}

/// It is not exported: in scope, it would hide the `const fn len` of arrays. A bound of [`AsView`] gives its methods.
pub trait Length<T>: Sealed<T> {
    /// The number of elements.
    #[inline]
    fn len(&self) -> usize {
        self.kernova_region().len
    }

    /// Whether there are no elements.
    fn is_empty(&self) -> bool {
        self.kernova_region().len == 0
    }
}

impl<T, A: Sealed<T> + ?Sized> Length<T> for A {}

#[inline]
pub(super) fn window<T>(whole: &(impl Sealed<T> + ?Sized)) -> Window<'_> {
    let region = whole.kernova_region();
    Window::new(region, Shape::new(whole.kernova_shape().unwrap_or(&[region.len])))
}

/// The shape `[len]`, borrowed from where a `Vec` or a pointer to a slice keeps that length.
///
/// # Safety
///
/// `holder` consists of whole words.
#[inline]
pub(super) unsafe fn own_length<H>(holder: &H, len: usize) -> Option<&[usize]> {
    // SAFETY: the caller's promise.
    let words: &[usize] =
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(holder).cast(), size_of::<H>() / size_of::<usize>()) };
    words.iter().find(|&&word| word == len).map(std::slice::from_ref)
}

/// Anything that a kernel can write as a `&mut [T]`: a [`Tensor`], a [`ViewMut`], host memory, or a mutable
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
    label = "expected a mutable reference to a `Tensor<{T}>`, a mutable view, a slice or a `Vec`"
)]
pub trait AsViewMut<T: Element>: AsView<T> + SealedMut {
    /// A mutable view of all of it.
    #[inline]
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.kernova_expose();
        ViewMut::new(window(self))
    }
}

/// Its methods are in scope wherever a user names a bound above, hence their prefix.
pub trait Sealed<T> {
    #[doc(hidden)]
    fn kernova_region(&self) -> Region<'_>;
    /// Nothing for a slice, whose shape is its length.
    #[doc(hidden)]
    fn kernova_shape(&self) -> Option<&[usize]>;
}

/// Keeps other crates from making a [`View`] writable.
pub trait SealedMut {
    /// A region has only an address. This lets one that is made from a shared borrow of `self` be written.
    #[doc(hidden)]
    #[inline]
    fn kernova_expose(&mut self) {}
}

impl<T: Element> SealedMut for Tensor<T> {}
impl<T: Element> SealedMut for ViewMut<'_, T> {}

impl<T: Element> AsView<T> for Tensor<T> {}
impl<T: Element> AsView<T> for View<'_, T> {}
impl<T: Element> AsView<T> for ViewMut<'_, T> {}
impl<T: Element> AsViewMut<T> for Tensor<T> {}
impl<T: Element> AsViewMut<T> for ViewMut<'_, T> {}

macro_rules! pointers {
    ([$($bound:tt)*] shared: $($shared:ty),*; exclusive: $($exclusive:ty),*;) => {
        pointers!(@each [$($bound)*] $($shared,)* $($exclusive,)*);
        pointers!(@exclusive [$($bound)*] $($exclusive,)*);
    };
    (@$kind:ident $bound:tt) => {};
    (@exclusive [$($bound:tt)*] $pointer:ty, $($rest:tt)*) => {
        impl<A: SealedMut $($bound)*> SealedMut for $pointer {
            #[inline]
            fn kernova_expose(&mut self) {
                A::kernova_expose(self);
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, A: AsViewMut<T> $($bound)*> AsViewMut<T> for $pointer {}

        pointers!(@exclusive [$($bound)*] $($rest)*);
    };
    (@each [$($bound:tt)*] $pointer:ty, $($rest:tt)*) => {
        impl<T, A: Sealed<T> $($bound)*> Sealed<T> for $pointer {
            #[inline]
            fn kernova_region(&self) -> Region<'_> {
                A::kernova_region(self)
            }

            #[inline]
            fn kernova_shape(&self) -> Option<&[usize]> {
                // SAFETY: only a slice gives none, and each pointer that may lead to one is an address and a length.
                A::kernova_shape(self).or_else(|| unsafe { own_length(self, A::kernova_region(self).len) })
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, A: AsView<T> $($bound)*> AsView<T> for $pointer {}

        pointers!(@each [$($bound)*] $($rest)*);
    };
}

pointers! {
    [+ ?Sized]
    shared: &A, Arc<A>, Rc<A>;
    exclusive: &mut A, Box<A>;
}

pointers! {
    []
    shared: Ref<'_, A>, RwLockReadGuard<'_, A>;
    exclusive: RefMut<'_, A>, MutexGuard<'_, A>, RwLockWriteGuard<'_, A>;
}
