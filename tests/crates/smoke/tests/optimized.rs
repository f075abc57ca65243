//! The parts of the conformance suite that an optimiser is likeliest to break: masks, faults, barriers, races, dot products and fragments.

#[path = "../../../conformance"]
mod conformance {
    mod atomics;
    mod divergence;
    #[allow(unexpected_cfgs, reason = "one test needs the features for GPUs, which this package lacks")]
    mod dots;
    mod faults;
    mod fragments;
    mod groups;
    mod threads;
}

use test_support::devices::{self, devices};
