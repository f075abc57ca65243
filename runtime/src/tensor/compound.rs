//! What a graph passes to an entry point, where that is not simply one of its tensors.

use super::window::Window;
use super::{AsView, AsViewMut, Region, Shape, Tensor, View, ViewMut};
use crate::launch::invalid;
use crate::{Device, Element, Result};

/// A dense tensor of numbers as one of arrays, vectors or structs, each of which takes up its last axes.
pub fn compounds<'a, E: Element, T: Element>(kernel: &'static str, name: &str, numbers: &'a impl AsView<T>) -> Result<View<'a, E>> {
    window::<E, T>(kernel, name, numbers).map(View::new)
}

/// The same, to be written.
pub fn compounds_mut<'a, E: Element, T: Element>(kernel: &'static str, name: &str, numbers: &'a mut impl AsViewMut<T>) -> Result<ViewMut<'a, E>> {
    window::<E, T>(kernel, name, numbers).map(ViewMut::new)
}

fn window<'a, E, T: Element>(kernel: &'static str, name: &str, numbers: &'a impl AsView<T>) -> Result<Window<'a>> {
    let (shape, region, count) = (numbers.shape(), numbers.kernova_region(), size_of::<E>() / size_of::<T>());
    region.require_dense(kernel)?;
    match (0..shape.len()).rfind(|&axes| count > 0 && shape[axes..].iter().product::<usize>() == count) {
        Some(axes) => Ok(Window::new(Region { len: region.len / count, ..region }, Shape::new(&shape[..axes]))),
        None => Err(invalid(kernel, format!("an element of `{name}` has {count} numbers, but the tensor's shape {shape:?} does not end in so many"))),
    }
}

impl<T: Element> Tensor<T> {
    /// It has a shape and no memory, for a launcher that only works out a grid.
    pub(crate) fn placeholder(device: &Device, shape: &[usize]) -> Result<Tensor<T>> {
        let (shape, len) = Shape::checked("a new tensor", shape)?;
        Ok(Tensor::new(device, device.queue.allocate(0)?, shape, len))
    }
}
