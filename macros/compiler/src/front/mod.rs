//! Lowers the Rust in `#[kernel]` items to the IR.
