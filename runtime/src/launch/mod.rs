//! The one way in which a kernel starts: check the arguments, settle the grid, hand it to the queue.
//!
//! A launch that is refused here has changed nothing. Once a kernel's code is loaded, nothing on
//! this path allocates.

mod arguments;
mod warm;

pub use arguments::*;

use crate::backend::Dispatch;
use crate::descriptor::{GroupSize, Kernel, Launch};
use crate::{Device, Error, Result};

/// The threads whose work one thread of [`Kernel::in_vectors`] does.
const VECTOR: usize = kernova_schedules::VECTOR as usize;
/// A smaller grid needs all its threads to fill a GPU, and would not repay a second compile.
const FEWEST_FOR_VECTORS: usize = 1 << 18;

/// Queues a kernel. The grid counts threads, or groups if the kernel runs whole groups.
#[inline]
pub fn launch(kernel: &'static Kernel, grid: [usize; 3], buffers: &[Buffer<'_>], scalars: &[u64]) -> Result<()> {
    launch_scheduled(kernel, None, grid, buffers, scalars)
}

/// A kernel and its buffers. It takes the grid and the scalars of an entry point.
pub type Adjoint<'a> = Option<(&'static Kernel, &'a [Buffer<'a>])>;

/// As [`launch`], unless there is an adjoint to launch instead.
#[inline]
pub fn launch_unless<'a>(adjoint: Adjoint<'a>, kernel: &'static Kernel, grid: [usize; 3], buffers: &'a [Buffer<'a>], scalars: &[u64]) -> Result<()> {
    let (kernel, buffers) = adjoint.unwrap_or((kernel, buffers));
    launch(kernel, grid, buffers, scalars)
}

/// As [`launch`], with the name of the schedule that the kernel comes from.
pub(crate) fn launch_scheduled(
    kernel: &'static Kernel,
    schedule: Option<&'static str>,
    grid: [usize; 3],
    buffers: &[Buffer<'_>],
    scalars: &[u64],
) -> Result<()> {
    let device = check_buffers(kernel, buffers)?;
    #[cfg(all(feature = "__testing", feature = "wgpu"))]
    crate::backend::gpu::dump_variants(kernel, grid, 0);
    if grid.contains(&0) {
        return Ok(());
    }
    check_code(kernel, device)?;
    let launch = settle_grid(kernel, device, grid, scalars)?;
    let proven = kernel.proof.is_none_or(|proof| proof(&launch));
    let (kernel, launch) = match kernel.in_vectors {
        Some(wide) if proven && wide.sources.is_some() && suits_vectors(device, grid, buffers) => {
            (wide, settle_grid(wide, device, [grid[0] / VECTOR, 1, 1], scalars)?)
        }
        _ => (kernel, launch),
    };
    let (load_only, counters) = (device.is_warming(), &device.queue.counters);
    let dispatch = Dispatch { kernel, launch, buffers, proven, load_only, timed: false, counters };
    // SAFETY: each buffer borrows a tensor of this queue, exclusively if the kernel writes it.
    unsafe { device.queue.launch(dispatch, schedule) }
}

fn suits_vectors(device: &Device, grid: [usize; 3], buffers: &[Buffer<'_>]) -> bool {
    matches!(grid, [len, 1, 1] if len >= FEWEST_FOR_VECTORS && len.is_multiple_of(VECTOR))
        && !is_cpu(device)
        && buffers.iter().all(Buffer::is_aligned)
}

/// The device that all the buffers share.
fn check_buffers<'a>(kernel: &Kernel, buffers: &[Buffer<'a>]) -> Result<&'a Device> {
    assert_eq!(buffers.len(), kernel.buffers.len(), "a launcher passes each buffer of its kernel");
    let device = common_device(
        kernel.name,
        kernel.buffers.iter().zip(buffers).map(|(parameter, buffer)| (parameter.name, buffer.device)),
    )?;
    // The user's own memory cannot be poisoned, so what would poison it is an error now.
    if !device.queue.is_clean() && buffers.iter().any(|buffer| buffer.writable && buffer.span.is_borrowed_on(device)) {
        buffers.iter().try_for_each(|buffer| device.queue.check_unpoisoned(buffer.span))?;
    }
    for (buffer, parameter) in buffers.iter().zip(kernel.buffers) {
        let name = parameter.name;
        assert!(buffer.writable || !parameter.writable, "a launcher borrows `{name}` exclusively");
        if buffer.span.bytes as u64 > u64::from(u32::MAX) * buffer.smallest_scalar as u64 {
            let numbers = buffer.span.bytes / buffer.smallest_scalar;
            let what = format!("`{name}`, which is indexed as {numbers} numbers,");
            return Err(Error::TooLarge { operation: kernel.name, what });
        }
    }
    Ok(device)
}

fn check_code(kernel: &Kernel, device: &Device) -> Result<()> {
    let built = if is_cpu(device) { kernel.cpu.is_some() } else { kernel.sources.is_some() };
    if built {
        Ok(())
    } else {
        Err(Error::unsupported(kernel.name, device.info(), "it was not built for this kind of device"))
    }
}

fn settle_grid<'a>(kernel: &Kernel, device: &Device, grid: [usize; 3], scalars: &'a [u64]) -> Result<Launch<'a>> {
    let too_large = |what| Error::TooLarge { operation: kernel.name, what };
    let unit = if kernel.whole_groups { "groups" } else { "threads" };
    let counts = narrow(grid.map(|axis| axis as u64)).ok_or_else(|| too_large(format!("a grid of {grid:?} {unit}")))?;
    let group_size = match kernel.group_size {
        GroupSize::Fixed(size) => check_group_size(kernel.name, device, size)?,
        GroupSize::Open | GroupSize::Subgroup => device.queue.backend.group_size(kernel, counts),
    };
    if !kernel.whole_groups {
        let groups = std::array::from_fn(|axis| counts[axis].div_ceil(group_size[axis]));
        return Ok(Launch { threads: counts, groups, group_size, scalars });
    }
    match narrow(std::array::from_fn(|axis| u64::from(counts[axis]) * u64::from(group_size[axis]))) {
        Some(threads) => Ok(Launch { threads, groups: counts, group_size, scalars }),
        None => Err(too_large(format!("a grid of {grid:?} groups of {group_size:?} threads"))),
    }
}

/// The axes, none of which is zero, if their product fits 32 bits.
#[inline]
fn narrow(axes: [u64; 3]) -> Option<[u32; 3]> {
    let product = axes[0].checked_mul(axes[1])?.checked_mul(axes[2])?;
    (product <= u32::MAX.into()).then(|| axes.map(|axis| axis as u32))
}

pub(crate) fn check_group_size(kernel: &'static str, device: &Device, size: [u32; 3]) -> Result<[u32; 3]> {
    let limits = &device.info().limits;
    let threads = size.iter().fold(1u64, |threads, &axis| threads.saturating_mul(axis.into()));
    let reason = if threads == 0 {
        return Err(invalid(kernel, format!("a group size of {size:?} has no threads")));
    } else if threads > limits.group_threads.into() {
        format!("its group size is {threads} threads, and the limit is {}", limits.group_threads)
    } else if size.iter().zip(limits.group_size).any(|(&axis, limit)| axis > limit) {
        format!("its group size is {size:?}, and the limits of the axes are {:?}", limits.group_size)
    } else {
        return Ok(size);
    };
    Err(Error::unsupported(kernel, device.info(), reason))
}
