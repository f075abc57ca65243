//! Where the elements of a view that is not dense lie.

use super::Shape;

/// Axes whose row-major order is that of the elements. They need not be the view's own, which `reshape` changes.
#[derive(Clone, Copy)]
pub struct Strides<'a> {
    pub sizes: &'a [usize],
    /// In elements. A negative one has wrapped around.
    pub steps: &'a [usize],
}

impl Strides<'_> {
    fn axes(self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.sizes.iter().copied().zip(self.steps.iter().copied())
    }

    /// How many places lie before the first element's, and how many from the lowest to the highest. No axis is empty.
    pub fn extent(self) -> (usize, usize) {
        self.axes().fold((0, 1), |(before, all), (size, step)| {
            let reach = (size - 1).saturating_mul(step.cast_signed().unsigned_abs());
            (if step.cast_signed() < 0 { before + reach } else { before }, all.saturating_add(reach))
        })
    }

    /// The size and step of as few axes as give the same order, innermost first.
    pub fn merged(self) -> impl Iterator<Item = (usize, usize)> {
        let mut axes = self.axes().rev().filter(|axis| axis.0 != 1).peekable();
        std::iter::from_fn(move || {
            let (mut size, step) = axes.next()?;
            while let Some((outer, _)) = axes.next_if(|outer| outer.1 == size.wrapping_mul(step)) {
                size *= outer;
            }
            Some((size, step))
        })
    }

    pub fn is_dense(self) -> bool {
        self.sizes.contains(&0) || self.merged().enumerate().all(|(position, (_, step))| (position, step) == (0, 1))
    }

    /// The steps of another shape with the same elements, if it has any.
    pub fn steps_for(self, shape: &[usize]) -> Option<Shape> {
        let (mut axes, mut steps, (mut left, mut step)) = (self.merged(), Shape::new(shape), (1, 1));
        for own in steps.iter_mut().rev() {
            let size = *own;
            if left == 1 && size != 1 {
                (left, step) = axes.next()?;
            }
            if !left.is_multiple_of(size) {
                return None;
            }
            (*own, left, step) = (step, left / size, step.wrapping_mul(size));
        }
        Some(steps)
    }
}

/// The steps of a dense tensor.
#[inline]
pub(crate) fn dense_steps(shape: &[usize]) -> Shape {
    let mut steps = Shape::new(shape);
    steps.iter_mut().rev().fold(1usize, |step, own| std::mem::replace(own, step).wrapping_mul(step));
    steps
}
