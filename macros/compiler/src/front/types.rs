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
    /// A struct or an enum.
    Adt(ItemId),
    /// The type of its numbers, then their count along each side.
    Glam(Glam),
    /// The element, then the rank.
    NdSlice,
    Fragment,
    /// The trait's associated type at this position, for `Self` and the trait's own arguments.
    Associated(Trait, usize),
    /// The `impl Trait` that this function returns, for its generic arguments.
    Opaque(ItemId),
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
    /// Only before inference: the item's own `Opaque`.
    OwnOpaque,
    /// Only before inference: the item's projection at this position, such as `T::Output`.
    Projection(usize),
    /// `_` in the source, and when impls are matched any type that is not known yet.
    Infer,
    /// Only when impls are matched: the type of a literal that is not known yet.
    AnyInteger,
    AnyFloat,
    /// Only during inference.
    Var(usize),
    /// Only in a symbolic value: the struct or enum that lowering has listed at this position, with its arguments.
    Instance(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Glam {
    Vector,
    Matrix,
    Quat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trait {
    Item(ItemId),
    /// One of the library's, by its name.
    Std(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RangeKind {
    pub start: bool,
    pub end: bool,
    pub inclusive: bool,
}

impl Con {
    /// Only bounds say what such a type can do.
    pub fn is_abstract(self) -> bool {
        matches!(self, Con::Generic(_) | Con::Associated(..) | Con::Opaque(_))
    }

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

    /// Behind any references.
    pub fn peeled(&self) -> &Type {
        if self.con == Con::Ref { self.args[0].peeled() } else { self }
    }

    /// Behind this many more references.
    pub fn behind(self, references: usize) -> Type {
        (0..references).fold(self, |ty, _| Con::Ref.of([ty]))
    }

    pub fn contains(&self, test: &impl Fn(Con) -> bool) -> bool {
        test(self.con) || self.args.iter().any(|arg| arg.contains(test))
    }

    /// The type with each generic parameter replaced by its argument.
    pub fn substitute(&self, generics: &[Type]) -> Type {
        match self.con {
            Con::Generic(index) => generics.get(index).cloned().unwrap_or(Type::UNIT),
            con => con.of(self.args.iter().map(|arg| arg.substitute(generics)).collect::<Vec<_>>()),
        }
    }
}
