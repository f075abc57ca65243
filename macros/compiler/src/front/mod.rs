//! Lowers the Rust in `#[kernel]` items to the IR.

use crate::diagnostics::{Failure, Result};
use crate::ir;
use crate::link::{ItemId, Program};
use crate::scalar::Prim;

/// The last segment of each trait that bounds a type parameter.
pub fn bounds<'a>(generics: &'a syn::Generics, param: &syn::Ident) -> Vec<&'a syn::PathSegment> {
    let inline = generics.type_params().filter(|own| own.ident == *param).flat_map(|own| &own.bounds);
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let later = predicates.filter_map(|predicate| match predicate {
        syn::WherePredicate::Type(predicate) => match &predicate.bounded_ty {
            syn::Type::Path(ty) if ty.path.is_ident(param) => Some(&predicate.bounds),
            _ => None,
        },
        _ => None,
    });
    let traits = inline.chain(later.flatten()).filter_map(|bound| match bound {
        syn::TypeParamBound::Trait(bound) => bound.path.segments.last(),
        _ => None,
    });
    traits.collect()
}

/// The types of a function or an entry point, as a graph sees them.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The name and type of each parameter.
    pub params: Vec<(String, Parameter)>,
    /// One for a number, several for a tuple of numbers, and none for an entry point.
    pub results: Vec<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Scalar(Number),
    Buffer { element: Number, writable: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Prim(Prim),
    /// The item's type or const parameter at this position.
    Generic(usize),
}

/// An argument for a type or const parameter.
#[derive(Clone, Debug)]
pub enum GenericArgument {
    Type(Prim),
    /// A literal, encoded as in [`ir::Op::Const`].
    Literal(u64),
    /// The `usize` or other constant that an item has published with this index.
    Published(ItemId, usize),
    /// The root item's const parameter at this position among its type and const parameters.
    RootParam(usize),
}

/// Fails at `call` if the item takes or returns anything that a graph cannot handle.
pub fn signature(
    _program: &Program,
    _item: ItemId,
    call: proc_macro2::Span,
) -> std::result::Result<Signature, Failure> {
    Err(Failure::ours(call, "graphs cannot call functions yet"))
}

/// One instance of a `#[kernel]` function. `type_params` are those of the kernel that will inline it.
pub fn lower_function(
    program: &Program,
    item: ItemId,
    _arguments: &[GenericArgument],
    _type_params: Vec<ir::TypeParam>,
) -> std::result::Result<ir::Function, Failure> {
    Err(Failure::ours(program.item(item).name.span(), "graphs cannot call functions yet"))
}

/// Lowers `function`, one of the plain functions over scalars in `source`, without its checks.
pub fn lower_source(_source: &str, function: &str) -> Result<ir::Function> {
    crate::diagnostics::fail(proc_macro2::Span::call_site(), format!("cannot lower `{function}` yet"))
}
