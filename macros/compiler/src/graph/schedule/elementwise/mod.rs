//! Schedules in which neighbouring threads have neighbouring outputs. They serve element-wise work, and also any reduction
//! that each thread can work out by itself.

pub(super) mod cpu;
pub(super) mod cpu_flat;
pub(super) mod gpu;
