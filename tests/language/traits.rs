//! Traits, with default methods, associated constants and types, and generic impls.

use kernova::prelude::*;

#[kernel]
mod measures {
    pub trait Measure {
        const SIDES: i32 = 0;

        fn area(&self) -> i32;

        fn score(&self) -> i32 {
            self.area() * 10 + Self::SIDES
        }

        fn grow(&mut self, _by: i32) {}
    }

    pub trait Solid: Measure {
        fn volume(&self, height: i32) -> i32 {
            self.area() * height
        }
    }

    impl<T: Measure> Solid for T {}

    impl Measure for i32 {
        fn area(&self) -> i32 {
            *self
        }
    }

    impl<A: Measure, B: Measure> Measure for (A, B) {
        const SIDES: i32 = A::SIDES + B::SIDES;

        fn area(&self) -> i32 {
            self.0.area() + self.1.area()
        }
    }

    impl<T: Measure> Measure for [T] {
        fn area(&self) -> i32 {
            self.iter().map(Measure::area).sum()
        }
    }

    pub trait Reduce {
        type Item: Copy;
        type State;

        fn start() -> Self::State;
        fn add(state: Self::State, item: Self::Item) -> Self::State;
    }

    pub fn reduce<R: Reduce>(items: &[R::Item]) -> R::State {
        items.iter().fold(R::start(), |state, &item| R::add(state, item))
    }

    pub trait Scale<By> {
        fn scale(self, by: By) -> Self;
    }

    impl Scale<i32> for f32 {
        fn scale(self, by: i32) -> f32 {
            self * by as f32
        }
    }

    impl Scale<bool> for f32 {
        fn scale(self, by: bool) -> f32 {
            if by { self } else { -self }
        }
    }

    pub trait Real: Copy + std::ops::Mul<Output = Self> {
        fn abs(self) -> Self;
    }

    impl Real for f32 {
        fn abs(self) -> f32 {
            f32::abs(self)
        }
    }
}

#[kernel]
mod figures {
    use super::measures::{Measure, Real, Reduce, Solid};

    #[derive(Clone, Copy)]
    pub struct Square(pub i32);

    impl Measure for Square {
        const SIDES: i32 = 4;

        fn area(&self) -> i32 {
            self.0 * self.0
        }

        fn grow(&mut self, by: i32) {
            self.0 += by;
        }
    }

    pub struct Dot;

    impl Dot {
        /// It hides the trait's.
        pub fn score(&self) -> i32 {
            -7
        }
    }

    impl Measure for Dot {
        fn area(&self) -> i32 {
            1
        }
    }

    pub struct Spread;

    impl Reduce for Spread {
        type Item = i32;
        type State = (i32, i32);

        fn start() -> (i32, i32) {
            (i32::MAX, i32::MIN)
        }

        fn add((low, high): Self::State, item: i32) -> Self::State {
            (low.min(item), high.max(item))
        }
    }

    #[derive(Clone, Copy)]
    pub struct Dual(pub f32, pub f32);

    impl std::ops::Mul for Dual {
        type Output = Dual;

        fn mul(self, other: Dual) -> Dual {
            Dual(self.0 * other.0, self.0 * other.1 + self.1 * other.0)
        }
    }

    impl Real for Dual {
        fn abs(self) -> Dual {
            Dual(self.0.abs(), self.1 * self.0.signum())
        }
    }

    pub fn prism(base: i32, height: i32) -> i32 {
        Square(base).volume(height)
    }
}

use figures::{Dot, Dual, Spread, Square};
use measures::{Measure, Real, Scale, Solid};

#[kernel]
fn total(first: &impl Measure, second: impl Solid) -> i32 {
    first.score() + second.volume(2)
}

#[kernel]
fn grown<T>(mut figure: T, by: i32) -> i32
where
    T: Measure,
{
    figure.grow(by);
    figure.area() + T::SIDES
}

#[kernel]
fn signed_square<T: Real>(x: T) -> T {
    x.abs() * x
}

agree! {
    fn an_impl_replaces_some_defaults(a: i32, b: i32) {
        Square(a).score() + b.score() + Dot.score() + Measure::score(&Dot) + <Square as Measure>::SIDES + Square::SIDES
    }

    fn generic_functions_call_the_impl_of_each_instance(a: i32, b: i32) {
        total(&Square(a), b) + total(&Dot, Square(b)) + grown(Square(a), b) + grown(a, b) + figures::prism(a, b)
    }

    fn impls_may_be_generic(a: i32, b: i32) {
        (Square(a), (b, Square(2))).score() + [Square(b), Square(a)][..].area() + (a, Dot).volume(3)
    }

    fn associated_types_follow_from_the_impl(a: i32, b: i32) {
        let (low, high) = measures::reduce::<Spread>(&[a, 2, b]);
        high - low
    }

    fn a_trait_may_be_generic(a: i32, b: i32) {
        (Scale::scale(a as f32, b) + 2.0f32.scale(a > b).scale(3)) as i32
    }

    fn a_bound_may_have_the_name_of_a_method_of_numbers(a: i32, b: i32) {
        (signed_square(a as f32) + signed_square(Dual(b as f32, 1.0)).1) as i32
    }
}

#[kernel]
mod combined {
    use super::measures::Measure;

    struct Twice<M>(M);

    impl<M: Measure> Measure for Twice<M> {
        fn area(&self) -> i32 {
            2 * self.0.area()
        }
    }

    impl<M> Twice<M> {
        /// No caller of `twice` can reach it.
        #[allow(dead_code)]
        pub fn score(&self) -> i32 {
            0
        }
    }

    pub fn twice(figure: impl Measure) -> impl Measure {
        Twice(figure)
    }

    pub fn area<M: Measure + ?Sized>(figure: &M) -> i32 {
        figure.area()
    }

    pub trait Named {
        fn id(&self) -> i32;

        #[host]
        fn name(&self) -> String;
    }

    impl crate::traits::combined::Named for i32 {
        fn id(&self) -> i32 {
            self + 1
        }

        #[host]
        fn name(&self) -> String {
            self.to_string()
        }
    }
}

use combined::Named;

agree! {
    fn an_unnamed_result_has_only_its_bounds(a: i32, b: i32) {
        combined::twice(combined::twice(Square(a))).score() + combined::twice(b).area() + a.id()
    }

    fn an_array_has_the_traits_of_its_slice(a: i32, b: i32) {
        [Square(a), Square(b)].score() + combined::area(&[a, b][..])
    }
}

#[test]
fn a_trait_may_have_methods_for_the_host_alone() {
    assert_eq!(3.name(), "3");
}
