//! The `cpu` and `sanitizer` devices: storage in host memory, and work that is done when its call
//! returns. The kernels themselves are run by [`cpu`].

use std::alloc::{self, Layout};
use std::io::{BufRead, BufReader};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernova_schedules::convention::MAX_GROUP_THREADS;

use super::cpu::{self, Mode};
use super::{AllocationError, Backend, Dispatch, Handle, Outcome, Span};
use crate::descriptor::Kernel;
use crate::device::{BackendKind, Counter, DeviceInfo, Features, Limits, plain_layout};
use crate::{Error, Result};

/// Stands for all the memory that users lend. An offset in it is an address.
pub(crate) const BORROWED: Handle = Handle(0);

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// The places at which a large tensor may start: two pages and some lines apart.
const SHIFTS: usize = 15;
const SHIFT: usize = 8192 + 9 * ALIGNMENT;
/// Other libraries' large arrays start just after a page does. This keeps every place some lines away from there, since
/// streaming stores are slow beside loads from nearly the same place in another page.
const FIRST_SHIFT: usize = 5 * ALIGNMENT;

/// A launch with at most this many buffers lists them on the stack.
const INLINE_BUFFERS: usize = 32;

/// A buffer argument of a launch on the CPU.
#[derive(Clone, Copy, Debug)]
pub struct HostBuffer {
    pub address: *mut u8,
    pub bytes: usize,
}

// SAFETY: it is only an address and a size; whoever dereferences it answers for that.
unsafe impl Send for HostBuffer {}
// SAFETY: as above.
unsafe impl Sync for HostBuffer {}

pub(crate) struct Host {
    pub mode: Mode,
}

pub(crate) fn info(backend: BackendKind) -> DeviceInfo {
    // Read once, so that opening the CPU is cheap.
    static MACHINE: OnceLock<(String, Option<u64>)> = OnceLock::new();
    let (name, memory) = MACHINE.get_or_init(|| {
        let name = system_value("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
        (name, system_memory("MemTotal"))
    });
    let mut info = DeviceInfo::new(backend, 0, name.clone());
    info.limits = Limits {
        group_threads: MAX_GROUP_THREADS,
        group_size: [MAX_GROUP_THREADS; 3],
        dispatch_groups: [u32::MAX; 3],
        shared_memory: u32::MAX,
        buffers: u32::MAX,
        buffer_bytes: isize::MAX as u64,
    };
    info.features = Features { f16: true, f64: true, i64: true, atomic64: true, subgroups: true, tensor_cores: false };
    info.memory = *memory;
    info
}

fn system_memory(key: &str) -> Option<u64> {
    Some(1024 * system_value("/proc/meminfo", key)?.strip_suffix(" kB")?.parse::<u64>().ok()?)
}

/// The first `key: value` of a Linux status file.
fn system_value(path: &str, key: &str) -> Option<String> {
    BufReader::new(std::fs::File::open(path).ok()?).lines().map_while(Result::ok).find_map(|line| {
        let (name, value) = line.split_once(':')?;
        (name.trim() == key).then(|| value.trim().to_owned())
    })
}

/// The allocator hands out untouched zero pages only for a small alignment, so allocations are
/// padded and aligned by hand.
fn padded(bytes: usize) -> Option<Layout> {
    let spare = if bytes < HUGE_PAGE { 0 } else { SHIFTS * SHIFT };
    Layout::from_size_align(bytes.checked_add(size_of::<u32>() + ALIGNMENT + spare)?, 1).ok()
}

/// Memory with unspecified bytes, as a block from the pool has. What becomes a `Vec` never returns to the pool, so
/// clearing it would cost every call of a graph a pass over its results.
///
/// # Safety
///
/// The size is not zero.
unsafe fn allocate_uncleared(layout: Layout) -> *mut u8 {
    // SAFETY: the caller's promise. The assembly does nothing, but counts as having written each byte.
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    unsafe {
        let start = alloc::alloc(layout);
        std::arch::asm!("/* {} */", in(reg) start, options(nostack, preserves_flags));
        start
    }
    // SAFETY: the caller's promise.
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri))))]
    unsafe {
        alloc::alloc_zeroed(layout)
    }
}

/// Large tensors would all start at one place in a huge page, and so meet in the same cache sets
/// when a kernel walks them together. They take turns among several places instead.
fn next_shift(bytes: usize) -> usize {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    if bytes < HUGE_PAGE { 0 } else { FIRST_SHIFT + TURN.fetch_add(1, Relaxed) % SHIFTS * SHIFT }
}

/// A large tensor then costs a 500th of the page faults, and walks along its columns stay in the TLB.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const MADV_HUGEPAGE: i32 = 14;
    unsafe extern "C" {
        fn madvise(start: *mut std::ffi::c_void, bytes: usize, advice: i32) -> i32;
    }
    let skipped = start.align_offset(HUGE_PAGE);
    if let whole @ 1.. = bytes.saturating_sub(skipped) / HUGE_PAGE {
        // SAFETY: the range is inside the allocation. Advice changes no contents, and may be refused.
        unsafe { madvise(start.add(skipped).cast(), whole * HUGE_PAGE, MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}

impl Span {
    #[inline]
    pub fn is_borrowed_on(self, device: &crate::Device) -> bool {
        self.handle == BORROWED && device.info().backend.is_host()
    }
}

pub(crate) fn address(span: Span) -> *mut u8 {
    ptr::with_exposed_provenance_mut(span.handle.0 as usize + span.offset)
}

impl Backend for Host {
    fn is_asynchronous(&self) -> bool {
        false
    }

    fn free_memory(&self) -> Option<u64> {
        system_memory("MemAvailable")
    }

    fn allocate(&self, bytes: usize) -> Result<Handle, AllocationError> {
        let exhausted = || AllocationError::Exhausted("the system allocator refused".to_owned());
        let plain = plain_layout(bytes);
        // SAFETY: the size is not zero. Both ways make every later read defined.
        let base = unsafe {
            match plain {
                Some(layout) => allocate_uncleared(layout),
                None => alloc::alloc_zeroed(padded(bytes).ok_or_else(exhausted)?),
            }
        };
        if base.is_null() {
            return Err(exhausted());
        }
        ask_for_huge_pages(base, bytes);
        if plain.is_some() {
            return Ok(Handle(base.expose_provenance() as u64));
        }
        let padding = (base.addr() + size_of::<u32>()).next_multiple_of(ALIGNMENT) - base.addr() + next_shift(bytes);
        // SAFETY: the padding ends with an aligned word, which records its length.
        unsafe { base.add(padding).cast::<u32>().sub(1).write(padding as u32) };
        Ok(Handle((base.expose_provenance() + padding) as u64))
    }

    unsafe fn free(&self, handle: Handle, bytes: usize) {
        let start = address(Span { handle, offset: 0, bytes });
        if let Some(layout) = plain_layout(bytes) {
            // SAFETY: undoes what `allocate` did.
            return unsafe { alloc::dealloc(start, layout) };
        }
        let layout = padded(bytes).expect("it was allocated with this size");
        // SAFETY: undoes what `allocate` did.
        unsafe { alloc::dealloc(start.sub(start.cast::<u32>().sub(1).read() as usize), layout) }
    }

    unsafe fn upload(&self, data: &[u8], to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(data.as_ptr(), address(to), to.bytes) };
        Ok(())
    }

    unsafe fn download(&self, from: Span, data: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(address(from), data.as_mut_ptr().cast(), from.bytes) };
        Ok(())
    }

    unsafe fn copy(&self, from: Span, to: Span) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { copy(address(from), address(to), to.bytes) };
        Ok(())
    }

    unsafe fn fill(&self, pattern: &[u8], to: Span) -> Result<()> {
        let size = pattern.len();
        cpu::share_range(to.bytes / size, size, &|part| {
            // SAFETY: the trait's contract; allocations are initialised from the start, and the parts lie apart.
            repeat(pattern, unsafe {
                std::slice::from_raw_parts_mut(address(to).add(part.start * size), part.len() * size)
            });
        });
        Ok(())
    }

    fn group_size(&self, kernel: &Kernel, grid: [u32; 3]) -> [u32; 3] {
        cpu::group_size(kernel, grid, self.mode)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Outcome> {
        if dispatch.load_only {
            return Ok(Outcome::Clean);
        }
        let arguments = dispatch
            .buffers
            .iter()
            .map(|buffer| HostBuffer { address: address(buffer.span), bytes: buffer.span.bytes });
        let mut inline = [MaybeUninit::<HostBuffer>::uninit(); INLINE_BUFFERS];
        let spilled: Vec<HostBuffer>;
        let buffers = if arguments.len() <= INLINE_BUFFERS {
            for (slot, argument) in inline.iter_mut().zip(arguments) {
                slot.write(argument);
            }
            // SAFETY: the loop has just initialised this many.
            unsafe { std::slice::from_raw_parts(inline.as_ptr().cast(), dispatch.buffers.len()) }
        } else {
            spilled = arguments.collect();
            &spilled[..]
        };
        // The code is part of the program, so it is always at hand.
        dispatch.counters.count(Counter::MemoryHits);
        // SAFETY: the trait's contract, and the launch was checked against the kernel.
        match unsafe { cpu::run(dispatch.kernel, &dispatch.launch, buffers, dispatch.proven, self.mode) } {
            Ok(()) => Ok(Outcome::Clean),
            Err(fault @ Error::Fault { .. }) => Ok(Outcome::Faulted(fault)),
            Err(error) => Err(error),
        }
    }

    fn finish(&self) -> Result<Vec<(usize, Error)>> {
        Ok(Vec::new())
    }
}

/// # Safety
///
/// As for [`ptr::copy_nonoverlapping`].
unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    let [from, to] = &[from.cast_mut(), to].map(|address| HostBuffer { address, bytes });
    // SAFETY: the caller's promise, and the parts lie apart.
    cpu::share_range(bytes, 1, &|part| unsafe {
        to.address.add(part.start).copy_from_nonoverlapping(from.address.add(part.start), part.len());
    });
}

/// Doubles the filled part until it is a block that stays in the first cache, then copies that.
fn repeat(pattern: &[u8], bytes: &mut [u8]) {
    const BLOCK: usize = 8192;
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        return bytes.fill(pattern[0]);
    }
    bytes[..pattern.len()].copy_from_slice(pattern);
    let (mut filled, mut block) = (pattern.len(), pattern.len());
    while filled < bytes.len() {
        let count = block.min(bytes.len() - filled);
        bytes.copy_within(..count, filled);
        filled += count;
        if block < BLOCK {
            block = filled;
        }
    }
}
