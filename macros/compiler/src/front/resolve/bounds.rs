//! Resolves generic parameters, and the traits that bound them.

use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{GenericArgument, GenericParam, PathArguments};

use super::{Claim, Resolver, names, starts_in_std};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Bound, Generic, GenericKind, TraitPath};
use crate::front::library;
use crate::front::types::{Con, Type};
use crate::link;

/// The traits of `std` and Kernova that give a kernel nothing to look up.
const WITHOUT_METHODS: [&str; 22] = [
    "Send",
    "Sync",
    "Sized",
    "Unpin",
    "Eq",
    "Hash",
    "Debug",
    "Display",
    "Any",
    "Error",
    "Drop",
    "AsRef",
    "AsMut",
    "Borrow",
    "FromStr",
    "FromIterator",
    "Extend",
    "Element",
    "Float",
    "Fn",
    "FnMut",
    "FnOnce",
];

/// No kernel could call the methods of this trait, so its impls are left alone.
pub(crate) fn is_only_for_host(path: &syn::Path) -> bool {
    path.segments.last().is_some_and(|last| {
        let name = last.ident.to_string();
        let is_known =
            WITHOUT_METHODS.contains(&&name[..]) || names::is_known_trait(&last.ident) || starts_in_std(path);
        is_known && library::std_trait(&name).is_none()
    })
}

impl Resolver {
    /// With `is_needed`, each trait must be one of `std` or a marked one. Otherwise only those that the body uses must.
    pub(super) fn declare_generics(&mut self, generics: &syn::Generics, is_needed: bool) -> Result<()> {
        self.declare_parameters(generics)?;
        self.declare_parameter_bounds(generics, is_needed)
    }

    pub(super) fn declare_parameters(&mut self, generics: &syn::Generics) -> Result<()> {
        for param in &generics.params {
            let (name, kind, default) = match param {
                GenericParam::Lifetime(_) => continue,
                GenericParam::Type(param) => {
                    let float = link::bounds(generics, &param.ident).iter().any(|bound| bound.ident == "Float");
                    let default = param.default.as_ref().map(|default| self.ty(&default.1));
                    (&param.ident, GenericKind::Type { float }, default)
                }
                GenericParam::Const(param) => {
                    let Some(prim) = self.ty(&param.ty)?.prim() else {
                        return fail(param.ty.span(), "a const parameter is an integer or a `bool`");
                    };
                    let default = param.default.as_ref().map(|default| self.const_argument(&default.1, prim.into()));
                    (&param.ident, GenericKind::Const(prim), default)
                }
            };
            self.generics.push(Generic { name: name.clone(), kind, default: default.transpose()? });
        }
        for param in generics.type_params() {
            if let Some(ty) = self.shape_of_bounds(&link::bound_paths(generics, &param.ident))? {
                self.shaped.push((param.ident.clone(), ty));
            }
        }
        Ok(())
    }

    pub(super) fn declare_parameter_bounds(&mut self, generics: &syn::Generics, is_needed: bool) -> Result<()> {
        for param in generics.type_params() {
            let ty = self.type_path(&param.ident.clone().into())?;
            self.declare_bounds(&ty, &param.bounds, is_needed)?;
        }
        for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
            let syn::WherePredicate::Type(syn::PredicateType { bounded_ty, bounds, .. }) = predicate else { continue };
            // The bounded type need not be one that kernels have.
            if link::trait_paths(bounds).into_iter().any(|path| !is_only_for_host(path)) {
                let ty = self.ty(bounded_ty)?;
                self.declare_bounds(&ty, bounds, is_needed)?;
            }
        }
        Ok(())
    }

    pub(super) fn declare_bounds(
        &mut self,
        ty: &Type,
        bounds: &Punctuated<syn::TypeParamBound, syn::Token![+]>,
        is_needed: bool,
    ) -> Result<()> {
        for path in link::trait_paths(bounds).into_iter().filter(|_| !matches!(ty.con, Con::Func | Con::Iter)) {
            let (needs, bound) = (self.needs.clone(), self.bound(ty.clone(), path, is_needed));
            match bound {
                // An unmarked trait may have any arguments.
                Err(_) if !is_needed => {}
                bound => self.bounds.extend(bound?),
            }
            if !is_needed && library::std_trait(&last_name(path)).is_none() {
                self.needs = (0..self.needs.len()).map(|at| needs.get(at).is_some_and(|&was| was)).collect();
            }
        }
        Ok(())
    }

    /// Nothing, if the trait has no methods for kernels.
    pub(super) fn bound(&mut self, ty: Type, path: &syn::Path, is_needed: bool) -> Result<Option<Bound>> {
        let Some(last) = path.segments.last().filter(|_| !is_only_for_host(path)) else { return Ok(None) };
        let of = match library::std_trait(&last_name(path)) {
            Some(name) => {
                self.claim(Claim::Trait, path);
                TraitPath::Std(name)
            }
            None => TraitPath::Wanted(if is_needed { self.want(path) } else { self.may_want(path) }),
        };
        let has_consts = !matches!(of, TraitPath::Std(_));
        let (args, mut fixed) = ([vec![ty], self.arguments(&last.arguments, has_consts)?].concat(), Vec::new());
        if let PathArguments::AngleBracketed(list) = &last.arguments {
            for argument in &list.args {
                if let GenericArgument::AssocType(given) = argument {
                    fixed.push((given.ident.to_string(), self.ty(&given.ty)?));
                }
            }
        }
        Ok(Some(Bound { of, args, fixed }))
    }
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
}
