//! The constant that describes one compiled kernel to the runtime.

use proc_macro2::TokenStream;
use quote::quote;

use crate::analysis::Checked;
use crate::back::{self, Context};
use crate::diagnostics::{Result, origin};
use crate::ir::{CallSite, GridKind, GroupSize, MessageInfo, Size, Space, Stmt, Text};

/// The devices that a kernel is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Targets {
    pub cpu: bool,
    pub gpu: bool,
    /// Have naga read the WGSL, which is slow in an unoptimised macro.
    pub validate: bool,
}

/// A constant expression of type `&'static Kernel`, in which the context's generics are in scope.
pub fn descriptor(checked: &Checked, context: &Context, targets: Targets) -> Result<TokenStream> {
    let in_vectors = back::gpu::vectorize(checked).filter(|_| targets.gpu).map(|kernel| {
        // A vector of wider numbers would take two accesses, and leave gaps between those of neighbours.
        let names = kernel.body.type_params.iter().map(|param| &param.name);
        let conditions: Vec<_> = names.map(|name| quote!(::core::mem::size_of::<#name>() <= 4)).collect();
        descriptor_where(&crate::compile(kernel)?, context, None, true, &conditions)
    });
    let cpu = targets.cpu.then(|| back::cpu::emit(checked, context));
    describe(checked, context, cpu, targets, &[], in_vectors.transpose()?)
}

/// As [`descriptor`], with no second variant, and with the `cpu::Entry` given. Only an instance for which these
/// constant expressions hold has GPU code.
pub(crate) fn descriptor_where(
    checked: &Checked,
    context: &Context,
    cpu: Option<TokenStream>,
    gpu: bool,
    conditions: &[TokenStream],
) -> Result<TokenStream> {
    // Schedules are tested on every device, so reading their WGSL again would only slow builds.
    let targets = Targets { cpu: cpu.is_some(), gpu, validate: false };
    describe(checked, context, cpu, targets, conditions, None)
}

fn describe(
    checked: &Checked,
    context: &Context,
    cpu: Option<TokenStream>,
    targets: Targets,
    conditions: &[TokenStream],
    in_vectors: Option<TokenStream>,
) -> Result<TokenStream> {
    let private = &context.private;
    let kernel = checked.kernel();
    let body = &kernel.body;
    let name = &kernel.name;
    let identity = identity(context);
    let whole_groups = kernel.grid == GridKind::Groups;
    // Each constant is evaluated in one place, so that one that fails gives one error.
    let (definition, constants) = back::cpu::constants(kernel, context);
    let [numbers, tables] =
        [quote!(NUMBERS), quote!(TABLES)].map(|list| quote!(<#constants as #private::cpu::Constants>::#list));
    let group_size = match kernel.group_size {
        GroupSize::Open => quote!(Open),
        GroupSize::Subgroup => quote!(Subgroup),
        GroupSize::Fixed(axes) => {
            let axes = axes.map(|axis| size(&numbers, axis));
            quote!(Fixed([#(#axes),*]))
        }
    };
    let buffers = body.buffers().map(|buffer| {
        let name = &body[buffer].name;
        let writable = matches!(body[buffer].space, Space::Buffer { writable: true, .. });
        quote!(#private::Parameter { name: #name, writable: #writable })
    });
    let accumulators =
        body.buffers().enumerate().filter(|buffer| body.accumulators.contains(&buffer.0)).map(|(position, buffer)| {
            let is_double = body[buffer].format == Some(crate::ir::Format::F64);
            quote!((#position, #is_double))
        });
    let types = body.type_params.iter().map(|param| &param.name);
    let messages = body.messages.iter().map(|info| message(info, private));
    let (mut has_kept_checks, mut prints, mut fault_values) = (false, false, 0);
    for stmt in &body.block {
        stmt.walk(&mut |stmt| {
            has_kept_checks |= matches!(stmt, Stmt::Check { hoisted: false, .. });
            prints |= matches!(stmt, Stmt::Print { .. });
            if let Stmt::Check { values, .. } = stmt {
                fault_values = values.len().max(fault_values);
            }
        });
    }
    let (proof, in_vectors) = (option(checked.proof(private)), option(in_vectors));
    let cost = if targets.gpu { super::cost::formula(body) } else { String::new() };
    let cpu = option(cpu);
    let multiples = checked.subgroup_multiples().iter().map(|&(constant, message)| {
        let (number, threads) = (size(&numbers, Size::SpecConstant(constant)), crate::ir::FRAGMENT_THREADS);
        quote::quote_spanned!(kernel.span=> ::core::assert!(::core::primitive::u32::is_multiple_of(#number, #threads), #message);)
    });
    let mut sources = option(targets.gpu.then(|| back::gpu::emit(checked, context, targets.validate)).transpose()?);
    if !conditions.is_empty() {
        sources = quote!(if #(#conditions)&&* { #sources } else { ::core::option::Option::None });
    }
    Ok(quote! {
        &const {
            #definition
            #(#multiples)*
            #private::Kernel {
                name: #name,
                id: #identity,
                whole_groups: #whole_groups,
                group_size: #private::GroupSize::#group_size,
                buffers: &[#(#buffers),*],
                accumulators: &[#(#accumulators),*],
                types: &const { [#(#private::format_of::<#types>()),*] },
                spec_constants: #numbers,
                tables: #tables,
                messages: &const { [#(#messages),*] },
                has_kept_checks: #has_kept_checks,
                fault_values: #fault_values,
                prints: #prints,
                cost: #cost,
                proof: #proof,
                sources: #sources,
                cpu: #cpu,
                in_vectors: #in_vectors,
            }
        }
    })
}

/// A function that gives a different `TypeId` for each kernel and each instance of it.
fn identity(context: &Context) -> TokenStream {
    let (params, arguments, _) = context.generics.split_for_impl();
    let types = context.generics.type_params().map(|param| &param.ident);
    quote!({
        struct KernovaInstance #params(#(#types),*);
        ::core::any::TypeId::of::<KernovaInstance #arguments>
    })
}

fn size(numbers: &TokenStream, size: Size) -> TokenStream {
    match size {
        Size::Literal(number) => quote!(#number),
        Size::SpecConstant(spec_constant) => {
            let index = spec_constant.index();
            quote!(#numbers[#index] as u32)
        }
    }
}

fn message(info: &MessageInfo, private: &TokenStream) -> TokenStream {
    let (file, line) = origin(info.span);
    let text = match &info.text {
        Text::Template(template) => quote!(Template(#template)),
        Text::Render(render) => quote!(Render(#render)),
    };
    let calls = info.calls.iter().rev().map(|CallSite { function, span }| {
        let (function, (file, line)) = (function.trim_start_matches("r#"), origin(*span));
        quote!(#private::CallSite { function: #function, file: #file, line: #line })
    });
    let to_stderr = info.to_stderr;
    quote!(#private::Message { file: #file, line: #line, calls: &[#(#calls),*], to_stderr: #to_stderr, text: #private::Text::#text })
}

fn option(value: Option<TokenStream>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
