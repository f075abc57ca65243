//! Type variables, and making two types equal.

use proc_macro2::Span;

use super::Inference;
use super::goals::Goal;
use crate::diagnostics::Failure;
use crate::front::types::{Con, Type};
use crate::front::units::Outcome;
use crate::scalar::Prim;

/// The most constructors in one type. `let b = (a, a)` doubles a type, and need not be said often.
const MAX_TYPE_SIZE: usize = 2000;

#[derive(Default)]
pub(super) struct Table {
    slots: Vec<Slot>,
    /// How many variables have been fixed.
    pub decided: usize,
}

enum Slot {
    Unknown(Unknown),
    Known(Type),
}

/// What is known about a type that is not known.
#[derive(Clone, Copy, Default)]
pub(super) struct Unknown {
    pub literal: Option<Literal>,
    /// It is the type of an outside constant, or of a part of one.
    pub constant: bool,
    /// Its values are used in a way that depends on their width or sign.
    pub computed: bool,
    /// Some value of it is negative, or is negated.
    pub signed: bool,
    /// A vector of equal components could not stand in for a number of it.
    pub exact: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Literal {
    Integer,
    Float,
}

/// A mistake that rustc reports too.
pub(super) fn invalid(span: Span, what: &str) -> Failure {
    Failure::rustc(span, format!("Kernova cannot work out the types here ({what}); add a type annotation"))
}

impl Table {
    pub fn fresh(&mut self) -> Type {
        self.variable(Unknown::default())
    }

    pub fn variable(&mut self, unknown: Unknown) -> Type {
        self.slots.push(Slot::Unknown(unknown));
        Con::Var(self.slots.len() - 1).into()
    }

    pub fn literal(&mut self, literal: Literal) -> Type {
        self.variable(Unknown { literal: Some(literal), ..Unknown::default() })
    }

    /// The type with its outermost constructor looked up.
    pub fn head(&self, ty: &Type) -> Type {
        let mut ty = ty;
        while let Con::Var(variable) = ty.con
            && let Slot::Known(known) = &self.slots[variable]
        {
            ty = known;
        }
        ty.clone()
    }

    /// The head behind any references, and how many there were.
    pub fn peel(&self, ty: &Type) -> (Type, usize) {
        let (mut ty, mut count) = (self.head(ty), 0);
        while ty.con == Con::Ref {
            (ty, count) = (self.head(&ty.args[0]), count + 1);
        }
        (ty, count)
    }

    /// All that is known of a type so far, as impls are matched against it.
    pub fn snapshot(&self, ty: &Type) -> Type {
        let ty = self.head(ty);
        match self.unknown(&ty).map(|unknown| unknown.literal) {
            Some(Some(Literal::Integer)) => Con::AnyInteger.into(),
            Some(Some(Literal::Float)) => Con::AnyFloat.into(),
            Some(None) => Con::Infer.into(),
            None => ty.con.of(self.snapshots(&ty.args)),
        }
    }

    pub fn snapshots(&self, types: &[Type]) -> Vec<Type> {
        types.iter().map(|ty| self.snapshot(ty)).collect()
    }

    pub fn unknown(&self, ty: &Type) -> Option<Unknown> {
        match self.head(ty).con {
            Con::Var(variable) => match self.slots[variable] {
                Slot::Unknown(unknown) => Some(unknown),
                Slot::Known(_) => None,
            },
            _ => None,
        }
    }

    /// It may yet turn out to be a reference.
    pub fn is_open(&self, ty: &Type) -> bool {
        self.unknown(ty).is_some_and(|unknown| unknown.literal.is_none() && !unknown.constant)
    }

    pub fn update(&mut self, ty: &Type, change: impl FnOnce(&mut Unknown)) {
        if let Con::Var(variable) = self.head(ty).con
            && let Slot::Unknown(unknown) = &mut self.slots[variable]
        {
            change(unknown);
        }
    }

    pub fn computes_with(&mut self, ty: &Type) {
        self.update(ty, |unknown| unknown.computed = true);
    }

    /// The variables in a type.
    pub fn variables(&self, ty: &Type, span: Span) -> Outcome<Vec<Type>> {
        let (mut found, mut open) = (Vec::new(), vec![ty.clone()]);
        for _ in 0..MAX_TYPE_SIZE {
            let Some(next) = open.pop() else { return Ok(found) };
            match self.head(&next) {
                variable @ Type { con: Con::Var(_), .. } => found.push(variable),
                known => open.extend(known.args),
            }
        }
        Err(Failure::ours(span, "this type has too many parts for a kernel; use an array"))
    }

    /// Fixes an unknown type without any check.
    pub fn decide(&mut self, variable: &Type, ty: Type) {
        if let Con::Var(variable) = self.head(variable).con {
            (self.slots[variable], self.decided) = (Slot::Known(ty), self.decided + 1);
        }
    }

    /// Gives each literal that is still free the type that Rust gives it.
    pub fn default_literals(&mut self) {
        for slot in &mut self.slots {
            if let Slot::Unknown(Unknown { literal: Some(literal), .. }) = slot {
                *slot = Slot::Known(if *literal == Literal::Integer { Prim::I32 } else { Prim::F64 }.into());
            }
        }
    }

    /// The type with all variables looked up. One that nothing constrains belongs to code that never
    /// gives a value, and becomes `()`.
    pub fn settle(&self, ty: &Type, span: Span) -> Outcome<Type> {
        fn settle(table: &Table, ty: &Type) -> Type {
            match table.head(ty) {
                Type { con: Con::Var(_), .. } => Type::UNIT,
                Type { con, args } => con.of(args.iter().map(|arg| settle(table, arg)).collect::<Vec<_>>()),
            }
        }
        if !ty.args.is_empty() || !self.head(ty).args.is_empty() {
            self.variables(ty, span)?;
        }
        Ok(settle(self, ty))
    }

    fn bind(&mut self, variable: &Type, unknown: Unknown, ty: &Type, span: Span) -> Outcome<()> {
        let fits = match (unknown.literal, self.unknown(ty), ty.prim()) {
            (None, ..) => true,
            (Some(literal), Some(other), _) => other.literal.is_none_or(|other| other == literal),
            (Some(Literal::Integer), _, prim) => prim.is_some_and(Prim::is_integer),
            (Some(Literal::Float), _, prim) => matches!(prim, Some(Prim::F32 | Prim::F64)),
        };
        let inner = self.variables(ty, span)?;
        if !fits || inner.contains(variable) {
            return Err(invalid(span, "mismatched types"));
        }
        self.update(ty, |other| other.literal = other.literal.or(unknown.literal));
        for inner in &inner {
            self.update(inner, |other| {
                other.constant |= unknown.constant;
                other.computed |= unknown.computed;
                other.signed |= unknown.signed;
                other.exact |= unknown.exact;
            });
        }
        self.decide(variable, ty.clone());
        Ok(())
    }
}

impl Inference<'_> {
    pub(super) fn unify(&mut self, a: &Type, b: &Type, span: Span) -> Outcome<()> {
        let (a, b) = (self.table.head(a), self.table.head(b));
        let is_constant = |con| matches!(con, Con::Number(_) | Con::SpecConstant(..) | Con::Generic(_));
        match (self.table.unknown(&a), self.table.unknown(&b)) {
            _ if a == b => Ok(()),
            // A constant is never an iterator, but it may be iterable.
            (Some(Unknown { constant: true, .. }), None) if b.con == Con::Iter => {
                self.require(span, Goal::Items { of: a, item: b.args[0].clone() })
            }
            (None, Some(Unknown { constant: true, .. })) if a.con == Con::Iter => self.unify(&b, &a, span),
            // The newer variable points to the older, which keeps chains short.
            (Some(_), Some(unknown)) if matches!((a.con, b.con), (Con::Var(a), Con::Var(b)) if a < b) => {
                self.table.bind(&b, unknown, &a, span)
            }
            (Some(unknown), _) => self.table.bind(&a, unknown, &b, span),
            (_, Some(unknown)) => self.table.bind(&b, unknown, &a, span),
            _ => match (a.con, b.con) {
                // Only rustc can tell whether `TILE` is 16.
                (Con::Number(_) | Con::SpecConstant(..), other) | (other, Con::Number(_) | Con::SpecConstant(..))
                    if is_constant(other) =>
                {
                    Ok(())
                }
                // Lowering treats arrays and slices alike, so unsizing needs no step of its own.
                (Con::Array, Con::Slice) | (Con::Slice, Con::Array) => self.unify(&a.args[0], &b.args[0], span),
                (x, y) if x == y && a.args.len() == b.args.len() => {
                    a.args.iter().zip(&b.args).try_for_each(|(a, b)| self.unify(a, b, span))
                }
                // Lowering also takes anything iterable for an iterator.
                (Con::Iter, _) => self.require(span, Goal::Items { of: b, item: a.args[0].clone() }),
                (_, Con::Iter) => self.require(span, Goal::Items { of: a, item: b.args[0].clone() }),
                _ => Err(invalid(span, "mismatched types")),
            },
        }
    }
}
