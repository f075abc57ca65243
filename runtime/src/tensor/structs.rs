//! Several tensors as one value: the structs of `graph!`, and lists and maps of them.

use std::collections::BTreeMap;

use crate::{Element, Float, Result, Tensor};

/// Something whose float tensors all have the type `T`, as an optimizer takes them.
///
/// It is a tensor, a struct of a [`graph!`](crate::graph) block, or a slice, a `Vec` or a tuple of these.
///
/// ```
/// use kernova::prelude::*;
///
/// graph! {
///     struct Layer { weight: f32[Out, In], bias: f32[Out] }
/// }
///
/// let zeros = |shape: &[usize]| Tensor::zeros(&Device::cpu(), shape);
/// let model = (zeros(&[9, 3])?, vec![Layer { weight: zeros(&[2, 3])?, bias: zeros(&[2])? }]);
/// assert_eq!(Vec::from_iter(model.tensors().iter().map(|tensor| tensor.len())), [27, 6, 2]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[diagnostic::on_unimplemented(message = "the float tensors of `{Self}` do not all hold `{T}`", note = "list the fields of each type yourself")]
pub trait Parameters<T: Float> {
    /// In the order of the fields.
    fn tensors(&self) -> Vec<&Tensor<T>>;
    /// The same, to be changed.
    fn tensors_mut(&mut self) -> Vec<&mut Tensor<T>>;
}

/// Something whose tensors have names, as a file holds them. Each is the path of fields and positions that leads to the
/// tensor, as in `blocks.0.weight`.
///
/// It is a tensor, a struct of a [`graph!`](crate::graph) block, or a `Vec` or a `BTreeMap` of these.
pub trait NamedTensors: Sized {
    /// Shows each tensor to the visitor. `name` is that of the whole, and may be empty.
    fn visit(&self, name: &str, visitor: &mut impl TensorVisitor) -> Result<()>;
    /// Takes each tensor from the source.
    fn build(name: &str, source: &mut impl TensorSource) -> Result<Self>;
}

/// What [`NamedTensors::visit`] shows the tensors to.
pub trait TensorVisitor {
    /// Sees one.
    fn tensor<T: Element>(&mut self, name: &str, tensor: &Tensor<T>) -> Result<()>;
}

/// What [`NamedTensors::build`] takes the tensors from.
pub trait TensorSource {
    /// The names of all that it has.
    fn names(&self) -> impl Iterator<Item = &str>;
    /// Gives one.
    fn tensor<T: Element>(&mut self, name: &str) -> Result<Tensor<T>>;
}

/// Builds a struct where its path is not known.
pub trait FromFields<Fields> {
    /// Takes a tuple.
    fn from_fields(fields: Fields) -> Self;
}

/// That of a field of `whole`, which may be empty.
pub fn field_name(whole: &str, field: impl std::fmt::Display) -> String {
    if whole.is_empty() { field.to_string() } else { format!("{whole}.{field}") }
}

impl<T: Float> Parameters<T> for Tensor<T> {
    fn tensors(&self) -> Vec<&Tensor<T>> {
        vec![self]
    }

    fn tensors_mut(&mut self) -> Vec<&mut Tensor<T>> {
        vec![self]
    }
}

macro_rules! lists {
    ($($list:ty),*) => {$(
        impl<T: Float, P: Parameters<T>> Parameters<T> for $list {
            fn tensors(&self) -> Vec<&Tensor<T>> {
                self.iter().flat_map(P::tensors).collect()
            }

            fn tensors_mut(&mut self) -> Vec<&mut Tensor<T>> {
                self.iter_mut().flat_map(P::tensors_mut).collect()
            }
        }
    )*};
}

lists!([P], Vec<P>);

macro_rules! tuples {
    ($(($($part:ident $at:tt),*))*) => {$(
        impl<T: Float, $($part: Parameters<T>),*> Parameters<T> for ($($part,)*) {
            fn tensors(&self) -> Vec<&Tensor<T>> {
                [$(self.$at.tensors()),*].concat()
            }

            fn tensors_mut(&mut self) -> Vec<&mut Tensor<T>> {
                [$(self.$at.tensors_mut()),*].into_iter().flatten().collect()
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl<T: Element> NamedTensors for Tensor<T> {
    fn visit(&self, name: &str, visitor: &mut impl TensorVisitor) -> Result<()> {
        visitor.tensor(name, self)
    }

    fn build(name: &str, source: &mut impl TensorSource) -> Result<Self> {
        source.tensor(name)
    }
}

/// What follows `whole` in each name that begins with it.
fn fields(whole: &str, source: &impl TensorSource) -> Vec<String> {
    let start = field_name(whole, "");
    source.names().filter_map(|name| name.strip_prefix(&start)).map(str::to_owned).collect()
}

impl<N: NamedTensors> NamedTensors for Vec<N> {
    fn visit(&self, name: &str, visitor: &mut impl TensorVisitor) -> Result<()> {
        self.iter().enumerate().try_for_each(|(position, item)| item.visit(&field_name(name, position), visitor))
    }

    /// It has an item for each position up to the last that the source names.
    fn build(name: &str, source: &mut impl TensorSource) -> Result<Self> {
        let last = fields(name, source).iter().filter_map(|rest| rest.split('.').next()?.parse::<usize>().ok()).max();
        last.into_iter().flat_map(|last| 0..=last).map(|position| N::build(&field_name(name, position), source)).collect()
    }
}

impl<T: Element> NamedTensors for BTreeMap<String, Tensor<T>> {
    fn visit(&self, name: &str, visitor: &mut impl TensorVisitor) -> Result<()> {
        self.iter().try_for_each(|(key, tensor)| visitor.tensor(&field_name(name, key), tensor))
    }

    fn build(name: &str, source: &mut impl TensorSource) -> Result<Self> {
        fields(name, source).into_iter().map(|key| source.tensor(&field_name(name, &key)).map(|tensor| (key, tensor))).collect()
    }
}
