//! What the macros tell the runtime about a kernel. The runtime never sees the compiler's IR.
//!
//! Scalars, specialization constants, table entries and message values all travel as the zero-extended bits of the
//! type in which a kernel computes them: `f32` for halves, and `u32` for `bool`, `usize` and small unsigned
//! integers, and `i32` for small signed ones.

use std::any::TypeId;

pub use kernova_schedules::convention::GroupSize;

use crate::backend::cpu::generated::Entry;
pub use crate::error::CallSite;
use crate::source::Sources;

/// One instance of a compiled kernel.
pub struct Kernel {
    pub name: &'static str,
    /// Differs between kernels and between instances, which the address of a constant need not.
    pub id: fn() -> TypeId,
    /// The grid counts groups, not threads.
    pub whole_groups: bool,
    pub group_size: GroupSize,
    pub buffers: &'static [Parameter],
    /// The positions of the buffers that it only adds floats to, each with whether those are `f64`. Its CPU code does so
    /// without atomics.
    pub accumulators: &'static [(usize, bool)],
    /// The instance of each type parameter.
    pub types: &'static [Format],
    /// The constants whose values only rustc knew.
    pub spec_constants: &'static [u64],
    pub tables: &'static [&'static [u64]],
    /// Faults and printed lines refer to these by position.
    pub messages: &'static [Message],
    /// The kernel can fault even in a launch for which `proof` holds.
    pub has_kept_checks: bool,
    /// The most values that one of its faults records.
    pub fault_values: usize,
    pub prints: bool,
    /// For GPUs: about how many operations a thread does, as a formula in the launch's numbers.
    pub cost: &'static str,
    /// Says whether none of the hoisted checks can fail in a launch, so that they can be skipped.
    /// Absent if none was hoisted.
    pub proof: Option<fn(&Launch<'_>) -> bool>,
    /// Absent from a stage that was scheduled for the CPU alone, or for other types.
    pub sources: Option<Sources>,
    /// Absent from a stage that was scheduled for GPUs alone.
    pub cpu: Option<Entry>,
    /// For GPUs: the same work with a thread for each four of this kernel's, and no checks.
    pub in_vectors: Option<&'static Kernel>,
}

/// A buffer parameter.
pub struct Parameter {
    pub name: &'static str,
    pub writable: bool,
}

/// A scalar element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Bool,
    U8,
    I8,
    U16,
    I16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

/// The text of a fault or of a printed line, and where it comes from.
pub struct Message {
    pub file: &'static str,
    pub line: u32,
    /// The calls that lead to a fault, innermost first.
    pub calls: &'static [CallSite],
    /// It is a line for the standard error stream.
    pub to_stderr: bool,
    pub text: Text,
}

pub enum Text {
    /// Each `{}` stands for the next value, as an unsigned number, while values remain.
    Template(&'static str),
    Render(fn(&[u64]) -> String),
}

/// The numbers of one launch, once its grid is settled. No axis is empty.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The threads that run along each axis; their product fits a `u32`.
    pub threads: [u32; 3],
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
    pub scalars: &'a [u64],
}
