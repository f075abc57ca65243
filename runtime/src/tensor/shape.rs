//! The sizes of a tensor's axes, kept so that views and launches allocate nothing.

use std::ops::{Bound, Deref, Range, RangeBounds};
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

    fn new(sizes: &[usize]) -> Shape {
        let mut axes = [0; INLINE_AXES];
        match axes.get_mut(..sizes.len()) {
            Some(used) => used.copy_from_slice(sizes),
            None => return Shape::Spilled(sizes.into()),
        }
        Shape::Inline { rank: sizes.len() as u8, axes }
    }

    /// The shape of a range of the first axis, and the elements that the range covers.
    pub(crate) fn rows(
        &self,
        operation: &'static str,
        range: impl RangeBounds<usize>,
    ) -> Result<(Shape, Range<usize>)> {
        let invalid = |reason| Err(Error::InvalidArgument { operation, reason });
        let Some((&rows, rest)) = self.split_first() else {
            return invalid("a tensor of shape [] has no first axis".to_owned());
        };
        // No axis is as long as `usize::MAX` and has elements, so saturating hides no error.
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => rows,
        };
        if start > end || end > rows {
            return invalid(format!("{start}..{end} is not a range of the first axis of shape {:?}", &**self));
        }
        let mut shape = self.clone();
        match &mut shape {
            Shape::Inline { axes, .. } => axes[0] = end - start,
            Shape::Spilled(axes) => Arc::make_mut(axes)[0] = end - start,
        }
        // A row's length can overflow only when there are no rows.
        let row = rest.iter().fold(1usize, |count, &axis| count.saturating_mul(axis));
        Ok((shape, start * row..end * row))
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
