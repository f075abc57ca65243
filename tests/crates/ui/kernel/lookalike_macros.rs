#![allow(unused)]

use kernova::prelude::*;

macro_rules! debug_assert {
    ($y:expr) => { println!("{}", $y) };
}

#[kernel]
fn writes(y: &mut [u32]) { debug_assert!(y[0]); }

mod derives {
    use std::fmt::Debug as PartialEq;

    #[kernova::kernel]
    #[derive(PartialEq)]
    struct Point { x: u32 }
}

#[kernel]
fn hides_from_rustc(x: &[u32], y: &mut [u32]) {
    #[cfg_attr(all(), cfg(any()))]
    let _ = std::mem::replace(y.get_unchecked_mut(9), x[0]);
}

fn main() {}
