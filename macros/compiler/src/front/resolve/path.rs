//! Says what a path in an expression names.

use quote::{ToTokens, quote};
use syn::Ident;
use syn::spanned::Spanned;

use super::{Claim, Resolver, mentions, names, prefix, starts_in_std};
use crate::diagnostics::{Result, fail};
use crate::front::hir::{Expr, ExprKind, GenericKind, Variant};
use crate::front::library::{self, Family, glam};
use crate::front::spelling::differ_by_one_edit;
use crate::front::types::{Con, Type};
use crate::scalar::{self, Prim};

pub(super) fn is_builtin(name: &Ident) -> bool {
    name == "shared" || name == "shared_slice" || name == "local_slice" || Family::Builtin.has(&name.to_string())
}

/// The names of the last two segments; the first is empty if there is only one.
fn last_two(path: &syn::Path) -> (String, String) {
    let mut names = path.segments.iter().rev().map(|segment| segment.ident.to_string());
    let last = names.next().unwrap_or_default();
    (names.next().unwrap_or_default(), last)
}

impl Resolver {
    /// `called` says that the path stands where only a function can.
    pub(super) fn path(&mut self, expr: &syn::ExprPath, called: bool) -> Result<Expr> {
        let is_imported =
            |first: &syn::PathSegment| self.imported(&first.ident).is_some() && self.find_local(&first.ident).is_none();
        let spelt_out = expr
            .path
            .segments
            .first()
            .is_some_and(is_imported)
            .then(|| syn::ExprPath { path: self.spelt_out(&expr.path), ..expr.clone() });
        let expr = spelt_out.as_ref().unwrap_or(expr);
        let Some(last) = expr.path.segments.last() else { return fail(expr.span(), "expected a name") };
        let kind = match self.bound_name(expr) {
            Some(kind) => kind,
            None if expr.path.is_ident("Self") => ExprKind::Constructor(self.owner(&expr.path)?),
            None if last.ident == "PhantomData" => self.type_path(&expr.path).map(|_| ExprKind::Tuple(Vec::new()))?,
            None => match self.associated(expr, last, called)? {
                Some(kind) => kind,
                None if called => self.function_path(&expr.path, last)?,
                None => self.item_or_constant(expr, last)?,
            },
        };
        Ok(self.node(last.ident.span(), kind))
    }

    pub(super) fn variant(&mut self, path: &syn::Path) -> Option<Variant> {
        let (owner, last) = last_two(path);
        let variants = [("Some", Variant::Some), ("None", Variant::None), ("Ok", Variant::Ok), ("Err", Variant::Err)];
        let found = variants.into_iter().find(|row| last == row.0 && matches!(&owner[..], "" | "Option" | "Result"))?;
        self.claim(Claim::Variant, path);
        Some(found.1)
    }

    fn bound_name(&mut self, expr: &syn::ExprPath) -> Option<ExprKind> {
        if expr.qself.is_some() {
            return None;
        }
        if let Some(name) = expr.path.get_ident() {
            if let Some(local) = self.use_local(name) {
                return Some(ExprKind::Local(local));
            }
            let generic = self.find_generic(name).filter(|_| self.find_const(name).is_none());
            if let Some(index) = generic.filter(|&index| matches!(self.generics[index].kind, GenericKind::Const(_))) {
                return Some(ExprKind::ConstParam(index));
            }
        }
        let ordering = match last_two(&expr.path) {
            (owner, last) if owner == "Ordering" => ["Less", "Equal", "Greater"].iter().position(|name| *name == last),
            _ => None,
        };
        match ordering {
            Some(position) => {
                self.claim(Claim::Variant, &expr.path);
                Some(ExprKind::Integer(position as i128 - 1, Some(Prim::I8)))
            }
            None => self.variant(&expr.path).map(ExprKind::Variant),
        }
    }

    /// A variant, constant or function that belongs to a type or a trait.
    fn associated(
        &mut self,
        expr: &syn::ExprPath,
        segment: &syn::PathSegment,
        called: bool,
    ) -> Result<Option<ExprKind>> {
        let ((owner, last), name) = (last_two(&expr.path), &segment.ident);
        let owner_path = prefix(&expr.path, expr.path.segments.len() - 1);
        let is_function = last.starts_with(char::is_lowercase);
        let is_constant = !called && !last.contains(char::is_lowercase);
        let is_type = |word: &Ident| self.bound_type(word).is_some() && !self.is_const_param(word);
        let generic = expr.path.segments.len() > 1 && expr.qself.is_none() && is_type(&expr.path.segments[0].ident);
        // rustc cannot evaluate it outside the item.
        let is_local = mentions(expr.to_token_stream(), &is_type).is_some();
        let is_for_numbers = matches!(owner.as_str(), "Float" | "Default" | "From" | "Ord") && !generic;
        let is_std_trait = library::std_trait(&owner).is_some() && !generic && self.library.is_none_or(|_| is_function);
        let ty = if let Some(qself) = &expr.qself {
            let is_scalar = matches!(&*qself.ty, syn::Type::Path(ty) if self.is_scalar_name(&ty.path));
            if is_constant && !is_local && (!is_scalar || qself.position > 0 && !is_for_numbers) {
                return Ok(None);
            }
            let ty = self.ty(&qself.ty)?;
            if qself.position > 0 && !is_for_numbers && !(is_scalar && owner.starts_with("Try")) {
                return self.qualified(ty, &owner_path, segment).map(Some);
            }
            ty
        } else if is_for_numbers {
            Con::Infer.into()
        } else if is_std_trait {
            return self.qualified(Con::Infer.into(), &owner_path, segment).map(Some);
        } else if let Some(prim) = Prim::from_name(&owner).filter(|_| !generic) {
            // The owner may be a module, as in `std::f32::MAX`.
            if is_function || scalar::constant(prim, &last).is_some() {
                self.claim(|path| Claim::Associated(path, prim), &expr.path);
            }
            prim.into()
        } else if owner == "Fragment"
            && !generic
            && Family::Fragment.has(&last)
            && owner_path.segments.last().is_some_and(|last| last.arguments.is_none())
        {
            self.claim(Claim::Type, &owner_path);
            Con::Fragment.of([Con::Infer.into()])
        } else if owner.starts_with(char::is_uppercase)
            && (is_local || !is_constant || self.library.is_some() || glam::has(&owner))
            || generic
        {
            self.owner(&owner_path)?
        } else {
            return Ok(None);
        };
        if owner_path.segments.last().is_some_and(|last| names::is_known_trait(&last.ident)) && !generic {
            self.claim(Claim::Trait, &owner_path);
        }
        // rustc knows the constants that the table lacks.
        if !is_function && ty.prim().is_some_and(|prim| scalar::constant(prim, &last).is_none()) && !is_local {
            return Ok(None);
        }
        Ok(Some(ExprKind::Associated(ty, name.clone(), self.arguments(&segment.arguments, true)?)))
    }

    fn qualified(&mut self, ty: Type, path: &syn::Path, last: &syn::PathSegment) -> Result<ExprKind> {
        let Some(mut bound) = self.bound(ty, path, true)? else {
            return fail(
                last.ident.span(),
                format!("a kernel cannot call `{}` by this path; call it as a method", last.ident),
            );
        };
        bound.args.extend((bound.args.len() == 1).then(|| Con::Infer.into()));
        Ok(ExprKind::Qualified(Box::new(bound), last.ident.clone(), self.arguments(&last.arguments, true)?))
    }

    fn is_const_param(&self, name: &Ident) -> bool {
        self.find_generic(name).is_some_and(|index| matches!(self.generics[index].kind, GenericKind::Const(_)))
    }

    /// What is not called is a constant, unless it turns out to be a function, a unit struct or an item of a marked type.
    fn item_or_constant(&mut self, expr: &syn::ExprPath, last: &syn::PathSegment) -> Result<ExprKind> {
        let (constant, (owner, name)) = (self.constant(expr, &last.ident)?, last_two(&expr.path));
        let is_plain = expr.qself.is_none() && expr.path.segments.iter().all(|segment| segment.arguments.is_none());
        let (ExprKind::SpecConstant(spec_constant), true) = (&constant, is_plain && !starts_in_std(&expr.path)) else {
            return Ok(constant);
        };
        let (wanted, path) = if owner.starts_with(char::is_uppercase) {
            let wanted = self.may_want(&prefix(&expr.path, expr.path.segments.len() - 1));
            (wanted, ExprKind::Associated(Con::Named(wanted).of([Con::Infer.into()]), last.ident.clone(), Vec::new()))
        } else if (name.contains(char::is_lowercase) || name.len() == 1) && self.find_const(&last.ident).is_none() {
            let wanted = self.may_want(&expr.path);
            self.safe_uses.extend((!self.is_unsafe).then(|| (wanted, last.ident.span())));
            (wanted, ExprKind::Linked(wanted, Vec::new()))
        } else {
            return Ok(constant);
        };
        Ok(ExprKind::Either {
            path: Box::new(self.node(last.ident.span(), path)),
            wanted,
            spec_constant: *spec_constant,
        })
    }

    fn is_scalar_name(&self, path: &syn::Path) -> bool {
        Prim::from_name(&last_two(path).1).is_some()
            || path.get_ident().is_some_and(|name| self.find_generic(name).is_some())
    }

    fn function_path(&mut self, path: &syn::Path, last: &syn::PathSegment) -> Result<ExprKind> {
        let (owner, name) = last_two(path);
        let family = if let Some(own) = self.library {
            Some(Family::from_name(&owner).unwrap_or(if own.has(&name) || own == Family::Source {
                own
            } else {
                Family::Support
            }))
        } else if self.names_builtin(path) {
            if !Family::Builtin.has(&name) {
                let message = format!("give shared memory a name at once: `let mut tile = {name}::<…>(…);`");
                return fail(last.ident.span(), message);
            }
            Some(Family::Builtin)
        } else if names::is_function_of_std(&owner, &name) {
            self.claim(Claim::Function, path);
            Some(Family::Std)
        } else if starts_in_std(path) || name == "drop" {
            return fail(last.ident.span(), format!("`{name}` is not available in a kernel"));
        } else {
            None
        };
        let arguments = self.arguments(&last.arguments, family != Some(Family::Builtin))?;
        Ok(match family {
            Some(family) => ExprKind::Library(family, name, arguments),
            None => {
                let wanted = self.want(path);
                self.safe_uses.extend((!self.is_unsafe).then(|| (wanted, last.ident.span())));
                ExprKind::Linked(wanted, arguments)
            }
        })
    }

    fn names_builtin(&mut self, path: &syn::Path) -> bool {
        let Some(last) = path.segments.last() else { return false };
        let builtin = matches!(last_two(path).0.as_str(), "" | "prelude" | "kernova") && is_builtin(&last.ident);
        if builtin {
            self.claim(Claim::Builtin, path);
        }
        builtin
    }

    /// The value of a `let`, if it is `shared::<T>()`, `shared_slice::<T>(LEN)` or `local_slice::<T>(LEN)`.
    pub(super) fn shared(&mut self, value: &syn::Expr) -> Result<Option<Expr>> {
        let syn::Expr::Call(call) = value else { return Ok(None) };
        let syn::Expr::Path(callee) = &*call.func else { return Ok(None) };
        let Some(last) = callee.path.segments.last() else { return Ok(None) };
        let is_local = last.ident == "local_slice";
        let slice = is_local || last.ident == "shared_slice";
        if !slice && last.ident != "shared"
            || self.find_local(&last.ident).is_some()
            || !self.names_builtin(&callee.path)
        {
            return Ok(None);
        }
        let mut ty = self.arguments(&last.arguments, false)?.pop().unwrap_or(Con::Infer.into());
        if slice {
            let Some(len) = call.args.first() else {
                return fail(last.ident.span(), format!("`{}` needs a length", last.ident));
            };
            ty = Con::Array.of([ty, self.length(len)?]);
        }
        Ok(Some(self.node(last.ident.span(), ExprKind::Shared { ty, slice, is_local })))
    }

    fn constant(&mut self, expr: &syn::ExprPath, name: &Ident) -> Result<ExprKind> {
        let declared = expr.path.get_ident().and_then(|name| self.declared_type(name)).cloned();
        let text = name.to_string();
        let is_like_a_local = self.locals.iter().any(|local| differ_by_one_edit(&local.name, &text));
        if declared.is_none()
            && expr.path.get_ident().is_some()
            && text.starts_with(char::is_lowercase)
            && is_like_a_local
        {
            self.misspelt.get_or_insert_with(|| name.clone());
        }
        let module = expr.path.segments.iter().rev().nth(2).filter(|_| last_two(&expr.path).0 == "consts");
        let ty = match (declared, module.and_then(|module| Prim::from_name(&module.ident.to_string()))) {
            (Some(ty), _) => self.ty(&ty)?,
            (None, Some(prim)) => prim.into(),
            (None, None) => Con::Infer.into(),
        };
        Ok(ExprKind::SpecConstant(self.spec_constant(&text, expr, name.span(), ty)?))
    }

    fn declared_type(&self, name: &Ident) -> Option<&syn::Type> {
        let of_module =
            || self.module_constants.iter().find(|constant| constant.0 == *name).map(|constant| &constant.1);
        self.find_const(name).map(|item| &*item.ty).or_else(of_module)
    }

    /// The name of a constant from outside the body, or of a field of one, whose type cannot be seen.
    pub(super) fn outer_constant(&self, expr: &syn::Expr) -> Option<Ident> {
        match expr {
            syn::Expr::Group(inner) => self.outer_constant(&inner.expr),
            syn::Expr::Paren(inner) => self.outer_constant(&inner.expr),
            syn::Expr::Field(field) => self.outer_constant(&field.base),
            syn::Expr::Path(path) if path.qself.is_none() => {
                let first = &path.path.segments.first()?.ident;
                let owner = last_two(&path.path).0;
                let known = self.find_local(first).is_some() && owner.is_empty()
                    || self.bound_type(first).is_some()
                    || self.declared_type(first).is_some()
                    || glam::has(&owner)
                    || Prim::from_name(&owner).is_some()
                    || owner == "Ordering"
                    || owner.is_empty() && first.to_string().starts_with(char::is_lowercase);
                (!known).then(|| path.path.segments.last().map(|last| last.ident.clone()))?
            }
            _ => None,
        }
    }

    /// The table, the index and the fields of `TABLE[index].a.b`, if the table is an outside constant.
    pub(super) fn column_of<'e>(
        &self,
        field: &'e syn::ExprField,
    ) -> Option<(Ident, &'e syn::ExprIndex, Vec<&'e syn::Member>)> {
        let (name, entry, mut members) = match &*field.base {
            syn::Expr::Field(inner) => self.column_of(inner)?,
            syn::Expr::Index(entry) if !matches!(*entry.index, syn::Expr::Range(_)) => {
                (self.outer_constant(&entry.expr)?, entry, Vec::new())
            }
            _ => return None,
        };
        members.push(&field.member);
        Some((name, entry, members))
    }

    /// Has rustc gather one field of each entry of a table, so that the entries' type need not be known.
    pub(super) fn column(&mut self, field: &syn::ExprField) -> Result<Expr> {
        let Some((name, entry, members)) = self.column_of(field) else { return fail(field.span(), "expected a table") };
        let table = &entry.expr;
        let column = quote!(const {
            let (mut kernova_column, mut kernova_row) = ([#table[0] #(.#members)*; #table.len()], 0);
            while kernova_row < #table.len() {
                kernova_column[kernova_row] = #table[kernova_row] #(.#members)*;
                kernova_row += 1;
            }
            kernova_column
        });
        let spec_constant = self.spec_constant(&name.to_string(), &column, name.span(), Con::Infer.into())?;
        let (column, index) = (self.node(name.span(), ExprKind::SpecConstant(spec_constant)), self.expr(&entry.index)?);
        Ok(self.node(entry.bracket_token.span.join(), ExprKind::Index(Box::new(column), Box::new(index))))
    }

    /// Leaves a field of a constant, or a constant cast to `cast`, to rustc, whatever its type.
    pub(super) fn hoisted(&mut self, name: &Ident, expr: &syn::Expr, cast: Option<Prim>) -> Result<Expr> {
        let (tokens, ty) = match cast.and_then(|prim| Some((prim, prim.name()?))) {
            Some((prim, target)) => {
                let target = Ident::new(target, name.span());
                // The host's `usize` is wider than a kernel's.
                let narrow = match prim {
                    Prim::Usize => quote!(as u32),
                    Prim::Isize => quote!(as i32),
                    _ => quote!(),
                };
                (quote!(#expr #narrow as #target), prim.into())
            }
            None => (expr.to_token_stream(), Type::from(Con::Infer)),
        };
        let spec_constant = self.spec_constant(&name.to_string(), &tokens, name.span(), ty)?;
        Ok(self.node(name.span(), ExprKind::SpecConstant(spec_constant)))
    }
}
