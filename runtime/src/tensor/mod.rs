//! Dense, row-major arrays on a device.

mod borrow;
mod compound;
#[allow(missing_docs)]
mod copy;
mod display;
#[cfg(feature = "dlpack")]
mod dlpack;
mod host;
mod methods;
mod region;
mod shape;
mod strides;
mod structs;
#[allow(missing_docs)]
mod take;
mod view;
mod window;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;

pub use borrow::{AsView, AsViewMut};
pub(crate) use borrow::{Sealed, SealedMut};
pub use compound::{compounds, compounds_mut};
pub use copy::Staged;
#[cfg(feature = "dlpack")]
pub use dlpack::Imported;
use methods::{debug_method, reading_methods, writing_methods};
pub(crate) use region::Region;
pub(crate) use shape::Shape;
pub(crate) use strides::Strides;
pub use structs::{FromFields, NamedTensors, Parameters, TensorSource, TensorVisitor, field_name};
pub use view::{View, ViewMut};
use window::Window;

use crate::backend::{Handle, Span};
use crate::device::Block;
use crate::{Device, Element, Result};

/// A dense, row-major array on a device.
///
/// A tensor owns its memory, which returns to the device's pool when it is dropped. It is not
/// `Clone`; [`try_clone`](Tensor::try_clone) makes a copy.
///
/// ```
/// use kernova::{Device, Tensor};
///
/// let mut grid = Tensor::<u32>::zeros(&Device::cpu(), [3, 2])?;
/// grid.view_mut(1..2)?.fill(7)?;
/// assert_eq!(grid.to_vec()?, [0, 0, 7, 7, 0, 0]);
/// # kernova::Result::<()>::Ok(())
/// ```
pub struct Tensor<T> {
    storage: Storage,
    shape: Shape,
    elements: PhantomData<T>,
}

struct Storage {
    device: Device,
    block: Block,
    len: usize,
    /// What keeps the memory alive, if the pool does not. It is dropped after the block is given up.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

// Nothing looks at the owner, except to take a `Vec` back.
impl std::panic::UnwindSafe for Storage {}
impl std::panic::RefUnwindSafe for Storage {}

impl<T: Element> Tensor<T> {
    /// Copies host data, in row-major order, to a new tensor. The shape `[]` holds one value.
    ///
    /// ```
    /// use kernova::{Device, Tensor};
    ///
    /// let matrix = Tensor::from_slice(&Device::cpu(), &[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(matrix.to_string(), "[[1, 2, 3],\n [4, 5, 6]]");
    /// assert_eq!(matrix.reshape([3, 2])?.shape(), [3, 2]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    pub fn from_slice(device: &Device, data: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let shape = Shape::holding("Tensor::from_slice", shape.as_ref(), data.len())?;
        let mut tensor = Tensor::allocate(device, shape, data.len())?;
        tensor.copy_from_slice(data)?;
        Ok(tensor)
    }

    /// A new tensor in which every byte is zero, so numbers are 0 and a `bool` is `false`.
    ///
    /// If zeros are no value of `T`, reading an element [fails](crate::Error::InvalidElement) until it is written.
    pub fn zeros(device: &Device, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        let (shape, len) = Shape::checked("Tensor::zeros", shape.as_ref())?;
        let tensor = Tensor::allocate(device, shape, len)?;
        // SAFETY: nobody else has the tensor yet.
        unsafe { device.queue.fill(&[0], tensor.kernova_region().span)? };
        Ok(tensor)
    }

    /// A new tensor in which each element is `value`.
    pub fn full(device: &Device, shape: impl AsRef<[usize]>, value: T) -> Result<Tensor<T>> {
        let (shape, len) = Shape::checked("Tensor::full", shape.as_ref())?;
        let mut tensor = Tensor::allocate(device, shape, len)?;
        tensor.fill(value)?;
        Ok(tensor)
    }

    fn allocate(device: &Device, shape: Shape, len: usize) -> Result<Tensor<T>> {
        // A size that overflows is refused like any other that is too large.
        Ok(Tensor::new(device, device.queue.allocate(len.saturating_mul(size_of::<T>()))?, shape, len))
    }

    /// A tensor of numbers with unspecified contents, whose memory on the CPU can become a `Vec`.
    pub(crate) fn plain(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
        let (shape, len) = Shape::checked("a new tensor", shape)?;
        Ok(Tensor::new(device, device.queue.allocate_plain(len * size_of::<T>(), size_of::<T>())?, shape, len))
    }

    fn new(device: &Device, block: Block, shape: Shape, len: usize) -> Tensor<T> {
        Tensor { storage: Storage { device: device.clone(), block, len, owner: None }, shape, elements: PhantomData }
    }

    /// Takes over memory that the pool did not allocate.
    ///
    /// # Safety
    ///
    /// The handle names `len` elements on this device's back end, which no other tensor has.
    pub(crate) unsafe fn adopt(device: &Device, handle: Handle, shape: Shape, len: usize) -> Tensor<T> {
        Tensor::new(device, device.queue.pool().adopt(handle, len * size_of::<T>()), shape, len)
    }

    /// Uses memory that stays allocated until `owner` is dropped.
    ///
    /// # Safety
    ///
    /// As for [`Tensor::adopt`].
    pub(crate) unsafe fn owned_by(
        owner: Box<dyn Any + Send + Sync>,
        device: &Device,
        handle: Handle,
        shape: Shape,
        len: usize,
    ) -> Tensor<T> {
        // SAFETY: the caller's promise.
        let mut tensor = unsafe { Tensor::adopt(device, handle, shape, len) }.disowned();
        tensor.storage.owner = Some(owner);
        tensor
    }

    #[cfg(feature = "cuda-backend")]
    pub(crate) fn has_owner(&self) -> bool {
        self.storage.owner.is_some()
    }

    /// Makes the tensor leave its memory allocated when it is dropped.
    pub(crate) fn disowned(mut self) -> Tensor<T> {
        self.storage.block.fate = crate::device::Fate::Disowned;
        self
    }

    fn window(&self) -> Window<'_> {
        borrow::window(self)
    }

    fn set_shape(&mut self, shape: Shape) {
        self.shape = shape;
    }

    reading_methods!('_);
    writing_methods!();
}

/// A tensor with unspecified contents, for a kernel to overwrite.
pub fn uninit<T: Element>(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
    let (shape, len) = Shape::checked("a new tensor", shape)?;
    Tensor::allocate(device, shape, len)
}

impl<T> Sealed<T> for Tensor<T> {
    #[inline]
    fn kernova_region(&self) -> Region<'_> {
        let Storage { device, block, len, .. } = &self.storage;
        Region {
            device,
            span: Span { handle: block.handle, offset: 0, bytes: block.bytes },
            len: *len,
            strides: None,
            ends_tensor: true,
            is_plain: block.is_plain() && device.info().backend.is_host(),
        }
    }

    #[inline]
    fn kernova_shape(&self) -> Option<&[usize]> {
        Some(&self.shape)
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    debug_method!("Tensor");
}

impl Drop for Storage {
    fn drop(&mut self) {
        // SAFETY: the block is this device's, and every borrow of it has ended.
        unsafe { self.device.queue.release(&self.block) }
    }
}
