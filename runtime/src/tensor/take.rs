//! Gathers elements of any type. A kernel can be generic only over numbers, so this one moves the units of their bytes.

use super::{Sealed, Staged, Tensor, View, ViewMut, uninit};
use crate::launch::same_device;
use crate::prelude::{global_id, kernel};
use crate::{Element, Result};

pub(super) fn take<T: Element>(from: View<T>, positions: View<u32>) -> Result<Tensor<T>> {
    same_device("take", &[("self", from.device()), ("positions", positions.device())])?;
    let (to, from) = (uninit(positions.device(), positions.shape())?, Staged::input(from, false)?);
    if const { align_of::<T>() == 1 } {
        in_units::<T, u8>(&from, &positions, to)
    } else if const { align_of::<T>() == 2 } {
        in_units::<T, u16>(&from, &positions, to)
    } else {
        in_units::<T, u32>(&from, &positions, to)
    }
}

fn in_units<T: Element, U: Element>(
    from: &Staged<T, View<T>>,
    positions: &View<u32>,
    to: Tensor<T>,
) -> Result<Tensor<T>> {
    let (len, units) = (from.len(), size_of::<T>() / size_of::<U>());
    let source = View::<U>::new(from.kernova_region().in_units::<U>());
    // Nobody else has the tensor yet.
    let mut target = ViewMut::<U>::new(to.kernova_region().in_units::<U>());
    if const { size_of::<T>() == size_of::<U>() } {
        take_elements::<U, true>(&source, len, units, positions, &mut target)?;
    } else {
        take_elements::<U, false>(&source, len, units, positions, &mut target)?;
    }
    Ok(to)
}

/// `from` has `len` elements of so many `units`.
#[kernel(crate = crate)]
fn take_elements<U: Element, const IS_UNIT: bool>(
    from: &[U],
    len: usize,
    units: usize,
    positions: &[u32],
    to: &mut [U],
) {
    let units = if IS_UNIT { 1 } else { units };
    let position = positions[global_id() / units] as usize;
    assert!(position < len, "position {position} is past the end of {len} elements");
    to[global_id()] = from[position * units + global_id() % units];
}
