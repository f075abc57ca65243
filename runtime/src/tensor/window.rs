//! A view without its element type: a region with a shape, and the ways to take a part of it.

use std::ops::{Bound, RangeBounds};

use super::strides::{Strides, dense_steps};
use super::{Region, Shape};
use crate::backend::Span;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Window<'a> {
    /// It has no strides of its own.
    region: Region<'a>,
    pub(super) shape: Shape,
    strides: Option<[Shape; 2]>,
}

impl<'a> Window<'a> {
    #[inline]
    pub(crate) fn new(region: Region<'a>, shape: Shape) -> Self {
        let strides = region.strides.map(|Strides { sizes, steps }| [Shape::new(sizes), Shape::new(steps)]);
        Window { region: Region { strides: None, ..region }, shape, strides }
    }

    #[inline]
    pub(crate) fn region(&self) -> Region<'_> {
        Region { strides: self.strides.as_ref().map(|[sizes, steps]| Strides { sizes, steps }), ..self.region }
    }

    /// Elements of `size` bytes, whose first lies `moved` of them from this window's first.
    pub(super) fn part(&self, size: usize, moved: usize, shape: Shape, steps: Shape) -> Window<'a> {
        let (own, strides) = (self.region(), Strides { sizes: &shape, steps: &steps });
        if shape.contains(&0) {
            let span = Span { bytes: 0, ..own.span };
            return Window::new(Region { span, len: 0, ends_tensor: false, ..self.region }, shape);
        }
        let own_size = own.span.bytes / own.strides.map_or(own.len, |strides| strides.extent().1).max(1);
        let (own_before, (before, all)) = (own.strides.map_or(0, |strides| strides.extent().0), strides.extent());
        let offset =
            (own.span.offset + own_before * own_size).wrapping_add(moved.wrapping_sub(before).wrapping_mul(size));
        let span = Span { offset, bytes: all * size, ..own.span };
        let region = Region {
            span,
            len: shape.iter().product(),
            ends_tensor: own.ends_tensor && span.end() == own.span.end(),
            ..self.region
        };
        Window { region, strides: (!strides.is_dense()).then(|| [shape.clone(), steps.clone()]), shape }
    }

    fn steps(&self, operation: &'static str) -> Result<Shape> {
        self.region().steps(operation, "the view", &self.shape)
    }

    pub(super) fn narrow(
        &self,
        operation: &'static str,
        size: usize,
        axis: usize,
        range: impl RangeBounds<usize>,
    ) -> Result<Window<'a>> {
        let mut shape = self.shape.clone();
        let invalid = |reason| Err(Error::InvalidArgument { operation, reason });
        let Some(&len) = shape.get(axis) else {
            let axis = if axis == 0 { "first axis".to_owned() } else { format!("axis {axis}") };
            return invalid(format!("a tensor of shape {:?} has no {axis}", &*shape));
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
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            let axis = if axis == 0 { "the first axis".to_owned() } else { format!("axis {axis}") };
            return invalid(format!("{start}..{end} is not a range of {axis} of shape {:?}", &*shape));
        }
        let steps = self.steps(operation)?;
        shape[axis] = end - start;
        Ok(self.part(size, start.wrapping_mul(steps[axis]), shape, steps))
    }

    pub(super) fn permute(&self, operation: &'static str, size: usize, axes: &[usize]) -> Result<Window<'a>> {
        if axes.len() != self.shape.len() || !(0..axes.len()).all(|axis| axes.contains(&axis)) {
            return Err(Error::invalid_argument(
                operation,
                format!("{axes:?} does not name each axis of shape {:?} once", &*self.shape),
            ));
        }
        let [shape, steps] =
            [&self.shape, &self.steps(operation)?].map(|own| axes.iter().map(|&axis| own[axis]).collect());
        Ok(self.part(size, 0, shape, steps))
    }

    /// Each element becomes an axis of `count` parts, which have `size` bytes.
    pub(super) fn flatten(&self, operation: &'static str, size: usize, count: usize) -> Result<Window<'a>> {
        let shape: Shape = self.shape.iter().copied().chain([count]).collect();
        let steps = self.steps(operation)?.iter().map(|step| step.wrapping_mul(count)).chain([1]).collect();
        Ok(self.part(size, 0, Shape::checked(operation, &shape)?.0, steps))
    }

    /// The last axis, of `count` elements of `size` bytes, becomes one element.
    pub(super) fn chunk(&self, operation: &'static str, size: usize, count: usize) -> Result<Window<'a>> {
        let invalid = |reason| Err(Error::InvalidArgument { operation, reason });
        let Some((_, shape)) = self.shape.split_last().filter(|(last, _)| **last == count && count > 0) else {
            return invalid(format!("the last axis of shape {:?} is not {count} long", &*self.shape));
        };
        let steps = self.steps(operation)?;
        let is_whole = |(&len, &step): (&usize, &usize)| len <= 1 || step.cast_signed() % count.cast_signed() == 0;
        if count > 1 && steps[shape.len()] != 1 || !shape.iter().zip(&*steps).all(is_whole) {
            return invalid(format!(
                "the view's strides do not keep its elements in whole groups of {count}; copy it with `try_clone`"
            ));
        }
        let steps = steps[..shape.len()].iter().map(|step| (step.cast_signed() / count.cast_signed()).cast_unsigned());
        Ok(self.part(size * count, 0, Shape::new(shape), steps.collect()))
    }
}

impl Region<'_> {
    /// The step of each axis of its shape. `name` says what it is, in an error.
    #[inline]
    pub(crate) fn steps(self, operation: &'static str, name: &str, shape: &[usize]) -> Result<Shape> {
        let Some(strides) = self.strides else { return Ok(dense_steps(shape)) };
        strides.steps_for(shape).ok_or_else(|| {
            let reason = format!(
                "{name} has strides and was reshaped to {shape:?}, which no strides describe; copy it with `try_clone`"
            );
            Error::invalid_argument(operation, reason)
        })
    }
}
