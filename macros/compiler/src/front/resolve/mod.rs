//! Turns syntax into [`hir`](super::hir), classifying each name by its form alone.
//!
//! A name bound in scope is a local. A path that starts with a primitive or a type parameter is
//! built in. Any other called path or type is a marked item, and any other value is a constant,
//! whose value stays rustc's business. Nothing here needs to see another item, and whatever is taken
//! from a name's spelling is recorded as a [`Claim`] for rustc to confirm.

mod adt;
mod bounds;
mod expr;
mod format;
mod imports;
mod items;
mod macros;
mod path;
mod pattern;
mod types;

pub(crate) use adt::EnumLayout;
pub(crate) use bounds::is_only_for_host;
pub(super) use items::declaration;
pub(crate) use macros::source_text;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

use super::hir::*;
use super::library::Family;
use super::names::{self, Claim};
use super::types::{Con, Type};
use crate::diagnostics::{Result, fail};

#[derive(Default)]
struct Resolver {
    library: Option<Family>,
    generics: Vec<Generic>,
    bounds: Vec<Bound>,
    implements: Option<Bound>,
    projections: Vec<Projection>,
    /// What `Self` is, and in an impl how that is written.
    own_type: Option<Type>,
    own_tokens: Option<TokenStream>,
    /// The constants of its module that it names, with their types.
    module_constants: Vec<(Ident, syn::Type)>,
    /// An `impl Trait` here is a type parameter without a name.
    is_in_parameter: bool,
    /// Type parameters that stand for a closure or an iterator.
    shaped: Vec<(Ident, Type)>,
    spec_constants: Vec<SpecConstant>,
    /// The text of each specialization constant, so that all its uses share a type.
    spec_constant_keys: Vec<(String, usize)>,
    wanted: Vec<syn::Path>,
    needs: Vec<bool>,
    claims: Vec<Claim>,
    /// The current expression is inside an `unsafe` block or function.
    is_unsafe: bool,
    /// The function or closure around it is declared to give a `Result`.
    returns_result: bool,
    safe_uses: Vec<(usize, Span)>,
    unchecked: Option<Ident>,
    misspelt: Option<Ident>,
    locals: Vec<LocalInfo>,
    /// The names in scope, innermost last. A `const` of the body hides a local, and has no number.
    scope: Vec<(Ident, Option<Local>)>,
    /// The `const` and `use` items of each enclosing block that has any.
    consts: Vec<Vec<syn::Item>>,
    /// The names that those import, with their paths.
    imports: Vec<(Ident, syn::Path)>,
    /// For each enclosing closure, its first own local and the outer ones that it uses.
    closures: Vec<(Local, Vec<Local>)>,
    exits: Vec<Exit>,
    /// Whether anything jumps to each target.
    targets: Vec<bool>,
    exprs: usize,
}

/// Something that can be left by a jump.
struct Exit {
    target: Target,
    label: Option<String>,
    kind: ExitKind,
}

#[derive(Clone, Copy, PartialEq)]
enum ExitKind {
    Function,
    Loop,
    Block,
}

impl Resolver {
    fn claim(&mut self, kind: impl FnOnce(syn::Path) -> Claim, path: &syn::Path) {
        let claim = self.library.is_none().then(|| kind(without_arguments(path)));
        self.claims.extend(claim.filter(|claim| !self.claims.contains(claim)));
    }

    fn node(&mut self, span: Span, kind: ExprKind) -> Expr {
        self.exprs += 1;
        Expr { id: self.exprs - 1, span, kind }
    }

    /// Resolves `inner` in a scope of its own.
    fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (names, consts, imports) = (self.scope.len(), self.consts.len(), self.imports.len());
        let result = inner(self);
        self.scope.truncate(names);
        self.consts.truncate(consts);
        self.imports.truncate(imports);
        result
    }

    /// Resolves `inner` with a new target for jumps.
    fn with_exit<T>(
        &mut self,
        kind: ExitKind,
        label: Option<&syn::Label>,
        inner: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Target, T)> {
        let target = self.targets.len();
        self.targets.push(false);
        self.exits.push(Exit { target, label: label.map(|label| label.name.ident.unraw().to_string()), kind });
        let result = self.scoped(inner);
        self.exits.pop();
        Ok((target, result?))
    }

    /// The body of a function or closure, which `return` leaves.
    fn function_body(&mut self, body: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let (target, body) = self.with_exit(ExitKind::Function, None, body)?;
        Ok(if self.targets[target] { self.node(body.span, ExprKind::Labeled(target, Box::new(body))) } else { body })
    }

    fn jump_target(&mut self, kind: ExitKind, label: Option<&syn::Lifetime>, span: Span) -> Result<Target> {
        let label = label.map(|label| label.ident.unraw().to_string());
        let is_it = |exit: &&Exit| if label.is_some() { exit.label == label } else { exit.kind == kind };
        match self.exits.iter().rev().find(|exit| is_it(exit) || exit.kind == ExitKind::Function).filter(is_it) {
            Some(exit) => {
                self.targets[exit.target] = true;
                Ok(exit.target)
            }
            None => fail(span, "there is no such loop around this"),
        }
    }

    fn new_local(&mut self, name: &Ident, mutable: bool) -> Local {
        self.scope.push((name.unraw(), Some(self.locals.len())));
        self.locals.push(LocalInfo { name: name.unraw().to_string(), mutable });
        self.locals.len() - 1
    }

    fn find_local(&self, name: &Ident) -> Option<Local> {
        let name = name.unraw();
        let namesakes: Vec<_> = self.scope.iter().rev().filter(|entry| entry.0 == name).collect();
        match namesakes[..] {
            [] => None,
            [only] => only.1,
            // A local that a `macro_rules!` declares does not hide one of the macro's caller.
            [innermost, ..] => {
                let is_visible = |entry: &&&(Ident, Option<Local>)| entry.1.is_none() || same_origin(&entry.0, &name);
                namesakes.iter().find(is_visible).unwrap_or(&innermost).1
            }
        }
    }

    /// Finds a local, and has the enclosing closures capture it.
    fn use_local(&mut self, name: &Ident) -> Option<Local> {
        let local = self.find_local(name)?;
        for (first, captures) in &mut self.closures {
            if local < *first && !captures.contains(&local) {
                captures.push(local);
            }
        }
        Some(local)
    }

    fn find_generic(&self, name: &Ident) -> Option<usize> {
        self.generics.iter().position(|generic| generic.name == *name)
    }

    fn find_const(&self, name: &Ident) -> Option<&syn::ItemConst> {
        self.consts.iter().rev().flatten().find_map(|item| match item {
            syn::Item::Const(item) if item.ident == *name => Some(item),
            _ => None,
        })
    }

    /// Leaves a constant expression to rustc.
    fn spec_constant(&mut self, name: &str, expr: &impl ToTokens, span: Span, ty: Type) -> Result<usize> {
        let tokens = match &self.own_tokens {
            Some(own) => without_self(expr.to_token_stream(), own),
            None => expr.to_token_stream(),
        };
        let generic = |word: &Ident| self.find_generic(word).map(|index| &self.generics[index].kind);
        if let Some(word) = mentions(tokens.clone(), &|word| matches!(generic(word), Some(GenericKind::Type { .. }))) {
            return fail(
                word.span(),
                "a constant in a kernel cannot depend on a type parameter; use a const parameter",
            );
        }
        let generic = mentions(tokens.clone(), &|word| generic(word).is_some()).is_some();
        let tokens = self.consts.iter().rev().fold(tokens, |inner, items| quote!({ #(#items)* #inner }));
        let key = tokens.to_string();
        if let Some(known) = self.spec_constant_keys.iter().find(|known| known.0 == key) {
            // One use may say more about the type than another.
            if self.spec_constants[known.1].ty.con == Con::Infer {
                self.spec_constants[known.1].ty = ty;
            }
            return Ok(known.1);
        }
        self.spec_constant_keys.push((key, self.spec_constants.len()));
        self.spec_constants.push(SpecConstant { name: name.to_owned(), tokens, span, ty, generic, or_type: None });
        Ok(self.spec_constants.len() - 1)
    }

    /// The position of a marked item's path among those that are linked.
    fn want(&mut self, path: &syn::Path) -> usize {
        let position = self.may_want(path);
        self.needs[position] = true;
        position
    }

    /// The same, for a path that need not be a marked item's.
    fn may_want(&mut self, path: &syn::Path) -> usize {
        let path = without_arguments(path);
        self.wanted.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.wanted.push(path);
            self.needs.push(false);
            self.wanted.len() - 1
        })
    }
}

/// A constant is evaluated outside its impl, where `Self` and the impl's lifetimes mean nothing.
fn without_self(tokens: TokenStream, own: &TokenStream) -> TokenStream {
    let mut replaced = TokenStream::new();
    for token in tokens {
        match token {
            TokenTree::Ident(word) if word == "Self" => replaced.extend(crate::link::respan(own, word.span())),
            TokenTree::Group(group) => {
                let mut inner = proc_macro2::Group::new(group.delimiter(), without_self(group.stream(), own));
                inner.set_span(group.span());
                inner.to_tokens(&mut replaced);
            }
            other => other.to_tokens(&mut replaced),
        }
    }
    replaced
}

/// Whether two names come from the same macro expansion. Stable Rust shows a span's hygiene only in
/// its `Debug` text, as `#context bytes(…)`; in any other format, all names have one origin.
fn same_origin(a: &Ident, b: &Ident) -> bool {
    let context = |name: &Ident| Some(format!("{:?}", name.span()).strip_prefix('#')?.split(' ').next()?.to_owned());
    context(a) == context(b)
}

fn starts_in_std(path: &syn::Path) -> bool {
    path.segments.first().is_some_and(|first| first.ident == "std" || first.ident == "core")
}

/// The first segments of a path.
fn prefix(path: &syn::Path, segments: usize) -> syn::Path {
    syn::Path { leading_colon: path.leading_colon, segments: path.segments.iter().take(segments).cloned().collect() }
}

fn without_arguments(path: &syn::Path) -> syn::Path {
    let mut path = path.clone();
    path.segments.iter_mut().for_each(|segment| segment.arguments = syn::PathArguments::None);
    path
}

fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// The first word of `tokens` that is `wanted` and starts a path.
fn mentions(tokens: TokenStream, wanted: &impl Fn(&Ident) -> bool) -> Option<Ident> {
    let mut previous = [' ', ' '];
    tokens.into_iter().find_map(|token| {
        let continues_path = matches!(previous, [':', ':'] | [' ', '.']);
        previous = [previous[1], if let TokenTree::Punct(punct) = &token { punct.as_char() } else { ' ' }];
        match token {
            TokenTree::Ident(word) if wanted(&word) && !continues_path => Some(word),
            TokenTree::Group(group) => mentions(group.stream(), wanted),
            _ => None,
        }
    })
}

/// Refuses `#[cfg]` anywhere in `tokens`. rustc applies it inside an item only after the macro has run.
pub(super) fn refuse_cfg(tokens: TokenStream) -> Result<()> {
    let mut after_hash = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            // It may also stand inside a `cfg_attr`.
            match after_hash.then(|| mentions(group.stream(), &|word| word == "cfg")).flatten() {
                Some(word) => {
                    return fail(word.span(), "`#[cfg]` does not work inside a `#[kernel]` item; use `if cfg!(…)`");
                }
                None => refuse_cfg(group.stream())?,
            }
        }
        let is = |mark| matches!(&token, TokenTree::Punct(punct) if punct.as_char() == mark);
        after_hash = is('#') || after_hash && is('!');
    }
    Ok(())
}
