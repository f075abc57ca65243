//! The last step for an entry point: lower it, check it, and publish its kernel and launcher.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{GenericParam, Generics, parse_quote};

use super::launcher::Launcher;
use super::options::Options;
use super::{Targets, descriptor, grid};
use crate::back::Context;
use crate::diagnostics::Failure;
use crate::front::{self, GenericArgument, Passing, Root};
use crate::ir::{GridKind, GroupSize, Kernel, Size, SpecConstant, SpecConstantInfo, Ty, TypeParam};
use crate::link::{ItemId, Program};
use crate::passes;

struct Lowered {
    kernel: Kernel,
    passing: Vec<Passing>,
    options: Options,
    launcher: Launcher,
}

/// The kernel of a program whose root is an entry point, before any pass.
pub fn lower(program: &Program) -> Result<Kernel, Failure> {
    Ok(lower_root(program, &Root::new(program, &front::Cache::default()))?.kernel)
}

/// An entry point that a graph calls, to be differentiated. Says too whether its grid plainly has only one axis.
/// `key` has the same generic arguments as `instance`.
pub(crate) fn lower_instance(
    program: &Program,
    item: ItemId,
    (instance, key): (&[GenericArgument], TokenStream),
    type_params: &[TypeParam],
) -> Result<(Kernel, bool), Failure> {
    let (function, options) = parse(program, item)?;
    let front::Entry { mut body, needs_groups, .. } = front::lower_entry(program, item, instance, type_params)?;
    if let Some((span, builtin)) = needs_groups {
        return Err(Failure::ours(
            span,
            format!("no gradient passes through `{builtin}`; {}", crate::graph::DECLARE_IT),
        ));
    }
    // The names in the attribute may be private to the entry point's module.
    let (private, generic) = (program.private(), !key.is_empty());
    let key = item.key(&private, key);
    let group_size = options.group_size.as_ref().map_or(GroupSize::Open, |_| {
        GroupSize::Fixed([0usize, 1, 2].map(|axis| {
            let bits = quote!(#private::graph::group_axis(<#key as #private::Kernels<_>>::KERNELS[0], #axis));
            body.spec_constants.push(SpecConstantInfo {
                name: "GROUP_SIZE".to_owned(),
                ty: Ty::U32,
                bits,
                generic,
                input: None,
            });
            Size::SpecConstant(SpecConstant(body.spec_constants.len() as u32 - 1))
        }))
    });
    let launcher = Launcher::new(&function.sig, &program.krate);
    let is_number = |expr: &syn::Expr| match expr {
        syn::Expr::Path(path) => path.path.get_ident().is_some_and(|name| launcher.has_param(name)),
        syn::Expr::MethodCall(call) => call.method == "len" || call.method == "div_ceil",
        other => matches!(other, syn::Expr::Binary(_) | syn::Expr::Lit(_) | syn::Expr::Cast(_)),
    };
    let mut extents = options.grid.iter().chain(&options.group_size);
    let is_flat = extents.all(|extent| is_number(&extent.1)) && (options.grid.is_some() || !launcher.has_axes());
    let grid = if options.grid.is_some_and(|grid| grid.0 == "groups") { GridKind::Groups } else { GridKind::Threads };
    Ok((
        Kernel {
            name: function.sig.ident.unraw().to_string(),
            span: function.sig.ident.span(),
            grid,
            group_size,
            body,
        },
        is_flat,
    ))
}

fn parse(program: &Program, item: ItemId) -> Result<(syn::ItemFn, Options), Failure> {
    let function: syn::ItemFn = syn::parse2(program.item(item).source.clone())?;
    let arguments = function.attrs.last().and_then(|attribute| attribute.meta.require_list().ok());
    let options = Options::parse(arguments.map(|list| list.tokens.clone()).unwrap_or_default())?;
    Ok((function, options))
}

fn lower_root(program: &Program, root: &Root) -> Result<Lowered, Failure> {
    let (function, options) = parse(program, program.root)?;
    let front::Entry { mut body, passing, shared, needs_groups, misfit_index } = root.lower_entry()?;
    if let Some((span, [index, grid])) = misfit_index.filter(|_| options.grid.is_none()) {
        let advice = "state the grid, as in `#[kernel(threads = [width, height])]`";
        let message =
            format!("this index has rank {index}, but the kernel's output and so its grid have rank {grid}; {advice}");
        return Err(Failure::ours(span, message));
    }
    let whole_groups = options.grid.as_ref().is_some_and(|grid| grid.0 == "groups");
    if let Some((span, builtin)) = needs_groups.filter(|_| !whole_groups || options.group_size.is_none()) {
        let name = &function.sig.ident;
        let message = format!(
            "`{builtin}` needs whole groups of a known size; give `{name}` `#[kernel(groups = …, group_size = …)]`"
        );
        return Err(Failure::ours(span, message));
    }
    let launcher = Launcher::new(&function.sig, &program.krate);
    let group_size = match &options.group_size {
        Some((_, value)) => GroupSize::Fixed(grid::group_size(&program.private(), value, &launcher, &mut body)?),
        None => GroupSize::Open,
    };
    let (name, span) = (function.sig.ident.unraw().to_string(), function.sig.ident.span());
    let mut kernel =
        Kernel { name, span, grid: if whole_groups { GridKind::Groups } else { GridKind::Threads }, group_size, body };
    passes::zero_shared(&mut kernel, &shared);
    Ok(Lowered { kernel, passing, launcher, options })
}

pub(super) fn publish(program: &Program, root: &Root) -> Result<TokenStream, Failure> {
    let Lowered { kernel, passing, options, launcher } = lower_root(program, root)?;
    let call = launcher.publish(program, &options, &passing, kernel.body.inputs.len());
    let context = Context { private: program.private(), generics: plain_generics(&launcher.generics, &program.krate) };
    let descriptor = descriptor(&crate::compile(kernel)?, &context, Targets { cpu: true, gpu: true, validate: true })?;
    let kernels = program.publish_kernels(&launcher.generics, &[descriptor], "");
    Ok(quote!(#call #kernels))
}

/// The type and const parameters, with no bound but `Float` or `Element`.
fn plain_generics(generics: &Generics, krate: &TokenStream) -> Generics {
    let params = generics.params.iter().filter_map(|param| match param {
        GenericParam::Lifetime(_) => None,
        GenericParam::Const(syn::ConstParam { ident, ty, .. }) => Some(quote!(const #ident: #ty)),
        GenericParam::Type(syn::TypeParam { ident, .. }) => {
            let is_float = crate::link::bounds(generics, ident).iter().any(|bound| bound.ident == "Float");
            Some(if is_float { quote!(#ident: #krate::Float) } else { quote!(#ident: #krate::Element) })
        }
    });
    parse_quote!(<#(#params),*>)
}
