//! Rewrites of the IR, one in each file. None changes what a kernel computes.
