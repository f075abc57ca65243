#![allow(dead_code, non_camel_case_types)]

use kernova::prelude::*;

#[kernel(threads = 1)]
unsafe fn poke(at: u32, y: &mut [f32]) { unsafe { *y.get_unchecked_mut(at as usize) = 1.0 } }

#[kernel]
unsafe fn peek(at: u32) -> f32 { unsafe { *[1.0, 2.0].get_unchecked(at as usize) } }

unsafe fn host(_: &impl kernova::AsView<f32>) -> kernova::Result<Tensor<f32>> { unimplemented!() }

graph! {
    fn calls_an_entry_point(y: &mut f32[N]) { poke(9, &mut y); }
    fn calls_a_function(at: u32[N]) -> f32[N] { peek(at) }

    unsafe fn trusting(at: u32[N]) -> f32[N] { peek(at) }
    fn calls_a_graph(at: u32[N]) -> f32[N] { trusting(at) }

    #[launcher(host)]
    fn launches(x: f32[N]) -> f32[N] { x }
}

#[forbid(unsafe_code)]
mod forbids {
    kernova::graph! {
        fn vouches(at: u32[N]) -> f32[N] { unsafe { super::peek(at) } }
    }
}

#[kernel]
fn passes_by_name(y: &mut [f32]) { y[0] = (0..2).map(peek).sum(); }

fn from_the_host(at: &Tensor<u32>) {
    let _ = trusting(at);
}

mod lookalikes {
    use kernova::bf16 as f16;

    type f64 = f32;

    kernova::graph! {
        fn wide(x: f64[N]) -> f64[N] { x }
        fn half(x: f32[N]) -> f32[N] { x as f16 as f32 }
    }
}

fn in_a_block() {
    use kernova::bf16 as f16;

    graph! {
        fn half(x: f32[N]) -> f32[N] { x as f16 as f32 }
    }
}

#[kernel]
mod raw {
    pub struct Raw;
    impl Raw { pub unsafe fn same(x: f32) -> f32 { x } }
    pub trait Twice { fn twice(self) -> f32; }
    impl Twice for f32 { fn twice(self) -> f32 { 2.0 * self } }
}

graph! {
    fn unsafe_associated(x: f32[N]) -> f32[N] { raw::Raw::same(x) }
    fn of_a_trait(x: f32[N]) -> f32[N] { raw::Twice::twice(x) }
}

fn main() {}
