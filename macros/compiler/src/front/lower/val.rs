//! Symbolic values. One tree serves for both places and values: reading a place replaces each
//! variable and cell in it by its present number.

use std::rc::Rc;

use super::Instance;
use super::ranges::Steps;
use crate::front::hir::{Closure, ForBody, Local, Variant};
use crate::front::infer::Callee;
use crate::front::types::{Con, Type};
use crate::ir::{Access, Size, Value, Variable};
use crate::scalar::Prim;

#[derive(Clone, PartialEq)]
pub(super) enum Val {
    Scalar(Prim, Leaf),
    Atomic(Prim, Leaf),
    /// A tuple, struct, enum, range, `NdSlice` or type of glam. An `Option` or `Result` is a `bool`, true for `Some` and `Ok`,
    /// followed by each payload.
    Group(Con, Vec<Val>),
    Array(Box<Array>),
    /// A reference to this place.
    Ref(Box<Val>),
    /// A place that holds a reference.
    Slot(usize),
    /// The payload of another variant, where that would be a reference.
    Absent,
    Func(Opaque<Func>),
    Iter(Opaque<Iter>),
    Text(Rc<str>),
}

/// Where one number is.
#[derive(Clone, PartialEq)]
pub(super) enum Leaf {
    Value(Value),
    Variable(Variable),
    /// With the stride of each array around it, innermost first.
    Cell(Access, Vec<Size>),
    /// The case whose position is the `U32`.
    Either(Value, Vec<Leaf>),
}

/// An array or a slice.
#[derive(Clone, PartialEq)]
pub(super) struct Array {
    pub len: Value,
    /// The length again, if it is a constant.
    pub size: Option<Size>,
    /// The place of element 0.
    pub first: Val,
    pub storage: Storage,
}

/// Says when moving an array needs a copy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// A temporary that nothing else refers to.
    Fresh,
    /// Never written again.
    Frozen,
    Live,
}

/// Compared by identity.
pub(super) struct Opaque<T>(pub Rc<T>);

impl<T> Clone for Opaque<T> {
    fn clone(&self) -> Self {
        Opaque(self.0.clone())
    }
}

impl<T> PartialEq for Opaque<T> {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) enum Func {
    Closure {
        instance: Instance,
        closure: Rc<Closure>,
        captures: Vec<(Local, Val)>,
    },
    /// With its concrete result type.
    Named(Callee, Type),
    Variant(Variant, Type),
    /// The body of a `for` loop in this frame, to which a generated iterator hands its items.
    LoopBody(usize, Rc<ForBody>),
}

pub(super) enum Iter {
    Steps(Steps),
    /// At least one is present.
    Items {
        each: Option<Val>,
        indexed: Option<Indexed>,
    },
}

#[derive(Clone)]
pub(super) struct Indexed {
    pub count: Value,
    /// Further items follow those that are counted, and reaching one is a fault.
    pub has_more: Value,
    pub item: Val,
}

impl Val {
    pub const UNIT: Val = Val::Group(Con::Tuple, Vec::new());

    pub fn number(prim: Prim, value: Value) -> Val {
        Val::Scalar(prim, Leaf::Value(value))
    }

    pub fn reference(self) -> Val {
        Val::Ref(Box::new(self))
    }

    pub fn func(func: Func) -> Val {
        Val::Func(Opaque(Rc::new(func)))
    }

    pub fn iter(iter: Iter) -> Val {
        Val::Iter(Opaque(Rc::new(iter)))
    }

    /// Visits the numbers that make up this place, and not those behind references.
    pub fn visit_leaves(&mut self, visit: &mut impl FnMut(&mut Leaf)) {
        match self {
            Val::Scalar(_, leaf) | Val::Atomic(_, leaf) => visit(leaf),
            Val::Group(_, fields) => fields.iter_mut().for_each(|field| field.visit_leaves(visit)),
            Val::Array(array) => array.first.visit_leaves(visit),
            Val::Ref(_) | Val::Slot(_) | Val::Absent | Val::Func(_) | Val::Iter(_) | Val::Text(_) => {}
        }
    }

    /// Visits every IR value that says where this place is, behind references too.
    pub fn visit_values(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Val::Scalar(_, leaf) | Val::Atomic(_, leaf) => leaf.visit_values(visit),
            Val::Group(_, fields) => fields.iter_mut().for_each(|field| field.visit_values(visit)),
            Val::Array(array) => {
                visit(&mut array.len);
                array.first.visit_values(visit);
            }
            Val::Ref(target) => target.visit_values(visit),
            Val::Slot(_) | Val::Absent | Val::Func(_) | Val::Iter(_) | Val::Text(_) => {}
        }
    }

    /// Marks each array in this value.
    pub fn stored(mut self, storage: Storage) -> Val {
        fn mark(val: &mut Val, storage: Storage) {
            match val {
                Val::Group(_, fields) => fields.iter_mut().for_each(|field| mark(field, storage)),
                Val::Array(array) => {
                    array.storage = storage;
                    mark(&mut array.first, storage);
                }
                _ => {}
            }
        }
        mark(&mut self, storage);
        self
    }

    /// Threads share it, so moving it moves no numbers.
    pub fn is_atomic(&self) -> bool {
        match self {
            Val::Atomic(..) => true,
            Val::Group(_, fields) => fields.iter().any(Val::is_atomic),
            Val::Array(array) => array.first.is_atomic(),
            _ => false,
        }
    }

    /// Calling it, or taking items from it, may run code that the user wrote.
    pub fn runs_user_code(&self) -> bool {
        match self {
            Val::Func(func) => match &*func.0 {
                Func::Closure { instance, captures, .. } => {
                    instance.site.is_none() || captures.iter().any(|capture| capture.1.runs_user_code())
                }
                Func::Named(..) | Func::LoopBody(..) => true,
                Func::Variant(..) => false,
            },
            Val::Iter(iter) => match &*iter.0 {
                Iter::Steps(_) => false,
                Iter::Items { indexed, .. } => indexed.as_ref().is_none_or(|indexed| indexed.item.runs_user_code()),
            },
            Val::Ref(target) => target.runs_user_code(),
            _ => false,
        }
    }

    /// What a closure or an iterator holds by value. The library's closures outlive their frames, so they all do.
    pub fn held(&self) -> Vec<&Val> {
        match self {
            Val::Func(func) => match &*func.0 {
                Func::Closure { instance, closure, captures } if closure.moves || instance.site.is_some() => {
                    captures.iter().map(|capture| &capture.1).collect()
                }
                _ => Vec::new(),
            },
            Val::Iter(iter) => match &*iter.0 {
                Iter::Items { each, indexed } => {
                    each.iter().chain(indexed.iter().map(|own| &own.item)).take(1).collect()
                }
                Iter::Steps(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// It holds something that can change, which a plain copy would share.
    pub fn has_state(&self) -> bool {
        match self {
            Val::Scalar(_, Leaf::Variable(_)) | Val::Slot(_) => true,
            Val::Array(array) => array.storage == Storage::Live && !self.is_atomic(),
            Val::Group(_, fields) => fields.iter().any(Val::has_state),
            _ => self.held().into_iter().any(Val::has_state),
        }
    }
}

impl Leaf {
    fn visit_values(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Leaf::Value(value) => visit(value),
            Leaf::Variable(_) => {}
            Leaf::Cell(access, _) => visit(&mut access.index),
            Leaf::Either(tag, cases) => {
                visit(tag);
                cases.iter_mut().for_each(|case| case.visit_values(visit));
            }
        }
    }

    pub fn visit_cells(&mut self, visit: &mut impl FnMut(&mut Access, &mut Vec<Size>)) {
        match self {
            Leaf::Value(_) | Leaf::Variable(_) => {}
            Leaf::Cell(access, strides) => visit(access, strides),
            Leaf::Either(_, cases) => cases.iter_mut().for_each(|case| case.visit_cells(visit)),
        }
    }
}
