//! Arithmetic on shapes, and the errors for those that do not fit.

use kernova::{Error, Result};

/// An error that gives the reason, and then the shape of each argument.
pub(crate) fn refuse<T>(operation: &'static str, reason: &str, shapes: &[(&str, &[usize])]) -> Result<T> {
    let shapes: Vec<String> = shapes.iter().map(|(name, shape)| format!("`{name}` is {shape:?}")).collect();
    Err(Error::invalid_argument(operation, format!("{reason}: {}", shapes.join(", "))))
}

/// Puts the public function's name on an error from a private graph behind it.
pub(crate) fn blame(name: &'static str) -> impl Fn(Error) -> Error {
    move |mut error| {
        if let Error::MixedDevices { operation, .. }
        | Error::Unsupported { operation, .. }
        | Error::WouldBlock { operation, .. }
        | Error::TooLarge { operation, .. }
        | Error::DimensionMismatch { operation, .. }
        | Error::InvalidArgument { operation, .. } = &mut error
        {
            *operation = name;
        }
        error
    }
}

/// The axis that `dim` names. A negative one counts from the end, and one value acts as a vector.
pub(crate) fn axis(operation: &'static str, shape: &[usize], dim: isize) -> Result<usize> {
    let rank = shape.len().max(1);
    match if dim < 0 { rank.checked_add_signed(dim) } else { Some(dim.unsigned_abs()) } {
        Some(axis) if axis < rank => Ok(axis),
        _ => refuse(operation, &format!("there is no axis {dim}"), &[("x", shape)]),
    }
}

/// Refuses a backward's `grad` unless it has the shape of the output.
pub(crate) fn require_grad(operation: &'static str, grad: &[usize], output: &[usize], x: &[usize]) -> Result<()> {
    if grad == output {
        return Ok(());
    }
    refuse(operation, &format!("`grad` must have the output's shape, {output:?}"), &[("grad", grad), ("x", x)])
}

/// The number of elements. It can overflow only in a part of an empty shape, which `reshape` then refuses.
pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// A size as a graph takes it.
pub(crate) fn narrow(operation: &'static str, name: &str, size: usize) -> Result<u32> {
    let too_large = |_| Error::invalid_argument(operation, format!("`{name}` is {size}, which does not fit 32 bits"));
    size.try_into().map_err(too_large)
}

/// The shape that both stretch to under NumPy's rules.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size = |axis| match (padded(a, rank, axis), padded(b, rank, axis)) {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    (0..rank).map(size).collect()
}

/// The step, along each axis of a broadcast shape of this rank, through a tensor of shape `from`.
pub(crate) fn strides(from: &[usize], rank: usize) -> Vec<usize> {
    let stride = |axis| if padded(from, rank, axis) == 1 { 0 } else { count(&from[from.len() + axis + 1 - rank..]) };
    (0..rank).map(stride).collect()
}

/// The size of an axis once leading ones have brought the shape up to `rank`.
fn padded(shape: &[usize], rank: usize, axis: usize) -> usize {
    (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
}
