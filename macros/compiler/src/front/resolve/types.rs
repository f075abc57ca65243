//! Resolves types and const arguments.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{GenericArgument, PathArguments};

use super::{Claim, Resolver, mentions, names, prefix, starts_in_std};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Constructor, Generic, GenericKind, Projection};
use crate::front::library::glam;
use crate::front::types::{Con, RangeKind, Type};
use crate::scalar::Prim;

impl Resolver {
    pub(super) fn ty(&mut self, ty: &syn::Type) -> Result<Type> {
        Ok(match ty {
            syn::Type::Paren(inner) => self.ty(&inner.elem)?,
            syn::Type::Group(inner) => self.ty(&inner.elem)?,
            syn::Type::Infer(_) | syn::Type::Never(_) => Con::Infer.into(),
            syn::Type::Reference(reference) => Con::Ref.of([self.ty(&reference.elem)?]),
            syn::Type::Slice(slice) => Con::Slice.of([self.ty(&slice.elem)?]),
            syn::Type::Array(array) => Con::Array.of([self.ty(&array.elem)?, self.length(&array.len)?]),
            syn::Type::Tuple(tuple) => {
                Con::Tuple.of(tuple.elems.iter().map(|ty| self.ty(ty)).collect::<Result<Vec<_>>>()?)
            }
            syn::Type::Path(syn::TypePath { qself: None, path, .. }) => self.type_path(&self.spelt_out(path))?,
            syn::Type::Path(syn::TypePath { qself: Some(qself), path, .. })
                if path.segments.len() == qself.position + 1 =>
            {
                let (base, name) = (self.ty(&qself.ty)?, &path.segments[qself.position].ident);
                let of = if qself.position > 0 {
                    self.bound(base.clone(), &prefix(path, qself.position), true)?
                } else {
                    None
                };
                self.projection(Projection { base, of, name: name.clone() })
            }
            syn::Type::ImplTrait(syn::TypeImplTrait { bounds, .. })
            | syn::Type::TraitObject(syn::TypeTraitObject { bounds, .. }) => {
                match self.shape_of_bounds(&crate::link::trait_paths(bounds))? {
                    Some(ty) => ty,
                    None if matches!(ty, syn::Type::TraitObject(_)) => {
                        return fail(ty.span(), "kernels have no `dyn`; use a type parameter, or an enum of the types");
                    }
                    None if self.is_in_parameter => {
                        let (name, kind) = (syn::Ident::new("_", ty.span()), GenericKind::Type { float: false });
                        self.generics.push(Generic { name, kind, default: None });
                        let ty = Type::from(Con::Generic(self.generics.len() - 1));
                        self.declare_bounds(&ty, bounds, false).map(|()| ty)?
                    }
                    None => return fail(ty.span(), "only closures and iterators may go unnamed here; name the type"),
                }
            }
            syn::Type::FnPtr(pointer) => {
                let params = pointer.inputs.iter().map(|param| self.ty(&param.ty)).collect::<Result<Vec<_>>>()?;
                Type::function(params, self.output(&pointer.output, Type::UNIT)?)
            }
            syn::Type::Ptr(_) => return fail(ty.span(), "kernels have no raw pointers; use a slice and an index"),
            _ => return fail(ty.span(), "a kernel cannot see what this type is; name the type itself"),
        })
    }

    pub(super) fn output(&mut self, output: &syn::ReturnType, absent: Type) -> Result<Type> {
        match output {
            syn::ReturnType::Default => Ok(absent),
            syn::ReturnType::Type(_, ty) => self.ty(ty),
        }
    }

    /// The closure or iterator that some bounds describe.
    pub(super) fn shape_of_bounds(&mut self, bounds: &[&syn::Path]) -> Result<Option<Type>> {
        bounds.iter().for_each(|bound| self.claim(Claim::Trait, bound));
        for bound in bounds.iter().filter_map(|path| path.segments.last()) {
            match &bound.arguments {
                PathArguments::Parenthesized(call) => {
                    let params = call.inputs.iter().map(|param| self.ty(&param.ty)).collect::<Result<Vec<_>>>()?;
                    return Ok(Some(Type::function(params, self.output(&call.output, Type::UNIT)?)));
                }
                PathArguments::AngleBracketed(list) if is_iterator(&bound.ident) => {
                    if let Some(GenericArgument::AssocType(item)) = list.args.first() {
                        refuse_own_traits(bounds)?;
                        return Ok(Some(Con::Iter.of([self.ty(&item.ty)?])));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn projection(&mut self, projection: Projection) -> Type {
        self.projections.push(projection);
        Con::Projection(self.projections.len() - 1).into()
    }

    /// What `Self` or a type parameter stands for.
    pub(super) fn bound_type(&self, name: &syn::Ident) -> Option<Type> {
        let shaped = self.shaped.iter().find(|shaped| shaped.0 == *name).map(|shaped| shaped.1.clone());
        let own = || self.own_type.clone().filter(|_| name == "Self");
        shaped.or_else(own).or_else(|| self.find_generic(name).map(|index| Con::Generic(index).into()))
    }

    /// A type in an expression or a pattern, where the arguments that are left out are inferred and have no defaults.
    pub(super) fn owner(&mut self, path: &syn::Path) -> Result<Type> {
        let mut ty = self.type_path(path)?;
        if matches!(ty.con, Con::Named(_)) && ty.args.is_empty() && self.bound_type(&path.segments[0].ident).is_none() {
            ty.args.push(Con::Infer.into());
        }
        Ok(ty)
    }

    /// The path of a struct or of a variant.
    pub(super) fn constructor(&mut self, path: &syn::Path) -> Result<Constructor> {
        let path = &self.spelt_out(path);
        let names = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        let is_variant = names.iter().rev().nth(1).is_some_and(|owner| owner.starts_with(char::is_uppercase));
        let ty = self.owner(&prefix(path, names.len() - usize::from(is_variant)))?;
        Ok(Constructor { ty, name: names.last().cloned().unwrap_or_default() })
    }

    pub(super) fn type_path(&mut self, path: &syn::Path) -> Result<Type> {
        let Some(last) = path.segments.last() else { return fail(path.span(), "expected a type") };
        if let Some(first) = self.bound_type(&path.segments[0].ident) {
            let names = path.segments.iter().skip(1).map(|segment| segment.ident.clone());
            return Ok(names.fold(first, |base, name| self.projection(Projection { base, of: None, name })));
        }
        let name = last.ident.to_string();
        if let Some(ty) = self
            .library
            .and_then(|_| glam::library_type(&name, || self.arguments(&last.arguments, false).unwrap_or_default()))
        {
            return Ok(ty);
        }
        if let Some(prim) = Prim::from_name(&name) {
            self.claim(Claim::Type, path);
            return Ok(prim.into());
        }
        let range = |start, end, inclusive| (Con::Range(RangeKind { start, end, inclusive }), 1);
        let (con, arity) = match name.as_str() {
            "Atomic" => (Con::Atomic, 1),
            // Without an argument, it is a type of the user's.
            "Fragment" if !last.arguments.is_none() => (Con::Fragment, 1),
            "NdSlice" => {
                self.claim(Claim::Type, path);
                return match self.arguments(&last.arguments, true)? {
                    arguments if arguments.len() == 2 => Ok(Con::NdSlice.of(arguments)),
                    _ => fail(last.ident.span(), "write the element and the rank, as in `NdSlice<f32, 2>`"),
                };
            }
            "Option" => (Con::Option, 1),
            "Result" => (Con::Result, 2),
            "Range" if !last.arguments.is_none() => range(true, true, false),
            "RangeInclusive" => range(true, true, true),
            "Ordering" => (Con::Prim(Prim::I8), 0),
            "str" => (Con::Text, 0),
            "u128" | "i128" | "char" => {
                return fail(last.ident.span(), format!("kernels have no `{name}`; use `u32`, `u64` or `i64`"));
            }
            "Vec" | "Box" | "String" | "HashMap" | "VecDeque" => {
                return fail(last.ident.span(), format!("kernels cannot allocate a `{name}`; use an array or a slice"));
            }
            "Tensor" => return fail(last.ident.span(), "write `&[T]` or `&mut [T]`; the launcher takes the tensor"),
            "Self" => return fail(last.ident.span(), "write the type's name in place of `Self`"),
            "PhantomData" => {
                self.claim(Claim::Type, path);
                return Ok(Type::UNIT);
            }
            _ if starts_in_std(path) => {
                return fail(
                    last.ident.span(),
                    format!("kernels have no `{name}`; use numbers, or a `#[kernel]` struct"),
                );
            }
            _ => return Ok(Con::Named(self.want(path)).of(self.arguments(&last.arguments, true)?)),
        };
        self.claim(Claim::Type, path);
        let mut arguments = self.arguments(&last.arguments, false)?;
        arguments.resize(arity, Con::Infer.into());
        Ok(con.of(arguments))
    }

    /// Generic arguments. With `consts`, a name in capitals is a constant, until its parameter shows it to be a type.
    pub(super) fn arguments(&mut self, arguments: &PathArguments, consts: bool) -> Result<Vec<Type>> {
        match arguments {
            PathArguments::AngleBracketed(list) => self.argument_list(list, consts),
            PathArguments::None | PathArguments::Parenthesized(_) => Ok(Vec::new()),
        }
    }

    pub(super) fn argument_list(
        &mut self,
        list: &syn::AngleBracketedGenericArguments,
        consts: bool,
    ) -> Result<Vec<Type>> {
        let mut types = Vec::new();
        for argument in &list.args {
            types.push(match argument {
                GenericArgument::Lifetime(_) | GenericArgument::AssocType(_) | GenericArgument::Constraint(_) => {
                    continue;
                }
                GenericArgument::Type(syn::Type::Path(ty)) if consts && self.is_constant_name(&ty.path) => {
                    let constant = self.const_argument(&syn::parse_quote!(#ty), Con::Infer.into())?;
                    if let Con::OwnSpecConstant(index) = constant.con {
                        self.spec_constants[index].or_type = Some(self.may_want(&ty.path));
                    }
                    constant
                }
                GenericArgument::Type(ty) => self.ty(ty)?,
                GenericArgument::Const(value) => self.const_argument(value, Con::Infer.into())?,
                other => return fail(other.span(), "expected a type or a constant"),
            });
        }
        Ok(types)
    }

    fn is_constant_name(&self, path: &syn::Path) -> bool {
        let is_capitals = |name: &syn::Ident| !name.to_string().chars().any(char::is_lowercase);
        path.get_ident().is_some_and(|name| self.find_generic(name).is_none() && is_capitals(name))
    }

    pub(super) fn length(&mut self, len: &syn::Expr) -> Result<Type> {
        self.const_argument(len, Prim::Usize.into())
    }

    pub(super) fn const_argument(&mut self, value: &syn::Expr, ty: Type) -> Result<Type> {
        match value {
            syn::Expr::Group(inner) => return self.const_argument(&inner.expr, ty),
            syn::Expr::Infer(_) => return Ok(Con::Infer.into()),
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => {
                if let Ok(number) = number.base10_parse() {
                    return Ok(Con::Number(number).into());
                }
            }
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Bool(truth), .. }) => {
                return Ok(Con::Number(truth.value.into()).into());
            }
            syn::Expr::Block(block) => {
                if let [syn::Stmt::Expr(inner, None)] = &block.block.stmts[..] {
                    return self.const_argument(inner, ty);
                }
            }
            syn::Expr::Path(path) => {
                let index = path.path.get_ident().and_then(|name| self.find_generic(name));
                if let Some(index) = index.filter(|&index| matches!(self.generics[index].kind, GenericKind::Const(_))) {
                    return Ok(Con::Generic(index).into());
                }
            }
            _ => {}
        }
        let is_varying = |word: &syn::Ident| self.find_local(word).is_some() || super::path::is_builtin(word);
        if let Some(word) = mentions(value.to_token_stream(), &is_varying) {
            return fail(word.span(), format!("this must be a constant, but `{word}` is known only at launch"));
        }
        let name = match value {
            syn::Expr::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()),
            _ => None,
        };
        Ok(Con::OwnSpecConstant(self.spec_constant(name.as_deref().unwrap_or("SIZE"), value, value.span(), ty)?).into())
    }
}

fn is_iterator(bound: &syn::Ident) -> bool {
    bound.to_string().ends_with("Iterator") && names::is_known_trait(bound)
}

/// A method of a bound can hide one of `Iterator` without being in scope, where no probe would meet it.
fn refuse_own_traits(bounds: &[&syn::Path]) -> Result<()> {
    const MARKERS: [&str; 7] = ["Copy", "Clone", "Send", "Sync", "Sized", "Unpin", "Debug"];
    let mut names = bounds.iter().filter_map(|path| path.segments.last()).map(|last| &last.ident);
    match names.find(|name| !names::is_known_trait(name) && !MARKERS.iter().any(|marker| name == marker)) {
        Some(name) => fail(name.span(), format!("a kernel cannot see the methods of `{name}`; remove this bound")),
        None => Ok(()),
    }
}
