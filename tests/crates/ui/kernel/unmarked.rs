use kernova::prelude::*;

fn plain(x: f32) -> f32 { x }

#[kernel]
fn calls_unmarked(y: &mut [f32]) { y[0] = plain(1.0); }

fn main() {}

enum Mode { Fast }

#[kernel]
fn uses_unmarked(y: &mut [f32]) { let Mode::Fast = Mode::Fast; y[0] = 1.0; }

struct Foreign;

#[kernel]
struct Holder { foreign: Foreign }

#[kernel]
fn holds(holder: Holder) -> Holder { holder }
