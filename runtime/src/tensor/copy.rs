//! Copies to and from views that are not dense, with a kernel, and gives launchers dense arguments.

use super::window::Window;
use super::{AsView, AsViewMut, Region, Sealed, SealedMut, Shape, Strides, Tensor, View, ViewMut, uninit};
use crate::prelude::{global_id, global_id_y, global_id_z, kernel};
use crate::{Device, Element, Result};

/// The axes that one launch walks.
const AXES: usize = 6;
/// The threads of a vector or a warp run along the innermost axis that is at least this long.
const LONG_AXIS: usize = 16;

/// Each axis has its size, and its steps in the source and in the target.
#[kernel(crate = crate, threads = [axes[0][0], axes[1][0], axes[2][0] * axes[3][0] * axes[4][0] * axes[5][0]])]
unsafe fn copy_view<T: Element>(axes: [[u32; 3]; 6], first: [u32; 2], from: &[T], to: &mut [T]) {
    let ([mut source, mut target], mut rest) = (first, global_id_z() as u32);
    let mut walk = |[_, from_step, to_step]: [u32; 3], position: u32| {
        source = source.wrapping_add(position.wrapping_mul(from_step));
        target = target.wrapping_add(position.wrapping_mul(to_step));
    };
    let mut take = |size: u32| {
        let position = rest % size.max(1);
        rest /= size.max(1);
        position
    };
    walk(axes[2], take(axes[2][0]));
    walk(axes[3], take(axes[3][0]));
    walk(axes[4], take(axes[4][0]));
    walk(axes[5], rest);
    walk(axes[1], global_id_y() as u32);
    walk(axes[0], global_id() as u32);
    // SAFETY: the caller promises that the axes stay inside both slices.
    unsafe { *to.get_unchecked_mut(target as usize) = *from.get_unchecked(source as usize) }
}

/// Copies elements of `size` bytes between regions of which one has strides. A source of one element fills the target.
///
/// # Safety
///
/// The target is borrowed exclusively, and both are aligned to `align`.
pub(super) unsafe fn copy_strided(from: Region<'_>, to: Region<'_>, size: usize, align: usize) -> Result<()> {
    let Some(strides) = to.strides.or(from.strides).filter(|_| size > 0) else { return Ok(()) };
    let unit = align.min(size_of::<u32>());
    let (units, mut axes) = (size / unit, Vec::new());
    // An element is an axis of its units.
    let (sizes, steps) = (
        Vec::from_iter(strides.sizes.iter().copied().chain([units])),
        strides.steps.iter().map(|step| step.wrapping_mul(units)),
    );
    let steps = Vec::from_iter(steps.chain([1]));
    if from.len == 1 {
        axes.push([units, 1, 1]);
        axes.extend(strides.merged().map(|(len, step)| [len, 0, step.wrapping_mul(units)]));
    } else {
        Strides { sizes: &sizes, steps: &steps }.merged().fold(1, |dense, (len, step)| {
            axes.push(if to.strides.is_some() { [len, dense, step] } else { [len, step, dense] });
            dense * len
        });
    }
    let long = axes.iter().position(|axis| axis[0] >= LONG_AXIS).unwrap_or(0);
    axes[..=long].rotate_right(1);
    let first = [from, to].map(|region| region.strides.map_or(0, |strides| strides.extent().0 * units));
    // SAFETY: the axes are those of the regions.
    unsafe {
        match unit {
            1 => walk::<u8>(&axes, first, from, to),
            2 => walk::<u16>(&axes, first, from, to),
            _ => walk::<u32>(&axes, first, from, to),
        }
    }
}

/// # Safety
///
/// As [`copy_strided`], and the axes stay inside both regions.
unsafe fn walk<U: Element>(axes: &[[usize; 3]], first: [usize; 2], from: Region<'_>, to: Region<'_>) -> Result<()> {
    if let Some((&[len, from_step, to_step], inner)) = axes.split_last().filter(|_| axes.len() > AXES) {
        let moved = |at: usize| {
            [first[0].wrapping_add(at.wrapping_mul(from_step)), first[1].wrapping_add(at.wrapping_mul(to_step))]
        };
        // SAFETY: the caller's promise.
        return (0..len).try_for_each(|at| unsafe { walk::<U>(inner, moved(at), from, to) });
    }
    let [from, to] = [from, to].map(Region::in_units::<U>);
    let axes = std::array::from_fn(|axis| axes.get(axis).map_or([1, 0, 0], |axis| axis.map(|number| number as u32)));
    // SAFETY: the caller's promise. The launcher refuses a region whose positions would not fit 32 bits.
    unsafe { copy_view(axes, first.map(|at| at as u32), &View::<U>::new(from), &mut ViewMut::<U>::new(to)) }
}

impl<'a> Region<'a> {
    /// All of its span, as a row of `U`.
    pub(super) fn in_units<U>(self) -> Window<'a> {
        let len = self.span.bytes / size_of::<U>();
        Window::new(Region { len, strides: None, ..self }, Shape::new(&[len]))
    }

    /// A new tensor of these elements, on their device.
    #[cold]
    pub(crate) fn gathered<T: Element>(self) -> Result<Tensor<T>> {
        let copy = uninit::<T>(self.device, &[self.len])?;
        // SAFETY: nobody else has the tensor yet.
        unsafe { copy.kernova_region().copy_from::<T>(self)? };
        Ok(copy)
    }
}

/// An argument of a launcher, with a copy of its elements if the kernel cannot use them where they are.
pub struct Staged<T, P> {
    whole: P,
    copy: Option<Tensor<T>>,
}

impl<T: Element, P: AsView<T>> Staged<T, P> {
    /// Only a kernel that `takes_strides` can use a view that is not dense.
    #[inline]
    pub fn input(whole: P, takes_strides: bool) -> Result<Self> {
        Self::new(whole.kernova_region().strides.is_some() && !takes_strides, whole)
    }

    #[inline]
    fn new(needs_copy: bool, whole: P) -> Result<Self> {
        let copy = if needs_copy { Some(whole.kernova_region().gathered()?) } else { None };
        Ok(Staged { whole, copy })
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.whole.shape()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.whole.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    #[inline]
    pub fn device(&self) -> &Device {
        self.whole.device()
    }

    /// Its memory is, or could become, that of a `Vec`.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.whole.kernova_region().is_plain
    }

    /// For an `NdSlice` of rank `N`: the size of each axis, the step of each, and the place of the first element.
    #[inline]
    pub fn layout<const N: usize>(&self, kernel: &'static str, name: &str) -> Result<([usize; N], [u32; N], u32)> {
        let (region, shape) = (self.kernova_region(), self.shape());
        let Ok(sizes) = <[usize; N]>::try_from(shape) else {
            return Err(crate::launch::invalid(
                kernel,
                format!("`{name}` must have rank {N}, but its shape is {shape:?}"),
            ));
        };
        let steps = region.steps(kernel, name, shape)?;
        Ok((
            sizes,
            std::array::from_fn(|axis| steps[axis] as u32),
            region.strides.map_or(0, |strides| strides.extent().0 as u32),
        ))
    }
}

impl<T: Element, P: AsViewMut<T>> Staged<T, P> {
    /// A race could leave what is no value in some types, and the user's own memory must never hold that.
    #[inline]
    pub fn output(mut whole: P, takes_strides: bool) -> Result<Self> {
        whole.kernova_expose();
        let region = whole.kernova_region();
        Self::new(region.strides.is_some() && !takes_strides || T::TEARS && region.is_borrowed(), whole)
    }

    #[inline]
    pub fn copy_from(&mut self, source: &impl AsView<T>) -> Result<()> {
        // SAFETY: `self` is borrowed exclusively.
        unsafe { self.kernova_region().copy_from::<T>(source.kernova_region()) }
    }

    /// Writes any copy back.
    #[inline]
    pub fn finish(self) -> Result<()> {
        // SAFETY: `whole` is exclusive.
        self.copy.map_or(Ok(()), |copy| unsafe { self.whole.kernova_region().copy_from::<T>(copy.kernova_region()) })
    }
}

impl<T: Element, P: AsView<T>> Sealed<T> for Staged<T, P> {
    #[inline]
    fn kernova_region(&self) -> Region<'_> {
        self.copy.as_ref().map_or_else(|| self.whole.kernova_region(), Sealed::kernova_region)
    }

    #[inline]
    fn kernova_shape(&self) -> Option<&[usize]> {
        self.whole.kernova_shape()
    }
}

impl<T: Element, P: AsView<T>> AsView<T> for Staged<T, P> {}
impl<T: Element, P: AsViewMut<T>> SealedMut for Staged<T, P> {}
impl<T: Element, P: AsViewMut<T>> AsViewMut<T> for Staged<T, P> {}
