//! The methods that tensors and views share, written once.
//!
//! They are inherent, so that users import no trait. A view cannot get them through `DerefMut`
//! to a tensor, since `mem::swap` would then let it outlive its borrow.

/// Methods for a type that is `AsView<T>`.
macro_rules! reading_methods {
    () => {
        /// The size of each axis, outermost first.
        #[inline]
        pub fn shape(&self) -> &[usize] {
            &self.shape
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

        /// Copies the elements to a new tensor on any device, through the host if it is another.
        pub fn to_device(&self, device: &$crate::Device) -> $crate::Result<$crate::Tensor<T>> {
            if device != self.device() {
                self.device().may_block("to_device")?;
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
            let (elements, shape) = (self.to_vec_async().await?, self.shape.clone());
            // A large upload waits for the queue that it goes to.
            device.offload(move |device| $crate::Tensor::from_slice(device, &elements, &*shape)).await
        }

        /// Gives the same elements another shape, without copying them.
        pub fn reshape(mut self, shape: impl AsRef<[usize]>) -> $crate::Result<Self> {
            self.shape = Shape::holding("reshape", shape.as_ref(), self.len())?;
            Ok(self)
        }
    };
}

/// Methods for a type that is `AsViewMut<T>`.
macro_rules! writing_methods {
    () => {
        /// Borrows a range of the first axis.
        pub fn view(&self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::View<'_, T>> {
            $crate::AsView::as_view(self).view(range)
        }

        /// Borrows a range of the first axis for writing.
        pub fn view_mut(&mut self, range: impl std::ops::RangeBounds<usize>) -> $crate::Result<$crate::ViewMut<'_, T>> {
            let (shape, elements) = self.shape.rows("view_mut", range)?;
            Ok($crate::ViewMut::new(Self::kernova_region(self).slice::<T>(elements), shape))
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

        /// Overwrites the elements with those of a tensor of the same length on the same queue.
        pub fn copy_from(&mut self, source: &impl $crate::AsView<T>) -> $crate::Result<()> {
            // SAFETY: `self` is borrowed exclusively.
            unsafe { self.kernova_region().copy_from(source.kernova_region()) }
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
