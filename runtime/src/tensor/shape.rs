//! The sizes of a tensor's axes, kept so that views and launches allocate nothing.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::{Error, Result};

const INLINE_AXES: usize = 6;

#[derive(Clone)]
pub enum Shape {
    Inline { rank: u8, axes: [usize; INLINE_AXES] },
    Spilled(Arc<[usize]>),
}

impl Shape {
    /// The shape and its number of elements, if kernels can count them.
    pub(crate) fn checked(operation: &'static str, axes: &[usize]) -> Result<(Shape, usize)> {
        let count = axes.iter().fold(1u64, |count, &axis| count.saturating_mul(axis as u64));
        if count > u32::MAX.into() || axes.iter().any(|&axis| u32::try_from(axis).is_err()) {
            return Err(Error::TooLarge { operation, what: format!("the shape {axes:?}") });
        }
        Ok((Shape::new(axes), count as usize))
    }

    /// The shape, if it holds exactly `len` elements.
    pub(crate) fn holding(operation: &'static str, axes: &[usize], len: usize) -> Result<Shape> {
        match Shape::checked(operation, axes)? {
            (shape, count) if count == len => Ok(shape),
            _ => Err(Error::ShapeMismatch { operation, shape: axes.to_vec(), len }),
        }
    }

    #[inline]
    pub(crate) fn new(sizes: &[usize]) -> Shape {
        let mut axes = [0; INLINE_AXES];
        match axes.get_mut(..sizes.len()) {
            Some(used) => used.copy_from_slice(sizes),
            None => return Shape::Spilled(sizes.into()),
        }
        Shape::Inline { rank: sizes.len() as u8, axes }
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(sizes: I) -> Shape {
        let (mut sizes, mut axes, mut rank) = (sizes.into_iter(), [0; INLINE_AXES], 0);
        for (axis, size) in axes.iter_mut().zip(&mut sizes) {
            (*axis, rank) = (size, rank + 1);
        }
        match sizes.next() {
            None => Shape::Inline { rank, axes },
            Some(next) => Shape::Spilled(axes.into_iter().chain([next]).chain(sizes).collect()),
        }
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        match self {
            Shape::Inline { rank, axes } => &axes[..usize::from(*rank)],
            Shape::Spilled(axes) => axes,
        }
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        match self {
            Shape::Inline { rank, axes } => &mut axes[..usize::from(*rank)],
            Shape::Spilled(axes) => Arc::make_mut(axes),
        }
    }
}
