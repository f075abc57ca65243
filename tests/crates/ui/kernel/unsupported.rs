use kernova::prelude::*;

macro_rules! twice { ($x:expr) => { $x * 2.0 }; }

#[kernel]
fn allocates(n: usize) -> usize { vec![0; n].len() }

#[kernel]
fn names_a_vec(values: Vec<f32>) -> f32 { values[0] }

#[kernel]
fn collects(values: &[f32]) -> usize { values.to_vec().len() }

#[kernel]
fn wide(x: u32) -> u32 { (x as u128 >> 1) as u32 }

#[kernel]
fn character() -> u32 { 'a' as u32 }

#[kernel]
fn pointer(x: *const f32) -> bool { x.is_null() }

#[kernel]
fn own_macro(x: f32) -> f32 { twice!(x) }

#[kernel]
fn debugs(x: f32) -> f32 { dbg!(x) }

#[kernel]
fn from_std(x: f32) -> f32 { std::hint::black_box(x) }

#[kernel]
fn unnamed(x: impl Copy) -> u32 { let _ = x; 1 }

#[kernel]
fn rare_method(x: &[u8]) -> bool { x.is_ascii() }

#[kernel]
fn shared_in_passing() -> f32 { shared::<[f32; 4]>()[0] }

#[kernel]
fn shared_of_any_length(n: usize) -> f32 { let tile = shared_slice::<f32>(n + 1); tile[0] }

fn main() {}
