//! The library on every device, against PyTorch's results in `tests/fixtures`.

mod algorithms;
mod amp;
mod calls;
mod edges;
mod fixture;
mod fusion;
mod layers;
mod ops;
mod optim;
mod quant;
mod random;
mod refusals;
mod windows;

use test_support::devices;
