//! A stand-in `libcuda.so` that interprets PTX, so that CUDA code can be tested without a GPU.
//!
//! It follows the PTX ISA and the driver API, and knows nothing about Kernova. Where they leave behaviour undefined,
//! it fails or yields poison. It says nothing about time.
//!
//! `ptx` parses a module, `decode` turns each kernel into operations on whole warps, `machine` runs those, and
//! `driver` exports the C functions. There are no dependencies, because `tests/with-devices` builds this with `rustc`.

mod decode;
mod driver;
mod heap;
mod machine;
mod ptx;
mod rounding;
mod status;

/// Fills all new memory and registers. Repeated, it is a NaN in every float format.
const POISON: u8 = 0xff;
