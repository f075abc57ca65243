//! The numbers of the calling convention, which hold for every kernel.

/// How many threads a group has along each axis. In the compiler, a `Size` may be known only to rustc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupSize<Size = u32> {
    /// The runtime chooses.
    Open,
    Fixed([Size; 3]),
    /// One vector of the CPU. Only for kernels that are built for the CPU alone.
    Subgroup,
}

/// The most threads that a kernel may ask for in a group. The CPU allows them all.
pub const MAX_GROUP_THREADS: u32 = 1024;

/// The most values that one fault or printed line carries.
pub const MAX_MESSAGE_VALUES: usize = 64;
/// The 4-byte words of such a record before its values, and those of the longest record.
pub const RECORD_HEADER_WORDS: usize = 3;
pub const RECORD_WORDS: usize = RECORD_HEADER_WORDS + 2 * MAX_MESSAGE_VALUES;

/// The storage buffers that every WebGPU device binds. The status buffer may take one of them.
pub const PORTABLE_BINDINGS: usize = 8;
/// The WGSL bindings, all in group 0. This one is the uniform buffer that holds the parameter block.
pub const BLOCK_BINDING: u32 = 0;
/// Writable storage, which is bound only if the kernel can fault or print.
pub const STATUS_BINDING: u32 = 1;
/// Buffer `n` is at this binding plus `n`, unless it is pooled. The read-only pool comes after the
/// last buffer. The size of each binding is rounded up to a multiple of 16 bytes, and is not zero.
pub const FIRST_BUFFER_BINDING: u32 = 2;
