use kernova::prelude::*;

#[kernel]
fn ping(n: u32) -> u32 { if n == 0 { 0 } else { pong(n - 1) } }

#[kernel]
fn pong(n: u32) -> u32 { ping(n) }

fn main() {}
