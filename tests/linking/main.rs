//! However an item is named, the macros link the one that rustc finds.

#![forbid(unsafe_code)]

use kernova::prelude::*;
use linking_provider::{Sample, curve as renamed};

fn apply(launch: impl Fn(&mut Tensor<f32>) -> kernova::Result<()>) -> kernova::Result<Vec<f32>> {
    let mut values = Tensor::from_slice(&Device::cpu(), &[1.0, 2.0], [2])?;
    launch(&mut values)?;
    values.to_vec()
}

mod marked {
    use kernova::prelude::*;

    #[kernel]
    pub fn gelu(x: f32) -> f32 {
        x + 1.0
    }

    #[kernel]
    pub fn twice(x: f32, f: impl Fn(&Real) -> f32) -> f32 {
        f(&f(&x))
    }

    #[kernel]
    pub fn total<T: Float, F: FnMut(&T) -> T>(items: impl Iterator<Item = T>, f: &mut F) -> T {
        items.map(|x| f(&x)).sum()
    }

    #[kernel]
    pub type Real = f32;

    #[kernel]
    pub fn line(x: f32) -> f32 {
        x * 3.0
    }

    #[kernel]
    pub(crate) fn group_sum(x: f32) -> f32 {
        x * 100.0
    }
}

#[test]
fn items_link_across_crates_renames_and_forward_references() {
    #[kernel]
    fn launch(values: &mut [f32]) {
        let sample = Sample { history: [values[global_id()], 0.0], count: 3 };
        values[global_id()] = later(renamed(sample.history[0])) + linking_provider::curve(sample.count as f32);
    }

    #[kernel]
    fn later(x: f32) -> f32 {
        use_glob::glob(x)
    }

    assert_eq!(apply(launch).unwrap(), [82.0, 102.0]);
    assert_eq!(apply(|values| linking_provider::add(0.5, values)).unwrap(), [1.5, 2.5]);
    assert!(kernova::cuda_source!(linking_provider::add::<f16>).contains("__global__"));
}

mod use_glob {
    use kernova::prelude::*;

    use crate::marked::*;

    #[kernel]
    pub fn glob(x: Real) -> Real {
        gelu(x)
    }
}

#[test]
fn a_longer_path_reaches_a_function_named_like_a_macro_or_a_built_in() {
    #[kernel]
    fn launch(values: &mut [f32]) {
        values[global_id()] = marked::line(marked::group_sum(values[kernova::prelude::global_id()]));
    }

    assert_eq!(apply(launch).unwrap(), [300.0, 600.0]);
}

mod hidden {
    use kernova::prelude::*;

    use crate::marked::*;

    fn gelu(x: f32) -> f32 {
        x + 2.0
    }

    type Real = i32;

    fn twice(x: f32, f: impl Fn(&f32) -> f32) -> f32 {
        f(&x)
    }

    #[kernel]
    pub fn passes_a_closure(values: &mut [f32]) {
        values[global_id()] = twice(values[global_id()], |x| x + 1.0);
    }

    #[kernel]
    fn indirect(x: f32) -> f32 {
        gelu(x)
    }

    #[kernel]
    pub fn calls(values: &mut [f32]) {
        values[global_id()] = indirect(values[global_id()]);
    }

    #[kernel]
    pub fn converts(values: &mut [f32]) {
        values[global_id()] = (values[global_id()] / 2.0) as Real as f32;
    }
}

#[test]
fn an_unmarked_item_that_hides_a_marked_one_is_an_error() {
    let error = apply(hidden::calls).unwrap_err().to_string();
    assert!(error.starts_with("indirect: `gelu` is not marked `#[kernel]`"), "{error}");
    let error = apply(hidden::converts).unwrap_err().to_string();
    assert!(error.starts_with("converts: `Real` is not marked `#[kernel]`"), "{error}");
    let error = apply(hidden::passes_a_closure).unwrap_err().to_string();
    assert!(error.starts_with("passes_a_closure: `twice` is not marked `#[kernel]`"), "{error}");
}

#[test]
fn functions_that_take_closures_and_iterators_link() {
    #[kernel]
    fn launch(values: &mut [f32]) {
        let x = marked::twice(values[global_id()], |x| x + 1.0);
        values[global_id()] = marked::total([x, 1.0].into_iter(), &mut |x| 2.0 * x);
    }

    assert_eq!(apply(launch).unwrap(), [8.0, 10.0]);
}

#[test]
fn functions_with_unusual_bounds_link() {
    #[kernel]
    fn twice(items: impl IntoIterator<Item = f32> + Copy) -> f32 {
        items.into_iter().sum::<f32>() + items.into_iter().sum::<f32>()
    }

    #[kernel]
    fn nested(rows: impl std::iter::FusedIterator<Item = impl Iterator<Item = u32>>) -> u32 {
        rows.flatten().sum()
    }

    #[kernel]
    fn widened<T: Float>(f: impl Fn(T) -> T, x: T) -> f32
    where
        f16: From<T>,
    {
        f(x).to_f32()
    }

    #[kernel]
    fn launch(values: &mut [f32]) {
        let sum = nested((0..3).map(|row| 0..row)) as f32 + widened(|x| x + x, f16::ONE);
        values[global_id()] = twice([values[global_id()], sum]);
    }

    assert_eq!(apply(launch).unwrap(), [8.0, 10.0]);
}

/// None of these traits is the one that rustc picks, so none is in the way.
mod beside_other_traits {
    use std::cmp::{self, Ordering};
    use std::f32;

    use kernova::prelude::*;

    #[expect(dead_code)]
    trait Rival {
        fn sqrt(self) -> u8;
        fn to_f32(&self) -> u8;
        fn first(&self) -> u8;
    }

    impl Rival for f32 {
        fn sqrt(self) -> u8 {
            0
        }
        fn to_f32(&self) -> u8 {
            0
        }
        fn first(&self) -> u8 {
            0
        }
    }

    #[kernel]
    pub fn launch(values: &mut [core::primitive::f32]) {
        std::assert!(core::matches!(cmp::min(1u32, 2).cmp(&3), Ordering::Less));
        let x = values[global_id()].to_f32() * <f32 as From<u8>>::from(4);
        let limits = [std::f32::consts::PI, f32::MAX];
        values[global_id()] = (x * x).sqrt().min(*limits.last().unwrap()) + <f32 as Float>::ONE;
    }
}

#[test]
fn known_names_work_by_any_path_and_beside_other_traits() {
    assert_eq!(apply(beside_other_traits::launch).unwrap(), [5.0, 9.0]);
}

macro_rules! scaler {
    ($module:ident, $ty:ty, $factor:expr) => {
        mod $module {
            use kernova::prelude::*;

            const FACTOR: $ty = $factor;

            #[kernel(threads = values.len())]
            pub fn scale(values: &mut [$ty]) {
                values[global_id()] *= FACTOR * $factor;
            }
        }
    };
}

scaler!(by_three, f32, 1.0 + 2.0);
scaler!(by_two, f32, 2.0);

#[test]
fn two_expansions_of_one_macro_stay_apart_and_keep_their_precedence() {
    assert_eq!(apply(by_three::scale).unwrap(), [9.0, 18.0]);
    assert_eq!(apply(by_two::scale).unwrap(), [4.0, 8.0]);
}

macro_rules! many {
    ($($name:ident)*) => {
        $(#[kernel] fn $name(x: f32) -> f32 { x + 1.0 })*

        #[kernel]
        fn calls_many(values: &mut [f32]) {
            $(values[global_id()] = $name(values[global_id()]);)*
        }
    };
}

many! {
    a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 c0 c1 c2 c3 c4 c5 c6 c7 c8 c9
    d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 f0 f1 f2 f3 f4 f5 f6 f7 f8 f9
    g0 g1 g2 g3 g4 g5 g6 g7 g8 g9 h0 h1 h2 h3 h4 h5 h6 h7 h8 h9 j0 j1 j2 j3 j4 j5 j6 j7 j8 j9
    k0 k1 k2 k3 k4 k5 k6 k7 k8 k9
}

#[test]
fn a_hundred_callees_fit_the_recursion_limit() {
    assert_eq!(apply(calls_many).unwrap(), [101.0, 102.0]);
}

macro_rules! with_outside_name {
    ($outside:ident) => {
        #[kernel]
        fn hygienic(values: &mut [f32]) {
            let $outside = values[global_id()];
            let x = 10.0;
            values[global_id()] = $outside + x;
        }
    };
}

with_outside_name!(x);

#[test]
fn a_local_of_a_macro_does_not_hide_one_of_its_caller() {
    assert_eq!(apply(hygienic).unwrap(), [11.0, 12.0]);
}

#[kernel]
mod chains {
    use linking_provider::filters::{Bend, Factor, Filter};

    pub struct Chain<F>(pub F, pub f32);

    impl<F: Filter> Filter for Chain<F> {
        fn once(&self, x: f32) -> f32 {
            self.0.once(x) + self.1
        }
    }

    pub fn bent(x: f32) -> f32 {
        Chain(if x > 1.5 { Bend::Curve } else { Bend::Gain(Factor::ONE) }, 3.0).twice(x)
    }
}

#[test]
fn kernels_and_graphs_use_the_modules_of_another_crate() {
    #[kernel]
    fn bend(values: &mut [f32]) {
        values[global_id()] = chains::bent(values[global_id()]);
    }

    graph! {
        fn bend_all(values: &mut f32[N]) {
            *values = chains::bent(values);
        }
    }

    let expected = [1.0, 2.0].map(chains::bent);
    assert_eq!(apply(bend).unwrap(), expected);
    assert_eq!(apply(bend_all).unwrap(), expected);
}
