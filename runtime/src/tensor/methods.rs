//! The methods that tensors and views share, written once.
//!
//! They are inherent, so that users import no trait. A view cannot get them through `DerefMut`
//! to a tensor, since `mem::swap` would then let it outlive its borrow.

/// Methods for a type that is `AsView<T>`. Its parts are borrowed for `$part`.
macro_rules! reading_methods {
    ($part:lifetime) => {
        /// The size of each axis, outermost first.
        #[inline]
        pub fn shape(&self) -> &[usize] {
            $crate::tensor::AsView::shape(self)
        }

        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.kernova_region().len
        }

        /// Whether there are no elements.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// The device that holds the elements.
        #[inline]
        pub fn device(&self) -> &$crate::Device {
            self.kernova_region().device
        }

        /// Waits for the elements and copies them to the host, in row-major order.
        ///
        /// Fails if they are [poisoned](crate::Error::Fault), or if one is [invalid](crate::Error::InvalidElement).
        pub fn to_vec(&self) -> $crate::Result<Vec<T>> {
            self.kernova_region().read_vec()
        }

        /// Like [`to_vec`](Self::to_vec), into a slice of the same length.
        pub fn copy_to_slice(&self, data: &mut [T]) -> $crate::Result<()> {
            self.kernova_region().read(data)
        }

        /// Waits for the only element, and gives it.
        pub fn item(&self) -> $crate::Result<T> {
            if self.len() != 1 {
                return Err($crate::Error::invalid_argument("item", format!("it needs one element, but the shape is {:?}", self.shape())));
            }
            Ok(self.to_vec()?[0])
        }

        /// The elements in place, if they are on the CPU and dense.
        ///
        /// Fails as [`to_vec`](Self::to_vec) does.
        pub fn as_slice(&self) -> $crate::Result<&$part [T]> {
            // SAFETY: nobody writes the elements while they are borrowed.
            Ok(unsafe { &*self.kernova_region().on_host("as_slice")? })
        }

        /// Copies the elements to a new, dense tensor on the same device.
        pub fn try_clone(&self) -> $crate::Result<$crate::Tensor<T>> {
            self.to_device(self.device())
        }

        /// Borrows a range of the first axis.
        pub fn view(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::View<$part, T>> {
            self.window().narrow("view", size_of::<T>(), 0, range).map($crate::View::new)
        }

        /// Borrows a range of any axis.
        pub fn narrow(&self, axis: usize, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::View<$part, T>> {
            self.window().narrow("narrow", size_of::<T>(), axis, range).map($crate::View::new)
        }

        /// Borrows the elements with the axes in another order: axis `k` of the view is axis `axes[k]` of this.
        pub fn permute(&self, axes: impl AsRef<[usize]>) -> $crate::Result<$crate::View<$part, T>> {
            self.window().permute("permute", size_of::<T>(), axes.as_ref()).map($crate::View::new)
        }

        /// Borrows the parts of arrays or vectors, as one more axis: `[f32; 3]` in shape `[N]` gives `f32` in shape `[N, 3]`.
        pub fn as_flattened(&self) -> $crate::Result<$crate::View<$part, T::Part>>
        where
            T: $crate::Flatten,
        {
            self.window().flatten("as_flattened", size_of::<T::Part>(), T::PARTS).map($crate::View::new)
        }

        /// Borrows the last axis, whose size must be `N`, as arrays. It undoes [`as_flattened`](Self::as_flattened).
        pub fn as_chunks<const N: usize>(&self) -> $crate::Result<$crate::View<$part, [T; N]>> {
            self.window().chunk("as_chunks", size_of::<T>(), N).map($crate::View::new)
        }

        /// Borrows the same bits as another type of the same size, as PyTorch's `view(dtype)` does.
        ///
        /// `T` must have no padding, any bits must be a value of `U`, and `U` must need no more alignment than `T`.
        pub fn reinterpret<U: $crate::Element>(&self) -> $crate::Result<$crate::View<$part, U>> {
            $crate::element::require_reinterpretable::<T, U>()?;
            Ok($crate::View::new(self.window().clone()))
        }

        /// A new tensor, in the shape of `positions`, of the elements at those places in row-major order. A position past
        /// the end is a [fault](crate::Error::Fault).
        pub fn take(&self, positions: &(impl $crate::AsView<u32> + ?Sized)) -> $crate::Result<$crate::Tensor<T>> {
            $crate::tensor::take::take($crate::AsView::as_view(self), positions.as_view())
        }

        /// Copies the elements to a new tensor on any device, through the host if it is another.
        pub fn to_device(&self, device: &$crate::Device) -> $crate::Result<$crate::Tensor<T>> {
            if device != self.device() {
                self.device().may_block("to_device")?;
                if let Ok(elements) = self.as_slice() {
                    return $crate::Tensor::from_slice(device, elements, self.shape());
                }
                return $crate::Tensor::from_slice(device, &self.to_vec()?, self.shape());
            }
            let mut copy = $crate::tensor::uninit(device, self.shape())?;
            copy.copy_from(self)?;
            Ok(copy)
        }

        /// Like [`to_vec`](Self::to_vec), without blocking.
        pub async fn to_vec_async(&self) -> $crate::Result<Vec<T>> {
            self.kernova_region().read_vec_async().await
        }

        /// Like [`copy_to_slice`](Self::copy_to_slice), without blocking. If the future is dropped,
        /// `data` is unchanged.
        pub async fn copy_to_slice_async(&self, data: &mut [T]) -> $crate::Result<()> {
            self.kernova_region().read_async(data).await
        }

        /// Like [`to_device`](Self::to_device), without blocking.
        pub async fn to_device_async(&self, device: &$crate::Device) -> $crate::Result<$crate::Tensor<T>> {
            if device == self.device() {
                return self.to_device(device);
            }
            let (elements, shape) = (self.to_vec_async().await?, Shape::new(self.shape()));
            // A large upload waits for the queue that it goes to.
            device.offload(move |device| $crate::Tensor::from_slice(device, &elements, &*shape)).await
        }

        /// Gives the same elements another shape, without copying them.
        pub fn reshape(mut self, shape: impl AsRef<[usize]>) -> $crate::Result<Self> {
            self.set_shape(Shape::holding("reshape", shape.as_ref(), self.len())?);
            Ok(self)
        }
    };
}

/// Methods for a type that is `AsViewMut<T>`.
macro_rules! writing_methods {
    () => {
        /// Borrows a range of the first axis for writing.
        pub fn view_mut(&mut self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::ViewMut<'_, T>> {
            self.window().narrow("view_mut", size_of::<T>(), 0, range).map($crate::ViewMut::new)
        }

        /// Like [`narrow`](Self::narrow), for writing.
        pub fn narrow_mut(
            &mut self,
            axis: usize,
            range: impl std::ops::RangeBounds<usize>,
        ) -> $crate::Result<$crate::ViewMut<'_, T>> {
            self.window().narrow("narrow_mut", size_of::<T>(), axis, range).map($crate::ViewMut::new)
        }

        /// Like [`permute`](Self::permute), for writing.
        pub fn permute_mut(&mut self, axes: impl AsRef<[usize]>) -> $crate::Result<$crate::ViewMut<'_, T>> {
            self.window().permute("permute_mut", size_of::<T>(), axes.as_ref()).map($crate::ViewMut::new)
        }

        /// Like [`as_flattened`](Self::as_flattened), for writing.
        pub fn as_flattened_mut(&mut self) -> $crate::Result<$crate::ViewMut<'_, T::Part>>
        where
            T: $crate::Flatten,
        {
            self.window().flatten("as_flattened_mut", size_of::<T::Part>(), T::PARTS).map($crate::ViewMut::new)
        }

        /// Like [`as_chunks`](Self::as_chunks), for writing.
        pub fn as_chunks_mut<const N: usize>(&mut self) -> $crate::Result<$crate::ViewMut<'_, [T; N]>> {
            self.window().chunk("as_chunks_mut", size_of::<T>(), N).map($crate::ViewMut::new)
        }

        /// Like [`as_slice`](Self::as_slice), for writing.
        pub fn as_mut_slice(&mut self) -> $crate::Result<&mut [T]> {
            // SAFETY: `self` is borrowed exclusively.
            Ok(unsafe { &mut *Self::kernova_region(self).on_host("as_mut_slice")? })
        }

        /// Sets every element, and clears any [poison](crate::Error::Fault).
        pub fn fill(&mut self, value: T) -> $crate::Result<()> {
            // SAFETY: `self` is borrowed exclusively.
            unsafe { self.kernova_region().fill(value) }
        }

        /// Overwrites the elements with those of a slice of the same length.
        pub fn copy_from_slice(&mut self, data: &[T]) -> $crate::Result<()> {
            // SAFETY: `self` is borrowed exclusively.
            unsafe { self.kernova_region().write(data) }
        }

        /// Overwrites the elements with those of a tensor of the same length that one launch could take with it.
        pub fn copy_from(&mut self, source: &(impl $crate::AsView<T> + ?Sized)) -> $crate::Result<()> {
            // SAFETY: `self` is borrowed exclusively.
            unsafe { self.kernova_region().copy_from::<T>(source.kernova_region()) }
        }
    };
}

/// Shows what is known without waiting for the device.
macro_rules! debug_method {
    ($name:literal) => {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.debug_struct($name)
                .field("element", &format_args!("{}", std::any::type_name::<T>()))
                .field("shape", &self.shape())
                .field("device", &self.device().info().id)
                .finish()
        }
    };
}

pub(super) use {debug_method, reading_methods, writing_methods};
