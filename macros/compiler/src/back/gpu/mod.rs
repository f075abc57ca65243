//! Prints CUDA C, WGSL, HIP and OpenCL C, as templates that the runtime fills in for each instance.
//!
//! [`lower`] rewrites a kernel so that faults are safe around collectives, one [`printer`] prints it,
//! and a [`Target`] supplies what differs between languages: declarations, memory accesses, and a
//! library of helper functions. `docs/reference/calling-convention.md` describes the result.
//!
//! No language's folder uses another's. What all but WGSL share is in [`c`], and what CUDA and HIP
//! share is in [`cpp`].

mod c;
mod cpp;
mod cuda;
mod fragments;
mod helpers;
mod hip;
mod library;
mod lower;
mod names;
mod opencl;
mod printer;
mod target;
mod template;
mod validate;
mod vectorize;
mod wgsl;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use self::helpers::Helpers;
use self::lower::Variants;
use self::names::Names;
use self::printer::Printer;
use self::target::Target;
use self::template::{Template, When};
pub(crate) use self::vectorize::vectorize;
use super::Context;
use crate::analysis::Checked;
use crate::diagnostics::Result;
use crate::ir::{Cores, Kernel};

/// A constant expression of type `source::Sources`. With `validate`, naga reads one instance.
///
/// HIP and OpenCL C are printed only if the runtime's features ask for them. Cargo builds one macro
/// crate for all of a program's dependencies, so their kernels have the same languages.
pub fn emit(checked: &Checked, context: &Context, validate: bool) -> Result<TokenStream> {
    let kernel = checked.kernel();
    let templates =
        if kernel.body.fragment_ops().is_empty() { templates(kernel) } else { fragments::templates(kernel) };
    if validate && let Some((_, wgsl)) = templates.iter().find(|template| template.0 == Language::Wgsl) {
        validate::validate(kernel, &wgsl.text)?;
    }
    let private = &context.private;
    let templates = templates.into_iter().map(|(language, Template { entry, text })| {
        let language = format_ident!("{language:?}");
        quote!((#private::source::Language::#language, #entry, #text))
    });
    Ok(quote!(#private::source::Sources(&[#(#templates),*])))
}

/// As the runtime names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    Cuda,
    Hip,
    OpenCl,
    Wgsl,
    CooperativeWgsl,
}

impl Language {
    /// Those that are printed before WGSL.
    fn like_c() -> impl Iterator<Item = Language> {
        let wanted = [
            (Language::Cuda, true),
            (Language::Hip, cfg!(feature = "hip")),
            (Language::OpenCl, cfg!(feature = "opencl")),
        ];
        wanted.into_iter().filter(|language| language.1).map(|language| language.0)
    }

    fn print(self, kernel: &Kernel, variants: &Variants) -> Template {
        match self {
            Language::Cuda => print(&cuda::target(kernel), variants),
            Language::Hip => print(&hip::target(kernel), variants),
            Language::OpenCl => print(&opencl::OpenCl::new(kernel), variants),
            Language::Wgsl | Language::CooperativeWgsl => print(&wgsl::Wgsl::new(kernel), variants),
        }
    }
}

fn templates(kernel: &Kernel) -> Vec<(Language, Template)> {
    let variants = lower::variants(&kernel.body);
    if kernel.body.cores() != Cores::None {
        return vec![(Language::Cuda, Language::Cuda.print(kernel, &variants))];
    }
    let mut templates: Vec<_> =
        Language::like_c().map(|language| (language, language.print(kernel, &variants))).collect();
    templates.push((Language::Wgsl, Language::Wgsl.print(kernel, &variants.with_grouped_exits())));
    templates
}

fn print(target: &dyn Target, variants: &Variants) -> Template {
    let mut helpers = Helpers::new(target.syntax().library);
    let mut body = |variant, when| Printer::entry(target, variant, &mut helpers, when);
    let body = match &variants.with_hoisted {
        Some(with_hoisted) => {
            template::choice("checked", &body(with_hoisted, When::CHECKED), &body(&variants.plain, When::ALWAYS))
        }
        None => body(&variants.plain, When::ALWAYS),
    };
    let Names { entry, .. } = target.names();
    Template { entry: entry.clone(), text: target.module(&mut helpers, &body) }
}
