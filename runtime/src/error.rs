//! What can go wrong, as variants that hold the names and numbers.

use crate::DeviceInfo;
use crate::descriptor::{Kernel, Message, Text};

/// The result of anything in Kernova that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The text of an error is for people and may change.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn invert(values: &mut [u32]) {
///     values[global_id()] = 100 / values[global_id()];
/// }
///
/// let mut values = Tensor::from_slice(&Device::best()?, &[5, 0], [2])?;
/// match invert(&mut values).and_then(|()| values.to_vec()) {
///     Err(kernova::Error::Fault { message, .. }) => assert_eq!(message, "attempt to divide by zero"),
///     other => panic!("expected a fault, but got {other:?}"),
/// }
/// # kernova::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A kernel did what would have panicked in Rust.
    ///
    /// The CPU returns it from the launch, and a GPU from a later read or
    /// [`synchronize`](crate::Device::synchronize). The launch's outputs are *poisoned*, and so is all that is
    /// computed from them: reading them returns this error. [`fill`](crate::Tensor::fill) or a copy clears the poison.
    #[error("kernel `{kernel}` faulted at {file}:{line}: {}: {message}", trace(thread, calls))]
    #[non_exhaustive]
    Fault {
        /// The kernel's name.
        kernel: &'static str,
        /// What the panic would have said.
        message: String,
        /// The source file of the failing operation.
        file: &'static str,
        /// Its line, counted from 1.
        line: u32,
        /// The global id of the thread, x first. Later axes along which the grid has one thread are left out.
        /// If several threads fault, it is one of them.
        thread: Vec<usize>,
        /// The calls of `#[kernel]` functions that led to the failing operation, innermost first.
        calls: &'static [CallSite],
    },

    /// A tensor holds bytes that are no value of its element type, such as a `bool` that is neither 0 nor 1.
    #[error("element {position} of the tensor is not a valid `{element}`")]
    #[non_exhaustive]
    InvalidElement {
        /// The name of the element type.
        element: &'static str,
        /// The first such element that was read. It counts from the start of the whole tensor, also for a view.
        position: usize,
    },

    /// The device lacks a feature or a limit is too low. Nothing was launched.
    #[error("{operation}: not supported on {device}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// The kernel or call that was refused.
        operation: &'static str,
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
        /// What is missing.
        reason: String,
    },

    /// A device cannot be opened.
    #[error("cannot open device `{device}`: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The name that was asked for.
        device: String,
        /// Why not, and what to install.
        reason: String,
    },

    /// In a browser, a call would have had to wait for the GPU. Nothing has changed.
    #[error("{operation}: a browser cannot block until {device} is done; await `{operation}_async` instead")]
    #[non_exhaustive]
    WouldBlock {
        /// The call that was refused. Its async variant has the suffix `_async`.
        operation: &'static str,
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
    },

    /// Two arguments live on different queues.
    #[error(
        "{operation}: `{}` is on {} but `{}` is on {}{}; {}",
        arguments[0], devices[0], arguments[1], devices[1],
        if devices[0] == devices[1] { " opened separately, which is a different queue" } else { "" },
        if devices.iter().any(|device| device == HOST) { "upload host memory with `Tensor::from_slice`, or a tensor with `to_device`" } else { "move one with `to_device`" }
    )]
    #[non_exhaustive]
    MixedDevices {
        /// The kernel or call that was refused.
        operation: &'static str,
        /// The names of the two arguments.
        arguments: [&'static str; 2],
        /// The device of each.
        devices: [String; 2],
    },

    /// Two arguments must have the same number of elements, and do not.
    #[error(
        "{operation}: lengths must match, but `{}` has {} elements and `{}` has {}",
        arguments[0], lengths[0], arguments[1], lengths[1]
    )]
    #[non_exhaustive]
    LengthMismatch {
        /// The kernel or call that was refused.
        operation: &'static str,
        /// The names of the two arguments.
        arguments: [&'static str; 2],
        /// The length of each.
        lengths: [usize; 2],
    },

    /// Two arguments of a graph disagree about the size of a dimension.
    #[error(
        "{operation}: dimension `{dimension}` is {} in `{}` but {} in `{}` (shapes {:?} and {:?})",
        sizes[0], arguments[0], sizes[1], arguments[1], shapes[0], shapes[1]
    )]
    #[non_exhaustive]
    DimensionMismatch {
        /// The graph that was refused.
        operation: &'static str,
        /// The dimension's name.
        dimension: &'static str,
        /// The names of the two arguments.
        arguments: [&'static str; 2],
        /// The size in each.
        sizes: [usize; 2],
        /// The whole shape of each.
        shapes: Box<[Vec<usize>; 2]>,
    },

    /// A shape does not hold as many elements as there are.
    #[error("{operation}: shape {shape:?} holds {} elements, but there are {len}", shape.iter().fold(1usize, |all, &axis| all.saturating_mul(axis)))]
    #[non_exhaustive]
    ShapeMismatch {
        /// The call that was refused.
        operation: &'static str,
        /// The shape that was asked for.
        shape: Vec<usize>,
        /// How many elements there are.
        len: usize,
    },

    /// A shape, a grid or an argument does not fit the 32-bit `usize` of kernels.
    #[error("{operation}: {what} is too large: kernels count in 32 bits, up to u32::MAX (4294967295)")]
    #[non_exhaustive]
    TooLarge {
        /// The kernel or call that was refused.
        operation: &'static str,
        /// The thing that is too large, with its size.
        what: String,
    },

    /// An argument is wrong in a way that no other variant covers.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The kernel or call that was refused.
        operation: &'static str,
        /// What is wrong.
        reason: String,
    },

    /// An allocation failed even after the pool gave back all that it held. The device stays usable.
    #[error("out of memory on {device}: {requested} bytes were requested with {in_use} in use ({reason})")]
    #[non_exhaustive]
    OutOfMemory {
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
        /// The size of the allocation that failed, in bytes.
        requested: u64,
        /// The bytes held by live tensors.
        in_use: u64,
        /// Who refused.
        reason: String,
    },

    /// The device's compiler or driver refused a kernel.
    #[error("kernel `{kernel}` failed to compile for {device}: {log}")]
    #[non_exhaustive]
    Compile {
        /// The kernel's name.
        kernel: &'static str,
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
        /// What the compiler said.
        log: String,
    },

    /// The device stopped working. Its tensors are gone. Open it again to carry on, unless the reason says
    /// that the process must be restarted, as it must after a kernel has crashed on CUDA.
    #[error("device {device} was lost: {reason}")]
    #[non_exhaustive]
    DeviceLost {
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
        /// What the driver said.
        reason: String,
    },

    /// A file cannot be read or written, is damaged, or lacks what was asked of it.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// What is wrong.
        reason: String,
    },

    /// The driver reported any other failure.
    #[error("the driver of {device} failed: {reason}")]
    #[non_exhaustive]
    Driver {
        /// The device, as [`Device::open`](crate::Device::open) names it.
        device: String,
        /// What the driver said.
        reason: String,
    },
}

/// A call of a `#[kernel]` function on the way to an [`Error::Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// The function that was called.
    pub function: &'static str,
    /// The source file of the call.
    pub file: &'static str,
    /// Its line, counted from 1.
    pub line: u32,
}

/// Who faulted. It stands between the place and the message, since programs look for those at the two ends.
fn trace(thread: &[usize], calls: &[CallSite]) -> String {
    let calls =
        calls.iter().map(|CallSite { function, file, line }| format!(" in `{function}` (called at {file}:{line})"));
    format!("thread {}{}", thread_name(thread), calls.collect::<String>())
}

/// The global id of the thread that is at `index` in a grid, x fastest.
pub(crate) fn thread_id(index: u32, grid: [u32; 3]) -> Vec<usize> {
    let [index, width, height] = [index, grid[0], grid[1]].map(|number| number as usize);
    match grid {
        [_, 1, 1] => vec![index],
        [_, _, 1] => vec![index % width, index / width],
        _ => vec![index % width, index / width % height, index / width / height],
    }
}

pub(crate) fn thread_name(id: &[usize]) -> String {
    let axes = id.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
    if id.len() == 1 { axes } else { format!("({axes})") }
}

impl Error {
    /// An [`Error::InvalidArgument`], for a library of kernels that checks its own arguments.
    pub fn invalid_argument(operation: &'static str, reason: impl Into<String>) -> Error {
        Error::InvalidArgument { operation, reason: reason.into() }
    }

    #[cold]
    pub(crate) fn unsupported(operation: &'static str, device: &DeviceInfo, reason: impl Into<String>) -> Error {
        Error::Unsupported { operation, device: device.id.clone(), reason: reason.into() }
    }

    /// The fault that a kernel recorded as the position of a message and its values.
    pub(crate) fn fault(kernel: &Kernel, thread: Vec<usize>, message: usize, values: &[u64]) -> Error {
        let (message, file, line, calls) = match kernel.messages.get(message) {
            Some(message) => (message.render(values), message.file, message.line, message.calls),
            // Only an unchecked store that went astray can damage a record.
            None => ("the record of the fault was overwritten".to_owned(), "<unknown>", 0, &[][..]),
        };
        Error::Fault { kernel: kernel.name, message, file, line, thread, calls }
    }
}

/// What an error calls the device of host memory.
pub(crate) const HOST: &str = "the host";

impl Message {
    /// Prints the lines of a kernel, each given by its message and its values.
    pub(crate) fn print<'a>(lines: impl Iterator<Item = (&'a Message, &'a [u64])>) {
        let mut texts = [String::new(), String::new()];
        lines.for_each(|(message, values)| texts[usize::from(message.to_stderr)] += &message.render(values));
        print!("{}", texts[0]);
        eprint!("{}", texts[1]);
    }

    /// The text with the recorded values in it.
    pub(crate) fn render(&self, values: &[u64]) -> String {
        let mut rest = match self.text {
            Text::Render(render) => return render(values),
            Text::Template(template) => template,
        };
        let mut text = String::new();
        for value in values {
            let Some((before, after)) = rest.split_once("{}") else { break };
            text += before;
            text += &value.to_string();
            rest = after;
        }
        text + rest
    }
}
