//! Infers the type of every expression of one function, by Rust's rules.
//!
//! rustc checks the same body, so this only has to agree with it on valid programs. The one thing
//! that rustc knows and this does not is the type of an outside constant, so whatever depends on an
//! unknown type waits as a [`Goal`] until more is known.

mod constants;
mod expr;
mod goals;
mod methods;
mod pattern;
mod unify;

use std::collections::{HashMap, HashSet};

pub(super) use constants::{Assumption, TypedSpecConstant};
use goals::Goal;
use proc_macro2::Span;
use unify::Table;

use super::hir::{Function, GenericKind};
use super::library::Family;
use super::types::{Con, Type};
use super::units::{Name, Outcome, Unit, Units};
use crate::diagnostics::Failure;

/// What inference found out about a unit. Types may name the unit's own generic parameters.
pub(super) struct Typed {
    pub exprs: Vec<Type>,
    pub locals: Vec<Type>,
    /// How many references an expression loses to fit the place where it stands.
    pub derefs: HashMap<usize, usize>,
    /// What each method call and each named function means.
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
}

pub(super) enum Origin {
    Clone,
    /// The table of scalar methods and constants.
    Scalar,
    /// With its generic arguments.
    Library(Family, Vec<Type>),
}

#[derive(Clone, Debug)]
pub(super) enum Callee {
    Function(Name, Vec<Type>),
    /// A row of the table of scalar methods, for this type.
    Scalar(Type, String),
    TupleStruct,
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
        table: Table::default(),
        exprs: Vec::new(),
        locals: Vec::new(),
        targets: Vec::new(),
        spec_constants: Vec::new(),
        assumptions: Vec::new(),
        guessed: HashSet::new(),
        derefs: HashMap::new(),
        callees: HashMap::new(),
        methods: Vec::new(),
        waiting: Vec::new(),
    };
    inference.declare_spec_constants()?;
    if let Some(function) = unit.function() {
        inference.function(function)?;
    }
    inference.finish()
}

struct Inference<'a> {
    units: &'a Units<'a>,
    unit: &'a Unit,
    table: Table,
    exprs: Vec<Type>,
    locals: Vec<Type>,
    /// The type of the value that a `break` or `return` gives.
    targets: Vec<Type>,
    spec_constants: Vec<Type>,
    assumptions: Vec<Assumption>,
    /// The receivers of the method calls from which all has been learnt that can be without their type.
    guessed: HashSet<usize>,
    derefs: HashMap<usize, usize>,
    callees: HashMap<usize, Callee>,
    /// The expression, name, owner and references of each [`MethodUse`].
    methods: Vec<(usize, &'a syn::Ident, Type, Option<usize>)>,
    waiting: Vec<(Span, Goal<'a>)>,
}

impl<'a> Inference<'a> {
    fn function(&mut self, function: &'a Function) -> Outcome<()> {
        self.exprs = vec![Type::UNIT; function.exprs];
        self.locals = function.locals.iter().map(|_| self.table.fresh()).collect();
        self.targets = (0..function.targets).map(|_| self.table.fresh()).collect();
        for (pattern, ty) in &function.params {
            let ty = self.written(ty)?;
            self.pattern(pattern, ty, false)?;
        }
        let output = self.written(&function.output)?;
        function.body.as_ref().map_or(Ok(()), |body| self.check(body, &output))
    }

    /// A type as the source writes it.
    fn written(&mut self, ty: &Type) -> Outcome<Type> {
        self.units.elaborate(self.unit, ty, &mut || self.table.fresh())
    }

    /// The type of a function, with `given` as its generic arguments from position `first` on.
    fn instantiate(&mut self, id: usize, callee: &Unit, first: usize, given: &[Type], span: Span) -> Outcome<Type> {
        let declared = &callee.declaration.generics;
        let mut generics = Vec::new();
        for (position, generic) in declared.iter().enumerate() {
            let given = position.checked_sub(first).and_then(|index| given.get(index));
            let argument = given.cloned().unwrap_or_else(|| self.table.fresh());
            if let (GenericKind::Const(prim), Con::SpecConstant(item, spec_constant)) = (&generic.kind, argument.con)
                && self.unit.name == Name::Item(item)
            {
                self.unify(&self.spec_constants[spec_constant].clone(), &(*prim).into(), span)?;
            }
            if constants::may_compute(&callee.name) {
                self.table.computes_with(&argument);
            }
            generics.push(argument);
        }
        let (params, output, meaning) = match (callee.function(), &callee.name) {
            (Some(function), _) => {
                let declared = |ty| Ok(self.units.declared(callee, ty)?.substitute(&generics));
                let params = function.params.iter().map(|param| declared(&param.1)).collect::<Outcome<Vec<_>>>()?;
                (params, declared(&function.output)?, Callee::Function(callee.name.clone(), generics))
            }
            (None, name) => {
                let ty = match name {
                    Name::Item(item) if callee.structure().is_some() => Con::Struct(*item).of(generics),
                    _ => return Err(unify::invalid(span, "expected a function")),
                };
                (self.units.fields(&ty)?.into_iter().map(|field| field.1).collect(), ty, Callee::TupleStruct)
            }
        };
        self.callees.insert(id, meaning);
        Ok(Type::function(params, output))
    }

    fn finish(mut self) -> Outcome<Typed> {
        self.solve_all()?;
        let spec_constants = self.finish_spec_constants()?;
        let (span, table) = (self.unit.declaration.name.span(), &mut self.table);
        let settle = |types: &mut [Type]| {
            types.iter_mut().try_for_each(|ty| table.settle(ty, span).map(|settled| *ty = settled))
        };
        settle(&mut self.exprs)?;
        settle(&mut self.locals)?;
        for callee in self.callees.values_mut() {
            match callee {
                Callee::Function(_, generics) => settle(generics)?,
                Callee::Scalar(ty, _) => settle(std::slice::from_mut(ty))?,
                Callee::TupleStruct | Callee::Clone => {}
            }
        }
        let mut methods = Vec::new();
        for (id, name, owner, references) in self.methods {
            let origin = match self.callees.get(&id) {
                Some(Callee::Function(Name::Library(family, _), generics)) => {
                    Origin::Library(*family, generics.clone())
                }
                Some(Callee::Clone) => Origin::Clone,
                _ => Origin::Scalar,
            };
            methods.push(MethodUse { name: name.clone(), owner: self.table.settle(&owner, span)?, references, origin });
        }
        let Inference { exprs, locals, derefs, callees, .. } = self;
        Ok(Typed { exprs, locals, derefs, callees, spec_constants, methods })
    }
}
