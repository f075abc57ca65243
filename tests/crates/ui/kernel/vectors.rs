use kernova::glam::{Mat3, Vec3};
use kernova::prelude::*;

const RANK: usize = 2;
const TURN: Mat3 = Mat3::IDENTITY;

#[kernel]
enum Row { Numbers([f32; 2]) }

const ROW: Row = Row::Numbers([1.0, 2.0]);

#[kernel]
fn unavailable(v: Vec3) -> Vec3 { v.slerp(Vec3::X, 0.5) }

#[kernel]
fn untyped_matrix(v: Vec3) -> Vec3 { TURN * v }

#[kernel]
fn array_in_a_variant() -> Row { ROW }

#[kernel]
fn named_rank(out: &mut NdSlice<f32, RANK>) { out[[0, 0]] = 1.0; }

#[kernel]
fn many_axes(out: &mut [u32]) { let [a, _, _, _] = global_index(); out[a] = 1; }

#[kernel]
struct Owner { image: NdSlice<f32, 2> }

#[kernel]
mod aligned {
    use kernova::glam::Vec3A;
    pub fn length(x: f32) -> f32 { Vec3A::splat(x).length() }
}

fn main() {}
