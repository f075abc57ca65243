//! Resolves whole items: functions, aliases, traits and impls, and the members of those two.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Ident, ImplItem, TraitItem};

use super::Resolver;
use crate::diagnostics::{Result, fail};
use crate::front::hir::*;
use crate::front::library::Family;
use crate::front::types::{Con, Type};

/// An impl or a trait that holds a function or a constant stands for that member. Plain calls in a `library` function
/// stay in its family.
pub(in crate::front) fn declaration(item: &syn::Item, library: Option<Family>) -> Result<Declaration> {
    let mut resolver = Resolver { library, ..Resolver::default() };
    let (name, kind) = resolver.item(item)?;
    let derivative = crate::front::derivative::declared(item)
        .map(|path| (path.span(), (!path.is_ident(&name)).then(|| resolver.want(&path))));
    let Resolver { generics, bounds, implements, projections, spec_constants, wanted, needs, claims, .. } = resolver;
    let Resolver { safe_uses, unchecked, misspelt, .. } = resolver;
    Ok(Declaration {
        name: name.unraw(),
        generics,
        bounds,
        implements,
        projections,
        spec_constants,
        kind,
        derivative,
        wanted,
        needs,
        claims,
        safe_uses,
        unchecked,
        misspelt,
    })
}

impl Resolver {
    fn item(&mut self, item: &syn::Item) -> Result<(Ident, DeclarationKind)> {
        Ok(match item {
            syn::Item::Fn(item) => {
                self.learn_constants(&item.attrs)?;
                (item.sig.ident.clone(), DeclarationKind::Function(self.function(&item.sig, Some(&item.block))?))
            }
            syn::Item::Struct(item) => (item.ident.clone(), DeclarationKind::Adt(self.structure(item)?)),
            syn::Item::Enum(item) => (item.ident.clone(), DeclarationKind::Adt(self.enumeration(item)?)),
            syn::Item::Type(item) => {
                self.declare_generics(&item.generics, false)?;
                (item.ident.clone(), DeclarationKind::Alias(self.ty(&item.ty)?))
            }
            syn::Item::Trait(item) => self.definition(item)?,
            syn::Item::Impl(item) => self.implementation(item)?,
            other => return fail(other.span(), "a kernel cannot hold this kind of item"),
        })
    }

    /// Reads each `#[constant(NAME: Type)]` that the item's module has given it.
    fn learn_constants(&mut self, attributes: &[syn::Attribute]) -> Result<()> {
        let typed =
            |input: ParseStream| Ok((input.parse()?, input.parse::<syn::Token![:]>().and_then(|_| input.parse())?));
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("constant")) {
            self.module_constants.push(attribute.parse_args_with(typed)?);
        }
        Ok(())
    }

    fn definition(&mut self, item: &syn::ItemTrait) -> Result<(Ident, DeclarationKind)> {
        self.learn_constants(&item.attrs)?;
        let (name, kind) = (Ident::new("Self", item.ident.span()), GenericKind::Type { float: false });
        self.generics.push(Generic { name, kind, default: None });
        self.declare_generics(&item.generics, true)?;
        let args: Vec<Type> = (0..self.generics.len()).map(|index| Con::Generic(index).into()).collect();
        self.bounds.push(Bound { of: TraitPath::Own, args: args.clone(), fixed: Vec::new() });
        self.declare_bounds(&args[0], &item.supertraits, true)?;
        let mut types = Vec::new();
        for inner in &item.items {
            match inner {
                TraitItem::Fn(inner) => {
                    let function = self.function(&inner.sig, inner.default.as_ref())?;
                    return Ok((inner.sig.ident.clone(), DeclarationKind::Function(function)));
                }
                TraitItem::Const(inner) => {
                    let value = inner.default.as_ref().map(|default| &default.1);
                    return Ok((inner.ident.clone(), self.associated_constant(&inner.ty, value, None)?));
                }
                TraitItem::Type(syn::TraitItemType { ident, generics, bounds, .. }) => {
                    refuse_generic_type(generics)?;
                    let ty = self.ty(&syn::parse_quote!(Self::#ident))?;
                    self.declare_bounds(&ty, bounds, true)?;
                    types.push(ident.to_string());
                }
                _ => {}
            }
        }
        Ok((item.ident.clone(), DeclarationKind::Trait(types)))
    }

    fn implementation(&mut self, item: &syn::ItemImpl) -> Result<(Ident, DeclarationKind)> {
        self.learn_constants(&item.attrs)?;
        // Its bounds may name `Self`, which may name its parameters.
        self.declare_parameters(&item.generics)?;
        let own = self.ty(&item.self_ty)?;
        (self.own_type, self.own_tokens) = (Some(own.clone()), Some(in_expression(&item.self_ty)));
        self.declare_parameter_bounds(&item.generics, true)?;
        if let Some((path, _)) = &item.trait_ {
            self.implements = self.bound(own.clone(), path, true)?;
        }
        let mut types = Vec::new();
        for inner in &item.items {
            match inner {
                ImplItem::Fn(inner) => {
                    let is_private = item.trait_.is_none() && matches!(inner.vis, syn::Visibility::Inherited);
                    let function = Function { is_private, ..self.function(&inner.sig, Some(&inner.block))? };
                    return Ok((inner.sig.ident.clone(), DeclarationKind::Function(function)));
                }
                ImplItem::Const(syn::ImplItemConst { ident, ty, expr, .. }) => {
                    let (owner, of) = (&item.self_ty, item.trait_.iter().map(|of| &of.0));
                    let path = item.generics.params.is_empty().then(|| (ident, quote!(<#owner #(as #of)*>::#ident)));
                    return Ok((ident.clone(), self.associated_constant(ty, Some(expr), path)?));
                }
                ImplItem::Type(inner) => {
                    refuse_generic_type(&inner.generics)?;
                    types.push((inner.ident.to_string(), self.ty(&inner.ty)?));
                }
                _ => {}
            }
        }
        Ok((Ident::new("implementation", item.impl_token.span), DeclarationKind::Impl(own, types)))
    }

    /// A function that gives the constant. rustc evaluates one that has a `path`, and kernels compute the others.
    fn associated_constant(
        &mut self,
        ty: &syn::Type,
        value: Option<&syn::Expr>,
        path: Option<(&Ident, TokenStream)>,
    ) -> Result<DeclarationKind> {
        let (inherited, output) = (self.generics.len(), self.ty(ty)?);
        let body = match (path, value) {
            // A literal can decide a branch while the kernel is lowered.
            (Some((name, path)), Some(value)) if !matches!(value, syn::Expr::Lit(_)) => {
                let spec_constant = self.spec_constant(&name.to_string(), &path, name.span(), output.clone())?;
                Some(self.node(name.span(), ExprKind::SpecConstant(spec_constant)))
            }
            _ => value.map(|value| self.function_body(|this| this.expr(value))).transpose()?,
        };
        Ok(DeclarationKind::Function(Function {
            is_constant: true,
            ..self.finish_function(inherited, Vec::new(), output, body)
        }))
    }

    fn function(&mut self, signature: &syn::Signature, block: Option<&syn::Block>) -> Result<Function> {
        if let Some(token) = signature.asyncness {
            return fail(token.span, "a kernel cannot be `async`; launches are asynchronous already");
        }
        self.is_unsafe = matches!(signature.safety, syn::Safety::Unsafe(_));
        let (inherited, mut params, mut receiver) = (self.generics.len(), Vec::new(), None);
        self.declare_generics(&signature.generics, false)?;
        self.is_in_parameter = true;
        for input in &signature.inputs {
            params.push(match input {
                syn::FnArg::Typed(param) => {
                    let ty = self.ty(&param.ty)?;
                    (self.pattern(&param.pat, false)?, ty)
                }
                syn::FnArg::Receiver(own) => {
                    let (kind, pattern, ty) = self.receiver(own)?;
                    receiver = Some(kind);
                    (pattern, ty)
                }
            });
        }
        self.is_in_parameter = false;
        let output = match &signature.output {
            syn::ReturnType::Type(_, ty) => match &**ty {
                syn::Type::ImplTrait(opaque) => self.opaque(opaque, block.is_some())?,
                other => self.ty(other)?,
            },
            syn::ReturnType::Default => Type::UNIT,
        };
        self.returns_result = output.con == Con::Result;
        let is_native = |block: &&syn::Block| {
            self.library.is_some()
                && matches!(&block.stmts[..], [syn::Stmt::Expr(syn::Expr::Path(word), None)] if word.path.is_ident("native"))
        };
        let block = block.filter(|block| !is_native(block));
        let body = block.map(|block| self.function_body(|this| this.block(block))).transpose()?;
        Ok(Function { receiver, ..self.finish_function(inherited, params, output, body) })
    }

    /// The result of a function that gives it no name.
    fn opaque(&mut self, opaque: &syn::TypeImplTrait, has_body: bool) -> Result<Type> {
        if let Some(ty) = self.shape_of_bounds(&crate::link::trait_paths(&opaque.bounds))? {
            return Ok(ty);
        } else if !has_body || self.generics.first().is_some_and(|first| first.name == "Self") {
            return fail(opaque.span(), "a trait's method must name its result in a kernel; use an associated type");
        }
        let ty = Con::OwnOpaque.of(Vec::from_iter((0..self.generics.len()).map(|index| Con::Generic(index).into())));
        self.declare_bounds(&ty, &opaque.bounds, true).map(|()| ty)
    }

    fn receiver(&mut self, own: &syn::Receiver) -> Result<(Receiver, Pattern, Type)> {
        let span = own.self_token.span;
        let kind = match &own.kind {
            syn::ReceiverKind::Reference(.., mutable) => Some(mutable.is_some()),
            syn::ReceiverKind::Typed(_, ty) => match &**ty {
                syn::Type::Reference(reference) => Some(reference.mutability.is_some()),
                syn::Type::Path(_) => self.ty(ty).map(|_| None)?,
                _ => return fail(ty.span(), "a method takes `self`, `&self` or `&mut self`"),
            },
            _ => None,
        };
        let Some(ty) = self.bound_type(&Ident::new("Self", span)) else {
            return fail(span, "only a method takes `self`");
        };
        let local = self.new_local(&Ident::new("self", span), own.mutability.is_some());
        let pattern =
            Pattern { span, kind: PatternKind::Bind { local, by_ref: false, is_ref_mut: false, inner: None } };
        let receiver =
            kind.map_or(Receiver::Value, |is_mutable| if is_mutable { Receiver::Mutable } else { Receiver::Shared });
        Ok((receiver, pattern, ty.behind(usize::from(kind.is_some()))))
    }

    fn finish_function(
        &mut self,
        inherited: usize,
        params: Vec<(Pattern, Type)>,
        output: Type,
        body: Option<Expr>,
    ) -> Function {
        let (locals, exprs, targets) = (std::mem::take(&mut self.locals), self.exprs, self.targets.len());
        Function {
            receiver: None,
            is_constant: false,
            is_private: false,
            inherited,
            params,
            output,
            body,
            locals,
            exprs,
            targets,
        }
    }
}

fn refuse_generic_type(generics: &syn::Generics) -> Result<()> {
    match generics.params.iter().find(|param| !matches!(param, syn::GenericParam::Lifetime(_))) {
        Some(param) => fail(param.span(), "an associated type cannot be generic in a kernel; make the trait generic"),
        None => Ok(()),
    }
}

/// A type as it can start a path in a constant.
fn in_expression(ty: &syn::Type) -> TokenStream {
    struct Rewriter;
    impl VisitMut for Rewriter {
        fn visit_lifetime_mut(&mut self, lifetime: &mut syn::Lifetime) {
            *lifetime = syn::parse_quote!('static);
        }

        fn visit_angle_bracketed_generic_arguments_mut(&mut self, list: &mut syn::AngleBracketedGenericArguments) {
            list.colon2_token = Some(Default::default());
            syn::visit_mut::visit_angle_bracketed_generic_arguments_mut(self, list);
        }
    }
    let mut ty = ty.clone();
    Rewriter.visit_type_mut(&mut ty);
    if matches!(ty, syn::Type::Path(_)) { ty.into_token_stream() } else { quote!(<#ty>) }
}
