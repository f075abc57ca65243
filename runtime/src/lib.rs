//! GPU and SIMD kernels written in stable Rust.
