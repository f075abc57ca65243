//! The bodies of the functions that a target has no good spelling for.

use super::{Dialect, Math};
use crate::ir::{Builder, Function, Ty};

pub(super) fn function(math: Math, _dialect: Dialect, ty: Ty) -> Function {
    let mut builder = Builder::new(Vec::new(), proc_macro2::Span::call_site());
    let inputs: Vec<_> = (0..math.arity()).map(|_| builder.input("x", ty)).collect();
    Function { name: math.name().to_owned(), body: builder.finish(), results: vec![inputs[0]] }
}
