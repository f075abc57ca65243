//! Tests of the emulator through unmodified cudarc and real NVRTC. Run them under `tests/with-devices`.

mod control;
mod counting;
mod driver;
mod failures;
mod floats;
mod harness;
mod integers;
mod libm;
mod matrices;
mod rounding;
mod warpgroups;
mod warps;
