//! The types of the kernel language. A type is a constructor with arguments; array lengths and const
//! arguments are types too, so that one unifier and one substitution serve for all.

use crate::link::ItemId;
use crate::scalar::Prim;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Type {
    pub con: Con,
    pub args: Vec<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Con {
    Prim(Prim),
    /// A string literal, which only messages use.
    Text,
    Tuple,
    /// The element, then the length.
    Array,
    Slice,
    /// Shared or mutable: rustc checks the difference.
    Ref,
    Atomic,
    Option,
    Result,
    Range(RangeKind),
    /// Any iterator over the argument.
    Iter,
    /// Any function or closure: the parameters, then the result.
    Func,
    Struct(ItemId),
    /// The item's type or const parameter at this position.
    Generic(usize),
    /// A const argument, encoded as in [`Op::Const`](crate::ir::Op::Const).
    Number(u64),
    /// A const argument that only rustc knows: a specialization constant of that item.
    SpecConstant(ItemId, usize),

    /// Only before inference: the item's wanted path at this position.
    Named(usize),
    /// Only before inference: the item's own specialization constant.
    OwnSpecConstant(usize),
    /// Only before inference: `_`.
    Infer,
    /// Only during inference.
    Var(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RangeKind {
    pub start: bool,
    pub end: bool,
    pub inclusive: bool,
}

impl Con {
    pub fn of(self, args: impl Into<Vec<Type>>) -> Type {
        Type { con: self, args: args.into() }
    }
}

impl From<Con> for Type {
    fn from(con: Con) -> Self {
        con.of([])
    }
}

impl From<Prim> for Type {
    fn from(prim: Prim) -> Self {
        Con::Prim(prim).into()
    }
}

impl Type {
    pub const UNIT: Type = Type { con: Con::Tuple, args: Vec::new() };

    pub fn function(params: impl IntoIterator<Item = Type>, result: Type) -> Type {
        Con::Func.of(params.into_iter().chain([result]).collect::<Vec<_>>())
    }

    pub fn prim(&self) -> Option<Prim> {
        match self.con {
            Con::Prim(prim) => Some(prim),
            _ => None,
        }
    }

    /// The type with each generic parameter replaced by its argument.
    pub fn substitute(&self, generics: &[Type]) -> Type {
        match self.con {
            Con::Generic(index) => generics.get(index).cloned().unwrap_or(Type::UNIT),
            con => con.of(self.args.iter().map(|arg| arg.substitute(generics)).collect::<Vec<_>>()),
        }
    }
}
