//! The first expansion of `#[kernel]`, which sees only its own item.
//!
//! Whatever goes wrong, it emits the item's original body and its launcher's signature. rustc then
//! explains type errors, editors work inside kernels, and callers get no further errors.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Visibility, parse_quote};

use super::launcher::Launcher;
use super::options::Options;
use super::scope::Scope;
use super::{adt, grid, module};
use crate::diagnostics::{Error, Result, fail};
use crate::front::{self, Claim};
use crate::link::{Batch, Item, ItemId, Kind, Root};

/// A marked item, once its own tokens have been expanded.
pub(super) struct Marked {
    pub item: Item,
    /// The path of each of its links.
    pub wanted: Vec<syn::Path>,
    /// That of its name, if it has one.
    pub visibility: Option<Visibility>,
    /// What rustc gets.
    pub tokens: TokenStream,
    /// Why it cannot be compiled.
    pub error: Option<Error>,
    claims: Vec<Claim>,
}

/// All that one `#[kernel]` marks, and the other items that are known without a carrier.
pub(super) struct Expansion {
    pub marked: Vec<Marked>,
    pub others: Vec<Item>,
}

/// Expands `#[kernel(arguments)] tokens`.
pub fn kernel(arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    kernel_with(arguments, tokens, Batch::start_or_abandon)
}

/// The same with the last step of linking done too, for an item that names no other.
#[cfg(feature = "cuda-import")]
pub(super) fn link_at_once(arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    kernel_with(arguments, tokens, |batch| {
        let cache = front::Cache::default();
        crate::link::finish_batch(batch, |program| super::publish_with(program, &cache))
    })
}

fn kernel_with(arguments: TokenStream, tokens: TokenStream, link: fn(Batch) -> TokenStream) -> TokenStream {
    let (krate, item, mut expansion) = match expand(arguments, tokens.clone()) {
        Ok(expanded) => expanded,
        Err(error) => return [error.into_compile_error(), tokens].into_iter().collect(),
    };
    let (mut inside, mut claims) = (TokenStream::new(), Vec::new());
    for marked in &mut expansion.marked {
        inside.extend(marked.error.iter().map(Error::to_compile_error).chain([marked.tokens.clone()]));
        marked.claims.retain(|claim| !claims.contains(claim));
        claims.append(&mut marked.claims);
    }
    inside.extend(front::confirm(&krate, &claims));
    inside.extend(link(expansion.into_batch(&krate)));
    match item {
        syn::Item::Mod(mut module) => {
            module.content.iter_mut().for_each(|content| content.1 = vec![syn::Item::Verbatim(inside.clone())]);
            module.into_token_stream()
        }
        _ => inside,
    }
}

/// Gives the path of the runtime crate and the item too. Fails only if `tokens` are no item that could be marked.
pub(super) fn expand(arguments: TokenStream, tokens: TokenStream) -> Result<(TokenStream, syn::Item, Expansion)> {
    let too_deep = front::check_depth(quote!(#arguments; #tokens)).err();
    let (arguments, tokens) = match &too_deep {
        Some(error) => (TokenStream::new(), without_body(tokens).ok_or_else(|| error.clone())?),
        None => (arguments, tokens),
    };
    let mut item: syn::Item = syn::parse2(tokens)?;
    Ungroup.visit_item_mut(&mut item);
    let options = Options::parse(arguments.clone());
    let krate = options.as_ref().map_or_else(|_| Options::default().krate(), Options::krate);
    let expansion = if let syn::Item::Mod(module) = &item {
        let mut expansion = module::expand(&krate, module)?;
        let misplaced = options.map_or_else(Some, |options| options.misplaced(Kind::Module));
        expansion.marked[0].tokens.extend(misplaced.map(Error::into_compile_error));
        expansion
    } else {
        let mut marked = mark(None, arguments, item.clone(), &Scope::default())?;
        too_deep.into_iter().for_each(|error| marked.fail(error));
        let mut others = Vec::new();
        marked.link_glam(&Scope::default(), &mut others);
        Expansion { marked: vec![marked], others }
    };
    Ok((krate, item, expansion))
}

impl Expansion {
    pub fn into_batch(self, krate: &TokenStream) -> Batch {
        let roots = self.marked.into_iter();
        let roots =
            roots.map(|Marked { item, wanted, visibility, .. }| (Root { id: item.id, visibility, wanted }, item));
        let mut batch = Batch::new(krate, roots);
        batch.items.extend(self.others.into_iter().map(|item| (item.id, item)));
        batch
    }
}

/// Marks an item that has a name of its own. `krate` is that of its module, if it is in one.
pub(super) fn mark(
    krate: Option<&TokenStream>,
    arguments: TokenStream,
    item: syn::Item,
    scope: &Scope,
) -> Result<Marked> {
    let (options, bad_options) = match Options::parse(arguments.clone()) {
        Ok(options) => (options, None),
        Err(error) => (Options::default(), Some(error)),
    };
    let krate = krate.cloned().unwrap_or_else(|| options.krate());
    let named = |(item, tokens), visibility: &Visibility| Marked::new(item, Some(visibility.clone()), tokens);
    let mut marked = match &item {
        syn::Item::Fn(function) => self::function(&krate, function, &options, arguments)?,
        syn::Item::Struct(structure) => named(adt::structure(&krate, structure), &structure.vis),
        syn::Item::Enum(choice) => named(adt::enumeration(&krate, choice), &choice.vis),
        syn::Item::Type(alias) => {
            let source = syn::ItemType { attrs: Vec::new(), ..alias.clone() }.into_token_stream();
            let item = Item::new(Kind::Alias, alias.ident.clone(), alias.generics.clone(), String::new(), source);
            named((item, alias.to_token_stream()), &alias.vis)
        }
        syn::Item::Impl(block) => {
            return fail(
                block.impl_token.span,
                "a kernel cannot see an `impl` by itself; put it in a `#[kernel] mod` with its type",
            );
        }
        syn::Item::Trait(definition) => {
            return fail(definition.ident.span(), "a kernel cannot see a trait by itself; put it in a `#[kernel] mod`");
        }
        syn::Item::Const(constant) => {
            return fail(constant.ident.span(), "a `const` works in kernels as it is; remove `#[kernel]`");
        }
        _ => {
            return fail(
                Span::call_site(),
                "`#[kernel]` marks a function, a module, a struct, an enum or a type alias",
            );
        }
    };
    bad_options
        .or(options.misplaced(marked.item.kind).filter(|_| marked.error.is_none()))
        .into_iter()
        .for_each(|error| marked.fail(error));
    marked.resolve(scope);
    Ok(marked)
}

impl Marked {
    pub fn new(item: Item, visibility: Option<Visibility>, tokens: TokenStream) -> Self {
        Marked { item, wanted: Vec::new(), visibility, tokens, error: None, claims: Vec::new() }
    }

    pub fn fail(&mut self, error: Error) {
        (self.error, self.wanted, self.claims) = (Some(error), Vec::new(), Vec::new());
        self.item.abandon();
    }

    /// Links the paths that are known to lead into glam, to items that are added to `glam`.
    pub fn link_glam(&mut self, scope: &Scope, glam: &mut Vec<Item>) {
        for (path, link) in self.wanted.iter().zip(&mut self.item.links) {
            let Some(name) = scope.glam_name(path).filter(|_| [ItemId::PENDING, ItemId::UNLINKED].contains(link))
            else {
                continue;
            };
            *link = glam.iter().find(|item| item.name == name).map(|item| item.id).unwrap_or_else(|| {
                glam.push(Item::new(Kind::Glam, name, Default::default(), String::new(), TokenStream::new()));
                glam[glam.len() - 1].id
            });
        }
    }

    /// Finds what it names, unless it has failed already.
    pub fn resolve(&mut self, scope: &Scope) {
        if self.error.is_some() {
            return;
        }
        let (constants, source) =
            (scope.constants_in(self.item.source.clone()), scope.list_variants(self.item.source.clone()));
        self.item.source = quote!(#(#constants)* #source);
        match front::resolve(self.item.source.clone()) {
            Ok(declaration) => {
                let link = |&is_needed: &bool| if is_needed { ItemId::PENDING } else { ItemId::UNLINKED };
                self.item.links = declaration.needs.iter().map(link).collect();
                (self.wanted, self.claims) = (declaration.wanted, declaration.claims);
            }
            Err(error) => self.fail(error),
        }
    }
}

/// Kernels index by position and take many parameters, and `std` may one day have an `erf`.
pub(super) fn allow_kernel_lints() -> Attribute {
    parse_quote! {
        #[allow(unstable_name_collisions, clippy::needless_range_loop, clippy::too_many_arguments, clippy::manual_memcpy)]
    }
}

fn function(krate: &TokenStream, function: &syn::ItemFn, options: &Options, arguments: TokenStream) -> Result<Marked> {
    let signature = &function.sig;
    if let Some(syn::FnArg::Receiver(receiver)) = signature.inputs.first() {
        return fail(
            receiver.self_token.span,
            "`#[kernel]` cannot mark a method; put its type and `impl` in a `#[kernel] mod`",
        );
    }
    let source =
        syn::ItemFn { attrs: vec![parse_quote!(#[kernel(#arguments)])], ..function.clone() }.into_token_stream();
    let mut original = function.clone();
    SharedLints.visit_item_fn_mut(&mut original);
    original.attrs.push(allow_kernel_lints());
    let returns_nothing = match &signature.output {
        syn::ReturnType::Default => true,
        syn::ReturnType::Type(_, ty) => matches!(&**ty, syn::Type::Tuple(unit) if unit.elems.is_empty()),
    };
    if options.helper.is_some() || !returns_nothing {
        let item =
            Item::new(Kind::Function, signature.ident.clone(), signature.generics.clone(), String::new(), source);
        return Ok(Marked::new(item, Some(function.vis.clone()), original.into_token_stream()));
    }
    let launcher = Launcher::new(signature, krate);
    let item = Item::new(Kind::Entry, signature.ident.clone(), launcher.generics.clone(), launcher.letters(), source);
    original.attrs.retain(is_lint);
    original.vis = Visibility::Inherited;
    // A parameter that only the grid needs is not unused.
    let in_grid = options.grid.iter().flat_map(|grid| grid::words(grid.1.to_token_stream()));
    let used = in_grid.filter(|word| launcher.has_param(word)).map(|word| parse_quote!(let _ = &#word;));
    original.block.stmts.splice(..0, used);
    let declared = launcher.declare(item.id, function);
    let tokens = quote!(#declared const _: () = { #[allow(dead_code)] #original };);
    let mut marked = Marked::new(item, Some(function.vis.clone()), tokens);
    launcher.check(options).err().into_iter().for_each(|error| marked.fail(error));
    Ok(marked)
}

pub(super) fn is_lint(attribute: &Attribute) -> bool {
    ["allow", "expect", "warn", "deny", "forbid"].iter().any(|level| attribute.path().is_ident(level))
}

/// A function's tokens with a body that fits any signature, for when its own cannot be parsed safely.
fn without_body(tokens: TokenStream) -> Option<TokenStream> {
    let mut kept: Vec<TokenTree> = tokens.into_iter().collect();
    kept.pop();
    let shortened = quote!(#(#kept)* { ::core::unreachable!() });
    front::check_depth(shortened.clone()).ok()?;
    syn::parse2::<syn::ItemFn>(shortened.clone()).ok().map(|_| quote!(#[allow(unused_variables)] #shortened))
}

/// Turns the invisible groups around `macro_rules!` fragments into parentheses where they matter,
/// since a carrier may drop them.
struct Ungroup;

impl VisitMut for Ungroup {
    fn visit_expr_mut(&mut self, expr: &mut syn::Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let syn::Expr::Group(group) = expr {
            // Printing puts back the parentheses that precedence needs.
            *expr = std::mem::replace(&mut *group.expr, syn::Expr::PLACEHOLDER);
        }
    }

    fn visit_type_mut(&mut self, ty: &mut syn::Type) {
        visit_mut::visit_type_mut(self, ty);
        if let syn::Type::Group(group) = ty {
            *ty = (*group.elem).clone();
        }
    }
}

/// To rustc shared memory is a thread's own, so it would warn of writes that only others read.
pub(super) struct SharedLints;

impl VisitMut for SharedLints {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        let before = function.block.clone();
        visit_mut::visit_item_fn_mut(self, function);
        if function.block != before {
            function.attrs.push(parse_quote!(#[allow(unused_assignments)]));
        }
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        visit_mut::visit_local_mut(self, local);
        if let Some(syn::Expr::Call(call)) = local.init.as_ref().map(|init| &*init.expr)
            && let syn::Expr::Path(callee) = &*call.func
            && callee
                .path
                .segments
                .last()
                .is_some_and(|last| ["shared", "shared_slice", "local_slice"].iter().any(|name| last.ident == name))
        {
            let span = call.span();
            local.attrs.push(syn::parse_quote_spanned!(span=> #[allow(unused_mut)]));
        }
    }
}
