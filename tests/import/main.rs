//! CUDA files that `include_cuda!` has translated.

mod checks;
mod functions;
mod oracle;
mod toolkit;

use test_support::child;
use test_support::devices::{self, devices};
