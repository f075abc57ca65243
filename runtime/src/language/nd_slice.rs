//! A parameter with several axes.

use std::ops::{Index, IndexMut};

use crate::{Error, Result};

/// The elements of a tensor that has `N` axes, with the last axis the fastest.
///
/// An entry point takes `&NdSlice` or `&mut NdSlice`, and its launcher a tensor of that rank. The default grid is the
/// shape of the `&mut NdSlice`s, and [`global_index`](crate::global_index) gives each thread's place in it. Each axis is
/// checked by itself.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn shift_right(image: &NdSlice<f32, 2>, out: &mut NdSlice<f32, 2>) {
///     let [row, col] = global_index();
///     let [_, width] = image.shape();
///     out[[row, col]] = image[[row, (col + width - 1) % width]];
/// }
///
/// let device = Device::cpu();
/// let image = Tensor::from_slice(&device, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// let mut out = Tensor::zeros(&device, [2, 3])?;
/// shift_right(&image, &mut out)?;
/// assert_eq!(out.to_vec()?, [3.0, 1.0, 2.0, 6.0, 4.0, 5.0]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct NdSlice<T, const N: usize> {
    elements: Vec<T>,
    shape: [usize; N],
}

impl<T, const N: usize> NdSlice<T, N> {
    /// Makes one on the host, to call a `#[kernel]` function with.
    pub fn from_vec(elements: Vec<T>, shape: [usize; N]) -> Result<Self> {
        match shape.iter().try_fold(1usize, |all, &axis| all.checked_mul(axis)) {
            Some(len) if len == elements.len() => Ok(NdSlice { elements, shape }),
            _ => {
                Err(Error::ShapeMismatch { operation: "NdSlice::from_vec", shape: shape.to_vec(), len: elements.len() })
            }
        }
    }

    /// Its elements, on the host.
    pub fn into_vec(self) -> Vec<T> {
        self.elements
    }

    /// The size of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The count of all its elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// The element at an index, if that is inside on every axis.
    pub fn get(&self, index: [usize; N]) -> Option<&T> {
        self.elements.get(self.position(index)?)
    }

    /// As [`get`](NdSlice::get), for writing.
    pub fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> {
        self.position(index).map(|position| &mut self.elements[position])
    }

    /// The element at an index, which a kernel does not check.
    ///
    /// # Safety
    ///
    /// The index is inside on every axis.
    pub unsafe fn get_unchecked(&self, index: [usize; N]) -> &T {
        &self[index]
    }

    /// As [`get_unchecked`](NdSlice::get_unchecked), for writing.
    ///
    /// # Safety
    ///
    /// The index is inside on every axis.
    pub unsafe fn get_unchecked_mut(&mut self, index: [usize; N]) -> &mut T {
        &mut self[index]
    }

    fn position(&self, index: [usize; N]) -> Option<usize> {
        index.into_iter().zip(self.shape).try_fold(0, |all, (at, size)| (at < size).then(|| all * size + at))
    }
}

#[track_caller]
fn outside(index: &[usize], shape: &[usize]) -> ! {
    panic!("index out of bounds: the shape is {shape:?} but the index is {index:?}")
}

impl<T, const N: usize> Index<[usize; N]> for NdSlice<T, N> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        let Some(element) = self.get(index) else { outside(&index, &self.shape) };
        element
    }
}

impl<T, const N: usize> IndexMut<[usize; N]> for NdSlice<T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        let Some(position) = self.position(index) else { outside(&index, &self.shape) };
        &mut self.elements[position]
    }
}
