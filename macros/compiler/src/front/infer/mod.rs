//! Infers the type of every expression of one function, by Rust's rules.
//!
//! rustc checks the same body, so this only has to agree with it on valid programs. The one thing
//! that rustc knows and this does not is the type of an outside constant, so whatever depends on an
//! unknown type waits as a [`Goal`] until more is known.

mod bounds;
mod constants;
mod expr;
mod goals;
mod guesses;
mod lookup;
mod methods;
mod operators;
mod paths;
mod pattern;
mod unify;

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

pub(super) use constants::{Assumption, TypedSpecConstant};
use goals::Goal;
use proc_macro2::Span;
use unify::Table;

use super::hir::{Function, Receiver};
use super::library::Family;
use super::traits::Predicate;
use super::types::{Con, Trait, Type};
use super::units::{Name, Outcome, Unit, Units};
use crate::diagnostics::Failure;
use crate::link::ItemId;

/// What inference found out about a unit. Types may name the unit's own generic parameters.
#[derive(Default)]
pub(super) struct Typed {
    pub exprs: Vec<Type>,
    pub locals: Vec<Type>,
    /// How many references an expression loses to fit the place where it stands.
    pub derefs: HashMap<usize, usize>,
    /// Each `Deref` that an expression passes through: after how many references, and of which type.
    pub overloaded_derefs: HashMap<usize, Vec<(usize, Type)>>,
    /// For a method of an impl or a trait, how many references its receiver loses, and whether it is borrowed then.
    pub receivers: HashMap<usize, (usize, bool)>,
    /// The expressions that are written to, or borrowed for that.
    pub mutated: HashSet<usize>,
    /// What each method call and each path means.
    pub callees: HashMap<usize, Callee>,
    /// The declaration's specialization constants, then the lengths of its constant arrays.
    pub spec_constants: Vec<TypedSpecConstant>,
    pub methods: Vec<MethodUse>,
}

/// A method or an associated item that was found by its name.
pub(super) struct MethodUse {
    pub name: syn::Ident,
    pub owner: Type,
    /// How many stand around the receiver of a method call. A path has none.
    pub references: Option<usize>,
    pub origin: Origin,
    /// Those of the function.
    pub generics: Vec<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Clone,
    /// The table of scalar methods and constants.
    Scalar,
    Library(Family),
    Member(Member),
    /// The type has no such method, so its `Deref` was followed.
    Absent,
    /// The types in `generics` must not have this trait of `std`, or rustc would use an impl that kernels cannot see.
    Rival(&'static str),
}

/// A function or a constant of an impl or a trait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Member {
    pub of: Option<Trait>,
    pub receiver: Option<Receiver>,
    /// A bound gives it.
    pub is_bound: bool,
    /// The type has a public inherent one of this name, though this may be another.
    pub has_inherent: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Callee {
    Function(Name, Vec<Type>),
    /// A row of the table of scalar methods, for this type.
    Scalar(Type, String),
    /// The one at this position. A struct has one too.
    Variant(usize),
    /// These components of a vector.
    Swizzle(Vec<usize>),
    Clone,
}

pub(super) fn unit(units: &Units, unit: &Unit) -> Outcome<Typed> {
    if let Some(name) = &unit.declaration.misspelt {
        return Err(Failure::rustc(
            name.span(),
            format!("`{name}` looks like a variable; name a constant in capitals"),
        ));
    }
    let mut inference = Inference {
        units,
        unit,
        environment: units.environment(unit)?,
        reach: OnceCell::new(),
        table: Table::default(),
        typed: Typed::default(),
        targets: Vec::new(),
        spec_constants: Vec::new(),
        assumptions: Vec::new(),
        guessed: HashSet::new(),
        either: Vec::new(),
        matched: Vec::new(),
        waiting: Vec::new(),
    };
    inference.declare_spec_constants()?;
    let checked = unit.function().map_or(Ok(()), |function| inference.function(function));
    checked.and_then(|()| inference.finish()).map_err(|failure| match failure {
        // A bound that has not been linked may fix a type.
        Failure::Rustc(_) => units.unlinked_bounds(unit).unwrap_or(failure),
        other => other,
    })
}

struct Inference<'a> {
    units: &'a Units<'a>,
    unit: &'a Unit,
    environment: Rc<[Predicate]>,
    reach: OnceCell<BTreeSet<ItemId>>,
    table: Table,
    typed: Typed,
    /// The type of the value that a `break` or `return` gives.
    targets: Vec<Type>,
    spec_constants: Vec<Type>,
    assumptions: Vec<Assumption>,
    /// The receivers of the method calls from which all has been learnt that can be without their type.
    guessed: HashSet<usize>,
    /// The wanted path and the specialization constant of each `ExprKind::Either`, and whether it is the path.
    either: Vec<(usize, usize, bool)>,
    /// The specialization constant of each of those that is a pattern.
    matched: Vec<usize>,
    waiting: Vec<(Span, Goal<'a>)>,
}

impl<'a> Inference<'a> {
    fn function(&mut self, function: &'a Function) -> Outcome<()> {
        self.typed.exprs = vec![Type::UNIT; function.exprs];
        self.typed.locals = function.locals.iter().map(|_| self.table.fresh()).collect();
        self.targets = (0..function.targets).map(|_| self.table.fresh()).collect();
        for (pattern, ty) in &function.params {
            let ty = self.written(ty)?;
            self.pattern(pattern, ty, false)?;
        }
        let output =
            if function.output.con == Con::OwnOpaque { self.table.fresh() } else { self.written(&function.output)? };
        function.body.as_ref().map_or(Ok(()), |body| self.check(body, &output))
    }

    /// A type as the source writes it.
    fn written(&mut self, ty: &Type) -> Outcome<Type> {
        let ty = self.units.elaborate(self.unit, ty, &mut || self.table.fresh())?;
        self.projected(ty, self.unit.declaration.name.span())
    }

    /// The items that the unit leads to. Only these count, so that it has the same types in every program.
    fn reach(&self) -> &BTreeSet<ItemId> {
        self.reach.get_or_init(|| match (self.units.program, &self.unit.name) {
            (Some(program), &Name::Item(id)) => program.reach(id),
            _ => BTreeSet::new(),
        })
    }

    fn finish(mut self) -> Outcome<Typed> {
        self.solve_all()?;
        let spec_constants = self.finish_spec_constants()?;
        let (span, Typed { exprs, locals, callees, methods, overloaded_derefs, .. }) =
            (self.unit.declaration.name.span(), &mut self.typed);
        let of_callees = callees.values_mut().flat_map(|callee| match callee {
            Callee::Function(_, generics) => &mut generics[..],
            Callee::Scalar(ty, _) => std::slice::from_mut(ty),
            Callee::Variant(_) | Callee::Swizzle(_) | Callee::Clone => &mut [],
        });
        let of_methods = methods.iter_mut().flat_map(|usage| usage.generics.iter_mut().chain([&mut usage.owner]));
        let of_derefs = overloaded_derefs.values_mut().flatten().map(|step| &mut step.1);
        for ty in exprs.iter_mut().chain(locals).chain(of_callees).chain(of_methods).chain(of_derefs) {
            *ty = self.table.settle(ty, span)?;
        }
        Ok(Typed { spec_constants, ..self.typed })
    }
}
