//! Support code for the examples, benchmarks and tests of the workspace.
