//! The CUDA C and WGSL of a kernel, as templates that are filled in for each instance.

/// The templates of one kernel.
pub struct Sources {}
