//! Finds a method by name, and gives the tables of methods their form.

use std::cell::RefCell;

use super::{Num, Prim, float, integer, overflow};
use crate::ir::{Builder, Value};

/// A method or an associated function of `prim`, such as `max` or `from_bits`.
pub fn method(prim: Prim, name: &str) -> Option<Method> {
    if prim.is_float() {
        float::method(prim, name).or_else(|| float::math_method(prim, name))
    } else if prim.is_integer() {
        integer::method(prim, name).or_else(|| overflow::method(prim, name))
    } else {
        boolean::method(prim, name)
    }
}

/// The names for which [`method`] finds something, in alphabetical order.
pub fn method_names(prim: Prim) -> Vec<String> {
    let math = crate::ir::Math::ALL.iter().map(|function| function.name());
    let listed = [float::NAMES, integer::NAMES, boolean::NAMES].into_iter().flatten().copied().chain(math);
    let mut names: Vec<String> = listed.map(str::to_owned).chain(overflow::names()).collect();
    names.retain(|name| method(prim, name).is_some());
    names.sort();
    names.dedup();
    names
}

type Formula = dyn Fn(&[Num]) -> Vec<Value>;

pub struct Method {
    /// The first parameter is `self`.
    pub has_receiver: bool,
    /// With `self`, if there is one.
    pub params: Vec<Prim>,
    pub output: Output,
    formula: Box<Formula>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    One(Prim),
    /// A tuple: two values.
    Pair(Prim, Prim),
    /// An `Option`: a `Bool` that is true for `Some`, and the value.
    Maybe(Prim),
    /// An array of this many `u8`s.
    Bytes(u32),
}

impl Method {
    pub(super) fn new(
        name: &str,
        params: Vec<Prim>,
        output: Output,
        formula: impl Fn(&[Num]) -> Vec<Value> + 'static,
    ) -> Self {
        Method { has_receiver: !name.starts_with("from_"), params, output, formula: Box::new(formula) }
    }

    /// Gives the values that [`Method::output`] describes.
    pub fn build(&self, builder: &mut Builder, arguments: &[Value]) -> Vec<Value> {
        let builder = RefCell::new(builder);
        let typed = self.params.iter().zip(arguments).map(|(&prim, &value)| Num::new(&builder, prim, value));
        (self.formula)(&typed.collect::<Vec<_>>())
    }
}

/// What a row of a table may evaluate to.
pub(super) trait Results {
    fn values(self) -> Vec<Value>;
}

impl Results for Num<'_> {
    fn values(self) -> Vec<Value> {
        vec![self.value]
    }
}

impl Results for (Num<'_>, Num<'_>) {
    fn values(self) -> Vec<Value> {
        vec![self.0.value, self.1.value]
    }
}

impl Results for Vec<Num<'_>> {
    fn values(self) -> Vec<Value> {
        self.iter().map(|result| result.value).collect()
    }
}

/// Defines `method` and `NAMES` from rows of the form `name(parameter: type, ..) -> output, if
/// condition => formula;`. The identifier before the rows stands for the type that has the methods.
macro_rules! methods {
    ($t:ident; $($name:ident($($param:ident: $prim:expr),*) -> $output:expr $(, if $has:expr)? => $formula:expr;)*) => {
        pub(in crate::scalar) const NAMES: &[&str] = &[$(stringify!($name)),*];

        pub(in crate::scalar) fn method($t: $crate::scalar::Prim, name: &str) -> Option<$crate::scalar::Method> {
            use $crate::scalar::Output::*;
            match name {
                $(stringify!($name) $(if $has)? => {
                    Some($crate::scalar::Method::new(name, vec![$($prim),*], $output, move |arguments| {
                        let &[$($param),*] = arguments else { unreachable!("callers pass one value a parameter") };
                        $crate::scalar::method::Results::values($formula)
                    }))
                })*
                _ => None,
            }
        }
    };
}

mod boolean {
    methods! { t;
        min(a: t, b: t) -> One(t) => a & b;
        max(a: t, b: t) -> One(t) => a | b;
    }
}
