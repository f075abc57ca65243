//! Lowers the Rust in `#[kernel]` items to the IR: `resolve` names, `infer` types, then `lower`.

mod constants;
mod derivative;
mod hir;
mod infer;
mod library;
mod limits;
mod lower;
mod names;
mod probes;
mod resolve;
mod spelling;
mod traits;
mod types;
mod units;

pub(crate) use constants::accessor;
use hir::Declaration;
pub(crate) use library::glam::has as is_in_glam;
pub use limits::check_depth;
pub(crate) use lower::{Entry, Passing};
pub(crate) use names::{Claim, confirm};
use proc_macro2::{Span, TokenStream, TokenTree};
pub(crate) use resolve::{EnumLayout, is_only_for_host, source_text};
pub(crate) use spelling::edit_distance;
use types::{Con, Type};
pub(crate) use units::Cache;
use units::{Name, Outcome, Units};

use crate::diagnostics::{Failure, Result};
use crate::ir;
use crate::link::{ItemId, Kind, Program};
use crate::scalar::Prim;

/// How many orders of declared derivatives are followed. A derivative may be declared as the function itself.
const DERIVATIVES: usize = 2;

/// Checks all of an item that can be checked without seeing any other, and finds what it names.
pub(crate) fn resolve(source: TokenStream) -> Result<Declaration> {
    // A `#[cfg]` on the item itself has been applied already.
    let is_attribute = |token: &TokenTree| match token {
        TokenTree::Punct(punct) => punct.as_char() == '#',
        other => matches!(other, TokenTree::Group(_)),
    };
    resolve::refuse_cfg(source.clone().into_iter().skip_while(is_attribute).collect())?;
    resolve::declaration(&syn::parse2(source)?, None)
}

/// The root of a program, with its types inferred.
pub(crate) struct Root<'a> {
    program: &'a Program,
    units: Units<'a>,
}

impl<'a> Root<'a> {
    pub fn new(program: &'a Program, cache: &Cache) -> Self {
        Root { program, units: Units::for_program(program, cache) }
    }

    /// The impls that publish the root's constants, and the probes of its methods.
    pub fn publish(&self) -> Outcome<TokenStream> {
        let unit = self.units.unit(&Name::Item(self.program.root))?;
        // rustc checks this too, unless a safe function or method of the same name hides the unsafe one.
        let uses = unit.declaration.safe_uses.iter();
        let mut called = uses.filter_map(|&(wanted, span)| Some((self.units.link(&unit, wanted)?, span)));
        let called = called.find(|(item, _)| item.is_unsafe()).map(|(item, span)| (&item.name, span));
        if let Some((name, span)) = called.or(unit.declaration.unchecked.as_ref().map(|name| (name, name.span()))) {
            return Err(Failure::rustc(span, format!("`{name}` is unsafe; call it in an `unsafe` block")));
        }
        self.units.check_types(&unit)?;
        self.units.derivative(&unit)?;
        let typed = self.units.typed(&unit)?;
        let published = constants::publish(&self.units, &self.program.private(), &typed.spec_constants)?;
        let mut impls = self.program.publish_constants(&published.values, &published.tables);
        impls.extend(self.program.publish_generic_constants(&published.generic_values));
        impls.extend(probes::confirm(self.program, &self.units, &unit, &typed.methods));
        Ok(impls)
    }

    pub fn lower_entry(&self) -> Outcome<Entry> {
        lower::entry(&self.units, &Name::Item(self.program.root))
    }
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
    /// If it is compound, its elements are arrays, vectors or structs of that one type of number.
    Buffer {
        element: Number,
        writable: bool,
        is_compound: bool,
    },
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

/// A function of an inherent impl, for a graph to call.
pub fn associated_function(program: &Program, owner: ItemId, name: &syn::Ident) -> Outcome<ItemId> {
    let (units, record) = (Units::for_program(program, &Cache::default()), program.item(owner));
    let is_plain = record.kind == Kind::Adt && record.generics.params.is_empty();
    let impls = if is_plain { units.select(None, &[Con::Adt(owner).into()], &[])? } else { Vec::new() };
    match impls.iter().find_map(|(own, _)| units.member(&own.unit.name, &name.to_string())) {
        Some(member @ Name::Item(id)) => units.refuse_host(&member, name.span()).map(|()| id),
        _ => {
            let reason = "a graph sees only the functions in the own `impl` of a type without generics";
            Err(Failure::ours(name.span(), format!("{reason}; call `{name}` from a `#[kernel]` function")))
        }
    }
}

/// Fails at `call` if the item takes or returns anything that a graph cannot handle.
pub fn signature(program: &Program, item: ItemId, call: Span) -> Outcome<Signature> {
    let (units, record) = (Units::for_program(program, &Cache::default()), program.item(item));
    let refuse = |what: &str| Failure::ours(call, format!("a graph cannot call `{}`: {what}", record.name));
    let unit = matches!(record.kind, Kind::Function | Kind::Associated | Kind::Entry)
        .then(|| units.unit(&Name::Item(item)))
        .transpose()?;
    let Some((unit, function)) = unit.as_ref().and_then(|unit| Some((unit, unit.function()?))) else {
        return Err(refuse("it is not a function"));
    };
    let number = |ty: &Type| match ty.con {
        Con::Prim(prim) => Ok(Number::Prim(prim)),
        Con::Generic(index) => Ok(Number::Generic(index)),
        _ => Err(refuse("its parameters and results must be numbers, or for an entry point slices of numbers")),
    };
    let mut params = Vec::new();
    for (position, (pattern, ty)) in function.params.iter().enumerate() {
        let ty = units.declared(unit, ty)?;
        let parameter = match (record.kind, record.params.as_bytes().get(position)) {
            (Kind::Entry, Some(&letter @ (b'r' | b'w'))) => {
                let (mut pending, mut numbers, mut is_compound) = (vec![ty.args[0].args[0].clone()], Vec::new(), false);
                while let Some(part) = pending.pop() {
                    let fields = units.fields(&part)?;
                    is_compound |= part.con == Con::Array || !fields.is_empty();
                    match part.con {
                        Con::Array | Con::Atomic => pending.push(part.args[0].clone()),
                        _ if fields.is_empty() => numbers.push(number(&part)?),
                        _ => pending.extend(fields.into_iter().map(|field| field.1)),
                    }
                }
                if numbers.iter().any(|other| *other != numbers[0]) {
                    return Err(refuse("a graph's tensor holds one type of number, and so must each of its slices"));
                }
                Parameter::Buffer { element: numbers[0], writable: letter == b'w', is_compound }
            }
            _ => Parameter::Scalar(number(&ty)?),
        };
        let name = pattern.locals().first().map_or("_", |&local| &function.locals[local].name).to_owned();
        params.push((name, parameter));
    }
    let output = units.declared(unit, &function.output)?;
    let results = if output.con == Con::Tuple {
        output.args.iter().map(number).collect()
    } else {
        number(&output).map(|one| vec![one])
    };
    Ok(Signature { params, results: results? })
}

/// One instance of a `#[kernel]` function. `type_params` are those of the kernel that will inline it. If derivatives are
/// declared inside it, a second function has each as an [`ir::Op::CustomDerivative`].
pub fn lower_function(
    program: &Program,
    item: ItemId,
    arguments: &[GenericArgument],
    type_params: &[ir::TypeParam],
) -> Outcome<(ir::Function, Option<ir::Function>)> {
    let units = Units::for_program(program, &Cache::default());
    let lower =
        |derivatives| lower::function(&units, &Name::Item(item), &types(arguments), type_params.to_vec(), derivatives);
    let (function, has_derivatives) = lower(0)?;
    Ok((function, has_derivatives.then(|| lower(DERIVATIVES)).transpose()?.map(|declared| declared.0)))
}

/// One instance of an entry point, with its declared derivatives.
pub(crate) fn lower_entry(
    program: &Program,
    item: ItemId,
    arguments: &[GenericArgument],
    type_params: &[ir::TypeParam],
) -> Outcome<Entry> {
    let units = Units::for_program(program, &Cache::default());
    lower::entry_instance(&units, &Name::Item(item), types(arguments), type_params.to_vec(), DERIVATIVES)
}

fn types(arguments: &[GenericArgument]) -> Vec<Type> {
    let generics = arguments.iter().map(|argument| match *argument {
        GenericArgument::Type(prim) => Type::from(prim),
        GenericArgument::Literal(bits) => Con::Number(bits).into(),
        GenericArgument::Published(item, index) => Con::SpecConstant(item, index).into(),
        GenericArgument::RootParam(position) => Con::Generic(position).into(),
    });
    generics.collect()
}

/// Lowers `function`, one of the plain functions over scalars in `source`, without its checks.
pub fn lower_source(source: &str, function: &str) -> Result<ir::Function> {
    fn drop_checks(block: &mut ir::Block) {
        block.retain(|stmt| !matches!(stmt, ir::Stmt::Check { .. }));
        block.iter_mut().flat_map(ir::Stmt::blocks_mut).for_each(drop_checks);
    }
    let name = Name::Library(library::Family::Source, function.to_owned());
    let lowered = lower::function(&Units::for_source(source), &name, &[], Vec::new(), 0);
    let (mut function, _) = lowered.map_err(|failure| failure.into_error(Span::call_site()))?;
    drop_checks(&mut function.body.block);
    function.body.messages.clear();
    Ok(function)
}
