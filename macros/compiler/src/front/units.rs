//! Resolves and type-checks each item of a program, and each library function, once and on demand.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use proc_macro2::Span;

use super::hir::{Declaration, DeclarationKind, Function, Struct};
use super::infer::{self, Typed};
use super::library::{self, Family};
use super::resolve;
use super::types::{Con, Type};
use crate::diagnostics::Failure;
use crate::link::{ItemId, Kind, Program};

pub(crate) type Outcome<T> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Item(ItemId),
    Library(Family, String),
}

pub(super) struct Unit {
    pub name: Name,
    pub declaration: Declaration,
    links: Vec<ItemId>,
    typed: OnceCell<Rc<Typed>>,
}

pub(super) struct Units<'a> {
    pub program: Option<&'a Program>,
    source: &'a str,
    loaded: RefCell<HashMap<Name, Rc<Unit>>>,
}

impl<'a> Units<'a> {
    pub fn for_program(program: &'a Program) -> Self {
        Units { program: Some(program), source: "", loaded: RefCell::default() }
    }

    pub fn for_source(source: &'a str) -> Self {
        Units { program: None, source, loaded: RefCell::default() }
    }

    pub fn unit(&self, name: &Name) -> Outcome<Rc<Unit>> {
        if let Some(unit) = self.loaded.borrow().get(name) {
            return Ok(unit.clone());
        }
        let missing = || Failure::ours(Span::call_site(), format!("{name:?} is missing; this is a bug in Kernova"));
        let (declaration, links) = match name {
            Name::Item(id) => {
                let item = self.program.ok_or_else(missing)?.item(*id);
                (resolve::declaration(&syn::parse2(item.source.clone())?, None)?, item.links.clone())
            }
            Name::Library(family, function) => {
                let text = if *family == Family::Source { self.source } else { family.text() };
                let item = syn::parse_str(library::find(text, function).ok_or_else(missing)?)?;
                (resolve::declaration(&item, Some(*family))?, Vec::new())
            }
        };
        let unit = Rc::new(Unit { name: name.clone(), declaration, links, typed: OnceCell::new() });
        self.loaded.borrow_mut().insert(name.clone(), unit.clone());
        Ok(unit)
    }

    pub fn typed(&self, unit: &Unit) -> Outcome<Rc<Typed>> {
        if let Some(typed) = unit.typed.get() {
            return Ok(typed.clone());
        }
        let typed = Rc::new(infer::unit(self, unit)?);
        Ok(unit.typed.get_or_init(|| typed).clone())
    }

    /// The function, struct or alias behind one of a unit's wanted paths.
    pub fn linked(&self, unit: &Unit, wanted: usize) -> Outcome<Rc<Unit>> {
        let path = &unit.declaration.wanted[wanted];
        let span = path.segments.last().map_or_else(Span::call_site, |last| last.ident.span());
        let (Some(program), Some(&id)) = (self.program, unit.links.get(wanted)) else {
            return Err(Failure::ours(span, "this is not marked `#[kernel]`"));
        };
        let name = &program.item(id).name;
        match program.item(id).kind {
            Kind::Function | Kind::Struct | Kind::Alias => self.unit(&Name::Item(id)),
            Kind::Entry => Err(Failure::ours(
                span,
                format!(
                    "`{name}` is an entry point, which only the host launches; mark it `#[kernel(helper)]` to call it"
                ),
            )),
            Kind::Graph => Err(Failure::ours(span, format!("`{name}` is a graph, which a kernel cannot call"))),
            Kind::Broken => Err(Failure::Reported),
        }
    }

    /// A written type of `unit` with its names looked up. `fresh` gives a type for each `_`.
    pub fn elaborate(&self, unit: &Unit, ty: &Type, fresh: &mut dyn FnMut() -> Type) -> Outcome<Type> {
        let mut args = ty.args.iter().map(|arg| self.elaborate(unit, arg, fresh)).collect::<Outcome<Vec<_>>>()?;
        Ok(match (ty.con, &unit.name) {
            (Con::Infer, _) => fresh(),
            (Con::OwnSpecConstant(index), Name::Item(id)) => Con::SpecConstant(*id, index).into(),
            (Con::Named(wanted), _) => {
                let named = self.linked(unit, wanted)?;
                args.resize_with(named.declaration.generics.len(), &mut *fresh);
                match (&named.declaration.kind, &named.name) {
                    (DeclarationKind::Struct(_), Name::Item(id)) => Con::Struct(*id).of(args),
                    (DeclarationKind::Alias(ty), _) => self.elaborate(&named, ty, fresh)?.substitute(&args),
                    _ => return Err(Failure::rustc(named.declaration.name.span(), "expected a type")),
                }
            }
            (con, _) => con.of(args),
        })
    }

    /// A type of a signature or a field, in which `_` cannot stand.
    pub fn declared(&self, unit: &Unit, ty: &Type) -> Outcome<Type> {
        self.elaborate(unit, ty, &mut || Type::UNIT)
    }

    /// The name and type of each field of a struct or tuple; none for any other type.
    pub fn fields(&self, ty: &Type) -> Outcome<Vec<(String, Type)>> {
        match ty.con {
            Con::Tuple => Ok(ty.args.iter().enumerate().map(|(index, ty)| (index.to_string(), ty.clone())).collect()),
            Con::Range(kind) => {
                let names = [(kind.start, "start"), (kind.end, "end")].into_iter().filter(|bound| bound.0);
                Ok(names.map(|bound| (bound.1.to_owned(), ty.args[0].clone())).collect())
            }
            Con::Struct(id) => {
                let unit = self.unit(&Name::Item(id))?;
                let fields = unit.structure().into_iter().flat_map(|structure| &structure.fields).collect::<Vec<_>>();
                let field = |(name, field): &(String, Type)| {
                    Ok((name.clone(), self.declared(&unit, field)?.substitute(&ty.args)))
                };
                fields.into_iter().map(field).collect()
            }
            _ => Ok(Vec::new()),
        }
    }
}

impl Unit {
    pub fn function(&self) -> Option<&Function> {
        match &self.declaration.kind {
            DeclarationKind::Function(function) => Some(function),
            DeclarationKind::Struct(_) | DeclarationKind::Alias(_) => None,
        }
    }

    pub fn structure(&self) -> Option<&Struct> {
        match &self.declaration.kind {
            DeclarationKind::Struct(structure) => Some(structure),
            DeclarationKind::Function(_) | DeclarationKind::Alias(_) => None,
        }
    }
}
