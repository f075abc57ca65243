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
use crate::front::{self, Passing, Root};
use crate::ir::{GridKind, GroupSize, Kernel};
use crate::link::Program;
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

fn lower_root(program: &Program, root: &Root) -> Result<Lowered, Failure> {
    let function: syn::ItemFn = syn::parse2(program.item(program.root).source.clone())?;
    let arguments = function.attrs.last().and_then(|attribute| attribute.meta.require_list().ok());
    let options = Options::parse(arguments.map(|list| list.tokens.clone()).unwrap_or_default())?;
    let front::Entry { mut body, passing, shared, needs_groups } = root.lower_entry()?;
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
