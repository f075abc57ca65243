//! Resolves and type-checks each item of a program, and each library function, once and on demand.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use proc_macro2::Span;

use super::hir::{Adt, Declaration, DeclarationKind, Function, Generic, GenericKind};
use super::infer::{self, Typed};
use super::library::{Family, glam};
use super::resolve;
use super::traits::{Impl, Predicate};
use super::types::{Con, Type};
use crate::diagnostics::Failure;
use crate::link::{Item, ItemId, Kind, Program};

pub(crate) type Outcome<T> = Result<T, Failure>;

/// Types that are defined by each other, as associated types and bounds can be, go no deeper than this.
const MAX_DEPTH: usize = 48;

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
    pub environment: OnceCell<Rc<[Predicate]>>,
}

/// What has been worked out already. The roots of one batch share it.
#[derive(Clone, Default)]
pub(crate) struct Cache {
    units: Rc<RefCell<HashMap<Name, Rc<Unit>>>>,
    pub(super) impls: Rc<OnceCell<Vec<Impl>>>,
    /// The probes that stand in this scope already.
    pub(super) probed: Rc<RefCell<HashSet<String>>>,
}

pub(super) struct Units<'a> {
    pub program: Option<&'a Program>,
    source: &'a str,
    pub cache: Cache,
    depth: Cell<usize>,
}

impl<'a> Units<'a> {
    pub fn for_program(program: &'a Program, cache: &Cache) -> Self {
        Units { program: Some(program), source: "", cache: cache.clone(), depth: Cell::new(0) }
    }

    pub fn for_source(source: &'a str) -> Self {
        Units { program: None, source, cache: Cache::default(), depth: Cell::new(0) }
    }

    pub fn unit(&self, name: &Name) -> Outcome<Rc<Unit>> {
        if let Some(unit) = self.cache.units.borrow().get(name) {
            return Ok(unit.clone());
        }
        let missing = || Failure::ours(Span::call_site(), format!("{name:?} is missing; this is a bug in Kernova"));
        let (declaration, links) = match name {
            Name::Item(id) => {
                let item = self.program.ok_or_else(missing)?.item(*id);
                (resolve::declaration(&syn::parse2(item.source.clone())?, None)?, item.links.clone())
            }
            Name::Library(family, function) => (
                resolve::declaration(&family.item(function, self.source).ok_or_else(missing)??, Some(*family))?,
                Vec::new(),
            ),
        };
        let unit = Rc::new(Unit {
            name: name.clone(),
            declaration,
            links,
            typed: OnceCell::new(),
            environment: OnceCell::new(),
        });
        self.cache.units.borrow_mut().insert(name.clone(), unit.clone());
        Ok(unit)
    }

    pub fn typed(&self, unit: &Unit) -> Outcome<Rc<Typed>> {
        if let Some(typed) = unit.typed.get() {
            return Ok(typed.clone());
        }
        let typed = Rc::new(infer::unit(self, unit)?);
        Ok(unit.typed.get_or_init(|| typed).clone())
    }

    /// Looks up the names in a struct, an enum, an alias or an impl, so that it reports what is wrong with them itself.
    pub fn check_types(&self, unit: &Unit) -> Outcome<()> {
        let types: Vec<&Type> = match &unit.declaration.kind {
            DeclarationKind::Adt(adt) => {
                adt.variants.iter().flat_map(|variant| &variant.fields).map(|field| &field.ty).collect()
            }
            DeclarationKind::Alias(ty) => vec![ty],
            DeclarationKind::Impl(ty, types) => types.iter().map(|each| &each.1).chain([ty]).collect(),
            DeclarationKind::Function(_) | DeclarationKind::Trait(_) => Vec::new(),
        };
        types.into_iter().try_for_each(|ty| self.declared(unit, ty).map(drop))
    }

    /// The record of a marked item.
    pub fn item(&self, name: &Name) -> Option<&'a Item> {
        if let Name::Item(id) = name { self.program.map(|program| program.item(*id)) } else { None }
    }

    /// The item behind one of a unit's wanted paths, if that has been linked.
    pub fn link(&self, unit: &Unit, wanted: usize) -> Option<&'a Item> {
        self.item(&Name::Item(*unit.links.get(wanted).filter(|&&id| id != ItemId::UNLINKED)?))
    }

    /// The function, type or trait behind one of a unit's wanted paths.
    pub fn linked(&self, unit: &Unit, wanted: usize) -> Outcome<Rc<Unit>> {
        let (span, Some(item)) = (unit.span_of(wanted), self.link(unit, wanted)) else {
            return Err(unit.needs(vec![wanted]));
        };
        let name = &item.name;
        match item.kind {
            Kind::Entry => Err(Failure::ours(
                span,
                format!(
                    "`{name}` is an entry point, which only the host launches; mark it `#[kernel(helper)]` to call it"
                ),
            )),
            Kind::Graph => Err(Failure::ours(span, format!("`{name}` is a graph, which a kernel cannot call"))),
            Kind::Tensors => Err(Failure::ours(span, format!("`{name}` holds tensors, so only a graph can use it"))),
            Kind::Broken => Err(Failure::Reported),
            Kind::Glam => Err(Failure::rustc(span, "expected a function or a trait")),
            _ => self.unit(&Name::Item(item.id)),
        }
    }

    /// The type of glam that a wanted path names, or whose constructor function it names.
    pub fn glam(&self, unit: &Unit, wanted: usize) -> Option<Type> {
        glam::named(&self.link(unit, wanted).filter(|item| item.kind == Kind::Glam)?.name.to_string())
    }

    /// Runs `work` one level deeper in types that may lead to each other.
    pub fn deeper<T>(&self, span: Span, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        if self.depth.get() >= MAX_DEPTH {
            return Err(Failure::rustc(span, "the types and bounds here lead back to themselves"));
        }
        self.depth.set(self.depth.get() + 1);
        let result = work();
        self.depth.set(self.depth.get() - 1);
        result
    }

    /// A written type of `unit` with its names looked up. `fresh` gives a type for each `_`.
    pub fn elaborate(&self, unit: &Unit, ty: &Type, fresh: &mut dyn FnMut() -> Type) -> Outcome<Type> {
        let is_open = ty.args.last().is_some_and(|last| last.con == Con::Infer);
        let args = ty.args.iter().map(|arg| self.elaborate(unit, arg, fresh)).collect::<Outcome<Vec<_>>>()?;
        Ok(match (ty.con, &unit.name) {
            (Con::Infer, _) => fresh(),
            (Con::OwnSpecConstant(index), Name::Item(id)) => {
                match unit.declaration.spec_constants[index].or_type.filter(|&wanted| self.link(unit, wanted).is_some())
                {
                    Some(wanted) => self.elaborate(unit, &Con::Named(wanted).into(), fresh)?,
                    None => Con::SpecConstant(*id, index).into(),
                }
            }
            (Con::NdSlice, _) => self.check_type(&args[0]).map(|()| Con::NdSlice.of(args))?,
            (Con::OwnOpaque, Name::Item(id)) => Con::Opaque(*id).of(args),
            (Con::Projection(index), _) => self.projection(unit, &unit.declaration.projections[index], fresh)?,
            (Con::Named(wanted), _) => {
                if let Some(ty) = self.glam(unit, wanted) {
                    return Ok(ty);
                }
                let named = self.linked(unit, wanted)?;
                let args = self.completed(&named, args, is_open, fresh)?;
                match (&named.declaration.kind, &named.name) {
                    (DeclarationKind::Adt(_), Name::Item(id)) => Con::Adt(*id).of(args),
                    (DeclarationKind::Alias(ty), _) => self.elaborate(&named, ty, fresh)?.substitute(&args),
                    _ => return Err(Failure::rustc(unit.span_of(wanted), "expected a type")),
                }
            }
            (con, _) => con.of(args),
        })
    }

    /// An argument for each generic parameter of `named`. With `is_open`, those that are missing are inferred.
    pub fn completed(
        &self,
        named: &Unit,
        mut args: Vec<Type>,
        is_open: bool,
        fresh: &mut dyn FnMut() -> Type,
    ) -> Outcome<Vec<Type>> {
        args.truncate(named.declaration.generics.len());
        named
            .declaration
            .generics
            .iter()
            .zip(&args)
            .try_for_each(|(generic, arg)| self.check_argument(generic, arg))?;
        for generic in &named.declaration.generics[args.len()..] {
            let default =
                generic.default.as_ref().filter(|_| !is_open).map(|ty| self.declared(named, ty)).transpose()?;
            args.push(default.map_or_else(&mut *fresh, |ty| ty.substitute(&args)));
        }
        Ok(args)
    }

    pub fn check_argument(&self, generic: &Generic, argument: &Type) -> Outcome<()> {
        if matches!(generic.kind, GenericKind::Type { .. }) { self.check_type(argument) } else { Ok(()) }
    }

    /// Asks for the link of a name that was taken for a constant, where only a type can stand.
    fn check_type(&self, ty: &Type) -> Outcome<()> {
        let Con::SpecConstant(item, index) = ty.con else { return Ok(()) };
        let unit = self.unit(&Name::Item(item))?;
        let wanted = unit.declaration.spec_constants.get(index).and_then(|constant| constant.or_type);
        wanted.map_or(Ok(()), |wanted| Err(unit.needs(vec![wanted])))
    }

    /// A type of a signature or a field, in which `_` cannot stand.
    pub fn declared(&self, unit: &Unit, ty: &Type) -> Outcome<Type> {
        self.elaborate(unit, ty, &mut || Type::UNIT)
    }

    /// The unit of a struct or an enum.
    pub fn adt(&self, ty: &Type) -> Outcome<Option<Rc<Unit>>> {
        if let Con::Adt(id) = ty.con { self.unit(&Name::Item(id)).map(Some) } else { Ok(None) }
    }

    /// The name and type of each field of a struct, a tuple or a type of glam; none for any other type.
    pub fn fields(&self, ty: &Type) -> Outcome<Vec<(String, Type)>> {
        match ty.con {
            Con::Tuple => Ok(ty.args.iter().enumerate().map(|(index, ty)| (index.to_string(), ty.clone())).collect()),
            Con::Range(kind) => {
                let names = [(kind.start, "start"), (kind.end, "end")].into_iter().filter(|bound| bound.0);
                Ok(names.map(|bound| (bound.1.to_owned(), ty.args[0].clone())).collect())
            }
            Con::Glam(kind) => Ok(glam::fields(kind, &ty.args)),
            _ if self.adt(ty)?.is_some_and(|unit| unit.adt().tag.is_none()) => self.variant_fields(ty, 0),
            _ => Ok(Vec::new()),
        }
    }

    /// The same for one variant of a struct or an enum.
    pub fn variant_fields(&self, ty: &Type, variant: usize) -> Outcome<Vec<(String, Type)>> {
        let Some(unit) = self.adt(ty)? else { return Ok(Vec::new()) };
        let fields = unit.adt().variants[variant].fields.iter();
        fields
            .map(|field| {
                Ok((field.name.clone(), self.normalize(&self.declared(&unit, &field.ty)?.substitute(&ty.args))))
            })
            .collect()
    }

    /// A type as a message names it.
    pub fn describe(&self, ty: &Type) -> String {
        let args = || Vec::from_iter(ty.args.iter().map(|arg| self.describe(arg))).join(", ");
        match ty.con {
            Con::Prim(prim) => prim.name().unwrap_or("T").to_owned(),
            Con::Adt(id) => {
                let name = self.item(&Name::Item(id)).map(|item| item.name.to_string()).unwrap_or_default();
                if ty.args.is_empty() { name } else { format!("{name}<{}>", args()) }
            }
            Con::Ref => format!("&{}", args()),
            Con::Tuple => format!("({})", args()),
            Con::Slice => format!("[{}]", args()),
            Con::Array => format!("[{}; {}]", self.describe(&ty.args[0]), self.describe(&ty.args[1])),
            Con::Option | Con::Result | Con::Atomic | Con::NdSlice | Con::Fragment => {
                format!("{:?}<{}>", ty.con, args())
            }
            Con::Number(number) => number.to_string(),
            _ => glam::name(ty).unwrap_or_else(|| "_".to_owned()),
        }
    }
}

impl Unit {
    pub fn function(&self) -> Option<&Function> {
        if let DeclarationKind::Function(function) = &self.declaration.kind { Some(function) } else { None }
    }

    /// For the unit of a `Con::Adt`.
    pub fn adt(&self) -> &Adt {
        let DeclarationKind::Adt(adt) = &self.declaration.kind else {
            unreachable!("only a struct or an enum is a `Con::Adt`")
        };
        adt
    }

    /// Where a wanted path ends.
    pub fn span_of(&self, wanted: usize) -> Span {
        self.declaration.wanted[wanted].segments.last().map_or_else(Span::call_site, |last| last.ident.span())
    }

    /// Asks for some of its wanted paths to be linked.
    pub fn needs(&self, links: Vec<usize>) -> Failure {
        match self.name {
            Name::Item(ItemId(item)) => Failure::Unlinked { item, links },
            Name::Library(..) => {
                Failure::ours(Span::call_site(), "the library names no item; this is a bug in Kernova")
            }
        }
    }
}
