//! An item after name resolution: a small tree in which every name says what it refers to.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use syn::Ident;

use super::library::Family;
use super::names::Claim;
use super::types::{RangeKind, Type};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

pub(crate) struct Declaration {
    pub(super) name: Ident,
    pub(super) generics: Vec<Generic>,
    /// Those of its generics, with a trait's own for `Self`.
    pub(super) bounds: Vec<Bound>,
    /// The trait that its impl is for.
    pub(super) implements: Option<Bound>,
    pub(super) projections: Vec<Projection>,
    pub(super) spec_constants: Vec<SpecConstant>,
    pub(super) kind: DeclarationKind,
    /// Where its derivative is declared, and the position of that function among `wanted` unless it is this one.
    pub(super) derivative: Option<(Span, Option<usize>)>,
    /// The paths that may be those of marked items, and for each whether it must be.
    pub wanted: Vec<syn::Path>,
    pub needs: Vec<bool>,
    /// What was taken from the spelling of its names.
    pub claims: Vec<Claim>,
    /// Where it names a function outside any `unsafe`, with that function's position among `wanted`.
    pub(super) safe_uses: Vec<(usize, Span)>,
    /// A call of `get_unchecked` outside any `unsafe`.
    pub(super) unchecked: Option<Ident>,
    /// A name that is more likely a misspelt variable than a constant.
    pub(super) misspelt: Option<Ident>,
}

#[expect(clippy::large_enum_variant, reason = "most declarations are functions")]
pub(super) enum DeclarationKind {
    Function(Function),
    Adt(Adt),
    Alias(Type),
    /// With the names of its associated types. Its first generic parameter is `Self`.
    Trait(Vec<String>),
    /// The type that it is for, and its associated types.
    Impl(Type, Vec<(String, Type)>),
}

/// A type has a trait.
#[derive(Clone)]
pub(super) struct Bound {
    pub of: TraitPath,
    /// The type, then the trait's arguments.
    pub args: Vec<Type>,
    /// The associated types that it fixes.
    pub fixed: Vec<(String, Type)>,
}

#[derive(Clone, Copy)]
pub(super) enum TraitPath {
    Std(&'static str),
    Wanted(usize),
    /// The trait that is being declared.
    Own,
}

/// `base::name`, or `<base as Trait>::name`.
pub(super) struct Projection {
    pub base: Type,
    pub of: Option<Bound>,
    pub name: Ident,
}

/// A type or const parameter.
pub(super) struct Generic {
    pub name: Ident,
    pub kind: GenericKind,
    pub default: Option<Type>,
}

pub(super) enum GenericKind {
    Type { float: bool },
    Const(Prim),
}

/// An expression that rustc evaluates.
#[derive(Clone)]
pub(super) struct SpecConstant {
    pub name: String,
    /// Valid beside the item: it brings the body's own `const`s along.
    pub tokens: TokenStream,
    pub span: Span,
    pub ty: Type,
    /// It names a const parameter.
    pub generic: bool,
    /// It is a generic argument in capitals, and so is a type if this wanted path gets linked.
    pub or_type: Option<usize>,
}

/// An enum, or a struct, which has one variant and no tag.
pub(super) struct Adt {
    pub variants: Vec<VariantInfo>,
    pub tag: Option<Prim>,
    /// The fields of all variants start at one offset, as with `repr(C)`.
    pub is_c: bool,
    pub align: u32,
    /// The traits of `std` that it is known to derive.
    pub derives: Vec<&'static str>,
}

pub(super) struct VariantInfo {
    pub name: String,
    pub fields: Vec<FieldInfo>,
    /// It has neither braces nor parentheses.
    pub is_unit: bool,
    pub is_default: bool,
    pub discriminant: Discriminant,
}

pub(super) struct FieldInfo {
    pub name: String,
    pub ty: Type,
    pub is_public: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Discriminant {
    Literal(i128),
    SpecConstant(usize),
}

/// How a method takes `self`. In this order rustc tries them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Receiver {
    Value,
    Shared,
    Mutable,
}

pub(super) struct Function {
    pub receiver: Option<Receiver>,
    /// It stands for an associated constant.
    pub is_constant: bool,
    /// It is in an inherent impl, and has no `pub`.
    pub is_private: bool,
    /// How many of its generic parameters are those of its impl or trait.
    pub inherited: usize,
    pub params: Vec<(Pattern, Type)>,
    pub output: Type,
    /// Absent from what a trait leaves to its impls, and from a library function that the compiler implements itself.
    pub body: Option<Expr>,
    pub locals: Vec<LocalInfo>,
    /// How many expressions and targets there are.
    pub exprs: usize,
    pub targets: usize,
}

pub(super) struct LocalInfo {
    pub name: String,
    pub mutable: bool,
}

pub(super) type Local = usize;

/// What a `break`, `continue` or `return` leaves.
pub(super) type Target = usize;

pub(super) struct Expr {
    pub id: usize,
    pub span: Span,
    pub kind: ExprKind,
}

pub(super) enum ExprKind {
    /// With its suffix.
    Integer(i128, Option<Prim>),
    /// The digits, since `f32` and `f64` each round them in their own way.
    Float(String, Option<Prim>),
    Bool(bool),
    Text(String),
    Local(Local),
    SpecConstant(usize),
    ConstParam(usize),
    /// A variant, constant or function of a type or a trait, with its turbofish: `f32::MAX`, `T::from_f32`.
    Associated(Type, Ident, Vec<Type>),
    /// The same, where the trait is named: `<T as Shape>::area`.
    Qualified(Box<Bound>, Ident, Vec<Type>),
    /// This path if it leads to something that kernels see, and else a specialization constant. It depends on a wanted path.
    Either {
        path: Box<Expr>,
        wanted: usize,
        spec_constant: usize,
    },
    /// `Self`, as a tuple struct or a unit struct.
    Constructor(Type),
    /// A function or tuple struct, with its turbofish.
    Linked(usize, Vec<Type>),
    Library(Family, String, Vec<Type>),
    /// A function, except for `None`.
    Variant(Variant),
    /// `shared::<T>()`, or with `slice` a reference to the array `T`. With `is_local` it is a `local_slice`.
    Shared {
        ty: Type,
        slice: bool,
        is_local: bool,
    },

    Call(Box<Expr>, Vec<Expr>),
    Method(Box<MethodCall>),
    Closure(Rc<Closure>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Cast(Box<Expr>, Type),
    /// The place, then the value. A tuple, an array or a `Discard` of places takes the value apart.
    Assign(Box<Expr>, Box<Expr>),
    Update(Binary, Box<Expr>, Box<Expr>),
    Discard,
    Borrow {
        mutable: bool,
        place: Box<Expr>,
    },
    Deref(Box<Expr>),
    Field(Box<Expr>, String),
    Index(Box<Expr>, Box<Expr>),

    Tuple(Vec<Expr>),
    Array(Vec<Expr>),
    Repeat(Box<Expr>, Type),
    Struct {
        path: Constructor,
        fields: Vec<(String, Expr)>,
        rest: Option<Box<Expr>>,
    },
    /// The bounds that it has.
    Range(RangeKind, Vec<Expr>),

    Block(Vec<Stmt>, Option<Box<Expr>>),
    /// A labelled block, or the body of a function that returns early.
    Labeled(Target, Box<Expr>),
    If(Box<Expr>, Box<Expr>, Option<Box<Expr>>),
    /// Only in a condition.
    Let(Box<Pattern>, Box<Expr>),
    Match(Box<Expr>, Vec<Arm>),
    Loop {
        target: Target,
        condition: Option<Box<Expr>>,
        body: Box<Expr>,
    },
    For(Box<Expr>, Rc<ForBody>),
    Break(Target, Option<Box<Expr>>),
    Continue(Target),
    Panic(Message),
    Print(Message),
}

/// A struct or a variant, with the last name of its path.
pub(super) struct Constructor {
    pub ty: Type,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Variant {
    Some,
    None,
    Ok,
    Err,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Arithmetic(Binary),
    Compare(Compare),
    And,
    Or,
}

pub(super) struct MethodCall {
    pub receiver: Expr,
    pub name: Ident,
    pub turbofish: Vec<Type>,
    pub arguments: Vec<Expr>,
}

pub(super) struct Closure {
    pub params: Vec<Pattern>,
    pub output: Type,
    pub body: Expr,
    pub captures: Vec<Local>,
    pub moves: bool,
}

pub(super) struct ForBody {
    pub target: Target,
    pub pattern: Pattern,
    pub body: Expr,
}

pub(super) struct Arm {
    pub pattern: Pattern,
    pub guard: Option<Expr>,
    pub body: Expr,
}

#[expect(clippy::large_enum_variant, reason = "a `let` is as common as any other statement")]
pub(super) enum Stmt {
    Let { pattern: Pattern, value: Option<Expr>, otherwise: Option<Expr> },
    Expr(Expr),
}

/// The arguments of a formatting macro.
#[derive(Default)]
pub(super) struct Message {
    pub pieces: Vec<Piece>,
    pub arguments: Vec<Expr>,
    /// The positions of those that give a width or a precision.
    pub counts: Vec<usize>,
    pub to_stderr: bool,
}

pub(super) enum Piece {
    Text(String),
    /// An argument's position, and what follows the colon, with any width given by position too.
    Argument(usize, String),
}

pub(super) struct Pattern {
    pub span: Span,
    pub kind: PatternKind,
}

pub(super) enum PatternKind {
    Wild,
    Bind {
        local: Local,
        by_ref: bool,
        is_ref_mut: bool,
        inner: Option<Box<Pattern>>,
    },
    /// A literal or a constant.
    Value(Box<Expr>),
    Range {
        low: Option<Box<Expr>>,
        high: Option<Box<Expr>>,
        inclusive: bool,
    },
    /// A tuple, or a tuple struct or variant.
    Tuple(Option<Constructor>, Sequence),
    Struct(Constructor, Vec<(String, Pattern)>),
    Variant(Variant, Option<Box<Pattern>>),
    Slice(Sequence),
    Deref(Box<Pattern>),
    Or(Vec<Pattern>),
    Typed(Box<Pattern>, Type),
}

/// Patterns around an optional `..`, which may have a name.
pub(super) struct Sequence {
    pub before: Vec<Pattern>,
    pub rest: Option<Box<Pattern>>,
    pub after: Vec<Pattern>,
}

impl Expr {
    /// It names storage, and reading it is a separate step.
    pub fn is_place(&self) -> bool {
        matches!(self.kind, ExprKind::Local(_) | ExprKind::Deref(_) | ExprKind::Index(..) | ExprKind::Field(..))
    }
}

impl Adt {
    /// The position of a variant. A struct's has any name.
    pub fn variant(&self, name: &str) -> Option<usize> {
        self.variants.iter().position(|variant| self.tag.is_none() || variant.name == name)
    }
}

impl Pattern {
    /// The patterns directly inside this one.
    pub fn parts(&self) -> Vec<&Pattern> {
        match &self.kind {
            PatternKind::Wild | PatternKind::Value(_) | PatternKind::Range { .. } => Vec::new(),
            PatternKind::Bind { inner, .. } | PatternKind::Variant(_, inner) => inner.iter().map(|p| &**p).collect(),
            PatternKind::Tuple(_, list) | PatternKind::Slice(list) => {
                list.before.iter().chain(list.rest.as_deref()).chain(&list.after).collect()
            }
            PatternKind::Struct(_, fields) => fields.iter().map(|field| &field.1).collect(),
            PatternKind::Deref(inner) | PatternKind::Typed(inner, _) => vec![inner],
            PatternKind::Or(cases) => cases.iter().collect(),
        }
    }

    /// The locals that it binds.
    pub fn locals(&self) -> Vec<Local> {
        let own = match self.kind {
            PatternKind::Bind { local, .. } => Some(local),
            _ => None,
        };
        let mut locals: Vec<_> = own.into_iter().chain(self.parts().into_iter().flat_map(Pattern::locals)).collect();
        locals.sort_unstable();
        locals.dedup();
        locals
    }

    /// It has a `ref mut`.
    pub fn borrows_mutably(&self) -> bool {
        matches!(self.kind, PatternKind::Bind { is_ref_mut: true, .. })
            || self.parts().into_iter().any(Pattern::borrows_mutably)
    }

    /// Its form alone says that it matches anything.
    pub fn always_matches(&self) -> bool {
        use PatternKind::{Range, Slice, Struct, Tuple, Value, Variant};
        !matches!(self.kind, Value(_) | Range { .. } | Variant(..) | Slice(_) | Tuple(Some(_), _) | Struct(..))
            && self.parts().into_iter().all(Pattern::always_matches)
    }

    /// The pattern inside any type annotation.
    pub fn untyped(&self) -> &Pattern {
        match &self.kind {
            PatternKind::Typed(inner, _) => inner.untyped(),
            _ => self,
        }
    }
}

impl Sequence {
    /// Each pattern but the rest, with its position among `len` fields; `None` if they do not fit.
    pub fn positions(&self, len: usize) -> Option<Vec<(usize, &Pattern)>> {
        let spare = len.checked_sub(self.before.len() + self.after.len())?;
        let after = self.after.iter().enumerate().map(|(index, pattern)| (self.before.len() + spare + index, pattern));
        (spare == 0 || self.rest.is_some()).then(|| self.before.iter().enumerate().chain(after).collect())
    }
}
