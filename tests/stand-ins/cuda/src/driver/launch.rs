//! Launching kernels, and their attributes and occupancy.

use super::device::{Capacity, MAX_BLOCK, MAX_GRID, MAX_THREADS, MULTIPROCESSORS};
use super::module::Function;
use super::{Handle, Out, Result, answer, with_context, with_driver};
use crate::POISON;
use crate::machine::{self, Kernel, Shape};
use crate::status::Status;

/// Only `ptxas` knows the real number. This one never limits occupancy.
const REGISTERS_PER_THREAD: u32 = 32;
// From `CUfunction_attribute`.
const MAX_DYNAMIC_SHARED: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;
// The keys of `cuLaunchKernel`'s `extra`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

impl Function {
    fn max_threads(&self) -> u32 {
        let required = self.kernel.required_threads.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        required.or(self.kernel.max_threads).unwrap_or(MAX_THREADS).min(MAX_THREADS)
    }

    fn check(&self, shape: Shape) -> Result {
        let Shape { grid, block, dynamic_shared } = shape;
        let fits = |extents: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&extents[axis]));
        let problem = if !fits(grid, MAX_GRID) {
            format!("the grid {grid:?} is empty or over {MAX_GRID:?}")
        } else if !fits(block, MAX_BLOCK) {
            format!("the group {block:?} is empty or over {MAX_BLOCK:?}")
        } else if shape.threads() > self.max_threads() {
            format!("the group {block:?} has over {} threads", self.max_threads())
        } else if let Some(required) = self.kernel.required_threads.filter(|required| *required != block) {
            format!("the group is {block:?}, but must be {required:?}")
        } else if dynamic_shared > self.max_dynamic_shared {
            format!("{dynamic_shared} bytes of dynamic shared memory are over {}", self.max_dynamic_shared)
        } else {
            return Ok(());
        };
        Err(Status::InvalidValue.because(format!("bad launch: {problem} (kernel `{}`)", self.kernel.name)))
    }

    /// How many groups fit on a multiprocessor.
    fn occupancy(&self, sm: u32, threads: u32, dynamic_shared: usize) -> u32 {
        if threads > self.max_threads() || dynamic_shared > self.max_dynamic_shared as usize {
            return 0;
        }
        let capacity = Capacity::of(sm);
        let shared = (self.kernel.shared.size + dynamic_shared) as u32 + capacity.reserved;
        capacity.groups.min(capacity.threads / threads.max(1).next_multiple_of(32)).min(capacity.shared / shared.max(1))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: Handle,
    arguments: *const *const u8,
    extra: *const usize,
) -> Status {
    let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], dynamic_shared };
    with_driver(|driver| {
        let counters = driver.caller().hooks.counters.clone();
        let group_time = driver.caller().hooks.group_nanoseconds;
        let context = driver.working()?;
        let function = context.function(function)?;
        function.check(shape)?;
        let kernel = function.kernel.clone();
        // SAFETY: the API asks the same of the caller.
        let parameters = unsafe { gather_parameters(&kernel, arguments, extra) }?;
        context.queues.spend(stream, shape.grid.into_iter().map(u64::from).fold(group_time, u64::saturating_mul))?;
        context.submit(stream, move |heap| {
            let mut counters = counters.as_ref().and_then(|counters| counters.lock().ok());
            counters.iter_mut().for_each(|counters| counters.launches += 1);
            machine::run(&kernel, shape, parameters, heap, counters.as_deref_mut())
        })
    })
}

/// # Safety
/// `arguments` is null or has a pointer to a value for each parameter. `extra` is null or has keys and values, then 0.
unsafe fn gather_parameters(kernel: &Kernel, arguments: *const *const u8, extra: *const usize) -> Result<Vec<u8>> {
    let mut bytes = vec![POISON; kernel.parameters.size];
    let bad = |problem| Status::InvalidValue.because(format!("bad launch: {problem} (kernel `{}`)", kernel.name));
    match (arguments.is_null(), extra.is_null()) {
        (true, true) if bytes.is_empty() => {}
        (false, true) => {
            for (index, parameter) in kernel.parameters.variables.iter().enumerate() {
                // SAFETY: the caller's promise.
                let value = unsafe { std::slice::from_raw_parts(*arguments.add(index), parameter.len) };
                bytes[parameter.offset..][..parameter.len].copy_from_slice(value);
            }
        }
        (true, false) => {
            // SAFETY: the caller's promise. The search stops at the final 0.
            let entry = |index: usize| unsafe { *extra.add(index) };
            let keys = || (0..).step_by(2).take_while(|&index| entry(index) != 0);
            let value = |key| keys().find(|&index| entry(index) == key).map(|index| entry(index + 1));
            let (buffer, size) = value(BUFFER_POINTER).zip(value(BUFFER_SIZE)).ok_or_else(|| bad("no buffer"))?;
            // SAFETY: these two keys come with pointers to the bytes and to their number.
            let buffer = unsafe { std::slice::from_raw_parts(buffer as *const u8, *(size as *const usize)) };
            bytes.copy_from_slice(buffer.get(..kernel.parameters.size).ok_or_else(|| bad("too few argument bytes"))?);
        }
        _ => return Err(bad("exactly one of `kernelParams` and `extra` must be given")),
    }
    Ok(bytes)
}

/// The numbers are those of `CUfunction_attribute`.
#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<u32>, attribute: u32, function: Handle) -> Status {
    with_context(|context| {
        let (sm, function) = (context.sm, context.function(function)?);
        let found = match attribute {
            0 => function.max_threads(),
            1 => function.kernel.shared.size as u32,
            3 => function.kernel.local.size as u32,
            4 => REGISTERS_PER_THREAD,
            5 | 6 => sm, // the versions of the PTX and of the binary
            MAX_DYNAMIC_SHARED => function.max_dynamic_shared,
            PREFERRED_CARVEOUT => u32::MAX,
            2 | 7 | 10..=15 => 0, // constant memory, cache mode, clusters
            _ => return Err(Status::InvalidValue.into()),
        };
        answer(value, found)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: u32) -> Status {
    with_context(|context| {
        let (limit, function) = (Capacity::of(context.sm).shared_for_one_group(), context.function(function)?);
        match attribute {
            MAX_DYNAMIC_SHARED if value <= limit - function.kernel.shared.size as u32 => {
                function.max_dynamic_shared = value;
                Ok(())
            }
            PREFERRED_CARVEOUT => Ok(()),
            _ => Err(Status::InvalidValue.into()),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetCacheConfig(function: Handle, _: u32) -> Status {
    with_context(|context| context.function(function).map(|_| ()))
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    groups: Out<u32>,
    function: Handle,
    threads: u32,
    dynamic_shared: usize,
) -> Status {
    with_context(|context| {
        let sm = context.sm;
        answer(groups, context.function(function)?.occupancy(sm, threads, dynamic_shared))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    groups: Out<u32>,
    function: Handle,
    threads: u32,
    dynamic_shared: usize,
    _: u32,
) -> Status {
    cuOccupancyMaxActiveBlocksPerMultiprocessor(groups, function, threads, dynamic_shared)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxPotentialBlockSize(
    min_groups: Out<u32>,
    threads: Out<u32>,
    function: Handle,
    shared_for: Option<extern "C" fn(u32) -> usize>,
    dynamic_shared: usize,
    limit: u32,
) -> Status {
    with_context(|context| {
        let (sm, function) = (context.sm, context.function(function)?);
        let limit = function.max_threads().min(if limit == 0 { MAX_THREADS } else { limit });
        let groups = |size| function.occupancy(sm, size, shared_for.map_or(dynamic_shared, |callback| callback(size)));
        let best = (32..limit).step_by(32).chain([limit]).max_by_key(|&size| groups(size) * size).unwrap_or(limit);
        answer(min_groups, groups(best) * MULTIPROCESSORS).and(answer(threads, best))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxPotentialBlockSizeWithFlags(
    min_groups: Out<u32>,
    threads: Out<u32>,
    function: Handle,
    shared_for: Option<extern "C" fn(u32) -> usize>,
    dynamic_shared: usize,
    limit: u32,
    _: u32,
) -> Status {
    cuOccupancyMaxPotentialBlockSize(min_groups, threads, function, shared_for, dynamic_shared, limit)
}
