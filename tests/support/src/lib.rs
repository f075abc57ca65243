//! What the test suites share: the devices under test, child processes, and the CUDA emulator's hooks.

pub mod child;
pub mod devices;
pub mod emulator;
pub mod schedules;

use std::path::PathBuf;

/// The running test binary, which Cargo keeps at `target/PROFILE/deps/SUITE-HASH`.
fn binary() -> PathBuf {
    std::env::current_exe().unwrap()
}

/// `target/tmp`. Cargo sets `CARGO_TARGET_TMPDIR` only while it compiles a test, and this is a library.
fn temporary_folder() -> PathBuf {
    binary().ancestors().nth(3).expect("a test binary lies in a target folder").join("tmp")
}
