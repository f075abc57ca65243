//! Runs kernels as SPMD on SIMD, on a thread pool.

pub(crate) mod generated;
