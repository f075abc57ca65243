use kernova::prelude::*;

#[kernel]
mod dynamic {
    pub trait Shape { fn area(&self) -> f32; }
    pub fn area(shape: &dyn Shape) -> f32 { shape.area() }
}

#[kernel]
mod calls_the_host {
    #[host]
    pub fn name() -> usize { String::from("x").len() }
    pub fn length() -> usize { name() }
}

#[kernel]
mod allocates {
    pub struct Scene { pub radii: Vec<f32> }
    impl Scene { pub fn count(&self) -> usize { self.radii.len() } }
}

#[kernel]
mod uses_std {
    use std::time::Duration;
    pub struct Timed { pub time: Duration }
    pub fn same(timed: Timed) -> Timed { timed }
}

#[kernel]
mod recursive_type {
    pub struct Node<'a> { pub next: Option<&'a Node<'a>> }
}

#[kernel]
mod configured {
    #[cfg(unix)]
    pub fn one() -> f32 { 1.0 }
}

macro_rules! area { () => { fn area(&self) -> f32 { 1.0 } }; }

#[kernel]
mod hidden_members {
    pub trait Shape { fn area(&self) -> f32 { 0.0 } }
    impl Shape for f32 { area!(); }
    pub trait Solid { fn solid(&self) -> impl Shape; }
    pub fn misspelt(_: Sphape) {}
    pub fn imports(x: f32) -> f32 { use std::f32::consts::*; x * PI }
}

#[kernel]
mod generic_associated_type {
    pub trait Family { type Member<T>; }
}

#[kernel(threads = 1)]
mod with_a_grid {}

#[kernel]
mod recursive_methods {
    use kernova::prelude::*;

    pub struct Counter(pub u32);
    impl Counter {
        pub fn depth(&self) -> u32 { if self.0 == 0 { 0 } else { Counter(self.0 - 1).depth() + 1 } }
    }

    #[kernel]
    pub fn run(x: &mut [u32]) { x[0] = Counter(x[0]).depth(); }
}

#[kernel]
mod host_method {
    pub trait Shape { fn area(&self) -> f32 { 0.0 } }
    impl Shape for u32 { #[host] fn area(&self) -> f32 { 2.0 } }

    #[kernova::kernel]
    pub fn run(x: &mut [f32]) { x[0] = 1u32.area(); }
}

#[kernel]
enum Conditional { Always, #[cfg(unix)] Sometimes }

#[kernel]
enum Never {}

#[kernel]
#[repr(usize)]
enum Wide { One }

#[kernel]
enum Flag { Low = 1, High = 0x8000_0000 }

#[kernel]
enum Bit { Top = 1 << 31 }

#[kernel]
mod bytes {
    pub trait Bits { fn reverse(self) -> i8; }
    impl Bits for i8 { fn reverse(self) -> i8 { self ^ 1 } }
    pub fn call(x: i8) -> i8 { x.reverse() }
}

#[kernel]
mod outer {
    pub mod inner { pub fn same(x: f32) -> f32 { x } }
    pub fn call(x: f32) -> f32 { inner::same(x) }
}

fn main() {}
