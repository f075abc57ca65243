//! The parts of the conformance suite that an optimiser is likeliest to break: masks, faults, barriers and races.

#[path = "../../../conformance"]
mod conformance {
    mod atomics;
    mod divergence;
    mod faults;
    mod groups;
    mod threads;
}

use test_support::devices::{self, devices};
