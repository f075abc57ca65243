//! A safe method with the name of an unsafe one, on a type that the kernel does not name.
#![forbid(unsafe_code)]

use kernova::prelude::*;

#[kernel]
struct Point { x: u32 }

#[kernel]
fn points() -> [Point; 1] { [Point { x: 1 }] }

trait Safe: Sized { fn get_unchecked(self, _: usize) -> &'static Point { &Point { x: 7 } } }
impl Safe for [Point; 1] {}

#[kernel]
fn reads(at: usize, y: &mut [u32]) { y[0] = points().get_unchecked(at).x; }

fn main() {
    let _ = reads(9, &mut Tensor::zeros(&Device::cpu(), [1]).unwrap());
}
