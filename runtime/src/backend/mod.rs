//! The devices that run kernels. No back end knows another.

pub(crate) mod cpu;
