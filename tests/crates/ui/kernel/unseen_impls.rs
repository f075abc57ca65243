use kernova::prelude::*;

#[kernel]
mod scene {
    #[derive(Clone, Copy)]
    pub struct Disc(pub f32);

    pub trait Shape { fn area(&self) -> f32 { 0.0 } }
    impl Shape for Disc {}

    pub trait Solid { fn volume(&self) -> f32 { 0.0 } }
    pub fn volume(solid: impl Solid) -> f32 { solid.volume() }

    impl std::ops::Index<usize> for Disc {
        type Output = f32;
        fn index(&self, _: usize) -> &f32 { &self.0 }
    }
}

use scene::{Disc, Shape, Solid};

impl Solid for Disc {}
impl Disc { fn area(&self) -> f32 { 3.0 } }
impl Default for Disc { fn default() -> Disc { Disc(1.0) } }
impl From<f32> for Disc { fn from(radius: f32) -> Disc { Disc(radius) } }
impl std::ops::IndexMut<usize> for Disc { fn index_mut(&mut self, _: usize) -> &mut f32 { &mut self.0 } }
impl std::ops::Deref for Disc { type Target = f32; fn deref(&self) -> &f32 { &self.0 } }
impl Iterator for Disc { type Item = f32; fn next(&mut self) -> Option<f32> { None } }
impl std::fmt::Debug for Disc { fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result { Ok(()) } }
impl std::fmt::Display for Disc { fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result { Ok(()) } }

#[kernel]
fn hidden_by_an_inherent_method(disc: &Disc) -> f32 { disc.area() + Shape::area(disc) }

#[kernel]
fn of_a_trait(x: &mut [f32]) { x[0] = scene::volume(Disc(x[0])); }

#[kernel]
fn default(x: &mut [Disc]) { x[0] = Disc::default(); }

#[kernel]
fn converts(x: &mut [Disc]) { x[0] = 2.0f32.into(); }

#[kernel]
fn writes(x: &mut [Disc]) { x[0][0] = 1.0; }

#[kernel]
fn dereferences(disc: Disc) -> f32 { *disc }

#[kernel]
fn iterates(disc: Disc) -> f32 { for x in disc { return x; } 0.0 }

#[kernel]
fn debugs(x: &mut [Disc]) { println!("{:?}", x[0]); }

#[kernel]
fn displays(x: &mut [Disc]) { println!("{}", x[0]); }

#[kernel]
mod wrappers {
    pub struct Ring(pub [f32; 2]);
    impl std::ops::Deref for Ring { type Target = [f32; 2]; fn deref(&self) -> &[f32; 2] { &self.0 } }
    impl From<f32> for Ring { fn from(x: f32) -> Ring { Ring([x; 2]) } }

    pub struct Outer(pub(crate) Inner);
    pub struct Inner(pub f32);
    impl std::ops::Deref for Outer { type Target = Inner; fn deref(&self) -> &Inner { &self.0 } }

    pub trait Size { fn size(&self) -> u32; }
    impl<T: Copy> Size for T { fn size(&self) -> u32 { 1 } }
}

use wrappers::{Outer, Ring, Size};

impl std::ops::Index<usize> for Ring { type Output = f32; fn index(&self, at: usize) -> &f32 { &self.0[at % 2] } }
impl From<f64> for Ring { fn from(_: f64) -> Ring { Ring([0.0; 2]) } }
impl Size for Ring { fn size(&self) -> u32 { 2 } }

#[kernel]
fn indexes(ring: &Ring) -> f32 { ring[2] }

#[kernel]
fn takes_a_literal() -> Ring { Ring::from(0.5) }

#[kernel]
fn is_not_copy(ring: &Ring) -> u32 { ring.size() }

#[kernel]
fn shares_a_field(outer: &Outer) -> f32 { outer.0.0 }

fn main() {}
