//! Prints a tensor's elements in the layout of `ndarray`, and reads little more than it prints.

use std::fmt::{self, Display, Formatter};

use super::{Region, Sealed};
use crate::{Element, Error, Tensor, View, ViewMut};

/// From this many elements on, long axes are cut short.
const MANY_ELEMENTS: usize = 500;

/// The most entries that are then shown of the last two axes, and of any other.
const INNER_ENTRIES: usize = 11;
const OUTER_ENTRIES: usize = 6;

/// A part of this size is read whole, since each read waits for the device.
const READ_BYTES: usize = 1 << 20;

macro_rules! display {
    ($($ty:ty),*) => {$(
        /// Waits for the elements, and lays them out as `ndarray` does. Width and precision apply to
        /// each, and `{:#}` shows all of a large tensor. If they cannot be read, it shows the error.
        impl<T: Element + Display> Display for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                print::<T>(self.kernova_region(), self.shape(), f)
            }
        }
    )*};
}

display!(Tensor<T>, View<'_, T>, ViewMut<'_, T>);

/// Some elements that have been read, or have yet to be.
#[derive(Clone, Copy)]
enum Part<'a, T> {
    OnHost(&'a [T]),
    OnDevice(Region<'a>),
}

fn print<T: Element + Display>(region: Region<'_>, shape: &[usize], f: &mut Formatter<'_>) -> fmt::Result {
    if region.len == 0 {
        return write!(f, "{}{}", "[".repeat(shape.len()), "]".repeat(shape.len()));
    }
    if region.strides.is_some() {
        return match region.gathered::<T>() {
            Ok(copy) => print::<T>(copy.kernova_region(), shape, f),
            Err(error) => print_error(&error, f),
        };
    }
    // A fault must show even if it is among the elements that are left out.
    if let Err(error) =
        region.device.may_block("to_vec").and_then(|()| region.device.queue.check_unpoisoned(region.span))
    {
        return print_error(&error, f);
    }
    let is_cut = region.len >= MANY_ELEMENTS && !f.alternate();
    print_part(Part::<T>::OnDevice(region), shape, 0, is_cut, f)
}

fn print_part<T: Element + Display>(
    part: Part<'_, T>,
    shape: &[usize],
    depth: usize,
    is_cut: bool,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let (len, inner) = match (part, shape) {
        (Part::OnDevice(region), _) if !is_cut || shape.is_empty() || region.span.bytes <= READ_BYTES => {
            return match region.read_vec::<T>() {
                Ok(elements) => print_part(Part::OnHost(&elements), shape, depth, is_cut, f),
                Err(error) => print_error(&error, f),
            };
        }
        (Part::OnHost(elements), []) => return elements[0].fmt(f),
        _ => (shape[0], &shape[1..]),
    };
    let separator = match inner.len() {
        0 => ", ".to_owned(),
        lines => format!(",{}{}", "\n".repeat(lines), " ".repeat(depth + 1)),
    };
    let (limit, stride) =
        (if inner.len() < 2 { INNER_ENTRIES } else { OUTER_ENTRIES }, inner.iter().product::<usize>());
    let gap = if is_cut && len > limit { limit / 2..len - limit / 2 } else { len..len };
    f.write_str("[")?;
    for index in (0..gap.start).chain(gap.end..len) {
        match index {
            0 => {}
            _ if index == gap.end => write!(f, "{separator}...{separator}")?,
            _ => f.write_str(&separator)?,
        }
        let elements = index * stride..(index + 1) * stride;
        let entry = match part {
            Part::OnHost(all) => Part::OnHost(&all[elements]),
            Part::OnDevice(region) => Part::OnDevice(region.slice::<T>(elements)),
        };
        print_part(entry, inner, depth + 1, is_cut, f)?;
    }
    f.write_str("]")
}

/// To return `fmt::Error` instead would make `println!` panic.
fn print_error(error: &Error, f: &mut Formatter<'_>) -> fmt::Result {
    write!(f, "<{error}>")
}
