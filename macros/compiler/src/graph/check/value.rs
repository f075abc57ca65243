//! The values of expressions, and how the types of several meet.
//!
//! Literals and constants take their type from their use. An expression made of nothing else stays
//! *loose*: it is a recipe that builds its nodes once a type is asked of it.

use std::cell::RefCell;
use std::rc::Rc;

use proc_macro2::Span;

use super::{Checker, Result, fail};
use crate::graph::tensor::{Dim, Node, wide};
use crate::scalar::Prim;

#[derive(Clone)]
pub(super) enum Val {
    Tensor(Tensor),
    Loose(Rc<Loose>),
    Tuple(Vec<Val>),
    /// With its fields in their declared order.
    Struct(crate::link::ItemId, Vec<(syn::Ident, Val)>),
}

#[derive(Clone)]
pub(super) struct Tensor {
    pub node: Node,
    /// The type that the user sees, which may be narrower than the node's.
    pub prim: Prim,
    /// In order. The node may lack those along which it does not change.
    pub axes: Vec<Dim>,
}

type Recipe = dyn Fn(&mut Checker<'_>, Prim) -> Result<Tensor>;

pub(super) struct Loose {
    pub class: Class,
    recipe: Box<Recipe>,
    span: Span,
    depth: u16,
    built: RefCell<Vec<Tensor>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// A constant, whose type only rustc knows.
    Unknown,
    /// A lone integer literal, which means the same as a float.
    Whole,
    Integer,
    Float,
}

impl Loose {
    /// Its value in each type that has been asked of it.
    pub fn built(&self) -> Vec<Tensor> {
        self.built.borrow().clone()
    }
}

impl Checker<'_> {
    pub(super) fn loose(
        &self,
        class: Class,
        span: Span,
        recipe: impl Fn(&mut Checker<'_>, Prim) -> Result<Tensor> + 'static,
    ) -> Val {
        let (recipe, depth, built) = (Box::new(recipe), self.graph.depth, RefCell::default());
        Val::Loose(Rc::new(Loose { class, recipe, span, depth, built }))
    }

    /// A float as the value of a parameter of type `impl Into<f64>`. Each use converts it straight to its own type.
    pub(super) fn untyped(&self, number: Tensor, span: Span) -> Val {
        self.loose(Class::Float, span, move |checker, prim| {
            if !checker.is_float(prim) {
                return checker.misfit("a float", prim, span);
            }
            Ok(Tensor { node: checker.graph.cast(number.node, wide(prim)), prim, axes: Vec::new() })
        })
    }

    /// The argument for such a parameter of another graph.
    pub(super) fn untyped_argument(&mut self, value: Val, what: &str, span: Span) -> Result<Val> {
        if let Val::Loose(loose) = value {
            return Ok(self.loose(Class::Float, span, move |checker, prim| checker.settle(&loose, prim)));
        }
        let tensor = self.tensor(value, span)?;
        if !tensor.axes.is_empty() {
            return fail(span, format!("{what} is a scalar, but this is {}", self.shape(&tensor.axes)));
        } else if !self.is_float(tensor.prim) {
            return self.misfit(what, tensor.prim, span);
        }
        Ok(self.untyped(tensor, span))
    }

    pub(super) fn scalar(&self, node: Node, prim: Prim) -> Tensor {
        Tensor { node, prim, axes: self.graph[node].dims.clone() }
    }

    /// Builds a loose value with this type.
    pub(super) fn settle(&mut self, loose: &Loose, prim: Prim) -> Result<Tensor> {
        if let Some(built) = loose.built.borrow().iter().find(|built| built.prim == prim) {
            return Ok(built.clone());
        }
        let (name, span) = (self.graph.type_text(prim), loose.span);
        match loose.class {
            Class::Float if !prim.is_float() => {
                return fail(span, format!("expected `{name}`, found a float; integers meet floats through `as`"));
            }
            Class::Integer if prim.is_float() => {
                return fail(span, format!("expected `{name}`, found an integer; integers meet floats through `as`"));
            }
            Class::Whole | Class::Integer if prim == Prim::Bool => {
                return fail(span, "expected `bool`, found an integer");
            }
            _ => {}
        }
        let outer = (self.graph.span, self.graph.depth);
        (self.graph.span, self.graph.depth) = (span, loose.depth);
        let built = self.nested(span, |checker| (loose.recipe)(checker, prim))?;
        (self.graph.span, self.graph.depth) = outer;
        loose.built.borrow_mut().push(built.clone());
        Ok(built)
    }

    /// A value whose type nothing else decides.
    pub(super) fn tensor(&mut self, value: Val, span: Span) -> Result<Tensor> {
        match value {
            Val::Tensor(tensor) => Ok(tensor),
            Val::Loose(loose) => {
                let prim = default_type(loose.class, span)?;
                self.settle(&loose, prim)
            }
            Val::Struct(item, _) => {
                fail(span, format!("expected a tensor, found a `{}`; name one of its fields", self.struct_name(item)))
            }
            Val::Tuple(values) if values.is_empty() => fail(span, "expected a tensor, but this gives nothing"),
            Val::Tuple(_) => fail(span, "expected a tensor, found a tuple; take it apart with `let (a, b) = …`"),
        }
    }

    /// The value with this type, if it has it or may take it. `what` asks for the type.
    pub(super) fn coerce(&mut self, value: Val, prim: Prim, what: &str, span: Span) -> Result<Tensor> {
        if let Val::Loose(loose) = &value {
            return self.settle(loose, prim);
        }
        let tensor = self.tensor(value, span)?;
        if tensor.prim == prim {
            return Ok(tensor);
        }
        if self.is_f32_scalar(&tensor) && self.mixes_with_f32(prim) {
            return Ok(Tensor { node: self.graph.cast(tensor.node, wide(prim)), prim, ..tensor });
        }
        let (wanted, found) = (self.graph.type_text(prim), self.graph.type_text(tensor.prim));
        let advice =
            if prim == Prim::Bool { "compare it with something".to_owned() } else { format!("add `as {wanted}`") };
        fail(span, format!("{what} needs `{wanted}`, but this is `{found}`; {advice}"))
    }

    pub(super) fn is_f32_scalar(&self, tensor: &Tensor) -> bool {
        tensor.prim == Prim::F32 && (tensor.axes.is_empty() || !self.graph[tensor.node].data)
    }

    pub(super) fn mixes_with_f32(&self, prim: Prim) -> bool {
        matches!(prim, Prim::F16 | Prim::BF16) || (matches!(prim, Prim::Param(_)) && self.is_float(prim))
    }

    /// Unlike [`Prim::is_float`], this is false for a type parameter that is only an `Element`.
    pub(super) fn is_float(&self, prim: Prim) -> bool {
        self.graph.is_float(prim.ty())
    }

    /// The type that these values share, unless all are loose.
    pub(super) fn common_type(&self, values: &[Val], what: &str, span: Span) -> Result<Option<Prim>> {
        let tensors =
            || values.iter().filter_map(|value| if let Val::Tensor(tensor) = value { Some(tensor) } else { None });
        let Some(leader) = tensors().find(|tensor| !self.is_f32_scalar(tensor)).or(tensors().next()) else {
            return Ok(None);
        };
        let fits = |other: &Tensor| {
            other.prim == leader.prim || (self.is_f32_scalar(other) && self.mixes_with_f32(leader.prim))
        };
        if tensors().all(fits) {
            return Ok(Some(leader.prim));
        }
        let mut names: Vec<String> =
            tensors().map(|tensor| format!("`{}`", self.graph.type_text(tensor.prim))).collect();
        names.dedup();
        fail(span, format!("{what} needs one type, but has {}; convert with `as`", names.join(" and ")))
    }

    /// Gives the values one type, and passes them to `finish`, whose result has that type too.
    pub(super) fn combine(
        &mut self,
        values: Vec<Val>,
        what: String,
        span: Span,
        finish: impl Fn(&mut Checker<'_>, &[Tensor]) -> Result<Tensor> + 'static,
    ) -> Result<Val> {
        let prim = self.common_type(&values, &what, span)?;
        let class = class_of(&values);
        let recipe = move |checker: &mut Checker<'_>, prim| {
            let tensors = checker.coerce_all(&values, prim, &what, span)?;
            checker.graph.span = span;
            finish(checker, &tensors)
        };
        match prim {
            Some(prim) => recipe(self, prim).map(Val::Tensor),
            None => Ok(self.loose(class, span, recipe)),
        }
    }

    /// Gives the values one type now.
    pub(super) fn unify(&mut self, values: &[Val], what: &str, span: Span) -> Result<Vec<Tensor>> {
        let prim = match self.common_type(values, what, span)? {
            Some(prim) => prim,
            None => default_type(class_of(values), span)?,
        };
        let tensors = self.coerce_all(values, prim, what, span)?;
        self.graph.span = span;
        Ok(tensors)
    }

    fn coerce_all(&mut self, values: &[Val], prim: Prim, what: &str, span: Span) -> Result<Vec<Tensor>> {
        values.iter().map(|value| self.coerce(value.clone(), prim, what, span)).collect()
    }
}

fn class_of(values: &[Val]) -> Class {
    let classes =
        values.iter().filter_map(|value| if let Val::Loose(loose) = value { Some(loose.class) } else { None });
    // `1 / 2` is zero, so arithmetic on whole numbers cannot stand for a float.
    match classes.max() {
        Some(Class::Whole) | None => Class::Integer,
        Some(class) => class,
    }
}

/// Floats default to `f32`, not to Rust's `f64`, which many devices lack.
fn default_type(class: Class, span: Span) -> Result<Prim> {
    match class {
        Class::Float => Ok(Prim::F32),
        Class::Whole | Class::Integer => Ok(Prim::I32),
        Class::Unknown => fail(
            span,
            "a graph cannot see the type of this constant, and nothing around it fixes that type; \
             give it a name with one first, as in `let scale: f32 = SCALE;`",
        ),
    }
}
