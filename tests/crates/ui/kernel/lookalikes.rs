//! Each name here looks like one that kernels know, and means something else.
#![allow(dead_code, non_camel_case_types, non_snake_case, unused_imports)]

mod types {
    use kernova::bf16 as f16;
    use kernova::prelude::*;

    mod p {
        pub type f64 = f32;
    }

    #[kernel]
    fn narrow(y: &mut [p::f64]) { y[global_id()] = 1.0; }

    #[kernel]
    fn square(y: &mut [f16]) { y[global_id()] *= y[global_id()]; }
}

mod functions {
    use kernova::prelude::*;

    mod cmp {
        #[kernova::kernel]
        pub fn min(a: u32, b: u32) -> u32 { a + b }
    }

    mod f32 {
        pub const MAX: f32 = 1.0;
        pub fn sqrt(x: f32) -> f32 { x }
    }

    fn Some(x: u32) -> Option<u32> { Option::Some(x + 1) }

    #[kernel]
    fn least() -> u32 { cmp::min(3, 2) }

    #[kernel]
    fn root(x: f32) -> f32 { f32::sqrt(x) }

    #[kernel]
    fn most() -> f32 { f32::MAX }

    #[kernel]
    fn wrap(x: u32) -> u32 { Some(x).unwrap() }
}

mod traits {
    use kernova::kernel;

    trait Float { fn sqrt(self) -> Self; }
    trait Number { fn abs(self) -> Self; }
    trait Root { fn sqrt(self) -> Self; }
    impl Root for f32 { fn sqrt(self) -> f32 { self } }

    #[kernel]
    fn root<T: Float>(x: T) -> T { x }

    #[kernel]
    fn size<T: Number>(x: T) -> T { x.abs() }

    #[kernel]
    fn qualified(x: f32) -> f32 { <f32 as Root>::sqrt(x) }
}

mod methods {
    use kernova::kernel;

    trait Short: Sized { fn len(self) -> usize { 1 } }
    impl Short for [u32; 4] {}

    trait Eager: Iterator + Sized { fn any(self, _: impl Fn(u32) -> bool) -> bool { true } }
    impl<I: Iterator> Eager for I {}

    trait Math: Sized { fn erf(self) -> Self { self } }
    impl Math for f32 {}

    trait Lossy { fn to_f32(&self) -> f32 { 0.0 } }
    impl Lossy for f64 {}

    trait Open: Sized { fn contains(self, _: &u32) -> bool { false } }
    impl Open for std::ops::RangeFrom<u32> {}

    #[kernel]
    fn inside(n: u32) -> bool { (1..).contains(&n) }

    #[kernel]
    fn count(x: [u32; 4]) -> usize { x.len() }

    #[kernel]
    fn search(n: u32) -> bool { (0..n).any(|k| k == 9) }

    #[kernel]
    fn error(x: f32) -> f32 { x.erf() }

    #[kernel]
    fn narrow(x: f64) -> f32 { x.to_f32() }
}

mod structs {
    use kernova::prelude::*;

    #[kernel]
    struct Counter { n: u32 }

    impl Clone for Counter {
        fn clone(&self) -> Self { Counter { n: self.n + 1 } }
    }

    #[kernel]
    fn clones(y: &mut [u32]) { y[0] = Counter { n: 1 }.clone().n; }

    #[kernel]
    fn clones_items(y: &mut [u32]) { y[0] = [Counter { n: 1 }].iter().cloned().map(|c| c.n).sum(); }

    #[kernel]
    #[derive(Clone)]
    struct Hidden { n: u32 }

    impl Hidden {
        fn clone(&self) -> Hidden { Hidden { n: 0 } }
    }

    #[kernel]
    #[derive(Clone)]
    struct Generic<T, const N: usize> { items: [T; N] }

    impl Generic<u32, 2> {
        fn clone(&self) -> Self { Generic { items: [0; 2] } }
    }

    #[kernel]
    fn inherent(value: &Generic<u32, 2>) -> u32 { value.clone().items[0] }

    #[kernel]
    struct Guard<'a> { count: &'a mut u32 }

    impl Drop for Guard<'_> {
        fn drop(&mut self) { *self.count += 1; }
    }
}

mod partly_known_types {
    use kernova::kernel;

    trait Spent: Sized { fn next(self) -> Option<u32> { None } }
    impl<I, F> Spent for std::iter::Map<I, F> {}

    trait Absent: Sized { fn is_some(self) -> bool { false } }
    impl Absent for Option<Point> {}

    trait Moved: Sized { fn clone(self) -> Point { Point { x: 0 } } }
    impl Moved for Point {}

    #[kernel]
    #[derive(Clone, Copy)]
    struct Point { x: u32 }

    #[kernel]
    fn point() -> Point { Point { x: 1 } }

    #[kernel]
    fn adaptor(n: u32) -> u32 { (0..n).map(|k| k + 1).next().unwrap_or(0) }

    #[kernel]
    fn inside_an_option() -> bool { Some(point()).is_some() }

    #[kernel]
    fn alone() -> u32 { point().clone().x }

    #[kernel]
    fn bounded(items: impl Iterator<Item = u32> + Spent) -> u32 { items.next().unwrap_or(0) }
}

fn main() {}
