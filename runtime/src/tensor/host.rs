//! The user's own memory as arguments and views, and tensors that share theirs with a `Vec` or a slice.

use std::mem::ManuallyDrop;

use super::borrow::own_length;
use super::window::Window;
use super::{AsView, AsViewMut, Region, Sealed, SealedMut, Shape, Tensor, View, ViewMut};
use crate::backend::host::{BORROWED, address};
use crate::backend::{Handle, Span};
use crate::{Device, Element, Error, Result};

impl<'a> Region<'a> {
    /// `len` elements from `start` on. The region's methods may write them only if the pointer may.
    #[inline]
    pub(crate) fn borrowed<T>(start: *const T, len: usize) -> Region<'a> {
        let span = Span { handle: BORROWED, offset: start.expose_provenance(), bytes: len * size_of::<T>() };
        Region { device: Device::host(), span, len, strides: None, ends_tensor: true, is_plain: true }
    }

    /// It is the user's own memory, which cannot be poisoned and must always hold values of its type.
    #[inline]
    pub(crate) fn is_borrowed(self) -> bool {
        self.span.is_borrowed_on(self.device)
    }

    /// Where the elements are on the host, if they are dense, and fit to be read.
    pub(crate) fn on_host<T: Element>(self, operation: &'static str) -> Result<*mut [T]> {
        if !self.device.info().backend.is_host() {
            return Err(Error::unsupported(
                operation,
                self.device.info(),
                "the elements are not in host memory; use `to_vec`",
            ));
        }
        self.require_dense(operation)?;
        self.device.queue.check_unpoisoned(self.span)?;
        // SAFETY: the region is live memory of the host.
        unsafe { self.check_valid::<T>(address(self.span))? };
        Ok(std::ptr::slice_from_raw_parts_mut(address(self.span).cast(), self.len))
    }
}

macro_rules! sequences {
    ($([$($params:tt)*] $ty:ty => |$this:ident| $shape:expr;)*) => {$(
        impl<T, $($params)*> Sealed<T> for $ty {
            #[inline]
            fn kernova_region(&self) -> Region<'_> {
                Region::borrowed(self.as_ptr(), <[T]>::len(self))
            }

            #[inline]
            fn kernova_shape(&self) -> Option<&[usize]> {
                let $this = self;
                $shape
            }
        }

        impl<T, $($params)*> SealedMut for $ty {
            #[inline]
            fn kernova_expose(&mut self) {
                self.as_mut_ptr().expose_provenance();
            }
        }

        #[diagnostic::do_not_recommend]
        impl<T: Element, $($params)*> AsView<T> for $ty {}
        #[diagnostic::do_not_recommend]
        impl<T: Element, $($params)*> AsViewMut<T> for $ty {}
    )*};
}

sequences! {
    [] [T] => |_slice| None;
    [const N: usize] [T; N] => |_array| Some(&[N]);
    // SAFETY: a `Vec` is a pointer, a capacity and a length.
    [] Vec<T> => |vec| unsafe { own_length(vec, Vec::len(vec)) };
}

impl<'a, T: Element> View<'a, T> {
    /// Gives host memory a shape, without copying it. Kernels that take it run on the CPU.
    ///
    /// ```
    /// use kernova::View;
    ///
    /// let numbers = [1, 2, 3, 4, 5, 6];
    /// assert_eq!(View::from_slice(&numbers, [2, 3])?.permute([1, 0])?.to_vec()?, [1, 4, 2, 5, 3, 6]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn from_slice(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(View::new(Window::new(
            data.kernova_region(),
            Shape::holding("View::from_slice", shape.as_ref(), data.len())?,
        )))
    }

    /// Like [`from_slice`](View::from_slice), where a step along each axis moves by its stride, counted in elements.
    /// The first element is the slice's first, and elements may be shared or left out.
    pub fn from_strided_slice(data: &'a [T], shape: impl AsRef<[usize]>, strides: impl AsRef<[usize]>) -> Result<Self> {
        View::strided("View::from_strided_slice", data.kernova_region(), shape.as_ref(), strides.as_ref())
    }

    /// Some elements of a dense region, from its first on.
    pub(crate) fn strided(operation: &'static str, data: Region<'a>, shape: &[usize], steps: &[usize]) -> Result<Self> {
        let (shape, len) = Shape::checked(operation, shape)?;
        let last = || {
            shape
                .iter()
                .zip(steps)
                .try_fold(0usize, |last, (size, &step)| last.checked_add((size - 1).checked_mul(step)?))
        };
        if steps.len() != shape.len() || len > 0 && last().is_none_or(|last| last >= data.len) {
            let reason =
                format!("shape {:?} with strides {steps:?} does not fit a slice of {} elements", &*shape, data.len);
            return Err(Error::invalid_argument(operation, reason));
        }
        let whole = Window::new(data, Shape::new(&[data.len]));
        Ok(View::new(whole.part(size_of::<T>(), 0, shape, Shape::new(steps))))
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Gives host memory a shape, without copying it. Kernels that take it run on the CPU.
    pub fn from_slice(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = Shape::holding("ViewMut::from_slice", shape.as_ref(), data.len())?;
        Ok(ViewMut::new(Window::new(Region::borrowed(data.as_mut_ptr(), data.len()), shape)))
    }
}

impl<T: Element> Tensor<T> {
    /// Makes a tensor of a vector's elements, in row-major order. The CPU keeps the vector, and other devices copy it.
    ///
    /// ```
    /// use kernova::{Device, Tensor};
    ///
    /// let mut tensor = Tensor::from_vec(&Device::cpu(), vec![1, 2, 3, 4], [2, 2])?;
    /// tensor.as_mut_slice()?[3] = 7;
    /// assert_eq!(tensor.into_vec()?, [1, 2, 3, 7]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn from_vec(device: &Device, mut data: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let shape = Shape::holding("Tensor::from_vec", shape.as_ref(), data.len())?;
        if !device.info().backend.is_host() || size_of_val(&*data) == 0 {
            return Tensor::from_slice(device, &data, &*shape);
        }
        let (handle, len) = (Handle(data.as_mut_ptr().expose_provenance() as u64), data.len());
        // SAFETY: the vector owns that many elements, and only the tensor has it now.
        Ok(unsafe { Tensor::owned_by(Box::new(data), device, handle, shape, len) })
    }

    /// Waits for the elements, and gives them in row-major order.
    ///
    /// On the CPU it copies nothing if the tensor came from a `Vec`, or from a graph that was given host memory or such
    /// a tensor. Other tensors are aligned in a way that no `Vec` can be, and are copied.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        if !self.kernova_region().is_plain {
            return self.to_vec();
        }
        let elements = self.kernova_region().on_host::<T>("into_vec")?;
        if let Some(vec) = self.storage.owner.as_mut().and_then(|owner| owner.downcast_mut::<Vec<T>>()) {
            return Ok(std::mem::take(vec));
        }
        let Some(layout) = self.storage.block.plain_layout().filter(|layout| layout.align() == size_of::<T>()) else {
            return self.to_vec();
        };
        // SAFETY: the global allocator gave the block with this layout, and the pool lets go of it.
        let vec = ManuallyDrop::new(unsafe {
            Vec::from_raw_parts(elements.cast(), self.len(), layout.size() / size_of::<T>())
        });
        drop(self.disowned());
        Ok(ManuallyDrop::into_inner(vec))
    }
}
