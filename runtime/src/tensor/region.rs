//! Some elements on a device, without their type or shape: what tensors and views have in common.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::copy::copy_strided;
use super::{Sealed, Strides, Tensor};
use crate::backend::Span;
use crate::element::{bytes_of, first_invalid};
use crate::launch::{same_device, same_length};
use crate::{Device, Element, Error, Result};

/// Borrows the tensor that owns the bytes, so they stay allocated and no other thread writes them.
///
/// The generic methods take the tensor's own element type. Those that write are unsafe, since the
/// borrow must then be exclusive.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    pub(crate) device: &'a Device,
    /// From the lowest element to the highest. With strides, others may be using what lies between them.
    pub(crate) span: Span,
    pub(crate) len: usize,
    /// Absent if it is dense.
    pub(crate) strides: Option<Strides<'a>>,
    /// It is in host memory that is not aligned as the pool aligns it.
    pub(crate) is_plain: bool,
    /// No element of the tensor follows these.
    pub(crate) ends_tensor: bool,
}

impl Region<'_> {
    pub(crate) fn require_dense(self, operation: &'static str) -> Result<()> {
        match self.strides {
            Some(_) => Err(Error::invalid_argument(
                operation,
                "the view's elements do not lie side by side; copy it with `try_clone`",
            )),
            None => Ok(()),
        }
    }

    /// Of a dense region.
    pub(crate) fn slice<T>(self, elements: Range<usize>) -> Self {
        let (offset, bytes) = (self.span.offset + elements.start * size_of::<T>(), elements.len() * size_of::<T>());
        Region {
            span: Span { offset, bytes, ..self.span },
            len: elements.len(),
            ends_tensor: self.ends_tensor && elements.end == self.len,
            ..self
        }
    }

    /// An empty vector with room for the elements.
    pub(crate) fn room<T: Element>(self) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        elements.try_reserve_exact(self.len).map_err(|error| Error::OutOfMemory {
            device: "the host".to_owned(),
            requested: self.span.bytes as u64,
            in_use: self.device.stats().bytes_in_use,
            reason: error.to_string(),
        })?;
        Ok(elements)
    }

    pub(crate) fn read_vec<T: Element>(self) -> Result<Vec<T>> {
        self.device.may_block("to_vec")?;
        if self.strides.is_some() {
            return self.gathered::<T>()?.to_vec();
        }
        let mut elements = self.room()?;
        // SAFETY: there is room for `len` elements, and the download initialises all their bytes.
        unsafe {
            self.download(elements.as_mut_ptr())?;
            self.accept(elements)
        }
    }

    /// Makes the bytes that were read into [`room`](Self::room) its elements, if each is a value of the type.
    ///
    /// # Safety
    ///
    /// The vector is empty, and its capacity starts with the initialised bytes of `len` elements.
    pub(crate) unsafe fn accept<T: Element>(self, mut elements: Vec<T>) -> Result<Vec<T>> {
        // SAFETY: the caller's promise.
        unsafe { self.check_valid::<T>(elements.as_ptr().cast())? };
        // SAFETY: each is valid.
        unsafe { elements.set_len(self.len) };
        Ok(elements)
    }

    /// # Safety
    ///
    /// The bytes of `len` elements are at `start`.
    pub(super) unsafe fn check_valid<T: Element>(self, start: *const u8) -> Result<()> {
        if !T::HAS_INVALID || self.is_borrowed() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let Some(index) = first_invalid::<T>(unsafe { std::slice::from_raw_parts(start, self.len * size_of::<T>()) })
        else {
            return Ok(());
        };
        Err(Error::InvalidElement {
            element: std::any::type_name::<T>(),
            position: self.span.offset / size_of::<T>() + index,
        })
    }

    pub(crate) fn read<T: Element>(self, data: &mut [T]) -> Result<()> {
        same_length("copy_to_slice", &[("self", self.len), ("data", data.len())])?;
        self.device.may_block("copy_to_slice")?;
        if self.strides.is_some() {
            return self.gathered::<T>()?.copy_to_slice(data);
        } else if T::HAS_INVALID {
            data.copy_from_slice(&self.read_vec()?);
            return Ok(());
        }
        // SAFETY: the lengths are equal, and any bytes make a valid element.
        unsafe { self.download(data.as_mut_ptr()) }
    }

    /// A future may be forgotten, so whoever fills `data` later could not be sure that it is still there.
    pub(crate) async fn read_async<T: Element>(self, data: &mut [T]) -> Result<()> {
        if !self.device.queue.backend.is_asynchronous() {
            return self.read(data);
        }
        same_length("copy_to_slice", &[("self", self.len), ("data", data.len())])?;
        data.copy_from_slice(&self.read_vec_async().await?);
        Ok(())
    }

    /// # Safety
    ///
    /// `data` has room for `len` elements, and may be left holding any bytes.
    unsafe fn download<T: Element>(self, data: *mut T) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(data.cast::<MaybeUninit<u8>>(), self.len * size_of::<T>());
            self.device.queue.download(self.span, bytes)
        }
    }

    pub(crate) unsafe fn write<T: Element>(self, data: &[T]) -> Result<()> {
        same_length("copy_from_slice", &[("self", self.len), ("data", data.len())])?;
        if self.strides.is_some() {
            // SAFETY: the borrow is exclusive.
            return unsafe {
                self.copy_from::<T>(Tensor::from_slice(self.device, data, [data.len()])?.kernova_region())
            };
        }
        // SAFETY: the borrow is exclusive, and the lengths are equal.
        unsafe { self.device.queue.upload(&bytes_of(data), self.span) }
    }

    pub(crate) unsafe fn fill<T: Element>(self, value: T) -> Result<()> {
        if self.strides.is_some() {
            let value = Tensor::from_slice(self.device, &[value], [])?;
            // SAFETY: the borrow is exclusive.
            return unsafe { copy_strided(value.kernova_region(), self, size_of::<T>(), align_of::<T>()) };
        }
        // SAFETY: the borrow is exclusive.
        unsafe { self.device.queue.fill(&bytes_of(&[value]), self.span) }
    }

    pub(crate) unsafe fn copy_from<T: Element>(self, source: Region<'_>) -> Result<()> {
        same_device("copy_from", &[("self", self.device), ("source", source.device)])?;
        same_length("copy_from", &[("self", self.len), ("source", source.len)])?;
        let must_be_valid = T::HAS_INVALID && self.is_borrowed() && !source.is_borrowed();
        if source.strides.is_some() && (self.strides.is_some() || must_be_valid) {
            // SAFETY: the borrow is exclusive.
            return unsafe { self.copy_from::<T>(source.gathered::<T>()?.kernova_region()) };
        } else if self.is_borrowed() && source.strides.is_none() {
            source.on_host::<T>("copy_from")?;
        }
        // SAFETY: the borrow is exclusive, so the source is in other memory that this queue reaches.
        unsafe {
            match self.strides.or(source.strides) {
                Some(_) => copy_strided(source, self, size_of::<T>(), align_of::<T>()),
                None => self.device.queue.copy(source.span, self.span),
            }
        }
    }
}
